"""Drops superseded rows from the large tables, and merges their small files so that the count of files stays flat."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.inbox.inventory import Changes
from fadecast.jobs.ingest.store.data_files import (
    CELL_TABLES,
    SOURCE_TABLES,
    BulkStore,
    BulkWriter,
    DataFiles,
    join_files,
    rows_per_file,
)
from fadecast.jobs.lake import DataFile
from fadecast.jobs.workers import Workers
from fadecast.schemas.contract import Table
from fadecast.schemas.tables.ingest import QUARANTINE
from fadecast.schemas.tables.sources import STEPS

BYTES_PER_TASK = 256 << 20
# Small files are merged once a table has this many. A file is small under this share of a full one's rows.
SMALL_FILES_TO_MERGE = 8
SMALL_FILE_SHARE = 1 / 8
# A larger file is cheaper to leave than to write again, however few its rows are.
SMALL_FILE_BYTES = 4 << 20

Superseded = Mapping[str, Collection[object]]
"""A row is superseded if, in any of these columns, it has one of that column's values."""


@dataclass(frozen=True)
class _Rewrite:
    """Files to write again, as one, without their superseded rows."""

    table: Table
    files: list[DataFile]
    superseded: Superseded


def clean_up(
    changes: Changes, unchanged_cells: Collection[str], store: BulkStore, workers: Workers
) -> tuple[DataFiles, DataFiles]:
    """Return the files to add to the lake and those to remove from it, so that only current rows are left."""
    changed = sorted(changes.changed_cells)
    unchanged = sorted(unchanged_cells)
    rewrites = list(_plan_source_rewrites(changes, store))
    emptied = {}
    for table in CELL_TABLES:
        still_needed = [file for file in store.committed[table] if file.may_hold("cell_id", unchanged)]
        emptied[table] = [file for file in store.committed[table] if file not in still_needed]
        suspects = [file for file in still_needed if file.may_hold("cell_id", changed)]
        rewrites += _plan_rewrites(table, suspects, still_needed, {"cell_id": changed})

    weights = [sum(file.bytes for file in rewrite.files) for rewrite in rewrites]
    results = workers.map(partial(_rewrite_all, store), workers.split(rewrites, weights, BYTES_PER_TASK), "tidying up")
    written = join_files(store.new_files, *(new for new, _ in results))
    replaced = join_files(emptied, *(old for _, old in results))
    added = {table: [file for file in files if file not in replaced[table]] for table, files in written.items()}
    removed = {table: [file for file in files if file in store.committed[table]] for table, files in replaced.items()}
    return added, removed


def _plan_source_rewrites(changes: Changes, store: BulkStore) -> Iterator[_Rewrite]:
    """Yield the rewrites that drop the rows of sources, and of versions of files, that are no longer current."""
    current = changes.after.all_sources
    ever_stored = [*changes.before.all_sources, *changes.new_sources]
    current_ids = {source.source_id for source in current}
    gone = [source for source in ever_stored if source.source_id not in current_ids]
    old_read_ids = {source.read_id for source in ever_stored} | {row.read_id for row in changes.before.declarations}
    old_read_ids -= {source.read_id for source in current} | {row.read_id for row in changes.after.declarations}
    grown = [source for source in ever_stored if source.source_id in current_ids and source.read_id in old_read_ids]
    for table in SOURCE_TABLES:
        superseded = {"source_id": [source.source_id for source in gone]}
        cell_ids = {source.cell_id for source in gone}
        if table is STEPS:  # A grown log's open steps have been replaced.
            superseded["read_id"] = [source.read_id for source in grown]
            cell_ids |= {source.cell_id for source in grown}
        suspects = store.reader(table).prune("cell_id", cell_ids).files if cell_ids else ()
        yield from _plan_rewrites(table, suspects, store.committed[table], superseded)
    suspects = store.reader(QUARANTINE).files if old_read_ids else ()
    yield from _plan_rewrites(QUARANTINE, suspects, store.committed[QUARANTINE], {"read_id": list(old_read_ids)})


def _plan_rewrites(
    table: Table, suspects: Sequence[DataFile], committed: Sequence[DataFile], superseded: Superseded
) -> Iterator[_Rewrite]:
    """Yield the rewrites that a table needs.

    Each of the `suspects`, which are the files that may hold superseded rows, gets one of its own. The small files
    among the `committed` ones are merged in groups, once there are enough of them.
    """
    small_rows = SMALL_FILE_SHARE * rows_per_file(table)
    small = {file for file in committed if file.rows < small_rows and file.bytes < SMALL_FILE_BYTES}
    to_merge = small if len(small) >= SMALL_FILES_TO_MERGE else set()
    yield from (_Rewrite(table, [file], superseded) for file in suspects if file not in to_merge)
    group: list[DataFile] = []
    for file in sorted(to_merge, key=lambda file: (file.bounds.get("cell_id", ()), file.path)):
        if sum(member.rows for member in group) + file.rows > rows_per_file(table):
            yield _Rewrite(table, group, superseded)
            group = []
        group.append(file)
    if group:
        yield _Rewrite(table, group, superseded)


def _rewrite_all(store: BulkStore, rewrites: Sequence[_Rewrite]) -> tuple[DataFiles, DataFiles]:
    """Carry out the rewrites. Return the files that were written, and those that they replace."""
    written, replaced = [], []
    for rewrite in rewrites:
        files = _rewrite(store, rewrite)
        if files is not None:
            written.append({rewrite.table: files})
            replaced.append({rewrite.table: rewrite.files})
    return join_files(*written), join_files(*replaced)


def _rewrite(store: BulkStore, rewrite: _Rewrite) -> list[DataFile] | None:
    """Write some files again without their superseded rows, and return the new files.

    Return None if there is a single file and it has no superseded rows.
    """
    table = rewrite.table
    reader = store.reader(table, rewrite.files)
    is_superseded = pc.scalar(False)
    for column, values in rewrite.superseded.items():
        is_superseded |= pc.field(column).isin(pa.array(values, table.schema.field(column).type))
    if len(rewrite.files) == 1 and not reader.read(list(rewrite.superseded), is_superseded).num_rows:
        return None
    with BulkWriter(store) as output:
        if table in CELL_TABLES:
            rows = reader.read(where=~is_superseded)
            output.add_arrow(table, rows.sort_by([(name, "ascending") for name in table.key]))
        else:
            for rows in reader.parts(where=~is_superseded):
                output.add_arrow(table, rows)
    return output.files[table]
