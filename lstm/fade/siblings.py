"""Picks each cell's siblings, and computes what the network reads of them: how alike they are, and how they faded.

The numbers here were chosen by judgement, not fitted. The prior was trained with them: change one, and pretrain again.
"""

from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.cell_arrays import CONDITIONS, NO_LABEL, CellArrays, Origins, is_finished
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.features import squash
from fadecast.lstm.fade.targets import TARGETS, outcomes_after
from fadecast.schemas.arrays import Floats, Integers, Reals

MAX_SIBLINGS = 32
# Histories are compared in these segments, as shares of the age that both cells have reached.
SEGMENT_EDGES = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.85, 1])

# How many features `_compare` gives, and how many `_pair_features` adds on how the sibling matches the cell's fade.
COMPARISON_FEATURES = 15 + len(CONDITIONS)
MATCH_FEATURES = 5
SIMILARITY_FEATURES = COMPARISON_FEATURES + MATCH_FEATURES
# The sibling's outcomes follow, twice. Those from the cell's present age show check-ups and pauses that the two share.
# Those from its present loss of SOH show the shape of the fade, whatever its pace.
OUTCOMES_FROM_AGE = slice(SIMILARITY_FEATURES, SIMILARITY_FEATURES + TARGETS)
OUTCOMES_FROM_LOSS = slice(OUTCOMES_FROM_AGE.stop, OUTCOMES_FROM_AGE.stop + TARGETS)
SIBLING_FEATURES = OUTCOMES_FROM_LOSS.stop
# Outcomes, and the log of the ratio of two cells' ages at one loss, are clipped so that no wild sibling dominates.
MAX_OUTCOME, MAX_LOG_AGE_RATIO = 7, 3

# Candidates are ranked by a distance, in which the difference between the two fade histories has a weight of 1.
# The distance only decides which are read, if there are too many; the network learns how far to trust each.
START_SOH_WEIGHT, CONDITIONS_WEIGHT = 0.1, 0.2
SAME_PROTOCOL_BONUS, SAME_LOT_BONUS = 0.25, 0.05
# A younger candidate cannot show the cell's future, so the log of the ratio of ages counts against it in full.
# For an older one, this share of it counts in its favour.
OLDER_BONUS = 0.1
# Finished and running candidates are ranked separately. Finished ones get this many slots for each running one's.
FINISHED_PER_RUNNING = 2

# Starting SOH is compared linearly up to about this difference, and logarithmically beyond it.
SMALL_START_DIFFERENCE = 0.01
# Below this loss of SOH, a cell cannot be located on a sibling's curve.
MIN_MATCHED_LOSS = 0.002
# Rates of fade are compared over this last share of each history.
RECENT_SPAN = 0.25


class Candidates(NamedTuple):
    """The cells from which each origin's siblings are picked."""

    arrays: CellArrays
    cells: Integers
    """[origins, candidates]: rows of `arrays`."""
    known_until: Reals
    """[origins, candidates]: the age up to which the candidate may be read. Negative for padding."""


class Siblings(NamedTuple):
    """The siblings that were picked. Each array but `features` has an entry for each pair of origin and sibling."""

    origin: Integers
    slot: Integers
    """The sibling's index on the second axis of `features`."""
    cell: Integers
    """The sibling's row in `Candidates.arrays`."""
    known_until: Reals
    """The age up to which the sibling is read."""
    features: Floats
    """[origins, MAX_SIBLINGS, SIBLING_FEATURES]. The first feature is 1 for a sibling. An empty slot is all zeros."""


class _Pairs(NamedTuple):
    """Pairs of an origin and one of its candidates. Each array is [pairs]."""

    origin: Integers
    cell: Integers
    known_until: Reals
    """The candidate's age at its last reading that may be used."""
    last_soh: Floats
    """Its SOH at that reading."""

    def select(self, indices: Integers) -> "_Pairs":
        """Return the pairs with these indices."""
        return _Pairs(self.origin[indices], self.cell[indices], self.known_until[indices], self.last_soh[indices])


