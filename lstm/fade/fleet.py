"""The cells among which siblings are looked for."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from fadecast.lstm.fade.history import CellHistory, Reals
from fadecast.lstm.fade.siblings import Candidates
from fadecast.lstm.fade.summary import CellSummary, is_worn, spread_evenly
from fadecast.lstm.fade.traces import Trace, Traces

# How many cells of its protocol, of its lot and of the whole fleet each cell is compared with. So time stays linear.
MOST_CANDIDATES = {"protocol": 24, "lot": 8, "fleet": 24}
NO_TRACE = Trace(np.array([0.0, 1.0]), np.ones(2))

Group = tuple[bool, str | None, str, str | None]


def groups_of(cell: CellSummary | CellHistory) -> list[Group]:
    """Cells of different chemistries are never siblings, nor is a cell in storage the sibling of one that cycles."""
    kinds = [kind for kind in MOST_CANDIDATES if kind == "fleet" or kind in cell.labels]
    return [(cell.in_storage, cell.labels.get("chemistry"), kind, cell.labels.get(kind)) for kind in kinds]


class SiblingPool:
    """Which cells it holds depends on their readings and labels, and not on their names or order."""

    def __init__(self, summaries: Iterable[CellSummary] = ()) -> None:
        usable = [(cell, cell.trace) for cell in summaries if cell.trace is not None]
        usable.sort(key=lambda pair: (pair[1].elapsed[-1], pair[1].soh[-1], pair[1].soh.sum()))
        members = defaultdict(list)
        for place, (cell, _) in enumerate(usable):
            for group in groups_of(cell):
                members[group].append(place)
        picked = {g: np.array(p)[spread_evenly(len(p), MOST_CANDIDATES[g[2]])] for g, p in members.items()}
        kept = sorted({place for places in picked.values() for place in places})
        self._groups = {group: np.searchsorted(kept, places) for group, places in picked.items()}
        self._cells = [usable[place][0] for place in kept]
        self._is_worn = np.array([is_worn(usable[place][1]) for place in kept], dtype=bool)
        running = [trace.elapsed[-1] for _, trace in usable if not is_worn(trace)]
        self._running_age = float(np.median(running)) if running else 1.0
        self._traces: Traces | None = None

    def candidates(self, history: CellHistory, elapsed: Reals, rewound: bool = False) -> Candidates:
        """For a cell at each of some ages.

        For ages in its past, ask for `rewound` siblings. Those that still run are then wound back as well, so that
        they are no further ahead of the cell than they are ahead of a typical running cell today.
        """
        if self._traces is None:  # Not sooner, as it is several times the size of what is sent to a task.
            self._traces = Traces([cell.trace or NO_TRACE for cell in self._cells] or [NO_TRACE])
        found = {place for group in groups_of(history) for place in self._groups.get(group, [])}
        places = np.array(sorted(p for p in found if self._cells[p].cell_id != history.cell_id), dtype=np.int64)
        cells = [self._cells[place] for place in places]
        share = np.minimum(elapsed / self._running_age, 1) if rewound else np.ones(len(elapsed))
        known_until = self._traces.span[places] * np.where(self._is_worn[places], 1, share[:, None])

        def same(label: str) -> np.ndarray:
            return np.array([label in c.labels and c.labels[label] == history.labels.get(label) for c in cells], bool)

        warmer_c = np.array([cell.temperature_c for cell in cells]) - history.conditions.get("temperature_c", np.nan)
        columns = np.broadcast_arrays(places, known_until, same("protocol"), same("lot"), np.nan_to_num(warmer_c))
        return Candidates(self._traces, *columns)
