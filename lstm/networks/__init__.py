"""The networks: their shape, first weights, and forward passes in NumPy (to forecast) and TensorFlow (to train)."""
