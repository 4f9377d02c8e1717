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
from fadecast.jobs.runner.sizing import record_attempt
from fadecast.schemas.errors import BusyError, FadecastError
from fadecast.schemas.settings import Settings

POLL_S = 0.5
Say = Callable[[str], None]


def supervise(attempt: Attempt, arguments: Sequence[str], say: Say) -> None:
    """Runs spark-submit to its end, records the attempt, and raises if it failed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started, journal = time.monotonic(), Journal()
    submit = SparkSubmit(attempt.settings, arguments, application_tag(attempt.settings, attempt.run_id, attempt.step))
    try:
        journal = _follow(attempt, submit, say)
        if journal.outcome is None:
            journal.outcome, journal.error = _silent_failure(submit, attempt.settings)
    except BaseException:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        submit.kill()
        journal.outcome, journal.error = "stopped", f"It was stopped during {attempt.step}."
        raise
    finally:
        journal.application_id = submit.application_id or journal.application_id
        _record(attempt, journal, time.monotonic() - started, say)
    if journal.outcome != "succeeded":
        kind = AuditFailedError if journal.audit_failed else FadecastError
        failure = kind(f"{journal.error}{_where_to_look(attempt, journal)}")
        failure.exit_code = journal.exit_code
        raise failure


def _follow(attempt: Attempt, submit: SparkSubmit, say: Say) -> Journal:
    """Relays the driver's progress until spark-submit ends, and returns its last journal."""
    journal, announced, running, next_beat = Journal(), False, True, 0.0
    while running:
        if attempt.settings.spark.on_yarn and time.monotonic() >= next_beat:
            next_beat = time.monotonic() + HEARTBEAT_S
            with contextlib.suppress(OSError, RuntimeError):  # The driver allows for several missed beats.
                attempt.heartbeat.write_bytes(str(next_beat).encode())
        running = submit.is_running_after(POLL_S)
        if submit.application_id and not announced:
            say(f"{attempt.step}: Submitted to YARN as {submit.application_id}.")
            announced = True
        relayed = len(journal.lines)
        journal = _read_journal(attempt, tries=1 if running else 3) or journal
        for line in journal.lines[relayed:]:
            say(line)
    return journal


def _read_journal(attempt: Attempt, tries: int) -> Journal | None:
    for _ in range(tries):
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # Not written yet, or just being replaced.
            return Journal.model_validate_json(attempt.journal.read_bytes())
    return None


def _silent_failure(submit: SparkSubmit, settings: Settings) -> StepFailure:
    """Explains a driver that wrote no outcome, because it never started or was killed."""
    diagnostics = submit.diagnostics()
    if diagnostics.startswith("Application") and "killed by" in diagnostics.partition("\n")[0]:
        return StepFailure("stopped", diagnostics.partition("\n")[0])
    evidence = f"{submit.last_output}\n{diagnostics}"
    if refusal := explain_access_error(evidence, settings):
        return StepFailure("failed", refusal)
    return (
        container_failure(diagnostics, "driver")
        or container_failure(evidence, "executor")
        or StepFailure("failed", f"spark-submit ended with code {submit.exit_code}: {first_error(evidence)}")
    )


def _where_to_look(attempt: Attempt, journal: Journal) -> str:
    if attempt.settings.spark.on_yarn and journal.application_id:
        return f" [{journal.application_id}; `yarn logs -applicationId {journal.application_id}` has the rest]"
    return "" if journal.explained else f" [{log_path(attempt.settings)} has the rest]"


def _record(attempt: Attempt, journal: Journal, seconds: float, say: Say) -> None:
    """Adds the attempt to `plans`, which also frees the lake of any claim that a killed driver left on it."""
    attempt.file.unlink(missing_ok=True)
    try:
        attempt.journal.remove()
        attempt.heartbeat.remove()
        if attempt.plan is None or journal.exit_code == BusyError.exit_code:
            return
        failed = {"state": "failed", "step": attempt.step, "error": journal.error} if journal.error else {}
        writer = Lake.of(attempt.settings).begin(attempt.run_id, attempt.run_date, **failed)
        outcome = journal.model_dump(exclude={"lines", "exit_code", "explained", "audit_failed"})
        record_attempt(writer, attempt.plan, seconds=seconds, **outcome)
        writer.commit(release=True)
    except (FadecastError, OSError, RuntimeError) as error:
        say(f"{attempt.step}: This attempt is missing from `plans`. {error}")


def main(attempt_file: str, *arguments: str) -> int:
    """Prints progress to stdout, and how the attempt ended to stderr, where the operator reads it."""
    attempt = Attempt.read(Path(attempt_file))
    _outlive_parent()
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


def _outlive_parent() -> None:
    """Leaves the task's process group, and takes the task's death as a stop.

    Airflow may follow SIGTERM with SIGKILL after 5 s, which can be too soon for us to have killed the application.
    """
    parent = os.getppid()
    with contextlib.suppress(PermissionError):  # We lead a group of our own already.
        os.setsid()

    def stop_when_orphaned() -> None:
        while os.getppid() == parent:
            time.sleep(POLL_S)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_when_orphaned, daemon=True).start()


def _print(text: str, stream: TextIO | None = None) -> None:
    with contextlib.suppress(BrokenPipeError):  # The task that read our output has been killed.
        print(text, file=stream, flush=True)


if __name__ == "__main__":
    exit_without_teardown(main(*sys.argv[1:]))
