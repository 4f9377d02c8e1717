"""Simulated test campaigns, from which the prior learns: which cells a lab runs, when it measures, and what it sees."""

from dataclasses import replace

import numpy as np

from fadecast.jobs.simulator.ageing import Family, draw_traits, log_uniform, warped
from fadecast.lstm.fade.history import Integers, Reals
from fadecast.lstm.fade.level import believed_checkups, cleaned
from fadecast.lstm.fade.pretraining import MOST_CELLS, Campaign
from fadecast.lstm.fade.traces import Trace

# In a cell's own lives. Its curve is worked out at these points, and is below zero by the last.
LIVES = np.concatenate([np.linspace(0, 1, 120) ** 2 * 2, np.geomspace(2.05, 60, 60)])
# A cell that is measured on every cycle is simulated at this many of them, closer together early in its life.
DENSE_READINGS = 200
MOST_CHECKUPS = 200
READINGS_AFTER_THE_TEST = 40
DEAD_SOH = 0.0


def simulate_campaign(random: np.random.Generator) -> Campaign:
    in_storage = random.random() < 0.08
    family = Family.draw(random, in_storage)
    cells = int(random.choice([1, 2, 4, 6, 8, 10, MOST_CELLS], p=[0.14, 0.1, 0.26, 0.12, 0.26, 0.07, 0.05]))
    protocol = random.integers(random.choice([1, 2, 4, 12], p=[0.3, 0.2, 0.25, 0.25]), size=cells)
    if random.random() < 0.5:
        # A designed test gives each protocol as many replicates.
        protocol = np.arange(cells) % (protocol.max() + 1)
    lot = random.integers(random.choice([1, 3], p=[0.7, 0.3]), size=cells)
    traits = draw_traits(random, protocol, lot)
    lives = warped(random, np.tile(LIVES, (cells, 1)), 0.55 * random.random() ** 1.3, rows=1)
    lives = warped(random, lives, 0.3 * random.random() ** 2, rows=cells)
    curves = family.soh(traits, lives)
    if random.random() < 0.25:
        # Some protocols, such as a cold or a very fast one, age the same cell in another way altogether.
        other = replace(Family.draw(random, in_storage), start_soh=family.start_soh + random.normal(0, 0.015))
        curves = np.where(protocol[:, None] % 2, other.soh(traits, lives), curves)
    ages = LIVES * np.maximum(family.life * np.exp(traits[:, :1]), 15)

    stops_at = _age_at(ages, curves, curves[:, 0] - _test_depth(random, is_slow=in_storage or family.knee_time > 1))
    has_checkups = in_storage or random.random() < 0.45
    elapsed = _checkup_ages(random, stops_at) if has_checkups else _dense_ages(stops_at)
    shared = _disturbances(random, elapsed, float(np.median(stops_at)), has_checkups, cells)
    traces = []
    for cell, dies_at in enumerate(_age_at(ages, curves, np.full(cells, DEAD_SOH))):
        count = max(np.searchsorted(elapsed, 1.3 * stops_at[cell]), 5)
        soh = np.interp(elapsed[:count], ages[cell], curves[cell]) + shared[cell, :count]
        soh = believed_checkups(soh) if has_checkups else cleaned(np.arange(len(soh)), soh)
        last = elapsed[len(soh) - 1]
        later = np.unique(np.ceil(np.geomspace(last + 1, max(dies_at, 1.1 * last + 2), READINGS_AFTER_THE_TEST)))[1:]
        soh_later = np.interp(later, ages[cell], curves[cell]) + np.median(shared[cell, len(soh) - 3 : len(soh)])
        traces.append(Trace(np.append(elapsed[: len(soh)], later), np.append(soh, soh_later)))
    temperature_c = _temperatures(random, protocol, traits[:, 0])
    starts_at = _starts(random, stops_at)
    return Campaign(
        traces,
        stops_at,
        starts_at,
        _recorded(random, protocol, 0.75),
        _recorded(random, lot, 0.3),
        temperature_c,
        in_storage,
    )


def _age_at(ages: Reals, curves: Reals, soh: Reals) -> Reals:
    lowest = np.minimum.accumulate(curves, axis=1)
    return np.array([np.interp(-mark, -low, age) for mark, low, age in zip(soh, lowest, ages, strict=True)])


def _test_depth(random: np.random.Generator, is_slow: bool) -> float:
    """The SOH that a cell loses before the lab takes it off."""
    return random.uniform(0.04, 0.18) if random.random() < (0.35 if is_slow else 0.1) else random.uniform(0.17, 0.33)


def _dense_ages(stops_at: Reals) -> Reals:
    ages = np.linspace(0, 1, DENSE_READINGS) ** 1.5 * 1.3 * np.median(stops_at)
    beyond = np.geomspace(ages[-1], 1.3 * stops_at.max(), 2 + int(100 * np.log(stops_at.max() / np.median(stops_at))))
    return np.unique(np.round(np.concatenate([np.arange(8), ages, beyond])))


