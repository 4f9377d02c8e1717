"""Publishes to PostgreSQL in one transaction.

Rows are deleted, never truncated, and nothing is dropped: so readers are not blocked, see one whole run, and keep
their grants and their own views.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fadecast.jobs.lake import Snapshot
from fadecast.jobs.publish.postgres_schema import begin_publishing, data_schema, define, is_outdated, open_transactions
from fadecast.schemas import ddl
from fadecast.schemas.contract import Table
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.tables import PUBLISHED_TABLES
from fadecast.schemas.tables.forecasts import CELL_STATUS_HISTORY, HISTORIES
from fadecast.schemas.tables.runs import RUNS

CONNECT_TIMEOUT_S = 20
ROWS_PER_WRITE = 50_000
MAY_CREATE_TABLES = """
    select case when to_regnamespace(quote_ident(%(schema)s)) is null
    then has_database_privilege(current_database(), 'create') else has_schema_privilege(%(schema)s, 'create') end
"""


def publish_to_postgres(snapshot: Snapshot, runs: pa.Table, url: str, schema: str, say: Callable[[str], None]) -> None:
    """`runs` is published in place of the snapshot's own table of that name."""
    with _connected(url) as session:
        define(session, schema, say)
        with session.transaction():
            begin_publishing(session, schema)
            _load(session, snapshot, runs)


def check_postgres(url: str, schema: str) -> str:
    """Says that a publish would go through, or raises with what stands in its way."""
    with _connected(url) as session:
        if session.execute(MAY_CREATE_TABLES, {"schema": data_schema(schema)}).fetchone() != (True,):
            raise FadecastError(f"This user may not create tables at {url}. Grant it CREATE on the database.")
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


def _load(session: psycopg.Connection, snapshot: Snapshot, runs: pa.Table) -> None:
    """Replaces every table, but of a history only the runs that have changed."""
    wanted = set(pc.unique(snapshot.read(CELL_STATUS_HISTORY, ["run_id"])["run_id"]).to_pylist())
    # A night that was run again keeps its id, and has a new time.
    times = {(run["run_id"], run["forecast_at"]) for run in runs.to_pylist() if run["run_id"] in wanted}
    held = set(session.execute("select run_id, forecast_at from runs where forecast_at is not null").fetchall())
    outdated, new = ([run_id for run_id, _ in changed] for changed in (held - times, times - held))
    for table in PUBLISHED_TABLES:
        name, reader = ddl.identifier(table.name), snapshot.reader(table)
        if table in HISTORIES and session.execute(f"select from {name} limit 1").rowcount:
            session.execute(f"delete from {name} where run_id = any(%s)", [outdated + new])
            _copy(session, table, reader.parts_matching("run_id", new))
        else:
            session.execute(f"delete from {name}")
            _copy(session, table, [runs] if table is RUNS else reader.parts())


def _copy(session: psycopg.Connection, table: Table, parts: Iterable[pa.Table]) -> None:
    columns = ", ".join(map(ddl.identifier, table.schema.names))
    with session.cursor().copy(f"copy {ddl.identifier(table.name)} ({columns}) from stdin (format csv)") as copy:
        for batch in (batch for part in parts for batch in part.to_batches(ROWS_PER_WRITE)):
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(batch, text, pyarrow.csv.WriteOptions(include_header=False))
            # PostgreSQL's text cannot hold NUL, which a damaged file can put into a reason.
            copy.write(text.getvalue().to_pybytes().replace(b"\0", "\N{SYMBOL FOR NULL}".encode()))
