"""The lake's tables that record which file each reading came from, and what was declared of each cell.

With them, ingest can rebuild a cell without reading the inbox again. Only ingest and repair write them. They are
declared here because the lake restores and checks every table, and the audits and the state model read some of them.
"""

from collections.abc import Collection
from dataclasses import replace

from fadecast.schemas.ages import OTHER_AGE_COLUMNS
from fadecast.schemas.contract import Column, Table
from fadecast.schemas.tables.ingest import CELL_ID, CELLS, CYCLES, MEASUREMENTS, SOURCE_ID


def _nullable_columns(table: Table, names: Collection[str]) -> list[Column]:
    """Return the named columns of `table` in its order, each declared as nullable."""
    return [replace(column, required=False) for column in table.columns if column.name in names]


SOURCES = Table(
    "sources",
    "One row per file or sheet, and cell in it.",
    (
        SOURCE_ID,
        Column("origin_id", "integer", "The `source_id` while no other file overlaps this one.", required=True),
        Column("read_id", "integer", "A hash of the file's content and the settings that read it.", required=True),
        Column("path", "text", "The file's path inside the inbox.", required=True),
        Column(
            "sheet",
            "integer",
            "The table's index in the file, from 0. -1 for rows of an earlier version.",
            required=True,
        ),
        CELL_ID,
        Column("is_log", "boolean", "Whether it is a raw log, as opposed to a per-cycle table.", required=True),
        Column("rows", "integer", "Rows that passed the rules.", required=True),
        Column("rows_kept", "integer", "Those of them that no other file had supplied.", required=True),
        Column("rows_quarantined", "integer", "Rows that broke a rule.", required=True),
        Column("rows_repeated", "integer", "Rows that the file itself holds twice.", required=True),
        Column("start_s", "real", "Test time of a log's first row, or a table's first cycle or day.", "s"),
        Column("end_s", "real", "The same for the last row.", "s"),
        Column("start_unix_s", "real", "Wall clock of the first row.", "s"),
        Column("end_unix_s", "real", "Wall clock of the last row.", "s"),
        Column("interval_s", "real", "The usual longest time between rows.", "s"),
        Column("day_first", "boolean", "Whether dates were read day first, where the order matters."),
        Column("swap_s", "real", "How far the clock moves if an ambiguous day and month are swapped.", "s"),
        Column("barcodes", "text", "The barcodes that the file names, one a line."),
        Column(
            "clock_shift_s",
            "real",
            "`swap_s` if the cell's other files show that day and month were swapped, else 0.",
            "s",
            required=True,
        ),
        Column("test_id", "integer", "Shared by the exports of one test.", required=True),
        Column("test_shift_s", "real", "Added to test time to align those exports.", "s", required=True),
        Column("compared_id", "integer", "A hash of the files against which this one was compared."),
        Column("conflict", "text", "Why the rows cannot be used, if another file contradicts them."),
        Column("bookmark", "text", "Where to resume reading if the file grows, as JSON."),
        Column(
            "declared", "text", "What a per-cycle table declares of the cell, as JSON. `cells.csv` takes precedence."
        ),
        Column(
            "rows_read",
            "integer",
            "Data rows that the parser found. Rows that name no cell count towards the sheet's first cell.",
        ),
        Column("rows_empty", "integer", "Those of them that hold no capacity."),
    ),
    key=("source_id",),
    published=False,
)

SET_ASIDE = replace(
    MEASUREMENTS,
    name="set_aside",
    meaning="One row per sample that another file repeats or contradicts. It is used again if that file is removed.",
)

