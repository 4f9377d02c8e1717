"""Decides whether 01/02 is day or month first in logs that span a single day, by the cell's other logs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fadecast.jobs.ingest.findings import Finding, Severity
from fadecast.jobs.ingest.source import Source


def agree_on_date_order(logs: Sequence[Source]) -> tuple[list[Source], list[Finding]]:
    """Return the logs with their clocks shifted to one order of day and month, and a finding if that is a guess."""
    doubtful = [log for log in logs if log.swap_s]
    if not doubtful:
        return list(logs), []
    in_order = {day_first: [_in_order(log, day_first) for log in logs] for day_first in (False, True)}
    proven = {log.day_first for log in logs if log.swap_s is None and log.day_first is not None}
    if len(proven) == 1:
        return in_order[proven.pop()], []
    month_first_span, day_first_span = (
        np.ptp([log.clock_span[0] for log in shifted if log.clock_span]) for shifted in in_order.values()
    )
    if max(month_first_span, day_first_span) > 2 * min(month_first_span, day_first_span):
        day_first = bool(day_first_span < month_first_span)
        why = "which keeps the cell's files closer together"
    else:
        day_first = bool(doubtful[0].day_first)
        why = "as is usual for this format"
    detail = f"The dates could be read either way round; they are read {'day' if day_first else 'month'} first, {why}."
    action = "If that is wrong, set `ingest.date_order`."
    return in_order[day_first], [Finding("cell_date_order", Severity.INFO, detail, action, path=doubtful[0].path)]


def _in_order(log: Source, day_first: bool) -> Source:
    """Return the log with the shift of its clock that reads doubtful dates in this order."""
    return replace(log, clock_shift_s=log.swap_s if log.swap_s and log.day_first != day_first else 0.0)
