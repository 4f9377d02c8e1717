"""Turning silence into a failure. A collective whose peer has gone can wait for ever."""

import threading
from collections.abc import Callable
from types import TracebackType


class Watchdog:
    """Calls `on_silence`, from another thread, if `heartbeat` is not called for `timeout_seconds`."""

    def __init__(self, timeout_seconds: float, on_silence: Callable[[], None]) -> None:
        self._timeout_seconds, self._on_silence = timeout_seconds, on_silence
        self._beaten = threading.Event()
        self._watching = True
        self.has_fired = False

    def __enter__(self) -> "Watchdog":
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._watching = False
        self.heartbeat()

    def heartbeat(self) -> None:
        self._beaten.set()

    def _watch(self) -> None:
        while self._watching and self._beaten.wait(self._timeout_seconds):
            self._beaten.clear()
        if self._watching:
            self.has_fired = True
            self._on_silence()


def describe_silence(timeout_seconds: float) -> str:
    return f"made no progress for {timeout_seconds:g} s (train.timeout_seconds)"
