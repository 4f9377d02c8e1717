"""A simulated cell under random drive profiles, for benchmarks and tests. No accuracy claim may rest on it."""

import zlib

import numpy as np

from fadecast.jobs.simulator.samples import OPEN_CIRCUIT_V, STATE_OF_CHARGE
from fadecast.lstm.state.circuit import Kind
from fadecast.lstm.state.log import Log, low_pass
from fadecast.schemas.units import HOUR_S

KIND = Kind("simulated NMC", 3.0)
CAPACITY_AH, AMBIENTS_C, DEEPEST = 3.0, (0, 10, 25, 40), 0.97
STEPPED_CUTOFF_V = 2.6


def drive_log(name: str, samples: int = 6000, health: float = 1.0) -> Log:
    """One discharge from full to near empty at 1 Hz, made from the name alone. `health` is its share of capacity.

    Diffusion and hysteresis are not in the fitted circuit, which leaves the network something to learn.
    """
    random = np.random.default_rng(zlib.crc32(name.encode()))
    ambient_c, seconds = float(random.choice(AMBIENTS_C)), np.ones(samples)
    bursts, traffic = (np.repeat(random.normal(size=samples), length)[:samples] for length in (7, 240))
    demand = np.clip((1 + 0.6 * np.tanh(traffic)) * (1 + bursts), -1, 4)
    current_a = -demand * DEEPEST * health * CAPACITY_AH * HOUR_S / demand.sum()
    charge_ah = np.cumsum(current_a) / HOUR_S
    rate = current_a / CAPACITY_AH
    temperature_c = ambient_c + 4 * low_pass(rate**2, seconds / 400)
    surface = 1 + charge_ah / (health * CAPACITY_AH) + 0.03 * low_pass(rate, seconds / 80)
    resistance = np.exp((25 - temperature_c) / 35) / health**2
    overpotential_v = resistance * (0.05 * np.arcsinh(rate) + 0.04 * low_pass(rate, seconds / 20))
    hysteresis_v = 0.03 * low_pass(np.sign(rate), 0.02 * np.abs(rate))
    voltage_v = np.interp(surface, STATE_OF_CHARGE, OPEN_CIRCUIT_V) + overpotential_v + hysteresis_v
    noise = random.normal(size=(2, samples))
    measured = (voltage_v + 0.001 * noise[0], temperature_c + 0.02 * noise[1])
    return Log(np.arange(samples, dtype=float), current_a, charge_ah, *measured, ambient_c)


def stepped_log(name: str, health: float = 1.0) -> Log:
    """One discharge from full to the cut-off, in random steps of current, with a sample every 10 s.

    The electrode's surface empties before its bulk does, so the voltage falls away sooner under a harder load.
    """
    random = np.random.default_rng(zlib.crc32(name.encode()))
    rate = -np.repeat(random.uniform(0.1, 2, 400), random.integers(3, 18, 400))
    seconds = np.full(len(rate), 10.0)
    charge_ah = np.cumsum(rate * CAPACITY_AH * seconds) / HOUR_S
    temperature_c = 25 + 4 * low_pass(rate**2, seconds / 400)
    lag = 0.02 * low_pass(rate, seconds / 25) + 0.03 * low_pass(rate, seconds / 200)
    surface = 1 + charge_ah / (health * CAPACITY_AH) + lag
    open_circuit_v = (
        3.42 + 0.76 * surface**2 + 0.03 * np.sin(9 * surface) - 1.1 * np.exp(-np.maximum(surface, -1) / 0.04)
    )
    resistance = np.exp((25 - temperature_c) / 35) / health
    voltage_v = open_circuit_v + resistance * (0.07 * np.arcsinh(rate) + 0.03 * low_pass(rate, seconds / 40))
    noise = random.normal(size=(2, len(rate)))
    measured = (voltage_v + 0.001 * noise[0], temperature_c + 0.02 * noise[1])
    log = Log(np.cumsum(seconds), rate * CAPACITY_AH, charge_ah, *measured, 25.0)
    return log[: int(np.argmax(log.voltage_v <= STEPPED_CUTOFF_V)) + 1]
