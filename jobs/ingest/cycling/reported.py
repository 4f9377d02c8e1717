"""Per-cycle tables: one table's rows made sound, and several tables of one cell made into one life."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from jobs.ingest.cycling.order import natural
from jobs.ingest.cycling.sampling import quantile, resolution
from jobs.ingest.cycling.scales import NOMINAL_RANGE
from schemas.frames import Array, Frame, concatenate, is_null, length, nulls_like, run_starts, take
from schemas.logs import Finding, Reading, RefusalError, Source

CAPACITY = "discharge_capacity_ah"
TOTALS = (CAPACITY, "charge_capacity_ah", "discharge_energy_wh", "charge_energy_wh")
SAME_CAPACITY = 0.005


def settle_signs(reading: Reading) -> None:
    """Some cyclers give what leaves the cell a minus."""
    for name in (name for name in (CAPACITY, "discharge_energy_wh", "discharge_current_a") if name in reading.columns):
        values = reading.columns[name]
        if np.sum(values < 0) > np.sum(values > 0):
            reading.columns[name] = -values
            if name == CAPACITY:
                reading.note("capacity_sign", "The discharge capacities are negative; their sign is dropped.")


def settle_table_units(reading: Reading, nominal: Callable[[], float | None]) -> None:
    if CAPACITY in reading.unitless:
        typical, nominal_ah = quantile(reading.columns[CAPACITY], 0.75), nominal() or np.nan
        scales = [
            scale for scale in (1, 1e-3) if NOMINAL_RANGE[0] / 2 < typical * scale / nominal_ah < NOMINAL_RANGE[1]
        ]
        header = reading.headers[CAPACITY]
        if not scales:
            raise RefusalError(
                f"`{header}` names no unit. Call it `discharge_capacity_ah` or `discharge_capacity_mah`, map it in the "
                "setting `ingest.columns`, or give the cell's nominal capacity in cells.csv."
            )
        for name in reading.unitless & {CAPACITY, "charge_capacity_ah"}:
            reading.columns[name] = reading.columns[name] * scales[0]
        reading.note(
            "unit_inferred", f"`{header}` is read in {'Ah' if scales[0] == 1 else 'mAh'}, as fits the nominal capacity."
        )


def settle_cycle_numbers(reading: Reading) -> None:
    """Leaves one cell's rows in order, each cycle once. `cycler_cycle` keeps the table's own numbers."""
    reading.columns["cycler_cycle"] = cycle = reading.columns["cycle"]
    if np.any(cycle[1:] <= cycle[:-1]):
        _renumber_restarts(reading)
        reading.columns = take(reading.columns, np.argsort(reading.columns["cycle"], kind="stable"))
        cycle = reading.columns["cycle"]
        capacity = reading.columns.get(CAPACITY, np.zeros(len(cycle)))
        starts = run_starts(cycle)
        differ = np.maximum.reduceat(capacity, starts) > np.minimum.reduceat(capacity, starts) * (1 + 1e-4)
        reading.reject({"cycle_given_twice": np.repeat(differ, np.diff(starts, append=len(cycle)))})
        reading.drop_repeats(np.diff(reading.columns["cycle"], prepend=-1) == 0)
    _undo_running_totals(reading)


def _renumber_restarts(reading: Reading) -> None:
    cycle, capacity = reading.columns["cycle"], reading.columns.get(CAPACITY)
    backs = np.flatnonzero(cycle[1:] < cycle[:-1]) + 1
    if capacity is None or not len(backs) or len(backs) > len(cycle) / 3:
        return
    renumbered, previous = cycle.copy(), 0
    for start, stop in zip(backs, [*backs[1:], len(cycle)], strict=True):
        earlier = {"cycle": cycle[previous:start], CAPACITY: capacity[previous:start]}
        later = {"cycle": cycle[start:stop], CAPACITY: capacity[start:stop]}
        if cycle[start] <= 1 and stop - start > 1 and _agree(earlier, later) is False:
            renumbered[start:] += renumbered[:start].max() + 1 - renumbered[start]
            previous = int(start)
            reading.note("cycles_restart", "The cycle number starts again inside the table; it is continued.")
    reading.columns["cycle"] = renumbered


def _undo_running_totals(reading: Reading) -> None:
    """Arbin's statistics carry their counters on from cycle to cycle."""
    for name in (name for name in TOTALS if name in reading.columns and reading.rows >= 2):
        totals = reading.columns[name]
        rises = np.diff(totals)
        usual = quantile(rises, 0.5)
        needed = 0.5 if reading.rows < 4 else 0.0
        steady = usual > needed * totals[0] and np.mean(np.abs(rises - usual) < 0.3 * usual) > 0.6
        if steady and np.mean(rises >= 0) > 0.8 and 0 <= totals[0] < 1.5 * usual and totals.max() > 1.4 * usual:
            reading.columns[name] = np.append(totals[0], np.where(rises < 0, totals[1:], rises))
            reading.note(
                "running_totals", f"`{reading.headers[name]}` is a running total; each cycle gets its own part."
            )


