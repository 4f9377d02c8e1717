"""What a cycler records of a simulated cell: CC-CV charge, rest, constant-current discharge, rest."""

import numpy as np
import pyarrow as pa

from fadecast.jobs.simulator.fleet import SimulatedCell
from fadecast.schemas.arrays import Reals

STATE_OF_CHARGE = (0, 0.02, 0.06, 0.15, 0.4, 0.6, 0.8, 1)
OPEN_CIRCUIT_V = (3.0, 3.3, 3.45, 3.57, 3.72, 3.86, 4.02, 4.2)
TOP_V = OPEN_CIRCUIT_V[-1]
# Ohmic drop at 1C when new.
DROP_V = 0.05
CV_SHARE = 0.1
CV_DECAY = 3.0
REST_S = 600.0
# Each step's share of a cycle's samples.
CHARGE, HOLD, REST, DISCHARGE = 0.3, 0.2, 0.05, 0.4


def samples(cell: SimulatedCell, cycles: slice, per_cycle: int) -> pa.Table:
    """About `per_cycle` rows for each of `cycles`, under BDF's machine names."""
    numbers = np.arange(len(cell.soh))[cycles]
    soh, depth = cell.soh[cycles, None], cell.depth[cycles, None]
    depth_before = np.append(1.0, cell.depth)[numbers, None]
    drop_v = DROP_V * (1 + cell.resistance_growth[cycles, None])
    charge, hold, rest, discharge = (_progress(share * per_cycle) for share in (CHARGE, HOLD, REST, DISCHARGE))
    charged = 1 - depth_before + (depth_before - CV_SHARE) * charge
    hold_s = CV_SHARE * soh * 3600 * CV_DECAY / (1 - np.exp(-CV_DECAY))
    # Duration in seconds, progress through the step, C-rate, voltage.
    steps: list[tuple[Reals | float, Reals, Reals | float, Reals | float]] = [
        ((depth_before - CV_SHARE) * soh * 3600, charge, 1.0, np.minimum(_open_circuit(charged) + 2 * drop_v, TOP_V)),
        (hold_s, hold, np.exp(-CV_DECAY * hold), TOP_V),
        (REST_S, rest, 0.0, TOP_V - 0.01 * rest),
        (depth * soh * 3600, discharge, -1.0, _discharge_v(1 - depth * discharge, drop_v)),
        (REST_S, rest, 0.0, _open_circuit(1 - depth) + 0.1 * rest * (depth == 1)),
    ]
    clock, columns = cell.start_unix_s[cycles, None], []
    for duration_s, progress, rate, voltage in steps:
        columns.append(np.stack(np.broadcast_arrays(clock + duration_s * progress, rate, voltage)))
        clock = clock + duration_s
    unix_s, rates, volts = np.concatenate(columns, axis=2).reshape(3, -1)
    noise = _noise(cell, numbers, len(unix_s))
    return pa.table(
        {
            "test_time_second": np.round(unix_s - cell.start_unix_s[0], 3),
            "unix_time_second": np.round(unix_s, 3),
            "cycle_count": np.repeat(numbers + 1, len(unix_s) // len(numbers)),
            "current_ampere": np.round(rates * cell.nominal_capacity_ah * (1 + 1e-4 * noise[0]), 5),
            "voltage_volt": np.round(volts + 2e-4 * noise[1], 4),
            "ambient_temperature_celsius": np.round(cell.temperature_c + 0.1 * noise[2], 1),
        }
    )


def _progress(count: float) -> Reals:
    """Cyclers log just after a step begins, and as it ends."""
    return np.linspace(0.001, 1, max(2, round(count)))


def _open_circuit(state_of_charge: Reals) -> Reals:
    return np.interp(state_of_charge, STATE_OF_CHARGE, OPEN_CIRCUIT_V)


def _discharge_v(state_of_charge: Reals, drop_v: Reals) -> Reals:
    """Every full discharge ends at the same cut-off voltage."""
    return _open_circuit(state_of_charge) - drop_v * np.minimum(1, state_of_charge / 0.02)


def _noise(cell: SimulatedCell, numbers: np.ndarray, rows: int) -> Reals:
    """Drawn row by row, so that a file written again with more cycles keeps its earlier rows."""
    return np.random.default_rng([cell.seed, int(numbers[0])]).standard_normal((rows, 3)).T
