"""The Weibull probability plot of a group: its cells' lives, beside the distribution that gives its B10 and verdict."""

import math
from collections import defaultdict
from collections.abc import Sequence

from fadecast.jobs.decisions.cell_groups import FLEET, STORED_SUFFIX
from fadecast.jobs.decisions.confidence import B10_SHARE
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.probability_plot import PlotPoint, ProbabilityPlot, probability_plots
from fadecast.jobs.decisions.qualifier import QualificationRow
from fadecast.jobs.report.charts.chart import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    INK,
    Axis,
    Chart,
    Mark,
    Series,
    Tick,
    pick_evenly,
    round_for_chart,
)
from fadecast.jobs.report.wording import counted
from fadecast.schemas.ages import AGES, age_number, age_text

TICK_SHARES = (0.0001, 0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.9, 0.99)
# Of a large group, the earliest lives are all drawn, since they decide its B10. The others are thinned.
EARLIEST_POINTS = 60
LATER_POINTS = 140


def weibull_charts(
    lives: Sequence[CellLife], wanted: Sequence[tuple[str, str]], qualification: Sequence[QualificationRow]
) -> dict[str, list[Chart]]:
    """Return by grouping the charts of the groups named as (`group_by`, `group_name`), with their verdicts."""
    verdicts = {(row["group_by"], row["group_name"], row["life_unit"]): row for row in qualification}
    charts = defaultdict(list)
    for plot in probability_plots(lives, wanted):
        charts[plot.group_by].append(
            _weibull_chart(plot, verdicts.get((plot.group_by, plot.group_name, plot.life_unit)))
        )
    return dict(charts)


def _group_title(plot: ProbabilityPlot) -> str:
    """Return a group's name with its grouping, such as "lot A" or "45 °C, in storage"."""
    name = plot.group_name.removesuffix(STORED_SUFFIX)
    kind = "" if name == plot.group_name else ", in storage"
    if plot.group_by == FLEET:
        return f"all cells{kind}"
    if plot.group_by == "temperature":
        return f"{name} °C{kind}"
    if name.lower().startswith(plot.group_by):
        return f"{name}{kind}"
    return f"{plot.group_by} {name}{kind}"


def _weibull_chart(plot: ProbabilityPlot, qualification: QualificationRow | None) -> Chart:
    """Return the chart of one group's probability plot, with its target and verdict if it has them."""
    points = sorted(plot.points, key=lambda point: point.share)
    shown = points[:EARLIEST_POINTS] + pick_evenly(points[EARLIEST_POINTS:], LATER_POINTS)
    marks = [Mark("10 % ended (B10)", GREY, y=B10_SHARE)]
    note = _b10_text(plot)
    if qualification:
        target = qualification["target_life"]
        marks.append(Mark("Target life", GREEN, x=target))
        if qualification["mixed_in"]:
            note += f" The cells differ in {qualification['mixed_in']}."
        verdict = qualification["verdict"]
        note += f" Against the target of {age_number(target, plot.life_unit)}, the verdict is {verdict}."
    if dead := [point for point in points if point.is_dead_on_arrival]:
        note += f" A cell that was dead on arrival is drawn at {age_number(dead[0].life, plot.life_unit)}."
    if len(shown) < len(points):
        note += f" The points are {len(shown):,} of the {len(points):,} cells."
    ticks = [Tick(share, f"{100 * share:g} %") for share in TICK_SHARES]
    unit_words = AGES[plot.life_unit].words
    return Chart(
        title=f"Weibull plot, {_group_title(plot)}",
        note=note,
        x=Axis(f"Life, {unit_words}", unit_words, scale="log"),
        y=Axis("Share of cells ended", "%", scale="weibull", ticks=ticks),
        series=[*_fit_series(plot), *_weibull_line(plot), *_point_series(shown)],
        marks=marks,
    )


def _b10_text(plot: ProbabilityPlot) -> str:
    """Return a sentence that gives a plot's B10 life and what it is estimated from, or says that there is none."""
    index = plot.shares.index(B10_SHARE)
    if (median := plot.life_p50[index]) is None:
        return f"It has no B10 life, with {counted(len(plot.points), 'cell')} to judge by."
    ends = (plot.life_p10[index], plot.life_p90[index])
    low, high = ("later" if life is None else age_number(life, plot.life_unit) for life in ends)
    return f"B10 life is {age_text(median, plot.life_unit)} ({low} to {high}), from {plot.basis}."


def _fit_series(plot: ProbabilityPlot) -> list[Series]:
    """Return a list with the line and band of the age by which each share has ended, or an empty one."""
    if all(life is None for life in plot.life_p50):
        return []
    low, median, high = (round_for_chart(lives) for lives in (plot.life_p10, plot.life_p50, plot.life_p90))
    return [Series("Estimated life", median, plot.shares, BLUE, low=low, high=high, band_along="x")]


def _weibull_line(plot: ProbabilityPlot) -> list[Series]:
    """Return a list with the straight line of the fitted Weibull distribution, or an empty one if there is none."""
    if plot.shape is None or plot.scale is None:
        return []
    shares = [plot.shares[0], plot.shares[-1]]
    lives = [plot.scale * (-math.log1p(-share)) ** (1 / plot.shape) for share in shares]
    name = f"Weibull, shape {plot.shape:.1f}, scale {age_number(plot.scale, plot.life_unit)}"
    return [Series(name, round_for_chart(lives), shares, AMBER, "thin")]


def _point_series(points: Sequence[PlotPoint]) -> list[Series]:
    """Return a series of dots for the measured lives and one of rings for the forecast ones, where there are any."""
    series = []
    for name, is_measured in (("Measured life", True), ("Forecast life", False)):
        if alike := [point for point in points if point.is_measured == is_measured]:
            lives = round_for_chart(point.life for point in alike)
            shares = round_for_chart(point.share for point in alike)
            labels = [f"{point.cell_id}, {name.lower()}" for point in alike]
            series.append(Series(name, lives, shares, INK, "dots" if is_measured else "rings", labels=labels))
    return series
