"""Merges the per-cycle tables of one cell with each other, and with the cycles from its raw logs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fadecast.jobs.ingest.mending.reported import capacities_agree
from fadecast.jobs.ingest.stitching.order import natural
from fadecast.schemas.frames import Array, Frame, concatenate, is_null, length, nulls_like, take
from fadecast.schemas.logs import Finding, Source

CAPACITY, DAYS = "discharge_capacity_ah", "elapsed_days"
# A last cycle that a later table gives this much more capacity was still running in the earlier one.
FINISHED_SINCE = 0.005
# A table may stop counting at another voltage than the cycler did, which makes up to this much difference.
TABLE_AND_LOG_AGREE = 0.02


def ages_of(table: Frame) -> Array:
    """A table's days in storage, or else its cycle numbers."""
    return table[DAYS] if DAYS in table else table["cycle"]


def merge_tables(sources: Sequence[Source], rows: Mapping[int, Frame]) -> tuple[Frame, list[Source], list[Finding]]:
    """The cell's rows with each one's `source`, and the sources with their counts brought up to date."""
    tables = {place: rows[source.source_id] for place, source in enumerate(sources)}
    if in_storage := any(DAYS in table for table in tables.values()):
        tables = _numbered_by_day(tables)
    if len(sources) == 1 and tables:
        alone = replace(sources[0], rows_kept=length(tables[0]), conflict=None)
        return tables[0] | {"source": np.zeros(alone.rows_kept)}, [alone], []
    merged: Frame = {}
    judged, findings, offset = [replace(source, rows_kept=0, conflict=None) for source in sources], [], 0.0
    for place in sorted(tables, key=lambda place: _rank(sources[place], tables[place], tables)):
        table = tables[place] | {"source": np.full(length(tables[place]), float(place))}
        shifted = table | {"cycle": table["cycle"] + offset}
        agrees_shifted, agrees_as_given = capacities_agree(merged, shifted), capacities_agree(merged, table)
        disagrees = False in (agrees_shifted, agrees_as_given) and not (agrees_shifted or agrees_as_given)
        if agrees_as_given and not agrees_shifted:
            shifted = table
        elif disagrees and table["cycle"][0] <= 1 and not in_storage:
            offset = merged["cycle"].max() + 1 - table["cycle"][0]
            shifted = table | {"cycle": table["cycle"] + offset}
            detail = f"Its cycle numbers start again; they are continued from {shifted['cycle'][0]:.0f}."
            action = "If it is another cell, give it its own folder or id."
            findings.append(Finding("cell_cycles_restart", "warning", detail, action, path=sources[place].path))
        elif agrees_shifted is False:
            return {}, _in_conflict(sources, sources[place]), []
        merged, added = _combined(merged, shifted)
        judged[place] = replace(judged[place], rows_kept=added)
    return merged, judged, findings


def with_table(logged: Frame, rows: Frame) -> tuple[Frame, Array, list[Finding]]:
    """The logs' cycles plus those that only a table holds, and the source of each table row that the logs repeat."""
    if not logged:
        return rows, np.zeros(0), []
    # A table counts as the cycler does, which may begin at zero.
    numbers = logged.get("cycler_cycle", logged["cycle"])
    numbers = numbers if np.all(np.diff(numbers) > 0) else logged["cycle"]
    rows = rows | {"cycle": rows["cycle"] + (logged["cycle"][0] - numbers[0])}
    shared, ours, theirs = np.intersect1d(logged["cycle"], rows["cycle"], return_indices=True)
    differ = np.abs(logged[CAPACITY][ours] - rows[CAPACITY][theirs]) > TABLE_AND_LOG_AGREE * logged[CAPACITY][ours]
    differ &= logged["kind"][ours] != "partial"
    findings = []
    if differ.any():
        first = shared[differ][0]
        detail = f"A per-cycle table and the raw logs disagree, first in cycle {first:.0f}; the logs are used."
        findings.append(Finding("cell_table_disagrees", "warning", detail, "Check the table.", int(differ.sum())))
    numeric = {name: values.astype(float) if values.dtype.kind in "bi" else values for name, values in logged.items()}
    joined = concatenate([numeric, take(rows, ~np.isin(rows["cycle"], shared))])
    return take(joined, np.argsort(joined["cycle"], kind="stable")), rows["source"][theirs], findings


def _numbered_by_day(tables: Mapping[int, Frame]) -> dict[int, Frame]:
    """The tables that count in days, with one `cycle` number for each day in any of them."""
    by_day = {place: table for place, table in tables.items() if DAYS in table}
    days = np.unique(np.concatenate([table[DAYS] for table in by_day.values()]))
    return {place: table | {"cycle": np.searchsorted(days, table[DAYS]) + 1.0} for place, table in by_day.items()}


def _rank(source: Source, table: Frame, tables: Mapping[int, Frame]) -> tuple[object, ...]:
    """Orders tables by date if all have dates, else by name. Those without capacities come last."""
    dated = all("start_time" in other or "end_time" in other for other in tables.values() if CAPACITY in other)
    began = np.fmin.reduce(table.get("start_time", table.get("end_time", np.zeros(1)))) if dated else 0
    return CAPACITY not in table, float(began), natural(source.path.rpartition(".")[0]), source.path, source.sheet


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
        finished_since[-1] = table[CAPACITY][theirs[-1]] > (1 + FINISHED_SINCE) * merged[CAPACITY][-1]
    for name, values in table.items():
        column = merged.setdefault(name, nulls_like(values, length(merged)))
        fills = (is_null(column[ours]) | finished_since) & ~is_null(values[theirs])
        column[ours[fills]] = values[theirs[fills]]
        useful[theirs[fills]] = True
    joined = concatenate([merged, take(table, new)])
    return take(joined, np.argsort(joined["cycle"], kind="stable")), int(useful.sum())


def _in_conflict(sources: Sequence[Source], culprit: Source) -> list[Source]:
    """The sources with none of their rows kept, and the reason."""
    reason = (
        f"{culprit.path} gives cell {culprit.cell_id} other capacities than its other tables do for the same cycles. "
        "If they are different cells, set `ingest.cell_id_pattern`; if one is wrong, remove it with `fadecast forget`."
    )
    return [replace(source, rows_kept=0, conflict=reason) for source in sources]
