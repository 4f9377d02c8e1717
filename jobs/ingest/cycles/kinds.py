"""Tells regular cycles from check-ups and from partial ones, by comparing each with the cycles around it.

The *routine* is the rate, temperature and voltage limits that most of those cycles share.
"""

from collections.abc import Mapping

import numpy as np

from fadecast.jobs.ingest.cycles.routine import CAPACITY_STEP, count_opening_cycles, is_off_routine, rolling_median
from fadecast.jobs.ingest.cycles.single_discharge import reaches_empty, starts_full
from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.frames import constant_text_column, length
from fadecast.jobs.ingest.quantities import CAPACITY, CHARGE_CAPACITY, DAYS, CycleKind
from fadecast.jobs.ingest.repair.sampling import quantile
from fadecast.jobs.ingest.repair.scales import NOMINAL_RANGE
from fadecast.schemas.arrays import Array, Frame

# A charge was cut off before its hold if its last current is this many times the usual one.
NO_HOLD_CURRENT_RATIO = 3
# A discharge stops short if it ends this share of the cell's voltage range above the routine's cut-off.
SHORT_OF_LIMIT = 0.05
# The same for a discharge in which the log ends or has a gap.
UNFINISHED_SHORT_OF_LIMIT = 0.02
# A voltage at the top of the range differs from the routine's if it is this share of the range away.
BEYOND_LIMIT = 0.04
# Ratios to other cycles' capacity. No fade or recovery from one cycle to the next gives far less or far more.
NEGLIGIBLE_RATIO = 0.1
FAR_LESS_RATIO = 0.7
LESS_RATIO = 0.85
NEARLY_EQUAL_RATIO = 0.95
CLEARLY_LESS_RATIO = 0.97
CLEARLY_MORE_RATIO = 1.08
FAR_MORE_RATIO = 1.5
# Lithium-ion cells are full at about this multiple of their cut-off voltage.
FULL_OVER_CUTOFF = 1.4
MIN_RANGE_V = 0.1
CYCLES_TO_SHOW_SCATTER = 5
# The scatter of the cut-off is this quantile of its changes from cycle to cycle, low enough to ignore partial cycles.
# A cycle's distance from the cut-off counts only beyond this multiple of it.
SCATTER_QUANTILE = 0.3
SCATTER_MULTIPLE = 2
Causes = dict[str, Array]
"""For each reason why a cycle may be partial, a mask of the cycles that it applies to."""


def classify(cycles: Frame, nominal_ah: float | None) -> tuple[Array, Causes]:
    """Return each cycle's `CycleKind`, and for each cause of partial cycles a mask of those that it applies to.

    A check that needs a column which the cycles lack is skipped. A plain table with smooth capacities is not checked at
    all: its cycles are regular, and there are no masks.
    """
    kinds = constant_text_column(CycleKind.REGULAR.value, length(cycles))
    if _is_plain_smooth_table(cycles):
        return kinds, {}
    history = _CycleHistory(cycles, nominal_ah)
    is_check_up = history.is_check_up()
    causes = {
        "gave no charge": cycles[CAPACITY] <= 0,
        "did not start from a charged cell": history.is_uncharged(is_check_up) | history.is_undercharged(is_check_up),
        "stopped short": history.stopped_short(is_check_up),
        "lack rows": history.lacks_rows() & ~is_check_up,
    }
    kinds[is_check_up] = CycleKind.REFERENCE.value
    kinds[np.logical_or.reduce(list(causes.values()))] = CycleKind.PARTIAL.value
    return kinds, causes


def partial_cycle_findings(cycles: Frame, causes: Mapping[str, Array]) -> list[Finding]:
    """Return a finding for each reason why some of the cycles are partial."""
    findings = []
    for cause, is_partial in causes.items():
        if count := int(is_partial.sum()):
            first = cycles["cycle"][is_partial][0]
            detail = f"{count} discharge(s) {cause}, first in cycle {first:.0f}. They do not count as fade."
            findings.append(Finding.info("cell_partial_cycles", detail, rows=count))
    return findings


