"""Works out what the names in a header mean: a quantity and a unit for each."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from fadecast.jobs.ingest.parse.formats import Format, detect_format
from fadecast.jobs.ingest.parse.headers.unit_spellings import UNITS, UNSTATED, Dimension, Unit, normalise, unit_named
from fadecast.jobs.ingest.parse.headers.vocabulary import SELF_EVIDENT, VOCABULARIES
from fadecast.jobs.ingest.parse.raw_table import TableKind
from fadecast.jobs.ingest.quantities import (
    AGE_DAYS,
    AGES,
    CAPACITY_MEASURES,
    DAYS,
    DISCHARGE_COUNTER,
    NET_COUNTER,
    STEP_TIME,
)
from fadecast.schemas.errors import UsageError
from fadecast.schemas.measurement_columns import CLOCK, CURRENT, TIME, VOLTAGE
from fadecast.schemas.units import HOUR_S

Renames = tuple[tuple[str, str], ...]
"""The setting `ingest.columns`, as pairs of a file's name for a column and a name that fadecast knows."""

MAX_NAME_LENGTH = 200
# The ways in which a header gives a name and then its unit.
UNIT_IN_BRACKETS = r"(.+?)\s*[(\[{]([^()\[\]]*)[)\]}]"
UNIT_AFTER_SLASH = r"(.+?)\s*/\s*(.+)"
UNIT_AS_LAST_WORD = r"(.+?)(?: in |_in_|[_ ,]+)([^_ ]+(?:_hour)?)"
UNIT_PATTERNS = (UNIT_IN_BRACKETS, UNIT_AFTER_SLASH, UNIT_AS_LAST_WORD)
UNIT_RUN_ON = r"(.{4,}?)(m?(?:Ah?|V)|Sec)"  # As in `CurrentmA`.
# Only these count as a unit when they are the last word of an unknown name. The A of `Cell A` does not.
UNMISTAKABLE_UNITS = ("ah", "mah", "wh", "%", "pct")
CURVE_POINT = re.compile(r"q[_ ](m?ah)[_ ]at[_ ](\d+[.,]?\d*)[_ ]?v", re.IGNORECASE)
# Names that are too short or too common to be trusted without a unit.
NEED_A_UNIT = {"test", "e", "q", "ah", "charge", "chg", "discharge", "dchg", "throughput", "cumulativeenergy"}
# These are an age only in hours or longer. In seconds or minutes, beside a capacity, they time one discharge's curve.
NAMES_OF_ANY_TIME = {"time", "elapsed", "elapsedtime"}
# The columns that each kind of table needs: what each is called in a message, and the quantities that will do.
REQUIRED_COLUMNS: dict[TableKind, dict[str, tuple[str, ...]]] = {
    TableKind.LOG: {
        "time": (TIME, CLOCK, STEP_TIME),
        "voltage": (VOLTAGE,),
        "current": (CURRENT, NET_COUNTER, DISCHARGE_COUNTER),
    },
    TableKind.CYCLES: {"cycle": AGES, "discharge capacity": CAPACITY_MEASURES},
    TableKind.CELLS: {"cell_id": ("cell_id",)},
}
USER_MAPPING_RANK = -1


class Meaning(NamedTuple):
    """What one name in a header stands for."""

    quantity: str
    dimension: Dimension
    rank: int
    """The name's position among the names of its quantity. The lowest wins within a header."""
    unit: Unit | None


@dataclass(frozen=True)
class Field:
    """A column of a sheet, and how to convert its values."""

    index: int
    header: str
    dimension: Dimension
    unit: Unit | None


@dataclass(frozen=True)
class Layout:
    """The meaning of a whole header, read as that of one kind of table."""

    kind: TableKind
    format: Format
    fields: Mapping[str, Field]
    """By quantity."""
    curve: Mapping[float, Field]
    """The columns of a discharge curve, such as `q_ah_at_3.5v`, by voltage."""

    @property
    def missing(self) -> list[str]:
        """The names of the required columns that the header lacks. A curve will do in place of a capacity."""
        present = {*self.fields, *(CAPACITY_MEASURES if self.curve else ())}
        return [name for name, quantities in REQUIRED_COLUMNS[self.kind].items() if present.isdisjoint(quantities)]

    @property
    def indices(self) -> set[int]:
        """The indices of the columns that have a meaning."""
        return {field.index for field in (*self.fields.values(), *self.curve.values())}


@lru_cache(maxsize=1024)
def layout_of(
    names: tuple[str, ...], kind: TableKind, renames: Renames = (), ignored: Set[int] = frozenset()
) -> Layout:
    """Read a header as that of one kind of table, leaving out the columns whose indices are `ignored`."""
    detected = detect_format({form for name in names for form in _forms_for_detection(name)})
    all_renames = (*SELF_EVIDENT.items(), *detected.columns.items(), *renames)
    known_name_of = {normalise(name): known_name for name, known_name in all_renames}
    mapped_by_user = {normalise(name) for name, _ in renames}
    default_units = {unit.dimension: unit for unit in (UNITS[normalise(name)] for name in detected.units)}

    fields: dict[str, Field] = {}
    ranks: dict[str, int] = {}
    for index, name in enumerate(names):
        meaning = meaning_of(known_name_of.get(normalise(name), name), kind)
        if meaning is None or index in ignored:
            continue
        rank = USER_MAPPING_RANK if normalise(name) in mapped_by_user else meaning.rank
        if meaning.quantity not in ranks or rank < ranks[meaning.quantity]:
            ranks[meaning.quantity] = rank
            unit = meaning.unit or default_units.get(meaning.dimension)
            fields[meaning.quantity] = Field(index, name.strip(), meaning.dimension, unit)
    if kind != TableKind.CYCLES:
        return Layout(kind, detected, fields, {})
    return Layout(kind, detected, _without_surplus_fields(fields), _curve_fields(names))


