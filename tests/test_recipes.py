"""docs/recipes.md, followed to the letter on a copy of the source."""

import csv
import os
import shutil
import subprocess
import sys

import pytest

from fadecast.infra.airflow.dag_files import installed_program
from fadecast.schemas.settings import load_settings
from tests.cycler import fading, run, write
from tests.made_up_runs import store_run
from tests.recipes import BLOCKS, ROOT, patched


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    copy = tmp_path_factory.mktemp("recipes")
    for package in ("dags", "fadecast", "infra", "jobs", "lstm", "schemas"):
        shutil.copytree(ROOT / package, copy / package, symlinks=True)
    for language, path, text in BLOCKS:
        write(copy, {path: patched((copy / path).read_text(), text) if language == "diff" else text})
    return copy


@pytest.fixture
def python(source, home):
    """Runs Python on the changed source, and returns all that it printed."""

    def call(*words):
        site = {"FADECAST_HOME": str(home), "FADECAST_EXECUTABLE": str(installed_program("fadecast"))}
        environment = os.environ | site | {"PYTHONPATH": str(source / "dags"), "AIRFLOW_HOME": str(home / "airflow")}
        command = [sys.executable, *map(str, words)]
        done = subprocess.run(command, cwd=source, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return call


def test_a_check(source, spark, home, fadecast, tmp_path):
    shutil.copytree(source / "HOME", home)
    write(tmp_path / "inbox", {"a.csv": "cell_id,cycle,discharge_capacity_ah,temperature_c\na,1,2,50\nb,1,7,50\n"})

    code, _, said = fadecast("load", tmp_path / "inbox")

    assert (code, 'Held back. Not met: "None of our cells' in said, "give 50.0" in said) == (0, True, True)
    assert fadecast("query", "select cell_id from cycles")[1].split()[2:] == ["a"]


def test_a_task_and_a_step(python, home):
    store_run(load_settings(home, {}), 1)
    in_airflow = """
from fadecast_nightly import dag
assert dag.get_task("train").upstream_task_ids == {"validate", "census"}
dag.get_task("export").execute({})
"""
    python("-c", in_airflow)

    assert len((home / "cell_status.csv").read_text().splitlines()) == 3
    assert "census: 2 cells are on test." in python("-m", "fadecast.jobs.cli.main", "job", "census")


def test_a_format_and_a_column(python, tmp_path):
    log = run(fading(6))
    rig = log.assign(t_run=log.time, I_dut=1000 * log.current, U_dut=log.voltage)[["t_run", "I_dut", "U_dut"]]
    write(tmp_path / "logs", {"a.csv": rig})

    python("-m", "fadecast.jobs.cli.main", "forecast", tmp_path / "logs", "--out", tmp_path / "out")

    with (tmp_path / "out" / "cell_status.csv").open() as answers:
        assert [row["readings"] for row in csv.DictReader(answers)] == ["6"]


def test_a_network(python, home):
    write(home, {"fadecast.toml": '[model]\nnetwork = "last_step"'})
    forwards = """
import os, pathlib, numpy as np
from fadecast.lstm.fade.spec import ModelSpec
from fadecast.lstm.fade.forecast import forecast
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.model import FadeModel
from fadecast.lstm.fade.pool import SiblingPool
from fadecast.schemas.settings import load_settings
spec = ModelSpec(settings=load_settings(pathlib.Path(os.environ["FADECAST_HOME"])).model)
model = FadeModel(spec.network.initial_weights(0), spec, is_tuned=True)
(answer,) = forecast(model, [CellHistory("a", np.arange(1, 50), np.linspace(1, 0.95, 49))], SiblingPool())
print(model.method, answer.has_life_ahead)
"""
    assert python("-c", forwards).strip() == "last_step True"
