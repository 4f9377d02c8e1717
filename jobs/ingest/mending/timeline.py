"""Gives a log a test time that only runs forward, in seconds wherever a wall clock can vouch for that."""

from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from fadecast.jobs.ingest.mending.sampling import changes, filled_forward, quantile, thinned, usual_interval
from fadecast.jobs.ingest.mending.slips import mistyped_dates
from fadecast.schemas.frames import Array, run_starts, take
from fadecast.schemas.logs import CLOCK, STEP_TIME, TIME, VOLTAGE, Reading, RefusalError

HOUR_S, DAY_S = 3600, 86400
TIME_UNITS = {1e-6: "microseconds", 1e-3: "milliseconds", 1: "seconds", 60: "minutes", 3600: "hours", 86400: "days"}
# Time that goes back in this share of the rows is in no order, or in reverse.
SHUFFLED_SHARE = 0.3
# A clock is coarser than its log if fewer of the rows than this have a time of their own.
SHARE_OF_OWN_TICKS = 0.7
LONGEST_GLITCH_ROWS = 3
ROWS_TO_JUDGE_UNIT = 20_000


def settle_time(reading: Reading) -> bool:
    """Sorts the rows and gives them a test time that runs on. Returns whether its unit is beyond doubt."""
    if CLOCK in reading.columns and np.isnan(reading.columns[CLOCK]).all():
        del reading.columns[CLOCK]
    if CLOCK in reading.columns:
        _drop_mistyped_dates(reading)
    if TIME not in reading.columns and CLOCK in reading.columns:
        reading.reject({"clock_unreadable": np.isnan(reading.columns[CLOCK])})
        _put_in_order(reading)
        reading.columns[TIME] = _time_from_clock(reading)
        sure = True
    else:
        if TIME not in reading.columns:
            _time_from_step_time(reading)
        _put_in_order(reading)
        if CLOCK in reading.columns:
            _restore_hours(reading)
        sure = CLOCK in reading.columns and _check_unit(reading)
    if np.any(reading.columns[TIME][1:] < reading.columns[TIME][:-1]):
        _run_forward(reading)
    if CLOCK in reading.columns and np.isnan(reading.columns[CLOCK]).any():
        time = reading.columns[TIME]
        reading.columns[CLOCK] = time + filled_forward(reading.columns[CLOCK] - time)
    return sure


def clocks_may_change(unix_s: float) -> bool:
    """Whether a local time lies in the small hours of a month in which clocks change."""
    return (unix_s + HOUR_S) % DAY_S < 6 * HOUR_S and datetime.fromtimestamp(unix_s, UTC).month in (3, 4, 9, 10, 11)


def _drop_mistyped_dates(reading: Reading) -> None:
    mistyped = mistyped_dates(reading.columns[CLOCK])
    if count := int(np.count_nonzero(mistyped)):
        date = datetime.fromtimestamp(reading.columns[CLOCK][mistyped][0], UTC)
        reading.columns[CLOCK] = np.where(mistyped, np.nan, reading.columns[CLOCK])
        detail = f"The date {date:%Y-%m-%d} is far from those of the rows around it, and is not used."
        reading.note("date_mistyped", detail, "Check the cycler's clock.", count)


def _time_from_step_time(reading: Reading) -> None:
    if STEP_TIME not in reading.columns:
        raise RefusalError("It has no time column that can be read. Export the test time, or the date with its time.")
    reading.reject({"step_time_unreadable": ~np.isfinite(reading.columns[STEP_TIME])})
    reading.columns[TIME], reading.headers[TIME] = reading.columns[STEP_TIME], reading.headers[STEP_TIME]
    reading.unitless |= {TIME} if STEP_TIME in reading.unitless else set()