def _is_plain_smooth_table(cycles: Frame) -> bool:
    """Return whether the cycles have no voltages, currents or temperatures, and no jump in capacity.

    All of them are then regular. Most per-cycle tables are like this, and skip the slower checks.
    """
    if cycles.keys() & {"charged", "cutoff_v", "top_v", "discharge_current_a", "temperature_c"}:
        return False
    capacity = cycles[CAPACITY]
    return bool(capacity[0] > 0 and (np.abs(capacity[1:] - capacity[:-1]) < CAPACITY_STEP * capacity[:-1]).all())


def _neighbouring_capacities(capacity: Array, is_valid: Array) -> tuple[Array, Array]:
    """Return for each cycle the lower and the higher capacity of its nearest valid neighbours.

    If there is no valid cycle on either side, the adjacent cycles are used.
    """
    indices = np.arange(len(capacity))
    padded = np.append(capacity, np.nan)  # An index of -1, or one past the end, gives NaN.
    valid_before = np.maximum.accumulate(np.where(is_valid, indices, -1))
    valid_after = np.minimum.accumulate(np.where(is_valid, indices, len(indices))[::-1])[::-1]
    earlier = padded[np.append(-1, valid_before[:-1])]
    later = padded[np.append(valid_after[1:], -1)]
    has_no_valid_neighbour = np.isnan(earlier) & np.isnan(later)
    earlier = np.where(has_no_valid_neighbour, padded[indices - 1], earlier)
    later = np.where(has_no_valid_neighbour, padded[indices + 1], later)
    return np.fmin(earlier, later), np.fmax(earlier, later)


