"""Incremental capacity, dQ/dV, of a few like discharges spread over a cell's life."""

import numpy as np

from fadecast.jobs.ingest.mending.curves import SHARES_OF_CHARGE, covering_steps
from fadecast.jobs.ingest.mending.sampling import median
from fadecast.schemas.frames import Array, Frame
from fadecast.schemas.tables.incremental_capacity import MOST_CURVES, MOST_VOLTAGES

PITCHES_V = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)
# The steep ends of a discharge hold no peaks, and would make the grid coarser for all the rest.
SHARES_SHOWN = (0.01, 0.96)
# A constant-voltage hold gives charge with no fall in voltage, which would look like a peak at the cut-off.
ABOVE_CUTOFF_V = 0.02
# Weights of neighbouring voltages: enough to hide a logger's last digit, too few to move a peak.
SMOOTHING = np.array([1, 4, 6, 4, 1]) / 16
# Peaks also move with the current, so only discharges within this factor of each other are set side by side.
LIKE_CURRENT = 1.2


def incremental_capacity(cycles: Frame, discharges: Frame) -> Frame:
    """The rows of `incremental_capacity`, from a cell's cycles and their discharge steps."""
    if "curve_v" not in discharges:
        return {}
    places, is_covered = covering_steps(cycles, discharges, "curve_v")
    chosen = _spread(_like_cycles(cycles, is_covered))
    if not len(chosen):
        return {}
    starts, stops = np.searchsorted(discharges["cycle_place"][places], [chosen, chosen + 1])
    curves = [_voltage_by_charge(discharges, places[start:stop]) for start, stop in zip(starts, stops, strict=True)]
    grid_v, pitch_v = _grid(curves, cycles["cutoff_v"][chosen].max())
    if not len(grid_v):
        return {}
    reach = len(SMOOTHING) // 2
    edges_v = grid_v[0] + (np.arange(-reach, len(grid_v) + reach + 1) - 0.5) * pitch_v
    slopes = [np.diff(np.interp(edges_v, volts[::-1], -charge[::-1])) / pitch_v for charge, volts in curves]
    return {
        "cycle": np.repeat(cycles["cycle"][chosen], len(grid_v)),
        "voltage_v": np.tile(grid_v, len(chosen)),
        "dq_dv_ah_per_v": np.concatenate([np.convolve(slope, SMOOTHING, "valid") for slope in slopes]),
    }


def _like_cycles(cycles: Frame, has_curve: Array) -> Array:
    """The slowest check-ups if there are two or more, which show the sharpest peaks; else the routine cycles."""
    current = cycles["discharge_current_a"]
    regular, reference = (np.flatnonzero(has_curve & (cycles["kind"] == kind)) for kind in ("regular", "reference"))
    routine_a = median(current[regular]) if len(regular) else np.inf
    slowest = reference[current[reference] <= LIKE_CURRENT * min(current[reference].min(initial=np.inf), routine_a)]
    if len(slowest) > 1 or not len(regular):
        return slowest
    nearest_a = current[regular[np.argmin(np.abs(current[regular] - routine_a))]]
    return np.asarray(regular[np.abs(np.log(current[regular] / nearest_a)) <= np.log(LIKE_CURRENT)])


def _spread(places: Array) -> Array:
    """The first, the latest, and others at a stride that doubles as life goes on, so that few change each night."""
    stride = 1
    while len(places) - 1 > stride * (MOST_CURVES - 1):
        stride *= 2
    return np.union1d(places[::stride], places[-1:])


def _voltage_by_charge(discharges: Frame, steps: Array) -> tuple[Array, Array]:
    """The charge given and the lowest voltage so far, through the steps of one discharge."""
    sizes = discharges["capacity_ah"][steps, None]
    charge = np.cumsum(sizes)[:, None] - sizes * (1 - SHARES_OF_CHARGE)
    volts = np.minimum.accumulate(discharges["curve_v"][steps].ravel().astype(float))
    # The charge given before the first sample has no voltage. Left at that sample's, it would look like a peak.
    first = np.argmax(volts < volts[0])
    return charge.ravel()[first:], volts[first:]


def _grid(curves: list[tuple[Array, Array]], cutoff_v: float) -> tuple[Array, float]:
    """Rising voltages at the finest round pitch that spans the curves, and that pitch."""
    spans = np.array([np.interp(np.multiply(SHARES_SHOWN, charge[-1]), charge, volts) for charge, volts in curves])
    high, low = spans.max(), max(spans.min(), cutoff_v + ABOVE_CUTOFF_V)
    pitch = next((pitch for pitch in PITCHES_V if high - low < pitch * (MOST_VOLTAGES - 1)), PITCHES_V[-1])
    return np.round(np.arange(np.ceil(low / pitch), np.floor(high / pitch) + 1) * pitch, 6), pitch
