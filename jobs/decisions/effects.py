"""The rows of `effects` and `life_by_condition`: how life changes with each condition that the lab varies."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from fadecast.jobs.decisions.bands import DRAWN_DIGITS, Band, round_significant
from fadecast.jobs.decisions.conditions import DEPTH, MEAN_SOC, TEMPERATURE, nearest_mean_soc
from fadecast.jobs.decisions.experiment import ConditionRange, Experiment
from fadecast.jobs.decisions.factors import FactorValues
from fadecast.jobs.decisions.life_model import LifeModel
from fadecast.schemas.sentences import join_with_and

# A curve has this many evenly spaced values, as well as the tested ones.
CURVE_POINTS = 21
# A condition is confounded once the other factors that vary explain this share of its variance.
CONFOUNDED_SHARE = 0.9


class EffectKey(TypedDict):
    """The columns that tie a row of `effects` to its rows of `life_by_condition`."""

    life_unit: str
    test_kind: str | None
    """None in rows that release 0.2 stored."""
    condition: str


class EffectRow(EffectKey):
    """A row of `effects`, without its run. `schemas/tables/decisions.py` describes the columns."""

    lowest: float
    highest: float
    longest_life_at: float
    held_at: str | None
    confounded_with: str | None
    life_ratio_p10: float
    life_ratio_p50: float
    life_ratio_p90: float
    activation_energy_ev_p10: float | None
    activation_energy_ev_p50: float | None
    activation_energy_ev_p90: float | None


class LifeByConditionRow(EffectKey):
    """A row of `life_by_condition`, without its run."""

    value: float
    median_life_p10: float
    median_life_p50: float
    median_life_p90: float


class Effect:
    """The median life over the tested range of one condition, with the other factors held constant."""

    def __init__(self, model: LifeModel, tested: ConditionRange) -> None:
        """Predict the curve of life over the condition's `tested` range."""
        experiment = model.experiment
        self._experiment = experiment
        self._tested = tested
        self._key = EffectKey(
            life_unit=experiment.unit, test_kind=experiment.test_kind, condition=tested.condition.name
        )
        self._held = held_factors(experiment, tested)
        self._values, self._is_tested = _curve_values(tested)
        posterior = model.predict([self._held | {tested.condition.name: value} for value in self._values])
        self._percentiles = posterior.percentiles()
        self._log_lives = posterior.median
        self._covariance = posterior.covariance

    def summary_row(self) -> EffectRow:
        """Return the condition's row of `effects`, which sums up how it changes the median life.

        The row holds the tested range, the value with the longest life, the ratio of the life at the highest value to
        that at the lowest, any confounding factors, and for temperature the activation energy.
        """
        longest_life_index = int(np.where(self._is_tested, self._log_lives, -np.inf).argmax())
        confounders = _confounders(self._experiment, self._tested)
        ratio = Band.of_fit(np.exp(self._log_ratio(-1, 0)))
        energy_ev = None if confounders else self._activation_energy_ev(longest_life_index)
        return {
            **self._key,
            "lowest": self._values[0],
            "highest": self._values[-1],
            "longest_life_at": self._values[longest_life_index],
            "held_at": self._held_text(),
            "confounded_with": join_with_and(confounders) or None,
            "life_ratio_p10": ratio.p10,
            "life_ratio_p50": ratio.p50,
            "life_ratio_p90": ratio.p90,
            "activation_energy_ev_p10": energy_ev.p10 if energy_ev else None,
            "activation_energy_ev_p50": energy_ev.p50 if energy_ev else None,
            "activation_energy_ev_p90": energy_ev.p90 if energy_ev else None,
        }

    def curve_rows(self) -> Iterator[LifeByConditionRow]:
        """Yield P10, P50 and P90 of the median life at each value of the condition, as rows of `life_by_condition`."""
        for value, percentiles in zip(self._values, np.exp(self._percentiles.T), strict=True):
            life = Band.of_fit(percentiles)
            yield {
                **self._key,
                "value": value,
                "median_life_p10": life.p10,
                "median_life_p50": life.p50,
                "median_life_p90": life.p90,
            }

    def _log_ratio(self, first: int, second: int) -> Band:
        """Return the band of log(life at the curve's index `first` / life at its index `second`)."""
        covariance = self._covariance
        variance = covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
        return Band.of_normal(self._log_lives[first] - self._log_lives[second], max(variance, 0) ** 0.5)

    def _activation_energy_ev(self, longest_life_index: int) -> Band | None:
        """Return the activation energy: the Arrhenius slope from the temperature of longest life to the hottest.

        `longest_life_index` is the index of the former on the curve. The result is None if the condition is not
        temperature, or if the two are too close to give a slope.
        """
        if self._tested.condition is not TEMPERATURE:
            return None
        span = TEMPERATURE.stress(self._values[-1]) - TEMPERATURE.stress(self._values[longest_life_index])
        if span < TEMPERATURE.min_spread / 2:
            return None
        return Band.of_fit(log_ratio / span for log_ratio in self._log_ratio(longest_life_index, -1))

    def _held_text(self) -> str | None:
        """Return the held values of the other factors that vary, in words such as "charge rate 1C and lot A"."""
        experiment = self._experiment
        varied = {tested.condition.name for tested in experiment.varied_ranges} | set(experiment.varied_labels)
        held = [(name, value) for name, value in self._held.items() if name in varied and value is not None]
        return join_with_and([experiment.factors.describe(name, value) for name, value in held]) or None


