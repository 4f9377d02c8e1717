"""Measure how well the planner predicts and chooses, on real nights of three simulated fleets on this machine.

The planner chooses how many cores and training workers a night gets. A "fixed" night is given 1, 2 or all cores
instead. The fixed nights of the two smaller fleets are the history from which the planner learns. The largest fleet is
then run with each fixed number, and once as planned. Its nights never enter the history.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from fadecast.infra.machine import usable_cores
from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.jobs.lake import Lake
from fadecast.jobs.runner.run import manual_run
from fadecast.jobs.simulator import simulate_fleet, write_raw_logs
from fadecast.schemas.contract import Row
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables.planning import PLANS

FITTED_CELLS = (50, 200)
UNSEEN_CELLS = 600
TODAY = datetime(2026, 1, 15, tzinfo=UTC)


def main() -> None:
    """Run all the nights, and print the planner's errors."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the nights here, and run only those that it lacks")
    with tempfile.TemporaryDirectory() as scratch:
        folder = parser.parse_args().folder or Path(scratch)
        core_counts = sorted({1, min(2, usable_cores()), usable_cores()})
        history: list[Row] = []
        for cells in FITTED_CELLS:
            for cores in core_counts:
                history += run_night(folder, cells, cores, history=[])
        fixed = {f"{cores} fixed": run_night(folder, UNSEEN_CELLS, cores, history) for cores in core_counts}
        _print_results(fixed, run_night(folder, UNSEEN_CELLS, None, history))


def run_night(folder: Path, cells: int, cores: int | None, history: Sequence[Row]) -> list[Row]:
    """Run a simulated fleet's first night, and return its rows of `plans`: each step's predicted and actual time.

    Args:
        folder: Where homes are kept. A night that it already holds is not run again.
        cells: The size of the fleet.
        cores: The number of Spark cores and of training workers, or None to let the planner choose.
        history: Earlier rows of `plans`, for the planner to learn from.
    """
    name = f"{cells}-cells-{cores or 'planned'}"
    settings = load_settings(folder / name, {})
    finished = folder / f"{name}.finished"
    if not finished.exists():
        inbox = simulated_inbox(folder, cells)
        report_progress(f"Running {name}.")
        shutil.rmtree(settings.home, ignore_errors=True)
        with manual_run(settings, "history") as transaction:
            transaction.append(PLANS, PLANS.from_rows(row | {"run_id": f"past-{n}"} for n, row in enumerate(history)))
        request = {"FADECAST_SPARK__MASTER": f"local[{cores}]", "FADECAST_TRAIN__WORKERS": str(cores)} if cores else {}
        arguments = ["run", inbox, "--date", TODAY.date(), "--home", settings.home]
        command = [sys.executable, "-m", "fadecast.jobs.cli.main", *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | request, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        finished.touch()
    return [row for row in Lake.of(settings).snapshot().rows(PLANS) if not row["run_id"].startswith("past-")]


def simulated_inbox(folder: Path, cells: int) -> Path:
    """Return an inbox with the raw logs of this many simulated cells, writing it if it does not exist."""
    inbox = folder / f"{cells}-cells"
    if not (inbox / "cells.csv").exists():  # It is written last.
        write_raw_logs(inbox, simulate_fleet(cells, TODAY), TODAY, samples_per_cycle=40, faults=False)
    return inbox


def _print_results(fixed: dict[str, list[Row]], planned: list[Row]) -> None:
    """Print each step's predicted and actual time, the worst errors, and the planned time over the best fixed one."""
    nights = fixed | {"planned": planned}
    table = []
    for name, rows in nights.items():
        for row in rows:
            times = (round(row["predicted_seconds"], 1), round(row["seconds"], 1))
            table.append((name, row["step"], row["executors"], *times, _relative_error([row])))
    print_table(["request", "step", "executors", "predicted s", "actual s", "error"], table)
    figures = {
        "time_error": max(map(_relative_error, nights.values())),
        "worst_step_error": max(_relative_error([row]) for rows in nights.values() for row in rows),
        # On one machine a run holds every core, so the cheapest request is the fastest.
        "vs_best_fixed": round(_total_seconds(planned) / min(map(_total_seconds, fixed.values())), 3),
        "fitted_cells": FITTED_CELLS,
        "unseen_cells": UNSEEN_CELLS,
    }
    print(json.dumps(figures))


def _total_seconds(rows: Sequence[Row]) -> float:
    """Return the actual seconds of these steps together."""
    return float(sum(row["seconds"] for row in rows))


def _relative_error(rows: Sequence[Row]) -> float:
    """Return the absolute error of these steps' total predicted time, as a fraction of their actual time."""
    return round(abs(float(sum(row["predicted_seconds"] for row in rows)) / _total_seconds(rows) - 1), 3)


if __name__ == "__main__":
    main()
