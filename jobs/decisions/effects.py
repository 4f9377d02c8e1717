"""The rows of `effects` and `life_by_condition`: how life changes with each condition that the lab varies."""

from collections.abc import Iterator

import numpy as np

from fadecast.jobs.decisions.conditions import DEPTH, MEAN_SOC, TEMPERATURE, nearest_mean_soc
from fadecast.jobs.decisions.experiment import ConditionRange, Experiment
from fadecast.jobs.decisions.life_model import LifeModel, band_columns, normal_percentiles
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import Row
from fadecast.schemas.sentences import join_with_and

CURVE_POINTS = 21
# A condition is confounded once the other factors that vary explain this share of its variance.
CONFOUNDED_SHARE = 0.9


class Effect:
    """The median life over the tested range of one condition, with the other factors held."""

    def __init__(self, model: LifeModel, tested: ConditionRange) -> None:
        self._experiment = experiment = model.experiment
        self._tested = tested
        self._key = {
            "life_unit": experiment.unit,
            "test_kind": experiment.test_kind,
            "condition": tested.condition.name,
        }
        self._held = held_factors(experiment, tested)
        self._values, self._is_tested = _curve_values(tested)
        prediction = model.predict([self._held | {tested.condition.name: value} for value in self._values])
        self._percentiles = prediction.percentiles()
        self._log_lives = prediction.median
        self._covariance = prediction.covariance

    def summary_row(self) -> Row:
        """Return its row of `effects`."""
        best = int(np.where(self._is_tested, self._log_lives, -np.inf).argmax())
        confounders = _confounders(self._experiment, self._tested)
        row = self._key | {
            "lowest": self._values[0],
            "highest": self._values[-1],
            "longest_life_at": self._values[best],
            "held_at": self._held_text(),
            "confounded_with": join_with_and(confounders) or None,
            **band_columns("life_ratio", np.exp(self._log_ratio(-1, 0))),
        }
        if self._tested.condition is TEMPERATURE and not confounders:
            row |= self._activation_energy(best)
        return row

    def curve_rows(self) -> Iterator[Row]:
        """Yield its rows of `life_by_condition`."""
        for value, lives in zip(self._values, np.exp(self._percentiles.T), strict=True):
            yield self._key | {"value": value} | band_columns("median_life", lives)

    def _log_ratio(self, first: int, second: int) -> Reals:
        """Return P10, P50 and P90 of the log of life at one point of the curve over life at another."""
        covariance = self._covariance
        variance = covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
        return normal_percentiles(self._log_lives[first] - self._log_lives[second], max(variance, 0) ** 0.5)

    def _activation_energy(self, best: int) -> Row:
        """Return the Arrhenius slope from the best temperature to the hottest, unless they are too close for one."""
        span = TEMPERATURE.stress(self._values[-1]) - TEMPERATURE.stress(self._values[best])
        if span < TEMPERATURE.usual_spread / 2:
            return {}
        return band_columns("activation_energy_ev", self._log_ratio(best, -1) / span)

    def _held_text(self) -> str | None:
        """Return words such as "charge rate 1C and chemistry NCA" for the other factors that vary."""
        experiment = self._experiment
        varied = {tested.condition.name for tested in experiment.varied_ranges} | set(experiment.varied_labels)
        held = [(name, value) for name, value in self._held.items() if name in varied and value is not None]
        return join_with_and([experiment.factors.describe(name, value) for name, value in held]) or None


def held_factors(experiment: Experiment, swept: ConditionRange) -> Row:
    """Return the values at which the other conditions, the chemistry and the lab's labels are held for an effect.

    They are the usual ones, except that every cycle along the sweep must fit between empty and full.
    """
    usual = experiment.completed({})
    held = {name: usual[name] for name in experiment.ranges if name != swept.condition.name}
    if swept.condition is DEPTH and MEAN_SOC.name in held:
        held[MEAN_SOC.name] = nearest_mean_soc(held[MEAN_SOC.name], swept.highest)
    if swept.condition is MEAN_SOC and DEPTH.name in held:
        deepest = 2 * min(swept.lowest, 1 - swept.highest)
        held[DEPTH.name] = min(held[DEPTH.name], deepest)
    return held | {label: experiment.commonest(label) for label in ("chemistry", *experiment.factors.lab_labels)}


def _curve_values(tested: ConditionRange) -> tuple[list[float], list[bool]]:
    """Return rising values over a tested range, and whether each was tested. Where many were, all count as tested."""
    evenly_spaced = {float(f"{value:.6g}") for value in np.linspace(tested.lowest, tested.highest, CURVE_POINTS)[1:-1]}
    tested_values = set(tested.values)
    if len(tested_values) > CURVE_POINTS:
        tested_values = evenly_spaced | {tested.lowest, tested.highest}
    values = sorted(evenly_spaced | tested_values)
    return values, [value in tested_values for value in values]


def _confounders(experiment: Experiment, tested: ConditionRange) -> list[str]:
    """Return the words for the factors that changed in step with a condition, each alone or else all together."""
    stresses = experiment.varied_stresses(experiment.points)
    columns = {each.condition.words: stresses[:, [index]] for index, each in enumerate(experiment.varied_ranges)}
    stress = columns.pop(tested.condition.words)[:, 0]
    for label in experiment.varied_labels:
        # A protocol is a name for its conditions, and so always changes with them.
        if label != "protocol":
            values = np.array([str(point[label]) for point in experiment.points])
            columns[label] = np.equal.outer(values, np.unique(values)).astype(np.float64)

    def explain_stress(names: list[str]) -> bool:
        design = np.column_stack([np.ones(len(stress)), *(columns[name] for name in names)])
        residuals = stress - design @ np.linalg.lstsq(design, stress)[0]
        return bool(residuals.var() < (1 - CONFOUNDED_SHARE) * stress.var())

    if alone := [name for name in columns if explain_stress([name])]:
        return alone
    return list(columns) if explain_stress(list(columns)) else []
