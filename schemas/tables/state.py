"""The tables that the state model writes."""

from fadecast.schemas.contract import PERCENTILES, Column, Table
from fadecast.schemas.tables.ingest import CELL_ID

ANOMALY_ID = Column("anomaly_id", "text", "Names the episode.", required=True)


def _percentile_columns(name: str, meaning: str, unit: str) -> tuple[Column, ...]:
    """Declare the real columns `<name>_p10`, `_p50` and `_p90`, each described as "P10 of <meaning>"."""
    return tuple(Column(f"{name}_p{p}", "real", f"P{p} of {meaning}", unit) for p in PERCENTILES)


STATE_FORECAST = Table(
    "state_forecast",
    "One row per active cell with raw logs and time step of its future load.",
    (
        CELL_ID,
        Column("seconds_ahead", "real", "Time since the cell's last sample.", "s", required=True),
        Column("current_ampere", "real", "The current since the row before; positive charges.", "A", required=True),
        *_percentile_columns("voltage_volt", "the voltage.", "V"),
        *_percentile_columns("temperature_celsius", "the temperature; null if the logs have none.", "°C"),
        Column("charge_left_ah", "real", "What a gentle discharge could still take out at this moment.", "Ah"),
        Column("cutoff_volt", "real", "The voltage at which this cell's discharges end.", "V"),
        *_percentile_columns("cutoff_seconds", "the time until `cutoff_volt`; null if the load ends first.", "s"),
        Column("load", "text", "`planned`, from a load file, or the cell's own `routine`.", required=True),
        Column("caution", "text", "Why this row lies outside the model's training data, if it does."),
        Column("origin_time", "timestamp", "When the cell's last sample was taken, if its logs are dated.", "UTC"),
        Column("model_version", "integer", "The state model that made the forecast.", required=True),
        Column("run_id", "text", "The run that made it.", required=True),
    ),
    key=("cell_id", "seconds_ahead"),
)

ANOMALIES = Table(
    "anomalies",
    "One row per cell and episode in which it stayed far outside the state model's band.",
    (
        ANOMALY_ID,
        CELL_ID,
        Column("measure", "text", "`voltage_volt` or `temperature_celsius`.", required=True),
        Column("start_time", "timestamp", "When the episode began, if the logs are dated.", "UTC"),
        Column("start_second", "real", "The test time in `source_file` at which it began.", "s", required=True),
        Column("duration_seconds", "real", "How long the cell stayed outside the band.", "s", required=True),
        Column("source_file", "text", "The log in which it began.", required=True),
        Column("expected", "real", "The median forecast at the episode's most unusual sample.", required=True),
        Column("seen", "real", "What was measured then.", required=True),
        Column("score", "real", "The error of P50, divided by the distance from P50 to the band's edge."),
        Column("likely_cause", "text", "The usual cause of such an error.", required=True),
        Column("finding_id", "text", "Shared by the episodes of a fault that affected several cells.", required=True),
        Column("cells_affected", "integer", "How many cells share that `finding_id`.", required=True),
        Column("run_id", "text", "The run that found it.", required=True),
    ),
    key=("anomaly_id",),
)

ANOMALY_SAMPLES = Table(
    "anomaly_samples",
    "One row per anomaly and sample in or around it, thinned for drawing.",
    (
        ANOMALY_ID,
        Column("seconds", "real", "Time since the episode began; negative before it.", "s", required=True),
        Column("current_ampere", "real", "The current.", "A", required=True),
        Column("seen", "real", "What was measured, in the unit of the anomaly's `measure`.", required=True),
        *_percentile_columns("expected", "what was forecast.", ""),
    ),
)

STATE_PROGRESS = Table(
    "state_progress",
    "One row per cell: how far its logs have been searched for anomalies.",
    (
        CELL_ID,
        Column("searched_until_s", "real", "Its last sample, on the time line of all its logs.", "s", required=True),
        Column("fingerprint", "text", "A hash of its logs, its load and the model, as last forecast.", required=True),
    ),
    key=("cell_id",),
    published=False,
)

TABLES = (STATE_FORECAST, ANOMALIES, ANOMALY_SAMPLES, STATE_PROGRESS)
