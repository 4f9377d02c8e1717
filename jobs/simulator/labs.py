"""One simulated lab: which cells it runs under which conditions, when it measures them, and when it stops."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fadecast.jobs.simulator.ageing import Family, draw_traits, log_uniform, warped
from fadecast.jobs.simulator.cell_types import CellType
from fadecast.jobs.simulator.designs import draw_design
from fadecast.jobs.simulator.disturbances import disturbances, draw_pauses, recoveries
from fadecast.lstm.fade.cell_arrays import NO_LABEL
from fadecast.lstm.fade.cleaning import replace_checkup_outliers
from fadecast.lstm.fade.traces import Trace
from fadecast.schemas.arrays import Integers, Reals

SIZES = {4: 0.2, 8: 0.27, 12: 0.15, 20: 0.24, 32: 0.09, 48: 0.05}
# In a cell's own lives. Its curve is worked out at these points, and is below zero by the last.
LIVES = np.concatenate([np.linspace(0, 1, 90) ** 2 * 2, np.geomspace(2.05, 60, 30)])
MOST_CHECKUPS = 150
READINGS_AFTER_THE_TEST = 24
# A trace ends once this much SOH has gone.
WHOLE_LOSS = 0.85
# Of the labs that measure every cycle, this share pauses its cells now and then.
PAUSING_SHARE = 0.55


class SimulatedLab(NamedTuple):
    """Arrays have an entry for each cell."""

    traces: list[Trace]
    """They go on until the cell is dead, long after its test has stopped."""
    stops_at: Reals
    """The age at which the lab ends the test."""
    protocol: Integers
    """As the lab recorded it, like `lot`."""
    lot: Integers
    true_lot: Integers
    conditions: Reals
    in_storage: np.ndarray
    nominal_capacity_ah: Reals
    is_lfp: Reals
    chance: Reals
    """A uniform number, which decides when the cell starts in a lab that staggers them."""


def simulate_lab(random: np.random.Generator) -> SimulatedLab:
    in_storage = random.random() < 0.09
    cell_type = CellType.draw(random)
    family = Family.draw(random, cell_type, in_storage)
    cells = int(random.choice(list(SIZES), p=list(SIZES.values())))
    protocols = min(int(random.choice([1, 2, 4, cells // 2, 2 * cells], p=[0.25, 0.15, 0.2, 0.2, 0.2])), 60)
    protocol = random.integers(protocols, size=cells)
    lot = random.integers(random.choice([2, 3], p=[0.8, 0.2]), size=cells)
    if random.random() < 0.15:
        lot = protocol % 2
    conditions, stress = draw_design(random, protocols, in_storage)
    traits = draw_traits(random, protocol, lot, stress[: protocol.max() + 1])
    curves = _curves(random, family, traits, protocol, Family.draw(random, cell_type, in_storage))
    ages = LIVES * np.maximum(family.life * np.exp(traits[:, :1]), 15)

    losses = curves[:, :1] - np.minimum.accumulate(curves, axis=1)
    depth = _test_depth(random, is_slow=in_storage or family.knee_time > 1)
    stops_at, dies_at = np.array([np.interp([depth, WHOLE_LOSS], *cell) for cell in zip(losses, ages, strict=True)]).T
    if random.random() < 0.3:
        # The project ends, whatever is still on test.
        stops_at = np.minimum(stops_at, np.median(stops_at) * log_uniform(random, 0.7, 2))
    has_checkups = in_storage or random.random() < 0.45
    schedule, seen = _readings(random, stops_at, has_checkups, protocol)
    # Check-ups that come by the calendar fall at other cycles in each protocol.
    by_calendar = has_checkups and not in_storage and random.random() < 0.4
    cycles_apart = np.exp(random.normal(0, 0.4 * by_calendar, protocols))[protocol]
    traces = []
    for cell in range(cells):
        elapsed = np.ceil(schedule * max(cycles_apart[cell], 1 / np.diff(schedule).min()))
        count = max(np.searchsorted(elapsed, 1.3 * stops_at[cell]), 5)
        last = elapsed[:count][-1] + 1
        later = last * max(dies_at[cell] / last, 1.1) ** np.linspace(0, 1, READINGS_AFTER_THE_TEST) ** 1.3
        elapsed = np.append(elapsed[:count], np.unique(np.ceil(later))[1:])
        soh = np.interp(elapsed, ages[cell], curves[cell])
        count = min(count, len(schedule))
        soh[count:] += seen[cell, count - 3 : count].mean()
        soh[:count] += seen[cell, :count]
        soh[:count] = replace_checkup_outliers(soh[:count]) if has_checkups else soh[:count]
        traces.append(Trace(elapsed.astype(np.float32), soh.astype(np.float32)))
    return SimulatedLab(
        traces,
        stops_at,
        protocol=_named(random, protocol, 0.72),
        lot=_named(random, lot, 0.5),
        true_lot=lot,
        conditions=conditions[protocol],
        in_storage=np.full(cells, in_storage),
        nominal_capacity_ah=np.full(cells, cell_type.nominal_capacity_ah),
        is_lfp=np.full(cells, cell_type.declared_lfp),
        chance=random.random(cells),
    )


def _readings(
    random: np.random.Generator, stops_at: Reals, has_checkups: bool, protocol: Integers
) -> tuple[Reals, Reals]:
    """Returns the ages at which the lab measures its cells, and the disturbance of each [cells, readings]."""
    typical, longest = float(np.median(stops_at)), float(stops_at.max())
    schedule = _checkup_ages(random, typical, longest) if has_checkups else _dense_ages(typical, longest)
    if has_checkups or random.random() > PAUSING_SHARE:
        return schedule, disturbances(random, schedule / typical, has_checkups, protocol)
    pauses = np.unique(np.round(typical * draw_pauses(random)))
    # A reading on each side of a pause makes its recovery as sudden as a real one.
    in_test = pauses[(pauses > 0) & (pauses < schedule[-1])]
    schedule = np.unique(np.concatenate([schedule, in_test - 1, in_test]))
    regained = recoveries(random, schedule / typical, pauses / typical, len(protocol))
    return schedule, regained + disturbances(random, schedule / typical, has_checkups, protocol)


def _curves(random: np.random.Generator, family: Family, traits: Reals, protocol: Integers, other: Family) -> Reals:
    """[cells, LIVES]: each cell's SOH without noise. Now and then, half of the protocols follow the `other` family."""
    lives = warped(random, LIVES[None], 0.55 * random.random() ** 1.3, np.zeros(1, np.int64))
    lives = warped(random, lives, 0.4 * random.random() ** 2, protocol)
    lives = warped(random, lives, 0.3 * random.random() ** 2.5, np.arange(len(protocol)))
    curves = family.soh(traits, lives)
    if random.random() < 0.2:
        # Some protocols, such as a cold or a very fast one, age the same cell in another way altogether.
        other = replace(other, start_soh=family.start_soh + random.normal(0, 0.015))
        return np.where(protocol[:, None] % 2, other.soh(traits, lives), curves)
    return curves


