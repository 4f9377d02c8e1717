"""The `ingest` step: looks over the inbox, reads what is new, and hands it to `validate`."""

from collections import Counter

from fadecast.infra.storage import Location
from fadecast.jobs.context import StepContext
from fadecast.jobs.ingest.batch import Batch
from fadecast.jobs.ingest.commit import commit
from fadecast.jobs.ingest.inbox import Inbox, Survey
from fadecast.jobs.ingest.readers.columns import clean_label
from fadecast.jobs.lake import Snapshot
from fadecast.jobs.lake.held import held_cells
from fadecast.schemas.settings import Settings
from fadecast.schemas.tables.ingest import FILES
from fadecast.schemas.tables.sources import DECLARED_CELLS

MOST_FILES_NAMED = 5


def ingest(context: StepContext) -> None:
    batch = Batch(context.writer, context.settings, context.workers)
    inbox = Inbox(context.inbox, context.settings, batch.files)
    context.counts["inbox_files"] = len(inbox.entries)
    batch.touched |= held_cells(context.writer)  # They are built again, so that they are judged again.
    if inbox.is_as_recorded(batch.declared) and not batch.touched:
        empty = f"The inbox {context.inbox} is empty, so there is nothing to load. Put the cyclers' logs there."
        context.say("Nothing in the inbox has changed." if inbox.entries else empty)
        return
    survey = inbox.survey(batch.declared)
    _say_what_is_new(context, survey)
    batch.read(context.inbox, survey)
    batch.finish()
    commit(batch, context.writer)
    _say_outcome(context, batch)


def has_work(settings: Settings, folder: Location, lake: Snapshot) -> bool:
    """Return whether `ingest` has anything to do: a file or a setting has changed, or a cell is being held back."""
    inbox = Inbox(folder, settings, {row["path"]: row for row in lake.rows(FILES)})
    return not inbox.is_as_recorded(lake.rows(DECLARED_CELLS)) or bool(held_cells(lake))


def _say_what_is_new(context: StepContext, survey: Survey) -> None:
    if survey.jobs:
        megabytes = sum(job.entry.size for job in survey.jobs) / 1e6
        context.say(f"Reading {len(survey.jobs):,} new or changed file(s), {megabytes:,.1f} MB.")


def _say_outcome(context: StepContext, batch: Batch) -> None:
    rows = [batch.files[path] for path in batch.outcomes]
    # A file that was opened and turned out to be no log deserves a word, unlike a lock file.
    unread = [row for row in rows if row["status"] == "refused" or (row["status"] == "ignored" and row["content_hash"])]
    by_reason = {row["reason"]: row for row in reversed(unread)}
    counts = Counter(row["reason"] for row in unread)
    for row in sorted(by_reason.values(), key=lambda row: row["status"] != "refused")[:MOST_FILES_NAMED]:
        others = f" (and {counts[row['reason']] - 1:,} more)" if counts[row["reason"]] > 1 else ""
        context.say(f"{clean_label(row['path'])}{others} is {row['status']}. {row['reason']}")
    if len(by_reason) > MOST_FILES_NAMED:
        context.say("For the other files that are not loaded: fadecast query \"select * from files where reason > ''\"")
    statuses = ", ".join(
        f"{count:,} {status}" for status, count in Counter(row["status"] for row in rows).most_common()
    )
    loaded, quarantined = (sum(row[name] for row in rows) for name in ("rows_loaded", "rows_quarantined"))
    cycles = sum(cell["cycle_count"] for cell in batch.cells.values())
    news = f"Files: {statuses}. Rows: {loaded:,} loaded, {quarantined:,} quarantined. " if rows else ""
    context.say(f"{news}The lake has {cycles:,} cycles of {len(batch.cells):,} cell(s).")
