"""Remembers the rows that someone has accepted although they break an expectation, so that they are not judged again.

A cell's older rows are part of every batch that adds to the cell. Without this, an accepted row would hold its cell
back on the next night. A row that is new or has another value is judged as ever, and so is every row once the
expectation changes.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from fadecast.jobs.context import StepContext
from fadecast.jobs.lake import Transaction
from fadecast.jobs.lake.held import held_cells
from fadecast.jobs.validate.confirmations import confirm, confirmed_reasons
from fadecast.jobs.validate.frames import Batch, is_empty, without_rows_in
from fadecast.jobs.validate.new_data import NewData
from fadecast.jobs.validate.results import ExpectationResult
from fadecast.schemas.measurement_columns import TIME
from fadecast.schemas.tables.ingest import MEASUREMENTS

# `measurements` has no key, and a sample gets a new `source_id` whenever its file is read again.
SAMPLE_KEY = ("cell_id", "source_file", TIME)


def remember_acceptances(lake: Transaction, results: Sequence[ExpectationResult], batch_cells: Collection[str]) -> None:
    """Add a row to `confirmations` for each accepted expectation and each cell that breaks it.

    Only expectations that Great Expectations evaluates, on a table with a `cell_id`, are recorded. Where the cells that
    break one are not known, as for a mean, every cell of the batch gets a row.
    """
    for result in results:
        if result.outcome == "accepted" and result.rule:
            confirm(lake, dict.fromkeys(result.cells or batch_cells, _acceptance_reason(result.rule)))


def without_accepted_rows(context: StepContext, new: NewData, batch: Batch) -> list[Batch]:
    """Return the batch split up, so that no expectation judges again the stored rows that were accepted against it.

    Expectations that were never overruled for these cells stay in one batch, with all rows. Each of the others gets a
    batch of its own, without the unchanged stored rows of the cells for which it was overruled.
    """
    judged_cells = new.cell_ids
    if batch.table is MEASUREMENTS:  # The samples of a held cell are stored too, though nobody has accepted them.
        judged_cells = judged_cells - held_cells(new.stored)
    cells_by_reason = defaultdict(set)
    for cell_id, reason in confirmed_reasons(new.stored):
        if cell_id in judged_cells:
            cells_by_reason[reason].add(cell_id)
    never_accepted = []
    batches = []
    for expectation in batch.expectations:
        cell_ids = cells_by_reason.get(_acceptance_reason(expectation.rule))
        if not cell_ids:
            never_accepted.append(expectation)
            continue
        columns = list(dict.fromkeys([*(batch.table.key or SAMPLE_KEY), *expectation.columns]))
        frame = without_rows_in(context, batch.frame, new.stored.reader(batch.table), cell_ids, columns)
        if not is_empty(frame):
            batches.append(Batch(batch.table, frame, [expectation]))
    if never_accepted:
        batches.insert(0, replace(batch, expectations=never_accepted))
    return batches


def _acceptance_reason(rule: str) -> str:
    """Return the text under which `confirmations` stores, and later finds, the acceptance of this rule."""
    return f"Its rows were accepted although they break this expectation of {rule}"
