"""Plots cells' readings and forecasts against age."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from fadecast.jobs.api.plots.drawing import escape_math
from fadecast.jobs.decisions.factors import read_factors
from fadecast.jobs.fade.criteria import CAPACITY, MEASURES
from fadecast.schemas.ages import AGES, age_column
from fadecast.schemas.contract import PERCENTILES, Row
from fadecast.schemas.errors import UsageError

# Unless cells are named, this many are drawn: few if each needs its own colour, and more if a label colours them.
MAX_CELLS = 12
MAX_CELLS_BY_LABEL = 120
# The SOH axis ends this far below the lowest threshold, and this far above the highest reading.
SOH_MARGIN_BELOW = 0.05
SOH_MARGIN_ABOVE = 0.01
# The age axis reaches this many times the age at which a median forecast leaves the plot, so that the band shows.
AGE_AXIS_EXTENSION = 1.3
# A cell with fewer readings than this gets a dot at each.
MIN_READINGS_WITHOUT_DOTS = 60
MAX_LEGEND_ROWS = 20
# Only this share of the colour map `plasma` is used, which leaves out its palest yellows.
PLASMA_SHARE = 0.85
AXIS_TITLES = {CAPACITY: "State of health", "energy": "Discharge energy (Wh)", "resistance": "Resistance (Ω)"}
COLUMN_BY_MEASURE = {measure.name: measure.column for measure in MEASURES}

Label = str | float | None
"""What decides a cell's colour: its id, or its value in the column `color_by`."""


def plot_fade(
    tables: Mapping[str, pa.Table],
    factors: Sequence[str],
    cell_ids: Sequence[str],
    color_by: str | None,
    measure: str,
    ax: Axes | None,
) -> Axes:
    """Plot the named cells, or else the first few, and return the axes. `Answer.plot` describes the arguments."""
    if measure not in AXIS_TITLES:
        raise UsageError(f"There is no measure {measure!r}. Give one of: {', '.join(AXIS_TITLES)}.")
    column = COLUMN_BY_MEASURE.get(measure)  # Capacity is not among them, and every cell has it.
    if column and not pc.any(pc.is_valid(tables["cycles"][column])).as_py():
        raise UsageError(f"No cell has a reading of {measure}. It comes from raw logs, or from a column `{column}`.")
    statuses = {row["cell_id"]: row for row in tables["cell_status"].to_pylist()}
    if unknown := [cell_id for cell_id in cell_ids if cell_id not in statuses]:
        raise UsageError(f"There is no cell {unknown[0]!r}. `cell_status` lists those there are.")
    if color_by:
        labels = _labels_by_cell(tables["cells"], factors, color_by)
        max_cells = MAX_CELLS_BY_LABEL
    else:
        labels = {cell_id: cell_id for cell_id in statuses}
        max_cells = MAX_CELLS
    shown = list(cell_ids) or _interleave_by_label(list(statuses), labels)[:max_cells]
    shown_labels = list(dict.fromkeys(labels[cell_id] for cell_id in shown))
    if color_by:
        shown_labels.sort(key=lambda label: (label is None, label))
    colours = _colours_by_label(shown_labels)

    if ax is None:
        _, ax = pyplot.subplots(figsize=(9, 5), layout="constrained")
    has_bands = not color_by or len(shown) <= MAX_CELLS
    shown_statuses = [statuses[cell_id] for cell_id in shown]
    colours_by_cell = {cell_id: colours[labels[cell_id]] for cell_id in shown}
    _draw_cells(ax, tables, shown_statuses, colours_by_cell, measure, has_bands)
    title = "Readings, median forecast (dashed) and 80 % band" if has_bands else "Readings and median forecast (dashed)"
    if not cell_ids and len(shown) < len(statuses):
        title += f": {len(shown)} of {len(statuses):,} cells"
    ax.set_title(title)
    _add_legend(ax, colours, color_by)
    return ax


def _labels_by_cell(cells: pa.Table, factors: Sequence[str], color_by: str) -> dict[str, Label]:
    """Return each cell's value of `color_by`, which is a column of `cells` or one of `factors`."""
    rows = cells.to_pylist()
    read_factors(rows, factors)  # This adds each factor's value to the rows.
    # The group tables call `temperature_c` by its short name.
    column = "temperature_c" if color_by == "temperature" else color_by
    known = list(dict.fromkeys(name for row in rows for name, value in row.items() if value is not None))
    if column not in known:
        raise UsageError(f"No cell has a value for {color_by!r}. Give `color_by` one of: {', '.join(known)}.")
    return {row["cell_id"]: row[column] for row in rows}


def _interleave_by_label(cell_ids: Sequence[str], labels: Mapping[str, Label]) -> list[str]:
    """Return the cells in round-robin order by label: one of each label, then a second of each, and so on.

    A plot of only the first few cells then shows as many labels as it can.
    """
    cells_by_label = defaultdict(list)
    for cell_id in cell_ids:
        cells_by_label[labels[cell_id]].append(cell_id)
    return [cell_id for cell_id in chain(*zip_longest(*cells_by_label.values())) if cell_id is not None]


def _colours_by_label(labels: Sequence[Label]) -> dict[Label, ColorType]:
    """Return a colour for each label: dark to light for numbers, distinct colours for names, and grey for None."""
    given = [label for label in labels if label is not None]
    if all(isinstance(label, int | float) for label in given):
        palette = colormaps["plasma"](np.linspace(0, PLASMA_SHARE, len(given)))
    elif len(given) <= colormaps["tab10"].N:
        palette = colormaps["tab10"](range(len(given)))
    else:
        palette = colormaps["turbo"](np.linspace(0, 1, len(given)))
    colours: dict[Label, ColorType] = dict(zip(given, map(tuple, palette), strict=True))
    return {label: colours.get(label, "grey") for label in labels}


