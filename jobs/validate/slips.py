"""Finds cells whose test one mistyped value would end: a changed declaration, or one reading off the cell's trend."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial

import numpy as np

from fadecast.jobs.context import StepContext
from fadecast.jobs.fade.cells import Cell
from fadecast.jobs.fade.fleet import Fleet
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.lake.nights import forecast_runs
from fadecast.jobs.validate.confirming import CONFIRM, confirmed
from fadecast.jobs.validate.results import Outcome, Result, some_of
from fadecast.jobs.workers import Workers
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.life import end_of_life_cycle
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.forecasts import CELL_STATUS, CELL_STATUS_HISTORY
from fadecast.schemas.tables.ingest import CELLS
from fadecast.schemas.tables.sources import DECLARED_FIELDS, PAST_DECLARATIONS

CELLS_AT_ONCE = 500
# To declare a cell failed or retired is to say that its test has ended, so that needs no second word.
DOUBTED_FIELDS = [name for name in DECLARED_FIELDS if name not in ("state", "failure_mode", "cycler", "extras")]
# A reading is off the trend if SOH moves by this much more than three times what its last steps lead one to expect...
LEAP_SOH, LEAP_FACTOR, STEPS_COMPARED = 0.02, 3, 3
# ...or if it claims to be this much older than the reading before, and the cell has never had such a gap.
LEAP_SHARE_OF_AGE = 0.5


def no_sudden_end(context: StepContext, stored: Snapshot, cell_ids: set[str]) -> Result:
    """Judges for `validate` whether a slip, which is one mistyped value, ends a cell's life in the new data."""
    # Whatever the run's date: a backfill also loads today's inbox.
    before, now = (Fleet.on(date.max, lake, context.settings.life) for lake in (stored, context.transaction))
    known = sorted(row["cell_id"] for row in stored.rows(CELLS) if row["cell_id"] in cell_ids and row["cycle_count"])
    slips = Workers().flat_map(partial(_sudden_ends, before, now), known, "looking for slips", CELLS_AT_ONCE)
    return _result("no_sudden_end", "No life ends by a changed declaration or one reading", dict(slips), stored)


def no_sudden_stop(context: StepContext, stored: Snapshot, statuses: Sequence[Row]) -> Result:
    """Judges for `check` whether a slip, which is one mistyped value, turns a cell's advice to `stop`."""
    stopped = [row["cell_id"] for row in statuses if row["advice"] == "stop" and row["status"] != "past_end_of_life"]
    last = {cell: row for cell, row in _last_statuses(stored, stopped).items() if row["advice"] != "stop"}
    declared: dict[str, Row] = {}
    for past in stored.reader(PAST_DECLARATIONS).read_cells(last).to_pylist():
        if _came_after(past, last[past["cell_id"]], context.run_id):
            declared.setdefault(past["cell_id"], past)
    slips = {}
    for cell in Fleet.on(context.run_date, stored, context.settings.life).load(list(last), with_curves=False):
        cell_id = cell.row["cell_id"]
        if slip := _changes(declared.get(cell_id, cell.row), cell.row) or _leap(cell.history):
            slips[cell_id] = _doubt(slip)
    expectation = "No advice turns to `stop` by a changed declaration or one reading"
    return _result("no_sudden_stop", expectation, slips, stored)


def _sudden_ends(before: Fleet, now: Fleet, cell_ids: list[str]) -> list[tuple[str, str]]:
    """Returns each cell that was alive before and that a slip has ended, with the reason for holding it back."""
    ended = {cell.row["cell_id"]: cell for cell in now.load(cell_ids, with_curves=False) if _has_reached_a_limit(cell)}
    alive = (cell for cell in before.load(list(ended), with_curves=False) if not _has_reached_a_limit(cell))
    slips = ((cell.row["cell_id"], _slip(cell, ended[cell.row["cell_id"]])) for cell in alive)
    return [(cell_id, _doubt(slip)) for cell_id, slip in slips if slip]


def _slip(before: Cell, now: Cell) -> str | None:
    """What has ended the cell's life, unless it has truly faded through its threshold."""
    history = now.history
    if not len(history.soh):
        return _changes(before.row, now.row)
    if not _has_ended(history):
        # Another of its limits has ended it.
        return _changes(before.row, now.row)
    capacity_ah = history.soh[-1] * now.row["nominal_capacity_ah"]
    is_above_old_threshold = capacity_ah > before.history.threshold * before.row["nominal_capacity_ah"]
    if is_above_old_threshold and (changes := _changes(before.row, now.row)):
        return changes
    return _leap(history) if history.soh[-2] > history.threshold else None


