"""The pool of cells from which siblings and reference cells are taken."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.cell_arrays import CellArrays, Origins, is_finished
from fadecast.lstm.fade.families import Families, Family
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.references import MAX_REFERENCES, MAX_YOUNGER_CELLS, References
from fadecast.lstm.fade.siblings import Candidates
from fadecast.lstm.fade.summary import CellSummary, evenly_spaced_indices, summarise_cells, to_cell_arrays
from fadecast.lstm.fade.traces import Trace
from fadecast.schemas.arrays import Booleans

# How many finished cells, and as many running ones, a cell is compared with from its protocol, its lot and its whole
# family. These limits keep the time of a night linear in the size of the fleet.
MAX_CANDIDATES = {"protocol": 16, "lot": 8, "family": 64}
# `CellArrays` cannot be empty, so an empty pool holds this cell, which is never a candidate.
PLACEHOLDER_CELL = CellSummary("", Trace(np.arange(2.0), np.ones(2)), labels={}, conditions={}, in_storage=False)

HistoryLoader = Callable[[Sequence[str]], Sequence[CellHistory]]
"""A function that returns the histories of the cells with the given ids."""


class CandidateGroup(NamedTuple):
    """The cells of a family that share a protocol or a lot, or the whole family."""

    family: Family
    kind: str
    """A key of `MAX_CANDIDATES`."""
    label: str | None
    """The name of the protocol or lot."""


class SiblingPool:
    """A bounded sample of a fleet's cells, which other cells' forecasts learn from.

    The sample depends on the cells' readings and labels, and not on their names or order.

    Attributes:
        cells: The cells that may be picked as siblings, youngest first.
        references: By family, the cells that the regression on signals is fitted to.
    """

    def __init__(self, summaries: Iterable[CellSummary] = (), load: HistoryLoader | None = None) -> None:
        """Sample the pool from the summaries of a whole fleet.

        `load` must give whole histories, discharge curves included. Without it, no signal is used.
        """
        cells = sorted(summaries, key=lambda cell: (cell.trace.elapsed[-1], cell.trace.soh[-1], cell.trace.soh.sum()))
        peak_soh = np.array([cell.trace.soh.max() for cell in cells])
        last_soh = np.array([cell.trace.soh[-1] for cell in cells])
        finished = is_finished(peak_soh, last_soh)
        running_ages = [cell.trace.elapsed[-1] for cell, done in zip(cells, finished, strict=True) if not done]
        self._median_running_age = float(np.median(running_ages or [1]))
        self._families = Families(cells)

        sampled = self._sample_groups(cells, finished)
        kept = sorted(set().union(*sampled.values()))
        self.cells = [cells[index] for index in kept]
        self._is_finished = finished[kept]
        # By group, indices into `self.cells`.
        self._groups = {group: set(np.searchsorted(kept, indices).tolist()) for group, indices in sampled.items()}
        self.references = self._load_references(cells, finished, load) if load else {}

    @classmethod
    def of(cls, histories: Sequence[CellHistory]) -> "SiblingPool":
        """Return the pool of a fleet that is held in memory."""
        by_id = {history.cell_id: history for history in histories}
        return cls(summarise_cells(histories), lambda cell_ids: [by_id[cell_id] for cell_id in cell_ids])

    @property
    def reads_curves(self) -> bool:
        """Whether a cell's discharge curves can change its forecast."""
        return any(references.has_curves for references in self.references.values())

    @cached_property
    def arrays(self) -> CellArrays:
        """The pool's cells as arrays, in the order of `cells`."""
        return to_cell_arrays(self.cells or [PLACEHOLDER_CELL])

    def family_of(self, cell: CellSummary | CellHistory) -> Family:
        """Return the family (chemistry, size and kind of test) of any cell, whether or not it is in the pool."""
        return self._families.of(cell)

    def candidates(self, histories: Sequence[CellHistory], origins: Origins, truncate_running: bool) -> Candidates:
        """Return the cells of the pool that may be siblings at each origin. No cell is its own candidate.

        Args:
            histories: The cells that are forecast.
            origins: Their origins, in which `cells` indexes `histories`.
            truncate_running: Whether to hide what running candidates did after a past origin. If the origin is at half
                the median age of today's running cells, only the first half of each such record may be read.
                Finished candidates are always read whole.
        """
        index_by_id = {cell.cell_id: index for index, cell in enumerate(self.cells)}
        group_mates = [self._group_mates(history) for history in histories]
        by_cell = np.full((len(histories), max(map(len, group_mates))), -1)
        for row, history, mates in zip(by_cell, histories, group_mates, strict=True):
            others = sorted(mates - {index_by_id.get(history.cell_id)})
            row[: len(others)] = others
        indices = by_cell[origins.cells]  # [origins, candidates], padded with -1

        known_until = self.arrays.traces.span[indices]
        if truncate_running:
            share_known = np.minimum(origins.elapsed / self._median_running_age, 1)[:, None]
            known_until = known_until * np.where(self._is_finished[indices], 1, share_known)
        return Candidates(self.arrays, indices, np.where(indices < 0, -1, known_until))

    def _groups_of(self, cell: CellSummary | CellHistory) -> list[CandidateGroup]:
        """Return the groups that a cell belongs to: its family, and within that any protocol and lot that it has."""
        family = self.family_of(cell)
        kinds = [kind for kind in MAX_CANDIDATES if kind == "family" or kind in cell.labels]
        return [CandidateGroup(family, kind, cell.labels.get(kind)) for kind in kinds]

    def _group_mates(self, history: CellHistory) -> set[int]:
        """Return the indices, in `self.cells`, of the cells sampled from this cell's family, protocol or lot."""
        return set().union(*(self._groups.get(group, ()) for group in self._groups_of(history)))

    def _sample_groups(self, cells: Sequence[CellSummary], finished: Booleans) -> dict[CandidateGroup, list[int]]:
        """Return, for each group, the indices of an even sample of its finished cells and of its running ones.

        The oldest few of each are added, so an index may repeat. `cells` must be in rising order of age.
        """
        members = defaultdict(list)
        for index, cell in enumerate(cells):
            for group in self._groups_of(cell):
                members[group, finished[index]].append(index)
        sampled: dict[CandidateGroup, list[int]] = defaultdict(list)
        for (group, _), indices in members.items():
            max_count = MAX_CANDIDATES[group.kind]
            sampled[group] += [indices[position] for position in evenly_spaced_indices(len(indices), max_count)]
            # The oldest cells are the most informative, so some are kept however many young ones there are.
            oldest_count = max_count // 4
            sampled[group] += indices[-oldest_count:]
        return sampled

    def _load_references(
        self, cells: Sequence[CellSummary], finished: Booleans, load: HistoryLoader
    ) -> dict[Family, References]:
        """Choose and load, for each family of similar cells, those to fit the regression of life on signals to.

        `cells` must be in rising order of age. A family with too few suitable cells is left out.
        """
        members = defaultdict(list)
        for index, cell in enumerate(cells):
            if cell.has_signals:
                members[self.family_of(cell)].append(index)
        by_family = {}
        for family, indices in members.items():
            cell_ids = _reference_ids([cells[index] for index in indices], finished[indices])
            loaded = {history.cell_id: history for history in load(cell_ids)}
            if references := References.of([loaded[cell_id] for cell_id in cell_ids]):
                by_family[family] = references
        return by_family


def _reference_ids(family: Sequence[CellSummary], finished: Booleans) -> list[str]:
    """Return the ids of a bounded sample of a family's cells, to fit the regression of life on signals to.

    It has finished cells, running cells that have reached the finished ones' median age, and some younger ones.
    `family` must be in rising order of age.
    """
    ages = np.array([cell.trace.elapsed[-1] for cell in family])
    is_mature = finished
    if finished.any():
        # Short lives end first, so finished cells alone would be a biased sample. Running cells of their age join them.
        is_mature = finished | (ages >= np.median(ages[finished]))
    mature = np.flatnonzero(is_mature)
    younger = np.flatnonzero(~is_mature)
    # Where few cells are mature, the oldest of the others make up the number.
    shortfall = max(MAX_YOUNGER_CELLS - len(mature), 0)
    chosen = {
        *mature[evenly_spaced_indices(len(mature), MAX_REFERENCES)],
        *younger[evenly_spaced_indices(len(younger), MAX_YOUNGER_CELLS)],
        *younger[::-1][:shortfall],
    }
    return [family[index].cell_id for index in sorted(chosen)]
