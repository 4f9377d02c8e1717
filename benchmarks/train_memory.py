"""Measure each worker's peak memory, and its wait for data, as the lake grows. The output ends with a line of JSON."""

import argparse
import json
import os
import tempfile
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from benchmarks.drive_logs import KIND, drive_log
from benchmarks.train_problems import fade_problem
from benchmarks.train_workers import run_workers
from fadecast.infra.storage import Location
from fadecast.jobs.cli.terminal import print_table
from fadecast.jobs.lake import TableReader, TableWriter
from fadecast.jobs.state.fleet import LoggedFleet
from fadecast.jobs.state.streams import Streams
from fadecast.jobs.state.stretches import COLUMNS, MAX_STRETCH_ROWS, Piece, Stretch
from fadecast.lstm.state.fitting import fit_circuit
from fadecast.lstm.state.log import Log
from fadecast.lstm.state.model import StateModel
from fadecast.lstm.state.problem import POOL_STEPS, StateProblem, make_network
from fadecast.lstm.training.job import TrainingJob
from fadecast.schemas.settings.state import StateSettings
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.tables.ingest import MEASUREMENTS

# In rows of raw logs for the state model, and in cells for the fade model.
SIZES = {"state": (5_000_000, 50_000_000), "fade": (1000, 10_000)}
# The state model trains long enough to go through this many pools of windows.
POOLS = 3
FADE_STEPS = 100
CELLS_PER_FILE = 10
WORKERS = 2


class MemoryFigures(NamedTuple):
    """What training one model at one size costs the worst of its workers."""

    model: str
    size: int
    peak_memory_mb: int
    waiting_pct: float
    """The share of the time in steps that was spent waiting for windows."""


def write_measurements(cell_ids: list[str], log: Log, folder: Location) -> TableReader:
    """Write a `measurements` table in which every cell has the same log, and return a reader of it."""
    columns = (log.time_s, log.current_a, log.charge_ah, log.voltage_v, log.temperature_c)
    samples = dict(zip(COLUMNS, columns, strict=True))
    table = TableWriter(MEASUREMENTS, folder)
    files = []
    for first in range(0, len(cell_ids), CELLS_PER_FILE):
        with table.open(use_dictionary=["cell_id", "source_file", "source_id"]) as writer:
            for source_id, cell_id in enumerate(cell_ids[first : first + CELLS_PER_FILE], first):
                names = pa.repeat(cell_id, len(log))
                labels = {"cell_id": names, "source_file": names, "source_id": np.full(len(log), source_id)}
                writer.write(MEASUREMENTS.from_columns(samples | labels))
        files.append(writer.file)
    return table.reader(files)


def state_job(rows: int, folder: Location) -> TrainingJob:
    """Write a `measurements` table of this many rows to the folder, and return a state model's training job on it."""
    log = drive_log("long", MAX_STRETCH_ROWS)
    cell_ids = [f"cell-{number:04d}" for number in range(rows // len(log))]
    stretches = {}
    for source_id, cell_id in enumerate(cell_ids):
        whole_log = Piece(source_id, path=cell_id, offset_s=0, start_s=0, stop_s=len(log), rows=len(log))
        stretches[cell_id] = [Stretch(cell_id, KIND, log.ambient_c, is_dated=False, pieces=(whole_log,))]
    fleet = LoggedFleet({cell_id: {} for cell_id in cell_ids}, stretches, write_measurements(cell_ids, log, folder))
    untrained = StateModel((fit_circuit(KIND, [log]),), make_network(StateSettings().units))
    streams = Streams.deal(fleet, untrained, POOLS)
    steps = POOLS * POOL_STEPS
    problem = StateProblem(untrained.network, streams.folds, streams.read_turn, steps)
    return TrainingJob(problem, TrainSettings(steps=steps))


def measure(model: str, size: int) -> MemoryFigures:
    """Train the "state" or "fade" model on data of this size, and return the workers' highest memory and wait."""
    with tempfile.TemporaryDirectory() as lake:
        if model == "state":
            job = state_job(size, Location(lake))
        else:
            job = TrainingJob(fade_problem(size), TrainSettings(steps=FADE_STEPS))
        workers = run_workers(job, WORKERS)[0].workers
    peak_memory_mb = max(worker.peak_memory_mb for worker in workers)
    waiting_share = max(worker.waiting_share for worker in workers)
    return MemoryFigures(model, size, round(peak_memory_mb), round(100 * waiting_share, 1))


def main() -> None:
    """Measure each model at each size, and print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SIZES, help="measure only this model")
    only = parser.parse_args().only
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    rows = []
    for model in [only] if only else SIZES:
        rows += [measure(model, size) for size in SIZES[model]]
    print_table(MemoryFigures._fields, rows)
    print(json.dumps([row._asdict() for row in rows]))


if __name__ == "__main__":
    main()
