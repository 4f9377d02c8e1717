"""Works out a repair without writing to the lake."""

from fadecast.infra.storage import Location
from fadecast.jobs.ingest.store.data_files import SOURCE_TABLES
from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.maintain.repair.copies import Copies
from fadecast.jobs.maintain.repair.recover_runs import recover_runs
from fadecast.jobs.maintain.repair.repair_plan import RepairPlan
from fadecast.jobs.maintain.repair.restore_cells import BUILT_TABLES, restore_cells
from fadecast.jobs.maintain.repair.restore_declarations import restore_declarations
from fadecast.jobs.maintain.repair.restore_files import READ_AGAIN, restore_files
from fadecast.jobs.maintain.repair.restore_quarantine import restore_quarantine
from fadecast.jobs.maintain.repair.restore_readings import ReadingsRepair
from fadecast.jobs.maintain.repair.restore_results import restore_results
from fadecast.jobs.maintain.repair.restore_sources import restore_sources
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables import ALL_TABLES
from fadecast.schemas.tables.ingest import FILES, QUARANTINE
from fadecast.schemas.tables.runs import RUNS
from fadecast.schemas.tables.sources import DECLARED_CELLS, SOURCES

LOADED_TABLES = (FILES, SOURCES, DECLARED_CELLS, QUARANTINE, *SOURCE_TABLES, *BUILT_TABLES)


def plan_repair(settings: Settings, inbox: Location, scratch: Location) -> RepairPlan:
    """Check every file of the lake, and return a plan that restores the damaged ones.

    The rows that the plan will add are written to the folder `scratch`.
    """
    root = Lake.of(settings).require().root
    recovered = recover_runs(root)
    ledger = Ledger(root, recovered.state if recovered else None)
    ledger.require_free()  # A run that is writing would soon outdate the plan.
    copies = Copies(root, ledger.table_versions, inbox, settings, scratch)
    damaged = {table: files for table in ALL_TABLES if (files := copies.present.damaged_files(table))}
    plan = RepairPlan(ledger, damaged)
    if plan.damaged.keys() & set(LOADED_TABLES):
        _restore_loaded_tables(plan, copies)
    for table in plan.damaged:
        if table not in LOADED_TABLES:
            restore_results(plan, copies, table)
    if recovered:
        plan.damaged[RUNS] = recovered.damaged
        plan.losses += recovered.losses
    return plan


def _restore_loaded_tables(plan: RepairPlan, copies: Copies) -> None:
    """Add the repair of the tables that ingest writes to the plan. Each depends on those before it."""
    declared, unread_paths = restore_declarations(plan, copies)
    stored_sources = restore_sources(plan, copies, declared)
    files = restore_files(plan, copies, stored_sources, declared)
    sources = ReadingsRepair(plan, copies, files, declared).restore(stored_sources)
    restore_quarantine(plan, copies, files, declared)
    restore_cells(plan, copies, {source.cell_id for source in sources} | {row["cell_id"] for row in declared})

    # A file whose rows are gone is loaded again if it comes back to the inbox.
    kept = {(source.path, source.sheet, source.cell_id) for source in sources}
    unread_paths |= {
        source.path for source in stored_sources if (source.path, source.sheet, source.cell_id) not in kept
    }
    if FILES in plan.damaged or unread_paths:
        plan.replaced[FILES] = FILES.from_rows(
            row | READ_AGAIN if row["path"] in unread_paths else row for row in files
        )
    if SOURCES in plan.damaged or sources != stored_sources:
        plan.replaced[SOURCES] = SOURCES.from_rows(map(vars, sources))
