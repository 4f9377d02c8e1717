"""Ending processes together with everything that they started."""

import contextlib
import signal
import time
from collections.abc import Iterable

import psutil

KILL_WAIT_S = 5
POLL_S = 0.05


def end_process_trees(pids: Iterable[int], grace_s: float = 0) -> int:
    """Send each process and its descendants SIGTERM, then SIGKILL after `grace_s`. Return how many there were."""
    processes: set[psutil.Process] = set()
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            root = psutil.Process(pid)
            processes.update([root, *root.children(recursive=True)])
    _signal_and_wait(processes, signal.SIGTERM, grace_s)
    _signal_and_wait(processes, signal.SIGKILL, KILL_WAIT_S)
    return len(processes)


def _signal_and_wait(processes: set[psutil.Process], signal_number: int, timeout_s: float) -> None:
    """Send each process the signal, and wait up to `timeout_s` for all of them to end."""
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(signal_number)
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline and any(map(is_alive, processes)):
        time.sleep(POLL_S)


def is_alive(process: psutil.Process) -> bool:
    """Return whether a process still runs. A zombie counts as ended, since in a container nobody may ever reap it."""
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
