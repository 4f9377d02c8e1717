"""Copies the tables to where BI tools read them."""

from datetime import UTC, datetime
from pathlib import Path

from jobs.context import StepContext


def run(step: StepContext) -> None:
    target = step.settings.publish
    if target.postgres_url:
        from jobs.publish.postgres import publish_to_postgres

        publish_to_postgres(step.writer, target.postgres_url, target.postgres_schema)
    else:
        from jobs.publish.duckdb_file import publish_to_duckdb

        publish_to_duckdb(step.writer, Path(step.settings.published_place))
    step.writer.run["published_at"] = datetime.now(UTC)
    step.say(f"the tables are in {step.settings.published_place}")
