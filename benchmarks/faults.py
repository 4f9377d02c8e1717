"""Break a simulated fleet's second night in many ways, and check that fadecast recovers.

Each time, readers must see whole tables, and the next run must end equal to an undisturbed one.

python -m benchmarks.faults [--only WORD]

The disk faults mount a tmpfs, and so need root.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import psutil

from benchmarks.faults_killer import kill_all
from benchmarks.faults_readers import hash_visible_tables
from fadecast.jobs.catalog import NIGHT
from fadecast.jobs.catalog import STEPS as CATALOG
from fadecast.jobs.simulator import simulate_fleet, write_raw_logs
from fadecast.schemas.errors import BusyError

FIRST_NIGHT = datetime(2026, 1, 15, tzinfo=UTC)
SECOND_NIGHT = FIRST_NIGHT + timedelta(days=2)
SETTINGS = "[train]\nsteps = 60\ncheckpoint_steps = 20\nworkers = 1\n[state]\nenabled = false\n"
STEPS = [name for name in NIGHT if not (CATALOG[name].only_reads or CATALOG[name].branch)]
TIMED_KILLS = 6
NO_WRITE = -1  # The write number for which faults_killer kills nothing.
# About as long as each kind of write takes.
COMMIT_S = 0.01
PUBLISH_S = 0.4
# From too little space to take the lake's write lease, to running out while publishing or writing the report.
FREE_KB = (4, 400, 1500)


class Fault(NamedTuple):
    """One way to break the second night.

    Attributes:
        name: What is printed for it.
        before_step: The step before which the home is copied for it.
        inject: A function that breaks the night in that copy, and raises CheckFailedError if a check fails.
    """

    name: str
    before_step: str
    inject: Callable[[Path], None]


class CheckFailedError(Exception):
    """A check of fadecast's behaviour under a fault has failed."""


class ReferenceNights:
    """Two undisturbed nights, with which every broken night is compared.

    Attributes:
        work: The folder that holds the inbox, and a copy of the home from before each step of the second night.
        before: The hashes of the tables after the first night.
        after: The hashes of the tables after the second night.
        writes: The names of each step's writes, in order.
        second_night_s: How long the second night took.
    """

    def __init__(self, work: Path) -> None:
        """Simulate the fleet and run both nights in `work`."""
        self.work = work
        self.inbox = work / "inbox"
        home = work / "undisturbed"
        fleet = simulate_fleet(12, FIRST_NIGHT, typical_life=100)
        write_raw_logs(self.inbox, fleet, FIRST_NIGHT, samples_per_cycle=40)
        home.mkdir()
        (home / "fadecast.toml").write_text(SETTINGS)
        _require_success(self.start_night(home, FIRST_NIGHT))
        self.before = hash_visible_tables(home)
        write_raw_logs(self.inbox, fleet, SECOND_NIGHT, samples_per_cycle=40)
        self.writes: dict[str, list[str]] = {}
        started = time.monotonic()
        for step in STEPS:
            shutil.copytree(home, work / f"before-{step}")
            self.writes[step] = _require_success(self.start_step(home, step)).splitlines()
        self.second_night_s = time.monotonic() - started
        self.after = hash_visible_tables(home)
        _require(not self.before.items() & self.after.items(), "the second night must change every group of tables")

    def start_night(self, home: Path, day: datetime = SECOND_NIGHT) -> subprocess.Popen[str]:
        """Start `fadecast run` on `home`, and return its process."""
        return _start("fadecast.jobs.cli.main", "run", self.inbox, "--date", day.date(), "--home", home)

    def start_step(
        self, home: Path, name: str, fatal_write: int = NO_WRITE, seconds: float = 0
    ) -> subprocess.Popen[str]:
        """Start one step of the second night, to be killed `seconds` into write number `fatal_write`."""
        job = ("job", name, "--inbox", self.inbox, "--date", SECOND_NIGHT.date(), "--home", home)
        return _start("benchmarks.faults_killer", fatal_write, seconds, *job)

    def require_consistent_tables(self, home: Path) -> None:
        """Check that readers see no half-written night: each group of tables equals one of the two reference nights'.

        A group is the tables that one step writes together.
        """
        hashes = hash_visible_tables(home)
        mixed = [group for group in hashes if hashes[group] not in (self.before[group], self.after[group])]
        _require(not mixed, f"readers saw neither night in {mixed}")

    def require_recovery(self, home: Path) -> None:
        """Check that the tables are consistent, and that running the night again gives the undisturbed result."""
        self.require_consistent_tables(home)
        _require_success(self.start_night(home))
        unequal = [group for group, digest in hash_visible_tables(home).items() if digest != self.after[group]]
        _require(not unequal, f"the next run differs from an undisturbed one in {unequal}")


