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
from fadecast.infra.hdfs_streams import buffered
from fadecast.schemas.errors import UsageError

HDFS_SCHEMES = ("hdfs://", "viewfs://")
REMOTE_SCHEMES = (*HDFS_SCHEMES, s3.SCHEME)
COPY_BYTES = 4 << 20
# The client's own patience, over two minutes for each call, suits a failover. One NameNode has no standby to wait for.
LONE_NAMENODE = {"dfs.client.failover.max.attempts": "4"}
# `deltalake` cannot use an encryption zone, so neither may this client, which would also fail on a keystore in a file.
NO_KEY_PROVIDER = {"hadoop.security.key.provider.path": ""}
# HDFS refuses a colon in a name, and its client reads the others as parts of a URL. Private-use letters stand in.
TO_HDFS = {ord(letter): 0xF000 + ord(letter) for letter in ":?#;\t\r\n"}
FROM_HDFS = {stand_in: letter for letter, stand_in in TO_HDFS.items()}


@dataclass(frozen=True, order=True)
class FileEntry:
    """A file found under a folder. `path` is relative to that folder; `modified` is Unix time."""

    path: str
    size: int
    modified: float
    error: str = ""
    """Why it cannot be looked into, for a folder, a link or a key on S3 that cannot."""


@dataclass(frozen=True)
class Location:
    """An absolute local path or an `hdfs://` or `s3://` URI. Names are taken literally, never as patterns."""

    uri: str

    def __post_init__(self) -> None:
        uri = os.fspath(self.uri).removeprefix("file://")
        if re.match(r"[A-Za-z][A-Za-z\d+.-]+://", uri) and not uri.startswith(REMOTE_SCHEMES):
            raise UsageError(
                f"fadecast cannot use {uri}: it reads folders, hdfs:// and s3:// only. Mount it or copy it."
            )
        plain = uri.rstrip("/") if uri.startswith(REMOTE_SCHEMES) else str(Path(uri).expanduser().absolute())
        object.__setattr__(self, "uri", plain)

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri}/{name}")

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith(REMOTE_SCHEMES)

    @property
    def is_hdfs(self) -> bool:
        return self.uri.startswith(HDFS_SCHEMES)

    @property
    def is_s3(self) -> bool:
        return self.uri.startswith(s3.SCHEME)

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.uri.rpartition("/")[0] or "/")

    @property
    def path(self) -> str:
        """The path within `filesystem`."""
        if self.is_hdfs:
            return "/" + self.uri.partition("://")[2].partition("/")[2].translate(TO_HDFS)
        return self.uri.removeprefix(s3.SCHEME)

    @property
    def filesystem(self) -> Any:
        if self.is_local:
            return fsspec.filesystem("file")
        if self.is_s3:
            return s3.s3_filesystem()
        from hdfs_native.fsspec import HdfsFileSystem, ViewfsFileSystem

        from fadecast.infra.hdfs_address import client_uri

        address = urlsplit(client_uri(self.uri))
        kind: Any = HdfsFileSystem if address.scheme == "hdfs" else ViewfsFileSystem
        properties = NO_KEY_PROVIDER | (LONE_NAMENODE if address.port else {})
        # `hostname` would lower the case of an HA name service.
        return kind(host=address.netloc.partition(":")[0] or None, port=address.port, **properties)

    def exists(self) -> bool:
        return bool(self.filesystem.exists(self.path))

    def is_folder(self) -> bool:
        return s3.is_folder(self.path) if self.is_s3 else bool(self.filesystem.isdir(self.path))

    def make_folder(self) -> None:
        """With those above it. S3 needs none, since a folder there is only the start of its files' names."""
        if not self.is_s3:
            self.filesystem.makedirs(self.path, exist_ok=True)

    def size(self) -> int:
        return int(self.filesystem.info(self.path)["size"])

    def open(self, mode: Literal["rb", "wb"] = "rb") -> IO[bytes]:
        """Opening to write makes the folders above."""
        if mode == "wb":
            self.parent.make_folder()
        if self.is_s3:
            return s3.open_file(self.path, mode)
        return Path(self.uri).open(mode) if self.is_local else buffered(self.filesystem.open(self.path, mode), mode)

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def write_bytes(self, content: bytes) -> None:
        self.write_stream(io.BytesIO(content))

    def write_stream(self, source: IO[bytes]) -> None:
        """A reader sees the old content or the new, never a part."""
        if self.is_s3:  # An object appears whole, when it is closed.
            content = source.read()
            with self.open("wb") as stream:
                stream.write(content)
            return
        draft = self.parent / f".{uuid.uuid4().hex}.draft"
        try:
            with draft.open("wb") as stream:
                shutil.copyfileobj(source, stream, COPY_BYTES)
                if self.is_local:
                    stream.flush()
                    os.fsync(stream.fileno())
        except OSError:
            draft.remove()
            raise
        draft.rename(self)

    def set_modified(self, unix_s: float) -> None:
        if self.is_local:
            os.utime(self.uri, (unix_s, unix_s))
        else:
            self.filesystem.client.set_times(self.path, round(unix_s * 1000), round(unix_s * 1000))

    def rename(self, target: "Location") -> None:
        """Atomic, and replaces a file at `target`. Not on S3, which has no such thing."""
        if self.is_local:
            Path(self.uri).replace(target.uri)
        else:
            self.filesystem.mv(self.path, target.path, overwrite=True)

    def remove(self) -> None:
        """Removes a file or a whole folder, if it is there. A task that is being stopped may still be writing in it."""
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
        """What lies directly in this folder, by name; nothing if there is no such folder."""
        paths = self.filesystem.ls(self.path, detail=False) if self.is_folder() else []
        names = sorted(path.rpartition("/")[2] for path in paths)
        return [self / (name.translate(FROM_HDFS) if self.is_hdfs else name) for name in names]

    def walk(self) -> list[FileEntry]:
        """Every file below this folder, by path; nothing if there is no such folder."""
        if not self.is_folder():
            return []
        if self.is_local:
            return sorted(_walk_disk(self.uri, "", frozenset()))
        if self.is_s3:
            return sorted(FileEntry(*found) for found in s3.files_below(self.path))
        return sorted(
            FileEntry(
                found.path.removeprefix(self.path).lstrip("/").translate(FROM_HDFS),
                found.length,
                found.modification_time / 1000,
            )
            for found in self.filesystem.client.list_status(self.path, recursive=True)
            if not found.isdir
        )


def _remove_tree(folder: str) -> None:
    """Goes over the folder again whenever an entry came or went since it was listed."""
    while os.path.lexists(folder):
        try:
            shutil.rmtree(folder)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                raise


def _walk_disk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[FileEntry]:
    """Follows links, since inboxes often link to mounted shares, but never in a circle."""
    real = os.path.realpath(folder)
    if real in above:
        return
    for found in list(os.scandir(folder)):
        try:
            if found.is_dir():
                yield from _walk_disk(found.path, f"{prefix}{found.name}/", above | {real})
            elif found.is_file():
                status = found.stat()
                yield FileEntry(prefix + found.name, status.st_size, status.st_mtime)
        except FileNotFoundError:  # A temporary file or folder, gone since the listing.
            continue
        except OSError as error:
            yield FileEntry(prefix + found.name, 0, 0.0, error.strerror or str(error))
