"""Summarises a log as its charges and discharges, from which cycles can be rebuilt without the samples."""

import numpy as np

from fadecast.jobs.ingest.frames import run_starts
from fadecast.jobs.ingest.repair.direction import NOISE_SHARE_OF_CURRENT, directions
from fadecast.jobs.ingest.repair.sampling import changes, rows_after_gaps
from fadecast.jobs.ingest.repair.step_curves import step_curves
from fadecast.schemas.arrays import Array, Frame, take
from fadecast.schemas.measurement_columns import CLOCK, CURRENT, CYCLE, NET, RESISTANCE, TEMPERATURE, TIME, VOLTAGE

# A step is noise at rest if both its charge and its current are tiny beside the log's largest.
NOISE_SHARE_OF_CHARGE = 0.003
# Resistance is taken this long after a rest ends, since the voltage goes on moving. Most logs have a row by then.
RESISTANCE_DELAY_S = 30
# A step gives a resistance only if its first row comes this soon after the last row of the rest.
MAX_ONSET_S = 60
# A charge is at constant voltage while it stays this close to its highest.
CONSTANT_VOLTAGE_BAND_V = 0.01


def summarise_steps(samples: Frame, share: Array | None = None) -> Frame:
    """Return the rows of `steps` for a log's samples.

    Where another file holds some of them too, `share` says how much of each row's charge counts. NaN leaves a row out.
    """
    direction = directions(samples)
    moved = changes(samples[NET])
    moved[0] = samples[NET][0]
    if share is not None:
        is_kept = ~np.isnan(share)
        samples, direction, moved = take(samples, is_kept), direction[is_kept], (moved * share)[is_kept]
    if not direction.any():
        return {}
    time, voltage, current = samples[TIME], samples[VOLTAGE], samples[CURRENT]
    gaps = rows_after_gaps(changes(time))
    gaps = gaps[moved[gaps] == 0]
    edges = _edges(samples, direction, gaps)
    is_step = direction[edges] != 0
    first = edges[is_step]
    last = np.append(edges[1:], len(time))[is_step] - 1
    net_ah = np.add.reduceat(moved, first)
    # Sparse rows may all fall in the braking of a discharge, but the counters have followed it.
    sign = np.where(net_ah == 0, direction[first], np.sign(net_ah))
    before = np.maximum(first - 1, 0)
    follows_rest = direction[before] == 0
    highest_v = np.maximum.reduceat(voltage, edges)
    steps = {
        "direction": sign,
        "start_s": time[first],
        "end_s": time[last],
        "capacity_ah": np.abs(net_ah),
        "energy_wh": sign * _energy(voltage, moved, first),
        "current_a": _mean_current(current, moved, first, last),
        "end_current_a": np.abs(current[last]),
        "rest_v": np.where(follows_rest, voltage[before], np.nan),
        "start_v": voltage[first],
        "limit_v": np.where(sign > 0, highest_v[is_step], np.minimum.reduceat(voltage, edges)[is_step]),
        "constant_voltage_ah": np.where(sign > 0, _charge_near_top(highest_v, voltage, moved, edges)[is_step], np.nan),
        "resistance_ohm": _resistance(samples, follows_rest, first, last),
        "after_gap": np.isin(first, gaps, kind="sort"),
        "before_gap": np.isin(last + 1, np.append(gaps, len(time)), kind="sort"),
    }
    if CLOCK in samples:
        steps |= {"start_unix_s": samples[CLOCK][first], "end_unix_s": samples[CLOCK][last]}
    if CYCLE in samples:
        steps["cycler_cycle"] = samples[CYCLE][first]
    if TEMPERATURE in samples:
        steps["temperature_c"] = _means(samples[TEMPERATURE], edges)[is_step]
    has_charge = steps["capacity_ah"] > NOISE_SHARE_OF_CHARGE * steps["capacity_ah"].max()
    is_real = has_charge | (steps["current_a"] > NOISE_SHARE_OF_CURRENT * steps["current_a"].max())
    steps = take(steps, is_real)
    return steps | step_curves(samples, moved, first[is_real], last[is_real], steps["direction"] < 0)


