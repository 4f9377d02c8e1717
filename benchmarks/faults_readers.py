"""Hashes of the tables that readers of a home see, to compare one home with another."""

import hashlib
from itertools import chain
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
# These columns record how a model's training went, which a retry changes.
VARYING_COLUMNS = {"resumed_from_step"}


def hash_visible_tables(home: Path) -> dict[str, str]:
    """Return a hash of each group of the lake's tables, and under "published" one of the DuckDB file's."""
    with connect(Lake.of(load_settings(home, {})).snapshot()) as lake:
        hashes = {group: _hash_tables(lake, tables) for group, tables in GROUPS.items()}
    with duckdb.connect(home / "fadecast.duckdb", read_only=True) as published:
        tables = [table for table in chain(*GROUPS.values()) if table.published]
        return hashes | {"published": _hash_tables(published, tables)}


def _hash_tables(database: duckdb.DuckDBPyConnection, tables: list[Table]) -> str:
    """Return one hash of all rows of these tables, whatever their order, leaving out VARYING_COLUMNS."""
    digest = hashlib.sha256()
    for table in tables:
        columns = ", ".join(name for name in table.schema.names if name not in VARYING_COLUMNS)
        rows = database.execute(f"select row({columns})::text from {table.name} order by all").fetchall()
        digest.update(repr(rows).encode())
    return digest.hexdigest()
