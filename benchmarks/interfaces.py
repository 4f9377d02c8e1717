"""Time each feature from Python, the command line and the DAG, on simulated accelerated tests.

python -m benchmarks.interfaces [CELLS ...]
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import fadecast
from fadecast.infra.airflow.dag_files import installed_program
from fadecast.infra.airflow.single_run import run_nightly_dag
from fadecast.jobs.cli.terminal import print_table
from fadecast.jobs.simulator import simulate_fleet, write_cycle_tables

# A feature's name, and a function that runs it.
Feature = tuple[str, Callable[[], object]]

FADECAST = installed_program("fadecast")
TODAY = datetime(2026, 1, 15, tzinfo=UTC)
DAY = TODAY.date()
USE = {"temperature_c": 25, "cycles_per_year": 100}


def python_features(work: Path, inbox: Path) -> Iterator[Feature]:
    """Yield a name and a function to time for each call of the Python interface.

    An untimed forecast comes first, so that imports are not counted.
    """
    answer = fadecast.forecast(inbox, on=DAY)
    yield "read", partial(fadecast.read, inbox)
    yield "forecast", partial(fadecast.forecast, inbox, on=DAY)
    yield "backtest", partial(fadecast.backtest, inbox, on=DAY)
    yield "life_at, 100 rows", partial(answer.life_at, [{"temperature_c": 20 + row / 5} for row in range(100)])
    yield "project", partial(answer.project, USE)
    yield "plot_effects", answer.plot_effects
    yield "plot", answer.plot
    yield "report", partial(answer.report, work / "report.html")


def command_line_features(work: Path, inbox: Path) -> Iterator[Feature]:
    """Yield the commands to time, in an order in which each finds what it needs in the home."""

    def command(*words: object) -> Callable[[], object]:
        """Return a function that runs `fadecast` with these arguments in `work`."""
        return partial(subprocess.run, [FADECAST, *map(str, words)], cwd=work, check=True, capture_output=True)

    yield "forecast", command("forecast", inbox, "--out", "answers", "--date", DAY)
    yield "load", command("load", inbox, "--home", "loaded")
    yield "run", command("run", inbox, "--date", DAY)
    yield "run, with nothing new", command("run", inbox, "--date", DAY)
    yield "predict", command("predict", inbox, "--out", "answers", "--date", DAY)
    yield "query", command("query", "select * from cell_overview")
    yield "report", command("report")
    yield "export", command("export", "--out", "gateway")
    yield "void", command("void", f"night-{DAY}")


def dag_features(work: Path, inbox: Path) -> Iterator[Feature]:
    """Yield two runs of the nightly DAG: a first night, and one with nothing new."""
    night = partial(run_nightly_dag, work / "scheduled", str(inbox), DAY, lambda _: None)
    yield "a first night", night
    yield "a night with nothing new", night


def time_features(cells: int) -> dict[tuple[str, str], float]:
    """Return the seconds of every feature for a fleet of this size, by interface and feature name."""
    interfaces = {"Python": python_features, "command line": command_line_features, "DAG": dag_features}
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        inbox = work / "inbox"
        write_cycle_tables(inbox, simulate_fleet(cells, TODAY, seed=7, accelerated=True), TODAY)
        for interface, features in interfaces.items():
            for name, feature in features(work, inbox):
                started = time.perf_counter()
                feature()
                seconds[interface, name] = round(time.perf_counter() - started, 2)
    return seconds


def main() -> None:
    """Print a table of the times, with a column for each fleet size."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cells", nargs="*", type=int, default=[24, 3000])
    sizes = parser.parse_args().cells
    columns = [time_features(cells) for cells in sizes]
    rows = [(*feature, *(column[feature] for column in columns)) for feature in columns[0]]
    print_table(["interface", "feature", *(f"{cells:,} cells" for cells in sizes)], rows)


if __name__ == "__main__":
    main()
