"""Forecasts cells that are held in memory, and gives the tables that a night would."""

from collections.abc import Sequence
from datetime import date

import pyarrow as pa

from fadecast.jobs.decisions import decide
from fadecast.jobs.fade.cells import Cell, Cutoff, build_cells, histories_of
from fadecast.jobs.fade.criteria import measures_in_use
from fadecast.jobs.fade.forecaster import Forecaster
from fadecast.jobs.ingest.in_memory import FolderTables
from fadecast.lstm.fade.model import Model
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables import decisions
from fadecast.schemas.tables.forecasts import CELL_STATUS
from fadecast.schemas.tables.ingest import QUALITY_FINDINGS

# Those that the commands write as files.
ANSWER_TABLES = ("forecast", "cell_status", *(table.name for table in decisions.TABLES))
# The settings of where life ends. A cell's own value in `cells.csv` comes before them.
LIMIT_SETTINGS = ("eol_threshold", "eol_reference", "eol_energy", "eol_resistance")


def forecast_tables(
    logs: FolderTables, day: date, life: LifeSettings, forecaster: Forecaster | None = None
) -> dict[str, pa.Table]:
    """By name. With no `forecaster`, the prior forecasts, and the cells are each other's siblings."""
    cells = build_cells(logs.cells, logs.cycles, logs.discharge_curves, life, Cutoff.after(day))
    forecaster = forecaster or prior_forecaster(logs, cells, day, life)
    results = forecaster.forecast(cells)
    statuses = CELL_STATUS.from_rows(map(forecaster.status_row, results))
    read = {name: table for name, table in vars(logs).items() if name != "findings"}
    return read | {
        "quality_findings": pa.concat_tables([logs.findings, _overridden_limits(logs.cells, life)]),
        "forecast": forecaster.curves(results),
        "eol_by_month": forecaster.by_month(results),
        **decide(statuses, logs.cells, life),
    }


def prior_forecaster(logs: FolderTables, cells: Sequence[Cell], day: date, life: LifeSettings) -> Forecaster:
    """Return the forecaster that uses the shipped model, and learns from these cells of `logs`."""
    pools = {name: SiblingPool.of(histories_of(cells, name)) for name in measures_in_use(logs.cells, life)}
    return Forecaster("forecast", day, life, Model(), None, pools)


def _overridden_limits(cells: pa.Table, life: LifeSettings) -> pa.Table:
    """Returns a warning for each end of life that the caller asked for, but that some cells set otherwise."""
    findings = []
    for name in LIMIT_SETTINGS:
        asked = getattr(life, name) if name in life.model_fields_set else None
        others = [value for value in cells[name].to_pylist() if value not in (None, asked)]
        if asked is not None and others:
            detail = (
                f"The `{name}` of {asked} does not apply to {len(others):,} of the {cells.num_rows:,} cells, "
                f"because `cells.csv` gives them their own, such as {others[0]}."
            )
            action = f"To apply it to all, take `{name}` out of `cells.csv`."
            finding = {"run_id": "forecast", "code": "setting_overridden", "severity": "warning", "path": "cells.csv"}
            findings.append(finding | {"rows": len(others), "detail": detail, "action": action})
    return QUALITY_FINDINGS.from_rows(findings)


def life_columns(cell_status: pa.Table) -> list[str]:
    """Returns the columns in which to show the cells' lives: those in cycles and days, unless a life is in neither."""
    counts = cell_status.select(["life_unit", "origin_days", "age"]).to_pylist()
    if all(row["life_unit"] == ("cycles" if row["origin_days"] is None else "days") for row in counts if row["age"]):
        return [
            name
            for name in cell_status.column_names
            if name.startswith(("origin_", "rul_")) or name in ("eol_cycle", "eol_days")
        ]
    return ["age", "life_p10", "life_p50", "life_p90", "life_unit"]
