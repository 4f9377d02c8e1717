"""Stages one file's rows for the lake: from where it was left if it has grown, else whole or in pieces."""

import gzip
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import IO, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.file import FileContent, FileReader
from fadecast.jobs.ingest.inbox import FileJob
from fadecast.jobs.ingest.mending.rules import MOST_REJECTED_SHARE
from fadecast.jobs.ingest.outcomes import Outcome, Row, Stamp, read_id_of
from fadecast.jobs.ingest.pieces import GrowingLog, MismatchError, Piece, can_be_continued
from fadecast.jobs.ingest.readers import limits
from fadecast.jobs.ingest.readers.containers import is_text
from fadecast.jobs.ingest.readers.encoding import DAMAGED_GZIP, GZIP_ERRORS, GZIP_MARK, unpacked_size
from fadecast.jobs.ingest.readers.text import CUT_OFF
from fadecast.jobs.ingest.store import DataFiles, Output, Store
from fadecast.jobs.ingest.streams import count_lines, pieces_of
from fadecast.jobs.ingest.versions import Summary, earlier_rows, version_findings
from fadecast.schemas.frames import length
from fadecast.schemas.logs import MOST_REJECTED_ROWS, Finding, RefusalError, Rejected, Source
from fadecast.schemas.tables.ingest import MEASUREMENTS, QUARANTINE
from fadecast.schemas.tables.sources import REPORTED_CYCLES, STEPS

# Up to this size a file is read whole. Below the other, reading it again costs less than a bookmark does.
WHOLE_BYTES, BOOKMARK_BYTES = 48 * limits.MIB, 128 << 10
LONGEST_RAW_TEXT = 2_000


