"""Tells apart the cells that share a file under no plain `cell_id`: by another column, or by worksheet."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.readers.columns import clean_label, coded_labels
from fadecast.jobs.ingest.readers.layout import CAPACITIES, Field
from fadecast.jobs.ingest.readers.vocabulary import direction_of_state
from fadecast.schemas.frames import Array, run_starts
from fadecast.schemas.logs import CLOCK, TIME, VOLTAGE, Reading

# Columns that name cells in some files, and in others number rows, or follow one cell from place to place.
POSSIBLE_IDS = ("sample", "barcode", "channel")
AXES = ("cycle", "elapsed_days", CLOCK, TIME)
CELL_WORD = re.compile(r"(cell|battery)[ _]?(n[oru]|code|label|#)", re.IGNORECASE)
PART_OF_A_TEST = re.compile(r"phase|stage|step|protocol|test|run|part|type|note|comment|operator|date|time", re.I)
WITHIN_A_CYCLE = re.compile(r"step|half|segment|rate|current|direction|^ns$", re.IGNORECASE)
FEWEST_ROWS_IN_A_STEP = 5
CYCLES_TO_SHOW_FADE, CLEARLY_FADED = 10, 0.97
CHANNEL_SHEET = re.compile(r"channel[_ -]?(\d+(?:-\d+)?)", re.IGNORECASE)
CELL_SHEET = re.compile(r"(cell|batt|sample|specimen|dut|zelle|电池|电芯|样品)", re.IGNORECASE)
PART_SHEET = re.compile(r"(cycle|part|step|(dis)?charge|run|day|week|record|detail)(?![a-z])", re.IGNORECASE)
UNNAMED_SHEET = re.compile(r"(sheet|tabelle|feuil|hoja|工作表)? ?\d+", re.IGNORECASE)


def split_by_column(reading: Reading, candidates: Mapping[str, Field], raw: Mapping[int, pa.Array]) -> set[int]:
    """Makes the first of `candidates` that tells several cells apart the reading's `cell_id`. Returns its place."""
    if len(reading.labels.get("cell_id", ())) > 1:
        reading.columns["cell_id"] = _filled_down(reading.columns["cell_id"])
        return set()
    if reading.kind == "cycles" and _each_age_once(reading):
        candidates = {quantity: field for quantity, field in candidates.items() if quantity in POSSIBLE_IDS}
    for quantity, field in candidates.items():
        values = raw[field.place]
        if not 1 < pc.count_distinct(values).as_py() <= len(values) / 2 + 1:
            continue
        labels, codes = coded_labels(values)
        codes = _filled_down(codes)
        if len(labels) > 1 and _names_cells(reading, quantity, field.header, labels, codes):
            reading.columns["cell_id"], reading.labels["cell_id"] = codes, labels
            reading.headers["cell_id"] = field.header
            reading.ids_are_channels = quantity == "channel"
            reading.note("several_cells", f"`{field.header}` tells {len(labels):,} cells apart.")
            return {field.place}
    return set()


def _each_age_once(reading: Reading, codes: Array | None = None) -> bool:
    """Whether no cycle or day is there twice, or twice with the same code."""
    ages = reading.columns.get("cycle", reading.columns.get("elapsed_days", np.zeros(0)))
    keys = (ages if codes is None else ages + 1j * codes)[~np.isnan(ages)]
    return len(np.unique(keys)) == len(keys)


def _are_separate_lives(reading: Reading, codes: Array) -> bool:
    """Whether each code has the cycles of a cell of its own: they alternate, or start again from a new cell's."""
    capacity = next((reading.columns[name] for name in CAPACITIES if name in reading.columns), None)
    if capacity is None or reading.kind != "cycles" or not _each_age_once(reading, codes):
        return False
    starts = run_starts(codes)[1:]
    return len(starts) > 2 * codes.max() + 1 or any(starts_as_new(capacity, start) for start in starts[:10])


def starts_as_new(capacity: Array, row: int) -> bool:
    """Whether a capacity that has clearly faded is, from `row` on, nearer to its first value than to its last."""
    first, last = np.median(capacity[:3]), np.median(capacity[max(0, row - 3) : row])
    has_faded = row >= CYCLES_TO_SHOW_FADE and last < CLEARLY_FADED * first
    return bool(has_faded and np.median(capacity[row : row + CYCLES_TO_SHOW_FADE]) > (first + last) / 2)


def carries_on(capacity: Array, row: int) -> bool:
    """Whether a capacity goes on at `row` from where it was, and not from where it began."""
    return bool(abs(capacity[row] - capacity[row - 1]) < abs(capacity[row] - capacity[0]) / 2)


