"""How ingest's tasks read the lake's large tables, and write files for them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.frames import (
    arrow_column,
    concatenate,
    from_arrow,
    length,
    split_by,
    without_null_columns,
)
from fadecast.jobs.ingest.source import Source
from fadecast.jobs.lake import DataFile, Snapshot, TableReader, TableWriter
from fadecast.jobs.lake.parquet_files import FileWriter
from fadecast.schemas.arrays import Frame, take
from fadecast.schemas.contract import Table
from fadecast.schemas.tables.incremental_capacity import INCREMENTAL_CAPACITY
from fadecast.schemas.tables.ingest import CYCLES, DISCHARGE_CURVES, MEASUREMENTS, QUARANTINE
from fadecast.schemas.tables.sources import REPORTED_CYCLES, SET_ASIDE, STEPS

DataFiles = Mapping[Table, Sequence[DataFile]]

SAMPLE_TABLES = (MEASUREMENTS, SET_ASIDE)
SOURCE_TABLES = (*SAMPLE_TABLES, STEPS, REPORTED_CYCLES)
CELL_TABLES = (CYCLES, DISCHARGE_CURVES, INCREMENTAL_CAPACITY)
BULK_TABLES = (*SOURCE_TABLES, QUARANTINE, *CELL_TABLES)
# Columns of text that are the same for a whole source.
LABELS = ("cell_id", "source_file")
# Small parts are gathered into row groups of this size. A part of a quarter of it is written without that copy.
ROWS_PER_GROUP = 100_000
ROWS_TO_WRITE_ALONE = ROWS_PER_GROUP // 4


def rows_per_file(table: Table) -> int:
    """Return how many rows a file of this table should hold."""
    return 2_000_000 if table in SAMPLE_TABLES else 250_000


def join_files(*groups: DataFiles) -> DataFiles:
    """Return the files of all groups, by table."""
    return {table: [file for group in groups for file in group.get(table, ())] for table in BULK_TABLES}


@dataclass(frozen=True)
class BulkStore:
    """The files of each large table, and where new ones go. It is small enough to send to every task."""

    committed: DataFiles
    table_writers: Mapping[Table, TableWriter]
    new_files: DataFiles = field(default_factory=dict)
    """The files that this run has written. They are no part of the lake yet, but the run reads them."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        """Return the large tables as this version of the lake has them."""
        return cls(
            {table: snapshot.data_files(table) for table in BULK_TABLES},
            {table: TableWriter(table, snapshot.root / table.name) for table in BULK_TABLES},
        )

    def with_new_files(self, *groups: DataFiles) -> Self:
        """Return the store with more files that this run has written."""
        return replace(self, new_files=join_files(self.new_files, *groups))

    def reader(self, table: Table, files: Collection[DataFile] | None = None) -> TableReader:
        """Return a reader of these files of the table, or by default of all, committed and new."""
        if files is None:
            files = [*self.committed[table], *self.new_files.get(table, ())]
        return self.table_writers[table].reader(list(files))

    def by_source(self, table: Table, sources: Collection[Source]) -> dict[int, Frame]:
        """Return the rows of each source that has any, by `source_id`, with only the columns that it fills."""
        if not sources:
            return {}
        cell_ids = sorted({source.cell_id for source in sources})
        is_wanted = pc.field("source_id").isin([source.source_id for source in sources])
        if table is STEPS:  # Until they are cleaned up, a grown log's old open steps lie beside its new ones.
            is_wanted &= pc.field("read_id").is_null() | pc.field("read_id").isin(
                [source.read_id for source in sources]
            )
        # This range lets Parquet skip whole row groups.
        is_wanted &= (pc.field("cell_id") >= cell_ids[0]) & (pc.field("cell_id") <= cell_ids[-1])
        columns = [name for name in table.schema.names if name not in (*LABELS, "read_id")]
        rows = from_arrow(self.reader(table).prune("cell_id", cell_ids).read(columns, is_wanted))
        return (
            {int(source_id): _tidy_source_rows(part) for source_id, part in split_by(rows, "source_id")} if rows else {}
        )


def _tidy_source_rows(rows: Frame) -> Frame:
    """Return one source's rows without `source_id` and the empty columns, and in time order if they are steps."""
    if "start_s" in rows and np.any(np.diff(rows["start_s"]) < 0):
        rows = take(rows, np.argsort(rows["start_s"], kind="stable"))
    return without_null_columns({name: values for name, values in rows.items() if name != "source_id"})


class _Part(NamedTuple):
    """Rows that wait to be written, and the source whose ids and labels they get."""

    rows: Frame
    source: Source | None


