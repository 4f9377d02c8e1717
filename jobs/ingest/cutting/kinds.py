"""Tells regular cycles from check-ups and from partial ones, by comparing each with the cycles around it."""

import numpy as np

from fadecast.jobs.ingest.cutting.lone import reaches_empty, starts_full
from fadecast.jobs.ingest.cutting.routine import CAPACITY_STEP, at_other_conditions, opening_cycles, routine
from fadecast.jobs.ingest.mending.sampling import quantile
from fadecast.schemas.frames import Array, Frame, length, repeated

KINDS = np.array(["regular", "reference", "partial"], object)
# A charge was cut off before its hold if its last current is this many times the usual one.
NO_HOLD = 3
# Shares of the cell's voltage range.
SHORT_OF_LIMIT, UNFINISHED_SHORT_OF_LIMIT, BEYOND_LIMIT = 0.05, 0.02, 0.04
# Shares of other cycles' capacity. No fade or recovery from one cycle to the next gives `FAR_LESS`.
FAR_LESS, LESS, NEARLY_AS_MUCH, CLEARLY_LESS, CLEARLY_MORE = 0.7, 0.85, 0.95, 0.97, 1.08


def classify(cycles: Frame, nominal_ah: float | None = None) -> tuple[Array, dict[str, Array]]:
    """Each cycle's kind, and by cause the cycles that are partial. A column that is absent proves nothing."""
    if _is_uneventful(cycles):
        return repeated("regular", length(cycles)), {}
    history = _History(cycles, nominal_ah)
    reference = history.check_ups()
    causes = {
        "gave no charge": history.capacity <= 0,
        "did not start from a charged cell": history.uncharged(reference) | history.undercharged(reference),
        "stopped short": history.stopped_short(reference),
        "lack rows": history.lack_rows() & ~reference,
    }
    partial = np.logical_or.reduce(list(causes.values()))
    return KINDS[np.where(partial, 2, reference.astype(int))], causes


def _is_uneventful(cycles: Frame) -> bool:
    """Whether there are only capacities to go by, and none stands out. Most tables are so, and are spared the rest."""
    if cycles.keys() & {"charged", "cutoff_v", "top_v", "discharge_current_a", "temperature_c"}:
        return False
    capacity = cycles["discharge_capacity_ah"]
    return bool(capacity[0] > 0 and np.all(np.abs(capacity[1:] - capacity[:-1]) < CAPACITY_STEP * capacity[:-1]))


def _nearest(capacity: Array, is_sound: Array) -> tuple[Array, Array]:
    """The lesser and the greater capacity of the nearest other sound cycle on each side, or else of any kind."""
    places, padded = np.arange(len(capacity)), np.append(capacity, np.nan)
    before = np.maximum.accumulate(np.where(is_sound, places, -1))
    after = np.minimum.accumulate(np.where(is_sound, places, len(places))[::-1])[::-1]
    earlier, later = padded[np.append(-1, before[:-1])], padded[np.append(after[1:], -1)]
    is_alone = np.isnan(earlier) & np.isnan(later)
    earlier, later = np.where(is_alone, padded[places - 1], earlier), np.where(is_alone, padded[places + 1], later)
    return np.fmin(earlier, later), np.fmax(earlier, later)


