"""A file of an inbox, which may lie inside an archive or be a DataFrame, and the way to open it."""

import io
import lzma
import weakref
import zipfile
import zlib
from dataclasses import dataclass
from typing import IO

import pyarrow as pa
import xxhash

from fadecast.infra.storage import Location
from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.findings import RefusalError, TemporaryRefusalError

# Python raises a `RuntimeError` for a password or an unknown compression, and a `ValueError` for a bad name or offset.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)
OPEN_ERRORS = (*ZIP_ERRORS, OSError)


@dataclass(frozen=True)
class Address:
    """Where a file's bytes are."""

    folder: Location
    name: str
    """The path below `folder`, of the file or of the outermost archive that holds it."""
    members: tuple[str, ...] = ()
    """Its name within that archive, after those of any archives in between."""


@dataclass(frozen=True)
class InboxFile:
    """One file, as it was when the inbox was listed."""

    path: str
    """As the table `files` lists it, such as `lab.zip/a.csv`."""
    unpacked_path: str
    """Where it would lie if every archive were unpacked. That decides which cell it belongs to."""
    size: int
    modified_unix_s: float
    content: Address | pa.Table
    refusal: RefusalError | None = None
    """Why it cannot be opened, if the listing already shows that."""
    member_count: int | None = None
    """How many files it holds, if it is an archive."""

    @property
    def is_packed(self) -> bool:
        """Whether it lies inside an archive."""
        return isinstance(self.content, Address) and bool(self.content.members)


class FileOpener:
    """Opens files by their address. It keeps the latest archive open, and unpacks nothing to disk."""

    def __init__(self) -> None:
        """Start with no archive open."""
        self._archives: dict[Address, zipfile.ZipFile] = {}

    def open(self, address: Address) -> IO[bytes]:
        """Return a stream of the file's bytes."""
        if not address.members:
            return (address.folder / address.name).open()
        archive = self.open_archive(Address(address.folder, address.name, address.members[:-1]))
        return archive.open(address.members[-1])

    def read(self, file: InboxFile) -> bytes | pa.Table:
        """Return the whole of a small file, such as `cells.csv`. Raise `RefusalError` if it cannot be read."""
        if not isinstance(file.content, Address):
            return file.content
        limits.require_size(file.size)
        try:
            with self.open(file.content) as stream:
                return stream.read(file.size)
        except OPEN_ERRORS as error:
            raise refusal_to_open(error) from None

    def open_archive(self, address: Address) -> zipfile.ZipFile:
        """Return the archive at this address."""
        if archive := self._archives.get(address):
            return archive
        stream = self.open(address)
        if address.members:  # A packed stream is too slow to seek in.
            stream = io.BytesIO(stream.read(limits.MAX_FILE_BYTES))
        archive = zipfile.ZipFile(stream)
        weakref.finalize(archive, stream.close)  # A member may still be read after the next archive is opened.
        outer = {other: kept for other, kept in self._archives.items() if _is_inside(address, other)}
        self._archives = outer | {address: archive}
        return archive


def hash_of(content: bytes | pa.Table) -> str | None:
    """Return the hash of a file's bytes. A table in memory has none."""
    return xxhash.xxh3_128_hexdigest(content) if isinstance(content, bytes) else None


def refusal_to_open(error: Exception) -> RefusalError:
    """Return the refusal for one of `OPEN_ERRORS`. The file may only be locked, so it is tried again."""
    if isinstance(error, OSError):
        return TemporaryRefusalError(
            f"It cannot be opened ({error.strerror or error}). It is tried again on every run."
        )
    return TemporaryRefusalError(
        f"The archive is damaged, locked or still being written ({error}). Copy it again, or unpack it."
    )


def _is_inside(address: Address, archive: Address) -> bool:
    """Return whether the address is that of the archive itself, or of a file that is nested in it at any depth."""
    is_same_file = (address.folder, address.name) == (archive.folder, archive.name)
    return is_same_file and address.members[: len(archive.members)] == archive.members
