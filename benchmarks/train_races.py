"""The races of `make bench-train`. Each runs in worker processes, with its contenders taking turns."""

import contextlib
import os
from collections import defaultdict
from dataclasses import dataclass
from statistics import median

from lstm.fade.problem import FadeProblem

from benchmarks.train_fleet import validation_loss
from benchmarks.train_workers import half_speed
from lstm.training.job import Trained, TrainingJob
from schemas.settings.train import TrainSettings
from schemas.workers import WorkerGroup

Figures = dict[str, float]


@dataclass(frozen=True)
class Entry:
    problem: FadeProblem
    settings: TrainSettings
    turns: int

    def windows_per_second(self, trained: Trained) -> float:
        """Over the whole loop: drawing windows, steps, exchanges and scoring."""
        return self.problem.network.members * self.settings.batch * trained.steps / trained.training_seconds


def median_ratio(speeds: dict[str, list[float]], ours: str, theirs: str) -> float:
    """Taken within each turn, since a shared machine's pace drifts."""
    return median(a / b for a, b in zip(speeds[ours], speeds[theirs], strict=True))


def race_on_one_core(entry: Entry) -> Figures:
    from benchmarks.train_peers import peers
    from lstm.training.collectives import Alone
    from lstm.training.loop import Worker

    worker = Worker(TrainingJob(entry.problem, entry.settings), Alone())
    contenders = {"fadecast": lambda: entry.windows_per_second(worker.train())} | peers(entry.problem, entry.settings)
    speeds = defaultdict(list)
    for _ in range(entry.turns):
        for name, contender in contenders.items():
            speeds[name].append(contender())
    ratios = {f"vs_{name}": median_ratio(speeds, "fadecast", name) for name in list(contenders)[1:]}
    return ratios | {f"{name}_windows_per_second": median(values) for name, values in speeds.items()}


def race_two_workers(entries: list[Entry], group: WorkerGroup) -> list[Figures]:
    return [_race_two_workers(entry, group) for entry in entries]


def _race_two_workers(entry: Entry, group: WorkerGroup) -> Figures:
    from lstm.training.collectives import Alone, Collectives
    from lstm.training.loop import Worker

    def straggler() -> contextlib.AbstractContextManager[None]:
        return half_speed(*os.sched_getaffinity(0)) if group.rank == 1 else contextlib.nullcontext()

    def worker(among: WorkerGroup, **changes: object) -> Worker:
        return Worker(TrainingJob(entry.problem, entry.settings.model_copy(update=changes)), among)

    collectives = Collectives(group)
    alone, unconnected = worker(Alone()), worker(Alone(), batch=entry.settings.batch // 2)
    pair, reducing = worker(group, sync="local_steps"), worker(group, sync="all_reduce")
    with straggler():
        balanced = worker(group, sync="local_steps", balance=True)
    speeds, last = defaultdict(list), {}
    for turn in range(entry.turns):
        # The lone worker uses each core in turn, while the other waits.
        if turn % 2 == group.rank:
            last["one"] = alone.train()
        speeds["one"].append(
            float(collectives.sum(entry.windows_per_second(last["one"]) if turn % 2 == group.rank else 0))
        )
        # What two workers could reach here if they never exchanged or waited: the slower of two on half a batch each.
        speeds["unconnected"].append(float(collectives.gather([entry.windows_per_second(unconnected.train())]).min()))
        last["two"], last["reducing"] = pair.train(), reducing.train()
        with straggler():
            last["equal"], last["balanced"] = pair.train(), balanced.train()
        for name in ("two", "reducing", "equal", "balanced"):
            speeds[name].append(entry.windows_per_second(last[name]))
    loss = {name: validation_loss(entry.problem, last[name].weights) for name in ("one", "two", "reducing")}
    fast, slow = last["balanced"].workers
    return {
        "two_workers": median_ratio(speeds, "two", "one"),
        "two_unconnected": median_ratio(speeds, "unconnected", "one"),
        "two_workers_loss_change_pct": 100 * (loss["two"] / loss["one"] - 1),
        "two_workers_all_reduce": median_ratio(speeds, "reducing", "one"),
        "all_reduce_loss_change_pct": 100 * (loss["reducing"] / loss["one"] - 1),
        "balanced_vs_equal": median_ratio(speeds, "balanced", "equal"),
        "straggler_speed": last["equal"].workers[1].windows_per_second / last["equal"].workers[0].windows_per_second,
        "straggler_share": slow.slots / (fast.slots + slow.slots),
    }
