"""The points and lines of a group's Weibull probability plot, from the same account as its B10 and its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from fadecast.jobs.decisions.cell_groups import cohorts
from fadecast.jobs.decisions.life_distribution import Account
from fadecast.jobs.decisions.lives import CellLife

# The shares of ended cells at which the band is worked out.
SHARES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class PlotPoint:
    """A cell's life, measured or else its median forecast, with the median rank of that life in its group."""

    cell_id: str
    life: float
    share: float
    is_measured: bool
    is_dead_on_arrival: bool


@dataclass(frozen=True)
class ProbabilityPlot:
    """One group's plot. `life_p10`, `life_p50` and `life_p90` are the ages by which each of `shares` has ended."""

    group_by: str
    group_name: str
    life_unit: str
    points: list[PlotPoint]
    shares: list[float]
    life_p10: list[float | None]
    life_p50: list[float | None]
    life_p90: list[float | None]
    shape: float | None
    scale: float | None
    basis: str


def probability_plots(lives: Sequence[CellLife], wanted: Sequence[tuple[str, str]]) -> list[ProbabilityPlot]:
    """Return the plots of the groups named as (`group_by`, `group_name`), in each unit in which they have a life."""
    plots = []
    for cohort in cohorts(lives):
        for group_by, name in wanted:
            group = cohort.groups[group_by].get(name)
            if group and any(cell.has_life for cell in group.cells):
                plots.append(_plot(group_by, name, cohort.cells[0].unit, Account(group.cells, cohort.simulation)))
    return plots


def _plot(group_by: str, name: str, unit: str, account: Account) -> ProbabilityPlot:
    low, median, high = map(list, zip(*map(account.life_percentiles, SHARES), strict=True))
    shape = scale = None
    # A cell that arrived dead has no place on a log scale of age, so a line through it would be arbitrary.
    if account.curve and not any(cell.is_dead_on_arrival for cell in account.cells):
        shape, scale = account.curve.shape_and_scale()
    points, basis = _points(account), account.basis()
    return ProbabilityPlot(group_by, name, unit, points, list(SHARES), low, median, high, shape, scale, basis)


def _points(account: Account) -> list[PlotPoint]:
    """Rank the lives by Johnson's method, which allows for censored cells, with Benard's median ranks."""
    lives = [(cell.likeliest_life, False, cell) for cell in account.cells]
    bounds = [(cell.age, True, cell) for cell in account.censored]
    ordered = sorted(lives + bounds, key=lambda entry: entry[:2])
    points, rank = [], 0.0
    for place, (age, is_censored, cell) in enumerate(ordered):
        if not is_censored:
            rank += (len(ordered) + 1 - rank) / (len(ordered) + 1 - place)
            share = (rank - 0.3) / (len(ordered) + 0.4)
            points.append(PlotPoint(cell.cell_id, age, share, cell.ended_at is not None, cell.is_dead_on_arrival))
    return points
