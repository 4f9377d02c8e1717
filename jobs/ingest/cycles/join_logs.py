"""Puts a cell's logs in order, and joins their steps into one life.

A *test* is one run of the cycler, with its own test time. It is exported as one log, or as several that overlap.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from fadecast.jobs.ingest.findings import Finding, Severity
from fadecast.jobs.ingest.frames import concatenate, length
from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.repair.flow import lead_in_s
from fadecast.jobs.ingest.repair.net_capacity import UNCERTAIN_S, UNCERTAIN_SHARE
from fadecast.jobs.ingest.repair.sampling import MIN_GAP_S
from fadecast.jobs.ingest.repair.timeline import clocks_may_change
from fadecast.jobs.ingest.source import Source
from fadecast.schemas.arrays import Array, Frame, take
from fadecast.schemas.units import HOUR_S

# One file carries on from another if no more than this many usual intervals lie between them.
MAX_BRIDGED_INTERVALS = 1.5
# Test times may be rounded to the second, so consecutive logs can seem to overlap by this much.
TIME_ROUNDING_S = 1

LogsOfTest = list[Source]
"""The exports of one test, which share a test time."""


def join_steps(logs: Sequence[Source], steps: Mapping[int, Frame]) -> tuple[Frame, list[Finding]]:
    """Return the steps of all logs in order. The column `source` is the index of each one's log in `logs`."""
    index_of = {log.source_id: index for index, log in enumerate(logs)}
    by_test = group_by((log for log in logs if log.rows_kept), lambda log: log.test_id)
    tests, findings = _sort_tests(list(by_test.values()))
    parts, bridge_findings = _bridge_files(tests, [_steps_of_test(test, steps, index_of) for test in tests])
    filled = [part for part in parts if length(part)]
    joined = concatenate(filled) if filled else {}
    return joined, findings + bridge_findings


def natural_sort_key(path: str) -> list[tuple[int, str]]:
    """Return a key that sorts run_9 before run_10."""
    return [(int(number or 0), text) for number, text in re.findall(r"(\d{0,18})(\D*)", path.casefold())]


def _test_span(test: LogsOfTest) -> tuple[float, float]:
    """Return the test time of a test's first row and of its last."""
    return min(log.start_s + log.test_shift_s for log in test), max(log.end_s + log.test_shift_s for log in test)


def _clock_span(test: LogsOfTest) -> tuple[float, float] | None:
    """Return the Unix time of a test's first row and of its last, or None if it has no dates."""
    spans = [log.clock_span for log in test if log.clock_span]
    return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None


def _sort_tests(tests: list[LogsOfTest]) -> tuple[list[LogsOfTest], list[Finding]]:
    """Sort the tests by date, else by test time if that runs on through them, else by name with a warning."""
    by_name = sorted(tests, key=lambda test: min((natural_sort_key(log.path), log.sheet) for log in test))
    if all(map(_clock_span, tests)):
        return sorted(by_name, key=lambda test: _clock_span(test) or ()), []
    by_time = sorted(by_name, key=_test_span)
    spans = map(_test_span, by_time)
    if all(end_s <= next_start_s + TIME_ROUNDING_S for (_, end_s), (next_start_s, _) in pairwise(spans)):
        return by_time, []
    detail = f"Time starts again in its {len(tests)} logs, and not all have dates; they are taken in order of name."
    return by_name, [Finding.warning("cell_order_by_name", detail, "Export the date too, or number the files.")]


def _steps_of_test(test: LogsOfTest, steps: Mapping[int, Frame], index_of: Mapping[int, int]) -> Frame:
    """Return the steps of one test's logs, in order and on one test time.

    Where a step carries on from one file to the next, the charge that flowed between the two is added to it. `steps`
    and `index_of` are keyed by `source_id`. The latter gives the value of the column `source`.
    """
    parts = []
    for log in test:
        log_steps = steps.get(log.source_id, {})
        if not length(log_steps):
            continue
        opens_file = (log_steps["start_s"] == log.start_s) & (lead_in_s(log.start_s, log.interval_s) == 0)
        added = {
            "start_s": log_steps["start_s"] + log.test_shift_s,
            "end_s": log_steps["end_s"] + log.test_shift_s,
            "source": np.full(length(log_steps), index_of[log.source_id]),
            "lacks_first_interval": opens_file | log_steps["after_gap"],
        }
        parts.append(log_steps | added)
    if len(parts) < 2:
        return parts[0] if parts else {}
    joined = concatenate(parts)
    joined = take(joined, np.argsort(joined["start_s"], kind="stable"))

    # Where one file fills a hole in another, the intervals at the hole's edges are in neither.
    interval_s = max(log.interval_s for log in test)
    pauses_s = joined["start_s"][1:] - joined["end_s"][:-1]
    changes_file = np.diff(joined["source"]) != 0
    carries_on = changes_file & (np.diff(joined["direction"]) == 0) & joined["lacks_first_interval"][1:]
    carries_on &= (pauses_s > 0) & (pauses_s <= MAX_BRIDGED_INTERVALS * interval_s)
    joined["before_gap"] &= ~np.append(changes_file & (pauses_s <= interval_s), False)
    missed_ah = carries_on * pauses_s * joined["end_current_a"][:-1] / HOUR_S
    return _with_added_charge(joined, np.append(0, missed_ah))


