"""Each cell's status: the model's answer, set against what is known of the cell's test."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from fadecast.jobs.decisions.fade_shape import shape_columns
from fadecast.jobs.decisions.knee import knee_columns
from fadecast.jobs.fade.ages import why_not_in
from fadecast.jobs.fade.cells import Cell
from fadecast.jobs.fade.criteria import CAPACITY, MEASURES
from fadecast.jobs.fade.pace import Pace, start_of
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.forecast import CellForecast
from fadecast.schemas.contract import PERCENTILES, Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.units import DAY_S

# A test that stopped at most this much SOH above its threshold, and this many readings before it, has ended.
NEAR_THRESHOLD, READINGS_SHORT = 0.005, 2
# Logs without dates cannot show that a test has stopped. There, what is left must also be too little to matter.
CYCLES_SHORT, SHARE_OF_LIFE_SHORT = 2, 0.005
# The trend that tells whether SOH was about to reach the threshold is fitted to this many last readings.
TREND_READINGS = 10


@dataclass(frozen=True)
class CellResult:
    """One cell's forecast, with the status that users see and the reason for it."""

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

    @property
    def end_soh(self) -> float:
        """The SOH at which its life ends: its threshold, unless another limit comes first."""
        history, answer = self.cell.history, self.forecast
        if answer.ends_by not in self.cell.criteria or self.end_of_life is None:
            return history.threshold
        if answer.has_ended:
            return float(np.interp(self.end_of_life, history.cycle, history.clean_soh))
        return float(np.interp(self.end_of_life, answer.cycles, answer.soh[1]))

    def life_columns(self) -> Row:
        """Returns the columns of `cell_status` that give the cell's age and whole life in the lab's unit."""
        answer, ages = self.forecast, self.cell.ages
        columns: Row = {"life_unit": ages.unit}
        if answer.origin_cycle is None:
            return columns
        columns["age"] = ages.age(answer.origin_cycle)
        if self.end_of_life is not None:
            columns["ends_by"] = answer.ends_by
        for quantile, (percentile, left) in enumerate(zip(PERCENTILES, answer.rul_cycles, strict=True)):
            if answer.has_ended:
                columns[f"life_p{percentile}"] = ages.age(max(self.end_of_life or 0, 1))
            elif left is not None:
                end = np.array([answer.origin_cycle + left], dtype=np.float64)
                columns[f"life_p{percentile}"] = float(ages.along(answer, quantile, end)[0])
        return columns

    def curve_columns(self) -> Row:
        """Returns the columns of `cell_status` that describe the shape of the cell's fade."""
        history = self.cell.history
        life = None if self.cell.row["state"] == "failed" else self.end_of_life
        knee = knee_columns(history)
        if knee["knee_onset"] is not None:
            knee["knee_onset"] = self.cell.ages.age(knee["knee_onset"])
        return {**knee, **shape_columns(history, self.forecast, life, self.end_soh)}


def cell_result(cell: Cell, answer: CellForecast, day: date, life: LifeSettings) -> CellResult:
    """Returns a cell's result: the model's answer, amended if the cell has failed or its test has stopped."""
    if _has_failed(cell) and not answer.has_ended:
        answer = _as_failure(cell, answer)
    elif obstacle := _obstacle(cell, day):
        return CellResult(cell, answer, *obstacle)
    halt = _halt(cell, day, life)
    if answer.has_life_ahead and _stopped_at_threshold(cell, answer, halt[0] if halt else None):
        reason = f"Its test stopped at {cell.history.unit} {answer.origin_cycle}, as SOH was reaching the threshold."
        answer = replace(
            answer,
            status="past_end_of_life",
            reason=reason,
            end_of_life_cycle=answer.origin_cycle,
            rul_cycles=(0, 0, 0),
            ends_by=CAPACITY,
        )
    if not answer.has_life_ahead:
        return CellResult(cell, answer, answer.status, answer.reason)
    if halt:
        return CellResult(cell, answer, halt[0], f"{halt[1]} {answer.reason or ''}".strip())
    return CellResult(cell, answer, answer.status, answer.reason, True, cell.pace or _set_pace(cell, day, life))


