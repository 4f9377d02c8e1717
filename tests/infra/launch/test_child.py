import os
import pickle
import threading

import numpy as np
import psutil
import pytest
import tensorflow as tf

from benchmarks.train_workers import run_workers, tf_configs
from fadecast.infra.launch.child import WorkerSpec, run_in_child
from fadecast.infra.launch.compilation import compilation_cache, compilation_folder
from fadecast.infra.launch.devices import require_gpus
from fadecast.infra.launch.watchdog import Watchdog
from fadecast.infra.launch.worker_failure import WorkerFailure
from fadecast.lstm.training.collectives import SingleWorkerGroup
from fadecast.schemas.errors import FadecastError
from tests.infra.launch.jobs import OnVirtualDevices, hang, toy_job


def test_a_worker_whose_peer_never_comes_is_killed_at_the_timeout():
    before = set(psutil.Process().children())
    with run_in_child(WorkerSpec(pickle.dumps(hang), b"secret", "sockets", 0.5), tf_configs(2)[0], 1, print) as outcome:
        assert outcome == WorkerFailure("made no progress for 0.5 s (train.timeout_seconds)", is_retryable=True)
    assert set(psutil.Process().children()) <= before


def test_the_watchdog_stays_quiet_while_it_hears_beats_and_once_it_is_left():
    fired = threading.Event()
    with Watchdog(1, fired.set) as watchdog:
        for _ in range(15):
            watchdog.heartbeat()
            assert not fired.wait(0.1)
    assert not fired.wait(1.1)


def test_tensorflows_collectives_on_two_workers_with_two_devices_each_match_one_device():
    # Seven windows a worker, so that its devices get unequal parts.
    job = toy_job(sync="all_reduce", batch=14, steps=30)
    (first, devices), (second, _) = run_workers(OnVirtualDevices(job, 2), workers=2, transport="tensorflow")
    assert len(devices) == 2
    np.testing.assert_equal(first.weights, second.weights)
    for name, wanted in job(SingleWorkerGroup()).weights.items():
        np.testing.assert_allclose(first.weights[name], wanted, atol=1e-4)


def test_a_damaged_compilation_is_not_kept_for_the_retry(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("TF_XLA_FLAGS", "")
    with pytest.raises(tf.errors.OutOfRangeError), compilation_cache():
        raise tf.errors.OutOfRangeError(None, None, "Read less bytes than requested")

    assert str(compilation_folder()) in os.environ["TF_XLA_FLAGS"]
    assert not compilation_folder().exists()


def test_a_worker_refuses_to_train_on_the_cpu_when_it_was_given_a_gpu():
    require_gpus(0)
    with pytest.raises(FadecastError, match="assigned it 99 GPU"):
        require_gpus(99)
