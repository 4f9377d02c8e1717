"""Reads a load file: the current that is planned for each cell."""

import csv
import difflib
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from fadecast.infra.storage import Location
from fadecast.lstm.state.answer import Load
from fadecast.schemas.errors import UsageError

COLUMNS = ("cell_id", "seconds_ahead", "current_ampere")
LONGEST_S = 24 * 3600
LARGEST_BYTES = 256 << 20
EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")

NumberedRows = Iterable[tuple[int, Sequence[object]]]


def read_loads(file: Location, cell_ids: Collection[str]) -> dict[str, Load]:
    """Each cell's load. `cell_ids` are the cells that have raw logs."""
    if not file.exists() or file.is_folder():
        raise UsageError(f"There is no load file {file}. Name a CSV file with the columns {', '.join(COLUMNS)}.")
    with file.open() as stream:
        content = stream.read(LARGEST_BYTES + 1)
    if len(content) > LARGEST_BYTES:
        raise UsageError(f"{file} is over {LARGEST_BYTES >> 20} MiB. Split it by cell.")
    if b"\0" in content:
        raise UsageError(f"{file} is not plain text. Save it as CSV, in UTF-8.")
    lines = content.decode("utf-8-sig", errors="replace").splitlines()
    return loads_from_rows(_rows(lines), str(file), cell_ids)


def loads_from_rows(rows: NumberedRows, name: str, cell_ids: Collection[str]) -> dict[str, Load]:
    """`rows` begin with their header, and each has its line's number. Errors name them by `name`."""
    remaining = iter(rows)
    header = [_label(str(cell)) for cell in next(remaining, (0, ()))[1]]
    if missing := [column for column in COLUMNS if column not in header]:
        raise UsageError(f"{name} has no column {' or '.join(missing)}. Its header must name {', '.join(COLUMNS)}.")
    places = [header.index(column) for column in COLUMNS]
    planned: dict[str, list[tuple[float, float]]] = defaultdict(list)
    body = list(remaining)
    numbers = (str(row[place]).strip() for _, row in body for place in places[1:] if place < len(row))
    marks = {mark for text in numbers if not EITHER_MARK.fullmatch(text) for mark in ".," if mark in text}
    for line, row in body:
        cell_id, seconds, current = (str(row[place]).strip() if place < len(row) else "" for place in places)
        try:
            if any(str(cell).strip() for cell in row[len(header) :]):
                raise ValueError("it has more fields than the header. With decimal commas, separate fields by `;`.")
            own = planned[_known(cell_id, cell_ids)]
            own.append(
                (_later(_number(seconds, "seconds_ahead", marks), own), _number(current, "current_ampere", marks))
            )
        except ValueError as error:
            raise UsageError(f"{name}, line {line}: {error}") from None
    if not planned:
        raise UsageError(f"{name} has no rows. Give one for each cell and moment to be forecast.")
    return {cell_id: Load(*np.array(own).T) for cell_id, own in planned.items()}


def _rows(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """From the header on, without empty rows."""
    first = next((place for place, line in enumerate(lines) if sum(c in _label(line) for c in COLUMNS) > 1), 0)
    separator = max(",;\t|", key=lines[first].count) if lines else ","
    for line, row in enumerate(csv.reader(lines[first:], delimiter=separator), first + 1):
        if any(cell.strip() for cell in row):
            yield line, row


def _label(text: str) -> str:
    return re.sub(r"[ -]+", "_", text.strip().casefold())


def _known(cell_id: str, cell_ids: Collection[str]) -> str:
    if cell_id in cell_ids:
        return cell_id
    near = difflib.get_close_matches(cell_id, cell_ids, 1)
    fix = f"Did you mean {near[0]!r}?" if near else "Correct the name, or add the cell's logs."
    raise ValueError(f"the cell {cell_id!r} is unknown, or has no raw log. {fix}")


def _number(text: str, column: str, decimal_marks: set[str]) -> float:
    """`decimal_marks` are those that the file's other numbers prove."""
    if (found := EITHER_MARK.fullmatch(text)) and (decimal_marks or {"."}) != {found[1]}:
        raise ValueError(
            f"{column} is {text!r}, whose mark may separate thousands or decimals. Write it as 1200 or 1.2."
        )
    try:
        if math.isfinite(number := float(text.replace(",", "."))):
            return number
    except ValueError:
        pass
    raise ValueError(f"{column} is {text!r}. Write a plain number.")


def _later(seconds: float, earlier: list[tuple[float, float]]) -> float:
    if earlier and seconds <= earlier[-1][0]:
        raise ValueError(
            f"time runs backwards or stands still, with {seconds:g} s after {earlier[-1][0]:g} s. "
            "Each cell's seconds_ahead must increase from row to row."
        )
    if not 0 <= seconds <= LONGEST_S:
        raise ValueError(f"seconds_ahead is {seconds:g}. It counts from the cell's last sample, up to {LONGEST_S:,}.")
    return seconds
