"""Reads files in tasks, on Spark if there are many, and writes their rows to new Parquet files."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.findings import RefusalError, RejectedRow
from fadecast.jobs.ingest.frames import length
from fadecast.jobs.ingest.inbox.discover import Discovery, FileToRead
from fadecast.jobs.ingest.inbox.file_record import FileOutcome
from fadecast.jobs.ingest.inbox.inbox_file import FileOpener
from fadecast.jobs.ingest.inbox.inventory import Changes
from fadecast.jobs.ingest.parse.sheets.text import CUT_OFF
from fadecast.jobs.ingest.reading.fetch_file import fetch_file, usable_bookmark
from fadecast.jobs.ingest.reading.read_file import FileReader, FileReading, SourceRows
from fadecast.jobs.ingest.source import Source
from fadecast.jobs.ingest.store.data_files import BulkStore, BulkWriter, DataFiles, join_files
from fadecast.jobs.ingest.store.versions import rows_to_keep, version_findings
from fadecast.jobs.workers import Workers
from fadecast.schemas.arrays import Frame, take
from fadecast.schemas.settings.ingest import IngestSettings
from fadecast.schemas.tables.ingest import MEASUREMENTS, QUARANTINE
from fadecast.schemas.tables.sources import REPORTED_CYCLES, STEPS

# What one task takes on, and what a file costs however small it is.
BYTES_PER_TASK = 256 << 20
BYTES_PER_FILE = 200_000
HASHING_SPEED_UP = 50  # Over parsing the same bytes.
MAX_RAW_TEXT_LENGTH = 2_000


def read_files(
    discovery: Discovery, store: BulkStore, settings: IngestSettings, workers: Workers
) -> tuple[Changes, BulkStore]:
    """Read the new and changed files. Return the changes to the inventory, and the store with their rows written."""
    shares = [
        share
        for group in _finished_and_growing(discovery.to_read)
        for share in workers.split(group, [_work_in_bytes(task) for task in group], BYTES_PER_TASK)
    ]
    results = workers.map(_FileTask(settings, store), shares, "reading files")
    stored_read_ids = {row.read_id for row in discovery.inventory.declarations}
    with BulkWriter(store) as output:
        for sheet in discovery.outcomes:
            if sheet.rejected and sheet.record.read_id not in stored_read_ids:
                output.add_arrow(QUARANTINE, _quarantine_rows(sheet.record.path, sheet.record.read_id, sheet.rejected))
    changes = discovery.changes([outcome for outcomes, _ in results for outcome in outcomes])
    return changes, store.with_new_files(output.files, *(files for _, files in results))


def _finished_and_growing(tasks: Sequence[FileToRead]) -> tuple[list[FileToRead], list[FileToRead]]:
    """Split the files into older ones and each cell's newest, which may still grow.

    They are stored separately, so that a growing file's rows can be replaced without rewriting the others.
    """
    oldest_first = sorted(tasks, key=lambda task: task.file.modified_unix_s)
    newest_path_by_cell = {task.context.cell_id: task.file.path for task in oldest_first}
    newest_paths = set(newest_path_by_cell.values())
    finished = [task for task in tasks if task.file.path not in newest_paths]
    return finished, [task for task in tasks if task.file.path in newest_paths]


def _work_in_bytes(task: FileToRead) -> int:
    """Estimate the cost of reading a file, as the number of bytes that would take as long to parse."""
    bookmark = usable_bookmark(task)
    only_hashed = bookmark.size if bookmark else 0
    return BYTES_PER_FILE + task.file.size - only_hashed + only_hashed // HASHING_SPEED_UP


class _ParquetChunkSink:
    """Writes a large log's chunks into files of their own, which are dropped if the log is refused after all."""

    def __init__(self, store: BulkStore) -> None:
        """Start a new set of files in the store's tables."""
        self._store = store
        self._output = BulkWriter(store)

    def add(self, source: Source, samples: Frame, rejected: tuple[RejectedRow, ...]) -> None:
        """Write one chunk's samples and rejected rows."""
        self._output.add(MEASUREMENTS, samples, source)
        self._output.add_arrow(QUARANTINE, _quarantine_rows(source.path, source.read_id, rejected))

    def clear(self) -> None:
        """Abandon the files so far."""
        self.finish()
        self._output = BulkWriter(self._store)

    def finish(self) -> DataFiles:
        """Close the files, and return them."""
        self._output.close()
        return self._output.files


