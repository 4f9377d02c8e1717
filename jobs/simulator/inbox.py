"""Writes a simulated fleet as the files that a lab would have."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fadecast.jobs.simulator.fleet import CYCLE_PERIOD_S, SimulatedCell
from fadecast.jobs.simulator.samples import samples

# What a failed sensor reads, and in which row of each so many.
SENSOR_FAULT_V = 65535.0
SENSOR_FAULT_ROW, SENSOR_FAULT_PERIOD = 10, 997
# Of each twelve cells, those at these indices have a fault in their first file.
FAULT_PERIOD = 12
SENSOR_FAULT_CELL, INVERTED_CURRENT_CELL, COPIED_FILE_CELL = 1, 6, 9
CELLS_PER_TABLE = 100
# The index of the cell that can have a loose contact, and the resistance that this adds.
LOOSE_CONTACT_CELL, LOOSE_CONTACT_OHM = 3, 0.05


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
    """Write the fleet's logs as they stand at `now`, in a folder for each cell, and `cells.csv`.

    The logs are in Battery Data Format (BDF). Called again with a later `now`, it changes only each running cell's last
    file, and adds new ones after it.

    Args:
        inbox: The folder to write to.
        fleet: The cells.
        now: Only cycles that have ended by then are written.
        samples_per_cycle: About how many rows each cycle has.
        cycles_per_file: How many cycles each file holds.
        faults: Whether to add the faults that real logs have, and a file that is no log.
        loose_contact_at: From then on, one cell has more resistance for the length of a cycle.

    Returns:
        The number of rows in the logs, not counting copied files.
    """
    rows = 0
    for index, cell in enumerate(fleet):
        done = cell.cycles_by(now)
        for first in range(0, done, cycles_per_file):
            log = samples(cell, slice(first, min(first + cycles_per_file, done)), samples_per_cycle)
            if loose_contact_at and index == LOOSE_CONTACT_CELL:
                log = _with_loose_contact(log, loose_contact_at)
            path = inbox / cell.cell_id / f"cycles-{first + 1:05d}.bdf.csv"
            if faults and first == 0:
                log = _add_fault(log, index, path)
            rows += _write_if_changed(path, log)
    if faults:
        (inbox / "chamber-door.csv").write_text("opened,closed\n08:10,08:12\n")
    _write_cells_csv(inbox, fleet)
    return rows


def write_cycle_tables(inbox: Path, fleet: Sequence[SimulatedCell], now: datetime) -> int:
    """Write per-cycle tables of the full-depth cycles up to `now`, and `cells.csv`, and return the number of rows.

    This serves for fleets too large to write as raw logs.
    """
    rows = 0
    for first in range(0, len(fleet), CELLS_PER_TABLE):
        table = pa.concat_tables(_cycle_table(cell, now) for cell in fleet[first : first + CELLS_PER_TABLE])
        rows += _write_if_changed(inbox / f"cycles-{first + 1:05d}.csv", table)
    _write_cells_csv(inbox, fleet)
    return rows


def _cycle_table(cell: SimulatedCell, now: datetime) -> pa.Table:
    """Return a row, with its capacity and times, for each full-depth cycle that the cell has completed by `now`."""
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


def _add_fault(log: pa.Table, cell_index: int, path: Path) -> pa.Table:
    """Return the log with the fault that `cell_index` calls for, if any: wild voltages, or current of the wrong sign.

    The third kind of fault leaves the log as it is, and writes a duplicate of it beside `path`.
    """
    fault = cell_index % FAULT_PERIOD
    if fault == SENSOR_FAULT_CELL:
        is_faulty = np.arange(log.num_rows) % SENSOR_FAULT_PERIOD == SENSOR_FAULT_ROW
        volts = np.where(is_faulty, SENSOR_FAULT_V, log["voltage_volt"])
        return log.drop_columns("voltage_volt").append_column("voltage_volt", [volts])
    if fault == INVERTED_CURRENT_CELL:
        inverted = -log["current_ampere"].to_numpy()
        return log.drop_columns("current_ampere").append_column("current_ampere", [inverted])
    if fault == COPIED_FILE_CELL:
        _write_if_changed(path.with_name(f"copy of {path.name}"), log)
    return log


def _with_loose_contact(log: pa.Table, since: datetime) -> pa.Table:
    """Return the log with the voltage that extra resistance gives, for one cycle period from `since`."""
    seconds = log["unix_time_second"].to_numpy() - since.timestamp()
    drop_v = LOOSE_CONTACT_OHM * log["current_ampere"].to_numpy() * ((seconds >= 0) & (seconds < CYCLE_PERIOD_S))
    volts = np.round(log["voltage_volt"].to_numpy() + drop_v, 4)
    return log.set_column(log.schema.get_field_index("voltage_volt"), "voltage_volt", [volts])


def _write_cells_csv(inbox: Path, fleet: Sequence[SimulatedCell]) -> None:
    """Write `cells.csv`, which declares each cell's capacity, labels and conditions."""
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
    _write_if_changed(inbox / "cells.csv", pa.Table.from_pylist(rows))


def _write_if_changed(path: Path, table: pa.Table) -> int:
    """Write the table as CSV and return its number of rows. A file that already has this content is not touched."""
    buffer = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, buffer)
    content = buffer.getvalue().to_pybytes()
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return int(table.num_rows)
