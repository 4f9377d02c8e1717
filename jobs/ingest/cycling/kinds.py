"""Tells regular cycles from check-ups and from unfinished ones, by comparing each with the cycles around it."""

import numpy as np

from jobs.ingest.cycling.sampling import filled_forward
from schemas.frames import Array, Frame, length

KINDS = np.array(["regular", "reference", "partial"], object)
ROUTINE_CYCLES, NEIGHBOUR_CYCLES = 21, 5
OTHER_RATE = 1.5
OTHER_TEMPERATURE_C = 8
# Shares of the cell's voltage range.
SHORT_OF_LIMIT, UNFINISHED_SHORT_OF_LIMIT, BEYOND_LIMIT = 0.05, 0.02, 0.04
# Shares of the neighbours' capacity.
NEARLY_AS_MUCH, CLEARLY_LESS, CLEARLY_MORE = 0.95, 0.97, 1.08


def classify(cycles: Frame) -> tuple[Array, dict[str, Array]]:
    """Each cycle's kind, and by cause the cycles that are partial. A column that is absent proves nothing."""
    history = _History(cycles)
    reference = history.other_conditions() | history.deeper()
    causes = {
        "gave no charge": history.capacity <= 0,
        "did not start from a charged cell": history.not_charged(reference),
        "stopped short": history.stopped_short(reference),
        "lack rows": history.flag("has_hole")
        & (np.abs(history.share_of_neighbours - 1) > 1 - CLEARLY_LESS)
        & ~reference,
    }
    partial = np.logical_or.reduce(list(causes.values()))
    return KINDS[np.where(partial, 2, reference.astype(int))], causes


def routine(values: Array, window: int = ROUTINE_CYCLES, lower: bool = False) -> Array:
    """The median of each cycle's window, which keeps its width at the ends of life."""
    values, window = filled_forward(values), min(window, len(values))
    if np.isnan(values[0]):
        return values
    windows = values[np.arange(len(values) - window + 1)[:, None] + np.arange(window)]
    windows.sort()
    medians: Array = windows[:, (window - 1) // 2 if lower else window // 2]
    return medians.take(np.arange(len(values)) - window // 2, mode="clip")


class _History:
    def __init__(self, cycles: Frame) -> None:
        self._cycles, self._count = cycles, length(cycles)
        self.capacity = cycles["discharge_capacity_ah"]
        self._cutoff, self._top = self._values("cutoff_v"), self._values("top_v")
        highest = np.fmax.reduce(np.fmax(self._top, self._values("start_v")))
        highest = 1.4 * np.fmin.reduce(self._cutoff) if np.isnan(highest) else highest
        self._range_v = max(float(highest - np.fmin.reduce(self._cutoff)), 0.1)
        self._above_cutoff = (self._cutoff - routine(self._cutoff, lower=True)) / self._range_v
        self._below_top = (routine(self._top) - self._top) / self._range_v
        self._share_of_routine = self.capacity / np.maximum(routine(self.capacity), 1e-30)
        self.share_of_neighbours = self.capacity / np.maximum(routine(self.capacity, NEIGHBOUR_CYCLES), 1e-30)
        self._less = np.minimum(self._share_of_routine, self.share_of_neighbours) < CLEARLY_LESS

    def flag(self, name: str, otherwise: bool = False) -> Array:
        return self._cycles.get(name, np.full(self._count, otherwise))

    def other_conditions(self) -> Array:
        """Another rate or temperature, where most cycles share one."""
        current, temperature = self._values("discharge_current_a"), self._values("temperature_c")
        usual = routine(current)
        other = (current > OTHER_RATE * usual) | (usual > OTHER_RATE * current)
        other |= np.abs(temperature - routine(temperature)) > OTHER_TEMPERATURE_C
        return np.asarray(other & (routine(other.astype(float)) == 0)) if other.any() else other

    def deeper(self) -> Array:
        wider = (self._above_cutoff < -2 * BEYOND_LIMIT) | (self._below_top < -BEYOND_LIMIT)
        return np.asarray(wider & (self._share_of_routine > CLEARLY_MORE))

    def not_charged(self, reference: Array) -> Array:
        start, unproven = self._values("start_v"), ~self.flag("charged", otherwise=True)
        if unproven.any() and self._count > 1:
            from_the_usual_voltage = start > routine(start) - BEYOND_LIMIT * self._range_v
            unproven &= ~(from_the_usual_voltage & (self.share_of_neighbours > NEARLY_AS_MUCH))
        end_current = self._values("charge_end_current_a")
        cut_charge = (self._below_top > BEYOND_LIMIT) | (end_current > 3 * routine(end_current))
        short_check_up = self._short_among(reference, -self._top)
        return np.asarray(
            unproven | (cut_charge & self._less & ~(reference & (self._below_top <= BEYOND_LIMIT))) | short_check_up
        )

    def stopped_short(self, reference: Array) -> Array:
        unfinished = self.flag("unfinished")
        short = ((self._above_cutoff > SHORT_OF_LIMIT) & self._less) | self._short_among(reference, self._cutoff)
        short |= unfinished & (self._above_cutoff > UNFINISHED_SHORT_OF_LIMIT)
        if self._count == 1 and unfinished[0]:
            return ~(np.abs(self.capacity / self._values("charge_capacity_ah") - 1) < 0.1)
        return np.asarray(short)

    def _short_among(self, reference: Array, shortfall_v: Array) -> Array:
        """Check-ups that fall short of the other check-ups, though they may go beyond the routine."""
        short = np.zeros(self._count, bool)
        if reference.sum() > 1:
            capacity, voltages = self.capacity[reference], shortfall_v[reference]
            lacking = voltages - np.fmin.reduce(voltages) > SHORT_OF_LIMIT * self._range_v
            nearby = capacity.take(np.arange(len(capacity))[:, None] + (-1, 0, 1), mode="clip").max(axis=1)
            usual = routine(voltages, lower=True)
            beside_deeper = (voltages - usual > SHORT_OF_LIMIT * self._range_v) | (capacity < 0.85 * nearby)
            short[reference] = (
                lacking & beside_deeper & ((capacity < CLEARLY_LESS * nearby) | self.flag("unfinished")[reference])
            )
        return short

    def _values(self, name: str) -> Array:
        return self._cycles[name] if name in self._cycles else np.full(self._count, np.nan)
