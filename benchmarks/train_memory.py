"""Each worker's peak memory, and its wait for data, as the lake grows. Ends with one line of JSON."""

import argparse
import json
import os
import tempfile

import numpy as np
import pyarrow as pa

from benchmarks.drive_logs import KIND, drive_log
from benchmarks.train_problems import fade_problem
from benchmarks.train_workers import run_workers
from fadecast.infra.storage import Location
from fadecast.jobs.cli.terminal import print_table
from fadecast.jobs.lake import TableWriter
from fadecast.jobs.state.fleet import LoggedFleet
from fadecast.jobs.state.streams import Streams
from fadecast.jobs.state.stretches import COLUMNS, MAX_STRETCH_ROWS, Piece, Stretch
from fadecast.lstm.state.fitting import fit_circuit
from fadecast.lstm.state.model import StateModel
from fadecast.lstm.state.problem import POOL_STEPS, StateProblem, make_network
from fadecast.lstm.training.job import TrainingJob
from fadecast.schemas.settings.state import StateSettings
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.tables.ingest import MEASUREMENTS

STATE_ROWS, FADE_CELLS = (5_000_000, 50_000_000), (1000, 10_000)
TURNS, CELLS_PER_FILE, WORKERS = 3, 10, 2
HEADER = ("model", "size", "peak_memory_mb", "waiting_pct")


def state_job(rows: int, folder: Location) -> TrainingJob:
    """Over a `measurements` table of this many rows, in which every cell has the same log."""
    log, staging = drive_log("long", MAX_STRETCH_ROWS), TableWriter(MEASUREMENTS, folder)
    samples = dict(
        zip(COLUMNS, (log.time_s, log.current_a, log.charge_ah, log.voltage_v, log.temperature_c), strict=True)
    )
    names, files = [f"cell-{number:04d}" for number in range(rows // len(log))], []
    for first in range(0, len(names), CELLS_PER_FILE):
        with staging.open(use_dictionary=["cell_id", "source_file", "source_id"]) as writer:
            for number, name in enumerate(names[first : first + CELLS_PER_FILE], first):
                labels = dict.fromkeys(("cell_id", "source_file"), pa.repeat(name, len(log)))
                writer.write(MEASUREMENTS.from_columns(samples | labels | {"source_id": np.full(len(log), number)}))
        files.append(writer.file)
    stretches = {
        name: [Stretch(name, KIND, log.ambient_c, False, (Piece(number, name, 0, 0, len(log), len(log)),))]
        for number, name in enumerate(names)
    }
    draft = StateModel((fit_circuit(KIND, [log]),), make_network(StateSettings().units))
    streams = Streams.deal(LoggedFleet({name: {} for name in names}, stretches, staging.reader(files)), draft, TURNS)
    steps = TURNS * POOL_STEPS
    return TrainingJob(StateProblem(draft.network, streams.folds, streams.read_turn, steps), TrainSettings(steps=steps))


def measure(model: str, size: int) -> list[object]:
    with tempfile.TemporaryDirectory() as lake:
        job = (
            state_job(size, Location(lake))
            if model == "state"
            else TrainingJob(fade_problem(size), TrainSettings(steps=100))
        )
        workers = run_workers(job, WORKERS)[0].workers
    memory_mb, waiting = np.max([(worker.peak_memory_mb, worker.waiting_share) for worker in workers], axis=0)
    return [model, size, round(memory_mb), round(100 * waiting, 1)]


def main() -> None:
    sizes = {"state": STATE_ROWS, "fade": FADE_CELLS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=sizes)
    only = parser.parse_args().only
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    rows = [measure(model, size) for model in sizes if only in (None, model) for size in sizes[model]]
    print_table(HEADER, rows)
    print(json.dumps([dict(zip(HEADER, row, strict=True)) for row in rows]))


if __name__ == "__main__":
    main()
