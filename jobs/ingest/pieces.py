"""Reads a text log piece by piece: a large one in bounded memory, and a grown one from where it was left.

Each piece is read as a file of its own, made of the header, the last rows of the piece before, and the new rows.
"""

import bisect
import io
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO, Any, Self

import numpy as np

from fadecast.jobs.ingest.bookmark import Bookmark, Lines, overlap_rows, row_values
from fadecast.jobs.ingest.file import FileContent, FileReader, Part, quarantine_findings, tally
from fadecast.jobs.ingest.mending.steps import summarise
from fadecast.jobs.ingest.readers.containers import is_text
from fadecast.jobs.ingest.readers.text import CUT_OFF
from fadecast.schemas.frames import Frame, length, take
from fadecast.schemas.logs import CLOCK, CURRENT, NET, TIME, VOLTAGE, Finding, Rejected, Source

# What tells a rest from a step is a share of the file's peak current and largest step. Within this factor of them,
# the last rows are judged as the whole file would be.
ALIKE_WITHIN = 3
SAMPLE_BYTES = 1 << 16


class MismatchError(Exception):
    """A piece does not continue the rows before it as expected, so the file must be read another way."""


@dataclass(frozen=True)
class Piece:
    """The rows that one piece adds to the lake."""

    samples: Frame
    steps: Frame
    rejected: list[Rejected]


def can_be_continued(text: bytes, read: FileContent) -> bool:
    """Whether the text is one cell's log, in order, whose lines can be found without decoding it."""
    opening = text[:SAMPLE_BYTES].removesuffix(b"\r")
    if not is_text(opening) or b"\0" in opening or opening.count(b"\r") != opening.count(b"\r\n"):
        return False
    if len(read.parts) != 1 or not read.parts[0].is_whole_log:
        return False
    rows = read.parts[0].reading.columns["row"]
    return bool(np.all(rows[1:] > rows[:-1]))


