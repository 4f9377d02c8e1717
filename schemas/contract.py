"""How a table or view is declared. Its Arrow schema, SQL DDL, comments and data dictionary all come from here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa

Kind = Literal["text", "integer", "real", "boolean", "date", "timestamp", "reals"]
Row = dict[str, Any]
"""One row on its way into or out of a table, by column name. Code that computes with a row takes a typed record."""

PERCENTILES = (10, 50, 90)
"""The percentiles of every forecast. Its columns end in `_p10`, `_p50` and `_p90`."""

ARROW_TYPES: dict[Kind, pa.DataType] = {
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
    name: str
    kind: Kind
    meaning: str
    unit: str = ""
    required: bool = False

    @property
    def description(self) -> str:
        return f"{self.meaning} [{self.unit}]" if self.unit else self.meaning


@dataclass(frozen=True)
class Table:
    name: str
    meaning: str
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    published: bool = True

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(pa.field(c.name, ARROW_TYPES[c.kind], nullable=not c.required) for c in self.columns)

    def from_rows(self, rows: Iterable[Mapping[str, Any]]) -> pa.Table:
        """Rows as an Arrow table. A column that a row leaves out is null."""
        rows = list(rows)
        self._refuse_unknown({name for row in rows for name in row})
        return pa.Table.from_pylist(rows, self.schema)

    def from_columns(self, columns: Mapping[str, Any]) -> pa.Table:
        """Arrays of one length as an Arrow table. A column left out is null, and so is NaN."""
        self._refuse_unknown(set(columns))
        rows = len(next(iter(columns.values())))
        arrays = [_as_array(columns.get(field.name), field.type, rows) for field in self.schema]
        return pa.Table.from_arrays(arrays, schema=self.schema)

    def _refuse_unknown(self, names: set[str]) -> None:
        if unknown := names - set(self.schema.names):
            raise ValueError(f"`{self.name}` has no column {', '.join(sorted(unknown))}")


@dataclass(frozen=True)
class View:
    name: str
    meaning: str
    selected: tuple[tuple[str, Column], ...]
    """Each column's SQL expression and declaration."""
    source: str
    key: tuple[str, ...] = ()
    published = True

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(column for _, column in self.selected)

    @property
    def sql(self) -> str:
        return f"select {', '.join(f'{sql} as {column.name}' for sql, column in self.selected)} {self.source}"


def selected_from(table: Table, alias: str, *names: str) -> tuple[tuple[str, Column], ...]:
    """Columns that a view takes as they are from the table that its query calls `alias`."""
    columns = {column.name: column for column in table.columns}
    return tuple((f"{alias}.{name}", replace(columns[name], required=False)) for name in names)


def _as_array(values: Any, kind: pa.DataType, rows: int) -> pa.Array | pa.ChunkedArray:
    if values is None:
        return pa.nulls(rows, kind)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values.cast(kind)
    return pa.array(values, kind, from_pandas=True)
