"""Statistics of a log's columns: how often and how finely it was sampled, and where rows are missing."""

import numpy as np

from fadecast.schemas.arrays import Array

# A gap is an interval of at least this long, and this many times the intervals around it.
MIN_GAP_S = 120.0
GAP_OVER_NEIGHBOURS = 3.5
NEIGHBOURS = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
# An interval this many times as long as most is a pause, and says nothing about the rate of logging.
PAUSE_OVER_USUAL = 100
# Quantiles of the intervals: of short ones, for finding gaps; of most, for finding pauses; and of the usual one, which
# is high because rows are crowded at the start of a step.
SHORT_INTERVAL_QUANTILE = 0.25
TYPICAL_INTERVAL_QUANTILE = 0.6
USUAL_INTERVAL_QUANTILE = 0.8
MAX_DECIMALS = 9


def subsample(values: Array, count: int = 2000) -> Array:
    """Return about `count` of the values, at an odd stride so as not to fall in step with a log that alternates."""
    odd_stride = (len(values) // count) | 1
    return values[::odd_stride]


def quantile(values: Array, share: float) -> float:
    """Return the value that `share` of the values lie under, or zero if there are none."""
    if not len(values):
        return 0.0
    index = min(int(share * len(values)), len(values) - 1)
    partitioned = values.copy()
    partitioned.partition(index)
    return float(partitioned[index])


def median(values: Array) -> float:
    """Return the median. NumPy's own takes twenty times as long on a handful of values."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def mask_of(rows: Array, count: int) -> Array:
    """Return a mask of `count` rows that is true at the indices `rows`."""
    mask = np.zeros(count, bool)
    mask[rows] = True
    return mask


def changes(values: Array) -> Array:
    """Return each row's change since the row before, and zero for the first."""
    result = np.empty_like(values)
    result[:1] = 0
    np.subtract(values[1:], values[:-1], out=result[1:])
    return result


def usual_interval(times: Array) -> float:
    """Return the time between rows, leaving out the rows crowded at a step's start and the rare pause."""
    intervals = subsample(times[1:]) - subsample(times[:-1])
    intervals = intervals[intervals > 0]
    min_pause = PAUSE_OVER_USUAL * quantile(intervals, TYPICAL_INTERVAL_QUANTILE)
    return quantile(intervals[intervals <= min_pause], USUAL_INTERVAL_QUANTILE)


def rows_after_gaps(intervals: Array) -> Array:
    """Return the indices of the rows that follow a gap: an interval far longer than those around it."""
    shortest_s = max(MIN_GAP_S, GAP_OVER_NEIGHBOURS * quantile(subsample(intervals), SHORT_INTERVAL_QUANTILE))
    rows = np.flatnonzero(intervals > shortest_s)
    if not len(rows):
        return rows
    neighbours = rows[:, None] + NEIGHBOURS
    around = np.where((neighbours > 0) & (neighbours < len(intervals)), intervals.take(neighbours, mode="clip"), 0)
    second_longest = np.sort(around, axis=1)[:, -2]  # The longest may be another gap.
    return np.asarray(rows[intervals[rows] > GAP_OVER_NEIGHBOURS * second_longest])


def resolution(values: Array) -> float:
    """Return the size of the last decimal that the values use, or zero if they are not rounded."""
    sample = subsample(values, 500)
    sample = sample[np.isfinite(sample)]
    for decimals in range(MAX_DECIMALS + 1):
        scaled = sample * 10.0**decimals
        if scaled.any() and np.all(np.abs(scaled - np.round(scaled)) <= 1e-9 * np.abs(scaled)):
            return 10.0**-decimals
    return 0.0


def fill_forward(values: Array) -> Array:
    """Return the values with each NaN replaced by the value before it, or at the start by the first value there is."""
    is_missing = np.isnan(values)
    if not is_missing.any() or is_missing.all():
        return values
    known_rows = np.where(is_missing, np.argmin(is_missing), np.arange(len(values)))
    return np.asarray(values[np.maximum.accumulate(known_rows)])
