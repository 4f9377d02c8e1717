"""SQL for a contract, in words that DuckDB and PostgreSQL both take."""

from fadecast.schemas.contract import Column, Kind, Table
from fadecast.schemas.views import View

SQL_TYPES: dict[Kind, str] = {
    "text": "text",
    "integer": "bigint",
    "real": "double precision",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamptz",
    "reals": "real[]",
}


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def column_definition(column: Column) -> str:
    return f"{identifier(column.name)} {SQL_TYPES[column.kind]}"


def create_table(table: Table, with_key: bool) -> str:
    parts = [column_definition(column) + " not null" * column.required for column in table.columns]
    if with_key and table.key:
        parts.append(f"primary key ({', '.join(map(identifier, table.key))})")
    return f"create table if not exists {identifier(table.name)} ({', '.join(parts)})"


def comments(kind: str, name: str, relation: Table | View) -> list[str]:
    """`kind` is "table" or "view", and `name` is quoted already."""
    return [
        f"comment on {kind} {name} is {literal(relation.meaning)}",
        *(f"comment on column {name}.{identifier(c.name)} is {literal(c.description)}" for c in relation.columns),
    ]
