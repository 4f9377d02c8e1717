"""The report's groups: their rows, and the Weibull plots of those that matter most."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter

from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.report.charts.chart import Chart
from fadecast.jobs.report.charts.weibull_chart import weibull_charts
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.decisions import GROUP_LIFE

# So many groups of each grouping get a plot, which is four printed pages.
MOST_PLOTS = 24
VERDICT_ORDER = ("fail", "not yet", "pass", None)


@dataclass(frozen=True)
class WeibullPlots:
    charts: list[Chart]
    left_out: int
    """How many further groups have a B10 life, but no plot."""


def group_rows(decided: Mapping[str, list[Row]]) -> list[Row]:
    """Returns the rows of `group_life`, each with the columns of its qualification if any group has one."""
    key = itemgetter(*GROUP_LIFE.key)
    qualified = {key(row): row for row in decided["qualification"]}
    blank = {name: None for row in decided["qualification"][:1] for name in row}
    return [row | qualified.get(key(row), blank) | row for row in decided["group_life"]]


def weibull_plots(groups: Sequence[Row], lives: Sequence[CellLife]) -> dict[str, WeibullPlots]:
    """Returns by grouping the plots of groups that have a B10 life. Failing groups come first, and then large ones."""
    names: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for group in sorted(groups, key=lambda group: (VERDICT_ORDER.index(group.get("verdict")), -group["cells"])):
        if group["b10_life_p50"] is not None:
            names[group["group_by"]][group["group_name"]] = None
    wanted = [(group_by, name) for group_by in names for name in list(names[group_by])[:MOST_PLOTS]]
    charts = weibull_charts(lives, wanted, [group for group in groups if group.get("verdict")])
    return {by: WeibullPlots(charts[by], max(len(names[by]) - MOST_PLOTS, 0)) for by in charts}
