"""Carries out a planned repair."""

import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.inbox.inventory import Changes
from fadecast.jobs.ingest.store.write import load_inventory, rebuild_and_write
from fadecast.jobs.lake import Transaction
from fadecast.jobs.maintain.repair.repair_plan import RepairPlan
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.runs import RUNS


def apply_repair(plan: RepairPlan, lake: Transaction, settings: Settings) -> None:
    """Make the plan's changes in the transaction. Readers see none of them until it commits, and then all."""
    for table, files in plan.damaged.items():
        if table is not RUNS:  # Claiming the lake has replaced its file.
            lake.change_files(table, remove=files)
    for table, sources in plan.superseded.items():
        source_ids = pa.array([source.source_id for source in sources], pa.int64())
        lake.delete(table, "cell_id", [source.cell_id for source in sources], pc.field("source_id").isin(source_ids))
    for table, rows in plan.replaced.items():
        lake.replace(table, rows)
    for restored in plan.restored:
        for rows in restored.parts():
            lake.append(restored.table, rows)
    if plan.cells_to_rebuild:
        inventory = load_inventory(lake)
        rebuild_and_write(lake, Changes(inventory, inventory, frozenset(plan.cells_to_rebuild)), settings.life)
