"""Reads one file: parses it, holds its rows to the rules, repairs what physics can, and summarises it."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobs.ingest import naming, rules
from jobs.ingest.cycling import reported
from jobs.ingest.cycling.curves import from_points
from jobs.ingest.cycling.samples import settle_samples
from jobs.ingest.cycling.sampling import usual_interval
from jobs.ingest.cycling.scales import settle_voltage
from jobs.ingest.cycling.steps import summarise
from jobs.ingest.readers.file_index import IndexEntry
from jobs.ingest.readers.reading import EXTRA, read_tables
from jobs.ingest.readers.units import bare
from schemas.frames import Array, Frame, length
from schemas.logs import CLOCK, NET, TIME, Finding, Reading, Rejected, Source, stable_id
from schemas.settings.ingest import IngestSettings

KINDS = {
    **dict.fromkeys(("regular", "ageing", "aging", "cycling"), "regular"),
    **dict.fromkeys(("reference", "checkup", "rpt", "diagnostic"), "reference"),
    **dict.fromkeys(("partial", "incomplete", "unfinished"), "partial"),
}


@dataclass(frozen=True)
class Context:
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

    def as_source(self, path: str, read_id: int) -> Source:
        own_id = stable_id(read_id, self.sheet, self.cell_id)
        rows = length(self.samples or self.summary)
        return Source(
            own_id, own_id, read_id, path, self.sheet, self.cell_id, bool(self.samples), rows, rows, own_id,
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
        return sum(length(part.samples or part.summary) for part in self.parts)

    @property
    def rejected(self) -> list[Rejected]:
        return [row for reading in self.readings for row in sorted(reading.rejected, key=lambda row: row.line)]

    @property
    def findings(self) -> list[Finding]:
        return [
            *dict.fromkeys(f for reading in self.readings for f in reading.findings),
            *quarantine_findings(self.rejected),
        ]


class FileReader:
    """Raises RefusalError for a file that cannot be trusted."""

    def __init__(self, context: Context, settings: IngestSettings, nominals: Mapping[str, float]) -> None:
        self._context, self._settings, self._nominals = context, settings, nominals
        self.used_nominals = False

    def read(self, content: bytes) -> FileContent:
        result = FileContent(read_tables(content, self._settings))
        with np.errstate(all="ignore"):
            for sheet, reading in enumerate(result.readings):
                parts = list(self._log(reading, sheet) if reading.kind == "log" else self._table(reading, sheet))
                counts = {"rows_quarantined": len(reading.rejected), "rows_repeated": reading.rows_repeated}
                parts[0].details.update(counts)
                result.parts += parts
        return result

    def _log(self, reading: Reading, sheet: int) -> Iterator[Part]:
        settle_voltage(reading)
        rules.check_log(reading)
        entry = self._context.index_entry
        for name, own in self._each_cell(reading):
            barcodes = _barcodes(own)
            samples = settle_samples(own, partial(self._nominal, name))
            if CLOCK not in samples and entry and entry.start_unix_s:
                samples[CLOCK] = samples[TIME] + entry.start_unix_s
            if not self._context.stays:
                yield _log_part(name, sheet, samples, own, barcodes)
                continue
            moved = samples | {NET: np.diff(samples[NET], prepend=0)}
            for cell_id, rows in self._by_stay(name, moved, samples.get(CLOCK), own):
                yield _log_part(cell_id, sheet, rows | {NET: np.cumsum(rows[NET])}, own, None)

    def _table(self, reading: Reading, sheet: int) -> Iterator[Part]:
        reported.settle_signs(reading)
        rules.check_cycles(reading)
        if reading.swap_s:
            order = "day" if reading.day_first else "month"
            detail = f"Its dates could be read either way round; they are read {order} first."
            reading.note("date_order", detail, "If that is wrong, set `ingest.date_order`.")
        _gather_table_columns(reading)
        for name, own in self._each_cell(reading):
            reported.settle_table_units(own, partial(self._nominal, name))
            reported.settle_cycle_numbers(own)
            clock = own.columns.get("start_time", own.columns.get("end_time"))
            cells = self._by_stay(name, own.columns, clock, own) if self._context.stays else [(name, own.columns)]
            for cell_id, rows in cells if own.rows else ():
                if cell_id != name and "cycle" in rows:  # Each cell on a channel starts its life at 1.
                    rows = rows | {"cycle": rows["cycle"] - (rows["cycle"][0] - own.columns["cycle"][0])}
                yield Part(cell_id, sheet, {}, rows, {})

    def _each_cell(self, reading: Reading) -> Iterator[tuple[str, Reading]]:
        """Readings that share this one's findings and rejected rows, and whose losses count against it."""
        rules.require_enough_rows(reading)
        path, entry = self._context.path, self._context.index_entry
        chosen = naming.by_pattern(path, self._settings.cell_id_pattern)
        name = chosen or (entry.cell_id if entry else naming.by_place(path))
        rows_left = 0
        for cell_id, rows in naming.by_id_column(reading, name, overrides=bool(chosen)):
            own = replace(reading, columns=dict(rows), unitless=set(reading.unitless), rows_repeated=0)
            yield cell_id, own
            reading.rows_repeated += own.rows_repeated
            rows_left += own.rows
        rules.require_enough_rows(replace(reading, columns={"row": np.empty(rows_left, bool)}))

    def _by_stay(self, name: str, rows: Frame, clock: Array | None, reading: Reading) -> Iterator[tuple[str, Frame]]:
        if clock is None and any(np.isfinite(stay[:2]).any() for stay in self._context.stays):
            detail = f"cells.csv maps channel {name} by date, but this file has no dates."
            reading.note("channel_without_dates", detail, "Export the date too, or move the file to its cell's folder.")
        return naming.by_stay(name, rows, clock, self._context.stays)

    def _nominal(self, cell_id: str) -> float | None:
        self.used_nominals = True
        names = [cell_id, *(stay.cell_id for stay in self._context.stays)]
        return next((self._nominals[name] for name in names if name in self._nominals), None)


