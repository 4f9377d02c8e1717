"""Reads and writes a table's Parquet files. `TableReader` and `TableWriter` can be pickled, for use in Spark tasks."""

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
# New files go to a subfolder of their table whose name begins with this.
ATTEMPT_PREFIX = "attempt-"
RECOVERY_ADVICE = (
    "A file in the lake never changes, so copy it back from any backup that has it. "
    "Without one, `fadecast repair INBOX` rebuilds its rows from the rest of the lake and the inbox."
)


class DamagedFileError(FadecastError):
    """A file that a table names is missing, or does not hold what was written."""


@dataclass(frozen=True)
class DataFile:
    """One Parquet file of a table, as its Delta log describes it."""

    path: str
    """Relative to the table's folder."""
    rows: int
    bytes: int
    bounds: dict[str, tuple[str, str]] = field(default_factory=dict, compare=False)
    """The smallest and the largest value of each of the `BOUNDED_COLUMNS` that the file has."""

    def may_hold(self, column: str, sorted_values: Sequence[str]) -> bool:
        """Return whether any of the values lies within the file's bounds for the column, or it has no such bounds."""
        if column not in self.bounds:
            return True
        smallest, largest = self.bounds[column]
        return bisect.bisect_left(sorted_values, smallest) < bisect.bisect_right(sorted_values, largest)


def sort_by_cell(files: Iterable[DataFile]) -> list[DataFile]:
    """Return the files sorted by their smallest cell id, and then by path."""
    return sorted(files, key=lambda file: (file.bounds.get("cell_id", ()), file.path))


class FileWriter:
    """A context manager that streams rows into one new Parquet file, which `file` then describes."""

    def __init__(
        self, table: Table, schema: pa.Schema, folder: Location, path: str, parquet_options: dict[str, Any]
    ) -> None:
        """Create the file at `path` within `folder`, for rows of `schema`.

        That is the table's schema, or one with some text columns dictionary-encoded.
        """
        self._path = path
        self._stream = (folder / path).open("wb")
        self._parquet = pq.ParquetWriter(
            self._stream, schema, store_schema=schema == table.schema, write_page_checksum=True, **parquet_options
        )
        self._rows = 0
        self._bytes = 0
        self._bounds: dict[str, tuple[str, str]] = {}

    def __enter__(self) -> Self:
        """Return this writer."""
        return self

    def __exit__(self, *_: object) -> None:
        """Finish and close the file, and note its size."""
        with self._stream:
            self._parquet.close()
            self._bytes = self._stream.tell()

    def write(self, rows: pa.Table) -> None:
        """Append rows to the file. It raises for other columns, other types, and nulls in a required column."""
        self._parquet.write_table(rows)
        self._rows += rows.num_rows
        for column in set(BOUNDED_COLUMNS) & set(rows.column_names):
            smallest_and_largest = pc.min_max(_dictionary_values(rows[column])).as_py().values()
            extremes = [value for value in smallest_and_largest if value is not None]
            extremes += self._bounds.get(column, ())
            if extremes:
                self._bounds[column] = (min(extremes), max(extremes))

    @property
    def file(self) -> DataFile:
        """The description of the file, which is complete after the `with` block."""
        return DataFile(self._path, self._rows, self._bytes, self._bounds)


def _dictionary_values(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a dictionary-encoded array's lookup values, without expanding them to rows. Return any other as it is."""
    if not pa.types.is_dictionary(values.type):
        return values
    return pa.chunked_array([chunk.dictionary for chunk in values.chunks], values.type.value_type)


@dataclass(frozen=True)
class TableWriter:
    """Writes new files into a fresh subfolder of a table. They join the table only when a transaction adds them."""

    table: Table
    folder: Location
    """The table's folder."""
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex)
    """A random name for the subfolder, so that no two writers share one."""

    def open(self, as_dictionary: Collection[str] = (), **parquet_options: Any) -> FileWriter:
        """Create a new file, and return a writer that streams rows into it.

        Text columns in `as_dictionary` must be given dictionary-encoded, which is faster. They read back as text.
        """
        encoded = pa.dictionary(pa.int32(), pa.string())
        schema = pa.schema(
            column.with_type(encoded) if column.name in as_dictionary else column for column in self.table.schema
        )
        path = f"{ATTEMPT_PREFIX}{self.attempt}/{uuid.uuid4().hex}.parquet"
        return FileWriter(self.table, schema, self.folder, path, parquet_options)

    def write(self, rows: pa.Table, **parquet_options: Any) -> DataFile:
        """Write the rows as one new file, and return its description."""
        with self.open(**parquet_options) as writer:
            writer.write(rows)
        return writer.file

    def reader(self, files: Sequence[DataFile]) -> "TableReader":
        """Return a reader of these files of the table, which need not be committed."""
        return TableReader(self.table, self.folder, tuple(files))