class BulkWriter(ExitStack):
    """Streams rows into new Parquet files of bounded size. After the `with` block, `.files` lists them."""

    def __init__(self, store: BulkStore) -> None:
        """Prepare to write into the store's tables. Files are opened when rows first arrive."""
        super().__init__()
        self.files: dict[Table, list[DataFile]] = defaultdict(list)
        self._table_writers = store.table_writers
        self._writers: dict[Table, FileWriter] = {}
        self._waiting: dict[Table, list[_Part]] = defaultdict(list)
        self._waiting_rows: dict[Table, int] = defaultdict(int)
        self.callback(self._finish)

    def add(self, table: Table, rows: Frame, source: Source | None = None) -> None:
        """Queue rows for writing. Those of a `source` get its ids, and may be spread over several files."""
        part_size = rows_per_file(table) if source else max(length(rows), 1)
        for start in range(0, length(rows), part_size):
            part = take(rows, slice(start, start + part_size))
            is_large = length(part) >= ROWS_TO_WRITE_ALONE
            if is_large:
                self._flush(table)
            self._waiting[table].append(_Part(part, source))
            self._waiting_rows[table] += length(part)
            if is_large or self._waiting_rows[table] >= ROWS_PER_GROUP:
                self._flush(table)

    def add_arrow(self, table: Table, rows: pa.Table) -> None:
        """Write rows that already have the table's columns."""
        if not rows.num_rows:
            return
        for name in _labels_of(table):
            label = rows.schema.field(name)
            if pa.types.is_string(label.type):
                encoded = rows[name].combine_chunks().dictionary_encode()
                rows = rows.set_column(rows.schema.get_field_index(name), label.with_type(encoded.type), encoded)
        if table not in self._writers:
            self._writers[table] = self._table_writers[table].open(_labels_of(table), **_parquet_options(table))
        self._writers[table].write(rows)
        if self._writers[table].file.rows >= rows_per_file(table):
            self._close(table)

    def _flush(self, table: Table) -> None:
        """Write the rows that are waiting for this table."""
        if parts := self._waiting.pop(table, None):
            self._waiting_rows[table] = 0
            self.add_arrow(table, _as_arrow(table, parts))

    def _close(self, table: Table) -> None:
        """Finish the file that is being written for this table."""
        writer = self._writers.pop(table)
        writer.__exit__()
        self.files[table].append(writer.file)

    def _finish(self) -> None:
        """Write all waiting rows, and finish every file."""
        for table in list(self._waiting):
            self._flush(table)
        for table in list(self._writers):
            self._close(table)


def _labels_of(table: Table) -> list[str]:
    """Return the columns that are written dictionary-encoded, since each source has one value in them."""
    return [name for name in LABELS if name in table.schema.names] if table in SOURCE_TABLES else []


def _parquet_options(table: Table) -> dict[str, Any]:
    """Return options that leave out dictionaries and statistics for measured values, where they are slow."""
    repetitive = [column.name for column in table.columns if column.kind in ("text", "integer")]
    return {
        "use_dictionary": [name for name in repetitive if name != "extras"],
        "write_statistics": ["cell_id", "source_id"],
        "compression": "snappy",
        "write_batch_size": 65_536,
    }


def _as_arrow(table: Table, parts: list[_Part]) -> pa.Table:
    """Return the parts as rows of the table, each with the id and the labels of its source."""
    names = set(table.schema.names) - set(_labels_of(table))
    rows = concatenate([{name: values for name, values in part.rows.items() if name in names} for part in parts])
    of_sources = {}
    if sources := [part.source for part in parts if part.source]:
        lengths = [length(part.rows) for part in parts]
        of_sources = {
            "source_id": pa.array(np.repeat([source.source_id for source in sources], lengths)),
            "cell_id": _repeat_labels([source.cell_id for source in sources], lengths),
            "source_file": _repeat_labels([source.path for source in sources], lengths),
        }
    arrays = [
        of_sources[column.name]
        if column.name in of_sources
        else arrow_column(rows.get(column.name), column.type, length(rows))
        for column in table.schema
    ]
    fields = (column.with_type(array.type) for column, array in zip(table.schema, arrays, strict=True))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _repeat_labels(labels: list[str], counts: list[int]) -> pa.DictionaryArray:
    """Return each label this many times over, dictionary-encoded."""
    encoded = pa.array(labels).dictionary_encode()
    return pa.DictionaryArray.from_arrays(np.repeat(encoded.indices, counts), encoded.dictionary, safe=False)
