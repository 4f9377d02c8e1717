"""Which process may write the lake."""

import json
import os
import socket
import time
from dataclasses import asdict, dataclass

import psutil

# A process's start time is derived from the boot time, which moves a little when the clock is set.
START_TIME_SLACK_S = 5


@dataclass(frozen=True)
class Claim:
    host: str
    pid: int
    process_started: float
    expires: float

    @classmethod
    def of_this_process(cls, hours: float) -> "Claim":
        process = psutil.Process()
        return cls(socket.gethostname(), process.pid, process.create_time(), time.time() + hours * 3600)

    @classmethod
    def from_json(cls, text: str) -> "Claim":
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @property
    def is_of_another_process_here(self) -> bool:
        return self.host == socket.gethostname() and self.pid != os.getpid()

    @property
    def is_void(self) -> bool:
        """Its time is up, or its process is known to be dead. Another machine's processes cannot be seen."""
        if time.time() > self.expires:
            return True
        if self.host != socket.gethostname():
            return False
        try:
            process = psutil.Process(self.pid)
            pid_reused = abs(process.create_time() - self.process_started) > START_TIME_SLACK_S
            return bool(pid_reused or process.status() == psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return True
        except psutil.AccessDenied:
            return False
