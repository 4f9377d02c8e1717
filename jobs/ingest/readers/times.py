"""Durations such as 1d 02:03:04, and clock times in any usual order."""

import re
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.readers.shapes import Shape, shapes_of
from fadecast.schemas.frames import Array, run_starts
from fadecast.schemas.rules import YEAR_1990_UNIX_S, YEAR_2100_UNIX_S

DAY_S = 86400
EXCEL_1970_DAYS = 25569
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Patterns are matched against text whose digits are all 0.
TIME_OF_DAY = r"(?P<hour>0+):(?P<minute>00?)(?::(?P<second>0+)(?:(?:[.,]|:(?=000))(?P<part>0+))?)?\s*(?P<half>[ap]m)?"
DURATION = re.compile(rf"\s*(?:(?P<days>0+)(?:\s*d(?:ays?)?,?\s*|[-. :](?=0+:00:00)))??{TIME_OF_DAY}\s*".encode(), re.I)
# How a spreadsheet shows a duration, and so saves it: the hours are lost.
MINUTES_AND_SECONDS = re.compile(rb"\s*(?P<minute>00):(?P<second>00)[.,](?P<part>0+)\s*")
DATE = re.compile(
    (
        r"\s*(?P<first>0000|00?|[a-z]{3,9})(?:[-/. ]+|年)(?P<middle>00?|[a-z]{3,9})(?:[-/., ]+|月)"
        r"(?P<last>0000|00?)(?:日)?"
        rf"(?:[T_, ]+{TIME_OF_DAY}\s*(?P<zone>z|utc|gmt|(?P<sign>[-+])(?P<zone_hour>00):?(?P<zone_minute>00)?)?)?\s*"
    ).encode(),
    re.I,
)
COMPACT_DATE = r"^\s*(199\d|20\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[T_ ]|$|(\d{6})$)"
SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Dates:
    seconds: Array
    """As Unix time. Where day and month could be either way round, with the month first."""
    is_utc: bool
    day_first_seconds: Array | None = None
    """The other way round, if there is one."""
    dotted: bool = False
    has_time: Array | bool = True
    """False for a row that names only a day."""


def looks_like(values: list[str], pattern: re.Pattern[bytes]) -> bool:
    filled = [re.sub(rb"\d", b"0", value[:80].encode()) for value in values if value.strip()]
    return 2 * sum(bool(pattern.fullmatch(value)) for value in filled) > len(filled)


def parse_durations(values: pa.Array) -> tuple[Array, bool]:
    """Seconds, and whether that is sure: 12:30 may be hours and minutes, or minutes and seconds."""
    seconds, sure = np.full(len(values), np.nan), False
    for shape in shapes_of(values, DURATION):
        if shape.match["second"] or shape.match["half"]:
            seconds[shape.rows], sure = shape.number("days") * float(DAY_S) + _time_of_day(shape), True
        else:
            seconds[shape.rows] = shape.number("hour") * 60.0 + shape.number("minute")
    for shape in shapes_of(values, MINUTES_AND_SECONDS) if np.isnan(seconds).any() else ():
        seconds[shape.rows], sure = shape.number("minute") * 60 + shape.number("second") + shape.fraction("part"), True
    return seconds, sure


def with_dashes(values: pa.Array) -> pa.Array:
    """Spells dates such as 20261020 or 20261020T093000 as 2026-10-20 09:30:00. Other values are left as they are."""
    first = values[:SAMPLE_ROWS].drop_null().to_pylist()
    if not any(re.match(COMPACT_DATE, str(value).removesuffix(".0")) for value in first):
        return values
    text = values if pa.types.is_string(values.type) else values.cast(pa.int64(), safe=False).cast(pa.string())
    text = pc.replace_substring_regex(text, COMPACT_DATE, r"\1-\2-\3 \4")
    return pc.replace_substring_regex(text, r" [T_ ]?(\d\d)(\d\d)(\d\d)", r" \1:\2:\3").cast(pa.string())


def parse_dates(values: pa.Array) -> Dates:
    if pa.types.is_timestamp(values.type):
        ticks = values.cast(pa.int64()).to_numpy(zero_copy_only=False)
        return Dates(ticks / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[values.type.unit], values.type.tz is not None)
    month_first, day_first = np.full(len(values), np.nan), np.full(len(values), np.nan)
    has_time = np.zeros(len(values), bool)
    is_utc = dotted = either_way = False
    for shape in shapes_of(values, DATE):
        within_day = _time_of_day(shape) - _zone_offset(shape)
        orders = _orders(shape)
        month_first[shape.rows] = _midnight(*orders[0]) + within_day
        day_first[shape.rows] = _midnight(*orders[1]) + within_day if orders[1:] else month_first[shape.rows]
        either_way |= len(orders) > 1
        is_utc |= bool(shape.match["zone"])
        has_time[shape.rows] = bool(shape.match["hour"])
        dotted |= b"." in shape.match.string[: shape.match.start("middle")]
    return Dates(month_first, is_utc, day_first if either_way else None, dotted, has_time)


