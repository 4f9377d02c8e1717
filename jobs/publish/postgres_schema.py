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
PATIENCE_S = 120  # How long to keep trying.

# A table and not a comment on the schema, which only the schema's owner may write.
CONTRACT = Table(
    "fadecast_contract",
    "Kept by fadecast: which definition the tables and views were last made from.",
    (Column("digest", "text", "A hash of the statements that define them.", required=True),),
    key=("digest",),
)
STORED_TABLES = (*PUBLISHED_TABLES, BLOCKS, CONTRACT)
READ_BY_USERS: list[Table | View] = [*PUBLISHED_TABLES, *VIEWS]
RELATIONS_SQL = (
    "select nspname, relname from pg_class join pg_namespace n on n.oid = relnamespace where nspname = any(%s)"
)
KEY_COLUMNS_SQL = """
    select attname from pg_constraint join pg_attribute on attrelid = conrelid and attnum = any(conkey)
    where conrelid = to_regclass(%s) and contype = 'p'
"""
OPEN_TRANSACTIONS_SQL = """
    select distinct format('process %%s of the user %%s', pid, usename)
    from pg_locks join pg_stat_activity using (pid) join pg_class c on c.oid = relation
    join pg_namespace n on n.oid = relnamespace
    where granted and nspname = any(%s) and datname = current_database() and pid <> pg_backend_pid()
"""


def data_schema(schema: str) -> str:
    """Return the name of the schema that holds the tables. `schema` itself holds the views that people read."""
    return f"{schema}_data"


def begin_publishing(session: psycopg.Connection, schema: str) -> None:
    """Wait for any other publisher to end, and point unqualified table names at the schema of the tables.

    Call it in a transaction. The lock and the search path end with that, since a connection pooler such as PgBouncer
    may then give the session to another client.
    """
    name = ddl.identifier(data_schema(schema))
    session.execute("select pg_advisory_xact_lock(hashtext(%s))", [name])
    session.execute(f"set local search_path = {name}")


def upgrade_schema(session: psycopg.Connection, schema: str, log: Callable[[str], None]) -> None:
    """Bring the tables' and views' definitions up to date, retrying for up to `PATIENCE_S` while readers lock them."""
    deadline = time.monotonic() + PATIENCE_S
    announced = False
    while True:
        try:
            with session.transaction():
                upgrade_schema_once(session, schema)
            return
        except errors.LockNotAvailable:
            readers = ", ".join(open_transactions(session, schema)) or "a reader"
        if time.monotonic() > deadline:
            raise FadecastError(
                f"PostgreSQL's tables need new columns, but {readers} holds them in an open transaction. They are as "
                "they were. End that transaction, with `select pg_terminate_backend(PROCESS)` if need be, then retry."
            )
        if not announced:
            log(f"The tables need new columns. Waiting for {readers} to end its transaction.")
            announced = True
        time.sleep(RETRY_PAUSE_S)


def is_outdated(session: psycopg.Connection, schema: str) -> bool:
    """Return whether the schema has never been defined, or was last defined from other table contracts than ours."""
    contract = f"{ddl.identifier(data_schema(schema))}.{CONTRACT.name}"
    if session.execute("select to_regclass(%s)", [contract]).fetchone() == (None,):
        return True
    return session.execute(f"select digest from {contract}").fetchall() != [(_definitions_hash(schema),)]


def open_transactions(session: psycopg.Connection, schema: str) -> list[str]:
    """Return the process id and user, in words, of each other session with a lock on a published table or view."""
    return [who for (who,) in session.execute(OPEN_TRANSACTIONS_SQL, [[schema, data_schema(schema)]])]


def upgrade_schema_once(session: psycopg.Connection, schema: str) -> None:
    """Define every table and view anew if the contracts have changed, and otherwise only what somebody has dropped.

    Call it in a transaction. It raises `LockNotAvailable` if a reader holds what must change.
    """
    begin_publishing(session, schema)
    session.execute(f"set local lock_timeout = {LOCK_TIMEOUT_MS}")
    outdated = is_outdated(session, schema)
    for name in map(ddl.identifier, (schema, data_schema(schema))):
        # `if not exists` would need the right to create schemas even where an administrator has made them.
        if session.execute("select to_regnamespace(%s)", [name]).fetchone() == (None,):
            session.execute(f"create schema {name}")
    up_to_date = set()
    if not outdated:
        up_to_date = set(session.execute(RELATIONS_SQL, [[schema, data_schema(schema)]]).fetchall())
    for table in STORED_TABLES:
        if (data_schema(schema), table.name) not in up_to_date:
            key = {column for (column,) in session.execute(KEY_COLUMNS_SQL, [ddl.identifier(table.name)])}
            session.execute(_table_script(table, has_other_key=bool(key) and key != set(table.key)))
    for relation in READ_BY_USERS:
        if (schema, relation.name) not in up_to_date:
            session.execute(_view_script(relation, schema))
    if outdated:
        session.execute(f"delete from {CONTRACT.name}")
        session.execute(f"insert into {CONTRACT.name} values (%s)", [_definitions_hash(schema)])


def _definitions_hash(schema: str) -> str:
    """Return a hash of the statements that define the tables and views, which changes when a definition does."""
    scripts = [*map(_table_script, STORED_TABLES), *(_view_script(relation, schema) for relation in READ_BY_USERS)]
    return hashlib.sha256("".join(scripts).encode()).hexdigest()[:16]


def _table_script(table: Table, has_other_key: bool = False) -> str:
    """Return SQL that creates the table or brings it up to date. With `has_other_key` it replaces the primary key."""
    name = ddl.identifier(table.name)
    statements = [ddl.create_table(table, with_key=True)]
    for column in table.columns:
        statements.append(f"alter table {name} add column if not exists {ddl.column_definition(column)}")
    if has_other_key:
        statements.append(f"alter table {name} drop constraint {table.name}_pkey, add {ddl.primary_key(table)}")
    # Where a publication covers the table, PostgreSQL deletes no row that it cannot identify to the subscribers.
    statements.append(f"alter table {name} replica identity {'default' if table.key else 'full'}")
    for column in table.columns:
        if not column.required and column.name not in table.key:
            statements.append(f"alter table {name} alter column {ddl.identifier(column.name)} drop not null")
    # The primary key's index already serves its first column.
    for indexed in sorted(INDEXED_COLUMNS.intersection(table.schema.names).difference(table.key[:1])):
        statements.append(f"create index if not exists {table.name}_by_{indexed} on {name} ({indexed})")
    statements += ddl.comments("table", name, table)
    return ";\n".join(statements)


def _view_script(relation: Table | View, schema: str) -> str:
    """Return SQL that defines the view. It is replaced, never dropped, so that grants and users' views on it stay."""
    name = f"{ddl.identifier(schema)}.{ddl.identifier(relation.name)}"
    query = relation.sql if isinstance(relation, View) else f"select * from {ddl.identifier(relation.name)}"
    return ";\n".join([f"create or replace view {name} as {query}", *ddl.comments("view", name, relation)])
