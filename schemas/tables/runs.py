"""The table of runs, which is also the lake's only commit point."""

from fadecast.schemas.contract import Column, Table

RUNS = Table(
    "runs",
    "One row per run: a night, a daytime load, maintenance or a change made by hand.",
    (
        Column("run_id", "text", "The run's name.", required=True),
        Column("run_date", "date", "The day that the run is for. It sees no later cycle.", required=True),
        Column("state", "text", "`running`, `loaded` (as far as `cycles`), `finished` or `failed`.", required=True),
        Column("step", "text", "The step that ran last."),
        Column("error", "text", "Why the run failed."),
        Column("master", "text", "The Spark master."),
        Column("workers", "integer", "Training workers; null if the run trained nothing."),
        Column("model_version", "integer", "The model that the run forecasts with."),
        Column("backfill", "boolean", "Whether a later day had been forecast already."),
        Column("started_at", "timestamp", "When the run began.", "UTC", required=True),
        Column("updated_at", "timestamp", "When its last step began or ended.", "UTC", required=True),
        Column("forecast_at", "timestamp", "When its forecasts were committed.", "UTC"),
        Column("published_at", "timestamp", "When it was published.", "UTC"),
        Column("step_seconds", "text", "How long each step took, as a JSON object.", "s"),
        Column("application_ids", "text", "Each Spark step's application id, as a JSON object."),
        Column("settings", "text", "The settings that the run began with, without secrets, as JSON."),
        Column("versions_read", "text", "Each table's Delta version when the run began, as a JSON object."),
        Column("table_versions", "text", "Each table's Delta version after its last step, as a JSON object."),
        Column(
            "commit_number", "integer", "The row with the highest number holds the lake's present state.", required=True
        ),
        Column("claim", "text", "The process that is writing the lake, if any, as a JSON object."),
        Column("counts", "text", "What each step counted, such as the rows that it added, as a JSON object."),
        Column("step_errors", "text", "The errors of failed steps that the run continued without, as a JSON object."),
        Column("forecast_versions", "text", "Each table's Delta version at `forecast_at`, as a JSON object."),
        Column("voided_at", "timestamp", "When it was voided. The run counts again if `forecast_at` is later.", "UTC"),
        Column("void_reason", "text", "Why it was voided."),
        Column("kind", "text", "`night`, `backfill`, `load`, `maintenance`, or `manual` for a change made by hand."),
        Column(
            "task_errors", "text", "The errors of failed Airflow tasks that have not succeeded since, as a JSON object."
        ),
        Column(
            "replaced_by",
            "text",
            "If this row keeps published forecasts that a rerun replaced: the id of the run that was rerun.",
        ),
        Column("published_schema", "text", "The PostgreSQL schema that it was published to."),
    ),
    key=("run_id",),
)

# Computed from `runs` whenever it is read or published, so the lake does not store it.
DAILY_RUNS = Table(
    "daily_runs",
    "One row per day that was forecast: the run that counts, which is its last one that is not voided.",
    (
        Column("run_date", "date", "The day.", required=True),
        Column("run_id", "text", "The run whose rows the histories show for it.", required=True),
        Column("model_version", "integer", "The model that the run forecast with."),
        Column("backfill", "boolean", "Whether a later day had been forecast already."),
        Column("forecast_at", "timestamp", "When its forecasts were committed.", "UTC", required=True),
        Column("is_shown", "boolean", "Whether `forecast` and `cell_status` show this run.", required=True),
    ),
    key=("run_date",),
)

TABLES = (RUNS,)
