"""Every table's contract."""

from schemas.contract import Table
from schemas.tables import forecasts, ingest, models, planning, runs, sources

ALL_TABLES: tuple[Table, ...] = (
    *ingest.TABLES,
    *forecasts.TABLES,
    *models.TABLES,
    *sources.TABLES,
    *runs.TABLES,
    *planning.TABLES,
)
PUBLISHED_TABLES = tuple(table for table in ALL_TABLES if table.published)
