"""The train_state step: what the state model supplies to the training step that all models share."""

import json
import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

from fadecast.infra.launch.stored_folder import StoredFolder
from fadecast.jobs.context import StepContext
from fadecast.jobs.lake.nights import is_backfill
from fadecast.jobs.models.fingerprint import fingerprint
from fadecast.jobs.models.registry import Registry
from fadecast.jobs.models.step import train_model, with_folders
from fadecast.jobs.state.fleet import STATE, Fleet
from fadecast.jobs.state.training import FEWEST_STREAMS, Streams, fit_kinds, kinds_of, train_settings
from fadecast.lstm.state.backtest import judge
from fadecast.lstm.state.model import Model
from fadecast.lstm.state.problem import POOL_STEPS, StateProblem, network_of
from fadecast.lstm.training.job import TrainingJob, TrainingResult
from fadecast.lstm.training.model_selection import Promotion
from fadecast.schemas.contract import Row
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.tables.sources import STEPS

CODE = ("fadecast.lstm.state", "fadecast.lstm.networks", "fadecast.jobs.state")
KINDS_PER_TASK, STREAMS_PER_TASK = 3, 24


def run(context: StepContext) -> None:
    lake = context.writer
    if is_backfill(lake, context.run_date):
        context.say("a backfill leaves the state model as it is")
        return
    registry = Registry.of(lake, context.settings, STATE)
    if row := train_model(context, registry, StateTraining(context, registry, Fleet.of(lake))):
        context.counts["model_version"] = row["model_version"]
    else:
        context.say("no raw log is long enough to learn from")


@dataclass(frozen=True)
class StateTraining:
    context: StepContext
    registry: Registry
    fleet: Fleet

    @cached_property
    def model_settings(self) -> Row:
        settings = self.context.settings
        return settings.state.model_dump(include={"steps", "units"}) | {"seed": settings.train.seed}

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint([self.fleet.stretches, self.model_settings], CODE)

    def job(self, current: Model | None) -> TrainingJob | None:
        if self._fitted is None:
            return None
        streams, settings = self._fitted
        if self.context.settings.state.steps == 0 or len(streams.folds) < FEWEST_STREAMS:
            return None
        job = TrainingJob(StateProblem(streams.draft.network, streams.folds, streams, settings.steps), settings)
        events = StoredFolder(self.context.run_folder / "tensorboard-state")
        return with_folders(job, self.registry, self.fingerprint, events)

    def compete(self, trained: TrainingResult | None, current: Model | None) -> tuple[Promotion, Row] | None:
        if self._fitted is None:
            return None
        streams, _ = self._fitted
        draft = replace(streams.draft, weights=trained.weights) if trained else streams.draft
        held_out = [name for name, fold in streams.folds.items() if fold >= 0]
        back_test = partial(streams.back_test, draft, current)
        backtests = self.context.workers.flat_map(back_test, held_out, "testing the model", STREAMS_PER_TASK)
        settings = json.dumps({"state": self.model_settings | {"steps": trained.steps if trained else 0}})
        return judge(draft, backtests), {"cells": len(self.fleet.cells), "settings": settings}

    @cached_property
    def _fitted(self) -> tuple[Streams, TrainSettings] | None:
        """The logs with their circuits, and the training that suits them. None if no log is long enough."""
        context, fleet = self.context, self.fleet
        if not (kinds := kinds_of(fleet, context.writer.reader(STEPS))):
            return None
        fit = partial(fit_kinds, fleet.measurements)
        fitted = context.workers.flat_map(fit, kinds, "fitting circuits", KINDS_PER_TASK)
        draft = Model(tuple(circuit for circuit, _ in fitted), network_of(context.settings.state.units))
        settings = train_settings(context.settings, load_changes=sum(changes for _, changes in fitted))
        return Streams.of(fleet, draft, turns=math.ceil(settings.steps / POOL_STEPS)), settings
