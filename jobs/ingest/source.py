"""A source is one cell's data in one table of one file. Cells are built from their sources."""

import hashlib
from dataclasses import dataclass, replace

# The `sheet` of a source whose rows its file no longer holds, as happens with a rolling export.
EARLIER_VERSION = -1


@dataclass(frozen=True)
class Source:
    """A row of the table `sources`, whose declaration in `schemas/tables/sources.py` explains each field.

    It has four ids. `read_id` names the version of the file. `origin_id` names the source as it was read. `source_id`
    names its stored rows: it equals `origin_id` until a comparison with the cell's other logs changes those. Logs that
    are exports of one test share a `test_id`.
    """

    source_id: int
    origin_id: int
    read_id: int
    path: str
    sheet: int
    cell_id: str
    is_log: bool
    rows: int
    rows_kept: int
    test_id: int
    rows_quarantined: int = 0
    rows_repeated: int = 0
    start_s: float = 0.0
    end_s: float = 0.0
    start_unix_s: float | None = None
    end_unix_s: float | None = None
    interval_s: float = 0.0
    day_first: bool | None = None
    swap_s: float | None = None
    barcodes: str | None = None
    clock_shift_s: float = 0.0
    test_shift_s: float = 0.0
    compared_id: int | None = None
    conflict: str | None = None
    bookmark: str | None = None
    declared: str | None = None
    rows_read: int | None = 0
    rows_empty: int | None = 0

    @property
    def is_earlier_version(self) -> bool:
        """Whether these are rows that the file held once, and holds no longer."""
        return self.sheet == EARLIER_VERSION

    @property
    def rows_parsed(self) -> int:
        """The number of data rows that the parser found.

        Releases up to 0.2.0 did not store `rows_read`, so for their sources it is the sum of the other counts.
        """
        if self.rows_read is None:
            return self.rows + self.rows_quarantined + self.rows_repeated
        return self.rows_read

    @property
    def clock_span(self) -> tuple[float, float] | None:
        """The Unix times of the first and the last row, or None if the log has no dates."""
        if self.start_unix_s is None or self.end_unix_s is None:
            return None
        return self.start_unix_s + self.clock_shift_s, self.end_unix_s + self.clock_shift_s

    def with_id(self, source_id: int) -> "Source":
        """Return the source as if it had just been read under this id: as `source_id`, `origin_id` and `test_id`."""
        return replace(self, source_id=source_id, origin_id=source_id, test_id=source_id)


def stable_id(*parts: object) -> int:
    """Return a positive 63-bit number that is the same for the same values, in any process."""
    digest = hashlib.sha256(repr(parts).encode(errors="replace")).digest()
    return int.from_bytes(digest[:8]) >> 1
