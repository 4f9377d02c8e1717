"""A table's Parquet files, as Spark tasks write and read them. Everything here can be pickled."""

import bisect
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fadecast.infra.storage import Location
from fadecast.schemas.contract import Table
from fadecast.schemas.errors import FadecastError

# Columns whose smallest and largest value each file records, so that readers can skip it.
BOUNDED_COLUMNS = ("cell_id", "run_id")
WAY_BACK = (
    "A file in the lake never changes, so copy it back from any backup that has it. "
    "Without one, `fadecast repair INBOX` rebuilds its rows from the rest of the lake and the inbox."
)


class DamagedFileError(FadecastError):
    """A file that a table names is missing, or does not hold what was written."""


@dataclass(frozen=True)
class DataFile:
    """`path` is relative to the table's folder; `bounds` holds (smallest, largest) per bounded column."""

    path: str
    rows: int
    bytes: int
    bounds: dict[str, tuple[str, str]] = field(default_factory=dict, compare=False)

    def may_hold(self, column: str, sorted_values: Sequence[str]) -> bool:
        if column not in self.bounds:
            return True
        smallest, largest = self.bounds[column]
        return bisect.bisect_left(sorted_values, smallest) < bisect.bisect_right(sorted_values, largest)


def in_cell_order(files: Iterable[DataFile]) -> list[DataFile]:
    return sorted(files, key=lambda file: (file.bounds.get("cell_id", ()), file.path))


class FileWriter:
    """Streams rows into one new file. After the `with` block, `.file` describes it."""

    def __init__(
        self, table: Table, schema: pa.Schema, folder: Location, path: str, parquet_options: dict[str, Any]
    ) -> None:
        self._table, self._path = table, path
        self._stream = (folder / path).open("wb")
        self._parquet = pq.ParquetWriter(
            self._stream, schema, store_schema=schema == table.schema, write_page_checksum=True, **parquet_options
        )
        self._rows = self._bytes = 0
        self._bounds: dict[str, tuple[str, str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._stream:
            self._parquet.close()
            self._bytes = self._stream.tell()

    def write(self, rows: pa.Table) -> None:
        """Parquet's writer refuses other columns, other types, and nulls in a required column."""
        self._parquet.write_table(rows)
        self._rows += rows.num_rows
        for column in set(BOUNDED_COLUMNS) & set(rows.column_names):
            ends = [end for end in pc.min_max(_distinct(rows[column])).as_py().values() if end is not None]
            if ends := [*ends, *self._bounds.get(column, ())]:
                self._bounds[column] = (min(ends), max(ends))

    @property
    def file(self) -> DataFile:
        return DataFile(self._path, self._rows, self._bytes, self._bounds)


def _distinct(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_dictionary(values.type):
        return values
    return pa.chunked_array([chunk.dictionary for chunk in values.chunks], values.type.value_type)


@dataclass(frozen=True)
class TableWriter:
    """A fresh folder in a table. Its files are no part of the table until they are committed."""

    table: Table
    folder: Location
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex)

    def open(self, as_dictionary: Collection[str] = (), **parquet_options: Any) -> FileWriter:
        """Text columns in `as_dictionary` must be given dictionary-encoded, which is faster; they read back as text."""
        encoded = pa.dictionary(pa.int32(), pa.string())
        schema = pa.schema(f.with_type(encoded) if f.name in as_dictionary else f for f in self.table.schema)
        path = f"attempt-{self.attempt}/{uuid.uuid4().hex}.parquet"
        return FileWriter(self.table, schema, self.folder, path, parquet_options)

    def write(self, rows: pa.Table, **parquet_options: Any) -> DataFile:
        with self.open(**parquet_options) as writer:
            writer.write(rows)
        return writer.file

    def reader(self, files: Sequence[DataFile]) -> "TableReader":
        return TableReader(self.table, self.folder, tuple(files))


def _checked_parquet() -> Any:
    """The format with which a page that fails its checksum is an error, and never other numbers."""
    import pyarrow.dataset as ds  # It imports pandas, which a task that only writes need not wait for.

    return ds.ParquetFileFormat(page_checksum_verification=True)


@dataclass(frozen=True)
class TableReader:
    """A fixed set of a table's files. A column that an older file lacks reads as null."""

    table: Table
    folder: Location
    files: tuple[DataFile, ...]

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def uris(self) -> list[str]:
        return [(self.folder / file.path).uri for file in self.files]

    def with_files(self, files: Collection[DataFile]) -> "TableReader":
        return TableReader(self.table, self.folder, tuple(files))

    def prune(self, column: str, values: Collection[str]) -> "TableReader":
        """Without the files that cannot hold any of `values`."""
        wanted = sorted(values)
        return self.with_files([file for file in self.files if file.may_hold(column, wanted)])

    def read(self, columns: Sequence[str] | None = None, where: pc.Expression | None = None) -> pa.Table:
        return self._joined(self.parts(columns, where), columns)

    def read_matching(self, column: str, values: Collection[str], columns: Sequence[str] | None = None) -> pa.Table:
        return self._joined(self.parts_matching(column, values, columns), columns)

    def read_cells(self, cell_ids: Collection[str], columns: Sequence[str] | None = None) -> pa.Table:
        return self.read_matching("cell_id", cell_ids, columns)

    def parts(self, columns: Sequence[str] | None = None, where: pc.Expression | None = None) -> Iterator[pa.Table]:
        """The rows, one file at a time."""
        wanted = list(columns or self.table.schema.names)
        for file in self.files:
            location = self.folder / file.path
            try:
                with pa.OSFile(location.path) if location.is_local else location.open() as stream:
                    yield _checked_parquet().make_fragment(stream).to_table(self.table.schema, wanted, filter=where)
            except (OSError, pa.ArrowException):
                if damage := self.describe_damage(file):
                    raise DamagedFileError(f"{damage} {WAY_BACK}") from None
                raise

    def describe_damage(self, file: DataFile) -> str | None:
        """Reads the whole file, and says what is wrong with it. A fault of the network or of rights is raised."""
        location = self.folder / file.path
        if not location.exists():
            return f"The lake's file {location} is missing."
        content = location.read_bytes()
        try:
            batches = _checked_parquet().make_fragment(pa.BufferReader(content)).to_batches(self.table.schema)
            is_whole = len(content) == file.bytes and sum(batch.num_rows for batch in batches) == file.rows
        except MemoryError:
            raise
        except (OSError, pa.ArrowException):
            is_whole = False
        return None if is_whole else f"The lake's file {location} is damaged."

    def parts_matching(
        self, column: str, values: Collection[str], columns: Sequence[str] | None = None
    ) -> Iterator[pa.Table]:
        """The rows whose `column` is one of `values`. Opens only the files that may hold some."""
        is_wanted = pc.field(column).isin(pa.array(values, pa.string()))
        return self.prune(column, values).parts(columns, is_wanted)

    def dataset(self) -> Any:
        """A lazy Arrow dataset, for DuckDB."""
        import pyarrow.dataset as ds

        if not self.files:
            return ds.dataset(self.table.schema.empty_table())
        paths = [(self.folder / file.path).path for file in self.files]
        filesystem = None if self.folder.is_local else self.folder.filesystem
        return ds.dataset(paths, self.table.schema, format=_checked_parquet(), filesystem=filesystem)

    def _joined(self, parts: Iterator[pa.Table], columns: Sequence[str] | None) -> pa.Table:
        return pa.concat_tables([self.table.schema.empty_table().select(columns or self.table.schema.names), *parts])
