"""How barrier tasks tell the driver what is happening while they run: small files in storage, and no extra port."""

import json
import time
import uuid
from dataclasses import asdict

from fadecast.infra.launch.failures import Failure
from fadecast.infra.launch.stored_folder import StoredFolder

# Signs of life are written this many times per timeout.
PULSES = 10


class StatusWriter:
    """One task's side. It rewrites a file of its own, since storage may have no append."""

    def __init__(self, folder: StoredFolder, rank: int, timeout_seconds: float) -> None:
        self._folder, self._rank, self._pulse_seconds = folder, rank, timeout_seconds / PULSES
        self._name = f"news-{uuid.uuid4().hex}"
        self._lines: list[str] = []
        self._written = float("-inf")

    def heartbeat(self, news: str) -> None:
        if news:
            self._lines.append(news)
        if news or (self._rank == 0 and time.monotonic() - self._written > self._pulse_seconds):
            self._written = time.monotonic()
            self._folder.write(self._name, json.dumps({"lines": self._lines, "pulse": self._written}).encode())

    def fail(self, failure: Failure) -> None:
        named = Failure(f"Training worker {self._rank} {failure.what}", failure.is_loss)
        self._folder.write(f"failure-{time.time_ns()}-{self._rank}", json.dumps(asdict(named)).encode())


class StatusReader:
    """The driver's side."""

    def __init__(self, folder: StoredFolder) -> None:
        self._folder = folder
        self._seen: dict[str, bytes] = {}
        self._changed = time.monotonic()

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._changed

    def fresh_news(self) -> list[str]:
        news = []
        for name in self._named("news"):
            content, before = self._folder.read(name), self._seen.get(name, b'{"lines": []}')
            if content != before:
                news += json.loads(content)["lines"][len(json.loads(before)["lines"]) :]
                self._seen[name], self._changed = content, time.monotonic()
        return news

    def failure(self) -> Failure | None:
        """The cause rather than its consequences: a worker's own error, else the first loss."""
        failures = [Failure(**json.loads(self._folder.read(name))) for name in self._named("failure")]
        return min(failures, key=lambda failure: failure.is_loss, default=None)

    def _named(self, kind: str) -> list[str]:
        return sorted(name for name in self._folder.names() if name.startswith(kind))
