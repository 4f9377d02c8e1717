"""The entry to this phase: compares an inbox with what is known of it, and reads the files that describe the others."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from fadecast.jobs.ingest.declaration import ChannelPeriod, Declaration, nominal_capacities
from fadecast.jobs.ingest.findings import Finding, RefusalError, Severity, count_rejections, quarantine_findings
from fadecast.jobs.ingest.inbox.cell_sheets import SheetChanges, apply_cell_sheet
from fadecast.jobs.ingest.inbox.file_names import is_cell_sheet, is_excluded, may_be_index, reason_to_ignore
from fadecast.jobs.ingest.inbox.file_record import (
    FileOutcome,
    FileRecord,
    FileStatus,
    RowCounts,
    Stamp,
    Withheld,
    short_hash,
)
from fadecast.jobs.ingest.inbox.inbox_file import FileOpener, InboxFile, hash_of
from fadecast.jobs.ingest.inbox.inventory import Changes, Inventory, apply_outcomes
from fadecast.jobs.ingest.inbox.listing import Inbox
from fadecast.jobs.ingest.inbox.naming import cell_id_from_path, cell_id_from_pattern
from fadecast.jobs.ingest.inbox.renames import RecordedFiles
from fadecast.jobs.ingest.parse.cell_sheet import parse_cell_sheet
from fadecast.jobs.ingest.parse.file_index import IndexEntry, parse_index
from fadecast.jobs.ingest.parse.formats import known_formats
from fadecast.jobs.ingest.parse.headers.layout import require_known_names
from fadecast.jobs.ingest.repair.ownership import FileContext
from fadecast.jobs.ingest.source import Source, stable_id
from fadecast.schemas.settings import Settings

# Raise this when a release reads files differently, so that every inbox is read again.
READER_VERSION = 5


@dataclass(frozen=True)
class FileToRead:
    """A new or changed log or table, with all that is needed to read it on another machine."""

    file: InboxFile
    context: FileContext
    stamp: Stamp
    stored: tuple[Source, ...] = ()
    """What the lake holds of its last good version."""
    loaded_hash: str | None = None
    """The hash of the version that is loaded, if one is."""
    possible_former_names: tuple[FileRecord, ...] = ()
    possible_originals: tuple[FileRecord, ...] = ()


@dataclass(frozen=True)
class Discovery:
    """The result of comparing an inbox with the inventory: the files to read, and the outcomes of the others."""

    inventory: Inventory
    """What was known before."""
    to_read: tuple[FileToRead, ...]
    outcomes: tuple[FileOutcome, ...]
    """Of the files that need no further reading: cell sheets, indexes, archives, and those ignored or refused."""
    declarations: tuple[Declaration, ...]
    """All of them, as they now stand."""
    replaced_cells: frozenset[str]
    vanished_paths: frozenset[str]
    """What was recorded only because it could not be opened, and is no longer there under that path."""

    def changes(self, read: Sequence[FileOutcome]) -> Changes:
        """Return the changes to the inventory, given what came of the files in `to_read`."""
        outcomes = (*self.outcomes, *read)
        return apply_outcomes(self.inventory, outcomes, self.declarations, self.vanished_paths, self.replaced_cells)


def discover(inbox: Inbox, inventory: Inventory, settings: Settings) -> Discovery:
    """Decide what to do about each file. Cell sheets and indexes are read here, since the logs depend on them."""
    require_known_names(settings.ingest.columns)
    stamper = _Stamper(inventory, settings)
    opener = FileOpener()
    sheet_paths = {file.path for file in inbox.files if is_cell_sheet(file.path)}
    declarations = inventory.declarations
    replaced_cells: set[str] = set()
    index: dict[str, IndexEntry] = {}
    outcomes = []
    logs = []
    for file in inbox.files:
        record = FileRecord.of(file, stamper.stamp_of(file))
        reason = _reason_to_ignore(file, settings)
        needs_no_reading = reason or file.refusal or file.member_count is not None or file.path in sheet_paths
        if stamper.is_up_to_date(file) and (needs_no_reading or stamper.is_forgotten(file)):
            continue
        if reason:
            outcomes.append(FileOutcome(replace(record, status=FileStatus.IGNORED, reason=reason), sources=()))
            declarations = tuple(row for row in declarations if row.path != file.path)
        elif file.refusal:
            outcomes.append(FileOutcome.refused(record, file.refusal))
        elif stamper.is_forgotten(file) and _is_only_repacked(file, inventory.files[file.path], opener):
            forgotten = replace(inventory.files[file.path], modified_unix_s=file.modified_unix_s)
            outcomes.append(FileOutcome(forgotten, sources=()))
        elif file.member_count is not None:
            counts = RowCounts(rows_read=file.member_count, rows_loaded=file.member_count)
            outcomes.append(FileOutcome(replace(record, format="archive", counts=counts), sources=()))
        elif file.path in sheet_paths:
            outcome, changes = _read_cell_sheet(file, record, opener, declarations, sheet_paths, settings)
            outcomes.append(outcome)
            declarations = changes.declarations
            replaced_cells |= changes.replaced_cells
        elif may_be_index(file.path) and (found := _read_index(file, record, opener, inbox, settings)):
            outcome, entries = found
            outcomes.append(outcome)
            index |= entries
        else:
            logs.append(file)

    life_id = _life_id(settings)
    declarations = tuple(replace(row, life_id=life_id) for row in sorted(declarations, key=lambda row: row.path))
    present_paths = {file.path for file in inbox.files}
    recorded = RecordedFiles(inventory.files, present_paths)
    return Discovery(
        inventory=inventory,
        to_read=_files_to_read(logs, index, declarations, recorded, stamper),
        outcomes=tuple(outcomes),
        declarations=declarations,
        replaced_cells=frozenset(replaced_cells),
        vanished_paths=_vanished_paths(inventory, present_paths),
    )


def is_up_to_date(inbox: Inbox, inventory: Inventory, settings: Settings) -> bool:
    """Return whether no listed file is new or changed, and no setting has changed, since the inventory was made.

    It opens no file. A file that has left the inbox is not a change.
    """
    require_known_names(settings.ingest.columns)
    life_id = _life_id(settings)
    has_same_life = all(row.life_id == life_id for row in inventory.declarations)
    return has_same_life and all(map(_Stamper(inventory, settings).is_up_to_date, inbox.files))


class _Stamper:
    """Works out which files are up to date, by comparing each one's recorded `Stamp` with today's.

    A stamp holds hashes of the settings and declarations with which a file is read.
    """

    def __init__(self, inventory: Inventory, settings: Settings) -> None:
        """Hash the settings and formats that affect how files are read."""
        self.inventory = inventory
        self.settings = settings.ingest
        self.factors = settings.life.factors
        self.settings_hash = short_hash(
            READER_VERSION, settings.ingest.model_dump(exclude={"exclude"}), known_formats()
        )

    def stamp_of(self, file: InboxFile) -> Stamp:
        """Return a `Stamp` with the hash of the settings that affect how this file is read, and its other parts empty.

        For a file that `ingest.exclude` matches, `Withheld.EXCLUDED` takes the place of the hash.
        """
        excluded = any(is_excluded(path, self.settings.exclude) for path in (file.path, file.unpacked_path))
        if excluded:
            return Stamp(Withheld.EXCLUDED.value)
        if self.factors and is_cell_sheet(file.path):
            return Stamp(short_hash(self.settings_hash, self.factors))
        return Stamp(self.settings_hash)

    def is_forgotten(self, file: InboxFile) -> bool:
        """Return whether the file's rows were removed with `fadecast forget`."""
        record = self.inventory.files.get(file.path)
        return record is not None and record.stamp.settings == Withheld.FORGOTTEN

    def is_up_to_date(self, file: InboxFile) -> bool:
        """Return whether the file has its recorded size and time, and the settings give no cause to read it again.

        They give none if they are as they were, or if the file was removed with `fadecast forget`.
        """
        record = self.inventory.files.get(file.path)
        if record is None or not record.describes(file):
            return False
        return record.stamp.settings in (self.stamp_of(file).settings, Withheld.FORGOTTEN)


