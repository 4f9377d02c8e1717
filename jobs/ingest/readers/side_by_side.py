"""Finds the cells in a header that gives each cell its own columns."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fadecast.jobs.ingest.readers.columns import clean_label
from fadecast.jobs.ingest.readers.layout import Field, Layout, Renames, layout_of, meaning_of, name_and_unit
from fadecast.jobs.ingest.readers.units import Unit, bare
from fadecast.jobs.ingest.readers.vocabulary import direction_of_state
from fadecast.schemas.logs import CURRENT, VOLTAGE

# What a column of nothing but a cell's name holds, by the dimension of its unit.
HOLDS = {"charge": "discharge_capacity_ah", "specific": "specific_capacity", "fraction": "retention"}
# A column with one of these words holds something else than one cell's capacity.
NO_CELL = re.compile(
    r"(?i)(?<![a-z])(efficiency|(ir)?reversible|loss|fade|cumulative|total|sum|throughput|nominal|rated|target|mean"
    r"|average|avg|median|std|stdev|sd|deviation|error|unnamed|(de)?lithiation|plat(eau|cap\w*))(?![a-z])"
)
# These do too, unless a number makes a name of them, as in `DOD80-1` or `CE01`.
NO_CELL_WITHOUT_NUMBER = re.compile(r"(?i)(?<![a-z])(cc|cv|ce|min|max|soc|dod)(?![a-z]|[ _-]?\d)")
# pandas tells equal headers apart as `Cycle`, `Cycle.1`, and so on.
PANDAS_SUFFIX = re.compile(r"\.\d+$")
MOST_WORDS = 8


@dataclass(frozen=True)
class Series:
    """One cell's columns. It has no name if the sheet gives it none."""

    name: str | None
    layout: Layout


def repeated_columns(cells: Sequence[str], titles: Sequence[str], layout: Layout) -> list[Series]:
    """Splits `Cycle,Capacity (Ah),Cycle,Capacity (Ah)`. The row of `titles` above the header may name the cells."""
    places = defaultdict(list)
    for place, cell in enumerate(cells):
        places[bare(PANDAS_SUFFIX.sub("", cell))].append(place)
    copies = {quantity: places[bare(field.header)] for quantity, field in layout.fields.items()}
    measured = (VOLTAGE, CURRENT) if layout.kind == "log" else HOLDS.values()
    count = min((len(copies[quantity]) for quantity in measured if quantity in copies), default=0)
    if count < 2:
        return []
    own = {quantity: found for quantity, found in copies.items() if len(found) == count}
    starts = [min(found[number] for found in own.values()) for number in range(count)]
    spans = zip(starts, [*starts[1:], len(cells)], strict=True)
    names = [next(filter(None, map(clean_label, titles[start:stop])), None) for start, stop in spans]
    all_named = len(set(names) - {None}) == count
    series = []
    for number, name in enumerate(names):
        moved = {quantity: replace(layout.fields[quantity], place=found[number]) for quantity, found in own.items()}
        series.append(Series(name if all_named else None, replace(layout, fields={**layout.fields, **moved})))
    return series


def named_columns(cells: tuple[str, ...], units: Sequence[Unit | None], renames: Renames) -> list[Series]:
    """Splits `Cycle,Cell A (Ah),Cell B (Ah)`, or `Cycle,A charge (Ah),A discharge (Ah),...`.

    `units` serve the columns that name none.
    """
    shared = layout_of(cells, "cycles", renames)
    if shared.fields.keys() & {"cell_id", *HOLDS.values()}:
        return []
    by_name: dict[str, dict[str, Field]] = {}
    cycle: dict[str, Field] = {}
    for name, quantity, field in _named_fields(cells, units):
        if quantity in ("cycle", "elapsed_days"):
            cycle = {quantity: field}
        elif name and not NO_CELL.search(name) and not NO_CELL_WITHOUT_NUMBER.search(name):
            by_name.setdefault(name, dict(cycle)).setdefault(quantity, field)
    if any(len(name) > 3 and direction_of_state(name) for name in by_name):
        return []  # The columns are one cell's charge and discharge, under names that are not known.
    counts_cycles = [{"cycle", "elapsed_days"} & fields.keys() for fields in by_name.values()]
    layouts = [replace(shared, fields={**shared.fields, **fields}) for fields in by_name.values()]
    series = [Series(name, layout) for name, layout in zip(by_name, layouts, strict=True) if not layout.missing]
    with_units = [one for one in series if _measure(one).unit]
    if len(with_units) == 1 and name_and_unit(_measure(with_units[0]).header)[0] != with_units[0].name:
        return [Series(None, with_units[0].layout)]  # `Measured capacity (Ah)` names no cell.
    return with_units or (series if len(series) > 1 and all(counts_cycles) else [])


def _measure(series: Series) -> Field:
    return next(series.layout.fields[quantity] for quantity in HOLDS.values() if quantity in series.layout.fields)


def _named_fields(cells: Sequence[str], units: Sequence[Unit | None]) -> Iterator[tuple[str, str, Field]]:
    """Takes each header apart into a cell's name, which may be empty, and a quantity."""
    for place, cell in enumerate(cells):
        header = clean_label(cell)
        if known := meaning_of(PANDAS_SUFFIX.sub("", header), "cycles"):
            yield "", known.quantity, Field(place, header, known.dimension, known.unit)
        elif header and not meaning_of(header, "log"):
            text, unit = name_and_unit(header)
            name, quantity, dimension = _without_quantity(text, header.removeprefix(text))
            unit = unit or units[place]
            if not quantity:
                dimension = unit.dimension if unit else "charge"
                quantity = HOLDS.get(dimension, "")
            if quantity:
                yield name, quantity, Field(place, header, dimension, unit if dimension != "count" else None)


def _without_quantity(text: str, unit: str) -> tuple[str, str, str]:
    """Returns the name, quantity and dimension in a text such as `Cell A discharge capacity`."""
    edges = [found.span() for found in re.finditer(r"[ _:-]+", text)][:MOST_WORDS]
    openings = [(text[:start], text[stop:]) for start, stop in reversed(edges)]
    endings = [(text[stop:], text[:start]) for start, stop in edges]
    for words, name in sorted([*openings, *endings], key=lambda parts: -len(parts[0])):
        known = meaning_of(words + unit, "cycles")
        if known and known.dimension != "label":
            return name, known.quantity, known.dimension
    return text, "", ""
