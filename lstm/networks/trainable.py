"""The networks as they are trained: the same sums as `forward`, arranged for a CPU or for a GPU."""

import tensorflow as tf

from lstm.networks.portable import PortableNetwork
from lstm.networks.recurrence import Recurrence
from lstm.networks.shape import Tensor
from lstm.networks.weights import GATES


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

    def lstm(self, sequence: Tensor) -> Tensor:
        return tf.stack([self._member_lstm(member, sequence[member]) for member in range(self.shape.members)])

    def _member_lstm(self, member: int, states: Tensor) -> Tensor:
        units = self.shape.units
        for layer in range(self.shape.layers):
            kernel, bias = (self.weights[f"lstm{layer}/{part}"][member] for part in ("kernel", "bias"))
            with tf.init_scope():
                fused = tf.keras.layers.LSTM(kernel.shape[1] // GATES, return_sequences=True)
                fused.build(tuple(states.shape))
            unused = [variable.value for variable in fused.non_trainable_variables]
            states, _ = fused.stateless_call([kernel[:-units], kernel[-units:], bias], unused, states)
        return states[:, -1]
