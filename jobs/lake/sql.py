"""SQL over a snapshot, with DuckDB and no JVM."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow.compute as pc

from fadecast.jobs.lake.damage import naming_damage
from fadecast.jobs.lake.nights import daily_runs
from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.schemas.errors import UsageError
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.forecasts import HISTORIES
from fadecast.schemas.tables.runs import DAILY_RUNS
from fadecast.schemas.views import VIEWS


def connect(snapshot: Snapshot) -> duckdb.DuckDBPyConnection:
    """An in-memory database in which each table is a lazy view of the lake.

    A history shows one run a day, as it is published. Under its name plus `_all` it has every run.
    """
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
    database.register(DAILY_RUNS.name, days := daily_runs(snapshot))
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
    """Runs a user's query, and yields the result to fetch from."""
    try:
        with naming_damage(snapshot, sql):
            try:
                result = connect(snapshot).execute(sql)
            except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as slip:
                raise UsageError(f"The query failed. {slip}") from None
            if result is None or result.description is None:
                raise UsageError("The query is empty. Try `show tables`.")
            yield result
    except duckdb.Error as error:
        raise UsageError(f"The query failed. {error}") from None