def _checksummed_format() -> Any:
    """Return Arrow's Parquet format with page checksums verified, so that damage raises and is not read as data."""
    import pyarrow.dataset as ds  # It imports pandas, which a task that only writes need not wait for.

    return ds.ParquetFileFormat(page_checksum_verification=True)


@dataclass(frozen=True)
class TableReader:
    """Reads a fixed set of a table's files. A column that an older file lacks reads as null."""

    table: Table
    folder: Location
    files: tuple[DataFile, ...]

    @property
    def rows(self) -> int:
        """The number of rows in all the files, known without reading them."""
        return sum(file.rows for file in self.files)

    @property
    def uris(self) -> list[str]:
        """The full address of each file."""
        return [(self.folder / file.path).uri for file in self.files]

    def with_files(self, files: Collection[DataFile]) -> "TableReader":
        """Return a reader of these files of the same table."""
        return TableReader(self.table, self.folder, tuple(files))

    def prune(self, column: str, values: Collection[str]) -> "TableReader":
        """Return a reader without the files whose bounds show that `column` holds none of `values`."""
        wanted = sorted(values)
        return self.with_files([file for file in self.files if file.may_hold(column, wanted)])

    def read(self, columns: Sequence[str] | None = None, where: pc.Expression | None = None) -> pa.Table:
        """Return the rows that meet `where`, with all columns or those named."""
        return self._concatenate(self.parts(columns, where), columns)

    def read_matching(self, column: str, values: Collection[str], columns: Sequence[str] | None = None) -> pa.Table:
        """Return the rows whose `column` is one of `values`, with all columns or those named."""
        return self._concatenate(self.parts_matching(column, values, columns), columns)

    def read_cells(self, cell_ids: Collection[str], columns: Sequence[str] | None = None) -> pa.Table:
        """Return the rows of these cells, with all columns or those named."""
        return self.read_matching("cell_id", cell_ids, columns)

    def parts(self, columns: Sequence[str] | None = None, where: pc.Expression | None = None) -> Iterator[pa.Table]:
        """Yield the rows that meet `where`, one file at a time. Raise DamagedFileError for a damaged file."""
        wanted = list(columns or self.table.schema.names)
        for file in self.files:
            location = self.folder / file.path
            try:
                with pa.OSFile(location.path) if location.is_local else location.open() as stream:
                    yield _checksummed_format().make_fragment(stream).to_table(self.table.schema, wanted, filter=where)
            except (OSError, pa.ArrowException):
                if damage := self.describe_damage(file):
                    raise DamagedFileError(f"{damage} {RECOVERY_ADVICE}") from None
                raise

    def describe_damage(self, file: DataFile) -> str | None:
        """Read the whole file, and return a sentence if it is missing or damaged, or else None.

        A network or permission error is raised, since it is no damage.
        """
        location = self.folder / file.path
        if not location.exists():
            return f"The lake's file {location} is missing."
        content = location.read_bytes()
        try:
            batches = _checksummed_format().make_fragment(pa.BufferReader(content)).to_batches(self.table.schema)
            is_whole = len(content) == file.bytes and sum(batch.num_rows for batch in batches) == file.rows
        except MemoryError:
            raise
        except (OSError, pa.ArrowException):
            is_whole = False
        return None if is_whole else f"The lake's file {location} is damaged."

    def parts_matching(
        self, column: str, values: Collection[str], columns: Sequence[str] | None = None
    ) -> Iterator[pa.Table]:
        """Yield the rows whose `column` is one of `values`, one file at a time, skipping files that hold none."""
        is_wanted = pc.field(column).isin(pa.array(values, pa.string()))
        return self.prune(column, values).parts(columns, is_wanted)

    def dataset(self) -> Any:
        """Return the files as a lazy Arrow dataset, which DuckDB can query."""
        import pyarrow.dataset as ds

        if not self.files:
            return ds.dataset(self.table.schema.empty_table())
        paths = [(self.folder / file.path).path for file in self.files]
        filesystem = None if self.folder.is_local else self.folder.filesystem
        return ds.dataset(paths, self.table.schema, format=_checksummed_format(), filesystem=filesystem)

    def _concatenate(self, parts: Iterator[pa.Table], columns: Sequence[str] | None) -> pa.Table:
        """Join the parts into one table. With no parts, return an empty table of the columns."""
        empty = self.table.schema.empty_table().select(columns or self.table.schema.names)
        return pa.concat_tables([empty, *parts])
