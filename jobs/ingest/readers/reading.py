"""Finds the tables in a file, and chooses how to read each."""

from dataclasses import replace

import numpy as np

from fadecast.jobs.ingest.readers.containers import open_sheets
from fadecast.jobs.ingest.readers.formats import PLAIN_SHEET
from fadecast.jobs.ingest.readers.header import find_header
from fadecast.jobs.ingest.readers.layout import Kind, Layout, layout_of
from fadecast.jobs.ingest.readers.sensors import with_best_sensor
from fadecast.jobs.ingest.readers.several_cells import split_by_sheet
from fadecast.jobs.ingest.readers.sheet import Sheet
from fadecast.jobs.ingest.readers.table import read_side_by_side, read_table
from fadecast.jobs.ingest.readers.text import TextSheet
from fadecast.jobs.ingest.readers.unused import listed
from fadecast.schemas.frames import Array, take
from fadecast.schemas.logs import CYCLE, NotALogError, Reading, RefusalError
from fadecast.schemas.settings.ingest import IngestSettings


def read_tables(content: bytes, settings: IngestSettings, kinds: tuple[Kind, ...] = ("log", "cycles")) -> list[Reading]:
    """Returns a workbook's raw logs if it has any, since its other sheets only summarise them; else every table."""
    found: list[tuple[str, Reading]] = []
    refusals: dict[str, RefusalError] = {}
    for sheet in (sheets := open_sheets(content, settings.encoding)):
        try:
            found += [(sheet.name, reading) for reading in _read_sheet(sheet, settings, kinds)]
        except RefusalError as refusal:
            refusals[sheet.name] = refusal
    faults = {name: refusal for name, refusal in refusals.items() if not isinstance(refusal, NotALogError)}
    if not found:
        raise next(iter((faults or refusals).values()), RefusalError("It has no sheets."))
    found = [(name, reading) for name, reading in found if reading.rows or reading.rejected] or found[:1]
    found = [(name, reading) for name, reading in found if reading.kind == "log"] or found
    first = found[0][1]
    used = {name for name, _ in (found[:1] if first.kind == "cells" else found)}
    for name in (sheet.name for sheet in sheets if sheet.name not in used):
        # A cycler's workbook always has further sheets, of settings and summaries.
        may_hold_data = first.format == PLAIN_SHEET.name and (name in faults or name not in refusals)
        reason = refusals.get(name) or f"It is empty, or `{found[0][0]}` is read in its place."
        action = "If it holds further data, correct it or save it as a file of its own." if may_hold_data else None
        first.note("sheet_unread", f"The sheet `{name}` is not read. {reason}", action)
    if isinstance(sheets[0], TextSheet) and not settings.encoding:
        _note_encoding(first, sheets[0].encoding or "utf-8")
    return [first] if first.kind == "cells" else split_by_sheet(found)


def _note_encoding(reading: Reading, encoding: str) -> None:
    """A few letters among many digits hardly show an encoding, and a wrong one changes a cell's name."""
    name = next((name for name in (reading.cell or "", *reading.labels.get("cell_id", ())) if not name.isascii()), None)
    if name and not encoding.lower().startswith("utf"):
        detail = f"Its encoding is taken for {encoding}, which gives names such as `{name}`."
        reading.note("encoding_guessed", detail, "If that is garbled, save it as UTF-8 or set `ingest.encoding`.")


def _read_sheet(sheet: Sheet, settings: IngestSettings, kinds: tuple[Kind, ...]) -> list[Reading]:
    renames = tuple(settings.columns.items())
    header, series = find_header(sheet, kinds, renames)
    if len(series) > 1 or series[0].name:
        return read_side_by_side(sheet, header, series, settings)
    layout = series[0].layout
    if layout.kind == "log":
        layout = with_best_sensor(layout, header.cells, sheet.row(header.line + 1, header.separator), renames)
    reading = read_table(sheet, header, layout, settings)
    if empty := _empty_columns(reading, layout):
        without = layout_of(header.cells, layout.kind, renames, frozenset(empty.values()))
        if not without.missing and without.fields.keys() & empty.keys():  # Another column can stand in.
            reading = read_table(sheet, header, without, settings)
        elif not without.missing:
            reading.columns = {name: values for name, values in reading.columns.items() if name not in empty}
            reading.note("columns_unused", f"Not used (empty): {listed(layout.fields[name].header for name in empty)}.")
    if layout.kind == "log" and _has_one_row_per_cycle(reading):
        as_cycles = layout_of(header.cells, "cycles", renames)
        if not as_cycles.missing:
            reading = read_table(sheet, header, as_cycles, settings)
    if len(stored_cells := _cells_without_cycles(reading)):
        by_day = layout_of(header.cells, "cycles", renames, frozenset([layout.fields["cycle"].place]))
        if not by_day.missing:
            stored = replace(read_table(sheet, header, by_day, settings), rejected=[], findings=[])
            stored.rows_read = stored.rows_empty = 0  # `reading` has counted the rows of both.
            stored.columns = take(stored.columns, is_stored := np.isin(reading.columns["cell_id"], stored_cells))
            reading.columns = take(reading.columns, ~is_stored)
            return [reading, stored]
    return [reading]


def _cells_without_cycles(reading: Reading) -> Array:
    """The cells that a table of cycled ones gives no cycle number. They may be in storage."""
    cycle, cells = reading.columns.get("cycle"), reading.columns.get("cell_id")
    if cycle is None or cells is None or not (is_missing := np.isnan(cycle)).any():
        return np.zeros(0)
    return np.setdiff1d(cells[is_missing], [-1, *np.unique(cells[~is_missing])])


def _empty_columns(reading: Reading, layout: Layout) -> dict[str, int]:
    """The places of the numeric columns that hold no value, by quantity."""
    columns = {name: reading.columns[name] for name in layout.fields if name in reading.columns and reading.rows}
    empty = [name for name, values in columns.items() if np.isnan(values[0]) and np.isnan(values).all()]
    return {name: layout.fields[name].place for name in empty if layout.kind != "cells"}


def _has_one_row_per_cycle(reading: Reading) -> bool:
    """Whether a seeming log is a cycler's statistics sheet, which has a time, a voltage and a current too."""
    cycles = reading.columns.get(CYCLE)
    return cycles is not None and len(cycles) > 1 and bool(np.mean(np.abs(np.diff(cycles[:1000])) > 0) > 0.9)
