"""Joins the chunks of a text log, so that the result equals a reading of the whole file.

Each chunk is read as a file of its own, made of the header, the last rows of the chunk before, and the new rows. Those
last rows, the *overlap*, must come out as they did, which proves that both were read with the same units, sign and
dates. The overlap holds the *open* steps: the log's last ones, which more rows may still change.
"""

import bisect
import io
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import IO

import numpy as np

from fadecast.jobs.ingest.findings import Finding, RefusalError, RejectedRow, count_rejections, quarantine_findings
from fadecast.jobs.ingest.frames import length
from fadecast.jobs.ingest.parse.sheets.containers import is_text
from fadecast.jobs.ingest.parse.sheets.text import CUT_OFF
from fadecast.jobs.ingest.reading.bookmark import Bookmark
from fadecast.jobs.ingest.reading.chunk import ChunkReading, read_chunk
from fadecast.jobs.ingest.reading.streams import count_lines, offset_of_line
from fadecast.jobs.ingest.repair.ownership import FileContext
from fadecast.jobs.ingest.repair.row_checks import MAX_REJECTED_SHARE
from fadecast.jobs.ingest.repair.steps import summarise_steps
from fadecast.jobs.ingest.source import Source
from fadecast.schemas.arrays import Array, Frame, take
from fadecast.schemas.measurement_columns import CLOCK, CURRENT, NET, TIME, VOLTAGE
from fadecast.schemas.settings.ingest import IngestSettings

# The last steps may still change as rows are added, so they are worked out again.
OPEN_STEPS = 2
# Rows that are read again before those steps, since a row is judged by its neighbours.
LEAD_IN_ROWS = 200
# A step longer than this is cut in two, so that a chunk stays small.
MAX_OVERLAP_ROWS = 200_000
# What tells a rest from a step is a share of the file's peak current and largest step. Within this factor of them,
# the last rows are judged as the whole file would be.
ALIKE_WITHIN = 3
SAME_TIME_S = 1e-5
OPENING_BYTES = 1 << 16


@dataclass(frozen=True)
class ChunkedLog:
    """One log, as far as it has been read."""

    source: Source
    bookmark: Bookmark
    header: bytes
    overlap: bytes
    is_resumed: bool = False
    """Whether an earlier run began it. A chunk must then give what reading the whole file would."""
    open_steps: Frame = field(default_factory=dict)
    cut_off: tuple[RejectedRow, ...] = ()
    """A last line that is not yet whole. The bookmark stays before it."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The findings about all chunks so far."""
        return *self.bookmark.findings, *quarantine_findings(count_rejections(self.cut_off, self.bookmark.quarantined))

    @property
    def repeated_lines(self) -> int:
        """The number of lines, of header and overlap, that are put before the next chunk's new lines."""
        ends_within_a_line = self.overlap[-1:] not in (b"", b"\n")
        return self.header.count(b"\n") + self.overlap.count(b"\n") + ends_within_a_line


@dataclass(frozen=True)
class ChunkProgress:
    """A log after one more chunk, and the rows that the chunk has added to it."""

    log: ChunkedLog
    reading: ChunkReading
    samples: Frame
    closed_steps: Frame
    rejected: tuple[RejectedRow, ...]


def is_line_based(opening: bytes) -> bool:
    """Return whether a file that begins with these bytes is text whose lines can be found without decoding it."""
    opening = opening[:OPENING_BYTES].removesuffix(b"\r")
    return is_text(opening) and b"\0" not in opening and opening.count(b"\r") == opening.count(b"\r\n")


def can_be_continued(text: bytes, reading: ChunkReading) -> bool:
    """Return whether the text is one cell's log, in order, so that new lines can simply be added to it."""
    if len(reading.repaired.parts) != 1 or not is_line_based(text):
        return False
    rows = reading.repaired.parts[0].row_indices
    return rows is not None and bool(np.all(rows[1:] > rows[:-1]))


def begin_log(text: bytes, reading: ChunkReading, source: Source) -> ChunkProgress:
    """Start a log from the reading of its first chunk, for which `can_be_continued` holds."""
    header_lines = reading.first_table.preamble.line_count
    header = b"".join(islice(io.BytesIO(text), header_lines))
    bookmark = Bookmark(
        header_stop=len(header),
        overlap_start=0,
        overlap_stop=0,
        next_offset=len(header),
        next_line=header_lines + 1,
        open_row=None,
        last_row={},
    )
    uncounted = replace(source, rows=0, rows_kept=0, rows_read=0, rows_quarantined=0, rows_repeated=0)
    part = reading.repaired.parts[0]
    empty_log = ChunkedLog(uncounted, bookmark, header, overlap=b"")
    return _add_chunk(empty_log, text, reading, part.samples, part.summary, overlap_rows=0)


