"""How a table or view is declared. Its Arrow schema, SQL DDL, comments and data dictionary all come from here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa

ColumnType = Literal["text", "integer", "real", "boolean", "date", "timestamp", "reals"]
Row = dict[str, Any]
"""One row on its way into or out of a table, by column name. Code that computes with a row takes a typed record."""

PERCENTILES = (10, 50, 90)
"""The percentiles of every forecast. Its columns end in `_p10`, `_p50` and `_p90`."""

ARROW_TYPES: dict[ColumnType, pa.DataType] = {
    "text": pa.string(),
    "integer": pa.int64(),
    "real": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", tz="UTC"),
    "reals": pa.list_(pa.field("element", pa.float32())),
}


@dataclass(frozen=True)
class Column:
    """The declaration of one column. `meaning` is its description in the docs, and `required` means not null."""

    name: str
    kind: ColumnType
    meaning: str
    unit: str = ""
    required: bool = False

    @property
    def description(self) -> str:
        """The column's meaning followed by its unit, as used in SQL comments."""
        return f"{self.meaning} [{self.unit}]" if self.unit else self.meaning


@dataclass(frozen=True)
class Table:
    """The declaration of one table: its name, description, columns and primary key."""

    name: str
    meaning: str
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    published: bool = True
    """Whether the table is copied to DuckDB or PostgreSQL. If not, it is in the lake only."""

    def __hash__(self) -> int:
        """Hash the name alone, which is unique and much quicker than hashing every column."""
        return hash(self.name)

    @cached_property
    def schema(self) -> pa.Schema:
        """The table's Arrow schema."""
        return pa.schema(pa.field(c.name, ARROW_TYPES[c.kind], nullable=not c.required) for c in self.columns)

    def from_rows(self, rows: Iterable[Mapping[str, Any]]) -> pa.Table:
        """Build an Arrow table from rows. A column that a row leaves out is null."""
        rows = list(rows)
        self._refuse_unknown({name for row in rows for name in row})
        return pa.Table.from_pylist(rows, self.schema)

    def from_columns(self, columns: Mapping[str, Any]) -> pa.Table:
        """Build an Arrow table from arrays of equal length. Missing columns and NaN values become null."""
        self._refuse_unknown(set(columns))
        rows = len(next(iter(columns.values())))
        arrays = [_as_array(columns.get(field.name), field.type, rows) for field in self.schema]
        return pa.Table.from_arrays(arrays, schema=self.schema)

    def _refuse_unknown(self, names: set[str]) -> None:
        """Raise `ValueError` if any of the names is not a column of this table."""
        if unknown := names - set(self.schema.names):
            raise ValueError(f"`{self.name}` has no column {', '.join(sorted(unknown))}")


@dataclass(frozen=True)
class View:
    """The declaration of one SQL view: its name, description, select list and key."""

    name: str
    meaning: str
    selected: tuple[tuple[str, Column], ...]
    """Each column's SQL expression and declaration."""
    source: str
    """The rest of the query, starting at `from`."""
    key: tuple[str, ...] = ()
    published = True

    @property
    def columns(self) -> tuple[Column, ...]:
        """The declarations of the view's columns."""
        return tuple(column for _, column in self.selected)

    @property
    def sql(self) -> str:
        """The view's whole `select` statement."""
        select_list = ", ".join(f"{expression} as {column.name}" for expression, column in self.selected)
        return f"select {select_list} {self.source}"


def selected_from(table: Table, alias: str, *names: str) -> tuple[tuple[str, Column], ...]:
    """Return select-list entries that copy the named columns from `table`, which the query calls `alias`."""
    columns = {column.name: column for column in table.columns}
    return tuple((f"{alias}.{name}", replace(columns[name], required=False)) for name in names)


def _as_array(values: Any, arrow_type: pa.DataType, row_count: int) -> pa.Array | pa.ChunkedArray:
    """Convert a column's values to an Arrow array of the given type. None gives `row_count` nulls."""
    if values is None:
        return pa.nulls(row_count, arrow_type)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values.cast(arrow_type)
    return pa.array(values, arrow_type, from_pandas=True)
