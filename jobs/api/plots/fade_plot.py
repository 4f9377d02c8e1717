"""Draws cells' readings and forecasts with Matplotlib."""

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

from fadecast.jobs.api.plots.drawing import as_text
from fadecast.jobs.decisions.factors import read_factors
from fadecast.jobs.fade.criteria import CAPACITY, MEASURES
from fadecast.schemas.ages import AGES, age_column
from fadecast.schemas.contract import PERCENTILES, Row
from fadecast.schemas.errors import UsageError

# Unless cells are named, this many are drawn: few if each needs its own colour, and more if a label colours them.
MOST_CELLS, MOST_CELLS_BY_LABEL = 12, 120
# The picture ends this much SOH below the lowest threshold, and above the highest reading.
BELOW_THRESHOLD, ABOVE_READINGS = 0.05, 0.01
# A cell with fewer readings than this gets a dot at each.
MANY_READINGS = 60
LEGEND_ROWS = 20
NO_LABEL = "not given"
# The picture reaches this many times the age at which a median forecast leaves it, so that the band shows.
BEYOND_THE_END = 1.3
AXIS_TITLES = {CAPACITY: "State of health", "energy": "Discharge energy (Wh)", "resistance": "Resistance (Ω)"}
COLUMNS = {measure.name: measure.column for measure in MEASURES}

Label = str | float | None


def plot_fade(
    tables: Mapping[str, pa.Table],
    factors: Sequence[str],
    cell_ids: Sequence[str],
    color_by: str | None,
    measure: str,
    ax: Axes | None,
) -> Axes:
    """Draws these cells, or else the first ones. Each has a colour of its own, or that of its label `color_by`."""
    if measure not in AXIS_TITLES:
        raise UsageError(f"There is no measure {measure!r}. Give one of: {', '.join(AXIS_TITLES)}.")
    statuses = {row["cell_id"]: row for row in tables["cell_status"].to_pylist()}
    if unknown := [cell_id for cell_id in cell_ids if cell_id not in statuses]:
        raise UsageError(f"There is no cell {unknown[0]!r}. `cell_status` lists those there are.")
    labels = _labels(tables["cells"], factors, color_by) if color_by else {cell_id: cell_id for cell_id in statuses}
    shown = (
        list(cell_ids)
        or _first_of_each_label(list(statuses), labels)[: MOST_CELLS_BY_LABEL if color_by else MOST_CELLS]
    )
    present = list(dict.fromkeys(labels[cell_id] for cell_id in shown))
    colours = _colours(sorted(present, key=lambda label: (label is None, label)) if color_by else present)

    ax = ax or pyplot.subplots(figsize=(9, 5), layout="constrained")[1]
    thresholds = {statuses[cell_id]["eol_soh"] for cell_id in shown}
    bottom, has_bands = min(thresholds) - BELOW_THRESHOLD, not color_by or len(shown) <= MOST_CELLS
    last_ages = []
    for cell_id in shown:
        readings, curve = _readings(tables, statuses[cell_id], measure), _forecast(tables, cell_id, measure, bottom)
        _draw_cell(ax, readings, curve, colours[labels[cell_id]], has_bands)
        last_ages += [*readings.index, *curve.index[curve["is_in_view"]]]
    if measure == CAPACITY:
        for threshold in thresholds:
            ax.axhline(threshold, color="grey", linewidth=0.8, linestyle=":")
        ax.set_ylim(bottom, ax.dataLim.y1 + ABOVE_READINGS)
    units = {_age_title(statuses[cell_id]["life_unit"]) for cell_id in shown}
    ax.set(xlabel=" or ".join(sorted(units)), ylabel=AXIS_TITLES[measure], xlim=(0, max(last_ages, default=0) or 1))
    title = "Readings, median forecast (dashed) and 80 % band" if has_bands else "Readings and median forecast (dashed)"
    ax.set_title(
        title if cell_ids or len(shown) == len(statuses) else f"{title}: {len(shown)} of {len(statuses):,} cells"
    )
    _add_legend(ax, colours, color_by)
    return ax


def _labels(cells: pa.Table, factors: Sequence[str], color_by: str) -> dict[str, Label]:
    """Returns each cell's value in a column of `cells`, or of one of the lab's own factors."""
    rows = cells.to_pylist()
    read_factors(rows, factors)
    # The group tables call `temperature_c` by its short name.
    column = "temperature_c" if color_by == "temperature" else color_by
    known = list(dict.fromkeys(name for row in rows for name, value in row.items() if value is not None))
    if column not in known:
        raise UsageError(f"No cell has a value for {color_by!r}. Give `color_by` one of: {', '.join(known)}.")
    return {row["cell_id"]: row[column] for row in rows}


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
        title=title and as_text(title),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=1 + (len(names) - 1) // LEGEND_ROWS,
        frameon=False,
        fontsize="small",
    )


def _age_title(unit: str) -> str:
    return {"cycles": "Cycle", "days": "Days on test"}.get(unit, f"Age, {AGES[unit].words}")


def _readings(tables: Mapping[str, pa.Table], status: Row, measure: str) -> pd.Series:
    """Returns a cell's readings of a measure by age. Capacity is given as SOH."""
    is_own = pc.field("cell_id") == status["cell_id"]
    cycles = tables["cycles"].filter(is_own).to_pandas().set_index(age_column(status))
    cycles = cycles[cycles.index.notna()]
    is_basis = cycles["kind"] == status["soh_basis"]
    if measure == CAPACITY:
        nominal_ah = tables["cells"].filter(is_own)["nominal_capacity_ah"][0].as_py() or float("nan")
        return cycles["discharge_capacity_ah"][is_basis] / nominal_ah
    values = cycles[COLUMNS[measure]]
    is_reading = values > 0
    # Some labs measure it only at check-ups.
    return values[is_reading & is_basis] if (is_reading & is_basis).any() else values[is_reading]


def _forecast(tables: Mapping[str, pa.Table], cell_id: str, measure: str, lowest_soh: float) -> pd.DataFrame:
    """Returns by age the `low`, `median` and `high` forecast of a measure, and whether the picture reaches that far."""
    points = tables["forecast"].filter(pc.field("cell_id") == cell_id).to_pandas().set_index("age")
    column = COLUMNS.get(measure, "soh")
    curve = points[[f"{column}_p{p}" for p in PERCENTILES]].set_axis(["low", "median", "high"], axis="columns")
    is_in_view = points.index <= BEYOND_THE_END * points.index[points["soh_p50"] >= lowest_soh].max()
    curve = curve.assign(is_in_view=is_in_view)
    # The axis of SOH has its own limits. That of another measure would follow the curve far past end of life.
    return curve if measure == CAPACITY else curve[is_in_view]


def _draw_cell(ax: Axes, readings: pd.Series, curve: pd.DataFrame, colour: ColorType, has_band: bool) -> None:
    marker = "." if len(readings) < MANY_READINGS else ""
    ax.plot(readings.index, readings, color=colour, marker=marker, gid="readings")
    ax.plot(curve.index, curve["median"], color=colour, linestyle="--", linewidth=1.2)
    if has_band:
        ax.fill_between(curve.index, curve["low"], curve["high"], color=colour, alpha=0.1, linewidth=0)
