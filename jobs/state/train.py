"""The `train_state` step: the state model's part in the training step that all models share."""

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
from fadecast.jobs.models.model_rows import ModelSummary
from fadecast.jobs.models.registry import Registry
from fadecast.jobs.models.training_step import train_model, with_output_folders
from fadecast.jobs.state.fleet import STATE, LoggedFleet
from fadecast.jobs.state.kinds import fit_kinds, sample_kinds
from fadecast.jobs.state.streams import MIN_STREAMS_FOR_NETWORK, Streams
from fadecast.jobs.workers import Workers
from fadecast.lstm.state.backtest import decide_promotion
from fadecast.lstm.state.model import StateModel
from fadecast.lstm.state.problem import POOL_STEPS, StateProblem, make_network
from fadecast.lstm.training.job import TrainingJob, TrainingResult
from fadecast.lstm.training.model_selection import Promotion
from fadecast.schemas.contract import Row
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.state import STATE_BATCH
from fadecast.schemas.settings.train import DISTRIBUTION_SETTINGS, TrainSettings
from fadecast.schemas.tables.sources import STEPS

# A change to the code of these packages makes the next night train again.
FINGERPRINTED_PACKAGES = ("fadecast.lstm.state", "fadecast.lstm.networks", "fadecast.jobs.state")
KINDS_PER_TASK = 3
STREAMS_PER_TASK = 24
# Steady cycling is learnt in few steps. Drive profiles get one step more for every so many changes of load.
MIN_STEPS = 1000
MAX_STEPS = 6000
LOAD_CHANGES_PER_STEP = 20
# Chosen by trial.
LEARNING_RATE = 0.015
WEIGHT_DECAY = 0.1


def run(context: StepContext) -> None:
    """Train, backtest and store a state model, unless the night is a backfill or nothing has changed."""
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

    That night resumes from the job's last checkpoint. The circuits are fitted in this process. `events` is the folder
    for TensorBoard's event file. The result is None if the night would train no network.
    """
    if not settings.state.enabled or settings.state.steps == 0 or is_backfill(lake, day):
        return None
    return StateTraining(lake, settings, Workers(), events).job(current=None)


def train_settings(settings: Settings, load_changes: int) -> TrainSettings:
    """Return the trainer's settings for the state model.

    Unless `state.steps` is set, the number of steps grows with `load_changes`, the count of abrupt changes of current
    in the logs. Of the section [train], only the seed and the way in which workers share the work apply: the
    optimiser's settings there are the fade model's.
    """
    default_steps = min(MIN_STEPS + load_changes // LOAD_CHANGES_PER_STEP, MAX_STEPS)
    steps = settings.state.steps or round(default_steps, -2)
    shared = settings.train.model_dump(include=DISTRIBUTION_SETTINGS | {"seed"})
    shared["sync_steps"] = settings.state.sync_steps
    return TrainSettings(
        steps=steps, batch=STATE_BATCH, learning_rate=LEARNING_RATE, weight_decay=WEIGHT_DECAY, **shared
    )


@dataclass(frozen=True)
class StateTraining:
    """One night's training of the state model, in the form that `train_model` asks for."""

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
    def fleet(self) -> LoggedFleet:
        """The cells that have raw logs, without those that validation is holding back."""
        return LoggedFleet.from_lake(self.lake)

    @cached_property
    def model_settings(self) -> Row:
        """The settings that change what model is trained, by name."""
        return self.settings.state.model_dump(include={"steps", "units"}) | {"seed": self.settings.train.seed}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the logs, settings and code. While it stays the same, the stored model is reused."""
        return fingerprint([self.fleet.stretches, self.model_settings], FINGERPRINTED_PACKAGES)

    def job(self, current: StateModel | None) -> TrainingJob | None:
        """Return the job that trains the network from scratch, or None if there is none to train.

        No network is trained if `state.steps` is 0, or if the logs are too few or too short to hold some out.
        """
        if self._streams_and_settings is None:
            return None
        streams, settings = self._streams_and_settings
        if self.settings.state.steps == 0 or len(streams.folds) < MIN_STREAMS_FOR_NETWORK:
            return None
        problem = StateProblem(streams.circuit_model.network, streams.folds, streams.read_turn, settings.steps)
        return with_output_folders(
            TrainingJob(problem, settings), self.registry, self.fingerprint, StoredFolder(self.events)
        )

    def evaluate_candidates(
        self, trained: TrainingResult | None, current: StateModel | None
    ) -> tuple[Promotion, ModelSummary] | None:
        """Backtest the new model against the current one, and return the outcome and its columns of `models`.

        The result is None if no log is long enough to make a model of.
        """
        if self._streams_and_settings is None:
            return None
        streams, _ = self._streams_and_settings
        candidate = replace(streams.circuit_model, weights=trained.weights if trained else {})
        held_out = [name for name, fold in streams.folds.items() if fold >= 0]
        task = partial(streams.backtest, candidate, current)
        backtests = self.workers.flat_map(task, held_out, "testing the model", STREAMS_PER_TASK)
        settings = json.dumps({"state": self.model_settings | {"steps": trained.steps if trained else 0}})
        return decide_promotion(candidate, backtests), {"cells": len(self.fleet.cells), "settings": settings}

    @cached_property
    def _streams_and_settings(self) -> tuple[Streams, TrainSettings] | None:
        """The training data and the trainer's settings, or None if no log is long enough to train on.

        The first use fits an equivalent circuit to each kind of cell, and partitions the logs into lists for the
        workers to read.
        """
        samples = sample_kinds(self.fleet, self.lake.reader(STEPS))
        if not samples:
            return None
        task = partial(fit_kinds, self.fleet.measurements)
        fitted = self.workers.flat_map(task, samples, "fitting circuits", KINDS_PER_TASK)
        circuit_model = StateModel(tuple(kind.circuit for kind in fitted), make_network(self.settings.state.units))
        settings = train_settings(self.settings, load_changes=sum(kind.load_changes for kind in fitted))
        return Streams.deal(self.fleet, circuit_model, turns=math.ceil(settings.steps / POOL_STEPS)), settings
