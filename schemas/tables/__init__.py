"""Every table's contract."""

from fadecast.schemas.contract import Table
from fadecast.schemas.tables import (
    decisions,
    forecasts,
    incremental_capacity,
    ingest,
    models,
    planning,
    runs,
    sources,
    state,
    validation,
)

ALL_TABLES: tuple[Table, ...] = (
    *ingest.TABLES,
    *incremental_capacity.TABLES,
    *forecasts.TABLES,
    *decisions.TABLES,
    *state.TABLES,
    *validation.TABLES,
    *models.TABLES,
    *sources.TABLES,
    *runs.TABLES,
    *planning.TABLES,
)
PUBLISHED_TABLES = (runs.DAILY_RUNS, *(table for table in ALL_TABLES if table.published))
