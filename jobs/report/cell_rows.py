"""The report's row for each cell, with ages and lives in the cell's `life_unit`."""

from fadecast.jobs.decisions.bands import round_significant
from fadecast.jobs.report.report_source import ReportSource
from fadecast.schemas.contract import Row

# Every run's rows of `cell_status`, with `has_ended`, `unit`, `count` (the age in cycles or days), `age` and `life`.
# Rows of earlier releases have their ages and lives only in cycles or days.
STATUSES = """
    select * exclude (lot, protocol, chemistry, age, life_p10, life_p90), status = 'past_end_of_life' as has_ended,
        coalesce(life_unit, case when origin_days is null then 'cycles' else 'days' end) as unit,
        coalesce(origin_days, origin_cycle) as count,
        coalesce(age, count) as age,
        coalesce(life_p50, eol_days, eol_cycle) as life,
        coalesce(life_p10, count + coalesce(rul_days_p10, rul_cycles_p10)) as life_p10,
        coalesce(life_p90, count + coalesce(rul_days_p90, rul_cycles_p90)) as life_p90
    from cell_status_history
"""
# The run's statuses (s), with each cell's declaration (c) and its status in the run before (b).
CELLS = f"""
    with statuses as ({STATUSES})
    select s.* replace (
            if(s.has_ended, s.life, s.life_p10) as life_p10, if(s.has_ended, s.life, s.life_p90) as life_p90
        ),
        c.lot, c.protocol, c.chemistry, c.temperature_c as temperature, c.state,
        case when not s.has_ended then s.life - s.age end as life_left,
        b.cell_id is not null as was_known, b.has_ended as had_ended,
        b.unit <> s.unit as has_new_unit, b.life as life_before,
        b.eol_date_p50 as date_before, b.advice as advice_before, b.has_knee as had_knee, b.is_outlier as was_outlier
    from statuses s
    left join cells c using (cell_id)
    left join (from statuses where run_id = $before_id) b using (cell_id)
    where s.run_id = $run_id
    order by s.has_ended, s.eol_date_p50 nulls last, s.life - s.age nulls last, s.cell_id
"""
# The columns that the page's script gets of each cell, which are also those of its CSV export.
PAGE_COLUMNS = (
    *("cell_id", "lot", "protocol", "chemistry", "temperature", "status", "reason", "soh", "eol_soh"),
    *("unit", "age", "life_p10", "life", "life_p90", "life_left", "eol_date_p10", "eol_date_p50", "eol_date_p90"),
    *("target_life", "target_probability", "advice", "advice_reason", "knee_onset", "is_outlier", "flags"),
    *("state", "leaned_on", "rests_on", "test_kind", "ends_by", "threshold"),
)
SIGNIFICANT_DIGITS = 6


def cell_rows(source: ReportSource) -> list[Row]:
    """Return a row for each cell, with the columns of the query `CELLS`: those that end soonest first, ended last."""
    return source.rows(CELLS, before_id=source.run_before["run_id"] if source.run_before else "")


def script_values(cell: Row) -> list[object]:
    """Return a cell's values of `PAGE_COLUMNS`, with floats rounded to keep the page small."""
    values = (cell[name] for name in PAGE_COLUMNS)
    return [round_significant(value, SIGNIFICANT_DIGITS) if isinstance(value, float) else value for value in values]