def held_factors(experiment: Experiment, swept: ConditionRange) -> FactorValues:
    """Return the values at which the other factors are held while the condition `swept` runs over its range.

    Conditions are at their medians, and the chemistry and the lab's labels at their commonest values. Depth and mean
    SOC are then adjusted so that every cycle of the sweep fits between empty and full.
    """
    usual = experiment.with_defaults({})
    held = {name: usual[name] for name in experiment.ranges if name != swept.condition.name}
    if swept.condition is DEPTH and MEAN_SOC.name in held:
        held[MEAN_SOC.name] = nearest_mean_soc(held[MEAN_SOC.name], swept.highest)
    if swept.condition is MEAN_SOC and DEPTH.name in held:
        deepest = 2 * min(swept.lowest, 1 - swept.highest)
        held[DEPTH.name] = min(held[DEPTH.name], deepest)
    return held | {label: experiment.commonest(label) for label in ("chemistry", *experiment.factors.lab_labels)}


def _curve_values(tested: ConditionRange) -> tuple[list[float], list[bool]]:
    """Return the rising values at which a condition's curve is evaluated, and whether each is a tested value.

    They are an even grid plus the tested values. With more tested values than `CURVE_POINTS`, the grid stands in for
    them, and all of it counts as tested.
    """
    between_the_ends = np.linspace(tested.lowest, tested.highest, CURVE_POINTS)[1:-1]
    evenly_spaced = {round_significant(value, DRAWN_DIGITS) for value in between_the_ends}
    tested_values = set(tested.values)
    if len(tested_values) > CURVE_POINTS:
        tested_values = evenly_spaced | {tested.lowest, tested.highest}
    values = sorted(evenly_spaced | tested_values)
    return values, [value in tested_values for value in values]


def _confounders(experiment: Experiment, tested: ConditionRange) -> list[str]:
    """Return the names, in words, of the factors that are confounded with a condition.

    They are those that each explain `CONFOUNDED_SHARE` of its variance. If none does alone, they are all the other
    varied factors if those do so together, and otherwise none. The protocol is never counted.
    """
    stresses = experiment.varied_stresses(experiment.points)
    columns = {each.condition.words: stresses[:, [index]] for index, each in enumerate(experiment.varied_ranges)}
    stress = columns.pop(tested.condition.words)[:, 0]
    for label in experiment.varied_labels:
        # A protocol is a name for its conditions, and so always changes with them.
        if label != "protocol":
            values = np.array([str(point[label]) for point in experiment.points])
            columns[label] = np.equal.outer(values, np.unique(values)).astype(np.float64)

    def explains_stress(names: list[str]) -> bool:
        """Return whether a linear regression on the named factors explains nearly all of the condition's variance."""
        design = np.column_stack([np.ones(len(stress)), *(columns[name] for name in names)])
        residuals = stress - design @ np.linalg.lstsq(design, stress)[0]
        return bool(residuals.var() < (1 - CONFOUNDED_SHARE) * stress.var())

    if alone := [name for name in columns if explains_stress([name])]:
        return alone
    return list(columns) if explains_stress(list(columns)) else []
