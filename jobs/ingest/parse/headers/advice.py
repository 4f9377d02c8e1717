"""Tells the user which mapping in `ingest.columns` would make a refused table load.

A column is proposed only if its unit or its values fit. Where nothing shows a unit, the advice offers each likely one.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fadecast.jobs.ingest.findings import RefusalError
from fadecast.jobs.ingest.parse.headers.layout import Layout, units_in
from fadecast.jobs.ingest.parse.headers.unit_spellings import UNITS, Dimension, Unit
from fadecast.jobs.ingest.parse.headers.unused import list_names
from fadecast.jobs.ingest.parse.raw_table import TableKind
from fadecast.jobs.ingest.parse.sheets.sheet import Header, Sheet
from fadecast.schemas.arrays import Array

NUMBER = re.compile(r"\s*[-+]?[\d.,:]+([eE][-+]?\d+)?\s*")
SAMPLE_ROWS = 200
MAPPING_SETTING_START = "columns = {"
# Times and cycle numbers rise or stay in this share of the rows. The rest allows for restarts.
RISING_SHARE = 0.8
CELL_VOLTAGES_V = (0.01, 5)
CELL_VOLTAGES_MV = (1000, 5000)
UNIT_SPELLINGS = ("s", "ms", "min", "h", "days", "weeks", "months", "years", "V", "mV", "A", "mA", "uA", "Ah", "mAh")


@dataclass(frozen=True)
class Role:
    """A required column, with the units, keywords and values by which to recognise it under an unknown name."""

    known_name: str
    dimension: Dimension
    likely_units: tuple[str, ...]
    keywords: str
    """A regular expression for the words that such a column's name may hold."""
    fits_values: Callable[[Array], bool]


@dataclass(frozen=True)
class UnknownColumn:
    """A column of numbers that has no meaning yet, with its first values."""

    header: str
    values: Array


def _is_rising(values: Array) -> bool:
    """Return whether the values could be times or cycle numbers: not negative, not constant, and seldom falling."""
    return bool(values.min() >= 0 and values.max() > values.min() and np.mean(np.diff(values) >= 0) > RISING_SHARE)


def _is_within(values: Array, bounds: tuple[float, float]) -> bool:
    """Return whether all values lie between the two bounds."""
    return bool(bounds[0] <= values.min() and values.max() <= bounds[1])


def _is_like_voltage(values: Array) -> bool:
    """Return whether the values vary and lie in the range of one cell's voltage, in volts or in millivolts."""
    return bool(np.ptp(values) > 0) and (_is_within(values, CELL_VOLTAGES_V) or _is_within(values, CELL_VOLTAGES_MV))


def _is_like_current(values: Array) -> bool:
    """Return whether the values could be a current: they vary, reach zero or below, and are not like a time."""
    return bool(values.min() <= 0 and np.ptp(values) > 0 and not _is_rising(values))


def _is_like_cycles(values: Array) -> bool:
    """Return whether the values are whole numbers that typically rise by one from row to row."""
    return _is_rising(values) and not np.any(values % 1) and np.median(np.diff(values)) == 1


def _is_like_capacity(values: Array) -> bool:
    """Return whether the values are positive and mostly fall, as a fading cell's capacity does."""
    return bool(values.min() > 0 and np.mean(np.diff(values) < 0) > 0.5)


STORAGE_TIME = Role(
    "Storage time", Dimension.TIME, ("days", "weeks", "h"), r"day|week|month|hour|time|age\b", _is_rising
)
# For each column that may be missing, the roles that would fill the gap.
ROLES = {
    "time": [Role("Test time", Dimension.TIME, ("s", "min", "h"), r"time|zeit|sec|^t[_ ]", _is_rising)],
    "voltage": [Role("Voltage", Dimension.VOLTAGE, ("V",), r"volt|spann|^[uve][_ ]", _is_like_voltage)],
    "current": [Role("Current", Dimension.CURRENT, ("A", "mA"), r"curr|amp|strom|^i[_ ]", _is_like_current)],
    "cycle": [STORAGE_TIME, Role("Cycle", Dimension.COUNT, (), r"cyc|zykl|loop", _is_like_cycles)],
    "discharge capacity": [
        Role("Discharge capacity", Dimension.CHARGE, ("Ah", "mAh"), r"cap|kapa|^q[_ ]", _is_like_capacity)
    ],
}


def mapping_setting(columns: Mapping[str, str]) -> str:
    """Return the line for the settings file that maps each of a file's column names to a known one."""
    pairs = (f"{json.dumps(name, ensure_ascii=False)} = {json.dumps(known)}" for name, known in columns.items())
    return f"{MAPPING_SETTING_START} {', '.join(pairs)} }}"


