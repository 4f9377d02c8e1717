"""The rows of `qualification`: whether the B10 life of cells like a group's meets the target."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from fadecast.jobs.decisions.confidence import (
    B10_SHARE,
    CONFIDENCE,
    EVEN_CHANCE,
    FEWEST_FOR_COUNT,
    FEWEST_FOR_CURVE,
    confidence,
)
from fadecast.jobs.decisions.life_distribution import Account
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.maturity import Maturity
from fadecast.jobs.decisions.outlook import Outlook, outlook, together
from fadecast.jobs.decisions.simulation import Simulation
from fadecast.schemas.ages import age_text
from fadecast.schemas.contract import Row
from fadecast.schemas.sentences import join_with_and

Verdict = Literal["pass", "fail", "not yet"]
LotNames = tuple[str, ...]
"""The name of one lot, or those of several small lots that are judged together."""

# A sentence names at most this many lots.
MOST_LOTS_NAMED = 3
# A chance is shown in whole per cent, so a smaller change is not seen.
NOTICEABLE_CHANCE = 0.005


class Qualification:
    """The verdict on a set of cells, each of which is held to its own target."""

    def __init__(self, cells: Sequence[CellLife], simulation: Simulation, maturity: Maturity) -> None:
        self.account = account = Account(cells, simulation, in_targets=True)
        self.cells = [*account.cells, *account.censored]
        self.judged_cells = account.cells_known_at(0)
        self.short_cells = sum(cell.ended_at is not None and not cell.has_reached_target for cell in cells)
        self.reached_cells = sum(cell.has_reached_target for cell in cells)
        self.confidences = account.confidences(0)
        """One for each draw of the simulation."""
        self.chance = float(self.confidences.mean())
        self.is_too_early = not self._has_mature_evidence(maturity) and self._measured_verdict() == "not yet"
        """Whether the cells are too young for their forecasts to give a verdict."""
        self.verdict: Verdict = "not yet" if self.is_too_early else _verdict_at(self.chance)

    def _has_mature_evidence(self, maturity: Maturity) -> bool:
        """Return whether half of the cells are mature, or for a failing lot, over a tenth are mature and short."""
        mature = [cell for cell in self.account.cells if maturity.is_mature(cell)]
        likely_short = sum((cell.target_probability or 0) < EVEN_CHANCE for cell in mature)
        is_failing = _verdict_at(self.chance) == "fail" and likely_short > B10_SHARE * len(self.cells)
        return is_failing or 2 * len(mature) >= len(self.account.cells)

    def share_of_endings(self, verdict: Literal["pass", "fail"]) -> float:
        """Return the probability of this verdict if every cell were run to its end."""
        has_verdict = self.confidences >= CONFIDENCE if verdict == "pass" else self.confidences <= 1 - CONFIDENCE
        return float(has_verdict.mean())

    @cached_property
    def outlook(self) -> Outlook:
        """The age or the further cells that would settle the verdict. It is empty once there is a verdict."""
        if self.verdict != "not yet":
            return Outlook()
        if self.is_too_early and not any(cell.is_running for cell in self.cells):
            # New cells must run far enough to outweigh those that were given up young.
            return Outlook(more_like_these=max(outlook(self.account).more_like_these or 0, len(self.account.cells)))
        return outlook(self.account)

    @property
    def needs_forecasts(self) -> bool:
        """Whether the verdict would not stand on the measured lives and ages alone."""
        forecast = [cell for cell in self.account.cells if cell.remaining]
        if self.verdict == "not yet":
            return any(self.needs_weibull or not cell.has_reached_target for cell in forecast)
        return bool(forecast) and self._measured_verdict() != self.verdict

    @cached_property
    def needs_weibull(self) -> bool:
        """Whether the count of short cells alone would give another verdict, or for "not yet" another chance."""
        by_count = float(self.account.confidences(0, with_curve=False).mean())
        if self.verdict == "not yet":
            return abs(self.chance - by_count) > NOTICEABLE_CHANCE
        return _verdict_at(by_count) != self.verdict

    def _measured_verdict(self) -> Verdict:
        """Return the verdict that a count gives, whichever way the cells that are still short of the target go."""
        unknown = len(self.cells) - self.reached_cells - self.short_cells
        at_best, at_worst = confidence(len(self.cells), np.array([0, unknown]) + self.short_cells)
        return _verdict_at(at_best) if _verdict_at(at_best) == _verdict_at(at_worst) else "not yet"


@dataclass(frozen=True)
class _Outcome:
    """A group's verdict once each of its lots has had its say."""

    verdict: Verdict
    chance: float
    outlook: Outlook
    decided_by: Qualification
    remark: str = ""


