"""Chooses a step's request, and says why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jobs.planning.options import MEMORY_STEP_MB, Option, priced, requests
from jobs.planning.prediction import Past, StepModel, Work, fit_step
from jobs.planning.request import Request
from schemas.cluster import Cluster
from schemas.errors import FadecastError
from schemas.settings import Settings

# How the time until the deadline is shared between the steps still to come.
TIME_SHARES = {"ingest": 0.3, "train": 0.5, "forecast": 0.15, "publish": 0.05}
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
        noun = "worker" if self.work.step == "train" else "executor" if request.on_yarn else "task slot"
        what = f"{request.executors} {noun}{'s' * (request.executors != 1)}"
        if request.on_yarn:
            what += (
                f" of {request.cores} core{'s' * (request.cores != 1)} and {request.heap_mb + request.overhead_mb} MB"
            )
        return f"{what}, about {self.chosen.seconds:.0f} s: {self.reason}"


def time_budget_s(step: str, seconds_left: float) -> float:
    to_come = list(TIME_SHARES)[list(TIME_SHARES).index(step) :]
    return max(seconds_left, 0) * TIME_SHARES[step] / sum(TIME_SHARES[name] for name in to_come)


def plan_step(
    work: Work,
    mode: str,
    settings: Settings,
    cluster: Cluster,
    history: Sequence[Past],
    earlier_attempts: Sequence[Past],
    budget_s: float,
) -> Plan:
    model = fit_step(work.step, mode, history)
    wanted = requests(work, mode, settings, model, earlier_attempts)
    notes = _retry_notes(earlier_attempts, settings)
    fitting = [request for request in wanted if request.fits(cluster)]
    if not fitting:
        fitting, note = _when_nothing_is_free(work, wanted, settings, cluster, earlier_attempts)
        notes.append(note)
    options = [priced(request, work, model, cluster) for request in fitting]
    chosen, why = _best(options, settings.plan.objective, budget_s, model.time.margin)
    return Plan(work, model, chosen, options, " ".join([why, *notes]))


def plan_blind(
    work: Work, mode: str, settings: Settings, history: Sequence[Past], earlier_attempts: Sequence[Past], fault: str
) -> Plan:
    """For when the ResourceManager cannot be asked: the sizes that are set, and small ones for the rest."""
    model = fit_step(work.step, mode, history)
    wanted = requests(work, mode, settings, model, earlier_attempts)
    request = min(wanted, key=lambda request: (abs(request.executors - EXECUTORS_WHEN_BLIND), request.cores))
    option = priced(request, work, model, Cluster(source="unknown", nodes=()))
    why = f"the configured sizes, because the ResourceManager could not be asked ({fault})."
    return Plan(work, model, option, [option], " ".join([why, *_retry_notes(earlier_attempts, settings)]))


def _best(options: Sequence[Option], objective: str, budget_s: float, margin: float) -> tuple[Option, str]:
    fastest = min(options, key=lambda option: (option.seconds, option.cost))
    in_time = [option for option in options if option.seconds * (1 + margin) <= budget_s]
    if objective == "deadline" and not in_time:
        return (
            fastest,
            f"the fastest, because nothing is sure to end within the {budget_s:.0f} s that the deadline allows.",
        )
    if len(options) == 1:
        return fastest, "the only choice."
    if objective == "fastest":
        return fastest, f"the fastest of {len(options)}."
    cheapest = min(in_time if objective == "deadline" else options, key=lambda option: (option.cost, option.seconds))
    return cheapest, f"the cheapest of {len(options)}{' that meets the deadline' * (objective == 'deadline')}."


def _when_nothing_is_free(
    work: Work, wanted: Sequence[Request], settings: Settings, cluster: Cluster, earlier_attempts: Sequence[Past]
) -> tuple[list[Request], str]:
    smallest = min(wanted, key=lambda request: request.total(cluster))
    if not smallest.on_yarn:
        return [smallest], "It may be more than this machine has free."
    empty = cluster.emptied()
    waiting = "Too little is free now, so it will wait."
    if possible := [request for request in wanted if request.fits(empty)]:
        return [min(possible, key=lambda request: request.total(cluster))], waiting
    if not settings.spark.executor_overhead_mb and (largest := _largest_retry(smallest, empty, earlier_attempts)):
        return [largest], "That is as much as the cluster can give." + f" {waiting}" * (not largest.fits(cluster))
    raise FadecastError(_never_fits(work, smallest, empty))


def _largest_retry(doubled: Request, empty: Cluster, earlier_attempts: Sequence[Past]) -> Request | None:
    killed = [past["executor_overhead_mb"] for past in earlier_attempts if past["outcome"] == "executor_out_of_memory"]
    sizes = range(doubled.overhead_mb, max(killed, default=doubled.overhead_mb), -MEMORY_STEP_MB)
    return next((less for mb in sizes if (less := replace(doubled, overhead_mb=mb)).fits(empty)), None)


def _never_fits(work: Work, request: Request, empty: Cluster) -> str:
    biggest = max((node.total for node in empty.nodes), key=lambda total: total.memory_mb, default=None)
    if biggest is None:
        return f"{empty.source} has no running node. Start the NodeManagers."
    count = "train.workers" if work.step == "train" else "spark.executors"
    return (
        f"{empty.source} can never hold {work.step}: it needs {request.executors} x ({request.executor(empty)}) beside "
        f"a driver of ({request.driver(empty)}), and there is room for {request.room(empty)}. The queue's limit is "
        f"({empty.queue_limit.capped(empty.total)}) on {len(empty.nodes)} nodes, and the largest container is "
        f"({empty.largest_container.capped(biggest)}). Lower `{count}` or the executor sizes, or use a larger queue."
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
