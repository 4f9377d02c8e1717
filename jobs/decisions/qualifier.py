"""The rows of `qualification`: each group's verdict, limited by its weakest lot, with the sentences that explain it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from fadecast.jobs.decisions.confidence import MIN_LIVES_FOR_COUNT, MIN_LIVES_FOR_CURVE
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.maturity import Maturity
from fadecast.jobs.decisions.outlook import Outlook, combine_outlooks
from fadecast.jobs.decisions.qualification import Qualification, Verdict, is_likely_short
from fadecast.jobs.decisions.simulation import Simulation
from fadecast.schemas.ages import age_text
from fadecast.schemas.contract import Row
from fadecast.schemas.sentences import join_with_and

LotNames = tuple[str, ...]
"""The name of one lot, or those of several small lots that are judged together."""

# A sentence names at most this many lots.
MAX_LOTS_NAMED = 3


class QualificationRow(TypedDict):
    """The columns of `qualification` that the charts read."""

    group_by: str
    group_name: str
    life_unit: str
    target_life: float
    verdict: Verdict
    mixed_in: str | None


@dataclass(frozen=True)
class _GroupVerdict:
    """A group's verdict after the verdicts on its separate lots are taken into account."""

    verdict: Verdict
    probability: float
    outlook: Outlook
    decided_by: Qualification
    """The whole group, or the lot that limits it."""
    remark: str = ""
    """A sentence that names the lots that hold the group back, if any do."""


class Qualifier:
    """Gives the verdicts on the groups of one cohort, and works out each set of cells only once."""

    def __init__(self, simulation: Simulation, maturity: Maturity) -> None:
        """Take the cohort's simulated lives, and the rule for when a forecast can be acted on."""
        self._simulation = simulation
        self._maturity = maturity
        self._cache: dict[tuple[str, ...], Qualification] = {}

    def qualify(self, cells: Sequence[CellLife]) -> Qualification | None:
        """Return the verdict on those of the cells that have a target, or None if nothing is known of their lives."""
        cells = [cell for cell in cells if cell.target and (cell.has_life or cell.is_censored)]
        if not cells:
            return None
        cell_ids = tuple(cell.cell_id for cell in cells)
        if cell_ids not in self._cache:
            self._cache[cell_ids] = Qualification(cells, self._simulation, self._maturity)
        return self._cache[cell_ids]

    def columns(self, cells: Sequence[CellLife]) -> Row | None:
        """Return whether a group's B10 life meets its target, with the evidence, as columns of `qualification`.

        The result is None if none of its cells has a target and either a life or an age beyond that target.
        """
        whole = self.qualify(cells)
        if whole is None or not whole.judged_cells:
            return None
        result = self._limit_by_weakest_lot(whole, cells)
        mixed_in = _describe_mixed_factors(whole.cells)
        reasons = [_evidence_text(whole), result.remark, _next_step_text(result, cells[0].unit)]
        basis = [*_basis_sentences(result.decided_by), *_caveat_sentences(whole, mixed_in, len(cells))]
        return {
            "cells": whole.judged_cells,
            "short_cells": whole.short_cells,
            "target_life": min(whole.targets),
            "b10_probability": result.probability,
            "verdict": result.verdict,
            "reason": " ".join(filter(None, reasons)),
            "known_at_age": result.outlook.known_at_age,
            "known_on": result.outlook.known_on,
            "more_cells": result.outlook.more_cells,
            "rests_on": "forecast" if result.decided_by.needs_forecasts else "measured",
            "distribution": "Weibull" if result.decided_by.needs_weibull else "none",
            "mixed_in": mixed_in or None,
            "basis": " ".join(basis),
        }

    def _limit_by_weakest_lot(self, whole: Qualification, cells: Sequence[CellLife]) -> _GroupVerdict:
        """Return a group's verdict, which is no better than that on any of its lots taken alone.

        `whole` is the verdict on all the `cells` pooled. It is not enough, since good lots could hide a weak one in it.
        """
        lots = _sort_into_lots(cells)
        if len(lots) < 2 or whole.verdict == "fail":
            return _GroupVerdict(whole.verdict, whole.probability, whole.outlook, whole)
        qualified = {names: self.qualify(lot) for names, lot in lots.items()}
        judged = {names: lot for names, lot in qualified.items() if lot and lot.judged_cells}
        weakest = min([whole, *judged.values()], key=lambda lot: (lot.verdict != "fail", lot.probability))
        if failing := [names for names, lot in judged.items() if lot.verdict == "fail"]:
            remark = f"Taken alone, its cells of {_describe_lots(failing)} fail."
            return _GroupVerdict("fail", weakest.probability, Outlook(), weakest, remark)

        undecided = {names: lot.outlook for names, lot in judged.items() if lot.verdict == "not yet"}
        for names, lot_cells in lots.items():
            if names not in judged and not all(map(_was_retired_untested, lot_cells)):
                undecided[names] = _outlook_without_lives(lot_cells)
        if not undecided:
            decided_by = weakest if whole.verdict == "pass" else whole
            return _GroupVerdict(whole.verdict, weakest.probability, whole.outlook, decided_by)
        lot_names = _describe_lots(list(undecided))
        remark = f"No lot passes on another's record, and its cells of {lot_names} have no verdict."
        outlook = combine_outlooks(list(undecided.values()))
        return _GroupVerdict("not yet", weakest.probability, outlook, weakest, remark)


