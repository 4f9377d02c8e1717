"""The rows of `group_comparisons`: whether one group outlasts another or equals it, among cells otherwise alike."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fadecast.jobs.decisions.cell_groups import GROUP_COLUMNS, Group, bounded_columns
from fadecast.jobs.decisions.conditions import CONDITIONS, TEMPERATURE
from fadecast.jobs.decisions.confidence import B10_SHARE, CONFIDENCE
from fadecast.jobs.decisions.factors import OPTIONAL_COLUMNS
from fadecast.jobs.decisions.lives import USUAL_SCATTER, CellLife, scatter_variance
from fadecast.jobs.decisions.median_life import MedianLife, cells_for_median, median_life
from fadecast.jobs.decisions.simulation import Draws
from fadecast.schemas.contract import Row
from fadecast.schemas.sentences import join_with_and

# Up to this many groups, every pair is compared. Past it, each group meets the best one and its nearest rivals.
MOST_GROUPS_FOR_ALL_PAIRS, NEAREST_RIVALS = 50, 3
# The variance of a median over that of a mean.
MEDIAN_VARIANCE = math.pi / 2
# A cell that lasts under this share of its sample's median life is an early failure, and no part of its scatter.
EARLY_FAILURE_SHARE = 0.5
# `compared_at` spells out this many sets of values.
MOST_MATCHES_NAMED = 3
# Longer lists of compared cells would swell the table, which has a row for every pair.
MOST_CELLS_NAMED = 100

PROTOCOL_CONDITIONS = tuple(condition.name for condition in CONDITIONS if condition is not TEMPERATURE)
# What comes with a label, and so is part of what is compared.
PART_OF = {"protocol": PROTOCOL_CONDITIONS, "chemistry": ("lot",)}


@dataclass(frozen=True)
class Sample:
    """Cells of one group that agree in every other factor."""

    cells: Sequence[CellLife]
    median_life: MedianLife
    sampling_variance: float
    """The variance of its log from one set of cells to the next."""
    early_failures: int


Match = tuple[Sample, Sample]


class Rival:
    """A group's cells that bear on its median, in samples by the values of the factors that are to be matched."""

    def __init__(self, group: Group) -> None:
        self._simulation = group.simulation
        self.cells = cells_for_median(group.cells)
        self.factors = group.cells[0].known_factors
        self.values = {name: {cell.factors[name] for cell in self.cells} for name in self.factors.words}
        self._samples: dict[tuple[str, ...], dict[str, Sample]] = {}

    def samples(self, matched: tuple[str, ...]) -> dict[str, Sample]:
        """Return a sample for each set of values that the cells have in the factors `matched`."""
        if matched not in self._samples:
            alike = defaultdict(list)
            for cell in self.cells:
                alike[str([cell.factors[name] for name in matched])].append(cell)
            self._samples[matched] = {key: self._sample(cells) for key, cells in alike.items()}
        return self._samples[matched]

    def _sample(self, cells: Sequence[CellLife]) -> Sample:
        """Return the median life of these cells, with its sampling variance and their count of early failures."""
        median = median_life(cells, self._simulation)
        if len(cells) == 1:
            return Sample(cells, median, MEDIAN_VARIANCE * USUAL_SCATTER**2, early_failures=0)
        # A cell that was censored young is no early failure, and says nothing of the scatter.
        young = EARLY_FAILURE_SHARE * max(cell.likeliest_life for cell in cells)
        lives = np.sort([cell.likeliest_life for cell in cells if cell.has_life or cell.age >= young])
        # Only a majority can show what is usual, so of two cells neither is an early failure.
        worn_out = lives[lives >= EARLY_FAILURE_SHARE * lives[(len(lives) - 1) // 2]]
        variance = MEDIAN_VARIANCE * scatter_variance([np.log(worn_out)]) / len(worn_out)
        return Sample(cells, median, variance, len(lives) - len(worn_out))


def comparison_rows(group_by: str, groups: Mapping[str, Group], margin: float) -> Iterator[Row]:
    """Yield a row for each pair of groups that is compared."""
    if len(groups) < 2:
        return
    medians = {name: float(np.median(each.median_life.at_least)) for name, each in groups.items() if each.median_life}
    rivals = {name: Rival(groups[name]) for name in medians}
    for a, b in _pairs(medians):
        yield {"group_a": a, "group_b": b, "margin": margin} | _compare(rivals[a], rivals[b], group_by, margin)


def _compare(a: Rival, b: Rival, group_by: str, margin: float) -> Row:
    """Compare the cells that match in all else. If none do, describe the two groups but give no verdict."""
    words = a.factors.words
    compared = (GROUP_COLUMNS.get(group_by, group_by), *PART_OF.get(group_by, ()))
    others = [name for name in words if name not in compared]
    varied = tuple(name for name in others if len(a.values[name] | b.values[name]) > 1)
    matches = _matches(a, b, varied)
    if not matches and any(a.values[name] != {None} for name in PROTOCOL_CONDITIONS):
        # Labs give one recipe a new name at each temperature, so the declared conditions count before the names.
        varied = tuple(name for name in varied if name != "protocol")
        matches = _matches(a, b, varied)
    if not matches and group_by in a.factors.lab_labels and group_by not in OPTIONAL_COLUMNS:
        # A lot has one supplier or one electrolyte, so the lots are then part of what is compared.
        varied = tuple(name for name in varied if name != "lot")
        matches = _matches(a, b, varied)
    if not matches:
        differing = [words[name] for name in varied if a.values[name] != b.values[name]]
        confounded = join_with_and(differing or [words[name] for name in varied])
        return _Ratio(_matches(a, b, ())).columns() | {"confounded_with": confounded}
    ratio = _Ratio(matches)
    return {
        **ratio.columns(),
        **ratio.verdict_columns(margin),
        "adjusted_for": join_with_and([words[name] for name in varied]) or None,
        "compared_at": _compared_at(matches, varied) if varied else None,
        "cell_ids_a": _cell_ids([sample for sample, _ in matches], a),
        "cell_ids_b": _cell_ids([sample for _, sample in matches], b),
    }


def _matches(a: Rival, b: Rival, matched: tuple[str, ...]) -> list[Match]:
    """Return the pairs of samples, one from each group, that agree in the factors `matched`.

    A pair in which both medians are open says nothing, so it is left out unless all pairs are like that.
    """
    first, second = a.samples(matched), b.samples(matched)
    matches = [(first[key], second[key]) for key in sorted(first.keys() & second.keys())]
    telling = [match for match in matches if not all(sample.median_life.is_open.all() for sample in match)]
    return telling or matches


class _Ratio:
    """The median life of a over that of b, averaged over the matches by the precision of each.

    Where censored cells leave a median open, the ratio has only a bound. The chances then take it to be as near to 1
    as that allows, so a group wins only by what has been seen, and is never found equivalent.
    """

    def __init__(self, matches: Sequence[Match]) -> None:
        counts = np.array([[len(a.cells), len(b.cells)] for a, b in matches])
        weights = counts.prod(axis=1) / counts.sum(axis=1)
        weights /= weights.sum()
        self._cells_a, self._cells_b = counts.sum(axis=0).tolist()
        log_ratio, a_is_open, b_is_open = np.zeros(1), np.zeros(1, dtype=bool), np.zeros(1, dtype=bool)
        for weight, (a, b) in zip(weights, matches, strict=True):
            log_ratio = log_ratio + weight * (np.log(a.median_life.at_least) - np.log(b.median_life.at_least))
            a_is_open, b_is_open = a_is_open | a.median_life.is_open, b_is_open | b.median_life.is_open
        at_least, at_most = np.where(b_is_open, -np.inf, log_ratio), np.where(a_is_open, np.inf, log_ratio)
        self._log_ratio: Draws = np.clip(0, at_least, at_most)
        self._is_known = at_least == at_most
        self._sampling_error = math.sqrt(weights**2 @ [a.sampling_variance + b.sampling_variance for a, b in matches])
        early_share_a = sum(a.early_failures for a, _ in matches) / self._cells_a
        early_share_b = sum(b.early_failures for _, b in matches) / self._cells_b
        self._fail_early_alike = abs(early_share_a - early_share_b) < B10_SHARE
        self._bands = bounded_columns("life_ratio", np.exp(at_least), np.exp(at_most))
        self._a_outlasts_b = float(np.sign(self._log_ratio).mean() + 1) / 2

    def columns(self) -> Row:
        """Return the columns that describe the cells on test."""
        counts = {"cells_a": self._cells_a, "cells_b": self._cells_b}
        return counts | self._bands | {"probability_a_outlasts_b": self._a_outlasts_b}

    def verdict_columns(self, margin: float) -> Row:
        """Return the columns that speak for all cells of the two kinds."""
        limit = -math.log1p(-margin)
        above_lower_limit, above_one, above_upper_limit = self._chances_above([-limit, 0, limit])
        beyond_scatter = float(above_one.mean())
        equivalent = float(np.mean((above_lower_limit - above_upper_limit) * self._is_known))
        log_median = np.median(self._log_ratio)
        verdict = "open"
        if equivalent >= CONFIDENCE and self._fail_early_alike:
            verdict = "equivalent"
        elif log_median > limit and min(self._a_outlasts_b, beyond_scatter) >= CONFIDENCE:
            verdict = "a"
        elif log_median < -limit and max(self._a_outlasts_b, beyond_scatter) <= 1 - CONFIDENCE:
            verdict = "b"
        return {
            "probability_beyond_scatter": round(beyond_scatter, 4),
            "probability_equivalent": round(equivalent, 4),
            "verdict": verdict,
        }

    def _chances_above(self, log_ratios: Sequence[float]) -> Draws:
        """Return by draw the probability that the log ratio for all cells of the two kinds is above each of these."""
        scores = (self._log_ratio - np.array(log_ratios)[:, None]) / self._sampling_error
        # A logistic curve stands in for the normal distribution function, which NumPy lacks.
        chances: Draws = (1 + np.tanh(0.85 * scores)) / 2
        return chances


def _compared_at(matches: Sequence[Match], matched: Sequence[str]) -> str:
    """Return words such as "temperature 25 °C and chemistry NCA" for each match."""

    def words(name: str, cell: CellLife) -> str:
        if (value := cell.declared.get(name)) is None:
            return f"no declared {cell.known_factors.words[name]}"
        return cell.known_factors.describe(name, value)

    named = [join_with_and([words(name, a.cells[0]) for name in matched]) for a, _ in matches[:MOST_MATCHES_NAMED]]
    unnamed = len(matches) - len(named)
    return "; ".join(named) + (f"; and {unnamed:,} more" if unnamed else "")


def _cell_ids(samples: Sequence[Sample], rival: Rival) -> str | None:
    """Return the names of the samples' cells as a JSON list, or None if they are all of the group's, or many."""
    count = sum(len(sample.cells) for sample in samples)
    if count == len(rival.cells) or count > MOST_CELLS_NAMED:
        return None
    return json.dumps(sorted(cell.cell_id for sample in samples for cell in sample.cells), ensure_ascii=False)


def _pairs(median_lives: dict[str, float]) -> list[tuple[str, str]]:
    """Return the pairs of names to compare, each in name order."""
    if len(median_lives) <= MOST_GROUPS_FOR_ALL_PAIRS:
        return list(combinations(sorted(median_lives), 2))
    ranked = sorted(median_lives, key=lambda name: -median_lives[name])
    pairs = set()
    for place, name in enumerate(ranked[1:], 1):
        for rival in (ranked[0], *ranked[max(place - NEAREST_RIVALS, 0) : place]):
            pairs.add((min(name, rival), max(name, rival)))
    return sorted(pairs)
