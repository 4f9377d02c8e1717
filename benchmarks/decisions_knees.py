"""Scores the knees found while a cell runs against those that a different method sees in its whole record."""

from collections.abc import Iterator

import numpy as np

from benchmarks.decisions_fleets import PublicFleet
from fadecast.jobs.decisions.knee import knee_columns
from fadecast.lstm.fade.history import CellHistory

REVIEWS_PER_LIFE = 20
MIN_READINGS = 8
# In hindsight a knee at least doubles the rate of fade. Below the lower figure there is clearly none.
KNEE_SPEED_UP = 2.0
NO_KNEE_SPEED_UP = 1.5
# The fit in hindsight leaves out this first share of a record, and tries this many corners.
BREAK_IN_SHARE = 0.1
CORNERS_TRIED = 50


def knee_scores(fleet: PublicFleet) -> Iterator[dict[str, float]]:
    """Yield for each cell with enough readings whether it has a knee in hindsight, and whether one was found."""
    for cell_id, life in fleet.lives.items():
        history = fleet.histories[cell_id].until(life)
        if len(history.cycle) < MIN_READINGS:
            continue
        corner, rate_before, rate_after = _fit_two_lines(history)
        review_ages = life * np.arange(1, REVIEWS_PER_LIFE) / REVIEWS_PER_LIFE
        onsets = {age: onset for age in review_ages if (onset := knee_columns(history.until(age))["knee_onset"])}
        if rate_after >= KNEE_SPEED_UP * max(rate_before, 0):
            row = {"knees": 1.0, "knees_found": float(bool(onsets))}
            if onsets:
                row |= {"life_left_when_found": 1 - min(onsets) / life}
                row |= {"onset_error": abs(onsets[max(onsets)] - corner) / life}
            yield row
        elif rate_after < NO_KNEE_SPEED_UP * rate_before:
            yield {"without_knee": 1.0, "false_knees": float(bool(onsets))}
        else:
            yield {"unclear": 1.0, "unclear_flagged": float(bool(onsets))}


def _fit_two_lines(history: CellHistory) -> tuple[float, float, float]:
    """Fit two joined lines (Bacon and Watts), and return the corner's age and the rates of fade before and after."""
    after_break_in = history.cycle >= BREAK_IN_SHARE * history.cycle[-1]
    age = history.cycle[after_break_in].astype(np.float64)
    soh = history.soh[after_break_in]
    fits = []
    for corner in np.linspace(age[2], age[-3], CORNERS_TRIED):
        design = np.column_stack([np.ones(len(age)), np.minimum(age - corner, 0), np.maximum(age - corner, 0)])
        weights = np.linalg.lstsq(design, soh)[0]
        squared_error = np.sum((design @ weights - soh) ** 2)
        _, slope_before, slope_after = weights.tolist()
        fits.append((squared_error, float(corner), -slope_before, -slope_after))
    _, best_corner, rate_before, rate_after = min(fits)
    return best_corner, rate_before, rate_after