def _draw_cells(
    ax: Axes,
    tables: Mapping[str, pa.Table],
    statuses: Sequence[Row],
    colours_by_cell: Mapping[str, ColorType],
    measure: str,
    has_bands: bool,
) -> None:
    """Draw the cells of these rows of `cell_status` and their thresholds, and set the axes' limits and titles."""
    thresholds = {status["eol_soh"] for status in statuses}
    lowest_soh = min(thresholds) - SOH_MARGIN_BELOW
    ages_in_view = []
    for status in statuses:
        readings = _readings_by_age(tables, status, measure)
        forecast = _forecast_by_age(tables, status["cell_id"], measure, lowest_soh)
        _draw_cell(ax, readings, forecast, colours_by_cell[status["cell_id"]], has_bands)
        ages_in_view += [*readings.index, *forecast.index[forecast["is_in_view"]]]
    if measure == CAPACITY:
        for threshold in thresholds:
            ax.axhline(threshold, color="grey", linewidth=0.8, linestyle=":")
        ax.set_ylim(lowest_soh, ax.dataLim.y1 + SOH_MARGIN_ABOVE)
    age_titles = {_age_axis_title(status["life_unit"]) for status in statuses}
    last_age = max(ages_in_view, default=0) or 1
    ax.set(xlabel=" or ".join(sorted(age_titles)), ylabel=AXIS_TITLES[measure], xlim=(0, last_age))


def _draw_cell(ax: Axes, readings: pd.Series, forecast: pd.DataFrame, colour: ColorType, has_band: bool) -> None:
    """Draw one cell's readings as a solid line, its median forecast as a dashed one, and its band if asked."""
    marker = "." if len(readings) < MIN_READINGS_WITHOUT_DOTS else ""
    ax.plot(readings.index, readings, color=colour, marker=marker, gid="readings")
    ax.plot(forecast.index, forecast["median"], color=colour, linestyle="--", linewidth=1.2)
    if has_band:
        ax.fill_between(forecast.index, forecast["low"], forecast["high"], color=colour, alpha=0.1, linewidth=0)


def _add_legend(ax: Axes, colours: Mapping[Label, ColorType], title: str | None) -> None:
    """Add a legend to the right of the axes, with an entry for each label."""
    # The entries are passed explicitly, since Matplotlib would hide a name that starts with an underscore.
    ax.legend(
        [Line2D([], [], color=colour) for colour in colours.values()],
        [escape_math(_label_text(label)) for label in colours],
        title=escape_math(title) if title else None,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=math.ceil(len(colours) / MAX_LEGEND_ROWS),
        frameon=False,
        fontsize="small",
    )


def _label_text(label: Label) -> str:
    """Return a label as the legend shows it."""
    if label is None:
        return "not given"
    return f"{label:g}" if isinstance(label, float) else str(label)


def _age_axis_title(unit: str) -> str:
    """Return the title of the age axis for lives counted in this unit."""
    return {"cycles": "Cycle", "days": "Days on test"}.get(unit, f"Age, {AGES[unit].words}")


def _readings_by_age(tables: Mapping[str, pa.Table], status: Row, measure: str) -> pd.Series:
    """Return the readings of a measure, indexed by age, for the cell of a row of `cell_status`. Capacity is as SOH."""
    is_this_cell = pc.field("cell_id") == status["cell_id"]
    cycles = tables["cycles"].filter(is_this_cell).to_pandas().set_index(age_column(status))
    cycles = cycles[cycles.index.notna()]
    gives_soh = cycles["kind"] == status["soh_basis"]
    if measure == CAPACITY:
        nominal_ah = tables["cells"].filter(is_this_cell)["nominal_capacity_ah"][0].as_py() or math.nan
        return cycles["discharge_capacity_ah"][gives_soh] / nominal_ah
    values = cycles[COLUMN_BY_MEASURE[measure]]
    is_reading = values > 0
    if (is_reading & gives_soh).any():
        return values[is_reading & gives_soh]
    # Some labs measure energy or resistance only at check-ups.
    return values[is_reading]


def _forecast_by_age(tables: Mapping[str, pa.Table], cell_id: str, measure: str, lowest_soh: float) -> pd.DataFrame:
    """Return a cell's `low`, `median` and `high` forecast of a measure, indexed by age.

    The column `is_in_view` is true at the ages that the plot's age axis should cover. They end a little after the
    median SOH falls below `lowest_soh`, the bottom of the SOH axis. Except for capacity, only those rows are returned.
    """
    points = tables["forecast"].filter(pc.field("cell_id") == cell_id).to_pandas().set_index("age")
    column = COLUMN_BY_MEASURE.get(measure, "soh")
    forecast = points[[f"{column}_p{p}" for p in PERCENTILES]].set_axis(["low", "median", "high"], axis="columns")
    last_visible_age = points.index[points["soh_p50"] >= lowest_soh].max()
    is_in_view = points.index <= AGE_AXIS_EXTENSION * last_visible_age
    forecast = forecast.assign(is_in_view=is_in_view)
    # The SOH axis has fixed limits. That of another measure would follow the curve far past end of life.
    return forecast if measure == CAPACITY else forecast[is_in_view]
