"""Finds which of the files that have left the inbox a new file may be, under another name."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from fadecast.jobs.ingest.outcomes import Row

# A file may be renamed and grow in one day. Those that were written last are tried for that, whatever their name.
RECENT_FILES = 100


class GoneFile(NamedTuple):
    path: str
    size: int
    content_hash: str


class GoneFiles:
    def __init__(self, files: Mapping[str, Row], present: Collection[str]) -> None:
        rows = [row for path, row in files.items() if path not in present and row["status"] in ("loaded", "duplicate")]
        rows.sort(key=lambda row: -row["modified_unix_s"])
        gone = [GoneFile(row["path"], row["size_bytes"], row["content_hash"]) for row in rows]
        self._recent = gone[:RECENT_FILES]
        self._by_size, self._by_name = defaultdict(list), defaultdict(list)
        for file in gone:
            self._by_size[file.size].append(file)
            self._by_name[posixpath.basename(file.path)].append(file)

    def like(self, path: str, size: int) -> tuple[GoneFile, ...]:
        """Returns the files whose bytes the new file may begin with. The task that reads it compares their hashes."""
        same_name = self._by_name.get(posixpath.basename(path), [])[: 10 * RECENT_FILES]
        suspects = dict.fromkeys([*self._by_size.get(size, []), *same_name, *self._recent])
        return tuple(file for file in suspects if file.size <= size)
