"""Converts the columns of a sheet into those of a raw table, each according to its dimension."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fadecast.jobs.ingest.findings import Finding, RefusalError
from fadecast.jobs.ingest.parse.headers.layout import Field
from fadecast.jobs.ingest.parse.headers.unit_spellings import Dimension
from fadecast.jobs.ingest.parse.headers.vocabulary import direction_of_state
from fadecast.jobs.ingest.parse.raw_table import DateOrder, RawTable
from fadecast.jobs.ingest.parse.values.dates import (
    Dates,
    dates_from_numbers,
    expand_compact_dates,
    look_like_dates,
    parse_dates,
    to_utc,
)
from fadecast.jobs.ingest.parse.values.durations import look_like_durations, parse_durations
from fadecast.jobs.ingest.parse.values.labels import encode_labels
from fadecast.jobs.ingest.parse.values.numbers import detect_decimal_mark, parse_numbers
from fadecast.schemas.arrays import Array
from fadecast.schemas.measurement_columns import CLOCK, TIME
from fadecast.schemas.settings.ingest import IngestSettings
from fadecast.schemas.units import DAY_S

NEED_A_UNIT = {
    Dimension.TIME,
    Dimension.VOLTAGE,
    Dimension.CURRENT,
    Dimension.CHARGE,
    Dimension.ENERGY,
    Dimension.RESISTANCE,
}
SAMPLE_VALUES = 200
# A test time that starts above this, in 2001, is Unix time.
MIN_UNIX_TIME_S = 1e9
# An order of day and month is wrong if it makes more than this share of the dates impossible.
STRAY_DATES_SHARE = 0.001
# It is also wrong if the dates' summed jumps are this many times those in the other order, plus a day.
CLEARLY_LONGER_PATH = 2


@dataclass(frozen=True)
class Notation:
    """How a table writes its numbers and dates."""

    decimal_mark: str
    settings: IngestSettings
    usually_day_first: bool | None
    """What the cycler's format does, for dates that neither the file nor the settings decide."""


def choose_decimal_mark(columns: list[pa.Array], settings: IngestSettings, commas_separate: bool) -> str:
    """Return the decimal mark that the settings give or the columns show. Refuse a comma that could be either."""
    values = [value for column in columns for value in _sample(column)]
    mark = {"point": ".", "comma": ","}.get(settings.decimal_mark) or detect_decimal_mark(values)
    if mark is None and commas_separate:
        example = next(value for value in values if "," in value)
        raise RefusalError(
            f"Its numbers, such as {example.strip()}, may have decimal commas or thousands commas. "
            "Set `ingest.decimal_mark` to `comma` or `point`."
        )
    return mark or ","


def add_columns(
    table: RawTable, fields: Mapping[str, Field], columns: Mapping[int, pa.Array], notation: Notation
) -> RawTable:
    """Return the table with a converted column for each field. Clocks come last, as a date may need a time of day."""
    for quantity, field in sorted(fields.items(), key=lambda item: item[1].dimension == Dimension.CLOCK):
        add = _CONVERTERS.get(field.dimension, _add_numbers)
        table = add(table, quantity, field, columns[field.index], notation)
    return table


def to_numbers(field: Field, values: pa.Array, notation: Notation) -> Array:
    """Return a column as floats in the base unit of its dimension."""
    return parse_numbers(values, notation.decimal_mark, field.dimension, field.unit).values


def to_unix_time(dates: Dates, known: DateOrder, notation: Notation) -> tuple[Array, DateOrder]:
    """Return dates as Unix time, and the order of day and month in which they were read.

    `known` is the order that the table's other dates have shown.
    """
    seconds, order = dates.seconds, known
    if dates.day_first_seconds is not None:
        order = _choose_date_order(dates.seconds, dates.day_first_seconds, dates.has_dots, known, notation)
        seconds = dates.day_first_seconds if order.day_first else dates.seconds
    if not dates.is_utc:
        seconds = to_utc(seconds, notation.settings.timezone)
    return seconds, order


def _add_numbers(table: RawTable, quantity: str, field: Field, values: pa.Array, notation: Notation) -> RawTable:
    """Add a column of numbers, and record if it lacks a unit that it needs."""
    numbers = parse_numbers(values, notation.decimal_mark, field.dimension, field.unit)
    is_unitless = not numbers.has_unit and field.dimension in NEED_A_UNIT
    return table.with_column(quantity, numbers.values, field.header, is_unitless)


def _add_age(table: RawTable, quantity: str, field: Field, values: pa.Array, notation: Notation) -> RawTable:
    """Add an age, in days."""
    is_duration = look_like_durations(_sample(values))
    seconds = parse_durations(values).seconds if is_duration else to_numbers(field, values, notation)
    return table.with_column(quantity, np.round(seconds / DAY_S, 9), field.header)


def _add_labels(table: RawTable, quantity: str, field: Field, values: pa.Array, notation: Notation) -> RawTable:
    """Add a column of names, as indices into its labels."""
    labels, codes = encode_labels(values)
    return replace(table, labels={**table.labels, quantity: labels}).with_column(quantity, codes, field.header)


def _add_state(table: RawTable, quantity: str, field: Field, values: pa.Array, notation: Notation) -> RawTable:
    """Add a state column, as 1 for a charge, -1 for a discharge and otherwise 0."""
    labels, codes = encode_labels(values)
    return table.with_column(quantity, np.array([*map(direction_of_state, labels), 0.0])[codes], field.header)


