"""Signals: numbers that may show a cell's fate before its capacity does.

A signal is one number for a cell at an age, made from its discharge curves or from one of its per-cycle measurements.
Signals are worked out at the ages of one fixed grid, so that cells can be compared at the same age.
"""

from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.history import CellHistory, VoltageCurves
from fadecast.schemas.arrays import Integers, Reals

# Cycles since the first reading, or days in storage. From 32 on, neighbouring ages are 3 to 6 % apart.
GRID_AGES = np.concatenate([np.arange(7, 16), *(np.arange(16, 32) * 2**octave for octave in range(16))]).astype(float)
# Each value is the median of five points of the record, which masks a bad cycle. The early value is read at the first
# three cycles. The present one is read at whole cycles in the last twentieth of the age, or else at the last five.
EARLY_POINTS = np.array([0.0, 0.0, 1.0, 2.0, 2.0])
PRESENT_SPACING = np.maximum(np.round(GRID_AGES / 80), 1)
PRESENT_POINTS = GRID_AGES[:, None] - np.outer(PRESENT_SPACING, np.arange(len(EARLY_POINTS)))
# A shift of the curve below this share of the nominal capacity is rounding.
MIN_SHIFT = 1e-5

CURVE_SHIFT = "the shift of the discharge curve"
CAPACITY_IN_SHIFT = "the share of that shift that is lost capacity"
EARLY_CAPACITY = "the early capacity"
CURVE_SIGNALS = (CURVE_SHIFT, CAPACITY_IN_SHIFT, EARLY_CAPACITY)
# What users read for the standard measurements. Any other column keeps its name.
MEASUREMENT_NAMES = {
    "resistance_ohm": "the resistance",
    "coulombic_efficiency": "the coulombic efficiency",
    "mean_discharge_v": "the mean discharge voltage",
    "mean_charge_v": "the mean charge voltage",
    "constant_voltage_share": "the constant-voltage share of a charge",
    "temperature_c": "the temperature",
    "discharge_current_a": "the discharge current",
}
# Energy is capacity times mean voltage, and both of those are read already.
NOT_SIGNALS = ("discharge_energy_wh",)


class Signal(NamedTuple):
    """One signal of one cell, at each of the first few `GRID_AGES`: as many as its record reaches."""

    values: Reals
    known_at: Reals
    """The age of the latest reading that each value needs."""
    is_level: bool = False
    """Whether it is a measured value itself, and not a change since early life."""

    def newest_index(self, age: float) -> int:
        """Return the index of the newest value that was known at `age`, or -1 if none was."""
        return int(self.known_at.searchsorted(age, side="right")) - 1


def grid_index(ages: Reals) -> Integers:
    """Return the index of the greatest of `GRID_AGES` that each age has reached, or -1 if it has reached none."""
    return np.searchsorted(GRID_AGES, ages, side="right") - 1


def signals_of(history: CellHistory) -> dict[str, Signal]:
    """Return every signal that a cell's record gives, by the name that users read."""
    signals = _curve_signals(history, history.curves) if history.curves else {}
    ages = (history.cycle - history.cycle[0]).astype(np.float64)
    for column, values in history.channels.items():
        is_measured = np.isfinite(values)
        if column in NOT_SIGNALS or is_measured.sum() < 2:
            continue
        early, present, known_at = _early_and_present(ages[is_measured], values[is_measured, None])
        name = MEASUREMENT_NAMES.get(column, column)
        signals[name] = Signal(present[:, 0], known_at, is_level=True)
        signals[f"the change in {name}"] = Signal(present[:, 0] - early[0], known_at)
    return signals


def _curve_signals(history: CellHistory, curves: VoltageCurves) -> dict[str, Signal]:
    """Return the signals that come from the difference between Q(V) at each age and Q(V) in early life."""
    is_whole = np.isfinite(curves.soh).all(axis=1)
    if is_whole.sum() < 2:
        return {}
    ages = (curves.cycle[is_whole] - history.cycle[0]).astype(np.float64)
    early, present, known_at = _early_and_present(ages, curves.soh[is_whole])
    shift = present - early  # [grid ages, voltages]
    shift_size = shift.std(axis=1) + MIN_SHIFT
    early_capacity_ah = early[-1] * history.conditions.get("nominal_capacity_ah", 1.0)
    return {
        CURVE_SHIFT: Signal(np.log(shift_size), known_at),
        # Lost lithium moves the whole curve. Resistance and lost active material move its middle more than its end.
        CAPACITY_IN_SHIFT: Signal(shift[:, -1] / shift_size, known_at),
        EARLY_CAPACITY: Signal(np.full(len(shift), early_capacity_ah), known_at, is_level=True),
    }


def _early_and_present(ages: Reals, values: Reals) -> tuple[Reals, Reals, Reals]:
    """Return a measurement's value in early life and at each of the `GRID_AGES` that its record reaches.

    Args:
        ages: [readings] The cycles from the cell's first reading to each reading of the measurement.
        values: [readings, columns] The measurement. It is interpolated linearly between readings.

    Returns:
        The early value, as [columns]. The value at each grid age, as [grid ages, columns], which is NaN until the
        early cycles are over. And for each grid age, the age of the first reading at or after it.
    """
    grid_ages = GRID_AGES[ages[-1] >= GRID_AGES]
    early_ages = ages[0] + EARLY_POINTS
    windows = np.vstack([early_ages, PRESENT_POINTS[: len(grid_ages)]])  # [1 + grid ages, points]
    position = np.interp(windows, ages, np.arange(len(ages)))
    before = np.minimum(position.astype(np.int64), len(ages) - 2)
    share = (position - before)[..., None]
    points = values[before] * (1 - share) + values[before + 1] * share  # [1 + grid ages, points, columns]
    medians = np.sort(points, axis=1)[:, len(EARLY_POINTS) // 2]
    present = np.where((grid_ages > early_ages[-1])[:, None], medians[1:], np.nan)
    return medians[0], present, ages[np.searchsorted(ages, grid_ages)]
