"""The tables that the forecast step writes."""

from dataclasses import replace

from fadecast.schemas.contract import Column, Table
from fadecast.schemas.tables import decisions
from fadecast.schemas.tables.decisions import percentile_columns
from fadecast.schemas.tables.ingest import CELL_ID

STATUSES = {
    "ok": "Forecast normally.",
    "wide_bands": "Forecast, but P90 of its life is over 2.5 times P10.",
    "unlike_training": "Forecast, but the cell is unlike those trained on, or its record is suspect.",
    "no_crossing": "Forecast, but the median curve does not reach end of life.",
    "paused": "Paused in `cells.csv`: RUL in cycles, with no dates or alerts.",
    "retired": "Retired in `cells.csv`: RUL in cycles, with no dates or alerts.",
    "stale": "Its data has stopped arriving: RUL in cycles, with no dates or alerts.",
    "past_end_of_life": "Its life has ended: at one of its limits, or by a failure.",
    "below_threshold_from_start": "It has never been above its threshold, as in a cold test, so is not worn out.",
    "too_little_history": "Too few full-depth cycles so far.",
    "no_soh_basis": "It has no cycles that give a state of health.",
    "channel_reused": "Its logs seem to hold more than one cell.",
    "no_data": "It has no cycles up to the run's date.",
    "no_model": "Only in older runs: the fleet was too small to train on.",
    "held_back": "Withheld: its new data or forecast broke a rule, or a single changed value would end its test.",
}


RUN_AND_CELL_COLUMNS = (
    *decisions.RUN_COLUMNS,
    Column("model_version", "integer", "The model used."),
    CELL_ID,
)
ORIGIN_CYCLE = Column("origin_cycle", "integer", "The last good cycle, from which the forecast starts.")

FORECAST = Table(
    "forecast",
    "The newest run's fade curves: one row per cell and future cycle, at most 100 per cell.",
    (
        *RUN_AND_CELL_COLUMNS,
        ORIGIN_CYCLE,
        Column("cycle", "integer", "The cycle that the row forecasts.", required=True),
        Column(
            "expected_date", "date", "When the cell reaches that cycle at its recent cycling rate, if that is known."
        ),
        *percentile_columns("soh", "real", "Full-depth discharge capacity as a fraction of nominal"),
        *percentile_columns("capacity_ah", "real", "Full-depth discharge capacity", "Ah"),
        *percentile_columns("resistance_ohm", "real", "Resistance, if the cell has a resistance limit", "Ω"),
        *percentile_columns("discharge_energy_wh", "real", "Discharge energy, if the cell has an energy limit", "Wh"),
        Column(
            "elapsed_days",
            "real",
            "For a cell counted in days: the age that the row forecasts. `cycle` holds it too.",
            "d",
        ),
        Column("age", "real", "The cell's age by then in its `life_unit`, if SOH follows P50."),
    ),
    key=("cell_id", "cycle"),
)

