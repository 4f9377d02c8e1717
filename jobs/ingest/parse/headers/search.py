"""Finds a sheet's header among titles, notes and blank rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.findings import NoCyclingDataError, NotALogError, RefusalError
from fadecast.jobs.ingest.parse.headers.advice import NUMBER, advice_for_unknown_header, missing_columns_refusal
from fadecast.jobs.ingest.parse.headers.layout import Layout, Renames, layout_of, split_unit
from fadecast.jobs.ingest.parse.headers.side_by_side import MEASURE_OF, CellColumns, named_columns, repeated_columns
from fadecast.jobs.ingest.parse.headers.unit_spellings import UNITS, Dimension, normalise, unit_named
from fadecast.jobs.ingest.parse.raw_table import TableKind
from fadecast.jobs.ingest.parse.sheets.sheet import Header, Sheet

# A nested export has the header of its cycles up to this many lines above that of its records.
LINES_TO_RECORD_HEADER = 3
FIELDS_TO_JUDGE_A_ROW = 20
# A line that is split at spaces is a sentence if it has more than this many words for each known name.
WORDS_PER_KNOWN_NAME = 3
# A file with no header and more rows of numbers than this is meant as data.
STRAY_ROWS_OF_NUMBERS = 2


@dataclass(frozen=True)
class FoundHeader:
    """A sheet's header, and the columns of each cell in it. Most sheets have one set of columns, with no name."""

    header: Header
    cells: list[CellColumns]


def find_header(sheet: Sheet, kinds: tuple[TableKind, ...], renames: Renames) -> FoundHeader:
    """Return the sheet's first header that has the required columns of one of the `kinds` of table.

    A header of `kinds[0]` is preferred if it is at most `LINES_TO_RECORD_HEADER` lines below that one. If no header has
    the required columns, look for a per-cycle header with a column for each cell. Raise `RefusalError` if there is
    none.
    """
    second_choice: tuple[Header, Layout] | None = None
    incomplete: list[tuple[Header, Layout]] = []
    above_numbers: list[Header] = []
    rows_of_numbers = 0
    last_line = 0
    for header in sheet.possible_headers():
        last_line = header.line
        if second_choice and header.line > second_choice[0].line + LINES_TO_RECORD_HEADER:
            break
        if header.separator != " ":
            limits.require_columns(header.width)
        if _is_mostly_numbers(header.names):
            rows_of_numbers += 1
            continue
        if not rows_of_numbers:
            above_numbers.append(header)
        for layout in _layouts(header, kinds, renames):
            if layout.missing:
                incomplete.append((header, layout))
            elif layout.kind == kinds[0]:
                return _with_units_and_cells(sheet, header, layout, renames)
            else:
                second_choice = second_choice or (header, layout)
    if second_choice:
        return _with_units_and_cells(sheet, *second_choice, renames)
    if TableKind.CYCLES in kinds and (found := _find_column_for_each_cell(sheet, above_numbers, renames)):
        return found
    raise _no_header_refusal(sheet, incomplete, rows_of_numbers, searched_all=last_line < limits.MAX_LINES_ABOVE_HEADER)


def _layouts(header: Header, kinds: tuple[TableKind, ...], renames: Renames) -> list[Layout]:
    """Return what a possible header would mean in each of these kinds of table.

    A layout is left out if the line has its required columns only by being a sentence with those words. Raise
    `NoCyclingDataError` for a format such as an impedance sweep.
    """
    layouts = [layout_of(header.names, kind, renames) for kind in kinds]
    if reason := layouts[0].format.ignored_because:
        raise NoCyclingDataError(reason)
    return [layout for layout in layouts if layout.missing or not _is_prose(header, layout)]


def _is_mostly_numbers(fields: Sequence[str]) -> bool:
    """Return whether a row is mostly numbers, and so is data. A header such as `Cycle, 1, 2, 3` does not count."""
    filled = [field for field in fields[:FIELDS_TO_JUDGE_A_ROW] if field.strip()]
    numbers = sum(bool(NUMBER.fullmatch(field)) for field in filled)
    return numbers > len(filled) / 2 and normalise(filled[0]) != "cycle"


def _is_prose(header: Header, layout: Layout) -> bool:
    """Return whether a line has the required column names only by chance, as a sentence or title may.

    That is so if it is split at spaces and has too many unknown words. In `cells.csv` it is also so if its only known
    name is the id column's, unless that is spelt `cell_id` and the line is not split at spaces.
    """
    has_only_an_id = layout.kind == TableKind.CELLS and len(layout.fields) < 2
    if header.separator == " ":
        return has_only_an_id or header.width > WORDS_PER_KNOWN_NAME * len(layout.fields)
    return has_only_an_id and normalise(layout.fields["cell_id"].header) != "cellid"


