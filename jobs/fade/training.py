"""What a night trains on, and whether it needs to train at all."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from functools import cached_property, partial

from infra.launch.folder import StoredFolder
from infra.storage import Location
from jobs.fade.fleet import Fleet
from jobs.lake import Snapshot
from jobs.lake.nights import is_backfill
from jobs.lake.snapshot import Row
from jobs.models.fingerprint import fingerprint
from jobs.models.registry import Registry
from lstm.fade.backtest import CellBacktest, back_test
from lstm.fade.design import Design, design_model
from lstm.fade.inputs import network_of
from lstm.fade.model import Model
from lstm.fade.problem import FadeProblem
from lstm.fade.promotion import Judgement
from lstm.fade.scores import ALL_CELLS
from lstm.fade.summary import CellSummary, summarise
from lstm.training.checkpoints import SHARING
from lstm.training.job import Trained, TrainingJob, WarmStart
from schemas.settings import Settings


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
        cells = self.fleet.cells.read().drop_columns("state").sort_by("cell_id").to_pylist()
        seen = (self.fleet.cycles_past_cutoff(), self.fleet.cutoff.last_undated_cycles)
        life = (self.settings.life.eol_threshold, self.settings.life.eol_reference)
        data = json.dumps([cells, seen, life, self.model_settings], sort_keys=True, default=str)
        return fingerprint([data], code=["lstm", "jobs.fade"])

    @cached_property
    def reigning(self) -> Model | None:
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

    def summarise(self, cell_ids: Sequence[str]) -> list[CellSummary]:
        model = self.settings.model
        histories = self.fleet.histories(cell_ids, with_curves=model.network == "pyramid")
        return [summarise(history, model.origin_cycles) for history in histories]

    def design(self, summaries: Iterable[CellSummary]) -> Design:
        nights = [row["model_version"] for row in self.registry.rows if not row["backfill"] and not self.backfill]
        newest = next(filter(None, map(self.registry.load_if_sound, reversed(nights))), None)
        folds = {cell: fold for model in (newest, self.reigning) if model for cell, fold in model.design.folds.items()}
        return design_model(summaries, self.settings.model, folds)

    def job(self, design: Design, events: Location) -> TrainingJob:
        """The same night gives the same checkpoint folder under any launcher, so each can resume another's work."""
        old = self.reigning if self.settings.train.warm_start else None
        warm = WarmStart(network_of(old.design), old.weights, old.design.folds) if old and old.weights else None
        key = fingerprint([self.fingerprint, design.folds, warm and self.registry.current])
        return TrainingJob(
            FadeProblem(design, partial(self.fleet.histories, with_curves=design.curves is not None)),
            self.settings.train,
            checkpoints=StoredFolder(self.registry.checkpoints / key),
            events=StoredFolder(events),
            warm_start=warm,
        )

    def back_test(self, draft: Model, cell_ids: Sequence[str]) -> list[CellBacktest | None]:
        with_curves = any(model.reads_curves for model in (draft, self.reigning) if model)
        return [back_test(history, draft, self.reigning) for history in self.fleet.histories(cell_ids, with_curves)]

    def model_row(self, judgement: Judgement, trained: Trained) -> Row:
        model, promoted = judgement.model, judgement.promote and not self.backfill
        errors = [s for s in judgement.scores if s.method == model.method and s.cohort == ALL_CELLS]
        soh_errors = [score.error for score in errors if score.measure == "soh"]
        curve = [[point.step, point.training_loss, point.held_out_loss] for point in trained.curve]
        return {
            "model_version": self.registry.next_version,
            "method": model.method,
            "is_current": promoted,
            "promoted": promoted,
            "backfill": self.backfill,
            "reason": "A backfill's model serves only that run." if self.backfill else judgement.reason,
            "cells": len(model.design.folds),
            "finished_cells": model.design.finished_cells,
            "soh_error_points": sum(soh_errors) / len(soh_errors) if soh_errors else None,
            "life_error_pct": next((score.error for score in errors if score.measure == "rul"), None),
            "workers": len(trained.workers),
            "resumed_from_step": trained.resumed_from_step,
            # A diverged run has losses that JSON cannot hold.
            "loss_curve": json.dumps(json.loads(json.dumps(curve), parse_constant=lambda _: None)),
            "settings": self.model_settings,
            "fingerprint": self.fingerprint,
        }


def job_without_spark(day: date, lake: Snapshot, settings: Settings, events: Location) -> TrainingJob:
    """The job that the night of `day` would run, for another launcher. That night resumes from its last checkpoint."""
    training = Training.on(day, lake, settings)
    summaries = (summary for group in training.fleet.groups(1) for summary in training.summarise(group))
    return training.job(training.design(summaries), events)


def backtest_rows(judgement: Judgement) -> list[Row]:
    return [asdict(score) for score in judgement.scores]
