"""How large an input may be. Each limit is far above real use, and keeps one file from taking the whole night."""

from fadecast.jobs.ingest.findings import RefusalError

MIB = 1 << 20
MAX_FILE_BYTES = 2047 * MIB  # Arrow addresses a column's text with 31 bits.
MAX_LINE_BYTES = MIB
MAX_COLUMNS = 5_000
MAX_LINES_ABOVE_HEADER = 1_000
MAX_SHEET_CELLS = 25_000_000
SMALL_SHEET_CELLS = 5_000_000  # Allowed however little a workbook holds.
MAX_ROWS_PER_CELL = 2_000_000_000
MAX_REJECTED_ROWS = 1_000_000  # Each is held in memory with its text. A log that is read in chunks may have any number.
MAX_ARCHIVE_MEMBERS = 100_000
MAX_ARCHIVE_DEPTH = 2
MAX_ARCHIVE_RATIO = 200  # Logs pack to between a fifth and a twentieth of their size.
SMALL_ARCHIVE_BYTES = 256 * MIB  # Allowed whatever the ratio.


def max_unpacked_bytes(packed_bytes: int) -> int:
    """Return the most that an archive of this size may unpack to."""
    return max(SMALL_ARCHIVE_BYTES, MAX_ARCHIVE_RATIO * packed_bytes)


def require_size(size_bytes: int, unpacked: bool = False) -> None:
    """Refuse a file that is too large, as it is stored or once it is `unpacked`."""
    if size_bytes > MAX_FILE_BYTES:
        verb = "unpacks to" if unpacked else "holds"
        raise RefusalError(f"It {verb} more than the limit of {MAX_FILE_BYTES // MIB} MiB. Export it in several parts.")


def require_columns(count: int) -> None:
    """Refuse a table that has too many columns."""
    if count > MAX_COLUMNS:
        raise RefusalError(f"It has {count} columns, and the limit is {MAX_COLUMNS}. Export fewer columns.")


def require_few_rejected(count: int) -> None:
    """Refuse a table that has more bad rows than can be held."""
    if count > MAX_REJECTED_ROWS:
        raise RefusalError(f"More than the limit of {MAX_REJECTED_ROWS:,} of its rows break a rule. Correct the file.")


def require_short_lines(text: bytes) -> None:
    """Refuse a text that has a line longer than `MAX_LINE_BYTES`."""
    start = 0
    while len(text) - start > MAX_LINE_BYTES:
        line_end = text.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)
        if line_end < 0:
            raise RefusalError(f"It has a line longer than the limit of {MAX_LINE_BYTES // MIB} MiB. Export it again.")
        start = line_end + 1
