"""An asynchronous parameter server with bounded staleness. It runs in threads of worker 0.

A worker pulls the shared weights, trains on them for a round of steps, and pushes the change back. Meanwhile its copy
grows stale, because other workers push changes too.
"""

import threading
from typing import NamedTuple

import numpy as np

from fadecast.schemas.arrays import Floats
from fadecast.schemas.workers import WorkerGroup

NO_ROUND_LEFT = -1


class ServerReply(NamedTuple):
    """What the server tells a worker that has pushed its change."""

    next_round: int
    """The index of the round that the worker runs next, or `NO_ROUND_LEFT`."""
    weights: Floats
    """[members, parameters]: the weights to start that round from."""


class ParameterServer:
    """Holds the shared weights, and hands rounds of steps to whichever worker is free, so a straggler does fewer."""

    def __init__(self, weights: Floats, workers: int, rounds: int, max_staleness: int) -> None:
        """Prepare `rounds` rounds for each worker. Every worker starts round 0 from `weights` without being told.

        A worker waits once it has pushed `max_staleness` changes since another worker last pulled the weights.
        """
        self.weights = weights
        self._max_staleness = max_staleness
        # Each round is run as many times as there are workers.
        self._rounds_left = iter([index for index in range(1, rounds) for _ in range(workers)])
        self._pushes = np.zeros(workers, int)
        # For each worker that is running a round, every worker's count of pushes when it pulled the weights.
        self._pushes_at_pull = {worker: self._pushes.copy() for worker in range(workers)}
        self._changed = threading.Condition()

    def exchange(self, worker: int, change: Floats) -> ServerReply:
        """Add a worker's change to the weights, wait while it is too far ahead, and return its next round."""
        with self._changed:
            self.weights = self.weights + change
            self._pushes[worker] += 1
            del self._pushes_at_pull[worker]
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._unseen_pushes(worker) < self._max_staleness)
            next_round = next(self._rounds_left, NO_ROUND_LEFT)
            if next_round != NO_ROUND_LEFT:
                self._pushes_at_pull[worker] = self._pushes.copy()
            return ServerReply(next_round, self.weights)

    def serve(self, group: WorkerGroup, peer: int) -> None:
        """Answer a remote worker's calls of `exchange_remotely`, until it has been told that no round is left."""
        next_round = 0
        while next_round != NO_ROUND_LEFT:
            change = group.receive(peer, self.weights.size).reshape(self.weights.shape)
            next_round, weights = self.exchange(peer, change)
            group.send(peer, np.append(weights, np.float32(next_round)))

    def _unseen_pushes(self, worker: int) -> int:
        """Return how many of this worker's changes are missing from the oldest copy of the weights still in use."""
        unseen = (int(self._pushes[worker] - at_pull[worker]) for at_pull in self._pushes_at_pull.values())
        return max(unseen, default=0)


def exchange_remotely(group: WorkerGroup, change: Floats) -> ServerReply:
    """Send a change of the weights to the server on worker 0, and return its reply."""
    group.send(0, change.ravel())
    reply = group.receive(0, change.size + 1)  # The weights, and then the next round.
    return ServerReply(next_round=int(reply[-1]), weights=reply[:-1].reshape(change.shape))
