"""Restores `declared_cells`."""

import json
from collections import defaultdict

from fadecast.jobs.ingest.cycles.soh_basis import NominalBasis
from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.inbox.file_record import read_id_of
from fadecast.jobs.maintain.repair.copies import Copies
from fadecast.jobs.maintain.repair.repair_plan import RepairPlan, format_names
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.ingest import CELLS, FILES
from fadecast.schemas.tables.sources import DECLARED_CELLS, DECLARED_FIELDS, SOURCES

# A row with this in place of `read_id` or `life_id` matches no sheet or setting, so the next load looks at it again.
UNKNOWN_ID = 0
DEFAULT_SHEET = "cells.csv"


def restore_declarations(plan: RepairPlan, copies: Copies) -> tuple[list[Row], set[str]]:
    """Plan the repair of `declared_cells`. Return its rows, and the paths of cell sheets to read again.

    The cell sheets in the inbox are applied to the table's last undamaged version. If one has changed since the lake
    read it, none is applied: the change must pass the audit of the next load, which reads them all again. The rows are
    then completed from `cells`.
    """
    if DECLARED_CELLS not in plan.damaged:
        return copies.present.rows(DECLARED_CELLS), set()
    earlier = copies.last_undamaged(DECLARED_CELLS).rows(DECLARED_CELLS)
    sheets = {row["path"]: row for row in copies.last_undamaged(FILES).rows(FILES) if row["format"] == "cells"}
    inbox = copies.read_inbox((), earlier)
    in_inbox = {path: row for path, row in inbox.files.items() if row["format"] == "cells"}
    changed = {
        path for path, row in in_inbox.items() if row["content_hash"] != sheets.get(path, {}).get("content_hash")
    }
    rows = earlier if changed else [row.as_row() for row in inbox.inventory.declarations]
    if CELLS not in plan.damaged:
        rows = _fill_from_cells(rows, copies, min(sheets, default=DEFAULT_SHEET))
    known_reads = {row["read_id"] for row in earlier}
    gone = [path for path, row in sheets.items() if path not in in_inbox and read_id_of(row) not in known_reads]
    if gone:
        what = "The labels" if CELLS in plan.damaged else "The dates on which cells changed channel"
        plan.losses.append(f"{what} in {format_names(gone)} cannot be read again, since the inbox has no such sheet.")
    plan.replaced[DECLARED_CELLS] = DECLARED_CELLS.from_rows(rows)
    to_read_again = set(in_inbox) if changed else set()
    return plan.replaced[DECLARED_CELLS].to_pylist(), to_read_again


def _fill_from_cells(rows: list[Row], copies: Copies, sheet: str) -> list[Row]:
    """Return rows of `declared_cells` for the lake's cells, completed with the values in `cells`.

    A cell that has no row in `rows` gets one that is attributed to the cell sheet at the path `sheet`.
    """
    declared_in_tables: dict[str, Row] = defaultdict(dict)
    for source in copies.last_undamaged(SOURCES).rows(SOURCES):
        declared_in_tables[source["cell_id"]] |= json.loads(source["declared"] or "{}")
    rows_of = group_by(rows, lambda row: row["cell_id"])
    completed = []
    for cell in copies.present.rows(CELLS):
        cell_id = cell["cell_id"]
        values = _declared_values(cell, declared_in_tables[cell_id], rows_of.get(cell_id, []))
        if cell_id in rows_of:
            completed += [row | values for row in rows_of[cell_id]]
        elif values or cell["channel"] or cell_id not in declared_in_tables:
            ids = {"cell_id": cell_id, "path": sheet, "read_id": UNKNOWN_ID, "life_id": UNKNOWN_ID}
            completed.append(ids | values | {"channel": cell["channel"]})
    return sorted(completed, key=lambda row: row["path"])


def _declared_values(cell: Row, in_tables: Row, known_rows: list[Row]) -> Row:
    """Return the values of a row of `cells` that can only have come from a cell sheet.

    `in_tables` is what the cell's per-cycle tables declare, and `known_rows` are its surviving rows of
    `declared_cells`.
    """
    values = {name: cell[name] for name in DECLARED_FIELDS if cell[name] is not None}
    if cell["nominal_basis"] != NominalBasis.DECLARED:
        values.pop("nominal_capacity_ah", None)
    if cell["state"] == "active" and not any(row.get("state") for row in known_rows):
        del values["state"]  # It is the default.
    if len(known_rows) > 1:
        values.pop("cycler", None)  # It may differ from one channel period to the next.
    return {name: value for name, value in values.items() if in_tables.get(name) != value}
