"""The one rule by which a backtest decides between models."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# With fewer cells, or other independent cases, a backtest cannot tell models apart.
MIN_CASES_TO_COMPARE = 5
CONFIDENCE = 0.9
# What `accuracy.method` calls the model that was current when a new one was tested.
CURRENT_METHOD = "reigning"

Errors = NDArray[np.float64]


class Promotion(NamedTuple):
    """The outcome of a backtest."""

    model: Any
    """The best of tonight's models, calibrated."""
    is_promoted: bool
    reason: str
    scores: Sequence[Mapping[str, Any]]
    """Rows of `accuracy`."""


def choose_model(errors: Mapping[str, Errors], margin: float) -> str:
    """The first model that no other clearly beats. Each has one error per case, in the same order."""
    sound = {name: own for name, own in errors.items() if np.isfinite(own).all()} or dict(errors)
    return next(name for name, own in sound.items() if not any(clearly_beats(r, own, margin) for r in sound.values()))


def clearly_beats(rival: Errors, own: Errors, margin: float) -> bool:
    """Whether `own` errs more than `rival` by over the share `margin`, and by more than chance in a paired test."""
    from scipy.special import stdtrit  # Slow to import, and forecasting has no need of it.

    if len(own) < MIN_CASES_TO_COMPARE:
        return False
    chance = stdtrit(len(own) - 1, CONFIDENCE) * np.std(own - rival, ddof=1) / np.sqrt(len(own))
    return bool(own.mean() - rival.mean() > max(margin * rival.mean(), chance))
