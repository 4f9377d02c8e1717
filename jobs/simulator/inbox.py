"""Writes a simulated fleet as the files that a lab would have."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fadecast.jobs.simulator.fleet import CYCLE_PERIOD_S, SimulatedCell
from fadecast.jobs.simulator.samples import samples

SENSOR_FAULT_V = 65535.0
CELLS_PER_TABLE = 100
LOOSE_CONTACT_PLACE, LOOSE_CONTACT_OHM = 3, 0.05


def write_raw_logs(
    inbox: Path,
    fleet: Sequence[SimulatedCell],
    now: datetime,
    *,
    samples_per_cycle: int = 60,
    cycles_per_file: int = 100,
    faults: bool = True,
    loose_contact_at: datetime | None = None,
) -> int:
    """BDF files as they stand at `now`, in a folder per cell, and `cells.csv`. Returns the number of rows.

    With a later `now`, only each running cell's last file changes, and new ones follow it. From `loose_contact_at`,
    one cell has more resistance for the length of a cycle.
    """
    rows = 0
    for place, cell in enumerate(fleet):
        done = cell.cycles_by(now)
        for first in range(0, done, cycles_per_file):
            log = samples(cell, slice(first, min(first + cycles_per_file, done)), samples_per_cycle)
            if loose_contact_at and place == LOOSE_CONTACT_PLACE:
                log = _with_loose_contact(log, loose_contact_at)
            path = inbox / cell.cell_id / f"cycles-{first + 1:05d}.bdf.csv"
            rows += _write(path, _with_fault(log, place, path) if faults and first == 0 else log)
    if faults:
        (inbox / "chamber-door.csv").write_text("opened,closed\n08:10,08:12\n")
    _write_cells(inbox, fleet)
    return rows


def write_cycle_tables(inbox: Path, fleet: Sequence[SimulatedCell], now: datetime) -> int:
    """Per-cycle tables of the full-depth cycles, for fleets too large to log. Returns the number of rows."""
    rows = 0
    for first in range(0, len(fleet), CELLS_PER_TABLE):
        table = pa.concat_tables(_cycle_table(cell, now) for cell in fleet[first : first + CELLS_PER_TABLE])
        rows += _write(inbox / f"cycles-{first + 1:05d}.csv", table)
    _write_cells(inbox, fleet)
    return rows


def _cycle_table(cell: SimulatedCell, now: datetime) -> pa.Table:
    full = np.flatnonzero(cell.depth[: cell.cycles_by(now)] == 1)
    starts = cell.start_unix_s[full].astype("datetime64[s]")
    return pa.table(
        {
            "cell_id": pa.repeat(cell.cell_id, len(full)),
            "cycle": full + 1,
            "discharge_capacity_ah": np.round(cell.soh[full] * cell.nominal_capacity_ah, 5),
            "start_time": starts,
            "end_time": starts + np.timedelta64(CYCLE_PERIOD_S * 3 // 4, "s"),
        }
    )


def _with_fault(log: pa.Table, place: int, path: Path) -> pa.Table:
    """Three of every twelve cells have one of the faults that real logs have."""
    match place % 12:
        case 1:
            volts = np.where(np.arange(log.num_rows) % 997 == 10, SENSOR_FAULT_V, log["voltage_volt"])
            return log.drop_columns("voltage_volt").append_column("voltage_volt", [volts])
        case 6:
            inverted = -log["current_ampere"].to_numpy()
            return log.drop_columns("current_ampere").append_column("current_ampere", [inverted])
        case 9:
            _write(path.with_name(f"copy of {path.name}"), log)
    return log


def _with_loose_contact(log: pa.Table, since: datetime) -> pa.Table:
    seconds = log["unix_time_second"].to_numpy() - since.timestamp()
    drop_v = LOOSE_CONTACT_OHM * log["current_ampere"].to_numpy() * ((seconds >= 0) & (seconds < CYCLE_PERIOD_S))
    volts = np.round(log["voltage_volt"].to_numpy() + drop_v, 4)
    return log.set_column(log.schema.get_field_index("voltage_volt"), "voltage_volt", [volts])


def _write_cells(inbox: Path, fleet: Sequence[SimulatedCell]) -> None:
    rows = [
        {
            "cell_id": cell.cell_id,
            "nominal_capacity_ah": cell.nominal_capacity_ah,
            "chemistry": "simulated NMC",
            "protocol": "simulated, full depth" if cell.depth.min() == 1 else "simulated, partial depth",
            "lot": cell.lot,
            "temperature_c": cell.temperature_c,
            "depth_of_discharge": cell.depth.min(),
        }
        for cell in fleet
    ]
    _write(inbox / "cells.csv", pa.Table.from_pylist(rows))


def _write(path: Path, table: pa.Table) -> int:
    """Leaves an unchanged file untouched, as a cycler would."""
    buffer = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, buffer)
    content = buffer.getvalue().to_pybytes()
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return int(table.num_rows)