def _life_id(settings: Settings) -> int:
    """Return a hash of the end-of-life settings, on which a declared cell's SOH basis depends."""
    return stable_id(settings.life.eol_threshold, settings.life.eol_reference)


def _reason_to_ignore(file: InboxFile, settings: Settings) -> str | None:
    """Return why the file is ignored, or None. For a file in an archive, its unpacked path is checked too."""
    reason = reason_to_ignore(file.path, settings.ingest.exclude)
    return reason or (reason_to_ignore(file.unpacked_path, settings.ingest.exclude) if file.is_packed else None)


def _is_only_repacked(file: InboxFile, record: FileRecord, opener: FileOpener) -> bool:
    """Return whether a file in an archive still has its recorded bytes.

    Such a file has its archive's time, so it seems to change whenever any other member does.
    """
    try:
        return file.is_packed and file.size == record.size_bytes and hash_of(opener.read(file)) == record.content_hash
    except RefusalError:
        return False


def _read_cell_sheet(
    file: InboxFile,
    record: FileRecord,
    opener: FileOpener,
    declared: tuple[Declaration, ...],
    sheet_paths: set[str],
    settings: Settings,
) -> tuple[FileOutcome, SheetChanges]:
    """Read a `cells.csv`, and apply it to what is declared. If it is refused, all stays as it was."""
    try:
        content = opener.read(file)
        record = replace(record, content_hash=hash_of(content))
        sheet = parse_cell_sheet(content, settings.ingest, settings.life.factors)
    except RefusalError as refusal:
        return FileOutcome.refused(record, refusal), SheetChanges(declared, (), frozenset())
    changes = apply_cell_sheet(declared, sheet.declarations, record, other_sheets=sheet_paths - {file.path})
    rejected = sheet.diagnostics.rejected
    counts = RowCounts(sheet.diagnostics.rows_read, rows_loaded=len(sheet.declarations), rows_quarantined=len(rejected))
    findings = (*sheet.diagnostics.findings, *changes.findings, *quarantine_findings(count_rejections(rejected)))
    outcome = FileOutcome(
        record=replace(record, format="cells", counts=counts),
        sources=(),
        findings=tuple(replace(finding, path=file.path) for finding in findings),
        headers=sheet.headers,
        rejected=rejected,
    )
    return outcome, changes


