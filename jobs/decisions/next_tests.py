"""The rows of `next_tests`: the tests that would most narrow the life at the use, and by how much.

It is a Bayesian c-optimal design on the lab's `LifeModel`, built up a few cells at a time. A test teaches the more, the
more its conditions have in common with the use, and the nearer its cells get to their end in the time allowed.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from fadecast.jobs.decisions.experiment import Experiment
from fadecast.jobs.decisions.life_in_use import factors_json
from fadecast.jobs.decisions.life_model import LifeModel
from fadecast.jobs.decisions.lives import NORMAL_P90
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.projection import yearly_amount
from fadecast.jobs.decisions.use_query import Question, checked_value
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import Row
from fadecast.schemas.errors import UsageError
from fadecast.schemas.sentences import join_with_and
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.settings.use import CONDITION_NAMES, Use, fits_in_soc_range

# A test that is cut short gives a forecast, whose deviation in log life is about this times the log of life over
# duration. That is how the errors of the forecasts grew on real fleets.
DOUBT_PER_LOG_SHORTFALL = 0.25
# A lone cell cannot show that it is a freak, so a test has at least this many, where the channels allow.
FEWEST_REPLICATES = 2
# The allowed ranges are tried on a grid of about this many points, with at most this many values of each condition.
GRID_POINTS, MOST_LEVELS = 300, 7
MOST_CANDIDATES, MOST_CHANNELS = 2000, 10_000
# Below this share, a plan says that it will teach little.
LITTLE_NARROWING = 0.1


@dataclass(frozen=True)
class LabResources:
    """What the lab has to offer. Candidates, if there are any, are the only tests that it can run."""

    channels: int
    duration: float
    allowed: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    candidates: Sequence[Use] = ()


def nightly_rows(models: LifeModels, life: LifeSettings) -> list[Row]:
    """Return the plan that the settings ask for, if any. One that cannot be made gets a row that says why."""
    if life.free_channels is None or life.test_duration is None:
        return []
    try:
        return plan_tests(models, life.use, LabResources(life.free_channels, life.test_duration, life.allowed))
    except UsageError as error:
        return [{"test": 1, "note": str(error)}]


def plan_tests(models: LifeModels, use: Sequence[Use], resources: LabResources) -> list[Row]:
    """Return a row for each test to start, the most useful first."""
    if not use:
        raise UsageError("Give the `use` whose life the tests should narrow, such as {'temperature_c': 25}.")
    if resources.channels > MOST_CHANNELS or max(len(resources.candidates), len(use)) > MOST_CANDIDATES:
        raise UsageError(
            f"Plan for at most {MOST_CHANNELS:,} channels, and {MOST_CANDIDATES:,} candidates or parts of the use."
        )
    questions = _planned_for(models, use)
    model, first = questions[0].model, questions[0].factors
    experiment = model.experiment
    chemistry = first.get("chemistry") or experiment.commonest("chemistry")
    asked = [question.factors | {"chemistry": chemistry} for question in questions]
    if resources.candidates:
        tests = [_conditions_of(candidate, experiment) for candidate in resources.candidates]
    else:
        tests = _grid(experiment, asked, resources.allowed)
    # Each test is a protocol that the lab has not run, on cells of the use's lot or else of a new one.
    labels = {name: value for name, value in asked[0].items() if name in experiment.factors.labels}
    labelled = [test | labels | {"protocol": f"(new test {number})"} for number, test in enumerate(tests)]
    design = _Design(model, asked, [yearly_amount(each) for each in questions], labelled, resources.duration)
    cells_by_test = design.allocate(resources.channels)

    rows, planned = [], {}
    deviation_now = design.deviation_after({})
    for number, (place, cells) in enumerate(cells_by_test.items(), 1):
        planned[place] = cells
        deviation = design.deviation_after(planned)
        figures = {
            "expected_life": math.exp(design.log_lives[place]),
            "band_now": math.exp(2 * NORMAL_P90 * deviation_now),
            "band_after": math.exp(2 * NORMAL_P90 * deviation),
            "narrowing": 1 - deviation / deviation_now,
        }
        test = {"test": number, "chemistry": chemistry, **_factor_columns(tests[place]), "cells": cells}
        length = {"duration": resources.duration, "life_unit": experiment.unit}
        rows.append(test | length | {name: float(f"{value:.4g}") for name, value in figures.items()})
    notes = _notes(experiment, asked, tests, rows, parts_left_out=len(use) - len(questions))
    return [row | {"note": " ".join(notes) or None} for row in rows]


def _planned_for(models: LifeModels, use: Sequence[Use]) -> list[Question]:
    """Return the parts of a use that one plan can serve: those of one chemistry, and of cycling if there are any."""
    questions = [Question.of(part, models) for part in use]
    first = min(questions, key=lambda question: models.experiments.index(question.model.experiment))
    chemistry = first.part.chemistry or first.model.experiment.commonest("chemistry")
    return [each for each in questions if each.model is first.model and each.part.chemistry in (None, chemistry)]


def _conditions_of(candidate: Use, experiment: Experiment) -> Row:
    """Return the conditions that a candidate test gives."""
    given = candidate.model_dump(exclude_none=True)
    conditions = [condition for condition in experiment.factors.conditions if condition.name in given]
    return {each.name: checked_value(experiment, each, given[each.name]) for each in conditions}


def _factor_columns(test: Row) -> Row:
    """Return a column for each standard condition of a test, and `factors` for the lab's own."""
    standard = {name: value for name, value in test.items() if name in CONDITION_NAMES}
    return standard | {"factors": factors_json({name: test[name] for name in test if name not in standard})}


