"""The step itself: look over the inbox, stage what is new, pass the gate, commit."""

from collections import Counter

from jobs.context import RecordedError, StepContext
from jobs.ingest.batch import Batch
from jobs.ingest.commit import GATE_CODE, commit, commit_failure
from jobs.ingest.inbox import Inbox, Survey
from jobs.ingest.readers.columns import clean_label
from jobs.ingest.spark_workers import SparkWorkers
from jobs.validate.gate import gate
from schemas.logs import Finding
from schemas.tables.ingest import CYCLES, FILES, MEASUREMENTS

GATE_FIX = (
    "Correct the files, leave them out with the setting `ingest.exclude`, or accept them with `gate.enforce = false`."
)
MOST_FILES_NAMED = 5


def ingest(step: StepContext) -> None:
    batch = Batch(step.writer, step.settings, SparkWorkers(step))
    inbox = Inbox(step.inbox, step.settings, batch.files)
    if inbox.is_as_recorded(batch.declared):
        empty = f"The inbox {step.inbox} is empty, so there is nothing to load. Put the cyclers' logs there."
        step.say("Nothing in the inbox has changed." if inbox.entries else empty)
        return
    survey = inbox.survey(batch.declared)
    _say_what_is_new(step, survey)
    batch.read(step.inbox, survey)
    batch.finish()
    failures = _gate_failures(step, batch)
    enforce = step.settings.gate.enforce
    findings = [Finding(GATE_CODE, "error" if enforce else "warning", failure, GATE_FIX) for failure in failures]
    if failures and enforce:
        commit_failure(batch, step.writer, findings)
        raise RecordedError(
            f"The new data failed the quality gate, and none of it is loaded. {' '.join(failures)} {GATE_FIX}"
        )
    commit(batch, step.writer, findings)
    _say_outcome(step, batch)


def _gate_failures(step: StepContext, batch: Batch) -> list[str]:
    if not any(outcome.sources for outcome in batch.outcomes.values()):
        return []
    step.say("Checking the batch with Great Expectations.")
    files = FILES.from_rows(batch.files[path] for path in batch.outcomes)
    cycles, measurements = (batch.store.reader(table, batch.added[table]) for table in (CYCLES, MEASUREMENTS))
    return gate(step, files, cycles, measurements)


def _say_what_is_new(step: StepContext, survey: Survey) -> None:
    if survey.jobs:
        megabytes = sum(job.entry.size for job in survey.jobs) / 1e6
        step.say(f"Reading {len(survey.jobs):,} new or changed file(s), {megabytes:,.1f} MB.")


def _say_outcome(step: StepContext, batch: Batch) -> None:
    rows = [batch.files[path] for path in batch.outcomes]
    # A file that was opened and turned out to be no log deserves a word, unlike a lock file.
    unread = [row for row in rows if row["status"] == "refused" or (row["status"] == "ignored" and row["content_hash"])]
    by_reason = {row["reason"]: row for row in reversed(unread)}
    counts = Counter(row["reason"] for row in unread)
    for row in sorted(by_reason.values(), key=lambda row: row["status"] != "refused")[:MOST_FILES_NAMED]:
        others = f" (and {counts[row['reason']] - 1:,} more)" if counts[row["reason"]] > 1 else ""
        step.say(f"{clean_label(row['path'])}{others} is {row['status']}. {row['reason']}")
    if len(by_reason) > MOST_FILES_NAMED:
        step.say("For the other files that are not loaded: fadecast query \"select * from files where reason > ''\"")
    statuses = ", ".join(
        f"{count:,} {status}" for status, count in Counter(row["status"] for row in rows).most_common()
    )
    loaded, quarantined = (sum(row[name] for row in rows) for name in ("rows_loaded", "rows_quarantined"))
    cycles = sum(cell["cycle_count"] for cell in batch.cells.values())
    news = f"Files: {statuses}. Rows: {loaded:,} loaded, {quarantined:,} quarantined. " if rows else ""
    step.say(f"{news}The lake has {cycles:,} cycles of {len(batch.cells):,} cell(s).")
