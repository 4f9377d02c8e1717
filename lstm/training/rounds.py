"""Running a worker's steps in rounds. A round is the steps of one compiled call: `train.sync_steps` at most."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from fadecast.lstm.training.batches import BatchSampler, IndexedBatches, Split
from fadecast.lstm.training.optimiser import OptimiserState
from fadecast.lstm.training.stepper import Stepper
from fadecast.schemas.workers import WorkerGroup


@dataclass
class RoundTotals:
    """The steps, time and loss of some rounds, summed."""

    steps: int = 0
    busy_seconds: float = 0
    waiting_seconds: float = 0
    """The part of `busy_seconds` in which the next windows were not ready."""
    summed_loss: float = 0
    """The sum over the steps of the members' mean loss."""

    def add(self, steps: int, busy_seconds: float, waiting_seconds: float, mean_loss: float) -> None:
        """Add one round to the totals."""
        self.steps += steps
        self.busy_seconds += busy_seconds
        self.waiting_seconds += waiting_seconds
        self.summed_loss += steps * mean_loss


class RoundRunner:
    """Runs one worker's rounds, and draws the next round's windows in another thread meanwhile.

    Attributes:
        overall_totals: The totals of all rounds so far.
    """

    def __init__(
        self,
        stepper: Stepper,
        sampler: BatchSampler,
        group: WorkerGroup,
        round_steps: int,
        prefetch_thread: ThreadPoolExecutor,
    ) -> None:
        """Prepare to run rounds of at most `round_steps` steps, whose windows are drawn in `prefetch_thread`."""
        self._stepper = stepper
        self._sampler = sampler
        self._group = group
        self._round_steps = round_steps
        self._prefetch_thread = prefetch_thread
        self._prefetched_by_first_batch: dict[int, Future[IndexedBatches]] = {}
        self._recent_totals = RoundTotals()
        self.overall_totals = RoundTotals()

    def split_into_rounds(self, steps: range) -> list[range]:
        """Cut the steps into rounds, of which the last may be shorter."""
        return [range(first, min(first + self._round_steps, steps.stop)) for first in steps[:: self._round_steps]]

    def run(self, state: OptimiserState, steps: range, first_batch: int | None = None) -> OptimiserState:
        """Run one round, and return the state after it.

        Step n trains on batch n, unless `first_batch` gives another number for the round's first batch.
        """
        started = time.perf_counter()
        if first_batch is None:
            first_batch = steps.start
        drawing = self._prefetched_by_first_batch.get(first_batch) or self._start_drawing(first_batch)
        batches = drawing.result()
        waiting_seconds = time.perf_counter() - started

        next_batch = first_batch + len(steps)
        self._prefetched_by_first_batch = {next_batch: self._start_drawing(next_batch)}
        state, losses = self._stepper.run(state, batches, steps)
        busy_seconds = time.perf_counter() - started
        for totals in (self._recent_totals, self.overall_totals):
            totals.add(len(steps), busy_seconds, waiting_seconds, float(np.mean(losses)))
        self._group.heartbeat()
        return state

    def take_recent_totals(self) -> RoundTotals:
        """Return the totals of the rounds since the previous call, and start counting anew."""
        totals = self._recent_totals
        self._recent_totals = RoundTotals()
        return totals

    def _start_drawing(self, first_batch: int) -> Future[IndexedBatches]:
        """Start drawing a round's batches in the background.

        It always draws a full round, even where fewer steps will run, so that one compilation serves all rounds.
        """
        batch_numbers = range(first_batch, first_batch + self._round_steps)
        return self._prefetch_thread.submit(self._sampler.draw_indexed, Split.TRAIN, batch_numbers)
