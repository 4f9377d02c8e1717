"""How simulated cells lose capacity: a family of curves, and cells that vary about it."""

from dataclasses import dataclass

import numpy as np

from fadecast.jobs.simulator.cell_types import CellType
from fadecast.schemas.arrays import Integers, Reals

# Each cell has a value for each of these, and the family's spreads say how far they matter.
TRAITS = ("pace", "slow_fade", "knee_time", "knee_sharpness", "early_change", "early_time", "exponent", "start")


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())


@dataclass(frozen=True)
class Family:
    """Time is counted in typical lives, after which about a fifth of the capacity is gone."""

    life: float
    start_soh: float
    slow_loss: float
    """Of the power law and the straight line together, after one life."""
    linear_share: float
    exponent: float
    early_drop: float
    early_drop_time: float
    early_rise: float
    early_rise_time: float
    knee_kind: str
    knee_loss: float
    """What the knee has taken by `knee_time`."""
    knee_time: float
    knee_sharpness: float
    steepest: float
    """After a knee, the rate of fade levels off at about this much SOH per life."""

    @classmethod
    def draw(cls, random: np.random.Generator, cell_type: CellType, in_storage: bool) -> "Family":
        """Draws how the cells of one lab fade."""
        life = 580 * np.exp(random.normal(0, 0.7)) if random.random() < 0.88 else log_uniform(random, 30, 20_000)
        life *= cell_type.life_factor
        loss = 0.2 * np.exp(random.normal(0, 0.2))
        is_long_lived = cell_type.is_long_lived and not in_storage
        has_knee = random.random() < (0.08 if in_storage else 0.53)
        knee_share = random.uniform(0.2, 0.97) if has_knee else 0.0
        if in_storage:
            life = 2500 * np.exp(random.normal(0, 1))
        elif is_long_lived:
            life = log_uniform(random, 2500, 16_000)
        elif not has_knee:
            life *= log_uniform(random, 0.8, 10)
        early_drop = log_uniform(random, 0.002, 0.05) if random.random() < 0.45 else 0.0
        if random.random() < 0.12:
            early_drop = random.uniform(0.04, 0.15)
        early_drop_time = log_uniform(random, 0.004, 0.2) if early_drop < 0.05 else log_uniform(random, 0.02, 0.3)
        if is_long_lived:
            early_drop *= random.choice([0.1, 0.1, 0.6])
            early_drop_time /= 3
        late_loss = max(loss - early_drop, loss / 3)
        rises = random.random() < 0.15 + 0.3 * knee_share + 0.45 * is_long_lived
        start_soh = random.normal(1.035, 0.03) if is_long_lived else np.clip(random.normal(0.99, 0.045), 0.82, 1.2)
        is_straight = has_knee or is_long_lived
        return cls(
            life=max(life, 30),
            start_soh=1.0 if random.random() < 0.3 else float(start_soh),
            slow_loss=late_loss * (1 - knee_share),
            linear_share=random.beta(0.6, 0.5) if is_straight else random.beta(0.3, 1.7),
            exponent=random.uniform(0.45, 1.05) if is_straight else random.uniform(0.3, 0.9),
            early_drop=early_drop,
            early_drop_time=early_drop_time,
            early_rise=log_uniform(random, 0.004 if is_long_lived else 0.001, 0.045) if rises else 0.0,
            early_rise_time=log_uniform(random, 0.004, 0.04 if is_long_lived else 0.2),
            knee_kind=str(random.choice(["power", "exponential", "corner"])),
            knee_loss=late_loss * knee_share if has_knee else 0.08,
            knee_time=1.0 if has_knee else log_uniform(random, 1.5, 8),
            knee_sharpness=random.uniform(2, 5) + 5 * random.random() * max(knee_share, 0.5),
            steepest=log_uniform(random, 0.4, 3),
        )

    def soh(self, traits: Reals, lives: Reals) -> Reals:
        """[cells, points]: noiseless SOH after so many of each cell's own lives. `traits` is [cells, TRAITS]."""
        _, slow, knee_time, sharpness, early, early_time, exponent, start = np.exp(traits.T[:, :, None])
        power_law = lives ** np.minimum(self.exponent * exponent, 1.3)
        loss = self.slow_loss * slow * (self.linear_share * lives + (1 - self.linear_share) * power_law)
        loss -= early * self.early_drop * np.expm1(-lives / (self.early_drop_time * early_time))
        loss += early * self.early_rise * np.expm1(-lives / (self.early_rise_time * early_time))
        knee = self._knee(lives / (self.knee_time * knee_time), np.clip(self.knee_sharpness * sharpness, 1.3, 25))
        soh: Reals = self.start_soh * start - loss - knee
        return soh

    def _knee(self, time: Reals, sharpness: Reals) -> Reals:
        if self.knee_kind == "corner":
            corner, width = 1 - 1.5 / (sharpness + 0.5), 0.35 / sharpness
            bend = np.logaddexp(0, (time - corner) / width) - np.logaddexp(0, -corner / width)
            straightened: Reals = self.knee_loss * bend * width / (1 - corner)
            return straightened
        if self.knee_kind == "power":
            growth = time**sharpness
        else:
            growth = np.expm1(np.minimum(sharpness * time, 80)) / np.expm1(sharpness)
        # The logarithm turns runaway growth into a steep and steady fall.
        room = self.steepest / sharpness
        levelled: Reals = room * np.log1p(self.knee_loss * growth / room)
        return levelled


