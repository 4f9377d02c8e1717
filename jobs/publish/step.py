"""Copies the tables to where BI tools read them."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import Lake, Writer
from fadecast.jobs.lake.nights import daily_runs
from fadecast.jobs.publish.contents import Contents
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables import PUBLISHED_TABLES
from fadecast.schemas.tables.runs import DAILY_RUNS, RUNS
from fadecast.schemas.tables.validation import VALIDATION_RESULTS


def run(context: StepContext) -> None:
    publish(context.writer, context.settings, context.say)
    context.say(f"the tables are in {context.settings.published_place}")


def publish(lake: Writer, settings: Settings, say: Callable[[str], None]) -> None:
    """Copies every published table, all at once."""
    # The copy holds this run's row as the lake will have it once the copy is made.
    published = {"published_at": datetime.now(UTC), "claim": None}
    runs = [run | published if run["run_id"] == lake.run["run_id"] else run for run in lake.rows(RUNS)]
    _copy(Contents(lake, PUBLISHED_TABLES, {RUNS: RUNS.from_rows(runs), DAILY_RUNS: daily_runs(lake)}), settings, say)
    lake.run.update(published)


def publish_runs(settings: Settings, say: Callable[[str], None] = lambda _: None) -> None:
    """After a run that did not get as far as publishing, tells BI tools how it went. Their forecasts stay."""
    lake = Lake.of(settings).snapshot()
    newest = max(lake.rows(RUNS), key=lambda run: run["commit_number"], default=None)
    if newest and (newest["state"] == "failed" or newest["claim"] or not newest["published_at"]):
        _copy(Contents(lake, (RUNS, VALIDATION_RESULTS), {RUNS: lake.read(RUNS)}), settings, say)


def _copy(contents: Contents, settings: Settings, say: Callable[[str], None]) -> None:
    if settings.publish.postgres_url:
        from fadecast.jobs.publish.postgres import publish_to_postgres

        publish_to_postgres(contents, settings.publish.postgres_url, settings.publish.postgres_schema, say)
    else:
        from fadecast.jobs.publish.duckdb_file import publish_to_duckdb

        publish_to_duckdb(contents, Path(settings.published_place))
