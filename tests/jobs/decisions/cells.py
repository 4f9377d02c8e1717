"""Made-up rows of `cell_status` and `cells`, and the decisions that follow from them."""

from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from fadecast.jobs.decisions import decide
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.forecasts import CELL_STATUS

TODAY = date(2026, 1, 1)
LABELS = ("lot", "protocol", "chemistry", "test_kind")
DECLARED = (*LABELS, "temperature_c", "charge_c_rate", "storage_soc", "target_life", "state")


def ended(life, **more):
    return {"status": "past_end_of_life", "origin_cycle": life + 5, "eol_cycle": life} | more


def running(age, left, spread=1.3, **more):
    """At two cycles a day."""
    quantiles = {10: round(left / spread), 50: left, 90: round(left * spread)}
    row = {"status": "ok", "origin_cycle": age, "eol_cycle": age + left}
    for p, cycles in quantiles.items():
        row |= {f"rul_cycles_p{p}": cycles, f"eol_date_p{p}": TODAY + timedelta(days=cycles // 2)}
    return row | more


def stored(age, left, **more):
    quantiles = {"rul_days_p10": left / 1.3, "rul_days_p50": left, "rul_days_p90": left * 1.3}
    return {"status": "ok", "origin_days": age, "eol_days": age + left} | quantiles | more


def in_kwh(row, kwh_per_cycle):
    """The same cell, with its ages given in kWh as well."""
    if "origin_cycle" not in row:
        return row
    age = row["origin_cycle"]
    lives = {p: age + row[f"rul_cycles_p{p}"] if row["status"] == "ok" else row["eol_cycle"] for p in (10, 50, 90)}
    ages = {"age": age} | {f"life_p{p}": life for p, life in lives.items()}
    return row | {"life_unit": "kwh"} | {name: kwh_per_cycle * value for name, value in ages.items()}


def tables(rows):
    same = {"run_id": "r", "run_date": TODAY, "at_risk": False, "newly_at_risk": False}
    rows = [{"cell_id": f"c{n}"} | row for n, row in enumerate(rows)]
    status = CELL_STATUS.from_rows(same | {k: v for k, v in row.items() if k not in DECLARED} for row in rows)
    return status, pa.Table.from_pylist([{k: row.get(k) for k in ("cell_id", *DECLARED)} for row in rows])


def decided(rows, **life):
    return SimpleNamespace(**decide(*tables(rows), LifeSettings(**life)))


def band(row, name):
    return [row[f"{name}_p{p}"] for p in (10, 50, 90)]


def ended_around(life, count, scatter=0.05, **more):
    return [ended(round(life * (1 + scatter * step)), **more) for step in np.linspace(-1.6, 1.6, count)]


def row_of(table, group_name="all"):
    (row,) = [row for row in table.to_pylist() if row["group_name"] == group_name]
    return row


def verdict_on(rows, group_name="all"):
    """Against a target of 1,000 cycles."""
    return row_of(decided(rows, target_cycles=1000).qualification, group_name)


def pair_of(rows, group_by, **life):
    (pair,) = [row for row in decided(rows, **life).group_comparisons.to_pylist() if row["group_by"] == group_by]
    return pair