def _put_in_order(reading: Reading) -> None:
    """Sorts rows that are newest first, shuffled, or pasted together in the wrong order."""
    keys = [reading.columns[name] for name in (TIME, CLOCK) if name in reading.columns]
    key = keys[-1]
    back = np.flatnonzero(key[1:] < key[:-1]) + 1
    if not len(back):
        return
    is_shuffled = len(back) > max(2, SHUFFLED_SHARE * np.count_nonzero(changes(key)))
    if is_shuffled:
        reversed_rows = np.arange(reading.rows)[::-1]
        order = reversed_rows[np.lexsort([values[::-1] for values in keys])]
    else:
        blocks = sorted(pairwise([0, *back, reading.rows]), key=lambda block: key[block[0]])
        apart = all(key[first[1] - 1] < key[second[0]] for first, second in pairwise(blocks))
        at_midnight = np.all((key[back - 1] < DAY_S) & (key[back - 1] - key[back] > DAY_S - HOUR_S))
        if not apart or at_midnight or np.any(key[back - 1] - key[back] < 2 * HOUR_S):
            return
        order = np.concatenate([np.arange(*block) for block in blocks])
    reading.columns = take(reading.columns, order)
    reading.note("rows_sorted", "The rows were not in order of time, and have been sorted.")


def _time_from_clock(reading: Reading) -> Array:
    """Seconds since the first row, less the hour by which a local clock changes for summer time."""
    clock = reading.columns[CLOCK]
    moved, interval = changes(clock), usual_interval(clock)
    back = (moved >= -HOUR_S) & (moved < -HOUR_S / 2)
    forward = (moved >= HOUR_S) & (moved <= HOUR_S + 1.5 * interval) & (interval < HOUR_S / 3)
    rows = [row for row in np.flatnonzero(back | forward) if clocks_may_change(clock[row])]
    correction = np.zeros(len(clock))
    correction[rows] = -np.sign(moved[rows]) * HOUR_S
    if len(rows):
        detail = "The clock changes by an hour for summer time; durations are corrected for it."
        reading.note("clock_change", detail, "Set `ingest.timezone`, so that times are stored as true UTC.", len(rows))
    return np.asarray(clock - clock[:1] + np.cumsum(correction) + _within_ticks(reading))


def _within_ticks(reading: Reading) -> Array:
    """Spreads evenly the rows that share a second or a minute, where the clock is coarser than the log."""
    clock = reading.columns[CLOCK]
    starts = run_starts(clock)
    tick_s = quantile(np.diff(clock[starts]), 0.5)
    if len(starts) > SHARE_OF_OWN_TICKS * len(clock) or tick_s not in (1, 60):
        return np.zeros(len(clock))
    reading.note("clock_coarse", f"`{reading.headers[CLOCK]}` ticks every {tick_s:g} s; the rows between are spread.")
    sizes = np.diff(starts, append=len(clock))
    return np.asarray(tick_s * (np.arange(len(clock)) - np.repeat(starts, sizes)) / np.repeat(sizes, sizes))


def _restore_hours(reading: Reading) -> None:
    """Takes from the clock the hours of a test time that a spreadsheet has saved as minutes and seconds."""
    time = reading.columns[TIME]
    if not reading.rows or time.max() >= HOUR_S:
        return
    behind_s = filled_forward(reading.columns[CLOCK] - time)
    hours = np.round((behind_s - behind_s[0]) / HOUR_S)
    if hours.any() and np.all(np.abs(behind_s - behind_s[0] - hours * HOUR_S) <= 61):
        reading.columns[TIME] = time + hours * HOUR_S
        reading.note("hours_restored", f"`{reading.headers[TIME]}` has lost its hours; they are taken from the clock.")


