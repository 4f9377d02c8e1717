"""Gathers the findings of a run."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fadecast.jobs.ingest.findings import Finding, Severity
from fadecast.jobs.ingest.inbox.inventory import Changes
from fadecast.jobs.ingest.inbox.lookalikes import lookalike_findings
from fadecast.jobs.ingest.parse.headers.unused import COLUMNS_UNUSED
from fadecast.jobs.ingest.parse.parse import SHEET_UNREAD

# Every export of a cycler gives the same notices of these kinds, which would bury the findings that matter.
NOTICE_CODES = (COLUMNS_UNUSED, SHEET_UNREAD)


def run_findings(
    changes: Changes, of_cells: Iterable[Finding], earlier_notices: Sequence[Finding] = ()
) -> list[Finding]:
    """Return the findings about the files that were looked at, the cells that were built, and the inbox as a whole.

    A notice that several files give is kept once, under the first path. That includes `earlier_notices`.
    """
    of_files = [finding for outcome in changes.outcomes.values() for finding in outcome.findings]
    notices: dict[str, Finding] = {}
    for notice in sorted(filter(is_notice, [*earlier_notices, *of_files]), key=lambda notice: notice.path or ""):
        notices.setdefault(notice.detail, replace(notice, cell_id=None))
    others = [finding for finding in of_files if not is_notice(finding)]
    return [*notices.values(), *others, *of_cells, *lookalike_findings(changes.after)]


def is_notice(finding: Finding) -> bool:
    """Return whether a finding is a mere notice: an info about columns or sheets that are not used."""
    return finding.code in NOTICE_CODES and finding.severity == Severity.INFO
