"""The layers in plain TensorFlow operations."""

from collections.abc import Sequence

import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.layers import Layers


class PortableLayers(Layers):
    """`Layers` in TensorFlow. Its LSTMs are unrolled, so that a network converts to LiteRT's built-in operators."""

    def relu(self, values: Tensor) -> Tensor:
        """Return max(x, 0) for each element."""
        return tf.nn.relu(values)

    def tanh(self, values: Tensor) -> Tensor:
        """Return the hyperbolic tangent of each element."""
        return tf.tanh(values)

    def softmax(self, values: Tensor) -> Tensor:
        """Return the softmax along the last axis."""
        return tf.nn.softmax(values)

    def sum(self, values: Tensor, axis: int) -> Tensor:
        """Return the sum along an axis."""
        return tf.reduce_sum(values, axis)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        """Join the tensors along an existing axis."""
        return tf.concat(parts, axis)

    def reshape(self, values: Tensor, shape: Sequence[int]) -> Tensor:
        """Return the values in another shape."""
        return tf.reshape(values, shape)

    def transpose(self, values: Tensor, axes: Sequence[int]) -> Tensor:
        """Return the values with their axes in the given order."""
        return tf.transpose(values, axes)
