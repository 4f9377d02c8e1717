"""Decides which rows each of a cell's logs keeps: copies count once, and contradictions are never merged.

A log's `compared_id` is a hash of the logs that it was last compared with. While that stays the same, the comparison is
not made again. Its `origin_id` is the id that it got when it was read, which no comparison changes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fadecast.jobs.ingest.cycles.cell_samples import CellSamples, SamplesLostError
from fadecast.jobs.ingest.cycles.compare_samples import find_contradiction, share_not_covered, time_shift_between
from fadecast.jobs.ingest.cycles.date_order import agree_on_date_order
from fadecast.jobs.ingest.findings import Finding, Severity
from fadecast.jobs.ingest.frames import length, without_null_columns
from fadecast.jobs.ingest.repair.steps import summarise_steps
from fadecast.jobs.ingest.repair.timeline import clocks_may_change
from fadecast.jobs.ingest.source import Source, stable_id
from fadecast.schemas.arrays import Array, Frame, take
from fadecast.schemas.measurement_columns import TIME
from fadecast.schemas.units import HOUR_S

# A file is compared with this many earlier ones at most, which keeps thousands of undated files linear.
MAX_COMPARISONS = 64


@dataclass(frozen=True)
class RevisedLog:
    """A log whose rows must be stored anew, under its new `source_id`."""

    source: Source
    is_kept: Array
    """For each sample, whether it counts. The others are set aside."""
    steps: Frame


@dataclass(frozen=True)
class ReconciledLogs:
    """A cell's logs once they have been compared with each other."""

    sources: Sequence[Source]
    steps: Mapping[int, Frame]
    """By `source_id`."""
    revised: tuple[RevisedLog, ...]
    findings: Sequence[Finding]


class _ComparedLog(NamedTuple):
    """A log after comparison with the cell's other logs, with how much of each of its rows counts."""

    source: Source
    share: Array | None = None
    """The share of each row's charge that counts, and NaN for none. None if that is as it is stored."""


def reconcile_logs(logs: Sequence[Source], steps: Mapping[int, Frame], samples: CellSamples) -> ReconciledLogs:
    """Compare a cell's logs where they overlap, so that repeated rows count once and contradicting logs keep none.

    The result does not depend on the order in which they arrived. A log whose samples are lost is not compared row by
    row, and keeps the steps that the others do not repeat.
    """
    logs, findings = agree_on_date_order(logs)
    without_samples: list[Source] = []
    while True:
        lost_ids = {log.origin_id for log in without_samples}
        try:
            compared_logs = list(_compare_all([log for log in logs if log.origin_id not in lost_ids], samples))
            revised = tuple(_revise(source, share, samples) for source, share in compared_logs if share is not None)
            break
        except SamplesLostError as error:
            without_samples.append(error.source)

    compared = [source for source, _ in compared_logs]
    steps_by_id = {log.source_id: steps.get(log.source_id, {}) for log in compared}
    steps_by_id |= {log.source.source_id: without_null_columns(log.steps) for log in revised}
    others = list(steps_by_id.values())
    for log in without_samples:
        steps_by_id[log.source_id] = _steps_not_repeated(steps.get(log.source_id, {}), others)
    detail = "Other files of the cell hold these rows too; they are counted once."
    findings += [
        Finding("cell_overlap", Severity.INFO, detail, rows=log.rows - log.rows_kept, path=log.path)
        for log in compared
        if log.rows_kept < log.rows and not log.conflict
    ]
    sources = sorted([*compared, *without_samples], key=lambda log: (log.path, log.sheet))
    return ReconciledLogs(sources, steps_by_id, revised, findings)


def _revise(log: Source, share: Array, samples: CellSamples) -> RevisedLog:
    """Return the log's kept rows and recomputed steps, given the `share` of each row's charge that counts."""
    return RevisedLog(log, ~np.isnan(share), summarise_steps(samples.load(log), share))


def _steps_not_repeated(steps: Frame, other_logs: Sequence[Frame]) -> Frame:
    """Return a log's steps without those that another log repeats, for a log whose samples are lost.

    Another log repeats all steps in its time span if it has at least one identical step.
    """
    for other in filter(None, other_logs):
        if not length(steps):
            break
        _, in_steps, in_other = np.intersect1d(steps["start_s"], other["start_s"], return_indices=True)
        if np.isclose(steps["capacity_ah"][in_steps], other["capacity_ah"][in_other], rtol=1e-7, atol=0).any():
            steps = take(steps, (steps["start_s"] < other["start_s"][0]) | (steps["start_s"] > other["end_s"][-1]))
    return steps


def _compare_all(logs: Sequence[Source], samples: CellSamples) -> Iterator[_ComparedLog]:
    """Compare the logs that overlap, and yield the result for each log.

    If two logs contradict each other, every log in their overlapping group loses all its rows.
    """
    for group in _overlapping_groups(logs):
        group_id = stable_id(*map(_version_of, group))
        if all(log.conflict and log.compared_id == group_id for log in group):
            yield from map(_ComparedLog, group)
            continue
        compared_logs = _compare_in_order(group, samples)
        if isinstance(compared_logs, str):
            compared_logs = [
                _with_kept_share(log, np.full(log.rows, np.nan), group_id, conflict=compared_logs) for log in group
            ]
        yield from compared_logs


def _version_of(log: Source) -> tuple[int, int, float]:
    """Return the fields of a log that can change the result of a comparison, for hashing into a `compared_id`."""
    return log.origin_id, log.rows, log.clock_shift_s


