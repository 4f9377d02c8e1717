"""Sorts cells into groups, and gives the rows of `group_life`: B10 and median life, and when the test ends."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np

from fadecast.jobs.decisions.bands import Band, bounded_columns, percentile_columns
from fadecast.jobs.decisions.life_distribution import LifeDistribution
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.median_life import MedianLife, cells_for_median, median_life
from fadecast.jobs.decisions.simulation import Simulation, simulate
from fadecast.jobs.decisions.weibull_fit import weibull_columns
from fadecast.schemas.contract import Row

# Each standard `group_by`, with its column of `cells`.
GROUP_COLUMNS = {"lot": "lot", "protocol": "protocol", "chemistry": "chemistry", "temperature": "temperature_c"}
# The `group_by` and the `group_name` of the group that holds every cell.
FLEET = "fleet"
WHOLE_FLEET = "all"
# Where cycled cells count in days too, this keeps the names of the stored groups distinct from theirs.
STORED_SUFFIX = " (stored)"


@dataclass(frozen=True, eq=False)
class CellGroup:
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
    groups: dict[str, dict[str, CellGroup]]
    """By `group_by`, and then by name in name order. A cell without the label is in none of them."""

    @property
    def columns(self) -> Row:
        """The unit of life and the kind of test, as columns for each of the cohort's rows in the group tables."""
        return {"life_unit": self.cells[0].unit, "test_kind": self.cells[0].test_kind}


def sort_into_cohorts(lives: Sequence[CellLife]) -> Iterator[Cohort]:
    """Yield a cohort for each unit and kind of test, with its lives simulated and its cells sorted into groups."""
    members = defaultdict(list)
    for cell in lives:
        members[cell.unit, cell.is_stored].append(cell)
    cycled_units = {unit for unit, is_stored in members if not is_stored}
    for (unit, is_stored), cells in sorted(members.items()):
        simulation = simulate(cells)
        suffix = STORED_SUFFIX if is_stored and unit in cycled_units else ""
        yield Cohort(cells, simulation, _sort_into_groups(cells, simulation, suffix))


def _sort_into_groups(
    cells: Sequence[CellLife], simulation: Simulation, suffix: str
) -> dict[str, dict[str, CellGroup]]:
    """Return a cohort's groups, by grouping (such as "lot") and then by name (such as "A").

    `suffix` is added to every name. It is `STORED_SUFFIX` or empty.
    """
    groups_by_cell_ids: dict[tuple[str, ...], CellGroup] = {}

    def group_of(members: Sequence[CellLife]) -> CellGroup:
        """Return the one `CellGroup` of these cells, so that it is analysed once however many names it has."""
        cell_ids = tuple(cell.cell_id for cell in members)
        return groups_by_cell_ids.setdefault(cell_ids, CellGroup(members, simulation))

    lab_labels = {label: label for label in cells[0].factors.lab_labels}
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


def group_life_columns(group: CellGroup) -> Row:
    """Return the group's cell counts, B10 and median life, Weibull fit and last end date, for `group_life`."""
    cells = group.cells
    distribution = LifeDistribution(cells, group.simulation)
    ended = [cell for cell in cells if cell.ended_at is not None]
    measured_lives = [cell.measured_life for cell in cells if cell.measured_life is not None]
    censored_ages = [cell.age for cell in cells if cell.is_known_alive]
    columns = {
        "cells": len(cells),
        "finished_cells": len(ended),
        "forecast_cells": sum(cell.remaining is not None for cell in cells),
        "censored_cells": len(distribution.censored),
        "failed_cells": sum(cell.is_dead_on_arrival or cell.declared.get("state") == "failed" for cell in ended),
        "threshold": " or ".join(sorted({cell.threshold for cell in distribution.cells})) or None,
        **percentile_columns("b10_life", distribution.life_percentiles()),
        "b10_basis": distribution.describe_basis(),
        **_last_end_columns(group),
        **weibull_columns(measured_lives, censored_ages),
    }
    if median := group.median_life:
        columns |= bounded_columns("median_life", median.at_least, median.at_most)
    return columns


def _last_end_columns(group: CellGroup) -> Row:
    """Return the columns `last_eol_date_p10` to `_p90`: the date on which the group's last cell ends.

    Only cells with a forecast end date count. If there are none, no columns are returned.
    """
    drawn_days = group.simulation.days_left
    days_by_cell = [drawn_days[cell.cell_id] for cell in group.cells if cell.cell_id in drawn_days]
    if not days_by_cell:
        return {}
    days_to_last_end = Band.of_draws(np.max(days_by_cell, axis=0))
    run_date = group.cells[0].run_date
    return percentile_columns("last_eol_date", [days_after(run_date, days) for days in days_to_last_end])


def days_after(day: date, days: float) -> date:
    """Return the date that many days later, or the last date that exists."""
    return day + timedelta(days=min(round(days), (date.max - day).days))
