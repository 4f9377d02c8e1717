"""Measures how much a step has to do, from listings and table metadata alone.

Each step's `Sizing` in the catalog names one of the functions here that return an `Amount`.
"""

import math
import pkgutil
from dataclasses import dataclass
from typing import NamedTuple

from fadecast.infra.storage import Location
from fadecast.jobs.catalog import Sizing
from fadecast.jobs.lake import Snapshot
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.state import STATE_BATCH
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.tables.ingest import CYCLES, FILES, MEASUREMENTS

# Unless it is set, the state model picks its number of steps only once it has seen the logs.
USUAL_STATE_STEPS = 1500


class TrainingCost(NamedTuple):
    """A model's costs on a typical core, as `make bench-train` measures them."""

    window_ms: float
    """One window's part in a step, for all members of the ensemble."""
    exchange_ms: float
    """One exchange of gradients or weights between two workers."""
    window_gpu_mb: float
    """What one window's values and gradients take on a GPU, for all members. It is a generous guess, not measured."""


FADE_COST = TrainingCost(window_ms=0.28, exchange_ms=13, window_gpu_mb=2)
STATE_COST = TrainingCost(window_ms=0.29, exchange_ms=3, window_gpu_mb=1)


@dataclass(frozen=True)
class Amount:
    """How much work there is. The fields after `description` are only for training."""

    size: float
    """In the unit to which the costs in the step's `Sizing` refer."""
    description: str = ""
    """The size in words, for `fadecast plan`."""
    windows: float = 0
    """Thousands of training windows, which the workers share."""
    exchanges: float = 0
    """How often each training worker must exchange with the others."""
    cost: TrainingCost = TrainingCost(0, 0, 0)  # noqa: RUF009 - a tuple
    batch: int = 0
    """The windows in one training step, of all workers together."""


@dataclass(frozen=True)
class Work:
    """A step, its sizing rules, and how much it has to do now."""

    step: str
    sizing: Sizing
    amount: Amount

    @property
    def trains(self) -> bool:
        """Whether the step trains a model, with one worker in each executor."""
        return self.sizing.trains is not None


def measure_work(step: str, sizing: Sizing, settings: Settings, inbox: Location, lake: Snapshot) -> Work:
    """Return the step's work, as measured by the function that its `sizing` names."""
    return Work(step, sizing, pkgutil.resolve_name(sizing.measure)(settings, inbox, lake))


def new_logs(settings: Settings, inbox: Location, lake: Snapshot) -> Amount:
    """Return the megabytes to read: new files, the ends of those that have grown, and all of any that shrank."""
    loaded = {file["path"]: file["size_bytes"] for file in lake.read(FILES, ["path", "size_bytes"]).to_pylist()}
    new_bytes = 0
    for entry in inbox.walk():
        loaded_bytes = loaded.get(entry.path) or 0
        has_shrunk = entry.size < loaded_bytes
        new_bytes += entry.size if has_shrunk else entry.size - loaded_bytes
    megabytes = new_bytes / 1e6
    return Amount(megabytes, f"{megabytes:,.1f} MB of new logs")


def cycles_in_lake(settings: Settings, inbox: Location, lake: Snapshot) -> Amount:
    """Return the number of rows in `cycles`, in thousands."""
    cycles = sum(file.rows for file in lake.data_files(CYCLES))
    return Amount(cycles / 1e3, f"{cycles:,} cycles")


def measurements_in_lake(settings: Settings, inbox: Location, lake: Snapshot) -> Amount:
    """Return the number of raw samples in `measurements`, in millions."""
    samples = sum(file.rows for file in lake.data_files(MEASUREMENTS))
    return Amount(samples / 1e6, f"{samples:,} samples")


def fade_training(settings: Settings, inbox: Location, lake: Snapshot) -> Amount:
    """Return the work of training the fade model on the lake's cycles."""
    train = settings.train
    return training_amount(cycles_in_lake(settings, inbox, lake), train.steps, train.batch, train, FADE_COST)


def state_training(settings: Settings, inbox: Location, lake: Snapshot) -> Amount:
    """Return the work of training the state model on the lake's raw samples."""
    steps = USUAL_STATE_STEPS if settings.state.steps is None else settings.state.steps
    train = settings.train.model_copy(update={"sync_steps": settings.state.sync_steps})
    return training_amount(measurements_in_lake(settings, inbox, lake), steps, STATE_BATCH, train, STATE_COST)


def training_amount(data: Amount, steps: int, batch: int, train: TrainSettings, cost: TrainingCost) -> Amount:
    """Return the work of preparing `data`, and of training on it for `steps` weight updates of `batch` windows."""
    exchanges = steps if train.sync == "all_reduce" else math.ceil(steps / train.sync_steps)
    return Amount(data.size, data.description, windows=steps * batch / 1e3, exchanges=exchanges, cost=cost, batch=batch)
