"""Draws cells' readings and forecasts with Matplotlib."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from fadecast.jobs.api.plots.drawing import as_text
from fadecast.jobs.decisions.lives import Row
from fadecast.schemas.errors import UsageError

# Unless cells are named, this many are drawn: few if each needs its own colour, and more if a label colours them.
MOST_CELLS, MOST_CELLS_BY_LABEL = 12, 120
# The picture ends this much SOH below the lowest threshold, and above the highest reading.
BELOW_THRESHOLD, ABOVE_READINGS = 0.05, 0.01
# A cell with fewer readings than this gets a dot at each.
MANY_READINGS = 60
LEGEND_ROWS = 20
NO_LABEL = "not given"

Label = str | float | None


def plot_fade(tables: Mapping[str, pa.Table], cell_ids: Sequence[str], color_by: str | None, ax: Axes | None) -> Axes:
    """Draws these cells, or else the first ones. Each has a colour of its own, or that of its label `color_by`."""
    statuses = {row["cell_id"]: row for row in tables["cell_status"].to_pylist()}
    if unknown := [cell_id for cell_id in cell_ids if cell_id not in statuses]:
        raise UsageError(f"There is no cell {unknown[0]!r}. `cell_status` lists those there are.")
    labels = _labels(tables["cells"], color_by) if color_by else {cell_id: cell_id for cell_id in statuses}
    shown = (
        list(cell_ids)
        or _first_of_each_label(list(statuses), labels)[: MOST_CELLS_BY_LABEL if color_by else MOST_CELLS]
    )
    present = list(dict.fromkeys(labels[cell_id] for cell_id in shown))
    colours = _colours(sorted(present, key=lambda label: (label is None, label)) if color_by else present)

    ax = ax or pyplot.subplots(figsize=(9, 5), layout="constrained")[1]
    thresholds = {statuses[cell_id]["eol_soh"] for cell_id in shown}
    bottom, has_bands = min(thresholds) - BELOW_THRESHOLD, not color_by or len(shown) <= MOST_CELLS
    ends = [_draw_cell(ax, tables, statuses[cell_id], colours[labels[cell_id]], bottom, has_bands) for cell_id in shown]
    for threshold in thresholds:
        ax.axhline(threshold, color="grey", linewidth=0.8, linestyle=":")
    top = ax.dataLim.y1 + ABOVE_READINGS
    units = {"Cycle" if statuses[cell_id]["origin_days"] is None else "Days in storage" for cell_id in shown}
    ax.set(xlabel=" or ".join(sorted(units)), ylabel="State of health", xlim=(0, max(*ends, 1)), ylim=(bottom, top))
    title = "Readings, median forecast (dashed) and 80 % band" if has_bands else "Readings and median forecast (dashed)"
    ax.set_title(
        title if cell_ids or len(shown) == len(statuses) else f"{title}: {len(shown)} of {len(statuses):,} cells"
    )
    _add_legend(ax, colours, color_by)
    return ax


def _labels(cells: pa.Table, color_by: str) -> dict[str, Label]:
    """Returns each cell's value in a column of `cells`. The group tables call `temperature_c` by its short name."""
    column = "temperature_c" if color_by == "temperature" else color_by
    known = [name for name in cells.column_names if cells[name].null_count < cells.num_rows]
    if column not in known:
        raise UsageError(f"No cell has a value for {color_by!r}. Give `color_by` one of: {', '.join(known)}.")
    return dict(zip(cells["cell_id"].to_pylist(), cells[column].to_pylist(), strict=True))


def _first_of_each_label(cell_ids: Sequence[str], labels: Mapping[str, Label]) -> list[str]:
    """Returns the cells with each label's first, then each label's second, so that any first few cover all labels."""
    cells_by_label = defaultdict(list)
    for cell_id in cell_ids:
        cells_by_label[labels[cell_id]].append(cell_id)
    return [cell_id for cell_id in chain(*zip_longest(*cells_by_label.values())) if cell_id is not None]


def _colours(labels: Sequence[Label]) -> dict[Label, ColorType]:
    """Returns a colour for each label. Numbers run from dark to light, and names get colours that stand apart."""
    given = [label for label in labels if label is not None]
    if all(isinstance(label, int | float) for label in given):
        palette = colormaps["plasma"](np.linspace(0, 0.85, len(given)))
    elif len(given) <= colormaps["tab10"].N:
        palette = colormaps["tab10"](range(len(given)))
    else:
        palette = colormaps["turbo"](np.linspace(0, 1, len(given)))
    colours: dict[Label, ColorType] = dict(zip(given, map(tuple, palette), strict=True))
    return {label: colours.get(label, "grey") for label in labels}


def _add_legend(ax: Axes, colours: Mapping[Label, ColorType], title: str | None) -> None:
    names = [
        f"{label:g}" if isinstance(label, float) else str(NO_LABEL if label is None else label) for label in colours
    ]
    # Given outright, since Matplotlib would hide a name that starts with an underscore.
    ax.legend(
        [Line2D([], [], color=colour) for colour in colours.values()],
        [as_text(name) for name in names],
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=1 + (len(names) - 1) // LEGEND_ROWS,
        frameon=False,
        fontsize="small",
    )


def _draw_cell(
    ax: Axes, tables: Mapping[str, pa.Table], status: Row, colour: ColorType, bottom: float, has_band: bool
) -> float:
    """Draws one cell, and returns the age up to which the picture should reach for it."""
    is_own = pc.field("cell_id") == status["cell_id"]
    age = "cycle" if status["origin_days"] is None else "elapsed_days"
    nominal_ah = tables["cells"].filter(is_own)["nominal_capacity_ah"][0].as_py() or float("nan")
    readings = tables["cycles"].filter(is_own & (pc.field("kind") == status["soh_basis"])).to_pandas()
    marker = "." if len(readings) < MANY_READINGS else ""
    ax.plot(readings[age], readings["discharge_capacity_ah"] / nominal_ah, color=colour, marker=marker, gid="readings")
    curve = tables["forecast"].filter(is_own).to_pandas()
    ax.plot(curve[age], curve["soh_p50"], color=colour, linestyle="--", linewidth=1.2)
    if has_band:
        ax.fill_between(curve[age], curve["soh_p10"], curve["soh_p90"], color=colour, alpha=0.1, linewidth=0)
    return float(max([*readings[age], *1.3 * curve[age][curve["soh_p50"] >= bottom]], default=0))
