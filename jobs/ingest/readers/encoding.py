"""Undoes how a file was saved: compression, character encoding and line ends."""

import gzip
import io
import re
import zlib

import chardet

from fadecast.jobs.ingest.readers import limits
from fadecast.schemas.logs import NotALogError, RefusalError

GZIP_MARK = b"\x1f\x8b"
GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)
DAMAGED_GZIP = "Its gzip stream is damaged or still being written. Copy it again."
# What cyclers and spreadsheets write. A header has too few letters to tell more encodings apart.
USUAL_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "gb18030", "cp932")
SAMPLE_BYTES = 4096
CONTROL_BYTES = bytes([*range(9), *range(14, 26), *range(28, 32)])
MOST_CONTROL_SHARE = 0.02
POWER_CUT = re.compile(rb"\0{16,}")


def unpacked(content: bytes) -> bytes:
    if not content.startswith(GZIP_MARK):
        return content
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
            unpacked_size(stream)
            return stream.read()
    except GZIP_ERRORS:
        raise RefusalError(DAMAGED_GZIP) from None


def unpacked_size(stream: gzip.GzipFile) -> int:
    """Measures a gzip stream before it is read, so that a bomb is refused without being held."""
    while stream.read(limits.MIB):
        limits.require_size(stream.tell(), unpacked=True)
    size = stream.tell()
    stream.seek(0)
    return size


def encoding_of(content: bytes) -> str | None:
    """None for plain ASCII, which needs no decoding."""
    if content.isascii() and b"\0" not in content:
        return None
    return chardet.detect(content, include_encodings=USUAL_ENCODINGS)["encoding"] or "utf-8"


def plain_text(content: bytes, encoding: str | None) -> bytes:
    """Returns UTF-8 whose lines end in LF or CRLF, without the NULs that a power cut leaves."""
    text = content.decode(encoding, "replace").removeprefix("\ufeff").encode() if encoding else content
    sample = POWER_CUT.sub(b"", text[:SAMPLE_BYTES])
    if len(sample) - len(sample.translate(None, CONTROL_BYTES)) > MOST_CONTROL_SHARE * len(sample) + 2:
        raise NotALogError("It is a binary file, in no format that fadecast reads. Export it as text.")
    if b"\0" in text:
        text = text.replace(b"\0", b"")
    if b"\r" in text and text.count(b"\r") != text.count(b"\r\n"):
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    limits.require_short_lines(text)
    return text.removesuffix(b"\x1a")
