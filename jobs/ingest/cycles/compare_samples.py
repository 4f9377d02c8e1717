"""Compares the samples of two logs that cover the same time."""

from datetime import UTC, datetime

import numpy as np

from fadecast.jobs.ingest.frames import length
from fadecast.jobs.ingest.repair.sampling import changes, resolution, rows_after_gaps, subsample
from fadecast.jobs.ingest.repair.timeline import clocks_may_change
from fadecast.jobs.ingest.source import Source
from fadecast.schemas.arrays import Array, Frame, take
from fadecast.schemas.measurement_columns import CLOCK, CURRENT, NET, TIME, VOLTAGE
from fadecast.schemas.units import HOUR_S, MINUTE_S

# Two exports are of one test if this share of the rows compared agree.
AGREEING_SHARE = 0.9
ROWS_TO_COMPARE = 300
ROWS_TO_INTERPOLATE = 500
# A little over half of the last digit, which is how far rounding moves a value.
VALUE_ROUNDING = 0.55
TIME_ROUNDING = 0.51
MIN_TIME_RESOLUTION_S = 0.01
# Allowances for floating-point error: in a time, and as a share of a column's largest value.
FLOAT_ERROR_S = 1e-6
FLOAT_ERROR_SHARE = 1e-6
# A round value such as 2 A looks coarser than it was logged. No cycler's last digit is larger than this.
MAX_LAST_DIGIT = 0.01
# How far two samplings of one test may differ by noise: in volts, and as a share of the highest current.
VOLTAGE_NOISE_V = 0.0015
CURRENT_NOISE = 0.005
# Clocks that overlap for less than this are merely set a little apart.
MIN_CONFLICT_S = 60
# A row is covered by a log that ends within this share of an interval of it. Under half, so that the next is not.
COVERED_WITHIN_INTERVAL = 0.4
# This many rows may share a time where one step ends and the next begins.
MAX_ROWS_AT_ONE_TIME = 3


def time_shift_between(log: Frame, other: Frame) -> float | None:
    """Return what to add to the log's test time to get the other's, or None if they are not exports of one test."""
    if _have_same_rows(log, other):
        return 0.0
    if CLOCK not in log or CLOCK not in other:
        return None
    inside = np.flatnonzero((log[CLOCK] >= other[CLOCK].min()) & (log[CLOCK] <= other[CLOCK].max()))
    if not len(inside):
        return None
    for row in inside[[0, -1]]:
        nearest = np.argmin(np.abs(other[CLOCK] - log[CLOCK][row]))
        shift_s = float(other[TIME][nearest] + (log[CLOCK][row] - other[CLOCK][nearest]) - log[TIME][row])
        if _agree_when_interpolated(log, other, shift_s):
            return shift_s
    return None


def share_not_covered(time: Array, other: Frame, interval_s: float) -> Array:
    """Return, for each row of a log, the share of its charge that the `other` log does not hold too.

    The share is NaN for a row that `other` covers, a fraction for the first row after those, and otherwise 1. `time` is
    the log's test time, aligned with that of `other`, and `interval_s` is its usual time between rows.
    """
    # The other log covers the stretches between those of its gaps in which it has counted no charge.
    gaps = rows_after_gaps(changes(other[TIME]))
    gaps = gaps[other[NET][gaps] == other[NET][gaps - 1]]
    starts = other[TIME][np.append(0, gaps)]
    ends = other[TIME][np.append(gaps - 1, -1)]
    slack_s = min(TIME_ROUNDING, COVERED_WITHIN_INTERVAL * interval_s) + FLOAT_ERROR_S
    stretch = np.searchsorted(starts - slack_s, time, "right") - 1
    is_covered = (stretch >= 0) & (time <= ends[stretch] + slack_s)
    share = np.where(is_covered, np.nan, 1.0)
    first_beyond = np.flatnonzero(is_covered[:-1] & ~is_covered[1:]) + 1
    beyond_s = time[first_beyond] - ends[stretch[first_beyond]]
    share[first_beyond] = np.minimum(beyond_s / (time[first_beyond] - time[first_beyond - 1]), 1)
    return share


