"""The comparisons of `make bench-train`.

Speeds are measured in turns. In a turn, each contender trains once for `STEPS_PER_TURN` steps.
"""

import contextlib
import os
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from benchmarks.train_workers import half_speed
from fadecast.lstm.networks.arrays import Weights
from fadecast.lstm.networks.network import flatten
from fadecast.lstm.state.problem import StateProblem
from fadecast.lstm.training.job import TrainingJob, TrainingResult
from fadecast.lstm.training.problem import Problem
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.workers import WorkerGroup

Figures = dict[str, float]
"""Measured values, by name."""

STEPS_PER_TURN = 200
# One turn's ratio can be off by a fifth on a shared machine, so the median of several is taken.
DEFAULT_TURNS = 9
VALIDATION_BATCHES = 32
TIMED_EXCHANGES = 20


@dataclass(frozen=True)
class Workload:
    """One model's training problem, with its settings."""

    problem: Problem
    settings: TrainSettings
    """The settings of a whole training run, on which losses are compared."""
    turns: int = DEFAULT_TURNS
    """How many times each contender is timed."""

    def job(self, **changes: object) -> TrainingJob:
        """Return a job that trains on the problem, with these changes to the settings."""
        return TrainingJob(self.problem, self.settings.model_copy(update=changes))

    @property
    def windows_per_step(self) -> int:
        """The number of windows that all members together train on in one step."""
        return self.problem.network.members * self.settings.batch

    def windows_per_second(self, result: TrainingResult) -> float:
        """Return a run's speed over its whole loop: drawing windows, steps, exchanges and scoring."""
        return self.windows_per_step * result.steps / result.training_seconds

    def without_recurrence(self) -> "Workload | None":
        """Return the state workload with a dense layer in place of its LSTM, or None for the fade workload."""
        if not isinstance(self.problem, StateProblem):
            return None
        network = replace(self.problem.network, recurrent=False)
        return replace(self, problem=replace(self.problem, network=network))


def median_ratio(speeds: dict[str, list[float]], numerator: str, denominator: str) -> float:
    """Return the median, over the turns, of one contender's speed divided by another's in the same turn.

    Speeds of different turns are not compared, because the machine's speed drifts.
    """
    return median(first / second for first, second in zip(speeds[numerator], speeds[denominator], strict=True))


def race_peers(workload: Workload) -> Figures:
    """Time fadecast, Keras and PyTorch in this process, and return their speeds and fadecast's ratio to each.

    "vs_torch" is the ratio to the faster of eager and compiled PyTorch.
    """
    from benchmarks.train_peers import prepare_peers
    from fadecast.lstm.training.collectives import SingleWorkerGroup
    from fadecast.lstm.training.loop import Trainer

    job = workload.job(steps=STEPS_PER_TURN)
    trainer = Trainer(job, SingleWorkerGroup())
    peers = prepare_peers(job.problem, job.settings)
    speeds = defaultdict(list)
    for _ in range(workload.turns):
        speeds["fadecast"].append(workload.windows_per_second(trainer.train()))
        for name, peer in peers.items():
            speeds[name].append(peer())
    ratios = {f"vs_{name}": median_ratio(speeds, "fadecast", name) for name in peers}
    ratios["vs_torch"] = min(ratios["vs_torch_eager"], ratios["vs_torch_compiled"])
    return ratios | {f"{name}_windows_per_second": median(values) for name, values in speeds.items()}


