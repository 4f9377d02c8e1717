"""What the readers hand to the rules and to the physics, and what ingest remembers of it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from fadecast.schemas.errors import FadecastError
from fadecast.schemas.frames import Array, Frame, length, take

# Short names for the columns of `measurements`.
TIME, CLOCK, VOLTAGE, CURRENT = "test_time_second", "unix_time_second", "voltage_volt", "current_ampere"
NET, CYCLE, STEP = "net_capacity_ah", "cycle_count", "step_index"
TEMPERATURE, RESISTANCE = "temperature_t1_celsius", "internal_resistance_ohm"
# The cycler's counters: one for each direction, one for either, or one that runs up and down.
CHARGED, DISCHARGED, MOVED, BALANCE = "charge_capacity_ah", "discharge_capacity_ah", "capacity_ah", "balance_ah"
COUNTERS = (CHARGED, DISCHARGED, MOVED, BALANCE)
STATE, STEP_TIME = "state", "step_time_second"
# The `sheet` of a source whose rows its file no longer holds.
EARLIER_VERSION = -1
# Each is held with its text. A log that is read in pieces may have any number.
MOST_REJECTED_ROWS = 1_000_000


class RefusalError(FadecastError):
    """A file cannot be trusted. The message gives the cause and the fix."""


class NotALogError(RefusalError):
    """A file is something else than battery data."""


class OtherDataError(NotALogError):
    """A file is lab data of a known kind that holds no cycling."""


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Literal["info", "warning", "error"]
    detail: str
    action: str | None = None
    rows: int | None = None
    path: str | None = None
    cell_id: str | None = None


@dataclass(frozen=True, slots=True)
class Rejected:
    line: int
    raw_text: str
    rules: str


@dataclass
class Reading:
    """One table of a file, in BDF's units wherever its headers or its format name theirs."""

    kind: Literal["log", "cycles", "cells"]
    format: str
    columns: Frame
    """By quantity. `row` numbers the rows for `locate`, and a column named in `labels` holds places in that list."""
    locate: Callable[[Array], list[tuple[int, str]]]
    """The line number and text of some rows."""
    headers: dict[str, str] = field(default_factory=dict)
    labels: dict[str, list[str]] = field(default_factory=dict)
    texts: dict[str, tuple[list[str], Array]] = field(default_factory=dict)
    """For declarations: a column's distinct texts, and the place among them of each `row`."""
    unitless: set[str] = field(default_factory=set)
    curve_v: Array | None = None
    """The voltages of the `curve_ah` column, high to low."""
    cell: str | None = None
    """The cell's name, where its column or worksheet gives one."""
    channel: str | None = None
    """Added to the name that the file's path gives, where the file has several cells and no names for them."""
    ids_are_channels: bool = False
    start_unix_s: float | None = None
    """When the test time was zero, where only the preamble says so."""
    opening_lines: tuple[str, str] | None = None
    """A log's first line and its header."""
    header_lines: int = 0
    """How many lines of a log come before its rows."""
    doubtful_number: str | None = None
    """A capacity such as `2.989` mAh, whose mark may separate decimals or thousands."""
    day_first: bool | None = None
    swap_s: float | None = None
    rejected: list[Rejected] = field(default_factory=list)
    rows_read: int = 0
    """How many data rows the parser found. `validate` checks that each of them is accounted for later."""
    rows_empty: int = 0
    """How many of those were passed over because they hold no capacity."""
    rows_repeated: int = 0
    findings: list[Finding] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return length(self.columns)

    def reject(self, broken: dict[str, Array]) -> None:
        """Moves to `rejected` the rows that are true under any rule's name."""
        broken = {rule: rows for rule, rows in broken.items() if rows.any()}
        if not broken:
            return
        bad = np.logical_or.reduce(list(broken.values()))
        places = np.flatnonzero(bad)
        require_few_rejected(len(self.rejected) + len(places))
        for place, (line, text) in zip(places, self.locate(self.columns["row"][places]), strict=True):
            self.rejected.append(Rejected(line, text, ", ".join(rule for rule, rows in broken.items() if rows[place])))
        self.columns = take(self.columns, ~bad)

    def drop_repeats(self, repeats: Array) -> None:
        if count := int(repeats.sum()):
            self.columns = take(self.columns, ~repeats)
            self.rows_repeated += count
            self.note("rows_repeated", "The file holds some rows twice; they are counted once.", rows=count)

    def note(self, code: str, detail: str, action: str | None = None, rows: int | None = None) -> None:
        """Records a repair. One that asks for an action is a warning."""
        finding = Finding(code, "warning" if action else "info", detail, action, rows)
        if finding not in self.findings:
            self.findings.append(finding)


@dataclass(frozen=True)
class Source:
    """A row of `sources`."""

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
    def rows_parsed(self) -> int:
        """Return `rows_read`. Releases up to 0.2.0 did not store it, so for their rows it is the sum of its parts."""
        return self.rows + self.rows_quarantined + self.rows_repeated if self.rows_read is None else self.rows_read

    def with_id(self, own_id: int) -> "Source":
        return replace(self, source_id=own_id, origin_id=own_id, test_id=own_id)

    @property
    def clock_span(self) -> tuple[float, float] | None:
        if self.start_unix_s is None or self.end_unix_s is None:
            return None
        return self.start_unix_s + self.clock_shift_s, self.end_unix_s + self.clock_shift_s


def require_few_rejected(count: int) -> None:
    if count > MOST_REJECTED_ROWS:
        raise RefusalError(f"More than the limit of {MOST_REJECTED_ROWS:,} of its rows break a rule. Correct the file.")


def stable_id(*parts: object) -> int:
    """The same positive 63-bit number for the same values, in any process."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode(errors="replace")).digest()[:8]) >> 1
