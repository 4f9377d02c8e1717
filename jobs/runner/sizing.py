"""Plans an attempt at a Spark step, and stores its outcome beside the plan."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from fadecast.infra.cluster_description import describe_cluster
from fadecast.infra.peak_memory import PeakMemory
from fadecast.infra.storage import Location
from fadecast.jobs.catalog import STEPS, Sizing
from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import Snapshot, Transaction
from fadecast.jobs.planning.choice import Plan, plan_blind, plan_step, time_budget_s
from fadecast.jobs.planning.work import measure_work
from fadecast.schemas.cluster import Cluster
from fadecast.schemas.errors import ResourceManagerUnavailableError
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.models import MODELS
from fadecast.schemas.tables.planning import PLANS
from fadecast.schemas.tables.runs import RUNS


@dataclass(frozen=True)
class PlannedAttempt:
    plan: Plan
    row: dict[str, Any]
    """Its row of `plans`, as plain JSON values and as yet without an outcome."""
    settings: Settings
    """The settings with the planned number of training workers."""


def sizing_of(name: str) -> Sizing:
    """The catalog's entry for a Spark step, or the default one for a user's own job."""
    return (STEPS[name].spark if name in STEPS else None) or Sizing()


def submitted_mode(settings: Settings) -> str:
    return f"yarn-{settings.spark.deploy_mode}" if settings.spark.on_yarn else "local"


def usual_mode(settings: Settings, tables: Snapshot) -> str:
    """How the next night is likely to run: on one machine, under the DAG or in one process, as the last one did."""
    trainings = (plan for plan in tables.rows(PLANS) if sizing_of(plan["step"]).trains)  # The DAG always submits these.
    last = max(trainings, key=lambda plan: plan["planned_at"], default=None)
    if last and last["mode"] == "process" and not settings.spark.on_yarn:
        return "process"
    return submitted_mode(settings)


def plan_attempt(
    name: str,
    mode: str,
    run_id: str,
    settings: Settings,
    inbox: Location,
    tables: Snapshot,
    what_if: Cluster | None = None,
) -> PlannedAttempt:
    now, history = datetime.now(UTC), tables.rows(PLANS)
    work = measure_work(name, sizing_of(name), settings, inbox, tables)
    attempts = sorted((p for p in history if (p["run_id"], p["step"]) == (run_id, name)), key=lambda p: p["attempt"])
    starts = {run["run_id"]: run["started_at"] for run in tables.read(RUNS, ["run_id", "started_at"]).to_pylist()}
    left_s = settings.plan.deadline_hours * 3600 - (now - starts.get(run_id, now)).total_seconds()
    try:
        cluster = what_if or describe_cluster(settings)
        plan = plan_step(work, mode, settings, cluster, history, attempts, time_budget_s(work, left_s))
    except ResourceManagerUnavailableError as fault:
        plan = plan_blind(work, mode, settings, history, attempts, str(fault))
    if work.trains:
        workers = settings.train.model_copy(update={"workers": plan.chosen.request.executors})
        settings = settings.model_copy(update={"train": workers})
    key = {"run_id": run_id, "step": name, "attempt": attempts[-1]["attempt"] + 1 if attempts else 1}
    return PlannedAttempt(plan, key | {"planned_at": now.isoformat()} | _plan_columns(plan), settings)


def record_attempt(writer: Transaction, row: dict[str, Any], **outcome: Any) -> None:
    """Adds the attempt to `plans`. One that started no Spark is marked `idle`, so that no prediction rests on it."""
    if outcome["outcome"] == "succeeded" and not (outcome["application_id"] and _had_work(writer, row)):
        outcome["outcome"] = "idle"
    row = row | {"planned_at": datetime.fromisoformat(row["planned_at"])}
    # One file, however many nights: every plan reads the whole table.
    writer.replace(PLANS, pa.concat_tables([writer.read(PLANS), PLANS.from_rows([row | outcome])]))


@contextlib.contextmanager
def planned_here(context: StepContext) -> Iterator[None]:
    """Plans and records a step that runs in this process."""
    attempt = plan_attempt(
        context.name, "process", context.run_id, context.settings, context.inbox, context.transaction
    )
    context.settings, started = attempt.settings, time.monotonic()
    with PeakMemory() as memory:
        yield
    record_attempt(
        context.transaction,
        attempt.row,
        outcome="succeeded",
        seconds=time.monotonic() - started,
        executor_peak_mb=memory.workers_mb // attempt.row["executors"],
        driver_peak_mb=memory.driver_mb,
        application_id=context.application_id,
    )


def _had_work(tables: Snapshot, row: dict[str, Any]) -> bool:
    if (model_name := sizing_of(row["step"]).trains) is None:
        return bool(row["work_size"])
    models = tables.read(MODELS, ["run_id", "model_name", "workers"]).to_pylist()
    return any(m["workers"] for m in models if (m["run_id"], m["model_name"]) == (row["run_id"], model_name))


def _plan_columns(plan: Plan) -> dict[str, Any]:
    request, amount = plan.chosen.request, plan.work.amount
    return {
        "mode": request.mode,
        "reason": plan.reason,
        "work_size": amount.size,
        "work_windows": amount.windows,
        "work_exchanges": amount.exchanges,
        "executors": request.executors,
        "executor_cores": request.cores,
        "executor_overhead_mb": request.overhead_mb,
        "driver_overhead_mb": request.driver_overhead_mb,
        "speed": plan.chosen.speed,
        "predicted_seconds": plan.chosen.seconds,
        "margin": plan.model.time.margin,
    }
