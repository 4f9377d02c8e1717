"""Files and folders, on the local disk, HDFS or S3, behind one small interface."""

import errno
import io
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal
from urllib.parse import urlsplit

import fsspec

from fadecast.infra import s3
from fadecast.infra.hdfs_streams import buffer_hdfs_stream
from fadecast.schemas.errors import UsageError

HDFS_SCHEMES = ("hdfs://", "viewfs://")
REMOTE_SCHEMES = (*HDFS_SCHEMES, s3.SCHEME)
COPY_BYTES = 4 << 20
# By default the client retries each call for over two minutes, to outlast a failover. A single NameNode has no standby.
SINGLE_NAMENODE_CONF = {"dfs.client.failover.max.attempts": "4"}
# `deltalake` cannot use an encryption zone, so neither may this client, which would also fail on a keystore in a file.
NO_KEY_PROVIDER_CONF = {"hadoop.security.key.provider.path": ""}
# HDFS refuses a colon in a name, and its client reads these other characters as parts of a URL. On HDFS, each is
# replaced by a character from Unicode's private use area.
PRIVATE_USE_OFFSET = 0xF000
TO_HDFS = {ord(letter): PRIVATE_USE_OFFSET + ord(letter) for letter in ":?#;\t\r\n"}
FROM_HDFS = {stand_in: letter for letter, stand_in in TO_HDFS.items()}


@dataclass(frozen=True, order=True)
class FileEntry:
    """A file found below a folder.

    Attributes:
        path: Its path relative to that folder.
        size: Its size in bytes.
        modified: When it was last modified, in Unix time.
        error: Empty, or why it cannot be read. An unreadable folder, link or S3 key is listed with this set.
    """

    path: str
    size: int
    modified: float
    error: str = ""


