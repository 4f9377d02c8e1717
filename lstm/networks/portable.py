"""The networks in plain TensorFlow operations, unrolled, so that they convert to LiteRT's built-in operators."""

from collections.abc import Sequence

import tensorflow as tf

from lstm.networks.forward import Network
from lstm.networks.shape import Inputs, NetworkShape, Tensor, Weights


def forward_unrolled(shape: NetworkShape, weights: Weights, inputs: Inputs) -> Tensor:
    """As `forward`, on tensors whose shapes are fully known."""
    return PortableNetwork(shape, {name: tf.constant(values) for name, values in weights.items()})(inputs)


class PortableNetwork(Network):
    def relu(self, values: Tensor) -> Tensor:
        return tf.nn.relu(values)

    def tanh(self, values: Tensor) -> Tensor:
        return tf.tanh(values)

    def join(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return tf.concat(parts, axis)

    def reshape(self, values: Tensor, dimensions: Sequence[int]) -> Tensor:
        return tf.reshape(values, dimensions)
