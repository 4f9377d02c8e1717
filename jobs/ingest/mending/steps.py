"""Summarises a log as its charges and discharges, from which cycles can be rebuilt without the samples."""

import numpy as np

from fadecast.jobs.ingest.mending.curves import curves_of_steps
from fadecast.jobs.ingest.mending.direction import NOISE_SHARE_OF_CURRENT, directions
from fadecast.jobs.ingest.mending.sampling import changes, gap_rows
from fadecast.schemas.frames import Array, Frame, run_starts, take
from fadecast.schemas.logs import CLOCK, CURRENT, CYCLE, NET, RESISTANCE, TEMPERATURE, TIME, VOLTAGE

# A step is noise at rest if both its charge and its current are tiny beside the log's largest.
NOISE_SHARE_OF_CHARGE = 0.003
# The voltage step on leaving a rest gives a resistance only if it is seen this soon.
LONGEST_ONSET_S = 60
# A charge is at constant voltage while it stays this close to its highest.
CONSTANT_VOLTAGE_BAND_V = 0.01


def summarise(samples: Frame, share: Array | None = None) -> Frame:
    """The columns of `steps`. `share` says how much of each row's charge is this log's; NaN leaves the row out."""
    direction, moved = directions(samples), changes(samples[NET])
    moved[0] = samples[NET][0]
    if share is not None:
        kept = ~np.isnan(share)
        samples, direction, moved = take(samples, kept), direction[kept], (moved * share)[kept]
    if not direction.any():
        return {}
    time, voltage, current = samples[TIME], samples[VOLTAGE], samples[CURRENT]
    gaps = gap_rows(changes(time))
    gaps = gaps[moved[gaps] == 0]
    edges = _edges(samples, direction, gaps)
    active = direction[edges] != 0
    first, last = edges[active], np.append(edges[1:], len(time))[active] - 1
    net = np.add.reduceat(moved, first)
    # Sparse rows may all fall in the braking of a discharge, but the counters have followed it.
    sign = np.where(net == 0, direction[first], np.sign(net))
    capacity = np.abs(net)
    before = np.maximum(first - 1, 0)
    follows_rest = direction[before] == 0
    highest_v = np.maximum.reduceat(voltage, edges)
    steps = {
        "direction": sign,
        "start_s": time[first],
        "end_s": time[last],
        "capacity_ah": capacity,
        "energy_wh": sign * _energy(voltage, moved, first),
        "current_a": _mean_current(current, moved, first, last),
        "end_current_a": np.abs(current[last]),
        "rest_v": np.where(follows_rest, voltage[before], np.nan),
        "start_v": voltage[first],
        "limit_v": np.where(sign > 0, highest_v[active], np.minimum.reduceat(voltage, edges)[active]),
        "constant_voltage_ah": np.where(sign > 0, _moved_near(highest_v, voltage, moved, edges)[active], np.nan),
        "resistance_ohm": _resistance(samples, follows_rest, first, last),
        "after_gap": np.isin(first, gaps, kind="sort"),
        "before_gap": np.isin(last + 1, np.append(gaps, len(time)), kind="sort"),
    }
    if CLOCK in samples:
        steps |= {"start_unix_s": samples[CLOCK][first], "end_unix_s": samples[CLOCK][last]}
    if CYCLE in samples:
        steps["cycler_cycle"] = samples[CYCLE][first]
    if TEMPERATURE in samples:
        steps["temperature_c"] = _means(samples[TEMPERATURE], edges)[active]
    has_charge = capacity > NOISE_SHARE_OF_CHARGE * capacity.max()
    real = has_charge | (steps["current_a"] > NOISE_SHARE_OF_CURRENT * steps["current_a"].max())
    steps = take(steps, real)
    return steps | curves_of_steps(samples, moved, first[real], last[real], steps["direction"] < 0)


def _edges(samples: Frame, direction: Array, gaps: Array) -> Array:
    """The rows at which the direction or the cycler's cycle number changes, or which follow a gap."""
    edges = run_starts(direction)
    if CYCLE in samples:
        renumbered = run_starts(samples[CYCLE])
        is_known = ~np.isnan(samples[CYCLE][renumbered])
        gaps = np.append(gaps, renumbered[is_known])
    return np.union1d(edges, gaps) if len(gaps) else edges


def _energy(voltage: Array, moved: Array, first: Array) -> Array:
    """Each step's energy, with each interval at its mean voltage, and the first at the step's first."""
    twice = np.zeros(len(voltage))
    np.add(voltage[1:], voltage[:-1], out=twice[1:])
    twice[first] = 2 * voltage[first]
    twice *= moved
    return np.asarray(np.add.reduceat(twice, first) / 2)


def _moved_near(highest_v: Array, voltage: Array, moved: Array, edges: Array) -> Array:
    """Returns the charge moved from each edge to the next, in the intervals that begin and end near its `highest_v`."""
    is_near = voltage >= np.repeat(highest_v - CONSTANT_VOLTAGE_BAND_V, np.diff(edges, append=len(voltage)))
    counts = is_near & np.roll(is_near, 1)
    counts[edges] = False
    return np.asarray(np.add.reduceat(moved * counts, edges))


def _mean_current(current: Array, moved: Array, first: Array, last: Array) -> Array:
    """The size of each step's current, weighted by charge. What a counter adds in the rest after it has no weight."""
    bounds = np.column_stack([first, last + 1]).ravel()
    bounds = bounds[bounds < len(moved)]
    weighted, weights = (np.add.reduceat(values, bounds)[::2] for values in (moved * current, moved))
    is_weighable = weights * current[first] > 0
    return np.abs(np.where(is_weighable, weighted / np.where(is_weighable, weights, 1), current[first]))


def _means(values: Array, edges: Array) -> Array:
    """The mean of the known values from each edge to the next."""
    means = np.add.reduceat(values, edges) / np.diff(edges, append=len(values))
    if not np.isnan(means).any():
        return np.asarray(means)
    known = ~np.isnan(values)
    counts = np.add.reduceat(known, edges, dtype=float)
    return np.asarray(np.add.reduceat(np.where(known, values, 0), edges) / np.where(counts > 0, counts, np.nan))


def _resistance(samples: Frame, follows_rest: Array, first: Array, last: Array) -> Array:
    """The cycler's own figure, else the voltage step on leaving a rest over the current."""
    if RESISTANCE in samples and np.any(samples[RESISTANCE][last] > 0):
        return np.where(samples[RESISTANCE][last] > 0, samples[RESISTANCE][last], np.nan)
    before = np.maximum(first - 1, 0)
    sudden = follows_rest & (samples[TIME][first] - samples[TIME][before] <= LONGEST_ONSET_S)
    ohms = (samples[VOLTAGE][first] - samples[VOLTAGE][before]) / samples[CURRENT][first]
    return np.where(sudden & (ohms > 0), ohms, np.nan)
