"""The demo's made-up fleet: how each cell fades, and when it is cycled. Its numbers only aim to look plausible."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from fadecast.jobs.simulator.distributions import Normal, Uniform
from fadecast.schemas.arrays import Booleans, Reals
from fadecast.schemas.units import DAY_S, HOUR_S, ZERO_CELSIUS_K

# Life relative to the fleet's typical life, and test temperature in °C.
LOTS = {"lot-A": (1.2, 25.0), "lot-B": (1.0, 25.0), "lot-C": (0.75, 35.0)}
# Every third cell has finished. Every twelfth, from the fifth on, runs at partial depth.
FINISHED_EVERY = 3
PARTIAL_EVERY, FIRST_PARTIAL_CELL = 12, 5
# An accelerated test runs cells of every lot and of both depths at each of these temperatures.
TEST_TEMPERATURES_C, CELLS_PER_TEMPERATURE = (35.0, 45.0, 55.0), 16
# Its cells have the typical life at this temperature and full depth, and elsewhere follow Arrhenius and a power law.
TYPICAL_C, ACTIVATION_K, DEPTH_EXPONENT = 50.0, 4000.0, -0.5
CYCLE_PERIOD_S = 4 * HOUR_S
PAUSE_S, PAUSES_PER_LIFE = 3 * DAY_S, 1.5
# A pause gives back this much SOH, which decays with this time constant and is cut off after this many cycles.
RECOVERY_SOH, RECOVERY_DECAY_CYCLES, RECOVERY_CYCLES = 0.008, 4, 20
# How cells of one lot differ: in log life, in starting SOH, and in the fraction of the fade that the knee accounts for.
LIFE_LOG_STD = 0.12
START_SOH = Normal(1.0, 0.008)
KNEE_FRACTION, KNEE_EXPONENT = Uniform(0.3, 0.6), Uniform(4, 7)
NOISE_SOH = 0.0006
# How long ago a finished cell's test stopped, and what share of its test a running cell has done.
DAYS_SINCE_FINISH, RUNNING_PROGRESS = Uniform(1, 60), Uniform(0.15, 0.93)
# A cell that runs at partial depth has a full discharge once in this many cycles.
CHECK_UP_EVERY = 20
PARTIAL_DEPTH = 0.6
# A lab takes a cell off its channel a little after end of life.
END_SOH, STOP_SOH = 0.8, 0.785
NOMINAL_AH = 3.0
# Resistance doubles by end of life, in step with the fade. At first it grows by this multiple of its first value per
# life, give or take this share, until it has grown by this much.
EARLY_GROWTH_RATE, EARLY_GROWTH_SPREAD, MAX_EARLY_GROWTH = 2.0, 0.04, 0.55


@dataclass(frozen=True)
class SimulatedCell:
    """One cell of the demo's fleet.

    Each array has one value per cycle, up to the day on which its test stops, which may lie in the future.
    """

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
        """Return how many cycles the cell has completed by `moment`."""
        return int(np.searchsorted(self.start_unix_s + CYCLE_PERIOD_S, moment.timestamp(), side="right"))


def simulate_fleet(
    cells: int, now: datetime, typical_life: int = 300, seed: int = 0, accelerated: bool = False
) -> list[SimulatedCell]:
    """Simulate a fleet of which a third has finished by `now`, and the rest is running.

    One cell in twelve runs at partial depth. If `accelerated`, the cells are a designed experiment in temperature and
    depth. Otherwise each lot has one temperature.
    """
    return [_simulate_cell(number, now, typical_life, seed, accelerated) for number in range(1, cells + 1)]


def _simulate_cell(number: int, now: datetime, typical_life: int, fleet_seed: int, accelerated: bool) -> SimulatedCell:
    """Simulate one cell of a fleet. Its `number` decides its lot and conditions, and whether it has finished."""
    random = np.random.default_rng([fleet_seed, number])
    # Lots take turns in threes, so that each has one finished cell in three.
    lot = list(LOTS)[number // FINISHED_EVERY % len(LOTS)]
    has_finished = number % FINISHED_EVERY == 0
    is_partial = number % PARTIAL_EVERY == FIRST_PARTIAL_CELL
    relative_life, temperature_c = LOTS[lot]
    if accelerated:
        chamber = (number - 1) // CELLS_PER_TEMPERATURE
        temperature_c = TEST_TEMPERATURES_C[chamber % len(TEST_TEMPERATURES_C)]
        relative_life *= _relative_life(temperature_c, PARTIAL_DEPTH if is_partial else 1)
    life = typical_life * relative_life * random.lognormal(0, LIFE_LOG_STD)

    # Two lives are more than any test lasts.
    is_after_pause = random.random(int(2 * life) + 2) < PAUSES_PER_LIFE / life
    soh = _draw_fade(len(is_after_pause), life, random) + _recovery(is_after_pause)
    cycle_count = int(np.argmax(soh < STOP_SOH)) + 1
    soh = soh[:cycle_count]

    elapsed_s = np.cumsum(CYCLE_PERIOD_S + PAUSE_S * is_after_pause[:cycle_count])
    if has_finished:
        since_start_s = elapsed_s[-1] + DAYS_SINCE_FINISH.draw(random) * DAY_S
    else:
        last_cycle = int(RUNNING_PROGRESS.draw(random) * (cycle_count - 1))
        # That cycle has only just ended.
        since_start_s = elapsed_s[last_cycle] + 1.01 * CYCLE_PERIOD_S
    depth = np.ones(cycle_count)
    if is_partial:
        depth[np.arange(cycle_count) % CHECK_UP_EVERY > 0] = PARTIAL_DEPTH

    early_growth = EARLY_GROWTH_RATE * np.arange(cycle_count) / life * random.lognormal(0, EARLY_GROWTH_SPREAD)
    growth_with_fade = (1 - soh) / (1 - END_SOH)
    return SimulatedCell(
        cell_id=f"sim-{number:04d}",
        lot=lot,
        temperature_c=temperature_c,
        soh=soh,
        resistance_growth=np.maximum(np.minimum(early_growth, MAX_EARLY_GROWTH), growth_with_fade),
        depth=depth,
        start_unix_s=np.round(now.timestamp() - since_start_s + elapsed_s),
        seed=fleet_seed + number,
    )


def _relative_life(temperature_c: float, depth: float) -> float:
    """Return the life under these conditions, over the typical life."""
    arrhenius = np.exp(ACTIVATION_K * (1 / (temperature_c + ZERO_CELSIUS_K) - 1 / (TYPICAL_C + ZERO_CELSIUS_K)))
    return float(arrhenius * depth**DEPTH_EXPONENT)


def _draw_fade(cycles: int, life: float, random: np.random.Generator) -> Reals:
    """Draw the noisy SOH on each cycle of a cell that reaches `END_SOH` at `life`.

    The loss is the sum of a square root of age, as a growing surface film gives, a straight line, and a knee.
    """
    age = np.arange(cycles) / life
    start_soh = START_SOH.draw(random)
    knee_fraction = KNEE_FRACTION.draw(random)
    knee_exponent = KNEE_EXPONENT.draw(random)
    share_lost = (1 - knee_fraction) * (np.sqrt(age) + age) / 2 + knee_fraction * age**knee_exponent
    soh: Reals = start_soh - (start_soh - END_SOH) * share_lost + random.normal(0, NOISE_SOH, cycles)
    return soh


def _recovery(is_after_pause: Booleans) -> Reals:
    """Return the extra SOH that a cell shows on each cycle because it has lately rested."""
    after_one_pause = RECOVERY_SOH * np.exp(-np.arange(RECOVERY_CYCLES) / RECOVERY_DECAY_CYCLES)
    regained: Reals = np.convolve(is_after_pause, after_one_pause)[: len(is_after_pause)]
    return regained
