"""How large an input may be. Each limit is far above real use, and keeps one file from taking the night."""

from fadecast.schemas.logs import RefusalError

MIB = 1 << 20
FILE_BYTES = 2047 * MIB  # Arrow addresses a column's text with 31 bits.
LINE_BYTES = MIB
COLUMNS = 5_000
LINES_ABOVE_HEADER = 1_000
SHEET_CELLS = 25_000_000
SMALL_SHEET_CELLS = 5_000_000  # However little a workbook holds.
ROWS_PER_CELL = 2_000_000_000
ARCHIVE_MEMBERS, ARCHIVE_DEPTH = 100_000, 2
# Logs pack to between a fifth and a twentieth.
ARCHIVE_RATIO, SMALL_ARCHIVE_BYTES = 200, 256 * MIB


def archive_bytes(packed_bytes: int) -> int:
    """The most that an archive may unpack to."""
    return max(SMALL_ARCHIVE_BYTES, ARCHIVE_RATIO * packed_bytes)


def require_size(size_bytes: int, unpacked: bool = False) -> None:
    if size_bytes > FILE_BYTES:
        state = "unpacks to" if unpacked else "holds"
        raise RefusalError(f"It {state} more than the limit of {FILE_BYTES // MIB} MiB. Export it in several parts.")


def require_columns(count: int) -> None:
    if count > COLUMNS:
        raise RefusalError(f"It has {count} columns, and the limit is {COLUMNS}. Export fewer columns.")


def require_short_lines(text: bytes) -> None:
    """Refuses a text with an overlong line. It looks at one place in each stretch of the limit's length."""
    start = 0
    while len(text) - start > LINE_BYTES:
        start = text.rfind(b"\n", start, start + LINE_BYTES + 1) + 1
        if not start:
            raise RefusalError(f"It has a line longer than the limit of {LINE_BYTES // MIB} MiB. Export it again.")
