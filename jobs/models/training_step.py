"""The training step that every model takes: reuse, or else train across the cluster, test, and record.

A backfill is a run for a past date. Its model is trained on the data up to that date, and never becomes current.
"""

import json
import math
from dataclasses import replace
from typing import Any, Protocol

from fadecast.infra.launch.stored_folder import StoredFolder
from fadecast.jobs.context import StepContext
from fadecast.jobs.models.model_rows import ModelRow, ModelSummary
from fadecast.jobs.models.model_warnings import replace_warnings
from fadecast.jobs.models.registry import Registry
from fadecast.lstm.training.job import TrainingJob, TrainingResult
from fadecast.lstm.training.model_selection import Promotion
from fadecast.schemas.tables.models import FADE

# Where no plan has set `train.workers`.
DEFAULT_WORKERS = 2
ACTIONS = {
    "model_damaged": "Nothing, unless it recurs: then check the disk that holds the models.",
    "model_not_promoted": "See `fadecast models show`, and `fadecast models promote` to overrule it.",
}


class Training(Protocol):
    """What each kind of model supplies to `train_model`."""

    @property
    def fingerprint(self) -> str:
        """A hash of the data, settings and code that the model would be trained from."""

    def job(self, current: Any) -> TrainingJob | None:
        """Return the job that trains a network, given the current model if any, or None if there is too little data."""

    def evaluate_candidates(
        self, trained: TrainingResult | None, current: Any
    ) -> tuple[Promotion, ModelSummary] | None:
        """Backtest the new candidates against the current model, and return the outcome with a summary of the best.

        `trained` is None if no network was trained. The result is None if there is no data to make any model from.
        """


def train_model(
    context: StepContext, registry: Registry, training: Training, backfill: bool = False
) -> ModelRow | None:
    """Train, test and store a new model, unless nothing has changed since the last one was trained.

    Return the row of the model that the run should forecast with, or None if there is no data to make one from.
    """
    # A backfill's model is compared with no other, since the current model has seen data from after its date.
    current = None if backfill else registry.load_if_usable(registry.current)
    if (version := _reusable_version(registry, training.fingerprint, backfill)) is not None:
        context.log(f"data, settings and code are unchanged, so model {version} is reused")
        return registry.row(version)
    job = training.job(current)
    trained = _train_on_spark(context, registry, job) if job else None
    outcome = training.evaluate_candidates(trained, current)
    if outcome is None:
        return None
    promotion, summary = outcome

    # A pinned model that cannot be loaded gives way, or there would be no forecast.
    pinned_version = None if current is None else registry.pinned
    is_promoted, reason = _decide_promotion(promotion, backfill, pinned_version)
    row: ModelRow = {
        **summary,
        "model_version": registry.next_version,
        "model_name": registry.name,
        "run_id": context.run_id,
        "run_date": context.run_date,
        "method": promotion.model.method,
        "is_current": is_promoted,
        "promoted": is_promoted,
        "is_pinned": False,
        "backfill": backfill,
        "reason": reason,
        "fingerprint": training.fingerprint,
        "workers": len(trained.workers) if trained else None,
        "resumed_from_step": trained.resumed_from_step if trained else None,
        "loss_curve": _loss_curve_json(trained) if trained else None,
    }
    registry.add(context.transaction, promotion.model, row, promotion.scores)
    _report_promotion(context, registry, row)
    # Committed first, so that a kill at any moment leaves either the checkpoints or the model.
    context.transaction.commit()
    registry.checkpoints.remove()
    return row if is_promoted or backfill else registry.row(registry.require_current())


def with_output_folders(job: TrainingJob, registry: Registry, key: str, events: StoredFolder) -> TrainingJob:
    """Return the job with a folder for its checkpoints, which `key` names, and the folder for its loss curves.

    The folder depends only on `key`, so training resumes from it whether Spark or another launcher starts the workers.
    """
    return replace(job, checkpoints=StoredFolder(registry.checkpoints / key), events=events)


def _reusable_version(registry: Registry, fingerprint: str, backfill: bool) -> int | None:
    """Return a usable version to forecast with if training again would only repeat earlier work, or else None.

    A backfill reuses any backfill's model with this fingerprint. A night keeps the current model if the last night's
    training had this fingerprint, whether or not that was promoted.
    """
    peers = [row for row in registry.rows if row["backfill"] == backfill]
    version = None
    if backfill:
        version = max((row["model_version"] for row in peers if row["fingerprint"] == fingerprint), default=None)
    elif peers and peers[-1]["fingerprint"] == fingerprint:
        version = registry.current
    return version if registry.load_if_usable(version) else None


def _decide_promotion(promotion: Promotion, backfill: bool, pinned_version: int | None) -> tuple[bool, str]:
    """Return whether the new model becomes current, and a sentence that says why.

    The backtest decides, except that a backfill's model is never promoted and a pinned model is never replaced.
    """
    if backfill:
        return False, "A backfill's model serves only that run."
    if promotion.is_promoted and pinned_version is not None:
        return False, f"Model {pinned_version} is pinned until `fadecast models unpin`. Otherwise: {promotion.reason}"
    return promotion.is_promoted, promotion.reason


def _train_on_spark(context: StepContext, registry: Registry, job: TrainingJob) -> TrainingResult:
    """Run the job on Spark with the planned number of workers, or a small default, and return what it trained."""
    from fadecast.infra.launch.barrier import train_on_spark

    settings = job.settings
    workers = settings.workers or min(DEFAULT_WORKERS, context.spark.sparkContext.defaultParallelism)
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


def _loss_curve_json(trained: TrainingResult) -> str:
    """Return the loss curve as a JSON list of [step, training loss, held-out loss]. A diverged loss is null."""
    points = []
    for point in trained.curve:
        losses = [loss if math.isfinite(loss) else None for loss in (point.training_loss, point.held_out_loss)]
        points.append([point.step, *losses])
    return json.dumps(points)


def _report_promotion(context: StepContext, registry: Registry, row: ModelRow) -> None:
    """Log whether the new model was promoted.

    Unless the run is a backfill, also store a warning if it was not promoted, or if the previous model is damaged.
    """
    is_fade = registry.name == FADE
    title = "Model" if is_fade else f"{registry.name.title()} model"
    verdict = "promoted" if row["is_current"] else "not promoted"
    outcome = f"{title} {row['model_version']} is {verdict}. {row['reason']}"
    context.log(outcome)
    if row["backfill"]:
        return
    damage = f"The folder of model {registry.current} is damaged, so it was set aside."
    code_prefix = "" if is_fade else f"{registry.name}_"
    details = {
        f"{code_prefix}model_not_promoted": None if row["is_current"] else outcome,
        f"{code_prefix}model_damaged": damage if registry.is_damaged(registry.current) else None,
    }
    actions = {code_prefix + code: action for code, action in ACTIONS.items()}
    replace_warnings(context.transaction, details, actions)
