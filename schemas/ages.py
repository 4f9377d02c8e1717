"""The units in which a cell's age, and so its life, can be counted."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

LifeUnit = Literal["cycles", "days", "equivalent_cycles", "ah", "kwh"]
TestKind = Literal["cycled", "stored"]

# Below this, an age is written with three significant digits, since a small cell lasts only a few kWh.
WHOLE_NUMBERS_FROM = 100
# A cell's early capacity, energy or resistance is the median of its readings within this many cycles, or days, of the
# first. Between check-ups, that is the first reading alone.
EARLY_CYCLES = 5
# A rule that needs only a rough early value takes the median of this many first readings, however far apart they are.
EARLY_READINGS = 5


class AgeUnit(NamedTuple):
    """A unit in which a cell's age is counted."""

    column: str
    """The column of `cycles` that holds ages in this unit."""
    words: str
    """The unit as it is written after a number, as in "1,380 Ah"."""


AGES: dict[str, AgeUnit] = {
    "cycles": AgeUnit("cycle", "cycles"),
    "days": AgeUnit("age_days", "days"),
    "equivalent_cycles": AgeUnit("equivalent_cycles", "equivalent cycles"),
    "ah": AgeUnit("throughput_ah", "Ah"),
    "kwh": AgeUnit("throughput_kwh", "kWh"),
}
CYCLE_UNITS = ("cycles", "equivalent_cycles")
OTHER_AGE_COLUMNS = tuple(age.column for unit, age in AGES.items() if unit != "cycles")


def age_column(status: Mapping[str, Any]) -> str:
    """Return the column of `cycles` that holds a cell's ages in its `life_unit`, given its row of `cell_status`."""
    if status["origin_days"] is None:
        count_column = "cycle"
        origin = status["origin_cycle"]
    else:
        count_column = "elapsed_days"
        origin = status["origin_days"]
    if status["age"] in (None, origin):  # Its life is in the unit that its rows are counted in.
        return count_column
    return AGES[status["life_unit"]].column


def age_number(age: float, unit: str) -> str:
    """Format an age for display without its unit, such as "1,380" or "5.42"."""
    if unit in ("cycles", "days") or not 0 < age < WHOLE_NUMBERS_FROM:
        return f"{age:,.0f}"
    decimals = 2 - math.floor(math.log10(age))
    return f"{age:.{decimals}f}".rstrip("0").rstrip(".")


def age_text(age: float, unit: str) -> str:
    """Format an age for display with its unit, such as "500 cycles" or "5.42 kWh"."""
    return f"{age_number(age, unit)} {AGES[unit].words}"
