"""How each simulated cell fades, and when it is cycled."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Life relative to the fleet's typical life, and test temperature in °C.
LOTS = {"lot-A": (1.2, 25.0), "lot-B": (1.0, 25.0), "lot-C": (0.75, 35.0)}
CYCLE_PERIOD_S = 4 * 3600
PAUSE_S = 3 * 86400
CHECK_UP_EVERY = 20
PARTIAL_DEPTH = 0.6
# A lab takes a cell off its channel a little after end of life.
LAST_SOH = 0.785
NOMINAL_AH = 3.0


@dataclass(frozen=True)
class SimulatedCell:
    """Each array has one value per cycle, up to the day the test stops, which may lie in the future."""

    cell_id: str
    lot: str
    temperature_c: float
    soh: Floats
    depth: Floats
    """1 for a full discharge."""
    start_unix_s: Floats
    seed: int
    nominal_capacity_ah: float = NOMINAL_AH

    def cycles_by(self, moment: datetime) -> int:
        return int(np.searchsorted(self.start_unix_s + CYCLE_PERIOD_S, moment.timestamp(), side="right"))


def simulate_fleet(cells: int, now: datetime, typical_life: int = 300, seed: int = 0) -> list[SimulatedCell]:
    """As of `now`, a third of the cells are finished and the rest are running. One in twelve runs at partial depth."""
    return [_cell(number, now, typical_life, seed) for number in range(1, cells + 1)]


def _cell(number: int, now: datetime, typical_life: int, fleet_seed: int) -> SimulatedCell:
    random = np.random.default_rng([fleet_seed, number])
    lot = list(LOTS)[number // 3 % len(LOTS)]
    relative_life, temperature_c = LOTS[lot]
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
    if number % 12 == 5:
        depth[np.arange(count) % CHECK_UP_EVERY > 0] = PARTIAL_DEPTH
    starts = np.round(now.timestamp() - seconds_on_test + elapsed_s)
    return SimulatedCell(f"sim-{number:04d}", lot, temperature_c, soh[:count], depth, starts, fleet_seed + number)


def _fade(cycles: int, life: float, random: np.random.Generator) -> Floats:
    """Square-root fade, as a growing surface film gives, then a knee. Together they reach 0.8 at `life`."""
    age = np.arange(cycles) / life
    initial, knee_share, sharpness = random.normal(1.0, 0.008), random.uniform(0.3, 0.6), random.uniform(4, 7)
    lost = (1 - knee_share) * (np.sqrt(age) + age) / 2 + knee_share * age**sharpness
    soh: Floats = initial - (initial - 0.8) * lost + random.normal(0, 0.0006, cycles)
    return soh


def _recovery(paused: NDArray[np.bool_]) -> Floats:
    """A rested cell gives more for a few cycles."""
    regained: Floats = np.convolve(paused, 0.008 * np.exp(-np.arange(20) / 4))[: len(paused)]
    return regained
