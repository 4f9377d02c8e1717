"""Delimited text. Arrow parses it whenever the rows are regular; Python takes over where they are not."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from fadecast.jobs.ingest.readers import limits
from fadecast.jobs.ingest.readers.encoding import plain_text
from fadecast.jobs.ingest.readers.numbers import decimal_mark_in
from fadecast.jobs.ingest.readers.sheet import Body, Header, filled_width
from fadecast.schemas.frames import Array
from fadecast.schemas.logs import Rejected, require_few_rejected

SEPARATORS = ("\t", ";", ",", "|")
SPACES = " "
CUT_OFF = "line_cut_off"
SAMPLE_LINES = 20
LINES_IN_A_VALUE = 20


class TextSheet:
    name = ""

    def __init__(self, content: bytes, encoding: str | None) -> None:
        self.encoding = encoding
        self._text = plain_text(content, encoding)
        self._stream = io.BytesIO(self._text)
        self._head: list[bytes] = []

    def candidates(self) -> Iterator[Header]:
        for number in range(limits.LINES_ABOVE_HEADER + 1):
            line = self._line(number)
            if line is None:
                return
            for separator in [mark for mark in SEPARATORS if mark in line] or [SPACES]:
                yield Header(number, tuple(split(line, separator)), separator)
            if line.isidentifier():
                yield Header(number, (line,), ",")

    def row(self, line: int, separator: str) -> Sequence[str]:
        return split(self._line(line) or "", separator)

    def body(self, header: Header, is_number: Mapping[int, bool], whole_rows: bool) -> Body:
        start = sum(map(len, self._head[: header.line + 1]))
        rows = _Rows(self._text, start, header, whole_rows)
        rows.hold_back_cut_line(is_number)
        return rows.parse_regular(is_number) or rows.parse_ragged(list(is_number))

    def rows_below(self, header: Header) -> Iterator[tuple[int, Sequence[object]]]:
        for number, line in enumerate(islice(io.BytesIO(self._text), header.line + 1, None), header.line + 2):
            if filled_width(cells := split(line.decode().rstrip("\r\n"), header.separator)):
                yield number, cells

    def _line(self, number: int) -> str | None:
        self._head += islice(self._stream, max(0, number + 1 - len(self._head)))
        return self._head[number].decode().rstrip("\r\n") if number < len(self._head) else None


def split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return re.split(r" +(?![ (\[])", line.strip())
    if '"' not in line:
        return line.split(separator)
    if _is_wrapped(line):
        return line[1:-1].split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return line.split(separator)


def _is_wrapped(line: str) -> bool:
    """Whether the whole line is in quotes, as a spreadsheet saves it that took each line for one cell."""
    return line.count('"') == 2 and line[0] == line[-1] == '"'


class _Rows:
    """The text below a header."""

    def __init__(self, text: bytes, start: int, header: Header, whole_rows: bool) -> None:
        self._text, self._start, self._stop = text, start, len(text)
        self._header, self._width, self._rejected = header, header.width, list[Rejected]()
        self._skipped: set[str] = set()
        stream = io.BytesIO(text)
        stream.seek(start)
        lines = (line.decode().rstrip("\r\n") for line in stream if line.strip())
        self._sample = [split(line, header.separator) for line in islice(lines, SAMPLE_LINES)]
        counts = sorted(map(len, self._sample))
        self._usual_count = counts[len(counts) // 2] if counts else len(header.cells)
        self._least_count = min(self._usual_count, header.width) if whole_rows else 1
        self._whole_rows = whole_rows

    def hold_back_cut_line(self, is_number: Mapping[int, bool]) -> None:
        """Rejects a last line that is cut short, as it may be in a file that is still being written."""
        if self._text.endswith(b"\n") or self._stop <= self._start:
            return
        tail = self._text[max(self._start, self._stop - 64 * 1024) :].decode(errors="ignore").split("\n")
        *earlier, last = (split(line.rstrip("\r"), self._header.separator) for line in tail[-SAMPLE_LINES:])
        place = len(last) - 1
        earlier = [cells for cells in earlier if filled_width(cells)]
        if len(earlier) < 3 or not filled_width(last):
            return
        decimals = [_decimals(cells[place]) for cells in earlier if len(cells) > place]
        stops_short = len(last) < min(map(filled_width, earlier))
        if stops_short or (is_number.get(place) and _decimals(last[place]) < min(decimals, default=0)):
            self._stop = max(self._start, self._text.rfind(b"\n") + 1)
            self._rejected.append(Rejected(self._text.count(b"\n") + 1, tail[-1], CUT_OFF))

    def parse_regular(self, is_number: Mapping[int, bool]) -> Body | None:
        if self._header.separator == SPACES or self._usual_count <= max(is_number):
            return None
        if any(filled_width(cells) > self._width for cells in self._sample):
            return None
        numeric = [place for place in is_number if is_number[place]]
        mark = decimal_mark_in([cells[place] for cells in self._sample for place in numeric if place < len(cells)])
        for as_numbers in (True, False):
            kinds = {p: pa.float64() if as_numbers and mark and is_number[p] else pa.string() for p in is_number}
            try:
                table = self._read_csv(kinds, mark or ".")
            except pa.ArrowInvalid:
                continue
            if self._text.find(b'"', self._start) >= 0 and table.num_rows != len(self._line_spans[0]):
                return None  # A quote runs over a line's end.
            columns = {place: table[str(place)].combine_chunks() for place in is_number}
            return Body(columns, self._locate, self._skipped_lines() + self._rejected)
        return None

    def parse_ragged(self, places: list[int]) -> Body:
        columns: dict[int, list[str]] = {place: [] for place in places}
        found: list[tuple[int, str]] = []
        rejected = []
        for number, line in self._records():
            cells = split(line, self._header.separator)
            if not filled_width(cells):
                continue
            if not self._fits(cells):
                rejected.append(Rejected(number, line, "wrong_number_of_fields"))
                require_few_rejected(len(rejected))
                continue
            found.append((number, line))
            for place, values in columns.items():
                values.append(cells[place] if place < len(cells) else "")
        arrays = {place: pa.array(values, pa.string()) for place, values in columns.items()}
        return Body(arrays, lambda rows: [found[row] for row in rows], rejected + self._rejected)

    def _fits(self, cells: Sequence[str]) -> bool:
        return len(cells) >= self._least_count and filled_width(cells) <= self._width

    def _records(self) -> Iterator[tuple[int, str]]:
        """Lines, joined where a quoted value of a hand-made table runs over several."""
        lines = self._text[self._start : self._stop].decode().replace("\r\n", "\n").split("\n")
        place = 0
        while place < len(lines):
            stop = place + 1
            if not self._whole_rows and lines[place].count('"') % 2 and _opens_quote(lines[place], self._header):
                ahead = range(stop, min(len(lines), place + LINES_IN_A_VALUE))
                stop = next((later + 1 for later in ahead if lines[later].count('"') % 2), stop)
            yield self._header.line + 2 + place, " ".join(lines[place:stop])
            place = stop

    def _read_csv(self, kinds: Mapping[int, pa.DataType], decimal_mark: str) -> pa.Table:
        return arrow_csv.read_csv(
            pa.py_buffer(self._text)[self._start : self._stop],
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=2 * limits.LINE_BYTES,
                column_names=list(map(str, range(self._usual_count))),
            ),
            arrow_csv.ParseOptions(delimiter=self._header.separator, invalid_row_handler=self._on_odd_row),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types={str(place): kind for place, kind in kinds.items()},
                include_columns=list(map(str, kinds)),
                decimal_point=decimal_mark,
            ),
        )

    def _on_odd_row(self, row: arrow_csv.InvalidRow) -> str:
        cells = split(row.text, self._header.separator)
        if filled_width(cells) and self._fits(cells):
            return "error"
        self._skipped.add(row.text)
        return "skip"

    @cached_property
    def _all_lines(self) -> tuple[Array, Array]:
        """Where each line starts and stops. Worked out only if some row is rejected."""
        text = np.frombuffer(self._text, np.uint8)
        stops = np.append(np.flatnonzero(text[self._start : self._stop] == ord("\n")) + self._start, self._stop)
        starts = np.append(self._start, stops[:-1] + 1)
        return starts, stops - ((stops > starts) & (text[stops - 1] == ord("\r")))

    @cached_property
    def _line_spans(self) -> tuple[Array, Array]:
        """The lines that Arrow has made rows of, and those that it has skipped."""
        starts, stops = self._all_lines
        skipped = np.zeros(len(starts), bool)
        for line in np.flatnonzero(np.isin(stops - starts, [len(text.encode()) for text in self._skipped])):
            skipped[line] = self._text[starts[line] : stops[line]].decode() in self._skipped
        return np.flatnonzero((stops > starts) & ~skipped), np.flatnonzero(skipped)

    def _numbered(self, lines: Array) -> list[tuple[int, str]]:
        starts, stops = self._all_lines
        return [(self._header.line + 2 + int(n), self._text[starts[n] : stops[n]].decode()) for n in lines]

    def _locate(self, rows: Array) -> list[tuple[int, str]]:
        return self._numbered(self._line_spans[0][rows]) if len(rows) else []

    def _skipped_lines(self) -> list[Rejected]:
        if not self._skipped:
            return []
        require_few_rejected(len(self._line_spans[1]))
        lines = self._numbered(self._line_spans[1])
        filled = ((number, text) for number, text in lines if filled_width(split(text, self._header.separator)))
        return [Rejected(number, text, "wrong_number_of_fields") for number, text in filled]


def _opens_quote(line: str, header: Header) -> bool:
    return line[: line.rindex('"')].rstrip(" ")[-1:] in ("", header.separator)


def _decimals(value: str) -> int:
    """How far a number is written beyond its point: -1 if it has none, and -2 if it is empty."""
    digits = re.search(r"[.,](.*)", value.strip())
    return len(digits[1]) if digits else -1 if value.strip() else -2
