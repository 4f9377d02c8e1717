"""The layers in plain TensorFlow operations, unrolled, so that they convert to LiteRT's built-in operators."""

from collections.abc import Sequence

import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.layers import Layers


class PortableLayers(Layers):
    def relu(self, values: Tensor) -> Tensor:
        return tf.nn.relu(values)

    def tanh(self, values: Tensor) -> Tensor:
        return tf.tanh(values)

    def softmax(self, values: Tensor) -> Tensor:
        return tf.nn.softmax(values)

    def sum(self, values: Tensor, axis: int) -> Tensor:
        return tf.reduce_sum(values, axis)

    def join(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return tf.concat(parts, axis)

    def reshape(self, values: Tensor, dimensions: Sequence[int]) -> Tensor:
        return tf.reshape(values, dimensions)

    def transpose(self, values: Tensor, axes: Sequence[int]) -> Tensor:
        return tf.transpose(values, axes)
