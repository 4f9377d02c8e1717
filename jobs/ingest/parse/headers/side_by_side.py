"""Finds the cells in a header that gives each cell its own columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.parse.headers.layout import Field, Layout, Meaning, Renames, layout_of, meaning_of, split_unit
from fadecast.jobs.ingest.parse.headers.unit_spellings import Dimension, Unit, normalise
from fadecast.jobs.ingest.parse.headers.vocabulary import direction_of_state
from fadecast.jobs.ingest.parse.raw_table import TableKind
from fadecast.jobs.ingest.parse.values.labels import clean_label
from fadecast.jobs.ingest.quantities import AGES, CAPACITY, CAPACITY_MEASURES
from fadecast.schemas.measurement_columns import CURRENT, VOLTAGE

# What a column that bears only a cell's name holds, by the dimension of its unit.
MEASURE_OF = {Dimension.CHARGE: CAPACITY, Dimension.SPECIFIC: "specific_capacity", Dimension.FRACTION: "retention"}
# A column with one of these words holds something other than one cell's capacity.
NOT_A_CELL = re.compile(
    r"(?i)(?<![a-z])(efficiency|(ir)?reversible|loss|fade|cumulative|total|sum|throughput|nominal|rated|target|mean"
    r"|average|avg|median|std|stdev|sd|deviation|error|unnamed|(de)?lithiation|plat(eau|cap\w*))(?![a-z])"
)
# So does one with these, unless a number makes a name of them, as in `DOD80-1` or `CE01`.
NOT_A_CELL_WITHOUT_NUMBER = re.compile(r"(?i)(?<![a-z])(cc|cv|ce|min|max|soc|dod)(?![a-z]|[ _-]?\d)")
# pandas tells equal headers apart as `Cycle`, `Cycle.1`, and so on.
PANDAS_SUFFIX = re.compile(r"\.\d+$")
MAX_WORDS = 8
# Names as short as `C` and `DC` are more likely cells than words for charge and discharge.
MAX_STATE_CODE_LENGTH = 3


@dataclass(frozen=True)
class CellColumns:
    """One cell's columns. The name is None if the sheet gives none."""

    name: str | None
    layout: Layout


def repeated_columns(names: Sequence[str], titles: Sequence[str], layout: Layout) -> list[CellColumns]:
    """Split `Cycle,Capacity (Ah),Cycle,Capacity (Ah)` into cells, or return an empty list if it is no such header.

    The row of `titles` above the header may name the cells.
    """
    indices_by_name = group_by(range(len(names)), lambda index: normalise(PANDAS_SUFFIX.sub("", names[index])))
    copies = {quantity: indices_by_name.get(normalise(field.header), []) for quantity, field in layout.fields.items()}
    measured = (VOLTAGE, CURRENT) if layout.kind == TableKind.LOG else CAPACITY_MEASURES
    cell_count = min((len(copies[quantity]) for quantity in measured if quantity in copies), default=0)
    if cell_count < 2:
        return []
    per_cell = {quantity: indices for quantity, indices in copies.items() if len(indices) == cell_count}
    starts = [min(indices[number] for indices in per_cell.values()) for number in range(cell_count)]
    stops = [*starts[1:], len(names)]
    cell_names = [
        next(filter(None, map(clean_label, titles[start:stop])), None)
        for start, stop in zip(starts, stops, strict=True)
    ]
    are_all_named = len(set(cell_names) - {None}) == cell_count
    cells = []
    for number, cell_name in enumerate(cell_names):
        fields = dict(layout.fields)
        for quantity, indices in per_cell.items():
            fields[quantity] = replace(fields[quantity], index=indices[number])
        cells.append(CellColumns(cell_name if are_all_named else None, replace(layout, fields=fields)))
    return cells


