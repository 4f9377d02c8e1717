"""Adapters that make the HDFS client's streams behave as local files do, with `readinto`, `peek` and `tell`."""

import io
from typing import IO, Any

BUFFER_BYTES = 1 << 20


class _HdfsReader(io.RawIOBase):
    """A raw, seekable Python stream over an HDFS file that is open for reading."""

    def __init__(self, stream: Any) -> None:
        """Wrap the HDFS client's read stream."""
        self._stream = stream

    def readable(self) -> bool:
        """Return True: the stream can be read."""
        return True

    def seekable(self) -> bool:
        """Return True: the stream supports `seek`."""
        return True

    def readinto(self, buffer: Any) -> int:
        """Read up to `len(buffer)` bytes into the buffer, and return how many were read."""
        content = self._stream.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        """Return the rest of the file."""
        return bytes(self._stream.readall())

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move to a position, but no further than the end of the file, and return that position."""
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._stream.tell(), io.SEEK_END: len(self._stream)}[whence]
        position = min(origin + offset, len(self._stream))  # The client panics beyond either end.
        if position < 0:
            raise OSError("Cannot seek to before the start of the file")
        self._stream.seek(position)
        return int(position)


class _HdfsWriter(io.RawIOBase):
    """A raw Python stream over an HDFS file that is open for writing."""

    def __init__(self, stream: Any) -> None:
        """Wrap the HDFS client's write stream."""
        self._stream = stream
        self._written = 0

    def writable(self) -> bool:
        """Return True: the stream can be written."""
        return True

    def write(self, content: Any) -> int:
        """Write all of `content`, and return its length in bytes."""
        chunk = bytes(content)
        self._stream.write(chunk)
        self._written += len(chunk)
        return len(chunk)

    def tell(self) -> int:
        """Return the number of bytes written so far."""
        return self._written

    def close(self) -> None:
        """Close the HDFS file, unless it is closed already."""
        if not self.closed:
            super().close()
            self._stream.close()


def buffer_hdfs_stream(stream: Any, mode: str) -> IO[bytes]:
    """Return a buffered Python file over a stream that the HDFS client has opened in mode "rb" or "wb"."""
    if mode == "rb":
        return io.BufferedReader(_HdfsReader(stream), BUFFER_BYTES)
    return io.BufferedWriter(_HdfsWriter(stream), BUFFER_BYTES)
