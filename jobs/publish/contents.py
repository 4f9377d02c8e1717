"""What one publish copies."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from fadecast.jobs.lake import Snapshot
from fadecast.schemas.contract import Table
from fadecast.schemas.tables import PUBLISHED_TABLES
from fadecast.schemas.tables.forecasts import HISTORIES
from fadecast.schemas.tables.runs import DAILY_RUNS


@dataclass(frozen=True)
class Contents:
    """Which tables one publish replaces, and where their rows come from."""

    lake: Snapshot
    tables: tuple[Table, ...]
    """The tables to replace. The others stay as they were last published."""
    overrides: dict[Table, pa.Table]
    """Rows to publish in place of the lake's own."""

    @property
    def is_everything(self) -> bool:
        """Whether every published table is replaced."""
        return self.tables == PUBLISHED_TABLES

    def parts(self, table: Table) -> Iterable[pa.Table]:
        """Return the table's rows to publish, a file at a time.

        Of a `_history` table, only the rows of the runs in `daily_runs` are published: one run for each day.
        """
        if table in self.overrides:
            return [self.overrides[table]]
        if table in HISTORIES:
            return self.lake.reader(table).parts_matching("run_id", self.overrides[DAILY_RUNS]["run_id"].to_pylist())
        return self.lake.reader(table).parts()
