"""Puts a cell's logs in order, and joins their steps into one life."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fadecast.jobs.ingest.mending.capacity import UNCERTAIN_S, UNCERTAIN_SHARE
from fadecast.jobs.ingest.mending.flow import HOUR_S, lead_in_s
from fadecast.jobs.ingest.mending.sampling import SHORTEST_GAP_S
from fadecast.jobs.ingest.mending.timeline import clocks_may_change
from fadecast.schemas.frames import Array, Frame, concatenate, length, take
from fadecast.schemas.logs import Finding, Source

# One file carries on from another if no more than this many usual intervals lie between them.
LONGEST_BRIDGE = 1.5

Test = list[Source]
"""The exports of one test."""


def natural(path: str) -> list[tuple[int, str]]:
    """A key that sorts run_9 before run_10."""
    return [(int(number or 0), text) for number, text in re.findall(r"(\d{0,18})(\D*)", path.casefold())]


def settle_dates(sources: Sequence[Source]) -> tuple[list[Source], list[Finding]]:
    """Settles whether 01/02 is day or month first in logs of a single day, by the cell's other logs."""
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
    findings += _bridge_all(tests, parts)
    filled = [part for part in parts if length(part)]
    return concatenate(filled) if filled else {}, findings


def _test_span(test: Test) -> tuple[float, float]:
    return min(s.start_s + s.test_shift_s for s in test), max(s.end_s + s.test_shift_s for s in test)


def _clock_span(test: Test) -> tuple[float, float] | None:
    spans = [source.clock_span for source in test if source.clock_span]
    return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None


def _in_order(tests: list[Test]) -> tuple[list[Test], list[Finding]]:
    """The tests by date, else by test time if that runs on through them, else by name."""
    by_name = sorted(tests, key=lambda test: min((natural(source.path), source.sheet) for source in test))
    if all(map(_clock_span, tests)):
        return sorted(by_name, key=lambda test: _clock_span(test) or ()), []
    by_time = sorted(by_name, key=_test_span)
    if all(_test_span(earlier)[1] <= _test_span(later)[0] + 1 for earlier, later in pairwise(by_time)):
        return by_time, []
    detail = f"Time starts again in its {len(tests)} logs, and not all have dates; they are taken in order of name."
    return by_name, [Finding("cell_order_by_name", "warning", detail, "Export the date too, or number the files.")]


def _steps_of_test(test: Test, steps: Mapping[int, Frame], places: Mapping[int, int]) -> Frame:
    """The steps of one test's exports, on one test time."""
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
    meets_next = (np.diff(joined["source"]) != 0) & (pauses_s <= max(source.interval_s for source in test))
    joined["before_gap"] &= ~np.append(meets_next, False)
    return _topped_up(joined, np.append(0, carries_on * pauses_s * joined["end_current_a"][:-1] / HOUR_S))


def _bridge_all(tests: list[Test], parts: list[Frame]) -> list[Finding]:
    """Counts, in `parts`, the interval between each file and the one that carries on from it. Reports what is lost."""
    largest_ah = max((part["capacity_ah"].max() for part in parts if length(part)), default=0)
    findings = []
    for place in range(1, len(tests)):
        earlier, doubt = parts[place - 1], None
        if pause_s := _pause_between(tests[place - 1], tests[place]):
            parts[place], doubt_ah = _bridged(earlier, parts[place], _test_span(tests[place])[0], pause_s)
            if length(earlier):
                parts[place - 1] = earlier | {"before_gap": np.append(earlier["before_gap"][:-1], False)}
            if pause_s > UNCERTAIN_S and doubt_ah > UNCERTAIN_SHARE * largest_ah:
                doubt = f"The load changes just before this file begins, so one capacity may be {doubt_ah:.2g} Ah off."
        elif length(earlier) and _ends_as_discharge_begins(earlier):
            doubt = "The file before this one ends on the first row of a discharge; the rest of that is in neither."
        if doubt:
            action = "Export the test as one file, or let the files overlap by a row."
            findings.append(Finding("cell_capacity_uncertain", "warning", doubt, action, path=tests[place][0].path))
    return findings


def _ends_as_discharge_begins(steps: Frame) -> bool:
    has_one_row = steps["start_s"][-1] == steps["end_s"][-1]
    return bool(steps["direction"][-1] < 0 and steps["before_gap"][-1] and has_one_row)


def _pause_between(earlier: Test, later: Test) -> float:
    """The time from one file's last row to the next one's first, if that is just one more interval. Else zero."""
    start_s = _test_span(later)[0]
    if lead_in_s(start_s, later[0].interval_s):
        return 0.0
    before, after = _clock_span(earlier), _clock_span(later)
    pause_s = after[0] - before[1] if before and after else start_s - _test_span(earlier)[1]
    if after and abs(round(pause_s / HOUR_S)) == 1 and clocks_may_change(after[0]):
        pause_s -= round(pause_s / HOUR_S) * HOUR_S
    longest_s = LONGEST_BRIDGE * max(source.interval_s for source in (*earlier, *later))
    if start_s > 0:  # The test time runs on, so the pause is judged as one within a file is.
        longest_s = max(longest_s, SHORTEST_GAP_S)
    return pause_s if 0 < pause_s <= longest_s else 0.0


def _bridged(earlier: Frame, later: Frame, start_s: float, pause_s: float) -> tuple[Frame, float]:
    """The later file's steps with the charge of the pause before it, and how far off that may leave a discharge."""
    ended_a = began_a = 0.0
    if length(earlier) and earlier["before_gap"][-1]:
        ended_a = earlier["direction"][-1] * earlier["end_current_a"][-1]
    if length(later) and later["start_s"][0] == start_s:
        began_a = later["direction"][0] * later["current_a"][0]
    carries_on = ended_a * began_a > 0
    if carries_on or (began_a and start_s > 0):
        missed_ah = np.zeros(length(later))
        missed_ah[0] = abs(ended_a if carries_on else began_a) * pause_s / HOUR_S
        later = _topped_up(later, missed_ah)
    return later, abs(min(ended_a, 0) - min(began_a, 0)) * pause_s / HOUR_S


def _topped_up(steps: Frame, missed_ah: Array) -> Frame:
    return steps | {
        "capacity_ah": steps["capacity_ah"] + missed_ah,
        "energy_wh": steps["energy_wh"] + missed_ah * steps["start_v"],
    }
