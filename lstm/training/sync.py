"""The ways in which workers keep one model. Each takes the group from one checkpoint to the next.

All leave every worker with the same state, optimiser included, so a checkpoint suits any number of workers.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from fadecast.lstm.training.collectives import Collectives
from fadecast.lstm.training.parameter_server import NO_MORE, ParameterServer
from fadecast.lstm.training.rounds import Rounds
from fadecast.schemas.arrays import Floats
from fadecast.schemas.settings.train import TrainSettings
from fadecast.schemas.workers import WorkerGroup

# The mean of several workers' noisy paths is shorter than one worker's. Nesterov momentum on it makes up the distance.
OUTER_MOMENTUM = 0.3


@dataclass(frozen=True)
class Sync:
    settings: TrainSettings
    group: WorkerGroup
    collectives: Collectives
    rounds: Rounds
    share: float
    """This worker's part of the global batch."""

    def advance(self, state: Floats, steps: range) -> Floats:
        if self.group.size == 1 or self.settings.sync == "all_reduce":
            return self._in_step(state, steps)
        if self.settings.sync == "local_steps":
            return self._averaging(state, steps)
        return self._through_server(state, steps)

    def _in_step(self, state: Floats, steps: range) -> Floats:
        """Any all-reduce is inside the compiled round."""
        for part in self.rounds.split(steps):
            state = self.rounds.run(state, part)
        return state

    def _averaging(self, state: Floats, steps: range) -> Floats:
        for part in self.rounds.split(steps):
            after = self.rounds.run(state, part)
            # The optimiser's means stay local between checkpoints, which saves two thirds of the traffic.
            shared = 3 if part.stop == steps.stop else 1
            after[:shared] = self.collectives.sum(after[:shared] * self.share)
            after[3] = OUTER_MOMENTUM * state[3] + (after[0] - state[0])
            after[0] += OUTER_MOMENTUM * after[3]
            state = after
        return state

    def _through_server(self, state: Floats, steps: range) -> Floats:
        parts = self.rounds.split(steps)
        if self.group.rank:
            state = self._work_for_server(state, parts, self._exchange_with_worker_0)
            weights = np.zeros_like(state[0])
        else:
            server = ParameterServer(state[0], self.group.size, len(parts), self.settings.max_staleness)
            threads = ThreadPoolExecutor(self.group.size - 1)
            serving = [threads.submit(server.serve, self.group, peer) for peer in range(1, self.group.size)]
            threads.shutdown(wait=False)
            state = self._work_for_server(state, parts, lambda change: server.exchange(0, change))
            for served in serving:
                served.result()
            weights = server.weights
        return self.collectives.sum(np.concatenate([weights[None], state[1:] * self.share]))

    def _work_for_server(
        self, state: Floats, parts: list[range], exchange: Callable[[Floats], tuple[int, Floats]]
    ) -> Floats:
        # A fast worker may be given one round's steps twice, so it counts its batches itself.
        part, batch = 0, parts[0].start * self.group.size
        while part != NO_MORE:
            after = self.rounds.run(state, parts[part], first_batch=batch)
            batch += len(parts[part])
            part, weights = exchange((after[0] - state[0]) * self.share)
            state = np.concatenate([weights[None], after[1:]])
        return state

    def _exchange_with_worker_0(self, change: Floats) -> tuple[int, Floats]:
        self.group.send(0, change.ravel())
        reply = self.group.receive(0, change.size + 1)
        return int(reply[-1]), reply[:-1].reshape(change.shape)
