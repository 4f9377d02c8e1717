"""Forecasts every known cell in Spark tasks, and scores the earlier forecasts that have come due."""

from collections import Counter
from datetime import UTC, datetime

from jobs.context import StepContext
from jobs.fade.changes import RunBefore
from jobs.fade.fleet import Fleet
from jobs.fade.groups import for_each_group
from jobs.fade.outlook import Outlook
from jobs.fade.realised import realised_accuracy
from jobs.fade.task import ForecastTask
from jobs.lake.nights import is_backfill, run_before
from jobs.models.findings import replace_findings
from jobs.models.registry import Registry
from schemas.tables import forecasts
from schemas.tables.forecasts import CELL_STATUS_HISTORY, FORECAST_CHECKS, HISTORIES


def run(step: StepContext) -> None:
    lake, life = step.writer, step.settings.life
    registry, fleet = Registry.of(lake, step.settings), Fleet.on(step.run_date, lake, life)
    backfill = is_backfill(lake, step.run_date)
    version = lake.run["model_version"] if backfill else registry.current
    outlook = Outlook(step.run_id, step.run_date, life, registry.load(version) if version else None, version)
    tables = HISTORIES if backfill else forecasts.TABLES
    stagings = [lake.staging(table) for table in tables]
    task = ForecastTask(fleet, outlook, _run_before(step, registry), lake.reader(FORECAST_CHECKS), stagings)
    staged = for_each_group(step, fleet, task)
    for table in tables:
        files = [file for name, file in staged if name == table.name]
        if table in HISTORIES:
            lake.delete(table, "run_id", [step.run_id])
        lake.commit(table, add=files, remove=[] if table in HISTORIES else lake.data_files(table))
    if not backfill:
        _score_past_forecasts(step)
    lake.run.update(model_version=version, backfill=backfill, forecast_at=datetime.now(UTC))
    step.say(_summary(step) + ("; a backfill, so only the histories change" if backfill else ""))


def _run_before(step: StepContext, registry: Registry) -> RunBefore | None:
    if (run := run_before(step.writer, step.run_id, step.run_date)) is None:
        return None
    version = run["model_version"]
    outlook = Outlook(run["run_id"], run["run_date"], step.settings.life, registry.load_if_sound(version), version)
    return RunBefore(outlook, step.writer.reader(CELL_STATUS_HISTORY).narrowed("run_id", [run["run_id"]]))


def _score_past_forecasts(step: StepContext) -> None:
    realised, drift = realised_accuracy(step.writer.read(FORECAST_CHECKS))
    Registry.of(step.writer, step.settings).replace_realised(step.writer, realised)
    replace_findings(step.writer, {"model_drift": drift})
    if drift:
        step.say(drift)


def _summary(step: StepContext) -> str:
    statuses = step.writer.reader(CELL_STATUS_HISTORY).read_matching("run_id", [step.run_id], ["status"])
    counts = Counter(statuses["status"].to_pylist())
    return ", ".join(f"{count:,} {status}" for status, count in counts.most_common()) or "there are no cells yet"
