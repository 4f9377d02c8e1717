"""Makes a lake with damaged files usable again without a backup, and says what that has cost."""

import json
from collections.abc import Callable, Collection, Iterable

from fadecast.infra.storage import Location
from fadecast.jobs.ingest.batch import Batch
from fadecast.jobs.ingest.commit import commit
from fadecast.jobs.ingest.store import CELL_TABLES, SOURCE_TABLES
from fadecast.jobs.ingest.streams import hash_of
from fadecast.jobs.lake import DataFile, Lake, Snapshot, Writer
from fadecast.jobs.lake.damage import damaged_files
from fadecast.jobs.lake.delta import DeltaLog
from fadecast.jobs.lake.held import held_cells
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.workers import Workers
from fadecast.schemas.contract import Table
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.logs import EARLIER_VERSION
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables import ALL_TABLES, models, sources
from fadecast.schemas.tables.ingest import CELLS, FILES, MEASUREMENTS, QUARANTINE
from fadecast.schemas.tables.runs import RUNS

Say = Callable[[str], None]

REBUILT = (CELLS, *CELL_TABLES)
LOADED = (FILES, MEASUREMENTS, QUARANTINE, *sources.TABLES, *REBUILT)
# These say what other tables and folders hold, so each goes back to an earlier version together with those tables.
GOES_BACK_WITH = dict.fromkeys((FILES, sources.SOURCES, sources.DECLARED_CELLS), LOADED) | {
    models.MODELS: models.TABLES
}


def repair_runs(lake: Lake, say: Say) -> None:
    """Takes `runs` back to its last whole version if need be. Until then, no writer can claim the lake."""
    root = lake.root
    log = DeltaLog.newest(RUNS, root / RUNS.name)
    if log is None or not damaged_files(Snapshot(root, {RUNS.name: log.version}), [RUNS]):
        return
    earlier = (Snapshot(root, {RUNS.name: version}) for version in range(log.version - 1, 0, -1))
    log.restore(_first_whole(earlier, [RUNS]).versions[RUNS.name])
    if head := Ledger(root).head:  # It was most likely at work then, and its claim must not come back with it.
        lake.claim(head["run_id"], head["run_date"], step=head["step"]).save(release=True)
    say("`runs` has gone back to its last whole version. Run the last step again.")


def repair(lake: Writer, settings: Settings, inbox: Location, say: Say) -> None:
    """Drops the damaged files. Cells are rebuilt at once, and the next load reads their logs again where needed."""
    damaged = damaged_files(lake, ALL_TABLES)
    for group in {GOES_BACK_WITH[table] for table in damaged if table in GOES_BACK_WITH}:
        _go_back(lake, group, say)
        damaged = {table: files for table, files in damaged.items() if table not in group}
    for table, files in damaged.items():
        lake.commit(table, remove=files)
        if table not in (*REBUILT, *SOURCE_TABLES):
            say(f"`{table.name}` has lost {sum(file.rows for file in files):,} rows.")
    if damaged.keys() & {*REBUILT, *SOURCE_TABLES}:
        _rebuild_cells(lake, Batch(lake, settings, Workers()), damaged, inbox, say)


def _go_back(lake: Writer, tables: Collection[Table], say: Say) -> None:
    runs = sorted(lake.rows(RUNS), key=lambda run: run["started_at"], reverse=True)
    begun = (Snapshot(lake.root, json.loads(run["versions_read"])) for run in runs)
    then = _first_whole((snapshot for snapshot in begun if any(map(snapshot.data_files, tables))), tables)
    for table in tables:
        wanted, present = set(then.data_files(table)), set(lake.data_files(table))
        lake.commit(table, add=wanted - present, remove=present - wanted)
    say(f"{', '.join(f'`{table.name}`' for table in tables)} have gone back to their last whole version.")


def _first_whole(snapshots: Iterable[Snapshot], tables: Collection[Table]) -> Snapshot:
    for snapshot in snapshots:
        if not damaged_files(snapshot, tables):
            return snapshot
    raise FadecastError("No earlier version is whole either. Restore a backup, or load the logs into a new home.")


def _rebuild_cells(lake: Writer, batch: Batch, damaged: dict[Table, list[DataFile]], inbox: Location, say: Say) -> None:
    def may_have_lost(cell_id: str, tables: Collection[Table]) -> bool:
        return any(file.may_hold("cell_id", [cell_id]) for table in tables for file in damaged.get(table, ()))

    cell_ids = {source.cell_id for source in batch.all_sources} | {row["cell_id"] for row in batch.declared}
    # A cell that is held back is rebuilt by the next load, whose audit judges it.
    batch.touched |= {cell_id for cell_id in cell_ids if may_have_lost(cell_id, REBUILT)} - held_cells(lake)
    paths = {source.path for source in batch.all_sources if may_have_lost(source.cell_id, SOURCE_TABLES)}
    readable = {path for path in paths if _is_all_in_inbox(batch, path, inbox)}
    if gone := sorted(paths - readable):
        say(f"Rows of {len(gone):,} log(s) may be lost, since the inbox no longer has them, such as {gone[0]}.")
    batch.drop(readable)
    batch.finish()
    commit(batch, lake)


def _is_all_in_inbox(batch: Batch, path: str, inbox: Location) -> bool:
    """Whether the file still begins with all that the lake ever took from it."""
    row, file = batch.files[path], inbox / path
    if any(source.sheet == EARLIER_VERSION for source in batch.sources[path]) or not file.exists():
        return False
    return bool(hash_of(file.read_bytes()[: row["size_bytes"]]) == row["content_hash"])
