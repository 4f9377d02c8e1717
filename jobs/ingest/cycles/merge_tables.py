"""Merges the per-cycle tables of one cell with each other, and with the cycles from its raw logs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fadecast.jobs.ingest.cycles.join_logs import natural_sort_key
from fadecast.jobs.ingest.findings import Finding, Severity
from fadecast.jobs.ingest.frames import concatenate, is_null, length, nulls_like
from fadecast.jobs.ingest.quantities import CAPACITY, DAYS, THROUGHPUT_KEY, CycleKind, key_of
from fadecast.jobs.ingest.repair.cycle_numbers import capacities_agree
from fadecast.jobs.ingest.source import Source
from fadecast.schemas.arrays import Array, Frame, take

# A last cycle to which a later table gives this share more capacity was still running in the earlier one.
FINISHED_SINCE = 0.005
# A table may stop counting at another voltage than the cycler did, which makes up to this share of difference.
TABLE_AND_LOG_AGREE = 0.02


def merge_tables(sources: Sequence[Source], rows: Mapping[int, Frame]) -> tuple[Frame, list[Source], list[Finding]]:
    """Merge a cell's per-cycle tables, whose `rows` are given by `source_id`, into one with each cycle once.

    Return its rows, the sources with `rows_kept` set to the number that each has added, and findings. The column
    `source` is the index of each row's table in `sources`. A table that restarts the cycle numbers with other
    capacities is numbered on from the earlier ones, with a warning. After any other contradiction, no row is left.
    """
    tables = {index: rows[source.source_id] for index, source in enumerate(sources)}
    keys = {key_of(table) for table in tables.values()}
    key = next((name for name in (DAYS, THROUGHPUT_KEY) if name in keys), "cycle")
    if key != "cycle":
        tables = _number_cycles_by(key, tables)
    merged: Frame = {}
    rows_added = dict.fromkeys(range(len(sources)), 0)
    findings = []
    offset = 0.0  # What the tables since the last restart have added to their cycle numbers.
    for index in _table_order(sources, tables):
        table = tables[index] | {"source": np.full(length(tables[index]), float(index))}
        shifted = table | {"cycle": table["cycle"] + offset}
        # Each of these is None if the table shares no cycle with those merged so far.
        agrees_shifted = capacities_agree(merged, shifted)
        agrees_as_given = capacities_agree(merged, table)
        shares_cycles = agrees_shifted is not None or agrees_as_given is not None
        disagrees = shares_cycles and not (agrees_shifted or agrees_as_given)
        if agrees_as_given and not agrees_shifted:
            shifted = table
        elif disagrees and table["cycle"][0] <= 1 and key == "cycle":
            offset = merged["cycle"].max() + 1 - table["cycle"][0]
            shifted = table | {"cycle": table["cycle"] + offset}
            detail = f"Its cycle numbers start again; they are continued from {shifted['cycle'][0]:.0f}."
            action = "If it is another cell, give it its own folder or id."
            findings.append(Finding("cell_cycles_restart", Severity.WARNING, detail, action, path=sources[index].path))
        elif agrees_shifted is False:
            conflict = _conflict_message(sources[index])
            return {}, [replace(source, rows_kept=0, conflict=conflict) for source in sources], []
        merged, rows_added[index] = _combine(merged, shifted)
    counted = [replace(source, rows_kept=rows_added[index], conflict=None) for index, source in enumerate(sources)]
    return merged, counted, findings


def add_reported_cycles(logged: Frame, reported: Frame) -> tuple[Frame, Array, list[Finding]]:
    """Add to the cycles from a cell's logs those that only its per-cycle tables report.

    Return all the cycles; the `source` of each reported row that was left out because the logs hold that cycle; and a
    warning if the two disagree.
    """
    if not logged:
        return reported, np.zeros(0), []
    # A table counts as the cycler does, which may begin at zero.
    numbers = logged.get("cycler_cycle", logged["cycle"])
    if not np.all(np.diff(numbers) > 0):
        numbers = logged["cycle"]
    reported = reported | {"cycle": reported["cycle"] + (logged["cycle"][0] - numbers[0])}
    shared, in_logs, in_table = np.intersect1d(logged["cycle"], reported["cycle"], return_indices=True)
    logged_ah = logged[CAPACITY][in_logs]
    differ = np.abs(logged_ah - reported[CAPACITY][in_table]) > TABLE_AND_LOG_AGREE * logged_ah
    differ &= logged["kind"][in_logs] != CycleKind.PARTIAL
    findings = []
    if differ.any():
        detail = (
            f"A per-cycle table and the raw logs disagree, first in cycle {shared[differ][0]:.0f}; the logs are used."
        )
        findings.append(Finding.warning("cell_table_disagrees", detail, "Check the table.", int(differ.sum())))
    nullable = {name: values.astype(float) if values.dtype.kind in "bi" else values for name, values in logged.items()}
    joined = concatenate([nullable, take(reported, ~np.isin(reported["cycle"], shared))])
    return _sorted_by_cycle(joined), reported["source"][in_table], findings


def _number_cycles_by(key: str, tables: Mapping[int, Frame]) -> dict[int, Frame]:
    """Return the tables that have the column `key`, with one `cycle` number for each of its values in any of them."""
    keyed = {index: table for index, table in tables.items() if key in table}
    ages = np.unique(np.concatenate([table[key] for table in keyed.values()]))
    return {index: table | {"cycle": np.searchsorted(ages, table[key]) + 1.0} for index, table in keyed.items()}


def _table_order(sources: Sequence[Source], tables: Mapping[int, Frame]) -> list[int]:
    """Return the tables' indices by date if all have dates, else by name. Those without capacities come last."""
    if len(tables) == 1:
        return list(tables)
    are_dated = all("start_time" in table or "end_time" in table for table in tables.values() if CAPACITY in table)

    def sort_key(index: int) -> tuple[object, ...]:
        """Return the key by which the table at this index is sorted."""
        table, source = tables[index], sources[index]
        dates = table.get("start_time", table.get("end_time", np.zeros(1)))
        began = np.fmin.reduce(dates) if are_dated else 0
        stem = source.path.rpartition(".")[0]
        return CAPACITY not in table, float(began), natural_sort_key(stem), source.path, source.sheet

    return sorted(tables, key=sort_key)


