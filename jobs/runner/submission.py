"""Plans a Spark application, and builds the spark-submit command that starts it."""

import contextlib
import sys
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from fadecast.infra.cluster_description import describe_cluster
from fadecast.infra.java import require_java
from fadecast.infra.spark import extra_conf, local_conf
from fadecast.infra.storage import Location
from fadecast.jobs.ingest.mirror import mirrored_inbox
from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.planning.request import APPLICATION_MASTER_HEAP_MB, APPLICATION_MASTER_OVERHEAD_MB, Request
from fadecast.jobs.runner.attempt import PROBE, Attempt, application_tag
from fadecast.jobs.runner.run import Run
from fadecast.jobs.runner.sizing import plan_attempt, sizing_of, submitted_mode
from fadecast.schemas.errors import ResourceManagerUnavailableError, UsageError
from fadecast.schemas.settings import Settings

PROBE_OVERHEAD_MB = 1280  # Outside the Java heap, where the probe's Python processes load TensorFlow.


class Submission(BaseModel):
    """How to start one Spark application. The DAG's operator reads this as JSON."""

    launcher: list[str]
    """The command that stands in for spark-submit and takes its arguments: the supervisor."""
    master: str
    deploy_mode: str
    name: str
    conf: dict[str, str]
    application: str
    application_args: list[str]

    @property
    def arguments(self) -> list[str]:
        """The command-line arguments for spark-submit."""
        options = ["--master", self.master, "--deploy-mode", self.deploy_mode, "--name", self.name]
        for key, value in self.conf.items():
            options += ["--conf", f"{key}={value}"]
        return [*options, self.application, *self.application_args]


def prepare_step(run: Run, step: str) -> tuple[Attempt, Submission]:
    """Plan an attempt at the step, write its file, and return it with the command to submit it.

    It first kills what earlier attempts left on YARN, and raises BusyError if another run is writing the lake.
    """
    _require_java_and_shared_storage(run.settings)
    _kill_earlier_attempts(run, step)
    Ledger(Lake.of(run.settings).root).take_over(run.run_id, step)  # Raises before a busy lake costs an application.
    attempt, request = _plan(run, step)
    return attempt, _build_submission(attempt, request, lambda text: run.log(f"{step}: {text}"))


def prepare_user_job(run: Run, name: str, script: Path, arguments: Sequence[str]) -> tuple[Attempt, Submission]:
    """Plan a user's PySpark script like a step, and return its attempt with the command to submit it.

    It takes no claim on the lake, so it leaves no row in `plans`.
    """
    if script.suffix != ".py" or not script.is_file():
        raise UsageError(f"{script} is no Python file on this machine. Give the full path of a PySpark script.")
    _require_java_and_shared_storage(run.settings)
    _kill_earlier_attempts(run, name)
    attempt, request = _plan(run, name)
    attempt = attempt.model_copy(update={"plan": None, "user_job": [str(script.absolute()), *arguments]})
    return attempt, _build_submission(attempt, request, lambda text: run.log(f"{name}: {text}"))


def prepare_probe(run: Run) -> tuple[Attempt, Submission]:
    """Return an attempt at `doctor`'s probe, with the command to submit it.

    It asks for one executor for each node, as far as there is room, so that as many nodes as possible are tested.
    """
    _require_java_and_shared_storage(run.settings)
    spark = run.settings.spark
    request = Request(
        submitted_mode(run.settings),
        executors=1,
        cores=1,
        gpus=0,
        heap_mb=spark.executor_memory_mb,
        overhead_mb=PROBE_OVERHEAD_MB,
        driver_heap_mb=spark.driver_memory_mb,
        driver_overhead_mb=PROBE_OVERHEAD_MB,
    )
    with contextlib.suppress(ResourceManagerUnavailableError):
        cluster = describe_cluster(run.settings)
        executors = min(len(cluster.nodes), request.max_executors(cluster))
        request = replace(request, executors=max(executors, 1))
    attempt = _new_attempt(run, PROBE, run.inbox.uri, run.settings)
    return attempt, _build_submission(attempt, request, run.log)


def _plan(run: Run, step: str) -> tuple[Attempt, Request]:
    """Size the step, log the plan, and return a new attempt with the containers to ask for."""
    inbox = mirrored_inbox(run.settings, run.inbox)
    lake = Lake.of(run.settings).snapshot()
    planned = plan_attempt(step, submitted_mode(run.settings), run.run_id, run.settings, inbox, lake)
    if planned.plan.work.trains or run.settings.spark.on_yarn:  # Otherwise there was nothing to choose.
        run.log(f"{step}: Planned {planned.plan}")
    attempt = _new_attempt(run, step, inbox.uri, planned.settings)
    return attempt.model_copy(update={"plan": planned.columns}), planned.plan.chosen.request


