"""The files that pass between the process that submits a step and its driver, which may be on another machine."""

import hashlib
from datetime import date
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from fadecast.infra.storage import Location
from fadecast.jobs.planning.plan_rows import PlanColumns
from fadecast.schemas.settings import Settings

PROBE = "probe"  # What `doctor` submits in place of a step.
HEARTBEAT_S = 5  # How often the supervisor rewrites the heartbeat file, and the driver reads it.


class Attempt(BaseModel):
    """One try at a Spark application: all that its driver needs, as a file that travels with it. It holds no secret."""

    name: str
    """Unique to the attempt. It names its files."""
    step: str
    """The name of a step, of a user's own job, or `PROBE`."""
    run_id: str
    run_date: date
    inbox: str
    settings: Settings
    plan: PlanColumns | None = None
    """Its row of `plans`, if it is to have one."""
    defer_audit: bool = False
    user_job: list[str] = []
    """A user's script and its arguments, to run in place of a step."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read an attempt from its JSON file."""
        return cls.model_validate_json(path.read_bytes())

    def write(self) -> None:
        """Write the attempt to `file`, without `spark.conf`, which may hold secrets."""
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_text(self.model_dump_json(exclude={"settings": {"spark": {"conf"}}}), encoding="utf-8")

    @property
    def file(self) -> Path:
        """The attempt's own JSON file, in the home folder on the submitting machine."""
        return self.settings.home / "attempts" / f"{self.name}.json"

    @property
    def journal(self) -> Location:
        """The file in storage in which the driver keeps its `Journal`."""
        return Location(self.settings.storage_uri("attempts")) / f"{self.name}.journal.json"

    @property
    def heartbeat(self) -> Location:
        """The file in storage that the supervisor keeps rewriting for as long as it lives."""
        return Location(self.settings.storage_uri("attempts")) / f"{self.name}.heartbeat"


class Journal(BaseModel):
    """The driver's progress and outcome. It is a file in storage, the one place that both ends reach."""

    lines: list[str] = []
    """Every line of progress so far."""
    outcome: str | None = None
    """The value for `plans.outcome`, or None while the driver runs."""
    error: str | None = None
    explained: bool = False
    """Whether `error` names cause and fix, so that nobody need read a log."""
    exit_code: int = 1
    audit_failed: bool = False
    application_id: str | None = None
    executor_peak_mb: int | None = None
    driver_peak_mb: int | None = None


def application_tag(settings: Settings, run_id: str, step: str) -> str:
    """Return the YARN tag that all attempts at this step of this run share, so that a retry can find and kill them."""
    identity = repr((settings.storage_uri("lake"), run_id, step))
    return f"fadecast-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
