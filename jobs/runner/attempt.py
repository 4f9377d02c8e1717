"""What passes between the process that submits a step and its driver, which may be on another machine."""

import hashlib
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fadecast.infra.storage import Location
from fadecast.schemas.settings import Settings

PROBE = "probe"  # What `doctor` submits in place of a step.
HEARTBEAT_S = 5


class Attempt(BaseModel):
    """Everything that the driver needs, as one file that travels with the application. It holds no secret."""

    name: str
    step: str
    run_id: str
    run_date: date
    inbox: str
    settings: Settings
    plan: dict[str, Any] | None = None
    """Its row of `plans`, if it is to have one."""
    defer_audit: bool = False
    own_job: list[str] = []
    """A user's script and its arguments, to run in place of a step."""

    @classmethod
    def read(cls, path: Path) -> "Attempt":
        return cls.model_validate_json(path.read_bytes())

    def write(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_text(self.model_dump_json(exclude={"settings": {"spark": {"conf"}}}), encoding="utf-8")

    @property
    def file(self) -> Path:
        return self.settings.home / "attempts" / f"{self.name}.json"

    @property
    def journal(self) -> Location:
        return Location(self.settings.storage_uri("attempts")) / f"{self.name}.journal.json"

    @property
    def heartbeat(self) -> Location:
        """A file that the supervisor keeps rewriting for as long as it lives."""
        return Location(self.settings.storage_uri("attempts")) / f"{self.name}.heartbeat"


class Journal(BaseModel):
    """The driver's progress and outcome. It is a file in storage, the one place that both ends reach."""

    lines: list[str] = []
    outcome: str | None = None
    error: str | None = None
    explained: bool = False
    """Whether `error` names cause and fix, so that nobody need read a log."""
    exit_code: int = 1
    audit_failed: bool = False
    application_id: str | None = None
    executor_peak_mb: int | None = None
    driver_peak_mb: int | None = None


def application_tag(settings: Settings, run_id: str, step: str) -> str:
    """The YARN tag that all attempts at a step share, so that a retry can find what an earlier one left running."""
    return f"fadecast-{hashlib.sha256(repr((settings.storage_uri('lake'), run_id, step)).encode()).hexdigest()[:16]}"
