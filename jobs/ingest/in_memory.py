"""Takes an inbox through the first four phases and stores nothing, for `read`, `inspect` and `forecast`."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pyarrow as pa

from fadecast.infra.machine import usable_cores
from fadecast.jobs.ingest.cycles.build_cell import build_cell
from fadecast.jobs.ingest.cycles.cell import BuiltCell
from fadecast.jobs.ingest.cycles.cell_samples import CellSamples, StoredSamples
from fadecast.jobs.ingest.findings import Finding, RejectedRow
from fadecast.jobs.ingest.frames import concatenate, length, to_arrow, without_null_columns
from fadecast.jobs.ingest.inbox.discover import FileToRead, discover
from fadecast.jobs.ingest.inbox.inbox_file import FileOpener
from fadecast.jobs.ingest.inbox.inventory import Changes, Inventory
from fadecast.jobs.ingest.inbox.listing import Inbox
from fadecast.jobs.ingest.inbox.run_findings import run_findings
from fadecast.jobs.ingest.reading.fetch_file import fetch_file
from fadecast.jobs.ingest.reading.read_file import FileReader, FileReading
from fadecast.jobs.ingest.source import Source
from fadecast.schemas.arrays import Frame, take
from fadecast.schemas.contract import Table
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.incremental_capacity import INCREMENTAL_CAPACITY
from fadecast.schemas.tables.ingest import CELLS, CYCLES, DISCHARGE_CURVES, FILES, MEASUREMENTS, QUALITY_FINDINGS

# The samples of an inbox of up to this size are held. Those of a larger one are read again if they are asked for.
MAX_BYTES_TO_HOLD = 128 << 20


@dataclass(frozen=True)
class FolderTables:
    """What loading an inbox into an empty lake would put into these tables, sorted by their keys."""

    files: pa.Table
    cells: pa.Table
    cycles: pa.Table
    discharge_curves: pa.Table
    findings: pa.Table
    incremental_capacity: pa.Table


class _Samples:
    """The samples of the logs that were read: held in memory, or else read again from their file when asked for."""

    def __init__(self, reader: FileReader, tasks: Sequence[FileToRead]) -> None:
        """Prepare to read these files. Their samples are held in memory only if the files are small enough."""
        self._reader = reader
        self._tasks = {task.file.path: task for task in tasks}
        self._holds_all = sum(task.file.size for task in tasks) <= MAX_BYTES_TO_HOLD
        self._held: dict[int, Frame] = {}

    def read_file(self, task: FileToRead) -> FileReading:
        """Read a file and return the result without its samples, which are held here or discarded."""
        reading, samples = self._read(task, wants_samples=self._holds_all)
        self._held.update(samples)
        return replace(reading, rows=tuple(replace(rows, samples={}) for rows in reading.rows))

    def fetch(self, log: Source) -> StoredSamples:
        """Return all of a log's samples as they were read. Raise if its file has changed since."""
        if log.origin_id not in self._held:
            _, self._held = self._read(self._tasks[log.path], wants_samples=True)
        if log.origin_id not in self._held:
            raise FadecastError(f"{log.path} has changed or gone since it was read. Read it again.")
        return StoredSamples(self._held[log.origin_id], {})

    def _read(self, task: FileToRead, wants_samples: bool) -> tuple[FileReading, dict[int, Frame]]:
        """Read a file. Return the result and, if `wants_samples`, each log's samples by `origin_id`."""
        chunk_sink = _MemoryChunkSink(wants_samples)
        reading = self._reader.read(task, fetch_file(task, self._reader.opener), chunk_sink)
        logs = [rows for rows in reading.rows if rows.source.is_log and wants_samples]
        return reading, {rows.source.origin_id: concatenate([*chunk_sink.chunks, rows.samples]) for rows in logs}


class _MemoryChunkSink:
    """Holds the samples of a large log's earlier chunks, if they are wanted at all."""

    def __init__(self, is_wanted: bool) -> None:
        """Start with no chunks. Unless `is_wanted`, every chunk is discarded."""
        self.chunks: list[Frame] = []
        self._is_wanted = is_wanted

    def add(self, source: Source, samples: Frame, rejected: tuple[RejectedRow, ...]) -> None:
        """Hold one chunk's samples."""
        if self._is_wanted:
            self.chunks.append(samples)

    def clear(self) -> None:
        """Discard the samples held so far."""
        self.chunks = []


