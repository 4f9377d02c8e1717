"""Samples the prior's training examples from simulated labs: one cell on some day, and what its lab then knows.

A *campaign* is one simulated lab. A *block* is the labs that come from one random generator, and that one worker holds.
Each `..._SHARE` is a share of the examples.
"""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
from numpy.typing import NDArray

from fadecast.jobs.simulator.labs import CELL_COUNTS, simulate_lab
from fadecast.lstm.fade.cell_arrays import CellArrays, Origins
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.siblings import Candidates
from fadecast.lstm.fade.traces import Traces
from fadecast.schemas.arrays import Floats, Integers, Reals

# How the cell was started in relation to the others, and the share of each kind.
TOGETHER, AFTER_ANOTHER_LOT, AFTER_ALL_OTHERS, STAGGERED = range(4)
START_SHARES = (0.48, 0.28, 0.12, 0.12)
# Of the cells that started together, these shares get none of the others as siblings, and only a few.
ALONE_SHARE, FEW_SHARE = 0.25, 0.5
# Of the cells that started in another way, this share gets only a few.
OTHER_FEW_SHARE = 0.2
# A few is one, and up to this many more.
FEW_RANGE = 7
# Early forecasts get extra examples: this share is spread log-uniformly over the first fifth of a test, down to a
# fiftieth of that. The rest are spread evenly over the whole test.
YOUNG_SHARE, YOUNG_SPAN, YOUNG_RANGE = 0.13, 0.2, 50
# In this share, an earlier lot leads by up to one typical test. In the rest, by so many that it has finished.
EARLIER_LOT_RUNNING_SHARE, FINISHED_LEAD = 0.2, 100
# Staggered cells start within a period of at least this many typical tests, and at most `STAGGER_RANGE` times that.
MIN_STAGGER, STAGGER_RANGE = 0.1, 20