class _Design:
    """Shares out channels among candidate tests, by the covariance of their log lives with the log life in use."""

    def __init__(
        self, model: LifeModel, asked: Sequence[Row], amounts: Sequence[float], tests: Sequence[Row], duration: float
    ) -> None:
        prediction = model.predict([*asked, *tests])
        mean, covariance = prediction.median, prediction.covariance
        parts = len(asked)
        weights = _shares_of_wear(amounts, mean[:parts])
        self.log_lives = mean[parts:]
        self._use_variance = float(weights @ covariance[:parts, :parts] @ weights)
        self._with_use: Reals = weights @ covariance[:parts, parts:]
        self._among_tests = covariance[parts:, parts:]
        shortfall = np.maximum(self.log_lives - math.log(duration), 0)
        # The forecasts of one test's cells err together, so more cells lessen only the scatter.
        self._forecast_variance = (model.priors.widening * DOUBT_PER_LOG_SHORTFALL * shortfall) ** 2
        self._scatter = model.priors.widening**2 * model.experiment.scatter

    def allocate(self, channels: int) -> dict[int, int]:
        """Return the cells for each test that is chosen, by its place, in the order of choice."""
        with_use, among_tests = self._with_use.copy(), self._among_tests.copy()
        cells = np.zeros(len(with_use))
        chosen: dict[int, int] = {}
        # Very many channels are given out in a hundred steps.
        step = math.ceil(channels / 100)
        while (free := channels - sum(chosen.values())) > 0:
            added = np.minimum(np.where(cells > 0, step, max(step, FEWEST_REPLICATES)), free)
            # More cells in a test count as one further observation, with the precision that they add.
            variances = np.diag(among_tests) + 1 / (self._precisions(cells + added) - self._precisions(cells))
            gains_per_cell = with_use**2 / variances / added
            if chosen and free < FEWEST_REPLICATES:
                gains_per_cell[cells == 0] = -1
            best = int(gains_per_cell.argmax())
            regression = among_tests[best] / variances[best]
            with_use -= with_use[best] * regression
            among_tests -= np.outer(among_tests[best], regression)
            cells[best] += added[best]
            chosen[best] = int(cells[best])
        return chosen

    def deviation_after(self, cells_by_test: Mapping[int, int]) -> float:
        """Return the standard deviation of the log of the median life in use, once these tests have run."""
        places, cells = list(cells_by_test), np.zeros(len(self._with_use))
        cells[places] = list(cells_by_test.values())
        observed = self._among_tests[np.ix_(places, places)] + np.diag(1 / self._precisions(cells)[places])
        explained = self._with_use[places] @ np.linalg.solve(observed, self._with_use[places])
        return math.sqrt(self._use_variance - explained)

    def _precisions(self, cells: Reals) -> Reals:
        """Return how precisely each test would give its log life, with this many cells."""
        precisions: Reals = cells / (cells * self._forecast_variance + self._scatter)
        return precisions


