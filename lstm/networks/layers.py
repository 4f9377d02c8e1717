"""The layers that networks are made of, in NumPy. Subclasses run the same sums in TensorFlow.

Every array has the ensemble's members on its first axis and the windows on its second.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from fadecast.lstm.networks.arrays import Tensor

Activation = Literal["relu", "tanh", "sigmoid", "softsign"]

# In a convolutional LSTM, a point reads itself and the point on either side.
NEIGHBOURS = 3
# Input, forget, candidate and output, in this order along a kernel's last axis, as in Keras and cuDNN.
GATES = 4


def lstm_size(inputs: int, units: int) -> tuple[int, int]:
    """The inputs and outputs of the kernel of an LSTM layer."""
    return inputs + units, GATES * units


class Layers:
    """A network's weights, and the operations that apply them by the layer's name."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self.weights = weights

    def dense(self, layer: str, values: Tensor) -> Tensor:
        """[members, rows, inputs] to [members, rows, outputs]."""
        return values @ self.weights[f"{layer}/kernel"] + self.weights[f"{layer}/bias"][:, None]

    def lstm(self, layer: str, sequence: Tensor, every_step: bool = False, learnt_inputs: bool = False) -> Tensor:
        """The last state, [members, windows, units], or all of them, [members, windows, steps, units].

        Set `learnt_inputs` if `sequence` comes from another layer, which then gets its gradient.
        """
        hidden = memory = np.zeros((*sequence.shape[:2], self.units(layer)), np.float32)
        states = []
        for step in range(sequence.shape[2]):
            hidden, memory = self._gate(self.dense(layer, self.join([sequence[:, :, step], hidden], 2)), memory)
            states.append(hidden)
        return self.join([state[:, :, None] for state in states], 2) if every_step else hidden

    def convolutional_lstm(self, layer: str, rows: Tensor) -> Tensor:
        """Reads [members, windows, steps, points], and gives its last state as [members, windows, points * units]."""
        members, windows, steps, points = rows.shape
        hidden = memory = np.zeros((members, windows * points, self.units(layer)), np.float32)
        for step in range(steps):
            row = self.reshape(rows[:, :, step], (members, windows * points, 1))
            read = self.join([self._with_neighbours(row, points), self._with_neighbours(hidden, points)], 2)
            hidden, memory = self._gate(self.dense(layer, read), memory)
        return self.reshape(hidden, (members, windows, points * self.units(layer)))

    def units(self, layer: str) -> int:
        """The width of a recurrent layer."""
        return int(self.weights[f"{layer}/bias"].shape[1]) // GATES

    def activate(self, activation: Activation, values: Tensor) -> Tensor:
        return getattr(self, activation)(values)

    def sigmoid(self, values: Tensor) -> Tensor:
        return 0.5 * self.tanh(0.5 * values) + 0.5

    def softsign(self, values: Tensor) -> Tensor:
        return values / (1 + abs(values))

    def relu(self, values: Tensor) -> Tensor:
        return np.maximum(values, 0)

    def tanh(self, values: Tensor) -> Tensor:
        return np.tanh(values)

    def softmax(self, values: Tensor) -> Tensor:
        """Along the last axis."""
        odds = np.exp(values - values.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def sum(self, values: Tensor, axis: int) -> Tensor:
        return np.sum(values, axis)

    def join(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return np.concatenate(parts, axis)

    def reshape(self, values: Tensor, dimensions: Sequence[int]) -> Tensor:
        return np.reshape(values, dimensions)

    def transpose(self, values: Tensor, axes: Sequence[int]) -> Tensor:
        return np.transpose(values, axes)

    def _with_neighbours(self, values: Tensor, points: int) -> Tensor:
        """Each point's channels, between those of the points below and above it (zero past the ends)."""
        members, count, channels = values.shape
        rows = self.reshape(values, (members, count // points, points, channels))
        edge = np.zeros((members, count // points, 1, channels), np.float32)
        padded = self.join([edge, rows, edge], 2)
        together = self.join([padded[:, :, :-2], rows, padded[:, :, 2:]], 3)
        return self.reshape(together, (members, count, NEIGHBOURS * channels))

    def _gate(self, drive: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        units = drive.shape[2] // GATES
        admit, keep, candidate, reveal = (drive[:, :, gate * units : (gate + 1) * units] for gate in range(GATES))
        memory = self.sigmoid(keep) * memory + self.sigmoid(admit) * self.tanh(candidate)
        return self.sigmoid(reveal) * self.tanh(memory), memory
