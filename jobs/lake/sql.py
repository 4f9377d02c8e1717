"""SQL over a snapshot, with DuckDB and no JVM."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow.compute as pc

from fadecast.jobs.lake.damage import explain_damage
from fadecast.jobs.lake.nights import daily_runs
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.schemas.errors import UsageError
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.forecasts import HISTORIES
from fadecast.schemas.tables.runs import DAILY_RUNS
from fadecast.schemas.views import VIEWS


def connect(snapshot: Snapshot) -> duckdb.DuckDBPyConnection:
    """Return an in-memory DuckDB database with a lazy view of each of the snapshot's tables, and the published views.

    A history table shows one run a day, as it is published. Under its name plus `_all` it has every run.
    """
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
    days = daily_runs(snapshot)
    database.register(DAILY_RUNS.name, days)
    for table in ALL_TABLES:
        rows = snapshot.reader(table).dataset()
        if table in HISTORIES:
            database.register(f"{table.name}_all", rows)
            rows = rows.filter(pc.field("run_id").isin(days["run_id"]))
        database.register(table.name, rows)
    for view in VIEWS:
        database.execute(f"create temporary view {view.name} as {view.sql}")
    return database


@contextmanager
def run_query(snapshot: Snapshot, sql: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """Run a user's SQL query, and yield the result to fetch from. A faulty query raises UsageError."""
    try:
        with explain_damage(snapshot, sql):
            try:
                result = connect(snapshot).execute(sql)
            except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as mistake:
                raise UsageError(f"The query failed. {mistake}") from None
            if result is None or result.description is None:
                raise UsageError("The query is empty. Try `show tables`.")
            yield result
    except duckdb.Error as error:
        raise UsageError(f"The query failed. {error}") from None
