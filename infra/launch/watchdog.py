"""A timeout for a worker that makes no progress, because a collective whose peer has gone can wait for ever."""

import threading
from collections.abc import Callable
from types import TracebackType


class Watchdog:
    """A context manager that calls back, from another thread, if its block sends no heartbeat for too long.

    Attributes:
        has_fired: Whether it has timed out.
    """

    def __init__(self, timeout_seconds: float, on_timeout: Callable[[], None]) -> None:
        """Prepare to call `on_timeout`, once, if `heartbeat` is not called for `timeout_seconds`."""
        self._timeout_seconds = timeout_seconds
        self._on_timeout = on_timeout
        self._heartbeat_received = threading.Event()
        self._is_watching = True
        self.has_fired = False

    def __enter__(self) -> "Watchdog":
        """Start watching."""
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        """Stop watching."""
        self._is_watching = False
        self.heartbeat()

    def heartbeat(self) -> None:
        """Restart the timeout."""
        self._heartbeat_received.set()

    def _watch(self) -> None:
        """Wait for one heartbeat after another until the block ends, and call `on_timeout` if one is late."""
        while self._is_watching and self._heartbeat_received.wait(self._timeout_seconds):
            self._heartbeat_received.clear()
        if self._is_watching:
            self.has_fired = True
            self._on_timeout()


def describe_timeout(timeout_seconds: float) -> str:
    """Return the phrase "made no progress for ... s", with the name of the setting, for a message to the user."""
    return f"made no progress for {timeout_seconds:g} s (train.timeout_seconds)"