class GrowingLog:
    """One log, as far as it has been read."""

    def __init__(self, source: Source, bookmark: Bookmark, header: bytes, overlap: bytes) -> None:
        self.source, self.bookmark, self._header, self._overlap = source, bookmark, header, overlap
        self.format = ""
        self.open_steps: Frame = {}
        self.cut_line: list[Rejected] = []

    @classmethod
    def begin(cls, text: bytes, read: FileContent, source: Source) -> tuple[Self, Piece]:
        """Starts from `read`, the reading of the file's first piece."""
        header = b"".join(islice(io.BytesIO(text), read.readings[0].header_lines))
        bookmark = Bookmark(len(header), 0, 0, len(header), read.readings[0].header_lines + 1, None, {})
        uncounted = replace(source, rows=0, rows_kept=0, rows_read=0, rows_quarantined=0, rows_repeated=0)
        log = cls(uncounted, bookmark, header, b"")
        part = read.parts[0]
        return log, log._advance(text, read, part.samples, part.summary, 0)

    @classmethod
    def resume(cls, stream: IO[bytes], source: Source, bookmark: Bookmark) -> Self:
        """Leaves `stream` at the first new byte."""
        stream.seek(0)
        header = stream.read(bookmark.header_stop)
        stream.seek(bookmark.overlap_start)
        overlap = stream.read(bookmark.overlap_stop - bookmark.overlap_start)
        stream.seek(bookmark.next_offset - 1)
        last_byte, next_byte = stream.read(1), stream.read(1)
        if last_byte != b"\n" and (overlap.endswith(b"\n") or next_byte not in b"\r\n"):
            raise MismatchError  # The last line read was not yet whole.
        stream.seek(bookmark.next_offset)
        return cls(source, bookmark, header, overlap)

    @property
    def findings(self) -> list[Finding]:
        stored: list[Any] = self.bookmark.findings
        rejected = tally(self.cut_line, self.bookmark.quarantined)
        return [*(Finding(**finding) for finding in stored), *quarantine_findings(rejected)]

    def add(self, new_rows: bytes, reader: FileReader, strict: bool) -> Piece:
        """Reads further lines. With `strict`, what a whole reading might judge otherwise is a mismatch."""
        text = self._header + self._overlap + new_rows
        read = reader.read_further(text, self.source.day_first)
        if not can_be_continued(text, read) or read.parts[0].cell_id != self.source.cell_id:
            raise MismatchError
        part = read.parts[0]
        old = self._rows_read_before(part)
        samples, steps = self._aligned(part, old, strict)
        if strict:
            self._require_same_judgement(read, steps)
        return self._advance(text, read, samples, steps, old)

    @property
    def _lines_read_before(self) -> int:
        return self._header.count(b"\n") + self._overlap.count(b"\n") + (self._overlap[-1:] not in (b"", b"\n"))

    def _rows_read_before(self, part: Part) -> int:
        reading, lines = part.reading, self._lines_read_before
        rows = reading.columns["row"]
        count = bisect.bisect(rows, lines, key=lambda row: reading.locate(np.array([row]))[0][0])
        if not count:
            raise MismatchError
        return count

    def _aligned(self, part: Part, old: int, strict: bool) -> tuple[Frame, Frame]:
        """Returns the samples with their time and net charge carried on, and the steps that are open or new."""
        last_row, open_row = self.bookmark.last_row, self.bookmark.open_row
        shifts = {name: last_row[name] - part.samples[name][old - 1] for name in (TIME, NET)}
        samples = part.samples | {name: part.samples[name] + shift for name, shift in shifts.items()}
        _require_same(last_row, row_values(samples, old - 1), strict)
        if open_row is None:
            share = np.where(np.arange(length(samples)) < old, np.nan, 1.0)
            return samples, summarise(samples, share)
        first = int(np.searchsorted(samples[TIME], open_row[TIME] - 1e-5))
        _require_same(open_row, row_values(samples, min(first, old - 1)), strict)
        if not length(steps := part.summary):
            return samples, steps
        steps = steps | {name: steps[name] + shifts[TIME] for name in ("start_s", "end_s")}
        return samples, take(steps, steps["start_s"] >= samples[TIME][first])

    def _require_same_judgement(self, read: FileContent, steps: Frame) -> None:
        bookmark, all_steps = self.bookmark, read.parts[0].summary
        if not bookmark.open_row or not length(steps) or abs(steps["start_s"][0] - bookmark.open_row[TIME]) > 1e-5:
            raise MismatchError
        peak_a, largest_ah = all_steps["current_a"].max(), all_steps["capacity_ah"].max()
        same_currents = bookmark.peak_current_a / ALIKE_WITHIN < peak_a < bookmark.peak_current_a * ALIKE_WITHIN
        same_charges = largest_ah < bookmark.largest_step_ah * ALIKE_WITHIN
        # A finding that counts rows cannot be added up, since the overlap would count twice.
        same_findings = all(f.rows is None and vars(f) in bookmark.findings for f in read.readings[0].findings)
        same_cell = read.parts[0].details["barcodes"] == self.source.barcodes and not self.source.swap_s
        if not (same_currents and same_charges and same_findings and same_cell):
            raise MismatchError

    def _advance(self, text: bytes, read: FileContent, samples: Frame, steps: Frame, old: int) -> Piece:
        """Takes in the samples from `old` on, and moves the bookmark past them."""
        bookmark, part, lines_before = self.bookmark, read.parts[0], self._lines_read_before
        line_shift = bookmark.next_line - lines_before - 1
        rejected = [replace(row, line=row.line + line_shift) for row in read.rejected if row.line > lines_before]
        # The overlap's rows were counted with the piece before, and so was a line that was then cut short.
        rows_in_overlap = old + len(read.rejected) - len(rejected)
        earlier_cut_lines = self.source.rows_quarantined - sum(count for _, count in bookmark.quarantined.values())
        new_rows_read = read.readings[0].rows_read - rows_in_overlap - earlier_cut_lines
        self.cut_line = [row for row in rejected if row.rules == CUT_OFF]
        rejected = [row for row in rejected if row.rules != CUT_OFF]
        bookmark.quarantined = tally(rejected, bookmark.quarantined)
        bookmark.findings = _merged(bookmark.findings, read.readings[0].findings)
        if length(steps):
            bookmark.peak_current_a = max(bookmark.peak_current_a, float(steps["current_a"].max()))
            bookmark.largest_step_ah = max(bookmark.largest_step_ah, float(steps["capacity_ah"].max()))
        first_again, first_open = overlap_rows(samples, steps)
        self._move_bookmark(text, part, first_again, line_shift)
        bookmark.open_row = None if first_open is None else row_values(samples, first_open)
        bookmark.last_row = row_values(samples, -1)
        is_open = steps["start_s"] >= (np.inf if first_open is None else samples[TIME][first_open]) if steps else None
        self.open_steps = {} if is_open is None else take(steps, is_open)
        self._count(read, samples, old, new_rows_read)
        return Piece(take(samples, slice(old, None)), {} if is_open is None else take(steps, ~is_open), rejected)

    def _move_bookmark(self, text: bytes, part: Part, first_again: int, line_shift: int) -> None:
        bookmark, lines = self.bookmark, Lines(text)
        new_start = len(self._header) + len(self._overlap)
        start = lines.offset_of(lines.of_sample(part.reading, first_again))
        stop = lines.offset_of(lines.of_sample(part.reading, -1) + 1)
        end = lines.offset_of(lines.ended + 1) if self.cut_line else len(text)
        # The overlap and the new rows follow each other in `text`, but in the file bad rows may lie between them.
        shifts = {False: bookmark.overlap_start - len(self._header), True: bookmark.next_offset - new_start}
        bookmark.overlap_start = start + shifts[start >= new_start]
        bookmark.overlap_stop = stop + shifts[stop > new_start]
        bookmark.next_offset = end + shifts[True]
        bookmark.next_line = lines.ended + 1 + line_shift + (text[end - 1 : end] != b"\n")
        self._overlap = text[start:stop]

    def _count(self, read: FileContent, samples: Frame, old: int, new_rows_read: int) -> None:
        source, rows = self.source, self.source.rows + length(samples) - old
        barcodes = sorted({*(source.barcodes or "").split(), *(read.parts[0].details["barcodes"] or "").split()})
        end_unix_s = max(source.start_unix_s or 0, float(samples[CLOCK][-1])) if CLOCK in samples else None
        self.format = read.format
        self.source = replace(
            source,
            rows=rows,
            rows_kept=rows,
            rows_read=source.rows_parsed + new_rows_read,
            rows_quarantined=sum(count for _, count in self.bookmark.quarantined.values()) + len(self.cut_line),
            rows_repeated=source.rows_repeated + read.readings[0].rows_repeated,
            end_s=float(samples[TIME][-1]),
            end_unix_s=end_unix_s if source.start_unix_s else None,
            barcodes=source.barcodes if not old else "\n".join(barcodes) or None,
        )


def _require_same(before: dict[str, float], now: dict[str, float], strict: bool) -> None:
    """The same values prove that both pieces were read with the same units, sign and dates."""
    names = sorted(before.keys() | now.keys()) if strict else [TIME, VOLTAGE, CURRENT]
    ours, theirs = ([row.get(name, np.inf) for name in names] for row in (before, now))
    if not np.allclose(ours, theirs, rtol=1e-12, atol=1e-9, equal_nan=True):
        raise MismatchError


def _merged(stored: list[dict[str, Any]], new: list[Finding]) -> list[dict[str, Any]]:
    """Keeps the first finding of each kind that counts rows, with the rows of all."""
    merged = list(stored)
    for finding in new:
        same_kind = next((known for known in stored if known["code"] == finding.code and known["rows"]), None)
        if same_kind and finding.rows:
            same_kind["rows"] += finding.rows
        elif vars(finding) not in merged:
            merged.append(dict(vars(finding)))
    return merged
