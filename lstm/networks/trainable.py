"""The layers as they are trained: the same sums as in NumPy, arranged for a CPU or for a GPU."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.layers import GATES, Layers
from fadecast.lstm.networks.network import Network
from fadecast.lstm.networks.portable import PortableLayers
from fadecast.lstm.networks.recurrence import Recurrence


class CpuLayers(PortableLayers):
    """For XLA: all members advance in one batched product per step."""

    def lstm(self, layer: str, sequence: Tensor, every_step: bool = False, learnt_inputs: bool = False) -> Tensor:
        recur = Recurrence(self.units(layer), every_step, learnt_inputs)
        by_step = tf.transpose(sequence, (2, 0, 3, 1))
        states = recur(self.weights[f"{layer}/kernel"], self.weights[f"{layer}/bias"], by_step)
        return tf.transpose(states, (1, 3, 0, 2)) if every_step else tf.linalg.matrix_transpose(states)

    def convolutional_lstm(self, layer: str, rows: Tensor) -> Tensor:
        members, windows, steps, points = rows.shape
        units = self.units(layer)
        by_step = tf.reshape(tf.transpose(rows, (2, 0, 3, 1)), (steps, members, 1, points * windows))
        recur = Recurrence(units, neighbour_stride=windows)
        last = recur(self.weights[f"{layer}/kernel"], self.weights[f"{layer}/bias"], by_step)
        by_window = tf.transpose(tf.reshape(last, (members, units, points, windows)), (0, 3, 2, 1))
        return tf.reshape(by_window, (members, windows, points * units))


class GpuLayers(PortableLayers):
    """Hands each member's LSTM to Keras, which runs cuDNN's fused kernel on a GPU and a plain loop elsewhere."""

    def __init__(self, weights: Mapping[str, Tensor], keras_layers: Mapping[str, Any]) -> None:
        super().__init__(weights)
        self._keras_layers = keras_layers

    def lstm(self, layer: str, sequence: Tensor, every_step: bool = False, learnt_inputs: bool = False) -> Tensor:
        states = tf.stack([self._member_lstm(layer, member, sequence[member]) for member in range(sequence.shape[0])])
        return states if every_step else states[:, :, -1]

    def _member_lstm(self, layer: str, member: int, sequence: Tensor) -> Tensor:
        fused, units = self._keras_layers[layer], self.units(layer)
        kernel, bias = (self.weights[f"{layer}/{part}"][member] for part in ("kernel", "bias"))
        dropout_seeds = [variable.value for variable in fused.non_trainable_variables]
        return fused.stateless_call([kernel[:-units], kernel[-units:], bias], dropout_seeds, sequence)[0]


def trainable_layers(network: Network, on_gpu: bool) -> Callable[[Mapping[str, Tensor]], Layers]:
    """Makes the layers from their weights. Call this outside any `tf.function`, as Keras layers create variables."""
    if not on_gpu:
        return CpuLayers
    fused = {}
    for name, (inputs, outputs) in network.layer_sizes().items():
        if name.startswith("lstm"):
            units = outputs // GATES
            fused[name] = tf.keras.layers.LSTM(units, return_sequences=True)
            fused[name].build((None, None, inputs - units))
    return partial(GpuLayers, keras_layers=fused)
