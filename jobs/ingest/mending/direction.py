"""Which way the current flows, whatever sign the cycler gave it."""

from itertools import pairwise

import numpy as np

from fadecast.jobs.ingest.mending.sampling import changes, filled_forward, quantile, thinned
from fadecast.schemas.frames import Array, Frame, run_starts
from fadecast.schemas.logs import CHARGED, CURRENT, DISCHARGED, STATE, TIME, VOLTAGE, Reading

# Shares of the log's highest current: under the first the cell rests, and under the second it may be noise at rest.
REST_SHARE_OF_CURRENT, NOISE_SHARE_OF_CURRENT = 0.002, 0.02
# A voltage has a trend if it moves by the first, and is held if it stays within the second.
CLEAR_TREND_V, HOLD_V = 0.02, 0.005
# A charge has turned into a discharge once the voltage is back by this share of its range.
TURN_SHARE_OF_RANGE = 0.35
# No noise, and no relaxation after a step, moves the voltage this far.
REAL_STEP_V = 0.3
# How much of the voltage's jump at a step's start or end counts towards its trend.
LARGEST_ONSET_V = 0.05


def directions(samples: Frame) -> Array:
    """1 while charging, -1 while discharging and 0 at rest."""
    current = samples[CURRENT]
    sizes = np.abs(thinned(current))
    rest_a = REST_SHARE_OF_CURRENT * quantile(sizes[sizes > 0], 0.99)
    direction: Array = (current > rest_a).view(np.int8) - (current < -rest_a).view(np.int8)
    if np.mean((sizes > 0) & (sizes <= rest_a)) > 0.01:
        _find_slow_steps(samples, direction)
    return direction


def settle_sign(reading: Reading) -> None:
    """Makes charging positive, by the state column, else by the counters or the voltage."""
    columns = reading.columns
    current, direction = columns[CURRENT], directions(columns)
    if not direction.any():
        return
    # Noise at rest has either sign, and the voltage drifts under it.
    noise_a = NOISE_SHARE_OF_CURRENT * np.abs(thinned(current)).max()
    one_sign = current.min() >= -noise_a or current.max() <= noise_a
    strong = direction * (np.abs(current) > noise_a) if one_sign else direction
    stated = columns[STATE] if STATE in columns and np.any(columns[STATE] * direction) else None
    if one_sign and (unsigned := _direction_of_unsigned(columns, strong, stated)):
        true, evidence = unsigned
        if np.any(true * strong < 0):
            columns[CURRENT] = np.abs(current) * true
            reading.note("current_sign", f"The current has no sign; its direction is taken from {evidence}.")
        return
    is_reversed = _voltage_opposes(columns, direction) if stated is None else np.dot(stated, direction) < 0
    if is_reversed:
        columns[CURRENT] = -current
        evidence = "the voltage" if stated is None else "the state column"
        reading.note("current_sign", f"The current is positive in discharge, as {evidence} shows; it is reversed.")


def _find_slow_steps(samples: Frame, direction: Array) -> None:
    """Marks in `direction` the steps whose current is as small as noise, but keeps its sign and moves the voltage.

    A C/50 check-up among fast pulses is one.
    """
    current, voltage, time = samples[CURRENT], samples[VOLTAGE], samples[TIME]
    starts = run_starts(direction, np.sign(current))
    stops = np.append(starts[1:], len(current)) - 1
    moved = np.abs(np.add.reduceat(current * changes(time), starts))
    rise = (voltage[stops] - voltage[starts]) * np.sign(current[starts])
    for run in np.flatnonzero((direction[starts] == 0) & (moved > 0.2 * moved.max()) & (rise > REAL_STEP_V)):
        direction[starts[run] : stops[run] + 1] = np.sign(current[starts[run]])


def _direction_of_unsigned(columns: Frame, direction: Array, stated: Array | None) -> tuple[Array, str] | None:
    """Each row's true direction and what shows it, or None if nothing does."""
    if stated is not None:
        return _spread(stated), "the state column"
    if CHARGED in columns and DISCHARGED in columns:
        charged, discharged = (_rises(columns[name]) for name in (CHARGED, DISCHARGED))
        counted = np.sign(charged - discharged) * (direction != 0)
        follows_current = np.count_nonzero(counted) > 0.7 * np.count_nonzero(direction)
        if counted.min() < 0 < counted.max() or follows_current:
            return _spread_over_steps(counted, direction), "the capacity counters"
    trend = _trend(columns[VOLTAGE], direction != 0) if direction.min() >= 0 else None
    return None if trend is None else (trend, "the voltage")


