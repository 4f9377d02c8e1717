"""The tables that ingest writes."""

from fadecast.schemas.contract import Column, Table

CELL_ID = Column("cell_id", "text", "The cell's name in the lab.", required=True)
SOURCE_ID = Column("source_id", "integer", "Joins to `sources`: one file's data for one cell.", required=True)
CURVE_POINTS = 50

FILES = Table(
    "files",
    "One row per inbox file.",
    (
        Column("path", "text", "The file's path inside the inbox.", required=True),
        Column("status", "text", "`loaded`, `duplicate`, `refused` or `ignored`.", required=True),
        Column("reason", "text", "Why the file is not loaded, and what to do."),
        Column("format", "text", "The format detected."),
        Column("content_hash", "text", "A hash of the file's bytes."),
        Column("rows_read", "integer", "Data rows that the parser found: loaded + quarantined + duplicate + empty."),
        Column("rows_loaded", "integer", "Rows stored."),
        Column("rows_quarantined", "integer", "Rows that broke a rule."),
        Column("rows_duplicate", "integer", "Rows that this or another file had already supplied."),
        Column("size_bytes", "integer", "The file's size when it was read.", "bytes"),
        Column("modified_unix_s", "real", "When it had last been changed, as Unix time.", "s"),
        Column("context_hash", "text", "A hash of the settings and metadata with which it was read."),
        Column("run_id", "text", "The run that last read the file."),
        Column("rows_empty", "integer", "Rows of a per-cycle table that hold no capacity, and so are skipped."),
    ),
    key=("path",),
)

# Ingest writes these words in `cells.soh_basis_reason`, and the verdicts look for them there.
STARTS_UNDER_THRESHOLD = "under the end-of-life threshold"
HAS_SHALLOW_ROUTINE = "Its regular cycles give only"

CELLS = Table(
    "cells",
    "One row per cell that a log or `cells.csv` names.",
    (
        CELL_ID,
        Column("nominal_capacity_ah", "real", "The capacity that SOH is a fraction of.", "Ah"),
        Column("nominal_basis", "text", "`declared` in `cells.csv`, or the cell's own `early_capacity`."),
        Column("chemistry", "text", "From `cells.csv`."),
        Column("protocol", "text", "From `cells.csv`."),
        Column("lot", "text", "From `cells.csv`."),
        Column("temperature_c", "real", "Test temperature, from `cells.csv`.", "°C"),
        Column("eol_threshold", "real", "The cell's own end-of-life fraction, if `cells.csv` sets one."),
        Column("eol_reference", "text", "`nominal` or `initial` capacity, if this cell differs from the fleet."),
        Column("state", "text", "`active`, `paused`, `retired` or `failed`.", required=True),
        Column("soh_basis", "text", "Which cycles give SOH: `regular`, `reference` or `none`.", required=True),
        Column("soh_basis_reason", "text", "Why the basis is not `regular`."),
        Column("reuse_reason", "text", "Why these logs seem to hold more than one cell, if they do."),
        Column("cycle_count", "integer", "How many rows the cell has in `cycles`."),
        Column("cycles_hash", "text", "Changes whenever the cell's cycles or discharge curves do."),
        Column("storage_soc", "real", "The state of charge at which the cell is stored, from `cells.csv`."),
        Column("target_life", "real", "The life that the cell should reach, in its `cell_status.life_unit`."),
        Column("charge_c_rate", "real", "The charge current divided by the nominal capacity, from `cells.csv`.", "1/h"),
        Column(
            "discharge_c_rate",
            "real",
            "The discharge current divided by the nominal capacity, from `cells.csv`.",
            "1/h",
        ),
        Column("depth_of_discharge", "real", "The share of its capacity that a cycle uses, from `cells.csv`."),
        Column("mean_soc", "real", "The state of charge in the middle of that range, from `cells.csv`."),
        Column("failure_mode", "text", "How a `failed` cell failed, from `cells.csv`."),
        Column("cycler", "text", "The machine that tests the cell, from `cells.csv`."),
        Column("channel", "text", "The cell's latest channel on that machine, from `cells.csv`."),
        Column("eol_energy", "real", "The fraction of its early energy at which its life ends, from `cells.csv`."),
        Column(
            "eol_resistance", "real", "The multiple of its early resistance at which its life ends, from `cells.csv`."
        ),
        Column("declared_test_kind", "text", "The column `test_kind` of `cells.csv`."),
        Column("test_kind", "text", "`cycled` or `stored`, as `cells.csv` declares or its logs show."),
        Column(
            "counted_in", "text", "`cycles`, or if its logs do not give those, `equivalent_cycles`, `days` or `kwh`."
        ),
        Column("extras", "text", "Other columns of `cells.csv`, as a JSON object. See `life.factors`."),
    ),
    key=("cell_id",),
)