class _CycleHistory:
    """Compares each of a cell's cycles with the routine around it. Each public method returns a mask of cycles."""

    def __init__(self, cycles: Frame, nominal_ah: float | None) -> None:
        """Work out how far each cycle lies from the routine's voltage limits and from its neighbours."""
        self._cycles = cycles
        self._count = length(cycles)
        self._nominal_ah = nominal_ah
        self._capacity = cycles[CAPACITY]
        self._previous = np.append(np.nan, self._capacity[:-1])
        self._next = np.append(self._capacity[1:], np.nan)
        self._charge = self._numbers(CHARGE_CAPACITY)
        self._cutoff_v = self._numbers("cutoff_v")
        self._top_v = self._numbers("top_v")

        # How far each cycle stays from the routine's limits, as a share of the voltage range.
        self._range_v = self._voltage_range()
        self._above_cutoff = self._distance_above_cutoff()
        self._below_top = (rolling_median(self._top_v) - self._top_v) / self._range_v
        end_current = self._numbers("charge_end_current_a")
        self._has_no_hold = end_current > NO_HOLD_CURRENT_RATIO * rolling_median(end_current)
        self._is_off_routine = self._find_other_conditions()

        is_suspect = (self._above_cutoff > SHORT_OF_LIMIT) | (self._below_top > BEYOND_LIMIT) | self._has_no_hold
        if "charged" in cycles:
            is_suspect |= ~cycles["charged"]
        # Fade and recovery put a cycle between its neighbours, so only one under both of them has given too little.
        self._lower_neighbour_ah, self._higher_neighbour_ah = _neighbouring_capacities(
            self._capacity, ~is_suspect & ~self._is_off_routine
        )
        self._gives_less = self._capacity < CLEARLY_LESS_RATIO * self._lower_neighbour_ah

    def is_check_up(self) -> Array:
        """Return a mask of the check-ups: cycles at other conditions than the routine, or over a wider voltage range.

        A row that sums several discharges counts as one too.
        """
        is_wider = (self._above_cutoff < -2 * BEYOND_LIMIT) | (self._below_top < -BEYOND_LIMIT)
        is_summed = self._capacity > NOMINAL_RANGE[1] * (self._nominal_ah or np.inf)
        if is_wider.any() or is_summed.any():
            usual_ah = rolling_median(self._capacity)
            is_wider &= self._capacity > CLEARLY_MORE_RATIO * usual_ah
            is_summed &= self._capacity > FAR_MORE_RATIO * usual_ah
        return np.asarray(self._is_off_routine | is_wider | is_summed)

    def lacks_rows(self) -> Array:
        """Return a mask of the discharges that have a gap in their samples, and a capacity unlike their neighbours'."""
        gives_more = self._capacity * CLEARLY_LESS_RATIO > self._higher_neighbour_ah
        return np.asarray(self._flag("has_hole") & (self._gives_less | gives_more))

    def is_uncharged(self, is_check_up: Array) -> Array:
        """Return a mask of the discharges with no logged charge before them, and no other sign that the cell was full.

        `is_check_up` is the result of the method of that name. Check-ups are not expected to match the routine's
        capacity.
        """
        if "charged" not in self._cycles:
            return self._is_partial_first_row() & ~is_check_up
        is_charged = self._cycles["charged"]
        if is_charged.all():
            return ~is_charged
        if self._count == 1:
            return ~starts_full(self._cycles, self._nominal_ah)
        start_v, rest_v = self._numbers("start_v"), self._numbers("rest_v")
        margin_v = BEYOND_LIMIT * self._range_v
        is_like_others = start_v > rolling_median(start_v) - margin_v
        is_like_others &= self._capacity > NEARLY_EQUAL_RATIO * self._lower_neighbour_ah
        if not is_charged.any():
            return np.asarray(~(is_like_others | starts_full(self._cycles, self._nominal_ah)))
        # At another rate, only the voltage at rest can be compared.
        full_rest_v = rolling_median(np.where(is_charged, rest_v, np.nan))
        rests_as_high = (rest_v > full_rest_v - margin_v / 2) & (is_check_up | (self._count == 2))
        return np.asarray(~(is_charged | is_like_others | rests_as_high))

    def is_undercharged(self, is_check_up: Array) -> Array:
        """Return a mask of the discharges after a charge that was interrupted, or lacked its constant-voltage hold.

        A discharge is marked only if it also gives less capacity than comparable ones.
        """
        was_not_refilled = self._charge < FAR_LESS_RATIO * self._previous
        # A check-up may have a charge of its own kind, so it must also have put back too little.
        was_cut_off = (self._below_top > BEYOND_LIMIT) | (self._has_no_hold & (was_not_refilled | ~is_check_up))
        # Whatever the voltages say, a cell does not lose a third of its capacity for just one cycle.
        lowest_nearby_ah = np.minimum(np.minimum(self._previous, self._next), self._lower_neighbour_ah)
        dips = self._capacity < FAR_LESS_RATIO * lowest_nearby_ah
        gives_what_it_got = was_not_refilled & (self._capacity * LESS_RATIO < self._charge)
        is_short_check_up = self._falls_short_of_check_ups(is_check_up, -self._top_v)
        return np.asarray((was_cut_off & self._gives_less) | (dips & gives_what_it_got) | is_short_check_up)

    def stopped_short(self, is_check_up: Array) -> Array:
        """Return a mask of the discharges that ended before the cell was empty."""
        if self._count == 1 and "charged" in self._cycles:
            gives_charge_back = np.abs(self._capacity / self._charge - 1) < NEGLIGIBLE_RATIO
            return np.asarray(~(gives_charge_back | reaches_empty(self._cycles, self._nominal_ah)))
        if np.isnan(self._cutoff_v).all():
            return self._is_short_by_capacity() & ~is_check_up
        is_short = (self._above_cutoff > SHORT_OF_LIMIT) & self._gives_less
        is_unfinished = self._flag("unfinished") & (self._above_cutoff > UNFINISHED_SHORT_OF_LIMIT)
        return np.asarray(is_short | is_unfinished | self._falls_short_of_check_ups(is_check_up, self._cutoff_v))

    def _voltage_range(self) -> float:
        """Return the span from the cell's lowest voltage to its highest, which is at least `MIN_RANGE_V`.

        If only cut-off voltages are logged, the highest is estimated from the lowest.
        """
        lowest_v = np.fmin.reduce(self._cutoff_v)
        highest_v = np.fmax.reduce(np.fmax(self._top_v, self._numbers("start_v")))
        if np.isnan(highest_v):
            highest_v = FULL_OVER_CUTOFF * lowest_v
        return max(float(highest_v - lowest_v), MIN_RANGE_V)

    def _distance_above_cutoff(self) -> Array:
        """Return how far above the routine's cut-off each discharge ends, as a share of the cell's voltage range.

        Given enough cycles, the scatter that sparse rows cause is taken off each distance.
        """
        distance = (self._cutoff_v - rolling_median(self._cutoff_v, lower=True)) / self._range_v
        if self._count < CYCLES_TO_SHOW_SCATTER:
            return np.asarray(distance)
        scatter = quantile(np.abs(np.diff(distance[~np.isnan(distance)])), SCATTER_QUANTILE)
        return np.asarray(np.sign(distance) * np.maximum(np.abs(distance) - SCATTER_MULTIPLE * scatter, 0))

    def _find_other_conditions(self) -> Array:
        """Return a mask of the cycles at another rate or temperature than most.

        Where no current is known, it includes the opening cycles whose capacities look like formation or a rate test.
        """
        current, temperature = self._numbers("discharge_current_a"), self._numbers("temperature_c")
        # An unplugged sensor reads exactly zero, but a cell that is truly so cold gives less than when warm.
        if np.any(temperature == 0):
            warm_ah, _ = _neighbouring_capacities(self._capacity, temperature != 0)
            is_unplugged = (temperature == 0) & ~(self._capacity < NEARLY_EQUAL_RATIO * warm_ah)
            temperature = np.where(is_unplugged, np.nan, temperature)
        is_other = is_off_routine(current, temperature, self._capacity)
        if np.isnan(current).all() and DAYS not in self._cycles:
            is_other[: count_opening_cycles(self._cycles["cycle"], self._capacity)] = True
        return is_other

    def _is_partial_first_row(self) -> Array:
        """Return a mask that marks only a table's first row, and only if that discharge did not start from full.

        The sign is a capacity far below the next row's, or somewhat below it after hardly any charge.
        """
        was_charged = not self._charge[0] < NEGLIGIBLE_RATIO * self._capacity[0]
        mask = np.zeros(self._count, bool)
        min_ratio = FAR_LESS_RATIO if was_charged else NEARLY_EQUAL_RATIO
        mask[0] = self._capacity[0] / self._next[0] < min_ratio
        return mask

    def _is_short_by_capacity(self) -> Array:
        """Return a mask of the discharges that ended early, judged by capacity alone for a table without voltages.

        These give far less than their charge and the previous cycle, or are a last row far below the one before.
        """
        falls = self._capacity < FAR_LESS_RATIO * self._previous
        stays_low = self._next < self._capacity / FAR_LESS_RATIO
        is_short = falls & (self._capacity < FAR_LESS_RATIO * self._charge) & ~stays_low
        if self._count > 2 and np.isnan(self._charge[-1]) and DAYS not in self._cycles:
            was_steady = self._capacity[-2] > NEARLY_EQUAL_RATIO * self._capacity[-3]
            is_next_cycle = self._cycles["cycle"][-1] - self._cycles["cycle"][-2] == 1
            is_short[-1] = falls[-1] and was_steady and is_next_cycle
        return np.asarray(is_short)

    def _falls_short_of_check_ups(self, is_check_up: Array, shortfall_v: Array) -> Array:
        """Return a mask of the check-ups that stop before the voltage that the others reach, and have less capacity.

        `shortfall_v` is a voltage that is higher the sooner a cycle stops: the cut-off to test discharges, or the
        negated top voltage to test charges.
        """
        mask = np.zeros(self._count, bool)
        if is_check_up.sum() < 2:
            return mask
        capacity, voltages = self._capacity[is_check_up], shortfall_v[is_check_up]
        margin_v = SHORT_OF_LIMIT * self._range_v
        short_of_furthest = voltages - np.fmin.reduce(voltages) > margin_v
        short_of_usual = voltages - rolling_median(voltages, lower=True) > margin_v
        each_with_neighbours = np.arange(len(capacity))[:, None] + (-1, 0, 1)
        most_nearby = capacity.take(each_with_neighbours, mode="clip").max(axis=1)
        gives_less = (capacity < CLEARLY_LESS_RATIO * most_nearby) | self._flag("unfinished")[is_check_up]
        mask[is_check_up] = short_of_furthest & gives_less & (short_of_usual | (capacity < LESS_RATIO * most_nearby))
        return mask

    def _flag(self, name: str) -> Array:
        """Return a column of booleans, which is all false if the cycles lack it."""
        return self._cycles.get(name, np.zeros(self._count, bool))

    def _numbers(self, name: str) -> Array:
        """Return a column of numbers, which is all NaN if the cycles lack it."""
        return self._cycles[name] if name in self._cycles else np.full(self._count, np.nan)
