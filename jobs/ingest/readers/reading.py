"""Reads the tables in a file."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.readers.columns import NOT_NUMBERS, Converter, clean_label
from fadecast.jobs.ingest.readers.containers import open_sheets
from fadecast.jobs.ingest.readers.formats import PLAIN_SHEET
from fadecast.jobs.ingest.readers.header import find_header
from fadecast.jobs.ingest.readers.layout import Field, Kind, Layout, layout_of
from fadecast.jobs.ingest.readers.nested import nested_body, nested_cycle_field
from fadecast.jobs.ingest.readers.numbers import may_be_thousands
from fadecast.jobs.ingest.readers.preamble import read_preamble
from fadecast.jobs.ingest.readers.several_cells import POSSIBLE_IDS, split_by_column, split_by_sheet
from fadecast.jobs.ingest.readers.sheet import Body, Header, Sheet
from fadecast.jobs.ingest.readers.side_by_side import HOLDS, Series
from fadecast.jobs.ingest.readers.units import bare
from fadecast.schemas.frames import Array, take
from fadecast.schemas.logs import CYCLE, VOLTAGE, NotALogError, Reading, RefusalError
from fadecast.schemas.settings.ingest import IngestSettings

EXTRA = "extra:"
# Columns of a per-cycle table that number things and measure nothing.
BOOKKEEPING = re.compile(r"(^|[_ ])(id|index|no|number|file|completed)$|^unnamed|^$", re.IGNORECASE)
SAMPLE_ROWS = 200


def read_tables(content: bytes, settings: IngestSettings, kinds: tuple[Kind, ...] = ("log", "cycles")) -> list[Reading]:
    """Returns a workbook's raw logs if it has any, since its other sheets only summarise them; else every table."""
    found: list[tuple[str, Reading]] = []
    refusals: dict[str, RefusalError] = {}
    for sheet in open_sheets(content, settings.encoding):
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
    if first.format == PLAIN_SHEET.name:  # A cycler's workbook always has further sheets, of settings.
        for name, fault in faults.items():
            first.note("sheet_unread", f"The sheet `{name}` is not read. {fault}", "Correct it, if it holds data.")
    return [first] if first.kind == "cells" else split_by_sheet(found)


def _read_sheet(sheet: Sheet, settings: IngestSettings, kinds: tuple[Kind, ...]) -> list[Reading]:
    renames = tuple(settings.columns.items())
    header, series = find_header(sheet, kinds, renames)
    if len(series) > 1 or series[0].name:
        return list(_read_side_by_side(sheet, header, series, settings))
    layout = series[0].layout
    reading = _read_one(sheet, header, layout, settings)
    if empty := _empty_columns(reading, layout):
        without = layout_of(header.cells, layout.kind, renames, frozenset(empty.values()))
        if not without.missing and without.fields.keys() & empty.keys():  # Another column can stand in.
            reading = _read_one(sheet, header, without, settings)
        elif not without.missing:
            reading.columns = {name: values for name, values in reading.columns.items() if name not in empty}
    if layout.kind == "log" and _has_one_row_per_cycle(reading):
        as_cycles = layout_of(header.cells, "cycles", renames)
        if not as_cycles.missing:
            reading = _read_one(sheet, header, as_cycles, settings)
    return [reading]


def _empty_columns(reading: Reading, layout: Layout) -> dict[str, int]:
    """The places of the numeric columns that hold no value, by quantity."""
    columns = {name: reading.columns[name] for name in layout.fields if name in reading.columns and reading.rows}
    empty = [name for name, values in columns.items() if np.isnan(values[0]) and np.isnan(values).all()]
    return {name: layout.fields[name].place for name in empty if layout.kind != "cells"}


def _has_one_row_per_cycle(reading: Reading) -> bool:
    """Whether a seeming log is a cycler's statistics sheet, which has a time, a voltage and a current too."""
    cycles = reading.columns.get(CYCLE)
    return cycles is not None and len(cycles) > 1 and bool(np.mean(np.abs(np.diff(cycles[:1000])) > 0) > 0.9)


def _read_one(sheet: Sheet, header: Header, layout: Layout, settings: IngestSettings) -> Reading:
    extras = _extra_fields(header, layout)
    wanted = [*layout.fields.values(), *layout.curve.values(), *extras.values()]
    if cycle := nested_cycle_field(sheet, header, layout, tuple(settings.columns.items())):
        layout = replace(layout, fields={**layout.fields, CYCLE: cycle})
        body = nested_body(sheet, header, [0, *(field.place for field in wanted)])
    else:
        body = _body(sheet, header, wanted, layout.kind, settings)
    reading, converter = _converted(sheet, header, layout, body, settings)
    reading.rejected = body.rejected
    for name, field in extras.items():
        if np.isfinite(values := converter.numbers(field, body.columns[field.place])).any():
            reading.columns[EXTRA + name] = values
    if layout.curve:
        reading.curve_v = np.array(sorted(layout.curve, reverse=True))
        points = [layout.curve[voltage] for voltage in reading.curve_v]
        reading.columns["curve_ah"] = np.column_stack([converter.numbers(f, body.columns[f.place]) for f in points])
    if layout.kind != "cells":
        possible_ids = {name: layout.fields[name] for name in POSSIBLE_IDS if name in layout.fields}
        words = {EXTRA + name: field for name, field in extras.items() if EXTRA + name not in reading.columns}
        split_by_column(reading, possible_ids | words, body.columns)
    no_values = _rows_without(body.columns.values())
    if blank := [row for row, (_, text) in zip(no_values, body.locate(no_values), strict=True) if not bare(text)]:
        reading.columns = take(reading.columns, np.delete(reading.columns["row"], blank))
    return reading


