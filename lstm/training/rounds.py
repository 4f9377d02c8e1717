"""A worker's own work, a round of steps at a time, with the next round's windows drawn meanwhile."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from fadecast.lstm.training.batches import Batches, Deal, Use
from fadecast.lstm.training.stepper import Stepper
from fadecast.schemas.arrays import Floats
from fadecast.schemas.workers import WorkerGroup


@dataclass
class Totals:
    steps: int = 0
    busy_seconds: float = 0
    waiting_seconds: float = 0
    """The part of `busy_seconds` in which the next windows were not ready."""
    summed_loss: float = 0

    def add(self, steps: int, seconds: float, waiting_seconds: float, mean_loss: float) -> None:
        self.waiting_seconds += waiting_seconds
        self.steps += steps
        self.busy_seconds += seconds
        self.summed_loss += steps * mean_loss


class Rounds:
    def __init__(
        self, stepper: Stepper, batches: Batches, group: WorkerGroup, length: int, drawer: ThreadPoolExecutor
    ) -> None:
        self._stepper, self._batches, self._group, self._length, self._drawer = stepper, batches, group, length, drawer
        self._ahead: dict[int, Future[Deal]] = {}
        self._totals, self.total = Totals(), Totals()

    def split(self, steps: range) -> list[range]:
        return [range(first, min(first + self._length, steps.stop)) for first in steps[:: self._length]]

    def run(self, state: Floats, steps: range, first_batch: int | None = None) -> Floats:
        """The state after `steps`. Each step trains on the batch of its own number, unless told where to start."""
        started = time.perf_counter()
        first = steps.start if first_batch is None else first_batch
        deal = (self._ahead.get(first) or self._draw(first)).result()
        waited = time.perf_counter() - started
        self._ahead = {first + len(steps): self._draw(first + len(steps))}
        after, losses = self._stepper.run(state, deal, steps)
        for totals in (self._totals, self.total):
            totals.add(len(steps), time.perf_counter() - started, waited, float(np.mean(losses)))
        self._group.heartbeat()
        return after

    def take_totals(self) -> Totals:
        """What was done since the last one was taken."""
        totals, self._totals = self._totals, Totals()
        return totals

    def _draw(self, first: int) -> Future[Deal]:
        # Always a full round, even where fewer steps will run, so that one compilation serves.
        return self._drawer.submit(self._batches.deal, Use.TRAIN, range(first, first + self._length))
