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
START_UNIX_S = 1_700_000_000


@dataclass(frozen=True)
class Logs:
    folder: Path
    files: int
    rows_per_file: int
    name: str = "logs"

    @property
    def inbox(self) -> Path:
        return self.folder / f"{self.name}-{self.files}-of-{self.rows_per_file}"

    @property
    def rows(self) -> int:
        return self.files * self.rows_per_file

    def written(self) -> Self:
        """Writes the files that are not there yet."""
        for number in range(self.files):
            if not self._path(number).exists():
                _append(self._path(number), self._rows(number, 0, self.rows_per_file))
        return self

    def copied(self, name: str) -> Self:
        copy = replace(self, name=name)
        shutil.rmtree(copy.inbox, ignore_errors=True)
        shutil.copytree(self.inbox, copy.inbox)
        return copy

    def append(self, night: int, share: float) -> None:
        """Adds a night's rows to every file. They end wherever in a cycle the count is reached."""
        added = round(share * self.rows_per_file)
        for number in range(self.files):
            _append(self._path(number), self._rows(number, self.rows_per_file + night * added, added))

    def _path(self, number: int) -> Path:
        return self.inbox / f"cell-{number:05d}" / "log.bdf.csv"

    def _rows(self, number: int, first: int, count: int) -> pa.Table:
        cycles = slice(first // ROWS_PER_CYCLE, math.ceil((first + count) / ROWS_PER_CYCLE))
        cell = _cell(number, life=2 * self.rows_per_file // ROWS_PER_CYCLE)
        return samples(cell, cycles, ROWS_PER_CYCLE).slice(first % ROWS_PER_CYCLE, count)


def write_large_log(inbox: Path, gib: float) -> Path:
    path, cell, cycle = inbox / "cell" / "log.bdf.csv", _cell(0, life=20_000), 0
    if not path.exists():
        while not cycle or path.stat().st_size < gib * 2**30:
            _append(path, samples(cell, slice(cycle, cycle := cycle + 20), LARGE_LOG_ROWS_PER_CYCLE))
    return path


def _cell(number: int, life: int) -> SimulatedCell:
    cycles = np.arange(life)
    soh = 1 - 0.2 * cycles / life + np.random.default_rng(number).normal(0, 0.0006, life)
    starts = START_UNIX_S + CYCLE_PERIOD_S * cycles.astype(float)
    return SimulatedCell("", "", 25.0, soh, cycles / life, np.ones(life), starts, number)


def _append(path: Path, rows: pa.Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as stream:
        if not stream.tell():
            stream.write(",".join(COLUMNS).encode() + b"\n")
        pyarrow.csv.write_csv(rows.select(COLUMNS), stream, pyarrow.csv.WriteOptions(include_header=False))
