"""All that a simulated cycler shows besides the fade itself, once single dips and spikes have been cleaned away."""

import numpy as np

from fadecast.jobs.simulator.ageing import log_uniform
from fadecast.schemas.arrays import Integers, Reals

LARGEST_RECOVERY = 0.05


def disturbances(random: np.random.Generator, time: Reals, has_checkups: bool, protocol: Integers) -> Reals:
    """[cells, readings], in SOH. `time` is in typical lengths of a test."""
    size = (len(protocol), len(time))
    noise = log_uniform(random, 1e-4, 4e-3) if has_checkups else log_uniform(random, 2e-5, 2.5e-3)
    seen = noise * random.standard_t(5, size) * (1 + random.random() * np.minimum(time, 2) ** 2)
    for groups in (0 * protocol, protocol, np.arange(len(protocol))):
        if random.random() < 0.4:
            seen += _wander(random, time, groups.max() + 1)[groups]
    if random.random() < (0.3 if has_checkups else 0.1):
        seen -= (random.random(size) < log_uniform(random, 0.003, 0.03)) * random.exponential(0.012, size)
    if random.random() < 0.15:
        # A lasting step, as when a cell is moved to another channel or a part of it is cut off.
        when, step = random.uniform(0, 3, (len(protocol), 1)), random.normal(0.005, 0.01, (len(protocol), 1))
        seen -= step * (time > when)
    if has_checkups and random.random() < 0.2:
        seen[:, 0] += random.normal(0, 0.008) * random.uniform(0.5, 1.5, len(protocol))
    return np.asarray(seen)


def _wander(random: np.random.Generator, time: Reals, rows: int) -> Reals:
    """A slow drift, as the room's temperature gives."""
    frequencies = np.exp(random.uniform(np.log(4), np.log(80), (4, rows, 1)))
    angles = (frequencies * time + random.uniform(0, 2 * np.pi, (4, rows, 1))).astype(np.float32)
    wander: Reals = log_uniform(random, 1e-4, 3e-3) * (np.sin(angles) * (frequencies / 10) ** -0.5).sum(axis=0)
    return wander


def draw_pauses(random: np.random.Generator) -> Reals:
    """Returns the times at which a lab rests its cells, from zero, in typical lengths of a test."""
    period = 1 / log_uniform(random, 3, 25)
    irregularity = random.choice([0.0, 0.6])
    return np.append(0, np.cumsum(period * np.exp(random.normal(0, irregularity, 60))))


def recoveries(random: np.random.Generator, time: Reals, pauses: Reals, cells: int) -> Reals:
    """Returns the SOH regained in each pause, as it then wears off: [cells, readings]."""
    period = float(np.median(np.diff(pauses)))
    sizes = log_uniform(random, 0.001, 0.025) * np.exp(random.normal(0, random.uniform(0.2, 0.9), len(pauses)))
    sizes[0] *= random.random()
    # Mostly, all cells pause at the same cycles.
    offsets = np.zeros(1) if random.random() < 0.7 else random.uniform(0, 5 * period, cells)
    since_pause = time[None, :, None] + offsets[:, None, None] - pauses  # [cells, readings, pauses]
    wear_time = period * log_uniform(random, 0.05, 1.2)
    left = np.exp(-np.maximum(since_pause, 0) / wear_time, dtype=np.float32) * (since_pause >= 0)
    regained: Reals = left @ np.minimum(sizes, LARGEST_RECOVERY) * np.exp(random.normal(0, 0.15, (cells, 1)))
    return regained
