"""What a network reads and how large it is."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
# A NumPy array or a TensorFlow tensor, in code that serves both.
Tensor = Any
# Every array has the ensemble's members on its first axis.
Weights = dict[str, Floats]

NetworkKind = Literal["lstm", "mlp", "pyramid"]
Activation = Literal["relu", "tanh", "sigmoid", "softsign"]


class Inputs(NamedTuple):
    """Windows, with any leading axes: [windows] from a shard, [members, windows] into a network."""

    sequence: Tensor
    """[..., steps, features], oldest step first."""
    context: Tensor
    """[..., context]: what does not change along the window. It also reaches the outputs directly."""
    curves: Tensor = None
    """[..., curve_cycles, curve_voltages] for `pyramid`, zero where a cell has no curves."""


@dataclass(frozen=True)
class NetworkShape:
    """An encoder of the sequence, then a dense head that also sees the last step and the context."""

    steps: int
    features: int
    outputs: int
    context: int = 0
    members: int = 5
    kind: NetworkKind = "lstm"
    layers: int = 1
    """Stacked LSTM layers, or dense layers over the flattened sequence for `mlp`."""
    units: int = 48
    head_units: int = 64
    activation: Activation = "relu"
    """Of the dense layers. LSTM gates are always sigmoid and tanh."""
    curve_cycles: int = 0
    curve_voltages: int = 0
    curve_channels: int = 4
    """State kept at each voltage point by `pyramid`."""
