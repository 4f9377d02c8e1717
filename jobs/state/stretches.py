"""Lays a cell's files on one time line, cuts that into stretches of bounded size, and reads stretches as logs.

A stretch only says where its samples are, so the driver can plan with stretches without reading any.

A cell's time line is one time axis for all of its files: Unix time if they all have dates.
"""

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
from fadecast.schemas.units import DAY_S, HOUR_S

# The columns of `measurements` that are read. Time must come first.
COLUMNS = (TIME, CURRENT, NET, VOLTAGE, TEMPERATURE)
# A stretch ends at whichever of the first two limits comes first, though never with too few rows to learn from.
MAX_STRETCH_ROWS = 100_000
MAX_STRETCH_S = 3 * DAY_S
MIN_STRETCH_ROWS = 200
# One read of the lake takes about this much, which bounds a task's memory.
ROWS_AT_ONCE = 500_000
STRETCHES_AT_ONCE = 64
# Assumed to have passed between two tests that have no dates.
UNKNOWN_PAUSE_S = HOUR_S
# Tests whose times overlap by no more than this still count as following each other.
MAX_OVERLAP_S = 1
# Over a longer pause between two files, the cell is taken to have rested.
MAX_BRIDGED_PAUSE_S = 120
# Numbers in file names are padded to this length for sorting.
SORTED_NUMBER_DIGITS = 20


class LogSource(NamedTuple):
    """What one file holds of one cell's raw log. The fields are columns of `sources`."""

    source_id: int
    test_id: int
    """The same for the files of one test, whose test time runs on from file to file."""
    path: str
    rows_kept: int
    start_s: float
    """The test time of its first sample."""
    end_s: float
    start_unix_s: float | None
    """The clock time of its first sample, if the file has dates."""
    test_shift_s: float = 0
    """Ingest's correction of its test time."""
    clock_shift_s: float = 0
    """Ingest's correction of its clock time."""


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

    @property
    def cell_start_s(self) -> float:
        """The time at which this part of the file starts, on the time axis that all the cell's files share."""
        return self.offset_s + self.start_s

    @property
    def cell_stop_s(self) -> float:
        """The time at which this part of the file ends, on the time axis that all the cell's files share."""
        return self.offset_s + self.stop_s


@dataclass(frozen=True)
class Stretch:
    """A part of one cell's raw log that is small enough to hold in memory, as the pieces of files that make it up."""

    cell_id: str
    kind: Kind
    ambient_c: float | None
    is_dated: bool
    """Whether the cell's time line is Unix time."""
    pieces: tuple[Piece, ...]
    """In order of their start."""

    @property
    def rows(self) -> float:
        """The estimated number of samples in this segment of the log."""
        return sum(piece.rows for piece in self.pieces)

    @property
    def start_s(self) -> float:
        """The time at which this segment of the log starts, on the time axis that all the cell's files share."""
        return self.pieces[0].cell_start_s

    @property
    def stop_s(self) -> float:
        """The time at which this segment of the log ends, on the time axis that all the cell's files share."""
        return max(piece.cell_stop_s for piece in self.pieces)

    def piece_at(self, time_s: float) -> Piece:
        """Return the last of the segment's parts of files that has begun by `time_s`, or the first if none has."""
        return next((piece for piece in reversed(self.pieces) if piece.cell_start_s <= time_s), self.pieces[0])

    def assemble_log(self, samples: Mapping[int, Reals]) -> Log:
        """Return the stretch's samples as one log, on the cell's time line and with one count of charge.

        `samples` has an array [rows, COLUMNS] for each `source_id`, as `samples_by_source` returns it.
        """
        # Numbered anew, since a `source_id` has too many digits for a float.
        source_numbers = {piece.source_id: number for number, piece in enumerate(self.pieces)}
        parts = [np.empty((0, len(COLUMNS) + 1))]
        for piece in self.pieces:
            if piece.source_id not in samples:
                continue
            rows = samples[piece.source_id]
            test_time_s = rows[:, 0]
            rows = rows[(test_time_s >= piece.start_s) & (test_time_s < piece.stop_s)]
            source = np.full(len(rows), source_numbers[piece.source_id])
            parts.append(np.column_stack([rows[:, 0] + piece.offset_s, rows[:, 1:], source]))
        rows = np.concatenate(parts)
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        time_s, current_a, net_ah, voltage_v, temperature_c, source = rows.T.copy()

        # Each file counts charge from its own zero, so between files the charge is taken from the current.
        interval_s = np.diff(time_s, prepend=time_s[:1])
        between_files_ah = np.where(interval_s <= MAX_BRIDGED_PAUSE_S, current_a * interval_s / HOUR_S, 0)
        is_same_file = np.diff(source, prepend=source[:1]) == 0
        moved_ah = np.where(is_same_file, np.diff(net_ah, prepend=net_ah[:1]), between_files_ah)
        return Log(time_s, current_a, np.cumsum(moved_ah), voltage_v, temperature_c, self.ambient_c)


