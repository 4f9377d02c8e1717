"""Writes a run's tables straight into a lake, for tests of what comes after forecasting."""

import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb
import pyarrow.compute as pc

from fadecast.jobs.lake import Lake
from fadecast.schemas.tables import decisions, forecasts
from fadecast.schemas.tables.ingest import CELLS, CYCLES

AWKWARD_IDS = ["007", "=1+1", "a'b\"c;--", "</script><img src=x onerror=alert(1)>", "../up/x", "电池 Ω", "a,b\\n"]


def store_run(settings, day, cell_ids=("a", "b"), points=40, soh=0.9, run_id=None):
    """Every row carries `soh`, so that a reader can tell a mixture of runs. Each day adds ten cycles."""
    run_id, run_date = run_id or f"night-{day}", date(2026, 1, 1) + timedelta(days=day - 1)
    lake = Lake.of(settings).begin(run_id, run_date)
    keys = [{"run_id": run_id, "run_date": run_date, "cell_id": cell_id} for cell_id in cell_ids]
    declared = {"lot": "L1", "chemistry": "LFP", "nominal_capacity_ah": 2.0, "cycler": "Arbin 1", "channel": "7"}
    cells = [declared | {"cell_id": c, "state": "active", "soh_basis": "regular"} for c in cell_ids]
    lake.replace(CELLS, CELLS.from_rows(cells))
    origin, cycle = 10 * day, {"kind": "regular", "discharge_capacity_ah": 1.8}
    lake.replace(
        CYCLES, CYCLES.from_rows(cycle | {"cell_id": c, "cycle": n + 1} for c in cell_ids for n in range(origin))
    )
    status = {"status": "ok", "soh": soh, "eol_soh": 0.8, "eol_cycle": 500, "at_risk": True, "newly_at_risk": True}
    status |= {"advice": "stop", "origin_cycle": origin, "life_unit": "cycles"}
    band = {"soh_p10": soh - 0.02, "soh_p50": soh, "soh_p90": soh + 0.02}
    curves = [key | band | {"cycle": origin + ahead} for key in keys for ahead in range(points)]
    for table, history, rows in (
        (forecasts.CELL_STATUS, forecasts.CELL_STATUS_HISTORY, [key | status for key in keys]),
        (forecasts.FORECAST, forecasts.FORECAST_HISTORY, curves),
    ):
        lake.replace(table, table.from_rows(rows))
        lake.delete(history, "run_id", [run_id])
        lake.append(history, history.from_rows(rows))
    lake.delete(forecasts.FORECAST_CHECKS, "cell_id", cell_ids, where=pc.field("run_date") == run_date)
    check = band | {"origin_cycle": origin, "horizon_cycles": 10, "soh_scored": 0.9, "soh_straight_line": 0.8}
    lake.append(forecasts.FORECAST_CHECKS, forecasts.FORECAST_CHECKS.from_rows(key | check for key in keys))
    months = [key | {"month": date(2026, 3, 1), "probability": 0.25} for key in keys]
    lake.replace(forecasts.EOL_BY_MONTH, forecasts.EOL_BY_MONTH.from_rows(months))
    lots = {"run_id": run_id, "run_date": run_date, "group_by": "lot", "life_unit": "cycles"}
    group = {"group_name": "L1", "cells": len(cells), "finished_cells": 0, "forecast_cells": len(cells)}
    pair = {"group_a": "L0", "group_b": "L1", "probability_a_outlasts_b": 0.95}
    for table, row in ((decisions.GROUP_LIFE, group), (decisions.GROUP_COMPARISONS, pair)):
        lake.replace(table, table.from_rows([lots | row]))
    lake.run.update(state="finished", step="forecast", backfill=False, forecast_at=datetime.now(UTC))
    lake.commit(release=True)


def published(home, sql):
    with duckdb.connect(home / "fadecast.duckdb", read_only=True) as database:
        return database.sql(sql).fetchall()


def documented_sql(page):
    return re.findall(r"```sql\n(.*?)```", (Path(__file__).parents[1] / "docs" / page).read_text(), re.DOTALL)
