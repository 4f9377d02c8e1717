"""Deals a fleet's stretches into streams, which the training workers read in turns, and holds some streams out.

A stretch is a part of a cell's raw log that fits in memory, and a stream is a list of them. On each turn of training, a
worker reads the next stretch of each of its streams. Each member of the network's ensemble has streams that it is not
trained on, and is backtested on those.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean

import numpy as np

from fadecast.jobs.lake import TableReader
from fadecast.jobs.state.fleet import LoggedFleet
from fadecast.jobs.state.stretches import Stretch, read_logs
from fadecast.lstm.state.backtest import LogBacktest, backtest_log
from fadecast.lstm.state.circuit import Circuit
from fadecast.lstm.state.log import Log
from fadecast.lstm.state.model import StateModel
from fadecast.lstm.state.problem import MEMBERS
from fadecast.schemas.units import DAY_S

# With fewer samples a stretch gives no window worth learning from.
MIN_USABLE_ROWS = 30
# Short logs get more streams than usual, so that a turn of all streams holds about this many rows.
ROWS_PER_TURN = 1_000_000
USUAL_STREAMS = 48
MAX_STREAMS = 128
# One stream in this many is held out from each member.
HOLD_OUT_EVERY = 8
# A network needs a stream to hold out from each member, and one more that all members learn from.
MIN_STREAMS_FOR_NETWORK = MEMBERS + 1
# From this many cells on, all of a cell's stretches go into one stream, so that whole cells are held out.
MIN_CELLS_TO_HOLD_OUT = 8


def shuffle_usable(stretches: Iterable[Stretch]) -> list[Stretch]:
    """Return the log segments that are long enough to train on, in a random order that changes little between runs."""
    usable = (stretch for stretch in stretches if stretch.rows >= MIN_USABLE_ROWS)
    return sorted(usable, key=lambda stretch: _shuffle_key(f"{stretch.cell_id} {stretch.start_s // DAY_S}"))


@dataclass(frozen=True)
class Streams:
    """The fleet's log segments (stretches), partitioned into lists (streams) that the training workers read.

    It holds no samples, and each worker reads its own streams.
    """

    measurements: TableReader
    stretches: Mapping[str, list[Stretch]]
    """By the name of their stream, in the order in which they take turns."""
    circuit_model: StateModel
    """The model with its circuits fitted, and its network still untrained."""

    @classmethod
    def deal(cls, fleet: LoggedFleet, circuit_model: StateModel, turns: int) -> "Streams":
        """Assign the fleet's log segments at random to lists (streams), which the training workers read.

        Segments that are too short to train on are left out, and so are any beyond the first `turns` of a list. In a
        fleet of `MIN_CELLS_TO_HOLD_OUT` cells or more, all of a cell's segments go to one list.
        """
        usable = shuffle_usable(stretch for stretches in fleet.stretches.values() for stretch in stretches)
        mean_rows = mean(stretch.rows for stretch in usable)
        stream_count = int(np.clip(ROWS_PER_TURN / mean_rows, USUAL_STREAMS, MAX_STREAMS))
        keeps_cells_whole = len(fleet.cells) >= MIN_CELLS_TO_HOLD_OUT
        groups = defaultdict(list)  # A group's stretches go into one stream.
        for index, stretch in enumerate(usable):
            groups[stretch.cell_id if keeps_cells_whole else str(index)].append(stretch)
        by_stream: dict[str, list[Stretch]] = defaultdict(list)
        for index, group in enumerate(sorted(groups, key=_shuffle_key)):
            by_stream[f"stream-{index % stream_count:02d}"] += groups[group]
        shortened = {name: shuffle_usable(stretches)[:turns] for name, stretches in by_stream.items()}
        return cls(fleet.measurements, shortened, circuit_model)

    @property
    def folds(self) -> dict[str, int]:
        """For each list of log segments, the index of the ensemble member that holds it out, or -1 if none does."""
        folds = {}
        for index, name in enumerate(self.stretches):
            member = index % HOLD_OUT_EVERY
            folds[name] = member if member < MEMBERS else -1
        return folds

    def read_turn(self, names: Sequence[str], turn: int) -> Iterator[tuple[str, Circuit, Log]]:
        """Read the log segment at index `turn` of each named list, and yield the list's name, the circuit and the log.

        The index wraps round in a list that is too short. Training moves on to the next one every `POOL_STEPS` steps.
        """
        name_by_stretch = {}
        for name in names:
            stretches = self.stretches[name]
            name_by_stretch[stretches[turn % len(stretches)]] = name
        for stretch, log in read_logs(self.measurements, sorted(name_by_stretch, key=lambda stretch: stretch.cell_id)):
            yield name_by_stretch[stretch], self.circuit_model.circuit_for(stretch.kind, log), log

    def backtest(self, candidate: StateModel, current: StateModel | None, names: Sequence[str]) -> list[LogBacktest]:
        """Return the backtest of the first log segment in each named list (stream). This runs in a Spark task.

        The streams must be held out. Each is forecast by the member of `candidate` that was not trained on it, and by
        the `current` model if there is one.
        """
        folds = self.folds
        member_by_stretch = {self.stretches[name][0]: candidate.only_member(folds[name]) for name in names}
        logs = read_logs(self.measurements, member_by_stretch)
        return [backtest_log(member_by_stretch[stretch], current, stretch.kind, log) for stretch, log in logs]


def _shuffle_key(name: str) -> bytes:
    """Return a hash of the name, which sorts names in a random but repeatable order."""
    return hashlib.blake2b(name.encode()).digest()
