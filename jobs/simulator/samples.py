"""What a cycler records of a simulated cell: CC-CV charge, rest, constant-current discharge, rest."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fadecast.jobs.simulator.fleet import SimulatedCell
from fadecast.schemas.arrays import Integers, Reals
from fadecast.schemas.units import HOUR_S

# The open-circuit voltage at each of these states of charge.
STATE_OF_CHARGE = (0, 0.02, 0.06, 0.15, 0.4, 0.6, 0.8, 1)
OPEN_CIRCUIT_V = (3.0, 3.3, 3.45, 3.57, 3.72, 3.86, 4.02, 4.2)
TOP_V = OPEN_CIRCUIT_V[-1]
# The ohmic drop at 1C when new. On charge, the overpotential is twice that.
DROP_V = 0.05
# Below this state of charge the drop tapers off, so that every full discharge ends at the same cut-off voltage.
TAPER_SOC = 0.02
# The constant-voltage hold supplies this share of the capacity, while the log of its current falls by this much.
CV_SHARE, CV_DECAY = 0.1, 3.0
# How long each rest lasts, and how far the voltage relaxes in it after a charge and after a full discharge.
REST_S = 600.0
RELAXATION_WHEN_FULL_V, RELAXATION_WHEN_EMPTY_V = 0.01, 0.1
# Each step's share of a cycle's samples.
CHARGE_SAMPLES, HOLD_SAMPLES, REST_SAMPLES, DISCHARGE_SAMPLES = 0.3, 0.2, 0.05, 0.4
# The standard deviations of the sensors. That of the current is a share of it.
CURRENT_NOISE, VOLTAGE_NOISE_V, TEMPERATURE_NOISE_K = 1e-4, 2e-4, 0.1


class _ScheduleStep(NamedTuple):
    """One step of the cycler's schedule, in every cycle. Each field broadcasts to [cycles, samples]."""

    duration_s: Reals | float
    progress: Reals
    """The share of the step that has passed at each sample."""
    c_rate: Reals | float
    voltage_v: Reals | float


def samples(cell: SimulatedCell, cycles: slice, per_cycle: int) -> pa.Table:
    """Return the raw log of some of a cell's cycles, with about `per_cycle` rows for each and BDF's column names."""
    indices = np.arange(len(cell.soh))[cycles]
    step_start_s = cell.start_unix_s[cycles, None]
    step_columns = []  # Each is [3 columns, cycles, samples].
    for step in _schedule(cell, indices, per_cycle):
        times_s = step_start_s + step.duration_s * step.progress
        step_columns.append(np.stack(np.broadcast_arrays(times_s, step.c_rate, step.voltage_v)))
        step_start_s = step_start_s + step.duration_s
    unix_s, c_rates, volts = np.concatenate(step_columns, axis=2).reshape(3, -1)
    current_noise, voltage_noise, temperature_noise = _sensor_noise(cell, int(indices[0]), len(unix_s))
    return pa.table(
        {
            "test_time_second": np.round(unix_s - cell.start_unix_s[0], 3),
            "unix_time_second": np.round(unix_s, 3),
            "cycle_count": np.repeat(indices + 1, len(unix_s) // len(indices)),
            "current_ampere": np.round(c_rates * cell.nominal_capacity_ah * (1 + CURRENT_NOISE * current_noise), 5),
            "voltage_volt": np.round(volts + VOLTAGE_NOISE_V * voltage_noise, 4),
            "ambient_temperature_celsius": np.round(cell.temperature_c + TEMPERATURE_NOISE_K * temperature_noise, 1),
        }
    )


def _schedule(cell: SimulatedCell, indices: Integers, per_cycle: int) -> list[_ScheduleStep]:
    """Return the steps of the cycles with these indices: charge at 1C, hold, rest, discharge at 1C, and rest."""
    soh = cell.soh[indices, None]
    depth = cell.depth[indices, None]
    previous_depth = np.append(1.0, cell.depth)[indices, None]
    drop_v = DROP_V * (1 + cell.resistance_growth[indices, None])
    charge = _sample_progress(CHARGE_SAMPLES * per_cycle)
    hold = _sample_progress(HOLD_SAMPLES * per_cycle)
    rest = _sample_progress(REST_SAMPLES * per_cycle)
    discharge = _sample_progress(DISCHARGE_SAMPLES * per_cycle)

    charged_share = previous_depth - CV_SHARE
    charge_v = np.minimum(_open_circuit_v(1 - previous_depth + charged_share * charge) + 2 * drop_v, TOP_V)
    hold_s = CV_SHARE * soh * HOUR_S * CV_DECAY / (1 - np.exp(-CV_DECAY))
    relaxing_v = _open_circuit_v(1 - depth) + RELAXATION_WHEN_EMPTY_V * rest * (depth == 1)
    return [
        _ScheduleStep(charged_share * soh * HOUR_S, charge, 1.0, charge_v),
        _ScheduleStep(hold_s, hold, np.exp(-CV_DECAY * hold), TOP_V),
        _ScheduleStep(REST_S, rest, 0.0, TOP_V - RELAXATION_WHEN_FULL_V * rest),
        _ScheduleStep(depth * soh * HOUR_S, discharge, -1.0, _discharge_v(1 - depth * discharge, drop_v)),
        _ScheduleStep(REST_S, rest, 0.0, relaxing_v),
    ]


def _sample_progress(count: float) -> Reals:
    """Return the shares of a step at which about `count` samples are logged: from just after its start to its end."""
    return np.linspace(0.001, 1, max(2, round(count)))


def _open_circuit_v(state_of_charge: Reals) -> Reals:
    """Return the voltage of a rested cell at each state of charge."""
    return np.interp(state_of_charge, STATE_OF_CHARGE, OPEN_CIRCUIT_V)


def _discharge_v(state_of_charge: Reals, drop_v: Reals) -> Reals:
    """Return the voltage under discharge at each state of charge, for a cell with this ohmic drop."""
    return _open_circuit_v(state_of_charge) - drop_v * np.minimum(1, state_of_charge / TAPER_SOC)


def _sensor_noise(cell: SimulatedCell, first_cycle: int, rows: int) -> Reals:
    """Return standard normal noise for the current, voltage and temperature of one file, as [3, rows].

    It is drawn row by row, so that a file written again with more cycles keeps its earlier rows.
    """
    return np.random.default_rng([cell.seed, first_cycle]).standard_normal((rows, 3)).T
