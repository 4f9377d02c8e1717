"""Publishes to PostgreSQL in one transaction.

Rows are deleted, never truncated, and nothing is dropped: so readers are not blocked, see one whole run, and keep
their grants and their own views.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator

import psycopg
import pyarrow as pa
import pyarrow.csv

from fadecast.jobs.lake import Snapshot
from fadecast.jobs.publish.contents import Contents
from fadecast.jobs.publish.postgres_schema import begin_publishing, data_schema, define, is_outdated, open_transactions
from fadecast.schemas import ddl
from fadecast.schemas.contract import Table
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.tables.forecasts import HISTORIES
from fadecast.schemas.tables.runs import DAILY_RUNS, RUNS

CONNECT_TIMEOUT_S = 20
ROWS_PER_WRITE = 50_000
MAY_CREATE_TABLES = """
    select case when to_regnamespace(quote_ident(%(schema)s)) is null
    then has_database_privilege(current_database(), 'create') else has_schema_privilege(%(schema)s, 'create') end
"""


def publish_to_postgres(contents: Contents, url: str, schema: str, say: Callable[[str], None]) -> None:
    with _connected(url) as session:
        define(session, schema, say)
        with session.transaction():
            begin_publishing(session, schema)
            _require_own(session, contents.lake, schema)
            _load(session, contents)


def check_postgres(lake: Snapshot, url: str, schema: str) -> str:
    """Says that a publish would go through, or raises with what stands in its way."""
    with _connected(url) as session:
        if session.execute(MAY_CREATE_TABLES, {"schema": data_schema(schema)}).fetchone() != (True,):
            raise FadecastError(f"This user may not create tables at {url}. Grant it CREATE on the database.")
        _require_own(session, lake, schema)
        if is_outdated(session, schema) and (readers := open_transactions(session, schema)):
            raise FadecastError(
                f"The next publish adds columns, and must wait for {', '.join(readers)} to end its transaction."
            )
        return f"PostgreSQL {session.info.server_version // 10_000} at {url} lets this user publish"


@contextlib.contextmanager
def _connected(url: str) -> Iterator[psycopg.Connection]:
    try:
        # No prepared statements: behind PgBouncer the next transaction may get a session that lacks them.
        with psycopg.connect(
            url, connect_timeout=CONNECT_TIMEOUT_S, autocommit=True, client_encoding="utf8", prepare_threshold=None
        ) as session:
            yield session
    except psycopg.Error as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise FadecastError(
            f"Cannot publish to PostgreSQL at {url}: {cause}. Its tables are as they were. Check the server, "
            "`publish.postgres_url` and PGPASSWORD, then retry the publish step alone."
        ) from None


def _require_own(session: psycopg.Connection, lake: Snapshot, schema: str) -> None:
    """Raises if the schema holds another home's tables. It is ours if our lake knows the run that last published."""
    runs = f"{ddl.identifier(data_schema(schema))}.{RUNS.name}"
    if session.execute("select to_regclass(%s)", [runs]).fetchone() == (None,):
        return
    newest = "order by published_at desc nulls last, commit_number desc limit 1"
    last = session.execute(f"select run_id, started_at from {runs} {newest}").fetchone()
    if last and last not in {(run["run_id"], run["started_at"]) for run in lake.rows(RUNS)}:
        raise FadecastError(
            f"The PostgreSQL schema `{schema}` holds another home's tables: this lake does not know its run {last[0]}. "
            "They are untouched. Give each home its own `publish.postgres_schema`. If this home is to replace them, "
            f"as after restoring a backup, run `delete from {runs}` there and publish again."
        )


def _load(session: psycopg.Connection, contents: Contents) -> None:
    """Replaces the tables, but of a history only the runs that have changed."""
    # A night that was run again keeps its id, and has a new time.
    held = set(session.execute(f"select run_id, forecast_at from {DAILY_RUNS.name}").fetchall())
    for table in contents.tables:
        name = ddl.identifier(table.name)
        if table in HISTORIES and held and session.execute(f"select from {name} limit 1").rowcount:
            wanted = {(run["run_id"], run["forecast_at"]) for run in contents.given[DAILY_RUNS].to_pylist()}
            session.execute(f"delete from {name} where run_id = any(%s)", [[run_id for run_id, _ in held ^ wanted]])
            new = [run_id for run_id, _ in wanted - held]
            _copy(session, table, contents.lake.reader(table).parts_matching("run_id", new))
        else:
            session.execute(f"delete from {name}")
            _copy(session, table, contents.parts(table))


def _copy(session: psycopg.Connection, table: Table, parts: Iterable[pa.Table]) -> None:
    columns = ", ".join(map(ddl.identifier, table.schema.names))
    with session.cursor().copy(f"copy {ddl.identifier(table.name)} ({columns}) from stdin (format csv)") as copy:
        for batch in (batch for part in parts for batch in part.to_batches(ROWS_PER_WRITE)):
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(batch, text, pyarrow.csv.WriteOptions(include_header=False))
            # PostgreSQL's text cannot hold NUL, which a damaged file can put into a reason.
            copy.write(text.getvalue().to_pybytes().replace(b"\0", "\N{SYMBOL FOR NULL}".encode()))
