"""The state model's network, which corrects the equivalent circuit's forecast of voltage and temperature.

A log is cut into short spans of time, called patches. An LSTM reads them in order, and a dense head then gives the
outputs for single samples, each from its own features and the LSTM's state at its patch.
"""

from dataclasses import dataclass
from typing import NamedTuple

from fadecast.lstm.networks.arrays import Tensor, Weights
from fadecast.lstm.networks.layers import Layers, lstm_size
from fadecast.lstm.networks.network import INITIAL_OUTPUT_SCALE, Network


class PatchInputs(NamedTuple):
    """The inputs of the state network. The leading axes are [windows] as drawn, and [members, windows] in a network."""

    patches: Tensor
    """[..., patches, patch_features], oldest first."""
    samples: Tensor
    """[..., forecast patches, samples per patch, sample_features]. The forecast patches are the last of `patches`."""


@dataclass(frozen=True, kw_only=True)
class StateNetwork(Network):
    """The state model's architecture: an LSTM over patches of time, and a dense head for single samples.

    A stored model holds these fields by name.
    """

    patch_features: int
    sample_features: int
    outputs: int
    """The number of outputs for each sample."""
    units: int = 32
    """The width of the LSTM."""
    head_units: int = 48
    recurrent: bool = True
    """If false, a dense layer reads each patch alone. The benchmark uses this to show what recurrence is worth."""

    def layer_sizes(self) -> dict[str, tuple[int, int]]:
        """Return each layer's numbers of inputs and outputs, by name."""
        if self.recurrent:
            encoder = {"lstm": lstm_size(self.patch_features, self.units)}
        else:
            encoder = {"patch": (self.patch_features, self.units)}
        return encoder | {
            "from_state": (self.units, self.head_units),
            "from_sample": (self.sample_features, self.head_units),
            "head": (self.head_units, self.head_units),
            "output": (self.head_units, self.outputs),
        }

    def __call__(self, layers: Layers, inputs: PatchInputs) -> Tensor:
        """Return every sample's outputs, [members, windows, forecast patches, samples per patch, outputs]."""
        forecast_patches = inputs.samples.shape[2]
        states = self.encode_patches(layers, inputs.patches)  # [members, windows, patches, units]
        states = states[:, :, -forecast_patches:]
        return self.predict_samples(layers, states[:, :, :, None], inputs.samples)

    def encode_patches(self, layers: Layers, patches: Tensor) -> Tensor:
        """Return the encoder's state after each patch, [members, windows, patches, units].

        `patches` is [members, windows, patches, patch_features].
        """
        if self.recurrent:
            return layers.lstm("lstm", patches, return_sequences=True)
        return layers.relu(layers.dense_on_last_axis("patch", patches))

    def predict_samples(self, layers: Layers, states: Tensor, samples: Tensor) -> Tensor:
        """Return each sample's outputs, [members, ..., outputs], from its features and the state of its patch.

        `states` is [members, ..., units] and `samples` is [members, ..., sample_features]. Their middle axes broadcast.
        """
        from_state = layers.dense_on_last_axis("from_state", states)
        from_sample = layers.dense_on_last_axis("from_sample", samples)
        hidden = layers.relu(from_state + from_sample)  # [members, ..., head_units]
        hidden = layers.relu(layers.dense_on_last_axis("head", hidden))
        return layers.dense_on_last_axis("output", hidden)

    def initial_weights(self, seed: int) -> Weights:
        """Return random weights whose outputs are near zero, which leaves the circuit's forecast as it is."""
        weights = super().initial_weights(seed)
        weights["output/kernel"] *= INITIAL_OUTPUT_SCALE
        return weights
