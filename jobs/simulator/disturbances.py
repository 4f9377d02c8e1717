"""All that a simulated cycler shows besides the fade itself, once single dips and spikes have been cleaned away."""

import numpy as np

from fadecast.jobs.simulator.ageing import log_uniform
from fadecast.lstm.fade.history import Integers, Reals


def disturbances(random: np.random.Generator, time: Reals, has_checkups: bool, protocol: Integers) -> Reals:
    """[cells, readings], in SOH. `time` is in typical lengths of a test."""
    size = (len(protocol), len(time))
    noise = log_uniform(random, 1e-4, 4e-3) if has_checkups else log_uniform(random, 2e-5, 2.5e-3)
    seen = noise * random.standard_t(5, size) * (1 + random.random() * np.minimum(time, 2) ** 2)
    for groups in (0 * protocol, protocol, np.arange(len(protocol))):
        if random.random() < 0.4:
            seen += _wander(random, time, groups.max() + 1)[groups]
    if not has_checkups and random.random() < 0.4:
        seen += _recoveries(random, time, len(protocol))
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


def _recoveries(random: np.random.Generator, time: Reals, cells: int) -> Reals:
    """The jump in capacity after each pause, which then wears off. Mostly, all cells pause at the same cycles."""
    period = 1 / log_uniform(random, 3, 25)
    pauses = np.append(0, np.cumsum(period * np.exp(random.normal(0, random.choice([0.0, 0.6]), 60))))
    time = time + (0 if random.random() < 0.7 else random.uniform(0, 5 * period, (cells, 1)))
    latest = np.searchsorted(pauses, time, side="right") - 1
    sizes = log_uniform(random, 0.001, 0.03) * np.exp(random.normal(0, 0.4, len(pauses)))
    sizes[0] *= random.random()
    wear = np.exp(-(time - pauses[latest]) / (period * log_uniform(random, 0.05, 1.5)))
    recoveries: Reals = sizes[latest] * wear * np.exp(random.normal(0, 0.15, (cells, 1)))
    return recoveries
