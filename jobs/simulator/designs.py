"""Simulated designs of experiment: the conditions that a lab's protocols run under, and what they do to life."""

import numpy as np

from fadecast.jobs.simulator.ageing import log_uniform
from fadecast.lstm.fade.cell_arrays import CONDITIONS, scale_conditions
from fadecast.schemas.arrays import Reals

# The levels that labs choose from, and the mean and spread of what a step of one spread does to the log of life.
FACTORS: dict[str, tuple[list[float], float, float]] = {
    "temperature_c": ([0, 10, 15, 20, 25, 25, 25, 30, 30, 35, 40, 45, 55], -0.3, 0.3),
    "charge_c_rate": ([0.2, 0.33, 0.5, 0.5, 1, 1, 1.5, 2, 3, 4, 6], -0.25, 0.3),
    "discharge_c_rate": ([0.1, 0.2, 0.33, 0.5, 0.5, 1, 1, 1, 2, 3, 4], -0.05, 0.25),
    "depth_of_discharge": ([0.2, 0.4, 0.6, 0.8, 1, 1, 1, 1, 1], -0.25, 0.3),
    "mean_soc": ([0.25, 0.4, 0.5, 0.5, 0.5, 0.5, 0.6, 0.75], -0.15, 0.2),
    "storage_soc": ([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1], -0.4, 0.35),
}
IN_STORAGE = np.array([name in ("temperature_c", "storage_soc") for name in CONDITIONS])
IN_CYCLING = np.array([name != "storage_soc" for name in CONDITIONS])


def draw_design(random: np.random.Generator, protocols: int, in_storage: bool) -> tuple[Reals, Reals]:
    """Each protocol's conditions as the lab recorded them, scaled, and their effect on the log of its life."""
    applies = IN_STORAGE if in_storage else IN_CYCLING
    is_varied = applies & (random.random(len(FACTORS)) < random.choice([0, 0.3, 0.6, 0.9]))
    columns = []
    for (levels, _, _), varied in zip(FACTORS.values(), is_varied, strict=True):
        chosen = np.take(levels, random.integers(len(levels), size=random.integers(2, 6) if varied else 1))
        columns.append(chosen[random.integers(len(chosen), size=protocols)])
    conditions = scale_conditions(np.column_stack(columns).astype(np.float64))
    apart = conditions - conditions.mean(axis=0)
    slopes = random.normal(*np.array([factor[1:] for factor in FACTORS.values()]).T)
    bends = random.normal(0, 0.07, (len(FACTORS), len(FACTORS)))
    stress = apart @ slopes + ((apart @ bends) * apart).sum(axis=1)
    if in_storage:
        stress -= 0.5 * apart[:, 0]
    elif random.random() < 0.5:
        # Charging that is cold or fast plates lithium.
        plating = conditions[:, 1] - 1.5 * conditions[:, 0] - random.normal(1, 0.8)
        stress -= log_uniform(random, 0.1, 0.7) * np.logaddexp(0, plating)
    is_recorded = applies & (random.random(len(FACTORS)) < random.choice([0, 0.5, 1, 1]))
    is_recorded[0] |= random.random() < 0.5
    stress = np.clip((stress - stress.mean()) * log_uniform(random, 0.4, 1.3), -2.5, 2.5)
    return np.where(is_recorded, conditions, np.nan), stress * is_varied.any()
