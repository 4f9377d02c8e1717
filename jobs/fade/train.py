"""The train step: supplies the fade model's data, training job and backtest to the training code of all models."""

import json
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, partial

from fadecast.infra.launch.stored_folder import StoredFolder
from fadecast.infra.storage import Location
from fadecast.jobs.context import StepContext
from fadecast.jobs.fade.fleet import Fleet
from fadecast.jobs.fade.groups import map_cell_groups
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.lake.nights import is_backfill
from fadecast.jobs.models.fingerprint import fingerprint
from fadecast.jobs.models.model_rows import ModelSummary
from fadecast.jobs.models.model_warnings import replace_warnings
from fadecast.jobs.models.registry import Registry
from fadecast.jobs.models.training_step import train_model, with_output_folders
from fadecast.lstm.fade.fit import CellSource, evaluate_candidates, tuning_job, tuning_problem
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.promotion import ALL_CELLS
from fadecast.lstm.fade.tuning import TuningProblem
from fadecast.lstm.training.job import TrainingJob, TrainingResult
from fadecast.lstm.training.model_selection import Promotion
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.train import DISTRIBUTION_SETTINGS

# A change to any of these may change the model.
FINGERPRINTED_PACKAGES = (
    "fadecast.lstm.fade",
    "fadecast.lstm.networks",
    "fadecast.lstm.training",
    "fadecast.jobs.fade",
)
# Format 1 lakes may hold these findings, which no longer arise.
OUTDATED_FINDINGS = ("model_not_trained", "model_is_baseline")


def run(context: StepContext) -> None:
    """Train a fade model, or reuse an unchanged one, and record in the run which model it is to forecast with."""
    lake = context.transaction
    training = FadeTraining(context.run_date, lake, context.settings, context.run_folder / "tensorboard", context)
    lake.run["backfill"] = training.backfill
    if not training.fleet.cells.num_rows:
        context.log("there are no cells yet")
        return
    replace_warnings(lake, dict.fromkeys(OUTDATED_FINDINGS), {})
    if row := train_model(context, training.registry, training, training.backfill):
        lake.run["model_version"] = row["model_version"]


@dataclass(frozen=True)
class FadeTraining:
    """The fade model's data, training job and backtest for one night, in the form that `train_model` takes."""

    day: date
    lake: Snapshot
    settings: Settings
    events: Location
    """The folder for TensorBoard's event files."""
    context: StepContext | None = field(default=None, repr=False)
    """With none, all work on the cells is done in this process."""

    @cached_property
    def fleet(self) -> Fleet:
        """The fleet as it was known on `day`, without any later cycles."""
        return Fleet.on(self.day, self.lake, self.settings.life)

    @cached_property
    def registry(self) -> Registry:
        """The registry of fade models."""
        return Registry.of(self.lake, self.settings)

    @cached_property
    def backfill(self) -> bool:
        """Whether `day` is earlier than the newest forecast."""
        return is_backfill(self.lake, self.day)

    @cached_property
    def model_settings(self) -> str:
        """The [model] and [train] settings that can change the model, as JSON."""
        train = self.settings.train.model_dump(mode="json", exclude=set(DISTRIBUTION_SETTINGS))
        return json.dumps({"model": self.settings.model.model_dump(mode="json"), "train": train})

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the cells, settings and code. While it stays the same, training would only repeat itself."""
        cells = self.fleet.cells.drop_columns(["state", "target_life"]).sort_by("cell_id").to_pylist()
        visible_data = (self.fleet.cycles_past_cutoff(), self.fleet.cutoff.last_undated_cycles)
        life = (self.settings.life.eol_threshold, self.settings.life.eol_reference)
        return fingerprint([cells, visible_data, life, self.model_settings], FINGERPRINTED_PACKAGES)

    @cached_property
    def cells(self) -> CellSource:
        """The source from which training loads the cells' histories."""
        return CellSource(self.fleet.cell_ids(), self.fleet.histories, partial(map_cell_groups, self.context))

    @cached_property
    def problem(self) -> TuningProblem:
        """The problem of fine-tuning the pretrained model on this fleet.

        Each cell stays in the cross-validation fold that the newest model or the current one gave it. The backtest can
        then test those models on cells that they were not trained on.
        """
        registry = self.registry
        folds: dict[str, int] = {}
        if not self.backfill:
            versions = [row["model_version"] for row in registry.rows if not row["backfill"]]
            for version in [*versions[-1:], registry.current]:
                if model := registry.load_if_usable(version):
                    folds |= model.spec.folds
        return tuning_problem(self.cells, self.settings.model, folds)

    def job(self, current: FadeModel | None) -> TrainingJob | None:
        """Return the training job with its folders for checkpoints and events, or None if there are too few cells."""
        job = tuning_job(self.problem, self.settings.train, current)
        warm_start_version = self.settings.train.warm_start and self.registry.current
        key = fingerprint([self.fingerprint, self.problem.folds, warm_start_version])
        return with_output_folders(job, self.registry, key, StoredFolder(self.events)) if job else None

    def evaluate_candidates(
        self, trained: TrainingResult | None, current: FadeModel | None
    ) -> tuple[Promotion, ModelSummary]:
        """Run the backtest, and return the decision on promotion with the best model's columns of `models`."""
        promotion = evaluate_candidates(self.cells, self.problem, trained, current)
        spec = self.problem.spec
        method = promotion.model.method
        scores = [score for score in promotion.scores if score["method"] == method and score["cohort"] == ALL_CELLS]
        soh_errors = [score["error"] for score in scores if score["measure"] == "soh"]
        counts = {"cells": len(spec.folds), "finished_cells": spec.ended_cells}
        if self.context:
            self.context.counts.update(counts)
            self.context.transaction.run["workers"] = len(trained.workers) if trained else None
        return promotion, {
            "cells": counts["cells"],
            "finished_cells": counts["finished_cells"],
            "soh_error_points": sum(soh_errors) / len(soh_errors) if soh_errors else None,
            "life_error_pct": next((score["error"] for score in scores if score["measure"] == "rul"), None),
            "settings": self.model_settings,
        }


def job_without_spark(day: date, lake: Snapshot, settings: Settings, events: Location) -> TrainingJob | None:
    """Return the training job that the night of `day` would run, for a launcher other than Spark.

    That night resumes from the job's last checkpoint. The result is None if there are too few cells to train on.
    """
    training = FadeTraining(day, lake, settings, events)
    current = None if training.backfill else training.registry.load_if_usable(training.registry.current)
    return training.job(current)
