"""Jobs for real worker processes, which import them from here."""

import time
from dataclasses import dataclass

import psutil

from fadecast.lstm.training.job import TrainingJob
from fadecast.schemas.settings.train import TrainSettings
from tests.lstm.training.toy import ToyProblem


def toy_job(**changes):
    base = {"steps": 90, "batch": 12, "learning_rate": 0.02, "sync_steps": 6, "checkpoint_steps": 30}
    base["sync"] = "all_reduce"
    return TrainingJob(ToyProblem(), TrainSettings(**base | changes))


@dataclass(frozen=True)
class OneAfterAnother:
    jobs: tuple

    def __call__(self, group):
        return [job(group) for job in self.jobs]


@dataclass(frozen=True)
class OnVirtualDevices:
    """Unpickling this splits the worker's CPU, which must happen before TensorFlow starts."""

    job: TrainingJob
    count: int

    def __setstate__(self, state):
        import tensorflow as tf

        self.__dict__.update(state)
        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * self.count)

    def __call__(self, group):
        return self.job(group), group.devices


def listening_ports(group):
    return [connection.laddr for connection in psutil.Process().net_connections() if connection.status == "LISTEN"]


def worker_1_fails(group):
    if group.rank == 1:
        raise ValueError("cell-7 has no cycles")
    toy_job()(group)


def hang(group):
    time.sleep(600)