def _has_reached_a_limit(cell: Cell) -> bool:
    return _has_ended(cell.history) or any(_has_ended(criterion.history) for criterion in cell.criteria.values())


def _has_ended(history: CellHistory) -> bool:
    """Returns whether the cell has crossed its threshold, or has no SOH, as with far too high a nominal capacity."""
    if not len(history.soh):
        return True
    if len(history.soh) < STEPS_COMPARED or history.soh[-1] > history.threshold:
        return False
    return bool(np.median(history.soh[-STEPS_COMPARED:]) <= history.threshold) or bool(end_of_life_cycle(history))


def _changes(before: Row, now: Row) -> str | None:
    """Describes the declared values that differ between two rows of `cells`, or returns None if none does."""
    changes = [
        f"`{name}` changed from {_declared(before, name)} to {_declared(now, name)}"
        for name in DOUBTED_FIELDS
        if _declared(before, name) != _declared(now, name)
    ]
    return ", and ".join(changes) or None


def _declared(cell: Row, name: str) -> str:
    """Returns a declared value as a message shows it. A nominal capacity that was only measured is `none`."""
    is_measured = name == "nominal_capacity_ah" and cell["nominal_basis"] != "declared"
    return "none" if cell[name] is None or is_measured else repr(cell[name]).removesuffix(".0")


def _leap(history: CellHistory) -> str | None:
    """Describes the newest reading if it is far off the trend of those before it."""
    if len(history.soh) < STEPS_COMPARED:
        return None
    gaps, steps = np.diff(history.cycle), np.abs(np.diff(history.soh))
    (age_before, age), (soh_before, soh) = history.cycle[-2:], history.soh[-2:]
    unit = history.unit
    if gaps[-1] > max(LEAP_SHARE_OF_AGE * age_before, LEAP_FACTOR * gaps[:-1].max()):
        return f"one reading leaps from {unit} {age_before:,} to {age:,}"
    expected = (steps / gaps)[-1 - STEPS_COMPARED : -1].max() * gaps[-1]
    if steps[-1] > LEAP_SOH + LEAP_FACTOR * expected:
        return f"SOH leaps from {soh_before:.3f} to {soh:.3f} in one reading, at {unit} {age:,}"
    return None


def _last_statuses(lake: Snapshot, cell_ids: Sequence[str]) -> dict[str, Row]:
    """Each cell's status on the last night on which it was not held back."""
    last = {row["cell_id"]: row for row in lake.reader(CELL_STATUS).read_cells(cell_ids).to_pylist()}
    held = [cell_id for cell_id, row in last.items() if row["status"] == "held_back"]
    nights = {run["run_id"] for run in forecast_runs(lake) if not run["backfill"]}
    for row in lake.reader(CELL_STATUS_HISTORY).read_cells(held).sort_by("run_date").to_pylist():
        if row["run_id"] in nights and row["status"] != "held_back":
            last[row["cell_id"]] = row
    return last


def _came_after(past: Row, status: Row, run_id: str) -> bool:
    """Whether a declaration was replaced after that status was given. A run may be repeated with a new sheet."""
    is_of_that_run = past["run_id"] == status["run_id"] != run_id and status["status"] != "held_back"
    return past["replaced_on"] >= status["run_date"] and not is_of_that_run


def _doubt(slip: str) -> str:
    """Returns the sentence that tells the user why this slip holds a cell back."""
    return f"It is held back, because {slip}, which would end its test."


def _result(name: str, expectation: str, slips: Mapping[str, str], lake: Snapshot) -> Result:
    """Returns a result that holds back each cell whose slip nobody has confirmed."""
    reasons = dict(sorted(slips.items() - confirmed(lake)))
    outcome: Outcome = "held_back" if reasons else "passed"
    detail = f"It is untrue of {some_of(reasons)}." if reasons else None
    if len(set(reasons.values())) == 1:
        detail = f"{detail} {next(iter(reasons.values()))}"
    return Result(name, expectation, outcome, detail, CONFIRM, len(reasons), frozenset(reasons), reasons=reasons)
