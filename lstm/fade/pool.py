"""The cells among which siblings are looked for, and what is known of a cell at some of its readings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.history import MIN_READINGS, CellHistory, Integers
from fadecast.lstm.fade.lab import CONDITIONS, Lab, Origins, is_finished, numbered, scale_conditions
from fadecast.lstm.fade.life import oddity
from fadecast.lstm.fade.siblings import Candidates, Siblings, pick_siblings
from fadecast.lstm.fade.traces import Trace, Traces

# A sibling's readings are thinned to this many.
MOST_POINTS = 400
# How many finished cells, and as many running ones, each cell is compared with. So time stays linear.
MOST_CANDIDATES = {"protocol": 16, "lot": 8, "fleet": 64}

Group = tuple[bool, str | None, str, str | None]


class CellSummary(NamedTuple):
    """All that other cells read of one."""

    cell_id: str
    trace: Trace
    labels: Mapping[str, str]
    conditions: Mapping[str, float]
    in_storage: bool


def summarise(histories: Iterable[CellHistory]) -> list[CellSummary]:
    """Of the cells that others can learn from."""
    return [_summary(h, MOST_POINTS) for h in histories if len(h.cycle) >= MIN_READINGS and not oddity(h)]


def spread_evenly(count: int, most: int) -> Integers:
    """Up to `most` of `count` places, the first and the last among them."""
    return np.arange(count) if count <= most else np.linspace(0, count - 1, most).round().astype(np.int64)


class SiblingPool:
    """Which cells it holds depends on their readings and labels, and not on their names or order."""

    def __init__(self, summaries: Iterable[CellSummary] = ()) -> None:
        cells = sorted(summaries, key=lambda cell: (cell.trace.elapsed[-1], cell.trace.soh[-1], cell.trace.soh.sum()))
        finished = is_finished(*np.reshape([(cell.trace.soh.max(), cell.trace.soh[-1]) for cell in cells], (-1, 2)).T)
        members = defaultdict(list)
        for place, cell in enumerate(cells):
            for group in _groups_of(cell):
                members[group, finished[place]].append(place)
        picked: dict[Group, list[int]] = defaultdict(list)
        for (group, _), places in members.items():
            # The oldest have most to tell, so young cells do not thin them out.
            most = MOST_CANDIDATES[group[2]]
            picked[group] += [places[i] for i in spread_evenly(len(places), most)] + places[-most // 4 :]
        kept = sorted({place for places in picked.values() for place in places})
        self._groups = {group: set(np.searchsorted(kept, places).tolist()) for group, places in picked.items()}
        self._is_finished = finished[kept]
        running = [cell.trace.elapsed[-1] for cell, done in zip(cells, finished, strict=True) if not done]
        self._running_age = float(np.median(running or [1]))
        self.cells = [cells[place] for place in kept]

    @cached_property
    def lab(self) -> Lab:
        return lab_of(self.cells or [CellSummary("", Trace(np.arange(2.0), np.ones(2)), {}, {}, False)])

    def candidates(self, histories: Sequence[CellHistory], origins: Origins, rewound: bool) -> Candidates:
        """For origins in a cell's past, ask for `rewound` siblings.

        Those that still run are then wound back too, to be no further ahead than of a typical running cell today.
        """
        own_place = {cell.cell_id: place for place, cell in enumerate(self.cells)}
        found = [set().union(*(self._groups.get(g, ()) for g in _groups_of(history))) for history in histories]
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


def lab_of(cells: Sequence[CellSummary]) -> Lab:
    return Lab(
        Traces([cell.trace for cell in cells]),
        protocol=numbered([cell.labels.get("protocol") for cell in cells]),
        lot=numbered([cell.labels.get("lot") for cell in cells]),
        conditions=scale_conditions(np.array([[c.conditions.get(name, np.nan) for name in CONDITIONS] for c in cells])),
        in_storage=np.array([cell.in_storage for cell in cells]),
    )


def _summary(history: CellHistory, most_points: int) -> CellSummary:
    kept = spread_evenly(len(history.cycle), most_points)
    trace = Trace((history.cycle[kept] - history.cycle[0]).astype(np.float64), history.clean_soh[kept])
    return CellSummary(history.cell_id, trace, history.labels, history.conditions, history.in_storage)


def _groups_of(cell: CellSummary | CellHistory) -> list[Group]:
    """Cells of different chemistries are never siblings, nor is a cell in storage the sibling of one that cycles."""
    kinds = [kind for kind in MOST_CANDIDATES if kind == "fleet" or kind in cell.labels]
    return [(cell.in_storage, cell.labels.get("chemistry"), kind, cell.labels.get(kind)) for kind in kinds]
