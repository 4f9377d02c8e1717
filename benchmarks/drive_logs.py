"""A simulated cell under random drive profiles, for benchmarks and tests. No accuracy claim may rest on it."""

import zlib

import numpy as np

from fadecast.jobs.simulator.samples import OPEN_CIRCUIT_V, STATE_OF_CHARGE
from fadecast.lstm.state.circuit import Kind
from fadecast.lstm.state.log import Log, low_pass
from fadecast.schemas.arrays import Reals
from fadecast.schemas.units import HOUR_S

CAPACITY_AH = 3.0
KIND = Kind("simulated NMC", CAPACITY_AH)
AMBIENTS_C = (0, 10, 25, 40)
DEPTH_OF_DISCHARGE = 0.97
STEPPED_CUTOFF_V = 2.6

# These, and the coefficients and time constants in the functions, describe a made-up cell. None is fitted to data.
HEATING_AT_1C_K = 4
THERMAL_TIME_CONSTANT_S = 400
REFERENCE_TEMPERATURE_C = 25
RESISTANCE_E_FOLD_K = 35  # Resistance grows by a factor of e for this much cooling.
VOLTAGE_NOISE_V = 0.001
TEMPERATURE_NOISE_K = 0.02


def drive_log(name: str, samples: int = 6000, health: float = 1.0) -> Log:
    """Return the log of one simulated drive from full to near empty, sampled at 1 Hz.

    `name` seeds the random profile, and `health` is the cell's SOH. Diffusion and hysteresis are not in the fitted
    circuit, which leaves the network something to learn.
    """
    random = np.random.default_rng(zlib.crc32(name.encode()))
    ambient_c = float(random.choice(AMBIENTS_C))
    interval_s = np.ones(samples)
    # The load changes every 7 s as the driver accelerates or brakes, and every 240 s with the traffic.
    bursts = np.repeat(random.normal(size=samples), 7)[:samples]
    traffic = np.repeat(random.normal(size=samples), 240)[:samples]
    demand = np.clip((1 + 0.6 * np.tanh(traffic)) * (1 + bursts), -1, 4)
    current_a = -demand * DEPTH_OF_DISCHARGE * health * CAPACITY_AH * HOUR_S / demand.sum()
    charge_ah = np.cumsum(current_a) / HOUR_S
    c_rate = current_a / CAPACITY_AH
    temperature_c = ambient_c + _self_heating_k(c_rate, interval_s)
    surface_soc = 1 + charge_ah / (health * CAPACITY_AH) + 0.03 * low_pass(c_rate, interval_s / 80)
    relative_resistance = _resistance_factor(temperature_c) / health**2
    overpotential_v = relative_resistance * (0.05 * np.arcsinh(c_rate) + 0.04 * low_pass(c_rate, interval_s / 20))
    hysteresis_v = 0.03 * low_pass(np.sign(c_rate), 0.02 * np.abs(c_rate))
    voltage_v = np.interp(surface_soc, STATE_OF_CHARGE, OPEN_CIRCUIT_V) + overpotential_v + hysteresis_v
    measured = _add_sensor_noise(voltage_v, temperature_c, random)
    return Log(np.arange(samples, dtype=float), current_a, charge_ah, *measured, ambient_c)


def stepped_log(name: str, health: float = 1.0) -> Log:
    """Return the log of one simulated discharge to the cut-off, in random steps of current, sampled every 10 s.

    `name` seeds the steps, and `health` is the cell's SOH. The electrode's surface empties before its bulk does, so
    the voltage falls away sooner under a harder load.
    """
    random = np.random.default_rng(zlib.crc32(name.encode()))
    # Up to 400 steps, each of 0.1 to 2 C for 3 to 17 samples.
    c_rate = -np.repeat(random.uniform(0.1, 2, 400), random.integers(3, 18, 400))
    interval_s = np.full(len(c_rate), 10.0)
    charge_ah = np.cumsum(c_rate * CAPACITY_AH * interval_s) / HOUR_S
    temperature_c = REFERENCE_TEMPERATURE_C + _self_heating_k(c_rate, interval_s)
    diffusion_lag = 0.02 * low_pass(c_rate, interval_s / 25) + 0.03 * low_pass(c_rate, interval_s / 200)
    surface_soc = 1 + charge_ah / (health * CAPACITY_AH) + diffusion_lag
    open_circuit_v = (
        3.42
        + 0.76 * surface_soc**2
        + 0.03 * np.sin(9 * surface_soc)
        - 1.1 * np.exp(-np.maximum(surface_soc, -1) / 0.04)
    )
    relative_resistance = _resistance_factor(temperature_c) / health
    voltage_v = open_circuit_v + relative_resistance * (
        0.07 * np.arcsinh(c_rate) + 0.03 * low_pass(c_rate, interval_s / 40)
    )
    measured = _add_sensor_noise(voltage_v, temperature_c, random)
    log = Log(np.cumsum(interval_s), c_rate * CAPACITY_AH, charge_ah, *measured, float(REFERENCE_TEMPERATURE_C))
    return log[: int(np.argmax(log.voltage_v <= STEPPED_CUTOFF_V)) + 1]


def _self_heating_k(c_rate: Reals, interval_s: Reals) -> Reals:
    """Return how far the cell is above ambient at each sample, from ohmic heating and a first-order thermal lag."""
    return HEATING_AT_1C_K * low_pass(c_rate**2, interval_s / THERMAL_TIME_CONSTANT_S)


def _resistance_factor(temperature_c: Reals) -> Reals:
    """Return the resistance at each temperature, relative to that at the reference temperature."""
    return np.exp((REFERENCE_TEMPERATURE_C - temperature_c) / RESISTANCE_E_FOLD_K)


def _add_sensor_noise(voltage_v: Reals, temperature_c: Reals, random: np.random.Generator) -> tuple[Reals, Reals]:
    """Return the voltage and the temperature with Gaussian measurement noise added."""
    voltage_noise, temperature_noise = random.normal(size=(2, len(voltage_v)))
    return voltage_v + VOLTAGE_NOISE_V * voltage_noise, temperature_c + TEMPERATURE_NOISE_K * temperature_noise