def _checkup_ages(random: np.random.Generator, stops_at: Reals) -> Reals:
    interval = np.median(stops_at) / log_uniform(random, 6, 70)
    count = int(np.clip(1.6 * stops_at.max() / interval, 8, MOST_CHECKUPS))
    gaps = interval * np.exp(random.normal(0, random.choice([0.0, 0.1, 0.4]), count))
    if random.random() < 0.4:
        # Many labs look more often at first.
        gaps *= np.minimum(log_uniform(random, 0.2, 0.6) * (1 + np.arange(count) / random.uniform(1, 6)), 1.3)
    return np.append(0, np.cumsum(np.ceil(gaps)))


def _disturbances(
    random: np.random.Generator, elapsed: Reals, duration: float, has_checkups: bool, cells: int
) -> Reals:
    """[cells, readings]: all that a cycler shows besides the fade itself."""
    size = (cells, len(elapsed))
    noise = log_uniform(random, 1e-4, 4e-3) if has_checkups else log_uniform(random, 3e-5, 4e-3)
    seen = noise * random.standard_t(5, size) * (1 + random.random() * np.minimum(elapsed / duration, 2) ** 2)
    for rows in (1, cells):
        if random.random() < 0.5:
            seen += _wander(random, elapsed / duration, rows)
    if not has_checkups and random.random() < 0.4:
        seen += _recoveries(random, elapsed, duration, cells)
    if random.random() < 0.3:
        is_dip = random.random(size) < log_uniform(random, 0.003, 0.03 if has_checkups else 0.1)
        seen -= is_dip * random.exponential(0.015 if has_checkups else 0.06, size)
    if random.random() < 0.15:
        # A lasting step, as when a cell is moved to another channel or a part of it is cut off.
        when, step = random.uniform(0, 3 * duration, (cells, 1)), random.normal(0.005, 0.01, (cells, 1))
        seen -= step * (elapsed > when)
    if random.random() < 0.2:
        seen[:, 0] += random.normal(0, 0.008) * random.uniform(0.5, 1.5, cells)
    disturbances: Reals = seen
    return disturbances


def _wander(random: np.random.Generator, time: Reals, rows: int) -> Reals:
    """A slow drift, as the room's temperature gives."""
    frequencies = np.exp(random.uniform(np.log(4), np.log(80), (4, rows, 1)))
    waves = np.sin(frequencies * time + random.uniform(0, 2 * np.pi, (4, rows, 1))) * (frequencies / 10) ** -0.5
    wander: Reals = log_uniform(random, 1e-4, 3e-3) * waves.sum(axis=0)
    return wander


def _recoveries(random: np.random.Generator, elapsed: Reals, duration: float, cells: int) -> Reals:
    """The jump in capacity after each pause, which then wears off. Mostly, all cells pause at the same cycles."""
    period = duration / log_uniform(random, 3, 25)
    gaps = period * np.exp(random.normal(0, random.choice([0.0, 0.6]), 60))
    pauses = np.append(0, np.cumsum(gaps))
    time = elapsed + (0 if random.random() < 0.7 else random.uniform(0, 5 * period, (cells, 1)))
    latest = np.searchsorted(pauses, time, side="right") - 1
    sizes = log_uniform(random, 0.001, 0.03) * np.exp(random.normal(0, 0.4, len(pauses)))
    sizes[0] *= random.random()
    wear = np.exp(-(time - pauses[latest]) / (period * log_uniform(random, 0.05, 1.5)))
    recoveries: Reals = sizes[latest] * wear * np.exp(random.normal(0, 0.15, (cells, 1)))
    return recoveries


def _starts(random: np.random.Generator, stops_at: Reals) -> Reals:
    """All together, one after another, or in two rounds of which the first is over."""
    way, longest = random.random(), stops_at.max()
    if way < 0.55:
        return np.zeros(len(stops_at))
    if way < 0.75:
        return random.uniform(0, longest * log_uniform(random, 0.1, 1.5), len(stops_at))
    is_earlier = random.random(len(stops_at)) < 0.6
    starts: Reals = longest * np.where(is_earlier, np.arange(len(stops_at)), MOST_CELLS)
    return starts


def _temperatures(random: np.random.Generator, protocol: Integers, pace: Reals) -> Reals:
    """In some labs the protocols differ in temperature, and mostly the warm ones fade faster."""
    if random.random() < 0.6:
        return np.zeros(len(protocol))
    by_protocol = np.bincount(protocol, pace) / np.maximum(np.bincount(protocol), 1)
    warmth = random.normal(-0.6, 0.6) * by_protocol / (by_protocol.std() + 0.05) + random.normal(
        0, 0.6, len(by_protocol)
    )
    temperatures: Reals = 10 * np.round(warmth)[protocol]
    return temperatures


def _recorded(random: np.random.Generator, groups: Integers, chance: float) -> Integers:
    """The labels in cells.csv: right, one for all cells whatever their group, or missing."""
    luck = random.random()
    return groups if luck < chance else np.full(len(groups), 0 if luck < chance + 0.08 else -1)
