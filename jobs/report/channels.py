"""When the channels in use come free."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date, timedelta

from fadecast.jobs.report.report_source import ReportSource
from fadecast.schemas.contract import Row

MONTHS_SHOWN = 12
MONTHS = "select cell_id, month, probability from eol_by_month where run_id = $run_id"


def channels_coming_free(source: ReportSource, on_channels: Sequence[Row]) -> list[tuple[str, float]]:
    """Returns how many channels come free now, in each coming month, later, and at no known date. They add up to all.

    A channel is free once its cell's test can stop, its cell reaches its target, or its life ends.
    """
    if source.run is None or source.is_past or not on_channels:
        return []
    today = source.run["run_date"]
    ends: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for row in source.rows(MONTHS):
        ends[row["cell_id"]][_months_between(today, row["month"])] = row["probability"]
    counts: defaultdict[int, float] = defaultdict(float)
    others: Counter[str] = Counter()
    for cell in on_channels:
        target_day = _day_of_target(cell, today)
        if cell["advice"] == "stop":
            others["Now"] += 1
        elif target_day is None and cell["cell_id"] not in ends and not cell["eol_date_p10"]:
            others["No date"] += 1
        else:
            last = min(_months_between(today, target_day), MONTHS_SHOWN) if target_day else MONTHS_SHOWN
            sooner = {month: share for month, share in ends[cell["cell_id"]].items() if month < last}
            for month, share in (*sooner.items(), (last, max(1 - sum(sooner.values()), 0))):
                counts[month] += share
    months = [(_month_name(today, month), counts[month]) for month in range(MONTHS_SHOWN)]
    dated = [*months, ("Later", counts[MONTHS_SHOWN])] if sum(counts.values()) else []
    return [("Now", others["Now"]), *dated, *([("No date", others["No date"])] if others["No date"] else [])]


def _day_of_target(cell: Row, today: date) -> date | None:
    """None unless the cell has a target, and is running at a known pace."""
    counts_per_day = cell["cycles_per_day"] if cell["origin_days"] is None else 1
    if not (cell["target_life"] and counts_per_day and cell["age"] and cell["count"] and cell["eol_date_p10"]):
        return None
    per_day = counts_per_day * cell["age"] / cell["count"]
    last_day = cell["last_data_at"].date() if cell["last_data_at"] else today
    days = min((cell["target_life"] - cell["age"]) / per_day, 3650)
    return max(last_day + timedelta(days=days), today)


def _months_between(first: date, second: date) -> int:
    return 12 * (second.year - first.year) + second.month - first.month


def _month_name(today: date, ahead: int) -> str:
    years, month = divmod(today.month - 1 + ahead, 12)
    return f"{date(today.year + years, month + 1, 1):%b %Y}"
