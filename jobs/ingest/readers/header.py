"""Finds a sheet's header among titles, notes and blank rows."""

import re
from dataclasses import replace

from jobs.ingest.readers import limits
from jobs.ingest.readers.layout import Kind, Layout, Renames, layout_of
from jobs.ingest.readers.sheet import Header, Sheet
from jobs.ingest.readers.units import UNITS, bare, unit_named
from schemas.logs import NotALogError, OtherDataError, RefusalError

# A nested export has the header of its cycles above that of its records.
LINES_TO_RECORD_HEADER = 3
NUMBER = re.compile(r"\s*[-+]?[\d.,:]+([eE][-+]?\d+)?\s*")
MAPPING_HINT = 'If it has one under another name, map that in the setting `ingest.columns`, as I_cell = "Current (mA)".'


def find_header(sheet: Sheet, kinds: tuple[Kind, ...], renames: Renames) -> tuple[Header, Layout]:
    """The first header that suits the first of `kinds`, or else another of them."""
    fallback: tuple[Header, Layout] | None = None
    nearest: Layout | None = None
    rows_of_numbers = 0
    for header in sheet.candidates():
        if fallback and header.line > fallback[0].line + LINES_TO_RECORD_HEADER:
            break
        limits.require_columns(header.width if header.separator != " " else 0)
        if 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in header.cells[:20]) > len(header.cells[:20]) > 1:
            rows_of_numbers += 1
            continue
        for kind in kinds:
            layout = layout_of(header.cells, kind, renames)
            if layout.format.ignored_because:
                raise OtherDataError(layout.format.ignored_because)
            if layout.missing:
                nearest = max(nearest or layout, layout, key=lambda layout: len(layout.fields))
            elif _is_prose(header, layout):
                continue
            elif kind == kinds[0]:
                return _with_units_row(sheet, header, layout, renames)
            else:
                fallback = fallback or (header, layout)
    if fallback:
        return _with_units_row(sheet, *fallback, renames)
    raise _no_header(nearest, rows_of_numbers)


def _is_prose(header: Header, layout: Layout) -> bool:
    """A sentence about time, voltage and current, or a title that mentions a cell, is no header."""
    if header.separator == " ":
        return 3 * len(layout.fields) < header.width or (layout.kind == "cells" and len(layout.fields) < 2)
    return layout.kind == "cells" and len(layout.fields) < 2 and bare(layout.fields["cell_id"].header) != "cellid"


def _with_units_row(sheet: Sheet, header: Header, layout: Layout, renames: Renames) -> tuple[Header, Layout]:
    below = [cell.strip(" ()[]") for cell in sheet.row(header.line + 1, header.separator)][: len(header.cells)]
    if any(re.match(r"[-+]?\d", cell) and cell != "1" for cell in below):
        return header, layout
    units = {
        place: cell for place, cell in enumerate(below) if bare(cell) in UNITS and unit_named(cell) and cell != "1"
    }
    measured = {field.place for field in layout.fields.values() if field.dimension not in ("label", "state")}
    if not units.keys() & measured:
        return header, layout
    # A header that names its own unit keeps it.
    bare_places = {f.place for f in layout.fields.values() if f.unit is None or not re.search(r"[(\[/_]", f.header)}
    cells = tuple(f"{c} ({units[p]})" if p in units and p in bare_places else c for p, c in enumerate(header.cells))
    with_units = layout_of(cells, layout.kind, renames)
    usable = with_units if with_units.fields.keys() >= layout.fields.keys() else layout
    return replace(header, line=header.line + 1), usable


def _no_header(nearest: Layout | None, rows_of_numbers: int) -> RefusalError:
    if nearest and len(nearest.fields) >= 2 and rows_of_numbers:
        found = ", ".join(f"`{field.header[:40]}`" for field in nearest.fields.values())
        return RefusalError(f"It has no {' and no '.join(nearest.missing)} column, only {found}. {MAPPING_HINT}")
    if nearest and nearest.kind == "cells":
        return RefusalError("It has no `cell_id` column. Add one, with `nominal_capacity_ah` beside it.")
    reason = (
        "It has no header with time, voltage and current, or with cycle and discharge capacity, so it is no battery "
        "log. If it is one, name its columns in a first line, or map them in the setting `ingest.columns`."
    )
    return RefusalError(reason) if rows_of_numbers > 2 else NotALogError(reason)
