"""Reads the tables in a file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobs.ingest.readers.columns import NOT_NUMBERS, Converter, clean_label
from jobs.ingest.readers.containers import open_sheets
from jobs.ingest.readers.grid import body_of
from jobs.ingest.readers.header import find_header
from jobs.ingest.readers.layout import Field, Kind, Layout, Renames, layout_of
from jobs.ingest.readers.sheet import Body, Header, Sheet
from jobs.ingest.readers.units import bare
from schemas.frames import Array, take
from schemas.logs import CYCLE, NotALogError, Reading, RefusalError
from schemas.settings.ingest import IngestSettings

EXTRA = "extra:"
# Columns of a per-cycle table that number things and measure nothing.
BOOKKEEPING = re.compile(r"(^|[_ ])(id|index|no|number|file|completed)$|^unnamed|^$", re.IGNORECASE)
BARCODE = re.compile(r"(?:barcode|serial number|条码)[:=,;\t ]+(?=\S*\d)([\w.-]{4,})[,;\t ]*$", re.IGNORECASE)
CHANNEL_SHEET = re.compile(r"channel[_ -]?(\d+(?:-\d+)?)", re.IGNORECASE)


def read_tables(content: bytes, settings: IngestSettings, kinds: tuple[Kind, ...] = ("log", "cycles")) -> list[Reading]:
    """A workbook's raw logs if it has any, since its other sheets only summarise them; else its other tables."""
    readings, refusals = [], list[RefusalError]()
    for sheet in open_sheets(content):
        try:
            readings.append(_read_sheet(sheet, settings, kinds))
        except RefusalError as refusal:
            refusals.append(refusal)
    if not readings:
        raise min(refusals, key=lambda r: isinstance(r, NotALogError), default=RefusalError("It has no sheets."))
    readings = [reading for reading in readings if reading.rows or reading.rejected] or readings[:1]
    readings = [reading for reading in readings if reading.kind == "log"] or readings
    if len({reading.channel for reading in readings} - {None}) < 2:
        readings = [replace(reading, channel=None) for reading in readings]
    return readings


def _read_sheet(sheet: Sheet, settings: IngestSettings, kinds: tuple[Kind, ...]) -> Reading:
    renames = tuple(settings.columns.items())
    header, layout = find_header(sheet, kinds, renames)
    reading = _read_body(sheet, header, layout, settings)
    as_cycles = layout_of(header.cells, "cycles", renames)
    if layout.kind == "log" and not as_cycles.missing and _has_one_row_per_cycle(reading):
        reading = _read_body(sheet, header, as_cycles, settings)
    above = ("\t".join(sheet.row(line, header.separator)) for line in range(header.line))
    if barcodes := [found[1] for line in above if (found := BARCODE.search(line[-200:]))]:
        reading.labels.setdefault("barcode", barcodes[:1])
    reading.channel = channel[1] if (channel := CHANNEL_SHEET.match(sheet.name)) else None
    return reading


def _has_one_row_per_cycle(reading: Reading) -> bool:
    """A cycler's statistics sheet has a time, a voltage and a current too."""
    cycles = reading.columns.get(CYCLE)
    return cycles is not None and len(cycles) > 1 and bool(np.mean(np.diff(cycles[:1000]) != 0) > 0.9)


