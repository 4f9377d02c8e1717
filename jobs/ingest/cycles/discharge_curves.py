"""Gives each cycle its discharge curve, on one grid of voltages for the whole cell."""

from itertools import pairwise

import numpy as np

from fadecast.jobs.ingest.frames import run_starts
from fadecast.jobs.ingest.quantities import CAPACITY, CycleKind
from fadecast.jobs.ingest.repair.step_curves import voltage_grid
from fadecast.schemas.arrays import Array, Frame, take

# The ends of a cell's grid are rounded to a multiple of this.
GRID_ROUNDING_V = 0.05
# A cycle has a curve if the steps that have one hold its charge to within this share: no braking, and few pulses.
CURVE_COVERS = 0.05


def curves_from_steps(cycles: Frame, discharges: Frame) -> Frame:
    """Return the rows of `discharge_curves`. The first full cycle fixes the grid, so that later data never moves it."""
    full = np.flatnonzero(cycles["kind"] != CycleKind.PARTIAL)
    if not len(full) or "curve_ah" not in discharges:
        return {}
    high_v = round(cycles["start_v"][full[0]] / GRID_ROUNDING_V) * GRID_ROUNDING_V
    low_v = round(cycles["cutoff_v"][full[0]] / GRID_ROUNDING_V) * GRID_ROUNDING_V
    step_indices, is_covered = steps_with_curves(cycles, discharges, "curve_ah")
    full = full[is_covered[full]]
    if high_v <= low_v or not len(full):
        return {}
    curves, tops_v, pitches_v = (
        discharges[name][step_indices] for name in ("curve_ah", "curve_high_v", "curve_pitch_v")
    )
    by_step = resample_curves(curves, tops_v, pitches_v, voltage_grid(high_v, low_v))
    cycle_of_step = discharges["cycle_index"][step_indices]
    first = run_starts(cycle_of_step)
    by_cycle = by_step if len(first) == len(by_step) else np.add.reduceat(by_step, first)
    return {
        "cycle": cycles["cycle"][full],
        "voltage_high_v": np.full(len(full), round(high_v, 6)),
        "voltage_low_v": np.full(len(full), round(low_v, 6)),
        "capacity_ah": by_cycle[np.searchsorted(cycle_of_step[first], full)],
    }


def curves_from_table(rows: Frame) -> Frame:
    """Return the rows of `discharge_curves` for those curves of a per-cycle table that share the grid of its first."""
    if "curve_ah" not in rows:
        return {}
    rows = take(rows, ~np.isnan(rows["curve_ah"][:, 0]))
    high_v, low_v = rows["voltage_high_v"], rows["voltage_low_v"]
    if not len(high_v):
        return {}
    curves = {"cycle": rows["cycle"], "voltage_high_v": high_v, "voltage_low_v": low_v, "capacity_ah": rows["curve_ah"]}
    return take(curves, (high_v == high_v[0]) & (low_v == low_v[0]))


def steps_with_curves(cycles: Frame, discharges: Frame, column: str) -> tuple[Array, Array]:
    """Return the indices of the discharge steps that have a curve in `column`, and a mask of the cycles.

    The mask marks the cycles whose capacity is nearly all in those steps.
    """
    indices = np.flatnonzero(~np.isnan(discharges[column][:, 0]))
    capacity = cycles[CAPACITY]
    covered_ah = np.bincount(discharges["cycle_index"][indices], discharges["capacity_ah"][indices], len(capacity))
    return indices, (covered_ah > 0) & (np.abs(covered_ah - capacity) <= CURVE_COVERS * capacity)


def resample_curves(curves: Array, high_v: Array, pitch_v: Array, grid_v: Array) -> Array:
    """Interpolate each row of `curves` at the voltages `grid_v`.

    The points of row `i` lie at voltages that start at `high_v[i]`, and fall by `pitch_v[i]` from each to the next.
    """
    last_point = curves.shape[1] - 1
    result = np.empty((len(curves), len(grid_v)), np.float32)
    for start, stop in pairwise([*run_starts(high_v, pitch_v), len(curves)]):
        positions = np.minimum(np.maximum((high_v[start] - grid_v) / pitch_v[start], 0), last_point)
        below = np.minimum(positions.astype(int), last_point - 1)
        lower = curves[start:stop].take(below, axis=1)
        upper = curves[start:stop].take(below + 1, axis=1)
        result[start:stop] = lower + (upper - lower) * (positions - below).astype(np.float32)
    return result
