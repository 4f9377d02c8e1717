"""Turns forecasts into decisions: which group lasts longer, which tests can stop, and which cells are odd."""

import pyarrow as pa

from fadecast.jobs.decisions.advice import advice_columns
from fadecast.jobs.decisions.comparisons import comparison_rows
from fadecast.jobs.decisions.groups import group_life_row, groupings
from fadecast.jobs.decisions.knee import knee_columns as cell_columns
from fadecast.jobs.decisions.lives import read_lives
from fadecast.jobs.decisions.outliers import outlier_columns
from fadecast.jobs.decisions.simulation import simulate
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.decisions import GROUP_COMPARISONS, GROUP_LIFE
from fadecast.schemas.tables.forecasts import CELL_STATUS

__all__ = ["Decisions", "cell_columns", "decide"]


class Decisions(dict[str, pa.Table]):
    """Tables by name."""

    def __init__(self, cell_status: pa.Table, group_life: pa.Table, group_comparisons: pa.Table) -> None:
        super().__init__(cell_status=cell_status, group_life=group_life, group_comparisons=group_comparisons)
        vars(self).update(self)


def decide(cell_status: pa.Table, cells: pa.Table, life: LifeSettings) -> Decisions:
    """Fills in the advice and outlier columns of one run's `cell_status`, and builds its two tables of groups."""
    if not cell_status.num_rows:
        return Decisions(cell_status, GROUP_LIFE.from_rows([]), GROUP_COMPARISONS.from_rows([]))
    lives = read_lives(cell_status, cells)
    outliers = outlier_columns(lives)
    rows = [advice_columns(cell, life) | outliers[cell.cell_id] for cell in lives]
    for name in rows[0]:
        field = CELL_STATUS.schema.field(name)
        values = pa.array([row[name] for row in rows], field.type)
        cell_status = cell_status.set_column(cell_status.schema.get_field_index(name), field, values)

    (run,) = cell_status.select(["run_id", "run_date"]).slice(0, 1).to_pylist()
    group_life, comparisons = [], []
    for unit in sorted({cell.unit for cell in lives}):
        of_unit = [cell for cell in lives if cell.unit == unit]
        for group_by, groups in groupings(of_unit, simulate(of_unit)):
            key = run | {"group_by": group_by, "life_unit": unit}
            group_life += [key | group_life_row(group, run["run_date"]) for group in groups]
            comparisons += [key | row for row in comparison_rows(groups)]
    return Decisions(cell_status, GROUP_LIFE.from_rows(group_life), GROUP_COMPARISONS.from_rows(comparisons))
