"""Scores past forecasts against what the cells then did.

A cell has one open check per horizon. Once it gets there the check is scored and the next one opens, so that checks
never overlap, and a night's work does not grow with the history.
"""

from collections.abc import Sequence
from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa

from jobs.fade.outlook import Outlook
from jobs.fade.status import Verdict
from jobs.lake.snapshot import Row
from lstm.fade.calibration import Calibration
from lstm.fade.forecast import CellForecast, forecast
from lstm.fade.targets import Record
from schemas.tables.forecasts import PERCENTILES

HORIZONS_CYCLES = (10, 30, 100, 300)
CHECKS_KEPT = 6
DRIFT_FACTOR = 1.5
SMALLEST_DRIFT_POINTS = 0.2
FEWEST_CELLS_FOR_DRIFT = 8

SCORED = """
    select *, 100 * (soh_p50 - soh_measured) as miss,
        origin_cycle = max(origin_cycle) over (partition by cell_id, horizon_cycles) as is_latest
    from checks where soh_measured is not null
"""
SCORES = f"""
    with per_cell as (
        select cell_id, horizon_cycles, avg(abs(miss)) as error, avg(miss) as bias,
            avg((soh_measured between soh_p10 and soh_p90)::int) as coverage,
            avg(100 * abs(soh_straight_line - soh_measured)) as line_error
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


def updated_checks(outlook: Outlook, verdict: Verdict, earlier: Sequence[Row]) -> list[Row]:
    """One cell's checks after this run. Those that an earlier try of the same run opened are opened anew."""
    checks = _scored(verdict, [check for check in earlier if check["run_id"] != outlook.run_id])
    origin = verdict.forecast.origin_cycle or 0
    waiting = {c["horizon_cycles"] for c in checks if c["origin_cycle"] + c["horizon_cycles"] > origin}
    checks += _opened(outlook, verdict, [horizon for horizon in HORIZONS_CYCLES if horizon not in waiting])
    checks.sort(key=lambda check: check["origin_cycle"])
    return [c for h in HORIZONS_CYCLES for c in [c for c in checks if c["horizon_cycles"] == h][-CHECKS_KEPT:]]


def realised_accuracy(checks: pa.Table) -> tuple[list[Row], str | None]:
    """Rows of `accuracy`, and a sentence if forecasts have clearly got worse."""
    with duckdb.connect(config={"threads": 1}) as database:  # One thread sums in one order.
        database.register("checks", checks.sort_by([(key, "ascending") for key in ("cell_id", "origin_cycle")]))
        rows, drift = database.sql(SCORES).to_arrow_table().to_pylist(), database.execute(DRIFT).fetchone()
    sentence = "Forecasts {} cycles ahead now miss by {:.2f} SOH points, up from {:.2f}, on the same {} cells."
    return rows, sentence.format(*drift) if drift else None


def _scored(verdict: Verdict, checks: list[Row]) -> list[Row]:
    """Scored afresh each night, so that a corrected file corrects the score."""
    if not checks or verdict.forecast.status in ("too_little_history", "below_threshold_from_start"):
        return []
    targets = np.array([check["origin_cycle"] + check["horizon_cycles"] for check in checks], dtype=np.float64)
    measured = Record(verdict.cell.history).true_soh(targets)
    return [
        check | {"soh_measured": None if np.isnan(soh) else float(soh)}
        for check, soh in zip(checks, measured, strict=True)
    ]


def _opened(outlook: Outlook, verdict: Verdict, horizons: list[int]) -> list[Row]:
    answer, history = verdict.forecast, verdict.cell.history
    # Past the expected end, forecast and outcome both sit at the threshold, which would score as a perfect hit.
    horizons = [horizon for horizon in horizons if horizon < (answer.rul_cycles[1] or np.inf)]
    if not (horizons and outlook.model and verdict.is_cycling):
        return []
    line = forecast(replace(outlook.model, baseline="recent_line", calibration=Calibration()), [history])[0]
    return [
        outlook.key(verdict)
        | {"origin_cycle": answer.origin_cycle, "horizon_cycles": horizon}
        | {f"soh_p{p}": _soh_after(answer, quantile, horizon) for quantile, p in enumerate(PERCENTILES)}
        | {"soh_straight_line": _soh_after(line, 1, horizon)}
        for horizon in horizons
    ]


def _soh_after(answer: CellForecast, quantile: int, cycles: int) -> float:
    return float(np.interp(answer.cycles[0] + cycles, answer.cycles, answer.soh[quantile]))
