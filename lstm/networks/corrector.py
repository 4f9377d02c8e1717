"""The state model's network: an LSTM over patches of time, and a dense head that answers for single samples."""

from dataclasses import dataclass
from typing import NamedTuple

from fadecast.lstm.networks.arrays import Tensor, Weights
from fadecast.lstm.networks.layers import Layers, lstm_size
from fadecast.lstm.networks.network import Network


class PatchInputs(NamedTuple):
    """Windows, with any leading axes: [windows] from a shard, [members, windows] into a network."""

    patches: Tensor
    """[..., patches, patch_features], oldest first."""
    samples: Tensor
    """[..., the last patches, samples in each, sample_features]"""


@dataclass(frozen=True, kw_only=True)
class Corrector(Network):
    patch_features: int
    sample_features: int
    outputs: int
    units: int = 32
    head_units: int = 48
    recurrent: bool = True
    """If not, a dense layer reads each patch alone. It shows what recurrence is worth."""

    def layer_sizes(self) -> dict[str, tuple[int, int]]:
        recurrent = {"lstm": lstm_size(self.patch_features, self.units)}
        return (recurrent if self.recurrent else {"patch": (self.patch_features, self.units)}) | {
            "from_state": (self.units, self.head_units),
            "from_sample": (self.sample_features, self.head_units),
            "head": (self.head_units, self.head_units),
            "output": (self.head_units, self.outputs),
        }

    def __call__(self, layers: Layers, inputs: PatchInputs) -> Tensor:
        """[members, windows, the last patches, samples in each, outputs]"""
        states = self.states(layers, inputs.patches)[:, :, -inputs.samples.shape[2] :]
        return self.answer(layers, states[:, :, :, None], inputs.samples)

    def states(self, layers: Layers, patches: Tensor) -> Tensor:
        """[members, windows, patches, units]"""
        if self.recurrent:
            return layers.lstm("lstm", patches, every_step=True)
        return layers.relu(_dense(layers, "patch", patches))

    def answer(self, layers: Layers, states: Tensor, samples: Tensor) -> Tensor:
        """Each sample's outputs, from its own features and the state of its patch."""
        hidden = layers.relu(_dense(layers, "from_state", states) + _dense(layers, "from_sample", samples))
        return _dense(layers, "output", layers.relu(_dense(layers, "head", hidden)))

    def first_weights(self, seed: int) -> Weights:
        """Outputs start near zero, which leaves the circuit's forecast as it is."""
        weights = super().first_weights(seed)
        weights["output/kernel"] *= 0.1
        return weights


def _dense(layers: Layers, layer: str, values: Tensor) -> Tensor:
    """Along the last of any number of axes."""
    rows = layers.dense(layer, layers.reshape(values, (values.shape[0], -1, values.shape[-1])))
    return layers.reshape(rows, (*values.shape[:-1], rows.shape[-1]))