@dataclass(frozen=True)
class _FileTask:
    """The task that a worker runs to read its share of the files."""

    settings: IngestSettings
    store: BulkStore

    def __call__(self, tasks: Sequence[FileToRead]) -> tuple[list[FileOutcome], DataFiles]:
        """Read each file and write its rows. Return the outcomes, and the files that were written."""
        reader = FileReader(self.settings, FileOpener(), leaves_bookmarks=True)
        outcomes = []
        chunk_files = []
        # Stored apart, open steps are replaced on the next night without rewriting all the other steps.
        with BulkWriter(self.store) as output, BulkWriter(self.store) as open_steps, ThreadPoolExecutor(1) as fetcher:
            next_file = fetcher.submit(fetch_file, tasks[0], reader.opener)
            for index, task in enumerate(tasks):
                fetched = next_file.result()
                if index + 1 < len(tasks):  # It comes from the disk or the network while this one is parsed.
                    next_file = fetcher.submit(fetch_file, tasks[index + 1], reader.opener)
                chunk_sink = _ParquetChunkSink(self.store)
                outcome = self._write_file_rows(task, reader.read(task, fetched, chunk_sink), output, open_steps)
                outcomes.append(outcome)
                files_of_chunks = chunk_sink.finish()
                if outcome.sources:
                    chunk_files.append(files_of_chunks)
        return outcomes, join_files(output.files, open_steps.files, *chunk_files)

    def _write_file_rows(
        self, task: FileToRead, reading: FileReading, output: BulkWriter, open_steps: BulkWriter
    ) -> FileOutcome:
        """Write the rows that were read from a file, and return its outcome with all the sources that it now has.

        Those include the sources that are kept from its earlier versions. If the new version has lost rows that the
        lake holds, as by truncation, nothing is written and the outcome is a refusal.
        """
        outcome = reading.outcome
        if not reading.rows:
            return outcome
        record = outcome.record
        is_same_file = record.content_hash == task.loaded_hash
        try:
            kept = [] if reading.is_resumed else rows_to_keep(task.stored, reading.rows, self.store, is_same_file)
        except RefusalError as refusal:
            return FileOutcome.refused(record, refusal)
        for rows in (*reading.rows, *kept):
            _write_source_rows(rows, output, open_steps)
        output.add_arrow(QUARANTINE, _quarantine_rows(record.path, record.read_id, reading.rejected))
        if reading.is_resumed and task.stored[0].rows_quarantined:
            self._carry_quarantine(task.stored[0].read_id, record.read_id, output)

        sources = tuple(rows.source for rows in (*reading.rows, *kept))
        only_cell = sources[0].cell_id if len({source.cell_id for source in sources}) == 1 else None
        findings = version_findings(() if is_same_file else task.stored, sources)
        labelled = (replace(finding, path=record.path, cell_id=only_cell) for finding in findings)
        return replace(outcome, sources=sources, findings=(*outcome.findings, *labelled))

    def _carry_quarantine(self, old_read_id: int, new_read_id: int, output: BulkWriter) -> None:
        """Copy a grown log's quarantined rows to its new `read_id`, except a line that was cut short."""
        is_lasting = (pc.field("read_id") == old_read_id) & (pc.field("rules") != CUT_OFF)
        index = QUARANTINE.schema.get_field_index("read_id")
        for rows in self.store.reader(QUARANTINE).parts(where=is_lasting):
            read_ids = pa.array(np.full(rows.num_rows, new_read_id))
            output.add_arrow(QUARANTINE, rows.set_column(index, QUARANTINE.schema.field(index), read_ids))


def _write_source_rows(rows: SourceRows, output: BulkWriter, open_steps: BulkWriter) -> None:
    """Write one source's samples, and its steps or cycles.

    A growing log's last steps, which more rows may change, go to `open_steps`. They are marked with the file's
    `read_id`, so that they lapse when its next version is read.
    """
    source = rows.source
    closed_count = length(rows.summary) - rows.open_step_count
    output.add(MEASUREMENTS, rows.samples, source)
    output.add(STEPS if source.is_log else REPORTED_CYCLES, take(rows.summary, slice(closed_count)), source)
    if rows.open_step_count:
        read_ids = np.full(rows.open_step_count, source.read_id)
        open_steps.add(STEPS, take(rows.summary, slice(closed_count, None)) | {"read_id": read_ids}, source)


def _quarantine_rows(path: str, read_id: int, rejected: Sequence[RejectedRow]) -> pa.Table:
    """Return the rows of `quarantine` for one version of a file."""
    if not rejected:
        return pa.table({})
    return QUARANTINE.from_columns(
        {
            "path": [path] * len(rejected),
            "line": [row.line for row in rejected],
            "raw_text": [row.raw_text[:MAX_RAW_TEXT_LENGTH] for row in rejected],
            "rules": [row.rules for row in rejected],
            "read_id": np.full(len(rejected), read_id),
        }
    )
