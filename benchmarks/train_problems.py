"""The fade and state training problems on simulated cells, for measuring speed and memory."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.drive_logs import KIND, drive_log
from fadecast.jobs.state.streams import HOLD_OUT_EVERY
from fadecast.lstm.fade.fit import CellSource, tuning_problem
from fadecast.lstm.fade.history import CellHistory
from fadecast.lstm.fade.tuning import TuningProblem
from fadecast.lstm.state.circuit import Circuit
from fadecast.lstm.state.fitting import fit_circuit
from fadecast.lstm.state.log import Log
from fadecast.lstm.state.problem import MEMBERS, StateProblem, make_network
from fadecast.schemas.settings.model import ModelSettings
from fadecast.schemas.settings.state import StateSettings

DRIVE_LOGS = 32
# A simulated cell reaches the end of its life, a loss of this much SOH, after about this many cycles.
END_OF_LIFE_LOSS = 0.2
MEDIAN_LIFE_CYCLES = 600
SOH_NOISE = 0.001


def fade_problem(cells: int = 100) -> TuningProblem:
    """Return the problem of tuning the default fade network on this many simulated cells."""
    fleet = CellSource.in_memory(simulate_histories([f"cell-{number:05d}" for number in range(cells)]))
    return replace(tuning_problem(fleet, ModelSettings(), {}), load_histories=simulate_histories)


def state_problem(steps: int) -> StateProblem:
    """Return the problem of training the default state network on simulated drive logs, for this many steps."""
    folds = {}
    for number in range(DRIVE_LOGS):
        fold = number % HOLD_OUT_EVERY
        folds[f"drive-{number:02d}"] = fold if fold < MEMBERS else -1
    circuit = fit_circuit(KIND, [drive_log(name) for name in folds])
    return StateProblem(make_network(StateSettings().units), folds, partial(drive_logs, circuit), steps)


def drive_logs(circuit: Circuit, names: Sequence[str], turn: int) -> Iterator[tuple[str, Circuit, Log]]:
    """Yield (name, circuit, simulated drive log) for each name, which is also the random seed of its log.

    This stands in for `Streams.read_turn`, whose `turn` says which part of each log to read. Here it is ignored.
    """
    return ((name, circuit, drive_log(name)) for name in names)


def simulate_histories(cell_ids: Sequence[str]) -> list[CellHistory]:
    """Return a simulated history for each cell. It depends on the id alone, so a worker makes only its own cells."""
    return [_simulate_history(cell_id) for cell_id in cell_ids]


def _simulate_history(cell_id: str) -> CellHistory:
    """Return the noisy SOH of a cell that fades gradually and then through a knee. Some cells are still running."""
    random = np.random.default_rng(zlib.crc32(cell_id.encode()))
    life_cycles = MEDIAN_LIFE_CYCLES * random.lognormal(0, 0.3)
    knee_share = random.uniform(0.3, 0.6)
    knee_sharpness = random.uniform(4, 7)
    tested_share_of_life = min(1.03, random.uniform(0.4, 1.6))
    cycle = np.arange(1, int(life_cycles * tested_share_of_life))
    age = cycle / life_cycles
    # Both parts of the loss add up to 1 at the end of life.
    gradual_loss = (1 - knee_share) * (np.sqrt(age) + age) / 2
    knee_loss = knee_share * age**knee_sharpness
    soh = 1 - END_OF_LIFE_LOSS * (gradual_loss + knee_loss) + random.normal(0, SOH_NOISE, len(cycle))
    return CellHistory(cell_id, cycle, soh)
