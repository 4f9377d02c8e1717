"""The cores and memory that this process may use. In a container they are less than the hardware has."""

import math
import os
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")
MB_BYTES = 1 << 20


def usable_cores() -> int:
    """Return how many cores this process may use, given its CPU affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    match _cgroup_numbers("cpu.max"):
        case [quota_us, period_us]:
            return min(cores, math.ceil(quota_us / period_us))
        case _:
            return cores


def total_memory_mb() -> int:
    """Return the machine's memory, or the container's limit if that is lower."""
    return int(min([psutil.virtual_memory().total, *_cgroup_numbers("memory.max")])) // MB_BYTES


def free_memory_mb() -> int:
    """Return the machine's available memory, but no more than the container's limit."""
    return min(int(psutil.virtual_memory().available) // MB_BYTES, total_memory_mb())


def _cgroup_numbers(name: str) -> list[int]:
    """Return the whole numbers in a cgroup v2 control file. A missing file, or the word `max`, gives none."""
    try:
        return [int(word) for word in (CGROUP / name).read_text().split() if word.isdigit()]
    except OSError:
        return []
