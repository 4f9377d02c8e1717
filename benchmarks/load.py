"""How fast `fadecast.read` and `fadecast load` are, beside tools that only read or convert the same CSV files.

python -m benchmarks.load FOLDER [race] [start-up] [nights] [large] [small-files]

The simulated logs are written to FOLDER once, and reused. At the default sizes they take about 4 GB.
`--peers` names the Python of an environment with batterydf, PyProBE-Data, cellpy and duckdb.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import load_peers
from benchmarks.load_logs import Logs, write_large_log
from benchmarks.load_peers import TOOLS
from fadecast.infra.airflow.dag_files import installed_program
from fadecast.infra.machine import usable_cores

FADECAST = str(installed_program("fadecast"))
APPENDED_SHARE = 0.012

READ = "import sys, fadecast; fadecast.read(sys.argv[1]).cycles"


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    peak_without_jvm_mb: float


def measure(*command: object) -> Cost:
    """Returns the wall time, and the most memory that the process and all its children held at once."""
    started, peak, peak_without_jvm = time.perf_counter(), 0, 0
    # Started in a checkout, Spark's workers would import its code and not that of the program.
    process = psutil.Popen(
        list(map(str, command)), cwd=tempfile.gettempdir(), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    while True:
        with suppress(psutil.Error):
            held = [(p.name(), p.memory_info().rss) for p in (process, *process.children(recursive=True))]
            peak = max(peak, sum(size for _, size in held))
            peak_without_jvm = max(peak_without_jvm, sum(size for name, size in held if name != "java"))
        with suppress(subprocess.TimeoutExpired):
            _, errors = process.communicate(timeout=0.25)
            break
    if process.returncode:
        sys.exit(errors)
    return Cost(time.perf_counter() - started, peak / 1e6, peak_without_jvm / 1e6)


def load(inbox: Path, home: Path, fresh: bool = True, fadecast: str = FADECAST) -> Cost:
    if fresh:
        shutil.rmtree(home, ignore_errors=True)
    return measure(fadecast, "load", inbox, "--home", home)


def read(inbox: Path) -> Cost:
    return measure(sys.executable, "-c", READ, inbox)


def with_peer(python: str, tool: str, inbox: Path, out: Path) -> Cost:
    shutil.rmtree(out, ignore_errors=True)
    cost = measure(python, "-P", load_peers.__file__, tool, inbox, out)
    shutil.rmtree(out)
    return cost


def smallest_inbox(folder: Path) -> Logs:
    """One short log for each core. It is too small for Spark to be started."""
    return Logs(folder, files=usable_cores(), rows_per_file=2_000).written()


def two_inboxes(options: argparse.Namespace) -> tuple[Logs, Logs]:
    """A fifth of the logs, and all."""
    fifth = Logs(options.folder, options.files // 5, options.rows)
    return fifth.written(), Logs(options.folder, options.files, options.rows).written()


def race(options: argparse.Namespace) -> Iterator[str]:
    """The contenders take turns. Each time is that of a whole process, start-up included."""
    inboxes = two_inboxes(options)
    contenders: dict[str, Callable[[Path], Cost]] = {"read": read, "load": partial(load, home=options.folder / "home")}
    contenders |= {tool: partial(with_peer, options.peers, tool, out=options.folder / "out") for tool in TOOLS}
    turns = [
        {(name, logs): contenders[name](logs.inbox) for logs in inboxes for name in options.contenders}
        for _ in range(options.turns)
    ]
    for name in options.contenders:
        for logs in inboxes:
            seconds, peak_mb, without_jvm_mb = zip(*(turn[name, logs] for turn in turns), strict=True)
            yield (
                f"{name}, {logs.rows:,} rows: {statistics.median(seconds):.1f} s, "
                f"{max(peak_mb):.0f} MB at most, {max(without_jvm_mb):.0f} MB without the JVM"
            )


def start_up(options: argparse.Namespace) -> Iterator[str]:
    """The smallest load, in turns with another installation of fadecast if one is named."""
    inbox, home = smallest_inbox(options.folder).inbox, options.folder / "home"
    programs = [FADECAST, *filter(None, [options.against])]
    turns = [[load(inbox, home, fadecast=program).seconds for program in programs] for _ in range(options.turns)]
    for program, seconds in zip(programs, zip(*turns, strict=True), strict=True):
        yield f"start-up of {program}: {statistics.median(seconds):.1f} s"


def nights(options: argparse.Namespace) -> Iterator[str]:
    """Every file grows by 1.2 % each night. Another installation of fadecast takes turns, if one is named."""
    logs = two_inboxes(options)[1].copied("growing")
    programs = [FADECAST, *filter(None, [options.against])]

    def times(fresh: bool) -> str:
        costs = [load(logs.inbox, options.folder / f"home-{n}", fresh, program) for n, program in enumerate(programs)]
        return " against ".join(f"{cost.seconds:.1f} s" for cost in costs)

    yield f"all {logs.rows:,} rows: {times(fresh=True)}"
    for night in range(options.turns):
        logs.append(night, APPENDED_SHARE)
        yield f"{APPENDED_SHARE:.1%} appended: {times(fresh=False)}"
    yield f"nothing new: {times(fresh=False)}"
    shutil.rmtree(logs.inbox)


def large_log(options: argparse.Namespace) -> Iterator[str]:
    log = write_large_log(options.folder / f"large-{options.gib}", options.gib)
    cost = load(log.parents[1], options.folder / "home")
    yield f"one log of {log.stat().st_size / 2**30:.2f} GiB: {cost.seconds:.1f} s, {cost.peak_mb:.0f} MB at most"


def small_files(options: argparse.Namespace) -> Iterator[str]:
    logs = Logs(options.folder, files=10 * options.files, rows_per_file=500).written()
    seconds = load(logs.inbox, options.folder / "home").seconds
    yield f"{logs.files:,} tiny logs: {seconds:.1f} s in all, {1000 * seconds / logs.files:.1f} ms each"


PARTS = {"race": race, "start-up": start_up, "nights": nights, "large": large_log, "small-files": small_files}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--files", type=int, default=250, help="how many logs, one for each cell")
    parser.add_argument("--rows", type=int, default=200_000, help="rows in each log")
    parser.add_argument("--gib", type=float, default=1.6, help="the size of the large log")
    parser.add_argument("--turns", type=int, default=3, help="how often each figure is timed")
    names = ["read", "load", *TOOLS]
    parser.add_argument("--contenders", nargs="+", choices=names, default=names[:4], help="who takes part in the race")
    parser.add_argument(
        "--peers", metavar="PYTHON", default=sys.executable, help="the Python that runs the other tools"
    )
    parser.add_argument("--against", metavar="PROGRAM", help="another fadecast executable, for start-up and nights")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    for name in options.parts or PARTS:
        for line in PARTS[name](options):
            print(line, flush=True)


if __name__ == "__main__":
    main()
