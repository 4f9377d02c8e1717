"""Finds a cell's half cycles: the charges and discharges that are left once pulses and braking are netted out.

A *move* is a run of consecutive steps in one direction. Each move is either a half cycle or a pulse within one.

No size of cell is assumed. A move is judged by how long it lasts, by the moves on either side of it, and by whether it
takes the cell from one voltage limit to the other, as even a dying cell's last discharges do.
"""

from typing import NamedTuple

import numpy as np

from fadecast.jobs.ingest.frames import length, run_starts
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.units import HOUR_S

# Resistance pulses last up to 30 s, and braking up to a minute.
MAX_PULSE_S = 120
# A longer move is still a pulse if its charge is under this share of the move on one side of it.
NEGLIGIBLE_SHARE = 0.02
# So is one under this share of the moves on both sides, while the cell is neither full nor empty.
INTERRUPTION_SHARE = 0.6
# However short, a discharge at either end of life is no pulse if it is over this share of the largest move.
MAX_END_PULSE_SHARE = 0.05
# A move is at a voltage limit if it comes within this share of the range between the two.
AT_LIMIT_SHARE = 0.04
# Limits that lie closer than this are those of a few pulses, not of the cell.
MIN_RANGE_V = 0.3
# A move over this share of the largest is large enough to show a voltage limit.
LARGE_MOVE_SHARE = 0.3
# One over this share may be a whole half cycle.
WHOLE_MOVE_SHARE = 0.5
# A voltage limit is this quantile of the voltages that the large moves reach, which ignores a few that go further.
USUAL_EXTREME_QUANTILE = 0.75


class HalfCycles(NamedTuple):
    """The index of each half cycle's first and last step, and its direction."""

    first: Array
    last: Array
    direction: Array


class _Move(NamedTuple):
    """A run of consecutive charge steps, or of discharge steps, from the index `first` to `last`."""

    first: int
    last: int
    ah: float
    """Positive for a charge."""
    seconds: float
    at_limit: bool
    is_sweep: bool
    """Whether it is part of a charge to the upper limit and a discharge straight to the lower."""


def find_half_cycles(steps: Frame) -> HalfCycles:
    """Return the half cycles of a cell's steps. Pulses before the first and after the last are in none."""
    first = run_starts(steps["direction"])
    last = np.append(first[1:], length(steps)) - 1
    direction = steps["direction"][first]
    size_ah = np.add.reduceat(steps["capacity_ah"], first)
    # A step that has a single row may have lasted for hours, which its charge shows.
    seconds = np.add.reduceat(HOUR_S * steps["capacity_ah"] / np.maximum(steps["current_a"], 1e-30), first)
    reached_v = np.maximum.reduceat(steps["limit_v"] * steps["direction"], first) * direction
    at_limit = _is_at_limit(reached_v, direction, size_ah)
    opens_sweep = (direction[:-1] > 0) & at_limit[:-1] & at_limit[1:]
    is_sweep = np.append(opens_sweep, False) | np.append(False, opens_sweep)

    if _may_hold_pulses(size_ah, seconds, is_sweep):  # Most logs do not, and are spared the loop.
        columns = (column.tolist() for column in (first, last, size_ah * direction, seconds, at_limit, is_sweep))
        moves = _net_out_pulses(list(map(_Move._make, zip(*columns, strict=True))))
        first, last, net_ah, seconds, at_limit, is_sweep = map(np.array, zip(*moves, strict=True))
        size_ah = np.abs(net_ah)
        direction = steps["direction"][first]

    # Pulses before the first half cycle and after the last have nothing to be folded into.
    share = size_ah / size_ah.max()
    is_discharge = direction < 0
    is_pulse = (seconds <= MAX_PULSE_S) & ~(is_discharge & (at_limit | (share > MAX_END_PULSE_SHARE)))
    is_pulse |= is_discharge & (share < NEGLIGIBLE_SHARE)
    real = np.flatnonzero(~is_pulse | is_sweep | (size_ah == size_ah.max()))
    life = slice(real[0], real[-1] + 1)
    return HalfCycles(first[life], last[life], direction[life])


