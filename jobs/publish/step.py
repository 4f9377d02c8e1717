"""The `publish` step: copies the tables to where BI tools read them."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path

from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import Lake, RunRow, Snapshot, Transaction
from fadecast.jobs.lake.nights import daily_runs
from fadecast.jobs.publish.contents import Contents
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables import PUBLISHED_TABLES
from fadecast.schemas.tables.runs import DAILY_RUNS, RUNS
from fadecast.schemas.tables.validation import VALIDATION_RESULTS


def run(context: StepContext) -> None:
    """Publish every table, and log where to. This is the step `publish`."""
    destination = publish(context.transaction, context.settings, context.log)
    context.log(f"the tables are in {destination}")


def publish(transaction: Transaction, settings: Settings, log: Callable[[str], None]) -> str:
    """Copy every published table to DuckDB or PostgreSQL, mark the run as published, and return the destination."""
    settings = with_last_published_schema(settings, transaction)
    schema = settings.publish.postgres_schema if settings.publish.postgres_url else None
    published_at = datetime.now(UTC)
    # The copy holds this run's row as the lake will have it once the copy is made.
    runs = transaction.run_rows()
    for row in runs:
        if row["run_id"] == transaction.run["run_id"]:
            row.update({"published_at": published_at, "published_schema": schema, "claim": None})
    overrides = {RUNS: RUNS.from_rows(runs), DAILY_RUNS: daily_runs(transaction)}
    _copy_to_database(Contents(transaction, PUBLISHED_TABLES, overrides), settings, log)
    transaction.run.update({"published_at": published_at, "published_schema": schema})
    return settings.publish_destination


def publish_runs(settings: Settings, log: Callable[[str], None] = lambda _: None) -> None:
    """Publish only `runs` and `validation_results`, so that BI tools see how the runs since the last publish went."""
    lake = Lake.of(settings).snapshot()
    settings = with_last_published_schema(settings, lake)
    _copy_to_database(Contents(lake, (RUNS, VALIDATION_RESULTS), {RUNS: lake.read(RUNS)}), settings, log)


def with_last_published_schema(settings: Settings, lake: Snapshot) -> Settings:
    """Return the settings with the PostgreSQL schema that this lake was last published to, unless they name one.

    A lab's DAGs can name its schema in fadecast_site.py, which a command in a shell does not read.
    """
    if not settings.publish.postgres_url or "postgres_schema" in settings.publish.model_fields_set:
        return settings
    published = sorted((run for run in lake.run_rows() if run["published_at"]), key=itemgetter("published_at"))
    for row in reversed(published):
        if schema := _published_schema(row):
            publish_settings = settings.publish.model_copy(update={"postgres_schema": schema})
            return settings.model_copy(update={"publish": publish_settings})
    return settings


def _published_schema(run: RunRow) -> str | None:
    """Return the PostgreSQL schema that the run published to, or None if it published to DuckDB."""
    if run["published_schema"]:
        return run["published_schema"]
    # Runs of fadecast 0.2 and before have the schema only among their settings.
    recorded = json.loads(run["settings"] or "{}").get("publish", {})
    return str(recorded["postgres_schema"]) if recorded.get("postgres_url") else None


def _copy_to_database(contents: Contents, settings: Settings, log: Callable[[str], None]) -> None:
    """Publish the contents to PostgreSQL if the settings name a server, and otherwise to the DuckDB file."""
    if settings.publish.postgres_url:
        from fadecast.jobs.publish.postgres import publish_to_postgres

        publish_to_postgres(contents, settings.publish.postgres_url, settings.publish.postgres_schema, log)
    else:
        from fadecast.jobs.publish.duckdb_file import publish_to_duckdb

        publish_to_duckdb(contents, Path(settings.publish_destination))
