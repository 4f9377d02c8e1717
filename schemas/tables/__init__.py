"""Every table's contract."""

from schemas.contract import Table
from schemas.tables import ingest, runs

ALL_TABLES: tuple[Table, ...] = (*ingest.TABLES, *runs.TABLES)