def _read_body(sheet: Sheet, header: Header, layout: Layout, settings: IngestSettings) -> Reading:
    fields = dict(layout.fields)
    extras = _extra_fields(header, layout)
    nested_cycle = _nested_cycle_field(sheet, header, layout, tuple(settings.columns.items()))
    wanted = [*fields.values(), *layout.curve.values(), *extras.values()]
    if nested_cycle:
        fields[CYCLE] = nested_cycle
        body = _nested_body(sheet, header, [0, *(field.place for field in wanted)])
    else:
        first_row = sheet.row(header.line + 1, header.separator)
        body = sheet.body(header, {f.place: _holds_numbers(f, first_row) for f in wanted}, layout.kind == "log")
    rows = np.arange(len(next(iter(body.columns.values()))))
    reading = Reading(layout.kind, layout.format.name, {"row": rows}, body.locate, rejected=body.rejected)
    converter = Converter(reading, settings, layout.format.day_first)
    numeric = [body.columns[field.place] for field in wanted[:50] if field.dimension not in NOT_NUMBERS]
    converter.settle_decimal_mark(numeric, commas_separate=header.separator in (",", ""))
    converter.add_all(fields, body.columns)
    for name, field in extras.items():
        if np.isfinite(values := converter.numbers(field, body.columns[field.place])).any():
            reading.columns[EXTRA + name] = values
    if layout.curve:
        reading.curve_v = np.array(sorted(layout.curve, reverse=True))
        points = [layout.curve[voltage] for voltage in reading.curve_v]
        reading.columns["curve_ah"] = np.column_stack([converter.numbers(f, body.columns[f.place]) for f in points])
    _drop_blank_rows(reading, body.columns)
    return reading


def _holds_numbers(field: Field, first_row: Sequence[str]) -> bool:
    """Whether to try the column as plain numbers, which is by far the fastest way."""
    if field.dimension not in ("time", "clock", "extra"):
        return field.dimension not in NOT_NUMBERS
    cell = first_row[field.place] if field.place < len(first_row) else ""
    return bool(re.fullmatch(r"\s*[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?\s*", cell))


def _extra_fields(header: Header, layout: Layout) -> dict[str, Field]:
    if layout.kind != "cycles":
        return {}
    taken = {field.place for field in (*layout.fields.values(), *layout.curve.values())}
    names = {place: clean_label(cell) for place, cell in enumerate(header.cells) if place not in taken}
    return {name: Field(place, name, "extra", None) for place, name in names.items() if not BOOKKEEPING.search(name)}


def _nested_cycle_field(sheet: Sheet, header: Header, layout: Layout, renames: Renames) -> Field | None:
    """Neware's nested export indents steps under their cycle, and records under their step."""
    if layout.kind != "log" or bare(header.cells[0]) or CYCLE in layout.fields:
        return None
    for line in range(max(0, header.line - 2), header.line):
        above = layout_of(tuple(sheet.row(line, header.separator)), "cycles", renames)
        if not above.missing and above.fields["cycle"].place == 0:
            return above.fields["cycle"]
    return None


def _nested_body(sheet: Sheet, header: Header, places: list[int]) -> Body:
    """The records, each with its cycle's number in the empty first cell. Summary rows are left out."""
    indent = next(place for place, cell in enumerate(header.cells) if cell.strip())
    records: list[tuple[int, list[object]]] = []
    cycle: object = ""
    for line, cells in sheet.rows_below(header):
        if str(cells[0]).strip():
            cycle = cells[0]
        elif not any(str(cell).strip() for cell in cells[:indent]):
            records.append((line, [cycle, *cells[1:]]))
    return body_of(records, places)


def _drop_blank_rows(reading: Reading, raw: Mapping[int, pa.Array]) -> None:
    """Rows of bare separators are no rows."""
    rows: Array = reading.columns["row"]
    for values in sorted(raw.values(), key=lambda values: pa.types.is_string(values.type)):
        if not len(rows) or (not values.null_count and not pa.types.is_string(values.type)):
            return
        values = values.take(rows)
        if pa.types.is_string(values.type):
            values = pc.if_else(pc.equal(pc.utf8_trim_whitespace(values), ""), None, values)
        rows = rows[values.is_null().to_numpy(zero_copy_only=False)]
    blank = [row for row, (_, text) in zip(rows, reading.locate(rows), strict=True) if not bare(text)]
    if blank:
        reading.columns = take(reading.columns, np.delete(reading.columns["row"], blank))
