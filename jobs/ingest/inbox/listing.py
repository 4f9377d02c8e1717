"""Lists what there is to read: a folder, one file, or the DataFrames that a caller hands over."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import pyarrow as pa

from fadecast.infra.storage import FileEntry, Location
from fadecast.jobs.ingest.findings import TemporaryRefusalError
from fadecast.jobs.ingest.inbox.archives import is_archive, with_members
from fadecast.jobs.ingest.inbox.file_names import CLUTTER, is_cell_sheet, reason_to_ignore
from fadecast.jobs.ingest.inbox.inbox_file import Address, FileOpener, InboxFile
from fadecast.jobs.ingest.inbox.naming import with_unpacked_paths
from fadecast.jobs.ingest.source import Source
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings

# The paths under which a caller's tables are listed, and so those that findings show. The first names a lone cell.
TABLE_PATH = "cell.csv"
CELL_SHEET_PATH = "cells.csv"


@dataclass(frozen=True)
class Inbox:
    """The files to look at, with the members of each archive after it."""

    files: tuple[InboxFile, ...]
    is_excerpt: bool = False
    """Whether it is one file and the `cells.csv` near it, which also names cells that were not asked for."""

    def with_cell_sheet(self, sheet: Location | pa.Table) -> "Inbox":
        """Return the inbox with this sheet as its `cells.csv`, in place of any that it has at its top."""
        if isinstance(sheet, Location):
            file = InboxFile(CELL_SHEET_PATH, CELL_SHEET_PATH, sheet.size(), 0.0, Address(sheet.parent, sheet.name))
        else:
            file = InboxFile(CELL_SHEET_PATH, CELL_SHEET_PATH, sheet.nbytes, 0.0, sheet)
        others = (other for other in self.files if "/" in other.unpacked_path or not is_cell_sheet(other.path))
        return Inbox((*others, file))


def list_folder(folder: Location, settings: Settings, stored: Iterable[Source] = ()) -> Inbox:
    """List an inbox, without fadecast's own files, which `fadecast run .` keeps inside it.

    `stored` are the sources that the lake holds. They keep the names of cells in archives stable: see
    `with_unpacked_paths`.
    """
    if not folder.is_folder():
        raise UsageError(f"There is no inbox at {folder}. Create that folder, or name the one that holds the logs.")
    state_folders = {Location(str(settings.home)).uri, Location(settings.storage_uri("lake")).parent.uri}
    if folder.uri in state_folders:
        raise UsageError(
            f"The inbox {folder} is also where fadecast keeps its state. Put the logs in a folder of their own."
        )
    prefix = f"{folder.uri}/"
    state_paths = tuple(f"{uri.removeprefix(prefix)}/" for uri in state_folders if uri.startswith(prefix))
    entries = (entry for entry in folder.walk() if not entry.path.startswith(state_paths))
    return Inbox(tuple(with_unpacked_paths(_files_of(folder, entries, settings), stored)))


def list_one_file(folder: Location, path: str, settings: Settings) -> Inbox:
    """List one file of the inbox `folder`, by its path there, along with that inbox's cell sheet."""
    sheets = [child.name for child in folder.children() if is_cell_sheet(child.name) and not is_cell_sheet(path)]
    entries = [FileEntry(name, (folder / name).size(), 0.0) for name in (*sheets, path)]
    return Inbox(tuple(with_unpacked_paths(_files_of(folder, entries, settings))), is_excerpt=not is_cell_sheet(path))


def list_location(location: Location, settings: Settings) -> Inbox:
    """Return the inbox for a folder, for a zip archive as if it were unpacked, or for a file and its cell sheet."""
    if not location.exists() or location.is_folder():
        return list_folder(location, settings)
    inbox = list_one_file(location.parent, location.name, settings)
    members = [file for file in inbox.files if file.is_packed]
    if not members:
        return inbox
    inside = [replace(file, path=file.path.removeprefix(f"{location.name}/")) for file in members]
    paths = [file.unpacked_path for file in with_unpacked_paths(inside)]
    # If all the files lie in one folder, that folder is the inbox. A folder's name keeps its slash here.
    top_names = {"".join(path.partition("/")[:2]) for path in paths if not CLUTTER.search(path)}
    top_folder = top_names.pop() if len(top_names) == 1 else ""
    if top_folder.endswith("/"):
        paths = [path.removeprefix(top_folder) for path in paths]
    unpacked = [replace(file, unpacked_path=path) for file, path in zip(members, paths, strict=True)]
    archive_has_sheet = any(is_cell_sheet(path) for path in paths)
    outside = [
        file for file in inbox.files if not file.is_packed and not (archive_has_sheet and is_cell_sheet(file.path))
    ]
    return Inbox((*outside, *unpacked), is_excerpt=not archive_has_sheet)


def list_table(table: pa.Table) -> Inbox:
    """Return an inbox that holds only this table, in memory."""
    return Inbox((InboxFile(TABLE_PATH, TABLE_PATH, table.nbytes, 0.0, table),))


def _files_of(folder: Location, entries: Iterable[FileEntry], settings: Settings) -> list[InboxFile]:
    """Return a file for each entry of the folder, and for each member of its archives."""
    opener = FileOpener()
    files = []
    for entry in entries:
        # Bytes in a name that are not valid Unicode are listed as escapes.
        path = entry.path.encode(errors="surrogateescape").decode(errors="backslashreplace")
        file = InboxFile(path, path, entry.size, entry.modified, Address(folder, entry.path))
        if entry.error:
            reason = f"It cannot be looked into ({entry.error}). It is tried again on every run."
            files.append(replace(file, refusal=TemporaryRefusalError(reason)))
        elif is_archive(path) and not reason_to_ignore(path, settings.ingest.exclude):
            files += with_members(file, opener)
        else:
            files.append(file)
    return files
