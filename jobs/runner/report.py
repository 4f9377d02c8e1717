"""Writes the run's report. It only reads the lake, so it takes no claim, and works after a failed night too."""

from fadecast.infra.storage import Location
from fadecast.jobs.lake import Lake
from fadecast.jobs.publish.step import publish_runs
from fadecast.jobs.report import report_path, write_report
from fadecast.jobs.report.health import mark_unfinished
from fadecast.jobs.runner.step import Run
from fadecast.schemas.errors import FadecastError


def begin(run: Run) -> None:
    """For a night that is to end with a report: until then, the one that stands must not look like tonight's."""
    mark_unfinished(Location(str(run.settings.home)) / "report.html", run.run_id)


def write(run: Run) -> None:
    lake = Lake.of(run.settings).snapshot()
    path = write_report(lake, run.settings, run.run_id)
    if path == report_path(run.settings, run.run_id):  # A backfill has left the newest night's page marked as outdated.
        write_report(lake, run.settings)
    run.say(f"report: {path}")
    try:
        publish_runs(run.settings)
    except FadecastError as error:
        run.say(f"report: BI tools could not be told how this run went. {error}")
