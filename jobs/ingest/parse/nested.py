"""Reads Neware's nested export, which indents step rows under their cycle, and records (samples) under their step."""

from fadecast.jobs.ingest.parse.headers.layout import Field, Layout, Renames, layout_of
from fadecast.jobs.ingest.parse.headers.unit_spellings import normalise
from fadecast.jobs.ingest.parse.raw_table import TableKind
from fadecast.jobs.ingest.parse.sheets.grid import body_from_rows
from fadecast.jobs.ingest.parse.sheets.sheet import Body, Header, Sheet
from fadecast.schemas.measurement_columns import CYCLE

# The headers of the cycles and of the steps stand above that of the records.
OUTER_HEADERS = 2


def nested_cycle_field(sheet: Sheet, header: Header, layout: Layout, renames: Renames) -> Field | None:
    """Return the cycle number column of a nested Neware export, or None if the sheet is not one.

    Such an export has separate header lines for its cycle, step and sample rows. `header` is that of the samples, so
    the cycle column is looked for in the lines above it.
    """
    is_indented = not normalise(header.names[0])
    if layout.kind != TableKind.LOG or not is_indented or CYCLE in layout.fields:
        return None
    for line in range(max(0, header.line - OUTER_HEADERS), header.line):
        above = layout_of(tuple(sheet.row(line, header.separator)), TableKind.CYCLES, renames)
        cycle = above.fields.get("cycle")
        if not above.missing and cycle and cycle.index == 0:
            return cycle
    return None


def nested_body(sheet: Sheet, header: Header, column_indices: list[int]) -> Body:
    """Return the sample rows of a nested Neware export, each with its cycle number in its empty first field.

    The rows that summarise a cycle or a step are left out.
    """
    indent = next(index for index, name in enumerate(header.names) if name.strip())
    records: list[tuple[int, list[object]]] = []
    cycle: object = ""
    for number, fields in sheet.rows_below(header):
        if str(fields[0]).strip():
            cycle = fields[0]
        elif not any(str(field).strip() for field in fields[:indent]):
            records.append((number, [cycle, *fields[1:]]))
    return body_from_rows(records, column_indices)
