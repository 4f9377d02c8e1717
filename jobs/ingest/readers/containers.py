"""Opens a file by its first bytes, whatever it is called."""

import contextlib
import io
import re
import textwrap
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence

import pyarrow as pa

from fadecast.jobs.ingest.readers import binary, limits
from fadecast.jobs.ingest.readers.encoding import GZIP_MARK, encoding_of, unpacked
from fadecast.jobs.ingest.readers.sheet import Body, Header, Sheet
from fadecast.jobs.ingest.readers.text import TextSheet
from fadecast.jobs.ingest.readers.workbook import require_bounded_sheets, workbook_sheets
from fadecast.schemas.frames import Array
from fadecast.schemas.logs import NotALogError, RefusalError

# By their first bytes and where those stand: the files that a library opens, and those that must be converted first.
TABLES = {
    (0, b"PAR1"): ("Parquet file", binary.parquet),
    (0, b"NEWARE"): ("Neware file", binary.neware),
    (0, b"BIO-LOGIC MODULAR FILE"): ("BioLogic file", binary.biologic),
    (4, b"Standard Jet DB"): ("Arbin database", binary.arbin),
    (0, b"MATLAB 5"): ("MATLAB file", binary.matlab),
}
UNREADABLE = {
    (257, b"ustar"): "It is a tar archive. Unpack it into the inbox, or pack it as .zip.",
    (0, b"\x89HDF"): "It is an HDF5 file. Export it as CSV or Parquet.",
    (0, b"MATLAB 7.3"): "It is a MATLAB file of version 7.3. Save it with `-v7`, or export it as CSV.",
}
BLANK = re.compile(rb"[\0\r\n\t \xef\xbb\xbf\xff\xfe]*")
DOCUMENTS = (b"%PDF", b"\x89PNG", b"\xff\xd8\xff", b"GIF8")
ZIP, OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class ColumnSheet:
    """A table that already has names and types."""

    name = ""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def candidates(self) -> Iterator[Header]:
        yield Header(0, tuple(self._table.column_names))

    def row(self, line: int, separator: str) -> Sequence[str]:
        if not 0 < line <= len(self._table):
            return []
        values = (_plain(column.combine_chunks())[0].as_py() for column in self._table.slice(line - 1, 1).columns)
        return ["" if value is None else str(value) for value in values]

    def body(self, header: Header, is_number: Mapping[int, bool], whole_rows: bool) -> Body:
        return Body({place: _plain(self._table.column(place).combine_chunks()) for place in is_number}, self._locate)

    def rows_below(self, header: Header) -> Iterator[tuple[int, Sequence[object]]]:
        return iter(())

    def _locate(self, rows: Array) -> list[tuple[int, str]]:
        cells = zip(*(_plain(column).to_pylist() for column in self._table.take(rows).columns), strict=True)
        return [(int(row) + 1, ",".join(map(str, values))) for row, values in zip(rows, cells, strict=True)]


def is_text(opening: bytes) -> bool:
    """Whether a file that begins with these bytes is none of the binary kinds."""
    marked = any(opening.startswith(mark, place) for place, mark in (*TABLES, *UNREADABLE))
    return not marked and not opening.startswith((*DOCUMENTS, ZIP, OLD_WORKBOOK, GZIP_MARK))


def is_one_document(members: Sequence[str]) -> bool:
    """Whether a zip file with these members is a workbook, a document or a Neware log, and so no archive."""
    return any(name in ("content.xml", "[Content_Types].xml") or name.endswith(".ndc") for name in members)


def open_sheets(content: bytes, encoding: str | None) -> list[Sheet]:
    content = unpacked(content)
    if BLANK.fullmatch(content):
        raise RefusalError("It is empty. It is read again when it changes.")
    for (place, mark), reason in UNREADABLE.items():
        if content.startswith(mark, place):
            raise RefusalError(reason)
    if content.startswith(DOCUMENTS):
        raise NotALogError("It is a picture or a document, not a battery log.")
    if content.startswith(ZIP):
        return _zipped(content)
    if content.startswith(OLD_WORKBOOK):
        return _workbook(content)
    for (place, mark), (what, read) in TABLES.items():
        if content.startswith(mark, place):
            return _table(what, read, content)
    return [TextSheet(content, encoding or encoding_of(content))]


@contextlib.contextmanager
def _refused_if_damaged(what: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (RefusalError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a Rust library is no Exception.
        cause = textwrap.shorten(str(error).strip().partition("\n")[0], 150) or type(error).__name__
        raise RefusalError(f"This {what} is damaged or still being written ({cause}). Copy it again.") from None


def _zipped(content: bytes) -> list[Sheet]:
    with _refused_if_damaged("workbook or archive"), zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = archive.namelist()
        limits.require_size(sum(member.file_size for member in archive.infolist()), unpacked=True)
        require_bounded_sheets(archive)
    if any(name.endswith(".ndc") for name in names):
        return _table("Neware file", binary.neware, content)
    if any(name.startswith("xl/") or name == "content.xml" for name in names):
        return _workbook(content)
    if "[Content_Types].xml" in names:
        raise NotALogError("It is a document, not a battery log.")
    raise RefusalError("It is a zip archive. Give it the ending .zip, or unpack it.")


def _workbook(content: bytes) -> list[Sheet]:
    with _refused_if_damaged("workbook"):
        return workbook_sheets(content)


def _table(what: str, read: Callable[[bytes], pa.Table], content: bytes) -> list[Sheet]:
    with _refused_if_damaged(what):
        return [ColumnSheet(read(content))]


def _plain(values: pa.Array) -> pa.Array:
    """Numbers, timestamps or ordinary strings."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _plain(values.dictionary).take(values.indices) if isinstance(values, pa.Array) else values
    if pa.types.is_duration(kind):
        seconds = values.cast(pa.duration("us"), safe=False).cast(pa.int64()).to_pylist()
        return pa.array([None if us is None else f"0:00:{us / 1e6:.6f}" for us in seconds], pa.string())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind):
        return values
    try:
        return values.cast(pa.string())
    except pa.ArrowException:
        return pa.nulls(len(values), pa.string())
