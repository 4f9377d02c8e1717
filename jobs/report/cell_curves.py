"""The curves of each cell, thinned so that ten thousand cells fit in one page."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fadecast.jobs.decisions.bands import round_significant
from fadecast.jobs.report.cell_rows import STATUSES
from fadecast.jobs.report.report_source import ReportSource
from fadecast.schemas.ages import AGES
from fadecast.schemas.contract import Row

Curve = dict[str, list[float | None]]
"""Columns of equal length, of which `x` is one."""

# A page holds about this many readings in all. Each cell gets an equal share, within the limits below.
POINTS_IN_A_PAGE = 400_000
MIN_POINTS = 24
MAX_POINTS = 400
# Forecasts are smooth, so each needs only one point for this many readings.
READINGS_PER_FORECAST_POINT = 3
READINGS_PER_EARLIER_FORECAST_POINT = 6
# Only this many cells get their voltage curves and state forecast, which take far more room than their fade.
MAX_CELLS_IN_DETAIL = 300
VOLTAGE_CURVES_PER_CELL = 5
STATE_POINTS = 60
# Voltage curves keep this many significant digits, and not decimals, since a coin cell's values are tiny.
VOLTAGE_CURVE_DIGITS = 4
LINE_COLUMNS = ("x", "y")
BAND_COLUMNS = ("x", "low", "y", "high")
# What can end a life besides capacity, with its column of `cycles`.
LIMITED_MEASURES = {"energy": "discharge_energy_wh", "resistance": "resistance_ohm"}

# About $points evenly spaced rows of each cell, as lists. The last row stays, and so does any that is marked `kept`.
THINNED = """
    select cell_id, {lists} from (
        select * from ({rows}) window cell as (partition by cell_id)
        qualify (row_number() over (cell order by x) - 1) % ceil(count(*) over cell / $points) = 0
            or x = max(x) over cell or kept
    ) group by cell_id
"""
# In the queries below, `y` is also the alias of `cycles`, `c` that of `cells`, and `s` that of the run's statuses.
# A reading's age in its cell's `life_unit`, by the rule of `age_column`.
READING_AGE = f"""
    case when s.age is null or s.age = coalesce(s.origin_days, s.origin_cycle) then coalesce(y.elapsed_days, y.cycle)
    {" ".join(f"when s.life_unit = '{unit}' then y.{age.column}" for unit, age in AGES.items())} end
"""
READINGS = f"""
    select y.cell_id, {READING_AGE} as x, {{value}} as y, false as kept
    from cycles y inner join cells c using (cell_id) inner join cell_status_history s using (cell_id)
    where s.run_id = $run_id and x is not null and {{value}} > 0 and {{condition}}
        and (s.status = 'held_back' or coalesce(y.elapsed_days, y.cycle) <= coalesce(s.origin_days + 1, s.origin_cycle))
"""
MEASURED = READINGS.format(
    value="y.discharge_capacity_ah / nullif(c.nominal_capacity_ah, 0)", condition="y.kind = c.soh_basis"
)
# A forecast runs far past end of life. It is drawn until its P90 gets there, or for twice its median life if that is
# sooner, and the points at which its three curves meet the threshold are kept. One in another unit is left out.
FORECAST = f"""
    with lives as (
        select run_id, cell_id, unit, count + coalesce(rul_days_p10, rul_cycles_p10) as early,
            count + coalesce(rul_days_p50, rul_cycles_p50) as middle,
            count + coalesce(rul_days_p90, rul_cycles_p90) as late
        from ({STATUSES})
    )
    select cell_id, coalesce(age, elapsed_days, cycle) as x,
        {{measure}}_p10 as low, {{measure}}_p50 as y, {{measure}}_p90 as high,
        coalesce(elapsed_days, cycle) in (early, middle, late) as kept
    from forecast_history inner join lives using (run_id, cell_id)
    semi join (from lives where run_id = $run_id) shown using (cell_id, unit)
    where run_id = $forecast_run_id and y is not null
        and coalesce(elapsed_days, cycle) <= least(late, 2 * middle, 'infinity'::double)
