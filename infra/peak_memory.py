"""The most memory that this process and its Python workers held, counted as YARN counts it."""

import contextlib
import os
import threading
from typing import Self

import psutil

INTERVAL_S = 1


class PeakMemory:
    def __init__(self) -> None:
        self.driver_mb = self.workers_mb = 0
        self._own = psutil.Process()
        # Under spark-submit the JVM is our parent; otherwise it is our child. The workers descend from it.
        self._root = psutil.Process(os.getppid()) if "PYSPARK_GATEWAY_PORT" in os.environ else self._own
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._watcher.join()
        self._sample()

    def _watch(self) -> None:
        while not self._ended.wait(INTERVAL_S):
            self._sample()

    def _sample(self) -> None:
        with contextlib.suppress(psutil.Error):  # A process ended while we counted.
            workers = [p for p in self._root.children(recursive=True) if p != self._own and p.name() != "java"]
            self.driver_mb = max(self.driver_mb, self._own.memory_info().rss >> 20)
            self.workers_mb = max(self.workers_mb, sum(worker.memory_info().rss for worker in workers) >> 20)