def cut_into_stretches(cell: Row, sources: Sequence[LogSource]) -> list[Stretch]:
    """Split a cell's raw logs into segments that fit in memory, in order of time. `cell` is its row of `cells`."""
    clock_offsets_s = _offsets_by_clock(sources)
    is_dated = clock_offsets_s is not None
    pieces = []
    for source, offset_s in zip(sources, clock_offsets_s or _offsets_without_dates(sources), strict=True):
        pieces += _cut_into_pieces(source, offset_s)
    groups: list[list[Piece]] = []
    for piece in sorted(pieces, key=lambda piece: (piece.cell_start_s, piece.path)):
        if not groups or not _has_room(groups[-1], piece):
            groups.append([])
        groups[-1].append(piece)
    declared_ah = cell["nominal_capacity_ah"] if cell["nominal_basis"] == "declared" else None
    kind = Kind(cell["chemistry"], declared_ah)
    return [Stretch(cell["cell_id"], kind, cell["temperature_c"], is_dated, tuple(group)) for group in groups]


def join_last_two(stretches: Sequence[Stretch]) -> Stretch:
    """Return the last two log segments as one, so that there is enough history even if the last has just begun."""
    return replace(stretches[-1], pieces=tuple(piece for stretch in stretches[-2:] for piece in stretch.pieces))


def read_logs(measurements: TableReader, stretches: Iterable[Stretch]) -> Iterator[tuple[Stretch, Log]]:
    """Read the log segments from `measurements`, a few at a time, and yield each with its log, in the order given.

    A segment that turns out to have no samples is left out.
    """
    for batch in _in_batches(stretches):
        cell_ids = sorted({stretch.cell_id for stretch in batch})
        pieces = [piece for stretch in batch for piece in stretch.pieces]
        # Equalities, unlike `isin`, let Parquet skip whole row groups.
        is_wanted = reduce(or_, (pc.field("cell_id") == cell_id for cell_id in cell_ids))
        is_wanted &= pc.field("source_id").isin(sorted({piece.source_id for piece in pieces}))
        is_wanted &= pc.field(TIME) >= min(piece.start_s for piece in pieces)
        is_wanted &= pc.field(TIME) < max(piece.stop_s for piece in pieces)
        parts = measurements.prune("cell_id", cell_ids).parts(["source_id", *COLUMNS], is_wanted)
        samples = samples_by_source(parts, pieces)
        for stretch in batch:
            log = stretch.assemble_log(samples)
            if len(log):
                yield stretch, log


def samples_by_source(parts: Iterable[pa.Table], pieces: Sequence[Piece]) -> dict[int, Reals]:
    """Return the samples in `parts` of `measurements` that lie in the pieces, as [rows, COLUMNS] by `source_id`."""
    spans_s = defaultdict(set)
    for piece in pieces:
        spans_s[piece.source_id].add((piece.start_s, piece.stop_s))
    selected = defaultdict(list)
    for part in parts:
        if not part.num_rows:
            continue
        source_ids = part["source_id"].to_numpy()
        columns = [part[name].to_numpy() for name in COLUMNS]
        source_changes = np.flatnonzero(source_ids[1:] != source_ids[:-1]) + 1
        for first, stop in pairwise([0, *source_changes, len(source_ids)]):
            source_id = int(source_ids[first])
            time_s = columns[0][first:stop]
            for start_s, stop_s in spans_s[source_id]:
                rows = first + np.flatnonzero((time_s >= start_s) & (time_s < stop_s))
                selected[source_id].append(np.column_stack([column[rows] for column in columns]))
    return {source_id: np.concatenate(arrays) for source_id, arrays in selected.items()}