def _named(random: np.random.Generator, groups: Integers, chance: float) -> Integers:
    """The labels in cells.csv: right, one for all cells whatever their group, or missing."""
    luck = random.random()
    return groups if luck < chance else np.full(len(groups), 0 if luck < chance + 0.1 else NO_LABEL)


def _test_depth(random: np.random.Generator, is_slow: bool) -> float:
    """The SOH that a cell loses before the lab takes it off."""
    return random.uniform(0.04, 0.18) if random.random() < (0.35 if is_slow else 0.1) else random.uniform(0.17, 0.36)


def _dense_ages(typical: float, longest: float) -> Reals:
    """A cell that is measured on every cycle is simulated at some of them, close enough that none shows a gap."""
    early = np.append(np.arange(20), np.geomspace(20, max(typical / 8, 21), 2 + int(18 * np.log(1 + typical / 160))))
    later = np.geomspace(1.3 * typical, 1.3 * longest, 2 + int(40 * np.log(longest / typical)))
    return np.unique(np.round(np.concatenate([early, np.linspace(typical / 8, 1.3 * typical, 100), later])))


def _checkup_ages(random: np.random.Generator, typical: float, longest: float) -> Reals:
    interval = typical / log_uniform(random, 6, 70)
    count = int(np.clip(2 * longest / interval, 8, MOST_CHECKUPS))
    gaps = interval * np.exp(random.normal(0, random.choice([0.0, 0.1, 0.4]), count))
    if random.random() < 0.4:
        # Many labs look more often at first.
        gaps *= np.minimum(log_uniform(random, 0.2, 0.6) * (1 + np.arange(count) / random.uniform(1, 6)), 1.3)
    return np.append(0, np.cumsum(np.ceil(gaps)))
