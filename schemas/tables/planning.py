"""The table of what each Spark step asked for and what it took."""

from fadecast.schemas.contract import Column, Table

PLANS = Table(
    "plans",
    "One row per attempt at a Spark step: its plan and its outcome.",
    (
        Column("run_id", "text", "The run.", required=True),
        Column("step", "text", "The Spark step.", required=True),
        Column("attempt", "integer", "Counts from 1 within the run and step.", required=True),
        Column("planned_at", "timestamp", "When the plan was made.", "UTC", required=True),
        Column("mode", "text", "`process`, `local`, `yarn-client` or `yarn-cluster`.", required=True),
        Column("reason", "text", "Why these resources were requested, including any fallback.", required=True),
        Column("work_size", "real", "MB of new logs, thousands of cycles or millions of samples.", required=True),
        Column("work_windows", "real", "Thousands of training windows: steps times batch.", required=True),
        Column("executors", "integer", "Executors requested; for training, workers.", required=True),
        Column("executor_cores", "integer", "Cores of each.", required=True),
        Column("executor_overhead_mb", "integer", "Memory of each outside the Java heap.", "MB", required=True),
        Column("driver_overhead_mb", "integer", "The driver's memory outside the Java heap.", "MB", required=True),
        Column("speed", "real", "Speed of the nodes, relative to a typical node.", required=True),
        Column("predicted_seconds", "real", "Predicted run time.", "s", required=True),
        Column("margin", "real", "The prediction's relative error margin.", required=True),
        Column(
            "outcome",
            "text",
            "`succeeded`, `idle` (it needed no Spark), `failed`, `stopped`, `node_lost`, `executor_out_of_memory` or "
            "`driver_out_of_memory`.",
            required=True,
        ),
        Column("seconds", "real", "Run time, start-up included.", "s"),
        Column("executor_peak_mb", "integer", "Most memory that Python held in one executor.", "MB"),
        Column("driver_peak_mb", "integer", "Most memory that Python held in the driver.", "MB"),
        Column("application_id", "text", "Spark's or YARN's name for the application."),
        Column("error", "text", "Why the attempt failed."),
        Column("work_exchanges", "real", "How often each training worker had to exchange gradients or weights."),
    ),
    key=("run_id", "step", "attempt"),
)

TABLES = (PLANS,)
