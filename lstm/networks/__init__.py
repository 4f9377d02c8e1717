"""The networks, one to a file. Each is written once against `layers.Layers`, and runs in NumPy and in TensorFlow.

In shapes, `members` counts the copies of a network in its ensemble, and `windows` counts the examples in a batch. A
window is the part of one cell's record from which one forecast is made.
"""
