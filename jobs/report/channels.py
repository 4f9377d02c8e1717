"""When the cycler channels that are in use come free."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from fadecast.jobs.report.report_source import ReportSource
from fadecast.schemas.contract import Row

MONTHS_SHOWN = 12
# A target is taken to be at most ten years away, which keeps its date valid and is far past the months shown.
MAX_DAYS_TO_TARGET = 3650
EOL_BY_MONTH = "select cell_id, month, probability from eol_by_month where run_id = $run_id"


class FreeChannels(NamedTuple):
    """The expected number of channels that come free in one period."""

    when: str
    """The period: "Now", a month, "Later" or "No date"."""
    channels: float


def channels_coming_free(source: ReportSource, on_channels: Sequence[Row]) -> list[FreeChannels]:
    """Return the expected number of channels that come free now, in each coming month, later, and at no known date.

    `on_channels` are the rows of the cells that occupy one. A channel is free once the cell's test can stop, it reaches
    its target, or its life ends. Each cell is spread over the periods by probability, so the numbers add up to the
    count of cells. A past run's report gets an empty list.
    """
    if source.run is None or source.is_past or not on_channels:
        return []
    today = source.run["run_date"]
    eol_probabilities = _eol_probabilities(source, today)
    free_now = 0
    undated = 0
    by_month: defaultdict[int, float] = defaultdict(float)
    for cell in on_channels:
        target_day = _day_of_target(cell, today)
        if cell["advice"] == "stop":
            free_now += 1
        elif target_day is None and cell["cell_id"] not in eol_probabilities and not cell["eol_date_p10"]:
            undated += 1
        else:
            last_month = min(_months_between(today, target_day), MONTHS_SHOWN) if target_day else MONTHS_SHOWN
            ends_sooner = 0.0
            for month, probability in eol_probabilities.get(cell["cell_id"], {}).items():
                if month < last_month:
                    by_month[month] += probability
                    ends_sooner += probability
            by_month[last_month] += max(1 - ends_sooner, 0)

    periods = [FreeChannels("Now", free_now)]
    if sum(by_month.values()):
        periods += [FreeChannels(_month_name(today, month), by_month[month]) for month in range(MONTHS_SHOWN)]
        periods.append(FreeChannels("Later", by_month[MONTHS_SHOWN]))
    if undated:
        periods.append(FreeChannels("No date", undated))
    return periods


def _eol_probabilities(source: ReportSource, today: date) -> dict[str, dict[int, float]]:
    """Return the probability of reaching end of life, by cell id and then by the number of months from today."""
    probabilities: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for row in source.rows(EOL_BY_MONTH):
        probabilities[row["cell_id"]][_months_between(today, row["month"])] = row["probability"]
    return dict(probabilities)


def _day_of_target(cell: Row, today: date) -> date | None:
    """Return the date on which a cell will reach its target life at its present pace, but no earlier than today.

    The result is None if the cell has no target life, no known pace or no forecast date of end of life.
    """
    # `count` is the cell's age in cycles, or in days if its log counts days.
    counts_per_day = cell["cycles_per_day"] if cell["origin_days"] is None else 1
    if not (cell["target_life"] and counts_per_day and cell["age"] and cell["count"] and cell["eol_date_p10"]):
        return None
    age_per_day = counts_per_day * cell["age"] / cell["count"]
    last_day = cell["last_data_at"].date() if cell["last_data_at"] else today
    days = min((cell["target_life"] - cell["age"]) / age_per_day, MAX_DAYS_TO_TARGET)
    return max(last_day + timedelta(days=days), today)


def _months_between(first: date, second: date) -> int:
    """Return how many calendar months the second date is after the first."""
    return 12 * (second.year - first.year) + second.month - first.month


def _month_name(today: date, months_ahead: int) -> str:
    """Return the name of the month that many after today's, such as "Mar 2026"."""
    years_ahead, month_index = divmod(today.month - 1 + months_ahead, 12)
    return f"{date(today.year + years_ahead, month_index + 1, 1):%b %Y}"
