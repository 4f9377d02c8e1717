"""Plans an attempt at a Spark step, and stores the plan beside its outcome in `plans`."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import cast

import pyarrow as pa

from fadecast.infra.cluster_description import describe_cluster
from fadecast.infra.peak_memory import PeakMemory
from fadecast.infra.storage import Location
from fadecast.jobs.catalog import STEPS, Sizing
from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import Snapshot, Transaction
from fadecast.jobs.planning.choice import Plan, plan_step, plan_without_cluster, time_budget_s
from fadecast.jobs.planning.plan_rows import PastAttempt, PlanColumns
from fadecast.jobs.planning.work import measure_work
from fadecast.schemas.cluster import Cluster
from fadecast.schemas.errors import ResourceManagerUnavailableError
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.models import MODELS
from fadecast.schemas.tables.planning import PLANS
from fadecast.schemas.tables.runs import RUNS
from fadecast.schemas.units import HOUR_S

IN_PROCESS = "process"  # The `mode` of a step that spark-submit did not start.


@dataclass(frozen=True)
class PlannedAttempt:
    """The plan for one attempt at a step, and what follows from it."""

    plan: Plan
    columns: PlanColumns
    """Its row of `plans`, as yet without an outcome."""
    settings: Settings
    """The settings with the planned number of training workers."""


@dataclass(frozen=True)
class AttemptOutcome:
    """The columns of `plans` that say how an attempt went."""

    outcome: str
    seconds: float
    executor_peak_mb: int | None
    driver_peak_mb: int | None
    application_id: str | None
    error: str | None = None


def sizing_of(name: str) -> Sizing:
    """Return the catalog's sizing rules for the Spark step of this name, or the defaults for a user's own job."""
    step = STEPS.get(name)
    return step.spark if step and step.spark else Sizing()


def submitted_mode(settings: Settings) -> str:
    """Return the `plans.mode` of a step that spark-submit starts: `local`, `yarn-client` or `yarn-cluster`."""
    return f"yarn-{settings.spark.deploy_mode}" if settings.spark.on_yarn else "local"


def usual_mode(settings: Settings, lake: Snapshot) -> str:
    """Return the `plans.mode` in which the next night is likely to run.

    Without YARN, the DAG starts steps with spark-submit, while `fadecast run` keeps them in its own process. The mode
    of the last training step tells which of the two is in use, since the DAG always submits that step.
    """
    trainings = (attempt for attempt in _read_attempts(lake) if sizing_of(attempt["step"]).trains)
    last = max(trainings, key=lambda attempt: attempt["planned_at"], default=None)
    if last and last["mode"] == IN_PROCESS and not settings.spark.on_yarn:
        return IN_PROCESS
    return submitted_mode(settings)


def plan_attempt(
    name: str,
    mode: str,
    run_id: str,
    settings: Settings,
    inbox: Location,
    lake: Snapshot,
    cluster: Cluster | None = None,
) -> PlannedAttempt:
    """Plan the run's next attempt at the named step, from its work, past attempts and the time left to the deadline.

    It plans for the given `cluster`, or by default for the real one as it is now. It stores nothing.
    """
    now = datetime.now(UTC)
    work = measure_work(name, sizing_of(name), settings, inbox, lake)
    history = _read_attempts(lake)
    earlier_attempts = [past for past in history if past["run_id"] == run_id and past["step"] == name]
    budget_s = time_budget_s(work, _seconds_to_deadline(run_id, settings, lake, now))
    try:
        cluster = cluster or describe_cluster(settings)
        plan = plan_step(work, mode, settings, cluster, history, earlier_attempts, budget_s)
    except ResourceManagerUnavailableError as error:
        plan = plan_without_cluster(work, mode, settings, history, earlier_attempts, str(error))

    request = plan.chosen.request
    if work.trains:
        train = settings.train.model_copy(update={"workers": request.executors})
        settings = settings.model_copy(update={"train": train})
    columns = PlanColumns(
        run_id=run_id,
        step=name,
        attempt=max((past["attempt"] for past in earlier_attempts), default=0) + 1,
        planned_at=now,
        mode=request.mode,
        reason=plan.reason,
        work_size=work.amount.size,
        work_windows=work.amount.windows,
        work_exchanges=work.amount.exchanges,
        executors=request.executors,
        executor_cores=request.cores,
        executor_overhead_mb=request.overhead_mb,
        driver_overhead_mb=request.driver_overhead_mb,
        speed=plan.chosen.speed,
        predicted_seconds=plan.chosen.seconds,
        margin=plan.model.time.margin,
    )
    return PlannedAttempt(plan, columns, settings)


def record_attempt(transaction: Transaction, plan: PlanColumns, outcome: AttemptOutcome) -> None:
    """Add the attempt to `plans`.

    One that succeeded, but started no Spark or had no work, is marked `idle` so that predictions ignore it.
    """
    row = asdict(plan) | asdict(outcome)
    if outcome.outcome == "succeeded" and not (outcome.application_id and _had_work(transaction, plan)):
        row["outcome"] = "idle"
    # One file, however many nights: every plan reads the whole table.
    transaction.replace(PLANS, pa.concat_tables([transaction.read(PLANS), PLANS.from_rows([row])]))


@contextlib.contextmanager
def plan_in_process(context: StepContext) -> Iterator[None]:
    """Plan the step that the block runs in this process, and add it to `plans` if it succeeds.

    The context's settings get the planned number of training workers.
    """
    transaction = context.transaction
    planned = plan_attempt(context.name, IN_PROCESS, context.run_id, context.settings, context.inbox, transaction)
    context.settings = planned.settings
    started = time.monotonic()
    with PeakMemory() as memory:
        yield
    outcome = AttemptOutcome(
        outcome="succeeded",
        seconds=time.monotonic() - started,
        executor_peak_mb=memory.workers_mb // planned.columns.executors,
        driver_peak_mb=memory.driver_mb,
        application_id=context.application_id,
    )
    record_attempt(transaction, planned.columns, outcome)


def _read_attempts(lake: Snapshot) -> list[PastAttempt]:
    """Return every row of `plans`."""
    return cast(list[PastAttempt], lake.rows(PLANS))


def _seconds_to_deadline(run_id: str, settings: Settings, lake: Snapshot, now: datetime) -> float:
    """Return the time from `now` until `plan.deadline_hours` after the run began. A new run begins now."""
    runs = lake.read(RUNS, ["run_id", "started_at"]).to_pylist()
    started_at: datetime = next((run["started_at"] for run in runs if run["run_id"] == run_id), now)
    return settings.plan.deadline_hours * HOUR_S - (now - started_at).total_seconds()


def _had_work(lake: Snapshot, plan: PlanColumns) -> bool:
    """Return whether the planned step had data to process, or, for a training step, whether it trained a network."""
    model_name = sizing_of(plan.step).trains
    if model_name is None:
        return bool(plan.work_size)
    models = lake.read(MODELS, ["run_id", "model_name", "workers"]).to_pylist()
    return any(
        model["workers"] for model in models if model["run_id"] == plan.run_id and model["model_name"] == model_name
    )
