"""The base class of all networks, and the flat form in which the trainer holds their weights."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from fadecast.lstm.networks.arrays import Tensor, Weights
from fadecast.lstm.networks.layers import GATES, Layers
from fadecast.schemas.arrays import Floats

# Layers whose names begin like this are recurrent.
RECURRENT_PREFIXES = ("lstm", "pyramid")
# Both models' output kernels start this much smaller than the other kernels, so that the first outputs are near zero.
INITIAL_OUTPUT_SCALE = 0.1


@dataclass(frozen=True, kw_only=True)
class Network(ABC):
    """The architecture of an ensemble. It holds no weights: two networks that compare equal can use the same ones."""

    members: int = 1
    """The number of copies of the network in the ensemble, each with its own weights."""

    @abstractmethod
    def layer_sizes(self) -> dict[str, tuple[int, int]]:
        """Return each layer's numbers of inputs and outputs, by name."""

    @abstractmethod
    def __call__(self, layers: Layers, inputs: Any) -> Tensor:
        """Return the outputs, [members, windows, ...], for a named tuple of inputs, each [members, windows, ...]."""

    def predict(self, weights: Weights, inputs: Any) -> Floats:
        """Run the network in NumPy with these weights, and return its outputs, [members, windows, ...]."""
        return np.asarray(self(Layers(weights), inputs), np.float32)

    def initial_weights(self, seed: int) -> Weights:
        """Return random weights to start training from: Glorot-uniform kernels, and zero biases.

        Forget gates get a bias of 1, so that an untrained LSTM already remembers the start of a sequence.
        """
        random = np.random.default_rng(seed)
        weights: Weights = {}
        for name, (inputs, outputs) in self.layer_sizes().items():
            glorot_limit = np.sqrt(6 / (inputs + outputs))
            kernel = random.uniform(-glorot_limit, glorot_limit, (self.members, inputs, outputs))
            bias = np.zeros((self.members, outputs), np.float32)
            if name.startswith(RECURRENT_PREFIXES):
                units = outputs // GATES
                forget_gate = slice(units, 2 * units)
                bias[:, forget_gate] = 1
            weights[f"{name}/kernel"] = kernel.astype(np.float32)
            weights[f"{name}/bias"] = bias
        return weights


def weight_shapes(network: Network) -> dict[str, tuple[int, ...]]:
    """Return the shape of each of the network's kernels and biases, by name, in the order of `flatten`."""
    shapes: dict[str, tuple[int, ...]] = {}
    for name, (inputs, outputs) in network.layer_sizes().items():
        shapes[f"{name}/kernel"] = (network.members, inputs, outputs)
        shapes[f"{name}/bias"] = (network.members, outputs)
    return shapes


def parameter_slices(network: Network) -> dict[str, slice]:
    """Return where each kernel and bias lies among a member's flattened parameters, by name."""
    slices = {}
    start = 0
    for name, shape in weight_shapes(network).items():
        stop = start + math.prod(shape[1:])
        slices[name] = slice(start, stop)
        start = stop
    return slices


def flatten(network: Network, weights: Weights) -> Floats:
    """Return the weights as one array, [members, parameters], in which form they are updated, exchanged and saved."""
    return np.concatenate([weights[name].reshape(network.members, -1) for name in weight_shapes(network)], axis=1)


def unflatten(network: Network, flat: Floats) -> Weights:
    """Return the named kernels and biases that a flat array, [members, parameters], holds. It inverts `flatten`."""
    shapes = weight_shapes(network)
    return {name: flat[:, columns].reshape(shapes[name]) for name, columns in parameter_slices(network).items()}