def _shares_of_wear(amounts: Sequence[float], log_lives: Reals) -> Reals:
    """Return each part's share of a year's wear. Parts that do not all say how much a year holds weigh the same."""
    wear = np.array(amounts) / np.exp(log_lives) if all(amounts) else np.ones(len(amounts))
    shares: Reals = wear / wear.sum()
    return shares


def _grid(experiment: Experiment, asked: Sequence[Row], allowed: Mapping[str, tuple[float, float]]) -> list[Row]:
    """Return mixes of conditions across the allowed ranges, which by default are the tested ones."""
    if undeclared := sorted(allowed.keys() - experiment.ranges.keys()):
        raise UsageError(
            f"No {experiment.test_kind} cell with a life declares its `{undeclared[0]}` as a number, so its effect "
            "cannot be planned for. Declare it in `cells.csv`, or take it out of `allowed`."
        )
    ranges = {}
    for name, tested in experiment.ranges.items():
        tested_range = (tested.lowest, tested.highest) if tested.is_varied else (tested.usual, tested.usual)
        ranges[name] = allowed.get(name, tested_range)
    varied = sum(low < high for low, high in ranges.values())
    levels = min(int(GRID_POINTS ** (1 / max(varied, 1))), MOST_LEVELS)
    axes = {}
    for name, (low, high) in ranges.items():
        # The use's own value is tried too. Values between the ends are rounded to ones that a lab would set.
        between = [float(f"{value:.2g}") for value in np.linspace(low, high, levels)[1:-1]]
        values = np.clip([low, high, *between, asked[0].get(name, low)], low, high)
        axes[name] = np.unique(values.round(6)).tolist()
    mixes = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    if possible := [mix for mix in mixes if fits_in_soc_range(mix.get("depth_of_discharge"), mix.get("mean_soc"))]:
        # A lab with many factors of its own has more mixes than can be weighed, so it gets a sample of them.
        sampled = np.random.default_rng(0).permutation(len(possible))[:MOST_CANDIDATES]
        return [possible[index] for index in sorted(sampled)]
    raise UsageError("No allowed `depth_of_discharge` fits around an allowed `mean_soc`. Widen `allowed`.")


def _notes(
    experiment: Experiment, asked: Sequence[Row], tests: Sequence[Row], rows: Sequence[Row], parts_left_out: int
) -> list[str]:
    """Return a sentence for each thing that limits the plan."""
    notes = []
    if parts_left_out:
        notes.append(
            f"It plans for {len(asked)} of the use's {len(asked) + parts_left_out} parts. Plan the rest apart."
        )
    out_of_reach = []
    for condition in experiment.factors.conditions:
        offered = [condition.stress(test[condition.name]) for test in tests if condition.name in test]
        wanted = [condition.stress(part[condition.name]) for part in asked if condition.name in part]
        if wanted and not offered:
            notes.append(f"No test gives a `{condition.name}`, so none can tell of the use's {condition.words}.")
        elif wanted and max(min(offered) - min(wanted), max(wanted) - max(offered)) > condition.resolution / 2:
            out_of_reach.append(condition.words)
    if out_of_reach:
        notes.append(f"The use's {join_with_and(out_of_reach)} cannot be tested within what is allowed. See `allowed`.")
    if rows[0]["expected_life"] > rows[0]["duration"]:
        notes.append("The cells of the first test should outlast the time allowed, so their lives will be forecast.")
    if rows[-1]["narrowing"] < LITTLE_NARROWING:
        notes.append("These tests would teach little. Allow them more time or a wider range.")
    return notes
