"""A batch of origins to forecast from, with their siblings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fadecast.lstm.fade.cell_arrays import Origins, is_finished
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.lstm.fade.siblings import Siblings, pick_siblings
from fadecast.lstm.fade.summary import summarise_readings, to_cell_arrays
from fadecast.schemas.arrays import Booleans, Integers

# Forecasts are trained and tested from origins down to this SOH, or until a cell that starts low has lost this much.
MIN_ORIGIN_SOH, LOW_START_ORIGIN_LOSS = 0.75, 0.1


@dataclass(frozen=True)
class OriginBatch:
    """Some cells, each with one or more readings to forecast from, and the pool that supplies their siblings.

    Arrays with an axis of origins hold the first cell's origins, then the second's, and so on.
    """

    histories: Sequence[CellHistory]
    readings: Sequence[Integers]
    """Each cell's origins, as indices into its history."""
    pool: SiblingPool
    truncate_running: bool = False
    """Whether running siblings are cut short, as `SiblingPool.candidates` explains."""

    @classmethod
    def latest(cls, histories: Sequence[CellHistory], pool: SiblingPool) -> "OriginBatch":
        """Return the batch that has one origin for each cell: its last reading."""
        return cls(histories, [np.array([len(history.cycle) - 1]) for history in histories], pool)

    @classmethod
    def past(cls, histories: Sequence[CellHistory], max_origins: int, pool: SiblingPool) -> "OriginBatch":
        """Return a batch for training or testing, with up to `max_origins` origins in each cell's past."""
        readings = [past_origins(history, max_origins) for history in histories]
        return cls(histories, readings, pool, truncate_running=True)

    @cached_property
    def origins(self) -> Origins:
        """The origins of all cells, as arrays."""
        arrays = to_cell_arrays([summarise_readings(history, len(history.cycle)) for history in self.histories])
        cells = np.repeat(np.arange(len(self.histories)), self.origin_counts)
        return Origins(arrays, cells, arrays.traces.first[cells] + np.concatenate(self.readings))

    @cached_property
    def siblings(self) -> Siblings:
        """The siblings that are picked for each origin."""
        return pick_siblings(self.origins, self.pool.candidates(self.histories, self.origins, self.truncate_running))

    @property
    def origin_counts(self) -> list[int]:
        """The number of origins of each cell."""
        return [len(readings) for readings in self.readings]

    @property
    def origin_indices(self) -> list[Integers]:
        """For each cell, the indices of its origins in the batch."""
        return self.split_by_cell(np.arange(len(self.origins.cells)))

    @property
    def has_finished(self) -> Booleans:
        """For each origin, whether its cell's record ends in so much fade that the test counts as finished."""
        traces = self.origins.arrays.traces
        finished: Booleans = is_finished(traces.peak, traces.soh[traces.last])[self.origins.cells]
        return finished

    def split_by_cell(self, values: np.ndarray) -> list[np.ndarray]:
        """Split an array that has a row for each origin into one array for each cell."""
        return np.split(values, np.cumsum(self.origin_counts)[:-1])


def past_origins(history: CellHistory, max_origins: int) -> Integers:
    """Return the indices of up to `max_origins` evenly spread readings that can serve as origins for training.

    Such a reading has enough readings before it and at least one after it, and is not far past end of life.
    """
    soh = history.clean_soh
    is_usable = soh > min(MIN_ORIGIN_SOH, soh.max() - LOW_START_ORIGIN_LOSS)
    is_usable[: MIN_READINGS - 1] = False
    is_usable[-1] = False
    usable = np.flatnonzero(is_usable)
    if len(usable) <= max_origins:
        return usable
    middles = (np.arange(max_origins) + 0.5) * len(usable) / max_origins
    return usable.take(middles.astype(int))
