"""What a step is given to work with."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from infra.storage import Location
from jobs.lake import Writer
from schemas.errors import FadecastError
from schemas.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class RecordedError(FadecastError):
    """Fails the step, yet keeps what it has committed: the record of why it failed."""


@dataclass
class StepContext:
    name: str
    settings: Settings
    inbox: Location
    writer: Writer
    say: Callable[[str], None]
    """Tells the user one line of progress."""
    application_id: str | None = None

    @property
    def run_id(self) -> str:
        return str(self.writer.run["run_id"])

    @property
    def run_date(self) -> date:
        day: date = self.writer.run["run_date"]
        return day

    @property
    def run_folder(self) -> Location:
        """For what is kept with the run: Data Docs and loss curves."""
        return Location(self.settings.stored("runs")) / self.run_id

    @property
    def spark(self) -> "SparkSession":
        """Starts Spark on first use, so that a step with nothing to do costs no JVM."""
        from infra.spark import start_session

        session = start_session(self.settings, self.name)
        self.application_id = session.sparkContext.applicationId
        return session
