"""The program that spark-submit starts. It runs one step, and keeps a journal for the process that submitted it."""

import contextlib
import io
import os
import runpy
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from fadecast.infra.executors import active_application_id, executor_failure, executor_peak_mb
from fadecast.infra.hadoop_access import explain_access_error
from fadecast.infra.peak_memory import PeakMemory
from fadecast.infra.process_exit import exit_without_teardown
from fadecast.infra.spark import start_session
from fadecast.infra.storage import Location
from fadecast.infra.yarn.diagnostics import first_error
from fadecast.jobs.context import AuditFailedError
from fadecast.jobs.runner.attempt import HEARTBEAT_S, PROBE, Attempt, Journal
from fadecast.jobs.runner.night import run_steps
from fadecast.jobs.runner.probe import run_probe
from fadecast.jobs.runner.run import Run
from fadecast.schemas.errors import FadecastError

# About a minute: longer than a busy Airflow worker stalls, and shorter than the wait before a retry.
MAX_MISSED_HEARTBEATS = 12
USER_JOB_LINES_SHOWN = 100


def run_attempt(attempt: Attempt) -> int:
    """Run the attempt, write its outcome and peak memory to its journal, and return its exit code."""
    journal = Journal()
    journal_lock = threading.Lock()

    def log(text: str) -> None:
        """Add a line of progress to the journal, and rewrite its file."""
        with journal_lock, contextlib.suppress(OSError):  # Progress is not worth failing for.
            journal.lines.append(text)
            attempt.journal.write_bytes(journal.model_dump_json().encode())

    if attempt.settings.spark.on_yarn:
        signal.signal(signal.SIGUSR1, _exit_as_orphan)
        threading.Thread(target=_watch_supervisor, args=(attempt,), daemon=True).start()
    with PeakMemory() as memory:
        try:
            _dispatch(attempt, log)
            journal.outcome = "succeeded"
            journal.exit_code = 0
        except Exception as error:
            traceback.print_exc()
            _record_failure(error, journal, attempt)
    journal.driver_peak_mb = memory.driver_mb
    if attempt.settings.spark.on_yarn:
        journal.executor_peak_mb = executor_peak_mb()
    elif attempt.plan:
        journal.executor_peak_mb = memory.workers_mb // attempt.plan.executors
    journal.application_id = active_application_id()
    attempt.journal.write_bytes(journal.model_dump_json().encode())
    return journal.exit_code


def _dispatch(attempt: Attempt, log: Callable[[str], None]) -> None:
    """Run what the attempt names: a user's script, the probe, or a step."""
    settings = attempt.settings
    if settings.spark.driver_on_yarn:
        start_session(settings, attempt.step)  # YARN fails a driver that never starts Spark.
    if attempt.user_job:
        _run_user_job(attempt, log)
    elif attempt.step == PROBE:
        run_probe(settings, log)
    else:
        inbox = Location(attempt.inbox)
        run = Run(
            attempt.run_id, attempt.run_date, inbox, settings, log, submitted=True, defer_audit=attempt.defer_audit
        )
        run_steps(run, [attempt.step])


def _run_user_job(attempt: Attempt, log: Callable[[str], None]) -> None:
    """Run a user's script as `__main__`, and log the last lines that it prints."""
    script, *arguments = attempt.user_job
    # YARN puts the shipped script into the driver's working folder.
    script_path = Path(script).name if attempt.settings.spark.driver_on_yarn else script
    sys.argv = [script_path, *arguments]
    os.environ["FADECAST_STORAGE__ROOT"] = attempt.settings.resolve(attempt.settings.storage.root or ".")
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            runpy.run_path(script_path, run_name="__main__")
    except SystemExit as end:
        if end.code:
            raise FadecastError(f"{script} exited with {end.code!r}.") from None
    finally:
        print(printed.getvalue(), end="")
        for line in printed.getvalue().splitlines()[-USER_JOB_LINES_SHOWN:]:
            log(f"{attempt.step}: {line}")


def _watch_supervisor(attempt: Attempt) -> None:
    """Wait until the supervisor's heartbeat stops, as it does when an Airflow worker dies, and then stop the step."""
    last_beat = None
    missed = 0
    while missed < MAX_MISSED_HEARTBEATS:
        time.sleep(HEARTBEAT_S)
        with contextlib.suppress(OSError, RuntimeError):  # While storage is away, the supervisor cannot write either.
            beat = attempt.heartbeat.read_bytes() if attempt.heartbeat.exists() else None
            missed = missed + 1 if beat == last_beat else 0
            last_beat = beat
    # An exception in the main thread lets the step give up its claim on the lake.
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)


def _exit_as_orphan(*_: object) -> None:
    """Raise SystemExit, as the handler of the signal that says the supervisor has died."""
    raise SystemExit("The process that submitted this step has died, so the step has stopped.")


def _record_failure(error: Exception, journal: Journal, attempt: Attempt) -> None:
    """Put the kind of failure, and the best sentence that can be found for its cause, into the journal."""
    text = str(error) if isinstance(error, FadecastError) else "".join(traceback.format_exception(error))
    journal.outcome = "failed"
    if access_error := explain_access_error(text, attempt.settings):
        journal.error = access_error
    elif attempt.settings.spark.on_yarn and (failure := executor_failure(text)):
        journal.outcome, journal.error = failure
    elif isinstance(error, FadecastError):
        journal.error = str(error)
        journal.exit_code = error.exit_code
        journal.explained = True
        journal.audit_failed = isinstance(error, AuditFailedError)
    else:
        journal.error = first_error(text)


if __name__ == "__main__":
    exit_without_teardown(run_attempt(Attempt.read(Path(sys.argv[1]))))
