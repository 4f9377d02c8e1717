"""Lays a cell's files on one time line, cuts it into stretches of bounded size, and reads those as logs."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.lake import TableReader
from fadecast.lstm.state.circuit import Kind
from fadecast.lstm.state.log import Log
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import Row
from fadecast.schemas.measurement_columns import CURRENT, NET, TEMPERATURE, TIME, VOLTAGE
from fadecast.schemas.units import HOUR_S

COLUMNS = (TIME, CURRENT, NET, VOLTAGE, TEMPERATURE)
# A stretch ends at whichever comes first, though never with too few rows to learn from.
MOST_ROWS, LONGEST_S, FEWEST_ROWS = 100_000, 3 * 24 * HOUR_S, 200
ROWS_AT_ONCE, STRETCHES_AT_ONCE = 500_000, 64
ROWS_PER_TASK = 3_000_000
# Taken to have passed between two logs that have no dates.
UNKNOWN_PAUSE_S = HOUR_S
# Over a longer pause between two files, the cell is taken to have rested.
LONGEST_BRIDGE_S = 120


class Piece(NamedTuple):
    """A run of one file's samples, from `start_s` up to but without `stop_s` of its test time."""

    source_id: int
    path: str
    offset_s: float
    """Added to test time, it gives the cell's time line."""
    start_s: float
    stop_s: float
    rows: float
    """An estimate."""


@dataclass(frozen=True)
class Stretch:
    cell_id: str
    kind: Kind
    ambient_c: float | None
    is_dated: bool
    """Whether the cell's time line is Unix time."""
    pieces: tuple[Piece, ...]

    @property
    def rows(self) -> float:
        return sum(piece.rows for piece in self.pieces)

    @property
    def start_s(self) -> float:
        return self.pieces[0].offset_s + self.pieces[0].start_s

    @property
    def stop_s(self) -> float:
        return max(piece.offset_s + piece.stop_s for piece in self.pieces)

    def piece_at(self, time_s: float) -> Piece:
        return next((p for p in reversed(self.pieces) if p.offset_s + p.start_s <= time_s), self.pieces[0])

    def log(self, samples: Mapping[int, Reals]) -> Log:
        """`samples` has each source's rows of `COLUMNS`."""
        parts = [np.empty((0, len(COLUMNS) + 1))]
        numbers = {piece.source_id: number for number, piece in enumerate(self.pieces)}
        for piece in (piece for piece in self.pieces if piece.source_id in samples):
            own = samples[piece.source_id]
            own = own[(own[:, 0] >= piece.start_s) & (own[:, 0] < piece.stop_s)]
            source = np.full(len(own), numbers[piece.source_id])
            parts.append(np.column_stack([own[:, 0] + piece.offset_s, own[:, 1:], source]))
        rows = np.concatenate(parts)
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        time_s, current_a, net_ah, voltage_v, temperature_c, source = rows.T.copy()
        pause_s = np.diff(time_s, prepend=time_s[:1])
        bridged_ah = np.where(pause_s <= LONGEST_BRIDGE_S, current_a * pause_s / HOUR_S, 0)
        moved_ah = np.where(np.diff(source, prepend=source[:1]) == 0, np.diff(net_ah, prepend=net_ah[:1]), bridged_ah)
        return Log(time_s, current_a, np.cumsum(moved_ah), voltage_v, temperature_c, self.ambient_c)


def stretches_of(cell: Row, sources: Sequence[Row]) -> list[Stretch]:
    """In order of time, from the cell's row of `cells` and its logs' rows of `sources`."""
    nominal = cell["nominal_capacity_ah"] if cell["nominal_basis"] == "declared" else None
    is_dated = all(source["start_unix_s"] is not None for source in sources)
    offsets = [_clock_offset(source) for source in sources] if is_dated else _offsets_without_dates(sources)
    pieces = [piece for source, offset in zip(sources, offsets, strict=True) for piece in _pieces(source, offset)]
    groups: list[list[Piece]] = []
    for piece in sorted(pieces, key=lambda piece: (piece.offset_s + piece.start_s, piece.path)):
        if not groups or _is_full(groups[-1], piece):
            groups.append([])
        groups[-1].append(piece)
    kind = Kind(cell["chemistry"], nominal)
    return [Stretch(cell["cell_id"], kind, cell["temperature_c"], is_dated, tuple(group)) for group in groups]


def latest(stretches: Sequence[Stretch]) -> Stretch:
    """The last two as one, so that there is history to go on even where the last has just begun."""
    return replace(stretches[-1], pieces=tuple(piece for stretch in stretches[-2:] for piece in stretch.pieces))


