"""The description of a training run, and its result. This module does not import TensorFlow until a job is run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fadecast.lstm.networks.arrays import Weights
from fadecast.lstm.networks.network import Network
from fadecast.lstm.training.problem import Problem
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.workers import Folder, WorkerGroup


class CurvePoint(NamedTuple):
    """One point of the loss curve. Losses are means over the members."""

    step: int
    unix_time_second: float
    training_loss: float
    """The mean over the steps since the previous point."""
    held_out_loss: float
    """The loss on each member's own fold."""
    windows_per_second: list[float]
    """Each worker's throughput while it ran steps, since the previous point."""


class WorkerReport(NamedTuple):
    """How much of a training run one worker did, and at what cost."""

    cells: int
    """The number of cells that it loaded."""
    slots: int
    """The number of windows of each member's batch that it computed."""
    windows_per_second: float
    peak_memory_mb: float
    weights_checksum: int
    """A checksum of its final weights, which should be the same on every worker."""
    waiting_share: float = 0
    """The share of its time in rounds that it spent waiting for windows to be drawn."""


@dataclass(frozen=True)
class TrainingResult:
    """The weights that a training run has learnt, and how the run went."""

    weights: Weights
    curve: list[CurvePoint]
    workers: list[WorkerReport]
    steps: int
    """The steps taken, which are fewer than asked for if training stopped early or diverged."""
    resumed_from_step: int
    """The step of the checkpoint that this attempt started from, or 0."""
    warm_started: bool
    training_seconds: float
    """The duration of this attempt, after loading and compiling."""


@dataclass(frozen=True)
class WarmStart:
    """An earlier model, whose weights a training run may start from."""

    network: Network
    weights: Weights
    folds: Mapping[str, int]
    """The fold of every cell that these weights have ever learnt from."""

    def reason_to_refuse(self, problem: Problem) -> str | None:
        """Return why training on `problem` may not start from these weights, or None if it may."""
        if self.network != problem.network:
            return "the network or its inputs have changed"
        # Member k learnt from every fold but k, so a cell that has moved into fold k is no longer unseen.
        moved = sum(fold >= 0 and self.folds.get(cell, fold) != fold for cell, fold in problem.folds.items())
        if moved:
            return f"{moved} cells have changed fold, and would be scored by a member that knows them"
        return None


@dataclass(frozen=True)
class TrainingJob:
    """Everything that a worker needs in order to train. It is pickled and sent to each worker, which calls it."""

    problem: Problem
    settings: TrainSettings
    checkpoints: Folder | None = None
    """Where worker 0 keeps checkpoints. Give each version of the cells' data its own folder."""
    events: Folder | None = None
    """Where worker 0 writes TensorBoard's event file."""
    warm_start: WarmStart | None = None
    held_out_patience_steps: int | None = None
    """The patience if `settings.patience_steps` is unset. A value of `settings.steps` never stops training early, but
    makes the weights with the lowest held-out loss the result."""

    @property
    def patience_steps(self) -> int | None:
        """The number of steps without a lower held-out loss after which training stops, or None to run all steps.

        With a limit, the weights of the lowest held-out loss are the result.
        """
        return self.settings.patience_steps or self.held_out_patience_steps

    def __call__(self, group: WorkerGroup) -> TrainingResult:
        """Train as one worker of `group`, and return the result. Every worker gets the same weights."""
        from fadecast.lstm.training.loop import Trainer  # It loads TensorFlow.

        return Trainer(self, group).train()
