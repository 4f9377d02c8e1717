"""SQL statements that create and describe a declared table. They run on both DuckDB and PostgreSQL."""

from fadecast.schemas.contract import Column, ColumnType, Table, View

SQL_TYPES: dict[ColumnType, str] = {
    "text": "text",
    "integer": "bigint",
    "real": "double precision",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamptz",
    "reals": "real[]",
}


def identifier(name: str) -> str:
    """Quote a name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """Quote text as an SQL string literal."""
    return "'" + text.replace("'", "''") + "'"


def column_definition(column: Column) -> str:
    """Return a column's quoted name and SQL type, as `create table` takes them."""
    return f"{identifier(column.name)} {SQL_TYPES[column.kind]}"


def primary_key(table: Table | View) -> str:
    """Return the `primary key` clause of a table."""
    return f"primary key ({', '.join(map(identifier, table.key))})"


def create_table(table: Table | View, with_key: bool) -> str:
    """Return the `create table if not exists` statement for a table, with its primary key if `with_key` is set."""
    parts = [column_definition(column) + (" not null" if column.required else "") for column in table.columns]
    if with_key and table.key:
        parts.append(primary_key(table))
    return f"create table if not exists {identifier(table.name)} ({', '.join(parts)})"


def comments(kind: str, name: str, relation: Table | View) -> list[str]:
    """Return the `comment on` statements that describe a table or view and each of its columns.

    `kind` is "table" or "view", and `name` must already be quoted.
    """
    key = f" Key: {', '.join(relation.key)}." if relation.key else ""
    return [
        f"comment on {kind} {name} is {literal(relation.meaning + key)}",
        *(f"comment on column {name}.{identifier(c.name)} is {literal(c.description)}" for c in relation.columns),
    ]
