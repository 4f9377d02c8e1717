"""The product's own two problems on simulated cells, for measuring speed and memory."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.drive_logs import KIND, drive_log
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


def fade_problem(cells: int = 100) -> TuningProblem:
    fleet = CellSource.in_memory(histories([f"cell-{number:05d}" for number in range(cells)]))
    return replace(tuning_problem(fleet, ModelSettings(), {}), load_histories=histories)


def state_problem(steps: int) -> StateProblem:
    folds = {f"drive-{number:02d}": number % 8 if number % 8 < MEMBERS else -1 for number in range(DRIVE_LOGS)}
    circuit = fit_circuit(KIND, [drive_log(name) for name in folds])
    return StateProblem(make_network(StateSettings().units), folds, partial(drive_logs, circuit), steps)


def drive_logs(circuit: Circuit, names: Sequence[str], turn: int) -> Iterator[tuple[str, Circuit, Log]]:
    return ((name, circuit, drive_log(name)) for name in names)


def histories(cell_ids: Sequence[str]) -> list[CellHistory]:
    """Made from the id alone, so that a worker holds only the cells that it asks for."""
    return [_history(cell_id) for cell_id in cell_ids]


def _history(cell_id: str) -> CellHistory:
    random = np.random.default_rng(zlib.crc32(cell_id.encode()))
    life, knee_share, sharpness = 600 * random.lognormal(0, 0.3), random.uniform(0.3, 0.6), random.uniform(4, 7)
    cycle = np.arange(1, int(life * min(1.03, random.uniform(0.4, 1.6))))
    age = cycle / life
    lost = (1 - knee_share) * (np.sqrt(age) + age) / 2 + knee_share * age**sharpness
    return CellHistory(cell_id, cycle, 1 - 0.2 * lost + random.normal(0, 0.001, len(cycle)))
