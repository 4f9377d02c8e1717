"""A cell's samples in order of time, and what follows from them alone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fadecast.schemas.arrays import Reals
from fadecast.schemas.units import HOUR_S

Places = NDArray[np.intp]

# The time constants of the circuit's RC pairs, and those with which a cell warms.
RC_SECONDS = (2, 8, 30, 120, 600)
THERMAL_SECONDS = (60, 300, 1200)
# Resistance and entropy change with depth of discharge, so heat is also followed at these depths and time constants.
HEAT_DEPTHS, HEAT_SECONDS = (0, 0.2, 0.4, 0.6, 0.8, 1), (60, 200)
# Over a longer interval between samples, the charge counted says more than the current at its end.
SPARSE_SECONDS = 10
# Taken for a cell whose temperature is neither logged nor declared.
ROOM_C = 25.0
# A charge has filled the cell if it lasted this long, and ended at its top voltage with the current tapered.
FILLING_SECONDS, TOP_WITHIN_V, TAPERED_SHARE = 600, 0.02, 0.5
# A current below this share of the log's largest is rest.
REST_SHARE = 0.005
# A discharge that comes this near the cut-off voltage has ended there.
NEAR_CUTOFF_V = 0.3
# One discharge may be cut short by cold or by a hard load, so capacity is the most of this many.
RECENT_CYCLES = 3
# How far from its chamber's temperature a cell may start, and how slowly it may get there. A smaller gap is more
# often the sensor's own error, which stays.
SETTLING_K, SETTLING_SECONDS = (2, 6), (400, 1500)


@dataclass(frozen=True)
class Log:
    """A sample's current has flowed since the sample before. What was not measured is NaN."""

    time_s: Reals
    current_a: Reals
    charge_ah: Reals
    """Charge put in less charge taken out, from any zero."""
    voltage_v: Reals
    temperature_c: Reals
    ambient_c: float | None = None
    """The chamber's set point, if it is declared."""

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: slice) -> "Log":
        time, current, charge, voltage, temperature = (values[rows] for values in self._columns)
        return Log(time, current, charge, voltage, temperature, self.ambient_c)

    def followed_by(self, seconds_ahead: Reals, current_a: Reals) -> "Log":
        """This log, and then a planned load with nothing measured."""
        charge_ah = self.charge_ah[-1] + np.cumsum(current_a * np.diff(seconds_ahead, prepend=0)) / HOUR_S
        unknown = np.full(len(current_a), np.nan)
        ahead = (self.time_s[-1] + seconds_ahead, current_a, charge_ah, unknown, unknown)
        time, current, charge, voltage, temperature = map(np.append, self._columns, ahead)
        return replace(
            self, time_s=time, current_a=current, charge_ah=charge, voltage_v=voltage, temperature_c=temperature
        )

    def still_settling(self, random: np.random.Generator) -> "Log":
        """As if the test had begun before the cell reached its chamber's temperature.

        Few logs show that, and a model that has never seen it may forecast that a cold cell gets colder.
        """
        settling = np.exp((self.time_s[0] - self.time_s) / random.uniform(*SETTLING_SECONDS))
        gap_k = random.choice([-1, 1]) * random.uniform(*SETTLING_K)
        return replace(self, temperature_c=self.temperature_c + gap_k * settling)

    @cached_property
    def interval_s(self) -> Reals:
        return np.diff(self.time_s, prepend=self.time_s[0])

    @cached_property
    def mean_current_a(self) -> Reals:
        """Over the interval that ends at each sample."""
        counted = HOUR_S * np.diff(self.charge_ah, prepend=self.charge_ah[0]) / np.maximum(self.interval_s, 1)
        return np.where(self.interval_s > SPARSE_SECONDS, counted, self.current_a)

    @cached_property
    def filtered_current_a(self) -> Reals:
        """[samples, RC pairs]: the current through each pair's resistor."""
        return np.column_stack([low_pass(self.mean_current_a, self.interval_s / tau) for tau in RC_SECONDS])

    @cached_property
    def filtered_square_a2(self) -> Reals:
        """[samples, thermal time constants]: the square of the current, which Joule heating follows."""
        return np.column_stack([low_pass(self.mean_current_a**2, self.interval_s / tau) for tau in THERMAL_SECONDS])

    def heat_by_depth(self, capacity_ah: float) -> list[Reals]:
        """Filtered entropic and Joule heat, each shared out between `HEAT_DEPTHS` by the count of charge."""
        if capacity_ah not in self._heat_by_capacity:
            depth, rate = (self.full_charge_ah - self.charge_ah) / capacity_ah, self.mean_current_a / capacity_ah
            shares = [np.interp(depth, HEAT_DEPTHS, knot) for knot in np.eye(len(HEAT_DEPTHS))]
            heats = np.array([share * heat for heat in (rate, rate**2) for share in shares])
            self._heat_by_capacity[capacity_ah] = [
                row for tau in HEAT_SECONDS for row in low_pass(heats, self.interval_s / tau)
            ]
        return self._heat_by_capacity[capacity_ah]

    @cached_property
    def _heat_by_capacity(self) -> dict[float, list[Reals]]:
        return {}

    @cached_property
    def known_temperature_c(self) -> Reals:
        """The last temperature measured, else the chamber's."""
        last = np.maximum.accumulate(np.where(np.isnan(self.temperature_c), 0, np.arange(len(self))))
        return np.nan_to_num(self.temperature_c[last], nan=ROOM_C if self.ambient_c is None else self.ambient_c)

    @cached_property
    def filtered_temperature_c(self) -> Reals:
        """[samples, thermal time constants]"""
        first, rise = self.known_temperature_c[0], self.known_temperature_c - self.known_temperature_c[0]
        return np.column_stack([first + low_pass(rise, self.interval_s / tau) for tau in THERMAL_SECONDS])

    @cached_property
    def last_full(self) -> Places:
        """For each sample, the one that followed the latest charge to full, or -1 if there has been none."""
        charging = self.current_a > REST_SHARE * np.abs(self.current_a).max()
        edges = np.flatnonzero(np.diff(charging, prepend=False))
        starts, stops = edges[:-1:2], edges[1::2]
        seconds = self.time_s[stops - 1] - self.time_s[starts]
        is_long = seconds >= FILLING_SECONDS
        full = np.full(len(self), -1)
        for start, stop, duration_s in zip(starts[is_long], stops[is_long], seconds[is_long], strict=True):
            mean_a = HOUR_S * (self.charge_ah[stop - 1] - self.charge_ah[start]) / duration_s
            at_top = self.voltage_v[stop - 1] >= self.voltage_v[start:stop].max() - TOP_WITHIN_V
            if at_top and self.current_a[stop - 1] < TAPERED_SHARE * mean_a:
                full[stop] = stop
        return np.maximum.accumulate(full)

    @cached_property
    def full_charge_ah(self) -> Reals:
        """For each sample, `charge_ah` when the cell was last full. Until it has been, the highest so far."""
        return np.where(self.last_full >= 0, self.charge_ah[self.last_full - 1], np.maximum.accumulate(self.charge_ah))

    @cached_property
    def cycle_starts(self) -> Places:
        """A cycle runs from one full charge to the next. The first sample begins one too."""
        return np.flatnonzero(np.diff(self.last_full, prepend=-2))

    @cached_property
    def cycle_ends(self) -> Places:
        return np.append(self.cycle_starts[1:] - 1, len(self) - 1)

    @cached_property
    def lowest_voltage_v(self) -> Reals:
        """Of each cycle, under discharge."""
        return np.minimum.reduceat(np.where(self.current_a < 0, self.voltage_v, np.inf), self.cycle_starts)

    def delivered_ah(self, cutoff_v: float) -> Reals:
        """For each cycle, the most that the last few before it gave from full to near this cut-off, or NaN if none."""
        deepest_ah = np.maximum.reduceat(self.full_charge_ah - self.charge_ah, self.cycle_starts)
        is_whole = (self.lowest_voltage_v < cutoff_v + NEAR_CUTOFF_V) & (self.last_full[self.cycle_starts] >= 0)
        is_whole &= deepest_ah > 0
        wholes = deepest_ah[is_whole]
        wholes_before: Places = np.cumsum(is_whole) - is_whole
        return np.array([wholes[:count][-RECENT_CYCLES:].max() if count else np.nan for count in wholes_before])

    @property
    def _columns(self) -> tuple[Reals, ...]:
        return self.time_s, self.current_a, self.charge_ah, self.voltage_v, self.temperature_c


def low_pass(values: Reals, intervals: Reals) -> Reals:
    """A first-order filter along the last axis, from zero, exact for uneven `intervals` in time constants.

    Each round doubles the number of earlier samples that every output takes in, so that no loop runs over samples.
    """
    memory = np.exp(-intervals)
    filtered: Reals = (1 - memory) * values
    reach = 1
    while reach < len(intervals) and memory[reach:].max() > 1e-4:
        filtered[..., reach:] += memory[reach:] * filtered[..., :-reach]
        memory[reach:] *= memory[:-reach]
        reach *= 2
    return filtered