"""
STATE = """
    select cell_id, seconds_ahead / 60 as x, {measure}_p10 as low, {measure}_p50 as y, {measure}_p90 as high,
        false as kept
    from state_forecast where {measure}_p50 is not null and list_contains($cell_ids, cell_id)
"""
STATE_NOTES = """
    select cell_id, any_value("load") as "load", any_value(origin_time) as origin_time, min(caution) as caution,
        any_value(cutoff_volt) as cutoff_volt, any_value(cutoff_seconds_p50) / 60 as cutoff_minutes
    from state_forecast where list_contains($cell_ids, cell_id) group by cell_id
"""
# Of each cell's cycles in `candidates`, a few that are evenly spread from its first to its last.
SPREAD_OVER_LIFE = """
    select cell_id, min(cycle) as cycle from (
        select cell_id, cycle, percent_rank() over (partition by cell_id order by cycle) as share_of_life
        from candidates inner join cell_status_history s using (cell_id)
        where s.run_id = $run_id and list_contains($cell_ids, cell_id)
            and (s.origin_days is not null or cycle <= coalesce(s.origin_cycle, cycle))
    ) group by cell_id, floor(share_of_life * ($curves - 1))
"""
DISCHARGES = f"""
    with candidates as (
        select cell_id, cycle from discharge_curves inner join cycles using (cell_id, cycle)
        inner join cells using (cell_id) where kind = soh_basis
    )
    select * from discharge_curves semi join ({SPREAD_OVER_LIFE}) using (cell_id, cycle) order by cycle
"""
INCREMENTAL = f"""
    with candidates as (select distinct cell_id, cycle from incremental_capacity)
    select cell_id, cycle, list(voltage_v order by voltage_v) as x, list(dq_dv_ah_per_v order by voltage_v) as y
    from incremental_capacity semi join ({SPREAD_OVER_LIFE}) using (cell_id, cycle)
    group by cell_id, cycle order by cycle
"""


def cell_curves(source: ReportSource, cell_ids: Sequence[str], detailed_ids: Sequence[str]) -> list[str]:
    """Return each cell's curves as JSON text, which the browser parses only when it draws that cell.

    Only the cells in `detailed_ids` get the curves of voltage, temperature, energy and resistance.
    """
    points = int(np.clip(POINTS_IN_A_PAGE / max(len(cell_ids), 1), MIN_POINTS, MAX_POINTS))
    parts: dict[str, dict[str, Any]] = {
        "measured": _thinned_curves(source, MEASURED, LINE_COLUMNS, points),
        "forecast": _forecast_curves(source, "soh", points // READINGS_PER_FORECAST_POINT),
        "earlier": _earlier_forecasts(source, points // READINGS_PER_EARLIER_FORECAST_POINT),
        "discharges": _discharge_curves(source, detailed_ids),
        "incremental": _incremental_capacity(source, detailed_ids),
    }
    for name in LIMITED_MEASURES:
        readings, forecasts = _limited_measure_curves(source, name, detailed_ids, points)
        parts[f"measured_{name}"] = readings
        parts[f"forecast_{name}"] = forecasts
    if not source.is_past:
        parts["state"] = {row["cell_id"]: row for row in source.rows(STATE_NOTES, cell_ids=detailed_ids)}
        for measure in ("voltage_volt", "temperature_celsius"):
            sql = STATE.format(measure=measure)
            parts[measure] = _thinned_curves(source, sql, BAND_COLUMNS, STATE_POINTS, cell_ids=detailed_ids)
    texts = []
    for cell_id in cell_ids:
        curves = {name: curve_by_cell[cell_id] for name, curve_by_cell in parts.items() if cell_id in curve_by_cell}
        texts.append(json.dumps(curves, separators=(",", ":"), default=str))
    return texts


def _thinned_curves(
    source: ReportSource, sql: str, columns: Sequence[str], points: int, **parameters: object
) -> dict[str, Curve]:
    """Run a query of curves, and return its `columns` by cell id, thinned to about this many `points`.

    The query must also give `cell_id`, and `kept` for rows that must not be thinned out.
    """
    lists = ", ".join(f"list({_rounding_sql(name)} order by x) as {name}" for name in columns)
    rows = source.rows(THINNED.format(lists=lists, rows=sql), points=points, **parameters)
    return {row.pop("cell_id"): row for row in rows}


def _rounding_sql(column: str) -> str:
    """Return SQL that rounds a column to four decimals, or to eight where it is as small as a coin cell's energy."""
    return f"if(abs({column}) < 0.1, round({column}, 8), round({column}, 4))"


