"""Plans which cells are built again from their readings."""

from collections.abc import Collection

from fadecast.jobs.ingest.store.data_files import CELL_TABLES
from fadecast.jobs.lake.held import held_cells
from fadecast.jobs.maintain.repair.copies import Copies
from fadecast.jobs.maintain.repair.plan import RepairPlan, listed
from fadecast.schemas.tables.ingest import CELLS, QUALITY_FINDINGS

BUILT_TABLES = (CELLS, *CELL_TABLES)


def restore_cells(plan: RepairPlan, copies: Copies, cell_ids: Collection[str]) -> None:
    """Marks for rebuilding each cell that may have lost a row.

    To rebuild a held-back cell would let in the readings that it is held for, so its rows come from an earlier version.
    """
    held = held_cells(copies.last_whole(QUALITY_FINDINGS)).intersection(cell_ids)
    plan.cells_to_rebuild |= {cell_id for cell_id in cell_ids if plan.may_have_lost(cell_id, BUILT_TABLES)}
    plan.cells_to_rebuild -= held
    for table in BUILT_TABLES:
        at_risk = {cell_id for cell_id in held if plan.may_have_lost(cell_id, [table])}
        intact = copies.present.reader(table).read_cells(at_risk, ["cell_id"])["cell_id"].to_pylist()
        if not (missing := at_risk.difference(intact)):
            continue
        earlier = copies.last_whole(table)
        plan.restored.append(copies.keep(table, earlier.reader(table).read_cells(missing)))
        if earlier is copies.scratch:
            plan.losses.append(f"The held-back cells {listed(missing)} have no `{table.name}` until they are released.")
