"""Checks a part of a use against what was tested, and says how far its answer goes beyond that."""

import difflib
import math
from dataclasses import dataclass
from typing import Any

from fadecast.jobs.decisions.conditions import DEPTH, MEAN_SOC, TEMPERATURE, Condition
from fadecast.jobs.decisions.experiment import ConditionRange, Experiment
from fadecast.jobs.decisions.factors import FactorValues
from fadecast.jobs.decisions.life_model import LifeModel
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.schemas.ages import AGES
from fadecast.schemas.errors import UsageError
from fadecast.schemas.sentences import join_with_and
from fadecast.schemas.settings.use import Use, fits_in_soc_range

MAX_LABELS_SUGGESTED = 3
# Below this temperature, charging may plate lithium even where it did not in a hotter test.
PLATING_BELOW_C = 35


@dataclass(frozen=True)
class UseQuery:
    """One part of a use, such as driving or parking, checked against the tests, with the model that predicts it."""

    part: Use
    model: LifeModel
    factors: FactorValues
    """The labels and conditions that the part gives."""

    @classmethod
    def for_part(cls, part: Use, models: LifeModels) -> "UseQuery":
        """Choose the life model for one set of operating conditions, and check them against what was tested.

        Raises `UsageError` if the tested cells give no basis for predicting life under them.
        """
        model = models.for_part(part)
        experiment = model.experiment
        given = part.model_dump(exclude_none=True)
        # Where only the cycled cells or only the stored ones declare a chemistry, the others share it.
        if not experiment.tested_labels["chemistry"] and part.chemistry in models.chemistries:
            given.pop("chemistry", None)
        factors: FactorValues = {}
        for label in experiment.factors.labels:
            if label in given:
                factors[label] = _tested_label(experiment, label, given[label])
        if part.eol_threshold:
            factors["threshold"] = _tested_threshold(experiment, part.eol_threshold)
        for condition in experiment.factors.conditions:
            if condition.name in given:
                factors[condition.name] = parse_condition_value(experiment, condition, given[condition.name])
        _check_soc_window(experiment, factors)
        return cls(part, model, factors)

    @property
    def factors_with_defaults(self) -> FactorValues:
        """Its factors, with the lab's usual value of each condition that it leaves out."""
        return self.model.experiment.with_defaults(self.factors)

    def extrapolation_notes(self) -> list[str]:
        """Return a sentence for each way in which its conditions lie outside those tested."""
        experiment = self.model.experiment
        sentences = []
        for condition in experiment.factors.conditions:
            if (value := self.factors.get(condition.name)) is None:
                continue
            if tested := experiment.ranges.get(condition.name):
                sentences += _outside_range_sentences(tested, value)
            else:
                sentences.append(
                    f"No cell declares its `{condition.name}`, so the {condition.words} asked for is ignored."
                )
        if not sentences and experiment.is_untested_mix(self.factors):
            sentences.append("Each condition is within its tested range, but no test is near this mix of them.")
        if self._risks_untested_plating():
            sentences.append("No test was this cold, so the band allows for lithium plating that no test has shown.")
        return sentences

    def assumption_notes(self) -> list[str]:
        """Return a sentence for each assumption behind the predicted life, such as a default for a condition."""
        experiment = self.model.experiment
        varied = [tested.condition.name for tested in experiment.varied_ranges]
        left_out = [name for name in varied if name not in self.factors]
        sentences = []
        if left_out:
            defaults = self.factors_with_defaults
            usual = [experiment.factors.describe(name, defaults[name]) for name in left_out]
            sentences.append(f"It takes the lab's usual {join_with_and(usual)}.")
        if "chemistry" in experiment.varied_labels and "chemistry" not in self.factors:
            sentences.append(
                "The lab has several chemistries, and the band spans them. Give `chemistry` to choose one."
            )
        for label in experiment.factors.lab_labels:
            if label in experiment.varied_labels and label not in self.factors:
                sentences.append(f"The band is for any {label}, tested or not. Give `{label}` to choose one.")
        if not any(cell.life for cell in experiment.cells):
            sentences.append("No cell has a forecast of its life yet, so it rests on their early loss alone.")
        elif all(cell.measured_life is None for cell in experiment.cells):
            sentences.append("No cell has ended yet, so it rests on forecast lives alone.")
        return sentences

    def _risks_untested_plating(self) -> bool:
        """Return whether it asks about cycling that is cool enough to plate lithium, and cooler than any test."""
        experiment = self.model.experiment
        celsius = self.factors.get(TEMPERATURE.name)
        tested = experiment.ranges.get(TEMPERATURE.name)
        if experiment.is_stored or celsius is None or tested is None:
            return False
        return bool(celsius < min(tested.lowest, PLATING_BELOW_C) and tested.condition.differ(celsius, tested.lowest))


