"""Opens a workbook, unless a sheet spans more cells than can be held."""

import io
import re
import zipfile

from fadecast.jobs.ingest.readers import limits
from fadecast.jobs.ingest.readers.grid import GridSheet
from fadecast.jobs.ingest.readers.sheet import Sheet
from fadecast.schemas.logs import RefusalError

DECLARED_CORNER = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')
# A sheet up to this size is searched for its farthest cell. A larger one is taken at its word.
SEARCHED_BYTES = 8 * limits.MIB


def workbook_sheets(content: bytes) -> list[Sheet]:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    return [GridSheet(name, book.get_sheet_by_name(name).to_python(skip_empty_area=False)) for name in book.sheet_names]


def require_bounded_sheets(archive: zipfile.ZipFile) -> None:
    """Refuses a sheet whose rectangle is too large to hold, as one stray cell in a far corner makes it."""
    for member in archive.infolist():
        if not re.fullmatch(r"xl/worksheets/[^/]*\.xml", member.filename):
            continue
        with archive.open(member) as sheet:
            xml = sheet.read(SEARCHED_BYTES)
        is_whole = len(xml) < SEARCHED_BYTES
        cells = FILLED_CELL.findall(xml) if is_whole else DECLARED_CORNER.findall(xml[:4096])
        if not cells:
            continue
        letters = max({column for column, _ in cells}, key=_column_number)
        rows = max(int(row) for _, row in cells)
        limit = limits.SMALL_SHEET_CELLS if is_whole else limits.SHEET_CELLS
        if _column_number(letters) * rows > limit:
            raise RefusalError(
                f"A sheet reaches to cell {letters.decode()}{rows}, past the limit of {limit:,} cells for its size. "
                "Delete any stray cells outside the table, or export it as CSV."
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