def _rises(counter: Array) -> Array:
    size = np.abs(filled_forward(counter))
    moved = changes(size)
    return np.nan_to_num(np.where(moved < 0, size, moved))


def _spread(signs: Array) -> Array:
    """The signs, with each zero replaced by the sign before it."""
    return filled_forward(np.where(signs == 0, np.nan, signs))


def _spread_over_steps(counted: Array, direction: Array) -> Array:
    """Spreads the counters' direction over the rows in which they stand still, as a coarse one does early in a step."""
    starts = run_starts(direction != 0)
    known = np.where(counted == 0, np.nan, counted)
    ahead, behind = filled_forward(known[::-1])[::-1], filled_forward(known)
    seen = np.cumsum(counted != 0)
    seen_before_run = np.repeat(seen[starts] - (counted[starts] != 0), np.diff(starts, append=len(seen)))
    return np.where(seen > seen_before_run, behind, ahead)


def _trend(voltage: Array, flowing: Array) -> Array | None:
    """Up or down for each stretch of current, if some take the voltage up and others down."""
    signs = np.zeros(len(voltage))
    least_turn_v = max(TURN_SHARE_OF_RANGE * float(np.ptp(voltage)), REAL_STEP_V)
    for start, stop in pairwise([*run_starts(flowing), len(voltage)]):
        if not flowing[start]:
            continue
        turns = _turning_points(voltage[start:stop], least_turn_v, opens_log=not start)
        for first, end in pairwise([start, *(start + turn for turn in turns), stop]):
            # The voltage also steps with the current as that starts, and back as it stops.
            onset = voltage[first] - voltage[max(first - 1, 0)]
            release = voltage[end - 1] - voltage[min(end, len(voltage) - 1)]
            rise = (
                voltage[end - 1] - voltage[first] + np.clip([onset, release], -LARGEST_ONSET_V, LARGEST_ONSET_V).sum()
            )
            if abs(rise) > CLEAR_TREND_V and (not turns or end - first > 3):
                signs[first:end] = np.sign(rise)
    return _spread(signs) if signs.min() < 0 < signs.max() else None


def _turning_points(levels: Array, least_v: float, opens_log: bool) -> list[int]:
    """The first row after each peak or trough. A constant-voltage hold belongs to the step that led to it."""
    moves_v = np.max(np.maximum.accumulate(levels) - levels), np.max(levels - np.minimum.accumulate(levels))
    first_move_v = LARGEST_ONSET_V if opens_log else least_v / 2  # A log may open late in a step.
    if max(moves_v) < least_v or min(moves_v) < (first_move_v if opens_log else least_v):
        return []
    values = levels.tolist()
    sign = 1 if values[np.argmax(np.abs(levels - values[0]) > first_move_v)] > values[0] else -1
    extreme, held_until, turns = values[0], 0, []
    for row, value in enumerate(values):
        beyond = (value - extreme) * sign
        if beyond > -HOLD_V:
            extreme, held_until = value if beyond > 0 else extreme, row
        elif beyond < -least_v:
            turns.append(held_until + 1)
            sign, extreme, held_until = -sign, value, row
    if (values[-1] - extreme) * sign < -least_v / 3:  # The log ends early in a step.
        turns.append(held_until + 1)
    return turns


def _voltage_opposes(columns: Frame, direction: Array) -> bool:
    """Whether the voltage falls under a steady positive current, and rises under a negative one."""
    voltage, current = columns[VOLTAGE], columns[CURRENT]
    if not voltage.all() and voltage.any():  # Exactly zero is no reading.
        voltage, current, direction = (values[voltage != 0] for values in (voltage, current, direction))
    starts = run_starts(direction)
    stops = np.append(starts[1:], len(direction)) - 1
    if np.dot(voltage[stops] - voltage[starts], direction[starts]) > -CLEAR_TREND_V:
        return False
    steady = np.abs(changes(current)) < 0.05 * np.abs(current)
    return bool(np.dot(changes(voltage) * steady, direction) < -CLEAR_TREND_V)
