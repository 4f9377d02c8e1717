"""The training step that every model takes: reuse, or else train across the cluster, test, and record."""

import json
import math
from dataclasses import replace
from typing import Any, Protocol

from fadecast.infra.launch.stored_folder import StoredFolder
from fadecast.jobs.context import StepContext
from fadecast.jobs.models.findings import replace_findings
from fadecast.jobs.models.registry import Registry
from fadecast.lstm.training.job import TrainingJob, TrainingResult
from fadecast.lstm.training.model_selection import Promotion
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.models import FADE

UNPLANNED_WORKERS = 2
ACTIONS = {
    "model_damaged": "Nothing, unless it recurs: then check the disk that holds the models.",
    "model_not_promoted": "See `fadecast models show`, and `fadecast models promote` to overrule it.",
}


class Training(Protocol):
    """What a model supplies: its data and loss in a job, and its scores."""

    @property
    def fingerprint(self) -> str:
        """Of the data, settings and code."""

    def job(self, current: Any) -> TrainingJob | None:
        """None if there is too little data to train a network."""

    def compete(self, trained: TrainingResult | None, current: Any) -> tuple[Promotion, Row] | None:
        """The backtest, and the model's own columns of `models`. None if there is nothing to make a model of."""


def train_model(context: StepContext, registry: Registry, training: Training, backfill: bool = False) -> Row | None:
    """Returns the row of the model that the run should forecast with, if there is one."""
    lake = context.transaction
    # A backfill has no rival, for the current model has seen its future.
    current = None if backfill else registry.load_if_usable(registry.current)
    if (version := _reusable_version(registry, training.fingerprint, backfill)) is not None:
        context.log(f"data, settings and code are unchanged, so model {version} is reused")
        return registry.row(version)
    job = training.job(current)
    trained = _train_on_spark(context, registry, job) if job else None
    if (outcome := training.compete(trained, current)) is None:
        return None
    promotion, columns = outcome
    # A pinned model that cannot be loaded gives way, or there would be no forecast.
    is_overruled = promotion.is_promoted and current is not None and registry.pinned is not None
    is_promoted = promotion.is_promoted and not backfill and not is_overruled
    reason = promotion.reason
    if backfill:
        reason = "A backfill's model serves only that run."
    elif is_overruled:
        reason = f"Model {registry.pinned} is pinned until `fadecast models unpin`. Otherwise: {reason}"
    row = columns | (_training_columns(trained) if trained else {})
    row |= {
        "model_version": registry.next_version,
        "run_id": context.run_id,
        "run_date": context.run_date,
        "method": promotion.model.method,
        "is_current": is_promoted,
        "promoted": is_promoted,
        "backfill": backfill,
        "reason": reason,
        "is_pinned": False,
        "fingerprint": training.fingerprint,
    }
    registry.add(lake, promotion.model, row, promotion.scores)
    _report(context, registry, row, is_damaged=not backfill and registry.is_damaged(registry.current))
    # Saved first, so that a kill at any moment leaves either the checkpoints or the model.
    lake.commit()
    registry.checkpoints.remove()
    return row if is_promoted or backfill else registry.row(registry.require_current())


def with_folders(job: TrainingJob, registry: Registry, key: str, events: StoredFolder) -> TrainingJob:
    """The same `key` gives the same checkpoints under any launcher, so each can resume another's work."""
    return replace(job, checkpoints=StoredFolder(registry.checkpoints / key), events=events)


def _reusable_version(registry: Registry, fingerprint: str, backfill: bool) -> int | None:
    """The model to forecast with, if training again would only repeat earlier work."""
    peers = [row for row in registry.rows if row["backfill"] == backfill]
    same = [row["model_version"] for row in (peers if backfill else peers[-1:]) if row["fingerprint"] == fingerprint]
    version = (same[-1] if backfill else registry.current) if same else None
    return version if registry.load_if_usable(version) else None


def _train_on_spark(context: StepContext, registry: Registry, job: TrainingJob) -> TrainingResult:
    from fadecast.infra.launch.barrier import train_on_spark

    settings = job.settings
    workers = settings.workers or min(UNPLANNED_WORKERS, context.spark.sparkContext.defaultParallelism)
    workers = min(workers, len(job.problem.folds))
    context.log(f"Training the {registry.name} model for {settings.steps:,} steps on {workers} worker(s).")
    return train_on_spark(
        context.spark,
        job,
        workers=workers,
        scratch=registry.checkpoints,
        timeout_seconds=settings.timeout_seconds,
        transport=settings.transport,
        log=context.log,
    )


def _training_columns(trained: TrainingResult) -> Row:
    # A diverged run has losses that JSON cannot hold.
    curve = [
        [point.step, *(loss if math.isfinite(loss) else None for loss in (point.training_loss, point.held_out_loss))]
        for point in trained.curve
    ]
    return {
        "workers": len(trained.workers),
        "resumed_from_step": trained.resumed_from_step,
        "loss_curve": json.dumps(curve),
    }


def _report(context: StepContext, registry: Registry, row: Row, is_damaged: bool) -> None:
    prefix, title = ("", "Model") if registry.name == FADE else (f"{registry.name}_", f"{registry.name.title()} model")
    outcome = f"{title} {row['model_version']} is {'' if row['is_current'] else 'not '}promoted. {row['reason']}"
    context.log(outcome)
    if row["backfill"]:
        return
    details = {
        "model_not_promoted": None if row["is_current"] else outcome,
        "model_damaged": f"The folder of model {registry.current} is damaged, so it was set aside."
        if is_damaged
        else None,
    }
    actions = {prefix + code: action for code, action in ACTIONS.items()}
    replace_findings(context.transaction, {prefix + code: detail for code, detail in details.items()}, actions)
