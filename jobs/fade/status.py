"""Each cell's status: the model's forecast, set against what is known of the cell's test."""

from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import numpy as np

from fadecast.jobs.decisions.fade_shape import shape_columns
from fadecast.jobs.decisions.knee import knee_columns
from fadecast.jobs.fade.ages import why_not_in_unit
from fadecast.jobs.fade.cells import Cell
from fadecast.jobs.fade.criteria import CAPACITY, MEASURES
from fadecast.jobs.fade.pace import Pace, midnight_unix_s
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.forecast import CellForecast
from fadecast.lstm.fade.life import STOPPED_ABOVE_SOH
from fadecast.lstm.fade.targets import P50
from fadecast.schemas.contract import PERCENTILES, Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.units import DAY_S

# A test that stopped just above its threshold has ended if its trend would have got there within this many cycles, or
# within this share of its age.
MAX_CYCLES_SHORT, MAX_SHARE_OF_AGE_SHORT = 2, 0.005
# A test that is known to have stopped may instead be this many readings short. Logs without dates cannot show that.
MAX_READINGS_SHORT = 2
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
        """The cycle at which life ended, or else its median forecast. It is a day for a cell counted in days."""
        if self.forecast.end_of_life_cycle:
            return self.forecast.end_of_life_cycle
        origin = self.forecast.origin_cycle
        median_rul = self.forecast.rul_cycles[P50]
        return None if origin is None or median_rul is None else origin + median_rul

    @property
    def end_soh(self) -> float:
        """The SOH at which its life ends: its threshold, unless another limit comes first."""
        history = self.cell.history
        forecast = self.forecast
        if forecast.ends_by not in self.cell.criteria or self.end_of_life is None:
            return history.threshold
        if forecast.has_ended:
            return float(np.interp(self.end_of_life, history.cycle, history.clean_soh))
        return float(np.interp(self.end_of_life, forecast.cycles, forecast.soh[P50]))

    def life_columns(self) -> Row:
        """Return the cell's age, P10, P50 and P90 of its whole life, and what ends it, as columns of `cell_status`.

        They are in the unit that `life.unit` sets if the cell's age can be converted to it, and otherwise in that of
        its logs. The column `life_unit` says which.
        """
        forecast = self.forecast
        ages = self.cell.ages
        columns: Row = {"life_unit": ages.unit}
        if forecast.origin_cycle is None:
            return columns
        columns["age"] = ages.age(forecast.origin_cycle)
        if self.end_of_life is not None:
            columns["ends_by"] = forecast.ends_by
        for quantile, (percentile, left) in enumerate(zip(PERCENTILES, forecast.rul_cycles, strict=True)):
            if forecast.has_ended:
                columns[f"life_p{percentile}"] = ages.age(max(self.end_of_life or 0, 1))
            elif left is not None:
                end = np.array([forecast.origin_cycle + left], dtype=np.float64)
                columns[f"life_p{percentile}"] = float(ages.along(forecast, quantile, end)[0])
        return columns

    def fade_shape_columns(self) -> Row:
        """Return the columns of `cell_status` that describe the shape of the cell's fade."""
        history = self.cell.history
        life = None if self.cell.row["state"] == "failed" else self.end_of_life
        knee = knee_columns(history)
        if knee["knee_onset"] is not None:
            knee["knee_onset"] = self.cell.ages.age(knee["knee_onset"])
        return {**knee, **shape_columns(history, self.forecast, life, self.end_soh)}


