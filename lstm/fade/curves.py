"""From calibrated bands to SOH curves that meet the threshold exactly at the remaining life."""

import numpy as np

from lstm.fade.calibration import Bands
from lstm.fade.features import Present, unsquash
from lstm.fade.history import Reals
from lstm.fade.targets import HORIZONS, RUNGS

# The weight of the direct outputs against the ladder's, early in the remaining life.
DIRECT_SHARE = 0.6


def remaining_cycles(bands: Bands, present: Present) -> Reals:
    """[origins, quantiles]: whole cycles until end of life."""
    return np.maximum(np.round(np.exp(bands.log_ages[:, :, -1]) * present.age[:, None]), 1)


def soh_ahead(bands: Bands, present: Present, cycles_ahead: Reals) -> Reals:
    """[origins, quantiles, points]: SOH at [origins, points] cycles ahead, held at the threshold after end of life."""
    ages = (cycles_ahead / present.age[:, None])[:, None, :]
    headroom = present.headroom[:, None, None]
    life = (remaining_cycles(bands, present) / present.age[:, None])[:, :, None]
    rung_ages = np.exp(bands.log_ages - bands.log_ages[:, :, -1:]) * life
    drop = np.minimum(along(rung_ages, RUNGS * headroom, ages), headroom * (1 - 1e-3))
    if bands.drops is not None:
        # The P10 of SOH is the P90 of its loss.
        direct = along(HORIZONS, unsquash(bands.drops[:, 0, ::-1]), ages)
        # Only the direct outputs can show capacity rising; only the ladder knows where life ends.
        trust = np.maximum(DIRECT_SHARE * (1 - (ages / life) ** 2), 1 - ages / rung_ages[:, :, 1:2])
        trust = np.clip(trust, 0, 1) * np.clip(2 - ages / HORIZONS[-1], 0, 1)
        drop = np.minimum(drop + trust * (direct - drop), (drop + headroom) / 2)
    soh = present.level[:, None, None] - np.where(ages >= life, headroom, drop)
    low, middle, high = soh.transpose(1, 0, 2)
    return np.stack([np.minimum(low, middle), middle, np.maximum(high, middle)], axis=1)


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
