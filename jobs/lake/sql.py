"""SQL over a snapshot, with DuckDB and no JVM."""

from collections.abc import Collection

import duckdb

from jobs.lake.snapshot import Snapshot
from schemas.contract import Table
from schemas.tables import ALL_TABLES


def connect(snapshot: Snapshot, tables: Collection[Table] = ALL_TABLES) -> duckdb.DuckDBPyConnection:
    """An in-memory database in which each table is a lazy view of the lake."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
    for table in tables:
        database.register(table.name, snapshot.reader(table).dataset())
    return database
