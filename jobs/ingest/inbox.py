"""Looks over the inbox on the driver: what is new, what to ignore, and what `cells.csv` and indexes say."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fadecast.infra.storage import Entry, Location
from fadecast.jobs.ingest import naming
from fadecast.jobs.ingest.archives import InboxFiles, is_archive
from fadecast.jobs.ingest.bookmark import Bookmark
from fadecast.jobs.ingest.declarations import with_sheet
from fadecast.jobs.ingest.exclusions import is_excluded, reason_to_ignore
from fadecast.jobs.ingest.file import FileContext, quarantine_findings, tally
from fadecast.jobs.ingest.outcomes import (
    FORGOTTEN,
    Outcome,
    Row,
    Stamp,
    is_unchanged,
    listed_path,
    new_row,
    not_loaded,
    read_id_of,
    short_hash,
)
from fadecast.jobs.ingest.readers.cell_sheet import declarations, is_cell_sheet
from fadecast.jobs.ingest.readers.file_index import IndexEntry, entries_by_path, may_be_index, read_index
from fadecast.jobs.ingest.readers.formats import known_formats
from fadecast.jobs.ingest.readers.layout import require_known_names
from fadecast.jobs.ingest.readers.reading import read_tables
from fadecast.jobs.ingest.renames import GoneFile, GoneFiles
from fadecast.jobs.ingest.streams import hash_of
from fadecast.schemas.errors import UsageError
from fadecast.schemas.logs import Finding, RefusalError, Rejected, Source, stable_id
from fadecast.schemas.settings import Settings

# Raise this when a release reads files differently, so that every inbox is read again.
READER_VERSION = 4
UNLISTED = "It cannot be looked into"


@dataclass(frozen=True)
class FileJob:
    """A file for a task to read."""

    entry: Entry
    context: FileContext
    stamp: Stamp
    gone: tuple[GoneFile, ...] = ()
    """What it may have been called before."""
    loaded_hash: str | None = None
    stored: Sequence[Source] = ()
    """What the lake holds of its last good version."""

    @cached_property
    def bookmark(self) -> Bookmark | None:
        """Where to go on reading, if the file may only have grown and is read with the same settings."""
        if len(self.stored) != 1 or not self.stored[0].bookmark:
            return None
        bookmark = Bookmark.from_json(self.stored[0].bookmark)
        same_settings = bookmark.context_hash in (str(self.stamp), str(self.stamp._replace(nominals="")))
        return bookmark if same_settings and self.entry.size > bookmark.size else None


@dataclass
class Survey:
    declared: list[Row]
    """Every row of `declared_cells`, as it now stands."""
    outcomes: list[Outcome] = field(default_factory=list)
    rejected: dict[str, list[Rejected]] = field(default_factory=dict)
    jobs: list[FileJob] = field(default_factory=list)
    opened_folders: set[str] = field(default_factory=set)
    """Folders that are in `files` because they could not be looked into, and now can."""

    @property
    def nominals(self) -> dict[str, float]:
        return {row["cell_id"]: row["nominal_capacity_ah"] for row in self.declared if row["nominal_capacity_ah"]}


class Inbox:
    def __init__(
        self, folder: Location, settings: Settings, recorded: Mapping[str, Row], only: str | None = None
    ) -> None:
        """With `only`, the inbox is that one file of the folder and the cell sheet beside it."""
        if not folder.is_folder():
            raise UsageError(f"There is no inbox at {folder}. Create that folder, or name the one that holds the logs.")
        require_known_names(settings.ingest.columns)
        self._files, self._settings, self._recorded = InboxFiles(folder), settings, recorded
        self.entries = _one_file(folder, only) if only else _without_own_files(folder, settings)
        self._archives = {entry.path: self._members(entry) for entry in self.entries if is_archive(entry.path)}
        self.entries += [one for members in self._archives.values() if isinstance(members, list) for one in members]
        reading_settings = settings.ingest.model_dump(exclude={"exclude"})
        self._settings_hash = short_hash(READER_VERSION, reading_settings, known_formats())

    def is_as_recorded(self, declared: Sequence[Row]) -> bool:
        same_life = all(row["life_id"] == self._life_id for row in declared)
        return same_life and all(map(self._is_as_recorded, self.entries))

    def survey(self, declared: Sequence[Row]) -> Survey:
        survey, logs = Survey([row | {"life_id": self._life_id} for row in declared]), []
        index: dict[str, IndexEntry] = {}
        paths = [listed_path(entry) for entry in self.entries]
        for entry, path in zip(self.entries, paths, strict=True):
            if Stamp.of(self._recorded.get(path)).settings == FORGOTTEN and self._is_as_recorded(entry):
                continue
            if reason := reason_to_ignore(path, self._settings.ingest.exclude):
                self._ignore(entry, reason, survey)
            elif entry.error:
                self._refuse_unlisted(entry, survey)
            elif (members := self._archives.get(entry.path)) is not None:
                self._record_archive(entry, members, survey)
            elif is_cell_sheet(path):
                self._read_cell_sheet(entry, survey)
            elif may_be_index(path) and (named := self._read_index(entry, paths, survey)) is not None:
                index |= named
            else:
                logs.append(entry)
        survey.declared.sort(key=lambda row: row["path"])
        unlisted = {path for path, row in self._recorded.items() if (row["reason"] or "").startswith(UNLISTED)}
        survey.opened_folders = unlisted.difference(paths)
        self._add_jobs(logs, index, survey)
        return survey

    @property
    def _life_id(self) -> int:
        return stable_id(self._settings.life.eol_threshold, self._settings.life.eol_reference)

    def _stamp(self, path: str) -> Stamp:
        return Stamp("excluded" if is_excluded(path, self._settings.ingest.exclude) else self._settings_hash)

    def _is_as_recorded(self, entry: Entry) -> bool:
        row = self._recorded.get(path := listed_path(entry))
        return is_unchanged(row, entry) and Stamp.of(row).settings in (self._stamp(path).settings, FORGOTTEN)

    def _ignore(self, entry: Entry, reason: str, survey: Survey) -> None:
        if not self._is_as_recorded(entry):
            row = new_row(entry, self._stamp(listed_path(entry))) | {"status": "ignored", "reason": reason}
            survey.outcomes.append(Outcome(row, sources=[]))
            survey.declared = [declared for declared in survey.declared if declared["path"] != row["path"]]

    def _refuse_unlisted(self, entry: Entry, survey: Survey) -> None:
        if not self._is_as_recorded(entry):
            refusal = RefusalError(f"{UNLISTED} ({entry.error}). It is tried again on every run.")
            row = new_row(entry, self._stamp(listed_path(entry)))
            survey.outcomes.append(not_loaded(row, refusal, may_be_ignored=False))

    def _members(self, entry: Entry) -> list[Entry] | RefusalError | None:
        if reason_to_ignore(listed_path(entry), self._settings.ingest.exclude) or entry.error:
            return None
        try:
            return self._files.members(entry)
        except (RefusalError, OSError) as error:
            return as_refusal(error)

    def _record_archive(self, entry: Entry, members: list[Entry] | RefusalError, survey: Survey) -> None:
        row = new_row(entry, self._stamp(listed_path(entry)))
        if isinstance(members, RefusalError):
            survey.outcomes.append(not_loaded(row | {"context_hash": None}, members, may_be_ignored=False))
        elif not self._is_as_recorded(entry):
            counts = {"format": "archive", "rows_read": len(members), "rows_loaded": len(members)}
            survey.outcomes.append(Outcome(row | counts, []))

    def _read_cell_sheet(self, entry: Entry, survey: Survey) -> None:
        if self._is_as_recorded(entry):
            return
        path = listed_path(entry)
        row = new_row(entry, None)
        try:
            content = self._files.read(entry)
            row = new_row(entry, self._stamp(path), hash_of(content))
            reading = read_tables(content, self._settings.ingest, ("cells",))[0]
            own = declarations(reading)
            if reading.rejected and not own:
                raise RefusalError(f"None of its rows names a cell, such as {reading.rejected[0].raw_text[:80]!r}.")
        except (RefusalError, OSError) as error:
            survey.outcomes.append(not_loaded(row, as_refusal(error), may_be_ignored=False))
            return
        ids = {"path": path, "read_id": read_id_of(row), "life_id": self._life_id}
        other_sheets = {listed_path(other) for other in self.entries if is_cell_sheet(other.path)} - {path}
        survey.declared, kept = with_sheet(survey.declared, own, ids, other_sheets)
        survey.rejected[path] = reading.rejected
        row |= {"format": "cells", "rows_loaded": len(own), "rows_quarantined": len(reading.rejected)}
        notes = [*reading.findings, *kept, *quarantine_findings(tally(reading.rejected))]
        findings = [replace(note, path=path) for note in notes]
        survey.outcomes.append(Outcome(row | {"rows_read": reading.rows_read}, [], findings))

    def _read_index(self, entry: Entry, paths: list[str], survey: Survey) -> dict[str, IndexEntry] | None:
        """Returns the index's entries by path, or None if it is no index and is to be read like any other file."""
        try:
            content = self._files.read(entry)
            index = read_index(content, self._settings.ingest)
        except (RefusalError, OSError):
            return None
        if index is None:
            return None
        path = listed_path(entry)
        named, findings = entries_by_path(path, index, paths), []
        if absent := max(0, len(index) - len(named)):
            detail = f"{absent} of the {len(index)} files that it names are not in the inbox."
            findings.append(Finding("index_files_absent", "info", detail, rows=absent, path=path))
        row = new_row(entry, self._stamp(path), hash_of(content)) | {
            "format": "index",
            "rows_read": len(index),
            "rows_loaded": len(index),
        }
        survey.outcomes.append(Outcome(row, [], findings))
        return named

    def _add_jobs(self, entries: list[Entry], index: Mapping[str, IndexEntry], survey: Survey) -> None:
        stays, nominals_hash = stays_by_channel(survey.declared), short_hash(sorted(survey.nominals.items()))
        gone = GoneFiles(self._recorded, set(map(listed_path, self.entries)))
        for entry in entries:
            context = context_of(path := listed_path(entry), index.get(path), stays, self._settings)
            channel_hash, index_hash = (
                short_hash(part) if part else "" for part in (context.stays, context.index_entry)
            )
            stamp, row = Stamp(self._settings_hash, channel_hash, index_hash, nominals_hash), self._recorded.get(path)
            if not (is_unchanged(row, entry) and Stamp.of(row).still_holds(stamp)):
                is_loaded = row and row["status"] in ("loaded", "duplicate")
                earlier = () if is_loaded else gone.like(path, entry.size)
                survey.jobs.append(
                    FileJob(entry, context, stamp, earlier, row["content_hash"] if row and is_loaded else None)
                )