def _with_units_and_cells(sheet: Sheet, header: Header, layout: Layout, renames: Renames) -> FoundHeader:
    """Complete a header with the row of units below it, and split it if it repeats its columns for several cells."""
    titles = sheet.row(header.line - 1, header.separator) if header.line else []
    repeated = repeated_columns(header.names, titles, layout) if layout.kind != TableKind.CELLS else []
    header, with_units = _with_units_row(sheet, header, layout, renames)
    cells = []
    for cell in repeated:
        fields = {name: replace(field, unit=with_units.fields[name].unit) for name, field in cell.layout.fields.items()}
        cells.append(CellColumns(cell.name, replace(layout, fields=fields)))
    return FoundHeader(header, cells or [CellColumns(None, with_units)])


def _with_units_row(sheet: Sheet, header: Header, layout: Layout, renames: Renames) -> tuple[Header, Layout]:
    """Return the header and its layout with the units from the next row, if that is a row of units.

    The header's line number then moves to that row, so that the data starts below it.
    """
    below = [field.strip(" ()[]") for field in sheet.row(header.line + 1, header.separator)][: len(header.names)]
    below = ["" if field == "1" else field for field in below]  # The unit of a count, or a first cycle's number.
    if any(re.match(r"[-+]?\d", field) for field in below):
        return header, layout
    units = {index: field for index, field in enumerate(below) if normalise(field) in UNITS and unit_named(field)}
    measured = [field for field in layout.fields.values() if field.dimension not in (Dimension.LABEL, Dimension.STATE)]
    if not any(field.index in units for field in measured):
        return header, layout
    names = list(header.names)
    for field in layout.fields.values():
        names_its_unit = field.unit is not None and re.search(r"[(\[/_]", field.header)
        if field.index in units and not names_its_unit:
            names[field.index] += f" ({units[field.index]})"
    with_units = layout_of(tuple(names), layout.kind, renames)
    loses_a_column = not with_units.fields.keys() >= layout.fields.keys()
    return replace(header, line=header.line + 1), layout if loses_a_column else with_units


def _find_column_for_each_cell(sheet: Sheet, headers: Sequence[Header], renames: Renames) -> FoundHeader | None:
    """Return the first header with a capacity column for each cell, such as `Cycle, Cell A, Cell B`, or None.

    The unit may be in the header, in the row below it, or in a title above it. A transposed table is refused.
    """
    for header in headers:
        if header.separator == " " or header.width < 2:
            continue
        below = sheet.row(header.line + 1, header.separator)
        if _has_cycles_as_columns(header.names, below):
            raise RefusalError("Its cycles run across the sheet. Transpose it, so that each cycle has a row.")
        titles = (field for line in range(header.line) for field in sheet.row(line, header.separator))
        title_units = (split_unit(title.strip())[1] for title in titles)
        title_unit = next((unit for unit in title_units if unit and unit.dimension in MEASURE_OF), None)
        units = [title_unit] * len(header.names)
        has_units_row = any(below) and not any(map(NUMBER.fullmatch, below))
        if has_units_row:
            units[: len(below)] = [unit_named(field) if normalise(field) else None for field in below]
        if cells := named_columns(header.names, units, renames):
            return FoundHeader(replace(header, line=header.line + 1) if has_units_row else header, cells)
    return None


def _has_cycles_as_columns(names: Sequence[str], below: Sequence[str]) -> bool:
    """Return whether a table is transposed: its header is `Cycle, 1, 2, 3`, above a cell's name and capacities."""
    are_cycles = normalise(names[0]) == "cycle" and all(map(NUMBER.fullmatch, names[1:]))
    return are_cycles and len(below) > 1 and not NUMBER.fullmatch(below[0]) and bool(NUMBER.fullmatch(below[1]))


def _no_header_refusal(
    sheet: Sheet, incomplete: list[tuple[Header, Layout]], rows_of_numbers: int, searched_all: bool
) -> RefusalError:
    """Return the refusal that best explains why no row is a header. `incomplete` are the rows that lack columns."""
    if incomplete:
        header, layout = max(incomplete, key=lambda pair: (len(pair[1].fields), -len(pair[1].missing)))
        if layout.kind == TableKind.CELLS and not (layout.fields and rows_of_numbers):
            return RefusalError("It has no `cell_id` column. Add one, with `nominal_capacity_ah` beside it.")
        is_nearly_a_header = len(layout.fields) >= 2 or len(layout.missing) == 1
        if rows_of_numbers and is_nearly_a_header:
            return missing_columns_refusal(sheet, header, layout)
    is_data = rows_of_numbers > STRAY_ROWS_OF_NUMBERS
    if not searched_all and not is_data:
        limit = limits.MAX_LINES_ABOVE_HEADER
        return NotALogError(f"It has no header within the limit of {limit:,} lines. Remove the lines above its header.")
    reason = (
        "It has no header with time, voltage and current, or with cycle and discharge capacity, so it seems to be no "
        "battery log."
    )
    if not is_data:
        return NotALogError(f"{reason} If it is one, name its columns in a first line.")
    return RefusalError(f"{reason} {advice_for_unknown_header(sheet, incomplete)}")
