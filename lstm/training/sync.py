"""The three ways in which workers keep one model, between which `train.sync` chooses.

Each takes the group from one checkpoint to the next, and leaves every worker with the same weights and optimiser
state. So any number of workers can resume from a checkpoint.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from fadecast.lstm.training.collectives import Collectives
from fadecast.lstm.training.optimiser import OptimiserState
from fadecast.lstm.training.parameter_server import NO_ROUND_LEFT, ParameterServer, ServerReply, exchange_remotely
from fadecast.lstm.training.rounds import RoundRunner
from fadecast.schemas.arrays import Floats
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.workers import WorkerGroup

# The mean of several workers' noisy updates is smaller than one worker's update. Nesterov momentum makes up for that.
OUTER_MOMENTUM = 0.3


@dataclass(frozen=True)
class Synchroniser:
    """Runs one worker's rounds, and makes its exchanges with the other workers."""

    settings: TrainSettings
    group: WorkerGroup
    collectives: Collectives
    runner: RoundRunner
    batch_share: float
    """This worker's share of the global batch."""

    def run_steps(self, state: OptimiserState, steps: range) -> OptimiserState:
        """Take the steps together with the other workers, and return the state that all of them then have."""
        rounds = self.runner.split_into_rounds(steps)
        if self.group.size == 1 or self.settings.sync == "all_reduce":
            return self._run_in_lockstep(state, rounds)
        if self.settings.sync == "local_steps":
            return self._run_local_steps(state, rounds)
        return self._run_with_parameter_server(state, rounds)

    def _run_in_lockstep(self, state: OptimiserState, rounds: list[range]) -> OptimiserState:
        """Run the rounds one after another, for a single worker or for `all_reduce`, and return the last state.

        Nothing is exchanged here, because under `all_reduce` each step sums the workers' gradients itself.
        """
        for steps in rounds:
            state = self.runner.run(state, steps)
        return state

    def _run_local_steps(self, state: OptimiserState, rounds: list[range]) -> OptimiserState:
        """Train each round independently, average the workers' weights after it, and return the last state.

        The averaged change of the weights is applied with Nesterov momentum, `OUTER_MOMENTUM`.
        """
        for steps in rounds:
            before = state
            after = self.runner.run(before, steps)
            # Adam's moments are averaged only at a checkpoint, which saves two thirds of the traffic.
            if steps == rounds[-1]:
                stacked = np.stack([after.weights, after.first_moment, after.second_moment])
                weights, first_moment, second_moment = self._mean_over_workers(stacked)
                after = after._replace(weights=weights, first_moment=first_moment, second_moment=second_moment)
            else:
                after = after._replace(weights=self._mean_over_workers(after.weights))
            momentum = OUTER_MOMENTUM * before.outer_momentum + (after.weights - before.weights)
            state = after._replace(weights=after.weights + OUTER_MOMENTUM * momentum, outer_momentum=momentum)
        return state

    def _run_with_parameter_server(self, state: OptimiserState, rounds: list[range]) -> OptimiserState:
        """Run the rounds that a parameter server on worker 0 hands out, and return the state after all of them.

        Its weights are the server's. The optimiser's running averages are the mean of the workers'.
        """
        if self.group.rank == 0:
            server = ParameterServer(state.weights, self.group.size, len(rounds), self.settings.max_staleness)
            threads = ThreadPoolExecutor(self.group.size - 1)
            serving = [threads.submit(server.serve, self.group, peer) for peer in range(1, self.group.size)]
            threads.shutdown(wait=False)
            state = self._run_rounds_from_server(state, rounds, partial(server.exchange, 0))
            for future in serving:
                future.result()
            weights = server.weights
        else:
            state = self._run_rounds_from_server(state, rounds, partial(exchange_remotely, self.group))
            weights = np.zeros_like(state.weights)
        # One sum averages the moments and also copies the server's weights, because the other workers add zeros.
        weighted = OptimiserState(*(values * self.batch_share for values in state))
        return OptimiserState(*self.collectives.sum(np.stack(weighted._replace(weights=weights))))

    def _run_rounds_from_server(
        self, state: OptimiserState, rounds: list[range], exchange: Callable[[Floats], ServerReply]
    ) -> OptimiserState:
        """Run a round and exchange its change of weights for the server's weights, until no round is left."""
        # A fast worker may be given one round's steps twice, so it numbers its batches itself.
        next_batch = rounds[0].start * self.group.size
        round_index = 0
        while round_index != NO_ROUND_LEFT:
            steps = rounds[round_index]
            after = self.runner.run(state, steps, first_batch=next_batch)
            next_batch += len(steps)
            round_index, weights = exchange((after.weights - state.weights) * self.batch_share)
            state = after._replace(weights=weights)
        return state

    def _mean_over_workers(self, values: Floats) -> Floats:
        """Return the mean of the workers' values, each weighted by its worker's share of the batch."""
        return self.collectives.sum(values * self.batch_share)