def cell_result(cell: Cell, forecast: CellForecast, day: date, life: LifeSettings) -> CellResult:
    """Return a cell's result: the model's forecast, amended if the cell has failed or its test has stopped."""
    if _has_failed(cell) and not forecast.has_ended:
        forecast = _as_failure(cell, forecast)
    elif obstacle := _why_no_forecast(cell, day):
        return CellResult(cell, forecast, obstacle.status, obstacle.reason)
    off_test = _why_off_test(cell, day, life)
    if forecast.has_life_ahead and _stopped_at_threshold(cell, forecast, off_test.status if off_test else None):
        reason = f"Its test stopped at {cell.history.unit} {forecast.origin_cycle}, as SOH was reaching the threshold."
        forecast = replace(
            forecast,
            status="past_end_of_life",
            reason=reason,
            end_of_life_cycle=forecast.origin_cycle,
            rul_cycles=(0, 0, 0),
            ends_by=CAPACITY,
        )
    if not forecast.has_life_ahead:
        return CellResult(cell, forecast, forecast.status, forecast.reason)
    if off_test:
        return CellResult(cell, forecast, off_test.status, f"{off_test.reason} {forecast.reason or ''}".strip())
    pace = cell.pace or _pace_from_settings(cell, day, life)
    return CellResult(cell, forecast, forecast.status, forecast.reason, is_on_test=True, pace=pace)


def reason_notes(cell: Cell, life: LifeSettings) -> list[str]:
    """Return the sentences to add to `cell_status.reason`, whatever the cell's status.

    They say if its SOH was corrected for cold, if it has too few readings for one of its limits to apply, and if its
    life cannot be given in the unit that the settings ask for.
    """
    if len(cell.history.cycle) < MIN_READINGS:
        return []
    sentences = []
    if cell.corrected_to_c is not None:
        sentences.append(f"The cold moves its capacity, so its SOH is corrected to {cell.corrected_to_c:z.0f} °C.")
    for measure in MEASURES:
        if measure.limit(cell.row, life) and measure.name not in cell.criteria:
            sentences.append(f"It has too few readings of `{measure.column}` for `{measure.setting}` to apply.")
    if life.unit and cell.ages.unit != life.unit and not cell.history.in_storage:
        sentences.append(why_not_in_unit(life.unit, cell.ages.unit))
    return sentences


def data_age_days(cell: Cell, day: date) -> float | None:
    """Return the days from the cell's last data to the start of `day`, or None if its logs have no dates."""
    return None if cell.last_unix_s is None else max(0.0, (midnight_unix_s(day) - cell.last_unix_s) / DAY_S)


def _pace_from_settings(cell: Cell, day: date, life: LifeSettings) -> Pace | None:
    """Return the time per cycle that `life.cycles_per_day` gives a cell without dates, or None if that is not set.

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


def _as_failure(cell: Cell, forecast: CellForecast) -> CellForecast:
    """Return the forecast of a failed cell, whose life ended at its last cycle."""
    end = cell.last_cycle
    mode = f" ({cell.row['failure_mode']})" if cell.row["failure_mode"] else ""
    reason = f"It failed at {cell.history.unit} {end}{mode}, as cells.csv says."
    origin = end if forecast.origin_cycle is None else forecast.origin_cycle
    return CellForecast(
        forecast.cell_id,
        "past_end_of_life",
        reason,
        origin_cycle=origin,
        present_soh=forecast.present_soh,
        end_of_life_cycle=end,
        rul_cycles=(0, 0, 0),
        ends_by="failure",
    )


def _stopped_at_threshold(cell: Cell, forecast: CellForecast, off_test_status: str | None) -> bool:
    """Return whether the test stopped so near the threshold that the cell's life counts as ended.

    Labs end a test as the threshold comes in sight. To censor such cells would drop just those that died.
    `off_test_status` is the status that `_why_off_test` gives, if any.
    """
    history = cell.history
    has_stopped = off_test_status in ("retired", "stale")
    may_have_stopped = has_stopped or (off_test_status is None and cell.last_unix_s is None)
    if not may_have_stopped or (forecast.present_soh or np.inf) > history.threshold + STOPPED_ABOVE_SOH:
        return False
    before_end = history.cycle[-TREND_READINGS:] - history.cycle[-1]
    slope, last_soh = np.polyfit(before_end, history.soh[-TREND_READINGS:], 1)
    allowed_cycles = max(MAX_CYCLES_SHORT, MAX_SHARE_OF_AGE_SHORT * history.cycle[-1])
    if has_stopped:
        allowed_cycles = max(allowed_cycles, MAX_READINGS_SHORT * np.median(np.diff(before_end)))
    return bool(min(last_soh, history.soh[-1]) + allowed_cycles * slope <= history.threshold)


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
