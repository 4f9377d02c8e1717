"""The cycle-by-voltage map that the network `pyramid` reads: how the discharge curve has moved since early life."""

import numpy as np

from fadecast.lstm.fade.history import CellHistory
from fadecast.schemas.arrays import Integers, Reals

# The map has a row for each of this many stretches of cycles, and a column for each of this many voltages.
CURVE_ROWS = 6
CURVE_POINTS = 32
MIN_CURVES = CURVE_ROWS + 1
# The working range lies between these shares of the first discharge. Outside it, a curve is nearly flat.
WORKING_RANGE = np.array([0.02, 0.99])
# Shifts are read linearly below this share of the nominal capacity, and logarithmically above it.
SMALL_SHIFT = 0.005


def shift_maps(history: CellHistory, readings: Integers) -> Reals:
    """Return the change in the discharge curve Q(V) since early life at each reading, as [readings, rows, voltages].

    The curves up to a reading are split into groups of consecutive cycles. Each row is a later group's median curve
    less the first group's, compressed as asinh(change / `SMALL_SHIFT`). A map is NaN if the cell had fewer than
    `MIN_CURVES` complete curves by its reading.
    """
    maps = np.full((len(readings), CURVE_ROWS, CURVE_POINTS), np.nan)
    if (curves := history.curves) is None:
        return maps
    is_complete = np.isfinite(curves.soh).all(axis=1)
    counts = np.searchsorted(curves.cycle[is_complete], history.cycle[readings], side="right")
    if counts.max(initial=0) >= MIN_CURVES:
        soh = resample_to_working_range(curves.voltage_v, curves.soh[is_complete])
        for count in np.unique(counts[counts >= MIN_CURVES]):
            maps[counts == count] = np.arcsinh(shifts_since_start(soh[:count]) / SMALL_SHIFT)
    return maps


def resample_to_working_range(voltage_v: Reals, soh: Reals) -> Reals:
    """Resample discharge curves [cycles, voltages] at `CURVE_POINTS` evenly spaced voltages, from high to low.

    The voltages span the working range: from where the cell's first discharges had delivered 2 % of their charge to
    where they had delivered 99 %.
    """
    order = np.argsort(-voltage_v)
    voltage_v, soh = voltage_v[order], soh[:, order]
    early_curve = np.maximum.accumulate(np.median(soh[:MIN_CURVES], axis=0))
    high, low = np.interp(WORKING_RANGE * early_curve[-1], early_curve, voltage_v)
    positions = np.interp(-np.linspace(high, low, CURVE_POINTS), -voltage_v, np.arange(len(voltage_v)))
    left = np.minimum(positions.astype(int), len(voltage_v) - 2)
    resampled: Reals = soh[:, left] + (positions - left) * (soh[:, left + 1] - soh[:, left])
    return resampled


def shifts_since_start(soh: Reals) -> Reals:
    """Return how the discharge curve Q(V) has changed since early life, as [CURVE_ROWS, voltages].

    The curves `soh` [cycles, voltages] are split into `CURVE_ROWS` + 1 groups of consecutive cycles. Each row is the
    median curve of a later group less that of the first. Medians mask bad cycles.
    """
    start, *later = (np.median(stretch, axis=0) for stretch in np.array_split(soh, CURVE_ROWS + 1))
    shifts: Reals = np.array(later) - start
    return shifts
