"""The report's groups: their rows, and the Weibull plots of those that matter most."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import cast

from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.qualifier import QualificationRow
from fadecast.jobs.report.charts.chart import Chart
from fadecast.jobs.report.charts.weibull_chart import weibull_charts
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.decisions import GROUP_LIFE

# This many groups of each grouping get a plot, which fills four printed pages.
MAX_PLOTS = 24
# The order in which groups get a plot. None is a group with no target.
VERDICT_ORDER = ("fail", "not yet", "pass", None)


@dataclass(frozen=True)
class WeibullPlots:
    """The Weibull plots of one grouping."""

    charts: list[Chart]
    left_out: int
    """How many more groups have a B10 life, but no plot."""


def group_rows(decided: Mapping[str, list[Row]]) -> list[Row]:
    """Return the rows of `group_life`, each with the columns of its qualification if any group has one."""
    key = itemgetter(*GROUP_LIFE.key)
    qualified = {key(row): row for row in decided["qualification"]}
    no_verdict = dict.fromkeys(decided["qualification"][0]) if qualified else {}
    # `row` is merged twice: first to put its columns in front, and last so that its values win, as for `cells`.
    return [row | qualified.get(key(row), no_verdict) | row for row in decided["group_life"]]


def weibull_plots(groups: Sequence[Row], lives: Sequence[CellLife]) -> dict[str, WeibullPlots]:
    """Return by grouping the plots of groups that have a B10 life. Failing groups come first, and then large ones."""
    # The inner dictionaries are ordered sets, since a name may have a row for each unit.
    names: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for group in sorted(groups, key=lambda group: (VERDICT_ORDER.index(group.get("verdict")), -group["cells"])):
        if group["b10_life_p50"] is not None:
            names[group["group_by"]][group["group_name"]] = None
    wanted = [(group_by, name) for group_by in names for name in list(names[group_by])[:MAX_PLOTS]]
    verdicts = [cast(QualificationRow, group) for group in groups if group.get("verdict")]
    return {
        group_by: WeibullPlots(charts, left_out=max(len(names[group_by]) - MAX_PLOTS, 0))
        for group_by, charts in weibull_charts(lives, wanted, verdicts).items()
    }
