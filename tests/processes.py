"""Questions about processes that may end at any moment, even between being listed and being asked."""

import contextlib

import psutil


def descendants(pid=None, *, running=""):
    """The processes below `pid` whose command line holds `running`."""
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if running in " ".join(process.cmdline()):
                found.append(process)
    return found


def survivors(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found
