"""Turns forecasts into decisions: which group lasts longer or qualifies, which tests can stop, and life in use.

`decide` is the entry point. It reads each cell's life (`read_lives.py`), and then has two halves:

- Groups. `simulation.py` draws lives from the forecasts, and `life_distribution.py` estimates a group's B10 life from
  them. `qualifier.py`, `comparisons.py` and `stopping_advice.py` give the verdicts.
- Conditions. `life_model.py` regresses log life on the test conditions of an `experiment.py`. `effects.py`,
  `life_in_use.py`, `projection.py` and `next_tests.py` ask questions of that model.

These words recur:

- A *lab* is all the cells of one run. A *cohort* is those of them with one unit of life and one kind of test.
- A *factor* is a column of `cells.csv` that may explain life: a *condition* if it holds numbers, and otherwise a
  *label*. *Replicates* are cells that agree in every factor.
- A *draw* is one Monte Carlo sample, and a *band* is the range from P10 to P90.
- A cell is *short* if it ends before its target life.
- A *use* is the service that a cell will meet. It is a list of *parts*, such as driving and parking, each a `Use`.

docs/decisions.md and docs/conditions.md describe the methods.
"""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from fadecast.jobs.decisions.cell_groups import FLEET, CellGroup, Cohort, group_life_columns, sort_into_cohorts
from fadecast.jobs.decisions.comparisons import comparison_rows
from fadecast.jobs.decisions.confidence import MIN_LIVES_FOR_CURVE
from fadecast.jobs.decisions.effects import Effect
from fadecast.jobs.decisions.life_in_use import use_tables
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.maturity import Maturity
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.next_tests import next_tests_rows
from fadecast.jobs.decisions.outliers import outlier_columns
from fadecast.jobs.decisions.qualifier import Qualifier
from fadecast.jobs.decisions.read_lives import read_lives
from fadecast.jobs.decisions.stopping_advice import GroupNeeds, advice_columns
from fadecast.schemas.contract import Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.settings.use import LABEL_NAMES
from fadecast.schemas.tables import decisions as tables
from fadecast.schemas.tables.forecasts import CELL_STATUS

RowsByTable = defaultdict[str, list[Row]]

# A cell's advice protects the verdict on one group: the first of these that is large enough to judge.
ADVICE_GROUPINGS = ("lot", "protocol", FLEET)


def decide(cell_status: pa.Table, cells: pa.Table, life: LifeSettings) -> dict[str, pa.Table]:
    """Work out all decisions from one run's `cell_status` and the table `cells`.

    Returns:
        By name, every table of decisions, and `cell_status` with its decision columns filled in.
    """
    rows: RowsByTable = defaultdict(list)
    run_columns: Row = {}
    if lives := read_lives(cell_status, cells, life):
        run_columns = {name: lives[0].status_row[name] for name in ("run_id", "run_date")}
        advice: dict[str, Row] = {}
        for cohort in sort_into_cohorts(lives):
            maturity = Maturity(cohort.cells)
            qualifier = Qualifier(cohort.simulation, maturity)
            _add_group_rows(rows, cohort, qualifier, life.margin)
            advice |= _advice_by_cell(cohort, qualifier, maturity, life.stop_probability)
        outliers = outlier_columns(lives)
        cell_rows = [_label_and_age_columns(cell) | advice[cell.cell_id] | outliers[cell.cell_id] for cell in lives]
        cell_status = _replace_columns(cell_status, cell_rows)
        _add_condition_rows(rows, LifeModels(lives), life)
    decided = {table.name: table.from_rows(run_columns | row for row in rows[table.name]) for table in tables.TABLES}
    return decided | {CELL_STATUS.name: cell_status}


def _label_and_age_columns(cell: CellLife) -> Row:
    """Return a cell's unit, labels and ages as columns of `cell_status`."""
    labels = {name: cell.declared.get(name) for name in LABEL_NAMES}
    ages = {name: cell.status_row[name] for name in ("age", "life_p10", "life_p50", "life_p90")}
    return {"life_unit": cell.unit} | labels | ages


def _replace_columns(cell_status: pa.Table, rows: Sequence[Row]) -> pa.Table:
    """Return `cell_status` with the columns that `rows` hold replaced. `rows` match its rows, in order."""
    for name in rows[0]:
        field = CELL_STATUS.schema.field(name)
        values = pa.array([row[name] for row in rows], field.type)
        cell_status = cell_status.set_column(cell_status.schema.get_field_index(name), field, values)
    return cell_status


def _add_group_rows(rows: RowsByTable, cohort: Cohort, qualifier: Qualifier, margin: float) -> None:
    """Add a cohort's rows of `group_life`, `group_comparisons` and `qualification` to `rows`."""
    distinct_groups = {group for groups in cohort.groups.values() for group in groups.values()}
    lives = {group: group_life_columns(group) for group in distinct_groups}
    verdicts = {group: qualifier.columns(group.cells) for group in distinct_groups}
    for group_by, groups in cohort.groups.items():
        key = {"group_by": group_by} | cohort.columns
        rows[tables.GROUP_COMPARISONS.name] += [key | row for row in comparison_rows(group_by, groups, margin)]
        for name, group in groups.items():
            rows[tables.GROUP_LIFE.name].append(key | {"group_name": name} | lives[group])
            if verdict := verdicts[group]:
                rows[tables.QUALIFICATION.name].append(key | {"group_name": name} | verdict)


def _advice_by_cell(
    cohort: Cohort, qualifier: Qualifier, maturity: Maturity, stop_probability: float
) -> dict[str, Row]:
    """Return by cell id the columns of `cell_status` that advise stopping or continuing each test of a cohort."""
    groups = [group for group_by in ADVICE_GROUPINGS for group in cohort.groups[group_by].values()]
    needs = _group_needs_by_cell(groups, qualifier)
    return {
        cell.cell_id: advice_columns(cell, needs.get(cell.cell_id), maturity, stop_probability) for cell in cohort.cells
    }


def _group_needs_by_cell(groups: Sequence[CellGroup], qualifier: Qualifier) -> dict[str, GroupNeeds]:
    """Return by cell id the `GroupNeeds` that says whether the cell's group needs it to keep running.

    A cell's group is the first of `groups` that holds it and has enough cells for a Weibull fit. A cell with no target,
    or with no such group, is left out.
    """
    needs: dict[str, GroupNeeds] = {}
    for group in groups:
        unassigned = [cell.cell_id for cell in group.cells if cell.target and cell.cell_id not in needs]
        qualification = qualifier.qualify(group.cells) if unassigned else None
        if qualification and len(qualification.cells) >= MIN_LIVES_FOR_CURVE:
            needs |= dict.fromkeys(unassigned, GroupNeeds(qualification))
    return needs


def _add_condition_rows(rows: RowsByTable, models: LifeModels, life: LifeSettings) -> None:
    """Add the rows of `effects`, `life_by_condition`, `life_in_use`, `projection` and `next_tests` to `rows`."""
    for model in models.with_varied_conditions():
        for tested in model.experiment.varied_ranges:
            effect = Effect(model, tested)
            rows[tables.EFFECTS.name].append(dict(effect.summary_row()))
            rows[tables.LIFE_BY_CONDITION.name] += map(dict, effect.curve_rows())
    rows[tables.LIFE_IN_USE.name], rows[tables.PROJECTION.name] = use_tables(models, life.use)
    rows[tables.NEXT_TESTS.name] = next_tests_rows(models, life)