def proposes_mapping(reason: str | None) -> bool:
    """Return whether the stored reason for refusing a file includes a line from `mapping_setting`."""
    return MAPPING_SETTING_START in (reason or "")


def missing_columns_refusal(sheet: Sheet, header: Header, layout: Layout) -> RefusalError:
    """Return the refusal of a table that lacks required columns. It lists those found, and says what to do."""
    cause = f"It has no {' and no '.join(layout.missing)} column, only {list_names(header.names)}."
    advice = _mapping_advice(sheet, header, layout) or (
        f"Export it again with the {' and the '.join(layout.missing)}. If it has that under another name, map the name "
        "in the setting `ingest.columns`."
    )
    return RefusalError(f"{cause} {advice}")


def advice_for_unknown_header(sheet: Sheet, incomplete: Sequence[tuple[Header, Layout]]) -> str:
    """Return what to do about rows of numbers whose header, if they have one, has hardly any known name."""
    delimited = (header for header, _ in incomplete if header.separator != " ")
    widest = max(delimited, key=lambda header: header.width, default=None)
    if widest is None or widest.width < 2:
        return "If it is one, name its columns in a first line."
    layouts = [layout for header, layout in incomplete if header == widest]
    advice = next(filter(None, (_mapping_advice(sheet, widest, layout) for layout in layouts)), None)
    return f"Its columns are {list_names(widest.names)}. {advice or 'If it is one, map them in `ingest.columns`.'}"


def _mapping_advice(sheet: Sheet, header: Header, layout: Layout) -> str | None:
    """Return a sentence with the mapping that supplies all missing columns, or None if some have no candidate."""
    if layout.kind == TableKind.CELLS:
        return None
    unknown = _unknown_columns(sheet, header, layout)
    mapping = {}
    unit_hints = []
    for missing in layout.missing:
        scored = [(_evidence(column, role), column, role) for column in unknown for role in ROLES[missing]]
        evidence, column, role = max(scored, key=lambda entry: entry[0], default=((False,), None, None))
        if column is None or role is None or not any(evidence):
            return None
        unknown = [other for other in unknown if other is not column]
        units = _possible_units(column, role)
        mapping[column.header] = f"{role.known_name} ({units[0]})" if units else role.known_name
        if len(units) > 1:
            unit_hints.append(f" If `{column.header}` is not in {units[0]}, write its unit: {' or '.join(units[1:])}.")
    line = mapping_setting(mapping)
    return (
        f"If this names them rightly, set `ingest.columns` by adding it under [ingest]: `{line}`.{''.join(unit_hints)}"
    )


def _unknown_columns(sheet: Sheet, header: Header, layout: Layout) -> list[UnknownColumn]:
    """Return the columns that hold numbers and have no meaning in the layout."""
    rows = [sheet.row(header.line + offset, header.separator) for offset in range(1, SAMPLE_ROWS)]
    columns = []
    for index, name in enumerate(header.names):
        if index in layout.indices or not name.strip():
            continue
        fields = (row[index].replace(",", ".") for row in rows if index < len(row))
        values = [float(field) for field in fields if re.fullmatch(r"\s*[-+]?\d+\.?\d*([eE][-+]?\d+)?\s*", field)]
        if len(values) > 1:
            columns.append(UnknownColumn(name.strip(), np.array(values)))
    return columns


def _evidence(column: UnknownColumn, role: Role) -> tuple[bool, ...]:
    """Return whether a column's unit, name and values each fit this role. Tuples that sort higher fit better.

    A unit of another dimension rules the column out, and the result is then `(False,)`.
    """
    units = units_in(column.header)
    has_unit = any(unit.dimension == role.dimension for unit in units)
    if units and not has_unit:
        return (False,)
    has_keyword = bool(re.search(role.keywords, column.header, re.IGNORECASE))
    # Values alone cannot tell days in storage from the cycle numbers of check-ups.
    fits_values = role.fits_values(column.values) and (has_unit or has_keyword or role is not STORAGE_TIME)
    return has_unit, has_keyword, fits_values


def _possible_units(column: UnknownColumn, role: Role) -> tuple[str, ...]:
    """Return the one unit that a column's name or values show, or else the units that are likely for its role."""
    words = re.findall(r"[a-z]{3,}", column.header.lower())
    named: list[Unit] = [*units_in(column.header), *(UNITS[word] for word in words if word in UNITS)]
    for spelling in UNIT_SPELLINGS:
        unit = UNITS[spelling.lower()]
        if unit in named and unit.dimension == role.dimension:
            return (spelling,)
    if role.dimension == Dimension.VOLTAGE and _is_within(column.values, CELL_VOLTAGES_MV):
        return ("mV",)
    return role.likely_units
