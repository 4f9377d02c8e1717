"""The rows of `group_comparisons`: the probability that one group outlasts another, and by how much."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from fadecast.jobs.decisions.groups import Group, percentile_columns
from fadecast.jobs.decisions.lives import Row

# Up to this many groups, every pair is compared. Past it, each group meets the best one and its nearest rivals.
MOST_GROUPS_FOR_ALL_PAIRS, NEAREST_RIVALS = 50, 3
# The standard deviation of log life among replicates. It counts as one more cell, so that a group of one has scatter.
USUAL_SCATTER = 0.1
# The variance of a median over that of a mean.
MEDIAN_VARIANCE = math.pi / 2


def comparison_rows(groups: Sequence[Group]) -> Iterator[Row]:
    medians = {group.name: group.median_life for group in groups if group.median_life is not None}
    luck = {group.name: _sampling_variance(group) for group in groups if group.name in medians}
    for a, b in _pairs({name: float(np.median(draws)) for name, draws in medians.items()}):
        ratio = medians[a] / medians[b]
        # A logistic curve stands in for the normal distribution function, which NumPy lacks.
        beyond_scatter = (1 + np.tanh(0.85 * np.log(ratio) / math.sqrt(luck[a] + luck[b]))) / 2
        yield {
            "group_a": a,
            "group_b": b,
            "probability_a_outlasts_b": float(np.mean(ratio > 1) + np.mean(ratio == 1) / 2),
            **percentile_columns("life_ratio", ratio),
            "probability_beyond_scatter": round(float(beyond_scatter.mean()), 4),
        }


def _pairs(median_lives: dict[str, float]) -> list[tuple[str, str]]:
    """Pairs of names, each in name order."""
    if len(median_lives) <= MOST_GROUPS_FOR_ALL_PAIRS:
        return list(combinations(sorted(median_lives), 2))
    ranked = sorted(median_lives, key=lambda name: -median_lives[name])
    pairs = set()
    for place, name in enumerate(ranked[1:], 1):
        for rival in (ranked[0], *ranked[max(place - NEAREST_RIVALS, 0) : place]):
            pairs.add((min(name, rival), max(name, rival)))
    return sorted(pairs)


def _sampling_variance(group: Group) -> float:
    """How far the log of the group's median life would vary from one set of cells to the next."""
    log_lives = np.log(sorted(cell.life[1] for cell in group.cells if cell.life))
    scatter = (np.sum((log_lives - log_lives.mean()) ** 2) + USUAL_SCATTER**2) / len(log_lives)
    return float(MEDIAN_VARIANCE * scatter / len(log_lives))
