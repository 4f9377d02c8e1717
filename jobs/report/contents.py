"""Everything that one run's report says, gathered from the lake."""

import json
from typing import Any

import duckdb

from jobs.lake import Snapshot
from jobs.lake.nights import run_before
from jobs.lake.snapshot import Row
from jobs.lake.sql import connect
from jobs.report import fade
from schemas.tables.forecasts import CELL_STATUS_HISTORY, FORECAST_HISTORY

CELLS = """
    select s.*, c.lot, c.chemistry from statuses s left join cells c using (cell_id) where run_id = $run_id
    order by status = 'past_end_of_life', eol_date_p50 nulls last, rul_cycles_p50 nulls last, cell_id
"""
SCORES = """
    select * from accuracy where cohort = 'all' and (source = 'realised' or model_version = $version)
    order by source, measure desc, horizon_cycles, error
"""
FINDINGS = """
    select severity, code, count(*) as count, min(action) as action,
        min(coalesce(path || ': ', cell_id || ': ', '') || detail, 5) as examples
    from quality_findings where path is null or path not in (select path from files where status = 'refused')
    group by severity, code order by list_position(['error', 'warning', 'info'], severity), code
"""
# What the page's script needs of each cell.
FLEET_COLUMNS = (
    *("cell_id", "lot", "chemistry", "status", "reason", "soh", "eol_soh", "origin_cycle"),
    *("rul_cycles_p10", "rul_cycles_p50", "rul_cycles_p90", "eol_date_p50", "at_risk"),
)


def gather(lake: Snapshot, run: Row | None) -> dict[str, Any]:
    """`run` is None before the first forecast, when there may still be refused files to show."""
    run_id, version = (run["run_id"], run["model_version"]) if run else ("", None)
    before = run_before(lake, run_id, run["run_date"]) if run else None
    before_id = before["run_id"] if before else ""
    with connect(lake) as database:
        for name, table in (("statuses", CELL_STATUS_HISTORY), ("curves", FORECAST_HISTORY)):
            database.register(name, lake.reader(table).narrowed("run_id", [run_id, before_id]).dataset())
        cells = _rows(database, CELLS, run_id=run_id)
        points = fade.points_per_curve(len(cells))
        measured = fade.thinned(database, fade.MEASURED, ["soh"], run_id, points)
        fans = fade.thinned(database, fade.FORECAST, ["soh_p10", "soh_p50", "soh_p90"], run_id, points // 3)
        previous = fade.thinned(database, fade.FORECAST, ["soh_p50"], before_id, points // 3)
        model = next(iter(_rows(database, "from models where model_version = $version", version=version)), None)
        scores = _rows(database, SCORES, version=version)
        refused = _rows(database, "select path, reason from files where status = 'refused' order by path")
        findings = _rows(database, FINDINGS)
    return {
        "run": run,
        "before": before,
        "cells": cells,
        "is_simulated": any("simulated" in (cell["chemistry"] or "") for cell in cells),
        "newly_at_risk": [cell for cell in cells if cell["newly_at_risk"]],
        "moves": sorted((c for c in cells if c["eol_change_cycles"]), key=lambda c: -abs(c["eol_change_cycles"])),
        "silent": sorted((c for c in cells if c["status"] == "stale"), key=lambda c: c["data_age_days"]),
        "departures": fade.departures_from_lot(cells, measured),
        "model": model,
        "scores": scores,
        "refused": refused,
        "findings": findings,
        "data": {
            "columns": FLEET_COLUMNS,
            "cells": [[cell[name] for name in FLEET_COLUMNS] for cell in cells],
            # As text, so that the browser parses a cell's curves only when it is chosen.
            "curves": [_compact([each.get(c["cell_id"]) for each in (measured, fans, previous)]) for c in cells],
            "scores": scores,
            "loss": json.loads(model["loss_curve"]) if model else [],
        },
    }


def _rows(database: duckdb.DuckDBPyConnection, sql: str, **parameters: object) -> list[Row]:
    rows: list[Row] = database.sql(sql, params=parameters).to_arrow_table().to_pylist()
    return rows


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
