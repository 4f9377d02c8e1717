"""Publishes to PostgreSQL in one transaction.

Rows are deleted, never truncated, and nothing is dropped: so readers are not blocked, see one whole run, and keep
their grants and their own views.
"""

import contextlib
from collections.abc import Callable, Iterator

import psycopg

from fadecast.jobs.lake import Snapshot
from fadecast.jobs.publish.contents import Contents
from fadecast.jobs.publish.postgres_blocks import TABLES_IN_BLOCKS, replace_changed_blocks
from fadecast.jobs.publish.postgres_copy import copy_rows
from fadecast.jobs.publish.postgres_schema import (
    STORED_TABLES,
    begin_publishing,
    data_schema,
    is_outdated,
    open_transactions,
    upgrade_schema,
    upgrade_schema_once,
)
from fadecast.schemas import ddl
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.tables.forecasts import HISTORIES
from fadecast.schemas.tables.runs import DAILY_RUNS, RUNS

CONNECT_TIMEOUT_S = 20
STATEMENT_MODE = "statement pooling mode"  # From PgBouncer's refusal of a transaction.


def publish_to_postgres(contents: Contents, url: str, schema: str, log: Callable[[str], None]) -> None:
    """Bring the schema's tables and views up to date, and then replace their rows in one transaction."""
    with _connect(url) as session:
        upgrade_schema(session, schema, log)
        with session.transaction():
            begin_publishing(session, schema)
            _require_same_home(session, contents.lake, schema)
            _replace_rows(session, contents)


def check_postgres(lake: Snapshot, url: str, schema: str) -> str:
    """Rehearse a publish without rows, roll it back, and return a line for `doctor`. Raise if a real one would fail."""
    with _connect(url) as session:
        if is_outdated(session, schema) and (readers := open_transactions(session, schema)):
            raise FadecastError(
                f"The next publish adds columns, and must wait for {', '.join(readers)} to end its transaction."
            )
        with session.transaction(force_rollback=True):
            upgrade_schema_once(session, schema)
            _require_same_home(session, lake, schema)
            for name in (ddl.identifier(table.name) for table in STORED_TABLES):
                session.execute(f"delete from {name} where false; insert into {name} select * from {name} where false")
        major_version = session.info.server_version // 10_000
        return f"PostgreSQL {major_version} at {url} lets this user publish"


@contextlib.contextmanager
def _connect(url: str) -> Iterator[psycopg.Connection]:
    """Open a session, and turn any error of PostgreSQL within it into one that names the cause and the fix."""
    try:
        # No prepared statements: behind PgBouncer the next transaction may get a session that lacks them.
        with psycopg.connect(
            url, connect_timeout=CONNECT_TIMEOUT_S, autocommit=True, client_encoding="utf8", prepare_threshold=None
        ) as session:
            yield session
    except psycopg.Error as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise FadecastError(
            f"Cannot publish to PostgreSQL at {url}: {cause}. Its tables are as they were. {_advice_for(error)}, "
            "then retry the publish step alone."
        ) from None


def _advice_for(error: psycopg.Error) -> str:
    """Return what the user should do about this error, as the start of a sentence."""
    if STATEMENT_MODE in str(error):
        return "A night is published in one transaction, so set PgBouncer's `pool_mode` to `transaction` or `session`"
    if isinstance(error, psycopg.errors.InsufficientPrivilege | psycopg.errors.InvalidSchemaName):
        return "Grant this user CREATE on the database, or USAGE and CREATE on both schemas, and let it own the tables"
    return "Check the server, `publish.postgres_url` and PGPASSWORD"


def _require_same_home(session: psycopg.Connection, lake: Snapshot, schema: str) -> None:
    """Raise if the schema was last published to from another home, that is, from another fadecast lake.

    That shows in the schema's last published run, which this lake then does not have.
    """
    runs = f"{ddl.identifier(data_schema(schema))}.{RUNS.name}"
    if session.execute("select to_regclass(%s)", [runs]).fetchone() == (None,):
        return
    newest_first = "order by published_at desc nulls last, commit_number desc"
    published = session.execute(f"select run_id, started_at from {runs} {newest_first}").fetchall()
    known = {(run["run_id"], run["started_at"]) for run in lake.run_rows()}
    if not published or published[0] in known:
        return
    last_run_id, _ = published[0]
    problem = (
        f"The PostgreSQL schema `{schema}` holds another home's tables: this lake does not know its run "
        f"{last_run_id}. They are untouched. Give each home its own `publish.postgres_schema`."
    )
    if known.intersection(published):
        problem += (
            " This lake does know earlier runs there, so it may be a backup of that home. "
            f"If it is to replace the later ones, run `delete from {runs}` there and publish again."
        )
    raise FadecastError(problem)


def _replace_rows(session: psycopg.Connection, contents: Contents) -> None:
    """Replace the rows of the contents' tables in PostgreSQL.

    Of a `_history` table only the runs that have changed are sent, and of `TABLES_IN_BLOCKS` only the ranges of a
    cell's cycles that have changed.
    """
    # A night that was run again keeps its id, and has a new time.
    published_runs = set(session.execute(f"select run_id, forecast_at from {DAILY_RUNS.name}").fetchall())
    for table in contents.tables:
        name = ddl.identifier(table.name)
        if table in HISTORIES and published_runs and session.execute(f"select from {name} limit 1").rowcount:
            wanted_runs = {(run["run_id"], run["forecast_at"]) for run in contents.overrides[DAILY_RUNS].to_pylist()}
            changed_ids = [run_id for run_id, _ in published_runs ^ wanted_runs]
            new_ids = [run_id for run_id, _ in wanted_runs - published_runs]
            session.execute(f"delete from {name} where run_id = any(%s)", [changed_ids])
            copy_rows(session, table, contents.lake.reader(table).parts_matching("run_id", new_ids))
        elif table in TABLES_IN_BLOCKS:
            replace_changed_blocks(session, contents, table)
        else:
            session.execute(f"delete from {name}")
            copy_rows(session, table, contents.parts(table))
