"""Each cell's status: the model's answer, set against what is known of the cell's test."""

from dataclasses import dataclass, replace
from datetime import date

from jobs.fade.cells import Cell
from jobs.fade.pace import DAY_S, Pace, start_of
from lstm.fade.forecast import CellForecast, forecast, without_model
from lstm.fade.model import Model
from lstm.fade.summary import summarise
from schemas.settings.life import LifeSettings


@dataclass(frozen=True)
class Verdict:
    cell: Cell
    status: str
    reason: str | None
    forecast: CellForecast
    is_cycling: bool = False
    """Whether it has a life ahead and is on test. Only such a cell gets dates and alerts."""

    @property
    def pace(self) -> Pace | None:
        return self.cell.pace if self.is_cycling else None

    @property
    def has_life_ahead(self) -> bool:
        return self.forecast.unbounded_rul_cycles is not None

    @property
    def eol_cycle(self) -> int | None:
        origin, median = self.forecast.origin_cycle, self.forecast.rul_cycles[1]
        return self.forecast.end_of_life_cycle or (None if origin is None or median is None else origin + median)


def judge_cell(cell: Cell, model: Model | None, day: date, life: LifeSettings) -> Verdict:
    answer = forecast(model, [cell.history])[0] if model else without_model(cell.history)
    if answer is None:
        soh, origin = summarise(cell.history).present_soh, int(cell.history.cycle[-1])
        reason = "There is no model yet: the fleet has too few cells with a history to train on."
        return Verdict(cell, "no_model", reason, CellForecast(cell.history.cell_id, "ok", None, origin, soh))
    verdict = Verdict(cell, answer.status, answer.reason, answer)
    if obstacle := _obstacle(cell, day):
        return replace(verdict, status=obstacle[0], reason=obstacle[1])
    if not verdict.has_life_ahead:
        return verdict
    if halt := _halt(cell, day, life):
        return replace(verdict, status=halt[0], reason=f"{halt[1]} {answer.reason or ''}".strip())
    return replace(verdict, is_cycling=True)


def data_age_days(cell: Cell, day: date) -> float | None:
    return None if cell.last_unix_s is None else max(0.0, (start_of(day) - cell.last_unix_s) / DAY_S)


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
