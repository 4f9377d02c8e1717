"""Replays a lab's own past: forecasts its cells as they stood at earlier ages, and scores that against what came."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from fadecast.jobs.api.tables import forecast_tables
from fadecast.jobs.decisions.knee import MOST_CHECKUPS
from fadecast.jobs.decisions.lives import Row
from fadecast.jobs.ingest.in_memory import FolderTables
from fadecast.schemas.ages import age_column
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.decisions import BACKTEST
from fadecast.schemas.tables.ingest import CELLS

# The lab is replayed at each eighth of the age that a quarter of its cells have reached.
LOOKS, AGE_QUANTILE = 8, 0.75


def replay(today: Mapping[str, pa.Table], life: LifeSettings) -> pa.Table:
    """Returns the `backtest` table, from what `forecast_tables` gave for the whole record."""
    named = {"findings": today["quality_findings"], **today}
    logs = FolderTables(**{field.name: named[field.name] for field in fields(FolderTables)})
    day = today["cell_status"]["run_date"][0].as_py()
    statuses = today["cell_status"].to_pandas().dropna(subset="origin_cycle").set_index("cell_id")
    ages = _ages_of_cycles(logs.cycles, today["cell_status"])
    statuses["measured_life"] = statuses["life_p50"].where(statuses["status"] == "past_end_of_life")
    rows = []
    for unit, outcomes in statuses.groupby("life_unit"):
        readings = _readings(logs, outcomes, ages)
        step = outcomes["measured_life"].fillna(outcomes["age"]).quantile(AGE_QUANTILE) / LOOKS
        for age in sorted({_plain_age(step * look, unit) for look in range(1, LOOKS)}):
            then = forecast_tables(_until(logs, outcomes, ages, age), day, life.model_copy(update={"use": ()}))
            if marks := list(_marks(then, outcomes, readings, age + step)):
                look = {"life_unit": unit, "age": age, "horizon": _plain_age(step, unit)}
                rows.append(look | _means(pd.DataFrame(marks)))
    return BACKTEST.from_rows(rows)


def _plain_age(age: float, unit: str) -> float:
    """Returns an age in whole cycles or days, or in another unit to three digits."""
    return math.ceil(age) if unit in ("cycles", "days") else float(f"{age:.3g}")


def _ages_of_cycles(cycles: pa.Table, cell_status: pa.Table) -> pd.Series:
    """Returns the age of each row of `cycles` in its cell's `life_unit`."""
    column_by_cell = {row["cell_id"]: age_column(row) for row in cell_status.to_pylist()}
    columns = cycles["cell_id"].to_pandas().map(column_by_cell)
    ages = pd.Series(np.nan, columns.index)
    for column in set(column_by_cell.values()):
        ages = ages.mask(columns == column, cycles[column].to_pandas())
    return ages


def _until(logs: FolderTables, outcomes: pd.DataFrame, ages: pd.Series, age: float) -> FolderTables:
    """Returns the logs as if all cells had begun together and were now at `age`. No later failure is known yet."""
    is_seen = (ages <= age) & logs.cycles["cell_id"].to_pandas().isin(outcomes.index)
    ran_on = set(outcomes.index[outcomes["age"] > age])
    cells = [row | {"state": "paused"} if row["cell_id"] in ran_on else row for row in logs.cells.to_pylist()]
    return replace(logs, cycles=logs.cycles.filter(is_seen.to_numpy()), cells=CELLS.from_rows(cells))


def _readings(logs: FolderTables, outcomes: pd.DataFrame, ages: pd.Series) -> dict[str, pd.Series]:
    """Returns each cell's SOH by age, without one-cycle dips."""
    nominal_ah = logs.cells.to_pandas().set_index("cell_id")["nominal_capacity_ah"]
    cycles = logs.cycles.select(["cell_id", "kind", "discharge_capacity_ah"]).to_pandas().assign(age=ages)
    is_basis = cycles["kind"] == cycles["cell_id"].map(outcomes["soh_basis"])
    cycles = cycles[is_basis & (cycles["discharge_capacity_ah"] > 0) & ages.notna()]
    readings = {}
    for cell_id, rows in cycles.groupby("cell_id"):
        soh = rows.set_index("age")["discharge_capacity_ah"] / nominal_ah[cell_id]
        readings[cell_id] = soh.rolling(5 if len(soh) > MOST_CHECKUPS else 1, center=True, min_periods=1).median()
    return readings


def _marks(
    then: Mapping[str, pa.Table], outcomes: pd.DataFrame, readings: dict[str, pd.Series], ahead: float
) -> Iterator[Row]:
    """Yields the errors of each cell that had a forecast and ran on. A cell that has ended counts at its threshold."""
    told, came = then["cell_status"].to_pandas().set_index("cell_id").to_dict("index"), outcomes.to_dict("index")
    points = then["forecast"].to_pandas()
    ages, bands = points["age"].to_numpy(), points[["soh_p10", "soh_p50", "soh_p90"]].to_numpy()
    for cell_id, own in points.groupby("cell_id").indices.items():
        status, outcome = told[cell_id], came[cell_id]
        marks: Row = {}
        if status["status"] == "past_end_of_life" or outcome["origin_cycle"] <= status["origin_cycle"]:
            continue
        life, floor, soh = outcome["measured_life"], outcome["eol_soh"], readings[cell_id]
        if life <= ahead or outcome["age"] >= ahead:
            truth = floor if life <= ahead else max(np.interp(ahead, soh.index, soh), floor)
            low, median, high = (max(np.interp(ahead, ages[own], curve), floor) for curve in bands[own].T)
            marks |= {"soh_error_points": 100 * abs(median - truth), "soh_coverage": low <= truth <= high}
        if life > 0 and status["life_p50"] > 0:
            is_held = status["life_p10"] <= life and not life > status["life_p90"]
            marks |= {"life_error_pct": 100 * abs(status["life_p50"] / life - 1), "life_coverage": is_held}
        if marks:
            yield marks


def _means(marks: pd.DataFrame) -> Row:
    counts = marks.count()
    cells = {"cells": int(counts.get("soh_coverage", 0)), "ended_cells": int(counts.get("life_coverage", 0))}
    return cells | dict(marks.astype(float).mean().round(3))
