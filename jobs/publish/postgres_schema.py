"""Creates and upgrades the tables and views in PostgreSQL, without making its readers queue behind us."""

import hashlib
import time
from collections.abc import Callable

import psycopg
from psycopg import errors

from fadecast.jobs.publish.postgres_blocks import BLOCKS
from fadecast.schemas import ddl
from fadecast.schemas.contract import Column, Table, View
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.tables import PUBLISHED_TABLES
from fadecast.schemas.views import VIEWS

INDEXED_COLUMNS = {"cell_id", "run_date"}
# While we wait for a table's lock, every new reader of it waits too. So we wait briefly, and try again.
LOCK_TIMEOUT_MS = 300
RETRY_PAUSE_S = 2
PATIENCE_S = 120

# A table and not a comment on the schema, which only the schema's owner may write.
CONTRACT = Table(
    "fadecast_contract",
    "Kept by fadecast: which definition the tables and views were last made from.",
    (Column("digest", "text", "A hash of the statements that define them.", required=True),),
    key=("digest",),
)
STORED_TABLES = (*PUBLISHED_TABLES, BLOCKS, CONTRACT)
READ_BY_USERS: list[Table | View] = [*PUBLISHED_TABLES, *VIEWS]
RELATIONS = "select nspname, relname from pg_class join pg_namespace n on n.oid = relnamespace where nspname = any(%s)"
KEY_COLUMNS = """
    select attname from pg_constraint join pg_attribute on attrelid = conrelid and attnum = any(conkey)
    where conrelid = to_regclass(%s) and contype = 'p'
"""
OPEN_TRANSACTIONS = """
    select distinct format('process %%s of the user %%s', pid, usename)
    from pg_locks join pg_stat_activity using (pid) join pg_class c on c.oid = relation
    join pg_namespace n on n.oid = relnamespace
    where granted and nspname = any(%s) and datname = current_database() and pid <> pg_backend_pid()
"""


def data_schema(schema: str) -> str:
    """The schema of the tables. `schema` itself holds the views that people read."""
    return f"{schema}_data"


def begin_publishing(session: psycopg.Connection, schema: str) -> None:
    """Waits for any other publisher, and points unqualified table names at the schema of the tables.

    The lock and the search path end with the transaction, since PgBouncer then takes the session.
    """
    name = ddl.identifier(data_schema(schema))
    session.execute("select pg_advisory_xact_lock(hashtext(%s))", [name])
    session.execute(f"set local search_path = {name}")


def define(session: psycopg.Connection, schema: str, say: Callable[[str], None]) -> None:
    """Brings the schema up to date, trying again for as long as readers hold what must change."""
    deadline, announced = time.monotonic() + PATIENCE_S, False
    while True:
        try:
            with session.transaction():
                define_now(session, schema)
            return
        except errors.LockNotAvailable:
            readers = ", ".join(open_transactions(session, schema)) or "a reader"
        if time.monotonic() > deadline:
            raise FadecastError(
                f"PostgreSQL's tables need new columns, but {readers} holds them in an open transaction. They are as "
                "they were. End that transaction, with `select pg_terminate_backend(PROCESS)` if need be, then retry."
            )
        if not announced:
            say(f"The tables need new columns. Waiting for {readers} to end its transaction.")
            announced = True
        time.sleep(RETRY_PAUSE_S)


def is_outdated(session: psycopg.Connection, schema: str) -> bool:
    """Whether the schema was last defined from other contracts than ours, or never."""
    contract = f"{ddl.identifier(data_schema(schema))}.{CONTRACT.name}"
    if session.execute("select to_regclass(%s)", [contract]).fetchone() == (None,):
        return True
    return session.execute(f"select digest from {contract}").fetchall() != [(_digest(schema),)]


def open_transactions(session: psycopg.Connection, schema: str) -> list[str]:
    """Names each other process that holds a lock on a published table or view, with its user."""
    return [who for (who,) in session.execute(OPEN_TRANSACTIONS, [[schema, data_schema(schema)]])]


def define_now(session: psycopg.Connection, schema: str) -> None:
    """Define everything anew if the contracts have changed, and otherwise only what somebody has dropped.

    Call it in a transaction. It raises `LockNotAvailable` if a reader holds what must change.
    """
    begin_publishing(session, schema)
    session.execute(f"set local lock_timeout = {LOCK_TIMEOUT_MS}")
    outdated = is_outdated(session, schema)
    for name in map(ddl.identifier, (schema, data_schema(schema))):
        # `if not exists` would need the right to create schemas even where an administrator has made them.
        if session.execute("select to_regnamespace(%s)", [name]).fetchone() == (None,):
            session.execute(f"create schema {name}")
    current = set() if outdated else set(session.execute(RELATIONS, [[schema, data_schema(schema)]]).fetchall())
    for table in STORED_TABLES:
        if (data_schema(schema), table.name) not in current:
            key = {column for (column,) in session.execute(KEY_COLUMNS, [ddl.identifier(table.name)])}
            session.execute(_table_script(table, has_other_key=bool(key) and key != set(table.key)))
    for relation in READ_BY_USERS:
        if (schema, relation.name) not in current:
            session.execute(_view_script(relation, schema))
    if outdated:
        session.execute(f"delete from {CONTRACT.name}")
        session.execute(f"insert into {CONTRACT.name} values (%s)", [_digest(schema)])


def _digest(schema: str) -> str:
    """Returns a hash of the statements that define the tables and views, which changes when a definition does."""
    scripts = [*map(_table_script, STORED_TABLES), *(_view_script(r, schema) for r in READ_BY_USERS)]
    return hashlib.sha256("".join(scripts).encode()).hexdigest()[:16]


def _table_script(table: Table, has_other_key: bool = False) -> str:
    """Returns SQL that creates the table or brings it up to date. With `has_other_key` it replaces the primary key."""
    name = ddl.identifier(table.name)
    optional = [column for column in table.columns if not column.required and column.name not in table.key]
    indexed = sorted(INDEXED_COLUMNS.intersection(table.schema.names).difference(table.key[:1]))
    new_key = f"alter table {name} drop constraint {table.name}_pkey, add {ddl.primary_key(table)}"
    statements = [
        ddl.create_table(table, with_key=True),
        *(f"alter table {name} add column if not exists {ddl.column_definition(c)}" for c in table.columns),
        *([new_key] if has_other_key else []),
        # Where a publication covers the table, PostgreSQL deletes no row that it cannot identify to the subscribers.
        f"alter table {name} replica identity {'default' if table.key else 'full'}",
        *(f"alter table {name} alter column {ddl.identifier(c.name)} drop not null" for c in optional),
        *(f"create index if not exists {table.name}_by_{column} on {name} ({column})" for column in indexed),
        *ddl.comments("table", name, table),
    ]
    return ";\n".join(statements)


def _view_script(relation: Table | View, schema: str) -> str:
    """Returns SQL that defines the view. It is replaced, never dropped, so that grants and users' views on it stay."""
    name = f"{ddl.identifier(schema)}.{ddl.identifier(relation.name)}"
    query = relation.sql if isinstance(relation, View) else f"select * from {ddl.identifier(relation.name)}"
    return ";\n".join([f"create or replace view {name} as {query}", *ddl.comments("view", name, relation)])
