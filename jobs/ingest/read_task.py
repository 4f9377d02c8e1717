"""The task that reads files and stages their rows."""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import pyarrow as pa

from infra.storage import Location
from jobs.ingest.file import FileContent, FileReader
from jobs.ingest.inbox import Job, as_refusal, read_content
from jobs.ingest.ledger import Outcome, Row, new_row, read_id_of, turned_away
from jobs.ingest.store import DataFiles, Output, Store
from schemas.logs import OtherDataError, RefusalError, Rejected
from schemas.settings.ingest import IngestSettings
from schemas.tables.ingest import MEASUREMENTS, QUARANTINE
from schemas.tables.sources import REPORTED_CYCLES, STEPS

# A file with such a name was meant as data, so it is refused, not ignored, if it holds none.
DATA_SUFFIX = re.compile(r"\.(csv|tsv|xlsx?|parquet|ndax?|mpt|\d{3})(\.gz)?$", re.IGNORECASE)
LONGEST_RAW_TEXT = 2_000
FAULT_OF_OURS = "fadecast failed on it"


@dataclass(frozen=True)
class ReadTask:
    inbox: Location
    settings: IngestSettings
    nominals: Mapping[str, float]
    store: Store

    def __call__(self, jobs: Sequence[Job]) -> tuple[list[Outcome], DataFiles]:
        with Output(self.store) as output, ThreadPoolExecutor(1) as fetcher:
            fetches = (fetcher.submit(read_content, self.inbox, job.entry) for job in jobs)
            # Taken in pairs, so that the next file comes from the disk or the network while this one is parsed.
            ahead = pairwise(chain(fetches, [Future[bytes]()]))
            outcomes = [self._read(job, fetch, output) for job, (fetch, _) in zip(jobs, ahead, strict=True)]
        return outcomes, dict(output.files)

    def _read(self, job: Job, fetch: Future[bytes], output: Output) -> Outcome:
        stamps = {False: job.stamp._replace(nominals=""), True: job.stamp}
        try:
            content = fetch.result()
        except (RefusalError, OSError) as error:
            row = new_row(job.entry, None if isinstance(error, OSError) else stamps[False])
            return turned_away(row, as_refusal(error), may_be_ignored=False)
        row = new_row(job.entry, None, content)
        rows = {used: row | {"context_hash": str(stamp)} for used, stamp in stamps.items()}
        if same := next((row for row in rows.values() if read_id_of(row) == job.stored_read_id), None):
            return Outcome(same)
        reader = FileReader(job.context, self.settings, self.nominals)
        try:
            read = reader.read(content)
        except RefusalError as refusal:
            meant_as_data = bool(DATA_SUFFIX.search(job.context.path)) and not isinstance(refusal, OtherDataError)
            return turned_away(rows[reader.used_nominals], refusal, may_be_ignored=not meant_as_data)
        except Exception as error:  # Whatever is wrong with one file must not stop the others.
            reason = f"{FAULT_OF_OURS} ({type(error).__name__}: {error}). Please report this."
            return turned_away(row, RefusalError(reason), may_be_ignored=False)
        return _staged(rows[reader.used_nominals], read, output)


def quarantine_rows(row: Row, rejected: Sequence[Rejected]) -> pa.Table:
    ids = {"path": row["path"], "read_id": read_id_of(row)}
    return QUARANTINE.from_rows(
        ids | {"line": bad.line, "raw_text": bad.raw_text[:LONGEST_RAW_TEXT], "rules": bad.rules} for bad in rejected
    )


def _staged(row: Row, read: FileContent, output: Output) -> Outcome:
    sources = [part.as_source(row["path"], read_id_of(row)) for part in read.parts]
    for part, source in zip(read.parts, sources, strict=True):
        output.add(MEASUREMENTS, part.samples, source)
        output.add(STEPS if source.is_log else REPORTED_CYCLES, part.summary, source)
    if rejected := read.rejected:
        output.add_arrow(QUARANTINE, quarantine_rows(row, rejected))
    only_cell = sources[0].cell_id if len({source.cell_id for source in sources}) == 1 else None
    findings = [replace(finding, path=row["path"], cell_id=only_cell) for finding in read.findings]
    return Outcome(row | {"format": read.format}, sources, findings)