def kill_in_write(reference: ReferenceNights, step: str, number: int, seconds: float, home: Path) -> None:
    """Kill a step `seconds` into its write with this number, and check the recovery."""
    process = reference.start_step(home, step, number, seconds)
    process.communicate()
    _require(process.returncode == -signal.SIGKILL, "the kill never came")
    reference.require_recovery(home)


def kill_after(reference: ReferenceNights, seconds: float, home: Path) -> None:
    """Kill a whole night `seconds` after its start, and check the recovery."""
    night = reference.start_night(home)
    time.sleep(seconds)
    _require(night.poll() is None, "the night ended before the kill")
    kill_all([psutil.Process(night.pid), *psutil.Process(night.pid).children(recursive=True)])
    night.communicate()
    reference.require_recovery(home)


def fill_disk(reference: ReferenceNights, free_kb: int, home: Path) -> None:
    """Run a night with only `free_kb` free, and check its error message and the recovery."""
    with _on_tmpfs(home):
        _mount("-o", f"remount,size={shutil.disk_usage(home).used + 1024 * free_kb}", home)
        _require_clear_failure(reference.start_night(home), "space")
        _mount("-o", "remount,size=1g", home)
        reference.require_recovery(home)


def make_lake_read_only(reference: ReferenceNights, home: Path) -> None:
    """Run a night on a read-only lake, and check its error message and the recovery."""
    with _on_tmpfs(home / "lake"):
        _mount("-o", "remount,ro", home / "lake")
        _require_clear_failure(reference.start_night(home), "Read-only")
        reference.require_consistent_tables(home)
        _mount("-o", "remount,rw", home / "lake")
        reference.require_recovery(home)


def damage_model(reference: ReferenceNights, home: Path) -> None:
    """Truncate the current model's weights, and check that `forecast` says so and the next night trains again.

    The new model has another number, so only its forecasts can equal the undisturbed ones.
    """
    os.truncate(home / "models" / "2" / "weights.npy", 100)
    _require_clear_failure(reference.start_step(home, "forecast"), "damaged")
    reference.require_consistent_tables(home)
    _require_success(reference.start_night(home))
    _require(
        _published_forecast(home) == _published_forecast(reference.work / "undisturbed"),
        "the forecasts differ from an undisturbed night's",
    )


def start_two_runs(reference: ReferenceNights, home: Path) -> None:
    """Start the same night twice, and check that exactly one finishes and the tables recover.

    If both reach the same step, the second takes over and the first fails. Otherwise the second exits as busy.
    """
    first = reference.start_night(home)
    time.sleep(reference.second_night_s / 10)
    nights = [first, reference.start_night(home)]
    errors = "".join(night.communicate()[1] for night in nights)
    codes = [night.returncode for night in nights]
    exactly_one_finished = codes in ([1, 0], [0, BusyError.exit_code])
    _require(exactly_one_finished and "Traceback" not in errors, f"{codes}: {errors[-1000:]}")
    reference.require_recovery(home)


def hold_duckdb_open(reference: ReferenceNights, home: Path) -> None:
    """Run a night while a BI tool has the DuckDB file open, and check what old and new connections see."""
    with duckdb.connect(home / "fadecast.duckdb") as tool:
        _require_success(reference.start_night(home))
        days = tool.execute("select distinct run_date from forecast").fetchall()
        _require(days == [(FIRST_NIGHT.date(),)], "the tool's open file changed under it")
    _require(hash_visible_tables(home) == reference.after, "the new file is not an undisturbed night's")


