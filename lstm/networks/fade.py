"""The fade model's network.

A "reader" encodes the cell's own history. Attention then adds how its siblings, the most similar other cells, went on
to fade. They fill a fixed number of slots, of which some may be empty. A dense head gives the quantiles of each target.

The prior, which is the pretrained model that fadecast ships, was trained with the sizes and constants below. Changing
one of them means training a new prior.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fadecast.lstm.networks.arrays import Tensor, Weights
from fadecast.lstm.networks.layers import Activation, Layers
from fadecast.lstm.networks.network import INITIAL_OUTPUT_SCALE, Network

# The widths of the cell's encoding, of the encoding of a pair of cell and sibling, and of the head's hidden layer.
CELL_UNITS = 128
PAIR_UNITS = 48
HEAD_UNITS = 160
ATTENTION_LAYERS = 2
ATTENTION_HEADS = 3
# Added to the attention score of an empty sibling slot, so that the softmax gives it nothing.
MASKED_SCORE = -1e4
# P10, P50 and P90.
QUANTILE_COUNT = 3
# A sibling has two sets of outcomes: from the cell's present age, and from the cell's present loss of capacity.
OUTCOME_SETS = 2
# The head's hidden layer reads the siblings' outcomes at this scale.
OUTCOME_INPUT_SCALE = 0.5
# Layers that the prior lacks start from zero. Their outputs are multiplied by this, so they learn faster than the rest.
NEW_LAYER_GAIN = 4.0


class Inputs(NamedTuple):
    """The inputs of a fade network. The leading axes are [windows] as drawn, and [members, windows] in a network."""

    sequence: Tensor
    """[..., steps, features]: the cell's history, oldest step first."""
    context: Tensor
    """[..., context]: features of the window as a whole."""
    siblings: Tensor
    """[..., sibling slots, sibling_features]. The first feature is 1 where the slot holds a sibling, and 0 where it is
    empty. The last `OUTCOME_SETS * targets` features are the sibling's outcomes."""
    extra: Tensor = None
    """[..., extra_inputs]: the labels and conditions that a tuned network reads."""
    curves: Tensor = None
    """[..., cycles, voltages] for `pyramid`, zero where a cell has no curves."""


class Outputs(NamedTuple):
    """The two parts of a fade network's outputs."""

    quantiles: Tensor
    """[..., QUANTILE_COUNT, targets]: the raw outputs for the lower band, the median and the upper band."""
    attention: Tensor
    """[..., sibling slots]: each sibling's share of the last layer's attention, averaged over the heads."""


