"""The train_state step: what the state model supplies to the training step that all models share."""

import json
import math
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial

from fadecast.infra.launch.stored_folder import StoredFolder
from fadecast.infra.storage import Location
from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.lake.nights import is_backfill
from fadecast.jobs.models.fingerprint import fingerprint
from fadecast.jobs.models.registry import Registry
from fadecast.jobs.models.training_step import train_model, with_folders
from fadecast.jobs.state.fleet import STATE, Fleet
from fadecast.jobs.state.training import FEWEST_STREAMS, Streams, fit_kinds, kinds_of, train_settings
from fadecast.jobs.workers import Workers
from fadecast.lstm.state.backtest import judge
from fadecast.lstm.state.model import Model
from fadecast.lstm.state.problem import POOL_STEPS, StateProblem, network_of
from fadecast.lstm.training.job import TrainingJob, TrainingResult
from fadecast.lstm.training.model_selection import Promotion
from fadecast.schemas.contract import Row
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.tables.sources import STEPS

CODE = ("fadecast.lstm.state", "fadecast.lstm.networks", "fadecast.jobs.state")
KINDS_PER_TASK, STREAMS_PER_TASK = 3, 24


def run(context: StepContext) -> None:
    lake = context.transaction
    if is_backfill(lake, context.run_date):
        context.log("a backfill leaves the state model as it is")
        return
    training = StateTraining(lake, context.settings, context.workers, context.run_folder / "tensorboard-state")
    if row := train_model(context, training.registry, training):
        context.counts["model_version"] = row["model_version"]
    else:
        context.log("no raw log is long enough to learn from")


def job_without_spark(day: date, lake: Snapshot, settings: Settings, events: Location) -> TrainingJob | None:
    """Return the training job that the night of `day` would run, for a launcher other than Spark.

    That night resumes from the job's last checkpoint. The circuits are fitted in this process. The result is None if
    the night would train no network.
    """
    if not settings.state.enabled or settings.state.steps == 0 or is_backfill(lake, day):
        return None
    return StateTraining(lake, settings, Workers(), events).job(current=None)


@dataclass(frozen=True)
class StateTraining:
    lake: Snapshot
    settings: Settings
    workers: Workers
    """Runs the circuit fits and the backtests."""
    events: Location
    """The folder for TensorBoard's event file."""

    @cached_property
    def registry(self) -> Registry:
        """The stored state models."""
        return Registry.of(self.lake, self.settings, STATE)

    @cached_property
    def fleet(self) -> Fleet:
        """The cells that have raw logs."""
        return Fleet.of(self.lake)

    @cached_property
    def model_settings(self) -> Row:
        return self.settings.state.model_dump(include={"steps", "units"}) | {"seed": self.settings.train.seed}

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint([self.fleet.stretches, self.model_settings], CODE)

    def job(self, current: Model | None) -> TrainingJob | None:
        if self._fitted is None:
            return None
        streams, settings = self._fitted
        if self.settings.state.steps == 0 or len(streams.folds) < FEWEST_STREAMS:
            return None
        job = TrainingJob(StateProblem(streams.draft.network, streams.folds, streams, settings.steps), settings)
        return with_folders(job, self.registry, self.fingerprint, StoredFolder(self.events))

    def compete(self, trained: TrainingResult | None, current: Model | None) -> tuple[Promotion, Row] | None:
        if self._fitted is None:
            return None
        streams, _ = self._fitted
        draft = replace(streams.draft, weights=trained.weights) if trained else streams.draft
        held_out = [name for name, fold in streams.folds.items() if fold >= 0]
        back_test = partial(streams.back_test, draft, current)
        backtests = self.workers.flat_map(back_test, held_out, "testing the model", STREAMS_PER_TASK)
        settings = json.dumps({"state": self.model_settings | {"steps": trained.steps if trained else 0}})
        return judge(draft, backtests), {"cells": len(self.fleet.cells), "settings": settings}

    @cached_property
    def _fitted(self) -> tuple[Streams, TrainSettings] | None:
        """The logs with their circuits, and the training that suits them. None if no log is long enough."""
        fleet = self.fleet
        if not (kinds := kinds_of(fleet, self.lake.reader(STEPS))):
            return None
        fit = partial(fit_kinds, fleet.measurements)
        fitted = self.workers.flat_map(fit, kinds, "fitting circuits", KINDS_PER_TASK)
        draft = Model(tuple(circuit for circuit, _ in fitted), network_of(self.settings.state.units))
        settings = train_settings(self.settings, load_changes=sum(changes for _, changes in fitted))
        return Streams.of(fleet, draft, turns=math.ceil(settings.steps / POOL_STEPS)), settings
