"""Finds a cell's half cycles: the charges and discharges that are left once pulses and braking are netted out.

No size of cell is assumed. A reversal is judged by how long it lasts, by the moves on either side of it, and by
whether it takes the cell from one voltage limit to the other, as even a dying cell's last discharges do.
"""

from typing import NamedTuple

import numpy as np

from fadecast.schemas.frames import Array, Frame, length, run_starts

# Resistance pulses last up to 30 s, and braking up to a minute.
LONGEST_PULSE_S = 120
# A longer reversal is still no half cycle if it is under the first share of the move on one side of it, or under the
# second of the moves on both sides while the cell is neither full nor empty.
NEGLIGIBLE, INTERRUPTION = 0.02, 0.6
# A move is at a voltage limit if it comes within this share of the range between the two.
AT_LIMIT = 0.04
# Limits that lie closer than this are those of a few pulses, not of the cell.
NARROWEST_RANGE_V = 0.3
# Shares of the largest move: one that is large enough to show a limit, and one that may be a whole half cycle.
LARGE, WHOLE = 0.3, 0.5


class Move(NamedTuple):
    """A change in the state of charge, over the steps from `first` to `last`."""

    first: int
    last: int
    ah: float
    """Positive for a charge."""
    seconds: float
    at_limit: bool
    is_sweep: bool
    """Part of a charge to the upper limit and a discharge straight to the lower."""


def half_cycles(steps: Frame) -> tuple[Array, Array, Array]:
    """The first step, the last step and the direction of each half cycle. Pulses at either end of life are in none."""
    first = run_starts(steps["direction"])
    last = np.append(first[1:], length(steps)) - 1
    direction = steps["direction"][first]
    size = np.add.reduceat(steps["capacity_ah"], first)
    # A step that has a single row may have lasted for hours, which its charge shows.
    by_charge_s = 3600 * steps["capacity_ah"] / np.maximum(steps["current_a"], 1e-30)
    seconds = np.add.reduceat(by_charge_s, first)
    reached_v = np.maximum.reduceat(steps["limit_v"] * steps["direction"], first) * direction
    at_limit = _at_limit(reached_v, direction, size)
    sweeps = (direction[:-1] > 0) & at_limit[:-1] & at_limit[1:]
    is_sweep = np.append(sweeps, False) | np.append(False, sweeps)
    # Most logs have no reversal that could be a pulse, and are spared the loop.
    shorter, longer = np.minimum(size[:-2], size[2:]), np.maximum(size[:-2], size[2:])
    is_small = (seconds[1:-1] <= LONGEST_PULSE_S) | (size[1:-1] < INTERRUPTION * longer)
    if np.any(~is_sweep[1:-1] & (size[1:-1] <= shorter) & is_small):
        columns = (column.tolist() for column in (first, last, size * direction, seconds, at_limit, is_sweep))
        moves = _netted(list(map(Move._make, zip(*columns, strict=True))))
        first, last, net_ah, seconds, _, is_sweep = map(np.array, zip(*moves, strict=True))
        size, direction = np.abs(net_ah), steps["direction"][first]
    # Pulses before the first half cycle and after the last have nothing to be folded into.
    is_pulse = (seconds <= LONGEST_PULSE_S) | ((direction < 0) & (size < NEGLIGIBLE * size.max()))
    real = np.flatnonzero(~is_pulse | is_sweep | (size == size.max()))
    life = slice(real[0], real[-1] + 1)
    return first[life], last[life], direction[life]


def _at_limit(reached_v: Array, direction: Array, size: Array) -> Array:
    """Whether each move gets as far as most of the large ones do. Never, in a log with no real charge."""
    charging = direction > 0
    if charging.all() or not charging.any():
        return np.zeros(len(size), bool)
    top_v = _usual(reached_v[charging], size[charging])
    # Of a discharge that braking cuts into pieces, only the last piece gets to the limit.
    is_steady = size[~charging].max() > WHOLE * size[charging].max()
    bottom_v = -_usual(-reached_v[~charging], size[~charging]) if is_steady else reached_v[~charging].min()
    if top_v - bottom_v < NARROWEST_RANGE_V or size[charging].max() < WHOLE * size.max():
        return np.zeros(len(size), bool)
    margin_v = AT_LIMIT * (top_v - bottom_v)
    return np.where(charging, reached_v >= top_v - margin_v, reached_v <= bottom_v + margin_v)


def _usual(reached_v: Array, size: Array) -> float:
    """The voltage that three in four of the large moves stay under."""
    large = np.sort(reached_v[size >= LARGE * size.max()])
    return float(large[(3 * len(large)) // 4])


def _netted(moves: list[Move]) -> list[Move]:
    """Folds each pulse into the moves around it, innermost first, as rainflow counting does."""
    kept: list[Move] = []
    for move in moves:
        kept.append(move)
        while len(kept) >= 3 and _is_pulse(*kept[-3:]):
            after, pulse, before = kept.pop(), kept.pop(), kept.pop()
            net_ah = before.ah + pulse.ah + after.ah
            seconds = before.seconds + after.seconds
            at_limit, is_sweep = before.at_limit or after.at_limit, before.is_sweep or after.is_sweep
            kept.append(Move(before.first, after.last, net_ah, seconds, at_limit, is_sweep))
    return kept


def _is_pulse(before: Move, move: Move, after: Move) -> bool:
    size, before_ah, after_ah = abs(move.ah), abs(before.ah), abs(after.ah)
    # In the cold, braking and load also reach both limits, but the cell then gives far more than it was given.
    is_cold_braking = move.ah > 0 and move.seconds <= LONGEST_PULSE_S and size < LARGE * after_ah
    if (move.is_sweep and not is_cold_braking) or size > before_ah or size > after_ah:
        return False
    if move.seconds <= LONGEST_PULSE_S or size < NEGLIGIBLE * max(before_ah, after_ah):
        return True
    return size < INTERRUPTION * min(before_ah, after_ah) and not before.at_limit
