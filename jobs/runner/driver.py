"""The application that spark-submit starts: runs one step, and keeps a journal for whoever submitted it."""

import contextlib
import sys
import threading
import traceback
from pathlib import Path

from infra.executors import active_application, executor_failure, executor_peak_mb
from infra.leaving import leave
from infra.peak_memory import PeakMemory
from infra.spark import start_session
from infra.storage import Location
from infra.yarn.failures import first_error
from jobs.runner.attempt import Attempt, Journal
from jobs.runner.night import Run, run_steps
from jobs.runner.probe import probe
from schemas.errors import FadecastError


def drive(attempt: Attempt) -> int:
    journal, writing = Journal(), threading.Lock()

    def say(text: str) -> None:
        with writing, contextlib.suppress(OSError):  # Progress is not worth failing for.
            journal.lines.append(text)
            attempt.journal.write_bytes(journal.model_dump_json().encode())

    with PeakMemory() as memory:
        try:
            _run(
                attempt,
                Run(attempt.run_id, attempt.run_date, Location(attempt.inbox), attempt.settings, say, submitted=True),
            )
            journal.outcome, journal.exit_code = "succeeded", 0
        except Exception as error:
            traceback.print_exc()
            _explain(error, journal, attempt)
    journal.driver_peak_mb = memory.own_mb
    if attempt.settings.spark.on_yarn:
        journal.executor_peak_mb = executor_peak_mb()
    elif attempt.plan:
        journal.executor_peak_mb = memory.workers_mb // attempt.plan["executors"]
    journal.application_id = active_application()
    attempt.journal.write_bytes(journal.model_dump_json().encode())
    return journal.exit_code


def _run(attempt: Attempt, run: Run) -> None:
    if attempt.settings.spark.driver_on_yarn:
        start_session(attempt.settings, attempt.step)  # YARN fails a driver that never starts Spark.
    if attempt.step == "probe":
        probe(run.settings, run.say)
    else:
        run_steps(run, [attempt.step])


def _explain(error: Exception, journal: Journal, attempt: Attempt) -> None:
    text = str(error) if isinstance(error, FadecastError) else "".join(traceback.format_exception(error))
    if attempt.settings.spark.on_yarn and (failure := executor_failure(text)):
        journal.outcome, journal.error = failure
    elif isinstance(error, FadecastError):
        journal.outcome, journal.error, journal.exit_code = "failed", str(error), error.exit_code
        journal.explained = True
    else:
        journal.outcome, journal.error = "failed", first_error(text)


if __name__ == "__main__":
    leave(drive(Attempt.read(Path(sys.argv[1]))))
