"""The units in which a cell's age, and so its life, can be counted."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

LifeUnit = Literal["cycles", "days", "equivalent_cycles", "ah", "kwh"]
TestKind = Literal["cycled", "stored"]

# Below this, an age is written with three significant digits, since a small cell lasts only a few kWh.
WHOLE_NUMBERS_FROM = 100


class Age(NamedTuple):
    """One way to count age."""

    column: str
    """The column of `cycles` that holds it."""
    words: str
    """What follows a number, as in "1,380 Ah"."""


AGES: dict[str, Age] = {
    "cycles": Age("cycle", "cycles"),
    "days": Age("age_days", "days"),
    "equivalent_cycles": Age("equivalent_cycles", "equivalent cycles"),
    "ah": Age("throughput_ah", "Ah"),
    "kwh": Age("throughput_kwh", "kWh"),
}
CYCLE_UNITS = ("cycles", "equivalent_cycles")
OTHER_AGE_COLUMNS = tuple(age.column for unit, age in AGES.items() if unit != "cycles")


def age_column(status: Mapping[str, Any]) -> str:
    """Returns the column of `cycles` that holds a cell's ages in its `life_unit`, given its row of `cell_status`."""
    if status["origin_days"] is None:
        count_column, count = "cycle", status["origin_cycle"]
    else:
        count_column, count = "elapsed_days", status["origin_days"]
    return count_column if status["age"] in (None, count) else AGES[status["life_unit"]].column


def age_number(age: float, unit: str) -> str:
    """Returns an age as people write it, such as "1,380" or "5.42"."""
    if unit in ("cycles", "days") or not 0 < age < WHOLE_NUMBERS_FROM:
        return f"{age:,.0f}"
    decimals = 2 - math.floor(math.log10(age))
    return f"{age:.{decimals}f}".rstrip("0").rstrip(".")


def age_text(age: float, unit: str) -> str:
    """Returns an age with its unit, such as "500 cycles" or "5.42 kWh"."""
    return f"{age_number(age, unit)} {AGES[unit].words}"
