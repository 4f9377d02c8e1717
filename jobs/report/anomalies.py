"""The anomalies that the report shows, each with what was measured beside what was expected."""

from fadecast.jobs.lake.snapshot import Row
from fadecast.jobs.report.source import ReportSource

MOST_SHOWN = 200
# Each measure's name, unit and decimals.
MEASURES = {"voltage_volt": ("Voltage", "V", 3), "temperature_celsius": ("Temperature", "°C", 1)}

# A fault that struck several cells is shown once, by the cell that it struck hardest.
ANOMALIES = """
    with shown as (
        select *, run_id = $run_id as is_new, list(cell_id) over (partition by finding_id) as cell_ids
        from anomalies where run_id = $run_id or not $is_past
        qualify row_number() over (partition by finding_id order by score desc, anomaly_id) = 1
        order by is_new desc, start_time desc nulls last, score desc limit $most
    ), samples as (
        select anomaly_id, list(round(seconds / 60, 3) order by seconds) as x, {lists}
        from anomaly_samples semi join shown using (anomaly_id) group by anomaly_id
    )
    select * from shown left join samples using (anomaly_id)
    order by is_new desc, start_time desc nulls last, score desc
"""
SAMPLE_LISTS = {"measured": "seen", "low": "expected_p10", "y": "expected_p50", "high": "expected_p90"}


def anomaly_rows(source: ReportSource) -> list[Row]:
    """This run's first, and then the newest."""
    lists = ", ".join(f"list(round({column}, 4) order by seconds) as {name}" for name, column in SAMPLE_LISTS.items())
    rows = source.rows(ANOMALIES.format(lists=lists), is_past=source.is_past, most=MOST_SHOWN)
    return [row | {"text": _sentence(row), "when": _when(row)} for row in rows]


def _sentence(row: Row) -> str:
    name, unit, decimals = MEASURES[row["measure"]]
    seen, expected = (f"{row[column]:.{decimals}f} {unit}" for column in ("seen", "expected"))
    others = f" It struck {row['cells_affected']:,} cells." if row["cells_affected"] > 1 else ""
    cause = row["likely_cause"].rstrip(".")
    return f"{name} reached {seen} where {expected} was expected.{others} Likely cause: {cause}."


def _when(row: Row) -> str:
    if row["start_time"]:
        return f"{row['start_time']:%Y-%m-%d %H:%M} UTC"
    return f"{row['start_second']:,.0f} s into {row['source_file']}"
