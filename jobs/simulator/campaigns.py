"""Looks into simulated labs, from which the prior learns: one cell on some day, and what else its lab then knows."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
from numpy.typing import NDArray

from fadecast.jobs.simulator.labs import SIZES, simulate_lab
from fadecast.lstm.fade.cell_arrays import CellArrays, Origins
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.siblings import Candidates
from fadecast.lstm.fade.traces import Traces
from fadecast.schemas.arrays import Floats, Integers, Reals

# How the other cells were started, and the share of looks of each kind.
TOGETHER, AFTER_ANOTHER_LOT, AFTER_ALL_OTHERS, STAGGERED = range(4)
START_SHARES = (0.48, 0.28, 0.12, 0.12)
# Of the looks at cells that started together, these shares see none of the others and only a few.
ALONE_SHARE, SMALL_LAB_SHARE = 0.25, 0.5
# This share of the looks comes from the first fifth of a test.
YOUNG_SHARE = 0.13


class Campaigns:
    """Blocks of simulated labs, with their cells end to end."""

    def __init__(self, generators: Sequence[np.random.Generator], labs_in_block: int) -> None:
        labs = [simulate_lab(random) for random in generators for _ in range(labs_in_block)]
        self._labs_in_block, self._sizes = labs_in_block, np.array([len(lab.traces) for lab in labs])
        self._firsts = np.cumsum(self._sizes) - self._sizes

        def joined(field: str) -> np.ndarray:
            return np.concatenate([getattr(lab, field) for lab in labs])

        self._stops_at, self._true_lot, self._chance = joined("stops_at"), joined("true_lot"), joined("chance")
        self._typical_stop = np.repeat([np.median(lab.stops_at) for lab in labs], self._sizes)
        traces = Traces([trace for lab in labs for trace in lab.traces])
        self._lab = CellArrays(
            traces, **{field.name: joined(field.name) for field in fields(CellArrays) if field.name != "traces"}
        )

    def sample_origins(self, blocks: NDArray[np.intp], uniforms: Floats) -> tuple[Origins, Candidates]:
        which_lab, which_cell, when, start, how_many, spread = uniforms.astype(np.float64).T
        lab = blocks * self._labs_in_block + (which_lab * self._labs_in_block).astype(np.intp)
        first, size = self._firsts[lab], self._sizes[lab]
        place = (which_cell * size).astype(np.intp)
        origins = self._origins(first + place, when)
        order = np.arange(1, max(SIZES))
        others = first[:, None] + (place[:, None] + order) % size[:, None]
        kind = np.searchsorted(np.cumsum(START_SHARES)[:-1], start)
        few = np.where(how_many < ALONE_SHARE, 0, 1 + 7 * (how_many - ALONE_SHARE) / SMALL_LAB_SHARE)
        is_small = np.where(kind == TOGETHER, how_many < ALONE_SHARE + SMALL_LAB_SHARE, how_many < 0.2)
        shown = np.minimum(np.where(is_small, np.where(kind == TOGETHER, few, 1 + 35 * how_many), size), size - 1)
        known_until = np.minimum(self._ages_of(others, origins, kind, spread), self._stops_at[others])
        return origins, Candidates(self._lab, others, np.where(order <= shown[:, None], known_until, -1))

    def _origins(self, cells: Integers, when: Reals) -> Origins:
        share = np.where(
            when < YOUNG_SHARE, 0.2 * 50 ** (when / YOUNG_SHARE - 1), (when - YOUNG_SHARE) / (1 - YOUNG_SHARE)
        )
        # Early in a test, a cell's age says no more of its own life than of its lab's.
        length = self._stops_at[cells] ** share * self._typical_stop[cells] ** (1 - share)
        traces = self._lab.traces
        readings = traces.reading_before(cells, share * np.minimum(length, self._stops_at[cells] / (share + 1e-9)))
        return Origins(self._lab, cells, np.maximum(readings, traces.first[cells] + MIN_READINGS - 1))

    def _ages_of(self, others: Integers, origins: Origins, kind: Integers, spread: Reals) -> Reals:
        """How long each of the other cells has been on test, unless it has stopped."""
        own, now = origins.cells[:, None], origins.elapsed[:, None]
        is_earlier_lot = self._true_lot[others] != self._true_lot[own]
        # An earlier lot has mostly finished, but may be only some way on.
        earlier = now + self._typical_stop[own] * np.where(spread < 0.8, 100, 5 * (1 - spread))[:, None]
        lead = (self._chance[others] - self._chance[own]) * self._typical_stop[own] * 0.1 * 20 ** spread[:, None]
        ages = [now, np.where(is_earlier_lot, earlier, now), np.full_like(now, np.inf), now + lead]
        return np.choose(kind[:, None], ages)
