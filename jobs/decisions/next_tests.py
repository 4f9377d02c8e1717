"""The rows of `next_tests`: the tests that would most narrow the band of life in use, and by how much.

It is a Bayesian c-optimal design on the lab's `LifeModel`, built up greedily, a few cells at a time. A test is more
informative the closer its conditions are to the use, and the nearer its cells get to their end in the time allowed.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from fadecast.jobs.decisions.bands import FITTED_DIGITS, NORMAL_P90, round_significant
from fadecast.jobs.decisions.experiment import Experiment
from fadecast.jobs.decisions.factors import FactorValues
from fadecast.jobs.decisions.life_in_use import factors_json
from fadecast.jobs.decisions.life_model import LifeModel
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.projection import yearly_amount
from fadecast.jobs.decisions.use_query import UseQuery, parse_condition_value
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import Row
from fadecast.schemas.errors import UsageError
from fadecast.schemas.sentences import join_with_and
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.settings.use import CONDITION_NAMES, Use, fits_in_soc_range

# A test that is cut short gives a forecast, whose standard deviation in log life is about this times the log of life
# over duration. That is how the errors of the forecasts grew on real fleets.
DEVIATION_PER_LOG_SHORTFALL = 0.25
# A single cell cannot be recognised as an outlier, so a test has at least this many, where the channels allow.
MIN_CELLS_PER_TEST = 2
# The allowed ranges are tried on a grid of about this many points, with at most this many values of each condition.
GRID_POINTS = 300
MAX_GRID_LEVELS = 7
# The values inside a range are rounded to this many significant digits, as a lab would set them.
SETTING_DIGITS = 2
# Values on the grid that agree to this many decimals differ only by rounding error, and count as one.
GRID_DECIMALS = 6
# These bound the time and memory of a plan, which holds a covariance of every candidate with every other.
MAX_CANDIDATES = 2000
MAX_CHANNELS = 10_000
# However many the channels are, they are given out in about this many steps at most.
MAX_ALLOCATION_STEPS = 100
# A plan that narrows the band by less than this share says that it will teach little.
MIN_USEFUL_NARROWING = 0.1


@dataclass(frozen=True)
class LabResources:
    """The channels, time and conditions that a lab can offer for new tests."""

    channels: int
    duration: float
    """How long the tests may run, in the unit of the cells' lives."""
    allowed: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """By condition, the range that the lab can offer. Any other condition stays within its tested range."""
    candidates: Sequence[Use] = ()
    """If there are any, the only tests that the lab can run."""


def next_tests_rows(models: LifeModels, life: LifeSettings) -> list[Row]:
    """Return the recommended new tests as rows of `next_tests`, or one row that says why none can be planned.

    There are no rows unless both `life.free_channels` and `life.test_duration` are set.
    """
    if life.free_channels is None or life.test_duration is None:
        return []
    try:
        return plan_tests(models, life.use, LabResources(life.free_channels, life.test_duration, life.allowed))
    except UsageError as error:
        return [{"test": 1, "note": str(error)}]


def plan_tests(models: LifeModels, use: Sequence[Use], resources: LabResources) -> list[Row]:
    """Return the new tests that would most reduce the uncertainty of life under the usage profile `use`.

    Each is a row of `next_tests`, the most useful first. Raises `UsageError` if the tested cells give no basis for
    predicting that life, or the resources allow no test.
    """
    if not use:
        raise UsageError("Give the `use` whose life the tests should narrow, such as {'temperature_c': 25}.")
    if resources.channels > MAX_CHANNELS or max(len(resources.candidates), len(use)) > MAX_CANDIDATES:
        raise UsageError(
            f"Plan for at most {MAX_CHANNELS:,} channels, and {MAX_CANDIDATES:,} candidates or parts of the use."
        )
    queries = _queries_for_one_plan(models, use)
    model = queries[0].model
    experiment = model.experiment
    chemistry = queries[0].factors.get("chemistry") or experiment.commonest("chemistry")
    use_factors = [query.factors | {"chemistry": chemistry} for query in queries]
    if resources.candidates:
        tests = [_candidate_conditions(candidate, experiment) for candidate in resources.candidates]
    else:
        tests = _candidate_grid(experiment, use_factors, resources.allowed)
    # Each test is a protocol that the lab has not run, on cells of the use's lot or else of a new one.
    labels = {name: value for name, value in use_factors[0].items() if name in experiment.factors.labels}
    labelled_tests = [test | labels | {"protocol": f"(new test {number})"} for number, test in enumerate(tests)]
    yearly_amounts = [yearly_amount(query) for query in queries]
    allocator = _ChannelAllocator(model, use_factors, yearly_amounts, labelled_tests, resources.duration)

    rows = []
    planned_so_far = {}
    deviation_now = allocator.deviation_after({})
    for number, (index, cells) in enumerate(allocator.allocate(resources.channels).items(), 1):
        planned_so_far[index] = cells
        deviation_after = allocator.deviation_after(planned_so_far)
        figures = {
            "expected_life": math.exp(allocator.log_lives[index]),
            "band_now": math.exp(2 * NORMAL_P90 * deviation_now),
            "band_after": math.exp(2 * NORMAL_P90 * deviation_after),
            "narrowing": 1 - deviation_after / deviation_now,
        }
        rows.append(
            {
                "test": number,
                "chemistry": chemistry,
                **_factor_columns(tests[index]),
                "cells": cells,
                "duration": resources.duration,
                "life_unit": experiment.unit,
                **{name: round_significant(value, FITTED_DIGITS) for name, value in figures.items()},
            }
        )
    notes = _plan_notes(experiment, use_factors, tests, rows, parts_left_out=len(use) - len(queries))
    return [row | {"note": " ".join(notes) or None} for row in rows]