def _combine(merged: Frame, table: Frame) -> tuple[Frame, int]:
    """Add a table's new cycles and columns to those merged so far. Return also how many of its rows added anything.

    In a cycle that both hold, the table only fills blanks. But it replaces the last merged cycle if it gives that more
    capacity, since the cycle was then still running.
    """
    if not merged:
        return table, length(table)
    _, in_merged, in_table = np.intersect1d(merged["cycle"], table["cycle"], return_indices=True)
    is_new = np.ones(length(table), bool)
    is_new[in_table] = False
    is_useful = is_new.copy()
    has_finished = np.zeros(len(in_merged), bool)
    if len(in_merged) and CAPACITY in merged and CAPACITY in table and in_merged[-1] == length(merged) - 1:
        has_finished[-1] = table[CAPACITY][in_table[-1]] > (1 + FINISHED_SINCE) * merged[CAPACITY][-1]
    merged = {name: values.copy() for name, values in merged.items()}
    for name, values in table.items():
        column = merged.setdefault(name, nulls_like(values, length(merged)))
        fills = (is_null(column[in_merged]) | has_finished) & ~is_null(values[in_table])
        column[in_merged[fills]] = values[in_table[fills]]
        is_useful[in_table[fills]] = True
    return _sorted_by_cycle(concatenate([merged, take(table, is_new)])), int(is_useful.sum())


def _sorted_by_cycle(rows: Frame) -> Frame:
    """Return the rows in order of their cycle number."""
    return take(rows, np.argsort(rows["cycle"], kind="stable"))


def _conflict_message(table: Source) -> str:
    """Return why a cell's tables cannot be used, when this one contradicts the others."""
    return (
        f"{table.path} gives cell {table.cell_id} other capacities than its other tables do for the same cycles. "
        "If they are different cells, set `ingest.cell_id_pattern`; if one is wrong, remove it with `fadecast forget`."
    )