class _Comparison(NamedTuple):
    """How the candidate of each pair compares with the origin's cell, up to the age that both have reached."""

    features: Reals
    """[pairs, features]"""
    distance: Reals
    """[pairs]: lower for a more useful sibling."""
    peak_soh: Reals
    """[pairs]: the candidate's highest mean SOH in any segment."""


def pick_siblings(origins: Origins, candidates: Candidates) -> Siblings:
    """Return, for each origin, the candidates that are most similar and furthest into their tests, with features."""
    traces = candidates.arrays.traces
    pairs = _usable_pairs(candidates)
    comparison = _compare(origins, candidates.arrays, pairs)

    finished = is_finished(traces.peak[pairs.cell], pairs.last_soh)
    # Each origin has two rankings: one of its running candidates, and one of its finished ones.
    ranking = 2 * pairs.origin + finished
    priority = _rank_in_groups(comparison.distance, ranking) * np.where(finished, 1, FINISHED_PER_RUNNING)
    slot = _rank_in_groups(priority, pairs.origin)

    picked = np.flatnonzero(slot < MAX_SIBLINGS)
    pairs = pairs.select(picked)
    comparison = _Comparison(*(values[picked] for values in comparison))
    features = np.zeros((len(origins.cells), MAX_SIBLINGS, SIBLING_FEATURES), np.float32)
    features[pairs.origin, slot[picked]] = _pair_features(origins, candidates.arrays, pairs, comparison)
    return Siblings(pairs.origin, slot[picked], pairs.cell, pairs.known_until, features)


def _usable_pairs(candidates: Candidates) -> _Pairs:
    """Return each pair of origin and candidate in which at least `MIN_READINGS` of the candidate may be read."""
    traces = candidates.arrays.traces
    origin, column = np.nonzero(candidates.known_until >= 0)
    cell = candidates.cells[origin, column]
    last_reading = traces.reading_before(cell, candidates.known_until[origin, column])
    is_usable = last_reading - traces.first[cell] >= MIN_READINGS - 1
    last_reading = last_reading[is_usable]
    known_until = traces.elapsed[last_reading].astype(np.float64)
    return _Pairs(origin[is_usable], cell[is_usable], known_until, traces.soh[last_reading])


def _compare(origins: Origins, others: CellArrays, pairs: _Pairs) -> _Comparison:
    """Compare the fade history, conditions, protocol and lot of each pair's candidate with those of its origin."""
    cell = origins.cells[pairs.origin]
    elapsed = origins.elapsed[pairs.origin]

    # Mean SOH in each segment, as [pairs, segments].
    edges = np.minimum(elapsed, pairs.known_until)[:, None] * SEGMENT_EDGES
    other_soh = others.traces.mean_soh(pairs.cell, edges)
    cell_soh = origins.mean_soh(1 - SEGMENT_EDGES)[pairs.origin]
    is_younger = pairs.known_until < elapsed
    cell_soh[is_younger] = origins.arrays.traces.mean_soh(cell[is_younger], edges[is_younger])

    loss_differences = squash(other_soh[:, :1] - other_soh[:, 1:]) - squash(cell_soh[:, :1] - cell_soh[:, 1:])
    slope_difference = squash(other_soh[:, -2] - other_soh[:, -1]) - squash(cell_soh[:, -2] - cell_soh[:, -1])
    start_difference = np.arcsinh((other_soh[:, 0] - cell_soh[:, 0]) / SMALL_START_DIFFERENCE)
    history_distance = np.abs(loss_differences).mean(axis=1)
    condition_differences = np.nan_to_num(others.conditions[pairs.cell] - origins.arrays.conditions[cell])
    conditions_distance = np.linalg.norm(condition_differences, axis=1)
    same_protocol = _label_match(others.protocol[pairs.cell], origins.arrays.protocol[cell])
    same_lot = _label_match(others.lot[pairs.cell], origins.arrays.lot[cell])
    log_age_ratio = np.log((pairs.known_until + 1) / (elapsed + 1))

    # The factors and offsets below only bring each feature to a size of about 1.
    features = [
        np.ones(len(cell)),  # Marks the slot as filled.
        same_protocol,
        same_lot,
        log_age_ratio / 2,
        start_difference,
        2 * np.arcsinh(loss_differences),  # One for each segment but the first.
        slope_difference,
        np.log(history_distance + 0.01) / 2,
        np.abs(start_difference),
        condition_differences,  # One for each condition.
        np.tanh(3 * conditions_distance),
        conditions_distance / 2,
    ]
    distance = (
        history_distance
        + START_SOH_WEIGHT * np.abs(start_difference)
        + CONDITIONS_WEIGHT * conditions_distance
        - SAME_PROTOCOL_BONUS * same_protocol
        - SAME_LOT_BONUS * same_lot
        - np.minimum(log_age_ratio, OLDER_BONUS * log_age_ratio)
    )
    return _Comparison(np.column_stack(features), distance, peak_soh=other_soh.max(axis=1))


