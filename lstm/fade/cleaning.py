"""Removes noise, dips and spikes from a cell's SOH readings."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fadecast.schemas.arrays import Integers, Reals

# The fewest readings from which a trend can be told from one bad cycle.
MIN_READINGS = 3
# The trend is fitted to a trailing window of readings. It holds a third of the record, within these limits.
MIN_WINDOW, MAX_WINDOW = 5, 21
# A reading is no outlier if it is off the trend by less than this many usual steps, which are large between check-ups.
TOLERATED_STEPS = 2.5
# Readings at least this many cycles apart are check-ups. Their neighbours are too far off to overrule them...
CHECKUP_GAP = 5
# ...unless they differ by this much SOH on top of `TOLERATED_STEPS` times the step before.
CHECKUP_OUTLIER_SOH = 0.08
# A reading is kept as it is up to this much SOH from the trend, which lags behind a sudden turn.
MAX_DEVIATION_SOH = 0.002


def row_medians(rows: Reals) -> Reals:
    """Return each row's median, ignoring NaN, or NaN for a row with no number.

    This is many times as fast as `np.nanmedian`.
    """
    ordered = np.sort(rows, axis=1)  # NaN sorts last.
    counts = np.count_nonzero(~np.isnan(rows), axis=1)
    row = np.arange(len(rows))
    medians: Reals = (ordered[row, np.maximum(counts - 1, 0) // 2] + ordered[row, counts // 2]) / 2
    return medians


def sliding_windows(values: Reals, before: int, after: int) -> Reals:
    """Return each value with its neighbours, as [values, before + 1 + after], padded with NaN beyond the ends."""
    padded = np.concatenate([np.full(before, np.nan), values, np.full(after, np.nan)])
    return sliding_window_view(padded, before + after + 1)


def centred_median(values: Reals) -> Reals:
    """Return the median of each value and its two neighbours on either side.

    It looks ahead, so it may serve as the truth in a score, but never as an input to a forecast.
    """
    return row_medians(sliding_windows(values, before=2, after=2))


def remove_outliers(cycle: Integers, soh: Reals) -> Reals:
    """Return the SOH readings with their dips and spikes replaced. No reading is dropped.

    A reading is clipped to within `MAX_DEVIATION_SOH` of the trailing trend, and an outlying check-up is replaced by
    the one before it. From the third reading on, no value depends on a later reading.
    """
    gaps = np.diff(cycle)
    previous_gaps = np.append(gaps[:1], gaps[:-1])
    is_checkup = np.minimum(gaps, previous_gaps) >= CHECKUP_GAP
    is_checkup = np.append(is_checkup[:1], is_checkup)
    if is_checkup.all():
        return replace_checkup_outliers(soh)
    trend = _trailing_trend(cycle, soh)
    clipped = trend + np.clip(soh - trend, -MAX_DEVIATION_SOH, MAX_DEVIATION_SOH)
    if is_checkup.any():
        return np.where(is_checkup, replace_checkup_outliers(soh), clipped)
    return clipped


def replace_checkup_outliers(soh: Reals) -> Reals:
    """Return the check-ups, with any that is far from both of the two before it replaced by the previous one."""
    current = soh[..., 2:]
    previous = soh[..., 1:-1]
    before_previous = soh[..., :-2]
    tolerance = CHECKUP_OUTLIER_SOH + TOLERATED_STEPS * np.maximum(before_previous - previous, 0)
    is_outlier = (np.abs(current - previous) > tolerance) & (np.abs(current - before_previous) > tolerance)
    return np.concatenate([soh[..., :2], np.where(is_outlier, previous, current)], axis=-1)


def _trailing_trend(cycle: Integers, values: Reals) -> Reals:
    """Return each reading if it lies near a robust line through the last few, and otherwise that line's value.

    A plain trailing median would lag behind a fading cell. From the third reading on, no later one is used.
    """
    index = np.arange(len(cycle))
    recent_count = index + 1 - np.searchsorted(cycle, cycle - MAX_WINDOW, side="right")
    third_of_record = index // 3
    wanted_width = np.maximum(np.minimum(recent_count, third_of_record), MIN_WINDOW)
    width = np.minimum(wanted_width, index + 1)[:, None]  # [readings, 1]
    steps_back = np.arange(MAX_WINDOW)
    window = np.maximum(index[:, None] - steps_back, 0)  # [readings, MAX_WINDOW], newest first

    slope = _median_slopes(cycle, values, width)
    extrapolated = values[window] + slope[:, None] * (cycle[:, None] - cycle[window])
    line = row_medians(np.where(steps_back < width, extrapolated, np.nan))
    # A step, such as the recovery after a pause, tilts the line, which would then overshoot every reading.
    newest = values[window[:, :MIN_WINDOW]]
    line = np.clip(line, newest.min(axis=1), newest.max(axis=1))

    # The first readings are too few for a line, so they take that of the first reading that has one.
    first = min(MIN_READINGS, len(cycle)) - 1
    line[:first] = line[first] - slope[first] * (cycle[first] - cycle[:first])
    slope[:first] = slope[first]
    gaps = np.diff(cycle, prepend=cycle[0] - 1)
    gaps[0] = gaps[min(1, first)]
    follows_line = np.abs(values - line) <= TOLERATED_STEPS * np.abs(slope) * gaps
    return np.where(follows_line, values, line)


def _median_slopes(cycle: Integers, values: Reals, width: Integers) -> Reals:
    """Return, at each reading, the median slope between readings half a window apart, among the last `width`."""
    steps_back = np.arange(MAX_WINDOW // 2 + 1)
    lag = np.where(width < MIN_WINDOW, 1, width // 2)
    newer = np.maximum(np.arange(len(cycle))[:, None] - steps_back, 0)  # [readings, pairs]
    older = np.maximum(newer - lag, 0)
    slopes = (values[newer] - values[older]) / np.maximum(cycle[newer] - cycle[older], 1)
    # Three readings give two slopes, and one may be a dip's. A third slope, of zero, makes the median pick the gentler.
    pair_count = np.maximum(width - lag, 3)
    return row_medians(np.where(steps_back < pair_count, slopes, np.nan))
