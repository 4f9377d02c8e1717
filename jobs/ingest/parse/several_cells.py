"""Finds the separate cells in a file that has no `cell_id` column, by another column or by worksheet.

A column's `labels` are its distinct texts, and its `codes` are each row's index among them, or -1 if it is empty.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.frames import run_starts
from fadecast.jobs.ingest.parse.headers.layout import Field
from fadecast.jobs.ingest.parse.headers.vocabulary import POSSIBLE_IDS, direction_of_state
from fadecast.jobs.ingest.parse.raw_table import RawTable, TableKind
from fadecast.jobs.ingest.parse.values.labels import clean_label, encode_labels
from fadecast.jobs.ingest.quantities import AGES, CAPACITY_MEASURES
from fadecast.schemas.arrays import Array
from fadecast.schemas.measurement_columns import CLOCK, CYCLE, TIME, VOLTAGE

# The columns along which a cell's rows advance.
AXES = (*AGES, CLOCK, TIME)
CELL_WORD = re.compile(r"(cell|battery)[ _]?(n[oru]|code|label|#)", re.IGNORECASE)
PART_OF_A_TEST = re.compile(r"phase|stage|step|protocol|test|run|part|type|note|comment|operator|date|time", re.I)
WITHIN_A_CYCLE = re.compile(r"step|half|segment|rate|current|direction|^ns$", re.IGNORECASE)
MIN_ROWS_IN_A_STEP = 5
# A capacity has clearly faded once it has had this many cycles, and has fallen under this share of its first.
CYCLES_TO_SHOW_FADE = 10
CLEARLY_FADED = 0.97
RESTARTS_TO_EXAMINE = 10
# The first and the last capacity are each the median of this many cycles, so that one bad reading does not count.
CYCLES_TO_AVERAGE = 3
# Two sheets hold one test if this share of their common rows agree, to this relative tolerance.
AGREEMENT_TOLERANCE = 1e-4
AGREEING_SHARE = 0.9
CHANNEL_SHEET = re.compile(r"channel[_ -]?(\d+(?:-\d+)?)", re.IGNORECASE)
CELL_SHEET = re.compile(r"(cell|batt|sample|specimen|dut|zelle|电池|电芯|样品)", re.IGNORECASE)
PART_SHEET = re.compile(r"(cycle|part|step|(dis)?charge|run|day|week|record|detail)(?![a-z])", re.IGNORECASE)
UNNAMED_SHEET = re.compile(r"(sheet|tabelle|feuil|hoja|工作表)? ?\d+", re.IGNORECASE)


class SheetTable(NamedTuple):
    """A table, with the name of the worksheet that it was found on."""

    sheet_name: str
    table: RawTable


def find_id_column(
    table: RawTable, candidates: Mapping[str, Field], columns: Mapping[int, pa.Array]
) -> tuple[RawTable, Field | None]:
    """Look among the `candidates` for a column that tells several cells apart.

    Return the table with the first such column as its `cell_id`, and that column's field. The field is None if there is
    no such column, or the table already names several cells. Either way, ids in merged Excel cells are filled down.
    `columns` holds the sheet's values by index.
    """
    if len(table.labels.get("cell_id", ())) > 1:
        return table.with_columns({"cell_id": _fill_down(table.columns["cell_id"])}), None
    if table.kind == TableKind.CYCLES and _has_each_age_once(table):
        candidates = {quantity: field for quantity, field in candidates.items() if quantity in POSSIBLE_IDS}
    for quantity, field in candidates.items():
        values = columns[field.index]
        max_cells = len(values) / 2 + 1  # Cells have two rows or more, on average.
        if not 1 < pc.count_distinct(values).as_py() <= max_cells:
            continue
        labels, codes = encode_labels(values)
        codes = _fill_down(codes)
        if len(labels) > 1 and _are_cell_ids(table, quantity, field.header, labels, codes):
            hint = replace(table.cell_hint, ids_are_channels=quantity == "channel")
            table = replace(table, labels={**table.labels, "cell_id": labels}, cell_hint=hint)
            finding = Finding.info("several_cells", f"`{field.header}` tells {len(labels):,} cells apart.")
            return table.with_column("cell_id", codes, field.header).with_findings(finding), field
    return table, None


def name_cells_by_sheet(sheets: Sequence[SheetTable]) -> list[RawTable]:
    """Return the tables, each named after its worksheet if the sheets hold different cells."""
    channels = [found[1] if (found := CHANNEL_SHEET.match(name)) else None for name, _ in sheets]
    if len(set(channels) - {None}) > 1:
        return [
            replace(table, cell_hint=replace(table.cell_hint, suffix=channel))
            for (_, table), channel in zip(sheets, channels, strict=True)
        ]
    unnamed = [sheet for sheet in sheets if not _names_its_cell(sheet.table)]
    if any(channels) or not _hold_different_cells(unnamed):
        return [table for _, table in sheets]
    return [table if _names_its_cell(table) else _named_after_sheet(table, name) for name, table in sheets]


def starts_as_new(capacity: Array, row: int) -> bool:
    """Return whether a faded capacity jumps back at `row` to nearer its first value, as with a new cell."""
    first = np.median(capacity[:CYCLES_TO_AVERAGE])
    last = np.median(capacity[max(0, row - CYCLES_TO_AVERAGE) : row])
    has_faded = row >= CYCLES_TO_SHOW_FADE and last < CLEARLY_FADED * first
    return bool(has_faded and np.median(capacity[row : row + CYCLES_TO_SHOW_FADE]) > (first + last) / 2)


def _are_cell_ids(table: RawTable, quantity: str, header: str, labels: list[str], codes: Array) -> bool:
    """Return whether a column's labels name cells, and not rows, steps or stages of one cell's test."""
    if CELL_WORD.match(header):
        return quantity in POSSIBLE_IDS
    are_letters = bool({"A", "B", "a", "b"} & set(labels))  # Then C and D are cells too.
    are_states = any(map(direction_of_state, labels)) and not are_letters
    if are_states or _are_step_labels(table, codes):
        return False
    are_words = not all(re.fullmatch(r"[-+\d.,e]+", label) for label in labels)
    axes = [table.columns[name] for name in AXES if name in table.columns]
    if quantity == "sample":
        return (
            are_words or any(_ranges_overlap(axis, codes) for axis in axes) or _labels_restart_cycle_count(table, codes)
        )
    may_be_ids = (
        quantity in POSSIBLE_IDS
        or (are_words and not PART_OF_A_TEST.search(header))
        or (not WITHIN_A_CYCLE.search(header) and _labels_are_separate_cells(table, codes))
    )
    return may_be_ids and bool(axes) and _ranges_overlap(axes[0], codes)


def _are_step_labels(table: RawTable, codes: Array) -> bool:
    """Return whether the labels are a schedule's step names: they recur in long runs while time goes on."""
    run_count = len(run_starts(codes))
    labels_recur = run_count > codes.max() + 1
    runs_are_long = run_count < len(codes) / MIN_ROWS_IN_A_STEP
    time_runs_on = TIME in table.columns and not np.any(np.diff(table.columns[TIME]) < 0)
    return time_runs_on and labels_recur and runs_are_long


