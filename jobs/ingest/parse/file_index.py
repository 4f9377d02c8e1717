"""Reads an index file such as NASA's `metadata.csv`, which lists data files with the cell and start time of each."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from fadecast.jobs.ingest.parse.headers.unit_spellings import normalise
from fadecast.jobs.ingest.parse.sheets.containers import open_sheets
from fadecast.jobs.ingest.parse.sheets.grid import as_text
from fadecast.jobs.ingest.parse.values.dates import parse_dates, to_utc
from fadecast.jobs.ingest.parse.values.labels import clean_label
from fadecast.schemas.settings.ingest import IngestSettings

# The headers, normalised, under which an index gives each thing.
HEADERS = {"file": ("filename", "file", "path"), "cell": ("batteryid", "cellid"), "start": ("starttime",)}


@dataclass(frozen=True)
class IndexEntry:
    """The cell id and the start time that an index file gives for one data file."""

    cell_id: str
    start_unix_s: float | None


def parse_index(content: bytes | pa.Table, settings: IngestSettings) -> dict[str, IndexEntry] | None:
    """Parse an index file such as `metadata.csv`, and return each listed file's cell id and start time by file name.

    Return None if it has no header with both a file column and a cell column.
    """
    sheet = open_sheets(content, settings.encoding)[0]
    for header in sheet.possible_headers():
        names = [normalise(name) for name in header.names]
        indices = {role: names.index(name) for role, known in HEADERS.items() for name in known if name in names}
        if {"file", "cell"} <= indices.keys():
            rows = [row for _, row in sheet.rows_below(header) if len(row) > max(indices.values())]
            columns = {role: [clean_label(as_text(row[index])) for row in rows] for role, index in indices.items()}
            starts = _start_times(columns.get("start", [""] * len(rows)), settings)
            entries = zip(columns["file"], columns["cell"], starts, strict=True)
            return {name.replace("\\", "/"): IndexEntry(cell, start) for name, cell, start in entries if name and cell}
    return None


def _start_times(texts: list[str], settings: IngestSettings) -> list[float | None]:
    """Return each text as Unix time, or as None if it is not a date.

    The order of day and month is decided once for all texts. If both orders fit equally well, `ingest.date_order`
    decides, and if that is not set, every result is None.
    """
    dates = parse_dates(pa.array([_from_matlab_vector(text) for text in texts], pa.string()))
    seconds = dates.seconds
    if dates.day_first_seconds is not None:
        # Only a day that does not exist proves the order here, and a wrong one would shuffle the cell's life.
        more_impossible = np.isnan(seconds).sum() - np.isnan(dates.day_first_seconds).sum()
        is_day_first = settings.is_day_first if more_impossible == 0 else more_impossible > 0
        if is_day_first is None:
            return [None] * len(texts)
        if is_day_first:
            seconds = dates.day_first_seconds
    if not dates.is_utc:  # One by one, since the rows are in no order of time.
        seconds = np.array([to_utc(np.array([start]), settings.timezone)[0] for start in seconds])
    return [None if np.isnan(start) else float(start) for start in seconds]


def _from_matlab_vector(text: str) -> str:
    """Spell a time that MATLAB has printed as `[2010. 7. 21. 15. 0. 35.093]` as a date. Leave other texts alone."""
    try:
        year, month, day, hour, minute, second = map(float, text.strip("[]").split())
        midnight = datetime(int(year), int(month), int(day), tzinfo=UTC)
        return f"{midnight + timedelta(hours=hour, minutes=minute, seconds=second):%Y-%m-%d %H:%M:%S.%f}"
    except (ValueError, OverflowError):
        return text
