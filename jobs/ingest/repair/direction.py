"""Works out which way the current flows, whatever sign the cycler gave it."""

from itertools import pairwise

import numpy as np

from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.frames import run_starts
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.quantities import CHARGE_COUNTER, DISCHARGE_COUNTER, STATE
from fadecast.jobs.ingest.repair.sampling import changes, fill_forward, quantile, subsample
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.measurement_columns import CURRENT, TIME, VOLTAGE

# Under this share of the log's highest current, the cell rests.
REST_SHARE_OF_CURRENT = 0.002
# Under this share, a current may be noise at rest.
NOISE_SHARE_OF_CURRENT = 0.02
# The highest current is taken as this quantile, which ignores spikes.
PEAK_CURRENT_QUANTILE = 0.99
# Slow steps are looked for if this share of the rows have a current that is tiny but not zero. One must move this
# share of the largest step's charge.
TINY_CURRENT_ROWS = 0.01
SLOW_STEP_SHARE = 0.2
# A counter that changes by less than this share of its value only shows the rounding of floats.
COUNTER_FLICKER = 1e-9
# The counters give the direction if they move in this share of the rows in which current flows.
COUNTED_ROWS_SHARE = 0.7
# A current is steady if it changes by less than this share from row to row.
STEADY_CURRENT = 0.05
# A voltage has a trend if it moves by this much.
CLEAR_TREND_V = 0.02
# It is held if it stays within this.
HOLD_V = 0.005
# A charge has turned into a discharge once the voltage is back by this share of its range.
TURN_SHARE_OF_RANGE = 0.35
# Between two turns, this many rows or fewer show no trend.
MAX_BLIP_ROWS = 3
# The turning distance is divided by these to find the direction of a first step, and a last step that is cut short.
FIRST_TURN_DIVISOR = 2
LAST_TURN_DIVISOR = 3
# No noise, and no relaxation after a step, moves the voltage this far.
REAL_STEP_V = 0.3
# How much of the voltage's jump at a step's start or end counts towards its trend.
MAX_ONSET_V = 0.05


def directions(samples: Frame) -> Array:
    """Return for each row 1 while charging, -1 while discharging and 0 at rest."""
    current = samples[CURRENT]
    sizes = np.abs(subsample(current))
    rest_a = REST_SHARE_OF_CURRENT * quantile(sizes[sizes > 0], PEAK_CURRENT_QUANTILE)
    direction: Array = (current > rest_a).view(np.int8) - (current < -rest_a).view(np.int8)
    if np.mean((sizes > 0) & (sizes <= rest_a)) > TINY_CURRENT_ROWS:
        return _with_slow_steps(samples, direction)
    return direction


def repair_sign(log: RawTable) -> RawTable:
    """Return the log with charging positive, going by its state column, else by its counters or its voltage."""
    columns = log.columns
    current = columns[CURRENT]
    direction = directions(columns)
    if not direction.any():
        return log
    stated = columns[STATE] if STATE in columns and np.any(columns[STATE] * direction) else None
    # Noise at rest has either sign, and the voltage drifts under it.
    noise_a = NOISE_SHARE_OF_CURRENT * np.abs(subsample(current)).max()
    if current.min() >= -noise_a or current.max() <= noise_a:
        above_noise = direction * (np.abs(current) > noise_a)
        if found := _direction_of_unsigned_current(columns, above_noise, stated):
            true_direction, evidence = found
            if not np.any(true_direction * above_noise < 0):
                return log
            detail = f"The current has no sign; its direction is taken from {evidence}."
            log = log.with_columns({CURRENT: np.abs(current) * true_direction})
            return log.with_findings(Finding.info("current_sign", detail))
    is_reversed = _voltage_opposes(columns, direction) if stated is None else np.dot(stated, direction) < 0
    if not is_reversed:
        return log
    evidence = "the voltage" if stated is None else "the state column"
    detail = f"The current is positive in discharge, as {evidence} shows; it is reversed."
    return log.with_columns({CURRENT: -current}).with_findings(Finding.info("current_sign", detail))


def counter_rises(counter: Array) -> Array:
    """Return how far a counter has risen in each row. One that falls has started again from zero."""
    level = np.abs(fill_forward(counter))
    moved = changes(level)
    moved[np.abs(moved) <= COUNTER_FLICKER * level] = 0
    return np.where(moved < 0, level, moved)


def _with_slow_steps(samples: Frame, direction: Array) -> Array:
    """Return the directions with very slow steps added, which would otherwise pass for rests.

    Their current is as small as noise, yet steadily moves the voltage. A C/50 check-up among fast pulses is one.
    """
    current, voltage = samples[CURRENT], samples[VOLTAGE]
    starts = run_starts(direction, np.sign(current))
    lengths = np.diff(starts, append=len(current))
    signs = np.sign(current[starts])
    moved = np.abs(np.add.reduceat(current * changes(samples[TIME]), starts))
    follows_v = (voltage[starts + lengths - 1] - voltage[starts]) * signs
    is_slow_step = (direction[starts] == 0) & (moved > SLOW_STEP_SHARE * moved.max()) & (follows_v > REAL_STEP_V)
    return np.repeat(np.where(is_slow_step, signs, direction[starts]).astype(np.int8), lengths)


