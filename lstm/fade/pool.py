"""The cells among which siblings are looked for, and what is known of a cell at some of its readings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.families import Families, Family
from fadecast.lstm.fade.history import MIN_READINGS, CellHistory
from fadecast.lstm.fade.lab import CONDITIONS, Lab, Origins, is_finished, lfp_flag, numbered, scale_conditions
from fadecast.lstm.fade.life import known_life, oddity
from fadecast.lstm.fade.references import MAX_REFERENCES, MAX_YOUNGER_CELLS, References
from fadecast.lstm.fade.siblings import Candidates, Siblings, pick_siblings
from fadecast.lstm.fade.traces import Trace, Traces
from fadecast.schemas.arrays import Integers

# A sibling's readings are thinned to this many.
MOST_POINTS = 400
# How many finished cells, and as many running ones, each cell is compared with. So time stays linear.
MOST_CANDIDATES = {"protocol": 16, "lot": 8, "fleet": 64}

HistoryLoader = Callable[[Sequence[str]], Sequence[CellHistory]]


class Group(NamedTuple):
    """The cells of a family that share a protocol or a lot, or the whole family."""

    family: Family
    kind: str
    """One of `MOST_CANDIDATES`."""
    label: str | None


class CellSummary(NamedTuple):
    """All that other cells read of one."""

    cell_id: str
    trace: Trace
    labels: Mapping[str, str]
    conditions: Mapping[str, float]
    in_storage: bool
    counts_days: bool = False
    last_cycle: int = 0
    life: int | None = None
    """The cycle at which its life ended, if it has. Users are told it, and the network is not."""
    has_signals: bool = False


def summarise(histories: Iterable[CellHistory]) -> list[CellSummary]:
    """Returns a summary of each cell that others can learn from."""
    summaries = []
    for history in histories:
        if len(history.cycle) >= MIN_READINGS and not oddity(history):
            last_cycle, life = int(history.cycle[-1]), known_life(history)
            summary = _summary(history, MOST_POINTS)
            summaries.append(summary._replace(last_cycle=last_cycle, life=life and min(life, last_cycle)))
    return summaries


def spread_evenly(count: int, most: int) -> Integers:
    """Up to `most` of `count` places, the first and the last among them."""
    return np.arange(count) if count <= most else np.linspace(0, count - 1, most).round().astype(np.int64)


class SiblingPool:
    """The cells that others learn from. Their readings and labels pick them, not their names or order."""

    def __init__(self, summaries: Iterable[CellSummary] = (), load: HistoryLoader | None = None) -> None:
        """`load` gives the whole histories of some cells, curves included. Without it, no signal is used."""
        cells = sorted(summaries, key=lambda cell: (cell.trace.elapsed[-1], cell.trace.soh[-1], cell.trace.soh.sum()))
        self._families = Families(cells)
        finished = is_finished(*np.reshape([(cell.trace.soh.max(), cell.trace.soh[-1]) for cell in cells], (-1, 2)).T)
        members = defaultdict(list)
        for place, cell in enumerate(cells):
            for group in self._groups_of(cell):
                members[group, finished[place]].append(place)
        picked: dict[Group, list[int]] = defaultdict(list)
        for (group, _), places in members.items():
            # The oldest have most to tell, so young cells do not thin them out.
            most = MOST_CANDIDATES[group.kind]
            picked[group] += [places[i] for i in spread_evenly(len(places), most)] + places[-most // 4 :]
        kept = sorted({place for places in picked.values() for place in places})
        self._groups = {group: set(np.searchsorted(kept, places).tolist()) for group, places in picked.items()}
        self._is_finished = finished[kept]
        running = [cell.trace.elapsed[-1] for cell, done in zip(cells, finished, strict=True) if not done]
        self._running_age = float(np.median(running or [1]))
        self.cells = [cells[place] for place in kept]
        self.references = self._load_references(cells, finished, load) if load else {}

    @classmethod
    def of(cls, histories: Sequence[CellHistory]) -> "SiblingPool":
        """Returns the pool of cells that are held in memory."""
        by_id = {history.cell_id: history for history in histories}
        return cls(summarise(histories), lambda cell_ids: [by_id[cell_id] for cell_id in cell_ids])

    @property
    def reads_curves(self) -> bool:
        """Whether a cell's discharge curves can change its forecast."""
        return any(references.has_curves for references in self.references.values())

    def family_of(self, cell: CellSummary | CellHistory) -> Family:
        return self._families.of(cell)

    def _groups_of(self, cell: CellSummary | CellHistory) -> list[Group]:
        family = self.family_of(cell)
        kinds = [kind for kind in MOST_CANDIDATES if kind == "fleet" or kind in cell.labels]
        return [Group(family, kind, cell.labels.get(kind)) for kind in kinds]

    def _load_references(
        self, cells: Sequence[CellSummary], finished: np.ndarray, load: HistoryLoader
    ) -> dict[Family, References]:
        """Returns each family's reference cells, from `cells` in rising order of age."""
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

    @cached_property
    def lab(self) -> Lab:
        return lab_of(self.cells or [CellSummary("", Trace(np.arange(2.0), np.ones(2)), {}, {}, False)])

    def candidates(self, histories: Sequence[CellHistory], origins: Origins, rewound: bool) -> Candidates:
        """For origins in a cell's past, ask for `rewound` siblings.

        Those that still run are then wound back too, to be no further ahead than of a typical running cell today.
        """
        own_place = {cell.cell_id: place for place, cell in enumerate(self.cells)}
        found = [set().union(*(self._groups.get(g, ()) for g in self._groups_of(history))) for history in histories]
        places = np.full((len(histories), max(map(len, found))), -1)
        for row, history, own in zip(places, histories, found, strict=True):
            others = sorted(own - {own_place.get(history.cell_id)})
            row[: len(others)] = others
        places = places[origins.cells]
        share = np.minimum(origins.elapsed / self._running_age, 1)[:, None] if rewound else 1
        known_until = self.lab.traces.span[places] * np.where(self._is_finished[places], 1, share)
        return Candidates(self.lab, places, np.where(places < 0, -1, known_until))


