"""The rule by which a backtest chooses between models. Both the fade model and the state model use it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fadecast.schemas.arrays import Reals

# With fewer cells, or other independent cases, a backtest cannot tell models apart.
MIN_CASES_TO_COMPARE = 5
# The level of the one-sided paired t-test that a model must pass to beat another.
CONFIDENCE = 0.9
# What `accuracy.method` calls the model that was current when a new one was tested.
CURRENT_METHOD = "reigning"


class Promotion(NamedTuple):
    """The outcome of a backtest: the best new model, and whether it replaces the current one."""

    model: Any
    """The best of tonight's models, calibrated."""
    is_promoted: bool
    reason: str
    """A sentence for the user on why it is promoted or not."""
    scores: Sequence[Mapping[str, Any]]
    """Rows of the `accuracy` table."""


def choose_model(errors: Mapping[str, Reals], margin: float) -> str:
    """Return the name of the first model that no other clearly beats.

    Args:
        errors: Each model's error on each case, in order of preference. All have the same cases, in the same order. A
            model with an error that is not finite is left out, unless all have one.
        margin: The share by which a model's mean error must exceed a rival's for it to be beaten.
    """
    finite = {name: values for name, values in errors.items() if np.isfinite(values).all()}
    candidates = finite or errors
    return next(
        name
        for name, model_errors in candidates.items()
        if not any(clearly_beats(rival_errors, model_errors, margin) for rival_errors in candidates.values())
    )


def clearly_beats(rival_errors: Reals, model_errors: Reals, margin: float) -> bool:
    """Return whether the rival is clearly better than the model, given the errors of each on the same cases.

    The model's mean error must exceed the rival's by more than the share `margin`, and a paired t-test must find the
    gap significant. With fewer than `MIN_CASES_TO_COMPARE` cases, the answer is always no.
    """
    from scipy.special import stdtrit  # Slow to import, and forecasting does not need it.

    cases = len(model_errors)
    if cases < MIN_CASES_TO_COMPARE:
        return False
    critical_t = stdtrit(cases - 1, CONFIDENCE)
    significant_gap = critical_t * np.std(model_errors - rival_errors, ddof=1) / np.sqrt(cases)
    gap = model_errors.mean() - rival_errors.mean()
    return bool(gap > max(margin * rival_errors.mean(), significant_gap))