def merge_tables(sources: Sequence[Source], rows: Mapping[int, Frame]) -> tuple[Frame, list[Source], list[Finding]]:
    """The cell's rows with each one's `source`, and the sources with their counts brought up to date."""
    tables = {place: rows[source.source_id] for place, source in enumerate(sources)}
    merged: Frame = {}
    judged, findings, offset = list(sources), [], 0.0
    for place in sorted(tables, key=lambda p: _rank(sources[p], tables[p], tables)):
        table = tables[place] | {"source": np.full(length(tables[place]), float(place))}
        shifted = table | {"cycle": table["cycle"] + offset}
        verdicts = (_agree(merged, shifted), _agree(merged, table))
        if verdicts[0] is not True and verdicts[1] is True:
            shifted = table
        elif False in verdicts and True not in verdicts and table["cycle"][0] <= 1:
            offset = merged["cycle"].max() + 1 - table["cycle"][0]
            shifted = table | {"cycle": table["cycle"] + offset}
            detail = f"Its cycle numbers start again; they are continued from {shifted['cycle'][0]:.0f}."
            action = "If it is another cell, give it its own folder or id."
            findings.append(Finding("cell_cycles_restart", "warning", detail, action, path=sources[place].path))
        elif verdicts[0] is False:
            return {}, _in_conflict(sources, sources[place]), []
        merged, added = _combined(merged, shifted)
        judged[place] = replace(sources[place], rows_kept=added, conflict=None)
    return merged, judged, findings


def _rank(source: Source, table: Frame, tables: Mapping[int, Frame]) -> tuple[object, ...]:
    dated = all("start_time" in other or "end_time" in other for other in tables.values() if CAPACITY in other)
    began = np.fmin.reduce(table.get("start_time", table.get("end_time", np.zeros(1)))) if dated else 0
    return CAPACITY not in table, float(began), natural(source.path.rpartition(".")[0]), source.path, source.sheet


def _agree(first: Frame, second: Frame) -> bool | None:
    """None if they share no cycle that both give a capacity."""
    if CAPACITY not in first or CAPACITY not in second:
        return None
    _, ours, theirs = np.intersect1d(first["cycle"], second["cycle"], return_indices=True)
    if not len(ours):
        return None
    ours, theirs = first[CAPACITY][ours], second[CAPACITY][theirs]
    # An export's last cycle may have been unfinished, so it has no vote unless it is the only one.
    voters = slice(None, -1 if len(ours) > 1 else None)
    same = np.abs(ours - theirs) <= _rounding(ours, theirs)
    return bool(same[voters].mean() > 0.8 or (len(ours) == 1 and second["cycle"][0] > 1 and theirs[0] > ours[0]))


def _rounding(first: Array, second: Array) -> Array:
    return np.asarray(0.55 * min(max(resolution(first), resolution(second)), 0.01 * first.max()) + 1e-5 * first)


def _combined(merged: Frame, table: Frame) -> tuple[Frame, int]:
    """Adds the table's new cycles and columns. Returns also how many of its rows told something new."""
    if not merged:
        return table, length(table)
    _, ours, theirs = np.intersect1d(merged["cycle"], table["cycle"], return_indices=True)
    new = np.ones(length(table), bool)
    new[theirs] = False
    useful = new.copy()
    merged = {name: values.copy() for name, values in merged.items()}
    finished_since = np.zeros(len(ours), bool)
    if len(ours) and CAPACITY in merged and CAPACITY in table and ours[-1] == length(merged) - 1:
        finished_since[-1] = table[CAPACITY][theirs[-1]] > (1 + SAME_CAPACITY) * merged[CAPACITY][-1]
    for name, values in table.items():
        column = merged.setdefault(name, nulls_like(values, length(merged)))
        fills = (is_null(column[ours]) | finished_since) & ~is_null(values[theirs])
        column[ours[fills]] = values[theirs[fills]]
        useful[theirs[fills]] = True
    joined = concatenate([merged, take(table, new)])
    return take(joined, np.argsort(joined["cycle"], kind="stable")), int(useful.sum())


def _in_conflict(sources: Sequence[Source], culprit: Source) -> list[Source]:
    reason = (
        f"{culprit.path} gives cell {culprit.cell_id} other capacities than its other tables do for the same cycles. "
        "If they are different cells, set `ingest.cell_id_pattern`; if one is wrong, remove it with `fadecast forget`."
    )
    return [replace(source, rows_kept=0, conflict=reason) for source in sources]
