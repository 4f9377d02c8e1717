"""Whether the B10 life of the population that a group's cells come from meets the target: pass, fail or not yet."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from fadecast.jobs.decisions.confidence import B10_SHARE, CONFIDENCE, EVEN_CHANCE, combined_confidence
from fadecast.jobs.decisions.life_distribution import LifeDistribution
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.maturity import Maturity
from fadecast.jobs.decisions.outlook import LOG_TARGET, Outlook, forecast_outlook
from fadecast.jobs.decisions.simulation import Simulation

Verdict = Literal["pass", "fail", "not yet"]

# A probability is shown in whole per cent, so a smaller change is not seen.
MIN_VISIBLE_CHANGE = 0.005


class Qualification:
    """The verdict on a set of cells, each of which is held to its own target life.

    Attributes:
        distribution: The distribution of life, in multiples of the target.
        cells: The cells that have a life or are censored.
        judged_cells: How many of them have a life, or are censored past the target.
        short_cells: How many have ended before the target.
        reached_cells: How many have been measured alive at the target.
        confidences: For each draw, the confidence that B10 life meets the target.
        probability: The mean of `confidences`.
        is_too_early: Whether the cells are too young for their forecasts to give a verdict.
    """

    def __init__(self, cells: Sequence[CellLife], simulation: Simulation, maturity: Maturity) -> None:
        """Work out the verdict on cells that each have a target."""
        self.distribution = LifeDistribution(cells, simulation, relative_to_target=True)
        self.cells = [*self.distribution.cells, *self.distribution.censored]
        self.judged_cells = self.distribution.cells_known_at(LOG_TARGET)
        self.short_cells = sum(cell.ended_at is not None and not cell.has_reached_target for cell in cells)
        self.reached_cells = sum(cell.has_reached_target for cell in cells)
        self.confidences = self.distribution.confidences(LOG_TARGET)
        self.probability = float(self.confidences.mean())
        self.is_too_early = not self._has_mature_evidence(maturity) and self._measured_verdict() == "not yet"
        self.verdict: Verdict = "not yet" if self.is_too_early else _verdict_for(self.probability)

    @property
    def targets(self) -> list[float]:
        """The distinct target lives of the cells, in rising order."""
        return sorted({cell.target for cell in self.cells if cell.target})

    def _has_mature_evidence(self, maturity: Maturity) -> bool:
        """Return whether enough cells have run long enough, as `Maturity` judges it, for a pass or a fail.

        That takes half of the cells with a life. For a verdict of "fail", it is also enough that over a tenth of all
        the cells have run that long and are likely to end before their target.
        """
        mature = [cell for cell in self.distribution.cells if maturity.is_mature(cell)]
        likely_short = sum(map(is_likely_short, mature))
        is_failing = _verdict_for(self.probability) == "fail" and likely_short > B10_SHARE * len(self.cells)
        return is_failing or 2 * len(mature) >= len(self.distribution.cells)

    def probability_of_final_verdict(self, verdict: Literal["pass", "fail"]) -> float:
        """Return the probability of this verdict if every cell were run to its end."""
        if verdict == "pass":
            return float(np.mean(self.confidences >= CONFIDENCE))
        return float(np.mean(self.confidences <= 1 - CONFIDENCE))

    @cached_property
    def outlook(self) -> Outlook:
        """The further age or extra cells needed for a pass or a fail. Its fields are None once there is one."""
        if self.verdict != "not yet":
            return Outlook()
        outlook = forecast_outlook(self.distribution)
        if self.is_too_early and not any(cell.is_running for cell in self.cells):
            # It takes as many new cells that run far enough as there are cells that were retired young.
            return Outlook(more_like_these=max(outlook.more_like_these or 0, len(self.distribution.cells)))
        return outlook

    @property
    def needs_forecasts(self) -> bool:
        """Whether the result depends on forecast lives.

        A pass or a fail does if the measured lives and ages alone would not give it. "Not yet" does if a forecast cell
        has yet to reach its target, or if there is a forecast cell and the result depends on the Weibull fit.
        """
        forecast_cells = [cell for cell in self.distribution.cells if cell.remaining]
        if self.verdict == "not yet":
            return any(self.needs_weibull or not cell.has_reached_target for cell in forecast_cells)
        return bool(forecast_cells) and self._measured_verdict() != self.verdict

    @cached_property
    def needs_weibull(self) -> bool:
        """Whether the result depends on the Weibull fit.

        It does if the count of failures alone gives another verdict. While the verdict is "not yet", it does if that
        count gives a visibly different probability.
        """
        by_count = float(self.distribution.confidences(LOG_TARGET, with_curve=False).mean())
        if self.verdict == "not yet":
            return abs(self.probability - by_count) > MIN_VISIBLE_CHANGE
        return _verdict_for(by_count) != self.verdict

    def _measured_verdict(self) -> Verdict:
        """Return the verdict that holds without any forecast, or "not yet" if there is none.

        It holds if the count of failures gives it both when all undecided cells reach the target and when none does.
        """
        undecided = len(self.cells) - self.reached_cells - self.short_cells
        failures = np.array([self.short_cells, self.short_cells + undecided])
        at_best, at_worst = map(_verdict_for, combined_confidence(len(self.cells), failures))
        return at_best if at_best == at_worst else "not yet"


def is_likely_short(cell: CellLife) -> bool:
    """Return whether a cell is more likely than not to end before its target life. It is true if that is unknown."""
    return (cell.target_probability or 0) < EVEN_CHANCE


def _verdict_for(probability: float) -> Verdict:
    """Return the verdict that follows from the probability that B10 life meets the target."""
    if probability >= CONFIDENCE:
        return "pass"
    if probability <= 1 - CONFIDENCE:
        return "fail"
    return "not yet"
