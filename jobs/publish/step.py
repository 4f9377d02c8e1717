"""Copies the tables to where BI tools read them."""

from datetime import UTC, datetime
from pathlib import Path

from fadecast.jobs.context import StepContext
from fadecast.schemas.tables.runs import RUNS


def run(context: StepContext) -> None:
    lake, target, place = context.writer, context.settings.publish, context.settings.published_place
    # The copy holds this run's row as the lake will have it once the copy is made.
    published = {"published_at": datetime.now(UTC), "claim": None}
    rows = [run | published if run["run_id"] == context.run_id else run for run in lake.rows(RUNS)]
    if target.postgres_url:
        from fadecast.jobs.publish.postgres import publish_to_postgres

        publish_to_postgres(lake, RUNS.from_rows(rows), target.postgres_url, target.postgres_schema, context.say)
    else:
        from fadecast.jobs.publish.duckdb_file import publish_to_duckdb

        publish_to_duckdb(lake, RUNS.from_rows(rows), Path(place))
    lake.run.update(published)
    context.say(f"the tables are in {place}")
