"""Runs spark-submit for one attempt: relays progress, explains a failure, kills on a stop, and records the outcome.

`python -m fadecast.jobs.runner.supervisor ATTEMPT_FILE SPARK_SUBMIT_ARGUMENTS...` is what the DAG's operator starts.
"""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

from fadecast.infra.hadoop_access import explain_access_error, hadoop_access
from fadecast.infra.process_exit import exit_without_teardown
from fadecast.infra.spark import log_path
from fadecast.infra.spark_submit import SparkSubmit
from fadecast.infra.yarn.diagnostics import StepFailure, container_failure, first_error
from fadecast.jobs.context import AuditFailedError
from fadecast.jobs.lake import Lake
from fadecast.jobs.runner.attempt import HEARTBEAT_S, Attempt, Journal, application_tag
from fadecast.jobs.runner.result_lines import failure_line, result_line
from fadecast.jobs.runner.sizing import AttemptOutcome, record_attempt
from fadecast.schemas.errors import BusyError, FadecastError
from fadecast.schemas.settings import Settings

POLL_S = 0.5
# A journal may be read just as it is being replaced. While the driver runs, the next poll tries again.
FINAL_JOURNAL_READS = 3


def supervise(attempt: Attempt, arguments: Sequence[str], log: Callable[[str], None]) -> None:
    """Run spark-submit with these arguments to its end, log its progress, record the attempt, and raise if it failed.

    On SIGTERM or Ctrl-C it kills the application first.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM then raises KeyboardInterrupt.
    started = time.monotonic()
    journal = Journal()
    submit = SparkSubmit(attempt.settings, arguments, application_tag(attempt.settings, attempt.run_id, attempt.step))
    try:
        journal = _relay_progress(attempt, submit, log)
        if journal.outcome is None:
            journal.outcome, journal.error = _diagnose_missing_outcome(submit, attempt.settings)
    except BaseException:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        submit.kill()
        journal.outcome = "stopped"
        journal.error = f"It was stopped during {attempt.step}."
        raise
    finally:
        journal.application_id = submit.application_id or journal.application_id
        _clean_up_and_record(attempt, journal, time.monotonic() - started, log)
    if journal.outcome != "succeeded":
        error_class = AuditFailedError if journal.audit_failed else FadecastError
        failure = error_class(f"{journal.error}{_log_hint(attempt, journal)}")
        failure.exit_code = journal.exit_code
        raise failure


def _relay_progress(attempt: Attempt, submit: SparkSubmit, log: Callable[[str], None]) -> Journal:
    """Log the driver's journal lines and keep up the heartbeat until spark-submit ends. Return the last journal."""
    journal = Journal()
    announced = False
    running = True
    next_beat = 0.0
    while running:
        if attempt.settings.spark.on_yarn and time.monotonic() >= next_beat:
            next_beat = time.monotonic() + HEARTBEAT_S
            with contextlib.suppress(OSError, RuntimeError):  # The driver allows for several missed beats.
                attempt.heartbeat.write_bytes(str(next_beat).encode())
        running = submit.is_running_after(POLL_S)
        if submit.application_id and not announced:
            log(f"{attempt.step}: Submitted to YARN as {submit.application_id}.")
            announced = True
        relayed = len(journal.lines)
        journal = _read_journal(attempt, tries=1 if running else FINAL_JOURNAL_READS) or journal
        for line in journal.lines[relayed:]:
            log(line)
    return journal


def _read_journal(attempt: Attempt, tries: int) -> Journal | None:
    """Return the driver's journal, or None if it cannot be read in this many tries."""
    for _ in range(tries):
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # Not written yet, or just being replaced.
            return Journal.model_validate_json(attempt.journal.read_bytes())
    return None