def named_columns(names: tuple[str, ...], units: Sequence[Unit | None], renames: Renames) -> list[CellColumns]:
    """Split `Cycle,Cell A (Ah),Cell B (Ah)`, or `Cycle,A charge (Ah),A discharge (Ah),...`, into cells.

    Return an empty list if it is no such header. `units` holds a fallback unit for each column, which is used if its
    header names none.
    """
    shared = layout_of(names, TableKind.CYCLES, renames)
    if shared.fields.keys() & {"cell_id", *CAPACITY_MEASURES}:
        return []
    fields_by_cell: dict[str, dict[str, Field]] = {}
    latest_age: dict[str, Field] = {}
    for cell_name, quantity, field in _cell_names_and_quantities(names, units):
        if quantity in AGES:
            latest_age = {quantity: field}
        elif cell_name and not NOT_A_CELL.search(cell_name) and not NOT_A_CELL_WITHOUT_NUMBER.search(cell_name):
            fields_by_cell.setdefault(cell_name, dict(latest_age)).setdefault(quantity, field)
    if any(len(name) > MAX_STATE_CODE_LENGTH and direction_of_state(name) for name in fields_by_cell):
        return []  # The columns are one cell's charge and discharge, under names that are not known.
    cells = [
        CellColumns(name, replace(shared, fields={**shared.fields, **fields}))
        for name, fields in fields_by_cell.items()
    ]
    cells = [cell for cell in cells if not cell.layout.missing]
    with_units = [cell for cell in cells if _capacity_field(cell).unit]
    if len(with_units) == 1 and split_unit(_capacity_field(with_units[0]).header)[0] != with_units[0].name:
        return [CellColumns(None, with_units[0].layout)]  # `Measured capacity (Ah)` names no cell.
    if with_units:
        return with_units
    all_follow_an_age = all(fields.keys() & set(AGES) for fields in fields_by_cell.values())
    return cells if len(cells) > 1 and all_follow_an_age else []


def _capacity_field(cell: CellColumns) -> Field:
    """Return the column that holds a cell's capacity."""
    return next(cell.layout.fields[quantity] for quantity in CAPACITY_MEASURES if quantity in cell.layout.fields)


def _cell_names_and_quantities(names: Sequence[str], units: Sequence[Unit | None]) -> Iterator[tuple[str, str, Field]]:
    """Yield the cell's name, the quantity and the field of each column that can be read as per-cycle data.

    The name is empty if the header is only a known quantity, such as `Cycle`. A header that is only a cell's name is
    read as that cell's capacity, unless its unit rules that out.
    """
    for index, header in enumerate(map(clean_label, names)):
        if meaning := meaning_of(PANDAS_SUFFIX.sub("", header), TableKind.CYCLES):
            yield "", meaning.quantity, Field(index, header, meaning.dimension, meaning.unit)
            continue
        if not header or meaning_of(header, TableKind.LOG):
            continue
        text, unit = split_unit(header)
        unit = unit or units[index]
        cell_name, meaning = _split_off_quantity(text, unit_text=header.removeprefix(text))
        if meaning:
            unit = None if meaning.dimension == Dimension.COUNT else unit
            yield cell_name, meaning.quantity, Field(index, header, meaning.dimension, unit)
        elif (dimension := unit.dimension if unit else Dimension.CHARGE) in MEASURE_OF:
            yield cell_name, MEASURE_OF[dimension], Field(index, header, dimension, unit)


def _split_off_quantity(text: str, unit_text: str) -> tuple[str, Meaning | None]:
    """Split a text such as `Cell A discharge capacity` into the cell's name and the meaning of the other words."""
    gaps = [found.span() for found in re.finditer(r"[ _:-]+", text)][:MAX_WORDS]
    quantity_first = [(text[:start], text[stop:]) for start, stop in reversed(gaps)]
    quantity_last = [(text[stop:], text[:start]) for start, stop in gaps]
    for words, cell_name in sorted([*quantity_first, *quantity_last], key=lambda parts: -len(parts[0])):
        meaning = meaning_of(words + unit_text, TableKind.CYCLES)
        if meaning and meaning.dimension != Dimension.LABEL:
            return cell_name, meaning
    return text, None
