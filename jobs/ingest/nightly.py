"""The `ingest` step: takes what is new in the inbox through all five phases. `validate` then audits the result."""

from collections import Counter
from collections.abc import Sequence

import pyarrow.compute as pc

from fadecast.infra.storage import Location
from fadecast.jobs.context import StepContext
from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.inbox.discover import discover, is_up_to_date
from fadecast.jobs.ingest.inbox.file_record import FileRecord, FileStatus
from fadecast.jobs.ingest.inbox.listing import list_folder
from fadecast.jobs.ingest.parse.values.labels import clean_label
from fadecast.jobs.ingest.store.cell_task import build_cells
from fadecast.jobs.ingest.store.data_files import BulkStore
from fadecast.jobs.ingest.store.file_task import read_files
from fadecast.jobs.ingest.store.write import load_inventory, write
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.lake.held import held_cells
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.ingest import CELLS

MAX_REASONS_SHOWN = 5


def ingest(context: StepContext) -> None:
    """Load the inbox's new and changed files into the lake, and log the outcome."""
    settings, transaction, workers = context.settings, context.transaction, context.workers
    inventory = load_inventory(transaction)
    inbox = list_folder(context.inbox, settings, inventory.all_sources)
    held = held_cells(transaction)  # They are built again, so that they are audited again.
    context.counts["inbox_files"] = len(inbox.files)
    if is_up_to_date(inbox, inventory, settings) and not held:
        empty = f"The inbox {context.inbox} is empty, so there is nothing to load. Put the cyclers' logs there."
        context.log("Nothing in the inbox has changed." if inbox.files else empty)
        return

    discovery = discover(inbox, inventory, settings)
    if discovery.to_read:
        megabytes = sum(task.file.size for task in discovery.to_read) / 1e6
        context.log(f"Reading {len(discovery.to_read):,} new or changed file(s), {megabytes:,.1f} MB.")
    changes, store = read_files(discovery, BulkStore.of(transaction), settings.ingest, workers)
    changes = changes.with_cells_to_rebuild(held)
    cells, store = build_cells(changes, store, settings.life, workers)
    inventory = write(transaction, changes, cells, store, workers)

    records = [inventory.files[path] for path in changes.outcomes]
    _log_unloaded_files(context, records)
    _log_totals(context, records)


def has_work(settings: Settings, folder: Location, lake: Snapshot) -> bool:
    """Return whether `ingest` has anything to do: a file or a setting has changed, or a cell is held back.

    A cell is held back if an audit has withheld its new rows. Every run builds and audits such a cell again.
    """
    inventory = load_inventory(lake)
    inbox = list_folder(folder, settings, inventory.all_sources)
    return not is_up_to_date(inbox, inventory, settings) or bool(held_cells(lake))


def _log_unloaded_files(context: StepContext, records: Sequence[FileRecord]) -> None:
    """Log the first few reasons why files were not loaded, each with one example file."""
    refused = [record for record in records if record.status == FileStatus.REFUSED]
    # A file that was opened and turned out to be no log is worth mentioning, unlike a lock file.
    no_logs = [record for record in records if record.status == FileStatus.IGNORED and record.content_hash]
    by_reason = list(group_by([*refused, *no_logs], lambda record: record.reason).values())
    for first, *others in by_reason[:MAX_REASONS_SHOWN]:
        more = f" (and {len(others):,} more)" if others else ""
        context.log(f"{clean_label(first.path)}{more} is {first.status}. {first.reason}")
    if len(by_reason) > MAX_REASONS_SHOWN:
        context.log("For the other files that are not loaded: fadecast query \"select * from files where reason > ''\"")


def _log_totals(context: StepContext, records: Sequence[FileRecord]) -> None:
    """Log how many files and rows this run processed, and what the lake now holds."""
    cycle_counts = context.transaction.read(CELLS, ["cycle_count"])["cycle_count"]
    totals = f"The lake has {pc.sum(cycle_counts, min_count=0).as_py():,} cycles of {len(cycle_counts):,} cell(s)."
    if not records:
        context.log(totals)
        return
    statuses = Counter(record.status for record in records).most_common()
    files = ", ".join(f"{count:,} {status}" for status, count in statuses)
    loaded = sum(record.counts.rows_loaded for record in records)
    quarantined = sum(record.counts.rows_quarantined for record in records)
    context.log(f"Files: {files}. Rows: {loaded:,} loaded, {quarantined:,} quarantined. {totals}")