class Judge:
    """Qualifies the groups of one simulation, each set of cells only once."""

    def __init__(self, simulation: Simulation, maturity: Maturity) -> None:
        self._simulation, self._maturity = simulation, maturity
        self._known: dict[tuple[str, ...], Qualification] = {}

    def qualify(self, cells: Sequence[CellLife]) -> Qualification | None:
        """Return the verdict on those of the cells that have a target, or None if nothing is known of their lives."""
        cells = [cell for cell in cells if cell.target and (cell.has_life or cell.is_censored)]
        if not cells:
            return None
        key = tuple(cell.cell_id for cell in cells)
        if key not in self._known:
            self._known[key] = Qualification(cells, self._simulation, self._maturity)
        return self._known[key]

    def columns(self, cells: Sequence[CellLife]) -> Row | None:
        """Return a group's row of `qualification` without its key, or None if it has none."""
        whole = self.qualify(cells)
        if whole is None or not whole.judged_cells:
            return None
        outcome = self._with_its_lots(whole, cells)
        factors = cells[0].known_factors.words
        mixed_in = join_with_and(
            [words for name, words in factors.items() if len({c.factors[name] for c in whole.cells}) > 1]
        )
        reasons = [_evidence(whole), outcome.remark, _next_step(outcome, cells[0].unit)]
        return {
            "cells": whole.judged_cells,
            "short_cells": whole.short_cells,
            "target_life": min(_targets(whole)),
            "b10_probability": outcome.chance,
            "verdict": outcome.verdict,
            "reason": " ".join(filter(None, reasons)),
            "known_at_age": outcome.outlook.known_at_age,
            "known_on": outcome.outlook.known_on,
            "more_cells": outcome.outlook.more_cells,
            "rests_on": "forecast" if outcome.decided_by.needs_forecasts else "measured",
            "distribution": "Weibull" if outcome.decided_by.needs_weibull else "none",
            "mixed_in": mixed_in or None,
            "basis": " ".join([*_basis(outcome.decided_by), *_caveats(whole, mixed_in, len(cells))]),
        }

    def _with_its_lots(self, whole: Qualification, cells: Sequence[CellLife]) -> _Outcome:
        """Hold a group of several lots to its weakest, so that no lot passes on another's record."""
        lots = _lots_of(cells)
        if len(lots) < 2 or whole.verdict == "fail":
            return _Outcome(whole.verdict, whole.chance, whole.outlook, whole)
        qualified = {names: self.qualify(lot) for names, lot in lots.items()}
        judged = {names: lot for names, lot in qualified.items() if lot and lot.judged_cells}
        weakest = min([whole, *judged.values()], key=lambda each: (each.verdict != "fail", each.chance))
        if failing := [names for names, lot in judged.items() if lot.verdict == "fail"]:
            remark = f"Taken alone, its cells of {_lots_in_words(failing)} fail."
            return _Outcome("fail", weakest.chance, Outlook(), weakest, remark)
        waiting = {names: lot.outlook for names, lot in judged.items() if lot.verdict == "not yet"}
        for names, lot in lots.items():
            if names not in judged and not all(map(_was_withdrawn_untested, lot)):
                waiting[names] = _outlook_with_no_life(lot)
        if not waiting:
            return _Outcome(whole.verdict, weakest.chance, whole.outlook, weakest if whole.verdict == "pass" else whole)
        remark = f"No lot passes on another's record, and its cells of {_lots_in_words(list(waiting))} have no verdict."
        return _Outcome("not yet", weakest.chance, together(list(waiting.values())), weakest, remark)


def _lots_of(cells: Sequence[CellLife]) -> dict[LotNames, list[CellLife]]:
    """Sort the cells that have a target by lot. Lots that are too small to pass alone are taken together as one."""
    by_name = defaultdict(list)
    for cell in cells:
        if cell.target:
            by_name[cell.declared.get("lot") or "(no lot)"].append(cell)
    lots: dict[LotNames, list[CellLife]] = {}
    for name, lot in by_name.items():
        if len(lot) >= FEWEST_FOR_CURVE:
            lots[name,] = lot
    if small := tuple(name for name, lot in by_name.items() if len(lot) < FEWEST_FOR_CURVE):
        lots[small] = [cell for name in small for cell in by_name[name]]
    return lots


