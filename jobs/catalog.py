"""Every step, declared once. The command line, the runner, the planner and the DAG's operators read this.

Functions are named as text and imported on use, so that reading the catalog loads neither Spark nor TensorFlow.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizing:
    """Rules of thumb for a Spark step's time and memory. The planner refines them from past attempts."""

    measure: str = "fadecast.jobs.planning.work:cycles_in_lake"
    """`module:function`. Given the settings, the inbox and a snapshot, it returns how many units of work there are."""
    time_share: float = 0.05
    """The step's share of the time until the deadline, against the other steps' shares."""
    start_up_s: float = 2
    """The step's own fixed time, beyond starting Spark."""
    driver_s: float = 0.005
    """The driver's time for each unit of work."""
    task_s: float = 0.02
    """The tasks' time for each unit of work, which they share."""
    executor_mb: int = 400
    """The memory of one Python process in an executor, before any data."""
    driver_mb: int = 400
    """The memory of the driver's Python process, before any data."""
    trains: str | None = None
    """The model that the step trains, with one TensorFlow worker in each executor."""


@dataclass(frozen=True)
class Step:
    """One part of a run: its function, and how the runner treats it."""

    name: str
    function: str
    """`module:function`. It takes a `fadecast.jobs.context.StepContext`."""
    spark: Sizing | None = None
    """None for a step that needs no Spark."""
    nightly: bool = True
    """Whether `fadecast run` includes it. An audit is left out, since it follows the step that it audits."""
    backfills: bool = False
    """Whether a range of dates runs it for each day. The other steps run once."""
    audit: str | None = None
    """The step that must pass before this one's changes are seen."""
    unaudited_tables: tuple[str, ...] = ()
    """Tables that it shares with another branch, and whose changes are therefore committed without the audit."""
    branch: str | None = None
    """Names a side branch. If one of its steps fails, the night goes on without the rest of the branch."""
    skip_if: str | None = None
    """`module:function`. Given the settings and a snapshot, it returns why to skip the step, or None."""
    has_work: str | None = None
    """`module:function`. Given the settings, the inbox and a snapshot, it returns whether there is anything to do."""
    state_during: str = "running"
    """The run's state in `runs` while the step runs."""
    state_after: str = "running"
    """The run's state in `runs` once the step has ended."""
    opens_run: bool = False
    """Whether the step begins a run, and so fixes its settings."""
    only_reads: bool = False
    """Such a step takes no claim, runs after a failure too, and is given the `fadecast.jobs.runner.run.Run`."""


# Its driver also runs the audit, with Great Expectations, unless that is deferred.
INGEST = Sizing(
    measure="fadecast.jobs.planning.work:new_logs",
    time_share=0.3,
    start_up_s=10,
    driver_s=0.002,
    task_s=0.03,
    executor_mb=550,
    driver_mb=800,
)
TRAIN = Sizing(
    measure="fadecast.jobs.planning.work:fade_training",
    time_share=0.5,
    start_up_s=15,
    driver_s=0.01,
    task_s=0.05,
    executor_mb=1000,
    driver_mb=800,
    trains="fade",
)
VALIDATE = Sizing(start_up_s=15, driver_mb=800)
FORECAST = Sizing(time_share=0.15)
TRAIN_STATE = Sizing(
    measure="fadecast.jobs.planning.work:state_training",
    time_share=0.2,
    start_up_s=20,
    driver_s=0.5,
    task_s=3,
    executor_mb=1300,
    driver_mb=800,
    trains="state",
)
FORECAST_STATE = Sizing(
    measure="fadecast.jobs.planning.work:measurements_in_lake",
    time_share=0.05,
    start_up_s=3,
    driver_s=0.1,
    task_s=3,
    executor_mb=600,
)
SKIP_WITHOUT_RAW_LOGS = "fadecast.jobs.state.fleet:reason_to_skip"
# Both models' branches write these.
SHARED_TABLES = ("accuracy", "quality_findings")

# In the order of a night.
STEPS = {
    step.name: step
    for step in (
        Step("stage", "fadecast.jobs.ingest.mirror:run", nightly=False, opens_run=True),
        Step(
            "ingest",
            "fadecast.jobs.ingest.nightly:ingest",
            INGEST,
            audit="validate",
            has_work="fadecast.jobs.ingest.nightly:has_work",
            opens_run=True,
        ),
        Step("validate", "fadecast.jobs.validate.step:validate", VALIDATE, nightly=False, state_after="loaded"),
        Step("train", "fadecast.jobs.fade.train:run", TRAIN, backfills=True),
        Step(
            "forecast",
            "fadecast.jobs.fade.forecast:run",
            FORECAST,
            backfills=True,
            audit="check",
            unaudited_tables=SHARED_TABLES,
        ),
        Step(
            "train_state", "fadecast.jobs.state.train:run", TRAIN_STATE, branch="state", skip_if=SKIP_WITHOUT_RAW_LOGS
        ),
        Step(
            "forecast_state",
            "fadecast.jobs.state.forecast:run",
            FORECAST_STATE,
            audit="check",
            unaudited_tables=SHARED_TABLES,
            branch="state",
            skip_if=SKIP_WITHOUT_RAW_LOGS,
        ),
        Step("check", "fadecast.jobs.validate.check:check", nightly=False, state_after="finished"),
        Step("publish", "fadecast.jobs.publish.step:run", state_during="finished", state_after="finished"),
        Step("report", "fadecast.jobs.runner.reporting:run_report_step", only_reads=True),
        Step("maintain", "fadecast.jobs.maintain.step:run", nightly=False, state_after="finished"),
    )
}
NIGHT = tuple(name for name, step in STEPS.items() if step.nightly)
"""The steps of `fadecast run`."""
LOAD = ("ingest",)
"""The steps of `fadecast load`."""
SPARK_STEPS = tuple(name for name, step in STEPS.items() if step.spark)


def steps_audited_by(audit: str) -> list[Step]:
    """Return the steps whose changes stay uncommitted until the step named `audit` has validated them.

    The list is empty unless that step is an audit, such as `validate` or `check`.
    """
    return [step for step in STEPS.values() if step.audit == audit]
