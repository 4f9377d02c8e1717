"""The requests worth considering for a step, each with its predicted time and cost."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fadecast.infra.spark import local_slots
from fadecast.jobs.planning.plan_rows import PastAttempt
from fadecast.jobs.planning.prediction import Fit, StepModel, Terms, driver_units, executor_units, time_units
from fadecast.jobs.planning.request import Request
from fadecast.jobs.planning.work import Work
from fadecast.schemas.cluster import Cluster
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings
from fadecast.schemas.units import HOUR_S

# The sizes that are tried on YARN where the settings fix none.
EXECUTOR_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
EXECUTOR_CORES = (1, 2, 4)
JVM_BEYOND_HEAP_MB = 256
# The prediction's margin is added to a predicted peak of memory, but kept within these shares of it.
MIN_MEMORY_HEADROOM = 0.25
MAX_MEMORY_HEADROOM = 0.5
MEMORY_STEP_MB = 64
GPU_BASE_MB = 2048  # For CUDA's own libraries, the weights and the pool of windows.


@dataclass(frozen=True)
class Option:
    """A request with its predicted time and cost."""

    request: Request
    speed: float
    """The speed that its tasks are expected to run at, relative to a typical core."""
    seconds_by_term: Terms
    core_hours: float
    energy_wh: float | None
    """None unless every node declares its power."""
    price: float | None
    """None unless every node declares its price."""

    @property
    def seconds(self) -> float:
        """The predicted run time."""
        return sum(self.seconds_by_term.values())

    @property
    def cost(self) -> float:
        """The price if it is known, and otherwise the core-hours."""
        return self.core_hours if self.price is None else self.price


def candidate_requests(
    work: Work, mode: str, settings: Settings, model: StepModel, earlier_attempts: Sequence[PastAttempt]
) -> list[Request]:
    """Return a request for each number of executors and cores that the settings allow, the smallest first.

    Off-heap memory that the settings fix is used as it is. Otherwise it is predicted, and is at least twice that with
    which an earlier attempt ran out of memory.
    """
    spark = settings.spark
    driver_killed_mb = killed_overheads_mb(earlier_attempts, "driver")
    executor_killed_mb = killed_overheads_mb(earlier_attempts, "executor")
    driver_mb = _overhead_mb(model.driver_memory, driver_units(work), driver_killed_mb)
    requests = []
    for executors, cores in _allowed_shapes(work, settings):
        executor_mb = _overhead_mb(model.executor_memory, executor_units(work, executors, cores), executor_killed_mb)
        request = Request(
            mode,
            executors,
            cores,
            gpus=spark.executor_gpus if work.trains and spark.on_yarn else 0,
            heap_mb=spark.executor_memory_mb,
            overhead_mb=spark.executor_overhead_mb or executor_mb,
            driver_heap_mb=spark.driver_memory_mb,
            driver_overhead_mb=spark.driver_overhead_mb or driver_mb,
        )
        requests.append(request)
    return requests


def estimate(request: Request, work: Work, model: StepModel, cluster: Cluster) -> Option:
    """Return the request with its predicted time, core-hours, energy and price on this cluster."""
    nodes = [node for node in cluster.nodes if node.cores]
    cluster_cores = sum(node.cores for node in nodes)
    speeds = [node.speed for node in nodes] or [1]
    # Training waits for its slowest worker; other tasks go to whichever executor is free.
    speed = min(speeds) if work.trains else statistics.fmean(speeds)
    if not request.on_yarn:
        speed *= min(cluster_cores / request.executors, 1)  # More tasks than cores share them.
    seconds_by_term = model.time.predict_terms(time_units(work, request.executors, request.cores, speed))

    # A run on one machine holds all of it, whatever it uses.
    cores_held = request.total(cluster).cores if request.on_yarn else cluster_cores
    core_hours = cores_held * sum(seconds_by_term.values()) / HOUR_S
    watts_per_core = _per_core([node.watts for node in nodes], cluster_cores)
    price_per_core_hour = _per_core([node.price_per_hour for node in nodes], cluster_cores)
    return Option(
        request,
        speed,
        seconds_by_term,
        core_hours,
        energy_wh=None if watts_per_core is None else watts_per_core * core_hours,
        price=None if price_per_core_hour is None else price_per_core_hour * core_hours,
    )


def killed_overheads_mb(attempts: Sequence[PastAttempt], role: Literal["driver", "executor"]) -> list[int]:
    """Return the off-heap MB that `role` had been given in each attempt in which YARN killed it for using more."""
    killed = [past for past in attempts if past["outcome"] == f"{role}_out_of_memory"]
    return [past["driver_overhead_mb"] if role == "driver" else past["executor_overhead_mb"] for past in killed]


def _allowed_shapes(work: Work, settings: Settings) -> list[tuple[int, int]]:
    """Return the pairs of (executors, cores of each) that the settings allow for the step."""
    spark = settings.spark
    if work.trains:
        cores_each = spark.executor_cores if spark.on_yarn and spark.executor_cores else 1
        return [(count, cores_each) for count in _allowed_worker_counts(work, settings)]
    if not spark.on_yarn:
        return [(local_slots(settings), 1)]
    counts = [spark.executors] if spark.executors else EXECUTOR_COUNTS
    cores = [spark.executor_cores] if spark.executor_cores else EXECUTOR_CORES
    return list(itertools.product(counts, cores))


def _allowed_worker_counts(work: Work, settings: Settings) -> list[int]:
    """Return the numbers of training workers to consider: `train.workers` if it is set, or else a range of them.

    The range is `EXECUTOR_COUNTS` on YARN, and one up to the number of task slots on one machine, but never more than
    `train.batch`. With GPUs on YARN, only the numbers at which the batch fits their memory are kept.
    """
    spark, train = settings.spark, settings.train
    possible = EXECUTOR_COUNTS if spark.on_yarn else range(1, local_slots(settings) + 1)
    counts = [train.workers] if train.workers else [count for count in possible if count <= train.batch]
    if spark.on_yarn and spark.executor_gpus:
        return _counts_within_gpu_memory(work, counts, settings)
    return counts


def _counts_within_gpu_memory(work: Work, counts: Sequence[int], settings: Settings) -> list[int]:
    """Return those numbers of workers at which each GPU's part of the batch fits its memory. Raise if none does.

    YARN itself counts only GPUs, not their memory.
    """
    spark = settings.spark
    batch_mb = work.amount.batch * work.amount.cost.window_gpu_mb
    needed_mb = {count: GPU_BASE_MB + batch_mb / (count * spark.executor_gpus) for count in counts}
    if fitting := [count for count in counts if needed_mb[count] <= spark.gpu_memory_mb]:
        return fitting
    raise FadecastError(
        f"{work.step} needs about {min(needed_mb.values()):,.0f} MB on each GPU, and `spark.gpu_memory_mb` is "
        f"{spark.gpu_memory_mb:,}. Correct that, lower `train.batch`, or use more workers or GPUs."
    )


def _overhead_mb(fit: Fit, units: Terms, killed_mb: Sequence[int]) -> int:
    """Return the off-heap MB to request: the predicted peak with headroom, rounded up to `MEMORY_STEP_MB`.

    It is at least twice the largest of `killed_mb`, the sizes with which earlier attempts ran out of memory.
    """
    headroom = min(max(fit.margin, MIN_MEMORY_HEADROOM), MAX_MEMORY_HEADROOM)
    predicted_mb = fit.predict(units) * (1 + headroom) + JVM_BEYOND_HEAP_MB
    wanted_mb = max(predicted_mb, 2 * max(killed_mb, default=0))
    return math.ceil(wanted_mb / MEMORY_STEP_MB) * MEMORY_STEP_MB


def _per_core(amount_by_node: Sequence[float | None], cores: int) -> float | None:
    """Return the cluster's watts or price per core, given each node's figure, or None if a node has no figure."""
    known = [amount for amount in amount_by_node if amount is not None]
    return sum(known) / cores if known and len(known) == len(amount_by_node) else None