CYCLES = Table(
    "cycles",
    "One row per cell and cycle.",
    (
        CELL_ID,
        Column("cycle", "integer", "The cycle's number in the cell's whole life.", required=True),
        Column("kind", "text", "`regular`, `reference` (a check-up) or `partial`.", required=True),
        Column("discharge_capacity_ah", "real", "Charge taken out.", "Ah"),
        Column("charge_capacity_ah", "real", "Charge put in.", "Ah"),
        Column("discharge_energy_wh", "real", "Energy taken out.", "Wh"),
        Column("charge_energy_wh", "real", "Energy put in.", "Wh"),
        Column("coulombic_efficiency", "real", "Discharge capacity divided by charge capacity."),
        Column("resistance_ohm", "real", "Internal resistance.", "Ω"),
        Column("temperature_c", "real", "Mean temperature.", "°C"),
        Column("discharge_current_a", "real", "Typical magnitude of the discharge current.", "A"),
        Column("start_time", "timestamp", "When the cycle began.", "UTC"),
        Column("end_time", "timestamp", "When the cycle ended.", "UTC"),
        Column("cycler_cycle", "integer", "The cycler's own number for the cycle."),
        Column("extras", "text", "Other numeric columns of a per-cycle table, as a JSON object."),
        Column("source_file", "text", "The file in which the cycle's discharge lies."),
        Column("elapsed_days", "real", "Set only for a cell that is counted in days, whose rows are check-ups.", "d"),
        Column("constant_voltage_share", "real", "The share of the charge put in within 10 mV of its highest voltage."),
        Column("age_days", "real", "Time since the cell's test began.", "d"),
        Column("equivalent_cycles", "real", "`throughput_ah` divided by the nominal capacity."),
        Column("throughput_ah", "real", "All the charge taken out so far, partial cycles included.", "Ah"),
        Column("throughput_kwh", "real", "All the energy taken out so far.", "kWh"),
    ),
    key=("cell_id", "cycle"),
)

DISCHARGE_CURVES = Table(
    "discharge_curves",
    "One row per cell and cycle whose discharge voltage is known.",
    (
        CELL_ID,
        Column("cycle", "integer", "The cycle's number, as in `cycles`.", required=True),
        Column("voltage_high_v", "real", "The grid's first voltage, fixed for the cell.", "V", required=True),
        Column("voltage_low_v", "real", "The grid's last voltage, fixed for the cell.", "V", required=True),
        Column(
            "capacity_ah",
            "reals",
            f"Charge taken out down to each of {CURVE_POINTS} evenly spaced voltages, from high to low.",
            "Ah",
        ),
    ),
    key=("cell_id", "cycle"),
    published=False,
)

MEASUREMENTS = Table(
    "measurements",
    "One row per sample, under the names and units of the Battery Data Format.",
    (
        CELL_ID,
        Column("test_time_second", "real", "Time since the test in this file began.", "s", required=True),
        Column("unix_time_second", "real", "The wall clock, in UTC.", "s"),
        Column("voltage_volt", "real", "Cell voltage.", "V", required=True),
        Column("current_ampere", "real", "Current; positive charges the cell.", "A", required=True),
        Column("net_capacity_ah", "real", "Charge put in minus charge taken out in this file.", "Ah", required=True),
        Column("cycle_count", "integer", "The cycler's own cycle number."),
        Column("step_index", "integer", "The step's number in the cycler's schedule."),
        Column("temperature_t1_celsius", "real", "The cell's temperature, else the chamber's.", "°C"),
        Column("internal_resistance_ohm", "real", "Resistance, as the cycler measured it.", "Ω"),
        Column("source_file", "text", "The file's path inside the inbox.", required=True),
        SOURCE_ID,
    ),
    published=False,
)

QUARANTINE = Table(
    "quarantine",
    "One row per rejected row.",
    (
        Column("path", "text", "The file's path inside the inbox.", required=True),
        Column("line", "integer", "The row's line in the file, or its row in the sheet.", required=True),
        Column("raw_text", "text", "The row as the file has it."),
        Column("rules", "text", "The rules that it broke, separated by commas.", required=True),
        Column("read_id", "integer", "Joins to `sources`: this version of the file.", required=True),
    ),
    published=False,
)

QUALITY_FINDINGS = Table(
    "quality_findings",
    "One row per fault, repair or fallback.",
    (
        Column("run_id", "text", "The run that made the finding.", required=True),
        Column("code", "text", "A short, stable name for the kind of finding.", required=True),
        Column("severity", "text", "`info`, `warning` or `error`.", required=True),
        Column("path", "text", "The file concerned, if any."),
        Column("cell_id", "text", "The cell concerned, if any."),
        Column("rows", "integer", "How many rows are concerned."),
        Column("detail", "text", "What was wrong or repaired.", required=True),
        Column("action", "text", "What to do about it."),
    ),
)

TABLES = (FILES, CELLS, CYCLES, DISCHARGE_CURVES, MEASUREMENTS, QUARANTINE, QUALITY_FINDINGS)
