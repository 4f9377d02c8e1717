"""Which files of an inbox are left out without being opened."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence

CLUTTER = re.compile(
    r"(^|/)(\.|~\$|(__MACOSX|\$RECYCLE\.BIN|lost\+found|System Volume Information)(/|$))"
    r"|(^|/)(thumbs\.db|desktop\.ini)$|(~|\.(tmp|part|crdownload|swp|lock|lnk))$",
    re.IGNORECASE,
)
PLANNED_LOAD = "loads.csv"


def is_excluded(path: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern matches the path, its last name, or a folder above it."""
    names = (path, f"{path}/", posixpath.basename(path))
    return any(
        name == pattern or fnmatch.fnmatchcase(name, pattern) or path.startswith(f"{pattern.rstrip('/')}/")
        for pattern in patterns
        for name in names
    )


def reason_to_ignore(path: str, patterns: Sequence[str]) -> str | None:
    if is_excluded(path, patterns):
        return "The setting `ingest.exclude` leaves it out."
    if path.lower() == PLANNED_LOAD:
        return "It is the planned load, which the state model reads."
    return "It is a hidden, temporary or system file." if CLUTTER.search(path) else None
