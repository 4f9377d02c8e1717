"""What a step is given to work with."""

import json
from collections.abc import Callable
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
    """Fails the step, yet keeps what it has committed: the record of why it failed."""


@dataclass
class StepContext:
    name: str
    settings: Settings
    inbox: Location
    transaction: Transaction
    log: Callable[[str], None]
    """Tells the user one line of progress."""
    application_id: str | None = None
    submitted: bool = False
    """Whether spark-submit started this process."""
    counts: dict[str, int] = field(default_factory=dict)
    """What the step has counted, for `runs.counts` and Airflow's XCom."""
    drafts: list[Draft] = field(default_factory=list)
    """For an audit: the drafts that it is to judge."""

    def note(self, column: str, step: str, value: object) -> None:
        """Sets `step`'s entry in one of the JSON columns of `runs`. None removes the entry."""
        entries = json.loads(self.transaction.run[column] or "{}") | {step: value}
        kept = {name: entry for name, entry in entries.items() if entry is not None}
        self.transaction.run[column] = json.dumps(kept) if kept else None

    @property
    def run_id(self) -> str:
        return str(self.transaction.run["run_id"])

    @property
    def run_date(self) -> date:
        day: date = self.transaction.run["run_date"]
        return day

    @property
    def run_folder(self) -> Location:
        """For what is kept with the run: Data Docs and loss curves."""
        return Location(self.settings.storage_uri("runs")) / self.run_id

    @cached_property
    def workers(self) -> Workers:
        """Return what shares the step's work out, and decides whether that happens on Spark."""
        return SparkWorkers(self._start_spark, self.log, self.submitted)

    @property
    def spark(self) -> "SparkSession":
        """Starts Spark on first use, so that a step with little to do costs no JVM."""
        self._start_spark()
        return start_session(self.settings, self.name)

    def _start_spark(self) -> "SparkContext":
        spark = start_context(self.settings, self.name)
        self.application_id = spark.applicationId
        return spark
