"""Measuring the peak resident memory of this process and its Python workers, as YARN counts it."""

import contextlib
import os
import threading
from typing import Self

import psutil

from fadecast.infra.machine import MB_BYTES
from fadecast.infra.spark import is_under_spark_submit

INTERVAL_S = 1


class PeakMemory:
    """A context manager that samples memory every second, on a thread, while its block runs.

    Attributes:
        driver_mb: The peak of this process.
        workers_mb: The peak of the sum over its Python workers on this machine. The JVM is not counted.
    """

    def __init__(self) -> None:
        """Start both peaks at zero, and find the process from which the workers descend."""
        self.driver_mb = 0
        self.workers_mb = 0
        self._driver = psutil.Process()
        # Under spark-submit the JVM is our parent; otherwise it is our child. The workers descend from it.
        self._root = psutil.Process(os.getppid()) if is_under_spark_submit() else self._driver
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        """Start sampling."""
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Stop sampling, and take a last sample."""
        self._ended.set()
        self._watcher.join()
        self._sample()

    def _watch(self) -> None:
        """Take a sample every INTERVAL_S until the block ends."""
        while not self._ended.wait(INTERVAL_S):
            self._sample()

    def _sample(self) -> None:
        """Update both peaks with the memory in use now."""
        with contextlib.suppress(psutil.Error):  # A process ended while we counted.
            descendants = self._root.children(recursive=True)
            workers = [process for process in descendants if process != self._driver and process.name() != "java"]
            self.driver_mb = max(self.driver_mb, self._driver.memory_info().rss // MB_BYTES)
            self.workers_mb = max(self.workers_mb, sum(worker.memory_info().rss for worker in workers) // MB_BYTES)