def resume_log(stream: IO[bytes], source: Source, bookmark: Bookmark) -> ChunkedLog | None:
    """Return a log in the state that its bookmark records, ready for the file's new lines.

    Return None if the earlier run stopped at a line without a line end, and that line has since grown longer.
    """
    stream.seek(0)
    header = stream.read(bookmark.header_stop)
    stream.seek(bookmark.overlap_start)
    overlap = stream.read(bookmark.overlap_stop - bookmark.overlap_start)
    stream.seek(bookmark.next_offset - 1)
    last_byte, next_byte = stream.read(1), stream.read(1)
    if last_byte != b"\n" and (overlap.endswith(b"\n") or next_byte not in b"\r\n"):
        return None
    return ChunkedLog(source, bookmark, header, overlap, is_resumed=True)


def continue_log(
    log: ChunkedLog, new_lines: bytes, context: FileContext, settings: IngestSettings
) -> ChunkProgress | None:
    """Parse `new_lines` as the log's next chunk, and return the extended log with the rows that were added.

    Return None if the chunk cannot be appended, as when it is of another cell, is out of time order, or reads the
    overlapping rows differently. The caller must then read the file from its start.
    """
    text = log.header + log.overlap + new_lines
    if log.source.day_first is not None:  # The first chunk has decided the order of day and month.
        settings = settings.model_copy(update={"date_order": "day_first" if log.source.day_first else "month_first"})
    try:
        reading = read_chunk(text, context, settings, tolerate_bad_rows=True)
    except RefusalError:
        if log.is_resumed:  # The file as a whole may well be valid.
            return None
        raise
    if not can_be_continued(text, reading) or reading.repaired.parts[0].cell_id != log.source.cell_id:
        return None
    overlap_rows = bisect.bisect(_row_indices(reading), log.repeated_lines, key=lambda row: _line_of(reading, row))
    aligned = _align(log, reading, overlap_rows) if overlap_rows else None
    if aligned is None:
        return None
    samples, steps = aligned
    if log.is_resumed and not _matches_whole_file_reading(log, reading, steps):
        return None
    return _add_chunk(log, text, reading, samples, steps, overlap_rows)


def require_mostly_valid(log: ChunkedLog) -> None:
    """Refuse a log most of whose rows, over all its chunks, break a rule."""
    bad_rows = log.source.rows_quarantined
    all_rows = bad_rows + log.source.rows + log.source.rows_repeated
    if bad_rows > max(1, MAX_REJECTED_SHARE * all_rows):
        rule, (line, _) = max(log.bookmark.quarantined.items(), key=lambda item: item[1][1])
        raise RefusalError(
            f"{bad_rows:,} of its {all_rows:,} rows break a rule, mostly {rule}, as line {line} does. Correct the file."
        )


def _row_indices(reading: ChunkReading) -> Array:
    """Return each sample's index among the rows that were parsed."""
    indices = reading.repaired.parts[0].row_indices
    assert indices is not None
    return indices


def _line_of(reading: ChunkReading, row_index: int) -> int:
    """Return the number, within its chunk, of the line that a parsed row came from."""
    return reading.first_table.find_lines(np.array([row_index]))[0].number


def _values_of(samples: Frame, row: int) -> dict[str, float]:
    """Return one sample as a bookmark stores it."""
    return {name: float(values[row]) for name, values in samples.items()}


def _align(log: ChunkedLog, reading: ChunkReading, overlap_rows: int) -> tuple[Frame, Frame] | None:
    """Shift a chunk's time and net charge so that they continue the log.

    Return all the chunk's samples, and its steps from the first one that was still open. Return None if the first
    `overlap_rows` samples do not come out as they did in the previous chunk.
    """
    part = reading.repaired.parts[0]
    last_row, open_row = log.bookmark.last_row, log.bookmark.open_row
    shifts = {name: last_row[name] - part.samples[name][overlap_rows - 1] for name in (TIME, NET)}
    samples = part.samples | {name: part.samples[name] + shift for name, shift in shifts.items()}
    if not _is_same_sample(last_row, _values_of(samples, overlap_rows - 1), log.is_resumed):
        return None
    if open_row is None:
        is_in_overlap = np.arange(length(samples)) < overlap_rows
        return samples, summarise_steps(samples, share=np.where(is_in_overlap, np.nan, 1.0))
    first_open = min(int(np.searchsorted(samples[TIME], open_row[TIME] - SAME_TIME_S)), overlap_rows - 1)
    if not _is_same_sample(open_row, _values_of(samples, first_open), log.is_resumed):
        return None
    if not length(part.summary):
        return samples, {}
    steps = part.summary | {name: part.summary[name] + shifts[TIME] for name in ("start_s", "end_s")}
    return samples, take(steps, steps["start_s"] >= samples[TIME][first_open])


