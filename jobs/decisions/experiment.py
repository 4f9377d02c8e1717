"""A lab's cells as a designed experiment: which conditions were tested, and the life that each test point gave."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median, median_low
from typing import Any, NamedTuple

import numpy as np

from fadecast.jobs.decisions.bands import NORMAL_P90, round_significant
from fadecast.jobs.decisions.conditions import DEPTH, MEAN_SOC, Condition, nearest_mean_soc, stresses_of
from fadecast.jobs.decisions.factors import FactorValues
from fadecast.jobs.decisions.lives import CellLife, scatter_variance
from fadecast.schemas.arrays import Reals

# The cost of a fit grows with the cube of the test points, so a lab with more has this many picked evenly.
MAX_TEST_POINTS = 400
# A combination of conditions is untested if its leverage is over this many times the largest of any test point.
UNTESTED_LEVERAGE = 1.5
# Loss grows as age to about this power in storage, where diffusion limits it, and to this in cycling.
DEFAULT_EXPONENT_STORED = 0.6
DEFAULT_EXPONENT_CYCLED = 0.8
# The relative standard deviation of that exponent for any one cell.
EXPONENT_UNCERTAINTY = 0.3
# How far two readings of an unchanged cell's SOH usually differ.
READING_NOISE = 0.003
# Before this many cycles or days, a cell's loss is from its formation, and says nothing of its life.
MIN_CYCLES_OR_DAYS = 10
# The life that a cell's readings extrapolate to is clipped to this many standard deviations around its forecast.
MAX_DISAGREEMENT = 2
# The mean of replicates' conditions keeps this many digits, which drops the rounding error of the sum.
MEAN_DIGITS = 9


class LogLife(NamedTuple):
    """An estimate of the log of one cell's life."""

    value: float
    deviation: float
    """Its standard deviation, which is 0 if the life is measured."""


class ObservedLoss(NamedTuple):
    """A cell's loss of SOH so far, and the loss at which its life ends."""

    so_far: float
    at_end: float


class StressSpread(NamedTuple):
    """How the stresses of the test points are spread, over the conditions that vary."""

    mean: Reals
    precision: Reals
    """[conditions, conditions] of their inverse covariance."""
    max_leverage: float
    """The largest squared Mahalanobis distance of a test point from the mean."""


@dataclass(frozen=True)
class ConditionRange:
    """The values at which one condition was tested."""

    condition: Condition
    values: tuple[float, ...]
    """One for each test point that declares it, in rising order."""

    @property
    def lowest(self) -> float:
        """The lowest tested value."""
        return self.values[0]

    @property
    def highest(self) -> float:
        """The highest tested value."""
        return self.values[-1]

    @cached_property
    def usual(self) -> float:
        """The median, which stands in where a query or a cell leaves the condition out."""
        return median_low(self.values)

    @cached_property
    def is_varied(self) -> bool:
        """Whether its tested values span more than the condition's `resolution`, on the scale of stress."""
        condition = self.condition
        return bool(condition.stress(self.highest) - condition.stress(self.lowest) > condition.resolution)


