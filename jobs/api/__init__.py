"""The functions behind the Python interface. They use neither Spark nor TensorFlow."""
