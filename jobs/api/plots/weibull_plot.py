"""Plots groups' lives on Weibull probability axes."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
from matplotlib.figure import Figure

from fadecast.jobs.api.plots.drawing import draw_figure
from fadecast.jobs.decisions.cell_groups import FLEET, group_name
from fadecast.jobs.decisions.read_lives import read_lives
from fadecast.jobs.report.charts.weibull_chart import weibull_charts
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.life import LifeSettings

DEFAULT_GROUPINGS = ("lot", "protocol", FLEET)
# A figure of more plots than this takes long to draw, and fits no page.
MAX_PLOTS = 12


def plot_weibull(
    tables: Mapping[str, pa.Table], life: LifeSettings, group_by: str | None, group_names: Sequence[str | float]
) -> Figure:
    """Return a figure with a Weibull probability plot of each named group, or else of the first `MAX_PLOTS`."""
    groups = [row for row in tables["group_life"].to_pylist() if row["finished_cells"] or row["forecast_cells"]]
    if not groups:
        raise UsageError("No cell has a life yet, measured or forecast, so there is nothing to plot.")
    groupings = list(dict.fromkeys(row["group_by"] for row in groups))
    group_by = group_by or next(name for name in DEFAULT_GROUPINGS if name in groupings)
    if group_by not in groupings:
        raise UsageError(f"The cells cannot be grouped by {group_by!r}. Give one of: {', '.join(groupings)}.")
    known = list(dict.fromkeys(row["group_name"] for row in groups if row["group_by"] == group_by))
    names = [group_name(name) for name in group_names] or known[:MAX_PLOTS]
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"There is no {group_by} {unknown[0]!r} with a life. `group_life` lists the groups.")
    lives = read_lives(tables["cell_status"], tables["cells"], life)
    charts = weibull_charts(lives, [(group_by, name) for name in names], tables["qualification"].to_pylist())
    figure = draw_figure(charts[group_by])
    if not group_names and len(names) < len(known):
        figure.suptitle(f"The first {len(names)} of {len(known):,} groups")
    return figure