class Experiment:
    """The cells of one unit and kind of test that give evidence of life, pooled into test points.

    A test point is a set of replicates: cells that agree in every factor.

    Attributes:
        threshold: The commonest end of life, in words.
        points: The labels and mean conditions of each test point.
        ranges: By name, the tested values of each condition that any cell declares.
        varied_ranges: Those of `ranges` whose values span more than the resolution of their condition.
        varied_labels: The names of the labels that have more than one value.
        log_lives: [points] of the mean log life.
        log_life_deviations: [points] of the mean standard deviation of the cells' log lives, 0 where all are measured.
        cell_counts: [points] of the number of cells.
        scatter: The variance of log life among replicates.
    """

    def __init__(self, cells: Sequence[CellLife], readings_weight: float) -> None:
        """Pool the cells. `readings_weight` is how far a forecast is moved towards what the readings extrapolate to."""
        self.cells = cells
        self.unit = cells[0].unit
        self.is_stored = cells[0].is_stored
        self.test_kind = cells[0].test_kind
        self.factors = cells[0].factors
        self.threshold: str = self.commonest("threshold")

        cells_by_point = _sort_into_test_points(cells)
        self.points = [self._point_factors(replicates) for replicates in cells_by_point]
        self.ranges: dict[str, ConditionRange] = {}
        for condition in self.factors.conditions:
            if values := sorted(point[condition.name] for point in self.points if condition.name in point):
                self.ranges[condition.name] = ConditionRange(condition, tuple(values))
        self.varied_ranges = [tested for tested in self.ranges.values() if tested.is_varied]
        self.varied_labels = [name for name in self.factors.labels if len({point[name] for point in self.points}) > 1]

        lives_by_point = []
        for replicates in cells_by_point:
            lives_by_point.append([_log_life(cell, self.fade_exponent, readings_weight) for cell in replicates])
        self.log_lives = np.array([fmean(life.value for life in lives) for lives in lives_by_point])
        self.log_life_deviations = np.array([fmean(life.deviation for life in lives) for lives in lives_by_point])
        self.cell_counts = np.array([len(lives) for lives in lives_by_point])
        self.scatter = scatter_variance([np.array([life.value for life in lives]) for lives in lives_by_point])

    @cached_property
    def fade_exponent(self) -> float:
        """The cells' median exponent in the power law of capacity loss against age, or a default if none has one."""
        if exponents := [cell.fade.exponent for cell in self.cells if cell.fade.exponent]:
            return float(median(exponents))
        return DEFAULT_EXPONENT_STORED if self.is_stored else DEFAULT_EXPONENT_CYCLED

    def commonest(self, label: str) -> Any:
        """Return the most frequent value of a label among the cells. A tie goes to the first by name.

        It is None if leaving the label undeclared is the most frequent.
        """
        counts = Counter(cell.declared.get(label) for cell in self.cells)
        return max(sorted(counts, key=str), key=lambda value: counts[value])

    @cached_property
    def tested_labels(self) -> dict[str, list[str]]:
        """For each label, the values that cells have, in order."""
        return {
            label: sorted({cell.declared[label] for cell in self.cells if cell.declared.get(label)})
            for label in self.factors.labels
        }

    def with_defaults(self, row: FactorValues) -> FactorValues:
        """Return a row of factors completed with the median of each missing condition, and the commonest threshold.

        A missing mean SOC is then moved until a cycle of the row's depth fits around it. A condition that no tested
        cell declares is dropped, since there is nothing to compare it with.
        """
        complete: FactorValues = {"threshold": self.threshold}
        complete |= {name: row[name] for name in self.factors.labels if name in row}
        for name, tested in self.ranges.items():
            complete[name] = tested.usual if row.get(name) is None else row[name]
        depth = complete.get(DEPTH.name, row.get(DEPTH.name))
        if depth is not None and MEAN_SOC.name in complete and row.get(MEAN_SOC.name) is None:
            complete[MEAN_SOC.name] = nearest_mean_soc(self.ranges[MEAN_SOC.name].usual, depth)
        return complete

    def varied_stresses(self, rows: Sequence[FactorValues]) -> Reals:
        """Return the regressors of the conditions that vary between tests, as [rows, varied conditions].

        They are scaled as by `stresses_of`. A condition that a row leaves out takes its default from `with_defaults`.
        """
        conditions = [tested.condition for tested in self.varied_ranges]
        return stresses_of([self.with_defaults(row) for row in rows], conditions)

    def is_untested_mix(self, row: FactorValues) -> bool:
        """Return whether a row's conditions lie far from the test points, given how those vary together."""
        spread = self._stress_spread
        offset = self.varied_stresses([row])[0] - spread.mean
        return bool(offset @ spread.precision @ offset > UNTESTED_LEVERAGE * spread.max_leverage)

    @cached_property
    def _stress_spread(self) -> StressSpread:
        """The mean and the inverse covariance of the test points' stresses, and the largest leverage among them."""
        stresses = self.varied_stresses(self.points)
        mean = stresses.mean(axis=0)
        offsets = stresses - mean
        resolutions = np.array([tested.condition.resolution for tested in self.varied_ranges])
        # The resolutions keep the covariance invertible where two conditions always change together.
        precision = np.linalg.inv(offsets.T @ offsets / len(offsets) + np.diag(resolutions**2))
        leverages = np.sum(offsets @ precision * offsets, axis=1)
        return StressSpread(mean, precision, float(leverages.max()))

    def _point_factors(self, replicates: Sequence[CellLife]) -> FactorValues:
        """Return the factors of one test point: its replicates' labels, and the mean of each condition."""
        first = replicates[0].declared
        point = {name: first.get(name) for name in self.factors.labels}
        for condition in self.factors.conditions:
            if first.get(condition.name) is not None:
                mean = fmean(cell.declared[condition.name] for cell in replicates)
                point[condition.name] = round_significant(mean, MEAN_DIGITS)
        return point


