"""What a network's outputs mean. Written once for NumPy, which forecasts, and TensorFlow, which trains."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.history import Reals
from fadecast.lstm.fade.targets import HORIZONS, RUNGS, scale_drop
from fadecast.lstm.networks.arrays import Tensor

LADDER_OUTPUTS, DROP_OUTPUTS = 1 + 3 * len(RUNGS), 3 * len(HORIZONS)
SOH_OUTPUTS = LADDER_OUTPUTS + DROP_OUTPUTS
# Outputs of zero stand for a straight line that loses this much SOH per age, with bands of this half-width.
ANCHOR_FADE, ANCHOR_SIDE = 0.1, 0.3
LADDER_ANCHOR = np.log(RUNGS / ANCHOR_FADE)
DROP_ANCHOR = scale_drop(ANCHOR_FADE * HORIZONS).astype(np.float32)
RUNG_AGES = np.diff(RUNGS / ANCHOR_FADE, prepend=0).astype(np.float32)
# Multiplying by this sums the times between rungs, which keeps the rungs in order.
RUNNING_TOTAL = np.triu(np.ones((len(RUNGS), len(RUNGS)), dtype=np.float32))
LARGEST_EXPONENT = 12.0


class Quantiles(NamedTuple):
    """P10, P50 and P90 of the targets at each of some origins."""

    ladder: Reals
    """[origins, quantiles, rungs]"""
    drops: Reals
    """[origins, 1 + further targets, quantiles, horizons]"""


def read_ladder(maths: ModuleType, outputs: Tensor) -> list[Tensor]:
    """The three quantiles, in order. `maths` is numpy or tensorflow.math. The first output stretches all rungs."""
    gaps, early, late = _thirds(outputs[..., 1:LADDER_OUTPUTS])
    middle = outputs[..., :1] + maths.log((_exp(maths, gaps) * RUNG_AGES) @ RUNNING_TOTAL)
    return [middle - ANCHOR_SIDE * _exp(maths, early), middle, middle + ANCHOR_SIDE * _exp(maths, late)]


def read_drops(maths: ModuleType, outputs: Tensor, target: int = 0) -> list[Tensor]:
    """The three quantiles of one target's drops, in order. Target 0 is SOH."""
    first = LADDER_OUTPUTS + target * DROP_OUTPUTS
    below, middle, above = _thirds(outputs[..., first : first + DROP_OUTPUTS])
    middle = middle + DROP_ANCHOR if target == 0 else middle
    return [middle - ANCHOR_SIDE * _exp(maths, below), middle, middle + ANCHOR_SIDE * _exp(maths, above)]


def read_outputs(outputs: Reals) -> Quantiles:
    """The members' mean, from outputs of [members, origins, outputs]."""
    targets = (outputs.shape[-1] - LADDER_OUTPUTS) // DROP_OUTPUTS
    drops = [np.stack(read_drops(np, outputs, target), axis=2) for target in range(targets)]
    return Quantiles(np.stack(read_ladder(np, outputs), axis=2).mean(axis=0), np.stack(drops, axis=2).mean(axis=0))


def _thirds(outputs: Tensor) -> list[Tensor]:
    width = outputs.shape[-1] // 3
    return [outputs[..., part * width : (part + 1) * width] for part in range(3)]


def _exp(maths: ModuleType, exponent: Tensor) -> Tensor:
    return maths.exp(maths.minimum(maths.maximum(exponent, -LARGEST_EXPONENT), LARGEST_EXPONENT))