def _names_cells(reading: Reading, quantity: str, header: str, labels: list[str], codes: Array) -> bool:
    if CELL_WORD.match(header):
        return quantity in POSSIBLE_IDS
    are_states = any(map(direction_of_state, labels)) and not {"A", "B", "a", "b"} & set(
        labels
    )  # C and D may be cells.
    if are_states or _labels_steps(reading, codes):
        return False
    are_words = not all(re.fullmatch(r"[-+\d.,e]+", label) for label in labels)
    axes = [name for name in AXES if name in reading.columns]
    if quantity == "sample":
        return are_words or any(_run_side_by_side(reading.columns[axis], codes) for axis in axes)
    may_be_id = quantity in POSSIBLE_IDS or (are_words and not PART_OF_A_TEST.search(header))
    may_be_id = may_be_id or (not WITHIN_A_CYCLE.search(header) and _are_separate_lives(reading, codes))
    return may_be_id and bool(axes) and _run_side_by_side(reading.columns[axes[0]], codes)


def _labels_steps(reading: Reading, codes: Array) -> bool:
    """Whether the labels come round in long turns while the time runs on, as the steps of one schedule do."""
    turns = len(run_starts(codes))
    runs_on = TIME in reading.columns and not np.any(np.diff(reading.columns[TIME]) < 0)
    return runs_on and codes.max() + 1 < turns < len(codes) / FEWEST_ROWS_IN_A_STEP


def split_by_sheet(sheets: Sequence[tuple[str, Reading]]) -> list[Reading]:
    """Names each reading after its worksheet, if the sheets hold different cells and not parts of one test."""
    channels = [found[1] if (found := CHANNEL_SHEET.match(name)) else None for name, _ in sheets]
    if len(set(channels) - {None}) > 1:
        return [replace(reading, channel=channel) for (_, reading), channel in zip(sheets, channels, strict=True)]
    unnamed = [(name, reading) for name, reading in sheets if not (reading.cell or reading.labels.get("cell_id"))]
    if not any(channels) and _hold_different_cells(unnamed):
        for name, reading in unnamed:
            if reading.channel or UNNAMED_SHEET.fullmatch(name):
                reading.channel = "-".join(filter(None, (clean_label(name), reading.channel)))
            else:
                reading.cell = clean_label(name)
            reading.note("several_cells", "Each worksheet is read as a cell of its own.")
    return [reading for _, reading in sheets]


def _hold_different_cells(sheets: Sequence[tuple[str, Reading]]) -> bool:
    names = {name for name, _ in sheets}
    if len(names) < 2:
        return False
    if all(map(CELL_SHEET.match, names)):
        return True
    if all(map(PART_SHEET.match, names)):
        return False
    return any(_contradict(first, second) for (_, first), (_, second) in combinations(sheets, 2))


def _contradict(first: Reading, second: Reading) -> bool:
    """Whether two sheets give different values for the same cycles or times."""
    shared = first.columns.keys() & second.columns.keys()
    axis = next((name for name in AXES if name in shared), None)
    measures = (VOLTAGE, "discharge_capacity_ah", "specific_capacity", "retention")
    measure = next((name for name in measures if name in shared), None)
    if not axis or not measure:
        return False
    ours, theirs = first.columns[axis], second.columns[axis]
    inside = (ours >= np.fmin.reduce(theirs, initial=np.inf)) & (ours < np.fmax.reduce(theirs, initial=-np.inf))
    if not inside.any():
        return False
    expected = np.interp(ours[inside], theirs, second.columns[measure])
    return bool(np.isclose(first.columns[measure][inside], expected, rtol=1e-4).mean() < 0.9)


def _run_side_by_side(values: Array, codes: Array) -> bool:
    """Whether most of the labels cover cycles or times that another label covers too."""
    named = codes >= 0
    first, last = np.full(codes.max() + 1, np.inf), np.full(codes.max() + 1, -np.inf)
    np.fmin.at(first, codes[named], values[named])
    np.fmax.at(last, codes[named], values[named])
    order = np.argsort(first)
    return bool(np.mean(first[order][1:] < np.maximum.accumulate(last[order])[:-1]) >= 0.5)


def _filled_down(codes: Array) -> Array:
    """Fills in the ids of a sheet with merged cells, which names each battery in its first row only."""
    named = np.flatnonzero(codes >= 0)
    if len(named) == codes.max() + 1 <= len(codes) / 2 and codes[0] >= 0:
        return np.repeat(codes[named], np.diff(named, append=len(codes)))
    return codes
