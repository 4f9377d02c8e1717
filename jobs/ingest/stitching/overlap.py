"""Compares a cell's logs where they cover the same time: copies count once, and contradictions are never merged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from fadecast.jobs.ingest.mending.sampling import changes, gap_rows, resolution, thinned
from fadecast.jobs.ingest.mending.timeline import HOUR_S, clocks_may_change
from fadecast.schemas.frames import Array, Frame, length, take
from fadecast.schemas.logs import CLOCK, CURRENT, NET, TIME, VOLTAGE, Source, stable_id

Load = Callable[[Source, bool], Frame]
"""A source's stored samples on its present clock: all of them, or (True) only those that it keeps."""

# Two exports are of one test if this share of the rows compared agree.
AGREEING_SHARE = 0.9
# Clocks that overlap for less than this are merely set a little apart.
SHORTEST_CONFLICT_S = 60
# A file is compared with this many earlier ones at most, which keeps thousands of undated files linear.
MOST_COMPARISONS = 64


@dataclass(frozen=True)
class Verdict:
    """A source as it stands after comparison with the others."""

    source: Source
    share: Array | None = None
    """Given if the source's rows must be stored anew: the share of each row's charge that counts, NaN for none."""


class ContradictionError(Exception):
    """Two logs of a cell show different things at the same clock time."""


def reconcile(sources: Sequence[Source], load: Load) -> Iterator[Verdict]:
    """Decides which rows each source keeps, whatever order they arrived in. Reads samples only where one changed."""
    for group in _groups(sources):
        whole = stable_id(*((source.origin_id, source.rows, source.clock_shift_s) for source in group))
        if all(source.conflict and source.compared_id == whole for source in group):
            yield from map(Verdict, group)
            continue
        try:
            yield from list(_compare_in_order(group, load))
        except ContradictionError as contradiction:
            for source in group:
                yield _judged(source, np.full(source.rows, np.nan), whole, conflict=str(contradiction))


def _groups(sources: Sequence[Source]) -> list[list[Source]]:
    """Sources that may overlap. The earlier, and then the shorter, owns the rows that two of them share."""
    spans = {source.origin_id: span for source in sources if (span := source.clock_span)}
    if len(spans) < len(sources):
        return [
            sorted(
                sources,
                key=lambda s: (round(s.start_s), s.clock_span is None, round(s.end_s), len(s.path), s.path, s.sheet),
            )
        ]
    groups: list[list[Source]] = []
    reach = -np.inf
    for source in sorted(sources, key=lambda s: (spans[s.origin_id], len(s.path), s.path, s.sheet)):
        start, end = spans[source.origin_id]
        groups += [[]] if start > reach else []
        groups[-1].append(source)
        reach = max(reach, _latest(end))
    return groups


def _compare_in_order(group: list[Source], load: Load) -> Iterator[Verdict]:
    owners: list[Source] = []
    kept: dict[int, Frame] = {}
    compared = None
    for place, source in enumerate(group):
        if place or source.clock_shift_s:
            compared = stable_id(
                *((s.origin_id, s.rows, s.clock_shift_s) for s in group[max(0, place - 1) : place + 1]), compared
            )
        rivals = [owner for owner in owners[-MOST_COMPARISONS:] if _may_overlap(source, owner)]
        if source.compared_id == compared and not source.conflict:
            verdict = Verdict(source)
        elif not rivals:
            verdict = _judged(source, np.ones(source.rows), compared)
        else:
            kept |= {rival.origin_id: load(rival, True) for rival in rivals if rival.origin_id not in kept}
            verdict = _compare(
                source, load(source, False), [(rival, kept[rival.origin_id]) for rival in rivals], compared
            )
        if verdict.source.rows_kept:
            owners.append(verdict.source)
            if verdict.share is not None and len(group) > 1:
                kept[source.origin_id] = take(load(source, False), ~np.isnan(verdict.share))
        yield verdict


def _judged(
    source: Source,
    share: Array,
    compared: int | None,
    twin: tuple[int, float] | None = None,
    conflict: str | None = None,
) -> Verdict:
    kept = int(np.sum(~np.isnan(share)))
    untouched = bool(np.all(share == 1)) and not source.clock_shift_s
    source_id = source.origin_id if untouched else stable_id(source.origin_id, compared, conflict)
    test_id, test_shift_s = twin or (source.origin_id, 0.0)
    judged = replace(
        source, source_id=source_id, rows_kept=kept, compared_id=compared, conflict=conflict,
        test_id=test_id, test_shift_s=test_shift_s,
    )  # fmt: skip
    return Verdict(judged, None if source_id == source.source_id else share)


def _latest(end_unix_s: float) -> float:
    """The latest time that a log may hold: an hour past its last, if the clocks had just gone back."""
    return end_unix_s + HOUR_S if clocks_may_change(end_unix_s) else end_unix_s


def _may_overlap(source: Source, owner: Source) -> bool:
    if source.clock_span and owner.clock_span:
        return source.clock_span[0] <= _latest(owner.clock_span[1]) and owner.clock_span[0] <= source.clock_span[1]
    return source.start_s <= owner.end_s and owner.start_s <= source.end_s


def _compare(source: Source, samples: Frame, rivals: list[tuple[Source, Frame]], compared: int | None) -> Verdict:
    share, twin = np.ones(length(samples)), None
    for rival, theirs in rivals:
        shift = _alignment(samples, theirs)
        if shift is not None:
            share *= _share_beyond(samples[TIME] + shift, theirs, source.interval_s)
            twin = twin or (rival.test_id, rival.test_shift_s + shift)
        elif CLOCK in samples and CLOCK in theirs:
            _require_apart(source, samples, rival, theirs)
    return _judged(source, share, compared, twin)


