"""How each simulated cell fades, and when it is cycled."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from fadecast.schemas.arrays import Reals

# Life relative to the fleet's typical life, and test temperature in °C.
LOTS = {"lot-A": (1.2, 25.0), "lot-B": (1.0, 25.0), "lot-C": (0.75, 35.0)}
# An accelerated test runs cells of every lot and of both depths at each of these temperatures.
TEST_TEMPERATURES_C, CELLS_PER_TEMPERATURE = (35.0, 45.0, 55.0), 16
# Its cells have the typical life at this temperature and full depth, and elsewhere follow Arrhenius and a power law.
TYPICAL_C, ACTIVATION_K, DEPTH_EXPONENT = 50.0, 4000.0, -0.5
CYCLE_PERIOD_S = 4 * 3600
PAUSE_S = 3 * 86400
CHECK_UP_EVERY = 20
PARTIAL_DEPTH = 0.6
# A lab takes a cell off its channel a little after end of life.
END_SOH, LAST_SOH = 0.8, 0.785
NOMINAL_AH = 3.0
# Resistance doubles by end of life, in step with the fade. At first it grows by this multiple of its first value per
# life, give or take this share, until it has grown by this much.
EARLY_GROWTH_RATE, EARLY_GROWTH_SPREAD, MAX_EARLY_GROWTH = 2.0, 0.04, 0.55


@dataclass(frozen=True)
class SimulatedCell:
    """Each array has one value per cycle, up to the day the test stops, which may lie in the future."""

    cell_id: str
    lot: str
    temperature_c: float
    soh: Reals
    resistance_growth: Reals
    """The rise in resistance as a share of a new cell's. Its early pace foretells the knee."""
    depth: Reals
    """1 for a full discharge."""
    start_unix_s: Reals
    seed: int
    nominal_capacity_ah: float = NOMINAL_AH

    def cycles_by(self, moment: datetime) -> int:
        return int(np.searchsorted(self.start_unix_s + CYCLE_PERIOD_S, moment.timestamp(), side="right"))


def simulate_fleet(
    cells: int, now: datetime, typical_life: int = 300, seed: int = 0, accelerated: bool = False
) -> list[SimulatedCell]:
    """As of `now`, a third of the cells are finished and the rest are running. One in twelve runs at partial depth.

    If `accelerated`, they are a designed experiment in temperature and depth. Otherwise a lot has one temperature.
    """
    return [_cell(number, now, typical_life, seed, accelerated) for number in range(1, cells + 1)]


def _cell(number: int, now: datetime, typical_life: int, fleet_seed: int, accelerated: bool) -> SimulatedCell:
    random = np.random.default_rng([fleet_seed, number])
    lot, is_partial = list(LOTS)[number // 3 % len(LOTS)], number % 12 == 5
    relative_life, temperature_c = LOTS[lot]
    if accelerated:
        temperature_c = TEST_TEMPERATURES_C[(number - 1) // CELLS_PER_TEMPERATURE % len(TEST_TEMPERATURES_C)]
        relative_life *= _relative_life(temperature_c, PARTIAL_DEPTH if is_partial else 1)
    life = typical_life * relative_life * random.lognormal(0, 0.12)
    paused = random.random(int(2 * life) + 2) < 1.5 / life
    soh = _fade(len(paused), life, random) + _recovery(paused)
    count = int(np.argmax(soh < LAST_SOH)) + 1
    elapsed_s = np.cumsum(CYCLE_PERIOD_S + PAUSE_S * paused[:count])
    if number % 3 == 0:
        seconds_on_test = elapsed_s[-1] + random.uniform(1, 60) * 86400
    else:
        seconds_on_test = elapsed_s[int(random.uniform(0.15, 0.93) * (count - 1))] + 1.01 * CYCLE_PERIOD_S
    depth = np.ones(count)
    if is_partial:
        depth[np.arange(count) % CHECK_UP_EVERY > 0] = PARTIAL_DEPTH
    starts = np.round(now.timestamp() - seconds_on_test + elapsed_s)
    early_growth = EARLY_GROWTH_RATE * np.arange(count) / life * random.lognormal(0, EARLY_GROWTH_SPREAD)
    growth_with_fade = (1 - soh[:count]) / (1 - END_SOH)
    resistance_growth = np.maximum(np.minimum(early_growth, MAX_EARLY_GROWTH), growth_with_fade)
    cell_id, seed = f"sim-{number:04d}", fleet_seed + number
    return SimulatedCell(cell_id, lot, temperature_c, soh[:count], resistance_growth, depth, starts, seed)


def _relative_life(temperature_c: float, depth: float) -> float:
    """Returns the life under these conditions, over the typical life."""
    arrhenius = np.exp(ACTIVATION_K * (1 / (temperature_c + 273.15) - 1 / (TYPICAL_C + 273.15)))
    return float(arrhenius * depth**DEPTH_EXPONENT)


def _fade(cycles: int, life: float, random: np.random.Generator) -> Reals:
    """Square-root fade, as a growing surface film gives, then a knee. Together they reach 0.8 at `life`."""
    age = np.arange(cycles) / life
    initial, knee_share, sharpness = random.normal(1.0, 0.008), random.uniform(0.3, 0.6), random.uniform(4, 7)
    lost = (1 - knee_share) * (np.sqrt(age) + age) / 2 + knee_share * age**sharpness
    soh: Reals = initial - (initial - 0.8) * lost + random.normal(0, 0.0006, cycles)
    return soh


def _recovery(paused: NDArray[np.bool_]) -> Reals:
    """A rested cell gives more for a few cycles."""
    regained: Reals = np.convolve(paused, 0.008 * np.exp(-np.arange(20) / 4))[: len(paused)]
    return regained