def race_two_workers(workload: Workload, group: WorkerGroup) -> Figures:
    """Time two workers against one, in several configurations, and return the speed-ups. Both workers call this."""
    from fadecast.lstm.training.collectives import Collectives, SingleWorkerGroup
    from fadecast.lstm.training.loop import Trainer

    def straggler() -> contextlib.AbstractContextManager[None]:
        """Return a context in which worker 1 runs at half speed."""
        return half_speed(*os.sched_getaffinity(0)) if group.rank == 1 else contextlib.nullcontext()

    def make_trainer(workers: WorkerGroup, **changes: object) -> Trainer:
        """Return a trainer that runs `STEPS_PER_TURN` steps on these workers, with these changes to the settings."""
        return Trainer(workload.job(steps=STEPS_PER_TURN, **changes), workers)

    collectives = Collectives(group)
    single = make_trainer(SingleWorkerGroup())
    half_batch = make_trainer(SingleWorkerGroup(), batch=workload.settings.batch // 2)
    local_steps = make_trainer(group)
    all_reduce = make_trainer(group, sync="all_reduce")
    with straggler():
        balanced = make_trainer(group, balance=True)

    speeds = defaultdict(list)
    for turn in range(workload.turns):
        # The single worker uses each core in turn, while the other waits.
        single_speed = workload.windows_per_second(single.train()) if turn % 2 == group.rank else 0
        speeds["one"].append(float(collectives.sum(single_speed)))
        # The limit for two workers that never exchanged or waited: the slower of two, each on half a batch.
        half_batch_speeds = collectives.gather([workload.windows_per_second(half_batch.train())])
        speeds["limit"].append(float(half_batch_speeds.min()))
        results = {"local_steps": local_steps.train(), "all_reduce": all_reduce.train()}
        with straggler():
            results |= {"equal": local_steps.train(), "balanced": balanced.train()}
        for name, result in results.items():
            speeds[name].append(workload.windows_per_second(result))

    weights = flatten(workload.problem.network, results["local_steps"].weights)
    started = time.perf_counter()
    for _ in range(TIMED_EXCHANGES):
        collectives.sum(weights)
    return {
        "exchange_ms": 1000 * (time.perf_counter() - started) / TIMED_EXCHANGES,
        "step_ms": 1000 * workload.windows_per_step / median(speeds["one"]),
        "two_workers": median_ratio(speeds, "local_steps", "one"),
        "two_workers_limit": median_ratio(speeds, "limit", "one"),
        "two_workers_all_reduce": median_ratio(speeds, "all_reduce", "one"),
        "balanced_vs_equal": median_ratio(speeds, "balanced", "equal"),
    }


def compare_losses(workload: Workload, group: WorkerGroup) -> Figures:
    """Train fully on one worker and on two, and return the one-worker held-out loss and its change in % with two.

    Both workers call this. For the state model, worker 1 also trains the network with a dense layer in place of its
    LSTM, and that loss is returned too.
    """
    from fadecast.lstm.training.collectives import Collectives, SingleWorkerGroup

    two_worker_loss = validation_loss(workload, workload.job()(group).weights)
    solo_workload = workload if group.rank == 0 else workload.without_recurrence()
    solo_loss = 0.0
    if solo_workload:
        solo_loss = validation_loss(solo_workload, solo_workload.job()(SingleWorkerGroup()).weights)
    one_worker_loss, loss_without_recurrence = Collectives(group).gather([solo_loss])[:, 0].tolist()
    figures = {
        "held_out_loss": one_worker_loss,
        "two_workers_loss_change_pct": 100 * (two_worker_loss / one_worker_loss - 1),
    }
    if loss_without_recurrence:
        figures["held_out_loss_without_recurrence"] = loss_without_recurrence
    return figures


def validation_loss(workload: Workload, weights: Weights) -> float:
    """Return the members' mean loss on their own folds, over far more windows than the trainer's curve uses."""
    from fadecast.lstm.training.batches import BatchSampler, Split
    from fadecast.lstm.training.collectives import SingleWorkerGroup
    from fadecast.lstm.training.stepper import Stepper

    problem, settings = workload.problem, workload.settings
    windows = BatchSampler(problem, settings, range(settings.batch)).draw(Split.HELD_OUT, range(VALIDATION_BATCHES))
    stepper = Stepper(problem, settings, SingleWorkerGroup(), settings.batch)
    return float(np.mean(stepper.score(flatten(problem.network, weights), windows)))
