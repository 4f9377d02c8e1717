"""Scores past forecasts against what the cells then did.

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
from fadecast.schemas.contract import PERCENTILES, Row

HORIZONS_CYCLES = (10, 30, 100, 300)
CHECKS_KEPT = 6
DRIFT_FACTOR = 1.5
SMALLEST_DRIFT_POINTS = 0.2
FEWEST_CELLS_FOR_DRIFT = 8

SCORED = """
    select *, 100 * (soh_p50 - soh_scored) as miss,
        origin_cycle = max(origin_cycle) over (partition by cell_id, horizon_cycles) as is_latest
    from checks where soh_scored is not null
"""
SCORES = f"""
    with per_cell as (
        select cell_id, horizon_cycles, avg(abs(miss)) as error, avg(miss) as bias,
            avg((soh_scored between soh_p10 and soh_p90)::int) as coverage,
            avg(100 * abs(soh_straight_line - soh_scored)) as line_error
        from ({SCORED}) group by all
    )
    select 'realised' as source, 'published' as method, 'all' as cohort, 'soh' as measure, horizon_cycles,
        count(*) as cells, avg(error) as error, avg(bias) as bias, avg(coverage) as coverage,
        1 - avg(error) / nullif(avg(line_error), 0) as skill
    from per_cell group by horizon_cycles order by horizon_cycles
"""
# Paired by cell: its latest check against its earlier ones.
DRIFT = f"""
    with per_cell as (
        select cell_id, horizon_cycles,
            avg(abs(miss)) filter (is_latest) as latest, avg(abs(miss)) filter (not is_latest) as earlier
        from ({SCORED}) group by all
    )
    select horizon_cycles, avg(latest), avg(earlier), count(*) from per_cell where earlier is not null
    group by horizon_cycles
    having count(*) >= {FEWEST_CELLS_FOR_DRIFT} and avg(latest) > {DRIFT_FACTOR} * avg(earlier)
        and avg(latest - earlier) > greatest({SMALLEST_DRIFT_POINTS}, 2 * stddev(latest - earlier) / sqrt(count(*)))
    order by horizon_cycles limit 1
"""


def updated_checks(forecaster: Forecaster, result: CellResult, earlier: Sequence[Row]) -> list[Row]:
    """One cell's checks after this run. Those that an earlier run of the same day opened are opened anew."""
    origin, checks = result.forecast.origin_cycle or 0, []
    for horizon in HORIZONS_CYCLES:
        kept = [c for c in earlier if c["horizon_cycles"] == horizon and c["run_date"] != forecaster.run_date]
        is_free = all(abs(check["origin_cycle"] - origin) >= horizon for check in kept)
        opened = _opened(forecaster, result, horizon) if is_free else []
        checks += sorted(kept, key=lambda check: check["origin_cycle"])[len(opened) - CHECKS_KEPT :] + opened
    return _scored(result, checks)


def realised_accuracy(checks: pa.Table) -> tuple[list[Row], str | None]:
    """Rows of `accuracy`, and a sentence if forecasts have clearly got worse."""
    with duckdb.connect(config={"threads": 1}) as database:  # One thread sums in one order.
        database.register("checks", checks.sort_by([(key, "ascending") for key in ("cell_id", "origin_cycle")]))
        rows, drift = database.sql(SCORES).to_arrow_table().to_pylist(), database.execute(DRIFT).fetchone()
    sentence = "Forecasts {} cycles ahead now miss by {:.2f} SOH points, up from {:.2f}, on the same {} cells."
    return rows, sentence.format(*drift) if drift else None


def _scored(result: CellResult, checks: list[Row]) -> list[Row]:
    """Scored afresh each night, so that a corrected file corrects the score."""
    outcome = result.cell.outcome
    if not checks or len(outcome.cycle) < MIN_READINGS:
        return []
    targets = [check["origin_cycle"] + check["horizon_cycles"] for check in checks]
    # A cell that died early must count as much as one that lived, so it is held at its threshold.
    beyond = outcome.threshold if known_life(outcome) else np.nan
    levels = np.maximum(np.interp(targets, outcome.cycle, centred_median(outcome.soh), right=beyond), outcome.threshold)
    readings = dict(zip(outcome.cycle.tolist(), outcome.soh.tolist(), strict=True))
    return [
        check | {"soh_measured": readings.get(target), "soh_scored": None if np.isnan(level) else float(level)}
        for check, target, level in zip(checks, targets, levels, strict=True)
    ]


def _opened(forecaster: Forecaster, result: CellResult, horizon: int) -> list[Row]:
    answer, history = result.forecast, result.cell.history
    # Past the expected end, forecast and outcome both sit at the threshold, which would score as a perfect hit.
    if not result.is_on_test or history.counts_days or horizon >= (answer.rul_cycles[1] or np.inf):
        return []
    straight = straight_line(OriginBatch.latest([history], forecaster.pools[CAPACITY]).origins).soh_at(
        np.array([horizon])
    )[0, 1, 0]
    band = [np.interp(answer.cycles[0] + horizon, answer.cycles, curve) for curve in answer.soh]
    values = dict(zip((f"soh_p{p}" for p in PERCENTILES), band, strict=True)) | {"soh_straight_line": straight}
    key = forecaster.key(result) | {"origin_cycle": answer.origin_cycle, "horizon_cycles": horizon}
    return [key | {name: max(float(soh), history.threshold) for name, soh in values.items()}]
