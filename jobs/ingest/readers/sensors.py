"""Chooses a log's temperature among its auxiliary channels, which every cycler names in its own way."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fadecast.jobs.ingest.readers.layout import Field, Layout, Renames
from fadecast.jobs.ingest.readers.units import UNITS, Unit, bare, unit_named
from fadecast.schemas.logs import TEMPERATURE

SENSOR = re.compile(r"(?i)(?<!at)temp(?!l)|thermoc|温度|°[CF]|[℃℉]|deg ?[CF]|\(C\)|^t\d+\b")
# Differences, limits and the cycler's own electronics.
NO_SENSOR = re.compile(r"(?i)[Δ∆△]|\bdt|/dt|delta|diff|rate|limit|min|circuit|station|board|\[s\]|\(m?[savh]\)")
SURROUNDINGS = re.compile(r"(?i)ambient|environment|chamber|room|set|\bev ?temp|环境")
UNIT = re.compile(r"(?i)(?:deg ?|[°(\[/_ ])([CFK])[)\]]?$")
# An open thermocouple reads zero, or far outside this range.
PLAUSIBLE_C = (-100, 300)


def with_best_sensor(layout: Layout, cells: Sequence[str], first_row: Sequence[str], renames: Renames) -> Layout:
    """Prefers a sensor that is plugged in, then one on the cell, then one whose name is known, then the first."""
    known = layout.fields.get(TEMPERATURE)
    mapped = {bare(own) for own, _ in renames}
    if known and bare(known.header) in mapped:
        return layout
    taken = {field.place for field in layout.fields.values()}
    others = [f for f in _sensors(cells, first_row) if f.place not in taken and bare(f.header) not in mapped]
    live = [field for field in (known, *others) if field and _is_plugged_in(field, first_row)]
    # Some sensors are logged less often than the rest, so the first row need not show them.
    late = [field for field in others if not "".join(first_row[field.place : field.place + 1]).strip()]
    if not (candidates := live or ([] if known else late)):
        return layout
    best = min(candidates, key=lambda field: bool(SURROUNDINGS.search(field.header)))
    return replace(layout, fields={**layout.fields, TEMPERATURE: best})


def _sensors(cells: Sequence[str], first_row: Sequence[str]) -> Iterator[Field]:
    for place, header in enumerate(cell.strip() for cell in cells):
        unit: Unit | None = UNITS[found[1].lower()] if (found := UNIT.search(header)) else None
        # Maccor follows each `Aux #` with a column that holds its unit.
        if place + 1 < min(len(cells), len(first_row)) and bare(cells[place + 1]) == "units":
            unit = unit_named(first_row[place + 1])
            if unit and unit.dimension == "temperature":
                yield Field(place, header, "temperature", unit)
        elif SENSOR.search(header) and not NO_SENSOR.search(header):
            yield Field(place, header, "temperature", unit)


def _is_plugged_in(field: Field, first_row: Sequence[str]) -> bool:
    try:
        value = float(first_row[field.place].replace(",", "."))
    except (IndexError, ValueError):
        return False
    celsius = value * field.unit.factor + field.unit.offset if field.unit else value
    return value != 0 and PLAUSIBLE_C[0] < celsius < PLAUSIBLE_C[1]
