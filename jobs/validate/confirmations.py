"""Confirmations, by which a person releases a held-back cell.

Each is a cell with the text of the reason why it was held, so it covers only that one change or reading.
"""

from collections.abc import Collection
from datetime import UTC, datetime

import pyarrow.compute as pc

from fadecast.jobs.lake import Snapshot, Transaction
from fadecast.jobs.validate.results import some_of
from fadecast.schemas.errors import UsageError
from fadecast.schemas.tables.ingest import QUALITY_FINDINGS
from fadecast.schemas.tables.validation import CONFIRMATIONS

CONFIRM_ACTION = (
    "Correct it or, if it is right, confirm it with `fadecast confirm CELL` or the DAG's `confirm` parameter."
)


def awaiting_confirmation(lake: Snapshot) -> dict[str, str]:
    """Return each held-back cell that a confirmation would release, with the reason why it is held."""
    is_confirmable = pc.field("action") == CONFIRM_ACTION
    return {row["cell_id"]: row["detail"] for row in lake.read(QUALITY_FINDINGS, where=is_confirmable).to_pylist()}


def confirmed_reasons(lake: Snapshot) -> set[tuple[str, str]]:
    """Return the rows of `confirmations` as (cell id, reason). A confirmed reason no longer holds its cell back."""
    return {(row["cell_id"], row["reason"]) for row in lake.rows(CONFIRMATIONS)}


def confirm(transaction: Transaction, reasons: dict[str, str]) -> None:
    """Add each cell and its reason to `confirmations`, unless that pair is there already."""
    stamp = {"run_id": transaction.run["run_id"], "confirmed_at": datetime.now(UTC)}
    new = sorted(reasons.items() - confirmed_reasons(transaction))
    rows = ({"cell_id": cell_id, "reason": reason, **stamp} for cell_id, reason in new)
    transaction.append(CONFIRMATIONS, CONFIRMATIONS.from_rows(rows))


def reasons_to_confirm(lake: Snapshot, cell_ids: Collection[str]) -> dict[str, str]:
    """Return why each of these cells is held back. Raise `UsageError` for one that awaits no confirmation.

    A cell that has been confirmed before is only left out, so that a retry does no harm.
    """
    waiting = awaiting_confirmation(lake)
    if unknown := set(cell_ids) - waiting.keys() - {cell_id for cell_id, _ in confirmed_reasons(lake)}:
        hint = f"These await one: {some_of(waiting)}." if waiting else "No cell does."
        raise UsageError(f"{some_of(unknown)} awaits no confirmation. {hint} See `quality_findings`.")
    return {cell_id: waiting[cell_id] for cell_id in cell_ids if cell_id in waiting}
