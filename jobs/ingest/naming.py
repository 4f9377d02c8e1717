"""Which cell a file's rows belong to."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from fadecast.jobs.ingest.archives import is_archive
from fadecast.jobs.ingest.readers.columns import clean_label
from fadecast.schemas.frames import Array, Frame, length, split_by, take
from fadecast.schemas.logs import Reading

# What Windows and macOS add to the name of a copy.
COPY = re.compile(r"^Copy of | - (Copy|Kopie|Copie|副本)( \(\d+\))?$| copy( \d+)?$")
# Endings that say what a file holds, not whose it is.
CONTENT_ENDING = re.compile(r"\.bdf$|_(timeseries|cycle_data)$", re.IGNORECASE)
# Folders within a cell's own: for a date, a stage of its test or a kind of file.
PART_OF_A_CELL = re.compile(
    r"(19|20)\d\d([-_.][01]\d([-_.][0-3]\d)?|[01]\d[0-3]\d)|[0-3]?\d[-_.][0-3]?\d[-_.]20\d\d"
    r"|(part|week|day|month|cycles?|rpt|check[-_ ]?up)[-_ ]?\d[-_\d]*"
    r"|formation|cycling|age?ing|rpts?|check[-_ ]?ups?|raw([-_ ]?data)?|data|logs|exports?|csv|xlsx",
    re.IGNORECASE,
)


class Stay(NamedTuple):
    """A cell's time on a channel, from `cells.csv`."""

    start_unix_s: float
    end_unix_s: float
    cell_id: str


def by_pattern(path: str, pattern: str | None) -> str | None:
    found = re.search(pattern, path) if pattern else None
    return clean_label(found[1] or "") or None if found else None


def by_place(path: str) -> str:
    """The sub-folder that holds the file, else the file's stem. An archive counts as unpacked where it lies."""
    place = PurePosixPath(path)
    folders = [name for name in place.parent.parts if not is_archive(name)]
    while len(folders) > 1 and PART_OF_A_CELL.fullmatch(folders[-1]):
        folders.pop()
    stem = PurePosixPath(re.sub(r"(?i)\.gz$", "", place.name) or place.name).stem
    return clean_label(folders[-1] if folders else CONTENT_ENDING.sub("", COPY.sub("", stem))) or place.name


def by_id_column(reading: Reading, otherwise: str, overrides: bool) -> Iterator[tuple[str, Frame]]:
    """Yields each cell's name and rows. With `overrides`, `otherwise` wins over the name of a file's only cell."""
    names = reading.labels.get("cell_id", [])
    if reading.ids_are_channels:
        names = [f"{reading.cell or otherwise}-{name}" for name in names]
    if reading.cell and len(names) < 2:
        yield reading.cell, reading.columns
    elif len(names) > 1:
        yield from ((names[code], rows) for code, rows in split_by(reading.columns, "cell_id"))
    elif names and not overrides:
        yield names[0], reading.columns
    else:
        yield f"{otherwise}-{reading.channel}" if reading.channel else otherwise, reading.columns


def by_stay(channel: str, rows: Frame, clock: Array | None, stays: Sequence[Stay]) -> Iterator[tuple[str, Frame]]:
    """Splits a channel's rows among the cells that stayed on it. The later stay wins; other rows keep its name."""
    names = list(dict.fromkeys([channel, *(stay.cell_id for stay in stays)]))
    owner = np.zeros(length(rows), int)
    for stay in sorted(stays):
        if np.isinf([stay.start_unix_s, stay.end_unix_s]).all():
            owner[:] = names.index(stay.cell_id)
        elif clock is not None:
            owner[(clock >= stay.start_unix_s) & (clock < stay.end_unix_s)] = names.index(stay.cell_id)
    for place in np.unique(owner):
        yield names[place], take(rows, owner == place)
