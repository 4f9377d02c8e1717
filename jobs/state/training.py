"""What a night's state model learns from: which logs give each circuit, and which stream to which worker."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import mean, median

import numpy as np

from fadecast.jobs.lake import TableReader
from fadecast.jobs.state.fleet import Fleet
from fadecast.jobs.state.stretches import Stretch, read_logs
from fadecast.lstm.state.backtest import Backtest, back_test
from fadecast.lstm.state.circuit import Circuit, Kind
from fadecast.lstm.state.fitting import fit_circuit
from fadecast.lstm.state.log import Log
from fadecast.lstm.state.model import Model
from fadecast.lstm.state.problem import MEMBERS
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.train import SHARING, TrainSettings

# A circuit has a few thousand parameters, and this many samples settle them.
CIRCUIT_ROWS, CIRCUIT_STRETCHES = 600_000, 64
# With fewer samples a stretch gives no window worth learning from.
FEWEST_ROWS = 30
# Short logs get more streams, so that a turn of all streams holds about this many rows.
USUAL_STREAMS, MOST_STREAMS, ROWS_PER_TURN = 48, 128, 1_000_000
# One stream in this many is held out from each member. A network needs one more stream, which all members see.
FOLD_EVERY, FEWEST_STREAMS = 8, MEMBERS + 1
# From this many cells on, whole cells are held out.
CELLS_TO_HOLD_OUT = 8
# Without `cells.csv`, the top voltage tells titanate, iron phosphate and the layered oxides apart.
TOP_VOLTAGES_V = (3.0, 3.85)
# The load counts as changing where it moves by this C-rate within seconds. Steady cycling is learnt in few steps.
CHANGE_C_RATE, CHANGE_SECONDS = 0.05, 10
CHANGES_PER_STEP, FEWEST_STEPS, MOST_STEPS = 20, 1000, 6000
BATCH, LEARNING_RATE, WEIGHT_DECAY = 64, 0.015, 0.1


def shuffled(stretches: Iterable[Stretch]) -> list[Stretch]:
    """Those worth learning from, in an order that stays much the same from night to night."""
    usable = (stretch for stretch in stretches if stretch.rows >= FEWEST_ROWS)
    return sorted(usable, key=lambda stretch: _lot(f"{stretch.cell_id} {stretch.start_s // 86400}"))


def kinds_of(fleet: Fleet, steps: TableReader) -> list[tuple[Kind, list[Stretch]]]:
    """Each kind of cell, with a bounded sample of its stretches. `steps` is the table of that name."""
    undeclared = [cell for cell, stretches in fleet.stretches.items() if stretches[0].kind == Kind(None, None)]
    tops = _top_voltages(steps, undeclared)
    groups: dict[tuple[Kind, object], list[Stretch]] = {}
    for cell_id, stretches in fleet.stretches.items():
        own, measured_ah = stretches[0].kind, fleet.cells[cell_id]["nominal_capacity_ah"]
        size = round(math.log2(measured_ah)) if measured_ah and not own.nominal_capacity_ah else None
        family = (size, int(np.searchsorted(TOP_VOLTAGES_V, tops.get(cell_id, 0))))
        key = next((key for key in groups if key[0].is_like(own) and key[1] == family), (own, family))
        groups.setdefault(key, []).extend(stretches)
    samples = [(kind, _bounded(shuffled(stretches))) for (kind, _), stretches in groups.items()]
    return [(kind, sample) for kind, sample in samples if sample]


def fit_kinds(measurements: TableReader, kinds: Sequence[tuple[Kind, list[Stretch]]]) -> list[tuple[Circuit, int]]:
    """Each kind's circuit, and how often the load changes in its logs. Runs in a Spark task."""
    return [_fit_kind(measurements, kind, stretches) for kind, stretches in kinds]


