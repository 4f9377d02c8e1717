"""Reads a load file, which gives the current that is planned for each cell."""

import csv
import difflib
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from fadecast.infra.storage import Location
from fadecast.lstm.state.load_forecast import Load
from fadecast.schemas.errors import UsageError
from fadecast.schemas.units import DAY_S

COLUMNS = ("cell_id", "seconds_ahead", "current_ampere")
MAX_SECONDS_AHEAD = DAY_S
MAX_FILE_MIB = 256
SEPARATORS = ",;\t|"
# A number such as 1,200 or 1.200, whose mark could separate thousands or decimals.
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")

NumberedRows = Iterable[tuple[int, Sequence[object]]]
"""The rows of a table, each after the number of its line."""


def read_loads(file: Location, cell_ids: Collection[str]) -> dict[str, Load]:
    """Return each cell's load from a CSV file. Raise `UsageError`, with the line, for any mistake in it.

    `cell_ids` are the cells that have raw logs, and so may be named.
    """
    if not file.exists() or file.is_folder():
        raise UsageError(f"There is no load file {file}. Name a CSV file with the columns {', '.join(COLUMNS)}.")
    max_bytes = MAX_FILE_MIB * 2**20
    with file.open() as stream:
        content = stream.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise UsageError(f"{file} is over {MAX_FILE_MIB} MiB. Split it by cell.")
    if b"\0" in content:
        raise UsageError(f"{file} is not plain text. Save it as CSV, in UTF-8.")
    lines = content.decode("utf-8-sig", errors="replace").splitlines()
    return loads_from_rows(_split_csv(lines), str(file), cell_ids)


def loads_from_rows(rows: NumberedRows, name: str, cell_ids: Collection[str]) -> dict[str, Load]:
    """Return each cell's load from a table whose first row is its header. Raise `UsageError` for any mistake in it.

    Messages call the table `name`. `cell_ids` are the cells that have raw logs, and so may be named.
    """
    numbered = list(rows)
    header = [_normalise_label(str(label)) for label in numbered[0][1]] if numbered else []
    body = numbered[1:]
    if missing := [column for column in COLUMNS if column not in header]:
        raise UsageError(f"{name} has no column {' or '.join(missing)}. Its header must name {', '.join(COLUMNS)}.")
    if not body:
        raise UsageError(f"{name} has no rows. Give one for each cell and moment to be forecast.")
    cell_column, seconds_column, current_column = (header.index(column) for column in COLUMNS)
    decimal_marks = _decimal_marks(
        _field(row, column) for _, row in body for column in (seconds_column, current_column)
    )

    times_s: dict[str, list[float]] = defaultdict(list)
    currents_a: dict[str, list[float]] = defaultdict(list)
    for line, row in body:
        try:
            if any(str(extra).strip() for extra in row[len(header) :]):
                raise ValueError("it has more fields than the header. With decimal commas, separate fields by `;`.")
            cell_id = _field(row, cell_column)
            _check_cell(cell_id, cell_ids)
            seconds = _parse_number(_field(row, seconds_column), "seconds_ahead", decimal_marks)
            _check_time(seconds, times_s[cell_id])
            current_a = _parse_number(_field(row, current_column), "current_ampere", decimal_marks)
        except ValueError as error:
            raise UsageError(f"{name}, line {line}: {error}") from None
        times_s[cell_id].append(seconds)
        currents_a[cell_id].append(current_a)
    return {cell_id: Load(np.array(times_s[cell_id]), np.array(currents_a[cell_id])) for cell_id in times_s}


def _split_csv(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the fields of each row from the header on, without empty rows.

    The separator is the one that the header has most often.
    """
    if not lines:
        return
    header_index = next((index for index, line in enumerate(lines) if _is_header(line)), 0)
    separator = max(SEPARATORS, key=lines[header_index].count)
    for line_number, row in enumerate(csv.reader(lines[header_index:], delimiter=separator), header_index + 1):
        if any(field.strip() for field in row):
            yield line_number, row


def _is_header(line: str) -> bool:
    """Return whether the line names at least two of the columns."""
    normalised = _normalise_label(line)
    return sum(column in normalised for column in COLUMNS) >= 2


def _normalise_label(text: str) -> str:
    """Return the text in lower case, with underscores for spaces and hyphens."""
    return re.sub(r"[ -]+", "_", text.strip().casefold())


def _field(row: Sequence[object], column: int) -> str:
    """Return the row's field at this index as stripped text, which is empty if the row is too short."""
    return str(row[column]).strip() if column < len(row) else ""


def _decimal_marks(numbers: Iterable[str]) -> set[str]:
    """Return which of the point and the comma these numbers use as their decimal mark.

    A number such as 1,200 is ambiguous, and does not count. If no number shows a mark, the result is the point.
    """
    marks: set[str] = set()
    for text in numbers:
        if not AMBIGUOUS_NUMBER.fullmatch(text):
            marks.update(mark for mark in ".," if mark in text)
    return marks or {"."}


def _parse_number(text: str, column: str, decimal_marks: set[str]) -> float:
    """Return the finite number that `text` states, with a decimal point or comma, or raise `ValueError`.

    `decimal_marks` are those that the file uses. An ambiguous number such as 1,200 is read as a decimal if its mark is
    the file's only one, and is otherwise refused. `column` is for the error message.
    """
    ambiguous = AMBIGUOUS_NUMBER.fullmatch(text)
    if ambiguous and decimal_marks != {ambiguous["mark"]}:
        raise ValueError(
            f"{column} is {text!r}, whose mark may separate thousands or decimals. Write it as 1200 or 1.2."
        )
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{column} is {text!r}. Write a plain number.")
    return number


def _check_cell(cell_id: str, cell_ids: Collection[str]) -> None:
    """Raise `ValueError`, with the nearest name, unless the cell is among `cell_ids`."""
    if cell_id not in cell_ids:
        near = difflib.get_close_matches(cell_id, cell_ids, 1)
        fix = f"Did you mean {near[0]!r}?" if near else "Correct the name, or add the cell's logs."
        raise ValueError(f"the cell {cell_id!r} is unknown, or has no raw log. {fix}")


def _check_time(seconds: float, earlier_s: list[float]) -> None:
    """Raise `ValueError` unless a row's time is later than its cell's earlier ones, and within a day."""
    if earlier_s and seconds <= earlier_s[-1]:
        raise ValueError(
            f"time runs backwards or stands still, with {seconds:g} s after {earlier_s[-1]:g} s. "
            "Each cell's seconds_ahead must increase from row to row."
        )
    if not 0 <= seconds <= MAX_SECONDS_AHEAD:
        raise ValueError(
            f"seconds_ahead is {seconds:g}. It counts from the cell's last sample, up to {MAX_SECONDS_AHEAD:,}."
        )
