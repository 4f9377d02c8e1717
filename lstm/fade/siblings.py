"""What the prior reads of a cell's siblings: how alike they were, and what they went on to do."""

from typing import NamedTuple

import numpy as np

from fadecast.lstm.fade.features import Origins, squash
from fadecast.lstm.fade.history import MIN_READINGS, Integers, Reals
from fadecast.lstm.fade.quantiles import LADDER_ANCHOR
from fadecast.lstm.fade.targets import HORIZONS, RUNGS, future_after, ladder_after
from fadecast.lstm.fade.traces import Traces
from fadecast.lstm.networks.arrays import Floats

SIBLINGS_READ = 8
# Histories are compared in these stretches, as shares of the age that both cells have reached.
COMPARED_EDGES = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.85, 1])
SIBLING_FEATURES = 6 + 2 * (len(COMPARED_EDGES) - 1) + 2 * len(HORIZONS) + 4 * len(RUNGS) + 4
# Added to the distance between two histories, which is rarely above 3.
OTHER_PROTOCOL, OTHER_LOT = 8.0, 4.0
# Below this loss, a cell cannot be placed on a sibling's curve.
LEAST_LOSS = 0.002


class Candidates(NamedTuple):
    """The cells from which each origin's siblings are picked. Arrays are [origins, candidates]."""

    traces: Traces
    cells: Integers
    known_until: Reals
    """The age up to which the candidate may be seen. Below zero for an empty place."""
    same_protocol: np.ndarray
    same_lot: np.ndarray
    warmer_c: Reals
    """How much warmer the candidate is kept. Zero where that is unknown."""


class Siblings(NamedTuple):
    """The siblings that were picked, as pairs of an origin and a trace."""

    traces: Traces
    origin: Integers
    rank: Integers
    cell: Integers
    known_until: Reals
    same_protocol: np.ndarray
    features: Floats


def pick_siblings(origins: Origins, candidates: Candidates) -> Siblings:
    """For each origin, its most alike candidates: those of its protocol first, then those of its lot."""
    traces = candidates.traces
    origin, place = np.nonzero(candidates.known_until >= 0)
    cell = candidates.cells[origin, place]
    last = traces.reading_before(cell, candidates.known_until[origin, place])
    has_history = last - traces.first[cell] >= MIN_READINGS - 1
    origin, place, cell, until = (part[has_history] for part in (origin, place, cell, traces.elapsed[last]))

    edges = np.minimum(origins.elapsed[origin], until)[:, None] * COMPARED_EDGES
    own, theirs = origins.traces.means(origins.cells[origin], edges), traces.means(cell, edges)
    apart = squash(theirs[:, :1] - theirs[:, 1:]) - squash(own[:, :1] - own[:, 1:])
    same_protocol, same_lot = candidates.same_protocol[origin, place], candidates.same_lot[origin, place]
    # A sibling that is far younger has little to tell, however alike it has been.
    lead = np.log((until + 1) / origins.age[origin])
    distance = (
        np.abs(apart).mean(axis=1) - np.minimum(lead, 1) + OTHER_PROTOCOL * ~same_protocol + OTHER_LOT * ~same_lot
    )

    order = np.lexsort((distance, origin))
    rank = np.arange(len(order)) - np.searchsorted(origin[order], origin[order])
    kept, rank = order[rank < SIBLINGS_READ], rank[rank < SIBLINGS_READ]
    warmer = np.clip(candidates.warmer_c[origin, place] / 15, -2, 2)
    start_apart = np.arcsinh((theirs[:, 0] - own[:, 0]) / 0.02)
    bend_apart = squash(theirs[:, -2] - theirs[:, -1]) - squash(own[:, -2] - own[:, -1])
    likeness = [np.ones(len(cell)), same_protocol, same_lot, warmer, np.abs(warmer), np.clip(lead, -3, 3)]
    compared = np.column_stack([*likeness, start_apart, bend_apart, apart, squash(theirs[:, :1] - theirs[:, 1:]) / 3])
    origin, cell, until = origin[kept], cell[kept], until[kept]
    features = [
        compared[kept],
        *_from_same_age(traces, cell, origins.elapsed[origin], until),
        *_from_same_loss(origins, origin, traces, cell, until),
    ]
    return Siblings(
        traces, origin, rank, cell, until, same_protocol[kept], np.column_stack(features).astype(np.float32)
    )


def sibling_inputs(origins: Origins, siblings: Siblings) -> Floats:
    """[origins, SIBLINGS_READ, SIBLING_FEATURES]. An empty place is all zeros, and the first feature says which."""
    inputs = np.zeros((len(origins.cells), SIBLINGS_READ, SIBLING_FEATURES), np.float32)
    inputs[siblings.origin, siblings.rank] = siblings.features
    return inputs


def _from_same_age(traces: Traces, cell: Integers, elapsed: Reals, until: Reals) -> list[Reals]:
    """What each sibling did after it was as old as the cell is now."""
    future = future_after(traces, cell, elapsed, traces.at(cell, elapsed[:, None])[:, 0], until)
    known = np.isfinite(future.drops)
    return [np.where(known, future.drops / 2, 0), known, *_ladder_features(future.ladder, future.reached)]


def _from_same_loss(origins: Origins, origin: Integers, traces: Traces, cell: Integers, until: Reals) -> list[Reals]:
    """What each sibling did after it had lost as much as the cell has now. It shows the shape, whatever the pace."""
    loss = np.maximum(origins.means(1 - COMPARED_EDGES).max(axis=1) - origins.level, LEAST_LOSS)[origin]
    peak = traces.means(cell, np.minimum(origins.elapsed[origin], until)[:, None] * COMPARED_EDGES).max(axis=1)
    passed = traces.passage(cell, (peak - loss)[:, None])[:, 0]
    got_there = passed <= until
    start = np.clip(passed, 1, until)
    older, newer = traces.means(cell, start[:, None] * np.array([0.75, 0.875, 1])).T
    fade = squash(8 * (older - newer))
    pace = np.clip(np.log((start + 1) / origins.age[origin]), -3, 3)
    ladder, reached = ladder_after(traces, cell, start, peak - loss, until)
    placed = [got_there, pace, fade / 3, fade - squash(origins.fade(0.25))[origin]]
    return [np.column_stack(placed), *_ladder_features(ladder, reached)]


def _ladder_features(ladder: Reals, reached: np.ndarray) -> list[Reals]:
    return [np.where(reached, (ladder - LADDER_ANCHOR) / 1.5, 0), reached]