def dates_from_numbers(numbers: Array) -> Dates | None:
    """Unix time in any decimal unit, or a spreadsheet's days. None if the numbers are neither."""
    known = numbers[:: 1 + len(numbers) // 100]
    known = np.sort(known[np.isfinite(known)])
    typical = float(known[len(known) // 2]) if len(known) else 0.0
    for ticks in (1, 1e3, 1e6, 1e7, 1e9):
        if YEAR_1990_UNIX_S < typical / ticks < YEAR_2100_UNIX_S:
            return Dates(numbers if ticks == 1 else numbers / ticks, is_utc=True)
    if YEAR_1990_UNIX_S < (typical - EXCEL_1970_DAYS) * DAY_S < YEAR_2100_UNIX_S and np.ptp(known) < 0.2 * typical:
        return Dates(np.round((numbers - EXCEL_1970_DAYS) * DAY_S, 3), is_utc=False, has_time=numbers % 1 > 0)
    return None


def to_utc(local: Array, zone: str) -> Array:
    """Converts local times to UTC. In the hour that repeats in autumn, rows after the clock goes back are later."""
    known = np.flatnonzero((local > YEAR_1990_UNIX_S) & (local < YEAR_2100_UNIX_S))
    if zone == "UTC" or not len(known):
        return local
    quarters = local[known].astype(np.int64) // 900 * 900  # Zones change only on a quarter of an hour.
    starts = run_starts(quarters)
    times = pa.array(quarters[starts], pa.timestamp("s"))
    early, late = (
        pc.assume_timezone(times, zone, ambiguous=choice, nonexistent="latest").cast(pa.int64()).to_numpy()
        for choice in ("earliest", "latest")
    )
    offsets = np.repeat(early - quarters[starts], np.diff(starts, append=len(known)))
    repeated = np.repeat(late - early, np.diff(starts, append=len(known)))
    for back in np.flatnonzero((np.diff(local[known]) < 0) & (repeated[1:] > 0)) + 1:
        same_night = local[known[back:]] < local[known[back]] + DAY_S
        offsets[back:] += np.where(same_night, repeated[back:], 0)
        repeated[back:][same_night] = 0
    utc = local.copy()
    utc[known] += offsets
    return utc


def _time_of_day(shape: Shape) -> Array:
    hour = shape.number("hour")
    if half := shape.word("half"):
        hour = hour % 12 + 12 * (half == "pm")
    return np.asarray(hour * 3600.0 + (shape.number("minute") * 60 + shape.number("second")) + shape.fraction("part"))


def _zone_offset(shape: Shape) -> Array:
    offset: Array = shape.number("zone_hour") * 3600 + shape.number("zone_minute") * 60
    return -offset if shape.word("sign") == "-" else offset


def _orders(shape: Shape) -> list[tuple[Array, Array, Array]]:
    """Year, month and day, in each order that the shape allows."""
    words = [shape.word(group) for group in ("first", "middle")]
    first, middle = (
        np.array([MONTHS.index(word[:3]) + 1 if word[:3] in MONTHS else 0]) if word.isalpha() else shape.number(group)
        for group, word in zip(("first", "middle"), words, strict=True)
    )
    last = shape.number("last")
    if words[0] == "0000":
        return [(first, middle, last)]
    year = last if len(shape.word("last")) == 4 else last + np.where(last < 90, 2000, 1900)
    month_first, day_first = (year, first, middle), (year, middle, first)
    return [month_first] if words[0].isalpha() else [day_first] if words[1].isalpha() else [month_first, day_first]


def _midnight(year: Array, month: Array, day: Array) -> Array:
    """Returns each day's start as Unix time, and NaN for a day that does not exist."""
    calendar = _calendar()
    return np.asarray(calendar[np.clip(year - 1969, 0, len(calendar) - 1), np.minimum(month, 13), np.minimum(day, 32)])


@cache
def _calendar() -> Array:
    days = np.arange("1970-01-01", "2100-01-01", dtype="datetime64[D]")
    months = days.astype("datetime64[M]")
    calendar = np.full((132, 14, 33), np.nan)
    place = (months.astype(int) // 12 + 1, months.astype(int) % 12 + 1, (days - months).astype(int) + 1)
    calendar[place] = days.astype(int) * float(DAY_S)
    return calendar
