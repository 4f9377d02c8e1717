"""Which way the current flows, whatever sign the cycler gave it."""

from itertools import pairwise

import numpy as np

from jobs.cycling.sampling import changes, filled_forward, quantile, thinned
from schemas.frames import Array, Frame, run_starts
from schemas.logs import CHARGED, CURRENT, DISCHARGED, STATE, TIME, VOLTAGE, Reading

REST_SHARE_OF_CURRENT = 0.002
CLEAR_TREND_V = 0.02
TURN_SHARE_OF_RANGE = 0.35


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
    one_sign = direction.min() >= 0 or direction.max() <= 0
    stated = columns[STATE] if STATE in columns and np.any(columns[STATE] * direction) else None
    if one_sign and (unsigned := _direction_of_unsigned(columns, direction, stated)):
        true, evidence = unsigned
        if np.any(true * direction < 0):
            columns[CURRENT] = np.abs(current) * true
            reading.note("current_sign", f"The current has no sign; its direction is taken from {evidence}.")
    elif np.dot(stated, direction) < 0 if stated is not None else _voltage_opposes(columns, direction):
        columns[CURRENT] = -current
        evidence = "the voltage" if stated is None else "the state column"
        reading.note("current_sign", f"The current is positive in discharge, as {evidence} shows; it is reversed.")


def _find_slow_steps(samples: Frame, direction: Array) -> None:
    """A C/50 check-up among fast pulses is as small as noise, but it keeps its sign and moves the voltage."""
    current, voltage, time = samples[CURRENT], samples[VOLTAGE], samples[TIME]
    starts = run_starts(direction, np.sign(current))
    stops = np.append(starts[1:], len(current)) - 1
    moved = np.abs(np.add.reduceat(current * changes(time), starts))
    rise = (voltage[stops] - voltage[starts]) * np.sign(current[starts])
    for run in np.flatnonzero((direction[starts] == 0) & (moved > 0.2 * moved.max()) & (rise > 0.3)):
        direction[starts[run] : stops[run] + 1] = np.sign(current[starts[run]])


def _direction_of_unsigned(columns: Frame, direction: Array, stated: Array | None) -> tuple[Array, str] | None:
    if stated is not None:
        return _spread(stated), "the state column"
    if CHARGED in columns and DISCHARGED in columns:
        charged, discharged = (_rises(columns[name]) for name in (CHARGED, DISCHARGED))
        counted = np.sign(charged - discharged) * (direction != 0)
        if counted.min() < 0 < counted.max():
            return _by_majority(counted, direction), "the capacity counters"
    trend = _trend(columns[VOLTAGE], np.flatnonzero(direction))
    return None if trend is None else (trend, "the voltage")


def _rises(counter: Array) -> Array:
    size = np.abs(filled_forward(counter))
    moved = changes(size)
    return np.nan_to_num(np.where(moved < 0, size, moved))


def _spread(signs: Array) -> Array:
    """Rows without a sign take the one before."""
    return filled_forward(np.where(signs == 0, np.nan, signs))


def _by_majority(counted: Array, direction: Array) -> Array:
    """A coarse counter is silent for a step's first rows, which so belong with those that follow."""
    starts = run_starts(direction != 0)
    known = np.where(counted == 0, np.nan, counted)
    ahead, behind = filled_forward(known[::-1])[::-1], filled_forward(known)
    seen = np.cumsum(counted != 0)
    seen_before_run = np.repeat(seen[starts] - (counted[starts] != 0), np.diff(starts, append=len(seen)))
    return np.where(seen > seen_before_run, behind, ahead)


def _trend(voltage: Array, active: Array) -> Array | None:
    """Up or down between the voltage's turning points, if it both climbs and sinks gradually under current."""
    levels = voltage[active]
    swing = float(np.ptp(levels))
    moves = np.diff(levels)
    gradual = np.abs(moves) < 0.15 * swing
    if swing < 0.3 or abs(moves[gradual].sum()) > 0.9 * np.abs(moves[gradual]).sum():
        return None
    turns = _turning_points(levels, TURN_SHARE_OF_RANGE * swing)
    signs = np.zeros(len(voltage))
    for start, stop in pairwise([0, *turns, len(levels)]):
        net = moves[start : stop - 1].sum()
        if stop - start < 4 or abs(net) < 0.05 * swing:
            continue
        signs[active[start:stop]] = np.sign(net)
    return _spread(signs) if signs.min() < 0 < signs.max() else None


def _turning_points(levels: Array, least_v: float) -> list[int]:
    """The first row after each peak or trough. A constant-voltage hold belongs to the step that led to it."""
    hold_v = min(0.005, least_v / 20)
    values = levels.tolist()
    first_move = int(np.argmax(np.abs(levels - values[0]) > least_v))
    sign, extreme, held_until, turns = (1 if values[first_move] > values[0] else -1), values[0], 0, []
    for row, value in enumerate(values):
        beyond = (value - extreme) * sign
        if beyond > -hold_v:
            extreme, held_until = value if beyond > 0 else extreme, row
        elif beyond < -least_v:
            turns.append(held_until + 1)
            sign, extreme, held_until = -sign, value, row
    if (values[-1] - extreme) * sign < -least_v / 3:  # The log ends early in a step.
        turns.append(held_until + 1)
    return turns


def _voltage_opposes(columns: Frame, direction: Array) -> bool:
    """Under a steady positive current the voltage must rise."""
    voltage, current = columns[VOLTAGE], columns[CURRENT]
    starts = run_starts(direction)
    stops = np.append(starts[1:], len(direction)) - 1
    if np.dot(voltage[stops] - voltage[starts], direction[starts]) > -CLEAR_TREND_V:
        return False
    steady = np.abs(changes(current)) < 0.05 * np.abs(current)
    return bool(np.dot(changes(voltage) * steady, direction) < -CLEAR_TREND_V)
