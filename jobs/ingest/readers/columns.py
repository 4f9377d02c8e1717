"""Turns a table's raw columns into numbers, times and labels."""

import re
import unicodedata
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fadecast.jobs.ingest.readers import times
from fadecast.jobs.ingest.readers.layout import Field
from fadecast.jobs.ingest.readers.numbers import decimal_mark_in, parse_numbers
from fadecast.jobs.ingest.readers.vocabulary import direction_of_state
from fadecast.schemas.frames import Array
from fadecast.schemas.logs import CLOCK, TIME, Reading, RefusalError
from fadecast.schemas.settings.ingest import IngestSettings

NOT_NUMBERS = {"label", "state", "clock"}
NEEDS_A_UNIT = {"time", "voltage", "current", "charge", "energy", "resistance"}
SAMPLE_VALUES = 200


def clean_label(text: str) -> str:
    """Returns the text in one Unicode form, without terminal colours, control characters or outer spaces."""
    visible = re.sub(r"\x1b\[[\d;]*m|[\x00\ufeff\u200b]", "", unicodedata.normalize("NFC", text))
    return re.sub(r"[\x00-\x1f\x7f\xa0]", " ", visible).strip()


def coded_labels(values: pa.Array) -> tuple[list[str], Array]:
    """Returns a column's distinct texts in order, and each row's place among them: -1 if it is empty."""
    encoded = values.cast(pa.string()).fill_null("").dictionary_encode()
    texts = [clean_label(text) for text in encoded.dictionary.to_pylist()]
    if all(re.fullmatch(r"(\d+\.0)?", text) for text in texts):  # Whole numbers that have passed through floats.
        texts = [text.removesuffix(".0") for text in texts]
    labels = sorted(set(texts) - {""})
    places = {label: place for place, label in enumerate(labels)}
    return labels, np.array([places.get(text, -1) for text in texts], np.int32)[encoded.indices.to_numpy()]


def decimal_mark_of(columns: list[pa.Array], settings: IngestSettings, commas_separate: bool) -> str:
    values = [value for column in columns for value in _sample(column)]
    mark = {"point": ".", "comma": ","}.get(settings.decimal_mark) or decimal_mark_in(values)
    if mark is None and commas_separate:
        example = next(value for value in values if "," in value)
        raise RefusalError(
            f"Its numbers, such as {example.strip()}, may have decimal commas or thousands commas. "
            "Set `ingest.decimal_mark` to `comma` or `point`."
        )
    return mark or ","