def quarantine_findings(rejected: list[Rejected]) -> list[Finding]:
    by_rules: dict[str, list[Rejected]] = {}
    for row in rejected:
        by_rules.setdefault(row.rules, []).append(row)
    action = "See them in the `quarantine` table."
    return [
        Finding("rows_quarantined", "warning", f"{broken}, first on line {rows[0].line}.", action, len(rows))
        for broken, rows in by_rules.items()
    ]


def _log_part(cell_id: str, sheet: int, samples: Frame, reading: Reading, barcodes: str | None) -> Part:
    time, clock = samples[TIME], samples.get(CLOCK)
    details = {"start_s": float(time[0]), "end_s": float(time[-1]), "interval_s": usual_interval(time)}
    dates = {"day_first": reading.day_first, "swap_s": reading.swap_s}
    span = (
        {}
        if clock is None
        else {"start_unix_s": float(clock[0]), "end_unix_s": float(max(clock[0], clock[-1])), **dates}
    )
    return Part(cell_id, sheet, samples, summarise(samples), {**details, **span, "barcodes": barcodes})


def _barcodes(reading: Reading) -> str | None:
    labels = reading.labels.get("barcode", [])
    if len(labels) > 1:
        labels = [labels[code] for code in np.unique(reading.columns["barcode"]) if code >= 0]
    return "\n".join(labels[:10]) or None


def _gather_table_columns(reading: Reading) -> None:
    """Gives a per-cycle table the columns of `reported_cycles`."""
    columns = reading.columns
    if "kind" in columns:
        kinds = [KINDS.get(bare(label)) for label in reading.labels["kind"]]
        columns["kind"] = np.array([*kinds, None], object)[columns["kind"]]
    if reading.curve_v is not None:
        columns["curve_ah"] = from_points(columns["curve_ah"], reading.curve_v)
        columns["voltage_high_v"], columns["voltage_low_v"] = (
            np.full(reading.rows, v) for v in reading.curve_v[[0, -1]]
        )
    for name in reading.unitless - {reported.CAPACITY, "charge_capacity_ah", "cutoff_v", "top_v"}:
        columns[EXTRA + reading.headers[name]] = columns.pop(name)  # Its trend may still help the forecast.
    if extras := {name.removeprefix(EXTRA): columns.pop(name) for name in sorted(columns) if name.startswith(EXTRA)}:
        columns["extras"] = _as_json(extras)


def _as_json(columns: Frame) -> Array:
    members = [
        pc.binary_join_element_wise(
            f",{json.dumps(name)}:", pa.array(values, mask=~np.isfinite(values)).cast(pa.string()), ""
        ).fill_null("")
        for name, values in columns.items()
    ]
    joined = pc.utf8_slice_codeunits(pc.binary_join_element_wise(*members, ""), 1)
    objects = pc.if_else(pc.equal(joined, ""), None, pc.binary_join_element_wise("{", joined, "}", ""))
    return np.asarray(objects.to_numpy(zero_copy_only=False))
