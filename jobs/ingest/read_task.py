"""The task that reads files, and turns whatever goes wrong with one of them into its row of `files`."""

import io
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import IO

from fadecast.infra.storage import Location
from fadecast.jobs.ingest.archives import ZIP_ERRORS, InboxFiles, damaged
from fadecast.jobs.ingest.file import FileReader
from fadecast.jobs.ingest.inbox import FileJob, as_refusal
from fadecast.jobs.ingest.outcomes import Outcome, new_row, not_loaded, read_id_of
from fadecast.jobs.ingest.readers import limits
from fadecast.jobs.ingest.staging import WHOLE_BYTES, FileStager, Outputs
from fadecast.jobs.ingest.store import DataFiles, Store
from fadecast.jobs.ingest.streams import hash_of, hashes_up_to
from fadecast.schemas.logs import OtherDataError, RefusalError
from fadecast.schemas.settings.ingest import IngestSettings

# A file with such a name was meant as data, so it is refused, not ignored, if it holds none.
DATA_SUFFIX = re.compile(r"\.(csv|tsv|xlsx?|parquet|ods|ndax?|mp[rt]|res|dta|mat|\d{3})(\.gz)?$", re.IGNORECASE)
FAULT_OF_OURS = "fadecast failed on it"
TOO_LARGE = (
    "It does not fit in memory, and cannot be read in pieces. Export it in several parts, or as CSV for each cell."
)


@dataclass(frozen=True)
class ReadTask:
    inbox: Location
    settings: IngestSettings
    nominals: Mapping[str, float]
    store: Store

    def __call__(self, jobs: Sequence[FileJob]) -> tuple[list[Outcome], DataFiles]:
        files = InboxFiles(self.inbox)
        with Outputs(self.store) as outputs, ThreadPoolExecutor(1) as fetcher:
            fetches = (fetcher.submit(self._fetch, job, files) for job in jobs)
            # Taken in pairs, so that the next file comes from the disk or the network while this one is parsed.
            ahead = pairwise(chain(fetches, [Future[Fetched]()]))
            outcomes = [self._read(job, fetch, files, outputs) for job, (fetch, _) in zip(jobs, ahead, strict=True)]
        return outcomes, outputs.files

    def _fetch(self, job: FileJob, files: InboxFiles) -> "Fetched":
        """Hashes the file, and holds it in memory unless it is large or may only have grown."""
        limits.require_size(job.entry.size)
        sizes = {file.size for file in job.gone}
        with files.open(job.entry.path) as stream:
            if job.entry.size <= WHOLE_BYTES and not job.bookmark:
                content = stream.read(job.entry.size)
                hashes = hashes_up_to(io.BytesIO(content), sizes) | {len(content): hash_of(content)}
                return Fetched(len(content), hashes, content)
            sizes |= {job.entry.size, job.bookmark.size if job.bookmark else 0}
            return Fetched(job.entry.size, hashes_up_to(stream, sizes), None)

    def _read(self, job: FileJob, fetch: Future["Fetched"], files: InboxFiles, outputs: Outputs) -> Outcome:
        try:
            fetched = fetch.result()
            stream = files.open(job.entry.path) if fetched.content is None else io.BytesIO(fetched.content)
        except ZIP_ERRORS as error:
            return not_loaded(new_row(job.entry, None), damaged(error), may_be_ignored=False)
        except (RefusalError, OSError) as error:
            row = new_row(job.entry, None if isinstance(error, OSError) else job.stamp._replace(nominals=""))
            return not_loaded(row, as_refusal(error), may_be_ignored=False)
        row = new_row(job.entry, None, fetched.hashes[fetched.size])
        stager = FileStager(job, row, FileReader(job.context, self.settings, self.nominals), outputs)
        with stream:
            for stamp in (job.stamp, job.stamp._replace(nominals="")):
                if job.stored and job.stored[0].read_id == read_id_of(same := row | {"context_hash": str(stamp)}):
                    return Outcome(same)
            outcome = _staged_or_refused(stager, stream, fetched)
        earlier = [file.path for file in job.gone if fetched.hashes[file.size] == file.content_hash]
        return replace(outcome, earlier_paths=earlier) if outcome.sources else outcome


@dataclass(frozen=True)
class Fetched:
    size: int
    hashes: dict[int, str]
    """Of the file's first bytes, by their number."""
    content: bytes | None


def _staged_or_refused(stager: FileStager, stream: IO[bytes], fetched: Fetched) -> Outcome:
    try:
        return stager.stage(stream, fetched.size, fetched.hashes)
    except RefusalError as refusal:
        meant_as_data = bool(DATA_SUFFIX.search(stager.row["path"])) and not isinstance(refusal, OtherDataError)
        return not_loaded(stager.row, refusal, may_be_ignored=not meant_as_data)
    except OSError:  # Such as a full disk under the lake, which is no fault of this file.
        raise
    except Exception as error:  # Whatever is wrong with one file must not stop the others.
        fault = f"{FAULT_OF_OURS} ({type(error).__name__}: {error}). Please report this."
        reason = TOO_LARGE if isinstance(error, MemoryError) else fault
        return not_loaded(stager.row | {"context_hash": None}, RefusalError(reason), may_be_ignored=False)