def _direction_of_unsigned_current(columns: Frame, direction: Array, stated: Array | None) -> tuple[Array, str] | None:
    """Infer whether each row charges (1) or discharges (-1), for a log whose current has only one sign.

    Return those directions and the name of the evidence: the state column `stated`, else the capacity counters, else
    the voltage. Return None if none of them shows the direction.
    """
    if stated is not None:
        return _fill_zeros(stated), "the state column"
    if CHARGE_COUNTER in columns and DISCHARGE_COUNTER in columns:
        put_in, taken_out = (
            np.nan_to_num(counter_rises(columns[name])) for name in (CHARGE_COUNTER, DISCHARGE_COUNTER)
        )
        counted = np.sign(put_in - taken_out) * (direction != 0)
        follows_current = np.count_nonzero(counted) > COUNTED_ROWS_SHARE * np.count_nonzero(direction)
        if counted.min() < 0 < counted.max() or follows_current:
            return _fill_zeros_within_steps(counted, direction), "the capacity counters"
    trend = _voltage_trend(columns[VOLTAGE], direction != 0) if direction.min() >= 0 else None
    return None if trend is None else (trend, "the voltage")


def _fill_zeros(signs: Array) -> Array:
    """Return the signs, with each zero replaced by the sign before it."""
    return fill_forward(np.where(signs == 0, np.nan, signs))


def _fill_zeros_within_steps(counted: Array, direction: Array) -> Array:
    """Return `counted`, each row's direction according to the counters, with its zeros filled in.

    A zero takes the direction before it, or the one after it if the counters have not yet moved in its step. A coarse
    counter stands still early in a step. `direction` only says where current flows.
    """
    starts = run_starts(direction != 0)
    moves_so_far = np.cumsum(counted != 0)
    moves_before_step = np.repeat(moves_so_far[starts] - (counted[starts] != 0), np.diff(starts, append=len(counted)))
    has_moved_in_step = moves_so_far > moves_before_step
    return np.where(has_moved_in_step, _fill_zeros(counted), _fill_zeros(counted[::-1])[::-1])


def _voltage_trend(voltage: Array, is_flowing: Array) -> Array | None:
    """Return 1 or -1 for each row, if some stretches of current take the voltage up and others down. Else None."""
    signs = np.zeros(len(voltage))
    turn_v = max(TURN_SHARE_OF_RANGE * float(np.ptp(voltage)), REAL_STEP_V)
    for start, stop in pairwise([*run_starts(is_flowing), len(voltage)]):
        if not is_flowing[start]:
            continue
        turns = _turning_points(voltage[start:stop], turn_v, opens_log=start == 0)
        for first, end in pairwise([start, *(start + turn for turn in turns), stop]):
            # The voltage also steps with the current as that starts, and back as it stops.
            onset_v = voltage[first] - voltage[max(first - 1, 0)]
            release_v = voltage[end - 1] - voltage[min(end, len(voltage) - 1)]
            jumps_v = np.clip([onset_v, release_v], -MAX_ONSET_V, MAX_ONSET_V).sum()
            rise_v = voltage[end - 1] - voltage[first] + jumps_v
            if abs(rise_v) > CLEAR_TREND_V and (not turns or end - first > MAX_BLIP_ROWS):
                signs[first:end] = np.sign(rise_v)
    return _fill_zeros(signs) if signs.min() < 0 < signs.max() else None


def _turning_points(voltage: Array, turn_v: float, opens_log: bool) -> list[int]:
    """Return the index of the first row after each peak or trough from which the voltage retreats by `turn_v`.

    A constant-voltage hold belongs to the step that led to it. `opens_log` says that these are the log's first rows.
    """
    largest_fall_v = np.max(np.maximum.accumulate(voltage) - voltage)
    largest_rise_v = np.max(voltage - np.minimum.accumulate(voltage))
    first_move_v = MAX_ONSET_V if opens_log else turn_v / FIRST_TURN_DIVISOR  # A log may open late in a step.
    smaller_move_v, larger_move_v = sorted((largest_fall_v, largest_rise_v))
    if larger_move_v < turn_v or smaller_move_v < (first_move_v if opens_log else turn_v):
        return []
    values = voltage.tolist()
    first_moved_row = np.argmax(np.abs(voltage - values[0]) > first_move_v)
    sign = 1 if values[first_moved_row] > values[0] else -1
    extreme_v = values[0]
    last_row_at_extreme = 0
    turns = []
    for row, value in enumerate(values):
        beyond_v = (value - extreme_v) * sign
        has_turned = beyond_v < -turn_v
        if has_turned:
            turns.append(last_row_at_extreme + 1)
            sign = -sign
        if beyond_v > 0 or has_turned:
            extreme_v = value
        if beyond_v > -HOLD_V or has_turned:
            last_row_at_extreme = row
    if (values[-1] - extreme_v) * sign < -turn_v / LAST_TURN_DIVISOR:  # The log ends early in a step.
        turns.append(last_row_at_extreme + 1)
    return turns


def _voltage_opposes(columns: Frame, direction: Array) -> bool:
    """Return whether the voltage falls under a steady positive current, and rises under a negative one."""
    voltage, current = columns[VOLTAGE], columns[CURRENT]
    if not voltage.all() and voltage.any():  # Exactly zero is no reading.
        voltage, current, direction = (values[voltage != 0] for values in (voltage, current, direction))
    starts = run_starts(direction)
    lasts = np.append(starts[1:], len(direction)) - 1
    if np.dot(voltage[lasts] - voltage[starts], direction[starts]) > -CLEAR_TREND_V:
        return False
    is_steady = np.abs(changes(current)) < STEADY_CURRENT * np.abs(current)
    return bool(np.dot(changes(voltage) * is_steady, direction) < -CLEAR_TREND_V)
