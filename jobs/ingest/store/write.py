"""The entry to this phase: makes one run's changes part of the lake. The step that called it then commits them."""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.cycles.cell import BuiltCell
from fadecast.jobs.ingest.declaration import Declaration
from fadecast.jobs.ingest.findings import Finding, Severity
from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.inbox.file_record import FILE_REFUSED, FileRecord
from fadecast.jobs.ingest.inbox.inventory import Changes, Inventory
from fadecast.jobs.ingest.inbox.lookalikes import LOOKALIKE_CODES
from fadecast.jobs.ingest.inbox.run_findings import NOTICE_CODES, run_findings
from fadecast.jobs.ingest.source import Source
from fadecast.jobs.ingest.store.cell_task import build_cells
from fadecast.jobs.ingest.store.cleanup import clean_up
from fadecast.jobs.ingest.store.data_files import BULK_TABLES, BulkStore
from fadecast.jobs.ingest.store.past_declarations import record_past_declarations
from fadecast.jobs.lake import Snapshot, Transaction
from fadecast.jobs.workers import Workers
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.ingest import CELLS, FILES, QUALITY_FINDINGS
from fadecast.schemas.tables.sources import DECLARED_CELLS, SOURCES


def load_inventory(lake: Snapshot) -> Inventory:
    """Return what the lake knows of the inbox."""
    return Inventory(
        files={row["path"]: FileRecord.from_row(row) for row in lake.rows(FILES)},
        sources=group_by((Source(**row) for row in lake.rows(SOURCES)), lambda source: source.path),
        declarations=tuple(map(Declaration.from_row, lake.rows(DECLARED_CELLS))),
    )


def write(
    transaction: Transaction, changes: Changes, cells: Sequence[BuiltCell], store: BulkStore, workers: Workers
) -> Inventory:
    """Store the changes, the cells that were built for them, and the new data files. Return the new inventory."""
    changes = changes.with_compared_sources(source for cell in cells for source in cell.sources)
    after = changes.after
    cell_rows = {row["cell_id"]: row for row in transaction.rows(CELLS) if row["cell_id"] not in changes.changed_cells}
    added, removed = clean_up(changes, cell_rows.keys(), store, workers)
    for table in BULK_TABLES:
        transaction.change_files(table, added[table], removed[table])
    if changes.changed_cells:
        cell_rows |= {cell.cell_id: cell.as_row() for cell in cells}
        new_cells = CELLS.from_rows(cell_rows[cell_id] for cell_id in sorted(cell_rows))
        record_past_declarations(transaction, new_cells.to_pylist())
        transaction.replace(SOURCES, SOURCES.from_rows(map(vars, after.all_sources)))
        transaction.replace(CELLS, new_cells)
    if after.declarations != changes.before.declarations:
        transaction.replace(DECLARED_CELLS, DECLARED_CELLS.from_rows(row.as_row() for row in after.declarations))
    transaction.replace(FILES, _files_table(after.files, changes.outcomes.keys(), transaction.run["run_id"]))
    _replace_findings(transaction, changes, [finding for cell in cells for finding in cell.findings])
    return after


def rebuild_and_write(transaction: Transaction, changes: Changes, life: LifeSettings) -> None:
    """Build the changed cells from the rows that the lake has, and store the result. No file is read."""
    workers = Workers()
    cells, store = build_cells(changes, BulkStore.of(transaction), life, workers)
    write(transaction, changes, cells, store, workers)


def _files_table(records: Mapping[str, FileRecord], paths_looked_at: Iterable[str], run_id: str) -> pa.Table:
    """Return the table `files`, with this run's id in the rows of the files that it has looked at."""
    rows = {path: record.as_row() for path, record in sorted(records.items())}
    for path in paths_looked_at:
        rows[path]["run_id"] = run_id
    return FILES.from_rows(rows.values())


def _replace_findings(transaction: Transaction, changes: Changes, of_cells: list[Finding]) -> None:
    """Replace the findings about the files that were read and the cells that were built."""
    code = pc.field("code")
    is_about_a_cell = pc.starts_with(code, "cell_")
    replaced_paths = [path for path, outcome in changes.outcomes.items() if outcome.sources is not None]
    is_of_replaced_file = _is_among("path", [*replaced_paths, *changes.dropped_paths])
    is_notice = _is_among("code", NOTICE_CODES) & (pc.field("severity") == Severity.INFO.value)
    stored_notices = transaction.read(QUALITY_FINDINGS, where=is_notice & ~is_of_replaced_file).drop_columns("run_id")
    notices = [Finding(**row | {"severity": Severity.INFO}) for row in stored_notices.to_pylist()]
    is_outdated = (
        (is_about_a_cell & _is_among("cell_id", changes.changed_cells))
        | (~is_about_a_cell & is_of_replaced_file)
        | ((code == FILE_REFUSED) & _is_among("path", changes.outcomes))
        | _is_among("code", LOOKALIKE_CODES)
        | is_notice
    )
    transaction.replace_findings(is_outdated, map(vars, run_findings(changes, of_cells, notices)))


def _is_among(column: str, values: Iterable[str]) -> pc.Expression:
    """Return the condition that a column of text has one of these values."""
    return pc.field(column).isin(pa.array(list(values), pa.string()))
