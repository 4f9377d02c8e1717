"""Rows of cells held in memory: a workbook's sheet, or the records of a nested export."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta

import pyarrow as pa

from fadecast.jobs.ingest.readers import limits
from fadecast.jobs.ingest.readers.sheet import Body, Header, filled_width

# Excel shows a duration of a day or more as a date just after its epoch.
EXCEL_DAY_ZERO = datetime(1899, 12, 31)  # noqa: DTZ001


class GridSheet:
    def __init__(self, name: str, rows: Sequence[Sequence[object]]) -> None:
        self.name, self._rows = name, rows

    def candidates(self) -> Iterator[Header]:
        for line in range(min(len(self._rows), limits.LINES_ABOVE_HEADER + 1)):
            yield Header(line, tuple(self.row(line, "")))

    def row(self, line: int, separator: str) -> Sequence[str]:
        return [as_text(cell) for cell in self._rows[line]] if line < len(self._rows) else []

    def body(self, header: Header, is_number: Mapping[int, bool], whole_rows: bool) -> Body:
        return body_of(list(self.rows_below(header)), is_number)

    def rows_below(self, header: Header) -> Iterator[tuple[int, Sequence[object]]]:
        numbered = enumerate(self._rows[header.line + 1 :], header.line + 2)
        return ((line, cells) for line, cells in numbered if filled_width(cells))


def body_of(rows: Sequence[tuple[int, Sequence[object]]], places: Iterable[int]) -> Body:
    columns = {place: _column([cells[place] if place < len(cells) else "" for _, cells in rows]) for place in places}
    return Body(columns, lambda chosen: [(rows[n][0], ",".join(map(as_text, rows[n][1]))) for n in chosen])


def as_text(cell: object) -> str:
    if isinstance(cell, datetime) and cell.year < 1905:
        cell = cell - EXCEL_DAY_ZERO
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, float):
        # With an exponent, nobody can take the point for a thousands mark.
        return f"{cell:.0f}" if cell.is_integer() else f"{cell!r}" if "e" in repr(cell) else f"{cell!r}e0"
    return str(cell)


def _column(cells: list[object]) -> pa.Array:
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())  # type: ignore[arg-type]
    return pa.array(list(map(as_text, cells)), pa.string())
