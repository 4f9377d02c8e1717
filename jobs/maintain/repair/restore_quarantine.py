"""Restores `quarantine`."""

from collections import Counter
from collections.abc import Sequence

import pyarrow.compute as pc

from fadecast.jobs.ingest.inbox.file_record import read_id_of
from fadecast.jobs.maintain.repair.copies import Copies
from fadecast.jobs.maintain.repair.repair_plan import RepairPlan, format_names
from fadecast.schemas.contract import Row
from fadecast.schemas.tables.ingest import QUARANTINE


def restore_quarantine(plan: RepairPlan, copies: Copies, files: Sequence[Row], declared: Sequence[Row]) -> None:
    """Add to the plan the rejected rows that `files` counts and the table has lost."""
    if QUARANTINE not in plan.damaged:
        return
    intact = copies.present.reader(QUARANTINE)
    stored_counts = Counter(intact.read(["path"])["path"].to_pylist())
    incomplete = [row for row in files if (row["rows_quarantined"] or 0) > stored_counts[row["path"]]]
    inbox = copies.read_inbox({row["path"] for row in incomplete}, declared).store.reader(QUARANTINE)
    earlier = copies.last_undamaged(QUARANTINE).reader(QUARANTINE)
    lost = []
    for file in incomplete:
        read_id = read_id_of(file)
        rows = earlier.read(where=pc.field("read_id") == read_id)
        if rows.num_rows < file["rows_quarantined"]:
            rows = inbox.read(where=pc.field("read_id") == read_id)  # A changed file has another id.
        if rows.num_rows < file["rows_quarantined"]:
            lost.append(f"{file['path']} ({file['rows_quarantined'] - stored_counts[file['path']]:,} rows)")
            continue
        intact_lines = intact.read(["line"], pc.field("path") == file["path"])["line"].combine_chunks()
        rows = rows.filter(~pc.field("line").isin(intact_lines))
        plan.restored.append(copies.write_scratch(QUARANTINE, rows))
    if lost:
        plan.losses.append(
            f"The quarantined rows of {format_names(lost)} are lost, since the file has changed or gone."
        )
