"""What the trainer needs of any network, and the flat form in which it holds the weights."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from fadecast.lstm.networks.arrays import Tensor, Weights
from fadecast.lstm.networks.layers import GATES, Layers
from fadecast.schemas.arrays import Floats

# Layers whose names begin like this are recurrent.
RECURRENT = ("lstm", "pyramid")


@dataclass(frozen=True, kw_only=True)
class Network(ABC):
    """The architecture of an ensemble. It holds no weights, and equal networks can share them."""

    members: int = 1

    @abstractmethod
    def layer_sizes(self) -> dict[str, tuple[int, int]]:
        """Each layer's inputs and outputs, by name."""

    @abstractmethod
    def __call__(self, layers: Layers, inputs: Any) -> Tensor:
        """[members, windows, outputs], from a named tuple of [members, windows, ...]."""

    def predict(self, weights: Weights, inputs: Any) -> Floats:
        """The outputs in NumPy."""
        return np.asarray(self(Layers(weights), inputs), np.float32)

    def initial_weights(self, seed: int) -> Weights:
        random = np.random.default_rng(seed)
        weights: Weights = {}
        for name, (inputs, outputs) in self.layer_sizes().items():
            bias = np.zeros((self.members, outputs), np.float32)
            if name.startswith(RECURRENT):
                # An open forget gate lets the first steps reach the last from the start.
                bias[:, outputs // GATES : 2 * outputs // GATES] = 1
            limit = np.sqrt(6 / (inputs + outputs))
            kernel = random.uniform(-limit, limit, (self.members, inputs, outputs))
            weights |= {f"{name}/kernel": kernel.astype(np.float32), f"{name}/bias": bias}
        return weights


def weight_shapes(network: Network) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for name, (inputs, outputs) in network.layer_sizes().items():
        shapes[f"{name}/kernel"] = (network.members, inputs, outputs)
        shapes[f"{name}/bias"] = (network.members, outputs)
    return shapes


def flatten(network: Network, weights: Weights) -> Floats:
    """[members, parameters]: the form in which weights are updated, exchanged and checkpointed."""
    return np.concatenate([weights[name].reshape(network.members, -1) for name in weight_shapes(network)], axis=1)


def spans(network: Network) -> dict[str, slice]:
    """Where each array lies among a member's flattened parameters."""
    found, start = {}, 0
    for name, dimensions in weight_shapes(network).items():
        found[name] = slice(start, start + int(np.prod(dimensions[1:])))
        start = found[name].stop
    return found


def unflatten(network: Network, flat: Floats) -> Weights:
    shapes = weight_shapes(network)
    return {name: flat[:, span].reshape(shapes[name]) for name, span in spans(network).items()}
