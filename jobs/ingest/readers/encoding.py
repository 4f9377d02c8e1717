"""Undoes how a file was saved: compression, character encoding and line ends."""

import codecs
import gzip
import io
import re
import zlib

from jobs.ingest.readers import limits
from schemas.logs import NotALogError, RefusalError

SAMPLE_BYTES = 4096
CONTROL_BYTES = bytes([*range(1, 9), *range(14, 26), *range(28, 32)])
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def unpacked(content: bytes) -> bytes:
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        with gzip.open(io.BytesIO(content)) as stream:
            # Measured first and read after, so that a bomb is refused without being held.
            while block := stream.read(16 * limits.MIB):
                limits.require_size(stream.tell(), unpacked=True)
                if len(block) == stream.tell() < 16 * limits.MIB:
                    return block
            stream.seek(0)
            return stream.read()
    except (OSError, EOFError, zlib.error):
        raise RefusalError("Its gzip stream is damaged or still being written. Copy it again.") from None


def plain_text(content: bytes) -> bytes:
    """UTF-8 whose lines end in LF or CRLF, without the NULs that a power cut leaves."""
    encoding = _encoding(content)
    text = content if encoding == "ascii" else content.decode(encoding, "replace").encode()
    sample = text[:SAMPLE_BYTES]
    if len(sample) - len(sample.translate(None, CONTROL_BYTES)) > 0.02 * len(sample) + 2:
        raise NotALogError("It is binary, in no format that fadecast reads. Export it as text.")
    if b"\0" in text:
        text = text.replace(b"\0", b"")
    if b"\r" in text and text.count(b"\r") != text.count(b"\r\n"):
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    limits.require_short_lines(text)
    return text.removesuffix(b"\x1a")


def _encoding(content: bytes) -> str:
    for mark, encoding in MARKS.items():
        if content.startswith(mark):
            return encoding
    sample = content[:SAMPLE_BYTES]
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if abs(even - odd) > len(sample) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    if content.isascii():
        return "ascii"
    words = re.findall(rb"[\x80-\xff]+", content[: 16 * SAMPLE_BYTES]) or re.findall(rb"[\x80-\xff]+", content)[:1000]
    if _share_valid(words, "utf-8") > 0.5:
        return "utf-8"
    # Western accents and degree signs stand alone among ASCII; Chinese characters are pairs of high bytes.
    return "gb18030" if _share_valid(words, "gb2312") > 0.6 else "cp1252"


def _share_valid(words: list[bytes], encoding: str) -> float:
    return sum("\ufffd" not in word.decode(encoding, "replace") for word in words) / len(words)
