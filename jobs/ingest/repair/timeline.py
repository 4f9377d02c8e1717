"""Gives a log a test time that only runs forward, in seconds wherever a wall clock can vouch for that."""

from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from fadecast.jobs.ingest.findings import Finding, RefusalError
from fadecast.jobs.ingest.frames import run_starts
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.quantities import STEP_TIME
from fadecast.jobs.ingest.repair.restarts import make_time_run_forward
from fadecast.jobs.ingest.repair.sampling import (
    USUAL_INTERVAL_QUANTILE,
    changes,
    fill_forward,
    quantile,
    subsample,
    usual_interval,
)
from fadecast.jobs.ingest.repair.typos import is_mistyped_date
from fadecast.schemas.measurement_columns import CLOCK, TIME
from fadecast.schemas.units import DAY_S, HOUR_S, MINUTE_S

TIME_UNITS = {
    1e-6: "microseconds",
    1e-3: "milliseconds",
    1: "seconds",
    MINUTE_S: "minutes",
    HOUR_S: "hours",
    DAY_S: "days",
}
# Time that goes back in this share of the rows is in no order, or in reverse.
SHUFFLED_SHARE = 0.3
# Time that goes back by less than this is a clock that was set, and no block of rows out of order.
MIN_MISPLACEMENT_S = 2 * HOUR_S
# A clock is coarser than its log if fewer of the rows than this have a time of their own.
DISTINCT_TIMES_SHARE = 0.7
MAX_CLOCK_TICK_S = 60
ROWS_TO_JUDGE_UNIT = 20_000
# The clock and the test time keep pace if their ratio is within these multiples of a unit.
KEEPS_PACE = (0.7, 1.4)
# How much clock time it takes to show a unit, and to show that the two disagree.
SECONDS_TO_SHOW_UNIT = 5
SECONDS_TO_SHOW_DISAGREEMENT = 600
# When comparing the two, an interval over this multiple of the usual one is a pause or a glitch, and is left out.
OUTLIER_OVER_USUAL = 10
# A clock that goes forward for summer time jumps by an hour plus at most this many intervals. That can be told from an
# ordinary interval only in a log with more than this many rows to the hour.
CLOCK_CHANGE_SLACK_INTERVALS = 1.5
MIN_ROWS_PER_HOUR = 3
CLOCK_CHANGE_MONTHS = (3, 4, 9, 10, 11)


def repair_time(log: RawTable) -> tuple[RawTable, bool]:
    """Return the log in order, with a test time that runs on, and whether that time's unit is certain."""
    if CLOCK in log.columns and np.isnan(log.columns[CLOCK]).all():
        log = log.without_columns(CLOCK)
    if CLOCK not in log.columns:
        log = _sort_rows(_with_test_time(log))
        return make_time_run_forward(log), False

    log = _drop_mistyped_dates(log)
    if TIME in log.columns:
        log, is_unit_known = _repair_time_unit(_restore_hours(_sort_rows(log)))
    else:
        log = _sort_rows(log.reject_rows({"clock_unreadable": np.isnan(log.columns[CLOCK])}))
        log = _spread_within_ticks(_time_from_clock(log))
        is_unit_known = True
    log = make_time_run_forward(log)
    time, clock = log.columns[TIME], log.columns[CLOCK]
    if np.isnan(clock).any():
        log = log.with_columns({CLOCK: time + fill_forward(clock - time)})
    return log, is_unit_known


def clocks_may_change(unix_s: float) -> bool:
    """Return whether a local time lies between 23:00 and 05:00 in a month in which clocks change for summer time."""
    time_of_day_s = unix_s % DAY_S
    is_night = time_of_day_s >= 23 * HOUR_S or time_of_day_s < 5 * HOUR_S
    return is_night and datetime.fromtimestamp(unix_s, UTC).month in CLOCK_CHANGE_MONTHS


def _with_test_time(log: RawTable) -> RawTable:
    """Return the log with its step time as its test time, if it has no other."""
    if TIME in log.columns:
        return log
    if STEP_TIME not in log.columns:
        raise RefusalError("It has no time column that can be read. Export the test time, or the date with its time.")
    log = log.reject_rows({"step_time_unreadable": ~np.isfinite(log.columns[STEP_TIME])})
    return log.with_column(TIME, log.columns[STEP_TIME], log.headers[STEP_TIME], STEP_TIME in log.unitless)


def _drop_mistyped_dates(log: RawTable) -> RawTable:
    """Empty the dates that are months away from those around them."""
    clock = log.columns[CLOCK]
    is_mistyped = is_mistyped_date(clock)
    if not is_mistyped.any():
        return log
    date = datetime.fromtimestamp(clock[is_mistyped][0], UTC)
    detail = f"The date {date:%Y-%m-%d} is far from those of the rows around it, and is not used."
    finding = Finding.warning("date_mistyped", detail, "Check the cycler's clock.", int(is_mistyped.sum()))
    return log.with_columns({CLOCK: np.where(is_mistyped, np.nan, clock)}).with_findings(finding)


