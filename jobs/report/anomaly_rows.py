"""The anomalies that the report shows, each with what was measured beside what was expected."""

from collections.abc import Sequence
from typing import NamedTuple

from fadecast.jobs.report.report_source import ReportSource
from fadecast.jobs.report.wording import duration_text
from fadecast.schemas.contract import Row
from fadecast.schemas.units import MINUTE_S

# The page holds at most this many, the newest.
MAX_ANOMALIES = 200


class MeasureFormat(NamedTuple):
    """How a sentence writes one measured quantity."""

    name: str
    unit: str
    decimals: int


class Reading(NamedTuple):
    """A measured value beside the value that the state model expected."""

    measured: float
    expected: float


MEASURE_FORMATS = {
    "voltage_volt": MeasureFormat("Voltage", "V", 3),
    "temperature_celsius": MeasureFormat("Temperature", "°C", 1),
}

# A fault that struck several cells is shown once, by the cell that it struck hardest.
ANOMALIES = """
    with shown as (
        select *, run_id = $run_id as is_new, list(cell_id) over (partition by finding_id) as cell_ids
        from anomalies where run_id = $run_id or not $is_past
        qualify row_number() over (partition by finding_id order by score desc, anomaly_id) = 1
        order by is_new desc, start_time desc nulls last, score desc limit $max_rows
    ), samples as (
        select anomaly_id, list(round(seconds / 60, 3) order by seconds) as x, {lists}
        from anomaly_samples semi join shown using (anomaly_id) group by anomaly_id
    )
    select * from shown left join samples using (anomaly_id)
    order by is_new desc, start_time desc nulls last, score desc
"""
# Each list that an anomaly's chart takes, with its column of `anomaly_samples`.
SAMPLE_LISTS = {"measured": "seen", "low": "expected_p10", "y": "expected_p50", "high": "expected_p90"}
# The last cycle that began before each anomaly. The cycle under way when the log ends is not in `cycles` yet.
CYCLES_BY_CLOCK = """
    select anomaly_id, y.cycle, coalesce(a.start_time > y.end_time, false) as is_after
    from anomalies a asof join cycles y on a.cell_id = y.cell_id and a.start_time >= y.start_time
    where list_contains($anomaly_ids, anomaly_id)
"""
# Without dates, the cycle is found from the cycler's cycle count at the anomaly's first sample. Listing the cells by
# name lets the scan skip all other cells' measurements.
CYCLES_BY_COUNT = """
    select anomaly_id, min(y.cycle) as cycle, false as is_after
    from anomalies a
    join (from measurements where cell_id in ({cells})) m
        on (m.cell_id, m.source_file) = (a.cell_id, a.source_file) and abs(m.test_time_second - a.start_second) < 0.01
    join cycles y on (y.cell_id, y.source_file, y.cycler_cycle) = (m.cell_id, m.source_file, m.cycle_count)
    where list_contains($anomaly_ids, anomaly_id) group by anomaly_id
"""


def anomaly_rows(source: ReportSource) -> list[Row]:
    """Return this run's rows of `anomalies` and then the newest others, ready for the page.

    Each row gains these keys:

    - `is_new`: whether this run found it.
    - `cell_ids`: every cell that the same fault struck.
    - `x`, `measured`, `low`, `y` and `high`: lists of the minutes, the samples, and their expected P10, P50 and P90.
    - `text` and `when`: its description and its start, in words.
    """
    lists = ", ".join(f"list(round({column}, 4) order by seconds) as {name}" for name, column in SAMPLE_LISTS.items())
    rows = source.rows(ANOMALIES.format(lists=lists), is_past=source.is_past, max_rows=MAX_ANOMALIES)
    cycles = _cycle_phrases(source, rows)
    return [row | {"text": _describe(row, cycles.get(row["anomaly_id"])), "when": _start_text(row)} for row in rows]


def _cycle_phrases(source: ReportSource, anomalies: Sequence[Row]) -> dict[str, str]:
    """Return words such as "in cycle 12" by `anomaly_id`, for each anomaly whose cycle is known."""
    found = []
    if dated := [row for row in anomalies if row["start_time"]]:
        found += source.rows(CYCLES_BY_CLOCK, anomaly_ids=[row["anomaly_id"] for row in dated])
    if undated := [row for row in anomalies if not row["start_time"]]:
        cell_ids = {f"cell_{index}": row["cell_id"] for index, row in enumerate(undated)}
        sql = CYCLES_BY_COUNT.format(cells=", ".join(f"${name}" for name in cell_ids))
        found += source.rows(sql, anomaly_ids=[row["anomaly_id"] for row in undated], **cell_ids)
    phrases = {}
    for row in found:
        preposition = "after" if row["is_after"] else "in"
        phrases[row["anomaly_id"]] = f"{preposition} cycle {row['cycle']:,}"
    return phrases


def _describe(row: Row, cycle: str | None) -> str:
    """Return the sentences that describe an anomaly. `cycle` is words such as "in cycle 12", if that is known."""
    name, unit, decimals = MEASURE_FORMATS[row["measure"]]
    measured, expected = (f"{value:.{decimals}f} {unit}" for value in _worst_reading(row))
    began = ", ".join(filter(None, [cycle, f"{row['start_second']:,.0f} s into {row['source_file']}"]))
    sentences = [
        f"{name} reached {measured} where {expected} was expected.",
        f"It began {began}, and lasted {duration_text(row['duration_seconds'])}.",
    ]
    charted_minutes = row["x"]
    if charted_minutes and row["duration_seconds"] / MINUTE_S > charted_minutes[-1] + 1:
        sentences.append("That is longer than its chart, so it may have gone further.")
    if row["cells_affected"] > 1:
        sentences.append(f"It struck {row['cells_affected']:,} cells.")
    return " ".join([*sentences, f"Likely cause: {row['likely_cause'].rstrip('.')}."])


def _worst_reading(row: Row) -> Reading:
    """Return an anomaly's most extreme sample: the hottest or coldest, or the one with the largest error of voltage.

    The row's columns `seen` and `expected` are not enough. They are those of the sample with the highest anomaly score,
    which tends to come early, while the expected range is still narrow.
    """
    samples = zip(row["x"] or [], row["measured"] or [], row["y"] or [], strict=True)
    readings = [Reading(row["seen"], row["expected"])]
    for minutes, measured, expected in samples:
        if minutes >= 0 and measured is not None and expected is not None:
            readings.append(Reading(measured, expected))
    if row["measure"] == "voltage_volt":
        return max(readings, key=lambda reading: abs(reading.measured - reading.expected))
    is_too_hot = row["seen"] > row["expected"]
    return max(readings) if is_too_hot else min(readings)


def _start_text(row: Row) -> str:
    """Return the time at which an anomaly began, or its file if the log has no dates."""
    return f"{row['start_time']:%Y-%m-%d %H:%M} UTC" if row["start_time"] else f"undated, in {row['source_file']}"
