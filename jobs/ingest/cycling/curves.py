"""Q(V): the charge that a discharge has given by the time its voltage first falls to V."""

from itertools import pairwise

import numpy as np

from schemas.frames import Array, Frame, run_starts
from schemas.tables.ingest import CURVE_POINTS

# A step's curve is kept on whole multiples of the pitch, so that it does not depend on the cell's other files.
LATTICE_POINTS = 96
FINEST_PITCH_V = 0.025


def curves_of_steps(voltage: Array, charge: Array, first: Array, last: Array, discharging: Array) -> Frame:
    """All steps at once: each is laid after the one before on a single rising axis, for one interpolation."""
    if not discharging.any():
        return {}
    first, lengths = first[discharging], (last - first + 1)[discharging]
    starts = np.cumsum(lengths) - lengths
    rows = np.arange(lengths.sum()) + np.repeat(first - starts, lengths)
    levels, given = voltage[rows], np.cumsum(charge[rows])
    top, bottom = float(levels.max()), float(levels.min())
    pitch = FINEST_PITCH_V * 2 ** max(
        0, int(np.ceil(np.log2(max(top - bottom, 1) / FINEST_PITCH_V / (LATTICE_POINTS - 2))))
    )
    high = np.ceil(top / pitch) * pitch
    lanes = np.arange(len(first)) * (2 * LATTICE_POINTS * pitch)
    axis = np.maximum.accumulate(np.repeat(lanes + high, lengths) - levels)
    wanted = lanes[:, None] + np.arange(LATTICE_POINTS) * pitch
    opening, closing = axis[starts, None], axis[starts + lengths - 1, None]
    before = (given[starts] - charge[first])[:, None]
    curves = np.full((len(discharging), LATTICE_POINTS), np.nan, np.float32)
    curves[discharging] = (np.interp(np.minimum(wanted, closing), axis, given) - before) * (wanted >= opening)
    steps = len(discharging)
    return {"curve_ah": curves, "curve_high_v": np.full(steps, high), "curve_pitch_v": np.full(steps, pitch)}


def grid_between(high_v: float, low_v: float) -> Array:
    return np.linspace(high_v, low_v, CURVE_POINTS)


def on_grid(curves: Array, high_v: Array, pitch_v: Array, grid_v: Array) -> Array:
    """Curves whose own voltages fall evenly from `high_v`, at the voltages of `grid_v`."""
    result = np.empty((len(curves), len(grid_v)), np.float32)
    for start, stop in pairwise([*run_starts(high_v, pitch_v), len(curves)]):
        places = np.minimum(np.maximum((high_v[start] - grid_v) / pitch_v[start], 0), curves.shape[1] - 1)
        below = np.minimum(places.astype(int), curves.shape[1] - 2)
        lower, upper = (curves[start:stop].take(points, axis=1) for points in (below, below + 1))
        result[start:stop] = lower + (upper - lower) * (places - below).astype(np.float32)
    return result


def from_points(curves: Array, voltages_v: Array) -> Array:
    """A table's Q(V) columns, high to low, on an even grid between their ends. A row with a hole has no curve."""
    places = np.interp(-grid_between(voltages_v[0], voltages_v[-1]), -voltages_v, np.arange(len(voltages_v)))
    below = np.minimum(places.astype(int), len(voltages_v) - 2)
    result = curves[:, below] * (1 - (places - below)) + curves[:, below + 1] * (places - below)
    return np.where(np.isfinite(result).all(axis=1, keepdims=True), result, np.nan).astype(np.float32)