def _sort_rows(log: RawTable) -> RawTable:
    """Sort rows that are newest first, shuffled, or pasted together in the wrong order. Leave restarts as they are."""
    keys = [log.columns[name] for name in (TIME, CLOCK) if name in log.columns]
    time = keys[-1]
    goes_back = np.flatnonzero(time[1:] < time[:-1]) + 1
    if not len(goes_back):
        return log
    if len(goes_back) > max(2, SHUFFLED_SHARE * np.count_nonzero(changes(time))):
        # Sorted from the end, so that rows with one time come out right in a log that is newest first.
        order = np.arange(log.rows)[::-1][np.lexsort([values[::-1] for values in keys])]
    else:
        blocks = sorted(pairwise([0, *goes_back, log.rows]), key=lambda block: time[block[0]])
        are_disjoint = all(time[stop - 1] < time[start] for (_, stop), (start, _) in pairwise(blocks))
        drops_s = time[goes_back - 1] - time[goes_back]
        is_time_of_day = np.all((time[goes_back - 1] < DAY_S) & (drops_s > DAY_S - HOUR_S))
        if not are_disjoint or is_time_of_day or np.any(drops_s < MIN_MISPLACEMENT_S):
            return log
        order = np.concatenate([np.arange(*block) for block in blocks])
    finding = Finding.info("rows_sorted", "The rows were not in order of time, and have been sorted.")
    return log.with_rows(order).with_findings(finding)


def _time_from_clock(log: RawTable) -> RawTable:
    """Add the seconds since the first row as the test time, less the hour by which a clock changes for summer time."""
    clock = log.columns[CLOCK]
    moves_s = changes(clock)
    interval_s = usual_interval(clock)
    goes_back = (moves_s >= -HOUR_S) & (moves_s < -HOUR_S / 2)
    goes_forward = (moves_s >= HOUR_S) & (moves_s <= HOUR_S + CLOCK_CHANGE_SLACK_INTERVALS * interval_s)
    goes_forward &= interval_s < HOUR_S / MIN_ROWS_PER_HOUR
    rows = [row for row in np.flatnonzero(goes_back | goes_forward) if clocks_may_change(clock[row])]
    correction_s = np.zeros(len(clock))
    correction_s[rows] = -np.sign(moves_s[rows]) * HOUR_S
    log = log.with_columns({TIME: clock - clock[:1] + np.cumsum(correction_s)})
    if not rows:
        return log
    detail = "The clock changes by an hour for summer time; durations are corrected for it."
    action = "Set `ingest.timezone`, so that times are stored as true UTC."
    return log.with_findings(Finding.warning("clock_change", detail, action, len(rows)))


def _spread_within_ticks(log: RawTable) -> RawTable:
    """Spread evenly in test time the rows that share a second or a minute, where the clock is coarser than the log."""
    clock = log.columns[CLOCK]
    starts = run_starts(clock)
    tick_s = quantile(np.diff(clock[starts]), 0.5)
    if len(starts) > DISTINCT_TIMES_SHARE * len(clock) or tick_s not in (1, MAX_CLOCK_TICK_S):
        return log
    sizes = np.diff(starts, append=len(clock))
    within_tick_s = tick_s * (np.arange(len(clock)) - np.repeat(starts, sizes)) / np.repeat(sizes, sizes)
    detail = f"`{log.headers[CLOCK]}` ticks every {tick_s:g} s; the rows between are spread."
    finding = Finding.info("clock_coarse", detail)
    return log.with_columns({TIME: log.columns[TIME] + within_tick_s}).with_findings(finding)


def _restore_hours(log: RawTable) -> RawTable:
    """Add the missing hours to a test time that a spreadsheet has cut to `mm:ss`, using the wall-clock column."""
    time = log.columns[TIME]
    if not log.rows or time.max() >= HOUR_S:
        return log
    behind_s = fill_forward(log.columns[CLOCK] - time)
    lost_s = behind_s - behind_s[0]
    hours = np.round(lost_s / HOUR_S)
    if not hours.any() or not np.all(np.abs(lost_s - hours * HOUR_S) <= MAX_CLOCK_TICK_S + 1):
        return log
    detail = f"`{log.headers[TIME]}` has lost its hours; they are taken from the clock."
    return log.with_columns({TIME: time + hours * HOUR_S}).with_findings(Finding.info("hours_restored", detail))


def _repair_time_unit(log: RawTable) -> tuple[RawTable, bool]:
    """Convert the test time to seconds by the wall clock. Return also whether the two keep pace in any unit."""
    time_steps, clock_steps = (np.diff(log.columns[name][:ROWS_TO_JUDGE_UNIT]) for name in (TIME, CLOCK))
    is_usable = (time_steps >= 0) & (clock_steps >= 0)
    usual_time_step = quantile(subsample(time_steps[is_usable]), USUAL_INTERVAL_QUANTILE)
    is_usable &= time_steps <= OUTLIER_OVER_USUAL * usual_time_step
    usual_clock_step_s = quantile(subsample(clock_steps[is_usable]), USUAL_INTERVAL_QUANTILE)
    is_usable &= clock_steps <= max(MAX_CLOCK_TICK_S, OUTLIER_OVER_USUAL * usual_clock_step_s)
    counted, elapsed_s = time_steps[is_usable].sum(), clock_steps[is_usable].sum()
    if not counted or elapsed_s < SECONDS_TO_SHOW_UNIT:
        return log, False
    pace = elapsed_s / counted
    factor = next((factor for factor in TIME_UNITS if KEEPS_PACE[0] < pace / factor < KEEPS_PACE[1]), None)
    header = log.headers[TIME]
    if factor is None:
        if elapsed_s > SECONDS_TO_SHOW_DISAGREEMENT:
            detail = f"The clock runs {pace:.3g} times as fast as `{header}`, which is used."
            log = log.with_findings(Finding.warning("clock_disagrees", detail, "Check the export's time columns."))
        return log, False
    if factor == 1:
        return log.with_column(TIME, log.columns[TIME], header), True
    scale = f"in {TIME_UNITS[factor]}" if TIME in log.unitless else f"off by a factor of {factor:g}"
    finding = Finding.info("time_unit", f"The clock shows that `{header}` is {scale}; it is read accordingly.")
    return log.with_column(TIME, log.columns[TIME] * factor, header).with_findings(finding), True
