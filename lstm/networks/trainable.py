"""The layers as they are trained: the same arithmetic as in NumPy, arranged for speed on a CPU or on a GPU."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import tensorflow as tf

from fadecast.lstm.networks.arrays import Tensor
from fadecast.lstm.networks.cpu_lstm import CpuLstm
from fadecast.lstm.networks.layers import Layers, lstm_inputs_and_units
from fadecast.lstm.networks.network import Network
from fadecast.lstm.networks.portable import PortableLayers


class CpuLayers(PortableLayers):
    """Layers for XLA on a CPU, whose LSTMs advance all members in one batched product for each step."""

    def lstm(
        self, layer: str, sequence: Tensor, return_sequences: bool = False, inputs_need_gradient: bool = False
    ) -> Tensor:
        """Run the named LSTM layer with `CpuLstm`. Arguments and shapes are those of `Layers.lstm`."""
        lstm = CpuLstm(self.units(layer), return_sequences, inputs_need_gradient)
        by_step = tf.transpose(sequence, (2, 0, 3, 1))  # [steps, members, inputs, windows]
        states = lstm(self.weights[f"{layer}/kernel"], self.weights[f"{layer}/bias"], by_step)
        if return_sequences:
            return tf.transpose(states, (1, 3, 0, 2))  # [members, windows, steps, units]
        return tf.linalg.matrix_transpose(states)  # [members, windows, units]

    def convolutional_lstm(self, layer: str, curves: Tensor) -> Tensor:
        """Run the named convolutional LSTM with `CpuLstm`. Shapes are those of `Layers.convolutional_lstm`."""
        members, windows, steps, points = curves.shape
        units = self.units(layer)
        # Points and windows share the last axis, so a point's neighbours lie `windows` away on either side.
        by_step = tf.reshape(tf.transpose(curves, (2, 0, 3, 1)), (steps, members, 1, points * windows))
        lstm = CpuLstm(units, neighbour_stride=windows)
        last_state = lstm(self.weights[f"{layer}/kernel"], self.weights[f"{layer}/bias"], by_step)
        by_point = tf.reshape(last_state, (members, units, points, windows))
        by_window = tf.transpose(by_point, (0, 3, 2, 1))  # [members, windows, points, units]
        return tf.reshape(by_window, (members, windows, points * units))


class GpuLayers(PortableLayers):
    """Layers that hand each member's LSTM to Keras, which runs cuDNN's fused kernel on a GPU and a loop elsewhere."""

    def __init__(self, weights: Mapping[str, Tensor], keras_layers: Mapping[str, Any]) -> None:
        """Hold the weights, and a built Keras LSTM for each LSTM layer's name. Keras's own weights go unused."""
        super().__init__(weights)
        self._keras_layers = keras_layers

    def lstm(
        self, layer: str, sequence: Tensor, return_sequences: bool = False, inputs_need_gradient: bool = False
    ) -> Tensor:
        """Run the named LSTM layer in Keras, one member at a time. Arguments and shapes are those of `Layers.lstm`."""
        members = sequence.shape[0]
        states = tf.stack([self._member_lstm(layer, member, sequence[member]) for member in range(members)])
        return states if return_sequences else states[:, :, -1]

    def _member_lstm(self, layer: str, member: int, sequence: Tensor) -> Tensor:
        """Run one member's LSTM over [windows, steps, inputs], and return its states, [windows, steps, units]."""
        keras_lstm = self._keras_layers[layer]
        units = self.units(layer)
        kernel = self.weights[f"{layer}/kernel"][member]
        bias = self.weights[f"{layer}/bias"][member]
        input_kernel, recurrent_kernel = kernel[:-units], kernel[-units:]
        dropout_seeds = [variable.value for variable in keras_lstm.non_trainable_variables]
        states, _ = keras_lstm.stateless_call([input_kernel, recurrent_kernel, bias], dropout_seeds, sequence)
        return states


def trainable_layers(network: Network, on_gpu: bool) -> Callable[[Mapping[str, Tensor]], Layers]:
    """Return a function that makes the network's layers, for a CPU or a GPU, from its weights.

    Call this outside any `tf.function`, because Keras layers create variables.
    """
    if not on_gpu:
        return CpuLayers
    keras_layers = {}
    for name, kernel_size in network.layer_sizes().items():
        if name.startswith("lstm"):
            inputs, units = lstm_inputs_and_units(*kernel_size)
            keras_layers[name] = tf.keras.layers.LSTM(units, return_sequences=True)
            keras_layers[name].build((None, None, inputs))
    return partial(GpuLayers, keras_layers=keras_layers)
