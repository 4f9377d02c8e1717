"""The places where a damaged file's rows may survive: the rest of the lake, its earlier versions, and the inbox."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from fadecast.infra.storage import Location
from fadecast.jobs.ingest.declaration import Declaration
from fadecast.jobs.ingest.inbox.discover import discover
from fadecast.jobs.ingest.inbox.inventory import Inventory
from fadecast.jobs.ingest.inbox.listing import list_folder
from fadecast.jobs.ingest.source import Source
from fadecast.jobs.ingest.store.data_files import BulkStore
from fadecast.jobs.ingest.store.file_task import read_files
from fadecast.jobs.lake import DataFile, Snapshot, TableReader, TableWriter
from fadecast.jobs.lake.delta import DeltaLog
from fadecast.jobs.lake.ledger import LakeState
from fadecast.jobs.workers import Workers
from fadecast.schemas.contract import Row, Table
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.runs import RUNS
from fadecast.schemas.tables.sources import SOURCES


def readable_states(root: Location) -> Iterator[tuple[int, LakeState]]:
    """Yield the number and the lake state of each version of `runs` that can still be read, newest first."""
    folder = root / RUNS.name
    newest = DeltaLog.newest(RUNS, folder)
    for version in range(newest.version if newest else 0, 0, -1):
        try:
            log = DeltaLog(RUNS, folder, version)
        except FadecastError:  # Maintenance has deleted the log from here back.
            return
        reader = TableReader(RUNS, folder, tuple(log.data_files()))
        if not any(map(reader.describe_damage, reader.files)):
            yield version, LakeState.read(log)


class IntactSnapshot(Snapshot):
    """A version of the lake that leaves out its damaged and missing files."""

    def __init__(self, root: Location, versions: dict[str, int], is_intact: dict[str, bool]) -> None:
        """Open the lake at these table versions.

        `is_intact` caches the result of checking each file, by path, and is shared between snapshots.
        """
        super().__init__(root, versions)
        self._is_intact = is_intact

    def data_files(self, table: Table) -> list[DataFile]:
        """Return the table's undamaged files, or none if its Delta log cannot be read."""
        return [file for file in self._listed_files(table) or () if self._is_file_intact(table, file)]

    def damaged_files(self, table: Table) -> list[DataFile]:
        """Return the table's damaged files. Raise if its Delta log cannot be read."""
        return [file for file in super().data_files(table) if not self._is_file_intact(table, file)]

    def is_undamaged(self, table: Table) -> bool:
        """Return whether the table's Delta log and all of its files can be read in this version."""
        return self._listed_files(table) is not None and not self.damaged_files(table)

    def _listed_files(self, table: Table) -> list[DataFile] | None:
        """Return the files that the table's Delta log lists, or None if the log cannot be read."""
        try:
            return super().data_files(table)
        except FadecastError:  # Maintenance has deleted this version's log.
            return None

    def _is_file_intact(self, table: Table, file: DataFile) -> bool:
        """Return whether a data file can be read in full. The result is cached."""
        if file.path not in self._is_intact:
            self._is_intact[file.path] = TableReader(table, self.root / table.name, ()).describe_damage(file) is None
        return self._is_intact[file.path]


@dataclass(frozen=True)
class InboxCopy:
    """The file records and rows obtained by reading some inbox files again, into a scratch folder."""

    inventory: Inventory
    store: BulkStore

    @property
    def files(self) -> dict[str, Row]:
        """The rows of `files` for the files that were read, by path."""
        return {path: record.as_row() for path, record in self.inventory.files.items()}


class Copies:
    """Access to every place where lost rows may survive: intact files, earlier lake versions and the inbox.

    Whatever it has to write goes to a scratch folder outside the lake.

    Attributes:
        present: The undamaged part of the lake as it is now.
        scratch: An empty lake in the scratch folder.
    """

    def __init__(
        self, root: Location, versions: dict[str, int], inbox: Location, settings: Settings, scratch: Location
    ) -> None:
        """Open the lake at `root`, whose present table versions are `versions`."""
        self.inbox = inbox
        self._root = root
        self._settings = settings
        self.scratch = Snapshot(scratch, {})
        self._is_intact: dict[str, bool] = {}
        self._earlier: dict[Table, list[IntactSnapshot]] = {}
        self.present = self.snapshot_at(versions)

    def snapshot_at(self, versions: dict[str, int]) -> IntactSnapshot:
        """Return the intact part of the lake at these versions of its tables."""
        return IntactSnapshot(self._root, versions, self._is_intact)

    def earlier_snapshots(self, table: Table) -> list[IntactSnapshot]:
        """Return the lake as it was at each earlier committed version of the table, newest first."""
        if table not in self._earlier:
            by_version: dict[int, dict[str, int]] = {}
            for versions in self._committed_versions:
                if table.name in versions:
                    by_version.setdefault(versions[table.name], versions)
            by_version.pop(self.present.versions.get(table.name, -1), None)
            self._earlier[table] = [self.snapshot_at(versions) for versions in by_version.values()]
        return self._earlier[table]

    def last_undamaged(self, table: Table) -> Snapshot:
        """Return the newest snapshot in which the table has no damage, or an empty lake if there is none."""
        if self.present.is_undamaged(table):
            return self.present
        return next((lake for lake in self.earlier_snapshots(table) if lake.is_undamaged(table)), self.scratch)

    def inbox_paths(self) -> set[str]:
        """Return the path of every file that is in the inbox now."""
        return {file.path for file in list_folder(self.inbox, self._settings).files}

    def read_inbox(self, paths: Collection[str], declared: Sequence[Row]) -> InboxCopy:
        """Read the cell sheets, and the logs among `paths`, from the inbox as if the lake were empty.

        `declared` holds the rows of `declared_cells` to which the sheets are applied.
        """
        known = Inventory(declarations=tuple(map(Declaration.from_row, declared)))
        stored = (Source(**row) for row in self.last_undamaged(SOURCES).rows(SOURCES))
        discovery = discover(list_folder(self.inbox, self._settings, stored), known, self._settings)
        to_read = tuple(task for task in discovery.to_read if task.file.path in paths)
        # With nothing known to be stored, the sheets' rejected rows are written too.
        discovery = replace(discovery, inventory=Inventory(), to_read=to_read)
        changes, store = read_files(discovery, BulkStore.of(self.scratch), self._settings.ingest, Workers())
        return InboxCopy(changes.after, store)

    def write_scratch(self, table: Table, rows: pa.Table) -> TableReader:
        """Write rows to the scratch folder, so that they need not stay in memory, and return their reader."""
        writer = TableWriter(table, self.scratch.root / table.name)
        return writer.reader([writer.write(rows)])

    @cached_property
    def _committed_versions(self) -> list[dict[str, int]]:
        """The tables' versions at each commit of the lake that can still be read, newest first."""
        return [state.table_versions for _, state in readable_states(self._root)]
