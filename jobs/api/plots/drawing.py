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
CHART_WIDTH_INCHES = 5.4
CHART_HEIGHT_INCHES = 4.8
# A note wraps at this many characters, which fill a chart's width.
NOTE_WIDTH = 74
NOTE_FONT_POINTS = 8
NOTE_LINE_POINTS = 1.25 * NOTE_FONT_POINTS
# A log axis that spans less than this ratio has too few powers of ten for its labels, and gets round numbers instead.
NARROW_LOG_RATIO = 8
# On a Weibull axis, probabilities of 0 and 1 lie at infinity, so they are moved inwards by this much.
PROBABILITY_MARGIN = 1e-9
STYLES: dict[Style, dict[str, Any]] = {
    "line": {"linewidth": 2, "zorder": 3},
    "thin": {"linewidth": 1},
    "dashed": {"linewidth": 1, "linestyle": "--"},
    "dots": {"linestyle": "", "marker": "o", "markersize": 3.5},
    "rings": {"linestyle": "", "marker": "o", "markersize": 4, "markerfacecolor": "none"},
}


def draw_figure(charts: Sequence[Chart]) -> Figure:
    """Return a figure with one Axes for each chart."""
    columns = min(len(charts), CHARTS_PER_ROW)
    rows = math.ceil(len(charts) / CHARTS_PER_ROW)
    size_inches = (CHART_WIDTH_INCHES * columns, CHART_HEIGHT_INCHES * rows)
    figure: Figure = pyplot.figure(figsize=size_inches, layout="constrained")
    for number, chart in enumerate(charts, start=1):
        _draw_chart(figure.add_subplot(rows, columns, number), chart)
    return figure


def escape_math(text: str) -> str:
    """Escape dollar signs, so that Matplotlib does not typeset the text between them as mathematics."""
    return text.replace("$", r"\$")


def _draw_chart(ax: Axes, chart: Chart) -> None:
    """Draw one chart on the axes: its series, reference lines, ticks, title and legend."""
    ax.set_xscale(chart.x.scale)
    if chart.y.scale == "weibull":
        ax.set_yscale("function", functions=(_to_weibull_scale, _from_weibull_scale))
    else:
        ax.set_yscale(chart.y.scale)
    for series in chart.series:
        _draw_series(ax, series)
    for mark in chart.marks:
        line = {"color": mark.colour, "label": escape_math(mark.name), **STYLES["dashed"]}
        if mark.x is not None:
            ax.axvline(mark.x, **line)
        if mark.y is not None:
            ax.axhline(mark.y, **line)
    ax.set(xlabel=escape_math(chart.x.title), xlim=(chart.x.start, chart.x.end))
    ax.set(ylabel=escape_math(chart.y.title), ylim=(chart.y.start, chart.y.end))
    _set_ticks(ax.xaxis, chart.x)
    _set_ticks(ax.yaxis, chart.y)
    ax.grid(color="#e4e9ef")
    ax.spines[["top", "right"]].set_visible(False)
    _add_title_and_note(ax, chart)
    ax.legend(
        loc="upper left", bbox_to_anchor=(0, -0.24), ncols=2, frameon=False, fontsize=NOTE_FONT_POINTS, borderaxespad=0
    )


def _add_title_and_note(ax: Axes, chart: Chart) -> None:
    """Write the chart's note above the axes, and its title above the note."""
    note_lines = textwrap.wrap(chart.note, NOTE_WIDTH)
    ax.annotate(
        escape_math("\n".join(note_lines)),
        xy=(0, 1),
        xycoords="axes fraction",
        xytext=(0, 5),
        textcoords="offset points",
        fontsize=NOTE_FONT_POINTS,
        va="bottom",
    )
    note_height_points = NOTE_LINE_POINTS * len(note_lines)
    ax.set_title(escape_math(chart.title), loc="left", fontweight="bold", pad=10 + note_height_points)


def _draw_series(ax: Axes, series: Series) -> None:
    """Draw a series' line or points, and its 80 % band if it has one."""
    x, y = _to_array(series.x), _to_array(series.y)
    ax.plot(x, y, color=series.colour, label=escape_math(series.name), **STYLES[series.style])
    if series.low is None or series.high is None:
        return
    low, high = _to_array(series.low), _to_array(series.high)
    band_style: dict[str, Any] = {"color": series.colour, "alpha": 0.17, "linewidth": 0, "label": "80 % range"}
    if series.band_along == "x":
        ax.fill_betweenx(y, low, high, **band_style)
    else:
        ax.fill_between(x, low, high, **band_style)


def _set_ticks(matplotlib_axis: MatplotlibAxis, axis: Axis) -> None:
    """Give a Matplotlib axis the ticks that the chart's axis lists, or else round numbers in its unit."""
    first, last = matplotlib_axis.get_view_interval()
    matplotlib_axis.set_minor_locator(ticker.NullLocator())
    if axis.ticks:
        ticks = [tick for tick in axis.ticks if first <= tick.value <= last]
        matplotlib_axis.set_ticks([tick.value for tick in ticks], [tick.label for tick in ticks])
        return
    if axis.scale == "log" and last / first < NARROW_LOG_RATIO:
        matplotlib_axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5]))
    elif axis.scale == "log":
        matplotlib_axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    matplotlib_axis.set_major_formatter(_format_percent if axis.unit == "%" else ticker.StrMethodFormatter("{x:,g}"))


def _format_percent(share: float, _tick_index: float) -> str:
    """Return a tick's label as a percentage, such as "80 %" for 0.8."""
    return f"{100 * share:g} %"


def _to_array(values: Values) -> Reals:
    """Return the values as an array with NaN for None, at which Matplotlib breaks a line."""
    return np.array(values, dtype=np.float64)


def _to_weibull_scale(probability: Reals) -> Reals:
    """Return the position of each probability of failure on a Weibull axis: log(-log(1 - p))."""
    return np.log(-np.log1p(-np.clip(probability, PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN)))


def _from_weibull_scale(position: Reals) -> Reals:
    """Return the probability of failure at each position on a Weibull axis."""
    return -np.expm1(-np.exp(position))
