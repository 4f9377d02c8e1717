"""Scores the knees found while a cell runs against those that a different method sees in its whole record."""

from collections.abc import Iterator

import numpy as np

from benchmarks.decisions_fleets import Fleet
from fadecast.jobs.decisions.knee import knee_columns
from fadecast.lstm.fade.history import CellHistory

LOOKS_PER_LIFE = 20
FEWEST_READINGS = 8
# In hindsight a knee at least doubles the rate of fade. Below the lower figure there is clearly none.
KNEE_SPEED_UP, NO_KNEE_SPEED_UP = 2.0, 1.5


def knee_scores(fleet: Fleet) -> Iterator[dict[str, float]]:
    """One row for each cell with enough readings."""
    for cell_id, life in fleet.lives.items():
        history = fleet.histories[cell_id].until(life)
        if len(history.cycle) < FEWEST_READINGS:
            continue
        corner, before, after = _two_lines(history)
        looks = life * np.arange(1, LOOKS_PER_LIFE) / LOOKS_PER_LIFE
        onsets = {age: onset for age in looks if (onset := knee_columns(history.until(age))["knee_onset"])}
        if after >= KNEE_SPEED_UP * max(before, 0):
            row = {"knees": 1.0, "knees_found": float(bool(onsets))}
            if onsets:
                row |= {"life_left_when_found": 1 - min(onsets) / life}
                row |= {"onset_error": abs(onsets[max(onsets)] - corner) / life}
            yield row
        elif after < NO_KNEE_SPEED_UP * before:
            yield {"without_knee": 1.0, "false_knees": float(bool(onsets))}
        else:
            yield {"unclear": 1.0, "unclear_flagged": float(bool(onsets))}


def _two_lines(history: CellHistory) -> tuple[float, float, float]:
    """The corner and both rates of fade of the best two joined lines (Bacon and Watts), after the first tenth."""
    settled = history.cycle >= 0.1 * history.cycle[-1]
    age, soh = history.cycle[settled].astype(np.float64), history.soh[settled]
    fits = []
    for corner in np.linspace(age[2], age[-3], 50):
        design = np.column_stack([np.ones(len(age)), np.minimum(age - corner, 0), np.maximum(age - corner, 0)])
        weights = np.linalg.lstsq(design, soh)[0]
        fits.append((np.sum((design @ weights - soh) ** 2), float(corner), -float(weights[1]), -float(weights[2])))
    return min(fits)[1:]
