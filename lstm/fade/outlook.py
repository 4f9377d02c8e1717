"""What the network's outputs mean. Written once for NumPy, which forecasts, and TensorFlow, which trains."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from lstm.fade.features import Present, squash
from lstm.fade.history import Reals
from lstm.fade.targets import HORIZONS, QUANTILES, RUNGS
from lstm.networks.arrays import Tensor

RUNG_COUNT, HORIZON_COUNT = len(RUNGS), len(HORIZONS)
RUNG_GAPS = np.diff(RUNGS, prepend=0).astype(np.float32)
# Multiplying by this sums the gaps, which keeps the rungs in order.
RUNNING_TOTAL = np.triu(np.ones((RUNG_COUNT, RUNG_COUNT), dtype=np.float32))
LEAST_SCALE, FIRST_SCALE, FIRST_HALF_BAND = 0.01, 0.25, 0.3
OUTPUT_LIMIT = 12.0
# The P90 of a logistic distribution, in scales.
LOGISTIC_P90 = float(np.log(9))
# Logistic scales for each standard deviation between members.
DISAGREEMENT = 0.55
# SOH per age. The cell's own trend makes a worse anchor: the network then has to undo its noise.
ANCHOR_FADE = 0.1


@dataclass(frozen=True)
class Outlook:
    """A method's uncalibrated opinion at each of some origins."""

    log_ages: Reals
    """[origins, rungs]: the median of the log of the ages until each rung."""
    scale: Reals
    """[origins, rungs]: of a logistic distribution about that median."""
    drops: Reals | None
    """[origins, 1 + further targets, quantiles, horizons], squashed. A baseline has none."""


def output_count(further_targets: int) -> int:
    return 1 + 2 * RUNG_COUNT + (1 + further_targets) * len(QUANTILES) * HORIZON_COUNT


def anchors(present: Present) -> tuple[Reals, Reals]:
    """What outputs of zero stand for: the log of the ages left, and the drops, at a middling rate of fade."""
    headroom = present.headroom[:, None]
    return np.log(headroom / ANCHOR_FADE), squash(np.minimum(ANCHOR_FADE * HORIZONS, headroom))


def read_ladder(maths: ModuleType, outputs: Tensor, anchor: Tensor) -> tuple[Tensor, Tensor]:
    """Medians and scales. `maths` is numpy or tensorflow.math; the first output stretches the whole ladder."""
    bounded = bound(maths, outputs[..., : 1 + 2 * RUNG_COUNT])
    stretch, gaps, scales = bounded[..., :1], bounded[..., 1 : 1 + RUNG_COUNT], bounded[..., 1 + RUNG_COUNT :]
    log_ages = anchor + stretch + maths.log((maths.exp(gaps) * RUNG_GAPS) @ RUNNING_TOTAL)
    return log_ages, LEAST_SCALE + FIRST_SCALE * maths.exp(scales)


def read_drops(maths: ModuleType, outputs: Tensor, target: int, anchor: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The three quantiles of one target's drops, in order. Target 0 is SOH."""
    first = 1 + 2 * RUNG_COUNT + target * len(QUANTILES) * HORIZON_COUNT
    below, middle, above = (outputs[..., first + n * HORIZON_COUNT : first + (n + 1) * HORIZON_COUNT] for n in range(3))
    middle = middle + anchor if target == 0 else middle
    below, above = (FIRST_HALF_BAND * maths.exp(bound(maths, side)) for side in (below, above))
    return middle - below, middle, middle + above


def bound(maths: ModuleType, exponent: Tensor) -> Tensor:
    return maths.minimum(maths.maximum(exponent, -OUTPUT_LIMIT), OUTPUT_LIMIT)


def read_outputs(outputs: Reals, present: Present, further_targets: int) -> list[Outlook]:
    """Each member's outlook, from outputs of [members, origins, outputs]."""
    life_anchor, drop_anchor = anchors(present)
    log_ages, scale = read_ladder(np, outputs, life_anchor)
    drops = np.array([read_drops(np, outputs, target, drop_anchor) for target in range(1 + further_targets)])
    return [Outlook(*parts) for parts in zip(log_ages, scale, drops.transpose(2, 3, 0, 1, 4), strict=True)]


def combine(members: Sequence[Outlook]) -> Outlook:
    """The members' mean, with bands that widen where they disagree, as they do on a cell unlike their own."""
    log_ages = np.array([member.log_ages for member in members])
    scale = np.hypot(np.mean([member.scale for member in members], axis=0), DISAGREEMENT * log_ages.std(axis=0))
    drops = np.array([member.drops for member in members])
    middles = drops[:, :, :, 1:2]
    sides = (drops - middles).mean(axis=0)
    sides = np.sign(sides) * np.hypot(sides, LOGISTIC_P90 * DISAGREEMENT * middles.std(axis=0))
    return Outlook(log_ages.mean(axis=0), scale, middles.mean(axis=0) + sides)
