"""What text files, workbooks and binary files have in common: rows, one of which may be a header."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa

from fadecast.schemas.frames import Array
from fadecast.schemas.logs import Rejected


@dataclass(frozen=True)
class Header:
    line: int
    """Counted from 0. With a row of units below it, that row's."""
    cells: tuple[str, ...]
    separator: str = ""

    @property
    def width(self) -> int:
        return filled_width(self.cells)


@dataclass
class Body:
    columns: dict[int, pa.Array]
    """By place in the header: numbers, times or text."""
    locate: Callable[[Array], list[tuple[int, str]]]
    rejected: list[Rejected] = field(default_factory=list)


class Sheet(Protocol):
    name: str

    def candidates(self) -> Iterator[Header]:
        """Each of the first rows, in each way that it could be split."""

    def row(self, line: int, separator: str) -> Sequence[str]:
        """One of the first rows; empty if there is none."""

    def body(self, header: Header, is_number: Mapping[int, bool], whole_rows: bool) -> Body:
        """The columns at the places in `is_number`. With `whole_rows`, a row that stops short is rejected."""

    def rows_below(self, header: Header) -> Iterable[tuple[int, Sequence[object]]]:
        """Every row that is not blank, with its line counted from 1."""


def filled_width(cells: Sequence[object]) -> int:
    width = len(cells)
    while width and not str(cells[width - 1]).strip():
        width -= 1
    return width
