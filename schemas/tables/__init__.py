"""Every table's contract."""

from schemas.contract import Table
from schemas.tables import ingest, runs, sources

ALL_TABLES: tuple[Table, ...] = (*ingest.TABLES, *sources.TABLES, *runs.TABLES)