class Outputs(ExitStack):
    """What one task writes. After the `with` block, `.files` lists it."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self.store = store
        self.shared = self.enter_context(Output(store))
        # Stored apart, they are replaced on the next night without rewriting all the other steps.
        self.open_steps = self.enter_context(Output(store))
        self._kept = [self.shared, self.open_steps]

    @contextmanager
    def all_or_nothing(self) -> Iterator[Output]:
        """Files of their own for rows that are written before their file is known to be sound."""
        with Output(self.store) as output:
            yield output
        self._kept.append(output)

    @property
    def files(self) -> DataFiles:
        tables = {table for output in self._kept for table in output.files}
        return {table: [file for output in self._kept for file in output.files[table]] for table in tables}


class FileStager:
    def __init__(self, job: FileJob, row: Row, reader: FileReader, outputs: Outputs) -> None:
        self._job, self._row, self._reader, self._outputs = job, row, reader, outputs

    @property
    def row(self) -> Row:
        """The file's row of `files`. It depends on `cells.csv` only if reading has asked for a nominal capacity."""
        stamp = self._job.stamp if self._reader.used_nominals else self._job.stamp._replace(nominals="")
        return self._row | {"context_hash": str(stamp)}

    def stage(self, stream: IO[bytes], size: int, hashes: Mapping[int, str]) -> Outcome:
        """Raises RefusalError for a file that cannot be trusted, and then stages nothing."""
        bookmark = self._job.bookmark
        if bookmark and hashes[bookmark.size] == bookmark.content_hash:
            with suppress(MismatchError, RefusalError):
                return self._resume(stream, size)
        stream.seek(0)
        is_packed = stream.read(len(GZIP_MARK)) == GZIP_MARK
        stream.seek(0)
        if not is_packed:
            return self._from_start(stream, size, may_grow=size >= BOOKMARK_BYTES)
        try:
            with gzip.GzipFile(fileobj=stream) as unpacked:
                return self._from_start(cast(IO[bytes], unpacked), unpacked_size(unpacked), may_grow=False)
        except GZIP_ERRORS:
            raise RefusalError(DAMAGED_GZIP) from None

    def _from_start(self, stream: IO[bytes], size: int, may_grow: bool) -> Outcome:
        if size <= WHOLE_BYTES:
            content = stream.read(size)
            if size < 2 * MOST_REJECTED_ROWS or count_lines(content) <= MOST_REJECTED_ROWS:
                return self._whole(content, may_grow)
            stream.seek(0)
        with suppress(MismatchError):
            return self._in_pieces(stream, size, may_grow)
        stream.seek(0)
        return self._whole(stream.read(size), may_grow=False)

    def _whole(self, content: bytes, may_grow: bool) -> Outcome:
        read = self._reader.read(content)
        sources = self._sources(read)
        earlier = self._earlier([(s, part.summary) for s, part in zip(sources, read.parts, strict=True)])
        output = self._outputs.shared
        if may_grow and can_be_continued(content, read):
            log, piece = GrowingLog.begin(content, read, sources[0])
            self._write(piece, log, output)
            return self._finish(log, len(content), earlier)
        for part, source in zip(read.parts, sources, strict=True):
            output.add(MEASUREMENTS, part.samples, source)
            output.add(STEPS if source.is_log else REPORTED_CYCLES, part.summary, source)
        output.add_arrow(QUARANTINE, quarantine_rows(self.row, read.rejected))
        return self._outcome(read.format, sources, read.findings, earlier)

    def _in_pieces(self, stream: IO[bytes], size: int, may_grow: bool) -> Outcome:
        pieces = pieces_of(stream, size)
        text = next(pieces)
        if not is_text(text) or b"\0" in text[:4096] or not text.endswith(b"\n"):
            raise MismatchError
        try:
            read = self._reader.read(text)
        except RefusalError as refusal:
            raise type(refusal)(f"Judged by its first {count_lines(text):,} lines: {refusal}") from None
        if not can_be_continued(text, read):
            raise MismatchError
        log, piece = GrowingLog.begin(text, read, self._sources(read)[0])
        first_steps = piece.steps
        del text, read
        with self._outputs.all_or_nothing() as output:
            self._write(piece, log, output)
            for text in pieces:
                self._write(log.add(text, self._reader, strict=False), log, output)
            _require_mostly_sound(log)
            earlier = self._earlier([(log.source, first_steps)])
        return self._finish(log, size if may_grow else None, earlier)

    def _resume(self, stream: IO[bytes], size: int) -> Outcome:
        (stored,), bookmark = self._job.stored, self._job.bookmark
        assert bookmark
        self._reader.used_nominals = bool(Stamp.of({"context_hash": bookmark.context_hash}).nominals)
        log = GrowingLog.resume(stream, replace(stored, read_id=read_id_of(self.row)), bookmark)
        new_bytes = size - bookmark.next_offset
        is_small = new_bytes < 2 * MOST_REJECTED_ROWS
        texts = [stream.read(new_bytes)] if is_small else pieces_of(stream, new_bytes)
        had_quarantine = bool(bookmark.quarantined)
        with nullcontext(self._outputs.shared) if is_small else self._outputs.all_or_nothing() as output:
            for text in texts:
                piece = log.add(text, self._reader, strict=True)
                _require_mostly_sound(log)
                self._write(piece, log, output)
        if had_quarantine:
            self._carry_quarantine(stored.read_id, log.source.read_id)
        return self._finish(log, size, [])

    def _carry_quarantine(self, old_id: int, new_id: int) -> None:
        is_lasting = (pc.field("read_id") == old_id) & (pc.field("rules") != CUT_OFF)
        place = QUARANTINE.schema.get_field_index("read_id")
        for rows in self._outputs.store.reader(QUARANTINE).parts(where=is_lasting):
            ids = pa.array(np.full(rows.num_rows, new_id))
            self._outputs.shared.add_arrow(QUARANTINE, rows.set_column(place, QUARANTINE.schema.field(place), ids))

    def _sources(self, read: FileContent) -> list[Source]:
        sources = [part.as_source(self.row["path"], read_id_of(self.row)) for part in read.parts]
        # A log that has grown keeps its first id, which the first version would get again if it came back.
        taken = {source.origin_id for source in self._job.stored}
        return [source.with_id(source.source_id ^ 1) if source.source_id in taken else source for source in sources]

    def _earlier(self, new: Sequence[Summary]) -> list[Summary]:
        return earlier_rows(self._job.stored, new, self._outputs.store, self._is_same_file)

    @property
    def _is_same_file(self) -> bool:
        return bool(self._row["content_hash"] == self._job.loaded_hash)

    def _write(self, piece: Piece, log: GrowingLog, output: Output) -> None:
        output.add(MEASUREMENTS, piece.samples, log.source)
        output.add(STEPS, piece.steps, log.source)
        output.add_arrow(QUARANTINE, quarantine_rows(self.row, piece.rejected))

    def _finish(self, log: GrowingLog, size: int | None, earlier: list[Summary]) -> Outcome:
        """Stages the log's open end. With the `size` that was read, the log gets its bookmark."""
        row, source = self.row, log.source
        read_ids = np.full(length(log.open_steps), source.read_id)
        self._outputs.open_steps.add(STEPS, log.open_steps | {"read_id": read_ids}, source)
        self._outputs.shared.add_arrow(QUARANTINE, quarantine_rows(row, log.cut_line))
        if size is not None:
            version = {"size": size, "content_hash": row["content_hash"], "context_hash": row["context_hash"]}
            source = replace(source, bookmark=replace(log.bookmark, **version).to_json())
        return self._outcome(log.format, [source], log.findings, earlier)

    def _outcome(
        self, file_format: str, sources: list[Source], findings: list[Finding], earlier: list[Summary]
    ) -> Outcome:
        for source, rows in earlier:
            self._outputs.shared.add(REPORTED_CYCLES, rows, source)
        sources = [*sources, *(source for source, _ in earlier)]
        findings = findings + version_findings(() if self._is_same_file else self._job.stored, sources)
        only_cell = sources[0].cell_id if len({source.cell_id for source in sources}) == 1 else None
        placed = [replace(finding, path=self._row["path"], cell_id=only_cell) for finding in findings]
        return Outcome(self.row | {"format": file_format}, sources, placed)


def quarantine_rows(row: Row, rejected: Sequence[Rejected]) -> pa.Table:
    if not rejected:
        return pa.table({})
    return QUARANTINE.from_columns(
        {
            "path": [row["path"]] * len(rejected),
            "line": [bad.line for bad in rejected],
            "raw_text": [bad.raw_text[:LONGEST_RAW_TEXT] for bad in rejected],
            "rules": [bad.rules for bad in rejected],
            "read_id": np.full(len(rejected), read_id_of(row)),
        }
    )


def _require_mostly_sound(log: GrowingLog) -> None:
    rejected, rows = log.source.rows_quarantined, log.source.rows + log.source.rows_repeated
    if rejected > MOST_REJECTED_SHARE * (rejected + rows):
        rule, (line, _) = max(log.bookmark.quarantined.items(), key=lambda item: item[1][1])
        raise RefusalError(
            f"{rejected:,} of its {rejected + rows:,} rows break a rule, mostly {rule}, as line {line} does. "
            "Correct the file."
        )
