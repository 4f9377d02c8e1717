"""Incremental capacity, dQ/dV, of a few comparable discharges spread over a cell's life."""

from typing import NamedTuple

import numpy as np

from fadecast.jobs.ingest.cycles.discharge_curves import steps_with_curves
from fadecast.jobs.ingest.quantities import CycleKind
from fadecast.jobs.ingest.repair.sampling import median
from fadecast.jobs.ingest.repair.step_curves import SHARES_OF_CHARGE
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.tables.incremental_capacity import MAX_DQDV_CURVES, MAX_DQDV_VOLTAGES

# The spacings that a grid may have. The finest that needs no more than `MAX_DQDV_VOLTAGES` points is used.
PITCHES_V = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)
# The steep ends of a discharge hold no peaks, and would make the grid coarser for all the rest.
CHARGE_SHARES_SHOWN = (0.01, 0.96)
# A constant-voltage hold gives charge with no fall in voltage, which would look like a peak at the cut-off.
ABOVE_CUTOFF_V = 0.02
# Weights of neighbouring voltages: enough to hide a logger's last digit, too few to move a peak.
SMOOTHING = np.array([1, 4, 6, 4, 1]) / 16
# Peaks also move with the current, so only discharges within this factor of each other are set side by side.
SIMILAR_CURRENT_FACTOR = 1.2


class _Discharge(NamedTuple):
    """The charge given so far, and the lowest voltage so far, through one discharge."""

    charge_ah: Array
    voltage_v: Array


def incremental_capacity(cycles: Frame, discharges: Frame) -> Frame:
    """Return the rows of `incremental_capacity`, from a cell's cycles and their discharge steps."""
    if "curve_v" not in discharges:
        return {}
    step_indices, is_covered = steps_with_curves(cycles, discharges, "curve_v")
    chosen = _spread_over_life(_comparable_cycles(cycles, is_covered))
    if not len(chosen):
        return {}
    starts, stops = np.searchsorted(discharges["cycle_index"][step_indices], [chosen, chosen + 1])
    curves = [_join_steps(discharges, step_indices[start:stop]) for start, stop in zip(starts, stops, strict=True)]
    grid_v, pitch_v = _voltage_grid(curves, cycles["cutoff_v"][chosen].max())
    if not len(grid_v):
        return {}
    margin = len(SMOOTHING) // 2
    edges_v = grid_v[0] + (np.arange(-margin, len(grid_v) + margin + 1) - 0.5) * pitch_v
    slopes = [np.diff(np.interp(edges_v, curve.voltage_v[::-1], -curve.charge_ah[::-1])) / pitch_v for curve in curves]
    return {
        "cycle": np.repeat(cycles["cycle"][chosen], len(grid_v)),
        "voltage_v": np.tile(grid_v, len(chosen)),
        "dq_dv_ah_per_v": np.concatenate([np.convolve(slope, SMOOTHING, "valid") for slope in slopes]),
    }


def _comparable_cycles(cycles: Frame, has_curve: Array) -> Array:
    """Return the indices of cycles that have a curve and a similar current, for comparing dQ/dV.

    These are the slowest check-ups, whose peaks are sharpest, unless they are clearly faster than the regular cycles.
    With fewer than two such check-ups, they are the regular cycles near the median current, if there are any.
    """
    current = cycles["discharge_current_a"]
    regular = np.flatnonzero(has_curve & (cycles["kind"] == CycleKind.REGULAR))
    check_ups = np.flatnonzero(has_curve & (cycles["kind"] == CycleKind.REFERENCE))
    routine_a = median(current[regular]) if len(regular) else np.inf
    lowest_a = min(current[check_ups].min(initial=np.inf), routine_a)
    slowest = check_ups[current[check_ups] <= SIMILAR_CURRENT_FACTOR * lowest_a]
    if len(slowest) > 1 or not len(regular):
        return slowest
    nearest_a = current[regular[np.argmin(np.abs(current[regular] - routine_a))]]
    return np.asarray(regular[np.abs(np.log(current[regular] / nearest_a)) <= np.log(SIMILAR_CURRENT_FACTOR)])


def _spread_over_life(indices: Array) -> Array:
    """Select a few of the cycle indices, evenly spread and including the first and the last.

    The stride doubles as the cell ages, so that the selection rarely changes from night to night.
    """
    stride = 1
    while len(indices) - 1 > stride * (MAX_DQDV_CURVES - 1):
        stride *= 2
    return np.union1d(indices[::stride], indices[-1:])


def _join_steps(discharges: Frame, step_indices: Array) -> _Discharge:
    """Return the curve through these steps, which make up one discharge."""
    sizes_ah = discharges["capacity_ah"][step_indices, None]
    charge_ah = np.cumsum(sizes_ah)[:, None] - sizes_ah * (1 - SHARES_OF_CHARGE)
    voltage_v = np.minimum.accumulate(discharges["curve_v"][step_indices].ravel().astype(float))
    # The charge given before the first sample has no voltage. Left at that sample's, it would look like a peak.
    first = np.argmax(voltage_v < voltage_v[0])
    return _Discharge(charge_ah.ravel()[first:], voltage_v[first:])


def _voltage_grid(curves: list[_Discharge], cutoff_v: float) -> tuple[Array, float]:
    """Return an even, rising grid of voltages above the cut-off, and its spacing.

    It spans the voltages of the curves between the shares of their capacity in `CHARGE_SHARES_SHOWN`.
    """
    spans_v = np.array(
        [np.interp(np.multiply(CHARGE_SHARES_SHOWN, charge[-1]), charge, volts) for charge, volts in curves]
    )
    high_v = spans_v.max()
    low_v = max(spans_v.min(), cutoff_v + ABOVE_CUTOFF_V)
    pitch_v = next((pitch for pitch in PITCHES_V if high_v - low_v < pitch * (MAX_DQDV_VOLTAGES - 1)), PITCHES_V[-1])
    return np.round(np.arange(np.ceil(low_v / pitch_v), np.floor(high_v / pitch_v) + 1) * pitch_v, 6), pitch_v