class Campaigns:
    """The cells of many simulated labs, concatenated. The labs come in blocks, one from each random generator."""

    def __init__(self, generators: Sequence[np.random.Generator], labs_in_block: int) -> None:
        """Simulate `labs_in_block` labs with each random generator."""
        labs = [simulate_lab(random) for random in generators for _ in range(labs_in_block)]
        self._labs_in_block = labs_in_block
        self._lab_sizes = np.array([len(lab.traces) for lab in labs])
        self._first_cells = np.cumsum(self._lab_sizes) - self._lab_sizes

        def concatenate(field: str) -> np.ndarray:
            """Return one field of `SimulatedLab` for the cells of all labs."""
            return np.concatenate([getattr(lab, field) for lab in labs])

        self._stop_ages = concatenate("stop_ages")
        self._true_lot = concatenate("true_lot")
        self._head_start = concatenate("head_start")
        self._typical_stop_ages = np.repeat([np.median(lab.stop_ages) for lab in labs], self._lab_sizes)
        traces = Traces([trace for lab in labs for trace in lab.traces])
        columns = {field.name: concatenate(field.name) for field in fields(CellArrays) if field.name != "traces"}
        self._arrays = CellArrays(traces, **columns)

    def sample_origins(self, blocks: NDArray[np.intp], uniforms: Floats) -> tuple[Origins, Candidates]:
        """Sample forecast origins, each a reading of a random cell, with the other cells of its lab as known then.

        Args:
            blocks: [origins] For each origin, the index of the block (the labs of one generator) to sample from.
            uniforms: [origins, 6] Uniform random numbers, from which all choices follow.
        """
        lab_draw, cell_draw, age_draw, start_draw, count_draw, lead_draw = uniforms.astype(np.float64).T
        lab = blocks * self._labs_in_block + (lab_draw * self._labs_in_block).astype(np.intp)
        first_cell = self._first_cells[lab]
        lab_size = self._lab_sizes[lab]
        index_in_lab = (cell_draw * lab_size).astype(np.intp)
        origins = self._origins(first_cell + index_in_lab, age_draw)

        # The candidates are the cells that follow the chosen one in its lab, wrapping round at its end.
        steps = np.arange(1, max(CELL_COUNTS))
        others_in_lab = (index_in_lab[:, None] + steps) % lab_size[:, None]
        others = first_cell[:, None] + others_in_lab  # [origins, candidates]
        start_kind = np.searchsorted(np.cumsum(START_SHARES)[:-1], start_draw)
        is_candidate = steps <= np.minimum(_max_candidates(start_kind, count_draw), lab_size - 1)[:, None]
        known_until = np.minimum(self._ages_of_others(others, origins, start_kind, lead_draw), self._stop_ages[others])
        return origins, Candidates(self._arrays, others, np.where(is_candidate, known_until, -1))

    def _origins(self, cells: Integers, age_draw: Reals) -> Origins:
        """Return a forecast origin for each cell: a reading during its test, chosen by the uniform `age_draw`."""
        young_progress = YOUNG_SPAN * YOUNG_RANGE ** (age_draw / YOUNG_SHARE - 1)
        progress = np.where(age_draw < YOUNG_SHARE, young_progress, (age_draw - YOUNG_SHARE) / (1 - YOUNG_SHARE))
        # Early in a test, a cell's age must say no more of its life than of its lab's. So the length of which the age
        # is a share moves from the lab's typical test to the cell's.
        stop_ages = self._stop_ages[cells]
        length = stop_ages**progress * self._typical_stop_ages[cells] ** (1 - progress)
        ages = progress * np.minimum(length, stop_ages / (progress + 1e-9))
        traces = self._arrays.traces
        earliest_readings = traces.first[cells] + MIN_READINGS - 1
        return Origins(self._arrays, cells, np.maximum(traces.reading_before(cells, ages), earliest_readings))

    def _ages_of_others(self, others: Integers, origins: Origins, start_kind: Integers, lead_draw: Reals) -> Reals:
        """Return how old the lab's other cells were at each origin, had their tests never stopped.

        Args:
            others: [origins, candidates] The indices of those cells, which is also the shape of the result.
            origins: The readings from which the examples are forecast.
            start_kind: [origins] When the origin's cell was started in relation to the others: `TOGETHER`,
                `AFTER_ANOTHER_LOT`, `AFTER_ALL_OTHERS` or `STAGGERED`.
            lead_draw: [origins] Uniform numbers that choose how far ahead the earlier cells are.
        """
        cell = origins.cells[:, None]
        age = origins.elapsed[:, None]
        typical_test = self._typical_stop_ages[cell]
        lead_draw = lead_draw[:, None]

        partial_lead = (1 - lead_draw) * (1 / EARLIER_LOT_RUNNING_SHARE)
        lot_lead = typical_test * np.where(lead_draw < 1 - EARLIER_LOT_RUNNING_SHARE, FINISHED_LEAD, partial_lead)
        is_earlier_lot = self._true_lot[others] != self._true_lot[cell]
        head_start = self._head_start[others] - self._head_start[cell]
        ages_by_kind = [
            age,  # TOGETHER
            np.where(is_earlier_lot, age + lot_lead, age),  # AFTER_ANOTHER_LOT
            np.full_like(age, np.inf),  # AFTER_ALL_OTHERS
            age + head_start * typical_test * MIN_STAGGER * STAGGER_RANGE**lead_draw,  # STAGGERED
        ]
        return np.choose(start_kind[:, None], ages_by_kind)


def _max_candidates(start_kind: Integers, count_draw: Reals) -> Reals:
    """Return how many of its lab's other cells each example may use as siblings: none, a few, or infinity for all.

    `start_kind` says when each example's cell started its test, relative to those others. Only a cell that started at
    the same time as they did (`TOGETHER`) can get none. The uniform numbers `count_draw` choose the limit, which need
    not be a whole number.
    """
    if_together = np.select(
        [count_draw < ALONE_SHARE, count_draw < ALONE_SHARE + FEW_SHARE],
        [0, 1 + FEW_RANGE * (count_draw - ALONE_SHARE) / FEW_SHARE],
        default=np.inf,
    )
    otherwise = np.where(count_draw < OTHER_FEW_SHARE, 1 + FEW_RANGE / OTHER_FEW_SHARE * count_draw, np.inf)
    return np.where(start_kind == TOGETHER, if_together, otherwise)
