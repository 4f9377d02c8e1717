"""The peers of the training benchmark: Keras and PyTorch, which train fadecast's networks in their own layers.

Both get the same network, windows and loss as fadecast, and AdamW with clipped gradients. Each trains one member at a
time, as its users would, on windows that are drawn beforehand. Needs the `bench` extra.
"""

import time
from collections.abc import Callable
from functools import partial

from benchmarks.train_keras import keras_epoch
from benchmarks.train_torch import torch_epoch
from fadecast.lstm.training.batches import BatchSampler, Split, map_arrays
from fadecast.lstm.training.problem import Problem
from fadecast.schemas.settings.train import TrainSettings

Contender = Callable[[], float]
"""Trains for a fixed number of steps, and returns its speed in windows per second."""


def prepare_peers(problem: Problem, settings: TrainSettings) -> dict[str, Contender]:
    """Return the peers by name, each compiled and warmed up by one untimed run of `settings.steps` steps."""
    all_members = BatchSampler(problem, settings, range(settings.batch)).draw(Split.TRAIN, range(settings.steps))
    batches = map_arrays(lambda values: values[:, :1].copy(), all_members)  # [steps, 1, windows, ...]
    epochs = {
        "keras_fit_tuned": keras_epoch(problem, batches),
        "torch_eager": torch_epoch(problem, batches, compiled=False),
        "torch_compiled": torch_epoch(problem, batches, compiled=True),
    }
    for epoch in epochs.values():
        epoch()
    windows = settings.steps * settings.batch
    return {name: partial(_windows_per_second, epoch, windows) for name, epoch in epochs.items()}


def _windows_per_second(epoch: Callable[[], object], windows: int) -> float:
    """Run an epoch that trains on this many windows, and return its speed."""
    started = time.perf_counter()
    epoch()
    return windows / (time.perf_counter() - started)
