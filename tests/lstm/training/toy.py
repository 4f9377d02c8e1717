"""A small problem with a known answer: a window's target is the mean of its first feature."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fadecast.lstm.networks.layers import lstm_size
from fadecast.lstm.networks.network import Network
from fadecast.lstm.training.problem import Windows


class Inputs(NamedTuple):
    sequence: np.ndarray


@dataclass(frozen=True, kw_only=True)
class ToyNetwork(Network):
    steps: int = 4
    features: int = 2
    units: int = 4

    def layer_sizes(self):
        return {"lstm0": lstm_size(self.features, self.units), "head": (self.units, 8), "output": (8, 1)}

    def __call__(self, layers, inputs):
        return layers.dense("output", layers.tanh(layers.dense("head", layers.lstm("lstm0", inputs.sequence))))


NETWORK = ToyNetwork(members=2)
WINDOWS_PER_CELL = 16


@dataclass(frozen=True)
class ToyProblem:
    cells: int = 24
    network: ToyNetwork = NETWORK
    spoilt_fold: int | None = None
    """The cells of this fold have wrong targets."""
    uniforms_per_window = 1

    @property
    def folds(self):
        return {f"cell-{number}": number % self.network.members for number in range(self.cells)}

    def load(self, cell_ids):
        numbers = np.array([int(cell_id.removeprefix("cell-")) for cell_id in cell_ids])
        size = (WINDOWS_PER_CELL, self.network.steps, self.network.features)
        sequences = np.stack([np.random.default_rng(number).normal(size=size) for number in numbers])
        return ToyShard(
            numbers, sequences.astype(np.float32), 9.0 * (numbers % self.network.members == self.spoilt_fold)
        )

    def loss(self, outputs, targets):
        return (outputs[:, 0] - targets["mean"]) ** 2


@dataclass(frozen=True)
class ToyShard:
    numbers: np.ndarray
    sequences: np.ndarray
    errors: np.ndarray

    def draw(self, member, cells, uniforms):
        sequence = self.sequences[cells, (uniforms[:, 0] * WINDOWS_PER_CELL).astype(int)]
        targets = {"mean": sequence[:, :, 0].mean(axis=1) + self.errors[cells], "cell": self.numbers[cells]}
        return Windows(Inputs(sequence), targets)


@dataclass
class MemoryFolder:
    files: dict = field(default_factory=dict)
    written: dict = field(default_factory=dict)
    """Everything that was ever there."""

    def names(self):
        return list(self.files)

    def read(self, name):
        return self.files[name]

    def write(self, name, content):
        self.files[name] = self.written[name] = content

    def remove(self, name):
        del self.files[name]
