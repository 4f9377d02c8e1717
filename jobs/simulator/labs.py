"""One simulated lab: which cells it runs under which conditions, when it measures them, and when it stops.

Each `..._SHARE` is a share of labs.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fadecast.jobs.simulator.ageing import AgeingLaw
from fadecast.jobs.simulator.cell_types import CellType
from fadecast.jobs.simulator.designs import draw_design
from fadecast.jobs.simulator.distributions import LogUniform, MostlySmall, Normal, Uniform, happens
from fadecast.jobs.simulator.schedules import MEASURED_SPAN, draw_schedule
from fadecast.jobs.simulator.variation import LIFE, draw_traits, warp_time
from fadecast.lstm.fade.cell_arrays import NO_LABEL
from fadecast.lstm.fade.cleaning import replace_checkup_outliers
from fadecast.lstm.fade.traces import Trace
from fadecast.schemas.arrays import Booleans, Integers, Reals

STORAGE_SHARE = 0.09
# The share of labs with each number of cells, and of lots.
CELL_COUNTS = {4: 0.2, 8: 0.27, 12: 0.15, 20: 0.24, 32: 0.09, 48: 0.05}
LOT_COUNTS = {2: 0.8, 3: 0.2}
# The shares of labs that draw from 1, 2 or 4 protocols, from one for each two cells, and from two for each cell.
PROTOCOL_COUNT_SHARES, MAX_PROTOCOLS = (0.25, 0.15, 0.2, 0.2, 0.2), 60
# Here a cell's lot follows from its protocol, so that their effects cannot be told apart.
CONFOUNDED_LOTS_SHARE = 0.15
# These labs label protocols, and lots, correctly. Some others give all cells one label, and the rest give none.
PROTOCOL_LABELLED_SHARE, LOT_LABELLED_SHARE, ONE_LABEL_SHARE = 0.72, 0.5, 0.1

# A cell's curve is computed at these multiples of its life, and is below zero by the last.
LIVES = np.concatenate([np.linspace(0, 1, 90) ** 2 * 2, np.geomspace(2.05, 60, 30)])
MIN_CELL_LIFE = 15
# How unevenly ageing runs: in the whole lab, in each protocol, and in each cell.
LAB_WARP, PROTOCOL_WARP, CELL_WARP = MostlySmall(0.55, 1.3), MostlySmall(0.4, 2), MostlySmall(0.3, 2.5)
# Some protocols, such as a cold or a very fast one, age the same cell by another law, from nearly the same SOH.
SECOND_LAW_SHARE, SECOND_LAW_START_OFFSET = 0.2, Normal(0, 0.015)

# The SOH that cells lose before they are taken off test. Labs lose patience more often if the fade is slow.
FULL_TEST_LOSS, SHORT_TEST_LOSS = Uniform(0.17, 0.36), Uniform(0.04, 0.18)
SHORT_TEST_SHARE, SHORT_TEST_SHARE_IF_SLOW = 0.1, 0.35
# A project may end, whatever is still on test, after this multiple of the median test.
DEADLINE_SHARE, DEADLINE = 0.3, LogUniform(0.7, 2)

# Of the labs that cycle their cells, this share measures them only at check-ups.
CHECKUPS_SHARE = 0.45
# Check-ups that come by the calendar fall at other cycles in each protocol, by a factor whose log has this spread.
CALENDAR_CHECKUPS_SHARE, CYCLES_PER_CHECKUP_SPREAD = 0.4, 0.4
MIN_MEASURED_READINGS = 5

# A trace goes on without noise until this much SOH has gone, so that every target is known, and at least for this
# multiple of its measured part. These are the shares of the way there, in log age, at which it has a point.
DEAD_LOSS, MIN_TRACE_SPAN = 0.85, 1.1
UNMEASURED_POINTS = np.linspace(0, 1, 24) ** 1.3
# The mean disturbance of this many last readings is carried on, so that the trace has no step.
CARRIED_READINGS = 3


class SimulatedLab(NamedTuple):
    """The cells of one simulated lab. Each field has an entry for each cell; most are as in `CellArrays`."""

    traces: list[Trace]
    """They go on until the cell is dead, long after its test has stopped."""
    stop_ages: Reals
    """The age at which the lab ends the test."""
    protocol: Integers
    """As the lab recorded it, like `lot`."""
    lot: Integers
    true_lot: Integers
    conditions: Reals
    in_storage: Booleans
    nominal_capacity_ah: Reals
    is_lfp: Reals
    head_start: Reals
    """A uniform number. In a lab that staggers its cells, one with a higher number starts earlier."""


def simulate_lab(random: np.random.Generator) -> SimulatedLab:
    """Draw one lab at random: its cell type, experiment, fade curves, readings and labels."""
    in_storage = happens(random, STORAGE_SHARE)
    cell_type = CellType.draw(random)
    law = AgeingLaw.draw(random, cell_type, in_storage)
    protocol_count, protocol, lot = _draw_groups(random)
    cell_count = len(protocol)
    design = draw_design(random, protocol_count, in_storage)
    traits = draw_traits(random, protocol, lot, design.log_life_effects[: protocol.max() + 1])

    # Both are [cells, LIVES].
    curves = _draw_curves(random, law, traits, protocol, second_law=AgeingLaw.draw(random, cell_type, in_storage))
    ages = LIVES * np.maximum(law.life * np.exp(traits[:, [LIFE]]), MIN_CELL_LIFE)
    stop_ages = _draw_stop_ages(random, ages, curves, is_slow=in_storage or law.knee_time > 1)
    death_ages = _ages_at_loss(ages, curves, DEAD_LOSS)

    has_checkups = in_storage or happens(random, CHECKUPS_SHARE)
    schedule = draw_schedule(random, stop_ages, has_checkups, protocol)
    by_calendar = has_checkups and not in_storage and happens(random, CALENDAR_CHECKUPS_SHARE)
    # Each cell's readings fall at the schedule's ages times its stretch, which its protocol decides.
    stretch_spread = CYCLES_PER_CHECKUP_SPREAD if by_calendar else 0
    stretches = np.exp(random.normal(0, stretch_spread, protocol_count))[protocol]
    # Two readings may not fall on one cycle.
    stretches = np.maximum(stretches, 1 / np.diff(schedule.ages).min())

    traces = []
    for cell in range(cell_count):
        scheduled = np.ceil(schedule.ages * stretches[cell])
        measured_count = np.searchsorted(scheduled, MEASURED_SPAN * stop_ages[cell])
        measured = scheduled[: max(measured_count, MIN_MEASURED_READINGS)]
        elapsed = np.append(measured, _unmeasured_ages(measured[-1], death_ages[cell]))
        soh = np.interp(elapsed, ages[cell], curves[cell])
        _add_disturbances(soh, schedule.disturbances[cell, : len(measured)], has_checkups)
        traces.append(Trace(elapsed.astype(np.float32), soh.astype(np.float32)))
    return SimulatedLab(
        traces,
        stop_ages,
        protocol=_draw_labels(random, protocol, PROTOCOL_LABELLED_SHARE),
        lot=_draw_labels(random, lot, LOT_LABELLED_SHARE),
        true_lot=lot,
        conditions=design.recorded_conditions[protocol],
        in_storage=np.full(cell_count, in_storage),
        nominal_capacity_ah=np.full(cell_count, cell_type.nominal_capacity_ah),
        is_lfp=np.full(cell_count, cell_type.declared_lfp),
        head_start=random.random(cell_count),
    )


def _draw_groups(random: np.random.Generator) -> tuple[int, Integers, Integers]:
    """Draw the size of a lab, and return its number of protocols, each cell's protocol, and each cell's lot.

    Protocols are assigned at random, so that number includes any that no cell runs.
    """
    cell_count = int(random.choice(list(CELL_COUNTS), p=list(CELL_COUNTS.values())))
    protocol_counts = [1, 2, 4, cell_count // 2, 2 * cell_count]
    protocol_count = min(int(random.choice(protocol_counts, p=PROTOCOL_COUNT_SHARES)), MAX_PROTOCOLS)
    protocol = random.integers(protocol_count, size=cell_count)
    lot_count = random.choice(list(LOT_COUNTS), p=list(LOT_COUNTS.values()))
    lot = random.integers(lot_count, size=cell_count)
    if happens(random, CONFOUNDED_LOTS_SHARE):
        lot = protocol % 2
    return protocol_count, protocol, lot


def _draw_curves(
    random: np.random.Generator, law: AgeingLaw, traits: Reals, protocol: Integers, second_law: AgeingLaw
) -> Reals:
    """Draw each cell's noiseless SOH, as [cells, LIVES]. In some labs, half of the protocols follow `second_law`."""
    lives = warp_time(random, LIVES[None], LAB_WARP.draw(random), np.zeros(1, np.int64))
    lives = warp_time(random, lives, PROTOCOL_WARP.draw(random), protocol)
    lives = warp_time(random, lives, CELL_WARP.draw(random), np.arange(len(protocol)))
    curves = law.soh(traits, lives)
    if happens(random, SECOND_LAW_SHARE):
        second_law = replace(second_law, start_soh=law.start_soh + SECOND_LAW_START_OFFSET.draw(random))
        return np.where(protocol[:, None] % 2, second_law.soh(traits, lives), curves)
    return curves