@dataclass(frozen=True, kw_only=True)
class FadeNetwork(Network):
    """The fade model's architecture. A subclass supplies the reader, which is the layers that encode the history."""

    steps: int
    """The length of `Inputs.sequence`."""
    features: int
    """The number of features in each step."""
    context: int
    """The number of features in `Inputs.context`."""
    sibling_features: int
    targets: int
    """The number of quantities that are forecast."""
    layers: int
    """The depth of the reader."""
    units: int
    """The width of the reader."""
    activation: Activation
    """The activation of a reader's dense layers. LSTM gates are always sigmoid and tanh."""
    extra_inputs: tuple[str, ...] = ()
    """The names of the columns of `Inputs.extra`."""
    curve_voltages: int = 0
    """The number of voltages in `Inputs.curves`."""

    @abstractmethod
    def reader_sizes(self) -> dict[str, tuple[int, int]]:
        """Return the numbers of inputs and outputs of each layer that `read` uses, by name."""

    @abstractmethod
    def read(self, layers: Layers, inputs: Inputs) -> Tensor:
        """Return an encoding of the cell's history, [members, windows, CELL_UNITS]."""

    def layer_sizes(self) -> dict[str, tuple[int, int]]:
        """Return each layer's numbers of inputs and outputs, by name."""
        sizes = self.reader_sizes() | {
            "from_context": (self.features + self.context, CELL_UNITS),
            "sibling": (self.sibling_features, PAIR_UNITS),
        }
        for depth in range(ATTENTION_LAYERS):
            sizes[f"query{depth}"] = (CELL_UNITS, PAIR_UNITS)
            sizes[f"pair{depth}"] = (PAIR_UNITS, PAIR_UNITS)
            sizes[f"score{depth}"] = (PAIR_UNITS, ATTENTION_HEADS)
            sizes[f"mix{depth}"] = (CELL_UNITS + ATTENTION_HEADS * PAIR_UNITS, CELL_UNITS)
        attended_outcomes = ATTENTION_HEADS * OUTCOME_SETS * self.targets
        sizes["answer"] = (CELL_UNITS + attended_outcomes, HEAD_UNITS)
        # The quantiles, and then a gain for each attended outcome.
        sizes["output"] = (HEAD_UNITS, QUANTILE_COUNT * self.targets + attended_outcomes)
        if self.extra_inputs:
            sizes["from_extra"] = (len(self.extra_inputs), CELL_UNITS)
        return sizes

    def __call__(self, layers: Layers, inputs: Inputs) -> Tensor:
        """Return the targets' quantiles and each sibling's share of attention, joined along the last axis.

        The result is [members, windows, QUANTILE_COUNT * targets + sibling slots]. `split_outputs` takes it apart.
        """
        members, windows, _ = inputs.context.shape
        cell = self._encode_cell(layers, inputs)
        cell, attention = self._attend_to_siblings(layers, cell, inputs.siblings)

        sibling_outcomes = inputs.siblings[..., -OUTCOME_SETS * self.targets :]
        # [members, windows, ATTENTION_HEADS * OUTCOME_SETS * targets]
        outcomes = layers.reshape(attention @ sibling_outcomes, (members, windows, -1))
        head_inputs = layers.concatenate([cell, outcomes * OUTCOME_INPUT_SCALE], 2)
        hidden = layers.swish(layers.dense("answer", head_inputs))  # [members, windows, HEAD_UNITS]
        outputs = layers.dense("output", hidden)

        # Each of these is [members, windows, targets].
        median, below, above = (
            outputs[..., block * self.targets : (block + 1) * self.targets] for block in range(QUANTILE_COUNT)
        )
        # A skip connection adds the siblings' outcomes to the median, each with a gain: dense layers copy poorly.
        gains = outputs[..., QUANTILE_COUNT * self.targets :]
        copied = layers.reshape(gains * outcomes, (members, windows, ATTENTION_HEADS * OUTCOME_SETS, self.targets))
        median = median + layers.sum(copied, 2)
        mean_attention = layers.sum(attention, 2) / ATTENTION_HEADS  # [members, windows, sibling slots]
        return layers.concatenate([below, median, above, mean_attention], 2)

    def split_outputs(self, layers: Layers, outputs: Tensor) -> Outputs:
        """Split the network's outputs, which may have any leading axes, into quantiles and attention."""
        quantiles_end = QUANTILE_COUNT * self.targets
        quantiles = layers.reshape(outputs[..., :quantiles_end], (*outputs.shape[:-1], QUANTILE_COUNT, self.targets))
        return Outputs(quantiles, attention=outputs[..., quantiles_end:])

    def initial_weights(self, seed: int) -> Weights:
        """Return random weights whose outputs are near zero.

        The kernels that read the extra inputs and the curves start at zero. The prior has neither, so adding them to
        it leaves its forecasts unchanged at first.
        """
        weights = super().initial_weights(seed)
        weights["output/kernel"] *= INITIAL_OUTPUT_SCALE
        for name in ("from_extra/kernel", "from_curves/kernel"):
            if name in weights:
                weights[name][:] = 0
        return weights

    def _encode_cell(self, layers: Layers, inputs: Inputs) -> Tensor:
        """Return an encoding of the cell's history, context and extra inputs, [members, windows, CELL_UNITS]."""
        newest_step = inputs.sequence[:, :, -1]
        present = layers.concatenate([newest_step, inputs.context], 2)  # [members, windows, features + context]
        cell = self.read(layers, inputs) + layers.dense("from_context", present)
        if self.extra_inputs:
            cell += NEW_LAYER_GAIN * layers.dense("from_extra", inputs.extra)
        return layers.swish(cell)

    def _attend_to_siblings(self, layers: Layers, cell: Tensor, siblings: Tensor) -> tuple[Tensor, Tensor]:
        """Return the cell's encoding, updated by attention over its siblings, and the last layer's attention weights.

        The encoding is [members, windows, CELL_UNITS]. The weights are [members, windows, ATTENTION_HEADS, slots].
        """
        members, windows, slots, _ = siblings.shape
        is_empty = 1 - siblings[..., :1]  # [members, windows, slots, 1]
        # One more slot, with a score of zero and no value, lets the network attend to none of the siblings.
        null_score = np.zeros((members, windows, ATTENTION_HEADS, 1), np.float32)
        pairs = layers.relu(layers.dense_on_last_axis("sibling", siblings))  # [members, windows, slots, PAIR_UNITS]
        for depth in range(ATTENTION_LAYERS):
            keys = layers.dense_on_last_axis(f"pair{depth}", pairs)
            query = layers.dense(f"query{depth}", cell)[:, :, None]  # [members, windows, 1, PAIR_UNITS]
            pairs = layers.relu(keys + query)
            scores = layers.dense_on_last_axis(f"score{depth}", pairs) + MASKED_SCORE * is_empty
            scores = layers.transpose(scores, (0, 1, 3, 2))  # [members, windows, ATTENTION_HEADS, slots]
            attention = layers.softmax(layers.concatenate([scores, null_score], 3))[..., :slots]
            attended = layers.reshape(attention @ pairs, (members, windows, ATTENTION_HEADS * PAIR_UNITS))
            cell = cell + layers.swish(layers.dense(f"mix{depth}", layers.concatenate([cell, attended], 2)))
        return cell, attention
