"""Finds cells whose test would end by a slip, so that they are held back until someone confirms it.

A slip is one value that may be mistyped: a changed declaration, or one reading far off the cell's trend.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial

import numpy as np

from fadecast.jobs.context import StepContext
from fadecast.jobs.fade.cells import Cell
from fadecast.jobs.fade.fleet import Fleet
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.lake.nights import forecast_runs
from fadecast.jobs.validate.confirmations import CONFIRM_ACTION, confirmed_reasons
from fadecast.jobs.validate.results import ExpectationResult, Outcome, some_of
from fadecast.jobs.workers import Workers
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.life import end_of_life_cycle
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.forecasts import CELL_STATUS, CELL_STATUS_HISTORY
from fadecast.schemas.tables.ingest import CELLS
from fadecast.schemas.tables.sources import DECLARED_FIELDS, PAST_DECLARATIONS

CELLS_AT_ONCE = 500
# To declare a cell failed or retired is to say that its test has ended, so that needs no confirmation.
WATCHED_FIELDS = [name for name in DECLARED_FIELDS if name not in ("state", "failure_mode", "cycler", "extras")]
# A cell is judged only once it has this many readings, and the median of so many shows whether its life has ended.
MIN_READINGS = 3
# A reading is off the trend if SOH moves by more than `LEAP_SOH` plus `LEAP_FACTOR` times the change to be expected at
# the fastest rate of its last `STEPS_COMPARED` steps.
LEAP_SOH = 0.02
LEAP_FACTOR = 3
STEPS_COMPARED = 3
# It is also off the trend if the gap in age before it is over this share of the cell's age, and over `LEAP_FACTOR`
# times every earlier gap.
LEAP_SHARE_OF_AGE = 0.5


def judge_sudden_ends(context: StepContext, stored: Snapshot, cell_ids: set[str]) -> ExpectationResult:
    """Evaluate `no_sudden_end`, which holds back each of these cells whose life ends by a likely data error.

    Such an error (a slip) is a changed value in `cells.csv`, or one new reading far off the cell's trend.
    """
    # Whatever the run's date: a backfill also loads today's inbox.
    before, now = (Fleet.on(date.max, lake, context.settings.life) for lake in (stored, context.transaction))
    known = sorted(row["cell_id"] for row in stored.rows(CELLS) if row["cell_id"] in cell_ids and row["cycle_count"])
    slips = Workers().flat_map(partial(_find_sudden_ends, before, now), known, "looking for slips", CELLS_AT_ONCE)
    expectation = "No life ends by a changed declaration or one reading"
    return _hold_unconfirmed("no_sudden_end", expectation, dict(slips), stored)


def judge_sudden_stops(context: StepContext, stored: Snapshot, statuses: Sequence[Row]) -> ExpectationResult:
    """Evaluate `no_sudden_stop`, which holds back each cell whose advice turns to `stop` by a likely data error.

    Such an error (a slip) is a changed value in `cells.csv`, or one new reading far off the cell's trend. `statuses`
    has the new advice. Cells past their end of life, and those with no earlier status, are not judged.
    """
    stopped = [row["cell_id"] for row in statuses if row["advice"] == "stop" and row["status"] != "past_end_of_life"]
    last = {cell: row for cell, row in _last_statuses(stored, stopped).items() if row["advice"] != "stop"}
    declared_then: dict[str, Row] = {}  # What `cells.csv` said at that last status, if it has changed since.
    for past in stored.reader(PAST_DECLARATIONS).read_cells(last).to_pylist():
        if _was_replaced_after(past, last[past["cell_id"]], context.run_id):
            declared_then.setdefault(past["cell_id"], past)
    slips = {}
    for cell in Fleet.on(context.run_date, stored, context.settings.life).load(list(last), with_curves=False):
        cell_id = cell.row["cell_id"]
        slip = _describe_changes(declared_then.get(cell_id, cell.row), cell.row) or _describe_leap(cell.history)
        if slip:
            slips[cell_id] = _hold_reason(slip)
    expectation = "No advice turns to `stop` by a changed declaration or one reading"
    return _hold_unconfirmed("no_sudden_stop", expectation, slips, stored)


def _find_sudden_ends(before: Fleet, now: Fleet, cell_ids: list[str]) -> list[tuple[str, str]]:
    """Return each cell that was alive before and that a likely data error has ended, with the reason to hold it."""
    ended = {cell.row["cell_id"]: cell for cell in now.load(cell_ids, with_curves=False) if _has_reached_a_limit(cell)}
    alive = (cell for cell in before.load(list(ended), with_curves=False) if not _has_reached_a_limit(cell))
    slips = ((cell.row["cell_id"], _describe_slip(cell, ended[cell.row["cell_id"]])) for cell in alive)
    return [(cell_id, _hold_reason(slip)) for cell_id, slip in slips if slip]


def _describe_slip(before: Cell, now: Cell) -> str | None:
    """Describe the changed `cells.csv` value or outlying reading that has ended a cell's life, or else return None."""
    history = now.history
    if not len(history.soh) or not _has_ended(history):
        # It has no SOH, or a limit other than capacity has ended it. Only its declaration is then examined.
        return _describe_changes(before.row, now.row)
    capacity_ah = history.soh[-1] * now.row["nominal_capacity_ah"]
    is_above_old_threshold = capacity_ah > before.history.threshold * before.row["nominal_capacity_ah"]
    if is_above_old_threshold and (changes := _describe_changes(before.row, now.row)):
        return changes
    return _describe_leap(history) if history.soh[-2] > history.threshold else None


