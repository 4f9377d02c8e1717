"""Times `fadecast.read` and `fadecast load` against tools that only read or convert the same CSV files.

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
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import load_peers
from benchmarks.load_logs import SimulatedLogs, write_large_log
from benchmarks.load_peers import TOOLS
from fadecast.infra.airflow.dag_files import installed_program
from fadecast.infra.machine import usable_cores

FADECAST = str(installed_program("fadecast"))
APPENDED_SHARE = 0.012
MEMORY_POLL_S = 0.25

READ_SCRIPT = "import sys, fadecast; fadecast.read(sys.argv[1]).cycles"


class Cost(NamedTuple):
    """The wall time and peak memory of one process with its children."""

    seconds: float
    peak_mb: float
    peak_without_jvm_mb: float


def measure(*command: object) -> Cost:
    """Run a command, and return its wall time and the most memory that it and its children held at once."""
    started = time.perf_counter()
    peak_bytes = 0
    peak_without_jvm_bytes = 0
    # Started in a checkout, Spark's workers would import its code and not that of the program.
    process = psutil.Popen(
        list(map(str, command)), cwd=tempfile.gettempdir(), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    while True:
        with suppress(psutil.Error):
            processes = (process, *process.children(recursive=True))
            held = [(member.name(), member.memory_info().rss) for member in processes]
            peak_bytes = max(peak_bytes, sum(size for _, size in held))
            peak_without_jvm_bytes = max(peak_without_jvm_bytes, sum(size for name, size in held if name != "java"))
        with suppress(subprocess.TimeoutExpired):
            _, errors = process.communicate(timeout=MEMORY_POLL_S)
            break
    if process.returncode:
        sys.exit(errors)
    return Cost(time.perf_counter() - started, peak_bytes / 1e6, peak_without_jvm_bytes / 1e6)


def measure_load(inbox: Path, home: Path, fresh: bool = True, fadecast: str = FADECAST) -> Cost:
    """Measure `fadecast load` on an inbox, into a home that is first emptied if `fresh` is set."""
    if fresh:
        shutil.rmtree(home, ignore_errors=True)
    return measure(fadecast, "load", inbox, "--home", home)


def measure_read(inbox: Path) -> Cost:
    """Measure a Python process that reads an inbox's cycles with `fadecast.read`."""
    return measure(sys.executable, "-c", READ_SCRIPT, inbox)


def measure_peer(python: str, tool: str, inbox: Path, out: Path) -> Cost:
    """Measure another tool on an inbox, run by the interpreter `python`. Its output in `out` is deleted."""
    shutil.rmtree(out, ignore_errors=True)
    cost = measure(python, "-P", load_peers.__file__, tool, inbox, out)
    shutil.rmtree(out)
    return cost


def write_smallest_inbox(folder: Path) -> SimulatedLogs:
    """Write an inbox of one short log for each core, which is too small for Spark to be started."""
    return SimulatedLogs(folder, files=usable_cores(), rows_per_file=2_000).write_missing()


