"""How fast `fadecast load` is, beside DuckDB and pandas, which only convert the same CSV files to Parquet.

python -m benchmarks.load FOLDER [rates] [start-up] [nights] [large] [small-files]

The simulated logs are written to FOLDER once, and reused. At the default sizes they take about 4 GB.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.load_logs import Logs, write_large_log
from fadecast.infra.airflow.dag_files import installed_program
from fadecast.infra.machine import usable_cores

FADECAST = str(installed_program("fadecast"))
APPENDED_SHARE = 0.012

PANDAS_LOOP = """
import sys, pathlib, pandas
inbox, out = map(pathlib.Path, sys.argv[1:])
out.mkdir()
for number, path in enumerate(inbox.glob("*/*.csv")):
    pandas.read_csv(path).to_parquet(out / f"{number}.parquet")
"""
# One output file for each thread, in any order of rows, is DuckDB's fastest way.
DUCKDB = """
import sys, duckdb
duckdb.execute("set preserve_insertion_order = false")
duckdb.execute("copy (from read_csv($logs)) to $out (format parquet, per_thread_output)",
               {"logs": sys.argv[1] + "/*/*.csv", "out": sys.argv[2]})
"""


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def measure(*command: object) -> Cost:
    """Returns the wall time, and the most memory that the process and all its children held at once."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    while True:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
        with suppress(subprocess.TimeoutExpired):
            _, errors = process.communicate(timeout=0.25)
            break
    if process.returncode:
        sys.exit(errors)
    return Cost(time.perf_counter() - started, peak / 1e6)


def load(inbox: Path, home: Path, fresh: bool = True, fadecast: str = FADECAST) -> Cost:
    if fresh:
        shutil.rmtree(home, ignore_errors=True)
    return measure(fadecast, "load", inbox, "--home", home)


def convert(program: str, inbox: Path, out: Path) -> Cost:
    shutil.rmtree(out, ignore_errors=True)
    cost = measure(sys.executable, "-c", program, inbox, out)
    shutil.rmtree(out)
    return cost


def smallest_inbox(folder: Path) -> Logs:
    """One short log for each core. It is too small for Spark to be started."""
    return Logs(folder, files=usable_cores(), rows_per_file=2_000).written()


def two_inboxes(options: argparse.Namespace) -> tuple[Logs, Logs]:
    """A fifth of the logs, and all. At the default sizes both start Spark, so their difference holds no start-up."""
    fifth = Logs(options.folder, options.files // 5, options.rows)
    return fifth.written(), Logs(options.folder, options.files, options.rows).written()


def rates(options: argparse.Namespace) -> Iterator[str]:
    """The rate is the extra rows over the extra time, so that start-up counts for nobody."""
    folder, cores = options.folder, usable_cores()
    small, large = two_inboxes(options)
    contenders = {
        f"fadecast load, {cores} cores": partial(load, home=folder / "home"),
        f"DuckDB, {cores} cores": partial(convert, DUCKDB, out=folder / "out"),
        "pandas loop, 1 core": partial(convert, PANDAS_LOOP, out=folder / "out"),
    }
    turns = [
        {(name, logs): run(logs.inbox) for logs in (small, large) for name, run in contenders.items()}
        for _ in range(options.turns)
    ]
    seconds = {key: statistics.median(turn[key].seconds for turn in turns) for key in turns[0]}
    speeds = {name: (large.rows - small.rows) / (seconds[name, large] - seconds[name, small]) for name in contenders}
    ours = next(iter(speeds.values()))
    yield f"{'':24}   a fifth{large.rows:>14,} rows   million rows/s   ours over it   peak MB"
    for name, speed in speeds.items():
        yield (
            f"{name:24}{seconds[name, small]:8.1f} s{seconds[name, large]:17.1f} s{speed / 1e6:17.2f}"
            f"{ours / speed:15.2f}{max(turn[name, large].peak_mb for turn in turns):10.0f}"
        )


def start_up(options: argparse.Namespace) -> Iterator[str]:
    """The smallest load, in turns with another installation of fadecast if one is named."""
    inbox, home = smallest_inbox(options.folder).inbox, options.folder / "home"
    programs = [FADECAST, *filter(None, [options.against])]
    turns = [[load(inbox, home, fadecast=program).seconds for program in programs] for _ in range(options.turns)]
    for program, seconds in zip(programs, zip(*turns, strict=True), strict=True):
        yield f"start-up of {program}: {statistics.median(seconds):.1f} s"


def nights(options: argparse.Namespace) -> Iterator[str]:
    """Every file grows by 1.2 % each night. Start-up is what the smallest inbox takes for the same kind of night."""
    folder = options.folder
    fifth, whole = two_inboxes(options)
    small, large = smallest_inbox(folder).copied("growing-small"), whole.copied("growing")
    homes = {small: folder / "home-small", large: folder / "home"}
    part = load(fifth.inbox, homes[large]).seconds
    _, first = (load(logs.inbox, home).seconds for logs, home in homes.items())
    full = (first - part) * large.rows / (large.rows - fifth.rows)
    yield f"all {large.rows:,} rows: {first:.1f} s, which is {full:.1f} s beyond start-up"
    for night in range(options.turns):
        for logs in homes:
            logs.append(night, APPENDED_SHARE)
        idle, busy = (load(logs.inbox, home, fresh=False).seconds for logs, home in homes.items())
        share = (busy - idle) / full
        yield f"{APPENDED_SHARE:.1%} appended: {busy:.1f} s, {busy - idle:.1f} s beyond start-up, which is {share:.0%}"
    unchanged = load(large.inbox, homes[large], fresh=False).seconds
    yield f"nothing new: {unchanged:.1f} s, which is {unchanged / first:.0%} of the first load"
    shutil.rmtree(large.inbox)


def large_log(options: argparse.Namespace) -> Iterator[str]:
    log = write_large_log(options.folder / f"large-{options.gib}", options.gib)
    cost = load(log.parents[1], options.folder / "home")
    yield f"one log of {log.stat().st_size / 2**30:.2f} GiB: {cost.seconds:.1f} s, {cost.peak_mb:.0f} MB at most"


def small_files(options: argparse.Namespace) -> Iterator[str]:
    logs = Logs(options.folder, files=10 * options.files, rows_per_file=500).written()
    seconds = load(logs.inbox, options.folder / "home").seconds
    yield f"{logs.files:,} tiny logs: {seconds:.1f} s in all, {1000 * seconds / logs.files:.1f} ms each"


PARTS = {"rates": rates, "start-up": start_up, "nights": nights, "large": large_log, "small-files": small_files}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--files", type=int, default=250, help="how many logs, one for each cell")
    parser.add_argument("--rows", type=int, default=200_000, help="rows in each log")
    parser.add_argument("--gib", type=float, default=1.6, help="the size of the large log")
    parser.add_argument("--turns", type=int, default=3, help="how often each figure is timed")
    parser.add_argument("--against", metavar="PROGRAM", help="another fadecast executable, to compare start-up with")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    for name in options.parts or PARTS:
        for line in PARTS[name](options):
            print(line, flush=True)


if __name__ == "__main__":
    main()
