"""Views of single cells and runs for analysts, in SQL that runs on both DuckDB and PostgreSQL."""

from fadecast.schemas.contract import PERCENTILES, Column, View, selected_from
from fadecast.schemas.tables.forecasts import CELL_STATUS
from fadecast.schemas.tables.ingest import CELLS, CYCLES

HORIZONS = (10, 30, 100, 300, 1000)
# A day, and some slack for a night that takes longer than the one before.
NIGHT_OVERDUE_HOURS = 26
IS_READING = "y.kind = c.soh_basis and y.discharge_capacity_ah > 0 and c.reuse_reason is null"

CYCLE_SOH = View(
    "cycle_soh",
    "One row per cell and cycle, with its measured state of health.",
    (
        *selected_from(CYCLES, "y", "cell_id", "cycle", "kind", "end_time", "elapsed_days", "discharge_capacity_ah"),
        (
            f"case when {IS_READING} then y.discharge_capacity_ah / nullif(c.nominal_capacity_ah, 0) end",
            Column("soh", "real", "Capacity as a fraction of nominal. Null unless `kind` is the cell's `soh_basis`."),
        ),
    ),
    "from cycles y inner join cells c on c.cell_id = y.cell_id",
    key=("cell_id", "cycle"),
)

STATUS_COLUMNS = ("status", "soh", "life_unit", "eol_cycle", "eol_days", "eol_date_p50", "at_risk", "advice")
CELL_OVERVIEW = View(
    "cell_overview",
    "One row per cell: its newest result, and its labels, conditions, cycler and channel.",
    (
        *selected_from(CELLS, "c", "cell_id"),
        *selected_from(CELL_STATUS, "s", *STATUS_COLUMNS),
        # Last, since PostgreSQL lets a view gain columns only at its end.
        *selected_from(CELLS, "c", *(name for name in CELLS.schema.names if name not in ("cell_id", "cycles_hash"))),
    ),
    "from cells c left join cell_status s on s.cell_id = c.cell_id",
    key=("cell_id",),
)

# For each whole age (`due`) of a cell, the first reading at or after it. This allows a join on equal ages, whose cost
# is linear.
NEXT_READING = f"""
    select cell_id, ages.due, age, soh from (
        select cell_id, age, soh, lag(age, 1, age - 1) over (partition by cell_id order by age, cycle) as age_before
        from (
            select cell_id, cycle, soh, coalesce(cast(round(elapsed_days) as bigint), cycle) as age
            from ({CYCLE_SOH.sql}) cycle_soh where soh is not null
        ) readings
    ) spans
    cross join lateral generate_series(greatest(age_before + 1, age - {max(HORIZONS)}), age) as ages(due)
"""
# Each point of a forecast curve together with the next point. The curve is a straight line between them.
SEGMENTS = f"""
    select run_id, cell_id, cycle, lead(cycle) over curve as next_cycle,
        {", ".join(f"soh_p{p}, lead(soh_p{p}) over curve as next_p{p}" for p in PERCENTILES)}
    from forecast_history window curve as (partition by run_id, cell_id order by cycle)
"""
ORIGIN = "coalesce(cast(round(s.origin_days) as bigint), s.origin_cycle)"


def _forecast_at_reading(percentile: int) -> str:
    """Return SQL that interpolates one percentile of the SOH forecast at the age of a later measurement.

    The query must have `SEGMENTS`, the forecast's straight pieces, under the alias `f`, and `NEXT_READING`, the
    measurement, under the alias `r`.
    """
    slope = f"(f.next_p{percentile} - f.soh_p{percentile}) / (f.next_cycle - f.cycle)"
    return f"(f.soh_p{percentile} + coalesce({slope}, 0) * (r.age - f.cycle))"


