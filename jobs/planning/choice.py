"""Chooses a step's request, and says why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fadecast.jobs.catalog import SPARK_STEPS, STEPS
from fadecast.jobs.planning.options import MEMORY_STEP_MB, Option, priced, requests
from fadecast.jobs.planning.prediction import Past, StepModel, fit_step
from fadecast.jobs.planning.request import Request
from fadecast.jobs.planning.work import Work
from fadecast.schemas.cluster import Cluster
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings

PLAIN_STEPS_SHARE = 0.05  # Of the time until the deadline, against each Spark step's `time_share`.
EXECUTORS_WHEN_BLIND = 2


@dataclass(frozen=True)
class Plan:
    work: Work
    model: StepModel
    chosen: Option
    options: Sequence[Option]
    reason: str

    def __str__(self) -> str:
        request = self.chosen.request
        if self.work.trains:
            what = _counted(request.executors, "worker")
        else:
            what = _counted(request.executors, "executor" if request.on_yarn else "task slot")
        if request.on_yarn:
            what += f" of {_counted(request.cores, 'core')} and {request.heap_mb + request.overhead_mb} MB"
        return f"{what}, about {self.chosen.seconds:.0f} s: {self.reason}"


def time_budget_s(work: Work, seconds_left: float) -> float:
    """The step's part of the time until the deadline, which it shares with the steps after it."""
    later = SPARK_STEPS[SPARK_STEPS.index(work.step) + 1 :] if work.step in SPARK_STEPS else ()
    others = PLAIN_STEPS_SHARE + sum(sizing.time_share for name in later if (sizing := STEPS[name].spark))
    return max(seconds_left, 0) * work.sizing.time_share / (work.sizing.time_share + others)


def plan_step(
    work: Work,
    mode: str,
    settings: Settings,
    cluster: Cluster,
    history: Sequence[Past],
    earlier_attempts: Sequence[Past],
    budget_s: float,
) -> Plan:
    """Takes the best request that fits what is free, or else the smallest. Raises if none could ever fit."""
    model = fit_step(work, mode, history)
    wanted = requests(work, mode, settings, model, earlier_attempts)
    notes = _retry_notes(earlier_attempts, settings)
    fitting = [request for request in wanted if request.fits(cluster)]
    if not fitting:
        request, note = _when_nothing_is_free(work, wanted, settings, cluster, earlier_attempts)
        fitting = [request]
        notes.append(note)
    options = [priced(request, work, model, cluster) for request in fitting]
    chosen, why = _best(options, settings.plan.objective, budget_s, model.time.margin)
    return Plan(work, model, chosen, options, " ".join([why, *notes]))


def plan_blind(
    work: Work, mode: str, settings: Settings, history: Sequence[Past], earlier_attempts: Sequence[Past], cause: str
) -> Plan:
    """Plans without knowing the cluster's limits: the sizes that are set, and small ones for the rest."""
    model = fit_step(work, mode, history)
    wanted = requests(work, mode, settings, model, earlier_attempts)
    smallest = wanted[0]
    small = [r for r in wanted if r.cores == smallest.cores and r.executors <= EXECUTORS_WHEN_BLIND] or [smallest]
    options = [priced(request, work, model, Cluster(source="unknown", nodes=())) for request in small]
    chosen = min(options, key=lambda option: option.seconds)
    why = f"the configured sizes, because {cause}."
    return Plan(work, model, chosen, [chosen], " ".join([why, *_retry_notes(earlier_attempts, settings)]))


def _best(options: Sequence[Option], objective: str, budget_s: float, margin: float) -> tuple[Option, str]:
    fastest = min(options, key=lambda option: (option.seconds, option.cost))
    in_time = [option for option in options if option.seconds * (1 + margin) <= budget_s]
    if objective == "deadline" and not in_time:
        why = f"the fastest, because nothing is sure to end within the {budget_s:.0f} s that the deadline allows."
        return fastest, why
    if len(options) == 1:
        return fastest, "the only choice."
    if objective == "fastest":
        return fastest, f"the fastest of {len(options)}."
    if objective == "cheapest":
        return _cheapest(options), f"the cheapest of {len(options)}."
    return _cheapest(in_time), f"the cheapest of {len(options)} that meets the deadline."


def _cheapest(options: Sequence[Option]) -> Option:
    return min(options, key=lambda option: (option.cost, option.seconds))


def _when_nothing_is_free(
    work: Work, wanted: Sequence[Request], settings: Settings, cluster: Cluster, earlier_attempts: Sequence[Past]
) -> tuple[Request, str]:
    """The smallest request that YARN can ever grant, and a note on it."""
    by_size = sorted(wanted, key=lambda request: request.total(cluster))
    smallest = by_size[0]
    if not smallest.on_yarn:
        return smallest, "It may be more than this machine has free."
    scheduled = cluster if cluster.counts_cores else cluster.ignoring_cores()
    empty, waiting = scheduled.when_idle(), "Too little is free now, so it will wait."
    if possible := next((request for request in by_size if request.fits(empty)), None):
        return possible, "YARN counts only memory here, so it will share cores." if possible.fits(
            scheduled
        ) else waiting
    if not settings.spark.executor_overhead_mb and (largest := _largest_retry(smallest, empty, earlier_attempts)):
        note = "That is as much as the cluster can give."
        return largest, note if largest.fits(scheduled) else f"{note} {waiting}"
    raise FadecastError(_never_fits(work, smallest, cluster.when_idle(), smallest.room(empty)))


def _largest_retry(doubled: Request, empty: Cluster, earlier_attempts: Sequence[Past]) -> Request | None:
    """The most memory that fits, where twice what was killed does not."""
    killed = [past["executor_overhead_mb"] for past in earlier_attempts if past["outcome"] == "executor_out_of_memory"]
    sizes = range(doubled.overhead_mb, max(killed, default=doubled.overhead_mb), -MEMORY_STEP_MB)
    return next((less for mb in sizes if (less := replace(doubled, overhead_mb=mb)).fits(empty)), None)


def _never_fits(work: Work, request: Request, empty: Cluster, room: int) -> str:
    biggest = max((node.total for node in empty.nodes), key=lambda total: total.memory_mb, default=None)
    if biggest is None:
        return f"{empty.source} has no running node. Start the NodeManagers."
    count = "train.workers" if work.trains else "spark.executors"
    return (
        f"{empty.source} can never hold {work.step}: it needs {request.executors} x ({request.executor(empty)}) beside "
        f"a driver of ({request.driver(empty)}), and there is room for {room}. The queue's limit is "
        f"({empty.queue_limit.capped_at(empty.total)}) on {len(empty.nodes)} nodes, and the largest container is "
        f"({empty.largest_container.capped_at(biggest)}). Lower `{count}` or the executor sizes, or use a larger queue."
    )


def _retry_notes(earlier_attempts: Sequence[Past], settings: Settings) -> list[str]:
    last = max(earlier_attempts, key=lambda past: past["attempt"], default=None)
    role, _, cause = (last["outcome"] if last else "").partition("_")
    if cause == "lost":
        return ["The last attempt lost a node, so this plan is for those that remain."]
    if cause != "out_of_memory":
        return []
    if getattr(settings.spark, f"{role}_overhead_mb"):
        return [f"The last {role} was killed for memory, but `spark.{role}_overhead_mb` is set: raise or unset it."]
    return [f"The last {role} was killed for memory, so this one gets more."]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
