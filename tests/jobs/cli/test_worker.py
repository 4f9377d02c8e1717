import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks.train_workers import tf_configs
from fadecast.jobs.lake import Lake
from fadecast.schemas.tables.models import MODELS
from tests.small_fleet import FIRST_DAY

PROGRAMS = Path(sys.executable).parent


def worker(home, *launcher, **environment):
    command = [*launcher, PROGRAMS / "fadecast", "worker", "--date", str(FIRST_DAY), "--home", home]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)


@pytest.mark.skipif(not (PROGRAMS / "mpiexec").exists(), reason="needs the mpich package")
def test_the_night_takes_up_what_mpi_workers_trained(after_first_night, fadecast, settings, monkeypatch):
    monkeypatch.setenv("FADECAST_TRAIN__SEED", "1")
    done = worker(after_first_night, PROGRAMS / "mpiexec", "-launcher", "fork", "-n", "2")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Trained the fade model to step 100 on 2 worker(s).")
    assert "state model" not in done.stdout  # `state.steps` is 0.
    assert [line.partition(":")[0] for line in done.stderr.splitlines()] == [
        "Training the fade model for 100 steps.",
        "Step 100 of 100",
    ]
    monkeypatch.setenv("FADECAST_TRAIN__WORKERS", "1")
    assert fadecast("job", "train", "--date", FIRST_DAY)[0] == 0
    assert Lake.of(settings).snapshot().rows(MODELS)[-1]["resumed_from_step"] == 100


def test_tf_config_workers_train_both_models_and_the_night_takes_up_the_state_model(
    after_first_night, fadecast, settings, monkeypatch
):
    monkeypatch.setenv("FADECAST_TRAIN__STEPS", "10")
    monkeypatch.setenv("FADECAST_STATE__STEPS", "20")
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda config: worker(after_first_night, TF_CONFIG=config), tf_configs(2))
    assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
    assert first.stdout.splitlines()[:2] == [
        "Trained the fade model to step 10 on 2 worker(s).",
        "Trained the state model to step 20 on 2 worker(s).",
    ]
    monkeypatch.setenv("FADECAST_TRAIN__WORKERS", "1")
    assert fadecast("job", "train_state", "--date", FIRST_DAY)[0] == 0
    newest = max(Lake.of(settings).snapshot().rows(MODELS), key=lambda row: row["model_version"])
    assert (newest["model_name"], newest["resumed_from_step"]) == ("state", 20)


def test_a_worker_with_nothing_to_train_on_says_what_it_needs(fadecast, tmp_path, monkeypatch):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/cell.csv").write_text("cycle,discharge_capacity_ah\n1,1.00\n2,0.99\n3,0.98\n")
    assert fadecast("load", tmp_path / "inbox")[0] == 0
    monkeypatch.setenv("TF_CONFIG", tf_configs(1)[0])
    code, _, error = fadecast("worker")
    assert code == 2
    assert "There is nothing to train" in error


def test_a_worker_whose_peer_never_comes_gives_up_with_a_sentence(after_first_night):
    done = worker(after_first_night, TF_CONFIG=tf_configs(2)[0], FADECAST_TRAIN__TIMEOUT_SECONDS="1")
    assert done.returncode == 1
    assert done.stderr.startswith("fadecast: This worker made no progress for 1 s")
    assert done.stderr.count("\n") == 1


def test_a_worker_with_no_launcher_is_told_how_to_get_one(fadecast):
    code, _, error = fadecast("worker")
    assert code == 2
    assert "mpiexec -n 4 fadecast worker" in error


@pytest.mark.parametrize(
    "config",
    [
        "worker:0",
        [],
        {"cluster": {"worker": ["localhost:1"]}, "task": {"type": "worker", "index": 1}},
        {"cluster": {"worker": ["localhost"]}, "task": {"type": "worker", "index": 0}},
        {"cluster": {"worker": ["localhost:1", "localhost:1"]}, "task": {"type": "worker", "index": 0}},
        {"cluster": {"worker": ["localhost:1"], "ps": ["localhost:2"]}, "task": {"type": "worker", "index": 0}},
    ],
)
def test_a_wrong_tf_config_gets_an_example(fadecast, monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config if isinstance(config, str) else json.dumps(config))
    code, _, error = fadecast("worker")
    assert code == 2
    assert "TF_CONFIG must list only workers" in error
