"""The networks, one to a file. Each is written once against `layers.Layers`, and runs in NumPy and in TensorFlow."""
