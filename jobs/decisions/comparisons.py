"""The rows of `group_comparisons`: the probability that one group outlasts another, among cells otherwise alike."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fadecast.jobs.decisions.conditions import CONDITIONS, TEMPERATURE, listed
from fadecast.jobs.decisions.groups import GROUP_COLUMNS, Group, percentile_columns, percentiles
from fadecast.jobs.decisions.lives import LABELS, CellLife, Row, scatter_variance
from fadecast.jobs.decisions.simulation import Draws, Simulation

# Up to this many groups, every pair is compared. Past it, each group meets the best one and its nearest rivals.
MOST_GROUPS_FOR_ALL_PAIRS, NEAREST_RIVALS = 50, 3
# The variance of a median over that of a mean.
MEDIAN_VARIANCE = math.pi / 2
SURE = 0.9

# Whatever can differ between two cells, with the words for it.
FACTORS = {condition.name: condition.words for condition in CONDITIONS}
FACTORS |= {name: name for name in LABELS}
PROTOCOL_CONDITIONS = tuple(condition.name for condition in CONDITIONS if condition is not TEMPERATURE)
# What comes with a label, and so is part of what is compared.
PART_OF = {"protocol": PROTOCOL_CONDITIONS, "chemistry": ("lot",)}


@dataclass(frozen=True)
class Sample:
    """Cells of one group that agree in every other factor."""

    cells: int
    log_median_life: Draws
    luck: float
    """The variance of that from one set of cells to the next."""


class Rival:
    """A group's cells that have a life, in samples by the values of whichever factors are to be matched."""

    def __init__(self, group: Group, simulation: Simulation) -> None:
        self._simulation = simulation
        self._cells = [cell for cell in group.cells if cell.life]
        self.values = {name: {cell.factors[name] for cell in self._cells} for name in FACTORS}
        self._samples: dict[tuple[str, ...], dict[str, Sample]] = {}

    def samples(self, matched: tuple[str, ...]) -> dict[str, Sample]:
        if matched not in self._samples:
            alike = defaultdict(list)
            for cell in self._cells:
                alike[str([cell.factors[name] for name in matched])].append(cell)
            self._samples[matched] = {key: self._sample(cells) for key, cells in alike.items()}
        return self._samples[matched]

    def _sample(self, cells: Sequence[CellLife]) -> Sample:
        (medians,) = percentiles(np.stack([self._simulation.lives[cell.cell_id] for cell in cells], axis=1), (50,))
        scatter = scatter_variance([np.log(sorted(cell.life[1] for cell in cells if cell.life))])
        return Sample(len(cells), np.log(medians), MEDIAN_VARIANCE * scatter / len(cells))


def comparison_rows(group_by: str, groups: Sequence[Group], simulation: Simulation) -> Iterator[Row]:
    medians = {group.name: float(np.median(group.median_life)) for group in groups if group.median_life is not None}
    if len(medians) < 2:
        return
    rivals = {group.name: Rival(group, simulation) for group in groups if group.name in medians}
    others = [name for name in FACTORS if name not in (GROUP_COLUMNS[group_by], *PART_OF.get(group_by, ()))]
    for a, b in _pairs(medians):
        yield {"group_a": a, "group_b": b} | _compare(rivals[a], rivals[b], others)


def _compare(a: Rival, b: Rival, others: Sequence[str]) -> Row:
    """Compares the cells that match in all else. If none do, it describes the two groups but gives no verdict."""
    varied = tuple(name for name in others if len(a.values[name] | b.values[name]) > 1)
    matches = _matches(a, b, varied)
    if not matches and any(a.values[name] != {None} for name in PROTOCOL_CONDITIONS):
        # Labs give one recipe a new name at each temperature, so the declared conditions count before the names.
        varied = tuple(name for name in varied if name != "protocol")
        matches = _matches(a, b, varied)
    if not matches:
        differing = [FACTORS[name] for name in varied if a.values[name] != b.values[name]]
        confounded = listed(differing or [FACTORS[name] for name in varied])
        return _ratio_columns(_matches(a, b, ())) | {"confounded_with": confounded, "probability_beyond_scatter": None}
    row: Row = _ratio_columns(matches) | {"adjusted_for": listed([FACTORS[name] for name in varied]) or None}
    chances = row["probability_a_outlasts_b"], row["probability_beyond_scatter"]
    return row | {"verdict": "a" if min(chances) >= SURE else "b" if max(chances) <= 1 - SURE else "open"}


def _matches(a: Rival, b: Rival, matched: tuple[str, ...]) -> list[tuple[Sample, Sample]]:
    first, second = a.samples(matched), b.samples(matched)
    return [(first[key], second[key]) for key in sorted(first.keys() & second.keys())]


def _ratio_columns(matches: Sequence[tuple[Sample, Sample]]) -> Row:
    """Averages the log ratio over the matches, which weigh as the precision of a difference of two means does."""
    weights = np.array([a.cells * b.cells / (a.cells + b.cells) for a, b in matches])
    weights /= weights.sum()
    log_ratio = weights @ np.array([a.log_median_life - b.log_median_life for a, b in matches])
    luck = weights**2 @ np.array([a.luck + b.luck for a, b in matches])
    # A logistic curve stands in for the normal distribution function, which NumPy lacks.
    beyond_scatter = (1 + np.tanh(0.85 * log_ratio / math.sqrt(luck))) / 2
    return {
        "cells_a": sum(a.cells for a, _ in matches),
        "cells_b": sum(b.cells for _, b in matches),
        "probability_a_outlasts_b": float(np.mean(log_ratio > 0) + np.mean(log_ratio == 0) / 2),
        **percentile_columns("life_ratio", np.exp(log_ratio)),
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
