"""The logs that `benchmarks.load` reads: plain BDF files of five columns, one for each simulated cell."""

import math
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fadecast.jobs.simulator import SimulatedCell
from fadecast.jobs.simulator.fleet import CYCLE_PERIOD_S
from fadecast.jobs.simulator.samples import samples

COLUMNS = ["test_time_second", "voltage_volt", "current_ampere", "cycle_count", "ambient_temperature_celsius"]
ROWS_PER_CYCLE = 500
LARGE_LOG_ROWS_PER_CYCLE = 10_000
CYCLES_PER_WRITE = 20
START_UNIX_S = 1_700_000_000


@dataclass(frozen=True)
class SimulatedLogs:
    """An inbox of simulated logs of equal length, in a sub-folder of `folder` that is named after its size."""

    folder: Path
    files: int
    rows_per_file: int
    name: str = "logs"

    @property
    def inbox(self) -> Path:
        """The folder that holds the logs."""
        return self.folder / f"{self.name}-{self.files}-of-{self.rows_per_file}"

    @property
    def rows(self) -> int:
        """The number of rows in all logs, before any are appended."""
        return self.files * self.rows_per_file

    def write_missing(self) -> Self:
        """Write the logs that do not exist yet, and return this inbox."""
        for number in range(self.files):
            if not self._path(number).exists():
                _append(self._path(number), self._rows(number, 0, self.rows_per_file))
        return self

    def copy_as(self, name: str) -> Self:
        """Copy the logs to an inbox of another name, replacing any that exists, and return that."""
        copy = replace(self, name=name)
        shutil.rmtree(copy.inbox, ignore_errors=True)
        shutil.copytree(self.inbox, copy.inbox)
        return copy

    def append(self, night: int, share: float) -> None:
        """Append one night's rows to every log: this `share` of its first length, even if that ends mid-cycle."""
        added = round(share * self.rows_per_file)
        for number in range(self.files):
            _append(self._path(number), self._rows(number, self.rows_per_file + night * added, added))

    def _path(self, number: int) -> Path:
        """Return the path of one cell's log."""
        return self.inbox / f"cell-{number:05d}" / "log.bdf.csv"

    def _rows(self, number: int, first: int, count: int) -> pa.Table:
        """Simulate `count` rows of one cell's log, starting at the row index `first`."""
        cycles = slice(first // ROWS_PER_CYCLE, math.ceil((first + count) / ROWS_PER_CYCLE))
        cell = _cell(number, life=2 * self.rows_per_file // ROWS_PER_CYCLE)
        return samples(cell, cycles, ROWS_PER_CYCLE).slice(first % ROWS_PER_CYCLE, count)


def write_large_log(inbox: Path, gib: float) -> Path:
    """Write one cell's log of at least this many GiB, unless it exists, and return its path."""
    path = inbox / "cell" / "log.bdf.csv"
    if path.exists():
        return path
    cell = _cell(0, life=20_000)
    cycle = 0
    while not path.exists() or path.stat().st_size < gib * 2**30:
        _append(path, samples(cell, slice(cycle, cycle + CYCLES_PER_WRITE), LARGE_LOG_ROWS_PER_CYCLE))
        cycle += CYCLES_PER_WRITE
    return path


def _cell(number: int, life: int) -> SimulatedCell:
    """Simulate a cell that fades linearly, with a little noise, to 80 % over `life` cycles. `number` is its seed."""
    cycles = np.arange(life)
    soh = 1 - 0.2 * cycles / life + np.random.default_rng(number).normal(0, 0.0006, life)
    starts = START_UNIX_S + CYCLE_PERIOD_S * cycles.astype(float)
    return SimulatedCell(
        cell_id="",
        lot="",
        temperature_c=25.0,
        soh=soh,
        resistance_growth=cycles / life,
        depth=np.ones(life),
        start_unix_s=starts,
        seed=number,
    )


def _append(path: Path, rows: pa.Table) -> None:
    """Append rows to a CSV log, creating it with its header if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as stream:
        if not stream.tell():
            stream.write(",".join(COLUMNS).encode() + b"\n")
        pyarrow.csv.write_csv(rows.select(COLUMNS), stream, pyarrow.csv.WriteOptions(include_header=False))