@dataclass(frozen=True)
class Location:
    """A file or folder, given as a local path or an `hdfs://` or `s3://` URI.

    Names are taken literally, never as glob patterns.
    """

    uri: str

    def __post_init__(self) -> None:
        """Make a local path absolute, strip trailing slashes, and refuse an unknown URI scheme."""
        uri = os.fspath(self.uri).removeprefix("file://")
        if re.match(r"[A-Za-z][A-Za-z\d+.-]+://", uri) and not uri.startswith(REMOTE_SCHEMES):
            raise UsageError(
                f"fadecast cannot use {uri}: it reads folders, hdfs:// and s3:// only. Mount it or copy it."
            )
        plain = uri.rstrip("/") if uri.startswith(REMOTE_SCHEMES) else str(Path(uri).expanduser().absolute())
        object.__setattr__(self, "uri", plain)

    def __str__(self) -> str:
        """Return the path or URI."""
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        """Return the location of `name` within this folder."""
        return Location(f"{self.uri}/{name}")

    @property
    def is_local(self) -> bool:
        """Whether this is a path on this machine's file system."""
        return not self.uri.startswith(REMOTE_SCHEMES)

    @property
    def is_hdfs(self) -> bool:
        """Whether this is on HDFS."""
        return self.uri.startswith(HDFS_SCHEMES)

    @property
    def is_s3(self) -> bool:
        """Whether this is on S3."""
        return self.uri.startswith(s3.SCHEME)

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        """The folder that holds this location."""
        return Location(self.uri.rpartition("/")[0] or "/")

    @property
    def path(self) -> str:
        """The path in the form that `filesystem` takes, without scheme or NameNode."""
        if self.is_hdfs:
            namenode_and_path = self.uri.partition("://")[2]
            return "/" + namenode_and_path.partition("/")[2].translate(TO_HDFS)
        return self.uri.removeprefix(s3.SCHEME)

    @property
    def filesystem(self) -> Any:
        """The fsspec file system that holds this location."""
        if self.is_local:
            return fsspec.filesystem("file")
        if self.is_s3:
            return s3.s3_filesystem()
        from hdfs_native.fsspec import HdfsFileSystem, ViewfsFileSystem

        from fadecast.infra.hdfs_address import client_uri

        address = urlsplit(client_uri(self.uri))
        filesystem_class: Any = HdfsFileSystem if address.scheme == "hdfs" else ViewfsFileSystem
        properties = NO_KEY_PROVIDER_CONF | (SINGLE_NAMENODE_CONF if address.port else {})
        # `hostname` would lower the case of an HA name service.
        return filesystem_class(host=address.netloc.partition(":")[0] or None, port=address.port, **properties)

    def exists(self) -> bool:
        """Return whether there is a file or folder here."""
        return bool(self.filesystem.exists(self.path))

    def is_folder(self) -> bool:
        """Return whether there is a folder here."""
        return s3.is_folder(self.path) if self.is_s3 else bool(self.filesystem.isdir(self.path))

    def make_folder(self) -> None:
        """Create this folder and its parents. On S3 do nothing, since a folder there is only a prefix of keys."""
        if not self.is_s3:
            self.filesystem.makedirs(self.path, exist_ok=True)

    def size(self) -> int:
        """Return the file's size in bytes."""
        return int(self.filesystem.info(self.path)["size"])

    def open(self, mode: Literal["rb", "wb"] = "rb") -> IO[bytes]:
        """Open the file in binary mode. Opening to write creates its parent folders."""
        if mode == "wb":
            self.parent.make_folder()
        if self.is_s3:
            return s3.open_file(self.path, mode)
        if self.is_local:
            return Path(self.uri).open(mode)
        return buffer_hdfs_stream(self.filesystem.open(self.path, mode), mode)

    def read_bytes(self) -> bytes:
        """Return the file's whole content."""
        with self.open() as stream:
            return stream.read()

    def write_bytes(self, content: bytes) -> None:
        """Replace the file atomically with `content`."""
        self.write_stream(io.BytesIO(content))

    def write_stream(self, source: IO[bytes]) -> None:
        """Replace the file atomically with the rest of `source`: a reader sees the old content or the new."""
        if self.is_s3:  # An object appears whole, when it is closed.
            content = source.read()
            with self.open("wb") as stream:
                stream.write(content)
            return
        temporary = self.parent / f".{uuid.uuid4().hex}.draft"
        try:
            with temporary.open("wb") as stream:
                shutil.copyfileobj(source, stream, COPY_BYTES)
                if self.is_local:
                    stream.flush()
                    os.fsync(stream.fileno())
        except OSError:
            temporary.remove()
            raise
        temporary.rename(self)

    def set_modified(self, unix_s: float) -> None:
        """Set the file's modification time. This is not possible on S3."""
        if self.is_local:
            os.utime(self.uri, (unix_s, unix_s))
        else:
            unix_ms = round(unix_s * 1000)
            self.filesystem.client.set_times(self.path, unix_ms, unix_ms)

    def rename(self, target: "Location") -> None:
        """Move this atomically to `target`, replacing a file there. S3 has no atomic rename, so do not use it there."""
        if self.is_local:
            Path(self.uri).replace(target.uri)
        else:
            self.filesystem.mv(self.path, target.path, overwrite=True)

    def remove(self) -> None:
        """Delete the file or the whole folder, if it exists, even while a stopping task still writes in it."""
        if not self.exists():
            return
        if self.is_hdfs:
            self.filesystem.client.delete(self.path, recursive=True)
        elif self.is_s3:
            self.filesystem.rm(self.path, recursive=True)
        elif self.is_folder():
            _remove_tree(self.uri)
        else:
            Path(self.uri).unlink(missing_ok=True)

    def children(self) -> list["Location"]:
        """Return the files and folders directly in this folder, sorted by name, or none if it does not exist."""
        paths = self.filesystem.ls(self.path, detail=False) if self.is_folder() else []
        names = sorted(path.rpartition("/")[2] for path in paths)
        return [self / (name.translate(FROM_HDFS) if self.is_hdfs else name) for name in names]

    def walk(self) -> list[FileEntry]:
        """Return every file below this folder, sorted by path, or none if it does not exist."""
        if not self.is_folder():
            return []
        if self.is_local:
            return sorted(_walk_disk(self.uri, "", frozenset()))
        if self.is_s3:
            return sorted(FileEntry(*found) for found in s3.files_below(self.path))
        return sorted(_walk_hdfs(self))


def _walk_hdfs(folder: Location) -> Iterator[FileEntry]:
    """Yield every file below a folder on HDFS."""
    for found in folder.filesystem.client.list_status(folder.path, recursive=True):
        if not found.isdir:
            relative_path = found.path.removeprefix(folder.path).lstrip("/").translate(FROM_HDFS)
            yield FileEntry(relative_path, found.length, found.modification_time / 1000)


def _remove_tree(folder: str) -> None:
    """Delete a local folder, starting again whenever another process has added or removed an entry meanwhile."""
    while os.path.lexists(folder):
        try:
            shutil.rmtree(folder)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                raise


def _walk_disk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[FileEntry]:
    """Yield every file below a local folder, with `prefix` before its path.

    It follows symbolic links, since inboxes often link to mounted shares. `ancestors` holds the real paths of the
    folders being walked, so that a loop of links ends.
    """
    real = os.path.realpath(folder)
    if real in ancestors:
        return
    for found in list(os.scandir(folder)):
        try:
            if found.is_dir():
                yield from _walk_disk(found.path, f"{prefix}{found.name}/", ancestors | {real})
            elif found.is_file():
                status = found.stat()
                yield FileEntry(prefix + found.name, status.st_size, status.st_mtime)
        except FileNotFoundError:  # A temporary file or folder, gone since the listing.
            continue
        except OSError as error:
            yield FileEntry(prefix + found.name, 0, 0.0, error.strerror or str(error))