def _alignment(ours: Frame, theirs: Frame) -> float | None:
    """What to add to our test time to get theirs, if both are exports of one test."""
    if _same_rows(ours, theirs):
        return 0.0
    if CLOCK not in ours or CLOCK not in theirs:
        return None
    inside = np.flatnonzero((ours[CLOCK] >= theirs[CLOCK].min()) & (ours[CLOCK] <= theirs[CLOCK].max()))
    for row in inside[[0, -1]] if len(inside) else ():
        nearest = np.argmin(np.abs(theirs[CLOCK] - ours[CLOCK][row]))
        shift = float(theirs[TIME][nearest] + (ours[CLOCK][row] - theirs[CLOCK][nearest]) - ours[TIME][row])
        if _same_course(ours, theirs, shift):
            return shift
    return None


def _same_rows(ours: Frame, theirs: Frame) -> bool:
    """Whether the rows are equal but for rounding. Nothing less will do: a restarted test runs a similar course."""
    ours, theirs = sorted((_within(ours, theirs), _within(theirs, ours)), key=length)
    if not length(ours):
        return False
    probes = {name: thinned(ours[name], 300) for name in (TIME, VOLTAGE, CURRENT)}
    slack_s = 0.51 * max(resolution(ours[TIME]), resolution(theirs[TIME]), 0.01)
    first = np.searchsorted(theirs[TIME], probes[TIME] - slack_s)
    twins = np.minimum(first[:, None] + np.arange(3), length(theirs) - 1)
    same = np.abs(theirs[TIME][twins] - probes[TIME][:, None]) <= 2 * slack_s
    for name in (VOLTAGE, CURRENT):
        rounding = 0.55 * min(max(resolution(ours[name]), resolution(theirs[name])), 0.01)
        same &= np.abs(theirs[name][twins] - probes[name][:, None]) <= rounding + 1e-6 * np.abs(probes[name]).max()
    return bool(same.any(axis=1).mean() >= AGREEING_SHARE)


def _within(samples: Frame, other: Frame) -> Frame:
    first, last = np.searchsorted(samples[TIME], [other[TIME][0] - 0.01, other[TIME][-1] + 0.01])
    return take(samples, slice(first, last))


def _same_course(ours: Frame, theirs: Frame, shift: float) -> bool:
    """Whether two logs are equal as far as their sampling and the clock's resolution can show."""
    time = theirs[TIME]
    rows = thinned(np.flatnonzero(np.isnan(_share_beyond(ours[TIME] + shift, theirs, 0))), 500)
    if not len(rows) or len(time) < 2:
        return True
    when = ours[TIME][rows] + shift
    after = np.clip(np.searchsorted(time, when), 1, len(time) - 1)
    to_minutes = any(not np.any(thinned(side[CLOCK]) % 60) for side in (ours, theirs))
    distance = np.minimum(np.abs(when - time[after - 1]), np.abs(time[after] - when)) + (60 if to_minutes else 1)
    doubt = np.minimum(1, 2 * distance / np.maximum(time[after] - time[after - 1], 1e-9))
    same = np.ones(len(rows), bool)
    for name, noise in ((VOLTAGE, 0.0015), (CURRENT, 0.005 * np.abs(theirs[CURRENT]).max())):
        rounding = min(max(resolution(ours[name]), resolution(theirs[name])), 0.01) / 2
        allowed = noise + rounding + doubt * np.abs(theirs[name][after] - theirs[name][after - 1])
        same &= np.abs(np.interp(when, time, theirs[name]) - ours[name][rows]) <= allowed
    return bool(same.mean() >= AGREEING_SHARE)


def _share_beyond(time: Array, theirs: Frame, interval_s: float) -> Array:
    """NaN for our rows that they cover, and for the first row after those, the part of its interval that is ours."""
    gaps = gap_rows(changes(theirs[TIME]))
    gaps = gaps[theirs[NET][gaps] == theirs[NET][gaps - 1]]
    starts, ends = theirs[TIME][np.append(0, gaps)], theirs[TIME][np.append(gaps - 1, -1)]
    slack = min(0.51, 0.4 * interval_s) + 1e-6
    stretch = np.searchsorted(starts - slack, time, "right") - 1
    covered = (stretch >= 0) & (time <= ends[stretch] + slack)
    share = np.where(covered, np.nan, 1.0)
    resumed = np.flatnonzero(covered[:-1] & ~covered[1:]) + 1
    part = (time[resumed] - ends[stretch[resumed]]) / (time[resumed] - time[resumed - 1])
    share[resumed] = np.minimum(part, 1)
    return share


def _require_apart(source: Source, ours: Frame, rival: Source, theirs: Frame) -> None:
    start, end = max(ours[CLOCK][0], theirs[CLOCK][0]), min(ours[CLOCK][-1], theirs[CLOCK][-1])
    after_clock_change = end - start <= HOUR_S and clocks_may_change(start)
    one_after_another = ours[CLOCK][-1] > end and theirs[CLOCK][0] < start
    if end - start <= SHORTEST_CONFLICT_S or (after_clock_change and one_after_another):
        return
    raise ContradictionError(
        f"{rival.path} and {source.path} would both be cell {source.cell_id}, yet they contradict each other from "
        f"{datetime.fromtimestamp(start, UTC):%Y-%m-%d %H:%M}. If they are different cells, give each its own folder "
        "or set `ingest.cell_id_pattern`; if one is wrong, remove it with `fadecast forget`."
    )
