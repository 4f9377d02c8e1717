"""How a night's cost grows: with the number of nights and of cells, and with what is new. All data is simulated.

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


def month(work: Path) -> dict[str, object]:
    """Thirty nights in one Spark session, so without its start-up, and maintenance after every fifth."""
    (work / "fadecast.toml").write_text(MONTH_SETTINGS)
    settings, fleet = load_settings(work), simulate_fleet(24, FIRST_NIGHT, typical_life=500)
    seconds, files = [], []
    for number in range(1, NIGHTS + 1):
        now = FIRST_NIGHT + timedelta(days=number)
        write_raw_logs(work / "inbox", fleet, now, samples_per_cycle=40)
        night = Run(f"night-{now.date()}", now.date(), Location(settings.inbox_uri), settings, lambda _: None)
        started = time.monotonic()
        run_steps(night, NIGHT)
        seconds.append(time.monotonic() - started)
        if number % 5 == 0:
            run_steps(Run(f"upkeep-{now.date()}", now.date(), night.inbox, settings, night.say), ["maintain"])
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


def fleet(work: Path) -> dict[str, object]:
    """A first night with the default settings at each size."""
    figures: dict[str, object] = {}
    for cells in FLEET_SIZES:
        home = work / str(cells)
        write_cycle_tables(home / "inbox", simulate_fleet(cells, FIRST_NIGHT), FIRST_NIGHT)
        figures[f"{cells}_cells"] = _timed_night(home, FIRST_NIGHT)
    return figures


def quiet(work: Path) -> dict[str, object]:
    """A first night on raw logs with the default settings, then the next night with nothing new."""
    write_raw_logs(work / "inbox", simulate_fleet(QUIET_CELLS, FIRST_NIGHT), FIRST_NIGHT)
    first, second = (_timed_night(work, FIRST_NIGHT + timedelta(days=days)) for days in (0, 1))
    return {"first": first, "nothing_new": second, "ratio": round(second["night"] / first["night"], 2)}


def _timed_night(home: Path, day: datetime) -> dict[str, float]:
    """The seconds of the whole command, and of each of its steps."""
    command = ["run", str(home / "inbox"), "--date", str(day.date()), "--home", str(home)]
    started = time.monotonic()
    subprocess.run([sys.executable, "-m", "fadecast.jobs.cli.main", *command], check=True)
    seconds = round(time.monotonic() - started, 1)
    (run,) = (run for run in Lake.of(load_settings(home)).snapshot().rows(RUNS) if run["run_date"] == day.date())
    return {"night": seconds, **json.loads(run["step_seconds"])}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=("month", "fleet", "quiet"))
    benchmark = {"month": month, "fleet": fleet, "quiet": quiet}[parser.parse_args().benchmark]
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(benchmark(Path(folder))))
