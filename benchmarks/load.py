"""How fast `fadecast load` is, beside two loops that only convert the same CSV files to Parquet.

python -m benchmarks.load FOLDER [rates] [nights] [small-files]

The simulated logs are written to FOLDER once, and reused. They take about 3 GB.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import psutil
import pyarrow.csv

from jobs.simulator import SimulatedCell, simulate_fleet, write_raw_logs
from jobs.simulator.samples import samples

NOW = datetime(2026, 1, 15, tzinfo=UTC)
SAMPLES_PER_CYCLE, CYCLES_PER_FILE = 500, 100
SMALL_FILE_SAMPLES = 100
FADECAST = str(Path(sys.executable).with_name("fadecast"))
PARTS = ("rates", "nights", "small-files")

PANDAS_LOOP = """
import sys, pathlib, pandas
inbox, out = map(pathlib.Path, sys.argv[1:])
out.mkdir()
for number, path in enumerate(inbox.glob("*/*.csv")):
    pandas.read_csv(path).to_parquet(out / f"{number}.parquet")
"""
SPARK_READ_CSV = """
import sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false")
spark = spark.config("spark.driver.bindAddress", "127.0.0.1").config("spark.driver.host", "127.0.0.1").getOrCreate()
columns = "test_time double, unix_time double, cycle long, current double, voltage double, temperature double"
rows = spark.read.csv(sys.argv[1], columns, header=True, recursiveFileLookup=True, pathGlobFilter="*.bdf.csv")
rows.write.parquet(sys.argv[2])
"""


class Cost(NamedTuple):
    seconds: float
    peak_mb: float

    @classmethod
    def median(cls, costs: list["Cost"]) -> "Cost":
        return cls(*map(statistics.median, zip(*costs, strict=True)))


def measure(*command: object) -> Cost:
    """Wall time, and the most memory that the process and all its children held at once."""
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


def load(inbox: Path, home: Path, fresh: bool = True) -> Cost:
    if fresh:
        shutil.rmtree(home, ignore_errors=True)
    return measure(FADECAST, "load", inbox, "--home", home)


def convert(program: str, inbox: Path, out: Path) -> Cost:
    shutil.rmtree(out, ignore_errors=True)
    cost = measure(sys.executable, "-c", program, inbox, out)
    shutil.rmtree(out)
    return cost


def fleet_of(cycles: int) -> list[SimulatedCell]:
    fleet, total = [], 0
    for cell in simulate_fleet(max(1, cycles // 100), NOW):
        fleet.append(cell)
        if (total := total + cell.cycles_by(NOW)) >= cycles:
            break
    return fleet


def simulated(inbox: Path, cycles: int, samples_per_cycle: int, cycles_per_file: int) -> int:
    """Writes the inbox unless it is there, and returns its number of rows."""
    count = inbox.with_suffix(".rows")
    if not count.exists():
        sizes = {"samples_per_cycle": samples_per_cycle, "cycles_per_file": cycles_per_file}
        count.write_text(str(write_raw_logs(inbox, fleet_of(cycles), NOW, faults=False, **sizes)))
    return int(count.read_text())


def logs(folder: Path, rows: int) -> tuple[Path, int]:
    inbox = folder / f"rows-{rows}"
    return inbox, simulated(inbox, rows // SAMPLES_PER_CYCLE, SAMPLES_PER_CYCLE, CYCLES_PER_FILE)


def rates(folder: Path, sizes: list[int], turns: int) -> Iterator[str]:
    """The rate of adding rows is the extra rows over the extra time, so that start-up counts for nobody."""
    (small, few), (large, many) = (logs(folder, rows) for rows in sizes)
    contenders = {
        "fadecast load": partial(load, home=folder / "home"),
        "pandas loop": partial(convert, PANDAS_LOOP, out=folder / "out"),
        "spark.read.csv": partial(convert, SPARK_READ_CSV, out=folder / "out"),
    }
    runs = defaultdict(list)
    for turn, inbox, name in product(range(1, turns + 1), (small, large), contenders):
        runs[name, inbox].append(cost := contenders[name](inbox))
        yield f"turn {turn}, {inbox.name}, {name}: {cost.seconds:.1f} s"
    costs = {name: [Cost.median(runs[name, inbox]) for inbox in (small, large)] for name in contenders}
    speeds = {name: (many - few) / (second.seconds - first.seconds) for name, (first, second) in costs.items()}
    yield f"{'':16}{few:>12,} rows{many:>14,} rows   million rows/s   ours over it   peak MB"
    for name, (first, second) in costs.items():
        yield (
            f"{name:16}{first.seconds:15.1f} s{second.seconds:17.1f} s{speeds[name] / 1e6:17.2f}"
            f"{speeds['fadecast load'] / speeds[name]:15.2f}   {first.peak_mb:.0f} -> {second.peak_mb:.0f}"
        )


def start_up(folder: Path) -> float:
    """A load of one cell, which starts Spark and Great Expectations like any other."""
    inbox, _ = logs(folder, SAMPLES_PER_CYCLE)
    return min(load(inbox, folder / "home-of-one").seconds for _ in range(2))


def nights(folder: Path, sizes: list[int]) -> Iterator[str]:
    """Every running cell logs further cycles, 1 % of the rows in all: in its newest file, and then in new files."""
    original, rows = logs(folder, sizes[1])
    inbox, home = folder / "inbox-of-nights", folder / "home"
    shutil.rmtree(inbox, ignore_errors=True)
    shutil.copytree(original, inbox, copy_function=lambda source, target: Path(target).hardlink_to(source))
    running = [cell for cell in fleet_of(sizes[1] // SAMPLES_PER_CYCLE) if cell.cycles_by(NOW) < len(cell.soh)]
    cycles = -(-rows // (100 * SAMPLES_PER_CYCLE * len(running)))
    base = start_up(folder)
    full = load(inbox, home).seconds - base
    yield f"start-up {base:.1f} s; beyond it, all {rows:,} rows take {full:.1f} s"
    # Nights follow one another, so the files that grow must come first.
    for night, appended in enumerate((True, True, False, False)):
        added = sum(_log_more(inbox, cell, night * cycles, cycles, appended) for cell in running)
        cost = load(inbox, home, fresh=False).seconds - base
        where = "appended to their newest files" if appended else "in new files"
        yield f"{len(running)} cells add {added / rows:.1%}, {where}: {cost:.1f} s, which is {cost / full:.1%}"


def _log_more(inbox: Path, cell: SimulatedCell, after: int, cycles: int, appended: bool) -> int:
    first = cell.cycles_by(NOW) + after
    if first >= len(cell.soh):
        return 0
    log, folder = samples(cell, slice(first, first + cycles), SAMPLES_PER_CYCLE), inbox / cell.cell_id
    path = max(folder.iterdir()) if appended else folder / f"later-{first + 1:05d}.bdf.csv"
    earlier = path.read_bytes() if appended else b""
    path.unlink(missing_ok=True)  # It is a hard link to the original.
    with path.open("wb") as stream:
        stream.write(earlier)
        pyarrow.csv.write_csv(log, stream, pyarrow.csv.WriteOptions(include_header=not appended))
    return int(log.num_rows)


def small_files(folder: Path, sizes: list[int]) -> Iterator[str]:
    base = start_up(folder)
    for wanted in (2_500, 10_000):
        inbox = folder / f"files-{wanted}"
        files = simulated(inbox, wanted, SMALL_FILE_SAMPLES, cycles_per_file=1) // SMALL_FILE_SAMPLES
        cost = load(inbox, folder / "home").seconds - base
        yield f"{files:,} small files: {cost:.1f} s beyond start-up, {1000 * cost / files:.2f} ms each"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--rows", type=int, nargs=2, default=[5_000_000, 50_000_000], metavar="N")
    parser.add_argument("--turns", type=int, default=3, help="how often each rate is timed")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    args.folder.mkdir(parents=True, exist_ok=True)
    work = args.folder.absolute(), args.rows
    for name, lines in zip(PARTS, (rates(*work, args.turns), nights(*work), small_files(*work)), strict=True):
        for line in lines if name in (args.parts or PARTS) else ():
            print(line, flush=True)


if __name__ == "__main__":
    main()
