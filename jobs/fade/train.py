"""The train step: tunes the prior across the cluster, runs the backtest, and records which model is published."""

import json
from dataclasses import asdict

from fadecast.jobs.context import StepContext
from fadecast.jobs.fade.training import CellsInLake, Training
from fadecast.jobs.lake.snapshot import Row
from fadecast.jobs.models.findings import replace_findings
from fadecast.lstm.fade.fit import can_tune, compete
from fadecast.lstm.fade.promotion import Promotion
from fadecast.lstm.fade.scores import ALL_CELLS
from fadecast.lstm.fade.tuning import TuningProblem
from fadecast.lstm.training.job import Trained

UNPLANNED_WORKERS = 2
ACTIONS = {
    "model_damaged": "Nothing, unless it recurs: then check the disk that holds the models.",
    "model_not_promoted": "See `fadecast models show`, and `fadecast models promote` to overrule it.",
}
# Format 1 lakes may hold these findings, which no longer arise.
OUTDATED_FINDINGS = ("model_not_trained", "model_is_baseline")


def run(context: StepContext) -> None:
    lake, training = context.writer, Training.on(context.run_date, context.writer, context.settings)
    registry = training.registry
    lake.run["backfill"] = training.backfill
    if not training.fleet.cells.num_rows:
        context.say("there are no cells yet")
        return
    if (version := training.reusable_version()) is not None:
        lake.run["model_version"] = version
        context.say(f"cells, settings and code are unchanged, so model {version} is reused")
        return
    cells = CellsInLake(training.fleet, context)
    problem = training.problem(cells)
    trained = _tune(context, training, problem) if can_tune(problem) else None
    promotion = compete(cells, problem, trained, training.reigning)

    row = _model_row(training, problem, promotion) | (_training_columns(trained) if trained else {})
    row.update(run_id=context.run_id, run_date=context.run_date)
    registry.add(lake, promotion.model, row, map(asdict, promotion.scores))
    is_used = row["is_current"] or training.backfill
    lake.run.update(workers=row.get("workers"), model_version=row["model_version"] if is_used else registry.current)
    context.counts.update(cells=row["cells"], finished_cells=row["finished_cells"])
    _report(context, training, row)
    # Saved first, so that a kill at any moment leaves either the checkpoints or the model.
    lake.save()
    registry.checkpoints.remove()


def _tune(context: StepContext, training: Training, problem: TuningProblem) -> Trained:
    from fadecast.infra.launch.barrier import train_on_spark

    settings, cells = context.settings.train, len(problem.folds)
    workers = min(settings.workers or min(UNPLANNED_WORKERS, context.spark.sparkContext.defaultParallelism), cells)
    context.say(f"Tuning on {cells:,} cells, {problem.design.finished_cells:,} finished, with {workers} worker(s).")
    return train_on_spark(
        context.spark,
        training.job(problem, events=context.run_folder / "tensorboard"),
        workers=workers,
        scratch=training.registry.checkpoints,
        timeout_seconds=settings.timeout_seconds,
        transport=settings.transport,
        say=context.say,
    )


def _model_row(training: Training, problem: TuningProblem, promotion: Promotion) -> Row:
    method, is_promoted = promotion.model.method, promotion.is_promoted and not training.backfill
    scores = [score for score in promotion.scores if score.method == method and score.cohort == ALL_CELLS]
    soh_errors = [score.error for score in scores if score.measure == "soh"]
    return {
        "model_version": training.registry.next_version,
        "method": method,
        "is_current": is_promoted,
        "promoted": is_promoted,
        "backfill": training.backfill,
        "reason": "A backfill's model serves only that run." if training.backfill else promotion.reason,
        "cells": len(problem.folds),
        "finished_cells": problem.design.finished_cells,
        "soh_error_points": sum(soh_errors) / len(soh_errors) if soh_errors else None,
        "life_error_pct": next((score.error for score in scores if score.measure == "rul"), None),
        "settings": training.model_settings,
        "fingerprint": training.fingerprint,
    }


def _training_columns(trained: Trained) -> Row:
    curve = json.dumps([[point.step, point.training_loss, point.held_out_loss] for point in trained.curve])
    # A diverged run has losses that JSON cannot hold.
    valid_curve = json.dumps(json.loads(curve, parse_constant=lambda _: None))
    return {"workers": len(trained.workers), "resumed_from_step": trained.resumed_from_step, "loss_curve": valid_curve}


def _report(context: StepContext, training: Training, row: Row) -> None:
    outcome = f"Model {row['model_version']} is {'' if row['is_current'] else 'not '}promoted. {row['reason']}"
    context.say(outcome)
    if training.backfill:
        return
    current = training.registry.current
    is_damaged = current and not training.reigning
    findings = {
        "model_not_promoted": None if row["is_current"] else outcome,
        "model_damaged": f"The folder of model {current} is damaged, so it was set aside." if is_damaged else None,
    }
    replace_findings(context.writer, dict.fromkeys(OUTDATED_FINDINGS) | findings, ACTIONS)
