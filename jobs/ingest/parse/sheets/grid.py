"""Rows of values held in memory: a workbook's sheet, or the records of a nested export."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta

import pyarrow as pa

from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.parse.raw_table import Line
from fadecast.jobs.ingest.parse.sheets.sheet import Body, Header, filled_width
from fadecast.schemas.arrays import Array

# Excel shows a duration of a day or more as a date soon after its day zero.
EXCEL_DAY_ZERO = datetime(1899, 12, 31)  # noqa: DTZ001
FIRST_YEAR_OF_REAL_DATES = 1905


class GridSheet:
    """One sheet of a workbook."""

    def __init__(self, name: str, rows: Sequence[Sequence[object]]) -> None:
        """Wrap a worksheet's name and its rows of values."""
        self.name = name
        self._rows = rows

    def possible_headers(self) -> Iterator[Header]:
        """Yield each of the first rows."""
        for line in range(min(len(self._rows), limits.MAX_LINES_ABOVE_HEADER + 1)):
            yield Header(line, tuple(self.row(line, "")))

    def row(self, line: int, separator: str) -> Sequence[str]:
        """Return the values of a row as text."""
        return [as_text(value) for value in self._rows[line]] if line < len(self._rows) else []

    def body(self, header: Header, is_numeric: Mapping[int, bool], reject_short_rows: bool) -> Body:
        """Return the columns at the keys of `is_numeric`. The values' own types say which hold numbers."""
        return body_from_rows(list(self.rows_below(header)), is_numeric)

    def rows_below(self, header: Header) -> Iterator[tuple[int, Sequence[object]]]:
        """Yield the number and the values of every row below the header that is not blank."""
        numbered = enumerate(self._rows[header.line + 1 :], start=header.line + 2)
        return ((number, values) for number, values in numbered if filled_width(values))


def body_from_rows(rows: Sequence[tuple[int, Sequence[object]]], column_indices: Iterable[int]) -> Body:
    """Return some columns of these numbered rows."""

    def find_lines(indices: Array) -> list[Line]:
        """Return the number of each row, and its values joined by commas."""
        chosen = (rows[index] for index in indices)
        return [Line(number, ",".join(map(as_text, values))) for number, values in chosen]

    columns = {
        index: _as_column([values[index] if index < len(values) else "" for _, values in rows])
        for index in column_indices
    }
    return Body(columns, find_lines)


def as_text(value: object) -> str:
    """Return a workbook's value as text that the parsers in `parse/values` read back unambiguously."""
    if isinstance(value, datetime) and value.year < FIRST_YEAR_OF_REAL_DATES:
        value = value - EXCEL_DAY_ZERO
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(value, date | time):
        return value.isoformat()
    if not isinstance(value, float):
        return str(value)
    if value.is_integer():
        return f"{value:.0f}"
    # With an exponent, the point cannot be taken for a thousands mark.
    return repr(value) if "e" in repr(value) else f"{value!r}e0"


def _as_column(values: list[object]) -> pa.Array:
    """Return the values as floats if all are numbers or empty, and else as text."""
    if all(type(value) in (float, int) or value == "" for value in values):
        return pa.array([None if value == "" else float(value) for value in values], pa.float64())  # type: ignore[arg-type]
    return pa.array(list(map(as_text, values)), pa.string())
