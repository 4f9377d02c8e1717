"""Rows of the table `files`: what became of each file, and when it must be read again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple, Self

from fadecast.jobs.ingest.findings import Finding, RefusalError, RejectedRow, Severity, TemporaryRefusalError
from fadecast.jobs.ingest.inbox.inbox_file import InboxFile
from fadecast.jobs.ingest.source import Source, stable_id
from fadecast.schemas.contract import Row

FILE_REFUSED = "file_refused"


class FileStatus(StrEnum):
    """The values of `files.status`."""

    LOADED = "loaded"
    DUPLICATE = "duplicate"
    REFUSED = "refused"
    IGNORED = "ignored"


class Withheld(StrEnum):
    """The markers that replace the settings' hash in the `Stamp` of an excluded or forgotten file."""

    EXCLUDED = "excluded"
    FORGOTTEN = "forgotten"


class Stamp(NamedTuple):
    """Hashes of all that reading a file depended on besides its bytes. A part that played no role is empty."""

    settings: str = ""
    """The [ingest] settings, the formats and the reader's version, or else a value of `Withheld`."""
    cell: str = ""
    """Which cell its path names, if that is an archive's name, and the cells that were on its channel."""
    index_entry: str = ""
    """What an index such as `metadata.csv` says of the file."""
    nominals: str = ""
    """The nominal capacities of all declared cells."""

    @classmethod
    def from_text(cls, context_hash: str | None) -> Self:
        """Parse the hashes of a file's settings and declarations from the column `files.context_hash`."""
        return cls(*(context_hash or "").split(":"))

    def as_text(self) -> str:
        """Join the hashes of the file's settings and declarations with colons, for the column `files.context_hash`."""
        return ":".join(self)

    def without_nominals(self) -> "Stamp":
        """Return a copy without the hash of the nominal capacities, for a file whose reading did not use them.

        A change to those capacities then does not cause the file to be read again.
        """
        return self._replace(nominals="")

    def still_holds(self, now: "Stamp") -> bool:
        """Return whether the settings and declarations with which a file was read match those that apply `now`.

        If they do not, the file must be read again. They still match if the index that named the file has left the
        inbox, or if nominal capacities have changed that the reading did not use.
        """
        has_same_index = now.index_entry in ("", self.index_entry)
        has_same_nominals = self.nominals in ("", now.nominals)
        return (self.settings, self.cell) == (now.settings, now.cell) and has_same_index and has_same_nominals


@dataclass(frozen=True)
class RowCounts:
    """What became of a file's data rows."""

    rows_read: int = 0
    rows_loaded: int = 0
    rows_quarantined: int = 0
    rows_duplicate: int = 0
    rows_empty: int = 0


