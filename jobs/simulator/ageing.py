"""How the cells of a simulated lab lose capacity: a slow fade, an early drop or rise, and a knee.

Time is counted in lives. After one life, about a fifth of the capacity is gone. Each `..._SHARE` is a share of labs.
"""

from dataclasses import dataclass

import numpy as np

from fadecast.jobs.simulator.cell_types import CellType
from fadecast.jobs.simulator.distributions import Beta, LogNormal, LogUniform, Normal, Uniform, happens
from fadecast.schemas.arrays import Reals

# Life in cycles. Most tests are accelerated to last some hundreds, and the others may last any number.
USUAL_LIFE_SHARE, USUAL_LIFE, UNUSUAL_LIFE = 0.88, LogNormal(580, 0.7), LogUniform(30, 20_000)
LONG_LIFE = LogUniform(2500, 16_000)
STORAGE_LIFE_DAYS = LogNormal(2500, 1)
MIN_LIFE = 30
# Cells without a knee tend to last longer, by this factor.
NO_KNEE_LIFE_FACTOR = LogUniform(0.8, 10)
# The SOH that is lost in one life, which is about that at the usual end of life.
LOSS_IN_LIFE = LogNormal(0.2, 0.2)

# Some labs take SOH against the first capacity, so that it starts at 1. Long-lived cells tend to exceed their rating.
START_AT_ONE_SHARE = 0.3
START_SOH, START_SOH_LIMITS = Normal(0.99, 0.045), (0.82, 1.2)
LONG_LIVED_START_SOH = Normal(1.035, 0.03)

# The slow fade mixes a straight line and a power law. Before a knee, and in long-lived cells, it is nearly straight.
# Otherwise it slows down, as the growth of a surface film does.
STRAIGHT_LINEAR_WEIGHT, STRAIGHT_EXPONENT = Beta(0.6, 0.5), Uniform(0.45, 1.05)
SLOWING_LINEAR_WEIGHT, SLOWING_EXPONENT = Beta(0.3, 1.7), Uniform(0.3, 0.9)
MAX_EXPONENT = 1.3

# An early drop, in SOH, with its time constant in lives. A large one takes longer.
SMALL_DROP_SHARE, SMALL_DROP, SMALL_DROP_TIME = 0.45, LogUniform(0.002, 0.05), LogUniform(0.004, 0.2)
LARGE_DROP_SHARE, LARGE_DROP, LARGE_DROP_TIME = 0.12, Uniform(0.04, 0.15), LogUniform(0.02, 0.3)
# In a long-lived cell, the drop shrinks by one of these factors, and is over this many times as soon.
LONG_LIVED_DROP_FACTORS, LONG_LIVED_DROP_SPEED = (0.1, 0.1, 0.6), 3
# However large the drop, at least one part in this many of a life's loss comes after it.
MAX_LOSS_TO_LATE_LOSS = 3

# An early rise, in SOH, with its time constant. It is likelier the more of the loss is the knee's, and if long-lived.
RISE_SHARE, RISE_SHARE_ADDED_BY_KNEE, RISE_SHARE_ADDED_IF_LONG_LIVED = 0.15, 0.3, 0.45
RISE, RISE_TIME = LogUniform(0.001, 0.045), LogUniform(0.004, 0.2)
LONG_LIVED_RISE, LONG_LIVED_RISE_TIME = LogUniform(0.004, 0.045), LogUniform(0.004, 0.04)

