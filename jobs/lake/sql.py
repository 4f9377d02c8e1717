"""SQL over a snapshot, with DuckDB and no JVM."""

import duckdb

from fadecast.jobs.lake.snapshot import Snapshot
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.views import VIEWS


def connect(snapshot: Snapshot) -> duckdb.DuckDBPyConnection:
    """An in-memory database in which each table is a lazy view of the lake."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
    for table in ALL_TABLES:
        database.register(table.name, snapshot.reader(table).dataset())
    for view in VIEWS:
        database.execute(f"create temporary view {view.name} as {view.sql}")
    return database