CELL_STATUS = Table(
    "cell_status",
    "The newest run's result: one row per known cell.",
    (
        *RUN_AND_CELL_COLUMNS,
        Column("method", "text", "`prior`, or the network that was tuned on top of it."),
        Column("status", "text", "One of " + ", ".join(f"`{status}`" for status in STATUSES) + ".", required=True),
        Column("reason", "text", "Why the status is not `ok`."),
        Column("soh", "real", "Present state of health, ignoring brief dips and the recovery after a pause."),
        Column("soh_basis", "text", "Which cycles give SOH: `regular`, `reference` or `none`."),
        Column("eol_soh", "real", "The SOH at which this cell's life ends."),
        ORIGIN_CYCLE,
        *percentile_columns("rul_cycles", "integer", "Life left after the origin", "cycles"),
        Column("eol_cycle", "integer", "The cycle at which life ended, or else its median forecast."),
        *percentile_columns(
            "eol_date", "date", "The day on which life ended, or else will end at the recent cycling rate"
        ),
        Column("cycles_per_day", "real", "The cell's recent cycling rate, pauses excluded.", "1/d"),
        Column("last_data_at", "timestamp", "When its last cycle ended.", "UTC"),
        Column("data_age_days", "real", "The time from `last_data_at` to the start of the run's date.", "d"),
        Column(
            "risk_probability",
            "real",
            "Probability of end of life within `life.at_risk_days` or `life.at_risk_cycles`.",
        ),
        Column("at_risk", "boolean", "Whether that is at least `life.at_risk_probability`.", required=True),
        Column("newly_at_risk", "boolean", "At risk now, and not in the run before.", required=True),
        Column("eol_change_cycles", "integer", "How far `eol_cycle` has moved since the run before.", "cycles"),
        Column("change_cause", "text", "What caused most of that move: `new data` or `new model`."),
        Column("origin_days", "real", "For a cell counted in days: its age where the forecast starts.", "d"),
        *percentile_columns("rul_days", "real", "For a cell counted in days: life left after the origin", "d"),
        Column("eol_days", "real", "For a cell counted in days: the age at which life ended, or its median.", "d"),
        *decisions.CELL_COLUMNS,
        Column(
            "leaned_on", "text", "The other cells that its forecast used, separated by commas, highest weight first."
        ),
        Column("signals_change", "real", "The share by which signals changed its median life: -0.2 is a fifth less."),
        Column(
            "rests_on", "text", "What its forecast rests on: siblings with their lives, signals, or the prior alone."
        ),
        Column("age", "real", "Its age in `life_unit` at the last reading."),
        Column("ends_by", "text", "What ended its life or will: `capacity`, `energy`, `resistance` or `failure`."),
        decisions.THRESHOLD,
    ),
    key=("cell_id",),
)

EOL_BY_MONTH = Table(
    "eol_by_month",
    "When lives end: one row per cell and month, for cells with a known cycling rate.",
    (
        *RUN_AND_CELL_COLUMNS,
        Column("month", "date", "The month's first day.", required=True),
        Column("probability", "real", "Probability that the cell's life ends in that month.", required=True),
    ),
    key=("cell_id", "month"),
)

EOL_WITHIN = Table(
    "eol_within",
    "How likely life is to end soon: one row per forecast cell and horizon of the [life] settings.",
    (
        *RUN_AND_CELL_COLUMNS,
        Column("unit", "text", "`days` from the run's date, or `cycles` from the cell's last.", required=True),
        Column("horizon", "integer", "The number of days or cycles.", required=True),
        Column("probability", "real", "Probability that life has ended by then.", required=True),
    ),
    key=("cell_id", "unit", "horizon"),
)

FORECAST_CHECKS = Table(
    "forecast_checks",
    "Points of past forecasts, kept to be scored once the cell reaches them: the last few per cell and horizon.",
    (
        *RUN_AND_CELL_COLUMNS,
        ORIGIN_CYCLE,
        Column("horizon_cycles", "integer", "How far past the origin the point lies.", "cycles", required=True),
        *percentile_columns("soh", "real", "The SOH forecast"),
        Column("soh_straight_line", "real", "What a straight line through the recent cycles gave."),
        Column("soh_measured", "real", "The reading at that cycle; null if there is none."),
        Column("soh_scored", "real", "What is scored: smoothed readings, held at the threshold once life ends."),
    ),
    key=("cell_id", "horizon_cycles", "origin_cycle"),
)


def _history_table(table: Table) -> Table:
    """Declare the table that keeps every run's rows of `table`."""
    meaning = f"The rows of `{table.name}` from every run."
    return replace(table, name=f"{table.name}_history", meaning=meaning, key=("run_id", *table.key))


FORECAST_HISTORY = _history_table(FORECAST)
CELL_STATUS_HISTORY = _history_table(CELL_STATUS)
HISTORIES = (FORECAST_HISTORY, CELL_STATUS_HISTORY)

TABLES = (FORECAST, CELL_STATUS, EOL_BY_MONTH, EOL_WITHIN, FORECAST_CHECKS, *HISTORIES)
