"""What text files, workbooks and binary files have in common: rows of fields, one of which may be a header."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from fadecast.jobs.ingest.findings import RejectedRow
from fadecast.jobs.ingest.parse.raw_table import LineFinder


@dataclass(frozen=True)
class Header:
    """A row that names a table's columns, or may do so."""

    line: int
    """Counted from 0. If a row of units stands below the names, it is that row's."""
    names: tuple[str, ...]
    separator: str = ""
    """What separates the fields of a text file."""

    @property
    def width(self) -> int:
        """How many columns it names."""
        return filled_width(self.names)


@dataclass(frozen=True)
class Body:
    """The rows below a header."""

    columns: Mapping[int, pa.Array]
    """Numbers, timestamps or text, by the column's index in the header."""
    find_lines: LineFinder
    rejected: tuple[RejectedRow, ...] = ()
    """The lines that do not have the header's columns."""


class Sheet(Protocol):
    """A text file, one sheet of a workbook, or the table in a binary file."""

    name: str

    def possible_headers(self) -> Iterator[Header]:
        """Yield each of the first rows, in each way that it could be split into fields."""

    def row(self, line: int, separator: str) -> Sequence[str]:
        """Return the fields of one of the first rows, counted from 0, or nothing if there is no such row."""

    def body(self, header: Header, is_numeric: Mapping[int, bool], reject_short_rows: bool) -> Body:
        """Read the columns whose indices are the keys of `is_numeric`. Its values say which should hold numbers.

        With `reject_short_rows`, a line of text that has too few fields is rejected, and otherwise filled with blanks.
        """

    def rows_below(self, header: Header) -> Iterable[tuple[int, Sequence[object]]]:
        """Yield the line number, counted from 1, and the fields of every row that is not blank."""


def filled_width(fields: Sequence[object]) -> int:
    """Return the number of fields in a row, not counting blank ones at its end."""
    width = len(fields)
    while width and not str(fields[width - 1]).strip():
        width -= 1
    return width
