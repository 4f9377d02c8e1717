"""Reads one file: parses it, holds its rows to the rules, repairs what physics can, and summarises it."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fadecast.jobs.ingest import naming
from fadecast.jobs.ingest.mending import reported, rules, tables
from fadecast.jobs.ingest.mending.samples import settle_samples
from fadecast.jobs.ingest.mending.sampling import usual_interval
from fadecast.jobs.ingest.mending.scales import settle_voltage
from fadecast.jobs.ingest.mending.steps import summarise
from fadecast.jobs.ingest.readers.file_index import IndexEntry
from fadecast.jobs.ingest.readers.preamble import drop_repeated_preambles
from fadecast.jobs.ingest.readers.reading import read_tables
from fadecast.jobs.ingest.stitching.merge import ages_of
from fadecast.schemas.frames import Array, Frame, length
from fadecast.schemas.logs import CLOCK, NET, TIME, Finding, Reading, RefusalError, Rejected, Source, stable_id
from fadecast.schemas.settings.ingest import IngestSettings

Tally = dict[str, tuple[int, int]]
"""The first line and the number of rejected rows, by the rules that they broke."""

# How far from its nominal capacity a cell may be, for that to settle whether `2.989` is a thousand times more.
NEAR_NOMINAL = 10


@dataclass(frozen=True)
class FileContext:
    """What the rest of the inbox says of a file."""

    path: str
    index_entry: IndexEntry | None = None
    stays: tuple[naming.Stay, ...] = ()


@dataclass(frozen=True)
class Part:
    """What one table of the file says of one cell: samples and their steps, or rows of cycles."""

    cell_id: str
    sheet: int
    samples: Frame
    summary: Frame
    details: dict[str, Any]
    """Further columns of `sources`."""
    reading: Reading
    is_whole_log: bool = False
    """Whether `samples` are all the rows of `reading`, one for one."""

    @property
    def rows(self) -> int:
        return length(self.samples or self.summary)

    def as_source(self, path: str, read_id: int) -> Source:
        own_id = stable_id(read_id, self.sheet, self.cell_id)
        return Source(
            own_id, own_id, read_id, path, self.sheet, self.cell_id, bool(self.samples), self.rows, self.rows, own_id,
            **self.details,
        )  # fmt: skip


@dataclass
class FileContent:
    readings: list[Reading] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)

    @property
    def format(self) -> str:
        first = self.readings[0]
        return {"log": first.format, "cycles": f"{first.format}, per cycle", "cells": "cells"}[first.kind]

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def rejected(self) -> list[Rejected]:
        return [row for reading in self.readings for row in sorted(reading.rejected, key=lambda row: row.line)]

    @property
    def findings(self) -> list[Finding]:
        return [
            *dict.fromkeys(f for reading in self.readings for f in reading.findings),
            *quarantine_findings(tally(self.rejected)),
        ]


class FileReader:
    """Turns a file's bytes into each cell's rows. Raises RefusalError for a file that cannot be trusted."""

    def __init__(self, context: FileContext, settings: IngestSettings, nominals: Mapping[str, float]) -> None:
        self._context, self._settings, self._nominals = context, settings, nominals
        self.used_nominals = False
        self._is_further_piece = False

    def read_further(self, text: bytes, day_first: bool | None) -> FileContent:
        """Reads a later piece of a log, in the order of dates that the first has settled. It may be mostly bad rows."""
        order = {} if day_first is None else {"date_order": "day_first" if day_first else "month_first"}
        reader = FileReader(self._context, self._settings.model_copy(update=order), self._nominals)
        reader._is_further_piece = True
        return reader.read(text)

    def read(self, content: bytes) -> FileContent:
        result = FileContent(self._tables_in(content))
        with np.errstate(all="ignore"):
            for sheet, reading in enumerate(result.readings):
                parts = list(self._log(reading, sheet) if reading.kind == "log" else self._table(reading, sheet))
                _assign_counts(reading, parts)
                result.parts += parts
        return result

    def _tables_in(self, content: bytes) -> list[Reading]:
        """Reads the tables, with the decimal mark that fits the nominal capacity where the file leaves it open."""
        readings = read_tables(content, self._settings)
        doubtful = next((reading for reading in readings if reading.doubtful_number), None)
        if not doubtful or not (number := doubtful.doubtful_number):
            return readings
        nominal_ah = next(filter(None, (self._nominal(name) for name, _ in self._named_rows(doubtful))), np.nan)
        share = float(np.nanmax(doubtful.columns[tables.CAPACITY])) / nominal_ah
        if 1 / NEAR_NOMINAL < share < NEAR_NOMINAL:
            return readings
        if not 1 / NEAR_NOMINAL < 1000 * share < NEAR_NOMINAL:
            raise RefusalError(
                f"The mark in {number}, under `{doubtful.headers[tables.CAPACITY]}`, may separate decimals or "
                "thousands. Set `ingest.decimal_mark` to `comma` or `point`, or give the nominal capacity in cells.csv."
            )
        mark = "comma" if "." in number else "point"
        readings = read_tables(content, self._settings.model_copy(update={"decimal_mark": mark}))
        readings[0].note("thousands_mark", f"The mark in {number} separates thousands, as the nominal capacity shows.")
        return readings

    def _log(self, reading: Reading, sheet: int) -> Iterator[Part]:
        settle_voltage(reading)
        rules.check_log(reading)
        drop_repeated_preambles(reading)
        entry = self._context.index_entry
        start_unix_s = (entry and entry.start_unix_s) or reading.start_unix_s
        for name, own in self._each_cell(reading):
            barcodes = _barcodes(own)
            samples = settle_samples(own, partial(self._nominal, name))
            if CLOCK not in samples and start_unix_s:
                samples[CLOCK] = samples[TIME] + start_unix_s
            if not self._context.stays:
                yield replace(_log_part(name, sheet, samples, own, barcodes), is_whole_log=length(samples) == own.rows)
                continue
            moved = samples | {NET: np.diff(samples[NET], prepend=0)}
            for cell_id, rows in self._by_stay(name, moved, samples.get(CLOCK), own):
                yield _log_part(cell_id, sheet, rows | {NET: np.cumsum(rows[NET])}, own, None)

    def _table(self, reading: Reading, sheet: int) -> Iterator[Part]:
        relative = tables.take_relative_as_capacity(reading)
        reported.settle_signs(reading)
        reported.round_equivalent_cycles(reading)
        rules.check_cycles(reading)
        if reading.swap_s:
            order = "day" if reading.day_first else "month"
            detail = f"Its dates could be read either way round; they are read {order} first."
            reading.note("date_order", detail, "If that is wrong, set `ingest.date_order`.")
        tables.gather_columns(reading)
        for name, own in self._each_cell(reading):
            declared = tables.take_declarations(own, name)
            nominal = partial(self._nominal, name, declared.get("nominal_capacity_ah"))
            if relative:
                tables.scale_relative(own, relative, nominal)
            reported.settle_table_units(own, nominal)
            reported.settle_cycle_numbers(own, name)
            clock = own.columns.get("start_time", own.columns.get("end_time"))
            cells = self._by_stay(name, own.columns, clock, own) if self._context.stays else [(name, own.columns)]
            for cell_id, rows in cells if own.rows else ():
                if cell_id != name and "cycle" in rows:  # Each cell on a channel starts its life at 1.
                    rows = rows | {"cycle": rows["cycle"] - (rows["cycle"][0] - own.columns["cycle"][0])}
                ages = ages_of(rows)
                details = {"start_s": float(ages[0]), "end_s": float(ages[-1])}
                yield Part(
                    cell_id, sheet, {}, rows, details | {"declared": json.dumps(declared) if declared else None}, own
                )

    def _each_cell(self, reading: Reading) -> Iterator[tuple[str, Reading]]:
        """Yields each cell's own reading. They share the findings and rejected rows of `reading`."""
        if not (self._is_further_piece and reading.rows):
            rules.require_enough_rows(reading)
        rows_left = 0
        for cell_id, rows in self._named_rows(reading):
            own = replace(reading, columns=dict(rows), unitless=set(reading.unitless), rows_repeated=0)
            yield cell_id, own
            reading.rows_repeated += own.rows_repeated
            rows_left += own.rows
        if not (self._is_further_piece and rows_left):
            rules.require_enough_rows(replace(reading, columns={"row": np.empty(rows_left, bool)}))

    def _named_rows(self, reading: Reading) -> Iterator[tuple[str, Frame]]:
        path, entry = self._context.path, self._context.index_entry
        chosen = naming.by_pattern(path, self._settings.cell_id_pattern)
        name = chosen or (entry.cell_id if entry else naming.by_place(path))
        return naming.by_id_column(reading, name, overrides=bool(chosen))

    def _by_stay(self, name: str, rows: Frame, clock: Array | None, reading: Reading) -> Iterator[tuple[str, Frame]]:
        if clock is None and any(np.isfinite(stay[:2]).any() for stay in self._context.stays):
            detail = f"cells.csv maps channel {name} by date, but this file has no dates."
            reading.note("channel_without_dates", detail, "Export the date too, or move the file to its cell's folder.")
        return naming.by_stay(name, rows, clock, self._context.stays)

    def _nominal(self, cell_id: str, in_table: float | None = None) -> float | None:
        self.used_nominals = True
        names = [cell_id, *(stay.cell_id for stay in self._context.stays)]
        return next((self._nominals[name] for name in names if name in self._nominals), in_table)


