"""Backtests cells in memory: forecasts them as they stood at earlier ages, and scores that against what followed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.api.in_memory_forecast import pretrained_forecaster
from fadecast.jobs.decisions.knee import MAX_CHECKUPS
from fadecast.jobs.fade.cells import CYCLE_COLUMNS, Cutoff, build_cells
from fadecast.jobs.fade.status import CellResult
from fadecast.jobs.ingest.in_memory import FolderTables
from fadecast.lstm.fade.cleaning import centred_median
from fadecast.lstm.fade.targets import P50
from fadecast.schemas.ages import age_column
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.decisions import BACKTEST
from fadecast.schemas.tables.ingest import CELLS

# The cells are forecast from 1/8, 2/8, ... 7/8 of the age that the oldest quarter of them have reached.
AGE_STEPS = 8
FINAL_AGE_QUANTILE = 0.75
# A backtest forecasts every cell seven more times, which for this many cells takes a few seconds.
MAX_CELLS_FOR_DEFAULT_BACKTEST = 300


@dataclass(frozen=True)
class Outcome:
    """One cell's whole record, against which its earlier forecasts are scored. Ages are in the unit of its life.

    Attributes:
        life: The age at which it reached end of life, or NaN if it has not.
        last_age: Its age now.
        eol_soh: The SOH at which its life ends.
        reading_ages: The age at each reading of SOH.
        reading_soh: The SOH at each of those ages.
    """

    life: float
    last_age: float
    eol_soh: float
    reading_ages: Reals
    reading_soh: Reals


class Score(NamedTuple):
    """The absolute error of one median forecast, and whether the truth lay between its P10 and P90."""

    error: float
    is_covered: bool


def with_backtest(tables: Mapping[str, pa.Table], life: LifeSettings, is_wanted: bool | None) -> dict[str, pa.Table]:
    """Return the tables, with `backtest` added if `is_wanted`.

    With None, it is added if there are at most `MAX_CELLS_FOR_DEFAULT_BACKTEST` cells.
    """
    if is_wanted is None:
        is_wanted = 0 < tables["cell_status"].num_rows <= MAX_CELLS_FOR_DEFAULT_BACKTEST
    return {**tables, "backtest": run_backtest(tables, life)} if is_wanted else dict(tables)


def run_backtest(tables: Mapping[str, pa.Table], life: LifeSettings) -> pa.Table:
    """Forecast the cells again from earlier ages, and return the scores as the table `backtest`.

    `tables` is what `forecast_tables` returned for the cells' whole records.
    """
    tables_by_field = {"findings": tables["quality_findings"], **tables}
    logs = FolderTables(**{field.name: tables_by_field[field.name] for field in fields(FolderTables)})
    day = tables["cell_status"]["run_date"][0].as_py()
    cycle_ages = _cycle_ages(logs.cycles, tables["cell_status"])
    all_statuses = tables["cell_status"].to_pandas().dropna(subset="origin_cycle").set_index("cell_id")
    has_ended = all_statuses["status"] == "past_end_of_life"
    all_statuses["measured_life"] = all_statuses["life_p50"].where(has_ended)
    rows = []
    for unit, statuses in all_statuses.groupby("life_unit"):
        outcomes = _outcomes(logs, statuses, cycle_ages)
        ages_reached = statuses["measured_life"].fillna(statuses["age"])
        horizon = ages_reached.quantile(FINAL_AGE_QUANTILE) / AGE_STEPS
        for age in sorted({_round_age(horizon * step, unit) for step in range(1, AGE_STEPS)}):
            results = _forecast_from_age(age, logs, statuses, cycle_ages, day, life)
            if scores := _score_columns(results, outcomes, age + horizon):
                rows.append({"life_unit": unit, "age": age, "horizon": _round_age(horizon, unit)} | scores)
    return BACKTEST.from_rows(rows)


def _round_age(age: float, unit: str) -> float:
    """Round an age up to whole cycles or days, or in any other unit to three significant digits."""
    return math.ceil(age) if unit in ("cycles", "days") else float(f"{age:.3g}")


def _cycle_ages(cycles: pa.Table, cell_status: pa.Table) -> pd.Series:
    """Return the age at each row of `cycles`, in its cell's `life_unit`."""
    column_by_cell = {row["cell_id"]: age_column(row) for row in cell_status.to_pylist()}
    column_by_row = cycles["cell_id"].to_pandas().map(column_by_cell)
    ages = pd.Series(np.nan, column_by_row.index)
    for column in set(column_by_cell.values()):
        ages = ages.mask(column_by_row == column, cycles[column].to_pandas())
    return ages


