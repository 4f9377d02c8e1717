"""Simulated designs of experiment: the conditions that a lab's protocols run under, and what they do to life."""

from typing import NamedTuple

import numpy as np

from fadecast.jobs.simulator.distributions import LogUniform, Normal, happens
from fadecast.lstm.fade.cell_arrays import CONDITIONS, scale_conditions
from fadecast.schemas.arrays import Booleans, Reals


class SimulatedFactor(NamedTuple):
    """One test condition that a lab may vary."""

    levels: list[float]
    """The values that labs choose from. A common one is listed several times."""
    slope: Normal
    """The change in log life for a step of one spread of `CONDITIONS`. Each lab draws its own."""


# In the order of `CONDITIONS`.
FACTORS = {
    "temperature_c": SimulatedFactor([0, 10, 15, 20, 25, 25, 25, 30, 30, 35, 40, 45, 55], Normal(-0.3, 0.3)),
    "charge_c_rate": SimulatedFactor([0.2, 0.33, 0.5, 0.5, 1, 1, 1.5, 2, 3, 4, 6], Normal(-0.25, 0.3)),
    "discharge_c_rate": SimulatedFactor([0.1, 0.2, 0.33, 0.5, 0.5, 1, 1, 1, 2, 3, 4], Normal(-0.05, 0.25)),
    "depth_of_discharge": SimulatedFactor([0.2, 0.4, 0.6, 0.8, 1, 1, 1, 1, 1], Normal(-0.25, 0.3)),
    "mean_soc": SimulatedFactor([0.25, 0.4, 0.5, 0.5, 0.5, 0.5, 0.6, 0.75], Normal(-0.15, 0.2)),
    "storage_soc": SimulatedFactor([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1], Normal(-0.4, 0.35)),
}
TEMPERATURE = list(CONDITIONS).index("temperature_c")
CHARGE_RATE = list(CONDITIONS).index("charge_c_rate")
APPLIES_IN_STORAGE = np.array([name in ("temperature_c", "storage_soc") for name in CONDITIONS])
APPLIES_IN_CYCLING = np.array([name != "storage_soc" for name in CONDITIONS])

# A lab varies each factor, and records each, with one of these probabilities.
VARIED_PROBABILITIES = (0, 0.3, 0.6, 0.9)
RECORDED_PROBABILITIES = (0, 0.5, 1, 1)
# This share of labs records the temperature in any case.
RECORDS_TEMPERATURE_SHARE = 0.5
MIN_LEVELS, MAX_LEVELS = 2, 5

# The standard deviation of each quadratic term and interaction in log life.
INTERACTION_STD = 0.07
# In storage, heat shortens life more than it does in cycling: this is added to the slope of temperature.
STORAGE_TEMPERATURE_SLOPE = -0.5
# In this share of labs, charging that is fast or cold plates lithium, which shortens life beyond some onset.
# A spread of cold counts as much as `PLATING_COLD_WEIGHT` spreads of charge rate.
PLATING_SHARE, PLATING_COLD_WEIGHT = 0.5, 1.5
PLATING_ONSET, PLATING_STRENGTH = Normal(1, 0.8), LogUniform(0.1, 0.7)
# Some cell types are more sensitive to all conditions than others. The effect on log life is then clipped.
SENSITIVITY, MAX_LOG_LIFE_EFFECT = LogUniform(0.4, 1.3), 2.5


class ExperimentDesign(NamedTuple):
    """The protocols of one simulated lab."""

    recorded_conditions: Reals
    """[protocols, CONDITIONS], scaled. NaN where the lab did not record one."""
    log_life_effects: Reals
    """[protocols]: what the true conditions add to the log of life."""


def draw_design(random: np.random.Generator, protocols: int, in_storage: bool) -> ExperimentDesign:
    """Draw the conditions of this many protocols, which of them the lab records, and their effect on life."""
    applies = APPLIES_IN_STORAGE if in_storage else APPLIES_IN_CYCLING
    is_varied = applies & (random.random(len(FACTORS)) < random.choice(VARIED_PROBABILITIES))
    conditions = _draw_conditions(random, protocols, is_varied)
    effects = _draw_log_life_effects(random, conditions, in_storage)
    is_recorded = applies & (random.random(len(FACTORS)) < random.choice(RECORDED_PROBABILITIES))
    is_recorded[TEMPERATURE] |= happens(random, RECORDS_TEMPERATURE_SHARE)
    effects = np.clip((effects - effects.mean()) * SENSITIVITY.draw(random), -MAX_LOG_LIFE_EFFECT, MAX_LOG_LIFE_EFFECT)
    if not is_varied.any():
        effects[:] = 0
    return ExperimentDesign(np.where(is_recorded, conditions, np.nan), effects)


def _draw_conditions(random: np.random.Generator, protocols: int, is_varied: Booleans) -> Reals:
    """Draw scaled conditions [protocols, CONDITIONS], with several levels of each varied factor and one of the rest."""
    columns = []
    for factor, varied in zip(FACTORS.values(), is_varied, strict=True):
        level_count = random.integers(MIN_LEVELS, MAX_LEVELS + 1) if varied else 1
        levels = np.take(factor.levels, random.integers(len(factor.levels), size=level_count))
        columns.append(levels[random.integers(len(levels), size=protocols)])
    return scale_conditions(np.column_stack(columns).astype(np.float64))


def _draw_log_life_effects(random: np.random.Generator, conditions: Reals, in_storage: bool) -> Reals:
    """Draw how log life depends on the scaled conditions, and return each protocol's value, up to a constant."""
    centred = conditions - conditions.mean(axis=0)
    slopes = np.array([factor.slope.draw(random) for factor in FACTORS.values()])
    interactions = random.normal(0, INTERACTION_STD, (len(FACTORS), len(FACTORS)))
    effects: Reals = centred @ slopes + ((centred @ interactions) * centred).sum(axis=1)
    if in_storage:
        effects += STORAGE_TEMPERATURE_SLOPE * centred[:, TEMPERATURE]
    elif happens(random, PLATING_SHARE):
        plating_stress = conditions[:, CHARGE_RATE] - PLATING_COLD_WEIGHT * conditions[:, TEMPERATURE]
        beyond_onset = np.logaddexp(0, plating_stress - PLATING_ONSET.draw(random))
        effects -= PLATING_STRENGTH.draw(random) * beyond_onset
    return effects