def _read_side_by_side(
    sheet: Sheet, header: Header, series: Sequence[Series], settings: IngestSettings
) -> Iterator[Reading]:
    fields = [field for one in series for field in one.layout.fields.values()]
    body = _body(sheet, header, fields, "cycles", settings)  # As in a table, a row may stop short.
    for number, one in enumerate(series, 1):
        reading, _ = _converted(sheet, header, one.layout, body, settings)
        reading.cell, reading.channel = one.name, None if one.name else str(number)
        reading.rejected = body.rejected if number == 1 else []
        # Cells live for different times, so their columns end at different rows.
        measures = [field for name, field in one.layout.fields.items() if name in (VOLTAGE, *HOLDS.values())]
        blank = _rows_without([body.columns[field.place] for field in measures])
        reading.columns = take(reading.columns, np.delete(reading.columns["row"], blank))
        if len(series) > 1:
            reading.note("several_cells", f"Its columns are read as {len(series):,} cells side by side.")
        yield reading


def _body(sheet: Sheet, header: Header, fields: Sequence[Field], kind: Kind, settings: IngestSettings) -> Body:
    first_row = sheet.row(header.line + 1, header.separator)
    may_guess_mark = kind == "log" or settings.decimal_mark == "auto"
    is_number = {field.place: may_guess_mark and _holds_numbers(field, first_row) for field in fields}
    return sheet.body(header, is_number, whole_rows=kind == "log")


def _converted(
    sheet: Sheet, header: Header, layout: Layout, body: Body, settings: IngestSettings
) -> tuple[Reading, Converter]:
    rows = np.arange(len(next(iter(body.columns.values()))))
    reading = Reading(layout.kind, layout.format.name, {"row": rows}, body.locate)
    converter = Converter(reading, settings, layout.format.day_first)
    fields = [*layout.fields.values(), *layout.curve.values(), *_extra_fields(header, layout).values()][:50]
    numeric = [body.columns[f.place] for f in fields if f.dimension not in NOT_NUMBERS and f.place in body.columns]
    converter.settle_decimal_mark(numeric, commas_separate=header.separator in (",", ""))
    unused = ("sample", "channel") if layout.kind != "cells" else ()
    converter.add_all({name: field for name, field in layout.fields.items() if name not in unused}, body.columns)
    if layout.kind == "log":
        above = [sheet.row(line, header.separator) for line in range(header.line + 1)]
        read_preamble(["\t".join(cells) for cells in above[:-1]], reading, converter)
        reading.header_lines = len(above)
        reading.opening_lines = ((header.separator or ",").join(above[0]), (header.separator or ",").join(above[-1]))
    elif settings.decimal_mark == "auto":
        reading.doubtful_number = _doubtful_capacity(sheet, header, layout)
    return reading, converter


def _doubtful_capacity(sheet: Sheet, header: Header, layout: Layout) -> str | None:
    """Returns a capacity in mAh such as `2.989`, if the file leaves open whether its mark separates thousands."""
    field = layout.fields.get("discharge_capacity_ah")
    # Where semicolons separate, the comma is the usual decimal mark. Elsewhere the point is.
    mark = {";": ".", "\t": ",", "|": ",", " ": ","}.get(header.separator)
    if not mark or not field or not field.unit or field.unit.factor >= 1:
        return None
    rows = [sheet.row(header.line + line, header.separator) for line in range(1, SAMPLE_ROWS)]
    numbers = [cell for row in rows for cell in row if re.fullmatch(r"\s*[-+]?\d+([.,]\d+)?\s*", cell)]
    capacities = (row[field.place].strip() for row in rows if len(row) > field.place)
    return next((text for text in capacities if mark in text), None) if may_be_thousands(numbers, mark) else None


def _holds_numbers(field: Field, first_row: Sequence[str]) -> bool:
    """Whether to try the column as plain numbers, which is by far the fastest way."""
    if field.dimension not in ("time", "clock", "extra"):
        return field.dimension not in NOT_NUMBERS
    cell = first_row[field.place] if field.place < len(first_row) else ""
    return bool(re.fullmatch(r"\s*[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?\s*", cell))


def _extra_fields(header: Header, layout: Layout) -> Mapping[str, Field]:
    if layout.kind != "cycles":
        return {}
    taken = {field.place for field in (*layout.fields.values(), *layout.curve.values())}
    names = {place: clean_label(cell) for place, cell in enumerate(header.cells) if place not in taken}
    return {name: Field(place, name, "extra", None) for place, name in names.items() if not BOOKKEEPING.search(name)}


def _rows_without(columns: Collection[pa.Array]) -> Array:
    """The rows that are empty in all of `columns`."""
    if any(not values.null_count and not pa.types.is_string(values.type) for values in columns):
        return np.zeros(0, int)
    rows = np.arange(len(next(iter(columns))))
    for column in sorted(columns, key=lambda values: pa.types.is_string(values.type)):
        values = column.take(rows)
        if pa.types.is_string(values.type):
            values = pc.if_else(pc.equal(pc.utf8_trim_whitespace(values), ""), None, values)
        rows = rows[values.is_null().to_numpy(zero_copy_only=False)]
    return rows
