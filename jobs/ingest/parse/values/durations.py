"""Durations such as `1d 02:03:04`, parsed by Polars."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fadecast.schemas.arrays import Array
from fadecast.schemas.units import DAY_S, HOUR_S, MINUTE_S

# Some cyclers put a colon before the milliseconds.
TIME_OF_DAY = (
    r"(?P<hour>\d+):(?P<minute>\d\d?)(?::(?P<second>\d+)(?:[.,](?P<fraction>\d+)|:(?P<milliseconds>\d{3,}))?)?"
    r"\s*(?P<half>[ap]m)?"
)
DAYS_IN_WORDS = r"(?P<days>\d+)\s*d(?:ays?)?,?\s*"
DURATION = rf"(?i)^\s*(?:{DAYS_IN_WORDS})?{TIME_OF_DAY}\s*$"
# In `1-02:03:04`, `1.02:03:04` and `1:02:03:04`, the first number counts days.
DAYS_BY_PUNCTUATION = r"^\s*(\d+)[-. :](\d+:\d\d:\d\d(?:\D|$))"
# How a spreadsheet shows a duration, and so saves it: the hours are lost.
MINUTES_AND_SECONDS = r"^\s*(\d\d:\d\d[.,]\d+)\s*$"


class Durations(NamedTuple):
    """A column of durations in seconds, and whether their layout was unambiguous."""

    seconds: Array
    is_certain: bool
    """False if no value has seconds. Then 12:30 is read as minutes and seconds, but may be hours and minutes."""


def look_like_durations(sample: list[str]) -> bool:
    """Return whether most of these texts are durations."""
    filled = [text for text in sample if text.strip()]
    patterns = (DURATION, DAYS_BY_PUNCTUATION, MINUTES_AND_SECONDS)
    return 2 * sum(any(re.match(pattern, text) for pattern in patterns) for text in filled) > len(filled)


def parse_durations(values: pa.Array) -> Durations:
    """Convert a column of text to seconds, with NaN for what is no duration."""
    import polars as pl

    text = pl.Series(values)
    # Nearly every log writes plain hours, minutes and seconds, which need no regular expression.
    fields = text.str.splitn(":", 3).struct.unnest().cast(pl.Float64, strict=False).to_numpy()
    seconds = fields[:, 0] * HOUR_S + fields[:, 1] * MINUTE_S + fields[:, 2]
    seconds[text.str.contains(r"^\d+\.").fill_null(False).to_numpy()] = np.nan  # That point follows the days.
    other_rows = np.flatnonzero(np.isnan(seconds))
    if not len(other_rows):
        return Durations(seconds, is_certain=True)

    text = text.gather(other_rows).str.replace(DAYS_BY_PUNCTUATION, "${1}d ${2}")
    parts = text.str.replace(MINUTES_AND_SECONDS, "0:${1}").str.extract_groups(DURATION).struct.unnest()
    days, hour, minute, second = (parts[name].cast(pl.Float64) for name in ("days", "hour", "minute", "second"))
    fraction = ("0." + parts["fraction"].fill_null(parts["milliseconds"])).cast(pl.Float64)
    is_afternoon = parts["half"].str.to_lowercase() == "pm"
    hour = (hour % 12 + 12 * is_afternoon.cast(pl.Float64)).fill_null(hour)
    in_full = (
        days.fill_null(0) * DAY_S + hour * HOUR_S + minute * MINUTE_S + second.fill_null(0) + fraction.fill_null(0)
    )
    has_three_parts = (second.is_not_null() | is_afternoon.is_not_null()).to_numpy()
    seconds[other_rows] = np.where(has_three_parts, in_full.to_numpy(), (hour * MINUTE_S + minute).to_numpy())
    return Durations(seconds, is_certain=len(other_rows) < len(seconds) or bool(has_three_parts.any()))
