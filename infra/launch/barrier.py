"""Training on Spark: MirroredStrategyRunner starts a barrier task for each worker, and the driver watches them."""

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

from fadecast.infra.launch.child import WorkerSpec, WorkerSuccess, run_in_child
from fadecast.infra.launch.stored_folder import StoredFolder
from fadecast.infra.launch.task_status import StatusReader, StatusWriter
from fadecast.infra.launch.watchdog import describe_timeout
from fadecast.infra.launch.worker_failure import WorkerFailure
from fadecast.infra.spark import GPUS_PER_TASK_PROPERTY
from fadecast.infra.storage import Location
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings.train import Transport
from fadecast.schemas.workers import WorkerGroup

Result = TypeVar("Result")

MAX_ATTEMPTS = 3
POLL_SECONDS = 0.5
# The driver gives up this long after the workers would, because they can say more about the cause.
GRACE_SECONDS = 10
# How long to wait for executors to start, and for a lost one to be replaced, before training with fewer workers.
START_WAIT_SECONDS = 60
REPLACEMENT_WAIT_SECONDS = 20
MAX_ERROR_CHARACTERS = 300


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
    """Run a job on a group of workers in Spark's executors, and return worker 0's result.

    If a worker is lost, all start again, and a job that has checkpoints resumes from them.

    Args:
        spark: The session whose executors run the workers.
        job: What each worker calls with its view of the group. It is pickled.
        workers: The number of workers wanted. Fewer are used if Spark has no room for them all.
        scratch: A folder that the driver and every executor can reach. What is put there is removed again.
        timeout_seconds: How long a worker may make no progress before it counts as lost.
        log: Receives each line of progress.
        transport: How the workers exchange vectors.

    Raises:
        FadecastError: If no executor starts, the job fails in a worker, or a worker is lost in every attempt.
    """
    pickled_job = cloudpickle.dumps(job)  # type: ignore[no-untyped-call]
    gpus = int(float(spark.sparkContext.getConf().get(GPUS_PER_TASK_PROPERTY, "0")))
    for attempt in range(1, MAX_ATTEMPTS + 1):
        wait_seconds = START_WAIT_SECONDS if attempt == 1 else REPLACEMENT_WAIT_SECONDS
        available = _wait_for_task_slots(spark, workers, min(timeout_seconds, wait_seconds), timeout_seconds)
        if available < workers:
            log(f"Spark has room for {available} of the {workers} training workers, so training goes on with that.")
        status_folder = StoredFolder(scratch / f"attempt-{uuid.uuid4().hex}")
        # The secret travels with the tasks, over Spark's own authenticated connections.
        spec = WorkerSpec(pickled_job, secrets.token_bytes(), transport, timeout_seconds, gpus)
        try:
            outcome = _BarrierAttempt(spark, spec, available, status_folder).run(log)
        finally:
            status_folder.location.remove()
        if isinstance(outcome, WorkerSuccess):
            result: Result = pickle.loads(outcome.pickled_result)
            return result
        if not outcome.is_retryable:
            raise FadecastError(outcome.description)
        last_failure = outcome.description
        if attempt < MAX_ATTEMPTS:
            log(f"{last_failure}. Starting attempt {attempt + 1} of {MAX_ATTEMPTS}.")
    raise FadecastError(
        f"{last_failure}, on the last of {MAX_ATTEMPTS} attempts. Check the executors' memory and that they can reach "
        "each other, or raise train.timeout_seconds."
    )


def _task_slots(spark: SparkSession) -> int:
    """Return how many tasks Spark can run at once now.

    Spark refuses a barrier stage with more tasks than this. PySpark has no public call for it, so the JVM is asked.
    """
    context: Any = spark.sparkContext._jsc.sc()
    return int(context.maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile()))


