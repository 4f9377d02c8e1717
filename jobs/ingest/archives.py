"""Shows a zip archive as a folder of the inbox. Nothing is ever unpacked to disk."""

import io
import re
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from fadecast.infra.storage import Entry, Location
from fadecast.jobs.ingest.readers import limits
from fadecast.jobs.ingest.readers.containers import is_one_document
from fadecast.schemas.logs import RefusalError

# Python raises the last two for a member with a password or an unknown compression.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError)
LEAVES_ARCHIVE = re.compile(r"^([/\\]|[A-Za-z]:)|(^|[/\\])\.\.([/\\]|$)")


def is_archive(path: str) -> bool:
    return path.lower().endswith(".zip")


def damaged(error: Exception) -> RefusalError:
    return RefusalError(
        f"The archive is damaged, locked or still being written ({error}). Copy it again, or unpack it."
    )


class InboxFiles:
    """Opens an inbox's files by their path, which may lead into archives."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._archives: dict[str, zipfile.ZipFile] = {}

    def open(self, path: str) -> IO[bytes]:
        for end in reversed([found.end() - 1 for found in re.finditer(r"(?i)\.zip/", path)]):
            if archive := self._archive(path[:end]):
                return archive.open(path[end + 1 :])
        return (self._folder / path).open()

    def read(self, entry: Entry) -> bytes:
        limits.require_size(entry.size)
        try:
            with self.open(entry.path) as stream:
                return stream.read(entry.size)
        except ZIP_ERRORS as error:
            raise damaged(error) from None

    def members(self, archive: Entry) -> list[Entry] | None:
        """Lists the files of an archive and of those in it. None if it is a workbook or a cycler's file after all."""
        members: list[Entry] = []
        unpacked, limit = 0, limits.archive_bytes(archive.size)
        try:
            with self.open(archive.path) as stream:
                if is_one_document(zipfile.ZipFile(stream).namelist()):
                    return None
            for member in self._walk(archive, depth=1):
                unpacked += member.size
                members += [] if is_archive(member.path) else [member]
                if unpacked > limit or len(members) > limits.ARCHIVE_MEMBERS:
                    raise RefusalError(
                        f"It holds more than the limit of {limits.ARCHIVE_MEMBERS:,} files or, for its size, "
                        f"{limit // limits.MIB:,} MiB. Unpack it into the inbox."
                    )
        except ZIP_ERRORS as error:
            raise damaged(error) from None
        return members

    def _walk(self, entry: Entry, depth: int) -> Iterator[Entry]:
        """Yields each member before it opens any archive that the member is."""
        if depth > limits.ARCHIVE_DEPTH:
            raise RefusalError(f"It nests archives deeper than the limit of {limits.ARCHIVE_DEPTH}. Unpack it.")
        archive = self._archive(entry.path)
        assert archive
        for info in (info for info in archive.infolist() if not info.is_dir()):
            if LEAVES_ARCHIVE.search(info.filename) or archive.getinfo(info.filename) is not info:
                raise RefusalError(f"The name {info.filename[:80]!r} leads out of it, or is there twice. Pack it anew.")
            yield (member := Entry(f"{entry.path}/{info.filename}", info.file_size, entry.modified))
            if is_archive(member.path):
                limits.require_size(member.size, unpacked=True)
                yield from self._walk(member, depth + 1)

    def _archive(self, path: str) -> zipfile.ZipFile | None:
        """The archive at `path`, or None for a folder of such a name. Only those on the way to it stay open."""
        if archive := self._archives.get(path):
            return archive
        try:
            stream = self.open(path)
        except (IsADirectoryError, FileNotFoundError, KeyError):
            return None
        if isinstance(stream, zipfile.ZipExtFile):  # A packed stream is too slow to seek in.
            stream = io.BytesIO(stream.read(limits.FILE_BYTES))
        archive = zipfile.ZipFile(stream)
        weakref.finalize(archive, stream.close)  # A member may be read after the next archive is opened.
        self._archives = {outer: one for outer, one in self._archives.items() if path.startswith(f"{outer}/")}
        self._archives[path] = archive
        return archive
