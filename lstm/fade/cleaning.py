"""Sees a cell's SOH through noise, dips and spikes."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fadecast.schemas.arrays import Integers, Reals

# The fewest readings from which a trend can be told from one bad cycle.
MIN_READINGS = 3
FEWEST_IN_WINDOW = 5
MOST_IN_WINDOW = 21
# A reading is no dip if it is off the line by less than this many usual steps, which are large between check-ups.
BELIEVED_STEPS = 2.5
# Readings at least this many cycles apart are check-ups. Their neighbours are too far off to overrule them...
CHECKUP_GAP = 5
# ...unless they differ by this much SOH on top of `BELIEVED_STEPS` times the step before.
WILD_CHECKUP = 0.08
# A reading counts as it is up to this far from the trend, which lags behind a sudden turn.
BELIEVED_DEVIATION = 0.002


def row_medians(rows: Reals) -> Reals:
    """Each row's median without its NaNs, and NaN for an empty row. Many times as fast as `np.nanmedian`."""
    ordered = np.sort(rows, axis=1)
    counts = np.count_nonzero(~np.isnan(rows), axis=1)
    each = np.arange(len(rows))
    medians: Reals = (ordered[each, np.maximum(counts - 1, 0) // 2] + ordered[each, counts // 2]) / 2
    return medians


def windows(values: Reals, before: int, after: int) -> Reals:
    """One row for each value, holding it and its neighbours, with NaN beyond the ends."""
    padded = np.concatenate([np.full(before, np.nan), values, np.full(after, np.nan)])
    return sliding_window_view(padded, before + after + 1)


def cleaned(cycle: Integers, soh: Reals) -> Reals:
    """SOH without dips and spikes. From the third reading on, each value depends on nothing later."""
    gaps = np.diff(cycle)
    is_checkup = np.minimum(gaps, np.append(gaps[:1], gaps[:-1])) >= CHECKUP_GAP
    is_checkup = np.append(is_checkup[:1], is_checkup)
    if is_checkup.all():
        return believed_checkups(soh)
    trend = _trailing_trend(cycle, soh)
    trace = trend + np.clip(soh - trend, -BELIEVED_DEVIATION, BELIEVED_DEVIATION)
    return np.where(is_checkup, believed_checkups(soh), trace) if is_checkup.any() else trace


def believed_checkups(soh: Reals) -> Reals:
    """The readings, with the one before in place of any that is far from both of the two before it."""
    newest, last, second_last = soh[..., 2:], soh[..., 1:-1], soh[..., :-2]
    allowed = WILD_CHECKUP + BELIEVED_STEPS * np.maximum(second_last - last, 0)
    is_wild = (np.abs(newest - last) > allowed) & (np.abs(newest - second_last) > allowed)
    return np.concatenate([soh[..., :2], np.where(is_wild, last, newest)], axis=-1)


def _trailing_trend(cycle: Integers, values: Reals) -> Reals:
    """At each reading, the reading itself if it follows the trend, else the end of a median line.

    A plain trailing median would lag behind a fading cell. From the third reading on, nothing later is used.
    """
    place = np.arange(len(cycle))
    recent = place + 1 - np.searchsorted(cycle, cycle - MOST_IN_WINDOW, side="right")
    width = np.minimum(np.maximum(np.minimum(recent, place // 3), FEWEST_IN_WINDOW), place + 1)[:, None]
    back = np.arange(MOST_IN_WINDOW)
    taken = np.maximum(place[:, None] - back, 0)
    slope = _median_slopes(cycle, values, width)
    carried = values[taken] + slope[:, None] * (cycle[:, None] - cycle[taken])
    line = row_medians(np.where(back < width, carried, np.nan))
    # A step, such as the recovery after a pause, tilts the line, which would then overshoot every reading.
    newest = values[taken[:, :FEWEST_IN_WINDOW]]
    line = np.clip(line, newest.min(axis=1), newest.max(axis=1))
    first = min(MIN_READINGS, len(cycle)) - 1
    line[:first], slope[:first] = line[first] - slope[first] * (cycle[first] - cycle[:first]), slope[first]
    gaps = np.diff(cycle, prepend=cycle[0] - 1)
    gaps[0] = gaps[min(1, first)]
    return np.where(np.abs(values - line) <= BELIEVED_STEPS * np.abs(slope) * gaps, values, line)


def _median_slopes(cycle: Integers, values: Reals, width: Integers) -> Reals:
    """At each reading, the median slope between readings half a window apart."""
    back = np.arange(MOST_IN_WINDOW // 2 + 1)
    lag = np.where(width < FEWEST_IN_WINDOW, 1, width // 2)
    newer = np.maximum(np.arange(len(cycle))[:, None] - back, 0)
    older = np.maximum(newer - lag, 0)
    slopes = (values[newer] - values[older]) / np.maximum(cycle[newer] - cycle[older], 1)
    # Three readings give two slopes, and one may be a dip's. A third of zero picks the gentler.
    return row_medians(np.where(back < np.maximum(width - lag, 3), slopes, np.nan))


def smoothed(values: Reals) -> Reals:
    """A centred median of five. It looks ahead, so it serves as truth and never as input."""
    return row_medians(windows(values, 2, 2))