def _labels_restart_cycle_count(log: RawTable, codes: Array) -> bool:
    """Return whether each label covers one unbroken run of rows, and the cycle number restarts with each new label."""
    if CYCLE not in log.columns:
        return False
    starts = run_starts(codes)[1:]
    cycle = log.columns[CYCLE]
    has_one_run_each = len(starts) == codes.max()
    return has_one_run_each and bool(np.all(cycle[starts] <= 1) and np.any(cycle[starts] < cycle[starts - 1]))


def _labels_are_separate_cells(table: RawTable, codes: Array) -> bool:
    """Return whether a column's labels divide a per-cycle table into different cells.

    Each label must have each cycle only once. The labels must also be interleaved, with more than two runs of rows per
    label on average, or the capacity must jump back to that of a new cell where the label changes.
    """
    capacity = next((table.columns[name] for name in CAPACITY_MEASURES if name in table.columns), None)
    if capacity is None or table.kind != TableKind.CYCLES or not _has_each_age_once(table, codes):
        return False
    starts = run_starts(codes)[1:]
    alternate = len(starts) > 2 * codes.max() + 1
    return alternate or any(starts_as_new(capacity, start) for start in starts[:RESTARTS_TO_EXAMINE])


def _has_each_age_once(table: RawTable, codes: Array | None = None) -> bool:
    """Return whether the table gives each cycle or other age only once. With `codes`, once for each label."""
    ages = next((table.columns[name] for name in AGES if name in table.columns), np.zeros(0))
    pairs = ages if codes is None else ages + 1j * codes  # A complex number is the quickest pair to sort.
    pairs = pairs[~np.isnan(ages)]
    return len(np.unique(pairs)) == len(pairs)


