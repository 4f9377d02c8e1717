"""Keeps what was declared of each cell before it changed, so that a backfill can use the declarations of its date."""

from collections.abc import Sequence

from fadecast.jobs.ingest.cycles.soh_basis import NominalBasis
from fadecast.jobs.lake import Transaction
from fadecast.jobs.lake.nights import forecast_runs
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.ingest import CELLS
from fadecast.schemas.tables.sources import BASIS_FIELDS, DECLARED_FIELDS, PAST_DECLARATIONS

KEPT_COLUMNS = ("cell_id", "channel", *DECLARED_FIELDS, *BASIS_FIELDS, "cycle_count")


def record_past_declarations(transaction: Transaction, new_rows: Sequence[Row]) -> None:
    """Save in `past_declarations` the old values of each cell whose declared values differ in `new_rows`.

    `new_rows` must be the whole new table `cells`: a stored cell that it lacks has its past declarations deleted.
    """
    stored = {row["cell_id"]: row for row in transaction.rows(CELLS)}
    new = {row["cell_id"]: row for row in new_rows}
    if forgotten := sorted(stored.keys() - new.keys()):
        transaction.delete(PAST_DECLARATIONS, "cell_id", forgotten)
    changed = [
        row
        for cell_id, row in stored.items()
        if cell_id in new and _declared_columns(row) != _declared_columns(new[cell_id])
    ]
    if not changed:
        return
    # A backfill reads today's inbox, so what it changes is no older than the latest night.
    day = max(run["run_date"] for run in (transaction.run, *forecast_runs(transaction)))
    when = {"replaced_on": day, "run_id": transaction.run["run_id"]}
    past = [{name: row[name] for name in KEPT_COLUMNS} | when for row in changed]
    transaction.replace(PAST_DECLARATIONS, PAST_DECLARATIONS.from_rows(transaction.rows(PAST_DECLARATIONS) + past))


def _declared_columns(cell: Row) -> dict[str, object]:
    """Return the values in a row of `cells` that the lab has declared.

    A nominal capacity that was taken from the cell's early cycles is not one of them, and is given as None.
    """
    values = {name: cell[name] for name in ("channel", *DECLARED_FIELDS)}
    return values if cell["nominal_basis"] == NominalBasis.DECLARED else values | {"nominal_capacity_ah": None}