def _outside_range_sentences(tested: ConditionRange, value: float) -> list[str]:
    """Return one sentence if a value is outside a condition's tested range, and otherwise none."""
    condition = tested.condition
    if not condition.differ(value, min(max(value, tested.lowest), tested.highest)):
        return []
    wanted, lowest, highest = map(condition.describe, (value, tested.lowest, tested.highest))
    if tested.is_varied:
        return [f"A {condition.words} of {wanted} is outside the tested {lowest} to {highest}."]
    return [
        f"The lab never varied {condition.words}: the step from {lowest} to {wanted} rests on what is "
        "usual for lithium-ion cells, and on no measurement of these."
    ]


def _no_cell_text(experiment: Experiment) -> str:
    """Return the opening of an error message, such as "No cycled cell with a life in cycles"."""
    return f"No {experiment.test_kind} cell with a life in {AGES[experiment.unit].words}"


def _tested_label(experiment: Experiment, label: str, value: Any) -> str:
    """Return a label's value as the cells spell it. Raises if no cell has it."""
    name = str(value)
    tested = experiment.tested_labels[label]
    if name in tested:
        return name
    # `cells.csv` reads nmc as NMC, and a DataFrame's lot 7.0 as lot 7.
    normalised = name.strip().casefold().removesuffix(".0")
    alike = [each for each in tested if each.casefold() == normalised]
    if len(alike) == 1:
        return alike[0]
    nearest = difflib.get_close_matches(name, tested, MAX_LABELS_SUGGESTED, cutoff=0)
    fix = f"Name one that has, such as {join_with_and(nearest)}" if tested else f"Declare `{label}` in `cells.csv`"
    raise UsageError(f"{_no_cell_text(experiment)} has the {label} {name!r}. {fix}, or leave it out.")


def _tested_threshold(experiment: Experiment, share: float) -> str:
    """Return the words for an end of life at this share of capacity. Raises if no cell's life ends there."""
    tested = experiment.tested_labels["threshold"]
    for threshold in (experiment.threshold, *tested):
        if threshold.startswith(f"{100 * share:.4g} %"):
            return threshold
    raise UsageError(
        f"These lives end at {join_with_and(tested)}, so they cannot answer for an `eol_threshold` of {share:g}. "
        "Forecast again with that `eol_threshold`."
    )


def parse_condition_value(experiment: Experiment, condition: Condition, value: Any) -> float:
    """Return the value that a query gives for a condition, as a float.

    Raises `UsageError` for one of the lab's own conditions if the value is not a number, or if the lab neither varied
    the condition nor tested it at that value.
    """
    if condition not in experiment.factors.lab_conditions:
        return float(value)
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise UsageError(f"`{condition.name}` is {value!r}. Give a number, as `cells.csv` does.")
    tested = experiment.ranges.get(condition.name)
    if tested is None or (not tested.is_varied and condition.differ(number, tested.usual)):
        raise UsageError(
            f"{_no_cell_text(experiment)} has a `{condition.name}` near {number:g}, and they do not vary in it, "
            "so nothing tells its effect. Leave it out, or test at two values."
        )
    return number


def _check_soc_window(experiment: Experiment, factors: FactorValues) -> None:
    """Raise `UsageError` if a mean SOC is given with no depth, and the lab's median depth does not fit around it."""
    if DEPTH.name in factors or DEPTH.name not in experiment.ranges:
        return
    depth = experiment.ranges[DEPTH.name].usual
    if not fits_in_soc_range(depth, factors.get(MEAN_SOC.name)):
        raise UsageError(
            f"The lab's usual `depth_of_discharge` of {depth:g} goes past empty or full around a `mean_soc` of "
            f"{factors[MEAN_SOC.name]:g}. Give a depth that fits."
        )
