"""What needs action today: lists of cells, each cell with a sentence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fadecast.jobs.report.wording import counted, number, span
from fadecast.schemas.ages import AGES, age_number, age_text
from fadecast.schemas.contract import Row
from fadecast.schemas.settings.life import LifeSettings

# A forecast life that moves by less than this share from one run to the next is no news.
SMALLEST_MOVE = 0.05


@dataclass(frozen=True)
class Item:
    cell_id: str
    text: str
    is_new: bool = False
    """Whether it was absent from this list in the run before."""


@dataclass(frozen=True)
class WatchList:
    flag: str
    """Marks the list's cells in the fleet table, where a search for it finds them."""
    title: str
    hint: str
    items: Sequence[Item]
    all_clear: str | None
    """What to say if it has no items."""
    rests_on_forecasts: bool = False


def watch_lists(cells: list[Row], anomalies: list[Row], before: Row | None, life: LifeSettings) -> list[WatchList]:
    """In order of urgency."""
    on_test = [cell for cell in cells if is_on_a_channel(cell, life)]
    living = [cell for cell in on_test if not cell["has_ended"]]
    return [
        _anomalies(anomalies),
        _held_back(cells),
        _silent(cells),
        _can_stop(on_test),
        _ending_soon(living, life),
        _knees(living),
        _outliers(on_test),
        _changes(cells, before),
    ]


def is_on_a_channel(cell: Row, life: LifeSettings) -> bool:
    has_gone_quiet = (cell["data_age_days"] or 0) > life.stale_after_days
    return cell["state"] != "retired" and cell["status"] != "no_data" and not (cell["has_ended"] and has_gone_quiet)


def _items(cells: list[Row], text: Callable[[Row], str], is_new: Callable[[Row], bool]) -> list[Item]:
    items = [Item(cell["cell_id"], text(cell), cell["was_known"] and is_new(cell)) for cell in cells]
    return sorted(items, key=lambda item: not item.is_new)


def _anomalies(anomalies: list[Row]) -> WatchList:
    items = [Item(anomaly["cell_id"], anomaly["text"]) for anomaly in anomalies if anomaly["is_new"]]
    hint = "Voltage or temperature left the expected range. Check the cell and its channel."
    return WatchList("anomaly", "Anomalies", hint, items, None)


def _held_back(cells: list[Row]) -> WatchList:
    items = [Item(cell["cell_id"], cell["reason"]) for cell in cells if cell["status"] == "held_back"]
    return WatchList("held back", "Forecasts held back", "They failed a check, so they are not published.", items, None)


def _silent(cells: list[Row]) -> WatchList:
    silent = sorted((cell for cell in cells if cell["status"] == "stale"), key=lambda cell: cell["data_age_days"])
    items = [Item(cell["cell_id"], f"No data since {cell['last_data_at']:%Y-%m-%d}.") for cell in silent]
    has_dates = any(cell["last_data_at"] for cell in cells)
    hint = "Check the channel, or mark the cell `paused` in cells.csv."
    return WatchList("silent", "Gone silent", hint, items, "No channel has gone silent." if has_dates else None)


def _can_stop(cells: list[Row]) -> WatchList:
    stoppable = [cell for cell in cells if cell["advice"] == "stop"]
    items = _items(stoppable, lambda cell: cell["advice_reason"], lambda cell: cell["advice_before"] != "stop")
    hint = "Their outcome is measured, or forecast. Mark a cell `retired` in cells.csv once it is off its channel."
    all_clear = "No test can stop yet." if any(cell["advice"] for cell in cells) else None
    if all_clear and not any(cell["target_life"] for cell in cells):
        all_clear += " To learn which can stop early, set `life.target_cycles`, or `target_life` in cells.csv."
    is_forecast = any(not cell["has_ended"] and cell["age"] < (cell["target_life"] or 0) for cell in stoppable)
    return WatchList("can stop", "Channels to free", hint, items, all_clear, is_forecast)


