"""Every step, declared once. The command line, the runner, the planner and the DAG's operators read this.

Functions are named as text and imported on use, so that reading the catalog loads neither Spark nor TensorFlow.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizing:
    """What the planner knows of a Spark step until it has watched the step run."""

    measure: str = "fadecast.jobs.planning.work:cycles_in_lake"
    """The function that says how much work there is."""
    time_share: float = 0.05
    """The step's share of the time until the deadline, against the other steps' shares."""
    start_up_s: float = 2
    driver_s: float = 0.005
    """For each unit of work."""
    task_s: float = 0.02
    """For each unit of work, shared among the tasks."""
    executor_mb: int = 400
    driver_mb: int = 400
    trains: str | None = None
    """The model that the step trains, with one TensorFlow worker in each executor."""


@dataclass(frozen=True)
class Step:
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
    """Tables that it shares with another branch, and so commits at once."""
    branch: str | None = None
    """Names a side branch. If one of its steps fails, the night goes on without the rest of the branch."""
    skip_if: str | None = None
    """`module:function`. Given the settings and a snapshot, it returns why to skip the step, or None."""
    has_work: str | None = None
    """`module:function`. Given the settings, the inbox and a snapshot, it returns whether to submit the step."""
    state_during: str = "running"
    state_after: str = "running"
    """The run's state in `runs` once the step has ended."""
    opens_run: bool = False
    """Whether the step begins a run, and so fixes its settings."""
    only_reads: bool = False
    """Such a step takes no claim, runs after a failure too, and is given the `fadecast.jobs.runner.night.Run`."""


# Its driver also runs the audit, with Great Expectations, unless that is deferred.
INGEST = Sizing("fadecast.jobs.planning.work:new_logs", 0.3, 10, 0.002, 0.03, executor_mb=550, driver_mb=800)
TRAIN = Sizing(
    "fadecast.jobs.planning.work:fade_training", 0.5, 15, 0.01, 0.05, executor_mb=1000, driver_mb=800, trains="fade"
)
VALIDATE = Sizing(start_up_s=15, driver_mb=800)
FORECAST = Sizing(time_share=0.15)
TRAIN_STATE = Sizing(
    "fadecast.jobs.planning.work:state_training", 0.2, 20, 0.5, 3, executor_mb=1300, driver_mb=800, trains="state"
)
FORECAST_STATE = Sizing("fadecast.jobs.planning.work:measurements_in_lake", 0.05, 3, 0.1, 3, executor_mb=600)
NO_RAW_LOGS = "fadecast.jobs.state.fleet:reason_to_skip"
# Both models' branches write these.
SHARED = ("accuracy", "quality_findings")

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
            unaudited_tables=SHARED,
        ),
        Step("train_state", "fadecast.jobs.state.train:run", TRAIN_STATE, branch="state", skip_if=NO_RAW_LOGS),
        Step(
            "forecast_state",
            "fadecast.jobs.state.forecast:run",
            FORECAST_STATE,
            audit="check",
            unaudited_tables=SHARED,
            branch="state",
            skip_if=NO_RAW_LOGS,
        ),
        Step("check", "fadecast.jobs.validate.check:check", nightly=False, state_after="finished"),
        Step("publish", "fadecast.jobs.publish.step:run", state_during="finished", state_after="finished"),
        Step("report", "fadecast.jobs.runner.reporting:write", only_reads=True),
        Step("maintain", "fadecast.jobs.maintain.step:run", nightly=False, state_after="finished"),
    )
}
NIGHT = tuple(name for name, step in STEPS.items() if step.nightly)
LOAD = NIGHT[:1]
SPARK_STEPS = tuple(name for name, step in STEPS.items() if step.spark)
