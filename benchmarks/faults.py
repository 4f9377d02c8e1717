"""Breaks a simulated fleet's second night in many ways. Each time, readers must see whole tables, and the next run
must end equal to an undisturbed one.

python -m benchmarks.faults [--only WORD]. The disk faults mount a tmpfs, and so need root.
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

import duckdb
import psutil

from benchmarks.faults_killer import kill_all
from benchmarks.faults_readers import seen_by_readers
from fadecast.jobs.catalog import NIGHT
from fadecast.jobs.catalog import STEPS as CATALOG
from fadecast.jobs.simulator import simulate_fleet, write_raw_logs
from fadecast.schemas.errors import BusyError

FIRST_NIGHT = datetime(2026, 1, 15, tzinfo=UTC)
SECOND_NIGHT = FIRST_NIGHT + timedelta(days=2)
SETTINGS = "[train]\nsteps = 60\ncheckpoint_steps = 20\nworkers = 1\n[state]\nenabled = false\n"
STEPS = [name for name in NIGHT if not (CATALOG[name].only_reads or CATALOG[name].branch)]
TIMED_KILLS = 6
# About as long as each kind of write takes.
COMMIT_S, PUBLISH_S = 0.01, 0.4
# From too little room for the claim, to running out in the publish or the report.
FREE_KB = (4, 400, 1500)

Fault = Callable[[Path], None]


class NotHeldError(Exception):
    """A promise did not hold."""


class Lab:
    """The first night, and the second undisturbed, with a copy of the home from before each of its steps."""

    def __init__(self, work: Path) -> None:
        self.work, self.inbox, home = work, work / "inbox", work / "undisturbed"
        fleet = simulate_fleet(12, FIRST_NIGHT, typical_life=100)
        write_raw_logs(self.inbox, fleet, FIRST_NIGHT, samples_per_cycle=40)
        home.mkdir()
        (home / "fadecast.toml").write_text(SETTINGS)
        _succeed(self.night(home, FIRST_NIGHT))
        self.before = seen_by_readers(home)
        write_raw_logs(self.inbox, fleet, SECOND_NIGHT, samples_per_cycle=40)
        self.writes: dict[str, list[str]] = {}
        started = time.monotonic()
        for step in STEPS:
            shutil.copytree(home, work / f"before-{step}")
            self.writes[step] = _succeed(self.step(home, step, -1, 0)).splitlines()
        self.night_seconds, self.after = time.monotonic() - started, seen_by_readers(home)
        _require(not self.before.items() & self.after.items(), "the second night must change every group of tables")

    def night(self, home: Path, day: datetime = SECOND_NIGHT) -> subprocess.Popen[str]:
        return _start("fadecast.jobs.cli.main", "run", self.inbox, "--date", day.date(), "--home", home)

    def step(self, home: Path, name: str, fatal_write: int, seconds: float) -> subprocess.Popen[str]:
        job = ("job", name, "--inbox", self.inbox, "--date", SECOND_NIGHT.date(), "--home", home)
        return _start("benchmarks.faults_killer", fatal_write, seconds, *job)

    def require_whole(self, home: Path) -> None:
        mixed = [g for g, seen in seen_by_readers(home).items() if seen not in (self.before[g], self.after[g])]
        _require(not mixed, f"readers saw neither night in {mixed}")

    def require_recovery(self, home: Path) -> None:
        self.require_whole(home)
        _succeed(self.night(home))
        unequal = [group for group, seen in seen_by_readers(home).items() if seen != self.after[group]]
        _require(not unequal, f"the next run differs from an undisturbed one in {unequal}")


def killed_in_write(lab: Lab, step: str, number: int, seconds: float, home: Path) -> None:
    process = lab.step(home, step, number, seconds)
    process.communicate()
    _require(process.returncode == -signal.SIGKILL, "the kill never came")
    lab.require_recovery(home)


def killed_after(lab: Lab, seconds: float, home: Path) -> None:
    night = lab.night(home)
    time.sleep(seconds)
    _require(night.poll() is None, "the night ended before the kill")
    kill_all([psutil.Process(night.pid), *psutil.Process(night.pid).children(recursive=True)])
    night.communicate()
    lab.require_recovery(home)


def full_disk(lab: Lab, free_kb: int, home: Path) -> None:
    with _own_disk(home):
        _mount("-o", f"remount,size={shutil.disk_usage(home).used + 1024 * free_kb}", home)
        _fail_clearly(lab.night(home), "space")
        _mount("-o", "remount,size=1g", home)
        lab.require_recovery(home)


def read_only_lake(lab: Lab, home: Path) -> None:
    with _own_disk(home / "lake"):
        _mount("-o", "remount,ro", home / "lake")
        _fail_clearly(lab.night(home), "Read-only")
        lab.require_whole(home)
        _mount("-o", "remount,rw", home / "lake")
        lab.require_recovery(home)


def damaged_model(lab: Lab, home: Path) -> None:
    """The night must train again. That model has a new number, so only its forecasts can be equal."""
    os.truncate(home / "models" / "2" / "weights.npy", 100)
    _fail_clearly(lab.step(home, "forecast", -1, 0), "damaged")
    lab.require_whole(home)
    _succeed(lab.night(home))
    _require(_curves(home) == _curves(lab.work / "undisturbed"), "the forecasts differ from an undisturbed night's")


def two_runs_at_once(lab: Lab, home: Path) -> None:
    """The second displaces the first if they meet in the same step, and is told to wait otherwise."""
    first = lab.night(home)
    time.sleep(lab.night_seconds / 10)
    nights = [first, lab.night(home)]
    errors = "".join(night.communicate()[1] for night in nights)
    codes = [night.returncode for night in nights]
    _require(codes in ([1, 0], [0, BusyError.exit_code]) and "Traceback" not in errors, f"{codes}: {errors[-1000:]}")
    lab.require_recovery(home)


def held_by_a_bi_tool(lab: Lab, home: Path) -> None:
    with duckdb.connect(home / "fadecast.duckdb") as tool:
        _succeed(lab.night(home))
        days = tool.execute("select distinct run_date from forecast").fetchall()
        _require(days == [(FIRST_NIGHT.date(),)], "the tool's open file changed under it")
    _require(seen_by_readers(home) == lab.after, "the new file is not an undisturbed night's")


def faults(lab: Lab) -> Iterator[tuple[str, str, Fault]]:
    """Each with its name, and the step before which it starts."""
    chance = random.Random(0)
    for step, writes in lab.writes.items():
        for number, write in enumerate(writes):
            seconds = chance.uniform(0, PUBLISH_S if write == "the publish" else COMMIT_S)
            yield f"kill in {step}, write {number}: {write}", step, partial(killed_in_write, lab, step, number, seconds)
    for _ in range(TIMED_KILLS):
        seconds = chance.uniform(0.05, 0.6) * lab.night_seconds
        yield f"kill after {seconds:.0f} s", "ingest", partial(killed_after, lab, seconds)
    if os.geteuid() == 0:
        yield from ((f"disk with {free} kB free", "ingest", partial(full_disk, lab, free)) for free in FREE_KB)
        yield "disk with a read-only lake", "forecast", partial(read_only_lake, lab)
    yield "damaged model folder", "forecast", partial(damaged_model, lab)
    yield "two runs at once", "ingest", partial(two_runs_at_once, lab)
    yield "BI tool holding the DuckDB file", "publish", partial(held_by_a_bi_tool, lab)


def _try(lab: Lab, name: str, step: str, fault: Fault) -> bool:
    with tempfile.TemporaryDirectory(dir=lab.work) as folder:
        try:
            fault(Path(shutil.copytree(lab.work / f"before-{step}", Path(folder, "home"))))
        except NotHeldError as error:
            print(f"FAILED  {name}: {error}", flush=True)
            return False
    print(f"held    {name}", flush=True)
    return True


def _start(module: str, *words: object) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", module, *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def _succeed(process: subprocess.Popen[str]) -> str:
    output, errors = process.communicate()
    _require(process.returncode == 0, f"a run failed: {errors[-1000:]}")
    return output


def _fail_clearly(process: subprocess.Popen[str], word: str) -> None:
    errors = process.communicate()[1]
    is_clear = process.returncode == 1 and word in errors and "Traceback" not in errors
    _require(is_clear, f"wanted a sentence with {word!r}, got exit {process.returncode}: {errors[-1000:]}")


def _require(held: bool, otherwise: str) -> None:
    if not held:
        raise NotHeldError(otherwise)


def _curves(home: Path) -> list[tuple[object, ...]]:
    with duckdb.connect(home / "fadecast.duckdb", read_only=True) as published:
        return list(published.execute("select * exclude (model_version) from forecast order by all").fetchall())


def _mount(*words: object) -> None:
    subprocess.run(["mount", *map(str, words)], check=True)


@contextmanager
def _own_disk(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        contents = folder.rename(Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder.parent)), "contents"))
        folder.mkdir()
        _mount("-t", "tmpfs", "tmpfs", folder)
        stack.callback(subprocess.check_call, ["umount", "--lazy", str(folder)])
        shutil.copytree(contents, folder, dirs_exist_ok=True)
        yield


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="WORD", help="only the faults with this in their name")
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor(2) as threads:
        lab = Lab(Path(work))
        chosen = [fault for fault in faults(lab) if only in fault[0]]
        held = list(threads.map(lambda fault: _try(lab, *fault), chosen))
    kills = sum(name.startswith("kill") for name, _, _ in chosen)
    print(json.dumps({"kills": kills, "other_faults": len(chosen) - kills, "failed": held.count(False)}))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
