"""Changes tables on behalf of the run that holds the claim."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.infra.storage import Location
from fadecast.jobs.lake.claim import Claim
from fadecast.jobs.lake.delta import EMPTY_VERSION, DeltaLog
from fadecast.jobs.lake.draft import Draft, DraftedTable, fingerprint
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.lake.parquet_files import DataFile, TableWriter, in_cell_order
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.schemas.contract import Row, Table
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.ingest import QUALITY_FINDINGS
from fadecast.schemas.tables.runs import RUNS


class Transaction(Snapshot):
    """Reads its own changes. Nobody else sees them until `save`, which shows them all at once.

    `run` is this run's row of `runs`, and `runs` holds every row by id. `save` stores what is put in either.
    """

    def __init__(self, root: Location, ledger: Ledger, run: Row, claim_hours: float) -> None:
        super().__init__(root, {})
        self.run, self._ledger, self._claim_hours = run, ledger, claim_hours
        self.runs: dict[str, Row] = {}
        self._logs: dict[str, DeltaLog] = {}
        self._draft: Draft | None = None
        self._undrafted: Collection[str] = ()
        self.roll_back()
        self.commit()
        self.restore_tables()

    def data_files(self, table: Table) -> list[DataFile]:
        if self._draft and table.name in self._draft.tables:
            return list(self._draft.tables[table.name].files)
        return super().data_files(table)

    def rows(self, table: Table) -> list[Row]:
        return [dict(run) for run in self.runs.values()] if table is RUNS else super().rows(table)

    def writer(self, table: Table) -> TableWriter:
        return TableWriter(table, self.root / table.name)

    def change_files(self, table: Table, add: Collection[DataFile] = (), remove: Collection[DataFile] = ()) -> None:
        add = [file for file in add if file.rows]
        if not add and not remove:
            return
        if self._draft and table.name not in self._undrafted:
            present, removed = self.data_files(table), set(remove)
            files = in_cell_order([*(file for file in present if file not in removed), *add])
            based_on = fingerprint(super().data_files(table))
            self._draft.tables[table.name] = DraftedTable(files=files, based_on=based_on)
            return
        self._ledger.require_unchanged()
        if table.name not in self._logs:
            self._logs[table.name] = DeltaLog.create(table, self.root / table.name)
        self._logs[table.name].commit(add, remove)
        self.versions[table.name] = self._logs[table.name].version

    def append(self, table: Table, rows: pa.Table) -> None:
        if rows.num_rows:
            self.change_files(table, [self.writer(table).write(rows)])

    def replace(self, table: Table, rows: pa.Table) -> None:
        self.change_files(table, [self.writer(table).write(rows)] if rows.num_rows else [], self.data_files(table))

    def delete(self, table: Table, column: str, values: Collection[str], where: pc.Expression | None = None) -> None:
        """Drops the rows whose `column` is one of `values` and that meet `only`. Rewrites just their files."""
        reader, staging = self.reader(table).prune(column, values), self.writer(table)
        is_doomed = pc.field(column).isin(pa.array(values, pa.string()))
        if where is not None:
            is_doomed &= where
        add, remove = [], []
        for file in reader.files:
            kept = reader.with_files([file]).read(where=~is_doomed)
            if kept.num_rows < file.rows:
                remove.append(file)
                add += [staging.write(kept)] if kept.num_rows else []
        self.change_files(table, add, remove)

    def replace_findings(self, outdated: pc.Expression, new: Iterable[Row] = ()) -> None:
        """Drops the findings for which `outdated` holds, and adds `new` ones in this run's name."""
        kept = self.read(QUALITY_FINDINGS, where=~outdated | outdated.is_null())
        added = QUALITY_FINDINGS.from_rows(row | {"run_id": self.run["run_id"]} for row in new)
        if added.num_rows or kept.num_rows < self.reader(QUALITY_FINDINGS).rows:
            self.replace(QUALITY_FINDINGS, pa.concat_tables([kept, added]))

    def compact(self, table: Table, rows_per_file: int) -> int:
        """Joins small files, oldest run first, for a table whose rows may lie anywhere. Returns how many fewer."""
        reader, staging = self.reader(table), self.writer(table)
        groups: list[list[DataFile]] = [[]]
        for file in sorted(reader.files, key=lambda file: file.bounds.get("run_id", ())):
            if sum(member.rows for member in groups[-1]) + file.rows > rows_per_file:
                groups.append([])
            groups[-1].append(file)
        groups = [group for group in groups if len(group) > 1]
        replaced = [file for group in groups for file in group]
        self.change_files(table, [staging.write(reader.with_files(group).read()) for group in groups], replaced)
        return len(replaced) - len(groups)

    @contextmanager
    def drafting(self, draft: Draft, except_tables: Collection[str] = ()) -> Iterator[None]:
        """Within the block, changes go to `draft` and not to the lake, and reads include those that it holds."""
        self._draft, self._undrafted = draft, except_tables
        row_before = dict(self.run)
        try:
            yield
        finally:
            draft.run_changes |= {name: value for name, value in self.run.items() if value != row_before[name]}
            self.run.update(row_before)
            self._draft = None

    def without_draft(self) -> Snapshot:
        """The tables as they are committed now."""
        return Snapshot(self.root, dict(self.versions))

    def can_commit(self, draft: Draft) -> bool:
        """False if its tables have changed since it began, or if a vacuum has taken its new files for abandoned."""
        for table in (table for table in ALL_TABLES if table.name in draft.tables):
            drafted, present = draft.tables[table.name], self.data_files(table)
            new_files = (self.root / table.name / file.path for file in set(drafted.files) - set(present))
            if drafted.based_on != fingerprint(present) or not all(file.exists() for file in new_files):
                return False
        return True

    def commit_draft(self, draft: Draft) -> None:
        for table in (table for table in ALL_TABLES if table.name in draft.tables):
            wanted, present = set(draft.tables[table.name].files), set(self.data_files(table))
            self.change_files(table, add=wanted - present, remove=present - wanted)
        for name, value in draft.run_changes.items():  # A stored draft has its times as text.
            self.run[name] = pa.scalar(value).cast(RUNS.schema.field(name).type).as_py()

    def commit(self, release: bool = False) -> None:
        """Shows every change so far to readers, and renews or releases the claim."""
        claim = None if release else Claim.of_this_process(self._claim_hours)
        versions = {name: version for name, version in self.versions.items() if name != RUNS.name}
        self._ledger.record(self.run, self.runs, versions, claim)
        self.runs = dict(self._ledger.runs)
        if self._ledger.log:
            self.versions[RUNS.name] = self._ledger.log.version

    def roll_back(self) -> None:
        """Forgets the changes since the last `save`. Call `restore_tables` before changing anything more."""
        self.versions, self.runs = self._ledger.table_versions, dict(self._ledger.runs)

    def vacuum(self, retention_hours: int) -> int:
        """Saves, then deletes the files that no version within the retention needs. Returns their number."""
        for name, log in self._logs.items():
            self._ledger.require_unchanged()
            log.set_retention(retention_hours)
            self.versions[name] = log.version
        if self._ledger.log:
            self._ledger.log.set_retention(retention_hours)
        self.commit()  # From here on `runs` names each table's newest version, whose log entries are never deleted.
        deleted = 0
        for name, log in self._logs.items():
            self._ledger.require_unchanged()
            deleted += log.vacuum(retention_hours)
            self.versions[name] = log.version
        if self._ledger.log:
            deleted += self._ledger.log.vacuum(retention_hours)
        self.commit()
        return deleted

    def restore_tables(self) -> None:
        """Undoes whatever a run that died or failed committed after its last `save`."""
        for table in ALL_TABLES:
            if table is not RUNS and (log := DeltaLog.newest(table, self.root / table.name)):
                recorded = self.versions.get(table.name, EMPTY_VERSION)
                if log.version != recorded:
                    self._ledger.require_unchanged()
                    log.restore(recorded)
                self._logs[table.name], self.versions[table.name] = log, log.version
