"""Scores past forecasts against what the cells then did.

A *check* is a row of `forecast_checks`: a cell's forecast SOH at one horizon, kept to be compared with the outcome.
A cell's checks of one horizon never overlap, and only the last few are kept, so a night's work does not grow with the
history. They are scored against all that the lake holds, so those of a backfill are scored at once.
"""

from collections.abc import Sequence

import duckdb
import numpy as np
import pyarrow as pa

from fadecast.jobs.fade.criteria import CAPACITY
from fadecast.jobs.fade.forecaster import Forecaster
from fadecast.jobs.fade.status import CellResult
from fadecast.lstm.fade.backtest import straight_line
from fadecast.lstm.fade.batch import OriginBatch
from fadecast.lstm.fade.cleaning import MIN_READINGS, centred_median
from fadecast.lstm.fade.life import known_life
from fadecast.lstm.fade.targets import P50
from fadecast.schemas.contract import PERCENTILES, Row

HORIZONS_CYCLES = (10, 30, 100, 300)
# For each cell and horizon.
CHECKS_KEPT = 6
# Drift is reported if the latest errors are this many times the earlier ones, and exceed them by this many points of
# SOH and this many standard errors.
DRIFT_FACTOR = 1.5
MIN_DRIFT_POINTS = 0.2
DRIFT_STANDARD_ERRORS = 2
MIN_CELLS_FOR_DRIFT = 8

SCORED_CHECKS_SQL = """
    select *, 100 * (soh_p50 - soh_scored) as miss,
        origin_cycle = max(origin_cycle) over (partition by cell_id, horizon_cycles) as is_latest
    from checks where soh_scored is not null
"""
ACCURACY_SQL = f"""
    with per_cell as (
        select cell_id, horizon_cycles, avg(abs(miss)) as error, avg(miss) as bias,
            avg((soh_scored between soh_p10 and soh_p90)::int) as coverage,
            avg(100 * abs(soh_straight_line - soh_scored)) as line_error
        from ({SCORED_CHECKS_SQL}) group by all
    )
    select 'realised' as source, 'published' as method, 'all' as cohort, 'soh' as measure, horizon_cycles,
        count(*) as cells, avg(error) as error, avg(bias) as bias, avg(coverage) as coverage,
        1 - avg(error) / nullif(avg(line_error), 0) as skill
    from per_cell group by horizon_cycles order by horizon_cycles
"""
# Paired by cell: its latest check against its earlier ones.
DRIFT_SQL = f"""
    with per_cell as (
        select cell_id, horizon_cycles,
            avg(abs(miss)) filter (is_latest) as latest, avg(abs(miss)) filter (not is_latest) as earlier
        from ({SCORED_CHECKS_SQL}) group by all
    )
    select horizon_cycles, avg(latest), avg(earlier), count(*) from per_cell where earlier is not null
    group by horizon_cycles
    having count(*) >= {MIN_CELLS_FOR_DRIFT} and avg(latest) > {DRIFT_FACTOR} * avg(earlier)
        and avg(latest - earlier)
            > greatest({MIN_DRIFT_POINTS}, {DRIFT_STANDARD_ERRORS} * stddev(latest - earlier) / sqrt(count(*)))
    order by horizon_cycles limit 1
"""


def updated_checks(forecaster: Forecaster, result: CellResult, earlier: Sequence[Row]) -> list[Row]:
    """Return one cell's past SOH forecasts that are kept for scoring, as its rows of `forecast_checks`.

    They are the latest of its `earlier` rows, plus tonight's forecast at each horizon where it overlaps none of those.
    Each gets the actual SOH once that is known. Rows from an earlier run of the same day are made again.
    """
    origin = result.forecast.origin_cycle or 0
    from_other_days = [check for check in earlier if check["run_date"] != forecaster.run_date]
    checks = []
    for horizon in HORIZONS_CYCLES:
        of_horizon = [check for check in from_other_days if check["horizon_cycles"] == horizon]
        of_horizon.sort(key=lambda check: check["origin_cycle"])
        would_overlap = any(abs(check["origin_cycle"] - origin) < horizon for check in of_horizon)
        if not would_overlap and (new_check := _new_check(forecaster, result, horizon)):
            of_horizon.append(new_check)
        checks += of_horizon[-CHECKS_KEPT:]
    return _score_checks(result, checks)


def realised_accuracy(checks: pa.Table) -> tuple[list[Row], str | None]:
    """Return the errors of past forecasts as rows of `accuracy`, and a warning sentence if they have clearly grown."""
    with duckdb.connect(config={"threads": 1}) as database:  # One thread sums in one order.
        database.register("checks", checks.sort_by([(key, "ascending") for key in ("cell_id", "origin_cycle")]))
        rows = database.sql(ACCURACY_SQL).to_arrow_table().to_pylist()
        drift = database.execute(DRIFT_SQL).fetchone()
    if drift is None:
        return rows, None
    horizon, latest_error, earlier_error, cell_count = drift
    return rows, (
        f"Forecasts {horizon} cycles ahead now miss by {latest_error:.2f} SOH points, up from {earlier_error:.2f}, "
        f"on the same {cell_count} cells."
    )


def _score_checks(result: CellResult, checks: list[Row]) -> list[Row]:
    """Return these rows of `forecast_checks` with the actual SOH at each forecast's horizon, where that is known.

    It is filled in again each night, so that a corrected file corrects the score. A cell that now has too few readings
    loses its rows.
    """
    outcome = result.cell.outcome
    if not checks or len(outcome.cycle) < MIN_READINGS:
        return []
    due_cycles = [check["origin_cycle"] + check["horizon_cycles"] for check in checks]
    # A cell that died early must count as much as one that lived, so it is held at its threshold.
    beyond = outcome.threshold if known_life(outcome) else np.nan
    levels = np.interp(due_cycles, outcome.cycle, centred_median(outcome.soh), right=beyond)
    levels = np.maximum(levels, outcome.threshold)
    readings = dict(zip(outcome.cycle.tolist(), outcome.soh.tolist(), strict=True))
    return [
        check | {"soh_measured": readings.get(cycle), "soh_scored": None if np.isnan(level) else float(level)}
        for check, cycle, level in zip(checks, due_cycles, levels, strict=True)
    ]


def _new_check(forecaster: Forecaster, result: CellResult, horizon: int) -> Row | None:
    """Return a row of `forecast_checks` with tonight's forecast of SOH `horizon` cycles ahead, to be scored later.

    It also holds a straight line's forecast, as a baseline. The result is None for a cell that is off test, counted in
    days, or expected to end within the horizon.
    """
    forecast = result.forecast
    history = result.cell.history
    # Past the expected end, forecast and outcome both sit at the threshold, which would score as a perfect hit.
    if not result.is_on_test or history.counts_days or horizon >= (forecast.rul_cycles[P50] or np.inf):
        return None
    soh = {
        f"soh_p{percentile}": np.interp(forecast.cycles[0] + horizon, forecast.cycles, curve)
        for percentile, curve in zip(PERCENTILES, forecast.soh, strict=True)
    }
    line = straight_line(OriginBatch.latest([history], forecaster.pools[CAPACITY]).origins)
    soh["soh_straight_line"] = line.soh_at(np.array([horizon]))[0, P50, 0]
    key = forecaster.key_columns(result) | {"origin_cycle": forecast.origin_cycle, "horizon_cycles": horizon}
    return key | {name: max(float(value), history.threshold) for name, value in soh.items()}
