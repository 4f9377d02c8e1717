"""Runs spark-submit for one attempt: relays progress, explains a failure, kills on a stop, and records the outcome.

`python -m jobs.runner.supervisor ATTEMPT_FILE SPARK_SUBMIT_ARGUMENTS...` is what the DAG's operator starts.
"""

import contextlib
import signal
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from infra.leaving import leave
from infra.spark import log_path
from infra.spark_submit import SparkSubmit
from infra.yarn.configuration import export_hadoop_conf
from infra.yarn.failures import Failure, container_failure, first_error
from jobs.lake import Lake
from jobs.runner.attempt import Attempt, Journal, application_tag
from jobs.runner.night import Run, run_steps
from jobs.runner.sizing import SPARK_STEPS, record_attempt
from jobs.runner.submission import prepare_step
from schemas.errors import BusyError, FadecastError

POLL_S = 0.5
Say = Callable[[str], None]


def run_or_submit(run: Run, names: Sequence[str]) -> None:
    """Runs steps without Airflow: in this process, or on YARN each Spark step as an application of its own."""
    if not run.settings.spark.on_yarn:
        run_steps(run, names)
        return
    for name in ["stage", *names] if "ingest" in names else names:
        if name in SPARK_STEPS:
            attempt, submission = prepare_step(run, name)
            supervise(attempt, submission.arguments, run.say)
        else:
            run_steps(run, [name])


def supervise(attempt: Attempt, arguments: Sequence[str], say: Say) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started, journal = time.monotonic(), Journal()
    submit = SparkSubmit(attempt.settings, arguments, application_tag(attempt.settings, attempt.run_id, attempt.step))
    try:
        journal = _follow(attempt, submit, say)
        if journal.outcome is None:
            journal.outcome, journal.error = _silent_failure(submit)
    except BaseException:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        submit.kill()
        journal.outcome, journal.error = "stopped", f"It was stopped during {attempt.step}."
        raise
    finally:
        journal.application_id = submit.application_id or journal.application_id
        _record(attempt, journal, time.monotonic() - started, say)
    if journal.outcome != "succeeded":
        failure = FadecastError(f"{journal.error}{_where_to_look(attempt, journal)}")
        failure.exit_code = journal.exit_code
        raise failure


def _follow(attempt: Attempt, submit: SparkSubmit, say: Say) -> Journal:
    journal, announced, running = Journal(), False, True
    while running:
        running = submit.runs_on(POLL_S)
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


def _silent_failure(submit: SparkSubmit) -> Failure:
    """The driver left no last word, so it never started or was killed."""
    diagnostics = submit.diagnostics()
    if diagnostics.startswith("Application") and "killed by" in diagnostics.partition("\n")[0]:
        return Failure("stopped", diagnostics.partition("\n")[0])
    evidence = f"{submit.last_output}\n{diagnostics}"
    return (
        container_failure(diagnostics, "driver")
        or container_failure(evidence, "executor")
        or Failure("failed", f"spark-submit ended with code {submit.exit_code}: {first_error(evidence)}")
    )


def _where_to_look(attempt: Attempt, journal: Journal) -> str:
    if attempt.settings.spark.on_yarn and journal.application_id:
        return f" [{journal.application_id}; `yarn logs -applicationId {journal.application_id}` has the rest]"
    return "" if journal.explained else f" [{log_path(attempt.settings)} has the rest]"


def _record(attempt: Attempt, journal: Journal, seconds: float, say: Say) -> None:
    """Also frees the lake of the claim that a killed driver left on it."""
    attempt.file.unlink(missing_ok=True)
    try:
        attempt.journal.remove()
        if attempt.plan is None or journal.exit_code == BusyError.exit_code:
            return
        failed = {"state": "failed", "step": attempt.step, "error": journal.error} if journal.error else {}
        writer = Lake.of(attempt.settings).claim(attempt.run_id, attempt.run_date, **failed)
        outcome = journal.model_dump(exclude={"lines", "exit_code", "explained"})
        record_attempt(writer, attempt.plan, seconds=seconds, **outcome)
        writer.save(release=True)
    except (FadecastError, OSError) as error:
        say(f"{attempt.step}: This attempt is missing from `plans`. {error}")


def main(attempt_file: str, *arguments: str) -> int:
    attempt = Attempt.read(Path(attempt_file))
    export_hadoop_conf(attempt.settings)
    try:
        supervise(attempt, arguments, lambda text: print(text, flush=True))
    except FadecastError as error:
        print(f"fadecast: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        print(f"fadecast: {attempt.step} was stopped, and its application with it.")
        return 1
    return 0


if __name__ == "__main__":
    leave(main(*sys.argv[1:]))