def _check_unit(reading: Reading) -> bool:
    """Converts the test time to seconds by the wall clock. Returns whether the two keep pace in any unit."""
    ticks, seconds = (np.diff(reading.columns[name][:ROWS_TO_JUDGE_UNIT]) for name in (TIME, CLOCK))
    usable = (ticks >= 0) & (seconds >= 0)
    for intervals, at_least in ((ticks, 0), (seconds, 60)):  # Pauses and glitches prove nothing.
        usable &= intervals <= max(at_least, 10 * quantile(thinned(intervals[usable]), 0.8))
    ticked, elapsed = ticks[usable].sum(), seconds[usable].sum()
    if not ticked or elapsed < 5:
        return False
    factor = next((factor for factor in TIME_UNITS if 0.7 < elapsed / ticked / factor < 1.4), None)
    header = reading.headers[TIME]
    if factor is None:
        if elapsed > 600:
            detail = f"The clock runs {elapsed / ticked:.3g} times as fast as `{header}`, which is used."
            reading.note("clock_disagrees", detail, "Check the export's time columns.")
        return False
    if factor != 1:
        reading.columns[TIME] = reading.columns[TIME] * factor
        scale = f"in {TIME_UNITS[factor]}" if TIME in reading.unitless else f"off by a factor of {factor:g}"
        reading.note("time_unit", f"The clock shows that `{header}` is {scale}; it is read accordingly.")
    reading.unitless.discard(TIME)
    return True


def _run_forward(reading: Reading) -> None:
    """Repairs time that goes back: a glitch is rejected, rows exported twice are dropped, and a restart counts on."""
    time = reading.columns[TIME]
    interval = usual_interval(time)
    glitches, repeats = np.zeros(len(time), bool), np.zeros(len(time), bool)
    offsets = np.zeros(len(time))
    backs = np.flatnonzero(time[1:] < time[:-1]) + 1
    restarted_at = 0
    for row, next_back in pairwise([*backs, len(time)]):
        if glitches[row]:
            continue
        if glitch := _glitch(time, row, interval):
            glitches[glitch] = True
        elif count := _repeated_rows(reading, restarted_at, row, next_back):
            repeats[row : row + count] = True
        else:
            offsets[row] = time[row - 1] + _pause_s(reading, row, interval) - time[row]
            restarted_at = row
    if restarts := np.count_nonzero(offsets):
        reading.note("time_restarts", "Time starts again inside the file; it is continued.", rows=int(restarts))
    reading.columns[TIME] = time + np.cumsum(offsets)
    reading.reject({"time_goes_back": glitches})
    reading.drop_repeats(repeats[~glitches])
    reading.columns[TIME] = np.maximum.accumulate(reading.columns[TIME])


def _glitch(time: Array, row: int, interval: float) -> slice | None:
    """The few rows at `row` that are out of line, if time then goes on where it was."""
    if row >= 2 and time[row - 2] <= time[row] and time[row - 1] - time[row - 2] > 10 * interval:
        return slice(row - 1, row)
    for stop in range(row + 1, min(row + LONGEST_GLITCH_ROWS + 1, len(time))):
        if time[stop] >= time[row - 1]:
            # The time of a short step also catches up, but from zero and without a leap.
            out_of_line = time[stop] - time[stop - 1] > 3 * interval or time[row] > 2 * interval
            return slice(row, stop) if out_of_line else None
    return None


def _repeated_rows(reading: Reading, first: int, row: int, stop: int) -> int:
    """How many rows from `row` on repeat rows since `first`."""
    time, voltage = reading.columns[TIME], reading.columns[VOLTAGE]
    earlier = np.maximum.accumulate(time[first:row])
    again = slice(row, row + int(np.searchsorted(time[row:stop], earlier[-1], "right")))
    twins = first + np.searchsorted(earlier, time[again])
    same = (time[twins] == time[again]) & (voltage[twins] == voltage[again])
    if CLOCK in reading.columns:
        same &= reading.columns[CLOCK][twins] == reading.columns[CLOCK][again]
    return len(same) if len(same) and same.mean() > 0.8 else 0


def _pause_s(reading: Reading, row: int, interval: float) -> float:
    """How long passed between the row before a restart and the row after it."""
    before, after = reading.columns[TIME][row - 1 : row + 1]
    if CLOCK in reading.columns and (pause := np.diff(reading.columns[CLOCK][row - 1 : row + 1])[0]) >= 0:
        return float(after if abs(pause - after) <= 1 else pause)
    for period_s in (HOUR_S, DAY_S):  # Minutes and seconds at the full hour, or a time of day at midnight.
        if before < period_s and period_s - before + after <= 2 * interval:
            return float(period_s - before + after)
    return float(after if 0 <= after <= 2 * interval else interval)