def _ranges_overlap(axis: Array, codes: Array) -> bool:
    """Return whether the labels' ranges of cycles or times mostly overlap.

    With the ranges sorted by their start, at least half of those after the first must start before an earlier one ends.
    """
    has_label = codes >= 0
    first = np.full(codes.max() + 1, np.inf)
    last = np.full(codes.max() + 1, -np.inf)
    np.fmin.at(first, codes[has_label], axis[has_label])
    np.fmax.at(last, codes[has_label], axis[has_label])
    order = np.argsort(first)
    latest_end_so_far = np.maximum.accumulate(last[order])[:-1]
    return bool(np.mean(first[order][1:] < latest_end_so_far) >= 0.5)


def _fill_down(codes: Array) -> Array:
    """Return the codes with each id repeated down the empty rows below it, if they look like merged Excel cells.

    That is so if each id occurs once, the first row has one, and at least half of the rows are empty.
    """
    named_rows = np.flatnonzero(codes >= 0)
    label_count = codes.max() + 1
    is_mostly_empty = len(named_rows) <= len(codes) / 2
    if len(named_rows) == label_count and is_mostly_empty and codes[0] >= 0:
        return np.repeat(codes[named_rows], np.diff(named_rows, append=len(codes)))
    return codes


def _names_its_cell(table: RawTable) -> bool:
    """Return whether the table's header or its id column gives its cell a name."""
    return bool(table.cell_hint.name or table.labels.get("cell_id"))


def _named_after_sheet(table: RawTable, sheet_name: str) -> RawTable:
    """Return the table with its cell named after the worksheet, and a finding that says so.

    The sheet's name becomes a suffix to the name that the file's path gives if it is a default such as `Sheet1`, or if
    the sheet holds several unnamed cells.
    """
    hint = table.cell_hint
    if hint.suffix or UNNAMED_SHEET.fullmatch(sheet_name):
        hint = replace(hint, suffix="-".join(filter(None, (clean_label(sheet_name), hint.suffix))))
    else:
        hint = replace(hint, name=clean_label(sheet_name))
    finding = Finding.info("several_cells", "Each worksheet is read as a cell of its own.")
    return replace(table, cell_hint=hint).with_findings(finding)


def _hold_different_cells(sheets: Sequence[SheetTable]) -> bool:
    """Return whether the worksheets are of different cells, by their names or else by their values."""
    names = {name for name, _ in sheets}
    if len(names) < 2:
        return False
    if all(map(CELL_SHEET.match, names)):
        return True
    if all(map(PART_SHEET.match, names)):
        return False
    return any(_tables_contradict(first.table, second.table) for first, second in combinations(sheets, 2))


def _tables_contradict(first: RawTable, second: RawTable) -> bool:
    """Return whether two tables disagree in voltage or capacity over the cycles or times that both cover.

    The second is interpolated at the first's rows. They disagree if less than `AGREEING_SHARE` of those rows match.
    """
    shared = first.columns.keys() & second.columns.keys()
    axis = next((name for name in AXES if name in shared), None)
    measure = next((name for name in (VOLTAGE, *CAPACITY_MEASURES) if name in shared), None)
    if not axis or not measure:
        return False
    first_axis, second_axis = first.columns[axis], second.columns[axis]
    start = np.fmin.reduce(second_axis, initial=np.inf)
    end = np.fmax.reduce(second_axis, initial=-np.inf)
    is_inside = (first_axis >= start) & (first_axis < end)
    if not is_inside.any():
        return False
    expected = np.interp(first_axis[is_inside], second_axis, second.columns[measure])
    agrees = np.isclose(first.columns[measure][is_inside], expected, rtol=AGREEMENT_TOLERANCE)
    return bool(agrees.mean() < AGREEING_SHARE)
