"""What readers of a home see, in a form that can be compared between homes."""

import hashlib
from pathlib import Path

import duckdb

from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.sql import connect
from fadecast.schemas.contract import Table
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables import forecasts, ingest, models

# Each group changes in one step, so a reader must see all of it as before that step, or all of it as after.
GROUPS = {
    "loaded": [table for table in ingest.TABLES if table is not ingest.QUALITY_FINDINGS],
    "trained": [models.MODELS],
    "forecast": list(forecasts.TABLES),
}
# These tell how a model was got, which a retry changes.
VARYING_COLUMNS = {"resumed_from_step"}


def seen_by_readers(home: Path) -> dict[str, str]:
    """A hash of each group in the lake, and one of the published file."""
    with connect(Lake.of(load_settings(home, {})).snapshot()) as lake:
        seen = {group: _digest(lake, tables) for group, tables in GROUPS.items()}
    with duckdb.connect(home / "fadecast.duckdb", read_only=True) as published:
        tables = [table for tables in GROUPS.values() for table in tables if table.published]
        return seen | {"published": _digest(published, tables)}


def _digest(database: duckdb.DuckDBPyConnection, tables: list[Table]) -> str:
    digest = hashlib.sha256()
    for table in tables:
        columns = ", ".join(name for name in table.schema.names if name not in VARYING_COLUMNS)
        rows = database.execute(f"select row({columns})::text from {table.name} order by all").fetchall()
        digest.update(repr(rows).encode())
    return digest.hexdigest()
