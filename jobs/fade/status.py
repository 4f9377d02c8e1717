"""Each cell's status: the model's answer, set against what is known of the cell's test."""

from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import numpy as np

from fadecast.jobs.decisions.fade_shape import shape_columns
from fadecast.jobs.decisions.knee import knee_columns
from fadecast.jobs.fade.ages import why_not_in
from fadecast.jobs.fade.cells import Cell
from fadecast.jobs.fade.criteria import CAPACITY, MEASURES
from fadecast.jobs.fade.pace import Pace, midnight_unix_s
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.forecast import CellForecast
from fadecast.lstm.fade.targets import P50
from fadecast.schemas.contract import PERCENTILES, Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.units import DAY_S

# A test that stopped at most this much SOH above its threshold, and this many readings before it, has ended.
NEAR_THRESHOLD, READINGS_SHORT = 0.005, 2
# Logs without dates cannot show that a test has stopped. There, what is left must also be too little to matter.
CYCLES_SHORT, SHARE_OF_LIFE_SHORT = 2, 0.005
# The trend that tells whether SOH was about to reach the threshold is fitted to this many last readings.
TREND_READINGS = 10
# Where only check-ups are recorded, weeks without a row are normal. So a cell may miss this many intervals.
STALE_INTERVALS = 2


class StatusReason(NamedTuple):
    """A value of `cell_status.status`, and the sentence that explains it."""

    status: str
    reason: str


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
    """What turns its forecast into dates. None if it is not on test, or no pace is known."""

    @property
    def end_of_life(self) -> int | None:
        """The cycle, or in storage the day, at which life ended, or else its median forecast."""
        if self.forecast.end_of_life_cycle:
            return self.forecast.end_of_life_cycle
        origin = self.forecast.origin_cycle
        median_rul = self.forecast.rul_cycles[P50]
        return None if origin is None or median_rul is None else origin + median_rul

    @property
    def end_soh(self) -> float:
        """The SOH at which its life ends: its threshold, unless another limit comes first."""
        history = self.cell.history
        answer = self.forecast
        if answer.ends_by not in self.cell.criteria or self.end_of_life is None:
            return history.threshold
        if answer.has_ended:
            return float(np.interp(self.end_of_life, history.cycle, history.clean_soh))
        return float(np.interp(self.end_of_life, answer.cycles, answer.soh[P50]))

    def life_columns(self) -> Row:
        """Return the columns of `cell_status` that give the cell's age and whole life in the lab's unit."""
        answer = self.forecast
        ages = self.cell.ages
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
        """Return the columns of `cell_status` that describe the shape of the cell's fade."""
        history = self.cell.history
        life = None if self.cell.row["state"] == "failed" else self.end_of_life
        knee = knee_columns(history)
        if knee["knee_onset"] is not None:
            knee["knee_onset"] = self.cell.ages.age(knee["knee_onset"])
        return {**knee, **shape_columns(history, self.forecast, life, self.end_soh)}


def cell_result(cell: Cell, answer: CellForecast, day: date, life: LifeSettings) -> CellResult:
    """Return a cell's result: the model's answer, amended if the cell has failed or its test has stopped."""
    if _has_failed(cell) and not answer.has_ended:
        answer = _as_failure(cell, answer)
    elif obstacle := _why_no_forecast(cell, day):
        return CellResult(cell, answer, obstacle.status, obstacle.reason)
    off_test = _why_off_test(cell, day, life)
    if answer.has_life_ahead and _stopped_at_threshold(cell, answer, off_test.status if off_test else None):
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
    if off_test:
        return CellResult(cell, answer, off_test.status, f"{off_test.reason} {answer.reason or ''}".strip())
    pace = cell.pace or _pace_from_settings(cell, day, life)
    return CellResult(cell, answer, answer.status, answer.reason, is_on_test=True, pace=pace)


def remarks(cell: Cell, life: LifeSettings) -> list[str]:
    """Return sentences for the cell's `reason`: on any correction for cold, and settings that its data cannot serve."""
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
    """Return the days from the cell's last data to the start of `day`, or None if its logs have no dates."""
    return None if cell.last_unix_s is None else max(0.0, (midnight_unix_s(day) - cell.last_unix_s) / DAY_S)


