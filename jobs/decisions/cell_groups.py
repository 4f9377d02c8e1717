"""Sorts cells into groups, and gives the rows of `group_life`: B10 and median life, and when the test ends."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np

from fadecast.jobs.decisions.life_distribution import Account
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.median_life import MedianLife, cells_for_median, median_life
from fadecast.jobs.decisions.simulation import Draws, Simulation, simulate
from fadecast.jobs.decisions.weibull_fit import weibull_columns
from fadecast.schemas.contract import PERCENTILES, Row

# Each standard `group_by`, with its column of `cells`.
GROUP_COLUMNS = {"lot": "lot", "protocol": "protocol", "chemistry": "chemistry", "temperature": "temperature_c"}
FLEET, WHOLE_FLEET = "fleet", "all"
# Where cycled cells count in days too, this keeps the names of the stored groups apart from theirs.
STORED_SUFFIX = " (stored)"


@dataclass(frozen=True, eq=False)
class Group:
    """A set of cells that count their lives in one unit. It may go by several names, as a lot and as a protocol."""

    cells: Sequence[CellLife]
    simulation: Simulation

    @cached_property
    def median_life(self) -> MedianLife | None:
        """The median life of these cells in each draw, or None if nothing is known of it."""
        counted = cells_for_median(self.cells)
        return median_life(counted, self.simulation) if counted else None


@dataclass(frozen=True)
class Cohort:
    """The cells that may share a group: all cycled or all stored, with their lives in one unit."""

    cells: Sequence[CellLife]
    simulation: Simulation
    groups: dict[str, dict[str, Group]]
    """By `group_by`, and then by name in name order. A cell without the label is in none of them."""

    @property
    def columns(self) -> Row:
        """The columns that all its rows of the group tables have in common."""
        return {"life_unit": self.cells[0].unit, "test_kind": self.cells[0].test_kind}


def cohorts(lives: Sequence[CellLife]) -> Iterator[Cohort]:
    """Sort the cells into cohorts, and each cohort into its groups."""
    members = defaultdict(list)
    for cell in lives:
        members[cell.unit, cell.is_stored].append(cell)
    for (unit, is_stored), cells in sorted(members.items()):
        simulation = simulate(cells)
        suffix = STORED_SUFFIX if is_stored and (unit, False) in members else ""
        yield Cohort(cells, simulation, _groups(cells, simulation, suffix))


def _groups(cells: Sequence[CellLife], simulation: Simulation, suffix: str) -> dict[str, dict[str, Group]]:
    """Return the groups of a cohort. Names that cover the same cells get the same `Group`, to be worked out once."""
    known: dict[tuple[str, ...], Group] = {}

    def group_of(members: Sequence[CellLife]) -> Group:
        return known.setdefault(tuple(cell.cell_id for cell in members), Group(members, simulation))

    lab_labels = {label: label for label in cells[0].known_factors.lab_labels}
    groups = {FLEET: {WHOLE_FLEET + suffix: group_of(cells)}}
    for group_by, column in (GROUP_COLUMNS | lab_labels).items():
        members = defaultdict(list)
        for cell in cells:
            if (label := cell.declared.get(column)) not in (None, ""):
                members[group_name(label) + suffix].append(cell)
        groups[group_by] = {name: group_of(members[name]) for name in sorted(members)}
    return groups


def group_name(label: str | float) -> str:
    """Return the name of the group of cells with this label or temperature."""
    return label if isinstance(label, str) else f"{label:zg}"


def group_life_columns(group: Group) -> Row:
    """Return the group's row of `group_life`, without its key."""
    cells, simulation, median = group.cells, group.simulation, group.median_life
    account = Account(cells, simulation)
    ended = [cell for cell in cells if cell.ended_at is not None]
    measured_lives = [cell.measured_life for cell in cells if cell.measured_life is not None]
    days_left = [simulation.days_left[cell.cell_id] for cell in cells if cell.cell_id in simulation.days_left]
    last_days = percentile_columns("last_eol_date", np.max(days_left, axis=0) if days_left else None)
    return {
        "cells": len(cells),
        "finished_cells": len(ended),
        "forecast_cells": sum(cell.remaining is not None for cell in cells),
        "censored_cells": len(account.censored),
        "failed_cells": sum(cell.is_dead_on_arrival or cell.declared.get("state") == "failed" for cell in ended),
        "threshold": " or ".join(sorted({cell.declared["threshold"] for cell in account.cells})) or None,
        **{f"b10_life_p{p}": life for p, life in zip(PERCENTILES, account.life_percentiles(), strict=True)},
        "b10_basis": account.basis(),
        **(bounded_columns("median_life", median.at_least, median.at_most) if median else {}),
        **{name: days_after(cells[0].row["run_date"], days) for name, days in last_days.items()},
        **weibull_columns(measured_lives, [cell.age for cell in cells if cell.has_survived]),
    }


def bounded_columns(name: str, at_least: Draws, at_most: Draws) -> dict[str, float]:
    """Return the percentile columns of a positive value of which some draws give only bounds, or 0 and infinity.

    P10 is that of the lower bounds, and P90 that of the upper ones. P50 is given where they agree on it.
    """
    if np.array_equal(at_least, at_most):
        return percentile_columns(name, at_least)
    low, low_median = np.percentile(at_least, PERCENTILES[:2], method="nearest")
    high_median, high = np.percentile(at_most, PERCENTILES[1:], method="nearest")
    values = (low, low_median if low_median == high_median else np.nan, high)
    return {f"{name}_p{p}": _rounded(value) for p, value in zip(PERCENTILES, values, strict=True) if 0 < value < np.inf}


def percentile_columns(name: str, draws: Draws | None) -> dict[str, float]:
    """Return `name_p10`, `name_p50` and `name_p90`."""
    if draws is None:
        return {}
    values = percentiles(draws, PERCENTILES)
    return {f"{name}_p{p}": _rounded(value) for p, value in zip(PERCENTILES, values, strict=True)}


def _rounded(value: float) -> float:
    """Return the value without the digits that the draws cannot support."""
    return float(f"{value:.6g}")


def percentiles(values: Draws, wanted: Sequence[int]) -> Draws:
    """Return what `np.percentile` gives along the last axis, several times as fast on many short rows."""
    ordered = np.sort(values).T
    places = np.array(wanted) / 100 * (len(ordered) - 1)
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    between: Draws = (below.T + (above - below).T * (places % 1)).T
    return between


def days_after(day: date, days: float) -> date:
    """Return the date that many days later, or the last date that exists."""
    return day + timedelta(days=min(round(days), (date.max - day).days))
