"""The `maintain` step: checks every data file, compacts small ones, deletes unused ones, and applies retention."""

import math
from datetime import timedelta
from operator import itemgetter

from fadecast.infra.launch.compilation import remove_old_compilations
from fadecast.infra.storage import Location
from fadecast.jobs.context import StepContext
from fadecast.jobs.lake.damage import require_undamaged
from fadecast.jobs.lake.draft import remove_drafts_older_than
from fadecast.jobs.lake.nights import shown_run
from fadecast.jobs.models.registry import Registry
from fadecast.jobs.report import report_path
from fadecast.schemas.tables.forecasts import HISTORIES
from fadecast.schemas.tables.validation import VALIDATION_RESULTS
from fadecast.schemas.units import HOURS_PER_DAY

ROWS_PER_HISTORY_FILE = 1_000_000
MAX_LOG_BYTES = 50_000_000
DRAFT_DAYS = 30


def run(context: StepContext) -> None:
    """Check the lake for damage, then delete expired runs and artefacts, compact the histories, and vacuum.

    It also deletes old drafts (uncommitted changes) and cached XLA compilations, and rotates the log files.
    """
    lake = context.transaction
    storage = context.settings.storage
    require_undamaged(lake)  # First, since a file that is out of use may be the last copy of a damaged one's rows.
    _remove_artefacts(context, _runs_older_than(context, storage.artefact_days))
    remove_drafts_older_than(lake.root, DRAFT_DAYS)
    expired = _runs_older_than(context, storage.history_days)
    joined = 0
    for table in (*HISTORIES, VALIDATION_RESULTS):
        lake.delete(table, "run_id", expired)
        joined += lake.compact(table, ROWS_PER_HISTORY_FILE)
    lake.runs = {run_id: run for run_id, run in lake.runs.items() if run_id not in expired}
    deleted = lake.vacuum(math.ceil(storage.vacuum_days * HOURS_PER_DAY))
    _rotate_logs(context)
    remove_old_compilations()
    context.log(f"Old runs dropped: {len(expired):,}. Small files joined: {joined:,}. Files deleted: {deleted:,}.")


def _runs_older_than(context: StepContext, days: int | None) -> set[str]:
    """Return the ids of the runs dated more than `days` before this run's date, or none if `days` is None.

    Two runs are never among them: the one whose rows are in `forecast` and `cell_status`, and the last published one.
    """
    if days is None:
        return set()
    runs = context.transaction.run_rows()
    oldest_kept = context.run_date - timedelta(days=days)
    last_published = max((run for run in runs if run["published_at"]), key=itemgetter("published_at"), default=None)
    kept = (shown_run(context.transaction), last_published)
    return {run["run_id"] for run in runs if run["run_date"] < oldest_kept and run not in kept}


def _remove_artefacts(context: StepContext, run_ids: set[str]) -> None:
    """Delete the run folders, reports and model folders of these runs.

    A current model's folder is kept, and so are all rows of `models`.
    """
    registry = Registry.of(context.transaction, context.settings)
    for model in registry.all_rows:
        if model["run_id"] in run_ids and not model["is_current"]:
            registry.folder(model["model_version"]).remove()
    for folder in Location(context.settings.storage_uri("runs")).children():
        if folder.name in run_ids:
            folder.remove()
    for run_id in run_ids:
        report_path(context.settings, run_id).unlink(missing_ok=True)


def _rotate_logs(context: StepContext) -> None:
    """Rename each log file that has grown too large to `.log.1`, replacing the previous one."""
    for log in (context.settings.home / "logs").glob("*.log"):
        if log.stat().st_size > MAX_LOG_BYTES:
            log.replace(log.with_suffix(".log.1"))
