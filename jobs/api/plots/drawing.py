"""Draws the report's charts as Matplotlib figures."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis as MatplotlibAxis
from matplotlib.figure import Figure

from fadecast.jobs.report.charts.chart import Axis, Chart, Series, Style, Values
from fadecast.schemas.arrays import Reals

CHARTS_PER_ROW = 3
CHART_INCHES = (5.4, 4.8)
# A note wraps at this many letters, which fill a chart's width.
NOTE_WIDTH = 74
NOTE_POINTS = 8
# A log axis that spans less than this ratio has too few powers of ten for its labels, and gets round numbers instead.
NARROW_LOG_RATIO = 8
STYLES: dict[Style, dict[str, Any]] = {
    "line": {"linewidth": 2, "zorder": 3},
    "thin": {"linewidth": 1},
    "dashed": {"linewidth": 1, "linestyle": "--"},
    "dots": {"linestyle": "", "marker": "o", "markersize": 3.5},
    "rings": {"linestyle": "", "marker": "o", "markersize": 4, "markerfacecolor": "none"},
}


def draw_figure(charts: Sequence[Chart]) -> Figure:
    """Returns a figure with one Axes for each chart."""
    columns, rows = min(len(charts), CHARTS_PER_ROW), math.ceil(len(charts) / CHARTS_PER_ROW)
    figure: Figure = pyplot.figure(figsize=(CHART_INCHES[0] * columns, CHART_INCHES[1] * rows), layout="constrained")
    for place, chart in enumerate(charts, 1):
        _draw_chart(figure.add_subplot(rows, columns, place), chart)
    return figure


def as_text(words: str) -> str:
    """Returns the words so that Matplotlib does not read a `$` in them as mathematics."""
    return words.replace("$", r"\$")


def _draw_chart(ax: Axes, chart: Chart) -> None:
    ax.set_xscale(chart.x.scale)
    if chart.y.scale == "weibull":
        ax.set_yscale("function", functions=(_weibull_place, _weibull_share))
    else:
        ax.set_yscale(chart.y.scale)
    for series in chart.series:
        _draw_series(ax, series)
    for mark in chart.marks:
        line = {"color": mark.colour, "label": as_text(mark.name), **STYLES["dashed"]}
        if mark.x is not None:
            ax.axvline(mark.x, **line)
        if mark.y is not None:
            ax.axhline(mark.y, **line)
    ax.set(xlabel=as_text(chart.x.title), xlim=(chart.x.start, chart.x.end))
    ax.set(ylabel=as_text(chart.y.title), ylim=(chart.y.start, chart.y.end))
    _set_ticks(ax.xaxis, chart.x)
    _set_ticks(ax.yaxis, chart.y)
    ax.grid(color="#e4e9ef")
    ax.spines[["top", "right"]].set_visible(False)
    note = textwrap.wrap(chart.note, NOTE_WIDTH)
    ax.annotate(
        as_text("\n".join(note)), (0, 1), (0, 5), "axes fraction", "offset points", fontsize=NOTE_POINTS, va="bottom"
    )
    ax.set_title(as_text(chart.title), loc="left", fontweight="bold", pad=10 + 1.25 * NOTE_POINTS * len(note))
    ax.legend(
        loc="upper left", bbox_to_anchor=(0, -0.24), ncols=2, frameon=False, fontsize=NOTE_POINTS, borderaxespad=0
    )


def _draw_series(ax: Axes, series: Series) -> None:
    x, y = _floats(series.x), _floats(series.y)
    ax.plot(x, y, color=series.colour, label=as_text(series.name), **STYLES[series.style])
    if series.low is None or series.high is None:
        return
    fill, along = (ax.fill_betweenx, y) if series.band_along == "x" else (ax.fill_between, x)
    fill(
        along,
        _floats(series.low),
        _floats(series.high),
        color=series.colour,
        alpha=0.17,
        linewidth=0,
        label="80 % range",
    )


def _set_ticks(drawn: MatplotlibAxis, axis: Axis) -> None:
    first, last = drawn.get_view_interval()
    drawn.set_minor_locator(ticker.NullLocator())
    if axis.ticks:
        ticks = [tick for tick in axis.ticks if first <= tick.value <= last]
        drawn.set_ticks([tick.value for tick in ticks], [tick.label for tick in ticks])
        return
    if axis.scale == "log":
        is_narrow = last / first < NARROW_LOG_RATIO
        drawn.set_major_locator(
            ticker.MaxNLocator(6, steps=[1, 2, 5]) if is_narrow else ticker.LogLocator(subs=(1, 2, 5))
        )
    drawn.set_major_formatter(_as_percent if axis.unit == "%" else ticker.StrMethodFormatter("{x:,g}"))


def _as_percent(share: float, _place: float) -> str:
    return f"{100 * share:g} %"


def _floats(values: Values) -> Reals:
    """Returns the values with NaN for None, at which Matplotlib breaks a line."""
    return np.array(values, dtype=np.float64)


def _weibull_place(share: Reals) -> Reals:
    """Returns where shares lie on Weibull paper. Matplotlib also asks about 0 and 1, which lie at infinity."""
    return np.log(-np.log1p(-np.clip(share, 1e-9, 1 - 1e-9)))


def _weibull_share(place: Reals) -> Reals:
    return -np.expm1(-np.exp(place))
