"""What a header's cells mean."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from fadecast.jobs.ingest.readers.formats import Format, format_with
from fadecast.jobs.ingest.readers.units import UNITS, UNSTATED, Unit, bare, unit_named
from fadecast.jobs.ingest.readers.vocabulary import SELF_EVIDENT, VOCABULARIES
from fadecast.schemas import logs
from fadecast.schemas.errors import UsageError

Kind = Literal["log", "cycles", "cells"]
Renames = tuple[tuple[str, str], ...]

UNIT_PLACES = (r"(.+?)\s*[(\[{]([^()\[\]]*)[)\]}]", r"(.+?)\s*/\s*(.+)", r"(.+?)(?: in |_in_|[_ ,]+)([^_ ]+(?:_hour)?)")
CURVE_POINT = re.compile(r"q[_ ](m?ah)[_ ]at[_ ](\d+[.,]?\d*)[_ ]?v", re.IGNORECASE)
# Too short or too common to be trusted without a unit.
NEED_A_UNIT = {"test", "e", "q", "ah", "charge", "chg", "discharge", "dchg"}
# What a per-cycle table may give its capacity as, the best first.
CAPACITIES = ("discharge_capacity_ah", "specific_capacity", "retention")
# Storage is counted in days or longer. A time in seconds or hours beside a capacity is one discharge's curve.
SHORTEST_AGE_UNIT_S = 86400


class Meaning(NamedTuple):
    quantity: str
    dimension: str
    rank: int
    """The name's place among those of its quantity. The lowest wins within a header."""
    unit: Unit | None


@dataclass(frozen=True)
class Field:
    place: int
    header: str
    dimension: str
    unit: Unit | None


@dataclass(frozen=True)
class Layout:
    kind: Kind
    format: Format
    fields: Mapping[str, Field]
    curve: Mapping[float, Field]
    """Q(V) columns by voltage."""

    @property
    def missing(self) -> list[str]:
        """What it lacks to be read as its kind."""
        has = self.fields.keys()
        needs: dict[Kind, dict[str, object]] = {
            "log": {
                "time": has & {logs.TIME, logs.CLOCK, logs.STEP_TIME},
                "voltage": logs.VOLTAGE in has,
                "current": has & {logs.CURRENT, logs.BALANCE, logs.DISCHARGED},
            },
            "cycles": {
                "cycle": has & {"cycle", "elapsed_days"},
                "discharge capacity": has & set(CAPACITIES) or self.curve,
            },
            "cells": {"cell_id": "cell_id" in has},
        }
        return [name for name, found in needs[self.kind].items() if not found]


@lru_cache(maxsize=1024)
def layout_of(cells: tuple[str, ...], kind: Kind, renames: Renames = (), empty: Set[int] = frozenset()) -> Layout:
    """Reads a header as that of one kind of table, leaving out the columns at the places in `empty`."""
    detected = format_with({name for cell in cells for name in _names(cell)})
    renamed = {bare(own): known for own, known in (*SELF_EVIDENT.items(), *detected.columns.items(), *renames)}
    chosen = {bare(own) for own, _ in renames}
    defaults = {UNITS[bare(name)].dimension: UNITS[bare(name)] for name in detected.units}
    best: dict[str, tuple[int, Field]] = {}
    for place, cell in enumerate(cells):
        if place not in empty and (meaning := meaning_of(renamed.get(bare(cell), cell), kind)):
            quantity, dimension, rank, unit = meaning
            rank = -1 if bare(cell) in chosen else rank
            if quantity not in best or rank < best[quantity][0]:
                best[quantity] = rank, Field(place, cell.strip(), dimension, unit or defaults.get(dimension))
    curve = {
        float(point[2].replace(",", ".")): Field(place, cell, "charge", UNITS[point[1].lower()])
        for place, cell in enumerate(cells)
        if kind == "cycles" and (point := CURVE_POINT.fullmatch(cell.strip()))
    }
    fields = {quantity: field for quantity, (_, field) in best.items()}
    if "cycle" in fields:  # The days of a cycled cell are one more of its extras.
        fields.pop("elapsed_days", None)
    for further in [name for name in CAPACITIES if name in fields and kind == "cycles"][1:]:
        del fields[further]
    return Layout(kind, detected, fields, curve if len(curve) > 1 else {})


def require_known_names(columns: Mapping[str, str]) -> None:
    kinds: tuple[Kind, ...] = ("log", "cycles", "cells")
    for own, known in columns.items():
        if known and not any(meaning_of(known, kind) for kind in kinds):
            raise UsageError(
                f"The setting `ingest.columns` maps `{own}` to `{known}`, which fadecast does not know. "
                'Use a name and unit such as "Current (mA)", "Test time (h)" or "Discharge capacity (Ah)".'
            )


@lru_cache(maxsize=16384)
def meaning_of(cell: str, kind: Kind) -> Meaning | None:
    for name, unit in _spellings(cell):
        for quantity, dimension, rank in _terms(kind).get(name, ()):
            if unit is None and (name in NEED_A_UNIT or (name, dimension) == ("step", "time")):
                continue
            if dimension == "specific" and (unit is None or unit is UNSTATED):
                continue
            if dimension == "age" and (unit is None or unit.factor < SHORTEST_AGE_UNIT_S):
                continue
            if unit is None or unit is UNSTATED:
                return Meaning(quantity, dimension, rank, None)
            if unit.fits(dimension):
                return Meaning(quantity, dimension, rank, unit)
    return None


def name_and_unit(cell: str) -> tuple[str, Unit | None]:
    """Takes `Cell A (Ah)` or `A_mAh` apart. The last letter of `Cell A` is no unit."""
    for pattern in UNIT_PLACES:
        parts = re.fullmatch(pattern, cell[:200])
        unit = unit_named(parts[2]) if parts else None
        if parts and unit and (pattern != UNIT_PLACES[-1] or bare(parts[2]) in ("ah", "mah", "wh", "%", "pct")):
            return parts[1], unit
    return cell, None


@lru_cache(maxsize=16384)
def _names(cell: str) -> tuple[str, ...]:
    return f"={cell.strip()}", *(name for name, _ in _spellings(cell))


def _spellings(cell: str) -> Iterator[tuple[str, Unit | None]]:
    """The ways to take a cell apart into a name and a unit."""
    text = unicodedata.normalize("NFKC", cell[:200]).strip()
    for pattern in UNIT_PLACES:
        if (parts := re.fullmatch(pattern, text)) and (unit := unit_named(parts[2])):
            yield bare(parts[1]), unit
    yield bare(text), None
    if parts := re.fullmatch(r"(.{4,}?)(m?(?:Ah?|V)|Sec)", text):
        yield bare(parts[1]), unit_named(parts[2])


@cache
def _terms(kind: Kind) -> dict[str, list[tuple[str, str, int]]]:
    terms: dict[str, list[tuple[str, str, int]]] = {}
    for quantity, term in VOCABULARIES[kind].items():
        for rank, name in enumerate(term.names.split(",")):
            terms.setdefault(bare(name), []).append((quantity, term.dimension, rank))
    return terms