def _is_same_sample(before: dict[str, float], now: dict[str, float], in_every_column: bool) -> bool:
    """Return whether two readings of one row agree: in time, voltage and current, or in every column."""
    names = sorted(before.keys() | now.keys()) if in_every_column else [TIME, VOLTAGE, CURRENT]
    earlier, later = ([row.get(name, np.inf) for name in names] for row in (before, now))
    return bool(np.allclose(earlier, later, rtol=1e-12, atol=1e-9, equal_nan=True))


def _matches_whole_file_reading(log: ChunkedLog, reading: ChunkReading, steps: Frame) -> bool:
    """Return whether a resumed log's new rows can be trusted to give the same result as reading the whole file.

    This is a heuristic. The steps must resume at the first open one, their currents and charges must be of a similar
    scale to earlier ones, the barcodes must match, the date order must be certain, and no finding may be new or count
    rows.
    """
    bookmark, part = log.bookmark, reading.repaired.parts[0]
    if not bookmark.open_row or not length(steps) or abs(steps["start_s"][0] - bookmark.open_row[TIME]) > SAME_TIME_S:
        return False
    has_like_currents = 1 / ALIKE_WITHIN < part.summary["current_a"].max() / bookmark.peak_current_a < ALIKE_WITHIN
    has_like_charges = part.summary["capacity_ah"].max() < bookmark.largest_step_ah * ALIKE_WITHIN
    # A finding that counts rows cannot be added up, since the overlap would count twice.
    findings = reading.repaired.diagnostics.findings
    has_same_findings = all(finding.rows is None and finding in bookmark.findings for finding in findings)
    is_same_cell = part.barcodes == log.source.barcodes and not log.source.swap_s
    return bool(has_like_currents and has_like_charges and has_same_findings and is_same_cell)


def _add_chunk(
    log: ChunkedLog, text: bytes, reading: ChunkReading, samples: Frame, steps: Frame, overlap_rows: int
) -> ChunkProgress:
    """Add a chunk's samples after the overlap to the log, and move the bookmark past them."""
    diagnostics = reading.repaired.diagnostics
    line_shift = log.bookmark.next_line - log.repeated_lines - 1
    new_rejected = [
        replace(row, line=row.line + line_shift) for row in diagnostics.rejected if row.line > log.repeated_lines
    ]
    cut_off = tuple(row for row in new_rejected if row.rules == CUT_OFF)
    rejected = tuple(row for row in new_rejected if row.rules != CUT_OFF)

    first_to_repeat, first_open = _next_overlap(samples, steps)
    bookmark, overlap = _move_bookmark(log, text, reading, first_to_repeat, stops_before_last_line=bool(cut_off))
    bookmark = replace(
        bookmark,
        open_row=None if first_open is None else _values_of(samples, first_open),
        last_row=_values_of(samples, -1),
        peak_current_a=float(np.max(steps.get("current_a", 0), initial=bookmark.peak_current_a)),
        largest_step_ah=float(np.max(steps.get("capacity_ah", 0), initial=bookmark.largest_step_ah)),
        quarantined=count_rejections(rejected, bookmark.quarantined),
        findings=_merge_findings(bookmark.findings, diagnostics.findings),
    )

    # The overlap's rows were counted with the chunk before, and so was a line that was then cut short.
    rows_in_overlap = overlap_rows + len(diagnostics.rejected) - len(new_rejected)
    earlier_cut_off = log.source.rows_quarantined - log.bookmark.rows_quarantined
    new_samples = take(samples, slice(overlap_rows, None))
    source = replace(
        _extend_source(log.source, samples, reading.repaired.parts[0].barcodes),
        rows=log.source.rows + length(new_samples),
        rows_kept=log.source.rows + length(new_samples),
        rows_read=log.source.rows_parsed + diagnostics.rows_read - rows_in_overlap - earlier_cut_off,
        rows_quarantined=bookmark.rows_quarantined + len(cut_off),
        rows_repeated=log.source.rows_repeated + diagnostics.rows_repeated,
    )
    open_from_s = np.inf if first_open is None else samples[TIME][first_open]
    is_open = steps.get("start_s", np.zeros(0)) >= open_from_s
    log = replace(
        log, source=source, bookmark=bookmark, overlap=overlap, open_steps=take(steps, is_open), cut_off=cut_off
    )
    return ChunkProgress(log, reading, new_samples, take(steps, ~is_open), rejected)


