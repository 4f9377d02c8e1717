"""The rows of `next_tests`: the tests that would most narrow the life at the use, and by how much.

It is a Bayesian c-optimal design on the lab's `LifeModel`, built up a few cells at a time. A test teaches the more, the
more its conditions have in common with the use, and the nearer its cells get to their end in the time allowed.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from fadecast.jobs.decisions.conditions import CONDITIONS, Condition, Reals, listed
from fadecast.jobs.decisions.life_model import WIDENING, LifeModel
from fadecast.jobs.decisions.lives import NORMAL_P90, Row
from fadecast.jobs.decisions.use import Lab
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.life import CONDITION_NAMES, LifeSettings, Use, fits_in_soc_range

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
class Resources:
    """What the lab has to offer. Candidates, if there are any, are the only tests that it can run."""

    channels: int
    duration: float
    allowed: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    candidates: Sequence[Use] = ()


def nightly_rows(lab: Lab, life: LifeSettings) -> list[Row]:
    """Return the plan that the settings ask for, if any. One that cannot be made gets a row that says why."""
    if life.free_channels is None or life.test_duration is None:
        return []
    try:
        return plan_tests(lab, life.use, Resources(life.free_channels, life.test_duration, life.allowed))
    except UsageError as error:
        return [{"test": 1, "note": str(error)}]


def plan_tests(lab: Lab, use: Sequence[Use], resources: Resources) -> list[Row]:
    """Return a row for each test to start, the most useful first."""
    if not use:
        raise UsageError("Give the `use` whose life the tests should narrow, such as {'temperature_c': 25}.")
    if resources.channels > MOST_CHANNELS or len(resources.candidates) > MOST_CANDIDATES:
        raise UsageError(f"Plan for at most {MOST_CHANNELS:,} channels and {MOST_CANDIDATES:,} candidates.")
    # Cycles sort before days, so a use with both kinds of part gets cycling tests.
    model = min(map(lab.model_for, use), key=lambda model: model.unit)
    parts = [part for part in use if lab.model_for(part) is model]
    chemistry = parts[0].chemistry or model.chemistry
    parts = [part for part in parts if part.chemistry in (None, chemistry)]
    asked = [part.model_dump(exclude_none=True) | {"chemistry": chemistry} for part in parts]
    if resources.candidates:
        tests = [test.model_dump(include=set(CONDITION_NAMES), exclude_none=True) for test in resources.candidates]
    else:
        tests = _grid(model, asked, resources.allowed)
    # Each test is a protocol that the lab has not run, on cells of the use's lot or else of a new one.
    labels = {"chemistry": chemistry, "lot": parts[0].lot or "(a new lot)"}
    labelled = [test | labels | {"protocol": f"(new test {number})"} for number, test in enumerate(tests)]
    design = _Design(model, asked, labelled, resources.duration)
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
        test = {"test": number, "chemistry": chemistry, **tests[place], "cells": cells}
        length = {"duration": resources.duration, "life_unit": model.unit}
        rows.append(test | length | {name: float(f"{value:.4g}") for name, value in figures.items()})
    notes = _notes(asked, tests, rows, parts_left_out=len(use) - len(parts))
    return [row | {"note": " ".join(notes) or None} for row in rows]


class _Design:
    """The joint doubt about the log life in use and under each candidate test."""

    def __init__(self, model: LifeModel, asked: Sequence[Row], tests: Sequence[Row], duration: float) -> None:
        mean, covariance = model.predict([*asked, *tests])
        parts = len(asked)
        weights = _shares_of_wear(asked, mean[:parts])
        self.log_lives = mean[parts:]
        self._use_variance = float(weights @ covariance[:parts, :parts] @ weights)
        self._with_use: Reals = weights @ covariance[:parts, parts:]
        self._among_tests = covariance[parts:, parts:]
        shortfall = np.maximum(self.log_lives - math.log(duration), 0)
        # The forecasts of one test's cells err together, so more cells lessen only the scatter.
        self._forecast_variance = (WIDENING * DOUBT_PER_LOG_SHORTFALL * shortfall) ** 2
        self._scatter = WIDENING**2 * model.scatter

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


def _shares_of_wear(asked: Sequence[Row], log_lives: Reals) -> Reals:
    """Return each part's share of a year's wear. Parts that do not all say how much a year holds weigh the same."""
    per_year = [part.get("cycles_per_year") or part.get("days_per_year") for part in asked]
    wear = np.array(per_year) / np.exp(log_lives) if all(per_year) else np.ones(len(asked))
    shares: Reals = wear / wear.sum()
    return shares


def _grid(model: LifeModel, asked: Sequence[Row], allowed: Mapping[str, tuple[float, float]]) -> list[Row]:
    """Return mixes of conditions across the allowed ranges, which by default are the tested ones."""
    ranges: dict[Condition, tuple[float, float]] = {}
    for place, condition in enumerate(CONDITIONS):
        if not np.isnan(usual := model.usual[place]):
            tested = (model.lowest[place], model.highest[place]) if model.is_varied[place] else (usual, usual)
            ranges[condition] = allowed.get(condition.name, tested)
        elif condition.name in allowed:
            raise UsageError(
                f"No cell with a life in {model.unit} declares its `{condition.name}`, so its effect cannot be "
                "planned for. Declare it in `cells.csv`, or take it out of `allowed`."
            )
    varied = sum(low < high for low, high in ranges.values())
    levels = min(int(GRID_POINTS ** (1 / max(varied, 1))), MOST_LEVELS)
    axes = {}
    for condition, (low, high) in ranges.items():
        # The use's own value is tried too. Values between the ends are rounded to ones that a lab would set.
        between = [float(f"{value:.2g}") for value in np.linspace(low, high, levels)[1:-1]]
        values = np.clip([low, high, *between, asked[0].get(condition.name, low)], low, high)
        axes[condition.name] = np.unique(values.round(6)).tolist()
    mixes = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    if possible := [mix for mix in mixes if fits_in_soc_range(mix.get("depth_of_discharge"), mix.get("mean_soc"))]:
        return possible
    raise UsageError("No allowed `depth_of_discharge` fits around an allowed `mean_soc`. Widen `allowed`.")


def _notes(asked: Sequence[Row], tests: Sequence[Row], rows: Sequence[Row], parts_left_out: int) -> list[str]:
    """Return a sentence for each thing that limits the plan."""
    notes = []
    if parts_left_out:
        notes.append(
            f"It plans for {len(asked)} of the use's {len(asked) + parts_left_out} parts. Plan the rest apart."
        )
    out_of_reach = []
    for condition in CONDITIONS:
        offered = [condition.stress(test[condition.name]) for test in tests if condition.name in test]
        wanted = [condition.stress(part[condition.name]) for part in asked if condition.name in part]
        if wanted and not offered:
            notes.append(f"No test gives a `{condition.name}`, so none can tell of the use's {condition.words}.")
        elif wanted and max(min(offered) - min(wanted), max(wanted) - max(offered)) > condition.resolution / 2:
            out_of_reach.append(condition.words)
    if out_of_reach:
        notes.append(f"The use's {listed(out_of_reach)} cannot be tested within what is allowed. See `allowed`.")
    if rows[0]["expected_life"] > rows[0]["duration"]:
        notes.append("The cells of the first test should outlast the time allowed, so their lives will be forecast.")
    if rows[-1]["narrowing"] < LITTLE_NARROWING:
        notes.append("These tests would teach little. Allow them more time or a wider range.")
    return notes
