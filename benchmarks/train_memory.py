"""Each worker's peak memory as the fleet grows and as it is shared out. Ends with one line of JSON."""

import json
import os

from benchmarks.train_fleet import simulated_problem
from benchmarks.train_workers import run_workers
from jobs.cli.terminal import print_table
from lstm.training.job import TrainingJob
from schemas.settings.train import TrainSettings

WORKERS_BY_FLEET = {1000: (1,), 10_000: (1, 4)}
COLUMNS = ("fleet_cells", "workers", "cells_held", "peak_memory_mb")


def main() -> None:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    rows = []
    for cells, groups in WORKERS_BY_FLEET.items():
        job = TrainingJob(simulated_problem(cells), TrainSettings(steps=100))
        for workers in groups:
            largest = max(run_workers(job, workers)[0].workers, key=lambda worker: worker.peak_memory_mb)
            rows.append([cells, workers, largest.cells, round(largest.peak_memory_mb)])
    print_table(COLUMNS, rows)
    print(json.dumps([dict(zip(COLUMNS, row, strict=True)) for row in rows]))


if __name__ == "__main__":
    main()
