"""Decides whether the prior, the tuned model or the reigning one is published, and says why."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fadecast.lstm.fade.backtest import REIGNING, Backtest, CellScores, known_mean
from fadecast.lstm.fade.history import Reals
from fadecast.lstm.fade.model import PRIOR_METHOD, Model
from fadecast.lstm.fade.scores import Score, scores
from fadecast.lstm.training.promotion import FEWEST_TO_TELL, choose


@dataclass(frozen=True)
class Promotion:
    model: Model
    """The better of tonight's models, calibrated."""
    is_promoted: bool
    reason: str
    scores: list[Score]


def promote(backtest: Backtest, cells: Sequence[CellScores]) -> Promotion:
    """Goes by the error in SOH, which no threshold enters."""
    table = list(scores(cells, backtest.horizons))
    errors = _soh_errors(cells, [*backtest.contenders, *[REIGNING] * bool(backtest.reigning)])
    count = len(errors[PRIOR_METHOD])
    if count < FEWEST_TO_TELL:
        reason = f"The prior is used as it is: tuning needs {FEWEST_TO_TELL} cells with a past, and there are {count}."
        return Promotion(backtest.contenders[PRIOR_METHOD], True, reason, table)
    settings = backtest.design.settings
    ranked = sorted(backtest.contenders, key=lambda method: errors[method].mean())
    if settings.further_targets or settings.screening_cycle:
        # Only the tuned model does what these settings ask for, so it has to be clearly worse to lose.
        ranked.sort(key=lambda method: method == PRIOR_METHOD)
    best = choose({method: errors[method] for method in ranked}, settings.promotion_margin)
    rivals = {method: errors[method] for method in (best, REIGNING) if method in errors}
    is_promoted = choose(rivals, settings.promotion_margin) == best
    outcome = f"{_name(best).capitalize()} is published" if is_promoted else "The reigning model stays"
    figures = ", ".join(f"{_name(method)} by {error.mean():.2f}" for method, error in errors.items())
    reason = f"{outcome}. On {count:,} held-out cells, SOH is missed in points: {figures}."
    if best != PRIOR_METHOD and REIGNING in errors and is_promoted and errors[REIGNING].mean() < errors[best].mean():
        reason += " The reigning model's lead is too small to keep it."
    return Promotion(backtest.contenders[best], is_promoted, reason, table)


def _soh_errors(cells: Sequence[CellScores], methods: Sequence[str]) -> dict[str, Reals]:
    """Of each cell that has an outcome on record."""
    errors = {m: np.array([known_mean(cell.misses[m].error[:-1]) for cell in cells]) for m in methods}
    return {method: error[np.isfinite(errors[PRIOR_METHOD])] for method, error in errors.items()}


def _name(method: str) -> str:
    return {PRIOR_METHOD: "the prior", REIGNING: "the reigning model"}.get(method, f"the tuned {method}")
