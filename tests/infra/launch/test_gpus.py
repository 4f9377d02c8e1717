"""What can be tried without a GPU: TensorFlow's errors as it words them, a made-up list of devices and nvidia-smi."""

import json
import os
import subprocess

import pytest
import tensorflow as tf

from fadecast.infra.launch.devices import take_gpus
from fadecast.infra.launch.tf_config import TfConfig
from fadecast.infra.launch.worker_failure import classify_error
from fadecast.infra.yarn.pack import PACKAGE


@pytest.mark.parametrize(
    ("kind", "text", "fix"),
    [
        (tf.errors.UnknownError, "Fail to find the dnn implementation.", "nvidia-smi"),
        (tf.errors.UnknownError, "CUDNN_STATUS_EXECUTION_FAILED", "nvidia-smi"),
        (tf.errors.AbortedError, "Collective ops is aborted by: NCCL: unhandled cuda error", "nvidia-smi"),
        (tf.errors.ResourceExhaustedError, "OOM when allocating tensor by allocator GPU_0_bfc", "Lower the batch"),
    ],
)
def test_a_gpus_error_is_named_as_such_and_is_not_retried(kind, text, fix):
    failure = classify_error(kind(None, None, f"Graph execution error:\n\n{text}\n\t [[node]]"))

    assert not failure.is_retryable
    assert failure.description.startswith(f"failed on its GPU ({kind.__name__}: {text})")
    assert fix in failure.description


@pytest.mark.parametrize(
    ("kind", "text", "is_retryable"),
    [
        (tf.errors.UnavailableError, '  File "/opt/cuda-env/loop.py", line 1\nSocket closed', True),
        (tf.errors.UnknownError, "Could not start gRPC server", True),
        (tf.errors.UnknownError, "KeyError: 'cell-7'", False),
    ],
)
def test_only_the_networks_errors_count_as_a_lost_peer(kind, text, is_retryable):
    assert classify_error(kind(None, None, text)).is_retryable == is_retryable


@pytest.mark.parametrize(
    ("gpus", "shares"), [(4, [[0, 2], [0, 1, 2, 3], [1, 3]]), (2, [[0], [0, 1], [1]]), (1, [[0], [0], [0]])]
)
def test_workers_share_out_their_machines_gpus_and_take_memory_as_they_need_it(monkeypatch, gpus, shares):
    visible, growing = [], []
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: list(range(gpus)))
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda devices, kind: visible.append(devices))
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", lambda gpu, on: growing.append((gpu, on)))
    for rank in range(3):
        config = TfConfig([("a", 1), ("b", 1), ("a", 2)], rank)
        take_gpus(config.local_rank, config.local_workers)

    assert visible == shares
    assert growing == [(gpu, True) for share in shares for gpu in share]


def find_gpus(folder, nvidia_smi):
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi}\n")
    (folder / "nvidia-smi").chmod(0o755)
    environment = {"PATH": f"{folder}{os.pathsep}{os.defpath}"}
    return subprocess.run(["sh", PACKAGE / "infra/yarn/find_gpus.sh"], env=environment, capture_output=True, text=True)


def test_spark_is_told_of_each_gpu(tmp_path):
    assert json.loads(find_gpus(tmp_path, "echo 0; echo 1").stdout) == {"name": "gpu", "addresses": ["0", "1"]}


@pytest.mark.parametrize("nvidia_smi", ["echo 'NVIDIA-SMI has failed'; exit 9", "exit 127", "true"])
def test_a_failed_search_for_gpus_fails_and_names_the_driver(tmp_path, nvidia_smi):
    done = find_gpus(tmp_path, nvidia_smi)

    assert (done.returncode, done.stdout) == (1, "")
    assert "Check NVIDIA's driver" in done.stderr
