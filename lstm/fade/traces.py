"""The SOH of many cells against their age, laid end to end so that one NumPy call can look up any of them.

An *age* here is the cycles elapsed since the cell's first reading, so it starts at zero.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fadecast.schemas.arrays import Floats, Integers, Reals


class Trace(NamedTuple):
    """One cell's cleaned SOH, at two readings or more, with straight lines between them."""

    elapsed: Reals
    """Cycles since the first reading, or days for a cell that is counted in days."""
    soh: Reals


class Traces:
    """Many cells' traces in flat arrays, with vectorised look-ups.

    Each method takes `cells`, the indices of some traces, and a row of queries for each. An index may repeat.

    Attributes:
        elapsed: [readings] The age at every reading of every cell.
        soh: [readings] The SOH at each of them.
        first: [cells] The index in those arrays of each cell's first reading.
        last: [cells] The same for its last reading.
        span: [cells] Each cell's age at its last reading.
        peak: [cells] Each cell's highest SOH.
    """

    def __init__(self, traces: Sequence[Trace]) -> None:
        """Concatenate the traces, and precompute what the look-ups need."""
        counts = np.array([len(trace.soh) for trace in traces])
        self.last = np.cumsum(counts) - 1
        self.first = self.last - counts + 1
        self.elapsed = np.concatenate([trace.elapsed for trace in traces], dtype=np.float32)
        self.soh = np.concatenate([trace.soh for trace in traces], dtype=np.float32)
        self.span = self.elapsed[self.last].astype(np.float64)
        self.peak = np.maximum.reduceat(self.soh, self.first)
        self._integral = np.concatenate([_cumulative_integral(trace) for trace in traces])
        # Negated, because bisection needs rising values.
        self._negated_soh = np.concatenate([-_monotone_soh(trace.soh) for trace in traces], dtype=np.float32)
        self._strides = 2 ** np.arange(int(counts.max()).bit_length(), dtype=np.int32)[::-1]

    def reading_before(self, cells: Integers, elapsed: Reals) -> Integers:
        """Return the index, in `self.elapsed`, of each cell's last reading at or before its age in `elapsed`."""
        return self._bisect(self.elapsed, elapsed, self.first[cells], self.last[cells])

    def soh_at(self, cells: Integers, elapsed: Reals) -> Reals:
        """Return the SOH at each age, as [cells, ages]. Beyond either end of a record, it is held flat."""
        _, _, soh = self._interpolate(cells, elapsed)
        return soh

    def mean_soh(self, cells: Integers, edges: Reals) -> Reals:
        """Return the mean SOH between each two neighbouring ages, as [cells, edges - 1].

        The ages must lie within the record.
        """
        left, since_left, soh = self._interpolate(cells, edges)
        integral = self._integral[left] + since_left * (self.soh[left] + soh) / 2
        means: Reals = np.diff(integral) / np.diff(edges)
        return means

    def passage_ages(self, cells: Integers, soh_levels: Reals) -> Reals:
        """Return the age at which SOH falls to each level, as [cells, levels]; infinity if the record ends above it.

        The ages are interpolated on a version of the SOH that never rises (`_monotone_soh`), so a dip that recovers
        need not count as the crossing.
        """
        wanted = -soh_levels
        left = self._bisect(self._negated_soh, wanted, self.first[cells, None], self.last[cells, None] - 1)
        before, after = self._negated_soh[left], self._negated_soh[left + 1]
        share = np.clip((wanted - before) / np.maximum(after - before, 1e-9), 0, 1)
        start = self.elapsed[left]
        return np.where(after < wanted, np.inf, start + share * (self.elapsed[left + 1] - start))

    def _interpolate(self, cells: Integers, elapsed: Reals) -> tuple[Integers, Reals, Reals]:
        """Return, for each age, the index of the reading before it, the cycles since that reading, and the SOH."""
        left = self._bisect(self.elapsed, elapsed, self.first[cells, None], self.last[cells, None] - 1)
        start = self.elapsed[left]
        gap = np.maximum(self.elapsed[left + 1] - start, 1)
        since_left = np.clip(elapsed - start, 0, gap)
        left_soh = self.soh[left]
        return left, since_left, left_soh + (self.soh[left + 1] - left_soh) * since_left / gap

    def _bisect(self, rising: Floats, wanted: Reals, first: Integers, last: Integers) -> Integers:
        """Return the last index from `first` to `last` at which `rising` is at most `wanted`, or else `first`.

        Bisecting within each cell is several times as fast as `np.searchsorted` over all of them.
        """
        values = np.asarray(wanted, np.float32)
        index = np.broadcast_to(first, values.shape).astype(np.int32)
        end = np.broadcast_to(last, values.shape).astype(np.int32)
        for stride in self._strides:
            index += stride * (rising.take(np.minimum(index + stride, end)) <= values)
        return np.minimum(index, end, dtype=np.int64)


def _cumulative_integral(trace: Trace) -> Reals:
    """Return the area under the trace from its first reading to each reading."""
    soh = trace.soh.astype(np.float32).astype(np.float64)  # Rounded as `Traces` stores it.
    return np.concatenate([[0], np.cumsum(np.diff(trace.elapsed) * (soh[1:] + soh[:-1]) / 2)])


def _monotone_soh(soh: Reals) -> Reals:
    """Return a version of the SOH that never rises, so that it passes each level only once.

    Each value is the mean of the lowest SOH since the peak and the highest SOH still to come. Up to the peak, it is the
    peak.
    """
    highest_to_come = np.maximum.accumulate(soh[::-1])[::-1]
    # Until its peak, a cell has not begun to fade.
    since_peak = np.where(highest_to_come == highest_to_come[0], highest_to_come, soh)
    monotone: Reals = (np.minimum.accumulate(since_peak) + highest_to_come) / 2
    return monotone