def write_two_inboxes(options: argparse.Namespace) -> tuple[SimulatedLogs, SimulatedLogs]:
    """Write two inboxes, one with a fifth of the requested logs and one with all of them."""
    fifth = SimulatedLogs(options.folder, options.files // 5, options.rows)
    return fifth.write_missing(), SimulatedLogs(options.folder, options.files, options.rows).write_missing()


def compare_tools(options: argparse.Namespace) -> Iterator[str]:
    """Yield a line with the median time and peak memory of each tool on each of two inboxes.

    The tools take turns. Each time is that of a whole process, start-up included.
    """
    inboxes = write_two_inboxes(options)
    contenders: dict[str, Callable[[Path], Cost]] = {
        "read": measure_read,
        "load": partial(measure_load, home=options.folder / "home"),
    }
    contenders |= {tool: partial(measure_peer, options.peers, tool, out=options.folder / "out") for tool in TOOLS}
    costs = defaultdict(list)
    for _turn, logs, name in product(range(options.turns), inboxes, options.contenders):
        costs[name, logs].append(contenders[name](logs.inbox))
    for name in options.contenders:
        for logs in inboxes:
            seconds, peak_mb, without_jvm_mb = zip(*costs[name, logs], strict=True)
            yield (
                f"{name}, {logs.rows:,} rows: {statistics.median(seconds):.1f} s, "
                f"{max(peak_mb):.0f} MB at most, {max(without_jvm_mb):.0f} MB without the JVM"
            )


def _programs(options: argparse.Namespace) -> list[str]:
    """Return the fadecast executables to time: this one, and any that `--against` names."""
    return [FADECAST, options.against] if options.against else [FADECAST]


def time_start_up(options: argparse.Namespace) -> Iterator[str]:
    """Yield the median time of the smallest load, for this fadecast and for any named by `--against`."""
    inbox = write_smallest_inbox(options.folder).inbox
    home = options.folder / "home"
    programs = _programs(options)
    turns = [
        [measure_load(inbox, home, fadecast=program).seconds for program in programs] for _ in range(options.turns)
    ]
    for program, seconds in zip(programs, zip(*turns, strict=True), strict=True):
        yield f"start-up of {program}: {statistics.median(seconds):.1f} s"


def time_nights(options: argparse.Namespace) -> Iterator[str]:
    """Yield the times of a first load, of loads after every file has grown by 1.2 %, and of one with nothing new.

    If `--against` names another installation of fadecast, each load is also timed with that.
    """
    _, all_logs = write_two_inboxes(options)
    logs = all_logs.copy_as("growing")
    programs = _programs(options)

    def times(fresh: bool) -> str:
        """Load the inbox once with each installation, and return the times as text."""
        costs = [
            measure_load(logs.inbox, options.folder / f"home-{n}", fresh, program) for n, program in enumerate(programs)
        ]
        return " against ".join(f"{cost.seconds:.1f} s" for cost in costs)

    yield f"all {logs.rows:,} rows: {times(fresh=True)}"
    for night in range(options.turns):
        logs.append(night, APPENDED_SHARE)
        yield f"{APPENDED_SHARE:.1%} appended: {times(fresh=False)}"
    yield f"nothing new: {times(fresh=False)}"
    shutil.rmtree(logs.inbox)


def time_large_log(options: argparse.Namespace) -> Iterator[str]:
    """Yield the time and peak memory of loading one very large log."""
    log = write_large_log(options.folder / f"large-{options.gib}", options.gib)
    cost = measure_load(log.parents[1], options.folder / "home")
    yield f"one log of {log.stat().st_size / 2**30:.2f} GiB: {cost.seconds:.1f} s, {cost.peak_mb:.0f} MB at most"


def time_small_files(options: argparse.Namespace) -> Iterator[str]:
    """Yield the time of loading many tiny logs, in all and per file."""
    logs = SimulatedLogs(options.folder, files=10 * options.files, rows_per_file=500).write_missing()
    seconds = measure_load(logs.inbox, options.folder / "home").seconds
    yield f"{logs.files:,} tiny logs: {seconds:.1f} s in all, {1000 * seconds / logs.files:.1f} ms each"


PARTS = {
    "race": compare_tools,
    "start-up": time_start_up,
    "nights": time_nights,
    "large": time_large_log,
    "small-files": time_small_files,
}


def main() -> None:
    """Run the parts of the benchmark that the command line names, and print their results."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--files", type=int, default=250, help="how many logs, one for each cell")
    parser.add_argument("--rows", type=int, default=200_000, help="rows in each log")
    parser.add_argument("--gib", type=float, default=1.6, help="the size of the large log")
    parser.add_argument("--turns", type=int, default=3, help="how often each figure is timed")
    names = ["read", "load", *TOOLS]
    parser.add_argument("--contenders", nargs="+", choices=names, default=names[:4], help="the tools to compare")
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