class Converter:
    """Fills a reading's columns."""

    def __init__(self, reading: Reading, settings: IngestSettings, mark: str, usually_day_first: bool | None) -> None:
        self._reading, self._settings, self._mark, self._usually_day_first = reading, settings, mark, usually_day_first

    def add_all(self, fields: Mapping[str, Field], raw: Mapping[int, pa.Array]) -> None:
        """Converts every column. Clocks come last, since a date may have to be joined to a time of day."""
        for quantity, field in sorted(fields.items(), key=lambda item: item[1].dimension == "clock"):
            values = raw[field.place]
            self._reading.headers[quantity] = field.header
            if self._reading.kind == "cells":
                self._reading.texts[quantity] = coded_labels(values)
            if field.dimension == "clock":
                self._add_clock(quantity, field, values)
            elif field.dimension == "time":
                self._add_time(quantity, field, values)
            elif field.dimension == "age":
                self._reading.columns[quantity] = np.round(self.numbers(field, values) / times.DAY_S, 9)
            elif field.dimension in NOT_NUMBERS:
                self._add_labels(quantity, field, values)
            else:
                self._add_numbers(quantity, field, values)

    def numbers(self, field: Field, values: pa.Array) -> Array:
        return parse_numbers(values, self._mark, field.dimension, field.unit)[0]

    def unix_time(self, text: str) -> float:
        """Reads one date with its time, as a clock column would be read. NaN if it is none."""
        dates = times.parse_dates(pa.array([text.replace("\t", " ")]))
        seconds = self._in_settled_order(dates)
        return float((seconds if dates.is_utc else times.to_utc(seconds, self._settings.timezone))[0])

    def _add_numbers(self, quantity: str, field: Field, values: pa.Array) -> None:
        self._reading.columns[quantity], has_unit = parse_numbers(values, self._mark, field.dimension, field.unit)
        if not has_unit and field.dimension in NEEDS_A_UNIT:
            self._reading.unitless.add(quantity)

    def _add_labels(self, quantity: str, field: Field, values: pa.Array) -> None:
        labels, codes = coded_labels(values)
        if field.dimension == "state":
            self._reading.columns[quantity] = np.array([*map(direction_of_state, labels), 0.0])[codes]
        else:
            self._reading.labels[quantity], self._reading.columns[quantity] = labels, codes

    def _add_time(self, quantity: str, field: Field, values: pa.Array) -> None:
        """Converts a column called `Time`, which may hold seconds, durations, dates or Unix time."""
        sample = _sample(values)
        if times.looks_like(sample, times.DURATION) or times.looks_like(sample, times.MINUTES_AND_SECONDS):
            self._reading.columns[quantity], sure = times.parse_durations(values)
            self._reading.unitless |= set() if sure else {quantity}
            return
        if not pa.types.is_timestamp(values.type) and not times.looks_like(sample, times.DATE):
            self._add_numbers(quantity, field, values)
            seconds = self._reading.columns[quantity]
            if quantity != TIME or not len(seconds) or not np.fmin.reduce(seconds) > 1e9:
                return
            if not times.dates_from_numbers(seconds):
                return
            del self._reading.columns[quantity]
            self._reading.unitless.discard(quantity)
        self._reading.headers[CLOCK] = self._reading.headers.pop(quantity)
        self._add_clock(CLOCK, field, values)

    def _add_clock(self, quantity: str, field: Field, values: pa.Array) -> None:
        values = times.with_dashes(values)
        sample = _sample(values)
        dates: times.Dates | None
        if pa.types.is_timestamp(values.type) or times.looks_like(sample, times.DATE):
            dates = times.parse_dates(values)
        else:
            dates = times.dates_from_numbers(parse_numbers(values, self._mark, "time", None)[0])
        if dates is None:
            self._not_a_clock(quantity, field, values)
            return
        seconds = self._in_settled_order(dates)
        if quantity == CLOCK and not np.any(dates.has_time):
            seconds = self._with_time_of_day(seconds)
        if quantity == "until":
            seconds = np.where(dates.has_time, seconds, seconds + times.DAY_S)  # The day named is included.
        self._reading.columns[quantity] = seconds if dates.is_utc else times.to_utc(seconds, self._settings.timezone)

    def _not_a_clock(self, quantity: str, field: Field, values: pa.Array) -> None:
        del self._reading.headers[quantity]
        if quantity == CLOCK and TIME not in self._reading.columns and field.dimension == "clock":
            self._reading.headers[TIME] = field.header
            self._add_time(TIME, Field(field.place, field.header, "time", field.unit), values)
        elif example := next((value for value in _sample(values) if value.strip()), None):
            detail = f"`{field.header}` holds no dates that fadecast can read, such as {example[:40]!r}."
            self._reading.note("dates_unreadable", detail, "Write dates as 2024-05-14 09:30:00.")

    def _with_time_of_day(self, midnights: Array) -> Array:
        """Joins a date column to a time column; a date alone is too coarse for a log's clock."""
        clock = self._reading.columns.get(TIME)
        if clock is None or TIME in self._reading.unitless or not np.fmax.reduce(clock) < times.DAY_S:
            return np.full(len(midnights), np.nan)
        return np.asarray(midnights + self._reading.columns.pop(TIME))

    def _in_settled_order(self, dates: times.Dates) -> Array:
        if dates.day_first_seconds is None:
            return dates.seconds
        readings = {False: dates.seconds, True: dates.day_first_seconds}
        day_first = _proven_order(readings)
        if day_first is None and self._settings.date_order != "auto":
            day_first = self._settings.date_order == "day_first"
        if day_first is None and self._reading.swap_s is None:
            day_first = self._reading.day_first
        if day_first is None:
            day_first = dates.dotted or bool(self._usually_day_first)
            swaps = readings[not day_first] - readings[day_first]
            self._reading.swap_s = float(np.nan_to_num(np.fmax.reduce(swaps)))
        self._reading.day_first = day_first
        return readings[day_first]


def _proven_order(readings: dict[bool, Array]) -> bool | None:
    """Returns whether the day comes first, if one order gives impossible days or leaps about. Else None."""
    unreadable = {order: int(np.isnan(seconds).sum()) for order, seconds in readings.items()}
    if abs(unreadable[True] - unreadable[False]) > len(readings[True]) // 1000:
        return unreadable[True] < unreadable[False]
    travelled = {order: float(np.nansum(np.abs(np.diff(seconds)))) for order, seconds in readings.items()}
    if max(travelled.values()) > 2 * min(travelled.values()) + times.DAY_S:
        return travelled[True] < travelled[False]
    return None


def _sample(values: pa.Array) -> list[str]:
    if not pa.types.is_string(values.type):
        return []
    rows = np.arange(0, len(values), 1 + len(values) // SAMPLE_VALUES)
    return [value for value in values.take(rows).to_pylist() if value]
