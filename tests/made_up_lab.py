"""The tables of a small lab on any day of its test, made without a model or Spark, for tests of the report."""

from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pyarrow as pa

from fadecast.jobs.decisions import decide
from fadecast.jobs.decisions.knee import knee_columns
from fadecast.jobs.lake import Lake
from fadecast.lstm.fade.history import CellHistory
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables import ALL_TABLES

TABLES = {table.name: table for table in ALL_TABLES}
START = date(2026, 1, 1)
CYCLES_PER_DAY = 4
LIFE = LifeSettings(target_cycles=800)
# Each cell's lot and life. are outliers.
LIVES = {
    **{f"A-{n}": ("A", life) for n, life in enumerate((900, 940, 990, 1010, 380, 2345))},
    **{f"B-{n}": ("B", life) for n, life in enumerate((470, 500, 530, 560, 580, 660, 700))},
    "AB-0": ("AB", 1500),
}


def soh_at(age, life):
    return 1 - 0.08 * age / life - 0.12 * (age / life) ** 5


def lab_tables(day=150, lives=LIVES, dated=True, bias=1.0, declared=None, life=LIFE):
    """`bias` stretches every forecast, and `declared` adds columns of `cells` by cell.

    A cell whose name starts with `shelf` is in storage.
    """
    run = {"run_id": f"night-{day}", "run_date": START + timedelta(days=day), "model_version": 1}
    rows = {name: [] for name in ("cells", "cycles", "forecast", "cell_status", "eol_by_month")}
    for cell_id, (lot, lasts) in lives.items():
        for name, more in _cell_rows(run, cell_id, lot, lasts, day, dated, bias).items():
            rows[name] += more
    rows["cells"] = [cell | (declared or {}).get(cell["cell_id"], {}) for cell in rows["cells"]]
    tables = {name: TABLES[name].from_rows(each) for name, each in rows.items()}
    return tables | decide(tables["cell_status"], tables["cells"], life)