def tally(rejected: Iterable[Rejected], earlier: Tally | None = None) -> Tally:
    counts = dict(earlier or {})
    for row in rejected:
        first_line, count = counts.get(row.rules, (row.line, 0))
        counts[row.rules] = first_line, count + 1
    return counts


def quarantine_findings(counts: Tally) -> list[Finding]:
    action = 'List them with `fadecast query "select * from quarantine"`.'
    return [
        Finding("rows_quarantined", "warning", f"{broken}, first on line {first_line}.", action, count)
        for broken, (first_line, count) in counts.items()
    ]


def _assign_counts(reading: Reading, parts: list[Part]) -> None:
    """Share a table's row counts out among its cells, so that they still add up when one cell is forgotten."""
    first, *others = parts
    for part in others:
        part.details["rows_read"] = part.rows
    first.details.update(
        rows_read=reading.rows_read - sum(part.rows for part in others),
        rows_empty=reading.rows_empty,
        rows_quarantined=len(reading.rejected),
        rows_repeated=reading.rows_repeated,
    )


def _log_part(cell_id: str, sheet: int, samples: Frame, reading: Reading, barcodes: str | None) -> Part:
    time, clock = samples[TIME], samples.get(CLOCK)
    details = {"start_s": float(time[0]), "end_s": float(time[-1]), "interval_s": usual_interval(time)}
    dates = {"day_first": reading.day_first, "swap_s": reading.swap_s}
    span = (
        {}
        if clock is None
        else {"start_unix_s": float(clock[0]), "end_unix_s": float(max(clock[0], clock[-1])), **dates}
    )
    return Part(cell_id, sheet, samples, summarise(samples), {**details, **span, "barcodes": barcodes}, reading)


def _barcodes(reading: Reading) -> str | None:
    labels = reading.labels.get("barcode", [])
    if len(labels) > 1:
        labels = [labels[code] for code in np.unique(reading.columns["barcode"]) if code >= 0]
    return "\n".join(labels[:10]) or None
