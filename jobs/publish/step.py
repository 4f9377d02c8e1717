"""Copies the tables to where BI tools read them."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path

from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import Lake, Snapshot, Transaction
from fadecast.jobs.lake.nights import daily_runs
from fadecast.jobs.publish.contents import Contents
from fadecast.schemas.contract import Row
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables import PUBLISHED_TABLES
from fadecast.schemas.tables.runs import DAILY_RUNS, RUNS
from fadecast.schemas.tables.validation import VALIDATION_RESULTS


def run(context: StepContext) -> None:
    place = publish(context.transaction, context.settings, context.log)
    context.log(f"the tables are in {place}")


def publish(lake: Transaction, settings: Settings, say: Callable[[str], None]) -> str:
    """Copies every published table, all at once, and returns where to."""
    settings = with_last_published_schema(settings, lake)
    schema = settings.publish.postgres_schema if settings.publish.postgres_url else None
    # The copy holds this run's row as the lake will have it once the copy is made.
    published = {"published_at": datetime.now(UTC), "published_schema": schema, "claim": None}
    runs = [run | published if run["run_id"] == lake.run["run_id"] else run for run in lake.rows(RUNS)]
    _copy(Contents(lake, PUBLISHED_TABLES, {RUNS: RUNS.from_rows(runs), DAILY_RUNS: daily_runs(lake)}), settings, say)
    lake.run.update(published)
    return settings.publish_destination


def publish_runs(settings: Settings, say: Callable[[str], None] = lambda _: None) -> None:
    """Tells BI tools how the runs since the last publish have gone. Their forecasts stay as they are."""
    lake = Lake.of(settings).snapshot()
    settings = with_last_published_schema(settings, lake)
    _copy(Contents(lake, (RUNS, VALIDATION_RESULTS), {RUNS: lake.read(RUNS)}), settings, say)


def with_last_published_schema(settings: Settings, lake: Snapshot) -> Settings:
    """Returns the settings with the PostgreSQL schema that this home last published to, unless they name one.

    A lab's DAGs can name its schema in fadecast_site.py, which a command in a shell does not read.
    """
    if not settings.publish.postgres_url or "postgres_schema" in settings.publish.model_fields_set:
        return settings
    published = sorted((run for run in lake.rows(RUNS) if run["published_at"]), key=itemgetter("published_at"))
    if schemas := [schema for run in published if (schema := _schema_of(run))]:
        publish = settings.publish.model_copy(update={"postgres_schema": schemas[-1]})
        return settings.model_copy(update={"publish": publish})
    return settings


def _schema_of(run: Row) -> str | None:
    """Runs of fadecast 0.2 and before have the schema only among their settings."""
    recorded = json.loads(run["settings"] or "{}").get("publish", {})
    schema: str | None = run["published_schema"] or (recorded.get("postgres_url") and recorded["postgres_schema"])
    return schema


def _copy(contents: Contents, settings: Settings, say: Callable[[str], None]) -> None:
    if settings.publish.postgres_url:
        from fadecast.jobs.publish.postgres import publish_to_postgres

        publish_to_postgres(contents, settings.publish.postgres_url, settings.publish.postgres_schema, say)
    else:
        from fadecast.jobs.publish.duckdb_file import publish_to_duckdb

        publish_to_duckdb(contents, Path(settings.publish_destination))
