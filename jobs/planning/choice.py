"""Chooses which containers a step asks for, and words the reason."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fadecast.jobs.catalog import SPARK_STEPS, STEPS
from fadecast.jobs.planning.options import MEMORY_STEP_MB, Option, candidate_requests, estimate, killed_overheads_mb
from fadecast.jobs.planning.plan_rows import PastAttempt
from fadecast.jobs.planning.prediction import StepModel, fit_step
from fadecast.jobs.planning.request import Request
from fadecast.jobs.planning.work import Work
from fadecast.schemas.cluster import Cluster
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings

# The share of the time until the deadline that is kept for the steps without Spark, on the scale of `time_share`.
NON_SPARK_STEPS_SHARE = 0.05
MAX_EXECUTORS_WITHOUT_CLUSTER = 2
WILL_WAIT = "Too little is free now, so it will wait."


@dataclass(frozen=True)
class Plan:
    """The request that was chosen for a step, with the alternatives and the reason."""

    work: Work
    model: StepModel
    chosen: Option
    options: Sequence[Option]
    """All that were compared, including the chosen one."""
    reason: str

    def __str__(self) -> str:
        """Return the plan as one line, such as "2 workers, about 40 s: the fastest of 4."."""
        request = self.chosen.request
        if self.work.trains:
            noun = "worker"
        elif request.on_yarn:
            noun = "executor"
        else:
            noun = "task slot"
        size = _with_count(request.executors, noun)
        if request.on_yarn:
            size += f" of {_with_count(request.cores, 'core')} and {request.heap_mb + request.overhead_mb} MB"
        return f"{size}, about {self.chosen.seconds:.0f} s: {self.reason}"


def time_budget_s(work: Work, seconds_left: float) -> float:
    """Return the step's part of the time until the deadline, which it shares with the steps after it."""
    later_steps = SPARK_STEPS[SPARK_STEPS.index(work.step) + 1 :] if work.step in SPARK_STEPS else ()
    later_sizings = [STEPS[name].spark for name in later_steps]
    later_share = NON_SPARK_STEPS_SHARE + sum(sizing.time_share for sizing in later_sizings if sizing)
    return max(seconds_left, 0) * work.sizing.time_share / (work.sizing.time_share + later_share)


def plan_step(
    work: Work,
    mode: str,
    settings: Settings,
    cluster: Cluster,
    history: Sequence[PastAttempt],
    earlier_attempts: Sequence[PastAttempt],
    budget_s: float,
) -> Plan:
    """Return a plan with the best request that fits what is free now, or else the smallest that can ever fit.

    Args:
        work: The step, and how much it has to do.
        mode: How it will run, as in `plans.mode`.
        settings: They give the objective, and any sizes that are fixed.
        cluster: The nodes and the queue's limits.
        history: All past attempts, to which the predictions are fitted.
        earlier_attempts: Those at this step of this run, whose failures the plan allows for.
        budget_s: The time that the deadline leaves for this step.

    Raises:
        FadecastError: The step runs on YARN, and no request could fit even the idle cluster.
    """
    model = fit_step(work, mode, history)
    candidates = candidate_requests(work, mode, settings, model, earlier_attempts)
    notes = _retry_notes(earlier_attempts, settings)
    fitting = [request for request in candidates if request.fits(cluster)]
    if not fitting:
        request, note = _smallest_possible_request(work, candidates, settings, cluster, earlier_attempts)
        fitting = [request]
        notes.append(note)
    options = [estimate(request, work, model, cluster) for request in fitting]
    chosen, reason = _choose_option(options, settings.plan.objective, budget_s, model.time.margin)
    return Plan(work, model, chosen, options, " ".join([reason, *notes]))


def plan_without_cluster(
    work: Work,
    mode: str,
    settings: Settings,
    history: Sequence[PastAttempt],
    earlier_attempts: Sequence[PastAttempt],
    cause: str,
) -> Plan:
    """Return a plan for when the cluster's limits are unknown: the sizes that are set, and small ones for the rest.

    `cause` says why they are unknown, and goes into the plan's reason. The other arguments are as for `plan_step`.
    """
    model = fit_step(work, mode, history)
    candidates = candidate_requests(work, mode, settings, model, earlier_attempts)
    smallest = candidates[0]
    small = [
        request
        for request in candidates
        if request.cores == smallest.cores and request.executors <= MAX_EXECUTORS_WITHOUT_CLUSTER
    ]
    unknown_cluster = Cluster(source="unknown", nodes=())
    options = [estimate(request, work, model, unknown_cluster) for request in small or [smallest]]
    chosen = min(options, key=lambda option: option.seconds)
    reason = f"the configured sizes, because {cause}."
    return Plan(work, model, chosen, [chosen], " ".join([reason, *_retry_notes(earlier_attempts, settings)]))


