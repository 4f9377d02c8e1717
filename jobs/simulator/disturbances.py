"""All that a simulated cycler shows besides the fade itself, once single dips and spikes have been cleaned away.

Sizes are in SOH, and times in typical lengths of a test. Each `..._SHARE` is a share of labs.
"""

import numpy as np

from fadecast.jobs.simulator.distributions import LogUniform, Normal, Uniform, happens
from fadecast.schemas.arrays import Integers, Reals

# Noise has the heavy tails of Student's t. Cleaning averages it over neighbouring cycles, but not over check-ups.
CHECKUP_NOISE, CYCLE_NOISE = LogUniform(1e-4, 4e-3), LogUniform(2e-5, 2.5e-3)
NOISE_DEGREES_OF_FREEDOM = 5
# Worn cells are noisier. The noise grows with the square of time until this time.
NOISE_GROWTH_TIME = 2

# A slow drift, as the room's temperature gives. The whole lab, each protocol and each cell may have one.
DRIFT_SHARE, DRIFT_SIZE = 0.4, LogUniform(1e-4, 3e-3)
# It is a sum of waves, in radians per test. One of `DRIFT_UNIT_FREQUENCY` has the drawn size, and slower ones more.
DRIFT_WAVES, DRIFT_FREQUENCY, DRIFT_UNIT_FREQUENCY = 4, LogUniform(4, 80), 10

# Dips that cleaning has missed, as it does more often among check-ups: how many readings have one, and its mean size.
CHECKUP_DIPS_SHARE, CYCLE_DIPS_SHARE = 0.3, 0.1
DIP_PROBABILITY, MEAN_DIP = LogUniform(0.003, 0.03), 0.012

# A lasting step down, as when a cell is moved to another channel or a part of it is cut off. Most come after the test.
STEP_SHARE, STEP_TIME, STEP_SIZE = 0.15, Uniform(0, 3), Normal(0.005, 0.01)

# The first check-up may be off in all cells alike, each by a factor of its own.
FIRST_CHECKUP_SHARE, FIRST_CHECKUP_OFFSET, FIRST_CHECKUP_FACTOR = 0.2, Normal(0, 0.008), Uniform(0.5, 1.5)

# Pauses come at regular or irregular intervals: the latter number is the standard deviation of their log.
PAUSES_PER_TEST, PAUSE_IRREGULARITIES, MAX_PAUSES = LogUniform(3, 25), (0.0, 0.6), 60
# The SOH that a pause gives back, and the standard deviation of its log between pauses and between cells.
RECOVERY, MAX_RECOVERY = LogUniform(0.001, 0.025), 0.05
RECOVERY_PAUSE_SPREAD, RECOVERY_CELL_SPREAD = Uniform(0.2, 0.9), 0.15
# The time constant with which it wears off, in intervals between pauses.
RECOVERY_DECAY = LogUniform(0.05, 1.2)
# Mostly, all cells pause at the same cycles. Otherwise each is offset by up to this many intervals.
SHARED_PAUSES_SHARE, MAX_PAUSE_OFFSET = 0.7, 5


def draw_disturbances(random: np.random.Generator, time: Reals, has_checkups: bool, protocol: Integers) -> Reals:
    """Draw the noise, drift, dips and steps to add to the SOH, as [cells, readings].

    `time` is the time of each reading, and `protocol` numbers each cell's protocol.
    """
    cell_count = len(protocol)
    shape = (cell_count, len(time))
    noise = (CHECKUP_NOISE if has_checkups else CYCLE_NOISE).draw(random)
    total = noise * random.standard_t(NOISE_DEGREES_OF_FREEDOM, shape)
    total *= 1 + random.random() * np.minimum(time, NOISE_GROWTH_TIME) ** 2
    for groups in (np.zeros_like(protocol), protocol, np.arange(cell_count)):
        if happens(random, DRIFT_SHARE):
            total += _draw_drifts(random, time, groups.max() + 1)[groups]
    if happens(random, CHECKUP_DIPS_SHARE if has_checkups else CYCLE_DIPS_SHARE):
        is_dip = random.random(shape) < DIP_PROBABILITY.draw(random)
        total -= is_dip * random.exponential(MEAN_DIP, shape)
    if happens(random, STEP_SHARE):
        step_times = random.uniform(STEP_TIME.low, STEP_TIME.high, (cell_count, 1))
        step_sizes = random.normal(STEP_SIZE.mean, STEP_SIZE.std, (cell_count, 1))
        total -= step_sizes * (time > step_times)
    if has_checkups and happens(random, FIRST_CHECKUP_SHARE):
        offset = FIRST_CHECKUP_OFFSET.draw(random)
        total[:, 0] += offset * random.uniform(FIRST_CHECKUP_FACTOR.low, FIRST_CHECKUP_FACTOR.high, cell_count)
    return total


def _draw_drifts(random: np.random.Generator, time: Reals, count: int) -> Reals:
    """Draw `count` independent slow drifts of SOH, as [count, readings]."""
    shape = (DRIFT_WAVES, count, 1)
    frequencies = np.exp(random.uniform(np.log(DRIFT_FREQUENCY.low), np.log(DRIFT_FREQUENCY.high), shape))
    phases = random.uniform(0, 2 * np.pi, shape)
    waves = np.sin((frequencies * time + phases).astype(np.float32))  # [waves, count, readings]
    amplitudes = (frequencies / DRIFT_UNIT_FREQUENCY) ** -0.5
    drifts: Reals = DRIFT_SIZE.draw(random) * (waves * amplitudes).sum(axis=0)
    return drifts


def draw_pauses(random: np.random.Generator) -> Reals:
    """Draw the times at which a lab rests its cells, in typical lengths of a test. The first is zero."""
    interval = 1 / PAUSES_PER_TEST.draw(random)
    irregularity = random.choice(PAUSE_IRREGULARITIES)
    return np.append(0, np.cumsum(interval * np.exp(random.normal(0, irregularity, MAX_PAUSES))))


def draw_recoveries(random: np.random.Generator, time: Reals, pauses: Reals, cell_count: int) -> Reals:
    """Draw the SOH that cells regain in the pauses, and return what is left of it, as [cells, readings]."""
    interval = float(np.median(np.diff(pauses)))
    typical_size = RECOVERY.draw(random)
    sizes = typical_size * np.exp(random.normal(0, RECOVERY_PAUSE_SPREAD.draw(random), len(pauses)))
    # The rest before the test gives back only some of a pause's recovery.
    sizes[0] *= random.random()
    if happens(random, SHARED_PAUSES_SHARE):
        offsets = np.zeros(1)
    else:
        offsets = random.uniform(0, MAX_PAUSE_OFFSET * interval, cell_count)
    since_pause = time[None, :, None] + offsets[:, None, None] - pauses  # [cells, readings, pauses]
    decay_time = interval * RECOVERY_DECAY.draw(random)
    share_left = np.exp(-np.maximum(since_pause, 0) / decay_time, dtype=np.float32) * (since_pause >= 0)
    cell_factors = np.exp(random.normal(0, RECOVERY_CELL_SPREAD, (cell_count, 1)))
    regained: Reals = share_left @ np.minimum(sizes, MAX_RECOVERY) * cell_factors
    return regained