def draw_traits(random: np.random.Generator, protocol: Integers, lot: Integers, stress: Reals) -> Reals:
    """[cells, TRAITS], as logs. `stress` is what each protocol's conditions do to the log of life."""

    def of(groups: Integers, pace: float, known_pace: Reals | float = 0.0) -> Reals:
        shape = pace * np.exp(random.normal(np.log([0.6, 0.45, 0.6, 1.2, 0.6, 0.2]), 0.8))
        spreads = np.array([pace, *np.minimum(shape, [0.6, 0.5, 0.4, 0.8, 0.5, 0.2]), log_uniform(random, 5e-4, 0.012)])
        if random.random() < 0.4:
            # Cells that look alike at first may still reach their knees at very different ages.
            spreads[TRAITS.index("knee_time")] = log_uniform(random, 0.04, 0.3)
        if random.random() < 0.3:
            # And early differences may say nothing of life.
            spreads[TRAITS.index("early_change")] = log_uniform(random, 0.1, 0.8)
        traits = spreads * random.normal(size=(groups.max() + 1, len(TRAITS)))
        traits[:, 0] += known_pace
        return np.asarray(traits[groups])

    own = of(np.arange(len(protocol)), log_uniform(random, 0.015, 0.33))
    # Now and then, one cell is a rogue.
    own[:, :-1] *= np.where(random.random((len(protocol), 1)) < 0.04, 3, 1)
    # Many lots are like the one before. The others are better or worse.
    lots = of(lot, log_uniform(random, 0.03, 0.35)) * (random.random() < 0.55)
    unexplained = log_uniform(random, 0.03, 0.4) if stress.any() else log_uniform(random, 0.05, 0.8)
    traits = of(protocol, unexplained, stress) + lots + own
    # In each lab, a longer life goes with its own changes of shape: early, late, or in the first capacity.
    traits[:, 1:] += traits[:, :1] * random.normal(
        [0.12, 0, 0, 0, -0.5, 0, 0.005], [0.35, 0.15, 0.2, 0.4, 0.5, 0.1, 0.02]
    )
    return traits


def warped(random: np.random.Generator, lives: Reals, strength: float, groups: Integers) -> Reals:
    """Time that runs now faster and now slower, by two slow waves for each group of cells."""
    for _ in range(2):
        frequency, phase, size = random.uniform([2, 0, 0], [12, 2 * np.pi, strength], (groups.max() + 1, 3))[groups].T[
            ..., None
        ]
        lives = lives + size * (np.sin(frequency * lives + phase) - np.sin(phase)) / frequency
    return np.maximum(lives, 0)