def stays_by_channel(declared: Sequence[Row]) -> dict[str, list[naming.Stay]]:
    """Who stayed on each channel. A log under a declared cell's name is that cell's, unless dates say otherwise."""
    stays, cell_ids = defaultdict(list), {row["cell_id"] for row in declared}
    for row in (row for row in declared if row["channel"]):
        if row["channel"] in cell_ids and not (row["from_unix_s"] or row["until_unix_s"]):
            continue
        stays[row["channel"]].append(
            naming.Stay(row["from_unix_s"] or -np.inf, row["until_unix_s"] or np.inf, row["cell_id"])
        )
    return stays


def context_of(
    path: str, entry: IndexEntry | None, stays: Mapping[str, list[naming.Stay]], settings: Settings
) -> FileContext:
    channel = naming.by_pattern(path, settings.ingest.cell_id_pattern) or naming.by_place(path)
    return FileContext(path, entry, () if entry else tuple(stays.get(channel, ())))


def as_refusal(error: RefusalError | OSError) -> RefusalError:
    if isinstance(error, RefusalError):
        return error
    return RefusalError(f"It cannot be opened ({error.strerror or error}). It is tried again on the next run.")


def _one_file(folder: Location, name: str) -> list[Entry]:
    files = [file for file in folder.children() if file.name == name or is_cell_sheet(file.name)]
    return [Entry(file.name, file.size(), 0.0) for file in files]


def _without_own_files(folder: Location, settings: Settings) -> list[Entry]:
    """Lists the inbox without fadecast's own files, which `fadecast run .` keeps inside it."""
    own = {Location(str(settings.home)).uri, Location(settings.stored("lake")).parent.uri}
    if folder.uri in own:
        raise UsageError(
            f"The inbox {folder} is also where fadecast keeps its state. Put the logs in a folder of their own."
        )
    inside = tuple(uri.removeprefix(f"{folder.uri}/") + "/" for uri in own if uri.startswith(f"{folder.uri}/"))
    return [entry for entry in folder.walk() if not entry.path.startswith(inside)]
