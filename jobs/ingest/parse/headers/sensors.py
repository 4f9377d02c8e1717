"""Chooses a log's temperature among its auxiliary channels, which every cycler names in its own way."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fadecast.jobs.ingest.parse.headers.layout import Field, Layout, Renames
from fadecast.jobs.ingest.parse.headers.unit_spellings import UNITS, Dimension, normalise, unit_named
from fadecast.schemas.measurement_columns import TEMPERATURE

SENSOR = re.compile(r"(?i)(?<!at)temp(?!l)|thermoc|温度|°[CF]|[℃℉]|deg ?[CF]|\(C\)|^t\d+\b")
# Differences, limits and the cycler's own electronics.
NOT_A_SENSOR = re.compile(r"(?i)[Δ∆△]|\bdt|/dt|delta|diff|rate|limit|min|circuit|station|board|\[s\]|\(m?[savh]\)")
SURROUNDINGS = re.compile(r"(?i)ambient|environment|chamber|room|set|\bev ?temp|环境")
UNIT = re.compile(r"(?i)(?:deg ?|[°(\[/_ ])([CFK])[)\]]?$")
# An open thermocouple reads zero, or far outside this range. Its top leaves room for kelvins under the label °C.
PLAUSIBLE_C = (-100, 373)


def with_best_sensor(layout: Layout, names: Sequence[str], first_row: Sequence[str], renames: Renames) -> Layout:
    """Return the layout with the best of a log's temperature columns as its temperature.

    A column that the user has mapped always wins. Otherwise, among the sensors with a plausible first value, one on the
    cell beats one for the surroundings. Ties go to the one with a known name, and then to the first.
    """
    known = layout.fields.get(TEMPERATURE)
    mapped_by_user = {normalise(name) for name, _ in renames}
    if known and normalise(known.header) in mapped_by_user:
        return layout
    others = [
        field
        for field in _temperature_fields(names, first_row)
        if field.index not in layout.indices and normalise(field.header) not in mapped_by_user
    ]
    candidates = [field for field in (known, *others) if field and _is_plugged_in(field, first_row)]
    if not candidates and not known:
        # Some sensors are logged less often than the rest, so the first row need not show them.
        candidates = [field for field in others if not _first_value(field, first_row)]
    if not candidates:
        return layout
    best = min(candidates, key=lambda field: bool(SURROUNDINGS.search(field.header)))
    return replace(layout, fields={**layout.fields, TEMPERATURE: best})


def _temperature_fields(names: Sequence[str], first_row: Sequence[str]) -> Iterator[Field]:
    """Yield the columns that are named or labelled as a temperature."""
    for index, name in enumerate(name.strip() for name in names):
        # Maccor follows each `Aux #` with a column that holds its unit.
        if index + 1 < min(len(names), len(first_row)) and normalise(names[index + 1]) == "units":
            unit = unit_named(first_row[index + 1])
            if unit and unit.dimension == Dimension.TEMPERATURE:
                yield Field(index, name, Dimension.TEMPERATURE, unit)
        elif SENSOR.search(name) and not NOT_A_SENSOR.search(name):
            letter = UNIT.search(name)
            yield Field(index, name, Dimension.TEMPERATURE, UNITS[letter[1].lower()] if letter else None)


def _first_value(field: Field, first_row: Sequence[str]) -> str:
    """Return the column's text in the first row, which is empty if that row stops short."""
    return first_row[field.index].strip() if field.index < len(first_row) else ""


def _is_plugged_in(field: Field, first_row: Sequence[str]) -> bool:
    """Return whether a sensor's first value is a plausible temperature. Zero is not, as an open sensor may read it."""
    try:
        value = float(_first_value(field, first_row).replace(",", "."))
    except ValueError:
        return False
    celsius = value * field.unit.factor + field.unit.offset if field.unit else value
    return value != 0 and PLAUSIBLE_C[0] < celsius < PLAUSIBLE_C[1]