def read_logs(measurements: TableReader, stretches: Iterable[Stretch]) -> Iterator[tuple[Stretch, Log]]:
    """In the order given, a few at a time, and without those that turn out to have no samples."""
    for batch in _batches(stretches):
        cells = sorted({stretch.cell_id for stretch in batch})
        pieces = [piece for stretch in batch for piece in stretch.pieces]
        # Equalities, unlike `isin`, let Parquet skip whole row groups.
        is_wanted = reduce(or_, (pc.field("cell_id") == cell for cell in cells))
        is_wanted &= pc.field("source_id").isin(sorted({piece.source_id for piece in pieces}))
        is_wanted &= pc.field(TIME) >= min(piece.start_s for piece in pieces)
        is_wanted &= pc.field(TIME) < max(piece.stop_s for piece in pieces)
        samples = by_source(measurements.prune("cell_id", cells).parts(["source_id", *COLUMNS], is_wanted), pieces)
        yield from ((stretch, log) for stretch in batch if len(log := stretch.log(samples)))


def by_source(parts: Iterable[pa.Table], pieces: Sequence[Piece]) -> dict[int, Reals]:
    """The rows of `COLUMNS` that lie in each source's pieces."""
    spans, found = defaultdict(set), defaultdict(list)
    for piece in pieces:
        spans[piece.source_id].add((piece.start_s, piece.stop_s))
    for part in (part for part in parts if part.num_rows):
        ids, columns = part["source_id"].to_numpy(), [part[name].to_numpy() for name in COLUMNS]
        for first, stop in pairwise([0, *np.flatnonzero(ids[1:] != ids[:-1]) + 1, len(ids)]):
            time_s = columns[0][first:stop]
            for start_s, stop_s in spans[ids[first]]:
                kept = first + np.flatnonzero((time_s >= start_s) & (time_s < stop_s))
                found[int(ids[first])].append(np.column_stack([column[kept] for column in columns]))
    return {source_id: np.concatenate(rows) for source_id, rows in found.items()}


def _batches(stretches: Iterable[Stretch]) -> Iterator[list[Stretch]]:
    batch: list[Stretch] = []
    for stretch in stretches:
        batch.append(stretch)
        if len(batch) == STRETCHES_AT_ONCE or sum(member.rows for member in batch) >= ROWS_AT_ONCE:
            yield batch
            batch = []
    if batch:
        yield batch


def _clock_offset(source: Row) -> float:
    return float(source["start_unix_s"] + source["clock_shift_s"] - source["start_s"])


def _offsets_without_dates(sources: Sequence[Row]) -> list[float]:
    """Tests follow their own test time if that runs on from file to file, and else the order of their names."""
    spans: dict[int, tuple[float, float]] = {}
    for source in sorted(sources, key=_name_with_padded_numbers):
        start_s, end_s = (source[name] + source["test_shift_s"] for name in ("start_s", "end_s"))
        earliest, last = spans.get(source["test_id"], (start_s, end_s))
        spans[source["test_id"]] = (min(earliest, start_s), max(last, end_s))
    shifts = dict.fromkeys(spans, 0.0)
    if any(later[0] < earlier[1] - 1 for earlier, later in pairwise(sorted(spans.values()))):
        for before, after in pairwise(spans):
            shifts[after] = shifts[before] + spans[before][1] + UNKNOWN_PAUSE_S - spans[after][0]
    return [shifts[source["test_id"]] + source["test_shift_s"] for source in sources]


def _name_with_padded_numbers(source: Row) -> str:
    """Sorts run_9 before run_10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), source["path"].casefold())


def _pieces(source: Row, offset_s: float) -> list[Piece]:
    rows, seconds = source["rows_kept"], source["end_s"] - source["start_s"]
    count = max(math.ceil(rows / MOST_ROWS), min(math.ceil(seconds / LONGEST_S), rows // FEWEST_ROWS))
    edges = np.linspace(source["start_s"], source["end_s"] + 1e-3, count + 1).tolist()
    return [Piece(source["source_id"], source["path"], offset_s, *span, rows / count) for span in pairwise(edges)]


def _is_full(group: list[Piece], coming: Piece) -> bool:
    rows = sum(piece.rows for piece in group)
    seconds = coming.offset_s + coming.stop_s - group[0].offset_s - group[0].start_s
    return rows >= FEWEST_ROWS and (rows + coming.rows > MOST_ROWS or seconds > LONGEST_S)
