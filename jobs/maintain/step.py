"""Retention, compaction and vacuum. It changes no answer that is still kept."""

import math
from datetime import timedelta

from infra.launch.compilation import remove_old_compilations
from infra.storage import Location
from jobs.context import StepContext
from jobs.lake.nights import shown_run
from jobs.models.registry import Registry
from jobs.report import report_path
from schemas.tables.forecasts import HISTORIES
from schemas.tables.runs import RUNS

ROWS_PER_HISTORY_FILE = 1_000_000
LARGEST_LOG_BYTES = 50_000_000


def run(step: StepContext) -> None:
    lake, storage = step.writer, step.settings.storage
    _remove_artefacts(step, _runs_older_than(step, storage.artefact_days))
    expired = _runs_older_than(step, storage.history_days)
    joined = 0
    for table in HISTORIES:
        lake.delete(table, "run_id", expired)
        joined += lake.compact(table, ROWS_PER_HISTORY_FILE)
    lake.drop_runs(expired)
    deleted = lake.vacuum(math.ceil(storage.vacuum_days * 24))
    _rotate_logs(step)
    remove_old_compilations()
    step.say(f"dropped {len(expired):,} old runs, joined {joined:,} small files and deleted {deleted:,} unused ones")


def _runs_older_than(step: StepContext, days: int) -> set[str]:
    """Never the newest forecast, however old: it is what the tables show."""
    oldest_kept = step.run_date - timedelta(days=days)
    old = {run["run_id"] for run in step.writer.rows(RUNS) if run["run_date"] < oldest_kept}
    return old - {shown["run_id"]} if (shown := shown_run(step.writer)) else old


def _remove_artefacts(step: StepContext, run_ids: set[str]) -> None:
    registry = Registry.of(step.writer, step.settings)
    for model in registry.all_rows:
        if model["run_id"] in run_ids and not model["is_current"]:
            registry.folder(model["model_version"]).remove()
    for folder in Location(step.settings.stored("runs")).children():
        if folder.name in run_ids:
            folder.remove()
    for run_id in run_ids:
        report_path(step.settings, run_id).unlink(missing_ok=True)


def _rotate_logs(step: StepContext) -> None:
    for log in (step.settings.home / "logs").glob("*.log"):
        if log.stat().st_size > LARGEST_LOG_BYTES:
            log.replace(log.with_suffix(".log.1"))
