"""Keeps the HTML reports current. It only reads the lake, so it takes no claim and works after a failed night too.

The main report is `report.html` in the home folder. Each night also has a page of its own.
"""

from collections.abc import Collection

from fadecast.infra.storage import Location
from fadecast.jobs.lake import Lake, Snapshot
from fadecast.jobs.lake.nights import is_voided
from fadecast.jobs.publish.step import publish_runs
from fadecast.jobs.report import report_path, write_report
from fadecast.jobs.report.banner import show_warning
from fadecast.jobs.runner.run import Run
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings


def mark_report_outdated(run: Run) -> None:
    """Put a warning on the main report that this run has begun and not finished. It stays if the night is killed."""
    warning = f"Run {run.run_id} has begun and not finished. These are the forecasts from before it."
    show_warning(Location(str(run.settings.home)) / "report.html", warning)


def refresh_status(settings: Settings) -> None:
    """Rewrite the main report and publish `runs` again, after the record of a run has changed."""
    try:
        write_report(Lake.of(settings).snapshot(), settings)
    finally:
        publish_runs(settings)


def rewrite_reports(settings: Settings, run_ids: Collection[str]) -> None:
    """Rewrite the main report and these runs' own pages.

    The page of a run that `fadecast void` has withdrawn is not rewritten, but gets a warning.
    """
    lake = Lake.of(settings).snapshot()
    for run in lake.run_rows():
        page = report_path(settings, run["run_id"])
        if run["run_id"] not in run_ids or not page.exists():
            continue
        if is_voided(run):
            show_warning(Location(str(page)), f"This night was voided. Do not use it. {run['void_reason'] or ''}")
        else:
            write_report(lake, settings, run["run_id"])
    write_report(lake, settings)


def run_report_step(run: Run) -> None:
    """Write the run's report. This is the step `report`.

    If the newest run did not complete the step `publish`, it also copies `runs` to the BI database, to show why.
    """
    lake = Lake.of(run.settings).snapshot()
    path = write_report(lake, run.settings, run.run_id)
    if path == report_path(run.settings, run.run_id):  # A backfill has left the newest night's page marked as outdated.
        write_report(lake, run.settings)
    run.log(f"report: {path}")
    try:
        if _is_newest_run_unpublished(lake):
            publish_runs(run.settings)
    except FadecastError as error:
        run.log(f"report: BI tools could not be told how this run went. {error}")


def _is_newest_run_unpublished(lake: Snapshot) -> bool:
    """Return whether the newest run failed, has not ended or has not published, so that BI tools lack its state."""
    newest = max(lake.run_rows(), key=lambda run: run["commit_number"], default=None)
    return bool(newest and (newest["state"] == "failed" or newest["claim"] or not newest["published_at"]))
