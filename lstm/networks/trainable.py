"""The networks as they are trained: the same sums as `forward`, arranged for a CPU or for a GPU."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from lstm.networks.forward import Network
from lstm.networks.portable import PortableNetwork
from lstm.networks.recurrence import Recurrence
from lstm.networks.shape import NetworkShape, Tensor


class CpuNetwork(PortableNetwork):
    """For XLA: all members advance in one batched product per step."""

    def lstm(self, sequence: Tensor) -> Tensor:
        states = tf.transpose(sequence, (2, 0, 3, 1))
        for layer in range(self.shape.layers):
            recur = Recurrence(self.shape.units, every_step=layer + 1 < self.shape.layers, learnt_inputs=layer > 0)
            states = recur(self.weights[f"lstm{layer}/kernel"], self.weights[f"lstm{layer}/bias"], states)
        return tf.linalg.matrix_transpose(states)

    def pyramid(self, curves: Tensor) -> Tensor:
        members, windows, cycles, voltages = curves.shape
        channels = self.shape.curve_channels
        rows = tf.reshape(tf.transpose(curves, (2, 0, 3, 1)), (cycles, members, 1, voltages * windows))
        recur = Recurrence(channels, neighbour_stride=windows)
        last = recur(self.weights["pyramid/kernel"], self.weights["pyramid/bias"], rows)
        by_window = tf.transpose(tf.reshape(last, (members, channels, voltages, windows)), (0, 3, 2, 1))
        return tf.reshape(by_window, (members, windows, voltages * channels))


class GpuNetwork(PortableNetwork):
    """Hands each member's LSTM to Keras, which runs cuDNN's fused kernel on a GPU and a plain loop elsewhere."""

    def __init__(self, shape: NetworkShape, weights: Mapping[str, Tensor], keras_layers: Sequence[Any]) -> None:
        super().__init__(shape, weights)
        self._keras_layers = keras_layers

    def lstm(self, sequence: Tensor) -> Tensor:
        return tf.stack([self._member_lstm(member, sequence[member]) for member in range(self.shape.members)])

    def _member_lstm(self, member: int, states: Tensor) -> Tensor:
        units = self.shape.units
        for layer, fused in enumerate(self._keras_layers):
            kernel, bias = (self.weights[f"lstm{layer}/{part}"][member] for part in ("kernel", "bias"))
            dropout_seeds = [variable.value for variable in fused.non_trainable_variables]
            states, _ = fused.stateless_call([kernel[:-units], kernel[-units:], bias], dropout_seeds, states)
        return states[:, -1]


def trainable_network(shape: NetworkShape, on_gpu: bool) -> Callable[[Mapping[str, Tensor]], Network]:
    """Makes the network from its weights. Call this outside any `tf.function`, as Keras layers create variables."""
    if not on_gpu:
        return partial(CpuNetwork, shape)
    layers = [tf.keras.layers.LSTM(shape.units, return_sequences=True) for _ in range(shape.layers)]
    for number, layer in enumerate(layers):
        layer.build((None, shape.steps, shape.units if number else shape.features))
    return partial(GpuNetwork, shape, keras_layers=layers)
