"""How barrier tasks report to the driver while they run: by small files in storage, which needs no extra port."""

import json
import math
import time
import uuid
from dataclasses import asdict

from fadecast.infra.launch.stored_folder import StoredFolder
from fadecast.infra.launch.worker_failure import WorkerFailure

# Worker 0 shows that it is alive this many times in each timeout, even if it has no message.
WRITES_PER_TIMEOUT = 10
PROGRESS_PREFIX = "progress"
FAILURE_PREFIX = "failure"


class StatusWriter:
    """Writes one task's progress and failure. It rewrites a whole file each time, because storage may lack append."""

    def __init__(self, folder: StoredFolder, rank: int, timeout_seconds: float) -> None:
        """Prepare to write this worker's files. The driver gives up if none changes for `timeout_seconds`."""
        self._folder = folder
        self._rank = rank
        self._interval_seconds = timeout_seconds / WRITES_PER_TIMEOUT
        self._file_name = f"{PROGRESS_PREFIX}-{uuid.uuid4().hex}"
        self._messages: list[str] = []
        self._written_at = -math.inf

    def heartbeat(self, message: str) -> None:
        """Add the message to the progress file, unless it is empty.

        Worker 0 also rewrites its file at intervals without a message, so that the driver sees that it is alive.
        """
        if message:
            self._messages.append(message)
        is_due = self._rank == 0 and time.monotonic() - self._written_at > self._interval_seconds
        if message or is_due:
            self._written_at = time.monotonic()
            content = {"messages": self._messages, "written_at": self._written_at}
            self._folder.write(self._file_name, json.dumps(content).encode())

    def write_failure(self, failure: WorkerFailure) -> None:
        """Record the worker's failure, with its rank, in a file whose name sorts by time."""
        named = WorkerFailure(f"Training worker {self._rank} {failure.description}", failure.is_retryable)
        self._folder.write(f"{FAILURE_PREFIX}-{time.time_ns()}-{self._rank}", json.dumps(asdict(named)).encode())


class StatusReader:
    """Reads, on the driver, what the tasks' `StatusWriter`s have written."""

    def __init__(self, folder: StoredFolder) -> None:
        """Watch the folder, and count silence from now."""
        self._folder = folder
        self._last_content: dict[str, bytes] = {}
        self._messages_read: dict[str, int] = {}
        self._changed_at = time.monotonic()

    @property
    def silent_seconds(self) -> float:
        """The time since `read_new_messages` last found a progress file changed."""
        return time.monotonic() - self._changed_at

    def read_new_messages(self) -> list[str]:
        """Return the messages that workers have written since the previous call."""
        new_messages = []
        for name in self._names_with_prefix(PROGRESS_PREFIX):
            content = self._folder.read(name)
            if content == self._last_content.get(name):
                continue
            messages = json.loads(content)["messages"]
            new_messages += messages[self._messages_read.get(name, 0) :]
            self._messages_read[name] = len(messages)
            self._last_content[name] = content
            self._changed_at = time.monotonic()
        return new_messages

    def read_failure(self) -> WorkerFailure | None:
        """Return the failure that most likely caused the others, or None if no worker has failed.

        That is the first error in a worker itself, or else the first report of a lost worker.
        """
        names = self._names_with_prefix(FAILURE_PREFIX)
        failures = [WorkerFailure(**json.loads(self._folder.read(name))) for name in names]
        return min(failures, key=lambda failure: failure.is_retryable, default=None)

    def _names_with_prefix(self, prefix: str) -> list[str]:
        """Return the sorted names of the files that begin with `prefix`."""
        return sorted(name for name in self._folder.names() if name.startswith(prefix))
