"""The result of an expectation, what the settings make of it, and how it is stored in `validation_results`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.context import StepContext
from fadecast.schemas.settings.gate import GateSettings
from fadecast.schemas.tables.validation import VALIDATION_RESULTS, describe_unmet_expectation

Outcome = Literal["passed", "warned", "held_back", "failed", "accepted"]
BUILT_IN = "built-in"
MAX_NAMES_SHOWN = 3
BLOCKING_OUTCOMES = ("failed", "held_back")


@dataclass(frozen=True)
class ExpectationResult:
    """The outcome of one expectation in one audit."""

    name: str
    expectation: str
    """What should hold, as a sentence without its full stop."""
    outcome: Outcome
    detail: str | None = None
    """What was found, as a sentence."""
    action: str | None = None
    """What the user should do if it is not met."""
    observed: float | None = None
    """The figure that was judged, such as a count of failing rows."""
    cells: frozenset[str] = frozenset()
    """The cells that break it, if it holds for all the others."""
    suite: str = BUILT_IN
    """The site's file that states the expectation, unless it is built in."""
    reasons: Mapping[str, str] = field(default_factory=dict)
    """Why it holds each of the cells back, where that differs from cell to cell."""
    rule: str | None = None
    """If rows of cells break one of Great Expectations' expectations: its `Expectation.rule`."""

    def reason(self, cell_id: str) -> str:
        """Return the sentence that tells the user why this result holds the cell back."""
        broken = f'It is held back, because it breaks the {self.suite} expectation "{self.expectation}".'
        return self.reasons.get(cell_id, broken)

    def __str__(self) -> str:
        """Return the message for an expectation that is not met: what should hold, what was found, and the fix."""
        file = None if self.suite == BUILT_IN else self.suite
        return f"{describe_unmet_expectation(self.expectation, self.detail, file)} {self.action}"


def apply_settings(
    results: Sequence[ExpectationResult], gate: GateSettings, fleet_size: int, already_held: Collection[str] = ()
) -> list[ExpectationResult]:
    """Return the results with the final outcome of each broken expectation: accepted, held back or failed.

    A failure rejects the whole draft, unless it is confined to cells that are few among the `fleet_size` cells of the
    lake, not counting those `already_held`: then only those are held back. A result with a reason for each cell, in
    `reasons`, holds its cells back however many they are. A built-in warning that `gate.fail_on` names counts as a
    failure. If `gate.enforce` is off, whatever would fail or hold a cell back is accepted.
    """
    at_fault = {cell for result in results if result.outcome == "failed" for cell in result.cells}
    are_few = len(at_fault.difference(already_held)) <= max(1, gate.max_held_share * fleet_size)

    def final_outcome(result: ExpectationResult) -> Outcome:
        """Return what the gate's settings make of one result's outcome."""
        is_made_fatal = result.outcome == "warned" and result.suite == BUILT_IN and result.name in gate.fail_on
        if result.outcome not in BLOCKING_OUTCOMES and not is_made_fatal:
            return result.outcome
        if not gate.enforce:
            return "accepted"
        can_hold_back = result.reasons or (result.cells and are_few)
        return "held_back" if can_hold_back else "failed"

    return [replace(result, outcome=final_outcome(result)) for result in results]


def failure_message(results: Sequence[ExpectationResult]) -> str:
    """Return the messages of the results that stop the run, as one text. It is empty if none does."""
    return " ".join(str(result) for result in results if result.outcome == "failed")


def cells_to_hold(results: Sequence[ExpectationResult]) -> dict[str, ExpectationResult]:
    """Return each cell that is to be held back, with the first result that holds it."""
    held: dict[str, ExpectationResult] = {}
    for result in results:
        if result.outcome == "held_back":
            for cell_id in result.cells:
                held.setdefault(cell_id, result)
    return held


def record_results(context: StepContext, audited_step: str, results: Sequence[ExpectationResult]) -> None:
    """Store the results in `validation_results`, count them in the run's `counts`, and log how many are met.

    Each unmet expectation is logged too, unless one has failed, since the error then reports that failure alone.
    """
    _store_results(context, audited_step, results)
    has_failure = any(result.outcome == "failed" for result in results)
    for result in results:
        context.counts[result.outcome] = context.counts.get(result.outcome, 0) + 1
        if result.outcome != "passed" and not has_failure:  # A failure is announced alone, as the error.
            context.log(f"{result.outcome.replace('_', ' ').capitalize()}. {result}")
    passed = sum(result.outcome == "passed" for result in results)
    context.log(f"{passed} of {len(results)} expectations of {audited_step} are met.")


def _store_results(context: StepContext, audited_step: str, results: Sequence[ExpectationResult]) -> None:
    """Store the results as this run's rows of `validation_results` for the audited step.

    If the run was attempted before, that attempt's rows are replaced, with two exceptions. Those that failed or held
    cells back stay, marked as superseded. Those of expectations that were not judged again stay too.
    """
    lake = context.transaction
    checked_at = datetime.now(UTC)
    rows = [
        {
            "run_id": context.run_id,
            "run_date": context.run_date,
            "checked_at": checked_at,
            "step": context.name,
            "audited_step": audited_step,
            "superseded": False,
            "suite": result.suite,
            "name": result.name,
            "expectation": result.expectation,
            "outcome": result.outcome,
            "observed": result.observed,
            "detail": result.detail,
            "action": None if result.outcome == "passed" else result.action,
        }
        for result in results
    ]
    is_earlier_attempt = (pc.field("run_id") == context.run_id) & (pc.field("audited_step") == audited_step)
    judged_again = {result.name for result in results}
    for row in lake.read(VALIDATION_RESULTS, where=is_earlier_attempt).to_pylist():
        was_blocking = row["outcome"] in BLOCKING_OUTCOMES
        if was_blocking or row["name"] not in judged_again:
            rows.append(row | {"superseded": was_blocking})
    others = lake.read(VALIDATION_RESULTS, where=~is_earlier_attempt)
    lake.replace(VALIDATION_RESULTS, pa.concat_tables([others, VALIDATION_RESULTS.from_rows(rows)]))


def some_of(names: Collection[str]) -> str:
    """Return the first few names, quoted and so safe to print, and how many more there are."""
    shown = ", ".join(repr(name) for name in sorted(names)[:MAX_NAMES_SHOWN])
    return shown if len(names) <= MAX_NAMES_SHOWN else f"{shown} and {len(names) - MAX_NAMES_SHOWN:,} more"
