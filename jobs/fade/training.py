"""What a night trains on, and whether it needs to train at all."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from typing import Any

from fadecast.infra.launch.folder import StoredFolder
from fadecast.infra.storage import Location
from fadecast.jobs.context import StepContext
from fadecast.jobs.fade.fleet import Fleet
from fadecast.jobs.fade.groups import for_each_group
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.lake.nights import is_backfill
from fadecast.jobs.models.fingerprint import fingerprint
from fadecast.jobs.models.registry import Registry
from fadecast.lstm.fade.fit import tuning_problem
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.model import FadeModel, Model
from fadecast.lstm.fade.tuning import PATIENCE_STEPS, TuningProblem
from fadecast.lstm.training.job import TrainingJob, WarmStart
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.train import SHARING

# A change to any of these may change the model.
CODE = ("fadecast.lstm.fade", "fadecast.lstm.networks", "fadecast.lstm.training", "fadecast.jobs.fade")


@dataclass(frozen=True)
class CellsInLake:
    """Works on a fleet's cells in Spark tasks or, with no context, in this process."""

    fleet: Fleet
    context: StepContext | None

    def map(self, work: Callable[[CellHistory], Any], cell_ids: Sequence[str] | None, with_curves: bool) -> list[Any]:
        load = self.loader(with_curves)
        chosen = self.fleet.cell_ids() if cell_ids is None else cell_ids
        return for_each_group(self.context, lambda group: [work(history) for history in load(group)], chosen)

    def loader(self, with_curves: bool) -> Callable[[Sequence[str]], Sequence[CellHistory]]:
        return partial(self.fleet.histories, with_curves=with_curves)


@dataclass(frozen=True)
class Training:
    settings: Settings
    fleet: Fleet
    registry: Registry
    backfill: bool

    @classmethod
    def on(cls, day: date, lake: Snapshot, settings: Settings) -> "Training":
        return cls(settings, Fleet.on(day, lake, settings.life), Registry.of(lake, settings), is_backfill(lake, day))

    @cached_property
    def model_settings(self) -> str:
        train = self.settings.train.model_dump(mode="json", exclude=set(SHARING))
        return json.dumps({"model": self.settings.model.model_dump(mode="json"), "train": train})

    @cached_property
    def fingerprint(self) -> str:
        cells = self.fleet.cells.drop_columns(["state", "target_life"]).sort_by("cell_id").to_pylist()
        seen = (self.fleet.cycles_past_cutoff(), self.fleet.cutoff.last_undated_cycles)
        life = (self.settings.life.eol_threshold, self.settings.life.eol_reference)
        return fingerprint([cells, seen, life, self.model_settings], CODE)

    @cached_property
    def reigning(self) -> FadeModel | None:
        """A backfill has none, for the current model has seen its future."""
        return None if self.backfill else self.registry.load_if_sound(self.registry.current)

    def reusable_version(self) -> int | None:
        """The model to forecast with, if training again would only repeat earlier work."""
        peers = [row for row in self.registry.rows if row["backfill"] == self.backfill]
        if self.backfill:
            same = [row["model_version"] for row in peers if row["fingerprint"] == self.fingerprint]
            return same[-1] if same and self.registry.load_if_sound(same[-1]) else None
        unchanged = peers and peers[-1]["fingerprint"] == self.fingerprint
        return self.registry.current if unchanged and self.reigning else None

    def problem(self, cells: CellsInLake) -> TuningProblem:
        """Cells keep their folds from the newest model and the reigning one, so that those are tested fairly."""
        nights = [row["model_version"] for row in self.registry.rows if not row["backfill"] and not self.backfill]
        newest = next(filter(None, map(self.registry.load_if_sound, reversed(nights))), None)
        folds = {cell: fold for model in (newest, self.reigning) if model for cell, fold in model.folds.items()}
        return tuning_problem(cells, self.settings.model, folds)

    def job(self, problem: TuningProblem, events: Location) -> TrainingJob:
        """The same night gives the same checkpoint folder under any launcher, so each can resume another's work."""
        old, warm = self.reigning, None
        if self.settings.train.warm_start and isinstance(old, Model) and old.design and old.tuned:
            warm = WarmStart(old.design.network, old.tuned, old.folds)
        key = fingerprint([self.fingerprint, problem.folds, warm and self.registry.current])
        return TrainingJob(
            problem,
            self.settings.train,
            checkpoints=StoredFolder(self.registry.checkpoints / key),
            events=StoredFolder(events),
            warm_start=warm,
            held_out_patience_steps=PATIENCE_STEPS,
        )


def job_without_spark(day: date, lake: Snapshot, settings: Settings, events: Location) -> TrainingJob:
    """The job that the night of `day` would run, for another launcher. That night resumes from its last checkpoint."""
    training = Training.on(day, lake, settings)
    return training.job(training.problem(CellsInLake(training.fleet, None)), events)
