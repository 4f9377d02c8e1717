"""Undoes how a text file was saved: its compression, character encoding and line ends."""

import gzip
import io
import re
import zlib

from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.findings import NotALogError, RefusalError

GZIP_SIGNATURE = b"\x1f\x8b"
GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)
DAMAGED_GZIP = "Its gzip stream is damaged or still being written. Copy it again."
# What cyclers and spreadsheets write. A header has too few letters to tell more encodings apart.
USUAL_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "gb18030", "cp932")
# A file is binary if its first bytes hold more control characters than a few stray ones.
SAMPLE_BYTES = 4096
CONTROL_BYTES = bytes([*range(9), *range(14, 26), *range(28, 32)])
MAX_CONTROL_SHARE = 0.02
STRAY_CONTROL_BYTES = 2
# A power cut leaves a run of NULs in a file that was being written.
POWER_CUT = re.compile(rb"\0{16,}")
DOS_END_OF_FILE = b"\x1a"


def gunzip(content: bytes) -> bytes:
    """Return the content of a gzipped file, and any other file as it is."""
    if not content.startswith(GZIP_SIGNATURE):
        return content
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
            measure_gzip(stream)
            return stream.read()
    except GZIP_ERRORS:
        raise RefusalError(DAMAGED_GZIP) from None


def measure_gzip(stream: gzip.GzipFile) -> int:
    """Return the size that a gzip stream unpacks to, and rewind it. Refuse one over the limit."""
    while stream.read(limits.MIB):
        limits.require_size(stream.tell(), unpacked=True)
    size = stream.tell()
    stream.seek(0)
    return size


def detect_encoding(content: bytes) -> str | None:
    """Return the encoding of a text, or None for plain ASCII, which needs no decoding."""
    if content.isascii() and b"\0" not in content:
        return None
    import chardet

    return chardet.detect(content, include_encodings=USUAL_ENCODINGS)["encoding"] or "utf-8"


def as_plain_utf8(content: bytes, encoding: str | None) -> bytes:
    """Return the text as UTF-8 without NULs, whose lines end in LF or CRLF. Refuse a file that is no text."""
    text = content.decode(encoding, "replace").removeprefix("\ufeff").encode() if encoding else content
    sample = POWER_CUT.sub(b"", text[:SAMPLE_BYTES])
    control_count = len(sample) - len(sample.translate(None, CONTROL_BYTES))
    if control_count > MAX_CONTROL_SHARE * len(sample) + STRAY_CONTROL_BYTES:
        raise NotALogError("It is a binary file, in no format that fadecast reads. Export it as text.")
    if b"\0" in text:
        text = text.replace(b"\0", b"")
    if b"\r" in text and text.count(b"\r") != text.count(b"\r\n"):
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    limits.require_short_lines(text)
    return text.removesuffix(DOS_END_OF_FILE)