def _edges(samples: Frame, direction: Array, gaps: Array) -> Array:
    """Return the rows at which the direction or the cycler's cycle number changes, or which follow a gap."""
    edges = run_starts(direction)
    if CYCLE in samples:
        renumbered = run_starts(samples[CYCLE])
        gaps = np.append(gaps, renumbered[~np.isnan(samples[CYCLE][renumbered])])
    return np.union1d(edges, gaps) if len(gaps) else edges


def _energy(voltage: Array, moved: Array, first: Array) -> Array:
    """Return each step's energy, with each interval at its mean voltage, and the first at the step's first voltage."""
    twice_wh = np.zeros(len(voltage))
    np.add(voltage[1:], voltage[:-1], out=twice_wh[1:])
    twice_wh[first] = 2 * voltage[first]
    twice_wh *= moved
    return np.asarray(np.add.reduceat(twice_wh, first) / 2)


def _charge_near_top(highest_v: Array, voltage: Array, moved: Array, edges: Array) -> Array:
    """Return the charge moved at constant voltage in each segment that starts at one of `edges`.

    That is the charge in the intervals that begin and end near the segment's `highest_v`.
    """
    is_near = voltage >= np.repeat(highest_v - CONSTANT_VOLTAGE_BAND_V, np.diff(edges, append=len(voltage)))
    counts = is_near & np.roll(is_near, 1)
    counts[edges] = False
    return np.asarray(np.add.reduceat(moved * counts, edges))


def _mean_current(current: Array, moved: Array, first: Array, last: Array) -> Array:
    """Return the size of each step's current, weighted by charge. What a counter adds at rest is left out."""
    bounds = np.column_stack([first, last + 1]).ravel()
    bounds = bounds[bounds < len(moved)]
    weighted_sums = np.add.reduceat(moved * current, bounds)[::2]
    weights = np.add.reduceat(moved, bounds)[::2]
    has_weight = weights * current[first] > 0
    return np.abs(np.where(has_weight, weighted_sums / np.where(has_weight, weights, 1), current[first]))


def _means(values: Array, edges: Array) -> Array:
    """Return the mean of the known values from each edge to the next."""
    means = np.add.reduceat(values, edges) / np.diff(edges, append=len(values))
    if not np.isnan(means).any():
        return np.asarray(means)
    is_known = ~np.isnan(values)
    counts = np.add.reduceat(is_known, edges, dtype=float)
    return np.asarray(np.add.reduceat(np.where(is_known, values, 0), edges) / np.where(counts > 0, counts, np.nan))


def _resistance(samples: Frame, follows_rest: Array, first: Array, last: Array) -> Array:
    """Return each step's resistance: the cycler's own, else the voltage's change since the rest over the current.

    That change is taken at a fixed delay, on the line through the two rows of the step that are nearest to it.
    """
    if RESISTANCE in samples and np.any(samples[RESISTANCE][last] > 0):
        return np.where(samples[RESISTANCE][last] > 0, samples[RESISTANCE][last], np.nan)
    time, voltage, current = samples[TIME], samples[VOLTAGE], samples[CURRENT]
    rest = np.maximum(first - 1, 0)
    wanted_s = time[rest] + RESISTANCE_DELAY_S
    later = np.minimum(np.maximum(np.searchsorted(time, wanted_s), first + 1), last)
    earlier = np.maximum(later - 1, first)
    span_s = time[later] - time[earlier]
    weight = (wanted_s - time[earlier]) / np.where(span_s > 0, span_s, np.nan)
    loaded_v = voltage[earlier] + weight * (voltage[later] - voltage[earlier])
    ohms = (loaded_v - voltage[rest]) / current[earlier]
    is_measurable = follows_rest & (time[first] - time[rest] <= MAX_ONSET_S) & (time[last] >= wanted_s - 1)
    return np.where(is_measurable & (ohms > 0), ohms, np.nan)
