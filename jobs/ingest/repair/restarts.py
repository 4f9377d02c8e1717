"""Repairs a test time that goes back: rejects a glitch, drops rows exported twice, and counts on after a restart."""

import math
from itertools import pairwise

import numpy as np

from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.repair.sampling import usual_interval
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.measurement_columns import CLOCK, TIME, VOLTAGE
from fadecast.schemas.units import DAY_S, HOUR_S

MAX_GLITCH_ROWS = 3
# A single row that leaps ahead by this many intervals, while the next goes on as before, is a glitch.
GLITCH_OVER_INTERVAL = 10
# Time that catches up by a leap of over this many intervals was a glitch too.
CATCH_UP_INTERVALS = 3
# A time or a pause of up to this many intervals is what an ordinary restart from zero gives.
NEAR_ZERO_INTERVALS = 2
# Rows are exported twice if this share of them have the time and the voltage of an earlier row.
REPEATED_SHARE = 0.8
# A timer has overflowed if that explains the interval across the restart to within this share of a usual one.
OVERFLOW_TOLERANCE = 0.05


def make_time_run_forward(log: RawTable) -> RawTable:
    """Return the log with a test time that never falls."""
    time = log.columns[TIME]
    goes_back = np.flatnonzero(time[1:] < time[:-1]) + 1
    if not len(goes_back):
        return log
    interval_s = usual_interval(time)
    is_glitch = np.zeros(len(time), bool)
    is_repeat = np.zeros(len(time), bool)
    offsets_s = np.zeros(len(time))
    last_restart = 0
    for row, next_back in pairwise([*goes_back, len(time)]):
        if is_glitch[row]:
            continue
        if glitch := _find_glitch(time, row, interval_s):
            is_glitch[glitch] = True
        elif count := _count_repeated_rows(log.columns, last_restart, row, next_back):
            is_repeat[row : row + count] = True
        else:
            offsets_s[row] = time[row - 1] + _pause_s(log.columns, row, interval_s) - time[row]
            last_restart = row
    if restarts := int(np.count_nonzero(offsets_s)):
        detail = "Time starts again inside the file; it is continued."
        log = log.with_findings(Finding.info("time_restarts", detail, rows=restarts))
    log = log.with_columns({TIME: time + np.cumsum(offsets_s)})
    log = log.reject_rows({"time_goes_back": is_glitch}).without_repeats(is_repeat[~is_glitch])
    return log.with_columns({TIME: np.maximum.accumulate(log.columns[TIME])})


def _find_glitch(time: Array, row: int, interval_s: float) -> slice | None:
    """Return the few rows around `row` that are out of line, if time then goes on where it was."""
    leapt_ahead = row >= 2 and time[row - 1] - time[row - 2] > GLITCH_OVER_INTERVAL * interval_s
    if leapt_ahead and time[row - 2] <= time[row]:
        return slice(row - 1, row)
    for stop in range(row + 1, min(row + MAX_GLITCH_ROWS + 1, len(time))):
        if time[stop] >= time[row - 1]:
            # The time of a short step also catches up, but from zero and without a leap.
            is_out_of_line = (
                time[stop] - time[stop - 1] > CATCH_UP_INTERVALS * interval_s
                or time[row] > NEAR_ZERO_INTERVALS * interval_s
            )
            return slice(row, stop) if is_out_of_line else None
    return None


def _count_repeated_rows(columns: Frame, first: int, row: int, stop: int) -> int:
    """Return how many of the rows from `row` up to `stop` repeat rows from `first` on."""
    time = columns[TIME]
    earlier_times = np.maximum.accumulate(time[first:row])
    suspects = slice(row, row + int(np.searchsorted(time[row:stop], earlier_times[-1], "right")))
    originals = first + np.searchsorted(earlier_times, time[suspects])
    is_same = np.ones(len(originals), bool)
    for name in (name for name in (TIME, VOLTAGE, CLOCK) if name in columns):
        is_same &= columns[name][originals] == columns[name][suspects]
    return len(is_same) if len(is_same) and is_same.mean() > REPEATED_SHARE else 0


def _pause_s(columns: Frame, row: int, interval_s: float) -> float:
    """Return how long passed between the row before a restart and the row after it."""
    time = columns[TIME]
    before, after = float(time[row - 1]), float(time[row])
    if CLOCK in columns and (by_clock_s := columns[CLOCK][row] - columns[CLOCK][row - 1]) >= 0:
        return after if abs(by_clock_s - after) <= 1 else float(by_clock_s)
    for period_s in (HOUR_S, DAY_S):  # Minutes and seconds at the full hour, or a time of day at midnight.
        if before < period_s and period_s - before + after <= NEAR_ZERO_INTERVALS * interval_s:
            return period_s - before + after
    last_interval_s = before - time[max(row - 2, 0)]
    for overflow_s in _overflow_periods(before):
        pause_s = overflow_s - before + after
        if any(math.isclose(pause_s, usual_s, rel_tol=OVERFLOW_TOLERANCE) for usual_s in (last_interval_s, interval_s)):
            return pause_s
    return after if 0 <= after <= NEAR_ZERO_INTERVALS * interval_s else interval_s


def _overflow_periods(time_s: float) -> list[float]:
    """Return the next round values at which a timer may overflow: a whole hour, a power of ten and a power of two."""
    if time_s <= 1:
        return []
    whole_hour = HOUR_S * math.ceil(time_s / HOUR_S)
    return [whole_hour, 10 ** math.ceil(math.log10(time_s)), 2 ** math.ceil(math.log2(time_s))]