def _draw_stop_ages(random: np.random.Generator, ages: Reals, curves: Reals, is_slow: bool) -> Reals:
    """Draw the lab's rule for ending a test, and return the age at which it takes each cell off."""
    is_short = happens(random, SHORT_TEST_SHARE_IF_SLOW if is_slow else SHORT_TEST_SHARE)
    stop_ages = _ages_at_loss(ages, curves, (SHORT_TEST_LOSS if is_short else FULL_TEST_LOSS).draw(random))
    if happens(random, DEADLINE_SHARE):
        stop_ages = np.minimum(stop_ages, np.median(stop_ages) * DEADLINE.draw(random))
    return stop_ages


def _ages_at_loss(ages: Reals, curves: Reals, loss: float) -> Reals:
    """Return the age at which each cell has first lost this much SOH, from ages and SOH of [cells, points]."""
    losses = curves[:, :1] - np.minimum.accumulate(curves, axis=1)
    return np.array([np.interp(loss, losses[cell], ages[cell]) for cell in range(len(curves))])


def _unmeasured_ages(last_measured: float, death_age: float) -> Reals:
    """Return a few whole cycles after the last measured reading, at which to continue a cell's noiseless SOH curve.

    They reach `death_age`, at which the cell has lost `DEAD_LOSS` of SOH, or `MIN_TRACE_SPAN` times the measured age if
    that is later.
    """
    start = last_measured + 1
    ages = start * max(death_age / start, MIN_TRACE_SPAN) ** UNMEASURED_POINTS
    return np.unique(np.ceil(ages))[1:]


def _add_disturbances(soh: Reals, disturbances: Reals, has_checkups: bool) -> None:
    """Add measurement errors to one cell's `soh` in place. `disturbances` has one for each of its first readings.

    The rest of `soh`, which the lab never measures, is offset by the mean of the last few, so that it has no step.
    Check-ups are then cleaned as real ones are.
    """
    count = len(disturbances)
    soh[:count] += disturbances
    soh[count:] += disturbances[-CARRIED_READINGS:].mean()
    if has_checkups:
        soh[:count] = replace_checkup_outliers(soh[:count])


def _draw_labels(random: np.random.Generator, groups: Integers, correct_share: float) -> Integers:
    """Draw the labels that the lab gives these groups: correct ones, the same one for all cells, or none."""
    draw = random.random()
    if draw < correct_share:
        return groups
    if draw < correct_share + ONE_LABEL_SHARE:
        return np.full(len(groups), 0)
    return np.full(len(groups), NO_LABEL)
