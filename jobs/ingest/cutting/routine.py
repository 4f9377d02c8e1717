"""Finds a test's routine, and the cycles that are not of it: formation, rate ladders, check-ups and spells."""

from itertools import pairwise

import numpy as np

from fadecast.jobs.ingest.mending.sampling import filled_forward, median, quantile
from fadecast.schemas.frames import Array, run_starts

ROUTINE_CYCLES = 21
# Other conditions differ from the routine by this factor in current, or by this much in temperature.
OTHER_RATE, OTHER_TEMPERATURE_C = 1.5, 8
# A test is a sequence of stages if those last this many cycles on average.
SHORTEST_STAGES = 2.5
# A change of conditions that moves the capacity by less than this share does not disturb the fade.
CAPACITY_STEP = 0.03
# With no currents to go by: how long formation or one rung of a ladder may last, how far its end stands out from the
# usual change, and the shares of the formation capacity that the routine may give.
LONGEST_RUNG, STEP_OVER_USUAL, AFTER_FORMATION = 10, 8, (0.6, 0.95)
CYCLES_TO_SHOW_ROUTINE, LONGEST_OPENING = 3, 80


def routine(values: Array, lower: bool = False) -> Array:
    """The median of each cycle's window, which keeps its width at the ends of life."""
    values, window = filled_forward(values), min(ROUTINE_CYCLES, len(values))
    if np.isnan(values[0]):
        return values
    windows = values[np.arange(len(values) - window + 1)[:, None] + np.arange(window)]
    windows.sort()
    medians: Array = windows[:, (window - 1) // 2 if lower else window // 2]
    return medians.take(np.arange(len(values)) - window // 2, mode="clip")


def at_other_conditions(current: Array, temperature: Array, capacity: Array) -> Array:
    """True for the cycles at another rate or temperature than the routine. NaN proves nothing."""
    # In these units, conditions differ if they lie more than 1 apart.
    conditions = np.array([np.log(np.maximum(current, 1e-12)) / np.log(OTHER_RATE), temperature / OTHER_TEMPERATURE_C])
    other = np.any(np.abs(conditions - [routine(values) for values in conditions]) > 1, axis=0)
    if other.any():
        other &= routine(other.astype(float)) == 0  # Where most cycles differ, there is no routine to differ from.
    is_main = _at_main_conditions(np.nan_to_num([filled_forward(values) for values in conditions]))
    if is_main is None:
        return np.asarray(other)
    for start, stop in pairwise([*run_starts(is_main), len(is_main)]):
        if is_main[start]:
            other[start:stop] = False
        elif stop - start < ROUTINE_CYCLES or _steps_at(capacity, start) or _steps_at(capacity, stop):
            other[start:stop] = True
    return np.asarray(other)


def _at_main_conditions(conditions: Array) -> Array | None:
    """True for the stages whose conditions most cycles share, the later of equals. None if it has no stages."""
    count = conditions.shape[1]
    starts = np.append(0, np.flatnonzero(np.any(np.abs(np.diff(conditions)) > 0.5, axis=0)) + 1)
    if not 1 < len(starts) <= count / SHORTEST_STAGES:
        return None
    sizes = np.diff(starts, append=count)
    stages = np.add.reduceat(conditions, starts, axis=1) / sizes
    candidates = np.sort(np.argsort(sizes, kind="stable")[-ROUTINE_CYCLES:])[::-1]
    alike = np.all(np.abs(stages[:, candidates, None] - stages[:, None, :]) <= 1, axis=0)
    return np.repeat(alike[np.argmax(alike @ sizes)], sizes)


def _steps_at(capacity: Array, row: int) -> bool:
    if not 0 < row < len(capacity):
        return False
    before, after = median(capacity[max(0, row - 3) : row]), median(capacity[row : row + 3])
    return abs(after - before) > CAPACITY_STEP * before


def opening_cycles(cycle: Array, capacity: Array) -> int:
    """How many cycles of formation or of a rate ladder open a table, going by the steps in its capacity alone."""
    gaps = np.flatnonzero(np.diff(cycle[:LONGEST_OPENING]) > 1)
    capacity = capacity[: gaps[0] + 1 if len(gaps) else LONGEST_OPENING]
    changes = np.abs(np.diff(capacity)) / capacity[:-1]
    least = max(CAPACITY_STEP, STEP_OVER_USUAL * quantile(changes, 0.5))
    steps = np.flatnonzero(changes[: len(capacity) - CYCLES_TO_SHOW_ROUTINE] > least) + 1
    steps = steps[np.logical_and.accumulate(np.diff(steps, prepend=0) <= LONGEST_RUNG)]
    if not len(steps):
        return 0
    end = int(steps[-1])
    is_ladder = len(steps) >= 3 and np.diff(steps).min() > 1
    share = capacity[end : end + LONGEST_RUNG].max() / capacity[:end][capacity[:end] > capacity[end]].min(
        initial=np.inf
    )
    is_formation = AFTER_FORMATION[0] < share < AFTER_FORMATION[1] and capacity[end - 1] > capacity[end]
    return end if is_ladder or (is_formation and median(capacity[:end]) >= capacity[end] / AFTER_FORMATION[1]) else 0