@dataclass(frozen=True)
class Observation:
    """Some cells, each at one or more of its readings, with their siblings."""

    histories: Sequence[CellHistory]
    readings: Sequence[Integers]
    """Each cell's origins, as places in its history."""
    pool: SiblingPool
    rewound: bool = False

    @classmethod
    def latest(cls, histories: Sequence[CellHistory], pool: SiblingPool) -> "Observation":
        return cls(histories, [np.array([len(history.cycle) - 1]) for history in histories], pool)

    @cached_property
    def origins(self) -> Origins:
        lab = lab_of([_summary(history, len(history.cycle)) for history in self.histories])
        cells = np.repeat(np.arange(len(self.histories)), [len(own) for own in self.readings])
        return Origins(lab, cells, lab.traces.first[cells] + np.concatenate(self.readings))

    @cached_property
    def siblings(self) -> Siblings:
        return pick_siblings(self.origins, self.pool.candidates(self.histories, self.origins, self.rewound))

    def by_cell(self, values: np.ndarray) -> list[np.ndarray]:
        """An array with a row for each origin, split by cell."""
        return np.split(values, np.cumsum([len(own) for own in self.readings])[:-1])


def _reference_ids(family: Sequence[CellSummary], finished: np.ndarray) -> list[str]:
    """Returns the ids of the cells whose signals are read, from a family in rising order of age."""
    ages = np.array([cell.trace.elapsed[-1] for cell in family])
    # Short lives end first, so finished cells alone would be a biased sample. Running cells of their age join them.
    is_far_on = finished | (ages >= np.median(ages[finished])) if finished.any() else finished
    far_on, younger = np.flatnonzero(is_far_on), np.flatnonzero(~is_far_on)
    chosen = {
        *far_on[spread_evenly(len(far_on), MAX_REFERENCES)],
        *younger[spread_evenly(len(younger), MAX_YOUNGER_CELLS)],
        *younger[::-1][: max(MAX_YOUNGER_CELLS - len(far_on), 0)],
    }
    return [family[index].cell_id for index in sorted(chosen)]


def lab_of(cells: Sequence[CellSummary]) -> Lab:
    return Lab(
        Traces([cell.trace for cell in cells]),
        protocol=numbered([cell.labels.get("protocol") for cell in cells]),
        lot=numbered([cell.labels.get("lot") for cell in cells]),
        conditions=scale_conditions(np.array([[c.conditions.get(name, np.nan) for name in CONDITIONS] for c in cells])),
        # The prior has seen days only in storage, and forecasts cycled cells that count in days better as such too.
        in_storage=np.array([cell.counts_days for cell in cells]),
        nominal_capacity_ah=np.array([cell.conditions.get("nominal_capacity_ah", np.nan) for cell in cells]),
        is_lfp=np.array([lfp_flag(cell.labels.get("chemistry")) for cell in cells]),
    )


def _summary(history: CellHistory, most_points: int) -> CellSummary:
    kept = spread_evenly(len(history.cycle), most_points)
    trace = Trace((history.cycle[kept] - history.cycle[0]).astype(np.float64), history.clean_soh[kept])
    return CellSummary(
        history.cell_id,
        trace,
        history.labels,
        history.conditions,
        history.in_storage,
        history.counts_days,
        has_signals=history.has_signals,
    )