def _was_withdrawn_untested(cell: CellLife) -> bool:
    return cell.status == "no_data" and cell.declared.get("state") == "retired"


def _outlook_with_no_life(lot: Sequence[CellLife]) -> Outlook:
    """Return what would settle a lot in which no cell has a life or has reached its target."""
    if all(cell.declared.get("state") == "retired" for cell in lot):
        return Outlook(more_if_none_short=FEWEST_FOR_COUNT)
    return Outlook(known_at_age=max(cell.target or 0 for cell in lot))


def _verdict_at(chance: float) -> Verdict:
    if chance >= CONFIDENCE:
        return "pass"
    return "fail" if chance <= 1 - CONFIDENCE else "not yet"


def _targets(qualification: Qualification) -> list[float]:
    return sorted({cell.target for cell in qualification.cells if cell.target})


def _lots_in_words(lots: Sequence[LotNames]) -> str:
    names = [name for lot in lots for name in lot]
    named, others = sorted(names)[:MOST_LOTS_NAMED], len(names) - MOST_LOTS_NAMED
    return ("lot " if len(names) == 1 else "lots ") + join_with_and(
        named + ([f"{others:,} more"] if others > 0 else [])
    )


def _evidence(whole: Qualification) -> str:
    """Return the sentences that count the cells that reached the target, fell short or are forecast to."""
    target, *others = _targets(whole)
    goal = "their target" if others else age_text(target, whole.cells[0].unit)
    sentence = (
        f"So far {whole.reached_cells:,} of {len(whole.cells):,} reached {goal}, "
        f"and {whole.short_cells:,} ended short of it."
    )
    if dead := sum(cell.is_dead_on_arrival for cell in whole.cells):
        sentence += f" Of those, {dead:,} failed before a first reading or began below the threshold."
    forecast = [cell for cell in whole.cells if cell.remaining]
    if forecast_short := sum((cell.target_probability or 0) < EVEN_CHANCE for cell in forecast):
        sentence += f" A further {forecast_short:,} {'is' if forecast_short == 1 else 'are'} forecast to fall short."
    if whole.is_too_early:
        sentence += " Most of the cells are too young for their forecasts to give a verdict."
    return sentence


def _next_step(outcome: _Outcome, unit: str) -> str:
    """Return the sentence that says what would settle a verdict of "not yet", or else an empty string."""
    if outcome.verdict != "not yet":
        return ""
    if age := outcome.outlook.known_at_age:
        return f"The running cells should settle it by {age_text(age, unit)}."
    like_these, if_none_short = outcome.outlook.more_like_these, outcome.outlook.more_if_none_short
    if like_these is None:
        return f"It takes {_more_cells(if_none_short or 0)} to pass it, of which none falls short."
    sentence = f"It takes about {_more_cells(like_these)} to settle it, if they fare as these did"
    if if_none_short and if_none_short < like_these:
        sentence += f", or {if_none_short:,} to pass it if none falls short"
    return f"{sentence}."


def _more_cells(count: int) -> str:
    return f"{count:,} more {'cell' if count == 1 else 'cells'}"


def _basis(qualification: Qualification) -> list[str]:
    """Return the sentences on which lives and which distribution a verdict rests."""
    if qualification.needs_forecasts:
        lives = f"It rests on forecasts: {qualification.account.kinds_of_life()}."
    else:
        lives = "It rests on measurements alone."
    if qualification.needs_weibull:
        return [lives, "It takes lives to follow a Weibull distribution."]
    return [lives, "It counts the cells that fall short, and assumes no distribution."]


def _caveats(whole: Qualification, mixed_in: str, cells_in_group: int) -> list[str]:
    """Return a sentence for each limit of a verdict: one cell, mixed factors or targets, and cells left out."""
    sentences = []
    if len(whole.cells) == 1:
        sentences.append("It is from a single cell.")
    if mixed_in:
        sentences.append(f"The cells differ in {mixed_in}, so it holds only for this mix.")
    lowest, *others = _targets(whole)
    if others:
        low, high = (age_text(target, whole.cells[0].unit) for target in (lowest, others[-1]))
        sentences.append(f"Each cell is held to its own target, from {low} to {high}.")
    if left_out := cells_in_group - len(whole.cells):
        sentences.append(f"It leaves out {left_out:,} of {cells_in_group:,} cells, with no target or no usable record.")
    return sentences