def _read_index(
    file: InboxFile, record: FileRecord, opener: FileOpener, inbox: Inbox, settings: Settings
) -> tuple[FileOutcome, dict[str, IndexEntry]] | None:
    """Read a file that assigns other files to cells. Return its outcome and its entries by file path.

    Return None if the file is not such an index after all. It may then be a log.
    """
    try:
        content = opener.read(file)
        index = parse_index(content, settings.ingest)
    except RefusalError:
        return None
    if index is None:
        return None
    # It names the files at or below its own folder, by their path from there or by their name alone.
    folder = file.unpacked_path.removesuffix(posixpath.basename(file.unpacked_path))
    entries = {}
    for other in inbox.files:
        if not other.unpacked_path.startswith(folder):
            continue
        relative = other.unpacked_path.removeprefix(folder)
        names = (relative, relative.removesuffix(".gz"), posixpath.basename(relative).removesuffix(".gz"))
        if entry := next((index[name] for name in names if name in index), None):
            entries[other.path] = entry
    findings: tuple[Finding, ...] = ()
    if (absent := len(index) - len(entries)) > 0:
        detail = f"{absent} of the {len(index)} files that it names are not in the inbox."
        findings = (Finding("index_files_absent", Severity.INFO, detail, rows=absent, path=file.path),)
    counts = RowCounts(rows_read=len(index), rows_loaded=len(index))
    record = replace(record, content_hash=hash_of(content), format="index", counts=counts)
    return FileOutcome(record, (), findings), entries


def _files_to_read(
    logs: Sequence[InboxFile],
    index: Mapping[str, IndexEntry],
    declarations: Sequence[Declaration],
    recorded: RecordedFiles,
    stamper: _Stamper,
) -> tuple[FileToRead, ...]:
    """Return the logs that must be read: new or changed ones, and those whose settings or declarations changed."""
    periods = _periods_by_channel(declarations)
    nominals_ah = nominal_capacities(declarations)
    nominals_hash = short_hash(sorted(nominals_ah.items()))
    to_read = []
    for file in logs:
        entry = index.get(file.path)
        by_pattern = cell_id_from_pattern(file, stamper.settings.cell_id_pattern)
        cell_id = by_pattern or (entry.cell_id if entry else cell_id_from_path(file.unpacked_path))
        on_channel = () if entry else tuple(periods.get(cell_id, ()))
        # Which cell a packed file belongs to depends on the archives beside it, and so can change.
        cell_may_change = on_channel or (file.is_packed and not entry)
        stamp = Stamp(
            settings=stamper.settings_hash,
            cell=short_hash(cell_id, on_channel) if cell_may_change else "",
            index_entry=short_hash(entry) if entry else "",
            nominals=nominals_hash,
        )
        record = stamper.inventory.files.get(file.path)
        if record and record.describes(file) and record.stamp.still_holds(stamp):
            continue
        stored = tuple(stamper.inventory.sources.get(file.path, ()))
        loaded_hash = record.content_hash if record and record.is_accepted else None
        context = FileContext(
            cell_id,
            is_name_binding=bool(by_pattern),
            start_unix_s=entry.start_unix_s if entry else None,
            periods=on_channel,
            nominals_ah=nominals_ah,
        )
        former_names = () if loaded_hash else recorded.possible_former_names(file)
        originals = () if stored else recorded.possible_originals(file)
        to_read.append(FileToRead(file, context, stamp, stored, loaded_hash, former_names, originals))
    return tuple(to_read)


def _periods_by_channel(declarations: Sequence[Declaration]) -> dict[str, list[tuple[str, ChannelPeriod]]]:
    """Return each channel's cells with their periods on it.

    An undated period is left out if its channel has the name of a declared cell, since logs of that name are that
    cell's.
    """
    cell_ids = {row.cell_id for row in declarations}
    periods: dict[str, list[tuple[str, ChannelPeriod]]] = {}
    for row in declarations:
        if row.period and (row.period.is_dated or row.period.channel not in cell_ids):
            periods.setdefault(row.period.channel, []).append((row.cell_id, row.period))
    return periods


def _vanished_paths(inventory: Inventory, present_paths: Collection[str]) -> frozenset[str]:
    """Return the recorded paths that could never be opened and are no longer in the inbox listing.

    An example is a locked folder, which is listed by its files once it can be read.
    """
    return frozenset(
        path
        for path, record in inventory.files.items()
        if record.status == FileStatus.REFUSED
        and record.content_hash is None
        and record.format is None
        and path not in present_paths
        and path not in inventory.sources
    )
