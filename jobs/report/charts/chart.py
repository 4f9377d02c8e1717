"""A chart as plain data, which the report draws as SVG and the Python interface with Matplotlib."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

# The same colours as in templates/charts.js.
BLUE, GREY, AMBER, RED, INK, GREEN = "#1f63c6", "#76828f", "#c77700", "#b92d2b", "#1c2530", "#23804a"

Values = Sequence[float | None]
Style = Literal["line", "thin", "dashed", "dots", "rings"]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Tick:
    value: float
    label: str


@dataclass(frozen=True)
class Axis:
    title: str
    unit: str = ""
    """Written after a value. With "%", the values are shares of one."""
    scale: Literal["linear", "log", "weibull"] = "linear"
    start: float | None = None
    end: float | None = None
    ticks: Sequence[Tick] = ()
    """If there are none, round numbers are chosen."""


@dataclass(frozen=True)
class Series:
    """A line or a set of points."""

    name: str
    x: Values
    y: Values
    colour: str
    style: Style = "line"
    low: Values | None = None
    high: Values | None = None
    """`low` and `high` are the edges of an 80 % band, on the axis `band_along`."""
    band_along: Literal["x", "y"] = "y"
    labels: Sequence[str] | None = None
    """What each point is, for a reader who points at it."""


@dataclass(frozen=True)
class Mark:
    """A dashed line across the chart, at `x` or at `y`."""

    name: str
    colour: str
    x: float | None = None
    y: float | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    marks: Sequence[Mark] = ()


def evenly_picked(items: Sequence[Item], most: int) -> list[Item]:
    """Returns at most `most` items, evenly spread from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[place] for place in places]


def rounded(values: Iterable[float | None]) -> list[float | None]:
    """Returns the values to five significant digits, which is finer than a chart shows and keeps the report small."""
    return [None if value is None else float(f"{value:.5g}") for value in values]
