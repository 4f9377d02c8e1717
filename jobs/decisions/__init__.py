"""Turns forecasts into decisions: which group lasts longer or qualifies, which tests can stop, and life in use."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from fadecast.jobs.decisions import next_tests
from fadecast.jobs.decisions.cell_groups import FLEET, Cohort, Group, cohorts, group_life_columns
from fadecast.jobs.decisions.comparisons import comparison_rows
from fadecast.jobs.decisions.confidence import FEWEST_FOR_CURVE
from fadecast.jobs.decisions.effects import Effect
from fadecast.jobs.decisions.life_in_use import use_tables
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.maturity import Maturity
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.outliers import outlier_columns
from fadecast.jobs.decisions.qualification import Judge
from fadecast.jobs.decisions.read_lives import read_lives
from fadecast.jobs.decisions.stopping_advice import GroupNeeds, advice_columns
from fadecast.schemas.contract import Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.settings.use import LABEL_NAMES
from fadecast.schemas.tables import decisions as tables
from fadecast.schemas.tables.forecasts import CELL_STATUS

RowsByTable = defaultdict[str, list[Row]]

# A cell's test serves the verdict on the first of these groups that is large enough to have one.
SERVED_GROUPS = ("lot", "protocol", FLEET)


def decide(cell_status: pa.Table, cells: pa.Table, life: LifeSettings) -> dict[str, pa.Table]:
    """Return by name one run's `cell_status` with its decision columns filled in, and the tables of decisions."""
    rows: RowsByTable = defaultdict(list)
    run: Row = {}
    if lives := read_lives(cell_status, cells, life):
        run = {name: lives[0].row[name] for name in ("run_id", "run_date")}
        advice: dict[str, Row] = {}
        for cohort in cohorts(lives):
            advice |= _decide_groups(rows, cohort, life)
        outliers = outlier_columns(lives)
        columns = [_own_columns(cell) | advice[cell.cell_id] | outliers[cell.cell_id] for cell in lives]
        for name in columns[0]:
            field = CELL_STATUS.schema.field(name)
            values = pa.array([row[name] for row in columns], field.type)
            cell_status = cell_status.set_column(cell_status.schema.get_field_index(name), field, values)
        _add_conditions(rows, LifeModels(lives), life)
    decided = {table.name: table.from_rows(run | row for row in rows[table.name]) for table in tables.TABLES}
    return decided | {CELL_STATUS.name: cell_status}


def _own_columns(cell: CellLife) -> Row:
    """Return a cell's labels, and its ages as `read_lives` has completed them."""
    labels = {name: cell.declared.get(name) for name in LABEL_NAMES}
    ages = {name: cell.row[name] for name in ("age", "life_p10", "life_p50", "life_p90")}
    return {"life_unit": cell.unit} | labels | ages


def _decide_groups(rows: RowsByTable, cohort: Cohort, life: LifeSettings) -> dict[str, Row]:
    """Add a cohort's rows of the group tables, and return each cell's advice."""
    cells, grouped, maturity = cohort.cells, cohort.groups, Maturity(cohort.cells)
    judge = Judge(cohort.simulation, maturity)
    distinct = {group for groups in grouped.values() for group in groups.values()}
    lives = {group: group_life_columns(group) for group in distinct}
    verdicts = {group: judge.columns(group.cells) for group in distinct}
    for group_by, groups in grouped.items():
        key = {"group_by": group_by} | cohort.columns
        rows[tables.GROUP_COMPARISONS.name] += [key | row for row in comparison_rows(group_by, groups, life.margin)]
        for name, group in groups.items():
            rows[tables.GROUP_LIFE.name].append(key | {"group_name": name} | lives[group])
            if verdict := verdicts[group]:
                rows[tables.QUALIFICATION.name].append(key | {"group_name": name} | verdict)
    needs = _group_needs([group for group_by in SERVED_GROUPS for group in grouped[group_by].values()], judge)
    return {
        cell.cell_id: advice_columns(cell, needs.get(cell.cell_id), maturity, life.stop_probability) for cell in cells
    }


def _group_needs(groups: Sequence[Group], judge: Judge) -> dict[str, GroupNeeds]:
    """Return for each cell the needs of the first of its groups that has enough cells to be judged."""
    needs: dict[str, GroupNeeds] = {}
    for group in groups:
        unserved = [cell.cell_id for cell in group.cells if cell.target and cell.cell_id not in needs]
        qualification = judge.qualify(group.cells) if unserved else None
        if qualification and len(qualification.cells) >= FEWEST_FOR_CURVE:
            needs |= dict.fromkeys(unserved, GroupNeeds(qualification))
    return needs


def _add_conditions(rows: RowsByTable, models: LifeModels, life: LifeSettings) -> None:
    """Add the rows of the tables that tell how life depends on the conditions."""
    for model in models.with_varied_conditions():
        for tested in model.experiment.varied_ranges:
            effect = Effect(model, tested)
            rows[tables.EFFECTS.name].append(effect.summary_row())
            rows[tables.LIFE_BY_CONDITION.name] += effect.curve_rows()
    rows[tables.LIFE_IN_USE.name], rows[tables.PROJECTION.name] = use_tables(models, life.use)
    rows[tables.NEXT_TESTS.name] = next_tests.nightly_rows(models, life)