def list_faults(reference: ReferenceNights) -> Iterator[Fault]:
    """Yield every fault to try. The disk faults are left out unless this runs as root."""
    generator = random.Random(0)
    for step, writes in reference.writes.items():
        for number, write in enumerate(writes):
            seconds = generator.uniform(0, PUBLISH_S if write == "the publish" else COMMIT_S)
            name = f"kill in {step}, write {number}: {write}"
            yield Fault(name, step, partial(kill_in_write, reference, step, number, seconds))
    for _ in range(TIMED_KILLS):
        seconds = generator.uniform(0.05, 0.6) * reference.second_night_s
        yield Fault(f"kill after {seconds:.0f} s", "ingest", partial(kill_after, reference, seconds))
    if os.geteuid() == 0:
        for free_kb in FREE_KB:
            yield Fault(f"disk with {free_kb} kB free", "ingest", partial(fill_disk, reference, free_kb))
        yield Fault("disk with a read-only lake", "forecast", partial(make_lake_read_only, reference))
    yield Fault("damaged model folder", "forecast", partial(damage_model, reference))
    yield Fault("two runs at once", "ingest", partial(start_two_runs, reference))
    yield Fault("BI tool holding the DuckDB file", "publish", partial(hold_duckdb_open, reference))


def _survives(reference: ReferenceNights, fault: Fault) -> bool:
    """Inject a fault into a fresh copy of the home, print the outcome, and return whether every check held."""
    with tempfile.TemporaryDirectory(dir=reference.work) as folder:
        home = Path(folder, "home")
        shutil.copytree(reference.work / f"before-{fault.before_step}", home)
        try:
            fault.inject(home)
        except CheckFailedError as error:
            print(f"FAILED  {fault.name}: {error}", flush=True)
            return False
    print(f"held    {fault.name}", flush=True)
    return True


def _start(module: str, *words: object) -> subprocess.Popen[str]:
    """Start `python -m MODULE` with these arguments, capturing its output."""
    command = [sys.executable, "-m", module, *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def _require_success(process: subprocess.Popen[str]) -> str:
    """Wait for a process, check that it succeeded, and return its standard output."""
    output, errors = process.communicate()
    _require(process.returncode == 0, f"a run failed: {errors[-1000:]}")
    return output


def _require_clear_failure(process: subprocess.Popen[str], word: str) -> None:
    """Wait for a process, and check that it exited with 1 and a message that holds `word` and no traceback."""
    errors = process.communicate()[1]
    is_clear = process.returncode == 1 and word in errors and "Traceback" not in errors
    _require(is_clear, f"wanted a sentence with {word!r}, got exit {process.returncode}: {errors[-1000:]}")


def _require(condition: bool, message: str) -> None:
    """Raise CheckFailedError with the message unless the condition holds."""
    if not condition:
        raise CheckFailedError(message)


def _published_forecast(home: Path) -> list[tuple[object, ...]]:
    """Return the sorted rows of the published `forecast` table, without the model version."""
    with duckdb.connect(home / "fadecast.duckdb", read_only=True) as published:
        return list(published.execute("select * exclude (model_version) from forecast order by all").fetchall())


def _mount(*words: object) -> None:
    """Run `mount` with these arguments."""
    subprocess.run(["mount", *map(str, words)], check=True)


@contextmanager
def _on_tmpfs(folder: Path) -> Iterator[None]:
    """Move a folder's contents onto a new tmpfs mounted there, which the block can resize or make read-only."""
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=folder.parent))
        contents = folder.rename(Path(scratch, "contents"))
        folder.mkdir()
        _mount("-t", "tmpfs", "tmpfs", folder)
        stack.callback(subprocess.check_call, ["umount", "--lazy", str(folder)])
        shutil.copytree(contents, folder, dirs_exist_ok=True)
        yield


def main() -> int:
    """Try the chosen faults, two at a time, print a summary, and return 1 if any check failed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="WORD", help="only the faults with this in their name")
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor(2) as threads:
        reference = ReferenceNights(Path(work))
        chosen = [fault for fault in list_faults(reference) if only in fault.name]
        held = list(threads.map(partial(_survives, reference), chosen))
    kills = sum(fault.name.startswith("kill") for fault in chosen)
    print(json.dumps({"kills": kills, "other_faults": len(chosen) - kills, "failed": held.count(False)}))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