def remarks(cell: Cell, life: LifeSettings) -> list[str]:
    """Returns a sentence for each way in which the cell's life is not what the settings lead one to expect."""
    if len(cell.history.cycle) < MIN_READINGS:
        return []
    sentences = []
    if cell.corrected_to_c is not None:
        sentences.append(f"The cold moves its capacity, so its SOH is corrected to {cell.corrected_to_c:z.0f} °C.")
    for measure in MEASURES:
        if measure.limit(cell.row, life) and measure.name not in cell.criteria:
            sentences.append(f"It has too few readings of `{measure.column}` for `{measure.setting}` to apply.")
    if life.unit and cell.ages.unit != life.unit and not cell.history.in_storage:
        sentences.append(why_not_in(life.unit, cell.ages.unit))
    return sentences


def data_age_days(cell: Cell, day: date) -> float | None:
    """Returns the days from the cell's last data to the start of `day`, or None if its logs have no dates."""
    return None if cell.last_unix_s is None else max(0.0, (start_of(day) - cell.last_unix_s) / DAY_S)


def _set_pace(cell: Cell, day: date, life: LifeSettings) -> Pace | None:
    """Returns the pace that `life.cycles_per_day` gives a cell without dates, or None if that is not set.

    The cell's last cycle is taken to end as the run's day begins.
    """
    if life.cycles_per_day is None or cell.last_cycle is None:
        return None
    cycle_s = DAY_S if cell.history.counts_days else DAY_S / life.cycles_per_day
    return Pace(cell.last_cycle, start_of(day), cycle_s, cycle_s)


def _has_failed(cell: Cell) -> bool:
    """Returns whether the cell is marked as failed, and the run is late enough to see its last reading."""
    has_later_readings = len(cell.outcome.cycle) > len(cell.history.cycle)
    return cell.row["state"] == "failed" and cell.last_cycle is not None and not has_later_readings


def _as_failure(cell: Cell, answer: CellForecast) -> CellForecast:
    """Returns the forecast of a failed cell, whose life ended at its last cycle."""
    end = cell.last_cycle
    mode = f" ({cell.row['failure_mode']})" if cell.row["failure_mode"] else ""
    reason = f"It failed at {cell.history.unit} {end}{mode}, as cells.csv says."
    origin = end if answer.origin_cycle is None else answer.origin_cycle
    return CellForecast(
        answer.cell_id,
        "past_end_of_life",
        reason,
        origin,
        answer.present_soh,
        end,
        rul_cycles=(0, 0, 0),
        ends_by="failure",
    )


def _stopped_at_threshold(cell: Cell, answer: CellForecast, halt: str | None) -> bool:
    """Returns whether the test stopped so near the threshold that the cell's life counts as ended.

    Labs end a test as the threshold comes in sight. To censor such cells would drop just those that died.
    """
    history = cell.history
    is_off_test = halt in ("retired", "stale")
    may_have_stopped = is_off_test or (halt is None and cell.last_unix_s is None)
    if not may_have_stopped or (answer.present_soh or np.inf) > history.threshold + NEAR_THRESHOLD:
        return False
    before_end = history.cycle[-TREND_READINGS:] - history.cycle[-1]
    slope, last_soh = np.polyfit(before_end, history.soh[-TREND_READINGS:], 1)
    allowed = max(CYCLES_SHORT, SHARE_OF_LIFE_SHORT * history.cycle[-1])
    if is_off_test:
        allowed = max(allowed, READINGS_SHORT * np.median(np.diff(before_end)))
    return bool(min(last_soh, history.soh[-1]) + allowed * slope <= history.threshold)


def _obstacle(cell: Cell, day: date) -> tuple[str, str] | None:
    """Returns the status and reason of a cell whose data allow no forecast, or None if they allow one."""
    if cell.last_cycle is None:
        none_yet = f"None of its cycles is known to have ended by {day}."
        return "no_data", none_yet if cell.row["cycle_count"] else "No log in the inbox holds a cycle of this cell."
    if cell.row["reuse_reason"]:
        return "channel_reused", cell.row["reuse_reason"]
    if cell.row["soh_basis"] == "none":
        return "no_soh_basis", cell.row["soh_basis_reason"]
    return None


def _halt(cell: Cell, day: date, life: LifeSettings) -> tuple[str, str] | None:
    """Returns the status and reason of a cell that is paused, retired or stale, or None if it is none of these."""
    if (state := cell.row["state"]) in ("paused", "retired"):
        return state, f"cells.csv marks it as {state}."
    # Where only check-ups are recorded, weeks without a row are normal.
    allowed_days = max(life.stale_after_days, 2 * cell.pace.record_s / DAY_S if cell.pace else 0)
    if (age := data_age_days(cell, day)) and age > allowed_days:
        return "stale", f"It has sent no data for {age:.0f} days. Check its channel, or mark it paused in cells.csv."
    return None
