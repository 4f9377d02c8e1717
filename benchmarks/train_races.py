"""The races of `make bench-train`. Speeds come from short runs in which the contenders take turns."""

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

# One turn's ratio can be off by a fifth on a shared machine.
SHORT_STEPS, TURNS = 200, 9
VALIDATION_BATCHES, EXCHANGES = 32, 20


@dataclass(frozen=True)
class Entry:
    problem: Problem
    settings: TrainSettings
    """Of the whole training, on which losses are compared."""

    def job(self, **changes: object) -> TrainingJob:
        return TrainingJob(self.problem, self.settings.model_copy(update=changes))

    def windows_per_second(self, trained: TrainingResult) -> float:
        """Over the whole loop: drawing windows, steps, exchanges and scoring."""
        return self.problem.network.members * self.settings.batch * trained.steps / trained.training_seconds

    def without_recurrence(self) -> "Entry | None":
        if not isinstance(self.problem, StateProblem):
            return None
        return replace(self, problem=replace(self.problem, network=replace(self.problem.network, recurrent=False)))


def median_ratio(speeds: dict[str, list[float]], ours: str, theirs: str) -> float:
    """Taken within each turn, since a shared machine's pace drifts."""
    return median(a / b for a, b in zip(speeds[ours], speeds[theirs], strict=True))


def race_on_one_core(entry: Entry) -> Figures:
    from benchmarks.train_peers import peers
    from fadecast.lstm.training.collectives import SingleWorkerGroup
    from fadecast.lstm.training.loop import Trainer

    job = entry.job(steps=SHORT_STEPS)
    worker = Trainer(job, SingleWorkerGroup())
    contenders = {"fadecast": lambda: entry.windows_per_second(worker.train())} | peers(job.problem, job.settings)
    speeds = defaultdict(list)
    for _ in range(TURNS):
        for name, contender in contenders.items():
            speeds[name].append(contender())
    ratios = {f"vs_{name}": median_ratio(speeds, "fadecast", name) for name in list(contenders)[1:]}
    return ratios | {f"{name}_windows_per_second": median(values) for name, values in speeds.items()}


def race_two_workers(entry: Entry, group: WorkerGroup) -> Figures:
    from fadecast.lstm.training.collectives import Collectives, SingleWorkerGroup
    from fadecast.lstm.training.loop import Trainer

    def straggler() -> contextlib.AbstractContextManager[None]:
        return half_speed(*os.sched_getaffinity(0)) if group.rank == 1 else contextlib.nullcontext()

    def worker(among: WorkerGroup, **changes: object) -> Trainer:
        return Trainer(entry.job(steps=SHORT_STEPS, **changes), among)

    collectives = Collectives(group)
    alone, unconnected = worker(SingleWorkerGroup()), worker(SingleWorkerGroup(), batch=entry.settings.batch // 2)
    pair, reducing = worker(group), worker(group, sync="all_reduce")
    with straggler():
        balanced = worker(group, balance=True)
    speeds = defaultdict(list)
    for turn in range(TURNS):
        # The lone worker uses each core in turn, while the other waits.
        lone = entry.windows_per_second(alone.train()) if turn % 2 == group.rank else 0
        speeds["one"].append(float(collectives.sum(lone)))
        # What two workers could reach here if they never exchanged or waited: the slower of two on half a batch each.
        speeds["limit"].append(float(collectives.gather([entry.windows_per_second(unconnected.train())]).min()))
        runs = {"two": pair.train(), "reducing": reducing.train()}
        with straggler():
            runs |= {"equal": pair.train(), "balanced": balanced.train()}
        for name, trained in runs.items():
            speeds[name].append(entry.windows_per_second(trained))
    weights, started = flatten(entry.problem.network, runs["two"].weights), time.perf_counter()
    for _ in range(EXCHANGES):
        collectives.sum(weights)
    windows_per_step = entry.problem.network.members * entry.settings.batch
    return {
        "exchange_ms": 1000 * (time.perf_counter() - started) / EXCHANGES,
        "step_ms": 1000 * windows_per_step / median(speeds["one"]),
        "two_workers": median_ratio(speeds, "two", "one"),
        "two_workers_limit": median_ratio(speeds, "limit", "one"),
        "two_workers_all_reduce": median_ratio(speeds, "reducing", "one"),
        "balanced_vs_equal": median_ratio(speeds, "balanced", "equal"),
    }


def compare_losses(entry: Entry, group: WorkerGroup) -> Figures:
    """Whole trainings by two workers and by one. Meanwhile worker 1 trains the network without its recurrence."""
    from fadecast.lstm.training.collectives import Collectives, SingleWorkerGroup

    two = validation_loss(entry, entry.job()(group).weights)
    own = entry.without_recurrence() if group.rank else entry
    alone = validation_loss(own, own.job()(SingleWorkerGroup()).weights) if own else 0
    one, plain = Collectives(group).gather([alone])[:, 0].tolist()
    figures = {"held_out_loss": one, "two_workers_loss_change_pct": 100 * (two / one - 1)}
    return figures | ({"held_out_loss_without_recurrence": plain} if plain else {})


def validation_loss(entry: Entry, weights: Weights) -> float:
    """The mean loss on each member's own fold, over far more windows than the trainer's curve uses."""
    from fadecast.lstm.training.batches import BatchSampler, Split
    from fadecast.lstm.training.collectives import SingleWorkerGroup
    from fadecast.lstm.training.stepper import Stepper

    problem, settings = entry.problem, entry.settings
    windows = BatchSampler(problem, settings, range(settings.batch)).draw(Split.HELD_OUT, range(VALIDATION_BATCHES))
    stepper = Stepper(problem, settings, SingleWorkerGroup(), settings.batch)
    return float(np.mean(stepper.score(flatten(problem.network, weights), windows)))
