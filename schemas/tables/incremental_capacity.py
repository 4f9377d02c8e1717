"""The table of dQ/dV curves, which ingest derives from raw logs."""

from fadecast.schemas.contract import Column, Table
from fadecast.schemas.tables.ingest import CELL_ID

MAX_DQDV_CURVES = 12
MAX_DQDV_VOLTAGES = 300

INCREMENTAL_CAPACITY = Table(
    "incremental_capacity",
    f"One row per cell, cycle and voltage: dQ/dV of up to {MAX_DQDV_CURVES} steady discharges over the cell's life.",
    (
        CELL_ID,
        Column("cycle", "integer", "The cycle's number, as in `cycles`.", required=True),
        Column(
            "voltage_v",
            "real",
            f"One of up to {MAX_DQDV_VOLTAGES} evenly spaced voltages, the same for all of a cell's curves.",
            "V",
            required=True,
        ),
        Column("dq_dv_ah_per_v", "real", "Charge taken out per volt that the voltage fell.", "Ah/V", required=True),
    ),
    key=("cell_id", "cycle", "voltage_v"),
)

TABLES = (INCREMENTAL_CAPACITY,)