def _in_batches(stretches: Iterable[Stretch]) -> Iterator[list[Stretch]]:
    """Yield the log segments in lists that are small enough to read at once."""
    batch: list[Stretch] = []
    for stretch in stretches:
        batch.append(stretch)
        if len(batch) == STRETCHES_AT_ONCE or sum(member.rows for member in batch) >= ROWS_AT_ONCE:
            yield batch
            batch = []
    if batch:
        yield batch


def _offsets_by_clock(sources: Sequence[LogSource]) -> list[float] | None:
    """Return the seconds that turn each source's test time into Unix time, or None unless all sources have dates."""
    offsets_s = []
    for source in sources:
        if source.start_unix_s is None:
            return None
        offsets_s.append(float(source.start_unix_s + source.clock_shift_s - source.start_s))
    return offsets_s


def _offsets_without_dates(sources: Sequence[LogSource]) -> list[float]:
    """Return the seconds that put each undated source's test time on one time line.

    Tests keep their test time if that runs on from one to the next. If any overlap, they follow each other in the
    order of their files' names, an hour apart.
    """
    starts_s: dict[int, float] = {}  # By test, in order of name.
    ends_s: dict[int, float] = {}
    for source in sorted(sources, key=_natural_sort_key):
        test = source.test_id
        starts_s[test] = min(starts_s.get(test, math.inf), source.start_s + source.test_shift_s)
        ends_s[test] = max(ends_s.get(test, -math.inf), source.end_s + source.test_shift_s)
    by_time = sorted(starts_s, key=lambda test: (starts_s[test], ends_s[test]))
    shifts_s = dict.fromkeys(starts_s, 0.0)
    if any(starts_s[later] < ends_s[earlier] - MAX_OVERLAP_S for earlier, later in pairwise(by_time)):
        for earlier, later in pairwise(starts_s):
            earlier_end_s = shifts_s[earlier] + ends_s[earlier]
            shifts_s[later] = earlier_end_s + UNKNOWN_PAUSE_S - starts_s[later]
    return [shifts_s[source.test_id] + source.test_shift_s for source in sources]


def _natural_sort_key(source: LogSource) -> str:
    """Return the source's path with its numbers padded, so that run_9 sorts before run_10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(SORTED_NUMBER_DIGITS), source.path.casefold())


def _cut_into_pieces(source: LogSource, offset_s: float) -> list[Piece]:
    """Split one file's samples of a cell into time ranges of equal length, each small enough for one log segment."""
    pieces_by_rows = math.ceil(source.rows_kept / MAX_STRETCH_ROWS)
    pieces_by_time = math.ceil((source.end_s - source.start_s) / MAX_STRETCH_S)
    count = max(pieces_by_rows, min(pieces_by_time, source.rows_kept // MIN_STRETCH_ROWS))
    just_after_end_s = source.end_s + 1e-3  # A piece does not include its stop.
    edges_s = np.linspace(source.start_s, just_after_end_s, count + 1).tolist()
    return [
        Piece(source.source_id, source.path, offset_s, start_s, stop_s, rows=source.rows_kept / count)
        for start_s, stop_s in pairwise(edges_s)
    ]


def _has_room(group: list[Piece], next_piece: Piece) -> bool:
    """Return whether a log segment made of `group` can take `next_piece` too, within its limits of rows and time.

    A segment of fewer than `MIN_STRETCH_ROWS` rows always can.
    """
    rows = sum(piece.rows for piece in group)
    if rows < MIN_STRETCH_ROWS:
        return True
    duration_s = next_piece.cell_stop_s - group[0].cell_start_s
    return rows + next_piece.rows <= MAX_STRETCH_ROWS and duration_s <= MAX_STRETCH_S
