"""Removes the reversible effect of cold from a cell's readings.

A cold cell gives less capacity and has more resistance, and recovers when it warms. That is no wear. The size of the
effect is learnt from the cell's own record: from how its readings move when its temperature does.

The log of a reading is modelled as piecewise linear in temperature. Its slope changes at the *knots*, `KNOTS_C`.
"""

from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.cleaning import centred_median
from fadecast.schemas.arrays import Integers, Reals

ROOM_C = 25.0
# The log of a reading is a straight line in temperature between these, and grows steeper below each.
KNOTS_C = np.array([50.0, ROOM_C, 17.0, 10.0, 2.0, -5.0, -12.0])
# Less of a swing below room temperature is a cell's own heat, or a chamber's drift.
MIN_SWING_K = 8.0
MIN_READINGS_TO_FIT = 15
# Changes are taken over this share of the record: long enough to stand out of noise, short enough to be local.
LAG_SHARE = 0.025
# Within a lag, wear adds a sum of these powers of age: a fast start, a steady rate and a knee.
WEAR_POWERS = np.array([0.5, 1.0, 4.0])
# In a first autumn, cold and wear both only rise. This penalty on wear then gives the loss to the cold.
WEAR_PENALTY = 0.3
# Misfits of the log above this size count for less, so that one bad cycle does not tilt the fit.
OUTLIER_SIZE, REWEIGHTINGS = 0.005, 4
# No knot changes the log of a reading by more than this for each kelvin.
MAX_EFFECT_PER_K = 0.05
# A correction that never reaches this share is not made.
MIN_CORRECTION = 0.01
# With no declared temperature, readings are corrected to this quantile of the logged one, or at most to the room's.
WARM_QUANTILE = 0.9


class CorrectedReadings(NamedTuple):
    """Readings as they would have been at one temperature."""

    values: Reals
    temperature_c: float


def correct_for_cold(
    ages: Integers, values: Reals, temperature_c: Reals, declared_c: float | None, rises_in_cold: bool = False
) -> CorrectedReadings | None:
    """Return the readings as they would have been at one temperature, or None if the cold has not moved them.

    That temperature is the declared one, or else that of the cell's warm season, kept within the logged range and at
    most `ROOM_C`. `values` must be positive. `temperature_c` is NaN where it is unknown.
    """
    is_logged = np.isfinite(temperature_c)
    if is_logged.sum() < MIN_READINGS_TO_FIT or _swing_k(temperature_c[is_logged]) < MIN_SWING_K:
        return None
    logged_c = np.interp(ages, ages[is_logged], temperature_c[is_logged])
    if _swing_k(centred_median(logged_c)) < MIN_SWING_K:
        return None
    wanted_c = np.quantile(logged_c, WARM_QUANTILE) if declared_c is None else declared_c
    reference_c = float(np.clip(wanted_c, logged_c.min(), min(logged_c.max(), ROOM_C)))
    direction = 1 if rises_in_cold else -1
    coldness = direction * (_below_knots(logged_c) - _below_knots(np.array([reference_c])))  # [readings, knots]
    log_effect = coldness @ _effects_per_kelvin(ages, np.log(values), coldness)
    if np.abs(log_effect).max() < MIN_CORRECTION:
        return None
    return CorrectedReadings(values * np.exp(-log_effect), reference_c)


def _swing_k(temperature_c: Reals) -> float:
    """Return the highest temperature less the lowest, in kelvin, with the highest capped at `ROOM_C`."""
    return float(min(temperature_c.max(), ROOM_C) - temperature_c.min())


def _below_knots(temperature_c: Reals) -> Reals:
    """Return the kelvins by which each temperature lies below each of `KNOTS_C`, or 0, as [temperatures, knots]."""
    kelvins: Reals = np.maximum(KNOTS_C - temperature_c[:, None], 0)
    return kelvins


def _effects_per_kelvin(ages: Integers, log_values: Reals, coldness: Reals) -> Reals:
    """Fit how much the log of a reading changes for each kelvin below each knot, and return these slopes [knots].

    `coldness` is [readings, knots]: the kelvins below each knot, less those of the reference temperature, and negated
    for a measure that falls in the cold. The changes of the readings are fitted to those of coldness and of smooth
    wear, by robust bounded least squares.
    """
    from scipy.optimize import lsq_linear  # It is slow to import, and few labs need it.

    share_of_record = (ages - ages[0]) / (ages[-1] - ages[0])
    causes = np.hstack([coldness, share_of_record[:, None] ** WEAR_POWERS])
    lag = max(round(LAG_SHARE * len(ages)), 1)
    # The rows that follow the changes pull each share of wear towards zero.
    wear_prior = np.hstack([np.zeros((len(WEAR_POWERS), len(KNOTS_C))), WEAR_PENALTY * np.eye(len(WEAR_POWERS))])
    design = np.vstack([causes[lag:] - causes[:-lag], wear_prior])
    changes = np.append(log_values[lag:] - log_values[:-lag], np.zeros(len(WEAR_POWERS)))
    lowest = [0.0] * len(KNOTS_C) + [-np.inf] * len(WEAR_POWERS)
    highest = [MAX_EFFECT_PER_K] * len(KNOTS_C) + [np.inf] * len(WEAR_POWERS)
    weights = np.ones(len(changes))
    for _ in range(REWEIGHTINGS):
        fitted: Reals = lsq_linear(design * weights[:, None], changes * weights, (lowest, highest), method="bvls").x
        misfits = np.abs(design @ fitted - changes)
        weights = np.sqrt(OUTLIER_SIZE / np.maximum(misfits, OUTLIER_SIZE))
    return fitted[: len(KNOTS_C)]
