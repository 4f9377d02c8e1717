"""What the network reads of a cell's siblings: how alike they were, and what they went on to do."""

from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.features import squash
from fadecast.lstm.fade.history import MIN_READINGS
from fadecast.lstm.fade.lab import CONDITIONS, UNNAMED, Lab, Origins, is_finished
from fadecast.lstm.fade.targets import TARGETS, outcomes_after
from fadecast.schemas.arrays import Floats, Integers, Reals

PLACES = 32
# Histories are compared in these stretches, as shares of the age that both cells have reached.
COMPARED_EDGES = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.85, 1])
# Then come a sibling's outcomes twice: from the cell's present age, and from the cell's present loss.
LIKENESS = 20 + len(CONDITIONS)
SIBLING_FEATURES = LIKENESS + 2 * TARGETS
# Finished and running candidates queue apart, and finished ones get this many places for each of the others.
FINISHED_TURNS = 2
# Below this loss, a cell cannot be placed on a sibling's curve.
LEAST_LOSS = 0.002


class Candidates(NamedTuple):
    """The cells from which each origin's siblings are picked. Arrays are [origins, candidates]."""

    lab: Lab
    cells: Integers
    known_until: Reals
    """The age up to which the candidate may be seen. Below zero for an empty place."""


class Siblings(NamedTuple):
    """The siblings that were picked. Each array but `features` has an entry for each pair of origin and sibling."""

    origin: Integers
    place: Integers
    cell: Integers
    known_until: Reals
    """The age up to which the sibling is seen."""
    features: Floats
    """[origins, PLACES, SIBLING_FEATURES]. An empty place is all zeros, and the first feature says which."""


def pick_siblings(origins: Origins, candidates: Candidates) -> Siblings:
    """For each origin, the candidates that are most alike and furthest on."""
    lab, traces = candidates.lab, candidates.lab.traces
    origin, column = np.nonzero(candidates.known_until >= 0)
    cell = candidates.cells[origin, column]
    last = traces.reading_before(cell, candidates.known_until[origin, column])
    has_history = last - traces.first[cell] >= MIN_READINGS - 1
    origin, cell, last = origin[has_history], cell[has_history], last[has_history]
    until, last_soh = traces.elapsed[last].astype(np.float64), traces.soh[last]

    likeness, distance, peak = _compare(origins, origin, lab, cell, until)
    finished = is_finished(traces.peak[cell], last_soh)
    turn = _rank(distance, 2 * origin + finished) * np.where(finished, 1, FINISHED_TURNS)
    place = _rank(turn, origin)
    kept = np.flatnonzero(place < PLACES)
    origin, place, cell = origin[kept], place[kept], cell[kept]
    until, last_soh, peak, likeness = until[kept], last_soh[kept], peak[kept], likeness[kept]

    # Shared check-ups and pauses show from the same age. The shape of the fade, whatever its pace, from the same loss.
    age = origins.elapsed[origin]
    soh_at_age = traces.at(cell, np.minimum(age, until)[:, None])[:, 0]
    loss = np.maximum(origins.means(1 - COMPARED_EDGES).max(axis=1) - origins.soh, LEAST_LOSS)[origin]
    age_at_loss = np.clip(traces.passage(cell, (peak - loss)[:, None])[:, 0], 1, until)
    older, newer = traces.means(cell, age_at_loss[:, None] * np.array([0.75, 0.875, 1])).T
    pace = np.clip(np.log((age_at_loss + 1) / (age + 1)), -3, 3)
    slope_apart = squash(8 * (older - newer)) - squash(origins.fade(0.25))[origin]
    further_loss = squash(np.column_stack([soh_at_age, peak - loss]) - last_soh[:, None]) / 3

    features = np.zeros((len(origins.cells), PLACES, SIBLING_FEATURES), np.float32)
    features[origin, place, :LIKENESS] = np.column_stack(
        [likeness, pace, slope_apart, further_loss, age_at_loss < until]
    )
    for first, start, soh in ((LIKENESS, age, soh_at_age), (LIKENESS + TARGETS, age_at_loss, peak - loss)):
        on = start < until
        outcomes = outcomes_after(traces, cell[on], start[on], soh[on], until[on]).values
        features[origin[on], place[on], first : first + TARGETS] = np.clip(outcomes, -7, 7)
    return Siblings(origin, place, cell, until, features)


def _compare(origins: Origins, origin: Integers, lab: Lab, cell: Integers, until: Reals) -> tuple[Reals, Reals, Reals]:
    """For each pair: the features of their likeness, a distance to rank it by, and the sibling's peak SOH so far."""
    own_cell, age = origins.cells[origin], origins.elapsed[origin]
    edges = np.minimum(age, until)[:, None] * COMPARED_EDGES
    own, theirs = origins.means(1 - COMPARED_EDGES)[origin], lab.traces.means(cell, edges)
    younger = until < age
    own[younger] = origins.lab.traces.means(own_cell[younger], edges[younger])
    loss_apart = squash(theirs[:, :1] - theirs[:, 1:]) - squash(own[:, :1] - own[:, 1:])
    slope_apart = squash(theirs[:, -2] - theirs[:, -1]) - squash(own[:, -2] - own[:, -1])
    start_apart = np.arcsinh((theirs[:, 0] - own[:, 0]) / 0.01)
    history_apart = np.abs(loss_apart).mean(axis=1)
    conditions = np.nan_to_num(lab.conditions[cell] - origins.lab.conditions[own_cell])
    conditions_apart = np.linalg.norm(conditions, axis=1)
    protocol = _sameness(lab.protocol[cell], origins.lab.protocol[own_cell])
    lot = _sameness(lab.lot[cell], origins.lab.lot[own_cell])
    lead = np.log((until + 1) / (age + 1))
    likeness = [np.ones(len(cell)), protocol, lot, lead / 2, start_apart, 2 * np.arcsinh(loss_apart), slope_apart]
    likeness += [np.log(history_apart + 0.01) / 2, np.abs(start_apart), conditions, np.tanh(3 * conditions_apart)]
    likeness += [conditions_apart / 2]
    distance = history_apart + 0.1 * np.abs(start_apart) + 0.2 * conditions_apart - 0.25 * protocol - 0.05 * lot
    return np.column_stack(likeness), distance - np.minimum(lead, 0.1 * lead), theirs.max(axis=1)


def _sameness(theirs: Integers, own: Integers) -> Reals:
    """1 for the same name, -1 for another, and 0 if either has none."""
    return np.where((theirs == UNNAMED) | (own == UNNAMED), 0, np.where(theirs == own, 1.0, -1.0))


def _rank(values: Reals | Integers, groups: Integers) -> Integers:
    """Each value's place in its group, from the least."""
    order, ranks = np.lexsort((values, groups)), np.empty(len(values), np.int64)
    sizes = np.bincount(groups)
    ranks[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks
