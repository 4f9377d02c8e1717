"""A lab's cells as a designed experiment: which conditions were tested, and the life that each test point gave."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median, median_low
from typing import Any, NamedTuple

import numpy as np

from fadecast.jobs.decisions.conditions import DEPTH, MEAN_SOC, Condition, nearest_mean_soc, stresses_of
from fadecast.jobs.decisions.lives import NORMAL_P90, CellLife, scatter_variance
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import Row

# The cost of a fit grows with the cube of the test points, so a lab with more has this many picked evenly.
MAX_TEST_POINTS = 400
# A mix of conditions is untested if its leverage is over this many times the largest of any test point.
UNTESTED_LEVERAGE = 1.5
# Loss grows as age to about this power in storage, where diffusion limits it, and to this in cycling.
USUAL_EXPONENT_STORED = 0.6
USUAL_EXPONENT_CYCLED = 0.8
# The relative doubt of that exponent for any one cell.
EXPONENT_DOUBT = 0.3
# How far two readings of an unchanged cell's SOH usually differ.
READING_NOISE = 0.003
# Before this many cycles or days, a cell's loss is its formation, and tells nothing of its life.
MIN_CYCLES_OR_DAYS = 10
# A cell's readings count as lying within this many standard deviations of its forecast.
MAX_DISAGREEMENT = 2


class LogLife(NamedTuple):
    """The log of one cell's life."""

    value: float
    doubt: float
    """Its standard deviation, which is 0 if the life is measured."""


@dataclass(frozen=True)
class ConditionRange:
    """The values at which one condition was tested."""

    condition: Condition
    values: tuple[float, ...]
    """One for each test point that declares it, in rising order."""

    @property
    def lowest(self) -> float:
        return self.values[0]

    @property
    def highest(self) -> float:
        return self.values[-1]

    @cached_property
    def usual(self) -> float:
        """The median, which stands in where a question or a cell leaves the condition out."""
        return median_low(self.values)

    @cached_property
    def is_varied(self) -> bool:
        """Whether the lab tested it at values that count as different."""
        condition = self.condition
        return bool(condition.stress(self.highest) - condition.stress(self.lowest) > condition.resolution)


class Experiment:
    """Cells of one unit and test kind that tell something of life, pooled into test points.

    A test point is a set of cells that agree in every factor. The arrays have one entry for each.
    """

    def __init__(self, cells: Sequence[CellLife], readings_weight: float) -> None:
        self.cells = cells
        self.unit = cells[0].unit
        self.is_stored = cells[0].is_stored
        self.test_kind = cells[0].test_kind
        self.factors = cells[0].known_factors
        self.threshold: str = self.commonest("threshold")

        replicates = _replicates(cells)
        self.points = [self._point(each) for each in replicates]
        """The labels and mean conditions of each test point."""
        self.ranges = {
            condition.name: ConditionRange(condition, tuple(values))
            for condition in self.factors.conditions
            if (values := sorted(point[condition.name] for point in self.points if condition.name in point))
        }
        """By name, the conditions that any cell declares."""
        self.varied_ranges = [tested for tested in self.ranges.values() if tested.is_varied]
        self.varied_labels = [name for name in self.factors.labels if len({point[name] for point in self.points}) > 1]

        lives = [[_log_life(cell, self.fade_exponent, readings_weight) for cell in each] for each in replicates]
        self.log_lives = np.array([fmean(life.value for life in each) for each in lives])
        self.doubts = np.array([fmean(life.doubt for life in each) for each in lives])
        self.cell_counts = np.array([len(each) for each in lives])
        self.scatter = scatter_variance([np.array([life.value for life in each]) for each in lives])
        """The variance of log life among replicates."""

    @cached_property
    def fade_exponent(self) -> float:
        """The power of age by which these cells lose capacity, or else the usual one."""
        if exponents := [cell.row["fade_exponent"] for cell in self.cells if cell.row["fade_exponent"]]:
            return float(median(exponents))
        return USUAL_EXPONENT_STORED if self.is_stored else USUAL_EXPONENT_CYCLED

    def commonest(self, label: str) -> Any:
        """Return the value of a label that most cells have. A tie goes to the first by name."""
        counts = Counter(cell.declared.get(label) for cell in self.cells)
        return max(sorted(counts, key=str), key=counts.__getitem__)

    @cached_property
    def tested_labels(self) -> dict[str, list[str]]:
        """For each label, the values that cells have, in order."""
        return {
            label: sorted({cell.declared[label] for cell in self.cells if cell.declared.get(label)})
            for label in self.factors.labels
        }

    def completed(self, row: Row) -> Row:
        """Return a row with the usual value of each condition that it leaves out, and the commonest threshold.

        A usual mean SOC moves as far as the depth needs. A condition that no cell declares is dropped, since there
        is nothing to set it against.
        """
        complete: Row = {"threshold": self.threshold}
        complete |= {name: row[name] for name in self.factors.labels if name in row}
        for name, tested in self.ranges.items():
            complete[name] = tested.usual if row.get(name) is None else row[name]
        depth = complete.get(DEPTH.name, row.get(DEPTH.name))
        if depth is not None and MEAN_SOC.name in complete and row.get(MEAN_SOC.name) is None:
            complete[MEAN_SOC.name] = nearest_mean_soc(self.ranges[MEAN_SOC.name].usual, depth)
        return complete

    def varied_stresses(self, rows: Sequence[Row]) -> Reals:
        """Return [rows, varied conditions] of stresses."""
        return stresses_of([self.completed(row) for row in rows], [tested.condition for tested in self.varied_ranges])

    def is_untested_mix(self, row: Row) -> bool:
        """Return whether a row's conditions lie far from the test points, given how those vary together."""
        centre, precision, largest_leverage = self._design
        offset = self.varied_stresses([row])[0] - centre
        return bool(offset @ precision @ offset > UNTESTED_LEVERAGE * largest_leverage)

    @cached_property
    def _design(self) -> tuple[Reals, Reals, float]:
        """The mean and the inverse covariance of the test points' stresses, and the largest leverage among them."""
        stresses = self.varied_stresses(self.points)
        centre = stresses.mean(axis=0)
        offsets = stresses - centre
        resolutions = np.array([tested.condition.resolution for tested in self.varied_ranges])
        precision = np.linalg.inv(offsets.T @ offsets / len(offsets) + np.diag(resolutions**2))
        return centre, precision, float(np.sum(offsets @ precision * offsets, axis=1).max())

    def _point(self, replicates: Sequence[CellLife]) -> Row:
        """Return the test point of these replicates: their labels, and the mean of each condition."""
        first = replicates[0].declared
        point = {name: first.get(name) for name in self.factors.labels}
        for condition in self.factors.conditions:
            if first.get(condition.name) is not None:
                point[condition.name] = _rounded(fmean(cell.declared[condition.name] for cell in replicates))
        return point


def tells_of_life(cell: CellLife) -> bool:
    """Return whether a cell has a life, measured or forecast, or else readings from which one can be extrapolated.

    A cell has only readings if it has had two check-ups, or fades too slowly for its forecast to reach its end.
    """
    return cell.life is not None or _shows_its_pace(cell)


def _shows_its_pace(cell: CellLife) -> bool:
    """Return whether a cell's loss so far is enough to extrapolate from."""
    row = cell.row
    if cell.is_dead_on_arrival or None in (row["initial_soh"], row["soh"], row["eol_soh"]):
        return False
    is_old_enough = cell.age > 0 and (row["origin_days"] or row["origin_cycle"]) >= MIN_CYCLES_OR_DAYS
    has_faded = row["initial_soh"] - row["soh"] > READING_NOISE or cell.status == "no_crossing"
    return bool(is_old_enough and has_faded and row["initial_soh"] > row["eol_soh"])


def _log_life(cell: CellLife, exponent: float, readings_weight: float) -> LogLife:
    """Return a cell's life: measured, or else from its forecast and its readings, whichever it has.

    A forecast leans on the lab's other cells, which draws a mild cell's life towards theirs. Its readings do not.
    """
    if cell.life is None:
        return _extrapolated_life(cell, exponent)
    low, middle, high = map(math.log, cell.life)
    doubt = (high - low) / (2 * NORMAL_P90)
    if doubt and _shows_its_pace(cell):
        disagreement = _extrapolated_life(cell, exponent).value - middle
        middle += readings_weight * float(np.clip(disagreement, -MAX_DISAGREEMENT * doubt, MAX_DISAGREEMENT * doubt))
    return LogLife(middle, doubt)


def _extrapolated_life(cell: CellLife, exponent: float) -> LogLife:
    """Return the life at which a cell's loss so far, carried on as a power of its age, reaches its end."""
    loss = max(cell.row["initial_soh"] - cell.row["soh"], READING_NOISE)
    loss_at_end = cell.row["initial_soh"] - cell.row["eol_soh"]
    log_life_over_age = math.log(loss_at_end / loss) / exponent
    doubt = math.hypot(EXPONENT_DOUBT * log_life_over_age, READING_NOISE / loss / exponent)
    return LogLife(math.log(cell.age) + log_life_over_age, doubt)


def _replicates(cells: Sequence[CellLife]) -> list[list[CellLife]]:
    """Return the cells of each test point. Those with only readings count where none of the point's has a life."""
    by_point = defaultdict(list)
    for cell in cells:
        by_point[cell.conditions].append(cell)
    points = [[cell for cell in by_point[key] if cell.life] or by_point[key] for key in sorted(by_point)]
    picked = np.linspace(0, len(points) - 1, min(len(points), MAX_TEST_POINTS)).round().astype(int)
    return [points[index] for index in picked]


def _rounded(value: float) -> float:
    """Return a mean without the rounding error of its sum."""
    return float(f"{value:.9g}")
