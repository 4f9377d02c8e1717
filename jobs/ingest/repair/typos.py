"""Finds mistyped cycle numbers and dates: values that are far out of line with those around them."""

import numpy as np

from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.repair.sampling import changes, median
from fadecast.schemas.arrays import Array
from fadecast.schemas.units import DAY_S

# A wrong year moves a date by more than this, even beside a real pause of some months.
MIN_DATE_TYPO_S = 200 * DAY_S
# A first or last date has one neighbour only, so it must stand out this far from every other interval.
END_TYPO_OVER_INTERVALS = 10
# More typos than this share of the rows are none: the rows are in another order.
MAX_TYPO_SHARE = 0.1
# A leap in cycle number is this long at least, and dwarfs both the life so far and the steps on either side.
MIN_LEAP_CYCLES = 1000
LEAP_OVER_AGE = 5
LEAP_OVER_STEPS = 50
# No battery is left for this many cycles without a reading.
IMPOSSIBLE_LEAP = 100_000
# A shorter leap is a typo if a cell that had been fading steadily comes out of it unchanged, to within this share.
READINGS_TO_SHOW_FADE = 20
READINGS_TO_AVERAGE = 3
UNCHANGED_SHARE = 0.02
# Its fade so far must also predict a loss over the leap of this many times that share.
EXPECTED_LOSS_MULTIPLE = 5


def is_mistyped_date(unix_s: Array) -> Array:
    """Return a mask of the dates that are months away from the dates on both sides of them, while those agree."""
    is_mistyped = np.zeros(len(unix_s), bool)
    if not np.fmax.reduce(unix_s, initial=-np.inf) - np.fmin.reduce(unix_s, initial=np.inf) > MIN_DATE_TYPO_S:
        return is_mistyped
    known = np.flatnonzero(~np.isnan(unix_s))
    dates = unix_s[known]
    intervals = np.abs(changes(dates))
    # The rows fall into stretches, each a long way from the one before.
    starts = np.append(0, np.flatnonzero(intervals > MIN_DATE_TYPO_S))
    sizes = np.diff(starts, append=len(dates))
    is_wrong = np.zeros(len(starts), bool)
    before, inside, after = dates[starts[1:-1] - 1], dates[starts[1:-1]], dates[starts[2:]]
    is_detour = np.abs(after - before) < np.minimum(np.abs(inside - before), np.abs(inside - after))
    is_wrong[1:-1] = is_detour & (sizes[1:-1] < sizes[:-2] + sizes[2:])
    if len(starts) > 1 and len(dates) > 3:
        longest_ordinary_s = np.max(intervals, where=intervals <= MIN_DATE_TYPO_S, initial=0)
        min_typo_s = END_TYPO_OVER_INTERVALS * longest_ordinary_s
        is_wrong[0] = sizes[0] == 1 and sizes[1] > 1 and intervals[1] > min_typo_s
        is_wrong[-1] = sizes[-1] == 1 and sizes[-2] > 1 and intervals[-1] > min_typo_s
    if is_wrong.sum() <= max(1, MAX_TYPO_SHARE * len(dates)):
        is_mistyped[known] = np.repeat(is_wrong, sizes)
    return is_mistyped


def correct_cycle_typos(cycle: Array) -> Array:
    """Return a table's cycle numbers, with each single wrong one replaced where its neighbours show the right one."""
    steps = np.diff(cycle)
    if len(cycle) < 4 or not 0 < np.sum(steps <= 0) <= max(1, MAX_TYPO_SHARE * len(cycle)):
        return cycle
    usual_step = median(steps)
    before, given, after = cycle[:-2], cycle[1:-1], cycle[2:]
    leaves_one_missing = (after - before == 2 * usual_step) & ((given < before) | (given > after))
    is_wild = (after - before >= 2) & (given > LEAP_OVER_AGE * after + MIN_LEAP_CYCLES)
    between = np.floor((before + after) / 2)
    is_typo = (leaves_one_missing | is_wild) & ~np.isin(between, cycle)
    corrected = np.concatenate([cycle[:1], np.where(is_typo, between, given), cycle[-1:]])
    if cycle[0] > LEAP_OVER_AGE * cycle[1:].max() + MIN_LEAP_CYCLES:
        corrected[0] = max(cycle[1] - usual_step, 0)
    return corrected


def close_cycle_leaps(cycle: Array, capacity_ah: Array) -> tuple[Array, list[Finding]]:
    """Return a cell's rising cycle numbers, closed up over each leap that is plainly a typo, and a finding per leap."""
    if len(cycle) < 3 or cycle[-1] < MIN_LEAP_CYCLES:
        return cycle, []
    steps = np.diff(cycle)
    neighbouring_steps = np.maximum(np.append(0, steps[:-1]), np.append(steps[1:], 0))
    closed = cycle.copy()
    findings = []
    for index in np.flatnonzero((steps >= MIN_LEAP_CYCLES) & (steps > LEAP_OVER_STEPS * neighbouring_steps)):
        if steps[index] <= LEAP_OVER_AGE * closed[index]:
            continue
        detail = f"Its cycle number leaps from {cycle[index]:.0f} to {cycle[index + 1]:.0f}."
        if steps[index] > IMPOSSIBLE_LEAP or _leaps_without_fade(closed[: index + 2], capacity_ah[: index + 2]):
            closed[index + 1 :] -= steps[index] - np.ceil(median(np.delete(steps, index)))
            detail += f" That is taken for a typo, and the count goes on from {closed[index + 1]:.0f}."
        elif index == 0:  # One reading when new and the rest late in life is an ordinary record.
            continue
        findings.append(Finding.warning("cell_cycle_leap", detail, "Check the cycle numbers in the file."))
    return closed, findings


def _leaps_without_fade(cycle: Array, capacity_ah: Array) -> bool:
    """Return whether the capacity is unchanged across a leap in cycle number, which makes the leap a typo.

    The leap is before the last row. The fade up to there must predict a clear loss over so many cycles.
    """
    if len(cycle) <= READINGS_TO_SHOW_FADE:
        return False
    first = median(capacity_ah[:READINGS_TO_AVERAGE])
    before = median(capacity_ah[:-1][-READINGS_TO_AVERAGE:])
    after = capacity_ah[-1]
    expected_loss = (first - before) * (cycle[-1] - cycle[-2]) / (cycle[-2] - cycle[0])
    return bool(
        abs(after - before) < UNCHANGED_SHARE * before
        and expected_loss > EXPECTED_LOSS_MULTIPLE * UNCHANGED_SHARE * before
    )