def _new_attempt(run: Run, step: str, inbox: str, settings: Settings) -> Attempt:
    """Return an attempt at the step with a fresh name, and as yet no plan."""
    return Attempt(
        name=f"{step}-{uuid.uuid4().hex[:12]}",
        step=step,
        run_id=run.run_id,
        run_date=run.run_date,
        inbox=inbox,
        settings=settings,
        defer_audit=run.defer_audit,
    )


def _build_submission(attempt: Attempt, request: Request, log: Callable[[str], None]) -> Submission:
    """Write the attempt's file, and return the command that submits it with the requested containers."""
    settings = attempt.settings
    conf = _yarn_properties(attempt, request, log) if settings.spark.on_yarn else local_conf(settings)
    attempt.write()
    return Submission(
        launcher=[sys.executable, "-P", "-m", "fadecast.jobs.runner.supervisor", str(attempt.file)],
        master=conf.pop("spark.master", "yarn"),
        deploy_mode="cluster" if settings.spark.driver_on_yarn else "client",
        name=f"fadecast {attempt.step}",
        conf=conf,
        application=str(Path(__file__).with_name("driver.py")),
        application_args=[attempt.file.name if settings.spark.driver_on_yarn else str(attempt.file)],
    )


def _yarn_properties(attempt: Attempt, request: Request, log: Callable[[str], None]) -> dict[str, str]:
    """Upload the packed environment if need be, and return the Spark properties that run the attempt on YARN."""
    from fadecast.infra.yarn.pack import upload_pack
    from fadecast.infra.yarn.properties import gpu_conf, yarn_conf

    settings = attempt.settings
    is_training = sizing_of(attempt.step).trains is not None
    slots = request.executors if is_training else request.executors * request.cores
    properties: dict[str, object] = {
        "spark.executor.instances": request.executors,
        "spark.executor.cores": request.cores,
        "spark.executor.memory": f"{request.heap_mb}m",
        "spark.executor.memoryOverhead": f"{request.overhead_mb}m",
        "spark.driver.memory": f"{request.driver_heap_mb}m",
        "spark.driver.memoryOverhead": f"{request.driver_overhead_mb}m",
        "spark.yarn.am.memory": f"{APPLICATION_MASTER_HEAP_MB}m",
        "spark.yarn.am.memoryOverhead": f"{APPLICATION_MASTER_OVERHEAD_MB}m",
        "spark.default.parallelism": slots,
        "spark.sql.shuffle.partitions": slots,
    }
    if is_training:
        properties |= {
            "spark.task.cpus": request.cores,
            "spark.stage.maxConsecutiveAttempts": 1,  # The launcher retries, with the executors that remain.
        }
    # A step's driver works on while executors start. The probe waits, since it is there to try them all.
    properties["spark.scheduler.minRegisteredResourcesRatio"] = int(attempt.step == PROBE)
    properties["spark.scheduler.maxRegisteredResourcesWaitingTime"] = "10min"
    tag = application_tag(settings, attempt.run_id, attempt.step)
    shipped = [attempt.file, *map(Path, attempt.user_job[:1])]
    conf = yarn_conf(settings, upload_pack(settings, log), tag, shipped, attempt.inbox) | gpu_conf(request.gpus)
    return conf | {key: str(value) for key, value in properties.items()} | extra_conf(settings)


def _require_java_and_shared_storage(settings: Settings) -> None:
    """Raise if there is no Java, or if the master is YARN and the lake is not on HDFS."""
    require_java()
    if settings.spark.on_yarn and not Location(settings.storage_uri("lake")).is_hdfs:
        raise UsageError(
            "`spark.master` is yarn, whose containers cannot see this storage. Set `storage.root` to hdfs://..."
        )


def _kill_earlier_attempts(run: Run, step: str) -> None:
    """Kill the YARN applications of earlier attempts at the step, which would hold the room that this one needs."""
    if run.settings.spark.on_yarn:
        from fadecast.infra.yarn.applications import kill_tagged

        for stopped in kill_tagged(run.settings, application_tag(run.settings, run.run_id, step)):
            run.log(f"{step}: Stopped {stopped}, which an earlier attempt had left running.")