def train_settings(settings: Settings, load_changes: int) -> TrainSettings:
    """[train] says how workers share the work; the optimiser's settings there are the fade model's."""
    suited = min(FEWEST_STEPS + load_changes // CHANGES_PER_STEP, MOST_STEPS)
    steps = settings.state.steps or round(suited, -2)
    shared = settings.train.model_dump(include=SHARING | {"seed"})
    shared["sync_steps"] = settings.state.sync_steps
    return TrainSettings(steps=steps, batch=BATCH, learning_rate=LEARNING_RATE, weight_decay=WEIGHT_DECAY, **shared)


@dataclass(frozen=True)
class Streams:
    """The fleet's stretches, dealt into streams. It holds no samples, and each worker reads its own streams."""

    measurements: TableReader
    stretches: Mapping[str, list[Stretch]]
    """By stream, in the order in which they take turns."""
    draft: Model

    @classmethod
    def of(cls, fleet: Fleet, draft: Model, turns: int) -> "Streams":
        by_owner = defaultdict(list)
        usable = shuffled(stretch for own in fleet.stretches.values() for stretch in own)
        streams = int(np.clip(ROWS_PER_TURN / mean(stretch.rows for stretch in usable), USUAL_STREAMS, MOST_STREAMS))
        for place, stretch in enumerate(usable):
            by_owner[stretch.cell_id if len(fleet.cells) >= CELLS_TO_HOLD_OUT else str(place)].append(stretch)
        dealt: dict[str, list[Stretch]] = defaultdict(list)
        for place, owner in enumerate(sorted(by_owner, key=_lot)):
            dealt[f"stream-{place % streams:02d}"] += by_owner[owner]
        return cls(fleet.measurements, {name: shuffled(own)[:turns] for name, own in dealt.items()}, draft)

    @property
    def folds(self) -> dict[str, int]:
        places = (place % FOLD_EVERY for place in range(len(self.stretches)))
        return {name: place if place < MEMBERS else -1 for name, place in zip(self.stretches, places, strict=True)}

    def __call__(self, names: Sequence[str], turn: int) -> Iterator[tuple[str, Circuit, Log]]:
        due = {self.stretches[name][turn % len(self.stretches[name])]: name for name in names}
        for stretch, log in read_logs(self.measurements, sorted(due, key=lambda stretch: stretch.cell_id)):
            yield due[stretch], self.draft.circuit_for(stretch.kind, log), log

    def back_test(self, trained: Model, current: Model | None, names: Sequence[str]) -> list[Backtest]:
        """Of each stream's first stretch, by the member that has not learnt from it. Runs in a Spark task."""
        members = {self.stretches[name][0]: trained.only_member(self.folds[name]) for name in names}
        logs = read_logs(self.measurements, members)
        return [back_test(members[stretch], current, stretch.kind, log) for stretch, log in logs]


def _fit_kind(measurements: TableReader, kind: Kind, stretches: Sequence[Stretch]) -> tuple[Circuit, int]:
    logs = [log for _, log in read_logs(measurements, sorted(stretches, key=lambda stretch: stretch.cell_id))]
    if kind.nominal_capacity_ah:
        kind = kind._replace(nominal_capacity_ah=median(s.kind.nominal_capacity_ah or 0 for s in stretches))
    circuit = fit_circuit(kind, logs)
    moves = [np.abs(np.diff(log.current_a))[log.interval_s[1:] <= CHANGE_SECONDS] for log in logs]
    return circuit, int(np.sum(np.concatenate(moves) > CHANGE_C_RATE * circuit.capacity_ah))


def _lot(name: str) -> bytes:
    return hashlib.blake2b(name.encode()).digest()


def _bounded(stretches: list[Stretch]) -> list[Stretch]:
    totals = accumulate(stretch.rows for stretch in stretches[:CIRCUIT_STRETCHES])
    return stretches[: sum(total <= CIRCUIT_ROWS for total in totals) + 1]


def _top_voltages(steps: TableReader, cell_ids: Sequence[str]) -> dict[str, float]:
    tops: dict[str, float] = {}
    for part in steps.parts_matching("cell_id", cell_ids, ["cell_id", "start_v", "limit_v"]):
        for row in part.group_by("cell_id").aggregate([("start_v", "max"), ("limit_v", "max")]).to_pylist():
            tops[row["cell_id"]] = max(tops.get(row["cell_id"], 0), row["start_v_max"] or 0, row["limit_v_max"] or 0)
    return tops