def _next_overlap(samples: Frame, steps: Frame) -> tuple[int, int | None]:
    """Return the indices of two samples: where the next chunk's overlap starts, and where the open steps do.

    The second is None if there are no steps, or the last ones have too many rows to be read again.
    """
    rows = length(samples)
    if length(steps):
        # The open steps are read again, and so is the closed step before them.
        first_rows = np.searchsorted(samples[TIME], steps["start_s"][-(OPEN_STEPS + 1) :])
        first_repeated = int(first_rows[0])
        first_open = int(first_rows[-OPEN_STEPS:][0])
        if rows - first_repeated <= MAX_OVERLAP_ROWS:
            return max(0, first_repeated - LEAD_IN_ROWS), first_open
    return max(0, rows - LEAD_IN_ROWS), None


def _move_bookmark(
    log: ChunkedLog, text: bytes, reading: ChunkReading, first_to_repeat: int, stops_before_last_line: bool
) -> tuple[Bookmark, bytes]:
    """Return the bookmark with its offsets moved to the end of the chunk `text`, and the next overlap's bytes.

    That overlap starts at the sample `first_to_repeat`. With `stops_before_last_line`, the bookmark stays before the
    last line, which is cut short.
    """
    line_count = count_lines(text)
    row_indices = _row_indices(reading)
    header_lines = reading.first_table.preamble.line_count
    each_line_is_a_row = header_lines + row_indices[-1] + 1 == line_count and not reading.repaired.diagnostics.rejected

    def line_of_sample(index: int) -> int:
        """Return the chunk's line number of a sample, without a search if every line is a row."""
        row = int(row_indices[index])
        return header_lines + row + 1 if each_line_is_a_row else _line_of(reading, row)

    first_line = line_of_sample(first_to_repeat)
    last_line = line_of_sample(-1)
    start = offset_of_line(text, line_count, first_line)
    stop = offset_of_line(text, line_count, last_line + 1)
    end = offset_of_line(text, line_count, line_count + 1) if stops_before_last_line else len(text)
    new_lines_start = len(log.header) + len(log.overlap)

    def file_offset(position: int) -> int:
        """Return the offset in the file of the byte at this position in the chunk."""
        if position < new_lines_start:  # In the file, rejected rows may lie between the overlap and the new lines.
            return log.bookmark.overlap_start + position - len(log.header)
        return log.bookmark.next_offset + position - new_lines_start

    new_line_count = line_count - log.repeated_lines
    if text[end - 1 : end] != b"\n":  # The last line has no line end.
        new_line_count += 1
    bookmark = replace(
        log.bookmark,
        overlap_start=file_offset(start),
        overlap_stop=file_offset(stop - 1) + 1,
        next_offset=file_offset(end),
        next_line=log.bookmark.next_line + new_line_count,
    )
    return bookmark, text[start:stop]


def _extend_source(source: Source, samples: Frame, barcodes: str | None) -> Source:
    """Return the source with its end moved to that of these samples, and with any new barcodes."""
    source = replace(source, end_s=float(samples[TIME][-1]))
    if source.start_unix_s and CLOCK in samples:
        source = replace(source, end_unix_s=max(source.start_unix_s, float(samples[CLOCK][-1])))
    if barcodes in (None, source.barcodes):
        return source
    all_barcodes = {*(source.barcodes or "").splitlines(), *(barcodes or "").splitlines()}
    return replace(source, barcodes="\n".join(sorted(all_barcodes)))


def _merge_findings(earlier: tuple[Finding, ...], new: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """Merge the findings of two chunks. Those with the same code and a row count are added up into one."""
    merged = list(earlier)
    counting = {finding.code: index for index, finding in reversed(list(enumerate(earlier))) if finding.rows}
    for finding in new:
        if finding.rows and finding.code in counting:
            first = merged[counting[finding.code]]
            merged[counting[finding.code]] = replace(first, rows=(first.rows or 0) + finding.rows)
        elif finding not in merged:
            merged.append(finding)
    return tuple(merged)
