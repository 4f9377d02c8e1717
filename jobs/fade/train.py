"""Trains a model across the cluster, tests it against the reigning one, and records the outcome."""

from functools import partial

from jobs.context import StepContext
from jobs.fade.groups import for_each_group
from jobs.fade.training import Training, backtest_rows
from jobs.models.findings import replace_findings
from lstm.fade.design import Design
from lstm.fade.model import Model
from lstm.fade.promotion import Judgement, judge
from lstm.training.job import Trained
from schemas.errors import FadecastError

UNPLANNED_WORKERS = 2


def run(step: StepContext) -> None:
    training = Training.on(step.run_date, step.writer, step.settings)
    registry, run_row = training.registry, step.writer.run
    run_row["backfill"] = training.backfill
    if (version := training.reusable_version()) is not None:
        run_row["model_version"] = version
        step.say(f"cells, settings and code are unchanged, so model {version} is reused")
        return
    summaries = for_each_group(step, training.fleet, training.summarise)
    try:
        design = training.design(summaries)
    except FadecastError as too_small:
        run_row["model_version"] = registry.current if training.reigning else None
        _report(step, training, None, str(too_small))
        return
    trained = _train(step, training, design)
    draft = Model(design, trained.weights)
    backtests = for_each_group(step, training.fleet, partial(training.back_test, draft))
    judgement = judge(draft, backtests, step.settings.model)
    row = training.model_row(judgement, trained)
    row.update(run_id=step.run_id, run_date=step.run_date)
    registry.add(step.writer, judgement.model, row, backtest_rows(judgement))
    is_used = row["is_current"] or training.backfill
    run_row.update(workers=row["workers"], model_version=row["model_version"] if is_used else registry.current)
    outcome = "is promoted" if row["is_current"] else "is not promoted"
    _report(step, training, judgement, f"Model {row['model_version']} {outcome}. {row['reason']}")
    # Saved first, so that a kill at any moment leaves either the checkpoints or the model.
    step.writer.save()
    registry.checkpoints.remove()


def _train(step: StepContext, training: Training, design: Design) -> Trained:
    from infra.launch.barrier import train_on_spark

    settings = step.settings.train
    workers = settings.workers or min(UNPLANNED_WORKERS, step.spark.sparkContext.defaultParallelism)
    workers = min(workers, len(design.folds))
    step.say(f"{len(design.folds):,} cells, {design.finished_cells:,} of them finished, on {workers} worker(s)")
    return train_on_spark(
        step.spark,
        training.job(design, events=step.run_folder / "tensorboard"),
        workers=workers,
        scratch=training.registry.checkpoints,
        timeout_seconds=settings.timeout_seconds,
        say=step.say,
    )


def _report(step: StepContext, training: Training, judgement: Judgement | None, outcome: str) -> None:
    step.say(outcome)
    if training.backfill:
        return
    current = training.registry.current
    damage = f"The folder of model {current} is damaged, so it was set aside." if current else None
    findings = {
        "model_not_trained": None if judgement else outcome,
        "model_not_promoted": outcome if judgement and not judgement.promote else None,
        "model_is_baseline": outcome if judgement and judgement.verdict == "baseline" else None,
        "model_damaged": None if training.reigning else damage,
    }
    replace_findings(step.writer, findings)