def _without_surplus_fields(fields: Mapping[str, Field]) -> dict[str, Field]:
    """Return a per-cycle table's fields with only the best of its capacity, specific capacity and retention.

    The others are then read as unknown columns. If the table has both cycles and days, the days are renamed to
    `AGE_DAYS`, so that the cycles identify its rows.
    """
    surplus = [quantity for quantity in CAPACITY_MEASURES if quantity in fields][1:]
    kept = {quantity: field for quantity, field in fields.items() if quantity not in surplus}
    if "cycle" in kept and DAYS in kept:
        kept[AGE_DAYS] = kept.pop(DAYS)
    return kept


def _curve_fields(names: tuple[str, ...]) -> dict[float, Field]:
    """Return the columns of a discharge curve by their voltage, if the header has two or more."""
    curve = {}
    for index, name in enumerate(names):
        if point := CURVE_POINT.fullmatch(name.strip()):
            curve[float(point[2].replace(",", "."))] = Field(index, name, Dimension.CHARGE, UNITS[point[1].lower()])
    return curve if len(curve) > 1 else {}


def require_known_names(columns: Mapping[str, str]) -> None:
    """Raise `UsageError` if the setting `ingest.columns` maps a column to a name that fadecast does not know."""
    for name, known_name in columns.items():
        if known_name and not any(meaning_of(known_name, kind) for kind in TableKind):
            raise UsageError(
                f"The setting `ingest.columns` maps `{name}` to `{known_name}`, which fadecast does not know. "
                'Use a name and unit such as "Current (mA)", "Test time (h)" or "Discharge capacity (Ah)".'
            )


@lru_cache(maxsize=16384)
def meaning_of(header: str, kind: TableKind) -> Meaning | None:
    """Return what a column's name stands for in that kind of table, or None if it is not in the vocabulary."""
    for name, unit in _ways_to_split(header):
        for meaning in _meanings_by_name(kind).get(name, ()):
            if _may_have_unit(name, meaning.dimension, unit):
                return meaning._replace(unit=None if unit is UNSTATED else unit)
    return None


def _may_have_unit(name: str, dimension: Dimension, unit: Unit | None) -> bool:
    """Return whether a known name may be read as a quantity of this dimension, given the header's unit or None.

    The unit must fit the dimension. Some names, such as `Q` and `Step`, are too vague to be read so without one.
    """
    if unit is None and (name in NEED_A_UNIT or (name, dimension) == ("step", Dimension.TIME)):
        return False
    if unit is None or unit is UNSTATED:
        return dimension not in (Dimension.SPECIFIC, Dimension.AGE)
    if dimension == Dimension.AGE and name in NAMES_OF_ANY_TIME and unit.factor < HOUR_S:
        return False
    return unit.fits(dimension)


def split_unit(header: str) -> tuple[str, Unit | None]:
    """Split a header such as `Cell A (Ah)` or `A_mAh` into its name and its unit. `Cell A` has no unit."""
    for pattern in UNIT_PATTERNS:
        parts = re.fullmatch(pattern, header[:MAX_NAME_LENGTH])
        unit = unit_named(parts[2]) if parts else None
        if parts and unit and (pattern != UNIT_AS_LAST_WORD or normalise(parts[2]) in UNMISTAKABLE_UNITS):
            return parts[1], unit
    return header, None


def units_in(header: str) -> list[Unit]:
    """Return each unit that a header could be read to name."""
    header = SELF_EVIDENT.get(normalise(header), header)
    return [unit for _, unit in _ways_to_split(header) if unit and unit is not UNSTATED]


def time_unit_in(header: str) -> Unit | None:
    """Return the unit of time that a header names, if any."""
    return next((unit for unit in units_in(header) if unit.dimension == Dimension.TIME), None)


@lru_cache(maxsize=16384)
def _forms_for_detection(header: str) -> tuple[str, ...]:
    """Return the spellings of a header that `detect_format` matches against each format's identifying columns.

    These are the header itself with `=` prefixed, for exact matches, and its normalised name with and without its unit.
    """
    return f"={header.strip()}", *(name for name, _ in _ways_to_split(header))


def _ways_to_split(header: str) -> Iterator[tuple[str, Unit | None]]:
    """Yield each way to read a header as a normalised name and a unit, the likeliest first."""
    text = unicodedata.normalize("NFKC", header[:MAX_NAME_LENGTH]).strip()
    for pattern in UNIT_PATTERNS:
        parts = re.fullmatch(pattern, text)
        if parts and (unit := unit_named(parts[2])):
            yield normalise(parts[1]), unit
    yield normalise(text), None
    if parts := re.fullmatch(UNIT_RUN_ON, text):
        yield normalise(parts[1]), unit_named(parts[2])


@cache
def _meanings_by_name(kind: TableKind) -> dict[str, list[Meaning]]:
    """Return what each normalised name in the vocabulary may stand for."""
    meanings: dict[str, list[Meaning]] = {}
    for quantity, term in VOCABULARIES[kind].items():
        for rank, name in enumerate(term.names.split(",")):
            meanings.setdefault(normalise(name), []).append(Meaning(quantity, term.dimension, rank, None))
    return meanings
