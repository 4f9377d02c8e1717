"""Goes over a file's bytes without holding them all."""

from collections.abc import Collection, Iterator
from typing import IO

import numpy as np
import xxhash

from fadecast.jobs.ingest.readers import limits

# With these, a task needs about 200 MB for a piece, even if every row of it is rejected.
PIECE_BYTES, PIECE_LINES = 16 * limits.MIB, 500_000
BLOCK_BYTES = 256 << 10


def hash_of(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def hashes_up_to(stream: IO[bytes], sizes: Collection[int]) -> dict[int, str]:
    """Returns the hash of the stream's first bytes for each of `sizes`, in one pass."""
    stream.seek(0)
    digest, done, hashes = xxhash.xxh3_128(), 0, {}
    for size in sorted(sizes):
        while block := stream.read(min(BLOCK_BYTES, size - done)):
            digest.update(block)
            done += len(block)
        hashes[size] = digest.hexdigest()
    return hashes


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def pieces_of(stream: IO[bytes], size: int) -> Iterator[bytes]:
    """Yields the next `size` bytes in pieces of whole lines. Only the last piece may end inside a line."""
    while size > 0:
        blocks: list[bytes] = []
        lines = 0
        while len(blocks) * BLOCK_BYTES < PIECE_BYTES and lines < PIECE_LINES and size > 0:
            blocks.append(block := stream.read(min(BLOCK_BYTES, size)))
            lines += count_lines(block)
            size = size - len(block) if block else 0
        blocks.append(rest := stream.readline(min(size, limits.LINE_BYTES + 1)))
        size -= len(rest)
        yield b"".join(blocks)
