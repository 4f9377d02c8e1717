"""Publishes to PostgreSQL in one transaction.

Rows are deleted, never truncated, and nothing is dropped: so readers are not blocked, see one whole run, and keep
their grants and their own views.
"""

import hashlib
from collections.abc import Iterable

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jobs.lake import Snapshot
from schemas import ddl
from schemas.contract import Table
from schemas.errors import FadecastError
from schemas.tables import PUBLISHED_TABLES
from schemas.tables.forecasts import CELL_STATUS_HISTORY, HISTORIES
from schemas.tables.runs import RUNS
from schemas.views import VIEWS

CONNECT_TIMEOUT_S = 20
ROWS_PER_WRITE = 50_000
INDEXED_COLUMNS = {"cell_id", "run_date"}


def publish_to_postgres(snapshot: Snapshot, url: str, schema: str) -> None:
    data_schema = ddl.identifier(f"{schema}_data")
    try:
        with psycopg.connect(
            url, connect_timeout=CONNECT_TIMEOUT_S, autocommit=True, client_encoding="utf8"
        ) as session:
            session.execute("select pg_advisory_lock(hashtext(%s))", [data_schema])
            session.execute(f"set search_path = {data_schema}")
            with session.transaction():
                _define(session, ddl.identifier(schema), data_schema)
            with session.transaction():
                _load(session, snapshot)
    except psycopg.Error as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise FadecastError(
            f"Cannot publish to PostgreSQL at {url}: {cause}. Its tables are as they were. Check the server, "
            "`publish.postgres_url` and PGPASSWORD, then retry the publish step alone."
        ) from None


def _define(session: psycopg.Connection, schema: str, data_schema: str) -> None:
    """Runs only when the contracts have changed, because replacing a view locks its readers out."""
    statements = [line for table in PUBLISHED_TABLES for line in _table_statements(table, schema)]
    for view in VIEWS:
        name = f"{schema}.{ddl.identifier(view.name)}"
        statements += [f"create or replace view {name} as {view.sql}", *ddl.comments("view", name, view)]
    script = ";\n".join(statements)
    stamp = f"Read these tables through {schema}. Contract {hashlib.sha256(script.encode()).hexdigest()[:16]}"
    if session.execute("select obj_description(to_regnamespace(%s))", [data_schema]).fetchone() == (stamp,):
        return
    for name in (schema, data_schema):
        # `if not exists` would need the right to create schemas even where an administrator has made them.
        if session.execute("select to_regnamespace(%s)", [name]).fetchone() == (None,):
            session.execute(f"create schema {name}")
    session.execute(f"{script}; comment on schema {data_schema} is {ddl.literal(stamp)}")


def _table_statements(table: Table, schema: str) -> list[str]:
    name = ddl.identifier(table.name)
    indexed = sorted(INDEXED_COLUMNS.intersection(table.schema.names).difference(table.key[:1]))
    return [
        ddl.create_table(table, with_key=True),
        *(f"alter table {name} add column if not exists {ddl.column_definition(c)}" for c in table.columns),
        *(f"create index if not exists {table.name}_by_{column} on {name} ({column})" for column in indexed),
        f"create or replace view {schema}.{name} as select * from {name}",
        *ddl.comments("table", name, table),
        *ddl.comments("view", f"{schema}.{name}", table),
    ]


def _load(session: psycopg.Connection, snapshot: Snapshot) -> None:
    wanted = set(pc.unique(snapshot.read(CELL_STATUS_HISTORY, ["run_id"])["run_id"]).to_pylist())
    # A night that was run again keeps its id, and has a new time.
    times = {(run["run_id"], run["forecast_at"]) for run in snapshot.rows(RUNS) if run["run_id"] in wanted}
    held = set(session.execute("select run_id, forecast_at from runs where forecast_at is not null").fetchall())
    outdated, new = ([run_id for run_id, _ in runs] for runs in (held - times, times - held))
    for table in PUBLISHED_TABLES:
        name, reader = ddl.identifier(table.name), snapshot.reader(table)
        if table in HISTORIES:
            session.execute(f"delete from {name} where run_id = any(%s)", [outdated + new])
            _copy(session, table, reader.parts_matching("run_id", new))
        else:
            session.execute(f"delete from {name}")
            _copy(session, table, reader.parts())


def _copy(session: psycopg.Connection, table: Table, parts: Iterable[pa.Table]) -> None:
    columns = ", ".join(map(ddl.identifier, table.schema.names))
    with session.cursor().copy(f"copy {ddl.identifier(table.name)} ({columns}) from stdin (format csv)") as copy:
        for batch in (batch for part in parts for batch in part.to_batches(ROWS_PER_WRITE)):
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(batch, text, pyarrow.csv.WriteOptions(include_header=False))
            # PostgreSQL's text cannot hold NUL, which a damaged file can put into a reason.
            copy.write(text.getvalue().to_pybytes().replace(b"\0", "\N{SYMBOL FOR NULL}".encode()))
