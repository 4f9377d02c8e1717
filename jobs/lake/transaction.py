"""The transaction: the only way to change the lake.

A change writes new Parquet files at once, but notes only in memory which files its table now consists of. `commit`
writes those lists to the tables' Delta logs, and then names the new versions in `runs`. Readers go by `runs`, so they
see all of the changes or none, at whatever moment the process is killed.
"""

from collections.abc import Collection, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.infra.storage import Location
from fadecast.jobs.lake.claim import Claim
from fadecast.jobs.lake.delta import EMPTY_VERSION, DeltaLog
from fadecast.jobs.lake.draft import Draft, DraftedTable, hash_paths
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.lake.parquet_files import DataFile, TableWriter, sort_by_cell
from fadecast.jobs.lake.run_rows import RunRow
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.schemas.contract import Row, Table
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.ingest import QUALITY_FINDINGS
from fadecast.schemas.tables.runs import RUNS


class Savepoint(Snapshot):
    """A transaction's state at one moment, with its uncommitted changes. It can be read, and rolled back to.

    Attributes:
        run: The row of `runs` of the run that holds the claim.
        runs: Every row of `runs`, by id.
    """

    def __init__(
        self,
        root: Location,
        versions: dict[str, int],
        run: RunRow,
        runs: dict[str, RunRow],
        changed_tables: dict[Table, list[DataFile]],
    ) -> None:
        """Keep copies of the committed `versions`, and of the uncommitted changes on top of them."""
        super().__init__(root, dict(versions))
        self.run = run.copy()
        self.runs = _copy_rows(runs)
        self.changed_tables = dict(changed_tables)


