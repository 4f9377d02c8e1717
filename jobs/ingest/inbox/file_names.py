"""Classifies files by name alone: ignored files, cell sheets, and indexes of other files."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence

CLUTTER = re.compile(
    r"(^|/)(\.(?!\./)|~\$|(__MACOSX|\$RECYCLE\.BIN|lost\+found|System Volume Information)(/|$))"
    r"|(^|/)(thumbs\.db|desktop\.ini)$|(~|\.(tmp|part|crdownload|swp|lock|lnk))$",
    re.IGNORECASE,
)
CELL_SHEET = re.compile(r"cells\.(csv|tsv|txt|xlsx?|ods|parquet)(\.gz)?", re.IGNORECASE)
INDEX = re.compile(r"(metadata|index)\.(csv|tsv|txt|xlsx)(\.gz)?", re.IGNORECASE)
PLANNED_LOAD = "loads.csv"


def is_excluded(path: str, patterns: Sequence[str]) -> bool:
    """Return whether a glob pattern of `ingest.exclude` matches the whole path or its base name.

    A pattern that is literally a folder's path from the top of the inbox also matches everything in that folder.
    """
    names = (path, f"{path}/", posixpath.basename(path))
    return any(
        name == pattern or fnmatch.fnmatchcase(name, pattern) or path.startswith(f"{pattern.rstrip('/')}/")
        for pattern in patterns
        for name in names
    )


def reason_to_ignore(path: str, patterns: Sequence[str]) -> str | None:
    """Return why the file at this path is not even opened, or None if it is."""
    if is_excluded(path, patterns):
        return "The setting `ingest.exclude` leaves it out."
    if path.lower() == PLANNED_LOAD:
        return "It is the planned load, which the state model reads."
    return "It is a hidden, temporary or system file." if CLUTTER.search(path) else None


def is_cell_sheet(path: str) -> bool:
    """Return whether the file is `cells.csv`, in any format."""
    return bool(CELL_SHEET.fullmatch(posixpath.basename(path)))


def may_be_index(path: str) -> bool:
    """Return whether the file has a name such as `metadata.csv` or `index.xlsx`, and so may describe other files."""
    return bool(INDEX.fullmatch(posixpath.basename(path)))
