"""Networks that encode one sequence, and answer from a dense head that also sees the last step and a context."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from fadecast.lstm.networks.arrays import Tensor, Weights
from fadecast.lstm.networks.layers import Activation, Layers
from fadecast.lstm.networks.network import Network


class Inputs(NamedTuple):
    """Windows, with any leading axes: [windows] from a shard, [members, windows] into a network."""

    sequence: Tensor
    """[..., steps, features], oldest step first."""
    context: Tensor
    """[..., context]: what does not change along the window. It also reaches the outputs directly."""
    curves: Tensor = None
    """[..., curve_cycles, curve_voltages] for `pyramid`, zero where a cell has no curves."""


@dataclass(frozen=True, kw_only=True)
class EncoderNetwork(Network):
    steps: int
    features: int
    outputs: int
    context: int = 0
    layers: int = 1
    units: int = 48
    head_units: int = 64
    activation: Activation = "relu"
    """Of the dense layers. LSTM gates are always sigmoid and tanh."""
    curve_cycles: int = 0
    curve_voltages: int = 0
    input_names: tuple[str, ...] = ()
    """Two networks that read different things are not equal, even if their sizes are."""

    @abstractmethod
    def encoder_sizes(self) -> dict[str, tuple[int, int]]:
        """The layers that `encode` uses."""

    @abstractmethod
    def encode(self, layers: Layers, inputs: Inputs) -> list[Tensor]:
        """What the head is given of the sequence: arrays of [members, windows, any]."""

    @property
    def encoded_width(self) -> int:
        return self.units + self.features

    def layer_sizes(self) -> dict[str, tuple[int, int]]:
        head = (self.encoded_width + self.context, self.head_units)
        return self.encoder_sizes() | {"head": head, "output": (self.head_units + self.context, self.outputs)}

    def __call__(self, layers: Layers, inputs: Inputs) -> Tensor:
        context = [inputs.context] if self.context else []
        seen = layers.join([*self.encode(layers, inputs), *context], 2)
        head = layers.activate(self.activation, layers.dense("head", seen))
        return layers.dense("output", layers.join([head, *context], 2))

    def first_weights(self, seed: int) -> Weights:
        """Outputs start near zero, which a problem can arrange to be its plainest forecast."""
        weights = super().first_weights(seed)
        weights["output/kernel"][:, : self.head_units] *= 0.1
        weights["output/kernel"][:, self.head_units :] = 0
        return weights
