"""Makes the HDFS client's streams behave as local files do: buffered, with `readinto`, `peek` and `tell`."""

import io
from typing import IO, Any

BUFFER_BYTES = 1 << 20


class _Reader(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._stream.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return bytes(self._stream.readall())

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._stream.tell(), io.SEEK_END: len(self._stream)}[whence]
        position = min(origin + offset, len(self._stream))  # The client panics beyond either end.
        if position < 0:
            raise OSError("Cannot seek to before the start of the file")
        self._stream.seek(position)
        return int(position)


class _Writer(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream, self._written = stream, 0

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        self._stream.write(chunk := bytes(content))
        self._written += len(chunk)
        return len(chunk)

    def tell(self) -> int:
        return self._written

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()


def buffered(stream: Any, mode: str) -> IO[bytes]:
    if mode == "rb":
        return io.BufferedReader(_Reader(stream), BUFFER_BYTES)
    return io.BufferedWriter(_Writer(stream), BUFFER_BYTES)
