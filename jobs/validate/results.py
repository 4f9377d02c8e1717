"""What came of each expectation, and the `validation_results` table that keeps it."""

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
MOST_NAMED = 3
STOPS = ("failed", "held_back")


@dataclass(frozen=True)
class Result:
    name: str
    expectation: str
    """What should hold, as a sentence without its full stop."""
    outcome: Outcome
    detail: str | None = None
    action: str | None = None
    observed: float | None = None
    cells: frozenset[str] = frozenset()
    """The cells that break it, if it holds for all the others."""
    suite: str = BUILT_IN
    reasons: Mapping[str, str] = field(default_factory=dict)
    """Why it holds each of the cells back, where that differs from cell to cell."""
    rule: str | None = None
    """If rows of cells break one of Great Expectations' expectations: its `Expectation.rule`."""

    def reason(self, cell_id: str) -> str:
        broken = f'It is held back, because it breaks the {self.suite} expectation "{self.expectation}".'
        return self.reasons.get(cell_id, broken)

    def __str__(self) -> str:
        file = None if self.suite == BUILT_IN else self.suite
        return f"{describe_unmet_expectation(self.expectation, self.detail, file)} {self.action}"


def apply_settings(
    results: Sequence[Result], gate: GateSettings, fleet_size: int, already_held: Collection[str] = ()
) -> list[Result]:
    """Decides which failures stop the run, which hold back only their cells, and which are accepted."""
    at_fault = {cell for result in results if result.outcome == "failed" for cell in result.cells}
    are_few = len(at_fault.difference(already_held)) <= max(1, gate.max_held_share * fleet_size)

    def outcome(result: Result) -> Outcome:
        is_made_fatal = result.outcome == "warned" and result.suite == BUILT_IN and result.name in gate.fail_on
        if result.outcome not in STOPS and not is_made_fatal:
            return result.outcome
        if not gate.enforce:
            return "accepted"
        return "held_back" if result.reasons or (result.cells and are_few) else "failed"

    return [replace(result, outcome=outcome(result)) for result in results]


def failures(results: Sequence[Result]) -> str:
    """Returns the messages of the results that stop the run, as one text. It is empty if none does."""
    return " ".join(str(result) for result in results if result.outcome == "failed")


def cells_to_hold(results: Sequence[Result]) -> dict[str, Result]:
    """Each cell to hold back, with the first expectation that it broke."""
    return {cell: result for result in reversed(results) if result.outcome == "held_back" for cell in result.cells}


def record(context: StepContext, audited_step: str, results: Sequence[Result]) -> None:
    """Stores and announces the results. What stopped an earlier try of this run stays, marked as superseded."""
    of_all = {"run_id": context.run_id, "run_date": context.run_date, "checked_at": datetime.now(UTC)}
    of_all |= {"step": context.name, "audited_step": audited_step, "superseded": False}
    rows = []
    for result in results:
        row = {name: value for name, value in vars(result).items() if name not in ("cells", "reasons", "rule")}
        rows.append(of_all | row | ({"action": None} if result.outcome == "passed" else {}))
        context.counts[result.outcome] = context.counts.get(result.outcome, 0) + 1
        if result.outcome != "passed" and not failures(results):  # A failure is announced alone, as the error.
            context.log(f"{result.outcome.replace('_', ' ').capitalize()}. {result}")
    is_earlier_try = (pc.field("run_id") == context.run_id) & (pc.field("audited_step") == audited_step)
    judged_again = {result.name for result in results}
    for row in context.transaction.read(VALIDATION_RESULTS, where=is_earlier_try).to_pylist():
        if row["outcome"] in STOPS or row["name"] not in judged_again:
            rows.append(row | {"superseded": row["outcome"] in STOPS})
    others = context.transaction.read(VALIDATION_RESULTS, where=~is_earlier_try)
    context.transaction.replace(VALIDATION_RESULTS, pa.concat_tables([others, VALIDATION_RESULTS.from_rows(rows)]))
    passed = sum(result.outcome == "passed" for result in results)
    context.log(f"{passed} of {len(results)} expectations of {audited_step} are met.")


def some_of(names: Collection[str]) -> str:
    """The first few names, safe to print, and how many more there are."""
    shown = ", ".join(repr(name) for name in sorted(names)[:MOST_NAMED])
    return shown if len(names) <= MOST_NAMED else f"{shown} and {len(names) - MOST_NAMED:,} more"
