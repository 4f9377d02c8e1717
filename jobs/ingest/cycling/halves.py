"""Finds a cell's half cycles: the charges and discharges that are left once pulses and braking are netted out.

No size of cell is assumed. A reversal is judged by how long it lasts, by the moves on either side of it, and by
whether it takes the cell from one voltage limit to the other, as even a dying cell's last discharges do.
"""

from typing import NamedTuple

import numpy as np

from schemas.frames import Array, Frame, length, run_starts

# Resistance pulses last up to 30 s, and braking up to a minute.
LONGEST_PULSE_S = 120
# A longer reversal is still no half cycle if it is under the first share of the move on one side of it, or under the
# second of the moves on both sides while the cell is neither full nor empty.
NEGLIGIBLE, INTERRUPTION = 0.02, 0.6
# A move is at a voltage limit if it comes within this share of the range between the two.
AT_LIMIT = 0.04
# Limits that lie closer than this are those of a few pulses, not of the cell.
NARROWEST_RANGE_V = 0.3


class Move(NamedTuple):
    """A change in the state of charge, over the steps from `first` to `last`."""

    first: int
    last: int
    ah: float
    """Positive for a charge."""
    is_brief: bool
    at_limit: bool
    is_sweep: bool
    """Part of a charge to the upper limit and a discharge straight to the lower."""


def half_cycles(steps: Frame) -> tuple[Array, Array, Array]:
    """The first step, the last step and the direction of each half cycle. Pulses at either end of life are in none."""
    first = run_starts(steps["direction"])
    last = np.append(first[1:], length(steps)) - 1
    direction = steps["direction"][first]
    size = np.maximum(np.add.reduceat(steps["capacity_ah"], first), 0)
    # A step that has a single row may have lasted for hours, which its charge shows.
    by_charge_s = 3600 * np.abs(steps["capacity_ah"]) / np.maximum(steps["current_a"], 1e-30)
    is_brief = np.add.reduceat(by_charge_s, first) <= LONGEST_PULSE_S
    reached_v = np.maximum.reduceat(steps["limit_v"] * steps["direction"], first) * direction
    at_limit = _at_limit(reached_v, direction, size)
    sweeps = (direction[:-1] > 0) & at_limit[:-1] & at_limit[1:]
    is_sweep = np.append(sweeps, False) | np.append(False, sweeps)
    if is_sweep[1:-1].all() and not is_brief[[0, -1]].any():
        return first, last, direction
    signed = np.add.reduceat(steps["capacity_ah"], first) * direction
    columns = (first, last, signed, is_brief, at_limit, is_sweep)
    moves = _without_loose_ends(_netted(list(map(Move._make, zip(*(c.tolist() for c in columns), strict=True)))))
    first, last = np.array([move[:2] for move in moves]).T
    return first, last, steps["direction"][first]


def _at_limit(reached_v: Array, direction: Array, size: Array) -> Array:
    """Whether each move gets as far as most of the large ones do. Never, in a log with no real charge."""
    charging = direction > 0
    if charging.all() or not charging.any():
        return np.zeros(len(size), bool)
    top_v = _usual(reached_v[charging], size[charging])
    is_steady = size[~charging].max() > 0.1 * size[charging].max()
    bottom_v = -_usual(-reached_v[~charging], size[~charging]) if is_steady else reached_v[~charging].min()
    if top_v - bottom_v < NARROWEST_RANGE_V or size[charging].max() < 0.5 * size.max():
        return np.zeros(len(size), bool)
    margin_v = AT_LIMIT * (top_v - bottom_v)
    return np.where(charging, reached_v >= top_v - margin_v, reached_v <= bottom_v + margin_v)


def _usual(reached_v: Array, size: Array) -> float:
    """The voltage that three in four of the large moves stay under."""
    large = np.sort(reached_v[size >= 0.3 * size.max()])
    return float(large[(3 * len(large)) // 4])


def _netted(moves: list[Move]) -> list[Move]:
    """Folds each pulse into the moves around it, innermost first, as rainflow counting does."""
    kept: list[Move] = []
    for move in moves:
        kept.append(move)
        while len(kept) >= 3 and _is_pulse(*kept[-3:]):
            after, pulse, before = kept.pop(), kept.pop(), kept.pop()
            net_ah = before.ah + pulse.ah + after.ah
            is_brief = before.is_brief and after.is_brief and abs(net_ah) <= max(abs(before.ah), abs(after.ah)) * 1.5
            at_limit = before.at_limit or after.at_limit
            kept.append(Move(before.first, after.last, net_ah, is_brief, at_limit, before.is_sweep or after.is_sweep))
    return kept


def _is_pulse(before: Move, move: Move, after: Move) -> bool:
    size, before_ah, after_ah = abs(move.ah), abs(before.ah), abs(after.ah)
    if move.is_sweep or size > before_ah or size > after_ah:
        return False
    if move.is_brief or size < NEGLIGIBLE * max(before_ah, after_ah):
        return True
    return size < INTERRUPTION * min(before_ah, after_ah) and not before.at_limit


def _without_loose_ends(moves: list[Move]) -> list[Move]:
    """Drops the pulses before the first half cycle and after the last, which have nothing to be folded into."""
    largest = max(range(len(moves)), key=lambda place: abs(moves[place].ah))
    least_ah = NEGLIGIBLE * abs(moves[largest].ah)

    def is_loose(move: Move) -> bool:
        return not move.is_sweep and (move.is_brief or (move.ah < 0 and -move.ah < least_ah))

    real = [place for place, move in enumerate(moves) if place == largest or not is_loose(move)]
    return moves[real[0] : real[-1] + 1]