FORECAST_VS_ACTUAL = View(
    "forecast_vs_actual",
    "Forecasts compared with later measurements: one row per run, cell and horizon that the cell has reached since.",
    (
        *selected_from(CELL_STATUS, "s", "run_id", "run_date", "model_version", "cell_id"),
        (
            "case when s.origin_days is null then 'cycles' else 'days' end",
            Column("life_unit", "text", "`cycles`, or `days` for a cell counted in days, whatever `life.unit` is."),
        ),
        ("h.horizon", Column("horizon", "integer", f"How far ahead, in `life_unit`: one of {HORIZONS}.")),
        (ORIGIN, Column("origin", "integer", "The cell's age when the forecast was made, in `life_unit`.")),
        (
            "r.age",
            Column(
                "age",
                "integer",
                "The age at the first reading at or past the horizon, if it is within twice the horizon.",
            ),
        ),
        ("r.soh", Column("soh_measured", "real", "The SOH of that reading, unsmoothed.")),
        *(
            (_forecast_at_reading(p), Column(f"soh_p{p}", "real", f"The SOH forecast for that age, {p}th percentile."))
            for p in PERCENTILES
        ),
        (
            f"100 * ({_forecast_at_reading(50)} - r.soh)",
            Column(
                "error_points",
                "real",
                "Median forecast minus measured SOH. Positive means too optimistic.",
                "SOH points",
            ),
        ),
        (
            f"r.soh between {_forecast_at_reading(10)} and {_forecast_at_reading(90)}",
            Column("is_within_band", "boolean", "Whether the reading lies between P10 and P90."),
        ),
    ),
    f"""
    from cell_status_history s
    cross join (values {", ".join(f"({horizon})" for horizon in HORIZONS)}) as h(horizon)
    inner join ({NEXT_READING}) r
        on r.cell_id = s.cell_id and r.due = {ORIGIN} + h.horizon and r.age < r.due + h.horizon
    inner join ({SEGMENTS}) f
        on f.run_id = s.run_id and f.cell_id = s.cell_id
        and r.age >= f.cycle and r.age < coalesce(f.next_cycle, f.cycle + 1)
    """,
    key=("run_id", "cell_id", "horizon"),
)

HOURS_OLD = "cast((extract(epoch from now()) - extract(epoch from d.forecast_at)) / 3600 as double precision)"
FAILED_SINCE = "state = 'failed' and (d.forecast_at is null or updated_at > d.forecast_at)"
FRESHNESS = View(
    "freshness",
    "One row: the age of the forecasts at query time, and the outcome of the runs since.",
    (
        ("d.run_id", Column("run_id", "text", "The run that the tables show. Null before the first.")),
        ("d.run_date", Column("run_date", "date", "That run's date.")),
        (HOURS_OLD, Column("hours_old", "real", "Time since its forecasts were made.", "h")),
        (
            f"coalesce({HOURS_OLD} > {NIGHT_OVERDUE_HOURS}, true)",
            Column(
                "is_stale", "boolean", f"Whether `hours_old` is over {NIGHT_OVERDUE_HOURS}, or there are no forecasts."
            ),
        ),
        (
            "(select max(last_data_at) from cell_status)",
            Column("last_data_at", "timestamp", "When the newest cycle that the forecasts used ended.", "UTC"),
        ),
        (
            "(select count(*) from files where status = 'refused')",
            Column("refused_files", "integer", "Files of the inbox that were refused."),
        ),
        (
            "(select count(*) from cell_status where status = 'stale')",
            Column("stale_cells", "integer", "Cells whose data had stopped arriving."),
        ),
        (
            f"(select count(*) from runs where {FAILED_SINCE})",
            Column("failed_runs", "integer", "Runs that have failed since those forecasts were made."),
        ),
        ("r.run_id", Column("last_run_id", "text", "The newest run in `runs`.")),
        ("r.state", Column("last_state", "text", "Its state; `running` if it was killed.")),
        ("r.step", Column("last_step", "text", "Its last step.")),
        ("r.error", Column("last_error", "text", "Why it failed.")),
        (
            "(select count(*) from cell_status where status = 'held_back')",
            Column("held_cells", "integer", "Cells whose new data or forecast an audit is holding back."),
        ),
    ),
    "from (select * from runs order by commit_number desc limit 1) r left join daily_runs d on d.is_shown",
)

MARTS = (CYCLE_SOH, CELL_OVERVIEW, FORECAST_VS_ACTUAL, FRESHNESS)
