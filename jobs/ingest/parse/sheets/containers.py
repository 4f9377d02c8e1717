"""Detects a file's type from its first bytes, whatever the file is called, and opens its sheets."""

import contextlib
import errno
import io
import re
import textwrap
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.findings import NotALogError, RefusalError, TemporaryRefusalError
from fadecast.jobs.ingest.parse.sheets import binary, biologic
from fadecast.jobs.ingest.parse.sheets.arrow import ArrowSheet
from fadecast.jobs.ingest.parse.sheets.encoding import GZIP_SIGNATURE, detect_encoding, gunzip
from fadecast.jobs.ingest.parse.sheets.sheet import Sheet
from fadecast.jobs.ingest.parse.sheets.text import TextSheet
from fadecast.jobs.ingest.parse.sheets.workbook import require_bounded_sheets, workbook_sheets


class Signature(NamedTuple):
    """The bytes by which a kind of file is known, and their offset in it."""

    content: bytes
    offset: int = 0

    def is_in(self, data: bytes) -> bool:
        """Return whether a file with these first bytes is of this kind."""
        return data.startswith(self.content, self.offset)


# The binary files that can be read: what each is called in a message, and its reader.
BINARY_READERS: dict[Signature, tuple[str, Callable[[bytes], pa.Table]]] = {
    Signature(b"PAR1"): ("Parquet file", binary.read_parquet),
    Signature(b"NEWARE"): ("Neware file", binary.read_neware),
    Signature(b"BIO-LOGIC MODULAR FILE"): ("BioLogic file", biologic.read_biologic),
    Signature(b"Standard Jet DB", offset=4): ("Arbin database", binary.read_arbin),
    Signature(b"MATLAB 5"): ("MATLAB file", binary.read_matlab),
}
# Those that must be converted first.
UNREADABLE = {
    Signature(b"ustar", offset=257): "It is a tar archive. Unpack it into the inbox, or pack it as .zip.",
    Signature(b"\x89HDF"): "It is an HDF5 file. Export it as CSV or Parquet.",
    Signature(b"MATLAB 7.3"): "It is a MATLAB file of version 7.3. Save it with `-v7`, or export it as CSV.",
}
PICTURES_AND_PDF = (b"%PDF", b"\x89PNG", b"\xff\xd8\xff", b"GIF8")
ZIP_SIGNATURE = b"PK\x03\x04"
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
# Nothing but white space, NULs and byte order marks.
BLANK = re.compile(rb"[\0\r\n\t \xef\xbb\xbf\xff\xfe]*")
# Errors of the machine, which some readers meet because they need a temporary copy of the file.
MACHINE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.EROFS, errno.EACCES, errno.ENOENT)


def open_sheets(content: bytes | pa.Table, encoding: str | None) -> list[Sheet]:
    """Return the sheets of a file. `encoding` is that of a text file, or None to detect it."""
    if isinstance(content, pa.Table):
        return [ArrowSheet(content)]
    content = gunzip(content)
    if BLANK.fullmatch(content):
        raise RefusalError("It is empty. It is read again when it changes.")
    for signature, reason in UNREADABLE.items():
        if signature.is_in(content):
            raise RefusalError(reason)
    if content.startswith(PICTURES_AND_PDF):
        raise NotALogError("It is a picture or a document, not a battery log.")
    if content.startswith(ZIP_SIGNATURE):
        return _open_zip_container(content)
    if content.startswith(XLS_SIGNATURE):
        return _open_workbook(content)
    for signature, (description, read) in BINARY_READERS.items():
        if signature.is_in(content):
            return _open_binary(description, read, content)
    return [TextSheet(content, encoding or detect_encoding(content))]


def is_text(opening: bytes) -> bool:
    """Return whether a file that begins with these bytes is none of the binary kinds."""
    has_signature = any(signature.is_in(opening) for signature in (*BINARY_READERS, *UNREADABLE))
    other_kinds = (*PICTURES_AND_PDF, ZIP_SIGNATURE, XLS_SIGNATURE, GZIP_SIGNATURE)
    return not has_signature and not opening.startswith(other_kinds)


def is_one_document(member_names: Sequence[str]) -> bool:
    """Return whether a zip file with these members is a workbook, a document or a Neware log, and so no archive."""
    return any(name in ("content.xml", "[Content_Types].xml") or name.endswith(".ndc") for name in member_names)


def _open_zip_container(content: bytes) -> list[Sheet]:
    """Open a file that is a zip inside: a workbook, or Neware's `.ndax`."""
    with _errors_as_refusals("workbook or archive"), zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = archive.namelist()
        limits.require_size(sum(member.file_size for member in archive.infolist()), unpacked=True)
        require_bounded_sheets(archive)
    if any(name.endswith(".ndc") for name in names):
        return _open_binary("Neware file", binary.read_neware, content)
    if any(name.startswith("xl/") or name == "content.xml" for name in names):
        return _open_workbook(content)
    if "[Content_Types].xml" in names:
        raise NotALogError("It is a document, not a battery log.")
    raise RefusalError("It is a zip archive. Give it the ending .zip, or unpack it.")


def _open_workbook(content: bytes) -> list[Sheet]:
    """Return a workbook's sheets, or refuse it if it is damaged."""
    with _errors_as_refusals("workbook"):
        return workbook_sheets(content)


def _open_binary(description: str, read: Callable[[bytes], pa.Table], content: bytes) -> list[Sheet]:
    """Return the table that `read` finds in a binary file, or refuse the file if it is damaged."""
    with _errors_as_refusals(description):
        return [ArrowSheet(read(content))]


@contextlib.contextmanager
def _errors_as_refusals(description: str) -> Iterator[None]:
    """Turn whatever a library raises into a refusal, which blames the file only if the machine is not at fault."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (RefusalError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a Rust library is no Exception.
        cause = textwrap.shorten(str(error).strip().partition("\n")[0], 150) or type(error).__name__
        if isinstance(error, ImportError) or (isinstance(error, OSError) and error.errno in MACHINE_ERRORS):
            reason = f"This {description} cannot be read on this machine now ({cause}). It is tried again on every run."
            raise TemporaryRefusalError(reason) from None
        raise RefusalError(f"This {description} is damaged or still being written ({cause}). Copy it again.") from None
