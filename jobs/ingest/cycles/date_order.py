"""Decides whether 01/02 is day or month first in logs that span a single day, by the cell's other logs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fadecast.jobs.ingest.findings import Finding, Severity
from fadecast.jobs.ingest.source import Source

# An order of day and month is rejected if it spreads the logs over this many times as long as the other order does.
CLEARLY_WIDER = 2


def agree_on_date_order(logs: Sequence[Source]) -> tuple[list[Source], list[Finding]]:
    """Return the logs with their clocks shifted to one order of day and month, and a finding if that is a guess."""
    ambiguous = [log for log in logs if log.swap_s]
    if not ambiguous:
        return list(logs), []
    proven = {log.day_first for log in logs if log.swap_s is None and log.day_first is not None}
    if len(proven) == 1:
        return _with_date_order(logs, proven.pop()), []
    month_first_span = _spread_of_starts(_with_date_order(logs, day_first=False))
    day_first_span = _spread_of_starts(_with_date_order(logs, day_first=True))
    if max(month_first_span, day_first_span) > CLEARLY_WIDER * min(month_first_span, day_first_span):
        day_first = day_first_span < month_first_span
        why = "which keeps the cell's files closer together"
    else:
        day_first = bool(ambiguous[0].day_first)
        why = "as is usual for this format"
    detail = f"The dates could be read either way round; they are read {'day' if day_first else 'month'} first, {why}."
    action = "If that is wrong, set `ingest.date_order`."
    finding = Finding("cell_date_order", Severity.INFO, detail, action, path=ambiguous[0].path)
    return _with_date_order(logs, day_first), [finding]


def _with_date_order(logs: Sequence[Source], day_first: bool) -> list[Source]:
    """Return the logs, each with the clock shift that reads its ambiguous dates in the given order."""
    return [
        replace(log, clock_shift_s=log.swap_s if log.swap_s and log.day_first != day_first else 0.0) for log in logs
    ]


def _spread_of_starts(logs: Sequence[Source]) -> float:
    """Return the seconds between the earliest and the latest start of the dated logs."""
    return float(np.ptp([log.clock_span[0] for log in logs if log.clock_span]))