def has_life_evidence(cell: CellLife) -> bool:
    """Return whether a cell has a life, measured or forecast, or else readings from which one can be extrapolated.

    The second case is that of a cell with too few readings for a forecast, such as two check-ups, or one that fades too
    slowly for its forecast to reach end of life.
    """
    return cell.life is not None or _observed_loss(cell) is not None


def _observed_loss(cell: CellLife) -> ObservedLoss | None:
    """Return a cell's loss of SOH, or None if the cell is too young or has faded too little to extrapolate from."""
    fade = cell.fade
    if cell.is_dead_on_arrival or fade.initial_soh is None or fade.soh is None or fade.eol_soh is None:
        return None
    loss = ObservedLoss(so_far=fade.initial_soh - fade.soh, at_end=fade.initial_soh - fade.eol_soh)
    is_old_enough = cell.age > 0 and (fade.cycles_or_days or 0) >= MIN_CYCLES_OR_DAYS
    has_faded = loss.so_far > READING_NOISE or cell.status == "no_crossing"
    return loss if is_old_enough and has_faded and loss.at_end > 0 else None


def _log_life(cell: CellLife, exponent: float, readings_weight: float) -> LogLife:
    """Return a cell's log life: measured, or else from its forecast and its readings, whichever it has.

    A forecast uses the lab's other cells, which pulls a mildly stressed cell's life towards theirs. An extrapolation of
    its own readings does not, so the forecast is moved `readings_weight` of the way towards that.
    """
    loss = _observed_loss(cell)
    if cell.life is None:
        assert loss is not None, "An experiment holds only cells with evidence of life."
        return _extrapolate_log_life(cell.age, loss, exponent)
    log_life = math.log(cell.life.p50)
    deviation = (math.log(cell.life.p90) - math.log(cell.life.p10)) / (2 * NORMAL_P90)
    if deviation and loss:
        disagreement = _extrapolate_log_life(cell.age, loss, exponent).value - log_life
        limit = MAX_DISAGREEMENT * deviation
        log_life += readings_weight * float(np.clip(disagreement, -limit, limit))
    return LogLife(log_life, deviation)


def _extrapolate_log_life(age: float, loss: ObservedLoss, exponent: float) -> LogLife:
    """Return the log life and its standard deviation, assuming that the loss grows as age to this power.

    A loss so far below `READING_NOISE` is raised to that value.
    """
    loss_so_far = max(loss.so_far, READING_NOISE)
    log_life_over_age = math.log(loss.at_end / loss_so_far) / exponent
    deviation = math.hypot(EXPONENT_UNCERTAINTY * log_life_over_age, READING_NOISE / loss_so_far / exponent)
    return LogLife(math.log(age) + log_life_over_age, deviation)


def _sort_into_test_points(cells: Sequence[CellLife]) -> list[list[CellLife]]:
    """Sort cells into sets of replicates, one for each test point, and keep at most `MAX_TEST_POINTS` sets.

    A cell with no measured or forecast life is dropped if any of its replicates has one.
    """
    cells_by_key = defaultdict(list)
    for cell in cells:
        cells_by_key[cell.replicate_key].append(cell)
    points = []
    for key in sorted(cells_by_key):
        with_life = [cell for cell in cells_by_key[key] if cell.life]
        points.append(with_life or cells_by_key[key])
    picked = np.linspace(0, len(points) - 1, min(len(points), MAX_TEST_POINTS)).round().astype(int)
    return [points[index] for index in picked]
