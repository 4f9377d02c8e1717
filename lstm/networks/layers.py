"""The layers that networks are made of, in NumPy. Subclasses run the same arithmetic in TensorFlow.

Every array has the ensemble's members on its first axis and the windows on its second.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from fadecast.lstm.networks.arrays import Tensor

Activation = Literal["relu", "tanh", "sigmoid", "softsign"]

# In a convolutional LSTM, a point reads itself and the point on either side.
CONVOLUTION_WIDTH = 3
# Input gate, forget gate, candidate and output gate, in this order along a kernel's last axis, as in Keras and cuDNN.
GATES = 4


def lstm_size(inputs: int, units: int) -> tuple[int, int]:
    """Return the numbers of rows and columns of the kernel of an LSTM with this many inputs and units.

    The one kernel holds the input weights above the recurrent weights, for all four gates.
    """
    return inputs + units, GATES * units


def lstm_inputs_and_units(kernel_rows: int, kernel_columns: int) -> tuple[int, int]:
    """Return the numbers of inputs and units of an LSTM with a kernel of this size. It inverts `lstm_size`."""
    units = kernel_columns // GATES
    return kernel_rows - units, units


class Layers:
    """A network's weights, the layers that apply them by name, and the array operations that a network may use."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        """Hold the weights, which are named "LAYER/kernel" and "LAYER/bias"."""
        self.weights = weights

    def dense(self, layer: str, values: Tensor) -> Tensor:
        """Apply the named dense layer to [members, rows, inputs], giving [members, rows, outputs]."""
        return values @ self.weights[f"{layer}/kernel"] + self.weights[f"{layer}/bias"][:, None]

    def dense_on_last_axis(self, layer: str, values: Tensor) -> Tensor:
        """Apply the named dense layer to [members, ..., inputs], which may have any number of middle axes."""
        members, *middle, inputs = values.shape
        outputs = self.dense(layer, self.reshape(values, (members, math.prod(middle), inputs)))
        return self.reshape(outputs, (members, *middle, outputs.shape[-1]))

    def lstm(
        self, layer: str, sequence: Tensor, return_sequences: bool = False, inputs_need_gradient: bool = False
    ) -> Tensor:
        """Run the named LSTM layer over a sequence, and return its hidden state.

        Args:
            layer: The layer's name.
            sequence: [members, windows, steps, inputs], oldest step first.
            return_sequences: Whether to return the state after every step, or only after the last.
            inputs_need_gradient: Set this if `sequence` comes from another layer, or that layer will not be trained.

        Returns:
            [members, windows, units], or with `return_sequences` [members, windows, steps, units].
        """
        members, windows, steps, _ = sequence.shape
        hidden = cell_state = np.zeros((members, windows, self.units(layer)), np.float32)
        hidden_states = []
        for step in range(steps):
            step_inputs = self.concatenate([sequence[:, :, step], hidden], 2)  # [members, windows, inputs + units]
            hidden, cell_state = self._apply_gates(self.dense(layer, step_inputs), cell_state)
            hidden_states.append(hidden)
        if return_sequences:
            return self.concatenate([state[:, :, None] for state in hidden_states], 2)
        return hidden

    def convolutional_lstm(self, layer: str, curves: Tensor) -> Tensor:
        """Run the named convolutional LSTM over a sequence of curves, and return its last hidden state.

        Each point of the curve has its own state, and reads its two neighbours as well as itself. `curves` is
        [members, windows, steps, points], and the result is [members, windows, points * units].
        """
        members, windows, steps, points = curves.shape
        hidden = cell_state = np.zeros((members, windows * points, self.units(layer)), np.float32)
        for step in range(steps):
            curve = self.reshape(curves[:, :, step], (members, windows * points, 1))
            neighbourhoods = [self._with_neighbours(curve, points), self._with_neighbours(hidden, points)]
            step_inputs = self.concatenate(neighbourhoods, 2)  # [members, windows * points, 3 * (1 + units)]
            hidden, cell_state = self._apply_gates(self.dense(layer, step_inputs), cell_state)
        return self.reshape(hidden, (members, windows, points * self.units(layer)))

    def units(self, layer: str) -> int:
        """Return the width of the named recurrent layer."""
        return int(self.weights[f"{layer}/bias"].shape[1]) // GATES

    def activate(self, activation: Activation, values: Tensor) -> Tensor:
        """Apply the named activation function to each element."""
        return getattr(self, activation)(values)

    def sigmoid(self, values: Tensor) -> Tensor:
        """Return the logistic function of each element. It is computed by `tanh`, which cannot overflow."""
        return 0.5 * self.tanh(0.5 * values) + 0.5

    def softsign(self, values: Tensor) -> Tensor:
        """Return x / (1 + |x|) for each element."""
        return values / (1 + abs(values))

    def swish(self, values: Tensor) -> Tensor:
        """Return x * sigmoid(x) for each element."""
        return values * self.sigmoid(values)

    def relu(self, values: Tensor) -> Tensor:
        """Return max(x, 0) for each element."""
        return np.maximum(values, 0)

    def tanh(self, values: Tensor) -> Tensor:
        """Return the hyperbolic tangent of each element."""
        return np.tanh(values)

    def softmax(self, values: Tensor) -> Tensor:
        """Return the softmax along the last axis."""
        exponentials = np.exp(values - values.max(axis=-1, keepdims=True))
        return exponentials / exponentials.sum(axis=-1, keepdims=True)

    def sum(self, values: Tensor, axis: int) -> Tensor:
        """Return the sum along an axis."""
        return np.sum(values, axis)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        """Join the arrays along an existing axis."""
        return np.concatenate(parts, axis)

    def reshape(self, values: Tensor, shape: Sequence[int]) -> Tensor:
        """Return the values in another shape."""
        return np.reshape(values, shape)

    def transpose(self, values: Tensor, axes: Sequence[int]) -> Tensor:
        """Return the values with their axes in the given order."""
        return np.transpose(values, axes)

    def _with_neighbours(self, values: Tensor, points: int) -> Tensor:
        """Join the channels of each point's lower neighbour, its own and its upper neighbour's, for a convolution.

        `values` is [members, windows * points, channels], and the result has three times the channels. A neighbour
        beyond either end of the curve counts as zero.
        """
        members, window_points, channels = values.shape
        windows = window_points // points
        rows = self.reshape(values, (members, windows, points, channels))
        edge = np.zeros((members, windows, 1, channels), np.float32)
        padded = self.concatenate([edge, rows, edge], 2)  # [members, windows, points + 2, channels]
        neighbourhoods = self.concatenate([padded[:, :, :-2], rows, padded[:, :, 2:]], 3)
        return self.reshape(neighbourhoods, (members, window_points, CONVOLUTION_WIDTH * channels))

    def _apply_gates(self, preactivations: Tensor, cell_state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the hidden state and the cell state after one LSTM step, each [members, rows, units].

        `preactivations` is [members, rows, GATES * units]: the gates before their sigmoid or tanh.
        """
        units = preactivations.shape[2] // GATES
        blocks = [preactivations[:, :, gate * units : (gate + 1) * units] for gate in range(GATES)]
        input_gate, forget_gate, candidate, output_gate = blocks
        cell_state = self.sigmoid(forget_gate) * cell_state + self.sigmoid(input_gate) * self.tanh(candidate)
        hidden = self.sigmoid(output_gate) * self.tanh(cell_state)
        return hidden, cell_state
