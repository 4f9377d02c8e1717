"""A group of threads, so that most tests of the loop need no new process."""

import queue
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf

WAIT_SECONDS = 120


class ThreadGroup:
    devices = ("/device:CPU:0",)

    def __init__(self, rank, size, parts, barrier, mail):
        self.rank, self.size = rank, size
        self._parts, self._barrier, self._mail = parts, barrier, mail
        self.messages = []

    def all_reduce(self, tensor):
        return tf.ensure_shape(tf.numpy_function(self._sum, [tensor], tf.float32), tensor.shape)

    def _sum(self, values):
        self._parts[self.rank] = values
        self._barrier.wait()
        total = sum(self._parts)
        self._barrier.wait()
        return total

    def send(self, peer, values):
        self._mail[self.rank, peer].put(values)

    def receive(self, peer, length):
        return self._mail[peer, self.rank].get(timeout=WAIT_SECONDS)

    def heartbeat(self, message=""):
        if message:
            self.messages.append(message)


def in_threads(jobs):
    """Each job's result, having run them as the workers of one group."""
    size = len(jobs)
    mail = defaultdict(queue.Queue, {(a, b): queue.Queue() for a in range(size) for b in range(size)})
    shared = [None] * size, threading.Barrier(size, timeout=WAIT_SECONDS), mail
    with ThreadPoolExecutor(size) as threads:
        running = [threads.submit(job, ThreadGroup(rank, size, *shared)) for rank, job in enumerate(jobs)]
        return [worker.result() for worker in running]