def _queries_for_one_plan(models: LifeModels, use: Sequence[Use]) -> list[UseQuery]:
    """Return a query for each part of the use, such as driving or parking, that one set of new tests can cover.

    One set covers one life model and one chemistry. If the use has both cycling and storage, it covers the cycling.
    """
    queries = [UseQuery.for_part(part, models) for part in use]
    first = min(queries, key=lambda query: models.experiments.index(query.model.experiment))
    chemistry = first.part.chemistry or first.model.experiment.commonest("chemistry")
    return [query for query in queries if query.model is first.model and query.part.chemistry in (None, chemistry)]


def _candidate_conditions(candidate: Use, experiment: Experiment) -> FactorValues:
    """Return by name the values of the conditions that a user's candidate test sets. Its labels are dropped."""
    given = candidate.model_dump(exclude_none=True)
    conditions = [condition for condition in experiment.factors.conditions if condition.name in given]
    return {each.name: parse_condition_value(experiment, each, given[each.name]) for each in conditions}


def _factor_columns(test: FactorValues) -> Row:
    """Return a column for each standard condition of a test, and `factors` for the lab's own."""
    standard = {name: value for name, value in test.items() if name in CONDITION_NAMES}
    return standard | {"factors": factors_json({name: test[name] for name in test if name not in standard})}


class _ChannelAllocator:
    """Shares out channels among candidate tests, so as to minimise the posterior variance of the log life in use.

    Attributes:
        log_lives: [tests] of the log life that each test is expected to give.
    """

    def __init__(
        self,
        model: LifeModel,
        use_factors: Sequence[FactorValues],
        yearly_amounts: Sequence[float],
        tests: Sequence[FactorValues],
        duration: float,
    ) -> None:
        """Take the factors and yearly amount of each part of the use, and the factors of each candidate test."""
        posterior = model.predict([*use_factors, *tests])
        log_lives = posterior.median
        covariance = posterior.covariance
        use_rows = slice(len(use_factors))
        test_rows = slice(len(use_factors), None)
        weights = _damage_shares(yearly_amounts, log_lives[use_rows])
        self.log_lives = log_lives[test_rows]
        self._use_variance = float(weights @ covariance[use_rows, use_rows] @ weights)
        self._covariance_with_use: Reals = weights @ covariance[use_rows, test_rows]
        self._test_covariance = covariance[test_rows, test_rows]
        log_shortfall = np.maximum(self.log_lives - math.log(duration), 0)
        # The forecasts of one test's cells err together, so more cells lessen only the scatter.
        self._forecast_variance = (model.priors.widening * DEVIATION_PER_LOG_SHORTFALL * log_shortfall) ** 2
        self._scatter = model.priors.widening**2 * model.experiment.scatter

    def allocate(self, channels: int) -> dict[int, int]:
        """Return the number of cells for each chosen test, by the test's index, in the order of choice.

        Each step adds cells to the test that most reduces the variance for each cell, and then conditions on them.
        """
        covariance_with_use = self._covariance_with_use.copy()
        test_covariance = self._test_covariance.copy()
        cells = np.zeros(len(covariance_with_use))
        chosen: dict[int, int] = {}
        step = math.ceil(channels / MAX_ALLOCATION_STEPS)
        while (free := channels - sum(chosen.values())) > 0:
            wanted = np.where(cells > 0, step, max(step, MIN_CELLS_PER_TEST))
            added = np.minimum(wanted, free)
            # More cells in a test count as one more observation, with the precision that they add.
            added_precisions = self._precisions(cells + added) - self._precisions(cells)
            variances = np.diag(test_covariance) + 1 / added_precisions
            gains_per_cell = covariance_with_use**2 / variances / added
            if chosen and free < MIN_CELLS_PER_TEST:
                # A last single channel joins a chosen test, and starts no new one.
                gains_per_cell[cells == 0] = -1
            best = int(gains_per_cell.argmax())
            regression = test_covariance[best] / variances[best]
            covariance_with_use -= covariance_with_use[best] * regression
            test_covariance -= np.outer(test_covariance[best], regression)
            cells[best] += added[best]
            chosen[best] = int(cells[best])
        return chosen

    def deviation_after(self, cells_by_test: Mapping[int, int]) -> float:
        """Return the posterior standard deviation of the log median life in use, once these tests have run."""
        indices = list(cells_by_test)
        cells = np.zeros(len(self.log_lives))
        cells[indices] = list(cells_by_test.values())
        noise = np.diag(1 / self._precisions(cells)[indices])
        observed_covariance = self._test_covariance[np.ix_(indices, indices)] + noise
        covariance_with_use = self._covariance_with_use[indices]
        explained_variance = covariance_with_use @ np.linalg.solve(observed_covariance, covariance_with_use)
        return math.sqrt(self._use_variance - explained_variance)

    def _precisions(self, cells: Reals) -> Reals:
        """Return the inverse variance with which each test would measure its log life, given its number of cells."""
        precisions: Reals = cells / (cells * self._forecast_variance + self._scatter)
        return precisions


