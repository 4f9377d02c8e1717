"""What needs action today: lists of cells, each cell with a sentence. A cell is a row as `cell_rows` returns it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fadecast.jobs.lake import RunRow
from fadecast.jobs.report.wording import counted, date_range_text, format_number
from fadecast.schemas.ages import AGES, age_number, age_text
from fadecast.schemas.contract import Row
from fadecast.schemas.settings.life import LifeSettings

# A forecast life that moves by less than this share from one run to the next is no news.
MIN_LIFE_CHANGE = 0.05


@dataclass(frozen=True)
class WatchItem:
    """One cell on a watch list, with the sentence that says why."""

    cell_id: str
    text: str
    is_new: bool = False
    """Whether it was absent from this list in the run before."""


@dataclass(frozen=True)
class WatchList:
    """One of the lists in the report's section Today."""

    flag: str
    """Marks the list's cells in the fleet table, where a search for it finds them."""
    title: str
    hint: str
    """What the list means, or what to do about it."""
    items: Sequence[WatchItem]
    all_clear: str | None
    """What to say if it has no items."""
    rests_on_forecasts: bool = False
    """Whether any warning about the forecasts' ranges is repeated beside it."""


def watch_lists(cells: list[Row], anomalies: list[Row], before: RunRow | None, life: LifeSettings) -> list[WatchList]:
    """Return all of today's lists in order of urgency, empty ones too. `before` is the previous night's run."""
    on_test = [cell for cell in cells if is_on_a_channel(cell, life)]
    living = [cell for cell in on_test if not cell["has_ended"]]
    return [
        _anomaly_list(anomalies),
        _held_back_list(cells),
        _silent_list(cells),
        _can_stop_list(on_test),
        _ending_soon_list(living, life),
        _knee_list(living),
        _outlier_list(on_test),
        _change_list(cells, before),
    ]


def is_on_a_channel(cell: Row, life: LifeSettings) -> bool:
    """Return whether a cell still occupies a channel: it has data, is not retired, and has not ended and gone quiet."""
    has_gone_quiet = (cell["data_age_days"] or 0) > life.stale_after_days
    return cell["state"] != "retired" and cell["status"] != "no_data" and not (cell["has_ended"] and has_gone_quiet)


def _items_new_first(cells: list[Row], text: Callable[[Row], str], is_new: Callable[[Row], bool]) -> list[WatchItem]:
    """Return a watch item for each cell, with those that are new on the list first.

    `text` gives a cell's sentence, and `is_new` whether it has joined the list since the run before. A cell that did
    not exist in that run is never marked as new.
    """
    items = [WatchItem(cell["cell_id"], text(cell), cell["was_known"] and is_new(cell)) for cell in cells]
    return sorted(items, key=lambda item: not item.is_new)


def _anomaly_list(anomalies: list[Row]) -> WatchList:
    """Return the list of the anomalies that this run found."""
    items = [WatchItem(anomaly["cell_id"], anomaly["text"]) for anomaly in anomalies if anomaly["is_new"]]
    hint = "Voltage or temperature left the expected range. Check the cell and its channel."
    return WatchList("anomaly", "Anomalies", hint, items, None)


def _held_back_list(cells: list[Row]) -> WatchList:
    """Return the list of cells whose forecast failed a check."""
    items = [WatchItem(cell["cell_id"], cell["reason"]) for cell in cells if cell["status"] == "held_back"]
    return WatchList("held back", "Forecasts held back", "They failed a check, so they are not published.", items, None)


def _silent_list(cells: list[Row]) -> WatchList:
    """Return the list of stale cells, with the most recently silent first."""
    silent = sorted((cell for cell in cells if cell["status"] == "stale"), key=lambda cell: cell["data_age_days"])
    items = [WatchItem(cell["cell_id"], f"No data since {cell['last_data_at']:%Y-%m-%d}.") for cell in silent]
    has_dates = any(cell["last_data_at"] for cell in cells)
    hint = "Check the channel, or mark the cell `paused` in cells.csv."
    return WatchList("silent", "Gone silent", hint, items, "No channel has gone silent." if has_dates else None)


def _can_stop_list(cells: list[Row]) -> WatchList:
    """Return the list of cells whose advice is to stop their test."""
    stoppable = [cell for cell in cells if cell["advice"] == "stop"]
    items = _items_new_first(
        stoppable, lambda cell: cell["advice_reason"], lambda cell: cell["advice_before"] != "stop"
    )
    hint = "Their outcome is measured, or forecast. Mark a cell `retired` in cells.csv once it is off its channel."
    all_clear = "No test can stop yet." if any(cell["advice"] for cell in cells) else None
    if all_clear and not any(cell["target_life"] for cell in cells):
        all_clear += " To learn which can stop early, set `life.target_cycles`, or `target_life` in cells.csv."
    is_forecast = any(not cell["has_ended"] and cell["age"] < (cell["target_life"] or 0) for cell in stoppable)
    return WatchList("can stop", "Channels to free", hint, items, all_clear, is_forecast)


