"""Opens a file by its first bytes, whatever it is called."""

import contextlib
import io
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fadecast.jobs.ingest.readers import limits
from fadecast.jobs.ingest.readers.encoding import GZIP_MARK, plain_text, unpacked
from fadecast.jobs.ingest.readers.sheet import Body, Header, Sheet
from fadecast.jobs.ingest.readers.text import TextSheet
from fadecast.jobs.ingest.readers.workbook import require_bounded_sheets, workbook_sheets
from fadecast.schemas.frames import Array
from fadecast.schemas.logs import NotALogError, RefusalError

# First bytes, and where they stand, of files that must be converted first.
UNREADABLE = {
    (0, b"BIO-LOGIC MODULAR FILE"): "It is a BioLogic .mpr file. Export it as text (.mpt).",
    (4, b"Standard Jet DB"): "It is an Arbin .res database. Export it as CSV or xlsx.",
    (257, b"ustar"): "It is a tar archive. Unpack it into the inbox.",
    (0, b"\x89HDF"): "It is an HDF5 file. Export it as CSV or Parquet.",
    (0, b"MATLAB 5"): "It is a MATLAB file. Export it as CSV or Parquet.",
}
BLANK = re.compile(rb"[\0\r\n\t \xef\xbb\xbf\xff\xfe]*")
DOCUMENTS = (b"%PDF", b"\x89PNG", b"\xff\xd8\xff", b"GIF8")
ZIP, OLD_WORKBOOK, NEWARE, PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"NEWARE", b"PAR1"
BINARY = (*DOCUMENTS, ZIP, OLD_WORKBOOK, NEWARE, PARQUET, GZIP_MARK)
# fastnda's names for what its counters and steps mean.
NEWARE_HEADERS = {"capacity_mAh": "Net capacity (mAh)", "total_time_s": "Total Time (s)", "index": "DataPoint"}


class ColumnSheet:
    """A table that already has names and types."""

    name = ""

    def __init__(self, table: pa.Table, barcode: str = "") -> None:
        self._table = table.append_column("Barcode", pa.repeat(barcode, len(table))) if barcode else table

    def candidates(self) -> Iterator[Header]:
        yield Header(0, tuple(self._table.column_names))

    def row(self, line: int, separator: str) -> Sequence[str]:
        return []

    def body(self, header: Header, is_number: Mapping[int, bool], whole_rows: bool) -> Body:
        return Body({place: _plain(self._table.column(place).combine_chunks()) for place in is_number}, self._locate)

    def rows_below(self, header: Header) -> Iterator[tuple[int, Sequence[object]]]:
        return iter(())

    def _locate(self, rows: Array) -> list[tuple[int, str]]:
        cells = zip(*(_plain(column).to_pylist() for column in self._table.take(rows).columns), strict=True)
        return [(int(row) + 1, ",".join(map(str, values))) for row, values in zip(rows, cells, strict=True)]


def is_text(opening: bytes) -> bool:
    """Whether a file that begins with these bytes is none of the binary kinds."""
    return not opening.startswith(BINARY) and not any(opening.startswith(mark, place) for place, mark in UNREADABLE)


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
    if content.startswith(NEWARE):
        return [_neware(content, ".nda")]
    if content.startswith(PARQUET):
        return [_parquet(content)]
    return [TextSheet(plain_text(content, encoding))]


@contextlib.contextmanager
def _refused_if_damaged(what: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (RefusalError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a Rust library is no Exception.
        cause = str(error).strip().partition("\n")[0][:150] or type(error).__name__
        raise RefusalError(f"This {what} is damaged or still being written ({cause}). Copy it again.") from None


def _zipped(content: bytes) -> list[Sheet]:
    with _refused_if_damaged("workbook or archive"), zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = archive.namelist()
        limits.require_size(sum(member.file_size for member in archive.infolist()), unpacked=True)
        require_bounded_sheets(archive)
    if any(name.endswith(".ndc") for name in names):
        return [_neware(content, ".ndax")]
    if any(name.startswith("xl/") or name == "content.xml" for name in names):
        return _workbook(content)
    if "[Content_Types].xml" in names:
        raise NotALogError("It is a document, not a battery log.")
    raise RefusalError("It is a zip archive. Unpack it into the inbox.")


def _workbook(content: bytes) -> list[Sheet]:
    with _refused_if_damaged("workbook"):
        return workbook_sheets(content)


def _parquet(content: bytes) -> Sheet:
    with _refused_if_damaged("Parquet file"):
        file = pq.ParquetFile(pa.BufferReader(content))
        limits.require_columns(file.metadata.num_columns)
        limits.require_size(file.metadata.num_rows * file.metadata.num_columns * 8, unpacked=True)
        table = file.read(use_threads=False)
        table.validate(full=True)
        return ColumnSheet(table)


def _neware(content: bytes, suffix: str) -> Sheet:
    import fastnda

    with _refused_if_damaged("Neware file"), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"log{suffix}")
        path.write_bytes(content)
        table = fastnda.read(path).to_arrow()
        details = fastnda.read_metadata(path)
    barcode = re.search(r"'barcode': '([^']+)'", repr(details), re.IGNORECASE)
    renamed = table.rename_columns([NEWARE_HEADERS.get(name, name) for name in table.column_names])
    return ColumnSheet(renamed, barcode[1] if barcode else "")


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
