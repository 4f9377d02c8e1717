"""Defines `RawTable`, the parsed table that the `parse` phase hands to the `repair` phase."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.findings import Diagnostics, Finding, RejectedRow
from fadecast.jobs.ingest.frames import length
from fadecast.jobs.ingest.quantities import ROW
from fadecast.schemas.arrays import Array, Frame, take


class TableKind(StrEnum):
    """What one row of a table stands for."""

    LOG = "log"
    """A row for each sample of time, voltage and current."""
    CYCLES = "cycles"
    """A row for each cycle or check-up."""
    CELLS = "cells"
    """A row for each cell, as in `cells.csv`."""


class Line(NamedTuple):
    """A row as its file has it. Lines are numbered from 1."""

    number: int
    text: str


LineFinder = Callable[[Array], list[Line]]
"""Returns the lines of the rows with these indices."""


@dataclass(frozen=True)
class CellHint:
    """What a file's layout says about the cell that a table belongs to."""

    name: str | None = None
    """The cell's name, where a column's header or a worksheet's name gives it."""
    suffix: str | None = None
    """What to add to the name that the file's path gives, where the file has several cells and no names for them."""
    ids_are_channels: bool = False
    """Whether the column `cell_id` holds channel numbers, which are added to that name too."""


@dataclass(frozen=True)
class DateOrder:
    """How dates such as 01/02/2024 were read."""

    day_first: bool | None = None
    """None if the table has no such dates."""
    swap_s: float | None = None
    """None if the order is certain. If it is a guess, how far the clock would move were day and month swapped."""


@dataclass(frozen=True)
class Preamble:
    """The lines of a log before its rows, the header included."""

    line_count: int = 0
    first_line: str | None = None
    header_line: str | None = None
    start_unix_s: float | None = None
    """When the test time was zero, if those lines say so and the rows have no dates."""


@dataclass(frozen=True)
class RawTable:
    """One table of a file. Values are in seconds, volts, amperes, Ah, Wh, ohms and °C, unless they are `unitless`.

    A table is never changed. Each method returns a new one, which shares the arrays that stay the same.
    """

    kind: TableKind
    format: str
    columns: Frame
    """By quantity. A column that is named in `labels` holds indices into its labels, and -1 where it is empty."""
    find_lines: LineFinder
    headers: Mapping[str, str] = field(default_factory=dict)
    """The file's own name for each quantity."""
    labels: Mapping[str, list[str]] = field(default_factory=dict)
    unitless: frozenset[str] = frozenset()
    """The quantities whose unit the file does not give."""
    curve_v: Array | None = None
    """The voltages of the column `curve_ah`, high to low."""
    ambiguous_capacity: str | None = None
    """A capacity such as `2.989` mAh, if the file leaves open whether its mark separates decimals or thousands."""
    cell_hint: CellHint = CellHint()
    date_order: DateOrder = DateOrder()
    preamble: Preamble = Preamble()
    diagnostics: Diagnostics = field(default_factory=Diagnostics)

    @property
    def rows(self) -> int:
        """How many rows the table has left."""
        return length(self.columns)

    def line_of(self, index: int) -> Line:
        """Return the file's line for the row that is now at this index."""
        return self.find_lines(self.columns[ROW][[index]])[0]

    def with_columns(self, columns: Frame) -> "RawTable":
        """Return the table with these columns added or replaced."""
        return replace(self, columns=self.columns | columns)

    def with_column(self, quantity: str, values: Array, header: str, is_unitless: bool = False) -> "RawTable":
        """Return the table with a column added or replaced, along with its header and whether it has a unit."""
        return replace(
            self,
            columns=self.columns | {quantity: values},
            headers={**self.headers, quantity: header},
            unitless=self.unitless | {quantity} if is_unitless else self.unitless - {quantity},
        )

    def without_columns(self, *quantities: str) -> "RawTable":
        """Return the table without those of these columns that it has."""
        return replace(self, columns={name: values for name, values in self.columns.items() if name not in quantities})

    def with_rows(self, rows: Array) -> "RawTable":
        """Return the table with only these rows, given as indices or as a mask. The diagnostics are unchanged."""
        return replace(self, columns=take(self.columns, rows))

    def with_findings(self, *findings: Finding) -> "RawTable":
        """Return the table with these findings added to its diagnostics."""
        return self.with_diagnostics(Diagnostics(findings))

    def with_diagnostics(self, addition: Diagnostics) -> "RawTable":
        """Return the table with more findings, rejected rows and counts added to its diagnostics."""
        return replace(self, diagnostics=Diagnostics.total([self.diagnostics, addition]))

    def reject_rows(self, broken: Mapping[str, Array]) -> "RawTable":
        """Return the table with the rows that break a rule moved to `rejected`. `broken` has each rule's mask.

        Raise `RefusalError` if that makes too many rejected rows.
        """
        broken = {rule: mask for rule, mask in broken.items() if mask.any()}
        if not broken:
            return self
        is_bad = np.logical_or.reduce(list(broken.values()))
        indices = np.flatnonzero(is_bad)
        limits.require_few_rejected(len(self.diagnostics.rejected) + len(indices))
        rejected = tuple(
            RejectedRow(line.number, line.text, ", ".join(rule for rule, mask in broken.items() if mask[index]))
            for index, line in zip(indices, self.find_lines(self.columns[ROW][indices]), strict=True)
        )
        return self.with_rows(~is_bad).with_diagnostics(Diagnostics(rejected=rejected))

    def without_repeats(self, is_repeat: Array) -> "RawTable":
        """Return the table without the rows that repeat earlier ones, and with their count in its diagnostics."""
        count = int(is_repeat.sum())
        if not count:
            return self
        finding = Finding.info("rows_repeated", "The file holds some rows twice; they are counted once.", rows=count)
        return self.with_rows(~is_repeat).with_diagnostics(Diagnostics((finding,), rows_repeated=count))
