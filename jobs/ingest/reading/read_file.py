"""Reads one file, and turns whatever goes wrong with it into its outcome."""

import gzip
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import IO, Protocol, cast

import pyarrow as pa

from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.findings import (
    Finding,
    NoCyclingDataError,
    NotALogError,
    RefusalError,
    RejectedRow,
    TemporaryRefusalError,
    count_rejections,
    quarantine_findings,
)
from fadecast.jobs.ingest.frames import concatenate, length
from fadecast.jobs.ingest.inbox.discover import FileToRead
from fadecast.jobs.ingest.inbox.file_record import FileOutcome, FileRecord, FileStatus
from fadecast.jobs.ingest.inbox.inbox_file import OPEN_ERRORS, Address, FileOpener, refusal_to_open
from fadecast.jobs.ingest.parse.sheets.encoding import DAMAGED_GZIP, GZIP_ERRORS, GZIP_SIGNATURE, measure_gzip
from fadecast.jobs.ingest.reading import fetch_file
from fadecast.jobs.ingest.reading.chunk import ChunkReading, read_chunk
from fadecast.jobs.ingest.reading.chunked_log import (
    OPENING_BYTES,
    ChunkedLog,
    ChunkProgress,
    begin_log,
    can_be_continued,
    continue_log,
    is_line_based,
    require_mostly_valid,
    resume_log,
)
from fadecast.jobs.ingest.reading.fetch_file import FetchedFile, usable_bookmark
from fadecast.jobs.ingest.reading.streams import Chunk, chunks_between, count_lines, single_chunk
from fadecast.jobs.ingest.source import Source, stable_id
from fadecast.schemas.arrays import Frame
from fadecast.schemas.settings.ingest import IngestSettings

# Below this size, reading a grown file again costs less than a bookmark does.
BOOKMARK_BYTES = 128 << 10
MIN_ROW_BYTES = 2  # One character and a line end.
# A file with such a name was meant as data, so it is refused, not ignored, if it holds none.
DATA_SUFFIX = re.compile(r"\.(csv|tsv|xlsx?|parquet|ods|ndax?|mp[rt]|res|dta|mat|\d{3})(\.gz)?$", re.IGNORECASE)
INTERNAL_ERROR = "fadecast failed on it"
TOO_LARGE = (
    "It does not fit in memory, and cannot be read in chunks. Export it in several parts, or as CSV for each cell."
)


@dataclass(frozen=True)
class SourceRows:
    """The rows that a file has given to one source."""

    source: Source
    samples: Frame
    """Of a log that was read in several chunks, only those of the last. The others have gone to the `ChunkSink`."""
    summary: Frame
    """A log's steps, or a table's cycles. Of a log that was resumed, only the steps that were open or are new."""
    open_step_count: int = 0
    """How many of the last steps will be replaced if the file grows."""


@dataclass(frozen=True)
class FileReading:
    """The result of reading a file. One that is refused, ignored or unchanged has no rows."""

    outcome: FileOutcome
    rows: tuple[SourceRows, ...] = ()
    rejected: tuple[RejectedRow, ...] = ()
    is_resumed: bool = False


class ChunkSink(Protocol):
    """Takes the rows of each chunk but the last, so that a large log is never held whole."""

    def add(self, source: Source, samples: Frame, rejected: tuple[RejectedRow, ...]) -> None:
        """Keep one chunk's rows. They count only if the file's outcome has this source."""

    def clear(self) -> None:
        """Forget the rows so far, since the file is read again from its start."""