@dataclass(frozen=True)
class FileRecord:
    """A row of `files`, whose declaration in `schemas/tables/ingest.py` explains each field."""

    path: str
    size_bytes: int
    modified_unix_s: float
    context_hash: str | None
    """Its `Stamp`. With none, the next run reads the file again."""
    content_hash: str | None = None
    status: FileStatus = FileStatus.LOADED
    reason: str | None = None
    format: str | None = None
    counts: RowCounts = RowCounts()
    run_id: str | None = None

    @classmethod
    def of(cls, file: InboxFile, stamp: Stamp, content_hash: str | None = None) -> Self:
        """Return the record of a file that is loaded, and has no rows counted yet."""
        return cls(file.path, file.size, file.modified_unix_s, stamp.as_text(), content_hash)

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Return the record that a row of `files` stores."""
        counts = {name: row[name] or 0 for name in vars(RowCounts())}
        others = {name: value for name, value in row.items() if name not in (*counts, "status")}
        return cls(**others, status=FileStatus(row["status"]), counts=RowCounts(**counts))

    def as_row(self) -> Row:
        """Return the row of `files` that stores this record."""
        return {name: value for name, value in vars(self).items() if name != "counts"} | vars(self.counts)

    @property
    def stamp(self) -> Stamp:
        """The hashes of the settings and declarations with which the file was read."""
        return Stamp.from_text(self.context_hash)

    @property
    def read_id(self) -> int:
        """The id of this version of the file, as it was read with these settings."""
        return read_id_of(vars(self))

    @property
    def is_accepted(self) -> bool:
        """Whether the file's rows are in the lake, under its own name or another file's."""
        return self.status in (FileStatus.LOADED, FileStatus.DUPLICATE)

    def describes(self, file: InboxFile) -> bool:
        """Return whether the file still has the size and the time that it had when it was recorded."""
        return (self.size_bytes, self.modified_unix_s) == (file.size, file.modified_unix_s)

    def as_forgotten(self) -> "FileRecord":
        """Return the record of the file once `fadecast forget` has removed its rows."""
        reason = "It was removed with `fadecast forget`. It is read again if it changes."
        return replace(
            self,
            status=FileStatus.IGNORED,
            reason=reason,
            context_hash=Withheld.FORGOTTEN.value,
            # A refused version is forgotten to make way for it, so its bytes must not keep it out.
            content_hash=None if self.status == FileStatus.REFUSED else self.content_hash,
            counts=RowCounts(),
        )

    def with_counts_of(self, sources: Sequence[Source]) -> "FileRecord":
        """Return the record with row counts summed over the file's sources, and the status that follows from them.

        A file that keeps no row is refused if another file contradicts it, and is otherwise a duplicate.
        """
        counts = RowCounts(
            rows_read=sum(source.rows_parsed for source in sources),
            rows_loaded=sum(source.rows_kept for source in sources),
            rows_quarantined=sum(source.rows_quarantined for source in sources),
            rows_duplicate=sum(source.rows - source.rows_kept + source.rows_repeated for source in sources),
            rows_empty=sum(source.rows_empty or 0 for source in sources),
        )
        conflict = next((source.conflict for source in sources if source.conflict), None)
        if counts.rows_loaded:
            return replace(self, status=FileStatus.LOADED, reason=conflict, counts=counts)
        if conflict:
            return replace(self, status=FileStatus.REFUSED, reason=conflict, counts=RowCounts())
        reason = "Other files of the cell hold all of its rows."
        return replace(self, status=FileStatus.DUPLICATE, reason=reason, counts=counts)


@dataclass(frozen=True)
class FileOutcome:
    """The result of processing one file: its record, its new sources and its findings."""

    record: FileRecord
    sources: tuple[Source, ...] | None = None
    """They replace the file's earlier sources. With None, those stay."""
    findings: tuple[Finding, ...] = ()
    former_paths: tuple[str, ...] = ()
    """Files that have left the inbox, and turn out to be this one under another name."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The file's own name for each quantity that was read."""
    rejected: tuple[RejectedRow, ...] = ()
    """The rejected rows of a cell sheet. Those of a log are stored with its samples."""

    @classmethod
    def refused(cls, record: FileRecord, refusal: RefusalError) -> Self:
        """Return the outcome of a file that is not loaded. The rows of its last good version stay."""
        if isinstance(refusal, TemporaryRefusalError):
            record = replace(record, context_hash=None)
        action = "Correct the file, or leave it out with the setting `ingest.exclude`."
        finding = Finding(FILE_REFUSED, Severity.ERROR, str(refusal), action, path=record.path)
        return cls(replace(record, status=FileStatus.REFUSED, reason=str(refusal)), findings=(finding,))


def read_id_of(row: Mapping[str, Any]) -> int:
    """Return an id for one reading of a file: a hash of the path, content and settings in its row of `files`."""
    return stable_id(row["path"], row["content_hash"], row["context_hash"])


def short_hash(*parts: object) -> str:
    """Return twelve hexadecimal digits of a stable hash of these values."""
    return f"{stable_id(*parts):x}"[:12]