def _ending_soon(cells: list[Row], life: LifeSettings) -> WatchList:
    def text(cell: Row) -> str:
        end = span(cell, "eol_date") if cell["eol_date_p50"] else _ages_at_end(cell)
        return f"SOH {number(cell['soh'], '.1%')}, forecast to end {end}."

    def horizon(cell: Row) -> str:
        counts_days = cell["eol_date_p50"] or cell["origin_days"] is not None
        return counted(life.at_risk_days, "day") if counts_days else counted(life.at_risk_cycles, "cycle")

    horizons = {horizon(cell) for cell in cells if cell["risk_probability"] is not None}
    within = " or ".join(sorted(horizons, key=lambda words: "cycle" in words))
    items = _items([cell for cell in cells if cell["at_risk"]], text, lambda cell: cell["newly_at_risk"])
    hint = f"Likely to reach end of life within {within}. Four in five should end inside the range given."
    all_clear = f"No cell is likely to end within {within}." if horizons else None
    return WatchList("ending soon", "Ending soon", hint, items, all_clear, rests_on_forecasts=True)


def _ages_at_end(cell: Row) -> str:
    """Returns the range of a cell's life, such as "at 410 to 460 cycles"."""
    ends = (cell["life_p10"], cell["life_p90"])
    low, high = ("later" if life is None else age_number(life, cell["unit"]) for life in ends)
    return f"at {low} to {high} {AGES[cell['unit']].words}"


def _knees(cells: list[Row]) -> WatchList:
    def text(cell: Row) -> str:
        unit = cell["unit"]
        return f"Began at {age_text(cell['knee_onset'], unit)}; it is now at {age_number(cell['age'], unit)}."

    items = _items([cell for cell in cells if cell["has_knee"]], text, lambda cell: not cell["had_knee"])
    all_clear = "No living cell shows a knee." if any(cell["has_knee"] is not None for cell in cells) else None
    return WatchList("knee", "Past a knee", "Their fade has at least doubled in speed.", items, all_clear)


def _outliers(cells: list[Row]) -> WatchList:
    def text(cell: Row) -> str:
        ratio = cell["life_vs_replicates"]
        lasts = "Lasted" if cell["has_ended"] else "On course to last"
        return f"{lasts} {number(abs(ratio - 1), '.0%')} {'less' if ratio < 1 else 'longer'} than its replicates."

    outliers = sorted((cell for cell in cells if cell["is_outlier"]), key=lambda cell: cell["life_vs_replicates"])
    items = _items(outliers, text, lambda cell: not cell["was_outlier"])
    has_replicates = any(cell["is_outlier"] is not None for cell in cells)
    all_clear = "No cell on test stands out from its replicates." if has_replicates else None
    return WatchList("outlier", "Outliers", "Look for a fault in the cell, its fixture or its label.", items, all_clear)


def _changes(cells: list[Row], before: Row | None) -> WatchList:
    if before is None:
        return WatchList("changed", "Changes", "", [], None)
    by_size = sorted((cell for cell in cells if not cell["has_new_unit"]), key=lambda cell: -_move(cell))
    items = [Item(cell["cell_id"], text) for cell in by_size if (text := _change(cell))]
    day, smallest = before["run_date"], number(SMALLEST_MOVE, ".0%")
    hint = f"Cells that ended, gained or lost a forecast, or whose life moved by over {smallest}."
    all_clear = f"No forecast life has moved by over {smallest} since {day}."
    return WatchList("changed", f"Changed since {day}", hint, items, all_clear)


def _move(cell: Row) -> float:
    return abs(cell["life"] / cell["life_before"] - 1) if cell["life"] and cell["life_before"] else 0


def _change(cell: Row) -> str | None:
    if cell["life"] is None:
        return "It no longer has a forecast life." if cell["life_before"] else None
    life = age_text(cell["life"], cell["unit"])
    if cell["has_ended"]:
        return None if cell["had_ended"] else f"Its life ended, at {life}."
    if cell["life_before"] is None:
        return f"First forecast of its life: {life}."
    if _move(cell) > SMALLEST_MOVE:
        cause = f", from {cell['change_cause']}" if cell["change_cause"] else ""
        return f"Life was {age_number(cell['life_before'], cell['unit'])} and is now {life}{cause}."
    if cell["eol_date_p50"] and not cell["date_before"]:
        return f"It now has an end date: {span(cell, 'eol_date')}."
    return None
