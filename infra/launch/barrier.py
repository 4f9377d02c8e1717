"""Training in Spark barrier tasks, through spark-tensorflow-distributor, until it finishes or cannot."""

import logging
import os
import pickle
import secrets
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from pyspark import TaskContext, cloudpickle
from pyspark.sql import SparkSession
from spark_tensorflow_distributor import MirroredStrategyRunner

from fadecast.infra.launch.child import Orders, Success, run_in_child
from fadecast.infra.launch.failures import Failure
from fadecast.infra.launch.status import StatusReader, StatusWriter
from fadecast.infra.launch.stored_folder import StoredFolder
from fadecast.infra.launch.watchdog import describe_silence
from fadecast.infra.storage import Location
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings.train import Transport
from fadecast.schemas.workers import WorkerGroup

Result = TypeVar("Result")

ATTEMPTS = 3
POLL_SECONDS = 0.5
# The driver gives up a little after the workers would, since they can log more about the cause.
GRACE_SECONDS = 10
# How long to wait for executors to start, and for a lost one to be replaced, before training with fewer workers.
START_WAIT_SECONDS, REPLACEMENT_WAIT_SECONDS = 60, 20
GPUS_PER_TASK = "spark.task.resource.gpu.amount"


def train_on_spark(
    spark: SparkSession,
    job: Callable[[WorkerGroup], Result],
    *,
    workers: int,
    scratch: Location,
    timeout_seconds: float,
    log: Callable[[str], None],
    transport: Transport = "sockets",
) -> Result:
    """Worker 0's result. A lost worker costs one more attempt, which a job with checkpoints resumes.

    `scratch` is a folder that the driver and every executor can reach. What is put there is removed.
    """
    pickled = cloudpickle.dumps(job)  # type: ignore[no-untyped-call]
    gpus = int(float(spark.sparkContext.getConf().get(GPUS_PER_TASK, "0")))
    for attempt in range(1, ATTEMPTS + 1):
        patience = START_WAIT_SECONDS if attempt == 1 else REPLACEMENT_WAIT_SECONDS
        present = _wait_for_slots(spark, workers, min(timeout_seconds, patience), timeout_seconds)
        if present < workers:
            log(f"Spark has room for {present} of the {workers} training workers, so training goes on with that.")
        folder = StoredFolder(scratch / f"attempt-{uuid.uuid4().hex}")
        # The secret travels with the tasks, over Spark's own authenticated connections.
        orders = Orders(pickled, secrets.token_bytes(), transport, timeout_seconds, gpus)
        try:
            outcome = _Attempt(spark, orders, present, folder).run(log)
        finally:
            folder.location.remove()
        if isinstance(outcome, Success):
            result: Result = pickle.loads(outcome.result)
            return result
        if not outcome.is_loss:
            raise FadecastError(outcome.what)
        loss = outcome.what
        if attempt < ATTEMPTS:
            log(f"{loss}. Starting attempt {attempt + 1} of {ATTEMPTS}.")
    raise FadecastError(
        f"{loss}, on the last of {ATTEMPTS} attempts. Check the executors' memory and that they can reach "
        "each other, or raise train.timeout_seconds."
    )


def _slots(spark: SparkSession) -> int:
    """How many tasks can run at once now. It is the figure that Spark itself holds a barrier stage to."""
    context: Any = spark.sparkContext._jsc.sc()
    return int(context.maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile()))


def _wait_for_slots(spark: SparkSession, workers: int, for_all_seconds: float, for_any_seconds: float) -> int:
    started = time.monotonic()
    while (slots := _slots(spark)) < workers and not str(spark.sparkContext.master).startswith("local"):
        waited = time.monotonic() - started
        if slots and waited > for_all_seconds:
            break
        if waited > for_any_seconds:
            raise FadecastError(f"No executor came up in {for_any_seconds:g} s. Check that the queue has room.")
        time.sleep(POLL_SECONDS)
    return min(slots, workers)


@dataclass(frozen=True)
class _Attempt:
    spark: SparkSession
    orders: Orders
    workers: int
    folder: StoredFolder

    def run(self, log: Callable[[str], None]) -> Success | Failure:
        with ThreadPoolExecutor(1) as thread:
            stage = thread.submit(self._run_stage)
            try:
                return self._watch(stage, log)
            finally:
                while not stage.done():
                    self.spark.sparkContext.cancelJobGroup(self.folder.location.name)
                    wait([stage], POLL_SECONDS)

    def _run_stage(self) -> Success:
        context = self.spark.sparkContext
        context.setJobGroup(self.folder.location.name, "training", interruptOnCancel=True)
        # With a handler of its own the runner does not add one that prints.
        chatter = logging.getLogger(MirroredStrategyRunner.__name__)
        chatter.handlers, chatter.propagate = [logging.NullHandler()], False
        gpus = self.orders.gpus
        runner = MirroredStrategyRunner(
            num_slots=self.workers * (gpus or 1), use_gpu=gpus > 0, use_custom_strategy=True
        )
        success: Success = runner.run(_task, orders=self.orders, folder=self.folder)
        return success

    def _watch(self, stage: Future[Success], log: Callable[[str], None]) -> Success | Failure:
        status = StatusReader(self.folder)
        while True:
            is_done = bool(wait([stage], POLL_SECONDS).done)
            for news in status.fresh_news():
                log(news)
            if is_done and not stage.exception():
                return stage.result()
            if failure := status.failure():
                return failure
            if is_done:
                return Failure(f"Spark gave up the training tasks ({_gist(stage.exception())})", is_loss=True)
            if _slots(self.spark) < self.workers:
                return Failure("An executor was lost in training", is_loss=True)
            if status.silent_seconds > self.orders.timeout_seconds + GRACE_SECONDS:
                return Failure(f"Training {describe_silence(self.orders.timeout_seconds)}", is_loss=True)


def _task(orders: Orders, folder: StoredFolder) -> Success:
    """Runs in each barrier task, once the runner has set TF_CONFIG and the visible GPUs."""
    task = TaskContext.get()
    assert task is not None
    status = StatusWriter(folder, task.partitionId(), orders.timeout_seconds)
    cores = max(1, int(task.cpus()))
    with run_in_child(orders, os.environ["TF_CONFIG"], cores, status.heartbeat) as outcome:
        if isinstance(outcome, Success):
            return outcome
        status.fail(outcome)
    raise RuntimeError(outcome.what)


def _gist(error: BaseException | None) -> str:
    """The most telling line of a Spark error: the last that is not part of a stack trace."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line[0].isspace()]
    return lines[-1].lstrip(": ")[:300] if lines else type(error).__name__
