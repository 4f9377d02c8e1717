"""The rows of `group_comparisons`: whether one group outlasts another or equals it, among cells otherwise alike.

The comparison is stratified. Each group is split into strata by the other factors that vary, and only strata that both
groups have are set against each other.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fadecast.jobs.decisions.bands import Draws, bounded_columns
from fadecast.jobs.decisions.cell_groups import GROUP_COLUMNS, CellGroup
from fadecast.jobs.decisions.conditions import CONDITIONS, TEMPERATURE
from fadecast.jobs.decisions.confidence import B10_SHARE, CONFIDENCE
from fadecast.jobs.decisions.factors import OPTIONAL_COLUMNS
from fadecast.jobs.decisions.lives import PRIOR_SCATTER, CellLife, scatter_variance
from fadecast.jobs.decisions.median_life import MedianLife, cells_for_median, median_life
from fadecast.schemas.contract import Row
from fadecast.schemas.sentences import join_with_and

# Up to this many groups, every pair is compared. With more, each group is compared with the best one, and with this
# many neighbours on each side of it in median life.
MAX_GROUPS_FOR_ALL_PAIRS = 50
NEIGHBOURS_COMPARED = 3
# The sampling variance of a median over that of a mean, for a normal distribution.
MEDIAN_VARIANCE_RATIO = math.pi / 2
# A cell that lasts under this share of its stratum's median life is an early failure, and no part of its scatter.
EARLY_FAILURE_SHARE = 0.5
# (1 + tanh(this * x)) / 2 is the logistic approximation of the normal distribution function, which NumPy lacks.
NORMAL_CDF_TANH_SCALE = 0.85
PROBABILITY_DECIMALS = 4
# `compared_at` spells out this many strata.
MAX_STRATA_NAMED = 3
# Longer lists of compared cells would swell the table, which has a row for every pair.
MAX_CELLS_NAMED = 100

PROTOCOL_CONDITIONS = tuple(condition.name for condition in CONDITIONS if condition is not TEMPERATURE)
# By grouping, the factors that differ between its groups by definition. The comparison is not stratified by them.
IMPLIED_FACTORS = {"protocol": PROTOCOL_CONDITIONS, "chemistry": ("lot",)}


@dataclass(frozen=True)
class Stratum:
    """Cells of one group that agree in every factor that the comparison is stratified by."""

    cells: Sequence[CellLife]
    median_life: MedianLife
    sampling_variance: float
    """The variance of the log of that median, from one sample of cells to the next."""
    early_failures: int


class MatchedStrata(NamedTuple):
    """A stratum of each of the two groups, with the same factor levels."""

    a: Stratum
    b: Stratum

    @property
    def is_informative(self) -> bool:
        """Whether, in some draw, at least one of the two median lives is a value and not just a lower bound."""
        return not (self.a.median_life.is_lower_bound.all() and self.b.median_life.is_lower_bound.all())


class ComparedGroup:
    """The cells of a group that count towards its median life, ready to be split into strata.

    Attributes:
        levels: By the name of each factor, the levels that these cells have.
    """

    def __init__(self, group: CellGroup) -> None:
        """Select the group's cells that count towards a median."""
        self._simulation = group.simulation
        self.cells = cells_for_median(group.cells)
        self.factors = group.cells[0].factors
        self.levels = {name: {cell.factor_levels[name] for cell in self.cells} for name in self.factors.words}
        self._strata_cache: dict[tuple[str, ...], dict[str, Stratum]] = {}

    def strata(self, stratified_by: tuple[str, ...]) -> dict[str, Stratum]:
        """Split the cells by their levels of the named factors. The result is keyed by those levels, as text."""
        if stratified_by not in self._strata_cache:
            cells_by_levels = defaultdict(list)
            for cell in self.cells:
                levels = [cell.factor_levels[name] for name in stratified_by]
                cells_by_levels[str(levels)].append(cell)
            self._strata_cache[stratified_by] = {key: self._stratum(cells) for key, cells in cells_by_levels.items()}
        return self._strata_cache[stratified_by]

    def _stratum(self, cells: Sequence[CellLife]) -> Stratum:
        """Return the median life of these cells, with its sampling variance and their count of early failures."""
        median = median_life(cells, self._simulation)
        if len(cells) == 1:
            return Stratum(cells, median, MEDIAN_VARIANCE_RATIO * PRIOR_SCATTER**2, early_failures=0)
        # A cell that was censored young is no early failure, and says nothing of the scatter.
        min_censored_age = EARLY_FAILURE_SHARE * max(cell.life_estimate for cell in cells)
        lives = np.sort([cell.life_estimate for cell in cells if cell.has_life or cell.age >= min_censored_age])
        # Only a majority can show what is usual, so of two cells neither is an early failure.
        lower_median = lives[(len(lives) - 1) // 2]
        worn_out = lives[lives >= EARLY_FAILURE_SHARE * lower_median]
        variance = MEDIAN_VARIANCE_RATIO * scatter_variance([np.log(worn_out)]) / len(worn_out)
        return Stratum(cells, median, variance, early_failures=len(lives) - len(worn_out))


def comparison_rows(group_by: str, groups: Mapping[str, CellGroup], margin: float) -> Iterator[Row]:
    """Yield a row of `group_comparisons` for each compared pair among the named groups of one grouping.

    `margin` is the share of the longer life that counts as no difference. A group with no median life is left out.
    """
    if len(groups) < 2:
        return
    medians = {}
    for name, group in groups.items():
        if group.median_life:
            medians[name] = float(np.median(group.median_life.at_least))
    compared = {name: ComparedGroup(groups[name]) for name in medians}
    for a, b in _pairs_to_compare(medians):
        yield {"group_a": a, "group_b": b, "margin": margin} | _compare(compared[a], compared[b], group_by, margin)


def _compare(a: ComparedGroup, b: ComparedGroup, group_by: str, margin: float) -> Row:
    """Return the columns that compare two groups, among their cells that agree in every other factor.

    If no cells agree, the columns describe the two groups and name the confounding factors, but give no verdict.
    """
    words = a.factors.words
    compared_factors = (GROUP_COLUMNS.get(group_by, group_by), *IMPLIED_FACTORS.get(group_by, ()))
    other_factors = [name for name in words if name not in compared_factors]
    varied = tuple(name for name in other_factors if len(a.levels[name] | b.levels[name]) > 1)
    matches = _match_strata(a, b, varied)
    if not matches and any(a.levels[name] != {None} for name in PROTOCOL_CONDITIONS):
        # Labs give one protocol a new name at each temperature, so match on its declared conditions, and not its name.
        varied = tuple(name for name in varied if name != "protocol")
        matches = _match_strata(a, b, varied)
    if not matches and group_by in a.factors.lab_labels and group_by not in OPTIONAL_COLUMNS:
        # A lot has one supplier or one electrolyte, so the lots are then part of what is compared.
        varied = tuple(name for name in varied if name != "lot")
        matches = _match_strata(a, b, varied)
    if not matches:
        differing = [name for name in varied if a.levels[name] != b.levels[name]]
        confounders = join_with_and([words[name] for name in differing or varied])
        unstratified = _LifeRatio(_match_strata(a, b, ()))
        return unstratified.sample_columns() | {"confounded_with": confounders}
    ratio = _LifeRatio(matches)
    return {
        **ratio.sample_columns(),
        **ratio.verdict_columns(margin),
        "adjusted_for": join_with_and([words[name] for name in varied]) or None,
        "compared_at": _describe_strata(matches, varied) if varied else None,
        "cell_ids_a": _cell_ids_json([match.a for match in matches], a),
        "cell_ids_b": _cell_ids_json([match.b for match in matches], b),
    }


def _match_strata(a: ComparedGroup, b: ComparedGroup, stratified_by: tuple[str, ...]) -> list[MatchedStrata]:
    """Return the pairs of strata, one from each group, that agree in the named factors.

    A pair in which both medians are only lower bounds says nothing, so it is left out unless all pairs are like that.
    """
    strata_a = a.strata(stratified_by)
    strata_b = b.strata(stratified_by)
    matches = [MatchedStrata(strata_a[key], strata_b[key]) for key in sorted(strata_a.keys() & strata_b.keys())]
    return [match for match in matches if match.is_informative] or matches


class _LifeRatio:
    """The median life of group a over that of group b, averaged over the matched strata by the precision of each.

    Where censoring leaves a median with only a lower bound, the ratio has only a bound too. The probabilities then take
    it to be as near to 1 as that allows, so a group wins only by what was observed, and is never found equivalent.
    """

    def __init__(self, matches: Sequence[MatchedStrata]) -> None:
        """Work out the ratio in each draw, and its standard error, from at least one pair of strata."""
        counts = np.array([[len(a.cells), len(b.cells)] for a, b in matches])  # [strata, 2]
        self._cells_a, self._cells_b = counts.sum(axis=0).tolist()
        # The precision of a difference between samples of sizes m and n is in proportion to m n / (m + n).
        weights = counts.prod(axis=1) / counts.sum(axis=1)
        weights /= weights.sum()

        at_least, at_most = _log_ratio_bounds(matches, weights)
        # Of the values within the bounds, this is the nearest to no difference.
        self._log_ratio: Draws = np.clip(0, at_least, at_most)
        self._is_exact = at_least == at_most
        self._band_columns = bounded_columns("life_ratio", np.exp(at_least), np.exp(at_most))
        # A draw in which the two are equal counts half for each.
        self._probability_a_outlasts_b = float(np.sign(self._log_ratio).mean() + 1) / 2
        variances = [a.sampling_variance + b.sampling_variance for a, b in matches]
        self._standard_error = math.sqrt(weights**2 @ variances)

        early_share_a = sum(match.a.early_failures for match in matches) / self._cells_a
        early_share_b = sum(match.b.early_failures for match in matches) / self._cells_b
        self._have_similar_early_failures = abs(early_share_a - early_share_b) < B10_SHARE

    def sample_columns(self) -> Row:
        """Return the cell counts, the ratio of median lives, and the probability that group a's median is the longer.

        These describe only the cells on test. Unlike `verdict_columns`, they do not allow for sampling error.
        """
        counts = {"cells_a": self._cells_a, "cells_b": self._cells_b}
        return counts | self._band_columns | {"probability_a_outlasts_b": self._probability_a_outlasts_b}

    def verdict_columns(self, margin: float) -> Row:
        """Return the verdict on the two populations and its probabilities, which allow for sampling error."""
        log_margin = -math.log1p(-margin)
        above_lower_limit, above_one, above_upper_limit = self._probabilities_above([-log_margin, 0, log_margin])
        beyond_scatter = float(above_one.mean())
        equivalent = float(np.mean((above_lower_limit - above_upper_limit) * self._is_exact))
        median_log_ratio = np.median(self._log_ratio)
        chances_for_a = (self._probability_a_outlasts_b, beyond_scatter)
        if equivalent >= CONFIDENCE and self._have_similar_early_failures:
            verdict = "equivalent"
        elif median_log_ratio > log_margin and min(chances_for_a) >= CONFIDENCE:
            verdict = "a"
        elif median_log_ratio < -log_margin and max(chances_for_a) <= 1 - CONFIDENCE:
            verdict = "b"
        else:
            verdict = "open"
        return {
            "probability_beyond_scatter": round(beyond_scatter, PROBABILITY_DECIMALS),
            "probability_equivalent": round(equivalent, PROBABILITY_DECIMALS),
            "verdict": verdict,
        }

    def _probabilities_above(self, limits: Sequence[float]) -> Draws:
        """Return [limits, draws] of the probability that the populations' log ratio is above each limit."""
        standard_scores = (self._log_ratio - np.array(limits)[:, None]) / self._standard_error
        probabilities: Draws = (1 + np.tanh(NORMAL_CDF_TANH_SCALE * standard_scores)) / 2
        return probabilities


def _log_ratio_bounds(matches: Sequence[MatchedStrata], weights: Draws) -> tuple[Draws, Draws]:
    """Return for each draw the lower and upper bound of the weighted mean log ratio of the median lives."""
    # These start with one entry, and broadcast to one for each draw if any cell is forecast.
    log_ratio = np.zeros(1)
    a_may_be_longer = np.zeros(1, dtype=bool)
    b_may_be_longer = np.zeros(1, dtype=bool)
    for weight, (a, b) in zip(weights, matches, strict=True):
        log_ratio = log_ratio + weight * (np.log(a.median_life.at_least) - np.log(b.median_life.at_least))
        a_may_be_longer = a_may_be_longer | a.median_life.is_lower_bound
        b_may_be_longer = b_may_be_longer | b.median_life.is_lower_bound
    return np.where(b_may_be_longer, -np.inf, log_ratio), np.where(a_may_be_longer, np.inf, log_ratio)


def _describe_strata(matches: Sequence[MatchedStrata], stratified_by: Sequence[str]) -> str:
    """Return the factor values of the first few strata, in words such as "temperature 25 °C and chemistry NCA"."""
    descriptions = []
    for match in matches[:MAX_STRATA_NAMED]:
        descriptions.append(join_with_and([_describe_factor(match.a.cells[0], name) for name in stratified_by]))
    if unnamed := len(matches) - len(descriptions):
        descriptions.append(f"and {unnamed:,} more")
    return "; ".join(descriptions)


def _describe_factor(cell: CellLife, name: str) -> str:
    """Return a cell's value of one factor, in words such as "temperature 25 °C" or "no declared lot"."""
    if (value := cell.declared.get(name)) is None:
        return f"no declared {cell.factors.words[name]}"
    return cell.factors.describe(name, value)


def _cell_ids_json(strata: Sequence[Stratum], group: ComparedGroup) -> str | None:
    """Return the ids of the strata's cells as a JSON list, or None if they are the whole group or are too many."""
    count = sum(len(stratum.cells) for stratum in strata)
    if count == len(group.cells) or count > MAX_CELLS_NAMED:
        return None
    return json.dumps(sorted(cell.cell_id for stratum in strata for cell in stratum.cells), ensure_ascii=False)


def _pairs_to_compare(median_lives: dict[str, float]) -> list[tuple[str, str]]:
    """Return every pair of group names, each in name order, or a subset if there are many groups.

    With more than `MAX_GROUPS_FOR_ALL_PAIRS`, each group is paired only with the longest-lived one and with its
    `NEIGHBOURS_COMPARED` neighbours on each side in median life.
    """
    if len(median_lives) <= MAX_GROUPS_FOR_ALL_PAIRS:
        return list(combinations(sorted(median_lives), 2))
    ranked = sorted(median_lives, key=lambda name: -median_lives[name])
    pairs = set()
    for rank, name in enumerate(ranked[1:], 1):
        neighbours_above = ranked[max(rank - NEIGHBOURS_COMPARED, 0) : rank]
        for other in (ranked[0], *neighbours_above):
            pairs.add((min(name, other), max(name, other)))
    return sorted(pairs)
