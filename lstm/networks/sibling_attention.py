"""The prior's network: an LSTM reads a cell's history, and attends to its siblings."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fadecast.lstm.networks.arrays import Tensor, Weights
from fadecast.lstm.networks.layers import Layers, lstm_size
from fadecast.lstm.networks.network import Network

# The score of an empty place, which gets no attention.
UNSEEN = -1e4


class SiblingInputs(NamedTuple):
    sequence: Tensor
    """[..., steps, features], oldest step first."""
    context: Tensor
    siblings: Tensor
    """[..., places, sibling_features]. The first feature is 1 for a sibling and 0 for an empty place."""


@dataclass(frozen=True, kw_only=True)
class SiblingAttention(Network):
    features: int
    context: int
    sibling_features: int
    outputs: int
    units: int = 48
    cell_units: int = 128
    sibling_units: int = 64
    heads: int = 2
    embedding_units: int = 192
    answer_units: int = 128

    def layer_sizes(self) -> dict[str, tuple[int, int]]:
        return {
            "lstm_history": lstm_size(self.features, self.units),
            "cell": (self.units + self.features + self.context, self.cell_units),
            "query": (self.cell_units, self.sibling_units),
            "sibling": (self.sibling_features, self.sibling_units),
            "pair": (self.sibling_units, self.sibling_units),
            "score": (self.sibling_units, self.heads),
            "embedding": (self.cell_units + self.heads * self.sibling_units, self.embedding_units),
            "answer": (self.embedding_units, self.answer_units),
            "quantiles": (self.answer_units, self.outputs),
        }

    def __call__(self, layers: Layers, inputs: SiblingInputs) -> Tensor:
        return self.answer(layers, self.hidden(layers, inputs))

    def hidden(self, layers: Layers, inputs: SiblingInputs) -> Tensor:
        """[members, windows, answer_units]: the last hidden layer, which holds all that is made of the inputs."""
        seen = [layers.lstm("lstm_history", inputs.sequence), inputs.sequence[:, :, -1], inputs.context]
        cell = _swish(layers, layers.dense("cell", layers.join(seen, 2)))
        attended = self._attend(layers, cell, inputs.siblings)
        embedding = _swish(layers, layers.dense("embedding", layers.join([cell, attended], 2)))
        return _swish(layers, layers.dense("answer", embedding))

    def answer(self, layers: Layers, hidden: Tensor) -> Tensor:
        return layers.dense("quantiles", hidden)

    def first_weights(self, seed: int) -> Weights:
        weights = super().first_weights(seed)
        weights["quantiles/kernel"] *= 0.1
        return weights

    def _attend(self, layers: Layers, cell: Tensor, siblings: Tensor) -> Tensor:
        members, windows, places, _ = siblings.shape

        def each(layer: str, values: Tensor) -> Tensor:
            rows = layers.reshape(values, (members, windows * places, values.shape[-1]))
            return layers.reshape(layers.dense(layer, rows), (members, windows, places, -1))

        pairs = layers.relu(each("sibling", siblings) + layers.dense("query", cell)[:, :, None])
        pairs = layers.relu(each("pair", pairs))
        scores = layers.transpose(each("score", pairs) + UNSEEN * (1 - siblings[..., :1]), (0, 1, 3, 2))
        # One more place, with nothing in it, takes the attention that no sibling deserves.
        nobody = np.zeros((members, windows, self.heads, 1), np.float32)
        attention = layers.softmax(layers.join([scores, nobody], 3))[..., :places]
        return layers.reshape(attention @ pairs, (members, windows, self.heads * self.sibling_units))


def _swish(layers: Layers, values: Tensor) -> Tensor:
    return values * layers.sigmoid(values)
