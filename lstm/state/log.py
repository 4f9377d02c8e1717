"""A cell's samples in order of time, and the quantities that can be derived from them without a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fadecast.schemas.arrays import Integers, Reals
from fadecast.schemas.units import HOUR_S

# The time constants of the circuit's RC pairs. They are fixed, about a factor of 4 apart, so that the fit is linear.
RC_TIME_CONSTANTS_S = (2, 8, 30, 120, 600)
# Over a longer interval between samples, the charge counted says more than the current at its end.
SPARSE_INTERVAL_S = 10
# Assumed for a cell whose temperature is neither logged nor declared.
ROOM_TEMPERATURE_C = 25.0
# A charge has filled the cell if it lasted this long, ended this near its highest voltage, and had tapered to this
# share of its mean current.
MIN_FULL_CHARGE_S = 600
TOP_WITHIN_V = 0.02
TAPERED_SHARE = 0.5
# A current below this share of the log's largest is rest.
REST_SHARE = 0.005
# A discharge that comes this near the cut-off voltage has ended there.
NEAR_CUTOFF_V = 0.3
# One discharge may be cut short by cold or by a hard load, so capacity is the largest of this many.
RECENT_CYCLES = 3
# The ranges from which `Log.with_thermal_transient` draws its first gap to the chamber, and its time constant.
# A smaller gap is more often the sensor's own error, which does not decay.
TRANSIENT_GAP_K = (2, 6)
TRANSIENT_TIME_CONSTANT_S = (400, 1500)
# `low_pass` leaves out the samples whose weight has decayed below this.
NEGLIGIBLE_WEIGHT = 1e-4


@dataclass(frozen=True, eq=False)
class Log:
    """One cell's samples in order of time. Every array is [samples], and what was not measured is NaN."""

    time_s: Reals
    current_a: Reals
    """Positive charges. A sample's current has flowed since the sample before."""
    charge_ah: Reals
    """Charge put in less charge taken out, from any zero."""
    voltage_v: Reals
    temperature_c: Reals
    ambient_c: float | None = None
    """The chamber's set point, if it is declared."""

    def __len__(self) -> int:
        """Return the number of samples."""
        return len(self.time_s)

    def __getitem__(self, rows: slice) -> "Log":
        """Return a log of this slice of the samples."""
        return replace(
            self,
            time_s=self.time_s[rows],
            current_a=self.current_a[rows],
            charge_ah=self.charge_ah[rows],
            voltage_v=self.voltage_v[rows],
            temperature_c=self.temperature_c[rows],
        )

    def followed_by(self, seconds_ahead: Reals, current_a: Reals) -> "Log":
        """Return this log extended by a planned load, whose samples have no voltage or temperature."""
        moved_ah = np.cumsum(current_a * np.diff(seconds_ahead, prepend=0)) / HOUR_S
        unknown = np.full(len(current_a), np.nan)
        return replace(
            self,
            time_s=np.append(self.time_s, self.time_s[-1] + seconds_ahead),
            current_a=np.append(self.current_a, current_a),
            charge_ah=np.append(self.charge_ah, self.charge_ah[-1] + moved_ah),
            voltage_v=np.append(self.voltage_v, unknown),
            temperature_c=np.append(self.temperature_c, unknown),
        )

    def with_thermal_transient(self, random: np.random.Generator) -> "Log":
        """Return this log with a random, decaying offset added to its temperature, to augment the training data.

        It looks as if the test had begun before the cell reached its chamber's temperature. Few logs show that, and a
        model that has never seen it may forecast that a cold cell gets colder.
        """
        decay = np.exp((self.time_s[0] - self.time_s) / random.uniform(*TRANSIENT_TIME_CONSTANT_S))
        gap_k = random.choice([-1, 1]) * random.uniform(*TRANSIENT_GAP_K)
        return replace(self, temperature_c=self.temperature_c + gap_k * decay)

    def filtered(self, values: Reals, time_constants_s: Sequence[float]) -> Reals:
        """Return `values` [samples] low-pass filtered with each time constant, as [samples, time constants]."""
        return np.column_stack([low_pass(values, self.interval_s / seconds) for seconds in time_constants_s])

    @cached_property
    def interval_s(self) -> Reals:
        """The time from the sample before to each sample, which is 0 for the first."""
        return np.diff(self.time_s, prepend=self.time_s[0])

    @cached_property
    def mean_current_a(self) -> Reals:
        """The mean current over the interval that ends at each sample."""
        counted_a = HOUR_S * np.diff(self.charge_ah, prepend=self.charge_ah[0]) / np.maximum(self.interval_s, 1)
        return np.where(self.interval_s > SPARSE_INTERVAL_S, counted_a, self.current_a)

    @cached_property
    def filtered_current_a(self) -> Reals:
        """The current through the resistor of each RC pair, [samples, RC pairs]."""
        return self.filtered(self.mean_current_a, RC_TIME_CONSTANTS_S)

    @cached_property
    def known_temperature_c(self) -> Reals:
        """The temperature at each sample, without gaps: the last one measured, else the chamber's, else 25 °C."""
        last_measured = np.maximum.accumulate(np.where(np.isnan(self.temperature_c), 0, np.arange(len(self))))
        fallback_c = ROOM_TEMPERATURE_C if self.ambient_c is None else self.ambient_c
        return np.nan_to_num(self.temperature_c[last_measured], nan=fallback_c)

    @cached_property
    def last_full_index(self) -> Integers:
        """For each sample, the index of the sample just after the latest charge to full, or -1 before the first."""
        is_charging = self.current_a > REST_SHARE * np.abs(self.current_a).max()
        edges = np.flatnonzero(np.diff(is_charging, prepend=False))
        # The edges alternate between a charge's start and its stop. A charge that is still running is left out.
        starts = edges[:-1:2]
        stops = edges[1::2]
        durations_s = self.time_s[stops - 1] - self.time_s[starts]
        is_long = durations_s >= MIN_FULL_CHARGE_S
        full_index = np.full(len(self), -1)
        for start, stop, duration_s in zip(starts[is_long], stops[is_long], durations_s[is_long], strict=True):
            last = stop - 1
            mean_a = HOUR_S * (self.charge_ah[last] - self.charge_ah[start]) / duration_s
            is_at_top = self.voltage_v[last] >= self.voltage_v[start:stop].max() - TOP_WITHIN_V
            if is_at_top and self.current_a[last] < TAPERED_SHARE * mean_a:
                full_index[stop] = stop
        return np.maximum.accumulate(full_index)

    @cached_property
    def full_charge_ah(self) -> Reals:
        """For each sample, `charge_ah` when the cell was last full. Until it has been, the highest so far."""
        has_been_full = self.last_full_index >= 0
        return np.where(has_been_full, self.charge_ah[self.last_full_index - 1], np.maximum.accumulate(self.charge_ah))

    @property
    def charge_removed_ah(self) -> Reals:
        """For each sample, the net charge taken out since the cell was last full."""
        return self.full_charge_ah - self.charge_ah

    @cached_property
    def cycle_starts(self) -> Integers:
        """The index of each cycle's first sample. A cycle begins at the log's start and after each charge to full."""
        return np.append(0, np.flatnonzero(np.diff(self.last_full_index)) + 1)

    @cached_property
    def cycle_ends(self) -> Integers:
        """The index of each cycle's last sample."""
        return np.append(self.cycle_starts[1:] - 1, len(self) - 1)

    @cached_property
    def lowest_voltage_v(self) -> Reals:
        """Each cycle's lowest voltage under discharge, or infinity if it has no discharge."""
        return np.minimum.reduceat(np.where(self.current_a < 0, self.voltage_v, np.inf), self.cycle_starts)

    def recent_capacity_ah(self, cutoff_v: float) -> Reals:
        """Return the capacity known at the start of each cycle, or NaN if none has been measured by then.

        It is the most that the last few complete discharges delivered, from full to near `cutoff_v`.
        """
        delivered_ah = np.maximum.reduceat(self.charge_removed_ah, self.cycle_starts)
        began_full = self.last_full_index[self.cycle_starts] >= 0
        is_complete = began_full & (self.lowest_voltage_v < cutoff_v + NEAR_CUTOFF_V) & (delivered_ah > 0)
        complete_ah = delivered_ah[is_complete]
        counts_before: Integers = np.cumsum(is_complete) - is_complete
        return np.array([complete_ah[:count][-RECENT_CYCLES:].max() if count else np.nan for count in counts_before])


def low_pass(values: Reals, intervals: Reals) -> Reals:
    """Return `values` [..., samples] through a first-order low-pass filter that starts from zero.

    `intervals` [samples] is the time since the sample before, in time constants. The filter is exact even if they are
    uneven. It is a parallel scan: each round doubles the number of earlier samples that every output takes in, so that
    no Python loop runs over samples.
    """
    decay = np.exp(-intervals)
    filtered: Reals = (1 - decay) * values
    lag = 1
    while lag < len(intervals) and decay[lag:].max() > NEGLIGIBLE_WEIGHT:
        filtered[..., lag:] += decay[lag:] * filtered[..., :-lag]
        decay[lag:] *= decay[:-lag]
        lag *= 2
    return filtered
