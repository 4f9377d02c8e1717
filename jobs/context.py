"""What a step is given to work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING

from fadecast.infra.spark import start_context, start_session
from fadecast.infra.storage import Location
from fadecast.jobs.lake import Draft, Transaction
from fadecast.jobs.workers import SparkWorkers, Workers
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession


class AuditFailedError(FadecastError):
    """An audit, such as `validate`, has rejected another step's uncommitted changes.

    Unlike after other errors, the results that the audit itself wrote are committed.
    """


@dataclass
class StepContext:
    """The one argument of a step's function: its settings, the lake, and the means to run tasks and report progress."""

    name: str
    """The step's name."""
    settings: Settings
    inbox: Location
    transaction: Transaction
    """Reads and changes the lake. The runner commits it when the step returns. An audited step must not commit it."""
    log: Callable[[str], None]
    """Shows the user one line of progress."""
    application_id: str | None = None
    """Spark's id for the application, once the step has used Spark."""
    submitted: bool = False
    """Whether spark-submit started this process."""
    counts: dict[str, int] = field(default_factory=dict)
    """What the step has counted, for `runs.counts` and Airflow's XCom."""
    drafts: Sequence[Draft] = ()
    """For an audit: the drafts that it is to judge."""

    @property
    def run_id(self) -> str:
        """The id of the run that the step belongs to."""
        return self.transaction.run["run_id"]

    @property
    def run_date(self) -> date:
        """The day that the run is for."""
        return self.transaction.run["run_date"]

    @property
    def run_folder(self) -> Location:
        """The folder for files that are kept with the run, such as Data Docs and loss curves."""
        return Location(self.settings.storage_uri("runs")) / self.run_id

    @cached_property
    def workers(self) -> Workers:
        """The `Workers` object that splits the step's work into tasks and runs them, in this process or on Spark."""
        return SparkWorkers(self._start_spark, self.log, self.submitted)

    @property
    def spark(self) -> "SparkSession":
        """The Spark session. It is started on first use, so that a step with little to do costs no JVM."""
        self._start_spark()
        return start_session(self.settings, self.name)

    def _start_spark(self) -> "SparkContext":
        """Start Spark unless it is running, note its application id, and return its context."""
        spark = start_context(self.settings, self.name)
        self.application_id = spark.applicationId
        return spark
