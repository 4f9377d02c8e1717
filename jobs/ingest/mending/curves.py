"""Discharge curves. Q(V) is the charge that a discharge has given by the time its voltage first falls to V."""

from itertools import pairwise

import numpy as np

from fadecast.schemas.frames import Array, Frame, run_starts
from fadecast.schemas.logs import TIME, VOLTAGE
from fadecast.schemas.tables.ingest import CURVE_POINTS

# A step's curve is kept on whole multiples of the pitch, so that it does not depend on the cell's other files.
LATTICE_POINTS = 96
FINEST_PITCH_V = 0.025
# A step's voltage is also kept at even shares of its charge, which crowds the points where dQ/dV has its peaks.
SHARES_OF_CHARGE = np.linspace(0, 1, 129)
# Those voltages need this many rows, and a voltage that never recovers by more than noise does.
ROWS_FOR_VOLTAGES, LARGEST_RECOVERY_V = 20, 0.02
# Shorter steps have no curves: a drive profile holds hundreds of them.
SHORTEST_CURVE_S = 30
GRID_ROUNDING_V = 0.05
# A cycle has a curve if the steps that have one hold its charge to within this share: no braking, and few pulses.
CURVE_COVERS = 0.05


def curves_of_steps(samples: Frame, moved: Array, first: Array, last: Array, discharging: Array) -> Frame:
    """The curve columns of `steps`. The discharges are laid end to end on one rising axis, for one interpolation."""
    chosen = np.flatnonzero(discharging & (samples[TIME][last] - samples[TIME][first] >= SHORTEST_CURVE_S))
    if not len(chosen):
        return {}
    steps, first, lengths = len(first), first[chosen], (last - first + 1)[chosen]
    starts = np.cumsum(lengths) - lengths
    stops = starts + lengths - 1
    rows = np.repeat(first - starts, lengths)
    rows += np.arange(len(rows))
    levels, given = samples[VOLTAGE][rows], np.cumsum(np.abs(moved[rows]))
    top, bottom = float(levels.max()), float(levels.min())
    doublings = np.ceil(np.log2(max(top - bottom, 1) / FINEST_PITCH_V / (LATTICE_POINTS - 2)))
    pitch = FINEST_PITCH_V * 2 ** max(0, int(doublings))
    high = np.ceil(top / pitch) * pitch
    lanes = np.arange(len(chosen)) * (2 * LATTICE_POINTS * pitch)
    fallen = np.repeat(lanes + high, lengths) - levels
    axis = np.maximum.accumulate(fallen)
    before = (given[starts] - np.abs(moved[first]))[:, None]

    wanted = lanes[:, None] + np.arange(LATTICE_POINTS) * pitch
    charges = np.full((steps, LATTICE_POINTS), np.nan, np.float32)
    charges[chosen] = np.interp(np.minimum(wanted, axis[stops, None]), axis, given) - before
    charges[chosen] *= wanted >= axis[starts, None]

    is_steady = (lengths >= ROWS_FOR_VOLTAGES) & (np.maximum.reduceat(axis - fallen, starts) <= LARGEST_RECOVERY_V)
    wanted = before + SHARES_OF_CHARGE * (given[stops, None] - before)
    reached = np.clip(np.interp(wanted, given, axis), axis[starts, None], axis[stops, None])
    voltages = np.full((steps, len(SHARES_OF_CHARGE)), np.nan, np.float32)
    voltages[chosen[is_steady]] = (lanes[:, None] + high - reached)[is_steady]
    lattice = {"curve_high_v": np.full(steps, high), "curve_pitch_v": np.full(steps, pitch)}
    return {"curve_ah": charges, "curve_v": voltages, **lattice}


def discharge_curves(cycles: Frame, discharges: Frame) -> Frame:
    """The rows of `discharge_curves`, on a grid that the first full cycle fixes, so that later data never moves it."""
    full = np.flatnonzero(cycles["kind"] != "partial")
    if not len(full) or "curve_ah" not in discharges:
        return {}
    high, low = (round(cycles[name][full[0]] / GRID_ROUNDING_V) * GRID_ROUNDING_V for name in ("start_v", "cutoff_v"))
    places, is_covered = covering_steps(cycles, discharges, "curve_ah")
    full = full[is_covered[full]]
    if high <= low or not len(full):
        return {}
    curves, high_v, pitch_v = (discharges[name][places] for name in ("curve_ah", "curve_high_v", "curve_pitch_v"))
    by_step = on_grid(curves, high_v, pitch_v, grid_between(high, low))
    cycle_of_step = discharges["cycle_place"][places]
    first = run_starts(cycle_of_step)
    by_cycle = by_step if len(first) == len(by_step) else np.add.reduceat(by_step, first)
    return {
        "cycle": cycles["cycle"][full],
        "voltage_high_v": np.full(len(full), round(high, 6)),
        "voltage_low_v": np.full(len(full), round(low, 6)),
        "capacity_ah": by_cycle[np.searchsorted(cycle_of_step[first], full)],
    }


def covering_steps(cycles: Frame, discharges: Frame, curve: str) -> tuple[Array, Array]:
    """The discharge steps that have the column `curve`, and for each cycle whether those make up its capacity."""
    places = np.flatnonzero(~np.isnan(discharges[curve][:, 0]))
    capacity = cycles["discharge_capacity_ah"]
    covered = np.bincount(discharges["cycle_place"][places], discharges["capacity_ah"][places], len(capacity))
    return places, (covered > 0) & (np.abs(covered - capacity) <= CURVE_COVERS * capacity)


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
