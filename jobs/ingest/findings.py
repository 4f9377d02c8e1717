"""What ingest reports to the user: findings, rejected rows, and the reasons for refusing a file."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from fadecast.schemas.errors import FadecastError


class RefusalError(FadecastError):
    """A file cannot be trusted, and none of it is loaded. The message gives the cause and the fix."""


class TemporaryRefusalError(RefusalError):
    """A file cannot be read for a reason outside it, such as a full disk. Every run tries it again."""


class NotALogError(RefusalError):
    """A file does not look like battery data."""


class NoCyclingDataError(NotALogError):
    """A file is lab data of a known kind that holds no cycling, such as an impedance sweep."""


class Severity(StrEnum):
    """How much attention a finding needs."""

    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class Finding:
    """A fault, repair or guess: one row of `quality_findings`."""

    code: str
    severity: Severity
    detail: str
    action: str | None = None
    rows: int | None = None
    path: str | None = None
    cell_id: str | None = None

    @classmethod
    def info(cls, code: str, detail: str, action: str | None = None, rows: int | None = None) -> Self:
        """Return a finding that needs no attention."""
        return cls(code, Severity.INFO, detail, action, rows)

    @classmethod
    def warning(cls, code: str, detail: str, action: str, rows: int | None = None) -> Self:
        """Return a finding on which the user should act."""
        return cls(code, Severity.WARNING, detail, action, rows)


@dataclass(frozen=True, slots=True)
class RejectedRow:
    """A row that broke a rule: one row of `quarantine`."""

    line: int
    raw_text: str
    rules: str
    """The names of the rules that it broke, separated by commas."""


@dataclass(frozen=True)
class Diagnostics:
    """The findings about a table, and an account of the rows that were read and dropped."""

    findings: tuple[Finding, ...] = ()
    rejected: tuple[RejectedRow, ...] = ()
    rows_read: int = 0
    """How many data rows the parser found. The `validate` step checks that each of them is accounted for."""
    rows_empty: int = 0
    """How many were skipped because they hold no discharge capacity."""
    rows_repeated: int = 0
    """How many were dropped because the file holds them twice."""

    @classmethod
    def total(cls, all_diagnostics: "list[Diagnostics]") -> Self:
        """Combine several diagnostics into one. A finding that several of them hold is kept once."""
        return cls(
            findings=tuple(
                dict.fromkeys(finding for diagnostics in all_diagnostics for finding in diagnostics.findings)
            ),
            rejected=tuple(row for diagnostics in all_diagnostics for row in diagnostics.rejected),
            rows_read=sum(diagnostics.rows_read for diagnostics in all_diagnostics),
            rows_empty=sum(diagnostics.rows_empty for diagnostics in all_diagnostics),
            rows_repeated=sum(diagnostics.rows_repeated for diagnostics in all_diagnostics),
        )


RejectionCounts = dict[str, tuple[int, int]]
"""The first line and the number of the rejected rows, by the rules that they broke."""


def count_rejections(rejected: tuple[RejectedRow, ...], earlier: RejectionCounts | None = None) -> RejectionCounts:
    """Return the first line number and the count of rejected rows, for each combination of broken rules.

    The counts are added to any `earlier` ones.
    """
    counts = dict(earlier or {})
    for row in rejected:
        first_line, count = counts.get(row.rules, (row.line, 0))
        counts[row.rules] = (first_line, count + 1)
    return counts


def quarantine_findings(counts: RejectionCounts) -> tuple[Finding, ...]:
    """Return one warning for each combination of rules that some rows broke."""
    action = 'List them with `fadecast query "select * from quarantine"`.'
    return tuple(
        Finding.warning("rows_quarantined", f"{rules}, first on line {first_line}.", action, count)
        for rules, (first_line, count) in counts.items()
    )