def _choose_option(options: Sequence[Option], objective: str, budget_s: float, margin: float) -> tuple[Option, str]:
    """Return the best option under `plan.objective`, and the reason. `margin` is the predictions' relative error."""
    fastest = min(options, key=lambda option: (option.seconds, option.cost))
    in_time = [option for option in options if option.seconds * (1 + margin) <= budget_s]
    if objective == "deadline" and not in_time:
        reason = f"the fastest, because nothing is sure to end within the {budget_s:.0f} s that the deadline allows."
        return fastest, reason
    if len(options) == 1:
        return fastest, "the only choice."
    if objective == "fastest":
        return fastest, f"the fastest of {len(options)}."
    if objective == "cheapest":
        return _cheapest(options), f"the cheapest of {len(options)}."
    return _cheapest(in_time), f"the cheapest of {len(options)} that meets the deadline."


def _cheapest(options: Sequence[Option]) -> Option:
    """Return the option with the lowest cost, and among equals the fastest."""
    return min(options, key=lambda option: (option.cost, option.seconds))


def _smallest_possible_request(
    work: Work,
    candidates: Sequence[Request],
    settings: Settings,
    cluster: Cluster,
    earlier_attempts: Sequence[PastAttempt],
) -> tuple[Request, str]:
    """Return the smallest request that the idle cluster could grant, and a note for the user.

    On YARN, if none fits, a retry's increased memory is lowered to fit, or else `FadecastError` is raised. On one
    machine, the smallest request is returned even if it does not fit.
    """
    by_size = sorted(candidates, key=lambda request: request.total(cluster))
    smallest = by_size[0]
    if not smallest.on_yarn:
        return smallest, "It may be more than this machine has free."
    as_scheduled = cluster if cluster.counts_cores else cluster.ignoring_cores()
    idle = as_scheduled.when_idle()
    for request in by_size:
        if request.fits(idle):
            note = "YARN counts only memory here, so it will share cores." if request.fits(as_scheduled) else WILL_WAIT
            return request, note
    if not settings.spark.executor_overhead_mb and (reduced := _reduce_memory_to_fit(smallest, idle, earlier_attempts)):
        note = "That is as much as the cluster can give."
        return reduced, note if reduced.fits(as_scheduled) else f"{note} {WILL_WAIT}"
    raise FadecastError(_explain_never_fits(work, smallest, cluster.when_idle(), smallest.max_executors(idle)))


def _reduce_memory_to_fit(doubled: Request, idle: Cluster, earlier_attempts: Sequence[PastAttempt]) -> Request | None:
    """Return the request with its executors' off-heap memory lowered until it fits the idle cluster.

    This is for a retry after running out of memory, when twice as much does not fit. The memory stays above that of the
    failed attempts. Return None if no such size fits.
    """
    killed_mb = max(killed_overheads_mb(earlier_attempts, "executor"), default=doubled.overhead_mb)
    for overhead_mb in range(doubled.overhead_mb, killed_mb, -MEMORY_STEP_MB):
        reduced = replace(doubled, overhead_mb=overhead_mb)
        if reduced.fits(idle):
            return reduced
    return None


def _explain_never_fits(work: Work, request: Request, idle: Cluster, max_executors: int) -> str:
    """Return the error message for a request that even the idle cluster cannot hold, with the sizes and limits."""
    largest_node = max((node.total for node in idle.nodes), key=lambda total: total.memory_mb, default=None)
    if largest_node is None:
        return f"{idle.source} has no running node. Start the NodeManagers."
    setting = "train.workers" if work.trains else "spark.executors"
    return (
        f"{idle.source} can never hold {work.step}: it needs {request.executors} x ({request.executor(idle)}) beside "
        f"a driver of ({request.driver(idle)}), and there is room for {max_executors}. "
        f"The queue's limit is ({idle.queue_limit.capped_at(idle.total)}) on {len(idle.nodes)} nodes, "
        f"and the largest container is ({idle.largest_container.capped_at(largest_node)}). "
        f"Lower `{setting}` or the executor sizes, or use a larger queue."
    )


def _retry_notes(earlier_attempts: Sequence[PastAttempt], settings: Settings) -> list[str]:
    """Return a sentence on how the plan allows for the last attempt's lost node or memory kill, if it had one."""
    if not earlier_attempts:
        return []
    outcome = max(earlier_attempts, key=lambda past: past["attempt"])["outcome"]
    if outcome == "node_lost":
        return ["The last attempt lost a node, so this plan is for those that remain."]
    if not outcome.endswith("_out_of_memory"):
        return []
    role = outcome.removesuffix("_out_of_memory")
    if getattr(settings.spark, f"{role}_overhead_mb"):
        return [f"The last {role} was killed for memory, but `spark.{role}_overhead_mb` is set: raise or unset it."]
    return [f"The last {role} was killed for memory, so this one gets more."]


def _with_count(count: int, noun: str) -> str:
    """Return the count and the noun, such as "1 core" or "2 cores"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