@dataclass(frozen=True)
class FileReader:
    """Reads files with given settings. `leaves_bookmarks` makes it record where to resume a growing log."""

    settings: IngestSettings
    opener: FileOpener
    leaves_bookmarks: bool

    def read(self, task: FileToRead, fetched: FetchedFile | RefusalError, chunk_sink: ChunkSink) -> FileReading:
        """Return the file's rows and findings, or why it has none.

        An `OSError` while reading the open file or storing its rows is raised. Any other error becomes the file's
        outcome.
        """
        if isinstance(fetched, RefusalError):
            return FileReading(FileOutcome.refused(FileRecord.of(task.file, task.stamp.without_nominals()), fetched))
        record = FileRecord.of(task.file, task.stamp, fetched.hashes.get(fetched.size))
        if known := _outcome_if_known(task, record):
            return FileReading(known)
        try:
            reading = self._read_content(task, fetched, record, chunk_sink)
        except RefusalError as refusal:
            return FileReading(_outcome_of_refusal(task, record, refusal))
        except MemoryError:
            return FileReading(FileOutcome.refused(record, TemporaryRefusalError(TOO_LARGE)))
        except OSError:  # Such as a full disk under the lake, which is no fault of this file.
            raise
        except Exception as error:  # Whatever is wrong with one file must not stop the others.
            reason = f"{INTERNAL_ERROR} ({type(error).__name__}: {error}). Please report this."
            return FileReading(FileOutcome.refused(record, TemporaryRefusalError(reason)))
        former = [old for old in task.possible_former_names if fetched.hashes[old.size_bytes] == old.content_hash]
        return replace(reading, outcome=replace(reading.outcome, former_paths=tuple(old.path for old in former)))

    def _read_content(
        self, task: FileToRead, fetched: FetchedFile, record: FileRecord, chunk_sink: ChunkSink
    ) -> FileReading:
        """Read the file in the cheapest way that works: from its bookmark, in chunks, or as a whole."""
        if isinstance(fetched.content, pa.Table):
            return _whole_file(task, record, read_chunk(fetched.content, task.context, self.settings))
        with ExitStack() as stack:
            stream = stack.enter_context(self._open(task, fetched))
            size = fetched.size
            may_grow = self.leaves_bookmarks and size >= BOOKMARK_BYTES
            if _peek(stream, len(GZIP_SIGNATURE)) == GZIP_SIGNATURE:
                stream, size = _unpack_gzip(stream, stack)
                may_grow = False
            for log, chunks in _ways_to_chunk(task, fetched, record, stream, size):
                if reading := self._read_chunks(task, record, log, chunks, may_grow, chunk_sink):
                    return reading
                chunk_sink.clear()
        raise AssertionError("A single chunk always gives a reading.")

    def _open(self, task: FileToRead, fetched: FetchedFile) -> IO[bytes]:
        """Return a stream of the file's bytes."""
        if isinstance(fetched.content, bytes):
            return io.BytesIO(fetched.content)
        try:
            return self.opener.open(cast(Address, task.file.content))
        except OPEN_ERRORS as error:
            raise refusal_to_open(error) from None

    def _read_chunks(
        self,
        task: FileToRead,
        record: FileRecord,
        log: ChunkedLog | None,
        chunks: Iterable[Chunk],
        may_grow: bool,
        chunk_sink: ChunkSink,
    ) -> FileReading | None:
        """Read the chunks, after the `log` if one is resumed. Return None if one does not continue those before it."""
        closed_steps = []
        for chunk in chunks:
            if log is None:
                reading = self._read_first_chunk(task, chunk)
                is_continued = (may_grow or not chunk.is_last) and can_be_continued(chunk.content, reading)
                if not is_continued:
                    return _whole_file(task, record, reading) if chunk.is_last else None
                record = _with_stamp(task, record, reading.repaired.uses_nominal)
                progress = begin_log(chunk.content, reading, _new_sources(task, record, reading)[0])
            elif continued := continue_log(log, chunk.content, task.context, self.settings):
                progress = continued
            else:
                return None
            log = progress.log
            closed_steps.append(progress.closed_steps)
            if chunk.is_last:
                return _chunked_file(task, record, progress, closed_steps, may_grow)
            chunk_sink.add(log.source, progress.samples, progress.rejected)
        return None

    def _read_first_chunk(self, task: FileToRead, chunk: Chunk) -> ChunkReading:
        """Parse and repair a file's first chunk.

        If it is refused and more chunks follow, the error message says how many lines were examined.
        """
        try:
            return read_chunk(chunk.content, task.context, self.settings)
        except RefusalError as refusal:
            if chunk.is_last:
                raise
            raise type(refusal)(f"Judged by its first {count_lines(chunk.content):,} lines: {refusal}") from None


def _ways_to_chunk(
    task: FileToRead, fetched: FetchedFile, record: FileRecord, stream: IO[bytes], size: int
) -> Iterator[tuple[ChunkedLog | None, Iterator[Chunk]]]:
    """Yield the ways to read a file, cheapest first: from its bookmark, in chunks, or as a whole.

    Each way is the log to resume, or None, and the chunks to read.
    """
    bookmark = usable_bookmark(task)
    if bookmark and fetched.hashes[bookmark.size] == bookmark.content_hash:
        read_id = replace(record, context_hash=bookmark.context_hash).read_id
        if log := resume_log(stream, replace(task.stored[0], read_id=read_id), bookmark):
            yield log, chunks_between(stream, bookmark.next_offset, size)
    if _is_large(stream, size) and is_line_based(_peek(stream, OPENING_BYTES)):
        yield None, chunks_between(stream, 0, size)
    yield None, single_chunk(stream, size)


def _is_large(stream: IO[bytes], size: int) -> bool:
    """Return whether a file should be read in chunks: it has too many bytes, or more lines than `MAX_REJECTED_ROWS`."""
    if size > fetch_file.SINGLE_CHUNK_BYTES:
        return True
    may_have_too_many_lines = size > MIN_ROW_BYTES * limits.MAX_REJECTED_ROWS
    return may_have_too_many_lines and count_lines(_peek(stream, size)) > limits.MAX_REJECTED_ROWS


def _peek(stream: IO[bytes], size: int) -> bytes:
    """Return the stream's first bytes, and leave it at its start."""
    stream.seek(0)
    opening = stream.read(size)
    stream.seek(0)
    return opening


