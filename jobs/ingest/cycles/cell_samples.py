"""Gives `build_cell` the samples of a cell's logs, wherever they are kept."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fadecast.jobs.ingest.frames import concatenate, length
from fadecast.jobs.ingest.source import Source
from fadecast.schemas.arrays import Frame, take
from fadecast.schemas.measurement_columns import CLOCK, TIME


class StoredSamples(NamedTuple):
    """A log's samples: those that count, and those that another log repeats or contradicts."""

    kept: Frame
    set_aside: Frame


class SamplesLostError(Exception):
    """A log has its steps but not all its samples, as after a repair of the lake that could not find them."""

    def __init__(self, source: Source) -> None:
        """Record which log lacks its samples."""
        self.source = source


class CellSamples:
    """The samples of one cell's logs. `fetch` is asked for a log's samples only when they are needed."""

    def __init__(self, sources: Sequence[Source], fetch: Callable[[Source], StoredSamples]) -> None:
        """Remember each log as it is stored, and the function that fetches its samples."""
        self._as_stored = {source.origin_id: source for source in sources}
        self._fetch = fetch

    def load(self, log: Source, only_kept: bool = False) -> Frame:
        """Return a log's samples in time order, or with `only_kept` those that are not set aside.

        If the log's `clock_shift_s` has changed since it was stored, the clock column is shifted to match. Raise
        `SamplesLostError` if some samples are missing.
        """
        stored = self._as_stored[log.origin_id]
        kept, set_aside = self._fetch(stored)
        if length(kept) + length(set_aside) < stored.rows:
            raise SamplesLostError(stored)
        samples = concatenate([rows for rows in ([kept] if only_kept else [kept, set_aside]) if rows])
        if np.any(samples[TIME][1:] < samples[TIME][:-1]):
            samples = take(samples, np.argsort(samples[TIME], kind="stable"))
        if shift_s := log.clock_shift_s - stored.clock_shift_s:
            return samples | {CLOCK: samples[CLOCK] + shift_s}
        return samples
