"""Fits the circuits, trains the LSTM that corrects them across the cluster, and records how it tested."""

import json
import math
from dataclasses import replace
from functools import partial
from typing import Any

from fadecast.infra.launch.folder import StoredFolder
from fadecast.jobs.context import StepContext
from fadecast.jobs.lake.nights import is_backfill
from fadecast.jobs.lake.snapshot import Row
from fadecast.jobs.models.findings import replace_findings
from fadecast.jobs.models.fingerprint import fingerprint
from fadecast.jobs.models.registry import Registry
from fadecast.jobs.state.fleet import STATE, Fleet
from fadecast.jobs.state.training import FEWEST_STREAMS, Streams, fit_kinds, kinds_of, train_settings
from fadecast.lstm.state.backtest import judge
from fadecast.lstm.state.model import Model
from fadecast.lstm.state.problem import POOL_STEPS, StateProblem, network_of
from fadecast.lstm.training.job import Trained, TrainingJob
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.tables.sources import STEPS

UNPLANNED_WORKERS = 2
KINDS_PER_TASK, STREAMS_PER_TASK = 3, 24
ACTIONS = {"state_model_not_promoted": "See `fadecast models show`, and `fadecast models promote` to overrule it."}


def run(context: StepContext) -> None:
    lake, settings = context.writer, context.settings
    if is_backfill(lake, context.run_date):
        context.say("a backfill leaves the state model as it is")
        return
    fleet, registry = Fleet.of(lake), Registry.of(lake, settings, STATE)
    model_settings = settings.state.model_dump(include={"steps", "units"}) | {"seed": settings.train.seed}
    key = fingerprint(
        [fleet.stretches, model_settings], code=["fadecast.lstm.state", "fadecast.lstm.networks", "fadecast.jobs.state"]
    )
    reigning = registry.load_if_sound(registry.current)
    if reigning and registry.rows[-1]["fingerprint"] == key:
        context.counts["model_version"] = registry.require_current()
        context.say(f"logs, settings and code are unchanged, so model {registry.current} is reused")
        return
    kinds = kinds_of(fleet, lake.reader(STEPS))
    if not kinds:
        context.say("no raw log is long enough to learn from")
        return
    fitted = context.workers.flat_map(partial(fit_kinds, fleet.measurements), kinds, "fitting circuits", KINDS_PER_TASK)
    draft = Model(tuple(circuit for circuit, _ in fitted), network_of(settings.state.units))
    training = train_settings(settings, load_changes=sum(changes for _, changes in fitted))
    streams = Streams.of(fleet, draft, turns=math.ceil(training.steps / POOL_STEPS))
    trained = None
    if settings.state.steps != 0 and len(streams.folds) >= FEWEST_STREAMS:
        trained = _train(context, streams, training, StoredFolder(registry.checkpoints / key))
        draft = replace(draft, weights=trained.weights)
    held_out = [name for name, fold in streams.folds.items() if fold >= 0]
    back_test = partial(streams.back_test, draft, reigning)
    judgement = judge(draft, context.workers.flat_map(back_test, held_out, "testing the model", STREAMS_PER_TASK))
    row: dict[str, Any] = _training_columns(trained) | {
        "model_version": registry.next_version,
        "run_id": context.run_id,
        "run_date": context.run_date,
        "method": judgement.model.method,
        "is_current": judgement.promote,
        "promoted": judgement.promote,
        "backfill": False,
        "reason": judgement.reason,
        "cells": len(fleet.cells),
        "settings": json.dumps({"state": model_settings | {"steps": trained.steps if trained else 0}}),
        "fingerprint": key,
    }
    registry.add(lake, judgement.model, row, judgement.scores)
    verb = "is promoted" if judgement.promote else "is not promoted"
    outcome = f"State model {row['model_version']} ({row['method']}) {verb}. {judgement.reason}"
    context.say(outcome)
    context.counts["model_version"] = row["model_version"] if judgement.promote else registry.require_current()
    replace_findings(lake, {"state_model_not_promoted": None if judgement.promote else outcome}, ACTIONS)
    # Saved first, so that a kill at any moment leaves either the checkpoints or the model.
    lake.save()
    registry.checkpoints.remove()


def _train(context: StepContext, streams: Streams, settings: TrainSettings, checkpoints: StoredFolder) -> Trained:
    from fadecast.infra.launch.barrier import train_on_spark

    workers = settings.workers or min(UNPLANNED_WORKERS, context.spark.sparkContext.defaultParallelism)
    workers = min(workers, len(streams.folds))
    context.say(f"{len(streams.draft.circuits)} kind(s) of cell, {settings.steps:,} steps on {workers} worker(s)")
    problem = StateProblem(streams.draft.network, streams.folds, streams, settings.steps)
    return train_on_spark(
        context.spark,
        TrainingJob(problem, settings, checkpoints, events=StoredFolder(context.run_folder / "tensorboard-state")),
        workers=workers,
        scratch=checkpoints.location.parent,
        timeout_seconds=settings.timeout_seconds,
        transport=settings.transport,
        say=context.say,
    )


def _training_columns(trained: Trained | None) -> Row:
    if trained is None:
        return {}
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
