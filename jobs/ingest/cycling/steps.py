"""Summarises a log as its charges and discharges, from which cycles can be rebuilt without the samples."""

import numpy as np

from jobs.ingest.cycling.curves import curves_of_steps
from jobs.ingest.cycling.direction import NOISE_SHARE_OF_CURRENT, directions
from jobs.ingest.cycling.sampling import changes, gap_rows, marked
from schemas.frames import Array, Frame, run_starts, take
from schemas.logs import CLOCK, CURRENT, CYCLE, NET, RESISTANCE, TEMPERATURE, TIME, VOLTAGE

NOISE_SHARE_OF_CHARGE = 0.003
LONGEST_ONSET_S = 60


def summarise(samples: Frame, share: Array | None = None) -> Frame:
    """The columns of `steps`. `share` says how much of each row's charge is this log's; NaN leaves the row out."""
    direction, charge = directions(samples), np.abs(changes(samples[NET]))
    charge[0] = abs(samples[NET][0])
    if share is not None:
        kept = ~np.isnan(share)
        samples, direction, charge = take(samples, kept), direction[kept], (charge * share)[kept]
    if not direction.any():
        return {}
    time, voltage, amps = samples[TIME], samples[VOLTAGE], np.abs(samples[CURRENT])
    gaps = gap_rows(changes(time))
    gaps = gaps[charge[gaps] == 0]
    numbers = [np.fmax(samples[CYCLE], -1)] if CYCLE in samples else []
    breaks = marked(np.append(gaps, len(time)), len(time) + 1)
    edges = run_starts(direction, *numbers)
    edges = np.union1d(edges, gaps) if len(gaps) else edges
    active = direction[edges] != 0
    first, last = edges[active], np.append(edges[1:], len(time))[active] - 1
    mean_voltage = voltage - changes(voltage) / 2
    mean_voltage[first] = voltage[first]
    capacity = np.add.reduceat(charge, first)
    steps = {
        "direction": direction[first].astype(float),
        "start_s": time[first],
        "end_s": time[last],
        "capacity_ah": capacity,
        "energy_wh": np.add.reduceat(charge * mean_voltage, first),
        "current_a": np.where(
            capacity > 0, np.add.reduceat(charge * amps, first) / np.fmax(capacity, 1e-30), amps[first]
        ),
        "end_current_a": amps[last],
        "start_v": voltage[first],
        "limit_v": np.where(
            direction[first] > 0,
            np.maximum.reduceat(voltage, edges)[active],
            np.minimum.reduceat(voltage, edges)[active],
        ),
        "resistance_ohm": _resistance(samples, direction, first, last),
        "after_gap": breaks[first],
        "before_gap": breaks[last + 1],
    }
    if CLOCK in samples:
        steps |= {"start_unix_s": samples[CLOCK][first], "end_unix_s": samples[CLOCK][last]}
    if CYCLE in samples:
        steps["cycler_cycle"] = samples[CYCLE][first]
    if TEMPERATURE in samples:
        steps["temperature_c"] = _means(samples[TEMPERATURE], edges)[active]
    real = (capacity > NOISE_SHARE_OF_CHARGE * capacity.max()) | (
        steps["current_a"] > NOISE_SHARE_OF_CURRENT * steps["current_a"].max()
    )
    steps = take(steps, real)
    return steps | curves_of_steps(voltage, charge, first[real], last[real], steps["direction"] < 0)


def _means(values: Array, edges: Array) -> Array:
    known = ~np.isnan(values)
    if known.all():
        return np.asarray(np.add.reduceat(values, edges) / np.diff(edges, append=len(values)))
    counts = np.add.reduceat(known, edges, dtype=float)
    return np.asarray(np.add.reduceat(np.where(known, values, 0), edges) / np.where(counts > 0, counts, np.nan))


def _resistance(samples: Frame, direction: Array, first: Array, last: Array) -> Array:
    if RESISTANCE in samples and np.any(samples[RESISTANCE][last] > 0):
        return np.where(samples[RESISTANCE][last] > 0, samples[RESISTANCE][last], np.nan)
    before = np.maximum(first - 1, 0)
    sudden = (direction[before] == 0) & (samples[TIME][first] - samples[TIME][before] <= LONGEST_ONSET_S)
    ohms = (samples[VOLTAGE][first] - samples[VOLTAGE][before]) / samples[CURRENT][first]
    return np.where(sudden & (ohms > 0), ohms, np.nan)