def _wait_for_task_slots(
    spark: SparkSession, workers: int, wait_for_all_seconds: float, wait_for_any_seconds: float
) -> int:
    """Wait until Spark has a task slot for each worker, and return how many workers can start.

    After `wait_for_all_seconds` any number of slots will do. With none after `wait_for_any_seconds`, it raises
    `FadecastError`. Local Spark never gains slots, so there it does not wait.
    """
    is_local = str(spark.sparkContext.master).startswith("local")
    started = time.monotonic()
    while (slots := _task_slots(spark)) < workers and not is_local:
        waited_seconds = time.monotonic() - started
        if slots and waited_seconds > wait_for_all_seconds:
            break
        if waited_seconds > wait_for_any_seconds:
            raise FadecastError(f"No executor came up in {wait_for_any_seconds:g} s. Check that the queue has room.")
        time.sleep(POLL_SECONDS)
    return min(slots, workers)


@dataclass(frozen=True)
class _BarrierAttempt:
    """One attempt at running all workers, as one Spark barrier stage."""

    spark: SparkSession
    spec: WorkerSpec
    workers: int
    status_folder: StoredFolder
    """Where the tasks write their progress and failures. Its name is also that of the Spark job group."""

    def run(self, log: Callable[[str], None]) -> WorkerSuccess | WorkerFailure:
        """Run the stage, log its progress, and return its outcome. Tasks that are still running then are cancelled."""
        with ThreadPoolExecutor(1) as thread:
            stage = thread.submit(self._run_stage)
            try:
                return self._watch(stage, log)
            finally:
                while not stage.done():
                    self.spark.sparkContext.cancelJobGroup(self.status_folder.location.name)
                    wait([stage], POLL_SECONDS)

    def _run_stage(self) -> WorkerSuccess:
        """Have MirroredStrategyRunner run a task for each worker, and return worker 0's result when all have ended."""
        self.spark.sparkContext.setJobGroup(self.status_folder.location.name, "training", interruptOnCancel=True)
        # The runner adds a log handler that prints, unless its logger already has one.
        runner_logger = logging.getLogger(MirroredStrategyRunner.__name__)
        runner_logger.handlers = [logging.NullHandler()]
        runner_logger.propagate = False
        gpus = self.spec.gpus
        # The runner's slots are GPUs, or tasks if there are none. `use_custom_strategy` stops it creating a strategy.
        runner = MirroredStrategyRunner(
            num_slots=self.workers * (gpus or 1), use_gpu=gpus > 0, use_custom_strategy=True
        )
        success: WorkerSuccess = runner.run(_run_task, spec=self.spec, status_folder=self.status_folder)
        return success

    def _watch(self, stage: Future[WorkerSuccess], log: Callable[[str], None]) -> WorkerSuccess | WorkerFailure:
        """Log the workers' messages until the stage ends, fails, loses an executor or stalls. Return the outcome."""
        status = StatusReader(self.status_folder)
        while True:
            is_done = bool(wait([stage], POLL_SECONDS).done)
            for message in status.read_new_messages():
                log(message)
            if is_done and not stage.exception():
                return stage.result()
            if failure := status.read_failure():
                return failure
            if is_done:
                cause = _summarise_spark_error(stage.exception())
                return WorkerFailure(f"Spark gave up the training tasks ({cause})", is_retryable=True)
            if _task_slots(self.spark) < self.workers:
                return WorkerFailure("An executor was lost in training", is_retryable=True)
            if status.silent_seconds > self.spec.timeout_seconds + GRACE_SECONDS:
                return WorkerFailure(f"Training {describe_timeout(self.spec.timeout_seconds)}", is_retryable=True)


def _run_task(spec: WorkerSpec, status_folder: StoredFolder) -> WorkerSuccess:
    """Run one worker in a child process, and return its result. On failure, record the cause and raise.

    This runs in each barrier task, after the runner has set TF_CONFIG and the visible GPUs.
    """
    task = TaskContext.get()
    assert task is not None
    status = StatusWriter(status_folder, task.partitionId(), spec.timeout_seconds)
    cores = max(1, int(task.cpus()))
    with run_in_child(spec, os.environ["TF_CONFIG"], cores, status.heartbeat) as outcome:
        if isinstance(outcome, WorkerSuccess):
            return outcome
        status.write_failure(outcome)
    raise RuntimeError(outcome.description)


def _summarise_spark_error(error: BaseException | None) -> str:
    """Return the last line of a Spark error that is not part of a stack trace, which usually names the cause."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line[0].isspace()]
    return lines[-1].lstrip(": ")[:MAX_ERROR_CHARACTERS] if lines else type(error).__name__
