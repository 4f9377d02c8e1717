"""Finds a sheet's header among titles, notes and blank rows."""

import re
from collections.abc import Sequence
from dataclasses import replace

from fadecast.jobs.ingest.readers import limits
from fadecast.jobs.ingest.readers.layout import Kind, Layout, Renames, layout_of, name_and_unit
from fadecast.jobs.ingest.readers.sheet import Header, Sheet
from fadecast.jobs.ingest.readers.side_by_side import HOLDS, Series, named_columns, repeated_columns
from fadecast.jobs.ingest.readers.units import UNITS, bare, unit_named
from fadecast.jobs.ingest.readers.unused import listed
from fadecast.schemas.logs import NotALogError, OtherDataError, RefusalError

# A nested export has the header of its cycles above that of its records.
LINES_TO_RECORD_HEADER = 3
NUMBER = re.compile(r"\s*[-+]?[\d.,:]+([eE][-+]?\d+)?\s*")
# For each column that may be missing, a name to map the file's own to.
KNOWN_AS = {
    "time": "Test time (s)",
    "voltage": "Voltage (V)",
    "current": "Current (A)",
    "cycle": "Cycle",
    "discharge capacity": "Discharge capacity (Ah)",
    "cell_id": "cell_id",
}


def find_header(sheet: Sheet, kinds: tuple[Kind, ...], renames: Renames) -> tuple[Header, list[Series]]:
    """Returns the first header that suits the first of `kinds`, or else another, and the columns of each cell in it."""
    fallback: tuple[Header, Layout] | None = None
    nearest: tuple[Header, Layout] | None = None
    incomplete: list[Header] = []
    rows_of_numbers = lines = 0
    for header in sheet.candidates():
        lines = header.line
        if fallback and header.line > fallback[0].line + LINES_TO_RECORD_HEADER:
            break
        limits.require_columns(header.width if header.separator != " " else 0)
        if _is_numbers(header.cells):
            rows_of_numbers += 1
            continue
        incomplete += [header] if not rows_of_numbers and header.separator != " " and header.width > 1 else []
        for kind in kinds:
            layout = layout_of(header.cells, kind, renames)
            if layout.format.ignored_because:
                raise OtherDataError(layout.format.ignored_because)
            if layout.missing:
                nearest = max(nearest or (header, layout), (header, layout), key=lambda one: _nearness(one[1]))
            elif _is_prose(header, layout):
                continue
            elif kind == kinds[0]:
                return _with_series(sheet, header, layout, renames)
            else:
                fallback = fallback or (header, layout)
    if fallback:
        return _with_series(sheet, *fallback, renames)
    for header in incomplete if "cycles" in kinds else ():
        if found := _with_named_columns(sheet, header, renames):
            return found
    raise _no_header(nearest, rows_of_numbers, searched_all=lines < limits.LINES_ABOVE_HEADER)


def _is_numbers(cells: Sequence[str]) -> bool:
    """Whether a row is mostly numbers. A header may name its cells by number, but begins with `Cycle`."""
    filled = [cell for cell in cells[:20] if cell.strip()]
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in filled)
    return 2 * numbers > len(filled) > 0 and bare(filled[0]) != "cycle"


def _with_series(sheet: Sheet, header: Header, layout: Layout, renames: Renames) -> tuple[Header, list[Series]]:
    titles = sheet.row(header.line - 1, header.separator) if header.line else []
    repeated = repeated_columns(header.cells, titles, layout) if layout.kind != "cells" else []
    with_units, layout_with_units = _with_units_row(sheet, header, layout, renames)
    for number, one in enumerate(repeated):
        fields = {name: replace(f, unit=layout_with_units.fields[name].unit) for name, f in one.layout.fields.items()}
        repeated[number] = Series(one.name, replace(layout, fields=fields))
    return with_units, repeated or [Series(None, layout_with_units)]


def _with_named_columns(sheet: Sheet, header: Header, renames: Renames) -> tuple[Header, list[Series]] | None:
    """Tries the header as one with a column for each cell. Units may also stand below it, or in a title."""
    below = sheet.row(header.line + 1, header.separator)
    if _runs_across(header.cells, below):
        raise RefusalError("Its cycles run across the sheet. Transpose it, so that each cycle has a row.")
    is_units_row = any(below) and not any(map(NUMBER.fullmatch, below))
    titles = (cell for line in range(header.line) for cell in sheet.row(line, header.separator))
    title_units = (name_and_unit(title.strip())[1] for title in titles)
    in_title = next((unit for unit in title_units if unit and unit.dimension in HOLDS), None)
    units = [in_title] * len(header.cells)
    if is_units_row:
        units = [unit_named(cell) if bare(cell) else None for cell in below] + units
    series = named_columns(header.cells, units, renames)
    return (replace(header, line=header.line + is_units_row), series) if series else None


def _runs_across(header: Sequence[str], below: Sequence[str]) -> bool:
    """Whether `Cycle, 1, 2, 3` stands above a name and its capacities."""
    are_cycles = bare(header[0]) == "cycle" and all(map(NUMBER.fullmatch, header[1:]))
    return are_cycles and len(below) > 1 and not NUMBER.fullmatch(below[0]) and bool(NUMBER.fullmatch(below[1]))


def _is_prose(header: Header, layout: Layout) -> bool:
    """Whether a line only mentions the right words, as a sentence about time, voltage and current does."""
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


def _nearness(layout: Layout) -> tuple[int, int]:
    return len(layout.fields), -len(layout.missing)


def _no_header(nearest: tuple[Header, Layout] | None, rows_of_numbers: int, searched_all: bool) -> RefusalError:
    if nearest:
        header, layout = nearest
        if layout.fields and rows_of_numbers and (len(layout.fields) >= 2 or len(layout.missing) == 1):
            return RefusalError(
                f"It has no {' and no '.join(layout.missing)} column, only {listed(header.cells)}. If it has one under "
                f'another name, map that in the setting `ingest.columns`, as NAME = "{KNOWN_AS[layout.missing[0]]}".'
            )
        if layout.kind == "cells":
            return RefusalError("It has no `cell_id` column. Add one, with `nominal_capacity_ah` beside it.")
    if not searched_all and rows_of_numbers <= 2:
        limit = limits.LINES_ABOVE_HEADER
        return NotALogError(f"It has no header within the limit of {limit:,} lines. Remove the lines above its header.")
    reason = (
        "It has no header with time, voltage and current, or with cycle and discharge capacity, so it seems to be no "
        "battery log. If it is one, name its columns in a first line, or map them in the setting `ingest.columns`."
    )
    return RefusalError(reason) if rows_of_numbers > 2 else NotALogError(reason)
