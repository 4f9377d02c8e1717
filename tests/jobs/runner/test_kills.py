"""A quick subset of benchmarks/faults.py."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.faults_readers import hash_visible_tables
from fadecast.jobs.cli.main import main

NEXT_DAY = "2026-01-16"


def job(name, home):
    return ["job", name, "--date", NEXT_DAY, "--home", str(home)]


@pytest.fixture(scope="module")
def undisturbed(first_night, tmp_path_factory):
    home = shutil.copytree(first_night, tmp_path_factory.mktemp("undisturbed") / "home")
    assert (main(job("forecast", home)), main(job("publish", home))) == (0, 0)
    return hash_visible_tables(home)


@pytest.mark.parametrize(("step", "write", "seconds"), [("forecast", 5, 0.002), ("publish", 1, 0.05)])
def test_a_kill_inside_a_write_shows_nothing_and_the_next_run_mends_it(
    after_first_night, undisturbed, step, write, seconds
):
    home = after_first_night
    if step == "publish":
        main(job("forecast", home))
    before = hash_visible_tables(home)
    killer = [sys.executable, "-m", "benchmarks.faults_killer", str(write), str(seconds), *job(step, home)]
    assert subprocess.run(killer, cwd=Path(__file__).parents[3], check=False).returncode == -signal.SIGKILL
    assert hash_visible_tables(home) == before != undisturbed
    assert (main(job("forecast", home)), main(job("publish", home))) == (0, 0)
    assert hash_visible_tables(home) == undisturbed
    assert not list(home.glob(".fadecast.duckdb.*"))
