"""Neware's nested export, which indents steps under their cycle, and records under their step."""

from fadecast.jobs.ingest.readers.grid import body_of
from fadecast.jobs.ingest.readers.layout import Field, Layout, Renames, layout_of
from fadecast.jobs.ingest.readers.sheet import Body, Header, Sheet
from fadecast.jobs.ingest.readers.units import bare
from fadecast.schemas.logs import CYCLE


def nested_cycle_field(sheet: Sheet, header: Header, layout: Layout, renames: Renames) -> Field | None:
    """Returns the cycle column of the header above that of the records, if the export is nested."""
    if layout.kind != "log" or bare(header.cells[0]) or CYCLE in layout.fields:
        return None
    for line in range(max(0, header.line - 2), header.line):
        above = layout_of(tuple(sheet.row(line, header.separator)), "cycles", renames)
        if not above.missing and (cycle := above.fields.get("cycle")) and cycle.place == 0:
            return cycle
    return None


def nested_body(sheet: Sheet, header: Header, places: list[int]) -> Body:
    """Returns the records, each with its cycle's number in the empty first cell. Summary rows are left out."""
    indent = next(place for place, cell in enumerate(header.cells) if cell.strip())
    records: list[tuple[int, list[object]]] = []
    cycle: object = ""
    for line, cells in sheet.rows_below(header):
        if str(cells[0]).strip():
            cycle = cells[0]
        elif not any(str(cell).strip() for cell in cells[:indent]):
            records.append((line, [cycle, *cells[1:]]))
    return body_of(records, places)
