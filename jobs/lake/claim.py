"""The claim: a lease that gives one process at a time the right to write the lake."""

import json
import os
import socket
import time
from dataclasses import asdict, dataclass
from typing import Self

import psutil

from fadecast.schemas.units import HOUR_S

# A process's start time is derived from the boot time, which moves a little when the clock is set.
START_TIME_TOLERANCE_S = 5


@dataclass(frozen=True)
class Claim:
    """The process that is writing the lake, and until when it may. It is stored as JSON in `runs.claim`."""

    host: str
    pid: int
    process_started: float
    """When the process started, in Unix time. It tells the process from a later one with the same pid."""
    expires: float
    """When the claim lapses unless a commit renews it, in Unix time."""

    @classmethod
    def of_this_process(cls, hours: float) -> Self:
        """Return a claim for the calling process that expires `hours` from now."""
        process = psutil.Process()
        return cls(socket.gethostname(), process.pid, process.create_time(), time.time() + hours * HOUR_S)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse the text of `runs.claim`."""
        return cls(**json.loads(text))

    def to_json(self) -> str:
        """Return the text to store in `runs.claim`."""
        return json.dumps(asdict(self))

    @property
    def is_of_other_local_process(self) -> bool:
        """Whether the holder is a process on this machine other than the caller."""
        return self.host == socket.gethostname() and self.pid != os.getpid()

    @property
    def is_void(self) -> bool:
        """Whether the claim has expired, or its process is known to be dead.

        Another machine's processes cannot be seen, so their claims hold until they expire.
        """
        if time.time() > self.expires:
            return True
        if self.host != socket.gethostname():
            return False
        try:
            process = psutil.Process(self.pid)
            is_pid_reused = abs(process.create_time() - self.process_started) > START_TIME_TOLERANCE_S
            return bool(is_pid_reused or process.status() == psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return True
        except psutil.AccessDenied:
            return False
