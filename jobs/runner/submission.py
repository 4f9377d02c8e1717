"""Plans a step and says how spark-submit is to start it."""

import contextlib
import sys
import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from infra.java import require_java
from infra.sensing import sense
from infra.spark import extra_conf, local_conf
from jobs.ingest.stage import staged_inbox
from jobs.lake import Lake
from jobs.lake.ledger import Ledger
from jobs.planning.request import APPLICATION_MASTER_HEAP_MB, APPLICATION_MASTER_OVERHEAD_MB, Request
from jobs.runner.attempt import Attempt, application_tag
from jobs.runner.night import Run
from jobs.runner.sizing import plan_attempt, submitted_mode
from schemas.errors import UnansweredError, UsageError
from schemas.settings import Settings

PROBE_OVERHEAD_MB = 1280


class Submission(BaseModel):
    """The DAG's operator reads this as JSON. `launcher` stands in for spark-submit and takes its arguments."""

    launcher: list[str]
    master: str
    deploy_mode: str
    name: str
    conf: dict[str, str]
    application: str
    application_args: list[str]

    @property
    def arguments(self) -> list[str]:
        properties = [word for key, value in self.conf.items() for word in ("--conf", f"{key}={value}")]
        where = ["--master", self.master, "--deploy-mode", self.deploy_mode, "--name", self.name]
        return [*where, *properties, self.application, *self.application_args]


def prepare_step(run: Run, step: str) -> tuple[Attempt, Submission]:
    def say(text: str) -> None:
        run.say(f"{step}: {text}")

    _require_reachable(run.settings)
    lake = Lake.of(run.settings)
    Ledger(lake.root).take_over(run.run_id)  # Writes nothing, but raises before a busy lake costs an application.
    _stop_leftovers(run, step, say)
    inbox, tables = staged_inbox(run.settings, run.inbox), lake.snapshot()
    planned = plan_attempt(step, submitted_mode(run.settings), run.run_id, run.settings, inbox, tables)
    if step == "train" or run.settings.spark.on_yarn:
        say(f"Planned {planned.plan}")
    attempt = _attempt(run, step, inbox.uri, planned.settings).model_copy(update={"plan": planned.row})
    return attempt, _submission(attempt, planned.plan.chosen.request, say)


def prepare_probe(run: Run) -> tuple[Attempt, Submission]:
    """Asks for an executor for each node, as far as there is room, so that as many nodes as may be are tried."""
    _require_reachable(run.settings)
    spark = run.settings.spark
    sizes = (spark.executor_memory_mb, PROBE_OVERHEAD_MB, spark.driver_memory_mb, PROBE_OVERHEAD_MB)
    request = Request(submitted_mode(run.settings), 1, 1, 0, *sizes)
    with contextlib.suppress(UnansweredError):
        cluster = sense(run.settings)
        request = replace(request, executors=max(min(len(cluster.nodes), request.room(cluster)), 1))
    attempt = _attempt(run, "probe", run.inbox.uri, run.settings)
    return attempt, _submission(attempt, request, run.say)


def _attempt(run: Run, step: str, inbox: str, settings: Settings) -> Attempt:
    name = f"{step}-{uuid.uuid4().hex[:12]}"
    return Attempt(
        name=name, step=step, run_id=run.run_id, run_date=run.run_date, inbox=inbox, settings=settings, plan=None
    )


def _submission(attempt: Attempt, request: Request, say: Callable[[str], None]) -> Submission:
    settings = attempt.settings
    conf = _conf_on_yarn(attempt, request, say) if settings.spark.on_yarn else local_conf(settings)
    attempt.write()
    return Submission(
        launcher=[sys.executable, "-P", "-m", "jobs.runner.supervisor", str(attempt.file)],
        master=conf.pop("spark.master", "yarn"),
        deploy_mode="cluster" if settings.spark.driver_on_yarn else "client",
        name=f"fadecast {attempt.step}",
        conf=conf,
        application=str(Path(__file__).with_name("driver.py")),
        application_args=[attempt.file.name if settings.spark.driver_on_yarn else str(attempt.file)],
    )


def _conf_on_yarn(attempt: Attempt, request: Request, say: Callable[[str], None]) -> dict[str, str]:
    from infra.yarn.pack import stage_pack
    from infra.yarn.properties import gpu_conf, yarn_conf

    settings, training = attempt.settings, attempt.step == "train"
    slots = request.executors * (1 if training else request.cores)
    sizes: dict[str, object] = {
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
    if training:
        sizes |= {
            "spark.task.cpus": request.cores,
            "spark.stage.maxConsecutiveAttempts": 1,  # The launcher retries, with the executors that remain.
        }
    # A step's driver works on while executors start. The probe waits, since it is there to try them all.
    sizes["spark.scheduler.minRegisteredResourcesRatio"] = int(attempt.step == "probe")
    sizes["spark.scheduler.maxRegisteredResourcesWaitingTime"] = "10min"
    tag = application_tag(settings, attempt.run_id, attempt.step)
    conf = yarn_conf(settings, stage_pack(settings, say), tag, attempt.file) | gpu_conf(request.gpus)
    return conf | {key: str(value) for key, value in sizes.items()} | extra_conf(settings)


def _require_reachable(settings: Settings) -> None:
    require_java()
    if settings.spark.on_yarn and "://" not in settings.stored("lake"):
        raise UsageError(
            "`spark.master` is yarn, whose containers cannot see this disk. Set `storage.root` to hdfs://..."
        )


def _stop_leftovers(run: Run, step: str, say: Callable[[str], None]) -> None:
    """An application outlives an Airflow worker that dies, and would hold the room that the retry needs."""
    if run.settings.spark.on_yarn:
        from infra.yarn.resourcemanager import ResourceManager

        with contextlib.suppress(UnansweredError):  # The plan records that.
            for stopped in ResourceManager.of(run.settings).kill_tagged(
                application_tag(run.settings, run.run_id, step)
            ):
                say(f"Stopped {stopped}, which an earlier attempt had left running.")
