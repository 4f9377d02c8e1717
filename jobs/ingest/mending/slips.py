"""Finds slips of the pen in cycle numbers and dates: values far out of line with those around them."""

import numpy as np

from fadecast.jobs.ingest.mending.sampling import changes, median
from fadecast.schemas.frames import Array
from fadecast.schemas.logs import Finding

DAY_S = 86400
# A wrong year moves a date by more than this, even beside a real pause of some months.
LEAST_DATE_SLIP_S = 200 * DAY_S
# A first or last date has one neighbour only, so it must stand out this far from every other interval.
END_SLIP_OVER_INTERVALS = 10
# More slips than this share of the rows are no slips: the rows are in another order.
MOST_SLIPS = 0.1

# A leap in cycle number is this long at least, and dwarfs both the life so far and the steps on either side.
LEAST_LEAP, LEAP_OVER_AGE, LEAP_OVER_STEPS = 1000, 5, 50
# No battery is left for this many cycles without a reading.
IMPOSSIBLE_LEAP = 100_000
# A shorter leap is a slip if a cell that had been fading steadily comes out of it unchanged.
READINGS_TO_SHOW_FADE, UNCHANGED = 20, 0.02


def mistyped_dates(unix_s: Array) -> Array:
    """True for dates that are months away from the dates on both sides of them, while those agree."""
    mistyped = np.zeros(len(unix_s), bool)
    if not np.fmax.reduce(unix_s, initial=-np.inf) - np.fmin.reduce(unix_s, initial=np.inf) > LEAST_DATE_SLIP_S:
        return mistyped
    known = np.flatnonzero(~np.isnan(unix_s))
    dates = unix_s[known]
    intervals = np.abs(changes(dates))
    # Stretches of rows, each a long way from the one before.
    starts = np.append(0, np.flatnonzero(intervals > LEAST_DATE_SLIP_S))
    sizes = np.diff(starts, append=len(dates))
    wrong = np.zeros(len(starts), bool)
    before, inside, after = dates[starts[1:-1] - 1], dates[starts[1:-1]], dates[starts[2:]]
    is_detour = np.abs(after - before) < np.minimum(np.abs(inside - before), np.abs(inside - after))
    wrong[1:-1] = is_detour & (sizes[1:-1] < sizes[:-2] + sizes[2:])
    if len(starts) > 1 and len(dates) > 3:
        end_slip_s = END_SLIP_OVER_INTERVALS * np.max(intervals, where=intervals <= LEAST_DATE_SLIP_S, initial=0)
        wrong[0] = sizes[0] == 1 < sizes[1] and intervals[1] > end_slip_s
        wrong[-1] = sizes[-1] == 1 < sizes[-2] and intervals[-1] > end_slip_s
    if wrong.sum() <= max(1, MOST_SLIPS * len(dates)):
        mistyped[known] = np.repeat(wrong, sizes)
    return mistyped


def without_slips(cycle: Array) -> Array:
    """A table's cycle numbers, with a single wrong one replaced where its neighbours leave no doubt of it."""
    steps = np.diff(cycle)
    if len(cycle) < 4 or not 0 < np.sum(steps <= 0) <= max(1, MOST_SLIPS * len(cycle)):
        return cycle
    usual, before, own, after = median(steps), cycle[:-2], cycle[1:-1], cycle[2:]
    one_is_missing = (after - before == 2 * usual) & ((own < before) | (own > after))
    is_wild = (after - before >= 2) & (own > LEAP_OVER_AGE * after + LEAST_LEAP)
    between = np.floor((before + after) / 2)
    slips = (one_is_missing | is_wild) & ~np.isin(between, cycle)
    repaired = np.concatenate([cycle[:1], np.where(slips, between, own), cycle[-1:]])
    if cycle[0] > LEAP_OVER_AGE * cycle[1:].max() + LEAST_LEAP:
        repaired[0] = max(cycle[1] - usual, 0)
    return repaired


def without_leaps(cycle: Array, capacity_ah: Array) -> tuple[Array, list[Finding]]:
    """A cell's rising cycle numbers, closed up over each leap that is plainly a slip. Every leap gets a finding."""
    if len(cycle) < 3 or cycle[-1] < LEAST_LEAP:
        return cycle, []
    steps = np.diff(cycle)
    beside = np.maximum(np.append(0, steps[:-1]), np.append(steps[1:], 0))
    closed, findings = cycle.copy(), []
    for place in np.flatnonzero((steps >= LEAST_LEAP) & (steps > LEAP_OVER_STEPS * beside)):
        if steps[place] <= LEAP_OVER_AGE * closed[place]:
            continue
        detail = f"Its cycle number leaps from {cycle[place]:.0f} to {cycle[place + 1]:.0f}."
        if steps[place] > IMPOSSIBLE_LEAP or _passes_without_fade(closed[: place + 2], capacity_ah[: place + 2]):
            closed[place + 1 :] -= steps[place] - np.ceil(median(np.delete(steps, place)))
            detail += f" That is taken for a slip, and the count goes on from {closed[place + 1]:.0f}."
        elif not place:  # One reading when new and the rest late in life is an ordinary record.
            continue
        findings.append(Finding("cell_cycle_leap", "warning", detail, "Check the cycle numbers in the file."))
    return closed, findings


def _passes_without_fade(cycle: Array, capacity_ah: Array) -> bool:
    """Whether the last reading is like the one before, though the fade so far should have taken far more."""
    if len(cycle) <= READINGS_TO_SHOW_FADE:
        return False
    first, before, after = median(capacity_ah[:3]), median(capacity_ah[-4:-1]), capacity_ah[-1]
    expected_loss = (first - before) * (cycle[-1] - cycle[-2]) / (cycle[-2] - cycle[0])
    return bool(abs(after - before) < UNCHANGED * before and expected_loss > 5 * UNCHANGED * before)