def _cell_rows(run, cell_id, lot, life, day, dated, bias):
    key, stored = run | {"cell_id": cell_id}, cell_id.startswith("shelf")
    pace, unit, age_column = (1, "days", "elapsed_days") if stored else (CYCLES_PER_DAY, "cycles", "cycle")
    age = min(pace * day, life + 10)
    ages = np.arange(age, 0, -10)[::-1]
    soh = soh_at(ages, life) + np.random.default_rng(life).normal(0, 0.0007, len(ages))
    cell = {"cell_id": cell_id, "lot": lot, "nominal_capacity_ah": 2.0, "state": "active", "soh_basis": "regular"}
    cycles = [
        {"cell_id": cell_id, "cycle": n, age_column: x, "kind": "regular", "discharge_capacity_ah": 2 * y}
        for n, (x, y) in enumerate(zip(ages.tolist(), soh, strict=True))
    ]
    status = key | {"soh": soh[-1], "eol_soh": 0.8, "origin_days" if stored else "origin_cycle": age}
    status |= knee_columns(CellHistory(cell_id, ages, soh)) | {"at_risk": False, "newly_at_risk": False}
    if dated:
        status["last_data_at"] = datetime.combine(START + timedelta(days=age // pace), time(), UTC)
        status["cycles_per_day"] = None if stored else pace
        status["data_age_days"] = day - age // pace
    end = "eol_days" if stored else "eol_cycle"
    if age >= life:
        ended = {"status": "past_end_of_life", end: life} | {f"rul_{unit}_p{p}": 0 for p in (10, 50, 90)}
        return {"cells": [cell], "cycles": cycles, "cell_status": [status | ended]}
    left = {p: round((life - age) * bias * factor) for p, factor in ((10, 0.75), (50, 1), (90, 1.4))}
    at_risk = left[50] <= (30 * pace if dated else 100)
    status |= {"status": "ok", end: age + left[50], "at_risk": at_risk, "risk_probability": float(at_risk)}
    status |= {f"rul_{unit}_p{p}": rul for p, rul in left.items()}
    dates = {f"eol_date_p{p}": run["run_date"] + timedelta(days=rul // pace) for p, rul in left.items() if dated}
    forecast = [
        key
        | {"origin_cycle": age, "cycle": age + ahead, age_column: age + ahead, "age": age + ahead}
        | {f"soh_p{p}": soh_at(age + (life - age) * min(ahead / rul, 1), life) for p, rul in left.items()}
        for ahead in sorted({*range(1, left[90], max(left[90] // 30, 1)), *left.values()})
    ]
    months = (
        [key | {"month": month, "probability": 1.0} for month in {dates["eol_date_p50"].replace(day=1)}]
        if dated
        else []
    )
    return {
        "cells": [cell],
        "cycles": cycles,
        "cell_status": [status | dates],
        "forecast": forecast,
        "eol_by_month": months,
    }


def raw_log_tables(run_id, cell_id):
    """What a cell with raw logs adds: voltage curves, dQ/dV, a state forecast, and an anomaly shared with B-6."""
    volts = np.linspace(4.2, 3.0, 50)
    curves, incremental = [], []
    for cycle in range(10, 601, 50):
        peak = np.exp(-(((volts - 3.7 + cycle / 8000) / 0.12) ** 2)) + 0.15
        charge = np.cumsum(peak) / peak.sum() * (2 - cycle / 3000)
        key = {"cell_id": cell_id, "cycle": cycle}
        curves.append(key | {"voltage_high_v": 4.2, "voltage_low_v": 3.0, "capacity_ah": charge.tolist()})
        slopes = -np.gradient(charge, volts)
        incremental += [key | {"voltage_v": v, "dq_dv_ah_per_v": s} for v, s in zip(volts, slopes, strict=True)]

    def band(name, middle, half):
        return {f"{name}_p10": middle - half, f"{name}_p50": middle, f"{name}_p90": middle + half}

    ahead = {"cell_id": cell_id, "current_ampere": -2, "load": "routine", "model_version": 2, "run_id": run_id}
    state = [
        ahead
        | {"seconds_ahead": 60 * n}
        | band("voltage_volt", 4.1 - n / 80, 0.02)
        | band("temperature_celsius", 25 + n / 20, 0.3)
        for n in range(1, 61)
    ]
    episode = {
        "measure": "temperature_celsius",
        "start_second": 7200,
        "duration_seconds": 900,
        "source_file": "log.csv",
    }
    episode |= {
        "expected": 26,
        "seen": 28,
        "likely_cause": "the chamber",
        "finding_id": "f",
        "cells_affected": 2,
        "run_id": run_id,
    }
    anomalies = [
        episode | {"anomaly_id": name, "cell_id": name, "score": score} for name, score in ((cell_id, 9), ("B-6", 7))
    ]
    samples = [
        {"anomaly_id": cell_id, "seconds": s, "current_ampere": -2, "seen": 26 + max(s, 0) / 180}
        | band("expected", 26, 0.3)
        for s in range(-300, 901, 30)
    ]
    rows = {"discharge_curves": curves, "incremental_capacity": incremental, "state_forecast": state}
    rows |= {"anomalies": anomalies, "anomaly_samples": samples}
    return {name: TABLES[name].from_rows(each) for name, each in rows.items()}


def model_tables(run_id):
    """A fade model from before `model_name`, and a state model."""
    model = {
        "run_id": run_id,
        "run_date": START,
        "method": "lstm",
        "is_current": True,
        "promoted": True,
        "backfill": False,
    }
    model |= {
        "reason": "It beat the baselines.",
        "cells": 13,
        "loss_curve": "[[0, 3, 3.2], [100, 1, 1.4], [200, 0.8, 1.1]]",
    }
    test = {"source": "backtest", "model_version": 1, "method": "lstm", "cohort": "all", "cells": 13, "coverage": 0.79}
    scores = [test | {"measure": "rul", "error": 7.0}]
    scores += [test | {"measure": "voltage", "error": 9.1, "model_version": 2, "model_name": "state"}]
    scores += [
        test | {"method": method, "measure": "soh", "horizon_cycles": horizon, "error": horizon * error}
        for method, error in (("lstm", 0.002), ("recent_line", 0.006))
        for horizon in (30, 100, 300)
    ]
    models = [model | {"model_version": 1, "finished_cells": 6}, model | {"model_version": 2, "model_name": "state"}]
    return {"models": TABLES["models"].from_rows(models), "accuracy": TABLES["accuracy"].from_rows(scores)}


def fault_tables(run_id):
    check = {"run_id": run_id, "run_date": START, "step": "validate", "audited_step": "ingest", "suite": "built-in"}
    check |= {"checked_at": datetime.now(UTC), "expectation": "Every cell has a capacity."}
    warned = {
        "name": "late",
        "outcome": "warned",
        "detail": "Two logs are a day late.",
        "action": "Check the export job.",
    }
    finding = {"run_id": run_id, "path": "A-1.csv", "detail": "3 rows broke a rule."}
    rows = {
        "validation_results": [check | {"name": "capacity", "outcome": "passed"}, check | warned],
        "files": [
            {"path": "A-1.csv", "status": "loaded"},
            {"path": "door.csv", "status": "refused", "reason": "It has no `voltage` column. Export it again."},
        ],
        "quality_findings": [
            finding | {"code": "rows_quarantined", "severity": "warning", "action": "See `quarantine` & <b>mend</b>."},
            finding | {"code": "file_refused", "severity": "error", "path": "door.csv", "action": "Or leave it out."},
            finding | {"code": "units_guessed", "severity": "info", "detail": "Current was read in mA."},
        ],
    }
    return {name: TABLES[name].from_rows(each) for name, each in rows.items()}


def store_night(settings, tables: dict[str, pa.Table]):
    """Writes the tables into the lake as a finished and published night."""
    run = tables["cell_status"].slice(0, 1).to_pylist()[0]
    lake = Lake.of(settings).begin(run["run_id"], run["run_date"])
    for name, rows in tables.items():
        lake.replace(TABLES[name], rows)
        if history := TABLES.get(f"{name}_history"):
            lake.append(history, rows)
    now = datetime.now(UTC)
    lake.run.update(
        state="finished", step="publish", backfill=False, model_version=1, forecast_at=now, published_at=now
    )
    lake.commit(release=True)
