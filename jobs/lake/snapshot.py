"""A read-only view of all tables at one moment."""

from collections.abc import Sequence
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.infra.storage import Location
from fadecast.jobs.lake.delta import DeltaLog
from fadecast.jobs.lake.parquet_files import DataFile, TableReader
from fadecast.jobs.lake.run_rows import RunRow
from fadecast.schemas.contract import Row, Table
from fadecast.schemas.tables.runs import RUNS


class Snapshot:
    """The lake's tables at fixed Delta versions, whatever is committed meanwhile.

    Attributes:
        root: The lake's folder.
        versions: The Delta version of each table, by name.
        changed_tables: All the files of each table that has uncommitted changes. Only a transaction and its
            savepoints have any.
    """

    def __init__(self, root: Location, versions: dict[str, int]) -> None:
        """Open the lake at `root` with each table, by name, at its version. A table without one reads as empty."""
        self.root = root
        self.versions = versions
        self.changed_tables: dict[Table, list[DataFile]] = {}
        self._files_by_version: dict[tuple[str, int], list[DataFile]] = {}

    def data_files(self, table: Table) -> list[DataFile]:
        """Return the Parquet files that hold the table's rows, ordered by cell."""
        if table in self.changed_tables:
            return list(self.changed_tables[table])
        return self._committed_files(table)

    def reader(self, table: Table) -> TableReader:
        """Return a reader of the table's files, which can be sent to Spark tasks."""
        return TableReader(table, self.root / table.name, tuple(self.data_files(table)))

    def read(self, table: Table, columns: Sequence[str] | None = None, where: pc.Expression | None = None) -> pa.Table:
        """Return the table's rows that meet `where`, with all columns or those named."""
        return self.reader(table).read(columns, where)

    def rows(self, table: Table) -> list[Row]:
        """Return all rows of a small table as dictionaries."""
        rows: list[Row] = self.read(table).to_pylist()
        return rows

    def run_rows(self) -> list[RunRow]:
        """Return all rows of `runs` as typed records."""
        return cast(list[RunRow], self.rows(RUNS))

    def _committed_files(self, table: Table) -> list[DataFile]:
        """Return the files that the table's Delta log lists at this snapshot's version."""
        version = self.versions.get(table.name)
        if version is None:
            return []
        key = (table.name, version)
        if key not in self._files_by_version:
            self._files_by_version[key] = DeltaLog(table, self.root / table.name, version).data_files()
        return list(self._files_by_version[key])
