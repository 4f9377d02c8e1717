"""Runs steps in order, under a claim on the lake, and keeps each one's outcome in `runs`."""

import contextlib
import json
import pkgutil
from collections.abc import Callable, Iterator, Sequence

from fadecast.jobs.catalog import STEPS
from fadecast.jobs.lake import Lake, Snapshot, Transaction
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.runner.run import Run, _claimed, one_line, reason_to_skip
from fadecast.jobs.runner.step import run_step
from fadecast.jobs.runner.submission import has_work, prepare_step
from fadecast.jobs.runner.supervisor import supervise
from fadecast.schemas.errors import BusyError, FadecastError


def _run_together(run: Run, names: Sequence[str]) -> None:
    """Runs the steps in this process. Each one's changes appear together; those of a failed step never do."""
    with _readers_last(run, names) as writing_steps:
        reasons = {name: reason_to_skip(run, name) for name in writing_steps}
        if all(reasons.values()):  # A claim would mark a finished run as running again.
            for name, reason in reasons.items():
                run.say(f"{name}: Skipped, because {reason}.")
            return
        lake, first = Lake.of(run.settings), STEPS[writing_steps[0]]
        opening = {"step": first.name, "state": first.state_during, "error": None}
        with _claimed(lake, run.run_id, run.run_date, None, **opening, **_side_branch_failure(lake, run)) as writer:
            _each(run, writing_steps, lambda name: _run_here(run, name, writer), lambda: writer)


def run_apart(run: Run, names: Sequence[str], start: Callable[[Run, str], None]) -> None:
    """Runs the steps one claim at a time, each through `start`, which may submit it as an application of its own."""
    with _readers_last(run, ["stage", *names] if "ingest" in names else names) as writing_steps:
        _each(run, writing_steps, lambda name: start(run, name), Lake.of(run.settings).snapshot)


def _each(run: Run, names: Sequence[str], start: Callable[[str], None], lake: Callable[[], Snapshot]) -> None:
    """Starts each step that is needed. A side branch's failure ends only that branch, unless nothing else was asked."""
    has_main_line = any(STEPS[name].branch is None for name in names)
    ended_branches = set()
    for name in names:
        branch = STEPS[name].branch
        if branch in ended_branches:
            continue
        if reason := reason_to_skip(run, name, lake()):
            run.say(f"{name}: Skipped, because {reason}.")
            continue
        try:
            start(name)
        except Exception as error:
            if not (branch and has_main_line) or isinstance(error, BusyError):
                raise
            run.say(f"{name}: It failed, and the night goes on without it. {one_line(error)}")
            ended_branches.add(branch)


def _run_here(run: Run, name: str, writer: Transaction) -> None:
    try:
        run_step(run, name, writer)
    except Exception as error:
        if STEPS[name].branch:  # Later steps use the same writer.
            writer.roll_back()
            writer.run["step_errors"] = _with_error(writer.run["step_errors"], name, one_line(error))
            writer.commit()
            writer.restore_tables()
        raise


def _side_branch_failure(lake: Lake, run: Run) -> dict[str, str]:
    """Keeps the failure of a side branch that was killed, and so could not put it in `step_errors` itself."""
    row = Ledger(lake.root).runs.get(run.run_id)
    if row is None or row["step"] not in STEPS or STEPS[row["step"]].branch is None:
        return {}
    if row["state"] != "failed" and not row["claim"]:
        return {}
    return {"step_errors": _with_error(row["step_errors"], row["step"], row["error"] or "Its process was killed.")}


def _with_error(step_errors: str | None, name: str, error: str) -> str:
    return json.dumps(json.loads(step_errors or "{}") | {name: error})


@contextlib.contextmanager
def _readers_last(run: Run, names: Sequence[str]) -> Iterator[list[str]]:
    """Yields the steps that write, and afterwards runs those that only read, also if the others failed."""
    readers = [pkgutil.resolve_name(STEPS[name].function) for name in names if STEPS[name].only_reads]
    try:
        yield [name for name in names if not STEPS[name].only_reads]
    except FadecastError:
        for read in readers:
            with contextlib.suppress(FadecastError, OSError):  # The night's own error is the one to show.
                read(run)
        raise
    for read in readers:
        read(run)


def run_steps(run: Run, names: Sequence[str]) -> None:
    """Runs steps without Airflow: in this process, or on YARN each Spark step as an application of its own."""
    if run.settings.spark.on_yarn and not run.submitted:
        run_apart(run, names, _start)
    else:
        _run_together(run, names)


def _start(run: Run, name: str) -> None:
    if has_work(run, name):
        attempt, submission = prepare_step(run, name)
        supervise(attempt, submission.arguments, run.say)
    else:
        _run_together(run, [name])
