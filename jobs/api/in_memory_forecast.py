"""Forecasts cells that are held in memory, and builds the same tables as a nightly run."""

from collections.abc import Sequence
from datetime import date

import pyarrow as pa

from fadecast.jobs.decisions import decide
from fadecast.jobs.fade.cells import Cell, Cutoff, build_cells, histories_of
from fadecast.jobs.fade.criteria import measures_in_use
from fadecast.jobs.fade.forecaster import Forecaster
from fadecast.jobs.ingest.in_memory import FolderTables
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.forecasts import CELL_STATUS
from fadecast.schemas.tables.ingest import QUALITY_FINDINGS

# The settings that define end of life. A value in `cells.csv` overrides them for that cell.
LIMIT_SETTINGS = ("eol_threshold", "eol_reference", "eol_energy", "eol_resistance")


def forecast_tables(
    logs: FolderTables, day: date, life: LifeSettings, forecaster: Forecaster | None = None
) -> dict[str, pa.Table]:
    """Forecast every cell from `day`, and return the input, forecast and decision tables by name.

    Without a `forecaster`, the pretrained model forecasts, and each cell draws on the other cells in `logs`.
    """
    cells = build_cells(logs.cells, logs.cycles, logs.discharge_curves, life, Cutoff.after(day))
    forecaster = forecaster or pretrained_forecaster(logs, cells, day, life)
    results = forecaster.forecast(cells)
    statuses = CELL_STATUS.from_rows(map(forecaster.status_row, results))
    input_tables = {name: table for name, table in vars(logs).items() if name != "findings"}
    return input_tables | {
        "quality_findings": pa.concat_tables([logs.findings, _overridden_limit_findings(logs.cells, life)]),
        "forecast": forecaster.forecast_rows(results),
        "eol_by_month": forecaster.eol_by_month_rows(results),
        **decide(statuses, logs.cells, life),
    }


def pretrained_forecaster(logs: FolderTables, cells: Sequence[Cell], day: date, life: LifeSettings) -> Forecaster:
    """Return a forecaster that uses the pretrained model, and informs each forecast with similar cells of `cells`."""
    pools = {name: SiblingPool.of(histories_of(cells, name)) for name in measures_in_use(logs.cells, life)}
    return Forecaster("forecast", day, life, FadeModel(), None, pools)


def _overridden_limit_findings(cells: pa.Table, life: LifeSettings) -> pa.Table:
    """Return a warning for each end-of-life setting that the caller gave, but `cells.csv` overrides for some cells."""
    findings = []
    for name in LIMIT_SETTINGS:
        asked = getattr(life, name) if name in life.model_fields_set else None
        overrides = [value for value in cells[name].to_pylist() if value not in (None, asked)]
        if asked is not None and overrides:
            detail = (
                f"The `{name}` of {asked} does not apply to {len(overrides):,} of the {cells.num_rows:,} cells, "
                f"because `cells.csv` gives them their own, such as {overrides[0]}."
            )
            action = f"To apply it to all, take `{name}` out of `cells.csv`."
            finding = {"run_id": "forecast", "code": "setting_overridden", "severity": "warning", "path": "cells.csv"}
            findings.append(finding | {"rows": len(overrides), "detail": detail, "action": action})
    return QUALITY_FINDINGS.from_rows(findings)


def life_columns_to_show(cell_status: pa.Table) -> list[str]:
    """Return the names of the columns of `cell_status` to print for the cells' ages and lives.

    Normally these are the `origin_*`, `rul_*` and `eol_*` columns, which are in cycles or days. If any cell's life is
    counted in another unit, such as kWh, they are `age` and the `life_*` columns, which are in each cell's `life_unit`.
    """
    for row in cell_status.select(["life_unit", "origin_days", "age"]).to_pylist():
        rul_unit = "cycles" if row["origin_days"] is None else "days"
        if row["age"] and row["life_unit"] != rul_unit:
            return ["age", "life_p10", "life_p50", "life_p90", "life_unit"]
    return [
        name
        for name in cell_status.column_names
        if name.startswith(("origin_", "rul_")) or name in ("eol_cycle", "eol_days")
    ]