# A knee within the first life, which is rare in storage, and the fraction of the late loss that it accounts for.
CYCLED_KNEE_SHARE, STORED_KNEE_SHARE = 0.53, 0.08
KNEE_FRACTION = Uniform(0.2, 0.97)
# Other cells reach a knee too, but only after their test: it has taken this much SOH after this many lives.
LATE_KNEE_LOSS, LATE_KNEE_TIME = 0.08, LogUniform(1.5, 8)
KNEE_KINDS = ("power", "exponential", "corner")
# Up to `EXTRA_SHARPNESS` is added in proportion to the knee's fraction, which counts as at least `MIN_KNEE_WEIGHT`.
KNEE_SHARPNESS, EXTRA_SHARPNESS, KNEE_SHARPNESS_LIMITS = Uniform(2, 5), 5, (1.3, 25)
MIN_KNEE_WEIGHT = 0.5
# A "corner" knee turns at 1 - lead / (sharpness + offset) of the knee time, over width / sharpness of it.
CORNER_LEAD, CORNER_SHARPNESS_OFFSET, CORNER_WIDTH = 1.5, 0.5, 0.35
RATE_AFTER_KNEE = LogUniform(0.4, 3)
# Keeps `expm1` finite long after a knee.
MAX_EXPONENTIAL_ARGUMENT = 80


