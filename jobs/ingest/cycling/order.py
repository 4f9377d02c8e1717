"""Puts a cell's logs in order, and joins their steps into one life."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jobs.ingest.cycling.flow import HOUR_S, lead_in_s
from jobs.ingest.cycling.timeline import clocks_may_change
from schemas.frames import Array, Frame, concatenate, length, take
from schemas.logs import Finding, Source

# In usual intervals between rows.
LONGEST_BRIDGE = 1.5

Test = list[Source]
"""The exports of one test."""


def natural(path: str) -> list[tuple[int, str]]:
    """Sorts run_9 before run_10."""
    return [(int(number or 0), text) for number, text in re.findall(r"(\d{0,18})(\D*)", path.casefold())]


def settle_dates(sources: Sequence[Source]) -> tuple[list[Source], list[Finding]]:
    """A log of one day cannot tell 01/02 from 02/01, but the cell's other logs often can."""
    doubtful = [source for source in sources if source.swap_s]
    if not doubtful:
        return list(sources), []
    orders = {
        day_first: [
            replace(s, clock_shift_s=s.swap_s if s.swap_s and s.day_first != day_first else 0.0) for s in sources
        ]
        for day_first in (False, True)
    }
    proven = {source.day_first for source in sources if source.swap_s is None and source.day_first is not None}
    spans = {order: np.ptp([s.clock_span[0] for s in placed if s.clock_span]) for order, placed in orders.items()}
    if len(proven) == 1:
        return orders[proven.pop()], []
    if max(spans.values()) > 2 * min(spans.values()):
        day_first, why = bool(spans[True] < spans[False]), "which keeps the cell's files closer together"
    else:
        day_first, why = bool(doubtful[0].day_first), "as is usual for this format"
    detail = f"The dates could be read either way round; they are read {'day' if day_first else 'month'} first, {why}."
    action = "If that is wrong, set `ingest.date_order`."
    return orders[day_first], [Finding("cell_date_order", "info", detail, action, path=doubtful[0].path)]


def join_steps(sources: Sequence[Source], steps: Mapping[int, Frame]) -> tuple[Frame, list[Finding]]:
    """All steps in order, each with its `source`: a place in `sources`."""
    places = {source.source_id: place for place, source in enumerate(sources)}
    by_test = defaultdict(list)
    for source in (source for source in sources if source.rows_kept):
        by_test[source.test_id].append(source)
    tests, findings = _in_order(list(by_test.values()))
    parts = [_steps_of_test(test, steps, places) for test in tests]
    for place in range(1, len(tests)):
        parts[place] = _bridged(tests[place - 1], parts[place - 1], tests[place], parts[place])
    filled = [part for part in parts if length(part)]
    return concatenate(filled) if filled else {}, findings


def _test_span(test: Test) -> tuple[float, float]:
    return min(s.start_s + s.test_shift_s for s in test), max(s.end_s + s.test_shift_s for s in test)


def _clock_span(test: Test) -> tuple[float, float] | None:
    spans = [source.clock_span for source in test if source.clock_span]
    return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None


def _in_order(tests: list[Test]) -> tuple[list[Test], list[Finding]]:
    by_name = sorted(tests, key=lambda test: min((natural(source.path), source.sheet) for source in test))
    if all(map(_clock_span, tests)):
        return sorted(by_name, key=lambda test: _clock_span(test) or ()), []
    by_time = sorted(by_name, key=_test_span)
    if all(_test_span(earlier)[1] <= _test_span(later)[0] + 1 for earlier, later in pairwise(by_time)):
        return by_time, []
    detail = f"Time starts again in its {len(tests)} logs, and not all have dates; they are taken in order of name."
    return by_name, [Finding("cell_order_by_name", "warning", detail, "Export the date too, or number the files.")]


def _steps_of_test(test: Test, steps: Mapping[int, Frame], places: Mapping[int, int]) -> Frame:
    parts = []
    for source in test:
        if count := length(own := steps.get(source.source_id, {})):
            opens_file = (own["start_s"] == source.start_s) & (lead_in_s(source.start_s, source.interval_s) == 0)
            placed = {name: own[name] + source.test_shift_s for name in ("start_s", "end_s")}
            place = np.full(count, places[source.source_id])
            parts.append(own | placed | {"source": place, "uncounted_lead": opens_file | own["after_gap"]})
    if len(parts) < 2:
        return parts[0] if parts else {}
    joined = concatenate(parts)
    joined = take(joined, np.argsort(joined["start_s"], kind="stable"))
    # Where one file fills a hole in another, the intervals at the hole's edges are in neither.
    pauses_s = joined["start_s"][1:] - joined["end_s"][:-1]
    carries_on = (np.diff(joined["source"]) != 0) & (np.diff(joined["direction"]) == 0) & joined["uncounted_lead"][1:]
    carries_on &= (pauses_s > 0) & (pauses_s <= LONGEST_BRIDGE * max(source.interval_s for source in test))
    return _topped_up(joined, np.append(0, carries_on * pauses_s * joined["end_current_a"][:-1] / HOUR_S))


def _bridged(earlier: Test, earlier_steps: Frame, later: Test, steps: Frame) -> Frame:
    """Where one file carries on from another, the interval between them is in neither."""
    start_s = _test_span(later)[0]
    interval_s = max(source.interval_s for source in (*earlier, *later))
    if not length(steps) or steps["start_s"][0] != start_s or lead_in_s(start_s, later[0].interval_s):
        return steps
    before, after = _clock_span(earlier), _clock_span(later)
    pause_s = after[0] - before[1] if before and after else start_s - _test_span(earlier)[1]
    if after and abs(round(pause_s / HOUR_S)) == 1 and clocks_may_change(after[0]):
        pause_s -= round(pause_s / HOUR_S) * HOUR_S
    carries_on = (
        length(earlier_steps)
        and earlier_steps["before_gap"][-1]
        and earlier_steps["direction"][-1] == steps["direction"][0]
    )
    if not 0 < pause_s <= LONGEST_BRIDGE * interval_s or not (carries_on or start_s > 0):
        return steps
    missed_ah = np.zeros(length(steps))
    missed_ah[0] = (earlier_steps["end_current_a"][-1] if carries_on else steps["current_a"][0]) * pause_s / HOUR_S
    return _topped_up(steps, missed_ah)


def _topped_up(steps: Frame, missed_ah: Array) -> Frame:
    return steps | {
        "capacity_ah": steps["capacity_ah"] + missed_ah,
        "energy_wh": steps["energy_wh"] + missed_ah * steps["start_v"],
    }
