"""Finds which recorded files a new one may be: under another name, or packed into an archive."""

import posixpath
from collections.abc import Collection, Mapping

from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.inbox.archives import is_archive
from fadecast.jobs.ingest.inbox.file_record import FileRecord, FileStatus
from fadecast.jobs.ingest.inbox.inbox_file import InboxFile
from fadecast.jobs.ingest.inbox.naming import cell_id_from_path

# A file may be renamed and grow in one day. Those that were written last are tried for that, whatever their name.
RECENT_FILES = 100
MAX_FILES_OF_ONE_NAME = 1000


class RecordedFiles:
    """The loaded files by size and name. Whether a new file is one of them is decided by its hash, once it is read."""

    def __init__(self, records: Mapping[str, FileRecord], present_paths: Collection[str]) -> None:
        """Index the recorded files. Those that are not in `present_paths` may have been renamed."""
        gone = [record for path, record in records.items() if path not in present_paths and record.is_accepted]
        gone.sort(key=lambda record: -record.modified_unix_s)
        self._recently_gone = gone[:RECENT_FILES]
        self._gone_by_size = group_by(gone, lambda record: record.size_bytes)
        self._gone_by_name = group_by(gone, lambda record: posixpath.basename(record.path))
        loaded = (record for record in records.values() if record.status == FileStatus.LOADED)
        self._loaded_by_size = group_by(loaded, lambda record: record.size_bytes)

    def possible_former_names(self, file: InboxFile) -> tuple[FileRecord, ...]:
        """Return the recorded files that have left the inbox, and that this one may be under a new name.

        A candidate has the same size or base name as this file, or is among the `RECENT_FILES` most recently modified
        of those that left. It must be no larger than this file, since a log can only grow.
        """
        same_size = self._gone_by_size.get(file.size, [])
        same_name = self._gone_by_name.get(posixpath.basename(file.path), [])[:MAX_FILES_OF_ONE_NAME]
        suspects = dict.fromkeys([*same_size, *same_name, *self._recently_gone])
        return tuple(record for record in suspects if record.size_bytes <= file.size)

    def possible_originals(self, file: InboxFile) -> tuple[FileRecord, ...]:
        """Return the loaded files outside archives that this packed file may be a copy of, going by its size.

        Only those of another cell are returned. A copy within one cell is found later, when the cell's logs are
        compared.
        """
        if not file.is_packed:
            return ()
        return tuple(
            record
            for record in self._loaded_by_size.get(file.size, [])
            if not any(map(is_archive, record.path.split("/")))
            and cell_id_from_path(record.path) != cell_id_from_path(file.unpacked_path)
        )