def _ending_soon_list(cells: list[Row], life: LifeSettings) -> WatchList:
    """Return the list of cells that are likely to reach end of life soon."""

    def text(cell: Row) -> str:
        """Return a sentence on a cell's SOH, and when it should end."""
        end = date_range_text(cell, "eol_date") if cell["eol_date_p50"] else _life_range_text(cell)
        return f"SOH {format_number(cell['soh'], '.1%')}, forecast to end {end}."

    def risk_horizon(cell: Row) -> str:
        """Return how far ahead a cell's risk is judged, such as "30 days" or "100 cycles"."""
        counts_days = cell["eol_date_p50"] or cell["origin_days"] is not None
        return counted(life.at_risk_days, "day") if counts_days else counted(life.at_risk_cycles, "cycle")

    horizons = {risk_horizon(cell) for cell in cells if cell["risk_probability"] is not None}
    within = " or ".join(sorted(horizons, key=lambda words: "cycle" in words))
    items = _items_new_first([cell for cell in cells if cell["at_risk"]], text, lambda cell: cell["newly_at_risk"])
    hint = f"Likely to reach end of life within {within}. Four in five should end inside the range given."
    all_clear = f"No cell is likely to end within {within}." if horizons else None
    return WatchList("ending soon", "Ending soon", hint, items, all_clear, rests_on_forecasts=True)


def _life_range_text(cell: Row) -> str:
    """Return P10 to P90 of a cell's life, in words such as "at 410 to 460 cycles"."""
    ends = (cell["life_p10"], cell["life_p90"])
    low, high = ("later" if life is None else age_number(life, cell["unit"]) for life in ends)
    return f"at {low} to {high} {AGES[cell['unit']].words}"


def _knee_list(cells: list[Row]) -> WatchList:
    """Return the list of cells that are past a knee."""

    def text(cell: Row) -> str:
        """Return a sentence on when a cell's knee began."""
        unit = cell["unit"]
        return f"Began at {age_text(cell['knee_onset'], unit)}; it is now at {age_number(cell['age'], unit)}."

    items = _items_new_first([cell for cell in cells if cell["has_knee"]], text, lambda cell: not cell["had_knee"])
    all_clear = "No living cell shows a knee." if any(cell["has_knee"] is not None for cell in cells) else None
    return WatchList("knee", "Past a knee", "Their fade has at least doubled in speed.", items, all_clear)


def _outlier_list(cells: list[Row]) -> WatchList:
    """Return the list of cells whose life is far from their replicates', with the shortest-lived first."""

    def text(cell: Row) -> str:
        """Return a sentence on how far a cell's life is from its replicates'."""
        ratio = cell["life_vs_replicates"]
        lasts = "Lasted" if cell["has_ended"] else "On course to last"
        direction = "less" if ratio < 1 else "longer"
        return f"{lasts} {format_number(abs(ratio - 1), '.0%')} {direction} than its replicates."

    outliers = sorted((cell for cell in cells if cell["is_outlier"]), key=lambda cell: cell["life_vs_replicates"])
    items = _items_new_first(outliers, text, lambda cell: not cell["was_outlier"])
    has_replicates = any(cell["is_outlier"] is not None for cell in cells)
    all_clear = "No cell on test stands out from its replicates." if has_replicates else None
    return WatchList("outlier", "Outliers", "Look for a fault in the cell, its fixture or its label.", items, all_clear)


def _change_list(cells: list[Row], before: RunRow | None) -> WatchList:
    """Return the list of cells whose forecast has changed since the run `before`, with the largest change first."""
    if before is None:
        return WatchList("changed", "Changes", "", [], None)
    by_size = sorted((cell for cell in cells if not cell["has_new_unit"]), key=lambda cell: -_life_change(cell))
    items = [WatchItem(cell["cell_id"], text) for cell in by_size if (text := _change_text(cell))]
    day = before["run_date"]
    smallest = format_number(MIN_LIFE_CHANGE, ".0%")
    hint = f"Cells that ended, gained or lost a forecast, or whose life moved by over {smallest}."
    all_clear = f"No forecast life has moved by over {smallest} since {day}."
    return WatchList("changed", f"Changed since {day}", hint, items, all_clear)


def _life_change(cell: Row) -> float:
    """Return the absolute relative change of a cell's life since the run before, or 0 if either is unknown."""
    return abs(cell["life"] / cell["life_before"] - 1) if cell["life"] and cell["life_before"] else 0


def _change_text(cell: Row) -> str | None:
    """Return a sentence on how a cell's forecast has changed since the run before, or None if it hardly has."""
    if cell["life"] is None:
        return "It no longer has a forecast life." if cell["life_before"] else None
    life = age_text(cell["life"], cell["unit"])
    if cell["has_ended"]:
        return None if cell["had_ended"] else f"Its life ended, at {life}."
    if cell["life_before"] is None:
        return f"First forecast of its life: {life}."
    if _life_change(cell) > MIN_LIFE_CHANGE:
        cause = f", from {cell['change_cause']}" if cell["change_cause"] else ""
        return f"Life was {age_number(cell['life_before'], cell['unit'])} and is now {life}{cause}."
    if cell["eol_date_p50"] and not cell["date_before"]:
        return f"It now has an end date: {date_range_text(cell, 'eol_date')}."
    return None
