"""The places where a damaged file's rows may survive: the rest of the lake, its earlier versions, and the inbox."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import pyarrow as pa

from fadecast.infra.storage import Location
from fadecast.jobs.ingest.batch import Batch
from fadecast.jobs.ingest.inbox import Inbox
from fadecast.jobs.ingest.outcomes import listed_path
from fadecast.jobs.lake import DataFile, Snapshot, Staging, TableReader
from fadecast.jobs.lake.delta import DeltaLog
from fadecast.jobs.lake.ledger import LakeState
from fadecast.jobs.lake.snapshot import Row
from fadecast.jobs.workers import Workers
from fadecast.schemas.contract import Table
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.runs import RUNS


def readable_states(root: Location) -> Iterator[tuple[int, LakeState]]:
    """Yields each version of `runs` that can still be read, newest first, with its number."""
    folder = root / RUNS.name
    newest = DeltaLog.newest(RUNS, folder)
    for version in range(newest.version if newest else 0, 0, -1):
        try:
            log = DeltaLog(RUNS, folder, version)
        except FadecastError:  # Maintenance has deleted the log from here back.
            return
        reader = TableReader(RUNS, folder, tuple(log.data_files()))
        if not any(map(reader.damage_to, reader.files)):
            yield version, LakeState.read(log)


class IntactSnapshot(Snapshot):
    """A version of the lake that leaves out its damaged and missing files."""

    def __init__(self, root: Location, versions: dict[str, int], is_intact: dict[str, bool]) -> None:
        """`is_intact` remembers the files that have been checked, by path, and is shared between versions."""
        super().__init__(root, versions)
        self._is_intact = is_intact

    def data_files(self, table: Table) -> list[DataFile]:
        return [file for file in self._listed_files(table) or () if self._check(table, file)]

    def damaged_files(self, table: Table) -> list[DataFile]:
        """Returns the table's damaged files. Raises if its Delta log cannot be read."""
        return [file for file in super().data_files(table) if not self._check(table, file)]

    def is_whole(self, table: Table) -> bool:
        return self._listed_files(table) is not None and not self.damaged_files(table)

    def _listed_files(self, table: Table) -> list[DataFile] | None:
        try:
            return super().data_files(table)
        except FadecastError:  # Maintenance has deleted this version's log.
            return None

    def _check(self, table: Table, file: DataFile) -> bool:
        if file.path not in self._is_intact:
            self._is_intact[file.path] = TableReader(table, self.root / table.name, ()).damage_to(file) is None
        return self._is_intact[file.path]


class Copies:
    """Reads from those places. Whatever it has to write goes to a scratch folder outside the lake."""

    def __init__(
        self, root: Location, versions: dict[str, int], inbox: Location, settings: Settings, scratch: Location
    ) -> None:
        self.inbox, self._root, self._settings = inbox, root, settings
        self.scratch = Snapshot(scratch, {})
        self._is_intact: dict[str, bool] = {}
        self._earlier: dict[Table, list[IntactSnapshot]] = {}
        self.present = self.at(versions)

    def at(self, versions: dict[str, int]) -> IntactSnapshot:
        return IntactSnapshot(self._root, versions, self._is_intact)

    def earlier(self, table: Table) -> list[IntactSnapshot]:
        """Returns the lake as it was at each earlier committed version of the table, newest first."""
        if table not in self._earlier:
            by_version: dict[int, dict[str, int]] = {}
            for versions in self._committed_versions:
                if table.name in versions:
                    by_version.setdefault(versions[table.name], versions)
            by_version.pop(self.present.versions.get(table.name, -1), None)
            self._earlier[table] = [self.at(versions) for versions in by_version.values()]
        return self._earlier[table]

    def last_whole(self, table: Table) -> Snapshot:
        """Returns the newest version of the lake in which the table has no damage. It is empty if there is none."""
        if self.present.is_whole(table):
            return self.present
        return next((lake for lake in self.earlier(table) if lake.is_whole(table)), self.scratch)

    def inbox_paths(self) -> set[str]:
        return {listed_path(entry) for entry in Inbox(self.inbox, self._settings, {}).entries}

    def read_inbox(self, paths: Collection[str], declared: Sequence[Row]) -> Batch:
        """Reads the cell sheets and those logs of the inbox that are among `paths`, as if the lake were empty."""
        survey = Inbox(self.inbox, self._settings, {}).survey(declared)
        survey.jobs = [job for job in survey.jobs if job.context.path in paths]
        batch = Batch(self.scratch, self._settings, Workers())
        batch.read(self.inbox, survey)
        return batch

    def keep(self, table: Table, rows: pa.Table) -> TableReader:
        """Writes rows to the scratch folder, so that a plan need not hold them in memory."""
        staging = Staging(table, self.scratch.root / table.name)
        return staging.reader([staging.write(rows)])

    @cached_property
    def _committed_versions(self) -> list[dict[str, int]]:
        return [state.table_versions for _, state in readable_states(self._root)]