def _bridge_files(tests: list[LogsOfTest], parts: list[Frame]) -> tuple[list[Frame], list[Finding]]:
    """Add the charge that flowed between consecutive files to their steps. Warn where it is uncertain.

    `parts` holds the steps of each of the `tests`.
    """
    parts = list(parts)
    largest_ah = max((part["capacity_ah"].max() for part in parts if length(part)), default=0)
    findings = []
    for index in range(1, len(tests)):
        earlier = parts[index - 1]
        warning = None
        if pause_s := _bridgeable_pause_s(tests[index - 1], tests[index]):
            parts[index], uncertainty_ah = _bridge(earlier, parts[index], _test_span(tests[index])[0], pause_s)
            if length(earlier):
                parts[index - 1] = earlier | {"before_gap": np.append(earlier["before_gap"][:-1], False)}
            if pause_s > UNCERTAIN_S and uncertainty_ah > UNCERTAIN_SHARE * largest_ah:
                warning = (
                    "The load changes just before this file begins, "
                    f"so one capacity may be {uncertainty_ah:.2g} Ah off."
                )
        elif length(earlier) and _ends_as_discharge_begins(earlier):
            warning = "The file before this one ends on the first row of a discharge; the rest of that is in neither."
        if warning:
            action = "Export the test as one file, or let the files overlap by a row."
            path = tests[index][0].path
            findings.append(Finding("cell_capacity_uncertain", Severity.WARNING, warning, action, path=path))
    return parts, findings


def _ends_as_discharge_begins(steps: Frame) -> bool:
    """Return whether a log's last row is the first and only row of a discharge."""
    has_one_row = steps["start_s"][-1] == steps["end_s"][-1]
    return bool(steps["direction"][-1] < 0 and steps["before_gap"][-1] and has_one_row)


def _bridgeable_pause_s(earlier: LogsOfTest, later: LogsOfTest) -> float:
    """Return the seconds from one test's last row to the next one's first, if they are few enough to bridge.

    The current can be taken to have flowed on for `MAX_BRIDGED_INTERVALS` logging intervals, and for at least
    `MIN_GAP_S` if the later test's time does not start at zero. Return zero for a longer pause, or if the later test's
    first row comes just after its time zero, since that interval is already counted. An hour's shift for daylight
    saving time is removed.
    """
    start_s = _test_span(later)[0]
    if lead_in_s(start_s, later[0].interval_s):
        return 0.0
    before, after = _clock_span(earlier), _clock_span(later)
    pause_s = after[0] - before[1] if before and after else start_s - _test_span(earlier)[1]
    if after and abs(round(pause_s / HOUR_S)) == 1 and clocks_may_change(after[0]):
        pause_s -= round(pause_s / HOUR_S) * HOUR_S
    longest_s = MAX_BRIDGED_INTERVALS * max(log.interval_s for log in (*earlier, *later))
    if start_s > 0:  # The test time runs on, so the pause is judged as one within a file is.
        longest_s = max(longest_s, MIN_GAP_S)
    return pause_s if 0 < pause_s <= longest_s else 0.0


def _bridge(earlier: Frame, later: Frame, start_s: float, pause_s: float) -> tuple[Frame, float]:
    """Add the charge that flowed in the pause between two files to the later file's first step.

    Nothing is added unless the later file opens under load, and either the current keeps its direction or the test time
    runs on. Return the later file's steps, and the uncertainty of the discharge capacity in Ah.
    """
    current_before = current_after = 0.0
    if length(earlier) and earlier["before_gap"][-1]:
        current_before = earlier["direction"][-1] * earlier["end_current_a"][-1]
    if length(later) and later["start_s"][0] == start_s:
        current_after = later["direction"][0] * later["current_a"][0]
    carries_on = current_before * current_after > 0
    if carries_on or (current_after and start_s > 0):
        missed_ah = np.zeros(length(later))
        missed_ah[0] = abs(current_before if carries_on else current_after) * pause_s / HOUR_S
        later = _with_added_charge(later, missed_ah)
    discharge_current_change_a = abs(min(current_before, 0) - min(current_after, 0))
    return later, discharge_current_change_a * pause_s / HOUR_S


def _with_added_charge(steps: Frame, added_ah: Array) -> Frame:
    """Return the steps with `added_ah` added to their capacity, and the matching energy at their start voltage."""
    return steps | {
        "capacity_ah": steps["capacity_ah"] + added_ah,
        "energy_wh": steps["energy_wh"] + added_ah * steps["start_v"],
    }
