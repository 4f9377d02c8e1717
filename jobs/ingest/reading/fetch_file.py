"""Gets a file from the disk or the network, and hashes it, before it is parsed."""

import io
from dataclasses import dataclass, field

import pyarrow as pa

from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.findings import RefusalError
from fadecast.jobs.ingest.inbox.discover import FileToRead
from fadecast.jobs.ingest.inbox.inbox_file import OPEN_ERRORS, Address, FileOpener, refusal_to_open
from fadecast.jobs.ingest.reading.bookmark import Bookmark
from fadecast.jobs.ingest.reading.streams import hashes_of_prefixes

# Up to this size a file is held in memory, and read as one chunk.
SINGLE_CHUNK_BYTES = 48 * limits.MIB


@dataclass(frozen=True)
class FetchedFile:
    """A file that is ready to be read."""

    size: int
    content: bytes | pa.Table | None
    """None if the file is large or may only have grown, and so is read from a stream."""
    hashes: dict[int, str] = field(default_factory=dict)
    """Of the file's first bytes, by their number: all of them, and as many as each earlier version had."""


def fetch_file(task: FileToRead, opener: FileOpener) -> FetchedFile | RefusalError:
    """Return the file with its hashes, or the refusal if it cannot be opened."""
    file = task.file
    if not isinstance(file.content, Address):
        return FetchedFile(file.size, file.content)
    bookmark = usable_bookmark(task)
    sizes = {record.size_bytes for record in task.possible_former_names}
    try:
        limits.require_size(file.size)
        with opener.open(file.content) as stream:
            if file.size > SINGLE_CHUNK_BYTES or bookmark:
                sizes |= {file.size, bookmark.size if bookmark else 0}
                return FetchedFile(file.size, None, hashes_of_prefixes(stream, sizes))
            content = stream.read(file.size)
    except RefusalError as refusal:
        return refusal
    except OPEN_ERRORS as error:
        return refusal_to_open(error)
    return FetchedFile(len(content), content, hashes_of_prefixes(io.BytesIO(content), {*sizes, len(content)}))


def usable_bookmark(task: FileToRead) -> Bookmark | None:
    """Return the bookmark at which to resume reading, or None unless the file has grown and its `Stamp` is the same."""
    if len(task.stored) != 1 or not task.stored[0].bookmark:
        return None
    bookmark = Bookmark.from_json(task.stored[0].bookmark)
    has_same_stamp = bookmark.context_hash in (task.stamp.as_text(), task.stamp.without_nominals().as_text())
    return bookmark if has_same_stamp and task.file.size > bookmark.size else None
