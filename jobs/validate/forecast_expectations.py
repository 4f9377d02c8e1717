"""The built-in expectations of new forecasts. They use only Arrow, so a quiet night imports nothing slow."""

import math
from collections import Counter
from itertools import combinations

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.validate.results import ExpectationResult, Outcome, some_of
from fadecast.schemas.contract import PERCENTILES, Row, Table
from fadecast.schemas.settings.gate import GateSettings
from fadecast.schemas.tables.forecasts import FORECAST, STATUSES

FIX_MODEL = "See `fadecast models show`; `fadecast models promote` brings an earlier model back. Then forecast again."
# A forecast may rightly jump if its cell, or the whole lab, has aged by more than this share since the last night,
MUCH_AGEING_SHARE = 0.25
# or if the cell's SOH has moved by this much.
MUCH_SOH_CHANGE = 0.02
# `no_lurch` is broken if more than this share of the lives have jumped.
MAX_JUMPED_SHARE = 0.5


def judge_statuses(statuses: list[Row], cell_ids: list[str]) -> ExpectationResult:
    """Judge `one_status_each`, which fails unless each of these cells has exactly one valid row in `statuses`."""
    counts = Counter(row["cell_id"] for row in statuses if row["status"] in STATUSES)
    wrong = [cell_id for cell_id in cell_ids if counts[cell_id] != 1]
    detail = f"Without one: {some_of(wrong)}." if wrong else None
    outcome: Outcome = "failed" if wrong else "passed"
    return ExpectationResult(
        "one_status_each", "Every cell has one status", outcome, detail, "Forecast again.", len(wrong)
    )


def judge_quantiles(table: Table, rows: pa.Table) -> ExpectationResult | None:
    """Judge whether the quantiles in a table's rows are finite and in order. Return None if it has no quantiles.

    A null passes, since it lies beyond the curve or is unknown. Only in the SOH forecast is a null a fault.
    """
    stems = [name.removesuffix("_p50") for name in rows.column_names if name.endswith("_p50")]
    if not stems:
        return None
    is_unsound = pc.scalar(False)
    for stem in stems:
        names = (f"{stem}_p{percentile}" for percentile in PERCENTILES)
        columns = [name for name in names if name in rows.column_names]
        for lower, higher in combinations(columns, 2):
            is_unsound |= pc.field(lower) > pc.field(higher)
        for name in columns:
            if pa.types.is_floating(rows.schema.field(name).type):
                is_unsound |= ~pc.is_finite(pc.field(name))
            if table is FORECAST and stem == "soh":
                is_unsound |= pc.field(name).is_null()
    unsound = rows.filter(is_unsound)
    name = f"{table.name}_quantiles"
    expectation = f"The quantiles in `{table.name}` are finite and in order"
    if not unsound.num_rows:
        return ExpectationResult(name, expectation, "passed", observed=0)
    detail = f"It is untrue in {unsound.num_rows:,} of {rows.num_rows:,} rows"
    if "cell_id" not in rows.column_names:  # A summary of groups is not worth every cell's forecast.
        return ExpectationResult(name, expectation, "warned", f"{detail}.", FIX_MODEL, unsound.num_rows)
    cells = frozenset(unsound["cell_id"].to_pylist())
    return ExpectationResult(
        name, expectation, "failed", f"{detail}, for {some_of(cells)}.", FIX_MODEL, len(unsound), cells
    )


def judge_life_changes(statuses: list[Row], last_statuses: list[Row], gate: GateSettings) -> ExpectationResult | None:
    """Judge `no_lurch`, which fails if most forecast lives have jumped although their cells have changed little.

    It only warns if the total age of all cells has changed by over `MUCH_AGEING_SHARE`, since the model then has much
    new data. The rows are tonight's and the last night's `cell_status`. A cell counts only if it is in both, has not
    failed, and last night had a median end of life still ahead of it. The result is None if no cell counts.
    """
    now = {row["cell_id"]: row for row in statuses}
    last = {row["cell_id"]: row for row in last_statuses}
    not_failed = {cell for cell, row in now.items() if row["ends_by"] != "failure"}
    compared = [cell for cell in last.keys() & not_failed if _has_median_life_ahead(last[cell])]
    if not compared:
        return None
    steady = (cell for cell in compared if _has_changed_little(now[cell], last[cell]))
    jumped = [cell for cell in steady if _has_life_jumped(now[cell], last[cell], gate)]
    share = len(jumped) / len(compared)
    outcome: Outcome = "passed"
    if share > MAX_JUMPED_SHARE:
        lab_age = sum(map(_age, statuses))
        lab_age_before = sum(map(_age, last_statuses))
        outcome = "failed" if math.isclose(lab_age, lab_age_before, rel_tol=MUCH_AGEING_SHARE) else "warned"
    expectation = f"On little new data, most lives stay in their last band or move by under {gate.max_life_change:.0%}"
    names = f": {some_of(jumped)}" if jumped else ""
    detail = f"{len(jumped):,} of {len(compared):,} have moved further{names}."
    return ExpectationResult("no_lurch", expectation, outcome, detail, FIX_MODEL, share)


def _has_median_life_ahead(row: Row) -> bool:
    """Return whether a row of `cell_status` forecasts an end of life that the cell has not yet reached."""
    return row["status"] != "past_end_of_life" and _remaining_life(row, 50) < math.inf


def _has_changed_little(now: Row, last: Row) -> bool:
    """Return whether a cell's end-of-life threshold, SOH and age are all much as on the last night."""
    # Where another limit than capacity ends a life, its `eol_soh` is itself a forecast.
    is_forecast_soh = now["ends_by"] != "capacity" and now["threshold"] == last["threshold"]
    return (
        (is_forecast_soh or math.isclose(now["eol_soh"] or 0, last["eol_soh"] or 0, abs_tol=1e-6))
        and math.isclose(now["soh"] or 0, last["soh"] or 0, abs_tol=MUCH_SOH_CHANGE)
        and math.isclose(_age(now), _age(last), rel_tol=MUCH_AGEING_SHARE)
    )


def _has_life_jumped(now: Row, last: Row, gate: GateSettings) -> bool:
    """Return whether a cell's median life has left last night's P10 to P90 band, and has also moved far.

    Far is by more than the share `gate.max_life_change` of last night's median. Life is counted from the test's start.
    """
    low, median, high = (_age(last) + _remaining_life(last, percentile) for percentile in PERCENTILES)
    remaining = 0 if now["status"] == "past_end_of_life" else _remaining_life(now, 50)
    tonight = _age(now) + remaining
    return not low <= tonight <= high and abs(tonight - median) > gate.max_life_change * median


def _age(row: Row) -> float:
    """Return a cell's age when its row of `cell_status` was forecast: in days if it counts days, else in cycles."""
    return float(row["origin_days"] or row["origin_cycle"] or 0)


def _remaining_life(row: Row, percentile: int) -> float:
    """Return this percentile of a cell's remaining life, in its unit of age, or infinity if it is not forecast."""
    lives = (row[f"rul_cycles_p{percentile}"], row[f"rul_days_p{percentile}"])
    return next((float(life) for life in lives if life is not None), math.inf)