def _unpack_gzip(stream: IO[bytes], stack: ExitStack) -> tuple[IO[bytes], int]:
    """Return a stream of a gzipped file's content, and its unpacked size. Refuse the file if it is damaged."""
    unpacked = stack.enter_context(gzip.GzipFile(fileobj=stream))
    try:
        return cast(IO[bytes], unpacked), measure_gzip(unpacked)
    except GZIP_ERRORS:
        raise RefusalError(DAMAGED_GZIP) from None


def _outcome_if_known(task: FileToRead, record: FileRecord) -> FileOutcome | None:
    """Return the outcome of a file whose content is already loaded, or None if it must be read.

    It is loaded if it equals the file's stored version, or if the file is in an archive and is a copy of a loaded one.
    """
    if task.stored:
        for uses_nominal in (True, False):
            same = _with_stamp(task, record, uses_nominal)
            if same.read_id == task.stored[0].read_id:
                return FileOutcome(same)
    for original in task.possible_originals:
        if original.content_hash == record.content_hash:
            reason = f"It is a packed copy of {original.path}, whose rows stay with their cell."
            stamped = _with_stamp(task, record, uses_nominal=False)
            return FileOutcome(replace(stamped, status=FileStatus.DUPLICATE, reason=reason), sources=())
    return None


def _outcome_of_refusal(task: FileToRead, record: FileRecord, refusal: RefusalError) -> FileOutcome:
    """Return the outcome of a file that is not loaded: it is refused, or only ignored if it is no battery data.

    A file with an ending such as `.csv` was meant as data, so it is ignored only if its format is known to hold no
    cycling.
    """
    if not isinstance(refusal, NotALogError):
        return FileOutcome.refused(record, refusal)  # A nominal capacity may yet decide it.
    record = _with_stamp(task, record, uses_nominal=False)
    if DATA_SUFFIX.search(record.path) and not isinstance(refusal, NoCyclingDataError):
        return FileOutcome.refused(record, refusal)
    return FileOutcome(replace(record, status=FileStatus.IGNORED, reason=str(refusal)))


def _with_stamp(task: FileToRead, record: FileRecord, uses_nominal: bool) -> FileRecord:
    """Return the record with its `Stamp`, the hashes that say when the file must be read again.

    The hash of the nominal capacities is included only with `uses_nominal`, so that other files are not read again when
    those change.
    """
    return replace(record, context_hash=(task.stamp if uses_nominal else task.stamp.without_nominals()).as_text())


def _new_sources(task: FileToRead, record: FileRecord, reading: ChunkReading) -> list[Source]:
    """Return a source for each cell and table that was read."""
    read_id = record.read_id
    sources = [part.as_source(record.path, read_id) for part in reading.repaired.parts]
    # A log that has grown keeps its first id, which the first version would get again if it came back.
    taken = {source.origin_id for source in task.stored}
    return [
        source.with_id(stable_id(source.source_id, "second version")) if source.source_id in taken else source
        for source in sources
    ]


def _whole_file(task: FileToRead, record: FileRecord, reading: ChunkReading) -> FileReading:
    """Return the reading of a file that was a single chunk, and has no bookmark."""
    repaired = reading.repaired
    record = _with_stamp(task, record, repaired.uses_nominal)
    sources = _new_sources(task, record, reading)
    rows = [
        SourceRows(source, part.samples, part.summary) for source, part in zip(sources, repaired.parts, strict=True)
    ]
    findings = (*repaired.diagnostics.findings, *quarantine_findings(count_rejections(repaired.diagnostics.rejected)))
    return FileReading(_outcome(record, reading, sources, findings), tuple(rows), repaired.diagnostics.rejected)


def _chunked_file(
    task: FileToRead, record: FileRecord, last: ChunkProgress, closed_steps: list[Frame], may_grow: bool
) -> FileReading:
    """Return the reading of a log after its last chunk. If the file may grow, its source gets the bookmark."""
    log = last.log
    require_mostly_valid(log)
    if log.is_resumed:
        record = replace(record, context_hash=log.bookmark.context_hash)
    source = log.source
    if may_grow:
        bookmark = replace(
            log.bookmark, size=task.file.size, content_hash=record.content_hash, context_hash=record.context_hash
        )
        source = replace(source, bookmark=bookmark.to_json())
    steps = [steps for steps in (*closed_steps, log.open_steps) if length(steps)]
    open_step_count = length(log.open_steps) if may_grow else 0
    rows = SourceRows(source, last.samples, concatenate(steps) if steps else {}, open_step_count)
    outcome = _outcome(record, last.reading, [source], log.findings)
    return FileReading(outcome, (rows,), (*last.rejected, *log.cut_off), log.is_resumed)


def _outcome(
    record: FileRecord, reading: ChunkReading, sources: list[Source], findings: Iterable[Finding]
) -> FileOutcome:
    """Return the outcome of a loaded file. Its findings get its path, and its cell if it has only one."""
    only_cell = sources[0].cell_id if len({source.cell_id for source in sources}) == 1 else None
    return FileOutcome(
        record=replace(record, format=reading.repaired.format),
        sources=tuple(sources),
        findings=tuple(replace(finding, path=record.path, cell_id=only_cell) for finding in findings),
        headers=reading.first_table.headers,
    )
