"""Runs steps under a claim on the lake, and keeps each one's outcome in `runs`."""

import contextlib
import json
import pkgutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from infra.storage import Location
from jobs.catalog import STEPS
from jobs.context import RecordedError, StepContext
from jobs.lake import Lake, Writer
from jobs.runner.sizing import SPARK_STEPS, planned_here
from schemas.errors import FadecastError
from schemas.settings import Settings

# The sections on which a run's steps must agree. The others may be corrected before a retry.
FROZEN_SECTIONS = ("life", "model")


@dataclass(frozen=True)
class Run:
    run_id: str
    run_date: date
    inbox: Location
    settings: Settings
    say: Callable[[str], None]
    submitted: bool = False
    """Whether spark-submit started this process, in which case the step has been planned already."""


def run_steps(run: Run, names: Sequence[str]) -> None:
    """Each step's changes appear together when it ends; those of a failed step never do."""
    opening = {"step": names[0], "state": STEPS[names[0]].state_during, "error": None}
    with _claimed(Lake.of(run.settings), run.run_id, run.run_date, **opening) as writer:
        for name in names:
            _run_step(run, name, writer)


@contextlib.contextmanager
def changing_by_hand(settings: Settings, action: str) -> Iterator[Writer]:
    """A writer for a command such as `forget`, recorded as a run of its own."""
    now = datetime.now(UTC)
    with _claimed(Lake.of(settings), f"{action}-{now:%Y%m%dT%H%M%S.%f}", now.date(), step=action) as writer:
        yield writer
        writer.run["state"] = "finished"


@contextlib.contextmanager
def _claimed(lake: Lake, run_id: str, run_date: date, **changes: Any) -> Iterator[Writer]:
    writer = lake.claim(run_id, run_date, **changes)
    try:
        yield writer
        writer.save(release=True)
    except BaseException as error:
        if not isinstance(error, RecordedError):
            writer.roll_back()
        writer.run.update(state="failed", error=_one_line(error))
        # The cause may be a full disk or a lost claim, and then that is the error to show.
        with contextlib.suppress(FadecastError, OSError):
            writer.save(release=True)
        raise


def _run_step(run: Run, name: str, writer: Writer) -> None:
    during, after = STEPS[name].state_during, STEPS[name].state_after
    step = StepContext(
        name, _frozen_settings(run, name, writer), run.inbox, writer, lambda text: run.say(f"{name}: {text}")
    )
    if (writer.run["step"], writer.run["state"]) != (name, during):
        writer.run.update(step=name, state=during)
        writer.save()
    row_before, started = dict(writer.run), time.monotonic()
    try:
        with planned_here(step) if name in SPARK_STEPS and not run.submitted else contextlib.nullcontext():
            pkgutil.resolve_name(STEPS[name].function)(step)
    except BaseException:
        writer.run.update(row_before)
        raise
    finally:
        _note(writer, "step_seconds", name, round(time.monotonic() - started, 2))
        if step.application_id:
            _note(writer, "application_ids", name, step.application_id)
    writer.run["state"] = after


def _frozen_settings(run: Run, name: str, writer: Writer) -> Settings:
    present = run.settings.model_dump(mode="json", exclude={"home": True, "spark": {"conf"}})
    if STEPS[name].opens_run or writer.run["settings"] is None:
        writer.run.update(settings=json.dumps(present), master=run.settings.spark.master)
    recorded = json.loads(writer.run["settings"])
    changed = [section for section in FROZEN_SECTIONS if recorded[section] != present[section]]
    for section in changed:
        run.say(f"{name}: [{section}] has changed since this run began; the change applies from the next run.")
    frozen = {key: type(getattr(run.settings, key)).model_validate(recorded[key]) for key in changed}
    return run.settings.model_copy(update=frozen)


def _note(writer: Writer, column: str, name: str, value: object) -> None:
    writer.run[column] = json.dumps(json.loads(writer.run[column] or "{}") | {name: value})


def _one_line(error: BaseException) -> str:
    if isinstance(error, FadecastError):
        return str(error)
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