class _History:
    """A cell's cycles, each set beside the routine of its time."""

    def __init__(self, cycles: Frame, nominal_ah: float | None) -> None:
        self._cycles, self._count, self._nominal_ah = cycles, length(cycles), nominal_ah
        self.capacity, self._charge = cycles["discharge_capacity_ah"], self._values("charge_capacity_ah")
        self._cutoff, self._top = self._values("cutoff_v"), self._values("top_v")
        highest, lowest = np.fmax.reduce(np.fmax(self._top, self._values("start_v"))), np.fmin.reduce(self._cutoff)
        # Lithium-ion cells are full at about 1.4 times their cut-off voltage.
        self._range_v = max(float((1.4 * lowest if np.isnan(highest) else highest) - lowest), 0.1)
        self._above_cutoff = (self._cutoff - routine(self._cutoff, lower=True)) / self._range_v
        # Sparse rows and pulses miss the cut-off by a different amount each time, which proves nothing.
        scatter = (
            quantile(np.abs(np.diff(self._above_cutoff[~np.isnan(self._above_cutoff)])), 0.3) if self._count > 4 else 0
        )
        self._above_cutoff = np.sign(self._above_cutoff) * np.maximum(np.abs(self._above_cutoff) - 2 * scatter, 0)
        self._below_top = (routine(self._top) - self._top) / self._range_v
        end_current = self._values("charge_end_current_a")
        self._no_hold = end_current > NO_HOLD * routine(end_current)
        self._other_conditions = self._at_other_conditions()
        is_suspect = (self._above_cutoff > SHORT_OF_LIMIT) | (self._below_top > BEYOND_LIMIT) | self._no_hold
        if "charged" in cycles:
            is_suspect |= ~cycles["charged"]
        # Fade and recovery put a cycle between its neighbours, so only one under both of them has given too little.
        self._least, self._most = _nearest(self.capacity, ~is_suspect & ~self._other_conditions)
        self._less = self.capacity < CLEARLY_LESS * self._least
        self._previous, self._next = np.append(np.nan, self.capacity[:-1]), np.append(self.capacity[1:], np.nan)

    def check_ups(self) -> Array:
        """Cycles at other conditions than the routine, or over a wider voltage range in which they give more."""
        wider = (self._above_cutoff < -2 * BEYOND_LIMIT) | (self._below_top < -BEYOND_LIMIT)
        if wider.any():
            wider &= self.capacity > CLEARLY_MORE * routine(self.capacity)
        return np.asarray(self._other_conditions | wider)

    def lack_rows(self) -> Array:
        """Discharges with a gap in them that shows in their capacity."""
        return np.asarray(self._flag("has_hole") & (self._less | (self.capacity * CLEARLY_LESS > self._most)))

    def uncharged(self, reference: Array) -> Array:
        """Discharges with no charge before them, and no other sign that the cell was full."""
        if "charged" not in self._cycles:
            return self._opens_by_emptying() & ~reference
        charged = self._cycles["charged"]
        if charged.all():
            return ~charged
        start, rest = self._values("start_v"), self._values("rest_v")
        margin_v = BEYOND_LIMIT * self._range_v
        if self._count == 1:
            return ~starts_full(self._cycles, self._nominal_ah)
        like_the_others = (start > routine(start) - margin_v) & (self.capacity > NEARLY_AS_MUCH * self._least)
        if not charged.any():
            return np.asarray(~(like_the_others | starts_full(self._cycles, self._nominal_ah)))
        # At another rate, only the voltage at rest can be compared.
        full_rest_v = routine(np.where(charged, rest, np.nan))
        rests_as_high = (rest > full_rest_v - margin_v / 2) & (reference | (self._count == 2))
        return np.asarray(~(charged | like_the_others | rests_as_high))

    def undercharged(self, reference: Array) -> Array:
        """Discharges after a charge that tripped, or stopped before its hold."""
        not_refilled = self._charge < FAR_LESS * self._previous
        # A check-up may have a charge of its own kind, so it must also have put back too little.
        cut_off = (self._below_top > BEYOND_LIMIT) | (self._no_hold & (not_refilled | ~reference))
        # Whatever the voltages say, a cell does not lose a third of its capacity for just one cycle.
        dips = (self.capacity < FAR_LESS * np.minimum(self._previous, self._next)) & (
            self.capacity < FAR_LESS * self._least
        )
        gives_what_it_got = not_refilled & (self.capacity * LESS < self._charge)
        return np.asarray(
            (cut_off & self._less) | (dips & gives_what_it_got) | self._short_among(reference, -self._top)
        )

    def stopped_short(self, reference: Array) -> Array:
        """Discharges that ended before the cell was empty."""
        unfinished = self._flag("unfinished")
        if self._count == 1 and "charged" in self._cycles:
            gives_charge_back = np.abs(self.capacity / self._charge - 1) < 0.1
            return np.asarray(~(gives_charge_back | reaches_empty(self._cycles, self._nominal_ah)))
        if np.isnan(self._cutoff).all():
            return self._short_by_capacity() & ~reference
        short = ((self._above_cutoff > SHORT_OF_LIMIT) & self._less) | self._short_among(reference, self._cutoff)
        return np.asarray(short | (unfinished & (self._above_cutoff > UNFINISHED_SHORT_OF_LIMIT)))

    def _at_other_conditions(self) -> Array:
        """Cycles at another rate or temperature, where most cycles share one."""
        current, temperature = self._values("discharge_current_a"), self._values("temperature_c")
        # An unplugged sensor reads exactly zero, but a cell that is truly so cold gives less than when warm.
        if np.any(temperature == 0):
            warm, _ = _nearest(self.capacity, temperature != 0)
            is_unplugged = (temperature == 0) & ~(self.capacity < NEARLY_AS_MUCH * warm)
            temperature = np.where(is_unplugged, np.nan, temperature)
        other = at_other_conditions(current, temperature, self.capacity)
        if np.isnan(current).all() and "elapsed_days" not in self._cycles:
            other[: opening_cycles(self._cycles["cycle"], self.capacity)] = True
        return other

    def _opens_by_emptying(self) -> Array:
        """A table's first row, if it gives far less than the next, or less after hardly any charge."""
        opens = np.zeros(self._count, bool)
        share = self.capacity[0] / self._next[0]
        was_charged = not self._charge[0] < 0.1 * self.capacity[0]
        opens[0] = share < (FAR_LESS if was_charged else NEARLY_AS_MUCH)
        return opens

    def _short_by_capacity(self) -> Array:
        """In a table with no voltages: rows that gave far less than was put in, or a last row far under the rest."""
        falls = self.capacity < FAR_LESS * self._previous
        short = falls & (self.capacity < FAR_LESS * self._charge) & ~(self._next < self.capacity / FAR_LESS)
        if self._count > 2 and np.isnan(self._charge[-1]) and "elapsed_days" not in self._cycles:
            was_steady = self.capacity[-2] > NEARLY_AS_MUCH * self.capacity[-3]
            short[-1] = falls[-1] and was_steady and self._cycles["cycle"][-1] - self._cycles["cycle"][-2] == 1
        return np.asarray(short)

    def _short_among(self, reference: Array, shortfall_v: Array) -> Array:
        """Check-ups that fall short of the other check-ups, though they may go beyond the routine."""
        short = np.zeros(self._count, bool)
        if reference.sum() > 1:
            capacity, voltages = self.capacity[reference], shortfall_v[reference]
            lacking = voltages - np.fmin.reduce(voltages) > SHORT_OF_LIMIT * self._range_v
            nearby = capacity.take(np.arange(len(capacity))[:, None] + (-1, 0, 1), mode="clip").max(axis=1)
            above_usual = voltages - routine(voltages, lower=True) > SHORT_OF_LIMIT * self._range_v
            gives_less = (capacity < CLEARLY_LESS * nearby) | self._flag("unfinished")[reference]
            short[reference] = lacking & gives_less & (above_usual | (capacity < LESS * nearby))
        return short

    def _flag(self, name: str) -> Array:
        return self._cycles.get(name, np.zeros(self._count, bool))

    def _values(self, name: str) -> Array:
        return self._cycles[name] if name in self._cycles else np.full(self._count, np.nan)
