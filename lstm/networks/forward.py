"""The networks, written once. This file needs only NumPy; subclasses of `Network` run it in TensorFlow."""

from collections.abc import Mapping, Sequence

import numpy as np

from lstm.networks.shape import Floats, Inputs, NetworkShape, Tensor, Weights
from lstm.networks.weights import GATES


def forward(shape: NetworkShape, weights: Weights, inputs: Inputs) -> Floats:
    """Each member's outputs, [members, windows, outputs], for its own inputs, [members, windows, ...]."""
    return np.asarray(Network(shape, weights)(inputs), np.float32)


class Network:
    """All members of an ensemble, side by side on the first axis."""

    def __init__(self, shape: NetworkShape, weights: Mapping[str, Tensor]) -> None:
        self.shape = shape
        self.weights = weights

    def __call__(self, inputs: Inputs) -> Tensor:
        encoded = self.mlp(inputs.sequence) if self.shape.kind == "mlp" else self.lstm(inputs.sequence)
        seen = [encoded, inputs.sequence[:, :, -1]]
        context = [inputs.context] if self.shape.context else []
        if self.shape.kind == "pyramid":
            seen.append(self.pyramid(inputs.curves))
        head = self.activate(self.dense("head", self.join([*seen, *context], 2)))
        return self.dense("output", self.join([head, *context], 2))

    def mlp(self, sequence: Tensor) -> Tensor:
        hidden = self.reshape(sequence, (*sequence.shape[:2], self.shape.steps * self.shape.features))
        for layer in range(self.shape.layers):
            hidden = self.activate(self.dense(f"dense{layer}", hidden))
        return hidden

    def lstm(self, sequence: Tensor) -> Tensor:
        """The top layer's last state, [members, windows, units]."""
        steps = [sequence[:, :, step] for step in range(self.shape.steps)]
        for layer in range(self.shape.layers):
            hidden = memory = np.zeros((*sequence.shape[:2], self.shape.units), np.float32)
            for step, below in enumerate(steps):
                hidden, memory = self.gate(self.dense(f"lstm{layer}", self.join([below, hidden], 2)), memory)
                steps[step] = hidden
        return steps[-1]

    def pyramid(self, curves: Tensor) -> Tensor:
        """A convolutional LSTM down the cycles. Its last row, [members, windows, voltages * channels]."""
        members, windows, cycles, voltages = curves.shape
        channels = self.shape.curve_channels
        hidden = memory = np.zeros((members, windows * voltages, channels), np.float32)
        for cycle in range(cycles):
            row = self.reshape(curves[:, :, cycle], (members, windows * voltages, 1))
            read = self.join([self.with_neighbours(row), self.with_neighbours(hidden)], 2)
            hidden, memory = self.gate(self.dense("pyramid", read), memory)
        return self.reshape(hidden, (members, windows, voltages * channels))

    def with_neighbours(self, points: Tensor) -> Tensor:
        """Each voltage point's channels, between those of the points below and above it (zero past the ends)."""
        members, count, channels = points.shape
        voltages = self.shape.curve_voltages
        rows = self.reshape(points, (members, count // voltages, voltages, channels))
        edge = np.zeros((members, count // voltages, 1, channels), np.float32)
        padded = self.join([edge, rows, edge], 2)
        together = self.join([padded[:, :, :-2], rows, padded[:, :, 2:]], 3)
        return self.reshape(together, (members, count, 3 * channels))

    def gate(self, drive: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        units = drive.shape[2] // GATES
        admit, keep, candidate, reveal = (drive[:, :, gate * units : (gate + 1) * units] for gate in range(GATES))
        memory = self.sigmoid(keep) * memory + self.sigmoid(admit) * self.tanh(candidate)
        return self.sigmoid(reveal) * self.tanh(memory), memory

    def dense(self, layer: str, values: Tensor) -> Tensor:
        return values @ self.weights[f"{layer}/kernel"] + self.weights[f"{layer}/bias"][:, None]

    def activate(self, values: Tensor) -> Tensor:
        return {"relu": self.relu, "tanh": self.tanh, "sigmoid": self.sigmoid, "softsign": self.softsign}[
            self.shape.activation
        ](values)

    def sigmoid(self, values: Tensor) -> Tensor:
        return 0.5 * self.tanh(0.5 * values) + 0.5

    def softsign(self, values: Tensor) -> Tensor:
        return values / (1 + abs(values))

    def relu(self, values: Tensor) -> Tensor:
        return np.maximum(values, 0)

    def tanh(self, values: Tensor) -> Tensor:
        return np.tanh(values)

    def join(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return np.concatenate(parts, axis)

    def reshape(self, values: Tensor, dimensions: Sequence[int]) -> Tensor:
        return np.reshape(values, dimensions)
