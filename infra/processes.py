"""Ending processes together with everything that they started."""

import contextlib
import time
from collections.abc import Iterable

import psutil

KILL_WAIT_S = 5


def end_process_trees(pids: Iterable[int], grace_s: float = 0) -> int:
    """Sends each process and its descendants SIGTERM, then SIGKILL after `grace_s`. Returns how many there were."""
    family: set[psutil.Process] = set()
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            root = psutil.Process(pid)
            family.update([root, *root.children(recursive=True)])
    for end, wait_s in ((psutil.Process.terminate, grace_s), (psutil.Process.kill, KILL_WAIT_S)):
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                end(process)
        deadline = time.monotonic() + wait_s
        while time.monotonic() < deadline and any(map(is_alive, family)):
            time.sleep(0.05)
    return len(family)


def is_alive(process: psutil.Process) -> bool:
    """Whether it still runs. A zombie does not, and in a container nobody may ever collect one."""
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
