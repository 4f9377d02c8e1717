"""Drops superseded rows from the bulk tables, and merges their small files so that the count stays flat."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.store import CELL_TABLES, DataFiles, Output, Store, rows_per_file
from fadecast.jobs.lake import DataFile
from fadecast.schemas.contract import Table

MOST_SMALL_FILES = 8
# A larger file is cheaper to leave than to write again, however few its rows are.
SMALL_FILE_BYTES = 4 << 20
Dead = Mapping[str, Collection[object]]


@dataclass(frozen=True)
class Sweep:
    """Files to rewrite without the rows that have, in any of the columns of `dead`, one of its values."""

    table: Table
    files: list[DataFile]
    dead: Dead


def sweep_all(store: Store, sweeps: Sequence[Sweep]) -> tuple[DataFiles, DataFiles]:
    """Returns the files added and removed."""
    added: DataFiles = {}
    removed: DataFiles = {}
    for sweep in sweeps:
        if (rewritten := _rewritten(store, sweep)) is not None:
            added.setdefault(sweep.table, []).extend(rewritten)
            removed.setdefault(sweep.table, []).extend(sweep.files)
    return added, removed


def _rewritten(store: Store, sweep: Sweep) -> list[DataFile] | None:
    table, reader = sweep.table, store.reader(sweep.table, sweep.files)
    is_dead = pc.scalar(False)
    for column, values in sweep.dead.items():
        is_dead |= pc.field(column).isin(pa.array(values, table.schema.field(column).type))
    if len(sweep.files) == 1 and not reader.read(list(sweep.dead), is_dead).num_rows:
        return None
    with Output(store) as output:
        if table in CELL_TABLES:
            output.add_arrow(table, reader.read(where=~is_dead).sort_by([(name, "ascending") for name in table.key]))
        else:
            for part in reader.parts(where=~is_dead):
                output.add_arrow(table, part)
    return output.files[table]


def sweeps_of(table: Table, suspects: Sequence[DataFile], stored: Sequence[DataFile], dead: Dead) -> Iterator[Sweep]:
    """Yields a rewrite of each file that may hold dead rows, and merges small files once there are enough."""
    small = [file for file in stored if file.rows < rows_per_file(table) // 8 and file.bytes < SMALL_FILE_BYTES]
    merging = set(small) if len(small) >= MOST_SMALL_FILES else set()
    yield from (Sweep(table, [file], dead) for file in suspects if file not in merging)
    group: list[DataFile] = []
    for file in sorted(merging, key=lambda file: (file.bounds.get("cell_id", ()), file.path)):
        if sum(member.rows for member in group) + file.rows > rows_per_file(table):
            yield Sweep(table, group, dead)
            group = []
        group.append(file)
    if group:
        yield Sweep(table, group, dead)
