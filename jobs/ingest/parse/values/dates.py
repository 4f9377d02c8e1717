"""Dates and clock times in any usual layout. The layout is worked out here, and Polars parses the column with it."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.frames import run_starts
from fadecast.jobs.ingest.parse.values.durations import TIME_OF_DAY
from fadecast.schemas.arrays import Array
from fadecast.schemas.rules import YEAR_1990_UNIX_S, YEAR_2100_UNIX_S
from fadecast.schemas.units import DAY_S

if TYPE_CHECKING:
    import polars as pl

DATE = re.compile(
    r"\s*(?P<first>\d{4}|\d\d?|[a-z]{3,9})(?:[-/. ]+|年)(?P<middle>\d\d?|[a-z]{3,9})(?:[-/., ]+|月)"
    r"(?P<last>\d{4}|\d\d?)日?"
    rf"(?:[T_, ]+{TIME_OF_DAY}\s*(?P<zone>z|utc|gmt|[-+]\d\d:?(?:\d\d)?)?)?\s*",
    re.IGNORECASE | re.ASCII,
)
COMPACT_DATE = r"^\s*(199\d|20\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[T_ ]|$|(\d{6})$)"
SAMPLE_ROWS = 100
MAX_DATE_LENGTH = 80
# A hand-made column may mix several layouts. Rows in any further ones are left empty.
MAX_LAYOUTS = 30
TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
# Unix time comes in seconds, milliseconds, microseconds, Windows' ticks or nanoseconds.
UNIX_TICKS_PER_SECOND = (1, 1e3, 1e6, 1e7, 1e9)
EXCEL_1970_DAYS = 25569
# A spreadsheet's dates lie within this share of their typical value, some 25 years. Test times do not.
EXCEL_SPREAD = 0.2
ZONE_CHANGE_STEP_S = 900  # Zones change their offset only on a quarter of an hour.


@dataclass(frozen=True)
class Dates:
    """A column of dates as Unix time, with NaN for what is no date."""

    seconds: Array
    """Where day and month could be either way round, with the month first."""
    is_utc: bool
    day_first_seconds: Array | None = None
    """The other way round, if there is one."""
    has_dots: bool = False
    """Whether they are written as 01.02.2024, which nearly always has the day first."""
    has_time: Array | bool = True
    """False for a row that names only a day."""


def look_like_dates(sample: list[str]) -> bool:
    """Return whether most of these texts are dates."""
    filled = [text[:MAX_DATE_LENGTH] for text in sample if text.strip()]
    return 2 * sum(bool(DATE.fullmatch(text)) for text in filled) > len(filled)


def expand_compact_dates(values: pa.Array) -> pa.Array:
    """Spell dates such as 20261020 or 20261020T093000 as 2026-10-20 09:30:00. Leave other columns as they are."""
    first = values[:SAMPLE_ROWS].drop_null().to_pylist()
    if not any(re.match(COMPACT_DATE, str(value).removesuffix(".0")) for value in first):
        return values
    text = values if pa.types.is_string(values.type) else values.cast(pa.int64(), safe=False).cast(pa.string())
    text = pc.replace_substring_regex(text, COMPACT_DATE, r"\1-\2-\3 \4")
    return pc.replace_substring_regex(text, r" [T_ ]?(\d\d)(\d\d)(\d\d)", r" \1:\2:\3").cast(pa.string())


def parse_dates(values: pa.Array) -> Dates:
    """Convert a column of timestamps or text. The first row that is not yet parsed gives the next layout to try."""
    if pa.types.is_timestamp(values.type):
        ticks = values.cast(pa.int64()).to_numpy(zero_copy_only=False)
        return Dates(ticks / TICKS_PER_SECOND[values.type.unit], is_utc=values.type.tz is not None)
    import polars as pl

    text = pl.Series(values).str.strip_chars()
    month_first = np.full(len(text), np.nan)
    day_first = np.full(len(text), np.nan)
    has_time = np.zeros(len(text), bool)
    examples: list[re.Match[str]] = []
    rows = np.arange(len(text))
    while len(rows) and len(examples) < MAX_LAYOUTS:
        example = DATE.fullmatch(text[int(rows[0])] or "")
        if example is None:
            could_be_date = text.gather(rows).str.contains(f"(?i)^{DATE.pattern}$").fill_null(False).to_numpy()
            rows = rows[1:][could_be_date[1:]]
            continue
        examples.append(example)
        readings = [_parse_in_format(text.gather(rows), example, layout) for layout in _formats_of(example)]
        month_first[rows] = readings[0]
        day_first[rows] = readings[-1]
        has_time[rows] = bool(example["hour"])
        is_unparsed = np.isnan(readings[0]) & np.isnan(readings[-1])
        rows = rows[1:][is_unparsed[1:]]
    is_ambiguous = any(len(_formats_of(example)) > 1 for example in examples)
    return Dates(
        seconds=month_first,
        is_utc=any(example["zone"] for example in examples),
        day_first_seconds=day_first if is_ambiguous else None,
        has_dots=any("." in example.string[: example.start("middle")] for example in examples),
        has_time=has_time,
    )


def _formats_of(example: re.Match[str]) -> list[str]:
    """Return the `strptime` format of a date, or two, the month first and the day first, if it allows either."""
    year = "%Y" if len(example["last"]) == 4 else "%y"
    if example["first"].isalpha():
        orders = [("%B", "%d", year)]
    elif len(example["first"]) == 4:
        orders = [("%Y", "%B" if example["middle"].isalpha() else "%m", "%d")]
    elif example["middle"].isalpha():
        orders = [("%d", "%B", year)]
    else:
        orders = [("%m", "%d", year), ("%d", "%m", year)]
    time = {"hour": "%I" if example["half"] else "%H", "minute": "%M", "second": "%S", "half": "%p"}
    if example["zone"] and not example["zone"].isalpha():
        time["zone"] = "%#z"
    formats = []
    for first, middle, last in orders:
        directives = {"first": first, "middle": middle, "last": last, **time, "fraction": "%.f", "milliseconds": "%.f"}
        layout = example.string
        for group in sorted((group for group in directives if example[group]), key=example.start, reverse=True):
            start, stop = example.span(group)
            if directives[group] == "%.f":  # It stands for the mark before the digits too.
                start -= 1
            layout = layout[:start] + directives[group] + layout[stop:]
        formats.append(layout)
    return formats


def _parse_in_format(text: "pl.Series", example: re.Match[str], layout: str) -> Array:
    """Return the Unix time of each text that has this `strptime` format, and NaN for the others."""
    if example["milliseconds"] or (example["fraction"] and example.string[example.start("fraction") - 1] == ","):
        text = text.str.replace(r"(:\d\d?:\d\d?)[,:](\d)", "${1}.${2}")
    if "%B" in layout:
        text = text.str.replace(r"(?i)\bsept\b", "Sep")
    seconds = text.str.to_datetime(layout, time_unit="us", strict=False, cache=False).dt.epoch("us").to_numpy() / 1e6
    # `%Y` takes a year of two digits for one in the first century. Such a row has another layout.
    return np.where(seconds < -YEAR_2100_UNIX_S, np.nan, seconds)


def dates_from_numbers(numbers: Array) -> Dates | None:
    """Read numbers as Unix time in any usual unit, or as a spreadsheet's days. Return None if they are neither."""
    sample = numbers[:: 1 + len(numbers) // SAMPLE_ROWS]
    sample = np.sort(sample[np.isfinite(sample)])
    typical = float(sample[len(sample) // 2]) if len(sample) else 0.0
    for ticks in UNIX_TICKS_PER_SECOND:
        if YEAR_1990_UNIX_S < typical / ticks < YEAR_2100_UNIX_S:
            return Dates(numbers if ticks == 1 else numbers / ticks, is_utc=True)
    is_excel_day = YEAR_1990_UNIX_S < (typical - EXCEL_1970_DAYS) * DAY_S < YEAR_2100_UNIX_S
    if is_excel_day and np.ptp(sample) < EXCEL_SPREAD * typical:
        return Dates(np.round((numbers - EXCEL_1970_DAYS) * DAY_S, 3), is_utc=False, has_time=numbers % 1 > 0)
    return None


def to_utc(local: Array, zone: str) -> Array:
    """Convert local times to UTC. In the hour that repeats in autumn, rows after the clock goes back are the later."""
    known = np.flatnonzero((local > YEAR_1990_UNIX_S) & (local < YEAR_2100_UNIX_S))
    if zone == "UTC" or not len(known):
        return local
    quarters = local[known].astype(np.int64) // ZONE_CHANGE_STEP_S * ZONE_CHANGE_STEP_S
    starts = run_starts(quarters)
    rows_in_quarter = np.diff(starts, append=len(known))
    times = pa.array(quarters[starts], pa.timestamp("s"))
    earliest, latest = (
        pc.assume_timezone(times, zone, ambiguous=choice, nonexistent="latest").cast(pa.int64()).to_numpy()
        for choice in ("earliest", "latest")
    )
    offsets = np.repeat(earliest - quarters[starts], rows_in_quarter)
    ambiguity_s = np.repeat(latest - earliest, rows_in_quarter)
    for goes_back in np.flatnonzero((np.diff(local[known]) < 0) & (ambiguity_s[1:] > 0)) + 1:
        is_same_night = local[known[goes_back:]] < local[known[goes_back]] + DAY_S
        offsets[goes_back:] += np.where(is_same_night, ambiguity_s[goes_back:], 0)
        ambiguity_s[goes_back:][is_same_night] = 0
    utc = local.copy()
    utc[known] += offsets
    return utc