def _sort_into_lots(cells: Sequence[CellLife]) -> dict[LotNames, list[CellLife]]:
    """Sort the cells that have a target by lot. Lots that are too small to pass alone are taken together as one."""
    cells_by_name = defaultdict(list)
    for cell in cells:
        if cell.target:
            cells_by_name[cell.lot or "(no lot)"].append(cell)
    lots: dict[LotNames, list[CellLife]] = {}
    for name, lot in cells_by_name.items():
        if len(lot) >= MIN_LIVES_FOR_CURVE:
            lots[(name,)] = lot
    if small_lots := tuple(name for name, lot in cells_by_name.items() if len(lot) < MIN_LIVES_FOR_CURVE):
        lots[small_lots] = [cell for name in small_lots for cell in cells_by_name[name]]
    return lots


def _was_retired_untested(cell: CellLife) -> bool:
    """Return whether a cell was retired before it gave any data."""
    return cell.status == "no_data" and cell.is_retired


def _outlook_without_lives(lot: Sequence[CellLife]) -> Outlook:
    """Return what it would take to get a verdict on a lot in which no cell has a life or has reached its target.

    That is to run its cells to the highest of their targets, or to start new cells if all of them are retired.
    """
    if all(cell.is_retired for cell in lot):
        return Outlook(more_if_none_short=MIN_LIVES_FOR_COUNT)
    return Outlook(known_at_age=max(cell.target or 0 for cell in lot))


def _describe_mixed_factors(cells: Sequence[CellLife]) -> str:
    """Return the factors in which these cells differ, in words such as "temperature and lot", or an empty string."""
    mixed = []
    for name, words in cells[0].factors.words.items():
        if len({cell.factor_levels[name] for cell in cells}) > 1:
            mixed.append(words)
    return join_with_and(mixed)


def _describe_lots(lots: Sequence[LotNames]) -> str:
    """Return the names of lots in words such as "lot A" or "lots A, B, C and 2 more"."""
    names = sorted(name for lot in lots for name in lot)
    shown = names[:MAX_LOTS_NAMED]
    if unnamed := len(names) - len(shown):
        shown.append(f"{unnamed:,} more")
    noun = "lot" if len(names) == 1 else "lots"
    return f"{noun} {join_with_and(shown)}"


def _evidence_text(whole: Qualification) -> str:
    """Return the sentences that count the cells that reached the target, fell short or are forecast to."""
    targets = whole.targets
    goal = "their target" if len(targets) > 1 else age_text(targets[0], whole.cells[0].unit)
    text = (
        f"So far {whole.reached_cells:,} of {len(whole.cells):,} reached {goal}, "
        f"and {whole.short_cells:,} ended short of it."
    )
    if dead := sum(cell.is_dead_on_arrival for cell in whole.cells):
        text += f" Of those, {dead:,} failed before a first reading or began below the threshold."
    if forecast_short := sum(is_likely_short(cell) for cell in whole.cells if cell.remaining):
        text += f" A further {forecast_short:,} {'is' if forecast_short == 1 else 'are'} forecast to fall short."
    if whole.is_too_early:
        text += " Most of the cells are too young for their forecasts to give a verdict."
    return text


def _next_step_text(result: _GroupVerdict, unit: str) -> str:
    """Return the sentence on how much more testing a verdict of "not yet" needs, or else an empty string."""
    if result.verdict != "not yet":
        return ""
    if age := result.outlook.known_at_age:
        return f"The running cells should settle it by {age_text(age, unit)}."
    like_these = result.outlook.more_like_these
    if_none_short = result.outlook.more_if_none_short
    if like_these is None:
        return f"It takes {_more_cells_text(if_none_short or 0)} to pass it, of which none falls short."
    sentence = f"It takes about {_more_cells_text(like_these)} to settle it, if they fare as these did"
    if if_none_short and if_none_short < like_these:
        sentence += f", or {if_none_short:,} to pass it if none falls short"
    return f"{sentence}."


def _more_cells_text(count: int) -> str:
    """Return words such as "1 more cell" or "12 more cells"."""
    return f"{count:,} more {'cell' if count == 1 else 'cells'}"


def _basis_sentences(qualification: Qualification) -> list[str]:
    """Return two sentences: whether a verdict rests on forecasts, and whether it assumes a Weibull distribution."""
    if qualification.needs_forecasts:
        lives = f"It rests on forecasts: {qualification.distribution.describe_lives()}."
    else:
        lives = "It rests on measurements alone."
    if qualification.needs_weibull:
        return [lives, "It takes lives to follow a Weibull distribution."]
    return [lives, "It counts the cells that fall short, and assumes no distribution."]


def _caveat_sentences(whole: Qualification, mixed_in: str, cells_in_group: int) -> list[str]:
    """Return caveats on a group's qualification verdict, as sentences for the column `basis`.

    They say if it is from a single cell, if the cells differ in test conditions, labels or targets, and if any are left
    out. `mixed_in` names the factors that differ.
    """
    sentences = []
    if len(whole.cells) == 1:
        sentences.append("It is from a single cell.")
    if mixed_in:
        sentences.append(f"The cells differ in {mixed_in}, so it holds only for this mix.")
    targets = whole.targets
    if len(targets) > 1:
        lowest = age_text(targets[0], whole.cells[0].unit)
        highest = age_text(targets[-1], whole.cells[0].unit)
        sentences.append(f"Each cell is held to its own target, from {lowest} to {highest}.")
    if left_out := cells_in_group - len(whole.cells):
        sentences.append(f"It leaves out {left_out:,} of {cells_in_group:,} cells, with no target or no usable record.")
    return sentences
