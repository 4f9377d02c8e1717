"""What a format 1 network's outputs mean. Its rungs are shares of the headroom, so a threshold moves its curves."""

from types import ModuleType

import numpy as np

from fadecast.lstm.fade.features import SMALL_CHANGE, squash
from fadecast.lstm.fade.history import Reals
from fadecast.lstm.fade.targets import HORIZONS
from fadecast.lstm.networks.arrays import Tensor

# The last rung is end of life.
HEADROOM_SHARES = np.array([0.02, 0.05, 0.1, 0.17, 0.26, 0.37, 0.5, 0.65, 0.82, 1.0])
RUNG_COUNT = len(HEADROOM_SHARES)
RUNG_GAPS = np.diff(HEADROOM_SHARES, prepend=0).astype(np.float32)
RUNNING_TOTAL = np.triu(np.ones((RUNG_COUNT, RUNG_COUNT), dtype=np.float32))
LADDER_OUTPUTS = 1 + 2 * RUNG_COUNT
LEAST_SCALE, FIRST_SCALE, FIRST_HALF_BAND, OUTPUT_LIMIT, ANCHOR_FADE = 0.01, 0.25, 0.3, 12.0, 0.1
# Logistic scales for each standard deviation between members.
DISAGREEMENT = 0.55
# The weight of the drops against the ladder, early in the remaining life.
DIRECT_SHARE = 0.6


def read_ladder(maths: ModuleType, outputs: Tensor, headroom: Tensor) -> tuple[Tensor, Tensor]:
    """The log of the ages until each rung, and its logistic scale. `maths` is numpy or tensorflow.math."""
    bounded = maths.minimum(maths.maximum(outputs[..., :LADDER_OUTPUTS], -OUTPUT_LIMIT), OUTPUT_LIMIT)
    stretch, gaps, scales = bounded[..., :1], bounded[..., 1 : 1 + RUNG_COUNT], bounded[..., 1 + RUNG_COUNT :]
    log_ages = maths.log(headroom / ANCHOR_FADE) + stretch + maths.log((maths.exp(gaps) * RUNG_GAPS) @ RUNNING_TOTAL)
    return log_ages, LEAST_SCALE + FIRST_SCALE * maths.exp(scales)


def read_drops(outputs: Reals, headroom: Reals) -> Reals:
    """The members' combined drops, squashed: [origins, targets, quantiles, horizons]."""
    parts = outputs[..., LADDER_OUTPUTS:].reshape(*outputs.shape[:2], -1, 3, len(HORIZONS))
    middles = parts[:, :, :, 1:2].copy()
    middles[:, :, 0, 0] += squash(np.minimum(ANCHOR_FADE * HORIZONS, headroom))
    sides = FIRST_HALF_BAND * np.exp(np.clip(parts, -OUTPUT_LIMIT, OUTPUT_LIMIT)).mean(axis=0)
    sides = np.hypot(sides, np.log(9) * DISAGREEMENT * middles.std(axis=0)) * np.array([-1, 0, 1])[:, None]
    drops: Reals = middles.mean(axis=0) + sides
    return drops


def unsquash(squashed: Reals) -> Reals:
    return np.sinh(np.clip(squashed, -9, 9)) * SMALL_CHANGE


def headroom_used(ladder: Reals, drops: Reals | None, headroom: Reals, life: Reals, ages: Reals) -> Reals:
    """[origins, quantiles, points]: the share of the headroom that is gone after `ages`. It is 1 from `life` on."""
    rung_ages = np.exp(ladder - ladder[:, :, -1:]) * life
    drop = np.minimum(along(rung_ages, HEADROOM_SHARES * headroom, ages), headroom * (1 - 1e-3))
    if drops is not None:
        direct = along(HORIZONS, unsquash(drops[:, 0, ::-1]), ages)
        trust = np.maximum(DIRECT_SHARE * (1 - (ages / life) ** 2), 1 - ages / rung_ages[:, :, 1:2])
        trust = np.clip(trust, 0, 1) * np.clip(2 - ages / HORIZONS[-1], 0, 1)
        drop = np.minimum(drop + trust * (direct - drop), (drop + headroom) / 2)
    most, middle, least = np.where(ages >= life, 1, drop / headroom).transpose(1, 0, 2)
    return np.stack([np.maximum(most, middle), middle, np.minimum(least, middle)], axis=1)


def along(knot_ages: Reals, knot_drops: Reals, ages: Reals) -> Reals:
    """The drop at `ages`, along the last axis. Interpolating the mean rate is exact for a steady knee."""
    knot_ages, rates = np.broadcast_arrays(knot_ages, knot_drops / knot_ages)
    right = np.clip((knot_ages[..., None, :] <= ages[..., None]).sum(axis=-1), 1, knot_ages.shape[-1] - 1)
    (age0, age1), (rate0, rate1) = (
        [np.take_along_axis(knots, place, axis=-1) for place in (right - 1, right)] for knots in (knot_ages, rates)
    )
    share = np.clip((ages - age0) / np.maximum(age1 - age0, 1e-12), 0, 1)
    # Across a wide gap between knots, the parabola could overshoot them.
    drop0, drop1 = age0 * rate0, age1 * rate1
    drop = ages * (rate0 + share * (rate1 - rate0))
    inside = (ages >= age0) & (ages <= age1)
    return np.where(inside, np.clip(drop, np.minimum(drop0, drop1), np.maximum(drop0, drop1)), drop)
