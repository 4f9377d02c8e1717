"""How much a step has to do, from listings and table metadata alone. A step's `Sizing` names one of these functions."""

import math
import pkgutil
from dataclasses import dataclass
from typing import NamedTuple

from fadecast.infra.storage import Location
from fadecast.jobs.catalog import Sizing
from fadecast.jobs.lake import Snapshot
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.tables.ingest import CYCLES, FILES, MEASUREMENTS

STATE_BATCH = 64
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
    size: float
    """In the unit to which the costs in the step's `Sizing` refer."""
    description: str = ""
    windows: float = 0
    """Thousands of training windows, which the workers share."""
    exchanges: float = 0
    """How often each training worker must exchange with the others."""
    cost: TrainingCost = TrainingCost(0, 0, 0)  # noqa: RUF009 - a tuple
    batch: int = 0


@dataclass(frozen=True)
class Work:
    step: str
    sizing: Sizing
    amount: Amount

    @property
    def trains(self) -> bool:
        return self.sizing.trains is not None


def measure_work(step: str, sizing: Sizing, settings: Settings, inbox: Location, tables: Snapshot) -> Work:
    return Work(step, sizing, pkgutil.resolve_name(sizing.measure)(settings, inbox, tables))


def new_logs(settings: Settings, inbox: Location, tables: Snapshot) -> Amount:
    """Megabytes to read: new files, the new ends of those that have grown, and all of those that have shrunk."""
    loaded = {file["path"]: file["size_bytes"] for file in tables.read(FILES, ["path", "size_bytes"]).to_pylist()}
    sizes = [(entry.size, loaded.get(entry.path) or 0) for entry in inbox.walk()]
    megabytes = sum(now - before if now >= before else now for now, before in sizes) / 1e6
    return Amount(megabytes, f"{megabytes:,.1f} MB of new logs")


def cycles_in_lake(settings: Settings, inbox: Location, tables: Snapshot) -> Amount:
    """Thousands of cycles."""
    cycles = sum(file.rows for file in tables.data_files(CYCLES))
    return Amount(cycles / 1e3, f"{cycles:,} cycles")


def measurements_in_lake(settings: Settings, inbox: Location, tables: Snapshot) -> Amount:
    """Millions of raw samples."""
    samples = sum(file.rows for file in tables.data_files(MEASUREMENTS))
    return Amount(samples / 1e6, f"{samples:,} samples")


def fade_training(settings: Settings, inbox: Location, tables: Snapshot) -> Amount:
    train = settings.train
    return training(cycles_in_lake(settings, inbox, tables), train.steps, train.batch, train, FADE_COST)


def state_training(settings: Settings, inbox: Location, tables: Snapshot) -> Amount:
    steps = USUAL_STATE_STEPS if settings.state.steps is None else settings.state.steps
    train = settings.train.model_copy(update={"sync_steps": settings.state.sync_steps})
    return training(measurements_in_lake(settings, inbox, tables), steps, STATE_BATCH, train, STATE_COST)


def training(data: Amount, steps: int, batch: int, train: TrainSettings, cost: TrainingCost) -> Amount:
    """The work of preparing `data`, and of training on it."""
    exchanges = steps if train.sync == "all_reduce" else math.ceil(steps / train.sync_steps)
    return Amount(data.size, data.description, steps * batch / 1e3, exchanges, cost, batch)