def _forecast_curves(source: ReportSource, measure: str, points: int) -> dict[str, Curve]:
    """Return by cell id the median and band of the run's forecast of one measure, such as `soh`."""
    sql = FORECAST.format(measure=measure)
    return _thinned_curves(source, sql, BAND_COLUMNS, points, forecast_run_id=source.run_id)


def _limited_measure_curves(
    source: ReportSource, name: str, cell_ids: Sequence[str], points: int
) -> tuple[dict[str, Curve], dict[str, Curve]]:
    """Return by cell id the readings, and the forecasts, of the measure `name`: "energy" or "resistance".

    Only those of `cell_ids` whose end of life includes a limit on that measure are given.
    """
    column = LIMITED_MEASURES[name]
    has_limit = f"contains(s.threshold, '{name}') and list_contains($cell_ids, cell_id)"
    # Some labs measure it only at check-ups. Where the cycles that give SOH have it, the two kinds are not mixed.
    of_one_kind = "qualify y.kind = c.soh_basis or not bool_or(y.kind = c.soh_basis) over (partition by cell_id)"
    sql = READINGS.format(value=f"y.{column}", condition=has_limit) + of_one_kind
    readings = _thinned_curves(source, sql, LINE_COLUMNS, points, cell_ids=cell_ids)
    forecasts = _forecast_curves(source, column, points // READINGS_PER_FORECAST_POINT) if readings else {}
    return readings, {cell_id: curve for cell_id, curve in forecasts.items() if cell_id in readings}


def _earlier_forecasts(source: ReportSource, points: int) -> dict[str, list[Row]]:
    """Return by cell id the median SOH forecast of each of the earlier runs, with its `date`."""
    curves = defaultdict(list)
    sql = FORECAST.format(measure="soh")
    for run in source.earlier_runs:
        for cell_id, curve in _thinned_curves(source, sql, LINE_COLUMNS, points, forecast_run_id=run["run_id"]).items():
            curves[cell_id].append({"date": run["run_date"], **curve})
    return curves


def _discharge_curves(source: ReportSource, cell_ids: Sequence[str]) -> dict[str, list[Row]]:
    """Return by cell id a few curves of voltage against capacity, spread over the cell's life."""
    curves = defaultdict(list)
    for row in source.rows(DISCHARGES, cell_ids=cell_ids, curves=VOLTAGE_CURVES_PER_CELL):
        capacity_ah = np.array(row["capacity_ah"] or [], dtype=np.float64)
        voltage_v = np.linspace(row["voltage_high_v"], row["voltage_low_v"], len(capacity_ah))
        curves[row["cell_id"]].append(_cycle_curve(row["cycle"], capacity_ah, voltage_v))
    return curves


def _incremental_capacity(source: ReportSource, cell_ids: Sequence[str]) -> dict[str, list[Row]]:
    """Return by cell id a few curves of dQ/dV against voltage, spread over the cell's life."""
    curves = defaultdict(list)
    for row in source.rows(INCREMENTAL, cell_ids=cell_ids, curves=VOLTAGE_CURVES_PER_CELL):
        curves[row["cell_id"]].append(_cycle_curve(row["cycle"], row["x"], row["y"]))
    return curves


def _cycle_curve(cycle: int, x: ArrayLike, y: ArrayLike) -> Row:
    """Return one cycle's curve for the page, rounded and without the points that are not finite."""
    points = np.array([x, y], dtype=np.float64)
    finite_x, finite_y = points[:, np.isfinite(points).all(axis=0)].tolist()
    return {
        "cycle": cycle,
        "x": [round_significant(value, VOLTAGE_CURVE_DIGITS) for value in finite_x],
        "y": [round_significant(value, VOLTAGE_CURVE_DIGITS) for value in finite_y],
    }