def _forecast_from_age(
    age: float, logs: FolderTables, statuses: pd.DataFrame, cycle_ages: pd.Series, day: date, life: LifeSettings
) -> list[CellResult]:
    """Cut the records of the cells in `statuses` at `age`, and forecast those cells that have later readings."""
    is_included = pc.is_in(logs.cycles["cell_id"], pa.array(statuses.index)).to_numpy()
    known_cycles = logs.cycles.select(CYCLE_COLUMNS).filter(is_included & (cycle_ages.to_numpy() <= age))
    # A cell that ran past this age counts as paused, so that a declared failure does not leak from the future.
    ran_longer = set(statuses.index[statuses["age"] > age])
    rows = [row | {"state": "paused"} if row["cell_id"] in ran_longer else row for row in logs.cells.to_pylist()]
    cells = build_cells(CELLS.from_rows(rows), known_cycles, logs.discharge_curves, life, Cutoff.after(day))
    last_cycles = statuses["origin_cycle"].to_dict()
    with_later_readings = [
        cell for cell in cells if cell.origin_cycle is not None and cell.origin_cycle < last_cycles[cell.row["cell_id"]]
    ]
    return pretrained_forecaster(logs, cells, day, life).forecast(with_later_readings)


def _outcomes(logs: FolderTables, statuses: pd.DataFrame, cycle_ages: pd.Series) -> dict[str, Outcome]:
    """Return by cell id the measured life and SOH readings against which past forecasts are scored.

    In a long record, one-cycle dips in SOH are smoothed away.
    """
    nominal_ah = logs.cells.to_pandas().set_index("cell_id")["nominal_capacity_ah"].to_dict()
    status_by_cell = statuses[["measured_life", "age", "eol_soh"]].to_dict("index")
    cycles = logs.cycles.select(["cell_id", "kind", "discharge_capacity_ah"]).to_pandas().assign(age=cycle_ages)
    gives_soh = cycles["kind"] == cycles["cell_id"].map(statuses["soh_basis"])
    cycles = cycles[gives_soh & (cycles["discharge_capacity_ah"] > 0) & cycle_ages.notna()]
    ages = cycles["age"].to_numpy()
    capacity_ah = cycles["discharge_capacity_ah"].to_numpy()
    outcomes = {}
    for cell_id, rows in cycles.groupby("cell_id").indices.items():
        soh = capacity_ah[rows] / nominal_ah[cell_id]
        status = status_by_cell[cell_id]
        outcomes[cell_id] = Outcome(
            life=status["measured_life"],
            last_age=status["age"],
            eol_soh=status["eol_soh"],
            reading_ages=ages[rows],
            reading_soh=centred_median(soh) if len(soh) > MAX_CHECKUPS else soh,
        )
    return outcomes


def _score_columns(results: Sequence[CellResult], outcomes: Mapping[str, Outcome], target_age: float) -> Row:
    """Return the counts, mean errors and coverages for one row of `backtest`, or {} if no cell can be scored.

    SOH is scored at `target_age`. Cells that had already ended when they were forecast are left out.
    """
    soh_scores = []
    life_scores = []
    for result in results:
        if result.status == "past_end_of_life" or not len(result.forecast.cycles):
            continue
        outcome = outcomes[result.forecast.cell_id]
        if soh_score := _score_soh(result, outcome, target_age):
            soh_scores.append(soh_score)
        if life_score := _score_life(result, outcome):
            life_scores.append(life_score)
    if not soh_scores and not life_scores:
        return {}
    columns: Row = {"cells": len(soh_scores), "ended_cells": len(life_scores)}
    if soh_scores:
        columns["soh_error_points"], columns["soh_coverage"] = np.mean(soh_scores, axis=0).round(3)
    if life_scores:
        columns["life_error_pct"], columns["life_coverage"] = np.mean(life_scores, axis=0).round(3)
    return columns


def _score_soh(result: CellResult, outcome: Outcome, target_age: float) -> Score | None:
    """Score the forecast of SOH at `target_age`, or return None if the cell is still running and younger than that.

    The error is in percentage points. Any SOH, forecast or true, below the end-of-life threshold is raised to it.
    """
    if outcome.life <= target_age:
        truth = outcome.eol_soh
    elif outcome.last_age >= target_age:
        truth = max(np.interp(target_age, outcome.reading_ages, outcome.reading_soh), outcome.eol_soh)
    else:
        return None
    forecast = result.forecast
    ages = result.cell.ages.along(forecast, P50, forecast.cycles.astype(np.float64))
    low, median, high = (max(np.interp(target_age, ages, curve), outcome.eol_soh) for curve in forecast.soh)
    return Score(100 * abs(median - truth), low <= truth <= high)


def _score_life(result: CellResult, outcome: Outcome) -> Score | None:
    """Score the forecast of life, in per cent, or return None if the cell has not ended or had no median life."""
    if not outcome.life > 0:  # This is also true of NaN.
        return None
    forecast = result.life_columns()
    if not forecast.get("life_p50", 0) > 0:
        return None
    is_covered = forecast["life_p10"] <= outcome.life <= forecast.get("life_p90", math.inf)
    return Score(100 * abs(forecast["life_p50"] / outcome.life - 1), is_covered)
