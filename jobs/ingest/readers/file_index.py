"""An index such as NASA's `metadata.csv`, which says whose test each file holds and when it began."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from fadecast.jobs.ingest.readers import times
from fadecast.jobs.ingest.readers.columns import clean_label
from fadecast.jobs.ingest.readers.containers import open_sheets
from fadecast.jobs.ingest.readers.grid import as_text
from fadecast.jobs.ingest.readers.units import bare
from fadecast.schemas.settings.ingest import IngestSettings

NAMES = {"file": ("filename", "file", "path"), "cell": ("batteryid", "cellid"), "start": ("starttime",)}


@dataclass(frozen=True)
class IndexEntry:
    cell_id: str
    start_unix_s: float | None


def may_be_index(path: str) -> bool:
    return bool(re.fullmatch(r"(metadata|index)\.(csv|tsv|txt|xlsx)(\.gz)?", posixpath.basename(path), re.IGNORECASE))


def read_index(content: bytes, settings: IngestSettings) -> dict[str, IndexEntry] | None:
    """Entries by the file name that they give. None if the file is no index after all."""
    sheet = open_sheets(content, settings.encoding)[0]
    for header in sheet.candidates():
        cells = [bare(cell) for cell in header.cells]
        places = {role: cells.index(name) for role, names in NAMES.items() for name in names if name in cells}
        if {"file", "cell"} <= places.keys():
            rows = [row for _, row in sheet.rows_below(header) if len(row) > max(places.values())]
            columns = {role: [clean_label(as_text(row[place])) for row in rows] for role, place in places.items()}
            starts = _starts(columns.get("start", [""] * len(rows)), settings.timezone)
            entries = zip(columns["file"], columns["cell"], starts, strict=True)
            return {name.replace("\\", "/"): IndexEntry(cell, start) for name, cell, start in entries if name and cell}
    return None


def entries_by_path(index_path: str, index: dict[str, IndexEntry], paths: Collection[str]) -> dict[str, IndexEntry]:
    """The files at or below the index's folder that it names, by their path from there or by their name alone."""
    prefix = index_path.removesuffix(posixpath.basename(index_path))
    found = {}
    for path in (path for path in paths if path.startswith(prefix)):
        relative = path.removeprefix(prefix).removesuffix(".gz")
        if (
            entry := index.get(path.removeprefix(prefix))
            or index.get(relative)
            or index.get(posixpath.basename(relative))
        ):
            found[path] = entry
    return found


def _starts(texts: list[str], zone: str) -> list[float | None]:
    dates = times.parse_dates(pa.array([_from_date_vector(text) for text in texts], pa.string()))
    seconds = dates.seconds
    if dates.day_first_seconds is not None:
        # Only a day that does not exist proves the order here, and a wrong one would shuffle the cell's life.
        lead = np.isnan(seconds).sum() - np.isnan(dates.day_first_seconds).sum()
        seconds = dates.day_first_seconds if lead > 0 else seconds if lead < 0 else np.full(len(texts), np.nan)
    utc = seconds if dates.is_utc else np.array([times.to_utc(np.array([start]), zone)[0] for start in seconds])
    return [None if np.isnan(start) else float(start) for start in utc]


def _from_date_vector(text: str) -> str:
    """MATLAB prints a time as [2010. 7. 21. 15. 0. 35.093]."""
    try:
        year, month, day, hour, minute, second = map(float, text.strip("[]").split())
        midnight = datetime(int(year), int(month), int(day), tzinfo=UTC)
        return f"{midnight + timedelta(hours=hour, minutes=minute, seconds=second):%Y-%m-%d %H:%M:%S.%f}"
    except (ValueError, OverflowError):
        return text
