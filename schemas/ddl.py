"""SQL for a contract, in words that DuckDB and PostgreSQL both take."""

from fadecast.schemas.contract import Column, Kind, Table, View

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


def primary_key(table: Table | View) -> str:
    return f"primary key ({', '.join(map(identifier, table.key))})"


def create_table(table: Table | View, with_key: bool) -> str:
    parts = [column_definition(column) + " not null" * column.required for column in table.columns]
    if with_key and table.key:
        parts.append(primary_key(table))
    return f"create table if not exists {identifier(table.name)} ({', '.join(parts)})"


def comments(kind: str, name: str, relation: Table | View) -> list[str]:
    """`kind` is "table" or "view", and `name` is quoted already."""
    key = f" Key: {', '.join(relation.key)}." if relation.key else ""
    return [
        f"comment on {kind} {name} is {literal(relation.meaning + key)}",
        *(f"comment on column {name}.{identifier(c.name)} is {literal(c.description)}" for c in relation.columns),
    ]
