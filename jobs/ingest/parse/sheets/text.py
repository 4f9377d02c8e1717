"""Delimited text. Arrow parses it whenever the rows are regular, and Python takes over where they are not."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.findings import RejectedRow
from fadecast.jobs.ingest.parse.raw_table import Line
from fadecast.jobs.ingest.parse.sheets.encoding import as_plain_utf8
from fadecast.jobs.ingest.parse.sheets.sheet import Body, Header, filled_width
from fadecast.jobs.ingest.parse.values.numbers import detect_decimal_mark
from fadecast.schemas.arrays import Array

SEPARATORS = ("\t", ";", ",", "|")
SPACES = " "
# The rules that a line can break.
CUT_OFF = "line_cut_off"
WRONG_WIDTH = "wrong_number_of_fields"
# How many lines, at the start and at the end, show what an ordinary line of the file is like.
SAMPLE_LINES = 20
MIN_SAMPLE_LINES = 3
TAIL_BYTES = 64 << 10
MAX_LINES_IN_A_VALUE = 20


class TextSheet:
    """A text file, whose separator is not yet known."""

    name = ""

    def __init__(self, content: bytes, encoding: str | None) -> None:
        """Decode a file's bytes from `encoding`, which is None for plain ASCII."""
        self.encoding = encoding
        self._text = as_plain_utf8(content, encoding)
        self._stream = io.BytesIO(self._text)
        self._first_lines: list[bytes] = []

    def possible_headers(self) -> Iterator[Header]:
        """Yield each of the first lines, split at each separator that it holds."""
        for index in range(limits.MAX_LINES_ABOVE_HEADER + 1):
            line = self._line(index)
            if line is None:
                return
            for separator in [mark for mark in SEPARATORS if mark in line] or [SPACES]:
                yield Header(index, tuple(split_line(line, separator)), separator)
            if line.isidentifier():  # A table of one column.
                yield Header(index, (line,), ",")

    def row(self, line: int, separator: str) -> Sequence[str]:
        """Return the fields of one of the first lines."""
        return split_line(self._line(line) or "", separator)

    def body(self, header: Header, is_numeric: Mapping[int, bool], reject_short_rows: bool) -> Body:
        """Parse the columns at the keys of `is_numeric`. A column that is not all plain numbers comes back as text."""
        start = sum(map(len, self._first_lines[: header.line + 1]))
        parser = _BodyParser(self._text, start, header, is_numeric, reject_short_rows)
        return parser.parse_with_arrow() or parser.parse_line_by_line()

    def rows_below(self, header: Header) -> Iterator[tuple[int, Sequence[object]]]:
        """Yield the number and the fields of every line below the header that is not blank."""
        lines = islice(io.BytesIO(self._text), header.line + 1, None)
        for number, line in enumerate(lines, start=header.line + 2):
            fields = split_line(line.decode().rstrip("\r\n"), header.separator)
            if filled_width(fields):
                yield number, fields

    def _line(self, index: int) -> str | None:
        """Return one of the first lines, counted from 0, or None if the text is shorter."""
        self._first_lines += islice(self._stream, max(0, index + 1 - len(self._first_lines)))
        return self._first_lines[index].decode().rstrip("\r\n") if index < len(self._first_lines) else None


def split_line(line: str, separator: str) -> list[str]:
    """Return the fields of one line. Between spaces, a unit in brackets stays with the name before it."""
    if separator == SPACES:
        return re.split(r" +(?![ (\[])", line.strip())
    if '"' not in line:
        return line.split(separator)
    if line.count('"') == 2 and line[0] == line[-1] == '"':  # A spreadsheet took the whole line for one value.
        return line[1:-1].split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return line.split(separator)


