"""All tables as one commit left them."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.infra.storage import Location
from fadecast.jobs.lake.delta import DeltaLog
from fadecast.jobs.lake.parquet_files import DataFile, TableReader
from fadecast.schemas.contract import Row, Table


class Snapshot:
    """A table without a version has never been written, and reads as empty."""

    def __init__(self, root: Location, versions: dict[str, int]) -> None:
        self.root, self.versions = root, versions
        self._listings: dict[tuple[str, int], list[DataFile]] = {}

    def data_files(self, table: Table) -> list[DataFile]:
        if (version := self.versions.get(table.name)) is None:
            return []
        if (table.name, version) not in self._listings:
            self._listings[table.name, version] = DeltaLog(table, self.root / table.name, version).data_files()
        return list(self._listings[table.name, version])

    def reader(self, table: Table) -> TableReader:
        return TableReader(table, self.root / table.name, tuple(self.data_files(table)))

    def read(self, table: Table, columns: Sequence[str] | None = None, where: pc.Expression | None = None) -> pa.Table:
        return self.reader(table).read(columns, where)

    def rows(self, table: Table) -> list[Row]:
        """A small table as dictionaries."""
        rows: list[Row] = self.read(table).to_pylist()
        return rows
