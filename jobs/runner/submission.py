"""Plans a step and says how spark-submit is to start it."""

import contextlib
import pkgutil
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
from fadecast.jobs.catalog import STEPS
from fadecast.jobs.ingest.mirror import staged_inbox
from fadecast.jobs.lake import Draft, Lake
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.planning.request import APPLICATION_MASTER_HEAP_MB, APPLICATION_MASTER_OVERHEAD_MB, Request
from fadecast.jobs.runner.attempt import PROBE, Attempt, application_tag
from fadecast.jobs.runner.run import Run, reason_to_skip
from fadecast.jobs.runner.sizing import plan_attempt, sizing_of, submitted_mode
from fadecast.schemas.errors import ResourceManagerUnavailableError, UsageError
from fadecast.schemas.settings import Settings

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


def has_work(run: Run, name: str) -> bool:
    """Return whether this is a Spark step that has anything to do, however little."""
    step, tables = STEPS[name], Lake.of(run.settings).snapshot()
    if step.spark is None or reason_to_skip(run, name, tables):
        return False
    if audited := [other.name for other in STEPS.values() if other.audit == name]:
        drafts = (Draft.find(tables.root, run.run_id, other) for other in audited)
        return any(draft.tables or draft.is_rejected for draft in drafts if draft)
    # On YARN the inbox that a step reads is a mirror on HDFS, which only a submitted step is pointed to.
    if step.has_work is None or run.settings.spark.on_yarn:
        return True
    return bool(pkgutil.resolve_name(step.has_work)(run.settings, run.inbox, tables))


def prepare_step(run: Run, step: str) -> tuple[Attempt, Submission]:
    _require_reachable(run.settings)
    _stop_leftovers(run, step)
    Ledger(Lake.of(run.settings).root).take_over(run.run_id, step)  # Raises before a busy lake costs an application.
    attempt, request = _planned(run, step)
    return attempt, _submission(attempt, request, lambda text: run.say(f"{step}: {text}"))


def prepare_user_job(run: Run, name: str, script: Path, arguments: Sequence[str]) -> tuple[Attempt, Submission]:
    """Plans a user's script like a step. It takes no claim on the lake, so it leaves no row in `plans`."""
    if script.suffix != ".py" or not script.is_file():
        raise UsageError(f"{script} is no Python file on this machine. Give the full path of a PySpark script.")
    _require_reachable(run.settings)
    _stop_leftovers(run, name)
    attempt, request = _planned(run, name)
    attempt = attempt.model_copy(update={"plan": None, "own_job": [str(script.absolute()), *arguments]})
    return attempt, _submission(attempt, request, lambda text: run.say(f"{name}: {text}"))


def prepare_probe(run: Run) -> tuple[Attempt, Submission]:
    """Asks for an executor for each node, as far as there is room, so that as many nodes as may be are tried."""
    _require_reachable(run.settings)
    spark = run.settings.spark
    sizes = (spark.executor_memory_mb, PROBE_OVERHEAD_MB, spark.driver_memory_mb, PROBE_OVERHEAD_MB)
    request = Request(submitted_mode(run.settings), 1, 1, 0, *sizes)
    with contextlib.suppress(ResourceManagerUnavailableError):
        cluster = describe_cluster(run.settings)
        request = replace(request, executors=max(min(len(cluster.nodes), request.room(cluster)), 1))
    attempt = _attempt(run, PROBE, run.inbox.uri, run.settings)
    return attempt, _submission(attempt, request, run.say)


def _planned(run: Run, step: str) -> tuple[Attempt, Request]:
    inbox, tables = staged_inbox(run.settings, run.inbox), Lake.of(run.settings).snapshot()
    planned = plan_attempt(step, submitted_mode(run.settings), run.run_id, run.settings, inbox, tables)
    if planned.plan.work.trains or run.settings.spark.on_yarn:  # Otherwise there was nothing to choose.
        run.say(f"{step}: Planned {planned.plan}")
    attempt = _attempt(run, step, inbox.uri, planned.settings)
    return attempt.model_copy(update={"plan": planned.row}), planned.plan.chosen.request


def _attempt(run: Run, step: str, inbox: str, settings: Settings) -> Attempt:
    return Attempt(
        name=f"{step}-{uuid.uuid4().hex[:12]}",
        step=step,
        run_id=run.run_id,
        run_date=run.run_date,
        inbox=inbox,
        settings=settings,
        defer_audit=run.defer_audit,
    )


def _submission(attempt: Attempt, request: Request, say: Callable[[str], None]) -> Submission:
    settings = attempt.settings
    conf = _conf_on_yarn(attempt, request, say) if settings.spark.on_yarn else local_conf(settings)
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


def _conf_on_yarn(attempt: Attempt, request: Request, say: Callable[[str], None]) -> dict[str, str]:
    from fadecast.infra.yarn.pack import upload_pack
    from fadecast.infra.yarn.properties import gpu_conf, yarn_conf

    settings, training = attempt.settings, sizing_of(attempt.step).trains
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
    sizes["spark.scheduler.minRegisteredResourcesRatio"] = int(attempt.step == PROBE)
    sizes["spark.scheduler.maxRegisteredResourcesWaitingTime"] = "10min"
    tag = application_tag(settings, attempt.run_id, attempt.step)
    shipped = [attempt.file, *map(Path, attempt.own_job[:1])]
    conf = yarn_conf(settings, upload_pack(settings, say), tag, shipped, attempt.inbox) | gpu_conf(request.gpus)
    return conf | {key: str(value) for key, value in sizes.items()} | extra_conf(settings)


def _require_reachable(settings: Settings) -> None:
    require_java()
    if settings.spark.on_yarn and not Location(settings.storage_uri("lake")).is_hdfs:
        raise UsageError(
            "`spark.master` is yarn, whose containers cannot see this storage. Set `storage.root` to hdfs://..."
        )


def _stop_leftovers(run: Run, step: str) -> None:
    """Kills what an earlier attempt left on YARN, which would hold the room that this one needs."""
    if run.settings.spark.on_yarn:
        from fadecast.infra.yarn.applications import kill_tagged

        for stopped in kill_tagged(run.settings, application_tag(run.settings, run.run_id, step)):
            run.say(f"{step}: Stopped {stopped}, which an earlier attempt had left running.")
