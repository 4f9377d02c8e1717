"""The application that spark-submit starts: runs one step, and keeps a journal for whoever submitted it."""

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
from fadecast.jobs.runner.probe import probe
from fadecast.jobs.runner.run import Run
from fadecast.schemas.errors import FadecastError

# About a minute: longer than a busy Airflow worker stalls, and shorter than the wait before a retry.
MISSED_HEARTBEATS = 12
OWN_JOB_LINES_SHOWN = 100


def drive(attempt: Attempt) -> int:
    """Runs the attempt, leaves its outcome in the journal, and returns its exit code."""
    journal, writing = Journal(), threading.Lock()

    def say(text: str) -> None:
        with writing, contextlib.suppress(OSError):  # Progress is not worth failing for.
            journal.lines.append(text)
            attempt.journal.write_bytes(journal.model_dump_json().encode())

    if attempt.settings.spark.on_yarn:
        signal.signal(signal.SIGUSR1, _abandon)
        threading.Thread(target=_watch_supervisor, args=(attempt,), daemon=True).start()
    with PeakMemory() as memory:
        try:
            _run(attempt, say)
            journal.outcome, journal.exit_code = "succeeded", 0
        except Exception as error:
            traceback.print_exc()
            _explain(error, journal, attempt)
    journal.driver_peak_mb = memory.driver_mb
    if attempt.settings.spark.on_yarn:
        journal.executor_peak_mb = executor_peak_mb()
    elif attempt.plan:
        journal.executor_peak_mb = memory.workers_mb // attempt.plan["executors"]
    journal.application_id = active_application_id()
    attempt.journal.write_bytes(journal.model_dump_json().encode())
    return journal.exit_code


def _run(attempt: Attempt, say: Callable[[str], None]) -> None:
    settings = attempt.settings
    if settings.spark.driver_on_yarn:
        start_session(settings, attempt.step)  # YARN fails a driver that never starts Spark.
    if attempt.own_job:
        _run_own_job(attempt, say)
    elif attempt.step == PROBE:
        probe(settings, say)
    else:
        inbox = Location(attempt.inbox)
        run = Run(
            attempt.run_id, attempt.run_date, inbox, settings, say, submitted=True, defer_audit=attempt.defer_audit
        )
        run_steps(run, [attempt.step])


def _run_own_job(attempt: Attempt, say: Callable[[str], None]) -> None:
    """Runs a user's script as `__main__`, and passes on the end of what it prints."""
    script, *arguments = attempt.own_job
    sys.argv = [Path(script).name if attempt.settings.spark.driver_on_yarn else script, *arguments]
    os.environ["FADECAST_STORAGE__ROOT"] = attempt.settings.resolve(attempt.settings.storage.root or ".")
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as end:
        if end.code:
            raise FadecastError(f"{script} exited with {end.code!r}.") from None
    finally:
        print(printed.getvalue(), end="")
        for line in printed.getvalue().splitlines()[-OWN_JOB_LINES_SHOWN:]:
            say(f"{attempt.step}: {line}")


def _watch_supervisor(attempt: Attempt) -> None:
    """Ends the step once the supervisor's heartbeat stops, as it does when an Airflow worker dies."""
    last_beat, missed = None, 0
    while missed < MISSED_HEARTBEATS:
        time.sleep(HEARTBEAT_S)
        with contextlib.suppress(OSError, RuntimeError):  # While storage is away, the supervisor cannot write either.
            beat = attempt.heartbeat.read_bytes() if attempt.heartbeat.exists() else None
            last_beat, missed = beat, missed + 1 if beat == last_beat else 0
    # An exception in the main thread lets the step give up its claim on the lake.
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)


def _abandon(*_: object) -> None:
    raise SystemExit("The process that submitted this step has died, so the step has stopped.")


def _explain(error: Exception, journal: Journal, attempt: Attempt) -> None:
    text = str(error) if isinstance(error, FadecastError) else "".join(traceback.format_exception(error))
    if refusal := explain_access_error(text, attempt.settings):
        journal.outcome, journal.error = "failed", refusal
    elif attempt.settings.spark.on_yarn and (failure := executor_failure(text)):
        journal.outcome, journal.error = failure
    elif isinstance(error, FadecastError):
        journal.outcome, journal.error, journal.exit_code = "failed", str(error), error.exit_code
        journal.explained, journal.audit_failed = True, isinstance(error, AuditFailedError)
    else:
        journal.outcome, journal.error = "failed", first_error(text)


if __name__ == "__main__":
    exit_without_teardown(drive(Attempt.read(Path(sys.argv[1]))))
