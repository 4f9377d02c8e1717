"""Opens a workbook, unless its sheets span more cells than can be held."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.parsers import expat

from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.findings import RefusalError
from fadecast.jobs.ingest.parse.sheets.grid import GridSheet
from fadecast.jobs.ingest.parse.sheets.sheet import Sheet

FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br\s*=\s*["']([A-Za-z]+)(\d+)["'][^>]*(?<!/)>(?!</)""")
CELL_WITHOUT_ADDRESS = re.compile(rb"<(?:\w+:)?c(?:>|\s(?![^>]*\br\s*=))")
ROW = re.compile(rb"""<(?:\w+:)?row\b(?:[^>]*?\br\s*=\s*["'](\d+))?""")
# A filled cell takes ten times this much XML, so a sheet that spans more is nearly empty.
MIN_BYTES_PER_CELL = 2
BLOCK_BYTES = 8 * limits.MIB


def workbook_sheets(content: bytes) -> list[Sheet]:
    """Return every sheet of an Excel or OpenDocument workbook."""
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    return [GridSheet(name, book.get_sheet_by_name(name).to_python(skip_empty_area=False)) for name in book.sheet_names]


def require_bounded_sheets(archive: zipfile.ZipFile) -> None:
    """Refuse sheets whose rectangles are too large to hold, as one stray cell in a far corner makes them."""
    members = [member for member in archive.infolist() if re.fullmatch(r"xl/.*\.xml|content\.xml", member.filename)]
    fillable = sum(member.file_size for member in members) // MIN_BYTES_PER_CELL
    limit = min(max(fillable, limits.SMALL_SHEET_CELLS), limits.MAX_SHEET_CELLS)
    cells = 0
    for member in members:
        with archive.open(member) as xml:
            corners = _OpenDocumentExtent(xml).corners if member.filename == "content.xml" else [_excel_corner(xml)]
        for rows, columns in corners:
            cells += rows * columns
            if cells > limit:
                raise RefusalError(
                    f"A sheet reaches to row {rows:,} and column {columns:,}, past the limit of {limit:,} cells for "
                    "a workbook of its size. Delete any stray cells outside the table, or export it as CSV."
                )


def _excel_corner(xml: IO[bytes]) -> tuple[int, int]:
    """Return the last row and the last column of an Excel sheet that hold a value."""
    last_row = last_column = 0
    for rows in _whole_rows(xml):
        if cells := FILLED_CELL.findall(rows):
            letters, numbers = map(set, zip(*cells, strict=True))
            last_row = max(last_row, *map(int, numbers))
            last_column = max(last_column, *map(_column_number, letters))
        if CELL_WITHOUT_ADDRESS.search(rows):  # Such cells and rows follow the ones before them.
            parts = ROW.split(rows)
            for number, row in zip(parts[1::2], parts[2::2], strict=True):
                last_row = max(last_row, int(number)) if number else last_row + 1
                last_column = max(last_column, len(CELL_WITHOUT_ADDRESS.findall(row)))
    return last_row, last_column


def _whole_rows(xml: IO[bytes]) -> Iterator[bytes]:
    """Yield a sheet's XML in blocks that end where a row does."""
    rest = b""
    while block := xml.read(BLOCK_BYTES):
        rows, end, rest = (rest + block).rpartition(b"row>")
        yield rows + end
        rest = rest[-BLOCK_BYTES:]


def _column_number(letters: bytes) -> int:
    """Return the number of the column that Excel calls by these letters: 1 for A, and 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper())))


class _OpenDocumentExtent:
    """Finds each sheet's last row and column that hold a value. One element may stand for any number of either."""

    def __init__(self, xml: IO[bytes]) -> None:
        """Parse the XML, and store each sheet's last row and column in `corners`."""
        self.corners = [(0, 0)]
        self._row = self._column = 0
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._on_element
        parser.ParseFile(xml)

    def _on_element(self, tag: str, attributes: dict[str, str]) -> None:
        """Handle an XML start tag: track the current row and column, and record the furthest that hold a value."""
        if tag == "table:table":
            self.corners.append((0, 0))
            self._row = 0
        elif tag == "table:table-row":
            self._row += int(attributes.get("table:number-rows-repeated", 1))
            self._column = 0
        elif tag.endswith("table-cell"):
            self._column += int(attributes.get("table:number-columns-repeated", 1))
            if any("value" in name or "formula" in name for name in attributes):
                self.corners[-1] = self._row, max(self.corners[-1][1], self._column)
