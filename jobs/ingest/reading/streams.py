"""Goes over a file's bytes without holding them all."""

from collections.abc import Collection, Iterator
from typing import IO, NamedTuple

import numpy as np
import xxhash

from fadecast.jobs.ingest import limits

# With these, a task needs about 200 MB for a chunk, even if every row of it is rejected.
CHUNK_BYTES = 16 * limits.MIB
CHUNK_LINES = 500_000
BLOCK_BYTES = 256 << 10


class Chunk(NamedTuple):
    """Some of a file's bytes. Each chunk but the last ends with a whole line."""

    content: bytes
    is_last: bool


def hashes_of_prefixes(stream: IO[bytes], sizes: Collection[int]) -> dict[int, str]:
    """Return the hash of the stream's first bytes for each of these numbers of bytes, in one pass."""
    stream.seek(0)
    digest = xxhash.xxh3_128()
    bytes_done = 0
    hashes = {}
    for size in sorted(sizes):
        while block := stream.read(min(BLOCK_BYTES, size - bytes_done)):
            digest.update(block)
            bytes_done += len(block)
        hashes[size] = digest.hexdigest()
    return hashes


def count_lines(text: bytes) -> int:
    """Return the number of line ends in the text. NumPy counts several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def chunks_between(stream: IO[bytes], start: int, stop: int) -> Iterator[Chunk]:
    """Yield the bytes from `start` up to `stop` in chunks of bounded size."""
    stream.seek(start)
    bytes_left = stop - start
    while bytes_left > 0:
        blocks: list[bytes] = []
        lines = 0
        while len(blocks) * BLOCK_BYTES < CHUNK_BYTES and lines < CHUNK_LINES and bytes_left > 0:
            block = stream.read(min(BLOCK_BYTES, bytes_left))
            blocks.append(block)
            lines += count_lines(block)
            bytes_left = bytes_left - len(block) if block else 0  # A file may shrink while it is read.
        rest_of_line = stream.readline(min(bytes_left, limits.MAX_LINE_BYTES + 1))
        bytes_left -= len(rest_of_line)
        yield Chunk(b"".join([*blocks, rest_of_line]), is_last=bytes_left <= 0)


def single_chunk(stream: IO[bytes], size: int) -> Iterator[Chunk]:
    """Yield the stream's first `size` bytes as one chunk."""
    stream.seek(0)
    yield Chunk(stream.read(size), is_last=True)


def offset_of_line(text: bytes, line_count: int, number: int) -> int:
    """Return the byte at which a line starts, searching from the end. Lines are numbered from 1.

    `line_count` is the number of line ends in the text. A line beyond the last starts at the text's end.
    """
    if number > line_count + 1:
        return len(text)
    line_ends_back = line_count + 2 - number
    span = BLOCK_BYTES
    while True:
        start = max(0, len(text) - span)
        line_ends = np.flatnonzero(np.frombuffer(text, np.uint8, offset=start) == ord("\n"))
        if len(line_ends) >= line_ends_back:
            return start + int(line_ends[-line_ends_back]) + 1
        if start == 0:
            return 0
        span *= 4