class Transaction(Snapshot):
    """Changes to the lake by the run that holds the claim. `Lake.begin` opens one.

    It reads its own changes, and nobody else sees them until `commit`. It stays open after a commit, until one
    releases the claim.

    Attributes:
        run: This run's row of `runs`. Change it in place, and `commit` stores it.
        runs: Every row of `runs` as last committed, by id. `commit` also stores changes to the other runs' rows here.

    Example:
        transaction = Lake.of(settings).begin("forget-1", today)
        transaction.delete(CYCLES, "cell_id", ["a"])
        transaction.delete(CELLS, "cell_id", ["a"])
        transaction.commit(release=True)
    """

    def __init__(self, root: Location, ledger: Ledger, run: RunRow, claim_hours: float) -> None:
        """Commit the run's claim, and then undo any commit that an earlier process left unfinished."""
        super().__init__(root, ledger.all_versions)
        self.run = run
        self.runs = dict(ledger.runs)
        self._ledger = ledger
        self._claim_hours = claim_hours
        self.commit()
        self._restore_tables()

    def rows(self, table: Table) -> list[Row]:
        """Return all rows of a small table as dictionaries. Those of `runs` are copied from the attribute `runs`."""
        if table is RUNS:
            return [dict(run) for run in self.runs.values()]
        return super().rows(table)

    # Changing tables

    def writer(self, table: Table) -> TableWriter:
        """Return a writer of new files for the table, which can be sent to Spark tasks. `change_files` adds them."""
        return TableWriter(table, self.root / table.name)

    def change_files(self, table: Table, add: Collection[DataFile] = (), remove: Collection[DataFile] = ()) -> None:
        """Add newly written files to the table, and remove some of its present ones. Empty files are not added."""
        added = [file for file in add if file.rows]
        removed = set(remove)
        if added or removed:
            kept = [file for file in self.data_files(table) if file not in removed]
            self.changed_tables[table] = sort_by_cell([*kept, *added])

    def append(self, table: Table, rows: pa.Table) -> None:
        """Add the rows to the table, as one new file."""
        if rows.num_rows:
            self.change_files(table, add=[self.writer(table).write(rows)])

    def replace(self, table: Table, rows: pa.Table) -> None:
        """Replace all rows of the table with these."""
        self.change_files(table, remove=self.data_files(table))
        self.append(table, rows)

    def delete(self, table: Table, column: str, values: Collection[str], where: pc.Expression | None = None) -> None:
        """Delete the rows whose `column` is one of `values` and that meet `where`. Only their files are rewritten."""
        reader = self.reader(table).prune(column, values)
        writer = self.writer(table)
        is_deleted = pc.field(column).isin(pa.array(values, pa.string()))
        if where is not None:
            is_deleted &= where
        added, removed = [], []
        for file in reader.files:
            kept = reader.with_files([file]).read(where=~is_deleted)
            if kept.num_rows == file.rows:
                continue
            removed.append(file)
            if kept.num_rows:
                added.append(writer.write(kept))
        self.change_files(table, added, removed)

    def replace_findings(self, outdated: pc.Expression, new: Iterable[Row] = ()) -> None:
        """Delete the rows of `quality_findings` for which `outdated` holds, and add `new` ones with this run's id."""
        kept = self.read(QUALITY_FINDINGS, where=~outdated | outdated.is_null())
        added = QUALITY_FINDINGS.from_rows(row | {"run_id": self.run["run_id"]} for row in new)
        if added.num_rows or kept.num_rows < self.reader(QUALITY_FINDINGS).rows:
            self.replace(QUALITY_FINDINGS, pa.concat_tables([kept, added]))

    def compact(self, table: Table, rows_per_file: int) -> int:
        """Merge the table's small files into files of up to `rows_per_file` rows, and return how many fewer it has.

        Files are merged in the order of their run ids, so this is not for a table that is kept in order of cells.
        """
        reader = self.reader(table)
        groups: list[list[DataFile]] = [[]]
        for file in sorted(reader.files, key=lambda file: file.bounds.get("run_id", ())):
            if sum(member.rows for member in groups[-1]) + file.rows > rows_per_file:
                groups.append([])
            groups[-1].append(file)
        groups = [group for group in groups if len(group) > 1]

        writer = self.writer(table)
        merged = [writer.write(reader.with_files(group).read()) for group in groups]
        replaced = [file for group in groups for file in group]
        self.change_files(table, merged, replaced)
        return len(replaced) - len(merged)

    # Committing and rolling back

    def commit(self, release: bool = False) -> None:
        """Show every change so far to readers, all at once, and renew the claim or `release` it.

        Raises:
            OvertakenError: Another process has taken over the lake. Readers then see none of the changes.
        """
        table_versions = {name: version for name, version in self.versions.items() if name != RUNS.name}
        for table, files in self.changed_tables.items():
            if set(files) != set(self._committed_files(table)):
                table_versions[table.name] = self._write_table_version(table, files)
        claim = None if release else Claim.of_this_process(self._claim_hours)
        self._ledger.commit(self.run, self.runs, table_versions, claim)

        self.versions = self._ledger.all_versions
        self.runs = _copy_rows(self._ledger.runs)
        self.changed_tables = {}
        self._last_commit = self.savepoint()

    def require_claim(self) -> None:
        """Raise OvertakenError if another process has taken over the lake.

        `commit` checks this itself. Call it before writing a file that is no part of a table, such as a model or a
        draft, so that an attempt that a retry has displaced does not overwrite the retry's file.
        """
        self._ledger.require_unchanged()

    def savepoint(self) -> Savepoint:
        """Return the present state, to read it later or to roll back to it."""
        return Savepoint(self.root, self.versions, self.run, self.runs, self.changed_tables)

    def rollback(self, savepoint: Savepoint | None = None) -> None:
        """Discard all changes, also to `run` and `runs`, since the savepoint or the last commit, whichever is later."""
        if savepoint is None or self._has_committed_since(savepoint):
            savepoint = self._last_commit
        self.run = savepoint.run.copy()
        self.runs = _copy_rows(savepoint.runs)
        self.changed_tables = dict(savepoint.changed_tables)

    def take_draft(self, step: str, since: Savepoint, except_tables: Collection[str] = ()) -> Draft:
        """Roll back the changes since the savepoint, and return them as the step's draft.

        Changes to the tables named in `except_tables` stay in the transaction instead.
        """
        if self._has_committed_since(since):
            raise RuntimeError(f"{step} has committed changes that its audit has not judged.")
        self.require_claim()  # The caller is about to store the draft.
        draft = Draft(run_id=self.run["run_id"], step=step)
        draft.run_changes = dict(self.run.items() - since.run.items())
        undrafted = {}
        for table, files in self.changed_tables.items():
            files_before = since.data_files(table)
            if table.name in except_tables:
                undrafted[table] = files
            elif files != files_before:
                draft.tables[table.name] = DraftedTable(files=files, based_on=hash_paths(files_before))
        self.rollback(since)
        self.changed_tables |= undrafted
        return draft

    def apply(self, draft: Draft) -> None:
        """Make the changes of an up-to-date draft in this transaction, without committing them."""
        for table in draft.changed_tables:
            self.changed_tables[table] = list(draft.tables[table.name].files)
        for column, value in draft.run_changes.items():
            typed = pa.scalar(value).cast(RUNS.schema.field(column).type)  # A stored draft has its times as text.
            self.run[column] = typed.as_py()  # type: ignore[literal-required]

    def vacuum(self, retention_hours: int) -> int:
        """Commit, then delete the files that no version of the last `retention_hours` needs. Return their number."""
        self.commit()
        logs = self._restore_tables()
        assert self._ledger.log
        for log in logs:
            self.require_claim()
            log.set_retention(retention_hours)
            self.versions[log.table.name] = log.version
        self._ledger.log.set_retention(retention_hours)
        self.commit()  # From here on `runs` names each table's newest version, whose log entries are never deleted.

        deleted = 0
        for log in logs:
            self.require_claim()
            deleted += log.vacuum(retention_hours)
            self.versions[log.table.name] = log.version
        deleted += self._ledger.log.vacuum(retention_hours)
        self.commit()
        return deleted

    def _has_committed_since(self, savepoint: Savepoint) -> bool:
        """Return whether there has been a commit since the savepoint was taken."""
        return savepoint.versions[RUNS.name] != self.versions[RUNS.name]

    def _write_table_version(self, table: Table, files: Collection[DataFile]) -> int:
        """Add a version to the table's Delta log that holds exactly these files, and return its number."""
        folder = self.root / table.name
        log = DeltaLog.newest(table, folder)
        # Checked after the log is opened: if another process takes over and writes later, Delta refuses our version.
        self.require_claim()
        log = log or DeltaLog.create(table, folder)
        wanted = set(files)
        present = set(log.data_files())
        log.commit(add=wanted - present, remove=present - wanted)
        return log.version

    def _restore_tables(self) -> list[DeltaLog]:
        """Put each table whose Delta log is ahead of `runs` back to its committed rows, and return all tables' logs.

        A log is ahead if a process was killed, or failed, in the middle of a commit.
        """
        logs = []
        for table in ALL_TABLES:
            log = None if table is RUNS else DeltaLog.newest(table, self.root / table.name)
            if log is None:
                continue
            committed_version = self.versions.get(table.name, EMPTY_VERSION)
            if log.version != committed_version:
                self.require_claim()
                log.restore(committed_version)
            self.versions[table.name] = log.version
            logs.append(log)
        return logs


def _copy_rows(runs: dict[str, RunRow]) -> dict[str, RunRow]:
    """Return a copy of the rows that can be changed without changing the originals."""
    return {run_id: run.copy() for run_id, run in runs.items()}
