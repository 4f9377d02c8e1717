"""The rows of `group_life`: each group's B10 and median life, and when its test ends."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from fadecast.jobs.decisions.lives import CellLife, Row
from fadecast.jobs.decisions.simulation import Draws, Simulation
from fadecast.jobs.decisions.weibull import weibull_columns
from fadecast.schemas.tables.decisions import PERCENTILES

# Each `group_by`, with its column of `cells`.
GROUP_COLUMNS = {"lot": "lot", "protocol": "protocol", "chemistry": "chemistry", "temperature": "temperature_c"}
WHOLE_FLEET = "all"


@dataclass(frozen=True)
class Group:
    """Each array has one value per draw, and is None if no cell of the group can give one."""

    name: str
    cells: Sequence[CellLife]
    b10_life: Draws | None
    median_life: Draws | None
    days_to_last_end: Draws | None


def groupings(cells: Sequence[CellLife], simulation: Simulation) -> Iterator[tuple[str, list[Group]]]:
    """Each `group_by` with its groups, in name order. A cell without the label is in none of them."""
    yield "fleet", [_group(WHOLE_FLEET, cells, simulation)]
    for group_by, column in GROUP_COLUMNS.items():
        members = defaultdict(list)
        for cell in cells:
            if (label := cell.declared.get(column)) not in (None, ""):
                members[group_name(label)].append(cell)
        yield group_by, [_group(name, members[name], simulation) for name in sorted(members)]


def group_name(label: str | float) -> str:
    return label if isinstance(label, str) else f"{label:zg}"


def group_life_row(group: Group, run_date: date) -> Row:
    finished = [cell.measured_life for cell in group.cells if cell.measured_life is not None]
    survived = [cell.age for cell in group.cells if cell.has_survived]
    thresholds = {cell.declared["threshold"] for cell in group.cells if cell.life}
    last_days = percentile_columns("last_eol_date", group.days_to_last_end)
    return {
        "group_name": group.name,
        "cells": len(group.cells),
        "finished_cells": len(finished),
        "forecast_cells": sum(cell.remaining is not None for cell in group.cells),
        "failed_cells": sum(
            cell.declared.get("state") == "failed" and bool(cell.measured_life) for cell in group.cells
        ),
        "threshold": " or ".join(sorted(thresholds)) or None,
        **percentile_columns("b10_life", group.b10_life),
        **percentile_columns("median_life", group.median_life),
        **{name: days_after(run_date, days) for name, days in last_days.items()},
        **weibull_columns(finished, survived),
    }


def percentile_columns(name: str, draws: Draws | None) -> dict[str, float]:
    """`name_p10`, `name_p50` and `name_p90`, without the digits that the draws cannot support."""
    if draws is None:
        return {}
    values = percentiles(draws, PERCENTILES)
    return {f"{name}_p{p}": float(f"{value:.6g}") for p, value in zip(PERCENTILES, values, strict=True)}


def _group(name: str, cells: Sequence[CellLife], simulation: Simulation) -> Group:
    lives = [simulation.lives[cell.cell_id] for cell in cells if cell.cell_id in simulation.lives]
    days_left = [simulation.days_left[cell.cell_id] for cell in cells if cell.cell_id in simulation.days_left]
    if not lives:
        return Group(name, cells, None, None, None)
    b10, median = percentiles(np.stack(lives, axis=1), (10, 50))
    return Group(name, cells, b10, median, np.max(days_left, axis=0) if days_left else None)


def percentiles(values: Draws, wanted: Sequence[int]) -> Draws:
    """What `np.percentile` gives along the last axis, several times as fast on many short rows."""
    ordered = np.sort(values).T
    places = np.array(wanted) / 100 * (len(ordered) - 1)
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    between: Draws = (below.T + (above - below).T * (places % 1)).T
    return between


def days_after(day: date, days: float) -> date:
    return day + timedelta(days=min(round(days), (date.max - day).days))
