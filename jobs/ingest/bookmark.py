"""Where the reading of a text log stopped, and what is needed to go on from there."""

import json
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fadecast.schemas.frames import Array, Frame, length
from fadecast.schemas.logs import TIME, Reading

# The last steps may still change as rows are added, so they are worked out again.
OPEN_STEPS = 2
# Rows read again before those steps, since a row is judged by its neighbours.
LEAD_IN_ROWS = 200
# A step longer than this is cut in two, so that a piece stays small.
MOST_ROWS_READ_AGAIN = 200_000


@dataclass
class Bookmark:
    """It is stored as JSON in `sources.bookmark`. Offsets are in bytes from the file's start."""

    header_stop: int
    overlap_start: int
    overlap_stop: int
    """The overlap is the last rows read. It is read again with the new rows, and must come out as it did."""
    next_offset: int
    next_line: int
    open_row: dict[str, float] | None
    """The first sample of the open steps. None if no step is left open."""
    last_row: dict[str, float]
    peak_current_a: float = 0.0
    largest_step_ah: float = 0.0
    quarantined: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The first line and the count of rejected rows, by the rules that they broke."""
    findings: list[dict[str, object]] = field(default_factory=list)
    size: int = 0
    content_hash: str = ""
    context_hash: str = ""
    """These three say which version of the file was read, and with which settings."""

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps(vars(self))


def row_values(samples: Frame, row: int) -> dict[str, float]:
    return {name: float(values[row]) for name, values in samples.items()}


def overlap_rows(samples: Frame, steps: Frame) -> tuple[int, int | None]:
    """Returns the first sample to read again, and the first sample of the open steps if any are left open."""
    rows = length(samples)
    firsts = np.searchsorted(samples[TIME], steps["start_s"][-OPEN_STEPS - 1 :]) if length(steps) else np.zeros(0)
    if not len(firsts) or rows - firsts[0] > MOST_ROWS_READ_AGAIN:
        return max(0, rows - LEAD_IN_ROWS), None
    return max(0, int(firsts[0]) - LEAD_IN_ROWS), int(firsts[-OPEN_STEPS:][0])


class Lines:
    """Finds the lines of a text. Lines are counted from 1."""

    def __init__(self, text: bytes) -> None:
        self._is_end: Array = np.frombuffer(text, np.uint8) == ord("\n")
        self._text = text
        self.ended = int(np.count_nonzero(self._is_end))

    def offset_of(self, line: int) -> int:
        """Where a line starts. It searches from the end of the text, near which the overlap lies."""
        if line > self.ended + 1:
            return len(self._text)
        wanted, span = self.ended + 2 - line, 1 << 16
        while True:
            start = max(0, len(self._text) - span)
            ends = np.flatnonzero(self._is_end[start:])
            if len(ends) >= wanted:
                return start + int(ends[-wanted]) + 1
            if not start:
                return 0
            span *= 4

    def of_sample(self, reading: Reading, sample: int) -> int:
        row = int(reading.columns["row"][sample])
        if reading.header_lines + reading.columns["row"][-1] + 1 == self.ended and not reading.rejected:
            return reading.header_lines + row + 1  # Each line is a row, which spares a search for them.
        return reading.locate(np.array([row]))[0][0]
