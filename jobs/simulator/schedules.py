"""The ages at which a simulated lab measures its cells, and the errors of those measurements."""

from typing import NamedTuple

import numpy as np

from fadecast.jobs.simulator.distributions import LogUniform, Uniform, happens
from fadecast.jobs.simulator.disturbances import draw_disturbances, draw_pauses, draw_recoveries
from fadecast.schemas.arrays import Integers, Reals

# Readings are simulated up to this multiple of the age at which a cell's test stops.
MEASURED_SPAN = 1.3
# Of the labs that measure every cycle, this share pauses its cells now and then.
PAUSING_SHARE = 0.55

# To save memory, a cell that is measured on every cycle is simulated at only some: each of the first few, then at
# growing gaps, evenly from an eighth of a typical test on, and at growing gaps again in tests that last longer.
FIRST_CYCLES, EVEN_FROM, EVEN_READINGS = 20, 1 / 8, 100
EARLY_READINGS_PER_LOG_AGE, LATE_READINGS_PER_LOG_AGE = 18, 40

CHECKUPS_PER_TEST = LogUniform(6, 70)
MIN_CHECKUPS, MAX_CHECKUPS = 8, 150
# The standard deviation of the log of the gaps between check-ups is one of these.
CHECKUP_IRREGULARITIES = (0.0, 0.1, 0.4)
# Many labs check more often at first. The first gap is a fraction of the usual one, and has doubled after some
# check-ups. Gaps grow until they are `MAX_GAP_FACTOR` times the usual one.
DENSE_START_SHARE, FIRST_GAP_FRACTION, CHECKUPS_TO_DOUBLE = 0.4, LogUniform(0.2, 0.6), Uniform(1, 6)
MAX_GAP_FACTOR = 1.3


class MeasurementSchedule(NamedTuple):
    """When a lab measures its cells, and how far each reading is from the noiseless fade curve."""

    ages: Reals
    """[readings]: cycles since the first reading."""
    disturbances: Reals
    """[cells, readings], in SOH."""


def draw_schedule(
    random: np.random.Generator, stop_ages: Reals, has_checkups: bool, protocol: Integers
) -> MeasurementSchedule:
    """Draw the ages and disturbances of a lab's readings, given the age at which each cell's test stops."""
    typical = float(np.median(stop_ages))
    longest = float(stop_ages.max())
    ages = _draw_checkup_ages(random, typical, longest) if has_checkups else _dense_ages(typical, longest)
    if has_checkups or not happens(random, PAUSING_SHARE):
        return MeasurementSchedule(ages, draw_disturbances(random, ages / typical, has_checkups, protocol))
    pauses = np.unique(np.round(typical * draw_pauses(random)))
    # A reading on each side of a pause makes its recovery as sudden as a real one.
    in_test = pauses[(pauses > 0) & (pauses < ages[-1])]
    ages = np.unique(np.concatenate([ages, in_test - 1, in_test]))
    regained = draw_recoveries(random, ages / typical, pauses / typical, len(protocol))
    return MeasurementSchedule(ages, regained + draw_disturbances(random, ages / typical, has_checkups, protocol))


def _dense_ages(typical: float, longest: float) -> Reals:
    """Return the cycles to simulate for a lab that measures every cycle. To save memory, they are only a subset.

    They are each of the first `FIRST_CYCLES`, then a geometric series, an even grid, and a geometric series again.
    `typical` and `longest` are the lengths, in cycles, of the lab's median test and of its longest.
    """
    even_start = EVEN_FROM * typical
    early_count = 2 + int(EARLY_READINGS_PER_LOG_AGE * np.log(1 + even_start / FIRST_CYCLES))
    late_count = 2 + int(LATE_READINGS_PER_LOG_AGE * np.log(longest / typical))
    stretches = [
        np.arange(FIRST_CYCLES),
        np.geomspace(FIRST_CYCLES, max(even_start, FIRST_CYCLES + 1), early_count),
        np.linspace(even_start, MEASURED_SPAN * typical, EVEN_READINGS),
        np.geomspace(MEASURED_SPAN * typical, MEASURED_SPAN * longest, late_count),
    ]
    return np.unique(np.round(np.concatenate(stretches)))


def _draw_checkup_ages(random: np.random.Generator, typical: float, longest: float) -> Reals:
    """Draw the cycles of the check-ups, from zero, in a lab with these typical and longest tests."""
    interval = typical / CHECKUPS_PER_TEST.draw(random)
    count = int(np.clip(2 * longest / interval, MIN_CHECKUPS, MAX_CHECKUPS))
    gaps = interval * np.exp(random.normal(0, random.choice(CHECKUP_IRREGULARITIES), count))
    if happens(random, DENSE_START_SHARE):
        factors = FIRST_GAP_FRACTION.draw(random) * (1 + np.arange(count) / CHECKUPS_TO_DOUBLE.draw(random))
        gaps *= np.minimum(factors, MAX_GAP_FACTOR)
    return np.append(0, np.cumsum(np.ceil(gaps)))