def find_contradiction(log: Source, rows: Frame, other: Source, other_rows: Frame) -> str | None:
    """Return a message if two logs, which are not of one test, claim the same cell at the same clock time."""
    if CLOCK not in rows or CLOCK not in other_rows:
        return None
    clock, other_clock = rows[CLOCK], other_rows[CLOCK]
    start, end = max(clock[0], other_clock[0]), min(clock[-1], other_clock[-1])
    clocks_went_back = end - start <= HOUR_S and clocks_may_change(start)
    follows_other = clock[-1] > end and other_clock[0] < start
    if end - start <= MIN_CONFLICT_S or (clocks_went_back and follows_other):
        return None
    return (
        f"{other.path} and {log.path} would both be cell {log.cell_id}, yet they contradict each other from "
        f"{datetime.fromtimestamp(start, UTC):%Y-%m-%d %H:%M}. If they are different cells, give each its own folder "
        "or set `ingest.cell_id_pattern`; if one is wrong, remove it with `fadecast forget`."
    )


def _have_same_rows(first: Frame, second: Frame) -> bool:
    """Return whether two logs have the same samples, apart from rounding, where their test times overlap.

    The tolerance is tight, because a restarted test gives similar values but not equal ones. It is enough that
    `AGREEING_SHARE` of a subsample of the rows match. The result is False if the logs do not overlap.
    """
    sparse, dense = sorted((_rows_within(first, second), _rows_within(second, first)), key=length)
    if not length(sparse):
        return False
    probes = {name: subsample(sparse[name], ROWS_TO_COMPARE) for name in (TIME, VOLTAGE, CURRENT)}
    slack_s = TIME_ROUNDING * max(resolution(sparse[TIME]), resolution(dense[TIME]), MIN_TIME_RESOLUTION_S)
    first_candidate = np.searchsorted(dense[TIME], probes[TIME] - slack_s)
    candidates = np.minimum(first_candidate[:, None] + np.arange(MAX_ROWS_AT_ONE_TIME), length(dense) - 1)
    is_same = np.abs(dense[TIME][candidates] - probes[TIME][:, None]) <= 2 * slack_s
    for name in (VOLTAGE, CURRENT):
        float_error = FLOAT_ERROR_SHARE * np.abs(probes[name]).max()
        allowed = VALUE_ROUNDING * _last_digit(sparse[name], dense[name]) + float_error
        is_same &= np.abs(dense[name][candidates] - probes[name][:, None]) <= allowed
    return bool(is_same.any(axis=1).mean() >= AGREEING_SHARE)


def _rows_within(log: Frame, other: Frame) -> Frame:
    """Return the log's rows that lie within the other's span of test time."""
    first, stop = np.searchsorted(
        log[TIME], [other[TIME][0] - MIN_TIME_RESOLUTION_S, other[TIME][-1] + MIN_TIME_RESOLUTION_S]
    )
    return take(log, slice(first, stop))


def _last_digit(first: Array, second: Array) -> float:
    """Return the resolution, such as 0.001, of the more coarsely rounded of two columns, at most `MAX_LAST_DIGIT`."""
    return min(max(resolution(first), resolution(second)), MAX_LAST_DIGIT)


def _agree_when_interpolated(log: Frame, other: Frame, shift_s: float) -> bool:
    """Return whether two logs show the same voltages and currents, once `shift_s` is added to the first's time.

    They may differ by as much as noise, their sampling and the clock's resolution explain. The result is true if there
    are no rows to compare.
    """
    other_time = other[TIME]
    is_covered = np.isnan(share_not_covered(log[TIME] + shift_s, other, interval_s=0))
    rows = subsample(np.flatnonzero(is_covered), ROWS_TO_INTERPOLATE)
    if not len(rows) or len(other_time) < 2:
        return True
    time = log[TIME][rows] + shift_s
    after = np.clip(np.searchsorted(other_time, time), 1, len(other_time) - 1)
    has_whole_minutes = any(not np.any(subsample(side[CLOCK]) % MINUTE_S) for side in (log, other))
    clock_tick_s = MINUTE_S if has_whole_minutes else 1
    # The further a row is from the other log's nearest, the more of that log's change between rows is allowed.
    distance_s = np.minimum(np.abs(time - other_time[after - 1]), np.abs(other_time[after] - time)) + clock_tick_s
    allowed_share = np.minimum(1, 2 * distance_s / np.maximum(other_time[after] - other_time[after - 1], 1e-9))
    is_same = np.ones(len(rows), bool)
    for name, noise in ((VOLTAGE, VOLTAGE_NOISE_V), (CURRENT, CURRENT_NOISE * np.abs(other[CURRENT]).max())):
        change = np.abs(other[name][after] - other[name][after - 1])
        allowed = noise + _last_digit(log[name], other[name]) / 2 + allowed_share * change
        is_same &= np.abs(np.interp(time, other_time, other[name]) - log[name][rows]) <= allowed
    return bool(is_same.mean() >= AGREEING_SHARE)
