"""The SOH of many cells against their age, laid end to end so that one NumPy call can look up any of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fadecast.schemas.arrays import Floats, Integers, Reals


class Trace(NamedTuple):
    """One cell's cleaned SOH, at two readings or more, with straight lines between them."""

    elapsed: Reals
    """Cycles since the first reading, or days for a cell in storage."""
    soh: Reals


class Traces:
    """Methods take `cells`, the places of some traces, and one row of questions for each. Ends are held flat."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        counts = np.array([len(trace.soh) for trace in traces])
        self.last = np.cumsum(counts) - 1
        self.first = self.last - counts + 1
        self.elapsed = np.concatenate([trace.elapsed for trace in traces], dtype=np.float32)
        self.soh = np.concatenate([trace.soh for trace in traces], dtype=np.float32)
        self.span = self.elapsed[self.last].astype(np.float64)
        self.peak = np.maximum.reduceat(self.soh, self.first)
        self._area = np.concatenate([_area_under(trace) for trace in traces])
        self._depth = np.concatenate([_depth(trace.soh) for trace in traces], dtype=np.float32)
        self._strides = 2 ** np.arange(int(counts.max()).bit_length(), dtype=np.int32)[::-1]

    def reading_before(self, cells: Integers, elapsed: Reals) -> Integers:
        """The place, in `self.elapsed`, of each cell's last reading at or before `elapsed`."""
        return self._search(self.elapsed, elapsed, self.first[cells], self.last[cells])

    def at(self, cells: Integers, elapsed: Reals) -> Reals:
        """[cells, points]: the SOH at each age."""
        return self._locate(cells, elapsed)[2]

    def means(self, cells: Integers, edges: Reals) -> Reals:
        """[cells, edges - 1]: the mean SOH between each two ages, which must lie on the record."""
        left, past, soh = self._locate(cells, edges)
        area = self._area[left] + past * (self.soh[left] + soh) / 2
        means: Reals = np.diff(area) / np.diff(edges)
        return means

    def passage(self, cells: Integers, marks: Reals) -> Reals:
        """[cells, marks]: the age at which SOH falls to each mark, or infinity if the record ends above it."""
        left = self._search(self._depth, -marks, self.first[cells, None], self.last[cells, None] - 1)
        shallow, deep, start = self._depth[left], self._depth[left + 1], self.elapsed[left]
        share = np.clip((-marks - shallow) / np.maximum(deep - shallow, 1e-9), 0, 1)
        return np.where(deep < -marks, np.inf, start + share * (self.elapsed[left + 1] - start))

    def _locate(self, cells: Integers, elapsed: Reals) -> tuple[Integers, Reals, Reals]:
        """The reading before each age, how far the age lies past it, and the SOH there."""
        left = self._search(self.elapsed, elapsed, self.first[cells, None], self.last[cells, None] - 1)
        start, before = self.elapsed[left], self.soh[left]
        gap = np.maximum(self.elapsed[left + 1] - start, 1)
        past = np.clip(elapsed - start, 0, gap)
        return left, past, before + (self.soh[left + 1] - before) * past / gap

    def _search(self, rising: Floats, wanted: Reals, first: Integers, last: Integers) -> Integers:
        """The last place from `first` to `last` whose value is at most `wanted`, or else `first`.

        Bisecting within each cell is several times as fast as `np.searchsorted` over all of them.
        """
        values = np.asarray(wanted, np.float32)
        place, end = (np.broadcast_to(bound, values.shape).astype(np.int32) for bound in (first, last))
        for stride in self._strides:
            place += stride * (rising.take(np.minimum(place + stride, end)) <= values)
        return np.minimum(place, end, dtype=np.int64)


def _area_under(trace: Trace) -> Reals:
    soh = trace.soh.astype(np.float32).astype(np.float64)  # As it is stored.
    return np.concatenate([[0], np.cumsum(np.diff(trace.elapsed) * (soh[1:] + soh[:-1]) / 2)])


def _depth(soh: Reals) -> Reals:
    """Minus the SOH, made never to fall. Across a recovery it runs halfway between the low and the high."""
    highest_to_come = np.maximum.accumulate(soh[::-1])[::-1]
    # Until its peak, a cell has not begun to fade.
    since_peak = np.where(highest_to_come == highest_to_come[0], highest_to_come, soh)
    depth: Reals = (np.minimum.accumulate(since_peak) + highest_to_come) / -2
    return depth
