"""What this machine lets us use. In a container that is less than the hardware has."""

import math
import os
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _cgroup_numbers("cpu.max")
    return min(cores, math.ceil(quota[0] / quota[1])) if len(quota) == 2 else cores


def total_memory_mb() -> int:
    return int(min([psutil.virtual_memory().total, *_cgroup_numbers("memory.max")])) >> 20


def free_memory_mb() -> int:
    return min(int(psutil.virtual_memory().available) >> 20, total_memory_mb())


def _cgroup_numbers(name: str) -> list[int]:
    try:
        return [int(word) for word in (CGROUP / name).read_text().split() if word.isdigit()]
    except OSError:
        return []