@dataclass(frozen=True)
class AgeingLaw:
    """The fade curve of a typical cell of one lab. Losses are in SOH, and times in lives."""

    life: float
    """The length of one life, in cycles, or in days for stored cells."""
    start_soh: float
    slow_loss: float
    """What the power law and the straight line together have taken after one life."""
    linear_weight: float
    """The straight line's part of `slow_loss`."""
    exponent: float
    """The exponent of the power law."""
    early_drop: float
    early_drop_time: float
    early_rise: float
    early_rise_time: float
    knee_kind: str
    """One of `KNEE_KINDS`."""
    knee_loss: float
    """What the knee has taken by `knee_time`."""
    knee_time: float
    knee_sharpness: float
    rate_after_knee: float
    """After a knee, the rate of fade levels off at about this much SOH per life."""

    @classmethod
    def draw(cls, random: np.random.Generator, cell_type: CellType, in_storage: bool) -> "AgeingLaw":
        """Draw the law by which the cells of one lab fade."""
        life_distribution = USUAL_LIFE if happens(random, USUAL_LIFE_SHARE) else UNUSUAL_LIFE
        life = life_distribution.draw(random) * cell_type.life_factor
        loss = LOSS_IN_LIFE.draw(random)
        is_long_lived = cell_type.is_long_lived and not in_storage
        has_knee = happens(random, STORED_KNEE_SHARE if in_storage else CYCLED_KNEE_SHARE)
        knee_fraction = KNEE_FRACTION.draw(random) if has_knee else 0.0
        if in_storage:
            life = STORAGE_LIFE_DAYS.draw(random)
        elif is_long_lived:
            life = LONG_LIFE.draw(random)
        elif not has_knee:
            life *= NO_KNEE_LIFE_FACTOR.draw(random)

        early_drop, early_drop_time = _draw_early_drop(random, is_long_lived)
        late_loss = max(loss - early_drop, loss / MAX_LOSS_TO_LATE_LOSS)
        rise_probability = RISE_SHARE + RISE_SHARE_ADDED_BY_KNEE * knee_fraction
        if is_long_lived:
            rise_probability += RISE_SHARE_ADDED_IF_LONG_LIVED
        has_rise = happens(random, rise_probability)
        rise = LONG_LIVED_RISE if is_long_lived else RISE
        knee_weight = max(knee_fraction, MIN_KNEE_WEIGHT)
        is_straight = has_knee or is_long_lived
        return cls(
            life=max(life, MIN_LIFE),
            start_soh=_draw_start_soh(random, is_long_lived),
            slow_loss=late_loss * (1 - knee_fraction),
            linear_weight=(STRAIGHT_LINEAR_WEIGHT if is_straight else SLOWING_LINEAR_WEIGHT).draw(random),
            exponent=(STRAIGHT_EXPONENT if is_straight else SLOWING_EXPONENT).draw(random),
            early_drop=early_drop,
            early_drop_time=early_drop_time,
            early_rise=rise.draw(random) if has_rise else 0.0,
            early_rise_time=(LONG_LIVED_RISE_TIME if is_long_lived else RISE_TIME).draw(random),
            knee_kind=str(random.choice(KNEE_KINDS)),
            knee_loss=late_loss * knee_fraction if has_knee else LATE_KNEE_LOSS,
            knee_time=1.0 if has_knee else LATE_KNEE_TIME.draw(random),
            knee_sharpness=KNEE_SHARPNESS.draw(random) + EXTRA_SHARPNESS * random.random() * knee_weight,
            rate_after_knee=RATE_AFTER_KNEE.draw(random),
        )

    def soh(self, traits: Reals, lives: Reals) -> Reals:
        """Return each cell's noiseless SOH, as [cells, points].

        Args:
            traits: [cells, TRAITS] How each cell differs from this law: the log of a factor on each of its parameters.
                They come from `variation.draw_traits`.
            lives: [cells, points] The ages at which to evaluate the SOH, in multiples of each cell's life.
        """
        # Each is a factor on this law's value, as [cells, 1], in the order of `variation.TRAITS`.
        _, slow, knee_time, sharpness, early, early_time, exponent, start = np.exp(traits.T[:, :, None])
        power_law = lives ** np.minimum(self.exponent * exponent, MAX_EXPONENT)
        loss = self.slow_loss * slow * (self.linear_weight * lives + (1 - self.linear_weight) * power_law)
        loss -= early * self.early_drop * np.expm1(-lives / (self.early_drop_time * early_time))
        loss += early * self.early_rise * np.expm1(-lives / (self.early_rise_time * early_time))
        knee_sharpness = np.clip(self.knee_sharpness * sharpness, *KNEE_SHARPNESS_LIMITS)
        knee_loss = self._loss_to_knee(lives / (self.knee_time * knee_time), knee_sharpness)
        soh: Reals = self.start_soh * start - loss - knee_loss
        return soh

    def _loss_to_knee(self, time: Reals, sharpness: Reals) -> Reals:
        """Return the SOH that the knee has taken at `time` [cells, points], in multiples of each cell's knee time."""
        if self.knee_kind == "corner":
            # Two straight lines with a rounded corner. A sharper knee turns later, and within a shorter time.
            corner = 1 - CORNER_LEAD / (sharpness + CORNER_SHARPNESS_OFFSET)
            width = CORNER_WIDTH / sharpness
            bend = np.logaddexp(0, (time - corner) / width) - np.logaddexp(0, -corner / width)
            corner_loss: Reals = self.knee_loss * bend * width / (1 - corner)
            return corner_loss
        if self.knee_kind == "power":
            growth = time**sharpness
        else:
            growth = np.expm1(np.minimum(sharpness * time, MAX_EXPONENTIAL_ARGUMENT)) / np.expm1(sharpness)
        # Beyond this loss, the logarithm turns runaway growth into a steep and steady fall.
        levelling_loss = self.rate_after_knee / sharpness
        loss: Reals = levelling_loss * np.log1p(self.knee_loss * growth / levelling_loss)
        return loss


def _draw_early_drop(random: np.random.Generator, is_long_lived: bool) -> tuple[float, float]:
    """Draw the SOH that cells lose quickly at first, which may be none, and its time constant in lives."""
    drop = SMALL_DROP.draw(random) if happens(random, SMALL_DROP_SHARE) else 0.0
    if happens(random, LARGE_DROP_SHARE):
        drop = LARGE_DROP.draw(random)
    time = (SMALL_DROP_TIME if drop < SMALL_DROP.high else LARGE_DROP_TIME).draw(random)
    if is_long_lived:
        drop *= random.choice(LONG_LIVED_DROP_FACTORS)
        time /= LONG_LIVED_DROP_SPEED
    return drop, time


def _draw_start_soh(random: np.random.Generator, is_long_lived: bool) -> float:
    """Draw the SOH of a typical new cell."""
    if is_long_lived:
        against_rating = LONG_LIVED_START_SOH.draw(random)
    else:
        against_rating = float(np.clip(START_SOH.draw(random), *START_SOH_LIMITS))
    return 1.0 if happens(random, START_AT_ONE_SHARE) else against_rating
