"""The requests worth considering for a step, each with its predicted time and cost."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from fadecast.infra.spark import local_slots
from fadecast.jobs.planning.prediction import Fit, Past, StepModel, Terms, driver_units, executor_units, time_units
from fadecast.jobs.planning.request import Request
from fadecast.jobs.planning.work import Work
from fadecast.schemas.cluster import Cluster
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings

EXECUTOR_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
EXECUTOR_CORES = (1, 2, 4)
JVM_BEYOND_HEAP_MB = 256
MEMORY_HEADROOM = (0.25, 0.5)  # The least and the most that is added to a predicted peak.
MEMORY_STEP_MB = 64
GPU_BASE_MB = 2048  # For CUDA's own libraries, the weights and the pool of windows.


@dataclass(frozen=True)
class Option:
    request: Request
    speed: float
    seconds_by_term: Terms
    core_hours: float
    energy_wh: float | None
    price: float | None

    @property
    def seconds(self) -> float:
        return sum(self.seconds_by_term.values())

    @property
    def cost(self) -> float:
        return self.core_hours if self.price is None else self.price


def requests(
    work: Work, mode: str, settings: Settings, model: StepModel, memory_kills: Sequence[Past]
) -> list[Request]:
    """Every shape that the settings leave open. After a memory kill, what was killed gets twice as much."""
    spark = settings.spark
    driver_mb = _overhead_mb(model.driver_memory, driver_units(work), memory_kills, "driver")
    options = []
    for executors, cores in _shapes(work, settings):
        executor_mb = _overhead_mb(
            model.executor_memory, executor_units(work, executors, cores), memory_kills, "executor"
        )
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
        options.append(request)
    return options


def priced(request: Request, work: Work, model: StepModel, cluster: Cluster) -> Option:
    """The request with its predicted time, energy and price."""
    nodes = [node for node in cluster.nodes if node.cores]
    speeds = [node.speed for node in nodes] or [1]
    # Training waits for its slowest worker; other tasks go to whichever executor is free.
    speed = min(speeds) if work.trains else statistics.fmean(speeds)
    cores = sum(node.cores for node in nodes)
    if not request.on_yarn:
        speed *= min(cores / request.executors, 1)
    parts = model.time.parts(time_units(work, request.executors, request.cores, speed))
    # A run on one machine holds all of it, whatever it uses.
    core_hours = (request.total(cluster).cores if request.on_yarn else cores) * sum(parts.values()) / 3600
    watts, price = (_per_core([getattr(node, name) for node in nodes], cores) for name in ("watts", "price_per_hour"))
    return Option(request, speed, parts, core_hours, watts and watts * core_hours, price and price * core_hours)


def _shapes(work: Work, settings: Settings) -> list[tuple[int, int]]:
    """The pairs of executors and cores each that the settings allow."""
    spark, train = settings.spark, settings.train
    if not spark.on_yarn and not work.trains:
        return [(local_slots(settings), 1)]
    if not work.trains:
        counts = [spark.executors] if spark.executors else EXECUTOR_COUNTS
        return list(itertools.product(counts, [spark.executor_cores] if spark.executor_cores else EXECUTOR_CORES))
    possible = EXECUTOR_COUNTS if spark.on_yarn else range(1, local_slots(settings) + 1)
    counts = [train.workers] if train.workers else [count for count in possible if count <= train.batch]
    cores = (spark.executor_cores if spark.on_yarn else None) or 1
    if spark.on_yarn and spark.executor_gpus:
        counts = _within_gpu_memory(work, counts, settings)
    return [(count, cores) for count in counts]


def _within_gpu_memory(work: Work, counts: Sequence[int], settings: Settings) -> list[int]:
    """Returns the numbers of workers at which each GPU's part of the batch fits it. YARN itself counts only GPUs."""
    spark, batch_mb = settings.spark, work.amount.batch * work.amount.cost.window_gpu_mb
    needed_mb = {count: GPU_BASE_MB + batch_mb / (count * spark.executor_gpus) for count in counts}
    if fitting := [count for count in counts if needed_mb[count] <= spark.gpu_memory_mb]:
        return fitting
    raise FadecastError(
        f"{work.step} needs about {min(needed_mb.values()):,.0f} MB on each GPU, and `spark.gpu_memory_mb` is "
        f"{spark.gpu_memory_mb:,}. Correct that, lower `train.batch`, or use more workers or GPUs."
    )


def _overhead_mb(fit: Fit, units: Terms, memory_kills: Sequence[Past], role: str) -> int:
    least, most = MEMORY_HEADROOM
    predicted = fit.predict(units) * (1 + min(max(fit.margin, least), most)) + JVM_BEYOND_HEAP_MB
    doubled = [2 * past[f"{role}_overhead_mb"] for past in memory_kills if past["outcome"] == f"{role}_out_of_memory"]
    return math.ceil(max([predicted, *doubled]) / MEMORY_STEP_MB) * MEMORY_STEP_MB


def _per_core(amounts: Sequence[float | None], cores: int) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) / cores if known and len(known) == len(amounts) else None
