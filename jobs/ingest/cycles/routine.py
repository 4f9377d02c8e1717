"""Finds a test's routine, which is the rate and temperature of most of its cycles, and the cycles that differ.

Those are formation, rate tests, check-ups, and longer stretches at other conditions.
"""

from itertools import pairwise

import numpy as np

from fadecast.jobs.ingest.frames import run_starts
from fadecast.jobs.ingest.repair.sampling import fill_forward, median, quantile
from fadecast.schemas.arrays import Array

# The routine at any time is what most of this many cycles around it do.
ROUTINE_CYCLES = 21
# Other conditions differ from the routine by this factor in current, or by this much in temperature.
OTHER_RATE = 1.5
OTHER_TEMPERATURE_C = 8
# A temperature that usually changes by more than this from one cycle to the next is not a chamber's.
WEATHER_CHANGE_C = 0.75
# A test is a sequence of periods at steady conditions if those last this many cycles on average.
MIN_MEAN_PERIOD_CYCLES = 2.5
# A new period starts where the conditions change by this share of what makes them other conditions.
NEW_PERIOD_CHANGE = 0.5
# A change of conditions that moves the capacity by less than this share does not disturb the fade.
CAPACITY_STEP = 0.03

# The rest apply to a table with no currents. Formation, or one rate of a rate test, lasts at most this many cycles.
MAX_CYCLES_AT_ONE_RATE = 10
# At its end, the capacity changes by this multiple of the usual change from cycle to cycle.
STEP_OVER_USUAL = 8
# The routine gives between these shares of the capacity in formation.
AFTER_FORMATION = (0.6, 0.95)
# A rate test shows at least this many such changes.
MIN_RATE_CHANGES = 3
CYCLES_TO_SHOW_ROUTINE = 3
MAX_OPENING_CYCLES = 80


def rolling_median(values: Array, lower: bool = False) -> Array:
    """Return the centred rolling median over `ROUTINE_CYCLES` cycles, after filling NaNs from their neighbours.

    Near either end, the first or last full window is used. Of two middle values, it takes the upper unless `lower` is
    set.
    """
    values = fill_forward(values)
    if np.isnan(values[0]):
        return values
    width = min(ROUTINE_CYCLES, len(values))
    windows = values[np.arange(len(values) - width + 1)[:, None] + np.arange(width)]
    windows.sort()
    medians: Array = windows[:, (width - 1) // 2 if lower else width // 2]
    return medians.take(np.arange(len(values)) - width // 2, mode="clip")


def is_off_routine(current: Array, temperature: Array, capacity: Array) -> Array:
    """Return a mask of the cycles at another rate or temperature than the routine. Unknown values are ignored.

    Temperature is ignored too if it varies from cycle to cycle as it does outdoors. A long stretch at other steady
    conditions counts only if the capacity steps at its start or its end.
    """
    # In the open, temperature has no routine. The forecast corrects such a cell's capacity for it instead.
    changes_c = np.abs(np.diff(temperature[~np.isnan(temperature)]))
    if len(changes_c) >= ROUTINE_CYCLES and median(changes_c) > WEATHER_CHANGE_C:
        temperature = np.full(len(temperature), np.nan)
    # In these units, two cycles' conditions differ if they lie more than 1 apart.
    conditions = np.array([np.log(np.maximum(current, 1e-12)) / np.log(OTHER_RATE), temperature / OTHER_TEMPERATURE_C])
    routine_conditions = [rolling_median(values) for values in conditions]
    is_other: Array = np.any(np.abs(conditions - routine_conditions) > 1, axis=0)
    if is_other.any():  # Where most cycles differ, there is no routine to differ from.
        is_other &= rolling_median(is_other.astype(float)) == 0
    is_main = _is_in_main_period(np.nan_to_num([fill_forward(values) for values in conditions]))
    if is_main is None:
        return is_other
    for start, stop in pairwise([*run_starts(is_main), len(is_main)]):
        if is_main[start]:
            is_other[start:stop] = False
        elif stop - start < ROUTINE_CYCLES or _capacity_steps_at(capacity, start) or _capacity_steps_at(capacity, stop):
            is_other[start:stop] = True
    return is_other


def count_opening_cycles(cycle: Array, capacity: Array) -> int:
    """Return how many cycles of formation or of a rate test open a table, going by its capacity alone."""
    skips = np.flatnonzero(np.diff(cycle[:MAX_OPENING_CYCLES]) > 1)
    capacity = capacity[: skips[0] + 1 if len(skips) else MAX_OPENING_CYCLES]
    relative_changes = np.abs(np.diff(capacity)) / capacity[:-1]
    smallest_step = max(CAPACITY_STEP, STEP_OVER_USUAL * quantile(relative_changes, 0.5))
    steps = np.flatnonzero(relative_changes[: len(capacity) - CYCLES_TO_SHOW_ROUTINE] > smallest_step) + 1
    steps = steps[np.logical_and.accumulate(np.diff(steps, prepend=0) <= MAX_CYCLES_AT_ONE_RATE)]
    if not len(steps):
        return 0
    end = int(steps[-1])
    is_rate_test = len(steps) >= MIN_RATE_CHANGES and np.diff(steps).min() > 1
    opening, first_routine_ah = capacity[:end], capacity[end]
    lowest_formation_ah = opening[opening > first_routine_ah].min(initial=np.inf)
    share = capacity[end : end + MAX_CYCLES_AT_ONE_RATE].max() / lowest_formation_ah
    is_formation = (
        AFTER_FORMATION[0] < share < AFTER_FORMATION[1]
        and opening[-1] > first_routine_ah
        and median(opening) >= first_routine_ah / AFTER_FORMATION[1]
    )
    return end if is_rate_test or is_formation else 0


def _is_in_main_period(conditions: Array) -> Array | None:
    """Return a mask of the cycles run at the most common conditions. In a tie, the later conditions win.

    Return None if the test does not consist of periods at steady conditions. `conditions` has a row for the rate and
    one for the temperature, and a column for each cycle.
    """
    count = conditions.shape[1]
    conditions_change = np.any(np.abs(np.diff(conditions)) > NEW_PERIOD_CHANGE, axis=0)
    starts = np.append(0, np.flatnonzero(conditions_change) + 1)
    if not 1 < len(starts) <= count / MIN_MEAN_PERIOD_CYCLES:
        return None
    sizes = np.diff(starts, append=count)
    period_conditions = np.add.reduceat(conditions, starts, axis=1) / sizes
    candidates = np.sort(np.argsort(sizes, kind="stable")[-ROUTINE_CYCLES:])[::-1]  # The longest, latest first.
    is_alike = np.all(np.abs(period_conditions[:, candidates, None] - period_conditions[:, None, :]) <= 1, axis=0)
    cycles_like_candidate = is_alike @ sizes
    return np.repeat(is_alike[np.argmax(cycles_like_candidate)], sizes)


def _capacity_steps_at(capacity: Array, row: int) -> bool:
    """Return whether the capacity from this row on clearly differs from that just before it."""
    if not 0 < row < len(capacity):
        return False
    before = median(capacity[max(0, row - CYCLES_TO_SHOW_ROUTINE) : row])
    after = median(capacity[row : row + CYCLES_TO_SHOW_ROUTINE])
    return abs(after - before) > CAPACITY_STEP * before
