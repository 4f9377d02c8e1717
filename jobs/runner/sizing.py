"""Plans an attempt at a Spark step, and stores its outcome beside the plan."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from infra.peak_memory import PeakMemory
from infra.sensing import sense
from infra.storage import Location
from jobs.catalog import STEPS
from jobs.context import StepContext
from jobs.lake import Snapshot, Writer
from jobs.planning.choice import Plan, plan_blind, plan_step, time_budget_s
from jobs.planning.work import measure_work
from schemas.cluster import Cluster
from schemas.errors import UnansweredError
from schemas.settings import Settings
from schemas.tables.planning import PLANS
from schemas.tables.runs import RUNS

SPARK_STEPS = tuple(name for name, step in STEPS.items() if step.spark)


@dataclass(frozen=True)
class PlannedAttempt:
    plan: Plan
    row: dict[str, Any]
    """Its row of `plans`, as plain JSON values and as yet without an outcome."""
    settings: Settings
    """The settings with the planned number of training workers."""


def submitted_mode(settings: Settings) -> str:
    return f"yarn-{settings.spark.deploy_mode}" if settings.spark.on_yarn else "local"


def usual_mode(settings: Settings, tables: Snapshot) -> str:
    """On one machine, nights run either under the DAG or in the process of `fadecast run`: whichever was last."""
    last = max(tables.rows(PLANS), key=lambda plan: plan["planned_at"], default=None)
    return "process" if last and last["mode"] == "process" and not settings.spark.on_yarn else submitted_mode(settings)


def plan_attempt(
    name: str,
    mode: str,
    run_id: str,
    settings: Settings,
    inbox: Location,
    tables: Snapshot,
    what_if: Cluster | None = None,
) -> PlannedAttempt:
    now, history, work = datetime.now(UTC), tables.rows(PLANS), measure_work(name, settings, inbox, tables)
    attempts = sorted((p for p in history if (p["run_id"], p["step"]) == (run_id, name)), key=lambda p: p["attempt"])
    starts = {run["run_id"]: run["started_at"] for run in tables.read(RUNS, ["run_id", "started_at"]).to_pylist()}
    left_s = settings.plan.deadline_hours * 3600 - (now - starts.get(run_id, now)).total_seconds()
    try:
        cluster = what_if or sense(settings)
        plan = plan_step(work, mode, settings, cluster, history, attempts, time_budget_s(name, left_s))
    except UnansweredError as fault:
        plan = plan_blind(work, mode, settings, history, attempts, str(fault))
    if name == "train":
        workers = settings.train.model_copy(update={"workers": plan.chosen.request.executors})
        settings = settings.model_copy(update={"train": workers})
    key = {"run_id": run_id, "step": name, "attempt": attempts[-1]["attempt"] + 1 if attempts else 1}
    return PlannedAttempt(plan, key | {"planned_at": now.isoformat()} | _plan_columns(plan), settings)


def record_attempt(writer: Writer, row: dict[str, Any], **outcome: Any) -> None:
    """An attempt that found nothing to do is kept apart, since its time says nothing of a real one."""
    had_work = writer.run["workers"] if row["step"] == "train" else row["work_size"]
    if outcome["outcome"] == "succeeded" and not (had_work and outcome["application_id"]):
        outcome["outcome"] = "idle"
    row = row | {"planned_at": datetime.fromisoformat(row["planned_at"])}
    # One file, however many nights: every plan reads the whole table.
    writer.replace(PLANS, pa.concat_tables([writer.read(PLANS), PLANS.from_rows([row | outcome])]))


@contextlib.contextmanager
def planned_here(step: StepContext) -> Iterator[None]:
    """Plans and records a step that runs in this process."""
    attempt = plan_attempt(step.name, "process", step.run_id, step.settings, step.inbox, step.writer)
    step.settings, started = attempt.settings, time.monotonic()
    with PeakMemory() as memory:
        yield
    record_attempt(
        step.writer,
        attempt.row,
        outcome="succeeded",
        seconds=time.monotonic() - started,
        executor_peak_mb=memory.workers_mb // attempt.row["executors"],
        driver_peak_mb=memory.own_mb,
        application_id=step.application_id,
    )


def _plan_columns(plan: Plan) -> dict[str, Any]:
    request = plan.chosen.request
    return {
        "mode": request.mode,
        "reason": plan.reason,
        "work_size": plan.work.size,
        "work_windows": plan.work.windows,
        "executors": request.executors,
        "executor_cores": request.cores,
        "executor_overhead_mb": request.overhead_mb,
        "driver_overhead_mb": request.driver_overhead_mb,
        "speed": plan.chosen.speed,
        "predicted_seconds": plan.chosen.seconds,
        "margin": plan.model.time.margin,
    }
