"""Draws cells' fade, and the effects of conditions on life, with Matplotlib."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
from matplotlib import pyplot

from fadecast.jobs.decisions.conditions import CONDITIONS
from fadecast.schemas.errors import UsageError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CELLS = 12
# The picture ends this much SOH below the lowest threshold.
BELOW_THRESHOLD = 0.05


def plot_fade(tables: Mapping[str, pa.Table], cell_ids: Sequence[str], ax: "Axes | None") -> "Axes":
    statuses = {row["cell_id"]: row for row in tables["cell_status"].to_pylist()}
    if unknown := [cell_id for cell_id in cell_ids if cell_id not in statuses]:
        raise UsageError(f"There is no cell {unknown[0]!r}. `cell_status` lists those there are.")
    shown = [statuses[cell_id] for cell_id in cell_ids or list(statuses)[:MOST_CELLS]]
    ax = ax or pyplot.subplots(figsize=(9, 5), layout="constrained")[1]
    bottom = min(status["eol_soh"] for status in shown) - BELOW_THRESHOLD
    ends = [_draw_cell(ax, tables, status, bottom) for status in shown]
    for threshold in {status["eol_soh"] for status in shown}:
        ax.axhline(threshold, color="grey", linewidth=0.8, linestyle=":")
    units = {"Cycle" if status["origin_days"] is None else "Days in storage" for status in shown}
    ax.set(xlabel=" or ".join(sorted(units)), ylabel="State of health", xlim=(0, max(*ends, 1)), ylim=(bottom, None))
    ax.set_title("Readings, median forecast (dashed) and 80 % band")
    # Given outright, since Matplotlib would hide a name that starts with an underscore, and read `$` as mathematics.
    names = [status["cell_id"].replace("$", r"\$") for status in shown]
    ax.legend([line for line in ax.lines if line.get_gid() == "readings"], names, frameon=False, fontsize="small")
    return ax


def plot_effects(tables: Mapping[str, pa.Table]) -> "Figure":
    effects, curves = tables["effects"].to_pylist(), tables["life_by_condition"].to_pandas()
    if not effects:
        raise UsageError("No condition varies among the cells that have a life. Declare the conditions in `cells`.")
    size = (4 * len(effects), 3.6)
    figure: Figure = pyplot.figure(figsize=size, layout="constrained")
    (axes,) = figure.subplots(1, len(effects), squeeze=False)
    titles = {condition.name: condition.title for condition in CONDITIONS}
    for ax, effect in zip(axes, effects, strict=True):
        curve = curves[(curves["condition"] == effect["condition"]) & (curves["life_unit"] == effect["life_unit"])]
        ax.plot(curve["value"], curve["median_life_p50"])
        ax.fill_between(curve["value"], curve["median_life_p10"], curve["median_life_p90"], alpha=0.2, linewidth=0)
        ax.set(xlabel=titles[effect["condition"]], ylabel=f"Median life, {effect['life_unit']}", ylim=(0, None))
        if effect["confounded_with"]:
            ax.set_title(f"Confounded with {effect['confounded_with']}", fontsize="small", wrap=True)
    figure.suptitle("Life against each condition, with its 80 % band")
    return figure


def _draw_cell(ax: "Axes", tables: Mapping[str, pa.Table], status: Mapping[str, object], bottom: float) -> float:
    """Returns the age up to which the picture should reach for this cell."""
    is_own = pc.field("cell_id") == status["cell_id"]
    age = "cycle" if status["origin_days"] is None else "elapsed_days"
    nominal_ah = tables["cells"].filter(is_own)["nominal_capacity_ah"][0].as_py() or float("nan")
    readings = tables["cycles"].filter(is_own & (pc.field("kind") == status["soh_basis"])).to_pandas()
    marker = "." if len(readings) < 60 else ""
    (line,) = ax.plot(readings[age], readings["discharge_capacity_ah"] / nominal_ah, marker=marker, gid="readings")
    curve = tables["forecast"].filter(is_own).to_pandas()
    ax.plot(curve[age], curve["soh_p50"], color=line.get_color(), linestyle="--", linewidth=1.2)
    ax.fill_between(curve[age], curve["soh_p10"], curve["soh_p90"], color=line.get_color(), alpha=0.1, linewidth=0)
    return float(max([*readings[age], *1.3 * curve[age][curve["soh_p50"] >= bottom]], default=0))