def _has_reached_a_limit(cell: Cell) -> bool:
    """Return whether the cell has crossed its threshold of capacity or of any other end-of-life criterion.

    Capacity, or another criterion, also counts as crossed if it has no usable reading: see `_has_ended`.
    """
    return _has_ended(cell.history) or any(_has_ended(criterion.history) for criterion in cell.criteria.values())


def _has_ended(history: CellHistory) -> bool:
    """Return whether the cell has crossed its threshold, or has no SOH, as with far too high a nominal capacity.

    A crossing needs `MIN_READINGS` readings, with the last at or below the threshold. Either the median of that many
    last readings or `end_of_life_cycle` must confirm it.
    """
    if not len(history.soh):
        return True
    if len(history.soh) < MIN_READINGS or history.soh[-1] > history.threshold:
        return False
    return bool(np.median(history.soh[-MIN_READINGS:]) <= history.threshold) or bool(end_of_life_cycle(history))


def _describe_changes(before: Row, now: Row) -> str | None:
    """Describe the `WATCHED_FIELDS` of `cells.csv` that differ between two rows of `cells`, or return None."""
    changes = [
        f"`{name}` changed from {_format_declared(before, name)} to {_format_declared(now, name)}"
        for name in WATCHED_FIELDS
        if _format_declared(before, name) != _format_declared(now, name)
    ]
    return ", and ".join(changes) or None


def _format_declared(cell: Row, name: str) -> str:
    """Return a declared value as a message shows it. A nominal capacity that was only measured is `none`."""
    is_measured = name == "nominal_capacity_ah" and cell["nominal_basis"] != "declared"
    return "none" if cell[name] is None or is_measured else repr(cell[name]).removesuffix(".0")


def _describe_leap(history: CellHistory) -> str | None:
    """Describe the newest reading if its age or SOH is far off the trend before it, or else return None."""
    if len(history.soh) < MIN_READINGS:
        return None
    gaps = np.diff(history.cycle)
    steps = np.abs(np.diff(history.soh))
    age_before, age = history.cycle[-2:]
    soh_before, soh = history.soh[-2:]
    unit = history.unit
    if gaps[-1] > max(LEAP_SHARE_OF_AGE * age_before, LEAP_FACTOR * gaps[:-1].max()):
        return f"one reading leaps from {unit} {age_before:,} to {age:,}"
    earlier_rates = (steps / gaps)[:-1]
    expected = earlier_rates[-STEPS_COMPARED:].max() * gaps[-1]
    if steps[-1] > LEAP_SOH + LEAP_FACTOR * expected:
        return f"SOH leaps from {soh_before:.3f} to {soh:.3f} in one reading, at {unit} {age:,}"
    return None


def _last_statuses(lake: Snapshot, cell_ids: Sequence[str]) -> dict[str, Row]:
    """Return each cell's row of `cell_status` from the last night on which it was not held back.

    A cell that was held back on every night keeps its newest row. A cell without any row is left out.
    """
    last = {row["cell_id"]: row for row in lake.reader(CELL_STATUS).read_cells(cell_ids).to_pylist()}
    held = [cell_id for cell_id, row in last.items() if row["status"] == "held_back"]
    nights = {run["run_id"] for run in forecast_runs(lake) if not run["backfill"]}
    for row in lake.reader(CELL_STATUS_HISTORY).read_cells(held).sort_by("run_date").to_pylist():
        if row["run_id"] in nights and row["status"] != "held_back":
            last[row["cell_id"]] = row
    return last


def _was_replaced_after(past: Row, status: Row, run_id: str) -> bool:
    """Return whether a cell's declaration was replaced after the cell was given `status`.

    `past` is a row of `past_declarations`, and `status` one of `cell_status`. A run loads `cells.csv` before it
    forecasts, so a change that the status's own run made came before the status. The exceptions are a `held_back`
    status, and the present run, `run_id`: it may be a repeat, with a `cells.csv` that has changed since.
    """
    is_of_an_earlier_run = status["run_id"] != run_id and status["status"] != "held_back"
    was_known_to_status = is_of_an_earlier_run and past["run_id"] == status["run_id"]
    return past["replaced_on"] >= status["run_date"] and not was_known_to_status


def _hold_reason(slip: str) -> str:
    """Return the sentence that tells the user that a cell is held back for `slip`, a likely data error in words."""
    return f"It is held back, because {slip}, which would end its test."


def _hold_unconfirmed(name: str, expectation: str, slips: Mapping[str, str], lake: Snapshot) -> ExpectationResult:
    """Return a result that holds back each cell in `slips`, unless its reason is in the table `confirmations`.

    `slips` maps each cell with a possibly mistyped value to the sentence that says why it is held back.
    """
    reasons = dict(sorted(slips.items() - confirmed_reasons(lake)))
    outcome: Outcome = "held_back" if reasons else "passed"
    detail = f"It is untrue of {some_of(reasons)}." if reasons else None
    if len(set(reasons.values())) == 1:
        detail = f"{detail} {next(iter(reasons.values()))}"
    return ExpectationResult(
        name, expectation, outcome, detail, CONFIRM_ACTION, len(reasons), frozenset(reasons), reasons=reasons
    )