def _pair_features(origins: Origins, others: CellArrays, pairs: _Pairs, comparison: _Comparison) -> Floats:
    """Return all that the network reads of each pair's sibling, as [pairs, SIBLING_FEATURES]."""
    traces = others.traces
    # The sibling as it was at the cell's present age.
    elapsed = origins.elapsed[pairs.origin]
    soh_at_age = traces.soh_at(pairs.cell, np.minimum(elapsed, pairs.known_until)[:, None])[:, 0]

    # The sibling as it was when it had lost as much SOH as the cell has.
    loss = np.maximum(origins.mean_soh(1 - SEGMENT_EDGES).max(axis=1) - origins.soh, MIN_MATCHED_LOSS)
    soh_at_loss = comparison.peak_soh - loss[pairs.origin]
    age_at_loss = np.clip(traces.passage_ages(pairs.cell, soh_at_loss[:, None])[:, 0], 1, pairs.known_until)
    log_age_ratio = np.clip(np.log((age_at_loss + 1) / (elapsed + 1)), -MAX_LOG_AGE_RATIO, MAX_LOG_AGE_RATIO)
    recent_edges = age_at_loss[:, None] * np.array([1 - RECENT_SPAN, 1 - RECENT_SPAN / 2, 1])
    older_soh, newer_soh = traces.mean_soh(pairs.cell, recent_edges).T
    rate_at_loss = (older_soh - newer_soh) / (RECENT_SPAN / 2)

    features = np.zeros((len(pairs.cell), SIBLING_FEATURES), np.float32)
    features[:, :SIMILARITY_FEATURES] = np.column_stack(
        [
            comparison.features,
            log_age_ratio,
            squash(rate_at_loss) - squash(origins.fade_rate(RECENT_SPAN))[pairs.origin],
            # How much more the sibling has lost since each of the two moments, brought to a size of about 1.
            squash(soh_at_age - pairs.last_soh) / 3,
            squash(soh_at_loss - pairs.last_soh) / 3,
            age_at_loss < pairs.known_until,
        ]
    )
    for columns, start, soh in (
        (OUTCOMES_FROM_AGE, elapsed, soh_at_age),
        (OUTCOMES_FROM_LOSS, age_at_loss, soh_at_loss),
    ):
        goes_on = start < pairs.known_until
        outcomes = outcomes_after(traces, pairs.cell[goes_on], start[goes_on], soh[goes_on], pairs.known_until[goes_on])
        features[goes_on, columns] = np.clip(outcomes.values, -MAX_OUTCOME, MAX_OUTCOME)
    return features


def _label_match(codes: Integers, other_codes: Integers) -> Reals:
    """Return 1 where two labels are the same, -1 where they differ, and 0 where either is missing."""
    is_missing = (codes == NO_LABEL) | (other_codes == NO_LABEL)
    return np.where(is_missing, 0, np.where(codes == other_codes, 1.0, -1.0))


def _rank_in_groups(values: Reals | Integers, groups: Integers) -> Integers:
    """Return each value's rank among those with the same group number, counting from 0 for the smallest."""
    order = np.lexsort((values, groups))
    sizes = np.bincount(groups)
    group_starts = np.cumsum(sizes) - sizes
    ranks = np.empty(len(values), np.int64)
    ranks[order] = np.arange(len(order)) - np.repeat(group_starts, sizes)
    return ranks