def _diagnose_missing_outcome(submit: SparkSubmit, settings: Settings) -> StepFailure:
    """Return why a driver wrote no outcome, from what spark-submit and YARN say. It never started, or was killed."""
    diagnostics = submit.diagnostics()
    first_line = diagnostics.partition("\n")[0]
    if first_line.startswith("Application") and "killed by" in first_line:
        return StepFailure("stopped", first_line)
    evidence = f"{submit.last_output}\n{diagnostics}"
    if access_error := explain_access_error(evidence, settings):
        return StepFailure("failed", access_error)
    return (
        container_failure(diagnostics, "driver")
        or container_failure(evidence, "executor")
        or StepFailure("failed", f"spark-submit ended with code {submit.exit_code}: {first_error(evidence)}")
    )


def _log_hint(attempt: Attempt, journal: Journal) -> str:
    """Return the suffix for an error message that says where the full log is, or nothing if none is needed."""
    if attempt.settings.spark.on_yarn and journal.application_id:
        return f" [{journal.application_id}; `yarn logs -applicationId {journal.application_id}` has the rest]"
    return "" if journal.explained else f" [{log_path(attempt.settings)} has the rest]"


def _clean_up_and_record(attempt: Attempt, journal: Journal, seconds: float, log: Callable[[str], None]) -> None:
    """Delete the attempt's files, add it to `plans`, and mark the run as failed if the journal holds an error.

    That commit also releases the claim of a killed driver. Nothing is recorded for an attempt that has no plan or found
    the lake busy. A failure to record is logged, not raised.
    """
    attempt.file.unlink(missing_ok=True)
    try:
        attempt.journal.remove()
        attempt.heartbeat.remove()
        if attempt.plan is None or journal.exit_code == BusyError.exit_code:
            return
        failed = {"state": "failed", "step": attempt.step, "error": journal.error} if journal.error else {}
        transaction = Lake.of(attempt.settings).begin(attempt.run_id, attempt.run_date, **failed)
        outcome = AttemptOutcome(
            outcome=journal.outcome or "stopped",  # None only if killing the application failed.
            seconds=seconds,
            executor_peak_mb=journal.executor_peak_mb,
            driver_peak_mb=journal.driver_peak_mb,
            application_id=journal.application_id,
            error=journal.error,
        )
        record_attempt(transaction, attempt.plan, outcome)
        transaction.commit(release=True)
    except (FadecastError, OSError, RuntimeError) as error:
        log(f"{attempt.step}: This attempt is missing from `plans`. {error}")


def main(attempt_file: str, *arguments: str) -> int:
    """Supervise the attempt in the file, with spark-submit's arguments, and return the exit code.

    Progress goes to stdout. How the attempt ended goes to stderr, where the operator reads it.
    """
    attempt = Attempt.read(Path(attempt_file))
    _detach_from_parent()
    try:
        with hadoop_access(attempt.settings):
            supervise(attempt, arguments, _print)
            _print(result_line(attempt.settings, attempt.run_id, attempt.step), sys.stderr)
    except FadecastError as error:
        _print(f"{failure_line(error)}\nfadecast: {error}", sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        _print(f"fadecast: {attempt.step} was stopped, and its application with it.", sys.stderr)
        return 1
    return 0


def _detach_from_parent() -> None:
    """Leave the Airflow task's process group, and stop in good order when the task's process dies.

    Airflow may follow SIGTERM with SIGKILL after 5 s, which can be too soon for us to have killed the application.
    """
    parent = os.getppid()
    with contextlib.suppress(PermissionError):  # We lead a group of our own already.
        os.setsid()

    def stop_when_orphaned() -> None:
        """Wait until the parent process has gone, and then send this process SIGTERM."""
        while os.getppid() == parent:
            time.sleep(POLL_S)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_when_orphaned, daemon=True).start()


def _print(text: str, stream: TextIO | None = None) -> None:
    """Print a line at once, and ignore a closed pipe."""
    with contextlib.suppress(BrokenPipeError):  # The task that read our output has been killed.
        print(text, file=stream, flush=True)


if __name__ == "__main__":
    exit_without_teardown(main(*sys.argv[1:]))
