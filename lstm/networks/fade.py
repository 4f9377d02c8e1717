"""The fade model's network: a reader takes in a cell's history, and attention takes in the rest of its lab."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fadecast.lstm.networks.arrays import Tensor, Weights
from fadecast.lstm.networks.layers import Activation, Layers
from fadecast.lstm.networks.network import Network

# The score of an empty place, which gets no attention.
UNSEEN = -1e4
ATTENTION_LAYERS, HEADS = 2, 3
CELL_UNITS, PAIR_UNITS, ANSWER_UNITS = 128, 48, 160
QUANTILES = 3
# Layers that pretraining lacks start from nothing, and this makes them learn faster than the rest.
NEW_LAYER_GAIN = 4.0


class Inputs(NamedTuple):
    """Windows, with any leading axes: [windows] from a shard, [members, windows] into a network."""

    sequence: Tensor
    """[..., steps, features], oldest step first."""
    context: Tensor
    siblings: Tensor
    """[..., places, sibling_features]. The first is 1 for a sibling, and the last are its outcomes, twice over."""
    extra: Tensor = None
    """[..., extra_inputs]: the labels and conditions that a tuned network reads."""
    curves: Tensor = None
    """[..., cycles, voltages] for `pyramid`, zero where a cell has no curves."""


class Outputs(NamedTuple):
    quantiles: Tensor
    """[..., QUANTILES, targets]"""
    attention: Tensor
    """[..., places]: the share of the attention that each sibling got."""


@dataclass(frozen=True, kw_only=True)
class FadeNetwork(Network):
    """Subclasses supply the reader."""

    steps: int
    features: int
    context: int
    sibling_features: int
    targets: int
    layers: int
    units: int
    activation: Activation
    """Of a reader's dense layers. LSTM gates are always sigmoid and tanh."""
    extra_inputs: tuple[str, ...] = ()
    curve_voltages: int = 0

    @abstractmethod
    def reader_sizes(self) -> dict[str, tuple[int, int]]:
        """The layers that `read` uses."""

    @abstractmethod
    def read(self, layers: Layers, inputs: Inputs) -> Tensor:
        """[members, windows, CELL_UNITS]: what is made of the history."""

    def layer_sizes(self) -> dict[str, tuple[int, int]]:
        sizes = self.reader_sizes() | {
            "from_context": (self.features + self.context, CELL_UNITS),
            "sibling": (self.sibling_features, PAIR_UNITS),
        }
        for n in range(ATTENTION_LAYERS):
            sizes[f"query{n}"] = (CELL_UNITS, PAIR_UNITS)
            sizes[f"pair{n}"] = (PAIR_UNITS, PAIR_UNITS)
            sizes[f"score{n}"] = (PAIR_UNITS, HEADS)
            sizes[f"mix{n}"] = (CELL_UNITS + HEADS * PAIR_UNITS, CELL_UNITS)
        sizes["answer"] = (CELL_UNITS + 2 * HEADS * self.targets, ANSWER_UNITS)
        sizes["output"] = (ANSWER_UNITS, (QUANTILES + 2 * HEADS) * self.targets)
        if self.extra_inputs:
            sizes["from_extra"] = (len(self.extra_inputs), CELL_UNITS)
        return sizes

    def __call__(self, layers: Layers, inputs: Inputs) -> Tensor:
        """[members, windows, outputs], which `split` takes apart."""
        windows = inputs.context.shape[:2]
        cell, attention = self._attend(layers, self._own(layers, inputs), inputs.siblings)
        outcomes = layers.reshape(attention @ inputs.siblings[..., -2 * self.targets :], (*windows, -1))
        hidden = _swish(layers, layers.dense("answer", layers.join([cell, outcomes / 2], 2)))
        outputs, own = layers.dense("output", hidden), QUANTILES * self.targets
        # A median takes in the siblings' outcomes directly, each with a gain, since dense layers copy poorly.
        copied = layers.reshape(outputs[..., own:] * outcomes, (*windows, 2 * HEADS, self.targets))
        median = outputs[..., : self.targets] + layers.sum(copied, 2)
        below, above = outputs[..., self.targets : 2 * self.targets], outputs[..., 2 * self.targets : own]
        return layers.join([below, median, above, layers.sum(attention, 2) / HEADS], 2)

    def split_outputs(self, layers: Layers, outputs: Tensor) -> Outputs:
        """Takes the network's outputs apart into quantiles and attention."""
        end = QUANTILES * self.targets
        quantiles = layers.reshape(outputs[..., :end], (*outputs.shape[:-1], QUANTILES, self.targets))
        return Outputs(quantiles, attention=outputs[..., end:])

    def initial_weights(self, seed: int) -> Weights:
        """Outputs start near zero, and inputs that pretraining lacks start with no effect."""
        weights = super().initial_weights(seed)
        weights["output/kernel"] *= 0.1
        for name in ("from_extra/kernel", "from_curves/kernel"):
            if name in weights:
                weights[name][:] = 0
        return weights

    def _own(self, layers: Layers, inputs: Inputs) -> Tensor:
        present = layers.join([inputs.sequence[:, :, -1], inputs.context], 2)
        own = self.read(layers, inputs) + layers.dense("from_context", present)
        if self.extra_inputs:
            own += NEW_LAYER_GAIN * layers.dense("from_extra", inputs.extra)
        return _swish(layers, own)

    def _attend(self, layers: Layers, cell: Tensor, siblings: Tensor) -> tuple[Tensor, Tensor]:
        """The cell with what it has taken from its siblings, and the last attention: [..., HEADS, places]."""
        members, windows, places, _ = siblings.shape

        def each(layer: str, values: Tensor) -> Tensor:
            rows = layers.reshape(values, (members, windows * places, values.shape[-1]))
            return layers.reshape(layers.dense(layer, rows), (members, windows, places, -1))

        # One more place, with nothing in it, takes the attention that no sibling deserves.
        nobody = np.zeros((members, windows, HEADS, 1), np.float32)
        pairs = layers.relu(each("sibling", siblings))
        for n in range(ATTENTION_LAYERS):
            pairs = layers.relu(each(f"pair{n}", pairs) + layers.dense(f"query{n}", cell)[:, :, None])
            scores = layers.transpose(each(f"score{n}", pairs) + UNSEEN * (1 - siblings[..., :1]), (0, 1, 3, 2))
            attention = layers.softmax(layers.join([scores, nobody], 3))[..., :places]
            attended = layers.reshape(attention @ pairs, (members, windows, HEADS * PAIR_UNITS))
            cell = cell + _swish(layers, layers.dense(f"mix{n}", layers.join([cell, attended], 2)))
        return cell, attention


def _swish(layers: Layers, values: Tensor) -> Tensor:
    return values * layers.sigmoid(values)
