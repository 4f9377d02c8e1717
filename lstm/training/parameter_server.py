"""An asynchronous parameter server with bounded staleness. It lives in threads of worker 0."""

import threading

import numpy as np

from fadecast.schemas.arrays import Floats
from fadecast.schemas.workers import WorkerGroup

NO_MORE = -1


class ParameterServer:
    """Deals out `rounds` rounds per worker to whoever is free, so that a straggler does fewer of them.

    Every worker starts on round 0 with the first weights.
    """

    def __init__(self, weights: Floats, workers: int, rounds: int, max_staleness: int) -> None:
        self.weights = weights
        self._workers, self._max_staleness = workers, max_staleness
        self._to_deal = iter(range(workers, workers * rounds))
        self._pushes = np.zeros(workers, int)
        self._pushes_at_pull = {worker: self._pushes.copy() for worker in range(workers)}
        self._changed = threading.Condition()

    def exchange(self, worker: int, change: Floats) -> tuple[int, Floats]:
        """Apply a worker's change. Returns the round that it runs next, and the weights to start from."""
        with self._changed:
            self.weights = self.weights + change
            self._pushes[worker] += 1
            del self._pushes_at_pull[worker]
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._lead(worker) < self._max_staleness)
            dealt = next(self._to_deal, None)
            if dealt is None:
                return NO_MORE, self.weights
            self._pushes_at_pull[worker] = self._pushes.copy()
            return dealt // self._workers, self.weights

    def serve(self, group: WorkerGroup, peer: int) -> None:
        """Answer a remote worker until it has been told that no round is left."""
        next_round = 0
        while next_round != NO_MORE:
            change = group.receive(peer, self.weights.size).reshape(self.weights.shape)
            next_round, weights = self.exchange(peer, change)
            group.send(peer, np.append(weights, np.float32(next_round)))

    def _lead(self, worker: int) -> int:
        """How many of this worker's changes the stalest round in progress has not seen."""
        return max((int(self._pushes[worker] - seen[worker]) for seen in self._pushes_at_pull.values()), default=0)
