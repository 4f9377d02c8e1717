"""What a training is asked to do, and what comes back. Neither needs TensorFlow to be made or read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fadecast.lstm.networks.arrays import Weights
from fadecast.lstm.networks.network import Network
from fadecast.lstm.training.problem import Problem
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.workers import Folder


class CurvePoint(NamedTuple):
    """Losses are means over the members."""

    step: int
    unix_time_second: float
    training_loss: float
    held_out_loss: float
    """On each member's own fold."""
    windows_per_second: list[float]
    """Of each worker while it computed, since the point before."""


class WorkerReport(NamedTuple):
    cells: int
    slots: int
    """Its windows of each member's batch."""
    windows_per_second: float
    peak_memory_mb: float
    weights_checksum: int
    waiting_share: float = 0
    """Of its time in steps, the share in which it waited for windows."""


@dataclass(frozen=True)
class TrainingResult:
    weights: Weights
    curve: list[CurvePoint]
    workers: list[WorkerReport]
    steps: int
    """Fewer than asked for if training stopped early or diverged."""
    resumed_from_step: int
    warm_started: bool
    training_seconds: float
    """Of this attempt, after loading and compiling."""


@dataclass(frozen=True)
class WarmStart:
    """An earlier model."""

    network: Network
    weights: Weights
    folds: Mapping[str, int]
    """The fold of every cell that these weights have ever learnt from."""

    def reason_to_refuse(self, problem: Problem) -> str | None:
        """Why these weights may not start this problem's training."""
        if self.network != problem.network:
            return "the network or its inputs have changed"
        # Member k learnt from every fold but k, so a cell that has moved into fold k is no longer unseen.
        moved = sum(fold >= 0 and self.folds.get(cell, fold) != fold for cell, fold in problem.folds.items())
        return f"{moved} cells have changed fold, and would be scored by a member that knows them" if moved else None


@dataclass(frozen=True)
class Assignment:
    """What every worker of a group is asked to do."""

    problem: Problem
    settings: TrainSettings
    checkpoints: Folder | None = None
    """Must be another folder whenever the cells' data differ. Only worker 0 uses it."""
    events: Folder | None = None
    """Where TensorBoard's file goes."""
    warm_start: WarmStart | None = None
    held_out_patience_steps: int | None = None
    """Stop once the members' mean held-out loss has not fallen for this long, and keep the weights of its lowest.

    `settings.patience_steps` overrides it.
    """

    @property
    def patience_steps(self) -> int | None:
        return self.settings.patience_steps or self.held_out_patience_steps