def _add_time(table: RawTable, quantity: str, field: Field, values: pa.Array, notation: Notation) -> RawTable:
    """Add a column with a name such as `Time`. If it holds dates or Unix time, it becomes the clock instead."""
    sample = _sample(values)
    if look_like_durations(sample):
        durations = parse_durations(values)
        return table.with_column(quantity, durations.seconds, field.header, is_unitless=not durations.is_certain)
    if pa.types.is_timestamp(values.type) or look_like_dates(sample):
        return _add_clock(table, CLOCK, field, values, notation)
    with_time = _add_numbers(table, quantity, field, values, notation)
    seconds = with_time.columns[quantity]
    may_be_unix_time = quantity == TIME and len(seconds) and np.fmin.reduce(seconds) > MIN_UNIX_TIME_S
    if may_be_unix_time and dates_from_numbers(seconds):
        return _add_clock(table, CLOCK, field, values, notation)
    return with_time


def _add_clock(table: RawTable, quantity: str, field: Field, values: pa.Array, notation: Notation) -> RawTable:
    """Add a column of dates, as Unix time."""
    values = expand_compact_dates(values)
    if pa.types.is_timestamp(values.type) or look_like_dates(_sample(values)):
        dates: Dates | None = parse_dates(values)
    else:
        dates = dates_from_numbers(parse_numbers(values, notation.decimal_mark, Dimension.TIME, None).values)
    if dates is None:
        return _add_clock_without_dates(table, quantity, field, values, notation)

    added_s: Array | float = 0.0
    if quantity == CLOCK and not np.any(dates.has_time):
        added_s = _time_of_day(table)
        if not np.isscalar(added_s):  # The time column is now part of the clock.
            table = table.without_columns(TIME)
    elif quantity == "until":
        added_s = np.where(dates.has_time, 0, DAY_S)  # The day that is named is included.
    day_first_seconds = None if dates.day_first_seconds is None else dates.day_first_seconds + added_s
    dates = replace(dates, seconds=dates.seconds + added_s, day_first_seconds=day_first_seconds)
    unix_s, order = to_unix_time(dates, table.date_order, notation)
    return replace(table, date_order=order).with_column(quantity, unix_s, field.header)


def _add_clock_without_dates(
    table: RawTable, quantity: str, field: Field, values: pa.Array, notation: Notation
) -> RawTable:
    """Handle a column that is named like a date, such as `Timestamp`, but holds none.

    It becomes the test time of a log that has no other. Otherwise it is left out, with a warning unless it is empty.
    """
    if quantity == CLOCK and TIME not in table.columns and field.dimension == Dimension.CLOCK:
        return _add_time(table, TIME, replace(field, dimension=Dimension.TIME), values, notation)
    example = next((value for value in _sample(values) if value.strip()), None)
    if example is None:
        return table
    detail = f"`{field.header}` holds no dates that fadecast can read, such as {example[:40]!r}."
    return table.with_findings(Finding.warning("dates_unreadable", detail, "Write dates as 2024-05-14 09:30:00."))


def _time_of_day(table: RawTable) -> Array | float:
    """Return the table's time column if it can be a time of day. Else NaN: a date alone is too coarse for a log."""
    time = table.columns.get(TIME)
    if time is None or TIME in table.unitless or not np.fmax.reduce(time) < DAY_S:
        return np.nan
    return time


def _choose_date_order(
    month_first: Array, day_first: Array, has_dots: bool, known: DateOrder, notation: Notation
) -> DateOrder:
    """Decide whether the day or the month comes first, given the dates as read in each order.

    The dates themselves decide if they can, else the settings, else the table's other dates, else a guess.
    """
    is_day_first = _proven_day_first(month_first, day_first)
    if is_day_first is None:
        is_day_first = notation.settings.is_day_first
    if is_day_first is None and known.swap_s is None:
        is_day_first = known.day_first
    if is_day_first is not None:
        return replace(known, day_first=is_day_first)
    is_day_first = has_dots or bool(notation.usually_day_first)
    swaps = month_first - day_first if is_day_first else day_first - month_first
    return DateOrder(is_day_first, swap_s=float(np.nan_to_num(np.fmax.reduce(swaps))))


def _proven_day_first(month_first: Array, day_first: Array) -> bool | None:
    """Return whether the day comes first, if one order gives impossible days or leaps about. Otherwise None."""
    more_impossible = int(np.isnan(month_first).sum()) - int(np.isnan(day_first).sum())
    if abs(more_impossible) > int(STRAY_DATES_SHARE * len(day_first)):
        return more_impossible > 0
    month_first_path, day_first_path = (float(np.nansum(np.abs(np.diff(dates)))) for dates in (month_first, day_first))
    if max(month_first_path, day_first_path) > CLEARLY_LONGER_PATH * min(month_first_path, day_first_path) + DAY_S:
        return day_first_path < month_first_path
    return None


def _sample(values: pa.Array) -> list[str]:
    """Return some texts from all over a column, and nothing if it is not a column of text."""
    if not pa.types.is_string(values.type):
        return []
    rows = np.arange(0, len(values), 1 + len(values) // SAMPLE_VALUES)
    return [value for value in values.take(rows).to_pylist() if value]


_CONVERTERS = {
    Dimension.AGE: _add_age,
    Dimension.CLOCK: _add_clock,
    Dimension.LABEL: _add_labels,
    Dimension.STATE: _add_state,
    Dimension.TIME: _add_time,
}
