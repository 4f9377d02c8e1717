"""Reads the rows below one header."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.readers.cell_sheet import declared_values, may_declare
from fadecast.jobs.ingest.readers.columns import NOT_NUMBERS, Converter, clean_label, decimal_mark_of
from fadecast.jobs.ingest.readers.layout import CAPACITIES, Field, Kind, Layout, layout_of
from fadecast.jobs.ingest.readers.nested import nested_body, nested_cycle_field
from fadecast.jobs.ingest.readers.numbers import may_be_thousands
from fadecast.jobs.ingest.readers.preamble import read_preamble
from fadecast.jobs.ingest.readers.several_cells import POSSIBLE_IDS, split_by_column
from fadecast.jobs.ingest.readers.sheet import Body, Header, Sheet
from fadecast.jobs.ingest.readers.side_by_side import HOLDS, Series
from fadecast.jobs.ingest.readers.units import bare
from fadecast.jobs.ingest.readers.unused import note_unused
from fadecast.schemas.frames import Array, take
from fadecast.schemas.logs import CYCLE, VOLTAGE, Reading
from fadecast.schemas.settings.ingest import IngestSettings

EXTRA, DECLARED = "extra:", "declared:"
# Columns of a per-cycle table that number things and measure nothing.
BOOKKEEPING = re.compile(r"(^|[_ ])(id|index|no|number|file|completed)$|^unnamed|^$", re.IGNORECASE)
SAMPLE_ROWS = 200


def read_table(sheet: Sheet, header: Header, layout: Layout, settings: IngestSettings) -> Reading:
    others = _other_fields(header, layout)
    wanted = [*layout.fields.values(), *layout.curve.values(), *others.values()]
    if cycle := nested_cycle_field(sheet, header, layout, tuple(settings.columns.items())):
        layout = replace(layout, fields={**layout.fields, CYCLE: cycle})
        body = nested_body(sheet, header, [0, *(field.place for field in wanted)])
    else:
        body = _body(sheet, header, wanted, layout.kind, settings)
    mark = _decimal_mark(header, wanted, body, settings)
    reading, converter = _converted(sheet, header, layout, body, settings, mark)
    reading.rejected = body.rejected
    reading.rows_read = reading.rows + len(body.rejected)
    used = {field.place for field in (*layout.fields.values(), *layout.curve.values())}
    if layout.kind != "cells":
        possible_ids = {name: layout.fields[name] for name in POSSIBLE_IDS if name in layout.fields}
        used -= {field.place for name, field in possible_ids.items() if name != "barcode"}
        used |= split_by_column(reading, possible_ids | others, body.columns)
    if layout.kind == "cycles":
        reading.doubtful_number = _doubtful_capacities(sheet, header, [layout], settings)[0]
        declared = _add_declarations(reading, sheet, header, body, settings, used)
        used |= declared | _add_extras(
            reading, converter, {n: f for n, f in others.items() if f.place not in used}, body
        )
    if layout.curve:
        reading.curve_v = np.array(sorted(layout.curve, reverse=True))
        points = [layout.curve[voltage] for voltage in reading.curve_v]
        reading.columns["curve_ah"] = np.column_stack([converter.numbers(f, body.columns[f.place]) for f in points])
    note_unused(reading, header, used)
    _drop_empty_rows(reading, layout, body)
    return reading


def _add_extras(reading: Reading, converter: Converter, fields: Mapping[str, Field], body: Body) -> set[int]:
    """Adds the further columns of a per-cycle table that measure something, and returns their places."""
    places = set()
    for name, field in fields.items():
        values = converter.numbers(field, body.columns[field.place])
        if not BOOKKEEPING.search(field.header) and np.isfinite(values).any():
            reading.columns[name] = values
            places.add(field.place)
    return places


def _add_declarations(
    reading: Reading, sheet: Sheet, header: Header, body: Body, settings: IngestSettings, taken: Collection[int]
) -> set[int]:
    """Adds the columns of `cells.csv` that a per-cycle table holds, and returns their places."""
    layout = layout_of(header.cells, "cells", tuple(settings.columns.items()))
    fields = {name: f for name, f in layout.fields.items() if f.place not in taken and may_declare(name, f.header)}
    if not fields:
        return set()
    mark = _decimal_mark(header, list(fields.values()), body, settings)
    sheet_reading, _ = _converted(sheet, header, replace(layout, fields=fields), body, settings, mark)
    fields = {name: field for name, field in fields.items() if name not in sheet_reading.unitless}
    sheet_reading.unitless.clear()
    values = declared_values(sheet_reading)
    reading.findings += sheet_reading.findings
    reading.columns |= {DECLARED + name: values[name] for name in fields}
    reading.headers |= {DECLARED + name: field.header for name, field in fields.items()}
    return {field.place for field in fields.values()}


def _drop_empty_rows(reading: Reading, layout: Layout, body: Body) -> None:
    """Drops blank rows, and a table's rows without a capacity, such as those after a short cell's last cycle."""
    no_values = _rows_without(body.columns.values())
    empty = [row for row, (_, text) in zip(no_values, body.locate(no_values), strict=True) if not bare(text)]
    reading.rows_read -= len(empty)  # A blank line is no data row.
    capacities = [body.columns[layout.fields[name].place] for name in CAPACITIES if name in layout.fields]
    if layout.kind == "cycles" and capacities and not layout.curve:
        no_capacity = _rows_without(capacities)
        if len(empty) < len(no_capacity) < reading.rows:
            reading.rows_empty = len(no_capacity) - len(empty)
            reading.note("rows_empty", "Rows without a capacity are passed over.", rows=reading.rows_empty)
            empty = list(no_capacity)
    if empty:
        reading.columns = take(reading.columns, np.delete(reading.columns["row"], empty))


def read_side_by_side(
    sheet: Sheet, header: Header, series: Sequence[Series], settings: IngestSettings
) -> list[Reading]:
    fields = [field for one in series for field in one.layout.fields.values()]
    body = _body(sheet, header, fields, "cycles", settings)  # As in a table, a row may stop short.
    mark = _decimal_mark(header, fields, body, settings)
    doubts = _doubtful_capacities(sheet, header, [one.layout for one in series], settings)
    readings: list[Reading] = []
    used: set[int] = set()
    for number, (one, doubt) in enumerate(zip(series, doubts, strict=True), 1):
        reading, _ = _converted(sheet, header, one.layout, body, settings, mark)
        reading.cell, reading.channel, reading.doubtful_number = one.name, None if one.name else str(number), doubt
        # Cells live for different times, so their columns end at different rows.
        measures = [field for name, field in one.layout.fields.items() if name in (VOLTAGE, *HOLDS.values())]
        blank = _rows_without([body.columns[field.place] for field in measures])
        reading.columns = take(reading.columns, np.delete(reading.columns["row"], blank))
        reading.rows_read = reading.rows
        readings += [reading] if reading.rows else []
        used |= {field.place for field in one.layout.fields.values() if reading.rows}
    first = readings[0] if readings else reading
    first.rejected = body.rejected
    first.rows_read += len(body.rejected)
    if len(readings) > 1:
        first.note("several_cells", f"Its columns are read as {len(readings):,} cells side by side.")
    note_unused(first, header, used, side_by_side=True)
    return readings or [first]


def _body(sheet: Sheet, header: Header, fields: Sequence[Field], kind: Kind, settings: IngestSettings) -> Body:
    first_row = sheet.row(header.line + 1, header.separator)
    may_guess_mark = kind == "log" or settings.decimal_mark == "auto"
    is_number = {field.place: may_guess_mark and _holds_numbers(field, first_row) for field in fields}
    return sheet.body(header, is_number, whole_rows=kind == "log")


def _decimal_mark(header: Header, fields: Sequence[Field], body: Body, settings: IngestSettings) -> str:
    numeric = [body.columns[field.place] for field in fields[:50] if field.dimension not in NOT_NUMBERS]
    return decimal_mark_of(numeric, settings, commas_separate=header.separator in (",", ""))


def _converted(
    sheet: Sheet, header: Header, layout: Layout, body: Body, settings: IngestSettings, decimal_mark: str
) -> tuple[Reading, Converter]:
    rows = np.arange(len(next(iter(body.columns.values()))))
    reading = Reading(layout.kind, layout.format.name, {"row": rows}, body.locate)
    converter = Converter(reading, settings, decimal_mark, layout.format.day_first)
    unused = ("sample", "channel") if layout.kind != "cells" else ()
    converter.add_all({name: field for name, field in layout.fields.items() if name not in unused}, body.columns)
    if layout.kind == "log":
        above = [sheet.row(line, header.separator) for line in range(header.line + 1)]
        read_preamble(["\t".join(cells) for cells in above[:-1]], reading, converter)
        reading.header_lines = len(above)
        reading.opening_lines = ((header.separator or ",").join(above[0]), (header.separator or ",").join(above[-1]))
    return reading, converter


def _doubtful_capacities(
    sheet: Sheet, header: Header, layouts: Sequence[Layout], settings: IngestSettings
) -> list[str | None]:
    """For each layout, a capacity in mAh such as `2.989`, if its mark may as well separate thousands."""
    # Where semicolons separate, the comma is the usual decimal mark. Elsewhere the point is.
    mark = {";": ".", "\t": ",", "|": ",", " ": ","}.get(header.separator)
    fields = (layout.fields.get("discharge_capacity_ah") for layout in layouts)
    places = [field.place if field and field.unit and field.unit.factor < 1 else None for field in fields]
    if not mark or settings.decimal_mark != "auto" or set(places) == {None}:
        return [None] * len(layouts)
    rows = [sheet.row(header.line + line, header.separator) for line in range(1, SAMPLE_ROWS)]
    numbers = [cell for row in rows for cell in row if re.fullmatch(r"\s*[-+]?\d+([.,]\d+)?\s*", cell)]
    if not may_be_thousands(numbers, mark):
        return [None] * len(layouts)
    columns = ([row[place] for row in rows if place is not None and len(row) > place] for place in places)
    return [next((text.strip() for text in column if mark in text), None) for column in columns]


def _holds_numbers(field: Field, first_row: Sequence[str]) -> bool:
    """Whether to try the column as plain numbers, which is by far the fastest way."""
    if field.dimension not in ("time", "clock", "extra"):
        return field.dimension not in NOT_NUMBERS
    cell = first_row[field.place] if field.place < len(first_row) else ""
    return bool(re.fullmatch(r"\s*[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?\s*", cell))


def _other_fields(header: Header, layout: Layout) -> dict[str, Field]:
    """The columns of a per-cycle table that its layout leaves over, under the names that they get as extras."""
    if layout.kind != "cycles":
        return {}
    taken = {field.place for field in (*layout.fields.values(), *layout.curve.values())}
    names = {place: clean_label(cell) for place, cell in enumerate(header.cells[: header.width]) if place not in taken}
    return {EXTRA + name: Field(place, name, "extra", None) for place, name in names.items()}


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
