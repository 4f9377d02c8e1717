"""The points and lines of a group's Weibull probability plot, from the same estimate as its B10 life and verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from fadecast.jobs.decisions.cell_groups import sort_into_cohorts
from fadecast.jobs.decisions.life_distribution import LifeDistribution
from fadecast.jobs.decisions.lives import CellLife

# The shares of ended cells at which the band is worked out.
SHARES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)
# Benard's approximation of the median rank is (rank - 0.3) / (cells + 0.4).
BENARD_RANK_OFFSET = 0.3
BENARD_COUNT_OFFSET = 0.4


@dataclass(frozen=True)
class PlotPoint:
    """One cell on a probability plot."""

    cell_id: str
    life: float
    """Its measured life, or else its median forecast."""
    share: float
    """The median rank of that life in its group."""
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
    """`shape` and `scale` are those of the Weibull line, or None if the plot has no line."""
    basis: str
    """What the band is estimated from, in words."""


def probability_plots(lives: Sequence[CellLife], wanted: Sequence[tuple[str, str]]) -> list[ProbabilityPlot]:
    """Return the plots of the groups named as (`group_by`, `group_name`), in each unit in which they have a life."""
    plots = []
    for cohort in sort_into_cohorts(lives):
        for group_by, name in wanted:
            group = cohort.groups[group_by].get(name)
            if group and any(cell.has_life for cell in group.cells):
                plots.append(_probability_plot(group_by, name, LifeDistribution(group.cells, cohort.simulation)))
    return plots


def _probability_plot(group_by: str, group_name: str, distribution: LifeDistribution) -> ProbabilityPlot:
    """Return the plot of one group that has at least one life."""
    bands = [distribution.life_percentiles(share) for share in SHARES]
    shape = None
    scale = None
    # A cell that arrived dead has no true position on a log scale of age, so a line through it would be arbitrary.
    if distribution.curve and not any(cell.is_dead_on_arrival for cell in distribution.cells):
        shape, scale = distribution.curve.shape_and_scale()
    return ProbabilityPlot(
        group_by=group_by,
        group_name=group_name,
        life_unit=distribution.cells[0].unit,
        points=_ranked_points(distribution),
        shares=list(SHARES),
        life_p10=[low for low, _, _ in bands],
        life_p50=[median for _, median, _ in bands],
        life_p90=[high for _, _, high in bands],
        shape=shape,
        scale=scale,
        basis=distribution.describe_basis(),
    )


def _ranked_points(distribution: LifeDistribution) -> list[PlotPoint]:
    """Return a point for each life at its median rank, adjusted for censored cells by Johnson's method."""
    # The sort is stable, so a life comes before a censored age that equals it.
    observations = [(cell.life_estimate, cell, False) for cell in distribution.cells]
    observations += [(cell.age, cell, True) for cell in distribution.censored]
    observations.sort(key=lambda observation: observation[0])
    count = len(observations)
    points = []
    rank = 0.0
    for index, (age, cell, is_censored) in enumerate(observations):
        if not is_censored:
            rank += (count + 1 - rank) / (count + 1 - index)
            share = (rank - BENARD_RANK_OFFSET) / (count + BENARD_COUNT_OFFSET)
            points.append(PlotPoint(cell.cell_id, age, share, cell.ended_at is not None, cell.is_dead_on_arrival))
    return points