STEPS = Table(
    "steps",
    "One row per unbroken charge or discharge in a raw log.",
    (
        CELL_ID,
        SOURCE_ID,
        Column("direction", "integer", "1 for a charge, -1 for a discharge."),
        Column("start_s", "real", "Test time of the first row.", "s"),
        Column("end_s", "real", "Test time of the last row.", "s"),
        Column("start_unix_s", "real", "Wall clock of the first row.", "s"),
        Column("end_unix_s", "real", "Wall clock of the last row.", "s"),
        Column("capacity_ah", "real", "Charge moved.", "Ah"),
        Column("energy_wh", "real", "Energy moved.", "Wh"),
        Column("current_a", "real", "Magnitude of the current, weighted by charge.", "A"),
        Column("end_current_a", "real", "Magnitude of the last current.", "A"),
        Column("start_v", "real", "The first voltage.", "V"),
        Column("limit_v", "real", "A charge's highest voltage, or a discharge's lowest.", "V"),
        Column("temperature_c", "real", "Mean temperature.", "°C"),
        Column("resistance_ohm", "real", "The cycler's figure, else from the voltage 30 s after a rest.", "Ω"),
        Column("cycler_cycle", "integer", "The cycler's own cycle number."),
        Column("after_gap", "boolean", "Rows are missing just before it."),
        Column("before_gap", "boolean", "Rows are missing just after it."),
        Column("curve_high_v", "real", "The first voltage of `curve_ah`.", "V"),
        Column("curve_pitch_v", "real", "The distance between its voltages.", "V"),
        Column("curve_ah", "reals", "Charge that a discharge had given by each voltage.", "Ah"),
        Column("rest_v", "real", "The voltage just before it, if the cell was at rest.", "V"),
        Column("curve_v", "reals", "A steady discharge's voltage at even shares of its charge.", "V"),
        Column("read_id", "integer", "Set for the last steps of a log, which are replaced if the file grows."),
        Column("constant_voltage_ah", "real", "Charge put in within 10 mV of a charge's highest voltage.", "Ah"),
    ),
    published=False,
)

CYCLE_FIELDS = set(CYCLES.schema.names) - {
    "source_file",
    "coulombic_efficiency",
    "elapsed_days",
    "constant_voltage_share",
    *OTHER_AGE_COLUMNS,
}

REPORTED_CYCLES = Table(
    "reported_cycles",
    "One row per row of a per-cycle table.",
    (
        *_nullable_columns(CYCLES, CYCLE_FIELDS),
        SOURCE_ID,
        Column("cutoff_v", "real", "The lowest voltage.", "V"),
        Column("top_v", "real", "The highest voltage.", "V"),
        Column("voltage_high_v", "real", "The first voltage of `curve_ah`.", "V"),
        Column("voltage_low_v", "real", "The last voltage of `curve_ah`.", "V"),
        Column("curve_ah", "reals", "Charge taken out by each voltage.", "Ah"),
        *_nullable_columns(CYCLES, ["elapsed_days", *OTHER_AGE_COLUMNS]),
        Column("throughput_key", "real", "In a table with neither cycles nor days, the throughput that keys its rows."),
    ),
    published=False,
)

# The stored order of `declared_cells` has its original columns first, and those that were added later at the end.
ORIGINAL_DECLARED_FIELDS = (
    "nominal_capacity_ah",
    "chemistry",
    "protocol",
    "lot",
    "temperature_c",
    "eol_threshold",
    "eol_reference",
    "state",
)
ADDED_DECLARED_FIELDS = (
    "storage_soc",
    "target_life",
    "charge_c_rate",
    "discharge_c_rate",
    "depth_of_discharge",
    "mean_soc",
    "failure_mode",
    "cycler",
    "eol_energy",
    "eol_resistance",
    "declared_test_kind",
    "extras",
)
DECLARED_FIELDS = (*ORIGINAL_DECLARED_FIELDS, *ADDED_DECLARED_FIELDS)

DECLARED_CELLS = Table(
    "declared_cells",
    "One row per row of a `cells.csv`.",
    (
        CELL_ID,
        *_nullable_columns(CELLS, ORIGINAL_DECLARED_FIELDS),
        Column("channel", "text", "The name under which the cell's logs arrive."),
        Column("from_unix_s", "real", "When the cell went onto that channel.", "s"),
        Column("until_unix_s", "real", "When it left.", "s"),
        Column("path", "text", "The file's path inside the inbox.", required=True),
        Column("read_id", "integer", "A hash of the file's content and the settings that read it.", required=True),
        Column(
            "life_id", "integer", "A hash of the end-of-life settings with which the cell was built.", required=True
        ),
        *_nullable_columns(CELLS, ADDED_DECLARED_FIELDS),
    ),
    published=False,
)

# The columns of `cells` that follow from what is declared.
BASIS_FIELDS = ("nominal_basis", "soh_basis", "soh_basis_reason")

PAST_DECLARATIONS = Table(
    "past_declarations",
    "One row per change to what is declared of a cell: its row of `cells` before the change.",
    (
        CELL_ID,
        Column("replaced_on", "date", "The first night on which these values no longer held.", required=True),
        Column("run_id", "text", "The run that replaced them.", required=True),
        *_nullable_columns(CELLS, ("channel", *DECLARED_FIELDS, *BASIS_FIELDS, "cycle_count")),
    ),
    published=False,
)

TABLES = (SOURCES, SET_ASIDE, STEPS, REPORTED_CYCLES, DECLARED_CELLS, PAST_DECLARATIONS)