def _may_hold_pulses(size_ah: Array, seconds: Array, is_sweep: Array) -> bool:
    """Return whether any charge or discharge is no larger than its neighbours, and may therefore be a pulse.

    It must also be short or small, and not part of a sweep between the voltage limits.
    """
    smaller_neighbour = np.minimum(size_ah[:-2], size_ah[2:])
    larger_neighbour = np.maximum(size_ah[:-2], size_ah[2:])
    is_small = (seconds[1:-1] <= MAX_PULSE_S) | (size_ah[1:-1] < INTERRUPTION_SHARE * larger_neighbour)
    return bool(np.any(~is_sweep[1:-1] & (size_ah[1:-1] <= smaller_neighbour) & is_small))


def _is_at_limit(reached_v: Array, direction: Array, size_ah: Array) -> Array:
    """Return a mask of the charges and discharges that reach the cell's usual upper or lower voltage limit.

    It is all false if the limits cannot be estimated, as when there is no substantial charge.
    """
    is_charge = direction > 0
    if is_charge.all() or not is_charge.any():
        return np.zeros(len(size_ah), bool)
    top_v = _usual_extreme(reached_v[is_charge], size_ah[is_charge])
    if size_ah[~is_charge].max() > WHOLE_MOVE_SHARE * size_ah[is_charge].max():
        bottom_v = -_usual_extreme(-reached_v[~is_charge], size_ah[~is_charge])
    else:  # Of a discharge that braking cuts into pieces, only the last piece gets to the limit.
        bottom_v = reached_v[~is_charge].min()
    if top_v - bottom_v < MIN_RANGE_V or size_ah[is_charge].max() < WHOLE_MOVE_SHARE * size_ah.max():
        return np.zeros(len(size_ah), bool)
    margin_v = AT_LIMIT_SHARE * (top_v - bottom_v)
    return np.where(is_charge, reached_v >= top_v - margin_v, reached_v <= bottom_v + margin_v)


def _usual_extreme(reached_v: Array, size_ah: Array) -> float:
    """Estimate the upper voltage limit, given the highest voltage of each charge and its size in Ah.

    It is the upper quartile of the large charges' voltages. For the lower limit, pass the discharges with their
    voltages negated, and negate the result.
    """
    of_large_moves = np.sort(reached_v[size_ah >= LARGE_MOVE_SHARE * size_ah.max()])
    return float(of_large_moves[int(USUAL_EXTREME_QUANTILE * len(of_large_moves))])


def _net_out_pulses(moves: list[_Move]) -> list[_Move]:
    """Merge each pulse with the charges or discharges on both sides of it, and return the moves that are left.

    A merged move holds the net charge of the three. Nested pulses are merged innermost first, as in rainflow counting.
    """
    kept: list[_Move] = []
    for move in moves:
        kept.append(move)
        while len(kept) >= 3 and _is_pulse(*kept[-3:]):
            before, pulse, after = kept[-3:]
            folded = _Move(
                first=before.first,
                last=after.last,
                ah=before.ah + pulse.ah + after.ah,
                seconds=before.seconds + after.seconds,
                at_limit=before.at_limit or after.at_limit,
                is_sweep=before.is_sweep or after.is_sweep,
            )
            kept[-3:] = [folded]
    return kept


def _is_pulse(before: _Move, move: _Move, after: _Move) -> bool:
    """Return whether `move` is only a pulse, such as braking, that interrupts a longer charge or discharge."""
    size_ah, before_ah, after_ah = abs(move.ah), abs(before.ah), abs(after.ah)
    # In the cold, braking and load also reach both limits, but the cell then gives far more than it was given.
    is_cold_braking = move.ah > 0 and move.seconds <= MAX_PULSE_S and size_ah < LARGE_MOVE_SHARE * after_ah
    if (move.is_sweep and not is_cold_braking) or size_ah > before_ah or size_ah > after_ah:
        return False
    if move.seconds <= MAX_PULSE_S or size_ah < NEGLIGIBLE_SHARE * max(before_ah, after_ah):
        return True
    empties_the_cell = move.ah < 0 and move.at_limit
    return size_ah < INTERRUPTION_SHARE * min(before_ah, after_ah) and not before.at_limit and not empties_the_cell
