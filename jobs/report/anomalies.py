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
    seen, expected = (f"{value:.{decimals}f} {unit}" for value in _peak(row))
    others = f" It struck {row['cells_affected']:,} cells." if row["cells_affected"] > 1 else ""
    cause = row["likely_cause"].rstrip(".")
    outlasts_chart = row["x"] and row["duration_seconds"] / 60 > row["x"][-1] + 1
    later = " It lasted longer than its chart, and may have gone further." if outlasts_chart else ""
    return f"{name} reached {seen} where {expected} was expected.{later}{others} Likely cause: {cause}."


def _peak(row: Row) -> tuple[float, float]:
    """Returns what was seen and expected at the hottest or coldest sample, or at the largest miss of voltage.

    The row's own pair is that of the highest score, which comes early, while the band is narrow.
    """
    samples = zip(row["x"] or [], row["measured"] or [], row["y"] or [], strict=True)
    pairs = [(row["seen"], row["expected"])]
    pairs += [(seen, expected) for minutes, seen, expected in samples if minutes >= 0 and None not in (seen, expected)]
    if row["measure"] == "voltage_volt":
        return max(pairs, key=lambda pair: abs(pair[0] - pair[1]))
    return max(pairs) if row["seen"] > row["expected"] else min(pairs)


def _when(row: Row) -> str:
    if row["start_time"]:
        return f"{row['start_time']:%Y-%m-%d %H:%M} UTC"
    return f"{row['start_second']:,.0f} s into {row['source_file']}"
