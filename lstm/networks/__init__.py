"""The networks, a file each. Each is written once against `layers.Layers`, and runs in NumPy and in TensorFlow."""
