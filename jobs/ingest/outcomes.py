"""Rows of `files`: when a file must be read again, and what became of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fadecast.infra.storage import Entry
from fadecast.schemas.logs import Finding, NotALogError, RefusalError, Source, stable_id

Row = dict[str, Any]
REFUSAL_CODE = "file_refused"
REFUSAL_ACTION = "Correct the file, or leave it out with the setting `ingest.exclude`."
FORGOTTEN = "forgotten"
NO_ROWS = {"rows_read": 0, "rows_loaded": 0, "rows_quarantined": 0, "rows_duplicate": 0, "rows_empty": 0}


class Stamp(NamedTuple):
    """Hashes of all that reading a file depended on besides its bytes. A part that played no role is empty."""

    settings: str = ""
    channel: str = ""
    index_entry: str = ""
    nominals: str = ""

    @classmethod
    def of(cls, row: Row | None) -> "Stamp":
        return cls(*((row and row["context_hash"]) or "").split(":"))

    def __str__(self) -> str:
        return ":".join(self)

    def still_holds(self, now: "Stamp") -> bool:
        """Whether a file read under this stamp need not be read again. An index that has left still counts."""
        same_index = now.index_entry in ("", self.index_entry)
        return self[:2] == now[:2] and same_index and self.nominals in ("", now.nominals)


@dataclass(frozen=True)
class Outcome:
    """What came of looking at a file. `sources` replace its earlier ones, unless they are None."""

    row: Row
    sources: list[Source] | None = None
    findings: list[Finding] = field(default_factory=list)
    earlier_paths: Sequence[str] = ()
    """Files that have left the inbox, and turn out to be this one under another name."""


def short_hash(*parts: object) -> str:
    return f"{stable_id(*parts):x}"[:12]


def listed_path(entry: Entry) -> str:
    """Returns the path as `files` lists it: bytes that are not valid Unicode become escapes."""
    return entry.path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def new_row(entry: Entry, stamp: Stamp | None, content_hash: str | None = None) -> Row:
    """Returns a row of `files` with no rows counted. With no stamp, the file is read again next time."""
    return NO_ROWS | {
        "path": listed_path(entry),
        "status": "loaded",
        "content_hash": content_hash,
        "size_bytes": entry.size,
        "modified_unix_s": entry.modified,
        "context_hash": stamp and str(stamp),
    }


def is_unchanged(row: Row | None, entry: Entry) -> bool:
    return row is not None and (row["size_bytes"], row["modified_unix_s"]) == (entry.size, entry.modified)


def read_id_of(row: Row) -> int:
    return stable_id(row["path"], row["content_hash"], row["context_hash"])


def not_loaded(row: Row, refusal: RefusalError, may_be_ignored: bool) -> Outcome:
    if may_be_ignored and isinstance(refusal, NotALogError):
        return Outcome(row | {"status": "ignored", "reason": str(refusal)})
    finding = Finding(REFUSAL_CODE, "error", str(refusal), REFUSAL_ACTION, path=row["path"])
    return Outcome(row | {"status": "refused", "reason": str(refusal)}, findings=[finding])


def with_counts(row: Row, sources: Sequence[Source]) -> Row:
    """Returns the row with its counts and status, once its sources have been compared with the cell's others."""
    loaded, quarantined = sum(s.rows_kept for s in sources), sum(s.rows_quarantined for s in sources)
    duplicate = sum(source.rows - source.rows_kept + source.rows_repeated for source in sources)
    conflict = next((source.conflict for source in sources if source.conflict), None)
    if conflict and not loaded:
        return row | NO_ROWS | {"status": "refused", "reason": conflict}
    return row | {
        "status": "loaded" if loaded else "duplicate",
        "reason": conflict if loaded else "Other files of the cell hold all of its rows.",
        "rows_read": sum(source.rows_parsed for source in sources),
        "rows_loaded": loaded,
        "rows_quarantined": quarantined,
        "rows_duplicate": duplicate,
        "rows_empty": sum(source.rows_empty or 0 for source in sources),
    }
