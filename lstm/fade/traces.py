"""The SOH of many cells against their age, laid end to end so that one NumPy call can look up any of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.history import Integers, Reals

# A cell's readings take up this stretch of the axis that all cells share. No age and no range of SOH is longer.
STRETCH = 2.0**32
SOH_STRETCH = 2.0**6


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
        self.elapsed = np.concatenate([trace.elapsed for trace in traces], dtype=np.float64)
        self.soh = np.concatenate([trace.soh for trace in traces], dtype=np.float64)
        self.span = self.elapsed[self.last]
        owner = np.repeat(np.arange(len(traces)), counts)
        self._position = owner * STRETCH + self.elapsed
        self._area = np.concatenate([_area_under(trace) for trace in traces])
        self._falling = np.concatenate([_falling(trace.soh) for trace in traces])
        self._depth = owner * SOH_STRETCH - self._falling

    def reading_before(self, cells: Integers, elapsed: Reals) -> Integers:
        """The place, in `self.elapsed`, of each cell's last reading at or before `elapsed`."""
        whole = np.floor(np.clip(elapsed, 0, self.span[cells]))
        places: Integers = np.searchsorted(self._position, cells * STRETCH + whole, side="right") - 1
        return places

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
        cells = cells[:, None]
        after = np.searchsorted(self._depth, cells * SOH_STRETCH - marks)
        right = np.clip(after, self.first[cells] + 1, self.last[cells])
        high, low = self._falling[right - 1], self._falling[right]
        share = np.clip((high - marks) / np.maximum(high - low, 1e-12), 0, 1)
        start = self.elapsed[right - 1]
        return np.where(after > self.last[cells], np.inf, start + share * (self.elapsed[right] - start))

    def _locate(self, cells: Integers, elapsed: Reals) -> tuple[Integers, Reals, Reals]:
        """The reading before each age, how far the age lies past it, and the SOH there."""
        cells = cells[:, None]
        left = np.minimum(self.reading_before(cells, elapsed), self.last[cells] - 1)
        start, before = self.elapsed[left], self.soh[left]
        gap = self.elapsed[left + 1] - start
        past = np.clip(elapsed - start, 0, gap)
        return left, past, before + (self.soh[left + 1] - before) * past / gap


def _area_under(trace: Trace) -> Reals:
    strips = np.diff(trace.elapsed) * (trace.soh[1:] + trace.soh[:-1]) / 2
    return np.concatenate([[0], np.cumsum(strips)])


def _falling(soh: Reals) -> Reals:
    """A curve that never rises. Across a recovery it runs halfway between the low before and the high after."""
    highest_to_come = np.maximum.accumulate(soh[::-1])[::-1]
    # Until the peak, a cell has not begun to fade.
    since_peak = np.where(np.arange(len(soh)) < soh.argmax(), soh.max(), soh)
    falling: Reals = np.clip(
        (np.minimum.accumulate(since_peak) + highest_to_come) / 2, -SOH_STRETCH / 4, SOH_STRETCH / 4
    )
    return falling
