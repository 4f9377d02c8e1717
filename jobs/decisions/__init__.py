"""Turns forecasts into decisions: which group lasts longer or qualifies, which tests can stop, and life in use."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from fadecast.jobs.decisions.advice import advice_columns
from fadecast.jobs.decisions.comparisons import comparison_rows
from fadecast.jobs.decisions.effects import curve_rows, effect_rows
from fadecast.jobs.decisions.groups import group_life_row, groupings
from fadecast.jobs.decisions.lives import CellLife, Row, read_lives
from fadecast.jobs.decisions.outliers import outlier_columns
from fadecast.jobs.decisions.qualification import qualification_rows
from fadecast.jobs.decisions.simulation import simulate
from fadecast.jobs.decisions.use import Lab
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables import decisions as tables
from fadecast.schemas.tables.forecasts import CELL_STATUS

RowsByTable = defaultdict[str, list[Row]]


def decide(cell_status: pa.Table, cells: pa.Table, life: LifeSettings) -> dict[str, pa.Table]:
    """Returns by name one run's `cell_status` with its decision columns filled in, and the tables of decisions."""
    rows: RowsByTable = defaultdict(list)
    run: Row = {}
    if lives := read_lives(cell_status, cells, life):
        run = {name: lives[0].row[name] for name in ("run_id", "run_date")}
        outliers = outlier_columns(lives)
        advised = zip(lives, advice_columns(lives, life), strict=True)
        columns = [_own_columns(cell) | advice | outliers[cell.cell_id] for cell, advice in advised]
        for name in columns[0]:
            field = CELL_STATUS.schema.field(name)
            values = pa.array([row[name] for row in columns], field.type)
            cell_status = cell_status.set_column(cell_status.schema.get_field_index(name), field, values)
        targets = {cell.cell_id: row["target_life"] for cell, row in zip(lives, columns, strict=True)}
        for unit in sorted({cell.unit for cell in lives}):
            _add_groups(rows, [cell for cell in lives if cell.unit == unit], targets)
        _add_conditions(rows, Lab(lives), life)
    decided = {table.name: table.from_rows(run | row for row in rows[table.name]) for table in tables.TABLES}
    return decided | {CELL_STATUS.name: cell_status}


def _own_columns(cell: CellLife) -> Row:
    labels = {name: cell.declared.get(name) for name in tables.LABELS}
    lives = {}
    for percentile in tables.PERCENTILES:
        left = cell.row[f"rul_{cell.unit}_p{percentile}"]
        lives[f"life_p{percentile}"] = cell.measured_life or (None if left is None else cell.age + left)
    return labels | lives


def _add_groups(rows: RowsByTable, cells: Sequence[CellLife], targets: dict[str, float | None]) -> None:
    simulation, run_date = simulate(cells), cells[0].row["run_date"]
    for group_by, groups in groupings(cells, simulation):
        key = {"group_by": group_by, "life_unit": cells[0].unit}
        rows[tables.GROUP_LIFE.name] += [key | group_life_row(group, run_date) for group in groups]
        rows[tables.GROUP_COMPARISONS.name] += [key | row for row in comparison_rows(group_by, groups, simulation)]
        rows[tables.QUALIFICATION.name] += [key | row for row in qualification_rows(groups, simulation, targets)]


def _add_conditions(rows: RowsByTable, lab: Lab, life: LifeSettings) -> None:
    for unit in lab.units_with_varied_conditions():
        rows[tables.EFFECTS.name] += effect_rows(lab.model(unit))
        rows[tables.LIFE_BY_CONDITION.name] += curve_rows(lab.model(unit))
    rows[tables.LIFE_IN_USE.name], rows[tables.PROJECTION.name] = lab.nightly_rows(life.use)