def _overlapping_groups(logs: Sequence[Source]) -> list[list[Source]]:
    """Return the logs in groups that may overlap in time, each sorted by start and then by end.

    That is the order of priority: rows that two logs share are kept by the first. If any log has no dates, all form one
    group.
    """
    spans = {log.origin_id: span for log in logs if (span := log.clock_span)}
    if len(spans) < len(logs):  # Without dates, any log may overlap any other.
        return [sorted(logs, key=_order_by_test_time)]
    groups: list[list[Source]] = []
    latest_end = -np.inf
    for log in sorted(logs, key=lambda log: (spans[log.origin_id], len(log.path), log.path, log.sheet)):
        start, end = spans[log.origin_id]
        if start > latest_end:
            groups.append([])
        groups[-1].append(log)
        latest_end = max(latest_end, _latest_possible(end))
    return groups


def _order_by_test_time(log: Source) -> tuple[object, ...]:
    """Return a key that sorts logs by the test time at which they start.

    Ties go to a log with dates, then to the earlier end, and then to the shorter path.
    """
    return round(log.start_s), log.clock_span is None, round(log.end_s), len(log.path), log.path, log.sheet


def _compare_in_order(group: Sequence[Source], samples: CellSamples) -> list[_ComparedLog] | str:
    """Compare each log with those before it. Return the results, or the message about the first contradiction.

    Only the last `MAX_COMPARISONS` earlier logs that keep any rows are compared with it.
    """
    compared_logs = []
    owners: list[Source] = []
    kept_rows: dict[int, Frame] = {}
    compared_id = None  # Stands for this log and all before it, so that an unchanged comparison is not made again.
    for index, log in enumerate(group):
        if index or log.clock_shift_s:
            previous_and_this = group[max(0, index - 1) : index + 1]
            compared_id = stable_id(*map(_version_of, previous_and_this), compared_id)
        others_to_compare = [owner for owner in owners[-MAX_COMPARISONS:] if _may_overlap(log, owner)]
        compared_log: _ComparedLog | str
        if log.compared_id == compared_id and not log.conflict:
            compared_log = _ComparedLog(log)
        elif not others_to_compare:
            compared_log = _with_kept_share(log, np.ones(log.rows), compared_id)
        else:
            for other in others_to_compare:
                if other.origin_id not in kept_rows:
                    kept_rows[other.origin_id] = samples.load(other, only_kept=True)
            other_rows = [(other, kept_rows[other.origin_id]) for other in others_to_compare]
            compared_log = _compare(log, samples.load(log), other_rows, compared_id)
        if isinstance(compared_log, str):
            return compared_log
        if compared_log.source.rows_kept:
            owners.append(compared_log.source)
            if compared_log.share is not None and len(group) > 1:
                kept_rows[log.origin_id] = take(samples.load(log), ~np.isnan(compared_log.share))
        compared_logs.append(compared_log)
    return compared_logs


def _compare(
    log: Source, rows: Frame, others_to_compare: Sequence[tuple[Source, Frame]], compared_id: int | None
) -> _ComparedLog | str:
    """Compare a log's `rows` with the rows that earlier logs keep.

    Return the log with the share of each row that they lack, marked with `compared_id`. If one of them contradicts it,
    return the message that says so.
    """
    share = np.ones(length(rows))
    same_test: Source | None = None
    test_shift_s = 0.0
    for other, other_rows in others_to_compare:
        shift_s = time_shift_between(rows, other_rows)
        if shift_s is None:
            if contradiction := find_contradiction(log, rows, other, other_rows):
                return contradiction
            continue
        share *= share_not_covered(rows[TIME] + shift_s, other_rows, log.interval_s)
        if same_test is None:
            same_test = other
            test_shift_s = other.test_shift_s + shift_s
    compared_log = _with_kept_share(log, share, compared_id)
    if same_test is None:
        return compared_log
    return compared_log._replace(
        source=replace(compared_log.source, test_id=same_test.test_id, test_shift_s=test_shift_s)
    )


def _with_kept_share(log: Source, share: Array, compared_id: int | None, conflict: str | None = None) -> _ComparedLog:
    """Return the result of a comparison in which a log keeps this `share` of each row's charge.

    A share of NaN sets the row aside. `compared_id` and any `conflict` message are recorded in the source. A log that
    does not keep all its rows as they were read gets a new `source_id`.
    """
    is_whole = bool(np.all(share == 1)) and not log.clock_shift_s
    updated = replace(
        log,
        source_id=log.origin_id if is_whole else stable_id(log.origin_id, compared_id, conflict),
        rows_kept=int(np.sum(~np.isnan(share))),
        compared_id=compared_id,
        conflict=conflict,
        test_id=log.origin_id,
        test_shift_s=0.0,
    )
    if updated.source_id == log.source_id:
        return _ComparedLog(updated)
    return _ComparedLog(replace(updated, bookmark=None), share)


def _latest_possible(end_unix_s: float) -> float:
    """Return the latest time that a log may hold: its last, plus an hour if daylight saving may change around then."""
    return end_unix_s + HOUR_S if clocks_may_change(end_unix_s) else end_unix_s


def _may_overlap(log: Source, earlier: Source) -> bool:
    """Return whether two logs cover some of the same time: by the clock if both have one, and else by test time."""
    if log.clock_span and earlier.clock_span:
        (start, end), (earlier_start, earlier_end) = log.clock_span, earlier.clock_span
        return start <= _latest_possible(earlier_end) and earlier_start <= end
    return log.start_s <= earlier.end_s and earlier.start_s <= log.end_s
