"""How ingest's tasks read the lake and add files to it."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.lake import DataFile, Snapshot, Staging, TableReader
from fadecast.jobs.lake.files import FileWriter
from fadecast.schemas.contract import Table
from fadecast.schemas.frames import (
    Frame,
    arrow_column,
    concatenate,
    from_arrow,
    length,
    split_by,
    take,
    without_null_columns,
)
from fadecast.schemas.logs import Source
from fadecast.schemas.tables.incremental_capacity import INCREMENTAL_CAPACITY
from fadecast.schemas.tables.ingest import CYCLES, DISCHARGE_CURVES, MEASUREMENTS, QUARANTINE
from fadecast.schemas.tables.sources import REPORTED_CYCLES, SET_ASIDE, STEPS

DataFiles = dict[Table, list[DataFile]]

SOURCE_TABLES = (MEASUREMENTS, SET_ASIDE, STEPS, REPORTED_CYCLES)
CELL_TABLES = (CYCLES, DISCHARGE_CURVES, INCREMENTAL_CAPACITY)
BULK_TABLES = (*SOURCE_TABLES, QUARANTINE, *CELL_TABLES)
SAMPLE_TABLES = (MEASUREMENTS, SET_ASIDE)
# Text that is the same for a whole source.
LABELS = ("cell_id", "source_file")
ROWS_PER_GROUP = 100_000


def rows_per_file(table: Table) -> int:
    return 2_000_000 if table in SAMPLE_TABLES else 250_000


@dataclass(frozen=True)
class Store:
    """Each bulk table's files, and where new ones go. Small enough to send to every task."""

    files: Mapping[Table, tuple[DataFile, ...]]
    stagings: Mapping[Table, Staging]

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        return cls(
            {table: tuple(snapshot.data_files(table)) for table in BULK_TABLES},
            {table: Staging(table, snapshot.root / table.name) for table in BULK_TABLES},
        )

    def with_added(self, added: DataFiles) -> Self:
        return replace(self, files={table: (*files, *added.get(table, ())) for table, files in self.files.items()})

    def reader(self, table: Table, files: Collection[DataFile] | None = None) -> TableReader:
        return self.stagings[table].reader(list(self.files[table] if files is None else files))

    def by_source(self, table: Table, sources: Collection[Source]) -> dict[int, Frame]:
        """The rows of each source that has any, with only the columns that it fills."""
        if not sources:
            return {}
        cells = sorted({source.cell_id for source in sources})
        wanted = pc.field("source_id").isin([source.source_id for source in sources])
        if table is STEPS:  # Until they are swept, a grown log's old open steps lie beside its new ones.
            wanted &= pc.field("read_id").is_null() | pc.field("read_id").isin([source.read_id for source in sources])
        nearby = (pc.field("cell_id") >= cells[0]) & (pc.field("cell_id") <= cells[-1])  # Skips whole row groups.
        columns = [name for name in table.schema.names if name not in (*LABELS, "read_id")]
        rows = from_arrow(self.reader(table).narrowed("cell_id", cells).read(columns, nearby & wanted))
        parts = split_by(rows, "source_id") if rows else ()
        return {int(key): _tidied(part) for key, part in parts}


def _tidied(rows: Frame) -> Frame:
    """One source's rows without its id. Steps are put in order, since they may have come from several files."""
    if "start_s" in rows and np.any(np.diff(rows["start_s"]) < 0):
        rows = take(rows, np.argsort(rows["start_s"], kind="stable"))
    return without_null_columns({name: values for name, values in rows.items() if name != "source_id"})


class Output(ExitStack):
    """Streams rows into files of bounded size. After the `with` block, `.files` lists them."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self.files: DataFiles = defaultdict(list)
        self._stagings = store.stagings
        self._open: dict[Table, FileWriter] = {}
        self._waiting: dict[Table, list[tuple[Frame, Source | None]]] = defaultdict(list)
        self._waiting_rows: dict[Table, int] = defaultdict(int)
        self.callback(self._finish)

    def add(self, table: Table, rows: Frame, source: Source | None = None) -> None:
        """Queues rows for writing. Those of a `source` get its ids, and may be spread over several files."""
        most = rows_per_file(table) if source else length(rows)
        for start in range(0, length(rows), max(most, 1)):
            part = take(rows, slice(start, start + most))
            if length(part) >= ROWS_PER_GROUP // 4:  # Large enough to be written without a copy.
                self._flush(table)
            self._waiting[table].append((part, source))
            self._waiting_rows[table] += length(part)
            if length(part) >= ROWS_PER_GROUP // 4 or self._waiting_rows[table] >= ROWS_PER_GROUP:
                self._flush(table)

    def add_arrow(self, table: Table, rows: pa.Table) -> None:
        if not rows.num_rows:
            return
        for name in (name for name in _labels(table) if pa.types.is_string(rows.schema.field(name).type)):
            encoded = rows[name].combine_chunks().dictionary_encode()
            rows = rows.set_column(
                rows.schema.get_field_index(name), rows.schema.field(name).with_type(encoded.type), encoded
            )
        if table not in self._open:
            self._open[table] = self._stagings[table].open(_labels(table), **_parquet_options(table))
        self._open[table].write(rows)
        if self._open[table].file.rows >= rows_per_file(table):
            self._close(table)

    def _flush(self, table: Table) -> None:
        if waiting := self._waiting.pop(table, None):
            self._waiting_rows[table] = 0
            self.add_arrow(table, _as_arrow(table, waiting))

    def _close(self, table: Table) -> None:
        writer = self._open.pop(table)
        writer.__exit__()
        self.files[table].append(writer.file)

    def _finish(self) -> None:
        for table in list(self._waiting):
            self._flush(table)
        for table in list(self._open):
            self._close(table)


def _labels(table: Table) -> list[str]:
    return [name for name in LABELS if name in table.schema.names] if table in SOURCE_TABLES else []


def _parquet_options(table: Table) -> dict[str, Any]:
    """Turns off dictionaries and statistics for measured values, where they would take most of the time."""
    repetitive = [
        column.name for column in table.columns if column.kind in ("text", "integer") and column.name != "extras"
    ]
    return {
        "use_dictionary": repetitive,
        "write_statistics": ["cell_id", "source_id"],
        "compression": "snappy",
        "write_batch_size": 65_536,
    }


def _as_arrow(table: Table, waiting: list[tuple[Frame, Source | None]]) -> pa.Table:
    names = set(table.schema.names) - set(_labels(table))
    rows = concatenate([{name: values for name, values in part.items() if name in names} for part, _ in waiting])
    columns = {}
    if sources := [source for _, source in waiting if source]:
        lengths = [length(part) for part, _ in waiting]
        columns["source_id"] = pa.array(np.repeat([source.source_id for source in sources], lengths))
        for name, texts in zip(LABELS, ([s.cell_id for s in sources], [s.path for s in sources]), strict=True):
            encoded = pa.array(texts).dictionary_encode()
            columns[name] = pa.DictionaryArray.from_arrays(
                np.repeat(encoded.indices, lengths), encoded.dictionary, safe=False
            )
    arrays = [
        columns[field.name] if field.name in columns else arrow_column(rows.get(field.name), field.type, length(rows))
        for field in table.schema
    ]
    fields = (field.with_type(array.type) for field, array in zip(table.schema, arrays, strict=True))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))
