"""How a log was sampled: how often, how finely, and where rows are missing."""

import numpy as np

from fadecast.schemas.frames import Array

# A gap is a silence of at least this long, and this many times the intervals around it.
SHORTEST_GAP_S = 120.0
GAP_OVER_NEIGHBOURS = 3.5
NEIGHBOURS = np.array([-4, -3, -2, -1, 1, 2, 3, 4])


def thinned(values: Array, most: int = 2000) -> Array:
    """About `most` of the values, at an odd stride so as not to fall in step with a log that alternates."""
    return values[:: (len(values) // most) | 1]


def quantile(values: Array, share: float) -> float:
    """The value that `share` of the values lie under, or zero if there are none."""
    if not len(values):
        return 0.0
    ordered = values.copy()
    ordered.partition(place := min(int(share * len(values)), len(values) - 1))
    return float(ordered[place])


def median(values: Array) -> float:
    """The median. NumPy's own takes twenty times as long on a handful of values."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def marked(rows: Array, count: int) -> Array:
    """A mask of `count` rows that is true at `rows`."""
    marks = np.zeros(count, bool)
    marks[rows] = True
    return marks


def changes(values: Array) -> Array:
    """Each row's change since the row before, and zero for the first."""
    result = np.empty_like(values)
    result[:1] = 0
    np.subtract(values[1:], values[:-1], out=result[1:])
    return result


def usual_interval(times: Array) -> float:
    """The time between rows, leaving out the rows crowded at a step's start and the rare pause."""
    intervals = thinned(times[1:]) - thinned(times[:-1])
    intervals = intervals[intervals > 0]
    return quantile(intervals[intervals <= 100 * quantile(intervals, 0.6)], 0.8)


def gap_rows(intervals: Array) -> Array:
    """The rows that follow a silence far longer than those around it."""
    shortest = max(SHORTEST_GAP_S, GAP_OVER_NEIGHBOURS * quantile(thinned(intervals), 0.25))
    long = np.flatnonzero(intervals > shortest)
    if not len(long):
        return long
    places = long[:, None] + NEIGHBOURS
    around = np.where((places > 0) & (places < len(intervals)), intervals.take(places, mode="clip"), 0)
    return np.asarray(long[intervals[long] > GAP_OVER_NEIGHBOURS * np.sort(around, axis=1)[:, -2]])


def resolution(values: Array) -> float:
    """The last decimal place that the values use, or zero if they are not rounded."""
    sample = thinned(values, 500)
    sample = sample[np.isfinite(sample)]
    for decimals in range(10):
        scaled = sample * 10.0**decimals
        if scaled.any() and np.all(np.abs(scaled - np.round(scaled)) <= 1e-9 * np.abs(scaled)):
            return 10.0**-decimals
    return 0.0


def filled_forward(values: Array) -> Array:
    """The values with each NaN replaced by the value before it, or by the first value there is."""
    missing = np.isnan(values)
    if not missing.any() or missing.all():
        return values
    return np.asarray(values[np.maximum.accumulate(np.where(missing, np.argmin(missing), np.arange(len(values))))])
