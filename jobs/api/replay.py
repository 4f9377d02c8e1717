"""Replays a lab's own past: forecasts its cells as they stood at earlier ages, and scores that against what came."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.api.in_memory_forecast import prior_forecaster
from fadecast.jobs.decisions.knee import MAX_CHECKUPS
from fadecast.jobs.fade.cells import CYCLE_COLUMNS, Cutoff, build_cells
from fadecast.jobs.fade.forecaster import MEDIAN
from fadecast.jobs.fade.status import CellResult
from fadecast.jobs.ingest.in_memory import FolderTables
from fadecast.lstm.fade.cleaning import smoothed
from fadecast.schemas.ages import age_column
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.decisions import BACKTEST
from fadecast.schemas.tables.ingest import CELLS

# The lab is replayed at each eighth of the age that a quarter of its cells have reached.
LOOKS, AGE_QUANTILE = 8, 0.75


class Readings(NamedTuple):
    """What one cell went on to do."""

    age: Reals
    soh: Reals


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
            then = _forecast_at(age, logs, outcomes, ages, day, life)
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


def _forecast_at(
    age: float, logs: FolderTables, outcomes: pd.DataFrame, ages: pd.Series, day: date, life: LifeSettings
) -> list[CellResult]:
    """Return the forecasts of the cells that ran on, as if all had begun together and were now at `age`."""
    is_seen = (ages.to_numpy() <= age) & pc.is_in(logs.cycles["cell_id"], pa.array(outcomes.index)).to_numpy()
    ran_on = set(outcomes.index[outcomes["age"] > age])
    # No later failure is known yet.
    rows = [row | {"state": "paused"} if row["cell_id"] in ran_on else row for row in logs.cells.to_pylist()]
    seen = logs.cycles.select(CYCLE_COLUMNS).filter(is_seen)
    cells = build_cells(CELLS.from_rows(rows), seen, logs.discharge_curves, life, Cutoff.after(day))
    last_cycles = outcomes["origin_cycle"].to_dict()
    with_later_readings = [
        cell for cell in cells if cell.origin_cycle is not None and cell.origin_cycle < last_cycles[cell.row["cell_id"]]
    ]
    return prior_forecaster(logs, cells, day, life).forecast(with_later_readings)


def _readings(logs: FolderTables, outcomes: pd.DataFrame, ages: pd.Series) -> dict[str, Readings]:
    """Returns each cell's SOH by age, without one-cycle dips."""
    nominal_ah = logs.cells.to_pandas().set_index("cell_id")["nominal_capacity_ah"].to_dict()
    cycles = logs.cycles.select(["cell_id", "kind", "discharge_capacity_ah"]).to_pandas().assign(age=ages)
    is_basis = cycles["kind"] == cycles["cell_id"].map(outcomes["soh_basis"])
    cycles = cycles[is_basis & (cycles["discharge_capacity_ah"] > 0) & ages.notna()]
    age, capacity_ah = cycles["age"].to_numpy(), cycles["discharge_capacity_ah"].to_numpy()
    readings = {}
    for cell_id, rows in cycles.groupby("cell_id").indices.items():
        soh = capacity_ah[rows] / nominal_ah[cell_id]
        readings[cell_id] = Readings(age[rows], smoothed(soh) if len(soh) > MAX_CHECKUPS else soh)
    return readings


def _marks(
    results: Iterable[CellResult], outcomes: pd.DataFrame, readings: dict[str, Readings], ahead: float
) -> Iterator[Row]:
    """Yields the errors of each cell that had a life ahead. A cell that has ended since counts at its threshold."""
    came = outcomes[["measured_life", "eol_soh", "age"]].to_dict("index")
    for result in results:
        answer = result.forecast
        if result.status == "past_end_of_life" or not len(answer.cycles):
            continue
        outcome, measured = came[answer.cell_id], readings[answer.cell_id]
        marks: Row = {}
        life, floor = outcome["measured_life"], outcome["eol_soh"]
        if life <= ahead or outcome["age"] >= ahead:
            truth = floor if life <= ahead else max(np.interp(ahead, measured.age, measured.soh), floor)
            ages = result.cell.ages.along(answer, MEDIAN, answer.cycles.astype(np.float64))
            low, median, high = (max(np.interp(ahead, ages, curve), floor) for curve in answer.soh)
            marks |= {"soh_error_points": 100 * abs(median - truth), "soh_coverage": low <= truth <= high}
        if life > 0 and (told := result.life_columns()).get("life_p50", 0) > 0:
            is_held = told["life_p10"] <= life <= told.get("life_p90", math.inf)
            marks |= {"life_error_pct": 100 * abs(told["life_p50"] / life - 1), "life_coverage": is_held}
        if marks:
            yield marks


def _means(marks: pd.DataFrame) -> Row:
    counts = marks.count()
    cells = {"cells": int(counts.get("soh_coverage", 0)), "ended_cells": int(counts.get("life_coverage", 0))}
    return cells | dict(marks.astype(float).mean().round(3))


# A back-test forecasts every cell seven more times, which for this many cells takes a few seconds.
MOST_CELLS_TO_BACKTEST = 300


def with_backtest(tables: Mapping[str, pa.Table], life: LifeSettings, is_wanted: bool | None) -> dict[str, pa.Table]:
    """Returns the tables with `backtest` among them if that is wanted, or, with None, if it is quick to work out."""
    if is_wanted is None:
        is_wanted = 0 < tables["cell_status"].num_rows <= MOST_CELLS_TO_BACKTEST
    return {**tables, "backtest": replay(tables, life)} if is_wanted else dict(tables)
