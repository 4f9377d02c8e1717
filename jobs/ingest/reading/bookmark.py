"""Where the reading of a text log stopped, and what is needed to go on from there."""

import json
from dataclasses import asdict, dataclass, field
from typing import Self

from fadecast.jobs.ingest.findings import Finding, RejectionCounts, Severity


@dataclass(frozen=True)
class Bookmark:
    """The position at which to resume reading a log that has grown, with the state needed to do so.

    It is stored as JSON in `sources.bookmark`. Offsets are in bytes from the start of the file.
    """

    header_stop: int
    overlap_start: int
    overlap_stop: int
    """The overlap is the last rows read. It is read again with the new rows, and must come out as it did."""
    next_offset: int
    next_line: int
    """The number of the line at `next_offset`, which is the first that has not been read."""
    open_row: dict[str, float] | None
    """The first sample of the open steps, which may still change as rows are added. None if no step is left open."""
    last_row: dict[str, float]
    """The last sample that was read."""
    peak_current_a: float = 0.0
    largest_step_ah: float = 0.0
    quarantined: RejectionCounts = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    size: int = 0
    content_hash: str | None = ""
    context_hash: str | None = ""
    """These three say which version of the file was read, and with which settings."""

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Return the bookmark that a source stores."""
        values = json.loads(text)
        findings = tuple(Finding(**row | {"severity": Severity(row["severity"])}) for row in values.pop("findings"))
        return cls(**values, findings=findings)

    def to_json(self) -> str:
        """Return the bookmark as a source stores it."""
        return json.dumps(asdict(self))

    @property
    def rows_quarantined(self) -> int:
        """How many rows have been rejected so far, not counting a last line that is cut short."""
        return sum(count for _, count in self.quarantined.values())