class _BodyParser:
    """Parses the text below a header, which begins at the byte `start`."""

    def __init__(
        self, text: bytes, start: int, header: Header, is_numeric: Mapping[int, bool], reject_short_rows: bool
    ) -> None:
        """Find where the body ends, and sample its first lines to learn the usual number of fields."""
        self._text = text
        self._header = header
        self._width = header.width
        self._first_line_number = header.line + 2
        self._is_numeric = is_numeric
        self._reject_short_rows = reject_short_rows
        self._start = start
        self._cut_off = self._find_cut_off_line()
        self._stop = max(start, text.rfind(b"\n") + 1) if self._cut_off else len(text)
        self._skipped_by_arrow: set[str] = set()

        stream = io.BytesIO(text)
        stream.seek(start)
        lines = (line.decode().rstrip("\r\n") for line in stream if line.strip())
        self._sample = [split_line(line, header.separator) for line in islice(lines, SAMPLE_LINES)]
        counts = sorted(map(len, self._sample))
        self._usual_field_count = counts[len(counts) // 2] if counts else len(header.names)
        self._min_field_count = min(self._usual_field_count, self._width) if reject_short_rows else 1

    def parse_with_arrow(self) -> Body | None:
        """Return the body, or None if its rows are too irregular for Arrow."""
        if self._header.separator == SPACES or self._usual_field_count <= max(self._is_numeric):
            return None
        if any(filled_width(fields) > self._width for fields in self._sample):
            return None
        numeric = {index for index, is_numeric in self._is_numeric.items() if is_numeric}
        numbers = [fields[index] for fields in self._sample for index in sorted(numeric) if index < len(fields)]
        decimal_mark = detect_decimal_mark(numbers)
        table = self._read_csv(numeric, decimal_mark) if decimal_mark else None
        if table is None:
            table = self._read_csv(set(), ".")
        if table is None:
            return None
        has_quotes = self._text.find(b'"', self._start) >= 0
        if has_quotes and table.num_rows != len(self._parsed_lines):
            return None  # A quote runs over a line's end.
        columns = {index: table[str(index)].combine_chunks() for index in self._is_numeric}
        return Body(columns, self._find_lines, (*self._rejected_by_arrow(), *self._cut_off))

    def parse_line_by_line(self) -> Body:
        """Return the body as columns of text, whatever its rows are like."""
        columns: dict[int, list[str]] = {index: [] for index in self._is_numeric}
        accepted: list[Line] = []
        rejected: list[RejectedRow] = []
        for line in self._records():
            fields = split_line(line.text, self._header.separator)
            if not filled_width(fields):
                continue
            if not self._has_right_width(fields):
                rejected.append(RejectedRow(line.number, line.text, WRONG_WIDTH))
                limits.require_few_rejected(len(rejected))
                continue
            accepted.append(line)
            for index, values in columns.items():
                values.append(fields[index] if index < len(fields) else "")
        arrays = {index: pa.array(values, pa.string()) for index, values in columns.items()}
        return Body(arrays, lambda rows: [accepted[row] for row in rows], (*rejected, *self._cut_off))

    def _find_cut_off_line(self) -> tuple[RejectedRow, ...]:
        """Return the last line as a rejected row if it is cut short, as in a file that is still being written."""
        if self._text.endswith(b"\n") or len(self._text) <= self._start:
            return ()
        tail = self._text[max(self._start, len(self._text) - TAIL_BYTES) :].decode(errors="ignore").split("\n")
        *earlier, last = (split_line(line.rstrip("\r"), self._header.separator) for line in tail[-SAMPLE_LINES:])
        earlier = [fields for fields in earlier if filled_width(fields)]
        if len(earlier) < MIN_SAMPLE_LINES or not filled_width(last):
            return ()
        lacks_fields = len(last) < min(map(filled_width, earlier))
        index = len(last) - 1
        usual_decimals = min((_decimal_count(fields[index]) for fields in earlier if len(fields) > index), default=0)
        lacks_digits = self._is_numeric.get(index, False) and _decimal_count(last[index]) < usual_decimals
        if lacks_fields or lacks_digits:
            return (RejectedRow(self._text.count(b"\n") + 1, tail[-1], CUT_OFF),)
        return ()

    def _has_right_width(self, fields: Sequence[str]) -> bool:
        """Return whether a line has enough fields, and no value beyond the header's last column."""
        return len(fields) >= self._min_field_count and filled_width(fields) <= self._width

    def _records(self) -> Iterator[Line]:
        """Yield the lines, joined where a quoted value of a hand-made table runs over several."""
        lines = self._text[self._start : self._stop].decode().replace("\r\n", "\n").split("\n")
        index = 0
        while index < len(lines):
            stop = index + 1
            if not self._reject_short_rows and _leaves_quote_open(lines[index], self._header.separator):
                ahead = range(stop, min(len(lines), index + MAX_LINES_IN_A_VALUE))
                stop = next((later + 1 for later in ahead if lines[later].count('"') % 2), stop)
            yield Line(self._first_line_number + index, " ".join(lines[index:stop]))
            index = stop

    def _read_csv(self, numeric: set[int], decimal_mark: str) -> pa.Table | None:
        """Parse the `numeric` columns as floats and the others as text. Return None if Arrow cannot."""
        types = {str(index): pa.float64() if index in numeric else pa.string() for index in self._is_numeric}
        names = [str(index) for index in range(self._usual_field_count)]
        try:
            return arrow_csv.read_csv(
                pa.py_buffer(self._text)[self._start : self._stop],
                arrow_csv.ReadOptions(use_threads=False, block_size=2 * limits.MAX_LINE_BYTES, column_names=names),
                arrow_csv.ParseOptions(delimiter=self._header.separator, invalid_row_handler=self._on_irregular_row),
                arrow_csv.ConvertOptions(
                    check_utf8=False, column_types=types, include_columns=list(types), decimal_point=decimal_mark
                ),
            )
        except pa.ArrowInvalid:
            return None

    def _on_irregular_row(self, row: arrow_csv.InvalidRow) -> str:
        """Tell Arrow to skip a row that is to be rejected, and to give up at one that only Python can keep."""
        fields = split_line(row.text, self._header.separator)
        if filled_width(fields) and self._has_right_width(fields):
            return "error"
        self._skipped_by_arrow.add(row.text)
        return "skip"

    @cached_property
    def _line_offsets(self) -> tuple[Array, Array]:
        """The byte offsets at which each line of the body starts and ends, without its line ending."""
        text = np.frombuffer(self._text, np.uint8)
        stops = np.append(np.flatnonzero(text[self._start : self._stop] == ord("\n")) + self._start, self._stop)
        starts = np.append(self._start, stops[:-1] + 1)
        ends_in_carriage_return = (stops > starts) & (text[stops - 1] == ord("\r"))
        return starts, stops - ends_in_carriage_return

    @cached_property
    def _is_skipped(self) -> Array:
        """For each line of the body, whether Arrow has skipped it."""
        starts, stops = self._line_offsets
        is_skipped = np.zeros(len(starts), bool)
        lengths = [len(text.encode()) for text in self._skipped_by_arrow]
        for index in np.flatnonzero(np.isin(stops - starts, lengths)):
            is_skipped[index] = self._text[starts[index] : stops[index]].decode() in self._skipped_by_arrow
        return is_skipped

    @cached_property
    def _parsed_lines(self) -> Array:
        """For each row that Arrow has returned, the index of its line in the body."""
        starts, stops = self._line_offsets
        return np.flatnonzero((stops > starts) & ~self._is_skipped)

    def _lines_at(self, indices: Array) -> list[Line]:
        """Return the lines with these indices in the body."""
        starts, stops = self._line_offsets
        return [
            Line(self._first_line_number + int(index), self._text[starts[index] : stops[index]].decode())
            for index in indices
        ]

    def _find_lines(self, rows: Array) -> list[Line]:
        """Return the lines from which Arrow made these rows."""
        return self._lines_at(self._parsed_lines[rows]) if len(rows) else []

    def _rejected_by_arrow(self) -> list[RejectedRow]:
        """Return the lines that Arrow has skipped, but for the blank ones."""
        if not self._skipped_by_arrow:
            return []
        skipped = np.flatnonzero(self._is_skipped)
        limits.require_few_rejected(len(skipped))
        return [
            RejectedRow(line.number, line.text, WRONG_WIDTH)
            for line in self._lines_at(skipped)
            if filled_width(split_line(line.text, self._header.separator))
        ]


def _leaves_quote_open(line: str, separator: str) -> bool:
    """Return whether the line's last field opens with a quote that the line does not close."""
    if line.count('"') % 2 == 0:
        return False
    before_quote = line[: line.rindex('"')].rstrip(" ")
    return before_quote[-1:] in ("", separator)


def _decimal_count(value: str) -> int:
    """Return how many characters follow a number's decimal mark: -1 if it has no mark, and -2 if it is empty."""
    if not value.strip():
        return -2
    fraction = re.search(r"[.,](.*)", value.strip())
    return len(fraction[1]) if fraction else -1