def _pace_from_settings(cell: Cell, day: date, life: LifeSettings) -> Pace | None:
    """Return the pace that `life.cycles_per_day` gives a cell without dates, or None if that is not set.

    The cell's last cycle is taken to end as the run's day begins.
    """
    if life.cycles_per_day is None or cell.last_cycle is None:
        return None
    cycle_s = DAY_S if cell.history.counts_days else DAY_S / life.cycles_per_day
    return Pace(cell.last_cycle, midnight_unix_s(day), cycle_s, cycle_s)


def _has_failed(cell: Cell) -> bool:
    """Return whether the cell is marked as failed, and the run is late enough to see its last reading."""
    has_later_readings = len(cell.outcome.cycle) > len(cell.history.cycle)
    return cell.row["state"] == "failed" and cell.last_cycle is not None and not has_later_readings


def _as_failure(cell: Cell, answer: CellForecast) -> CellForecast:
    """Return the forecast of a failed cell, whose life ended at its last cycle."""
    end = cell.last_cycle
    mode = f" ({cell.row['failure_mode']})" if cell.row["failure_mode"] else ""
    reason = f"It failed at {cell.history.unit} {end}{mode}, as cells.csv says."
    origin = end if answer.origin_cycle is None else answer.origin_cycle
    return CellForecast(
        answer.cell_id,
        "past_end_of_life",
        reason,
        origin_cycle=origin,
        present_soh=answer.present_soh,
        end_of_life_cycle=end,
        rul_cycles=(0, 0, 0),
        ends_by="failure",
    )


def _stopped_at_threshold(cell: Cell, answer: CellForecast, off_test_status: str | None) -> bool:
    """Return whether the test stopped so near the threshold that the cell's life counts as ended.

    Labs end a test as the threshold comes in sight. To censor such cells would drop just those that died.
    `off_test_status` is the status that `_why_off_test` gives, if any.
    """
    history = cell.history
    has_stopped = off_test_status in ("retired", "stale")
    may_have_stopped = has_stopped or (off_test_status is None and cell.last_unix_s is None)
    if not may_have_stopped or (answer.present_soh or np.inf) > history.threshold + NEAR_THRESHOLD:
        return False
    before_end = history.cycle[-TREND_READINGS:] - history.cycle[-1]
    slope, last_soh = np.polyfit(before_end, history.soh[-TREND_READINGS:], 1)
    allowed = max(CYCLES_SHORT, SHARE_OF_LIFE_SHORT * history.cycle[-1])
    if has_stopped:
        allowed = max(allowed, READINGS_SHORT * np.median(np.diff(before_end)))
    return bool(min(last_soh, history.soh[-1]) + allowed * slope <= history.threshold)


def _why_no_forecast(cell: Cell, day: date) -> StatusReason | None:
    """Return the status and reason of a cell whose data allow no forecast, or None if they allow one."""
    if cell.last_cycle is None:
        if cell.row["cycle_count"]:
            return StatusReason("no_data", f"None of its cycles is known to have ended by {day}.")
        return StatusReason("no_data", "No log in the inbox holds a cycle of this cell.")
    if cell.row["reuse_reason"]:
        return StatusReason("channel_reused", cell.row["reuse_reason"])
    if cell.row["soh_basis"] == "none":
        return StatusReason("no_soh_basis", cell.row["soh_basis_reason"])
    return None


def _why_off_test(cell: Cell, day: date, life: LifeSettings) -> StatusReason | None:
    """Return the status and reason of a cell that is paused, retired or stale, or None if it is none of these."""
    if (state := cell.row["state"]) in ("paused", "retired"):
        return StatusReason(state, f"cells.csv marks it as {state}.")
    interval_days = cell.pace.row_interval_s / DAY_S if cell.pace else 0
    allowed_days = max(life.stale_after_days, STALE_INTERVALS * interval_days)
    if (age := data_age_days(cell, day)) and age > allowed_days:
        advice = "Check its channel, or mark it paused in cells.csv."
        return StatusReason("stale", f"It has sent no data for {age:.0f} days. {advice}")
    return None
