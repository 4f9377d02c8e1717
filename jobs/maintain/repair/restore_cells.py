"""Plans which cells are built again from their readings."""

from collections.abc import Collection

from fadecast.jobs.ingest.store.data_files import CELL_TABLES
from fadecast.jobs.lake.held import held_cells
from fadecast.jobs.maintain.repair.copies import Copies
from fadecast.jobs.maintain.repair.repair_plan import RepairPlan, format_names
from fadecast.schemas.tables.ingest import CELLS, QUALITY_FINDINGS

BUILT_TABLES = (CELLS, *CELL_TABLES)


def restore_cells(plan: RepairPlan, copies: Copies, cell_ids: Collection[str]) -> None:
    """Mark for rebuilding each of these cells that may have lost a row of `cells`, `cycles` or the curve tables.

    The exception is a cell whose new readings an audit is holding back, since rebuilding it would let those in. Its
    lost rows are copied from the table's last undamaged version instead.
    """
    held = held_cells(copies.last_undamaged(QUALITY_FINDINGS)).intersection(cell_ids)
    plan.cells_to_rebuild |= {cell_id for cell_id in cell_ids if plan.may_have_lost(cell_id, BUILT_TABLES)}
    plan.cells_to_rebuild -= held
    for table in BUILT_TABLES:
        at_risk = {cell_id for cell_id in held if plan.may_have_lost(cell_id, [table])}
        intact = copies.present.reader(table).read_cells(at_risk, ["cell_id"])["cell_id"].to_pylist()
        if not (missing := at_risk.difference(intact)):
            continue
        earlier = copies.last_undamaged(table)
        plan.restored.append(copies.write_scratch(table, earlier.reader(table).read_cells(missing)))
        if earlier is copies.scratch:
            plan.losses.append(
                f"The held-back cells {format_names(missing)} have no `{table.name}` until they are released."
            )