@dataclass(frozen=True)
class LoadedInbox:
    """An inbox's files and cells, in memory."""

    changes: Changes
    cells: Sequence[BuiltCell]
    findings: Sequence[Finding]
    _samples: _Samples

    def tables(self) -> FolderTables:
        """Return the files, cells, cycles, curves and findings as Arrow tables."""
        return FolderTables(
            files=FILES.from_rows(record.as_row() for _, record in sorted(self.changes.after.files.items())),
            cells=CELLS.from_rows(cell.as_row() for cell in self.cells),
            cycles=_join(CYCLES, (cell.cycles for cell in self.cells)),
            discharge_curves=_join(DISCHARGE_CURVES, (cell.curves for cell in self.cells)),
            findings=findings_table(self.findings),
            incremental_capacity=_join(INCREMENTAL_CAPACITY, (cell.incremental_capacity for cell in self.cells)),
        )

    def measurements(self) -> pa.Table:
        """Return each sample once, by cell, file and time."""
        parts = [part for cell in self.cells for part in self._measurements_of(cell)]
        return pa.concat_tables([MEASUREMENTS.schema.empty_table(), *parts])

    def _measurements_of(self, cell: BuiltCell) -> Iterator[pa.Table]:
        """Yield the samples that each of a cell's logs keeps."""
        as_read = [replace(source, clock_shift_s=0.0) for source in cell.sources]
        samples = CellSamples(as_read, self._samples.fetch)
        is_kept = {log.source.origin_id: log.is_kept for log in cell.revised_logs}
        for log in (source for source in cell.sources if source.is_log and source.rows_kept):
            rows = take(samples.load(log), is_kept.get(log.origin_id, slice(None)))
            labels = {"cell_id": log.cell_id, "source_file": log.path, "source_id": log.source_id}
            table = to_arrow(MEASUREMENTS, rows)
            columns = [
                pa.repeat(labels[name], len(table)) if name in labels else table[name] for name in table.schema.names
            ]
            yield pa.Table.from_arrays(columns, schema=MEASUREMENTS.schema)


def load_in_memory(inbox: Inbox, settings: Settings) -> LoadedInbox:
    """Read every file of the inbox, on all cores, and build its cells."""
    discovery = discover(inbox, Inventory(), settings)
    samples = _Samples(FileReader(settings.ingest, FileOpener(), leaves_bookmarks=False), discovery.to_read)
    # Arrow and NumPy release the GIL while they work, so threads are enough.
    with ThreadPoolExecutor(usable_cores()) as threads:
        readings = list(threads.map(samples.read_file, discovery.to_read))
    changes = discovery.changes([reading.outcome for reading in readings])
    summaries = {rows.source.source_id: _as_stored(rows.summary) for reading in readings for rows in reading.rows}

    to_build = [cell for cell in changes.cells_to_build() if cell.sources or not inbox.is_excerpt]
    cells = [build_cell(cell, summaries, CellSamples(cell.sources, samples.fetch), settings.life) for cell in to_build]
    changes = changes.with_compared_sources(source for cell in cells for source in cell.sources)
    findings = run_findings(changes, (finding for cell in cells for finding in cell.findings))
    return LoadedInbox(changes, cells, findings, samples)


def findings_table(findings: Iterable[Finding]) -> pa.Table:
    """Return findings as rows of `quality_findings` that belong to no run."""
    return QUALITY_FINDINGS.from_rows(vars(finding) | {"run_id": ""} for finding in findings)


def _as_stored(summary: Frame) -> Frame:
    """Return a source's steps or cycles as the lake would give them back, which is without its empty columns."""
    return without_null_columns(summary) if length(summary) else {}


def _join(table: Table, frames: Iterable[Frame]) -> pa.Table:
    """Return the cells' rows, one cell after another, as rows of the table."""
    names = set(table.schema.names)
    parts = [{name: values for name, values in frame.items() if name in names} for frame in frames if length(frame)]
    return to_arrow(table, concatenate(parts)) if parts else table.schema.empty_table()
