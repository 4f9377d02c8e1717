"""A chart as plain data, which the report draws as SVG and the Python interface with Matplotlib."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from fadecast.jobs.decisions.bands import round_significant

# The same colours as in templates/charts.js.
BLUE = "#1f63c6"
GREY = "#76828f"
AMBER = "#c77700"
RED = "#b92d2b"
INK = "#1c2530"
GREEN = "#23804a"
# This many significant digits are finer than a chart shows, and keep the report small.
CHART_DIGITS = 5

Values = Sequence[float | None]
Style = Literal["line", "thin", "dashed", "dots", "rings"]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Tick:
    """A labelled value on an axis."""

    value: float
    label: str


@dataclass(frozen=True)
class Axis:
    """One axis of a chart. It spans the data, except where `start` or `end` is given."""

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
    """A chart: its title, a note for the reader, two axes, and what is drawn on them."""

    title: str
    note: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    marks: Sequence[Mark] = ()


def pick_evenly(items: Sequence[Item], limit: int) -> list[Item]:
    """Return at most `limit` items, evenly spread from the first to the last."""
    indices = np.linspace(0, len(items) - 1, min(len(items), limit)).round().astype(int)
    return [items[index] for index in indices]


def round_for_chart(values: Iterable[float | None]) -> list[float | None]:
    """Round values to `CHART_DIGITS` significant digits. None stays None."""
    return [None if value is None else round_significant(value, CHART_DIGITS) for value in values]
