"""The cycle-by-voltage map that `pyramid` reads: how the discharge curve has moved since early life."""

import numpy as np

from fadecast.lstm.fade.history import CellHistory
from fadecast.schemas.arrays import Integers, Reals

CURVE_ROWS = 6
CURVE_POINTS = 32
FEWEST_CURVES = CURVE_ROWS + 1
# Shifts are read linearly below this share of the nominal capacity, and logarithmically above it.
SMALL_SHIFT = 0.005


def shift_maps(history: CellHistory, readings: Integers) -> Reals:
    """Returns the map at each of a cell's readings, as [readings, rows, points]. NaN where too few curves precede."""
    maps = np.full((len(readings), CURVE_ROWS, CURVE_POINTS), np.nan)
    if (curves := history.curves) is None:
        return maps
    whole = np.isfinite(curves.soh).all(axis=1)
    counts = np.searchsorted(curves.cycle[whole], history.cycle[readings], side="right")
    if counts.max(initial=0) >= FEWEST_CURVES:
        soh = on_working_range(curves.voltage_v, curves.soh[whole])
        for count in np.unique(counts[counts >= FEWEST_CURVES]):
            maps[counts == count] = np.arcsinh(shifts_since_start(soh[:count]) / SMALL_SHIFT)
    return maps


def on_working_range(voltage_v: Reals, soh: Reals) -> Reals:
    """The curves at even voltages, high to low, across the range in which this cell first delivered its charge."""
    order = np.argsort(-voltage_v)
    voltage_v, soh = voltage_v[order], soh[:, order]
    first = np.maximum.accumulate(np.median(soh[:FEWEST_CURVES], axis=0))
    high, low = np.interp(np.array([0.02, 0.99]) * first[-1], first, voltage_v)
    places = np.interp(-np.linspace(high, low, CURVE_POINTS), -voltage_v, np.arange(len(voltage_v)))
    left = np.minimum(places.astype(int), len(voltage_v) - 2)
    resampled: Reals = soh[:, left] + (places - left) * (soh[:, left + 1] - soh[:, left])
    return resampled


def shifts_since_start(soh: Reals) -> Reals:
    """The median curve of each stretch of cycles, less that of the first. Medians mask bad cycles."""
    start, *later = (np.median(stretch, axis=0) for stretch in np.array_split(soh, CURVE_ROWS + 1))
    shifts: Reals = np.array(later) - start
    return shifts