def _damage_shares(yearly_amounts: Sequence[float], log_lives: Reals) -> Reals:
    """Return each part's share of a year's damage by Miner's rule. If any has no yearly amount, all weigh the same."""
    damage = np.ones(len(yearly_amounts))
    if all(yearly_amounts):
        damage = np.array(yearly_amounts) / np.exp(log_lives)
    shares: Reals = damage / damage.sum()
    return shares


def _candidate_grid(
    experiment: Experiment, use_factors: Sequence[FactorValues], allowed: Mapping[str, tuple[float, float]]
) -> list[FactorValues]:
    """Return candidate tests on a grid over the allowed ranges, which by default are the tested ones.

    Raises `UsageError` if `allowed` names an undeclared condition, or leaves no cycle that fits between empty and full.
    """
    if undeclared := sorted(allowed.keys() - experiment.ranges.keys()):
        raise UsageError(
            f"No {experiment.test_kind} cell with a life declares its `{undeclared[0]}` as a number, so its effect "
            "cannot be planned for. Declare it in `cells.csv`, or take it out of `allowed`."
        )
    ranges = {}
    for name, tested in experiment.ranges.items():
        tested_range = (tested.lowest, tested.highest) if tested.is_varied else (tested.usual, tested.usual)
        ranges[name] = allowed.get(name, tested_range)
    varied_count = sum(low < high for low, high in ranges.values())
    levels = min(int(GRID_POINTS ** (1 / max(varied_count, 1))), MAX_GRID_LEVELS)
    axes = {}
    for name, (low, high) in ranges.items():
        between = [round_significant(value, SETTING_DIGITS) for value in np.linspace(low, high, levels)[1:-1]]
        value_in_use = use_factors[0].get(name, low)
        values = np.clip([low, high, *between, value_in_use], low, high)
        axes[name] = np.unique(values.round(GRID_DECIMALS)).tolist()
    grid = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    possible = [test for test in grid if fits_in_soc_range(test.get("depth_of_discharge"), test.get("mean_soc"))]
    if not possible:
        raise UsageError("No allowed `depth_of_discharge` fits around an allowed `mean_soc`. Widen `allowed`.")
    # A lab with many factors of its own has more combinations than can be compared, so it gets a sample of them.
    sampled = np.random.default_rng(0).permutation(len(possible))[:MAX_CANDIDATES]
    return [possible[index] for index in sorted(sampled)]


def _plan_notes(
    experiment: Experiment,
    use_factors: Sequence[FactorValues],
    tests: Sequence[FactorValues],
    rows: Sequence[Row],
    parts_left_out: int,
) -> list[str]:
    """Return caveats on the recommended tests, as sentences for the column `note`.

    They say if parts of the use are left out, if its conditions cannot be tested, if the first test's cells should
    outlast the time allowed, and if the tests would barely narrow the band of life.
    """
    notes = []
    if parts_left_out:
        parts = len(use_factors)
        notes.append(f"It plans for {parts} of the use's {parts + parts_left_out} parts. Plan the rest separately.")
    out_of_reach = []
    for condition in experiment.factors.conditions:
        offered = [condition.stress(test[condition.name]) for test in tests if condition.name in test]
        wanted = [condition.stress(part[condition.name]) for part in use_factors if condition.name in part]
        if wanted and not offered:
            notes.append(f"No test gives a `{condition.name}`, so none can tell of the use's {condition.words}.")
        elif wanted:
            gap_below = min(offered) - min(wanted)
            gap_above = max(wanted) - max(offered)
            if max(gap_below, gap_above) > condition.resolution / 2:
                out_of_reach.append(condition.words)
    if out_of_reach:
        notes.append(f"The use's {join_with_and(out_of_reach)} cannot be tested within what is allowed. See `allowed`.")
    if rows[0]["expected_life"] > rows[0]["duration"]:
        notes.append("The cells of the first test should outlast the time allowed, so their lives will be forecast.")
    if rows[-1]["narrowing"] < MIN_USEFUL_NARROWING:
        notes.append("These tests would teach little. Allow them more time or a wider range.")
    return notes
