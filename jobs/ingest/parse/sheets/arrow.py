"""A table that already has names and types: a DataFrame, a Parquet file, or what a library reads from a binary file."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from fadecast.jobs.ingest.parse.headers.layout import time_unit_in
from fadecast.jobs.ingest.parse.raw_table import Line
from fadecast.jobs.ingest.parse.sheets.sheet import Body, Header
from fadecast.jobs.ingest.parse.values.dates import TICKS_PER_SECOND
from fadecast.schemas.arrays import Array
from fadecast.schemas.units import DAY_S, HOUR_S


class ArrowSheet:
    """An Arrow table as a sheet whose only possible header is its column names."""

    name = ""

    def __init__(self, table: pa.Table) -> None:
        """Wrap a table, converting its duration columns to numbers."""
        self._table = _with_durations_as_numbers(table)

    def possible_headers(self) -> Iterator[Header]:
        """Yield the column names."""
        yield Header(0, tuple(self._table.column_names))

    def row(self, line: int, separator: str) -> Sequence[str]:
        """Return the values of a row as text. The first row is line 1."""
        if not 0 < line <= len(self._table):
            return []
        values = (_to_plain_array(column)[0].as_py() for column in self._table.slice(line - 1, 1).columns)
        return ["" if value is None else str(value) for value in values]

    def body(self, header: Header, is_numeric: Mapping[int, bool], reject_short_rows: bool) -> Body:
        """Return the columns at the keys of `is_numeric`, with the types that they have."""
        return Body({index: _to_plain_array(self._table.column(index)) for index in is_numeric}, self._find_lines)

    def rows_below(self, header: Header) -> Iterator[tuple[int, Sequence[object]]]:
        """Yield nothing: only nested exports and indexes are read row by row, and those are text or workbooks."""
        return iter(())

    def _find_lines(self, rows: Array) -> list[Line]:
        """Return the number of each row, counted from 1, and its values joined by commas."""
        if not len(rows):
            return []
        values = zip(*(_to_plain_array(column).to_pylist() for column in self._table.take(rows).columns), strict=True)
        return [Line(int(row) + 1, ",".join(map(str, fields))) for row, fields in zip(rows, values, strict=True)]


def _to_plain_array(column: pa.ChunkedArray) -> pa.Array:
    """Return the column as one array of numbers, timestamps or ordinary strings. Any other type becomes null."""
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(values.type):
        return _to_plain_array(pa.chunked_array([values.dictionary])).take(values.indices)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type) or pa.types.is_timestamp(values.type):
        return values
    try:
        return values.cast(pa.string())
    except pa.ArrowException:
        return pa.nulls(len(values), pa.string())


def _with_durations_as_numbers(table: pa.Table) -> pa.Table:
    """Return the table with each duration column in the unit that its name gives. A name without one gains one."""
    for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if not pa.types.is_duration(column.type):
            continue
        seconds = column.cast(pa.int64()).to_numpy() / TICKS_PER_SECOND[column.type.unit]
        if unit := time_unit_in(name):
            name_with_unit, unit_s = name, unit.factor
        elif _are_hours_apart(seconds):
            name_with_unit, unit_s = f"{name} (days)", DAY_S
        else:
            name_with_unit, unit_s = f"{name} (s)", 1
        table = table.set_column(index, name_with_unit, pa.array(seconds / unit_s, from_pandas=True))
    return table


def _are_hours_apart(seconds: Array) -> bool:
    """Return whether most different times lie more than an hour apart, as check-ups do and a log's samples do not."""
    intervals = np.diff(np.unique(seconds[np.isfinite(seconds)]))
    return bool(2 * np.count_nonzero(intervals > HOUR_S) > len(intervals))
