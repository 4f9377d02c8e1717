"""Each cell's status: the model's answer, set against what is known of the cell's test."""

from dataclasses import dataclass
from datetime import date

from fadecast.jobs.decisions import cell_columns
from fadecast.jobs.fade.cells import Cell
from fadecast.jobs.fade.pace import DAY_S, Pace, start_of
from fadecast.jobs.lake.snapshot import Row
from fadecast.lstm.fade.forecast import CellForecast
from fadecast.schemas.settings.life import LifeSettings


@dataclass(frozen=True)
class CellResult:
    cell: Cell
    forecast: CellForecast
    status: str
    reason: str | None
    is_on_test: bool = False
    """Whether it has a life ahead and is being tested. Only such a cell gets dates and alerts."""
    pace: Pace | None = None

    @property
    def end_of_life(self) -> int | None:
        """The cycle, or in storage the day, at which life ended, or else its median forecast."""
        origin, median = self.forecast.origin_cycle, self.forecast.rul_cycles[1]
        return self.forecast.end_of_life_cycle or (None if origin is None or median is None else origin + median)

    def curve_columns(self) -> Row:
        """The columns of `cell_status` that describe the shape of the cell's fade."""
        return cell_columns(self.cell.history)


def cell_result(cell: Cell, answer: CellForecast, day: date, life: LifeSettings) -> CellResult:
    if obstacle := _obstacle(cell, day):
        return CellResult(cell, answer, *obstacle)
    if not answer.has_life_ahead:
        return CellResult(cell, answer, answer.status, answer.reason)
    if halt := _halt(cell, day, life):
        return CellResult(cell, answer, halt[0], f"{halt[1]} {answer.reason or ''}".strip())
    return CellResult(cell, answer, answer.status, answer.reason, True, cell.pace or _set_pace(cell, day, life))


def data_age_days(cell: Cell, day: date) -> float | None:
    return None if cell.last_unix_s is None else max(0.0, (start_of(day) - cell.last_unix_s) / DAY_S)


def _set_pace(cell: Cell, day: date, life: LifeSettings) -> Pace | None:
    """For logs without dates, whose last cycle is taken to end as the run's day begins."""
    if life.cycles_per_day is None or cell.last_cycle is None:
        return None
    cycle_s = DAY_S if cell.history.in_storage else DAY_S / life.cycles_per_day
    return Pace(cell.last_cycle, start_of(day), cycle_s, cycle_s)


def _obstacle(cell: Cell, day: date) -> tuple[str, str] | None:
    if cell.last_cycle is None:
        none_yet = f"None of its cycles is known to have ended by {day}."
        return "no_data", none_yet if cell.row["cycle_count"] else "No log in the inbox holds a cycle of this cell."
    if cell.row["reuse_reason"]:
        return "channel_reused", cell.row["reuse_reason"]
    if cell.row["soh_basis"] == "none":
        return "no_soh_basis", cell.row["soh_basis_reason"]
    return None


def _halt(cell: Cell, day: date, life: LifeSettings) -> tuple[str, str] | None:
    if (state := cell.row["state"]) != "active":
        return state, f"cells.csv marks it as {state}."
    # Where only check-ups are recorded, weeks without a row are normal.
    allowed_days = max(life.stale_after_days, 2 * cell.pace.record_s / DAY_S if cell.pace else 0)
    if (age := data_age_days(cell, day)) and age > allowed_days:
        return "stale", f"It has sent no data for {age:.0f} days. Check its channel, or mark it paused in cells.csv."
    return None
