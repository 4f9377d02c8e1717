"""Runs steps in order, under a claim on the lake, and keeps each one's outcome in `runs`."""

import contextlib
import json
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime
from typing import Any

from fadecast.jobs.catalog import STEPS
from fadecast.jobs.context import RecordedError
from fadecast.jobs.lake import Lake, Snapshot, Writer
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.lake.nights import is_backfill, published_days
from fadecast.jobs.runner.step import Run, one_line, run_step
from fadecast.jobs.runner.task_errors import fail_if_a_task_has
from fadecast.schemas.errors import BusyError, FadecastError
from fadecast.schemas.settings import Settings

__all__ = ["Run", "changing_by_hand", "reason_to_skip", "run_apart", "run_steps"]


def run_steps(run: Run, names: Sequence[str]) -> None:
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


def reason_to_skip(run: Run, name: str, lake: Snapshot | None = None) -> str | None:
    """Why the step has nothing to do, where that is known without starting Spark."""
    step = STEPS[name]
    if not step.backfills and step.skip_if is None:
        return None
    lake = lake or Lake.of(run.settings).snapshot()
    if step.backfills and is_backfill(lake, run.run_date) and run.run_date in published_days(lake):
        return f"{run.run_date} has been published, and a backfill replaces no night that is not voided first"
    reason: str | None = step.skip_if and pkgutil.resolve_name(step.skip_if)(run.settings, lake)
    return reason


@contextlib.contextmanager
def changing_by_hand(settings: Settings, action: str, ledger: Ledger | None = None) -> Iterator[Writer]:
    """Yields a writer for a command such as `forget`, which is recorded as a run of its own."""
    now = datetime.now(UTC)
    run_id = f"{action}-{now:%Y%m%dT%H%M%S.%f}"
    with _claimed(Lake.of(settings), run_id, now.date(), ledger, step=action) as writer:
        yield writer
        writer.run["state"] = "finished"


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


def _run_here(run: Run, name: str, writer: Writer) -> None:
    try:
        run_step(run, name, writer)
    except Exception as error:
        if STEPS[name].branch:  # Later steps use the same writer.
            writer.roll_back()
            writer.run["step_errors"] = _with_error(writer.run["step_errors"], name, one_line(error))
            writer.save()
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


@contextlib.contextmanager
def _claimed(lake: Lake, run_id: str, run_date: date, ledger: Ledger | None, **changes: Any) -> Iterator[Writer]:
    writer = lake.claim(run_id, run_date, ledger, **changes)
    try:
        yield writer
        fail_if_a_task_has(writer.run)
        writer.save(release=True)
    except BaseException as error:
        if not isinstance(error, RecordedError):
            writer.roll_back()
        writer.run.update(state="failed", error=one_line(error))
        # The cause may be a full disk or a lost claim, and then that is the error to show.
        with contextlib.suppress(FadecastError, OSError):
            writer.save(release=True)
        raise
