"""How the protocols, lots and single cells of a simulated lab differ from its typical cell.

A cell's *traits* are the logs of the factors by which its life and the shape of its fade differ from that cell's.
"""

from typing import NamedTuple

import numpy as np

from fadecast.jobs.simulator.distributions import LogUniform, Normal, Uniform, happens
from fadecast.schemas.arrays import Integers, Reals

# A cell has the log of a factor for each of these, which scales that part of its lab's `AgeingLaw`.
TRAITS = ("life", "slow_fade", "knee_time", "knee_sharpness", "early_change", "early_time", "exponent", "start_soh")
LIFE = TRAITS.index("life")

# The standard deviation of log life between cells, between lots, and between protocols. Protocols differ less
# beyond what their conditions explain than they do where no condition varies.
CELL_LIFE_SPREAD = LogUniform(0.015, 0.33)
LOT_LIFE_SPREAD = LogUniform(0.03, 0.35)
UNEXPLAINED_PROTOCOL_LIFE_SPREAD, PROTOCOL_LIFE_SPREAD = LogUniform(0.03, 0.4), LogUniform(0.05, 0.8)
# In the other labs, each lot is like the one before.
LOTS_DIFFER_SHARE = 0.55
# Now and then one cell is an outlier, and differs this many times as much in all but its starting SOH.
OUTLIER_CELL_SHARE, OUTLIER_FACTOR = 0.04, 3


class ShapeSpread(NamedTuple):
    """How much a trait of the curve's shape varies."""

    typical_ratio: float
    """Its standard deviation over that of log life, in a typical lab."""
    limit: float
    """Its greatest standard deviation."""


SHAPE_SPREADS = {
    "slow_fade": ShapeSpread(0.6, 0.6),
    "knee_time": ShapeSpread(0.45, 0.5),
    "knee_sharpness": ShapeSpread(0.6, 0.4),
    "early_change": ShapeSpread(1.2, 0.8),
    "early_time": ShapeSpread(0.6, 0.5),
    "exponent": ShapeSpread(0.2, 0.2),
}
# The standard deviation, from lab to lab, of the log of each of those ratios.
RATIO_LOG_STD = 0.8
START_SOH_SPREAD = LogUniform(5e-4, 0.012)
# Cells that look alike at first may still reach their knees at very different ages.
FREE_KNEE_SHARE, FREE_KNEE_SPREAD = 0.4, LogUniform(0.04, 0.3)
# And early differences may say nothing of life.
FREE_EARLY_CHANGE_SHARE, FREE_EARLY_CHANGE_SPREAD = 0.3, LogUniform(0.1, 0.8)
# In each lab, a longer life goes with its own changes of shape: these are the slopes of the other traits on log life.
SLOPES_ON_LIFE = {
    "slow_fade": Normal(0.12, 0.35),
    "knee_time": Normal(0, 0.15),
    "knee_sharpness": Normal(0, 0.2),
    "early_change": Normal(0, 0.4),
    "early_time": Normal(-0.5, 0.5),
    "exponent": Normal(0, 0.1),
    "start_soh": Normal(0.005, 0.02),
}
# Ageing runs now faster and now slower, by this many waves, each of this frequency in radians per life.
WARP_WAVES, WARP_FREQUENCY = 2, Uniform(2, 12)


def draw_traits(random: np.random.Generator, protocol: Integers, lot: Integers, log_life_effects: Reals) -> Reals:
    """Draw the log of the factor by which each cell differs from its lab in each ageing parameter, as [cells, TRAITS].

    Each is the sum of random effects of the cell's protocol, of its lot and of the cell itself. All but life then get a
    multiple of log life added, so that they correlate with it. `protocol` and `lot` number each cell's groups.
    `log_life_effects` is what each protocol's conditions add to log life.
    """
    cell_count = len(protocol)
    of_cell = _draw_group_traits(random, np.arange(cell_count), CELL_LIFE_SPREAD.draw(random))
    is_outlier = random.random((cell_count, 1)) < OUTLIER_CELL_SHARE
    of_cell[:, : TRAITS.index("start_soh")] *= np.where(is_outlier, OUTLIER_FACTOR, 1)

    of_lot = _draw_group_traits(random, lot, LOT_LIFE_SPREAD.draw(random))
    if not happens(random, LOTS_DIFFER_SHARE):
        of_lot[:] = 0

    life_spread = UNEXPLAINED_PROTOCOL_LIFE_SPREAD if log_life_effects.any() else PROTOCOL_LIFE_SPREAD
    of_protocol = _draw_group_traits(random, protocol, life_spread.draw(random))
    of_protocol[:, LIFE] += log_life_effects[protocol]

    traits = of_protocol + of_lot + of_cell
    for name, slope in SLOPES_ON_LIFE.items():
        traits[:, TRAITS.index(name)] += traits[:, LIFE] * slope.draw(random)
    return traits


def _draw_group_traits(random: np.random.Generator, groups: Integers, life_spread: float) -> Reals:
    """Draw each group's random effects on the ageing parameters, and return them for each cell, as [cells, TRAITS].

    `life_spread` is the standard deviation of log life between the groups. The curve's shape varies in proportion to
    it, up to a limit. The starting SOH has a spread of its own, and so at times do the knee time and the early change.
    """
    typical_ratios, limits = np.array(list(SHAPE_SPREADS.values())).T
    shape_spreads = life_spread * np.exp(random.normal(np.log(typical_ratios), RATIO_LOG_STD))
    spreads = np.array([life_spread, *np.minimum(shape_spreads, limits), START_SOH_SPREAD.draw(random)])
    if happens(random, FREE_KNEE_SHARE):
        spreads[TRAITS.index("knee_time")] = FREE_KNEE_SPREAD.draw(random)
    if happens(random, FREE_EARLY_CHANGE_SHARE):
        spreads[TRAITS.index("early_change")] = FREE_EARLY_CHANGE_SPREAD.draw(random)
    by_group = spreads * random.normal(size=(groups.max() + 1, len(TRAITS)))
    return np.asarray(by_group[groups])


def warp_time(random: np.random.Generator, lives: Reals, strength: float, groups: Integers) -> Reals:
    """Add random sine waves to the ages `lives`, so that ageing speeds up and slows down, and return the new ages.

    Args:
        random: The source of the waves.
        lives: [cells, points] Ages in multiples of each cell's life. One row may stand for all cells.
        strength: Each wave changes the speed of ageing by up to this share.
        groups: [cells] The number of each cell's group. The cells of a group get the same waves.
    """
    lowest = [WARP_FREQUENCY.low, 0, 0]
    highest = [WARP_FREQUENCY.high, 2 * np.pi, strength]
    for _ in range(WARP_WAVES):
        waves = random.uniform(lowest, highest, (groups.max() + 1, 3))[groups]  # [cells, 3]
        frequency, phase, amplitude = waves.T[..., None]
        lives = lives + amplitude * (np.sin(frequency * lives + phase) - np.sin(phase)) / frequency
    return np.maximum(lives, 0)
