"""Measure how a night's cost grows with the number of nights, of cells and of new logs. All data is simulated.

python -m benchmarks.nights month|fleet|quiet
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fadecast.infra.storage import Location
from fadecast.jobs.catalog import NIGHT
from fadecast.jobs.lake import Lake
from fadecast.jobs.runner.night import run_steps
from fadecast.jobs.runner.run import Run
from fadecast.jobs.simulator import simulate_fleet, write_cycle_tables, write_raw_logs
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.models import ACCURACY
from fadecast.schemas.tables.runs import RUNS

FIRST_NIGHT = datetime(2026, 1, 1, tzinfo=UTC)
NIGHTS = 30
NIGHTS_BETWEEN_MAINTENANCE = 5
# Little training, so that whatever grows is not hidden behind it. Files are vacuumed as soon as they are unused.
MONTH_SETTINGS = """
[train]
steps = 200
workers = 1
[state]
enabled = false
[storage]
vacuum_days = 0
"""
FLEET_SIZES = (1_000, 10_000)
QUIET_CELLS = 48


def time_month(work: Path) -> dict[str, object]:
    """Run thirty nights, and return the early and late nights' seconds and how the lake's files grew.

    They share one Spark session, so its start-up is not counted. Maintenance runs after every fifth.
    """
    (work / "fadecast.toml").write_text(MONTH_SETTINGS)
    settings = load_settings(work)
    fleet = simulate_fleet(24, FIRST_NIGHT, typical_life=500)
    seconds = []
    files = []
    for number in range(1, NIGHTS + 1):
        now = FIRST_NIGHT + timedelta(days=number)
        write_raw_logs(work / "inbox", fleet, now, samples_per_cycle=40)
        night = Run(f"night-{now.date()}", now.date(), Location(settings.inbox_uri), settings, lambda _: None)
        started = time.monotonic()
        run_steps(night, NIGHT)
        seconds.append(time.monotonic() - started)
        if number % NIGHTS_BETWEEN_MAINTENANCE == 0:
            run_steps(Run(f"upkeep-{now.date()}", now.date(), night.inbox, settings, night.log), ["maintain"])
            lake = Lake.of(settings).snapshot()
            files.append(len(list((work / "lake").glob("*/attempt-*/*.parquet"))))
            realised = {row["horizon_cycles"]: row["cells"] for row in lake.rows(ACCURACY) if not row["model_version"]}
            live = {table.name: len(lake.data_files(table)) for table in ALL_TABLES}
            print(f"night {number}: {seconds[-1]:.1f} s; cells scored by horizon {realised}; files {live}", flush=True)
    return {
        "seconds_nights_2_to_6": round(statistics.median(seconds[1:6]), 1),
        "seconds_last_5_nights": round(statistics.median(seconds[-5:]), 1),
        "data_files_every_5_nights": files,
        "cells_scored_by_horizon": realised,
    }


def time_large_fleets(work: Path) -> dict[str, object]:
    """Return the seconds of a first night with the default settings, for each of FLEET_SIZES."""
    figures: dict[str, object] = {}
    for cells in FLEET_SIZES:
        home = work / str(cells)
        write_cycle_tables(home / "inbox", simulate_fleet(cells, FIRST_NIGHT), FIRST_NIGHT)
        figures[f"{cells}_cells"] = _time_night(home, FIRST_NIGHT)
    return figures


def time_quiet_night(work: Path) -> dict[str, object]:
    """Return the seconds of a first night on raw logs and of the next with nothing new, with the default settings."""
    write_raw_logs(work / "inbox", simulate_fleet(QUIET_CELLS, FIRST_NIGHT), FIRST_NIGHT)
    first = _time_night(work, FIRST_NIGHT)
    second = _time_night(work, FIRST_NIGHT + timedelta(days=1))
    return {"first": first, "nothing_new": second, "ratio": round(second["night"] / first["night"], 2)}


def _time_night(home: Path, day: datetime) -> dict[str, float]:
    """Run `fadecast run` for a day, and return the seconds of each step, and of the whole under "night"."""
    command = ["run", str(home / "inbox"), "--date", str(day.date()), "--home", str(home)]
    started = time.monotonic()
    subprocess.run([sys.executable, "-m", "fadecast.jobs.cli.main", *command], check=True)
    seconds = round(time.monotonic() - started, 1)
    (run,) = (run for run in Lake.of(load_settings(home)).snapshot().rows(RUNS) if run["run_date"] == day.date())
    return {"night": seconds, **json.loads(run["step_seconds"])}


def main() -> None:
    """Run the chosen benchmark in a temporary folder, and print its figures as JSON."""
    benchmarks = {"month": time_month, "fleet": time_large_fleets, "quiet": time_quiet_night}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    benchmark = benchmarks[parser.parse_args().benchmark]
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(benchmark(Path(folder))))


if __name__ == "__main__":
    main()
