"""Discharge curves. Q(V) is the charge that a discharge has given by the time its voltage first falls to V."""

import numpy as np

from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.measurement_columns import TIME, VOLTAGE
from fadecast.schemas.tables.ingest import CURVE_POINTS

# A step's curve is kept on whole multiples of the pitch, so that it does not depend on the cell's other files.
STEP_CURVE_POINTS = 96
MIN_PITCH_V = 0.025
# A step's voltage is also kept at even shares of its charge, which crowds the points where dQ/dV has its peaks.
SHARES_OF_CHARGE = np.linspace(0, 1, 129)
# Those voltages need this many rows, and a voltage that never recovers by more than noise does.
ROWS_FOR_VOLTAGES = 20
MAX_RECOVERY_V = 0.02
# Shorter steps have no curves: a drive profile holds hundreds of them.
MIN_CURVE_S = 30


def step_curves(samples: Frame, moved: Array, first: Array, last: Array, is_discharge: Array) -> Frame:
    """Return the curve columns of `steps`, given each row's charge and each step's first and last row.

    All discharges are interpolated at once. For that, each one's fall in voltage is offset to lie beyond the one
    before, which gives a single rising axis.
    """
    step_count = len(first)
    chosen = np.flatnonzero(is_discharge & (samples[TIME][last] - samples[TIME][first] >= MIN_CURVE_S))
    if not len(chosen):
        return {}
    # The chosen steps' rows, end to end. `starts` and `lasts` are indices among those.
    lengths = (last - first + 1)[chosen]
    starts = np.cumsum(lengths) - lengths
    lasts = starts + lengths - 1
    rows = np.repeat(first[chosen] - starts, lengths)
    rows += np.arange(len(rows))
    voltage = samples[VOLTAGE][rows]
    given_ah = np.cumsum(np.abs(moved[rows]))
    given_before_ah = (given_ah[starts] - np.abs(moved[first[chosen]]))[:, None]

    high_v, pitch_v = _step_curve_grid(float(voltage.max()), float(voltage.min()))
    offsets_v = np.arange(len(chosen)) * (2 * STEP_CURVE_POINTS * pitch_v)
    fall_v = np.repeat(offsets_v + high_v, lengths) - voltage
    axis = np.maximum.accumulate(fall_v)
    axis_start, axis_end = axis[starts, None], axis[lasts, None]

    wanted_v = offsets_v[:, None] + np.arange(STEP_CURVE_POINTS) * pitch_v
    charges = np.full((step_count, STEP_CURVE_POINTS), np.nan, np.float32)
    charges[chosen] = np.interp(np.minimum(wanted_v, axis_end), axis, given_ah) - given_before_ah
    charges[chosen] *= wanted_v >= axis_start

    is_steady = (lengths >= ROWS_FOR_VOLTAGES) & (np.maximum.reduceat(axis - fall_v, starts) <= MAX_RECOVERY_V)
    wanted_ah = given_before_ah + SHARES_OF_CHARGE * (given_ah[lasts, None] - given_before_ah)
    reached = np.clip(np.interp(wanted_ah, given_ah, axis), axis_start, axis_end)
    voltages = np.full((step_count, len(SHARES_OF_CHARGE)), np.nan, np.float32)
    voltages[chosen[is_steady]] = (offsets_v[:, None] + high_v - reached)[is_steady]
    return {
        "curve_ah": charges,
        "curve_v": voltages,
        "curve_high_v": np.full(step_count, high_v),
        "curve_pitch_v": np.full(step_count, pitch_v),
    }


def voltage_grid(high_v: float, low_v: float) -> Array:
    """Return the voltages of a row of `discharge_curves`, from high to low."""
    return np.linspace(high_v, low_v, CURVE_POINTS)


def resample_table_curves(curves: Array, voltages_v: Array) -> Array:
    """Return a table's Q(V) columns, high to low, on an even grid between their ends. A row with a hole gets NaN."""
    positions = np.interp(-voltage_grid(voltages_v[0], voltages_v[-1]), -voltages_v, np.arange(len(voltages_v)))
    below = np.minimum(positions.astype(int), len(voltages_v) - 2)
    weight = positions - below
    result = curves[:, below] * (1 - weight) + curves[:, below + 1] * weight
    return np.where(np.isfinite(result).all(axis=1, keepdims=True), result, np.nan).astype(np.float32)


def _step_curve_grid(top_v: float, bottom_v: float) -> tuple[float, float]:
    """Return the highest voltage and the spacing of a falling grid of `STEP_CURVE_POINTS` that spans this range.

    The spacing is `MIN_PITCH_V`, doubled as often as needed. Every voltage of the grid is a multiple of it.
    """
    doublings = np.ceil(np.log2(max(top_v - bottom_v, 1) / MIN_PITCH_V / (STEP_CURVE_POINTS - 2)))
    pitch_v = MIN_PITCH_V * 2 ** max(0, int(doublings))
    return float(np.ceil(top_v / pitch_v) * pitch_v), pitch_v
