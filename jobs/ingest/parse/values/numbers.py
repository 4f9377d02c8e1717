"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.parse.headers.unit_spellings import Dimension, Unit, unit_named
from fadecast.schemas.arrays import Array

PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
FORMATTED = re.compile(
    r"(?P<open>[-+(]?) ?(?P<digits>[\d.,' ]*\d[.,]?(?:[eE][-+]?\d+)?)(?P<close>[-)]?) ?(?P<unit>\D*)"
)
# One mark and three digits after it: a decimal or a thousand.
AMBIGUOUS = r"[-+(]?[1-9]\d{0,2}[.,]\d{3}(?![\d.,eE])"
# A workbook's floats get this ending when they become text. Their mark is always a decimal point.
FROM_FLOAT = "e0"
MAX_NUMBER_LENGTH = 60
OTHER_MARK = {".": ",", ",": "."}


class Numbers(NamedTuple):
    """A column's values in the base unit of their dimension, with NaN for what is no number."""

    values: Array
    has_unit: bool
    """Whether the header or the values named a unit. If not, the values are as they were written."""


def detect_decimal_mark(values: Sequence[str]) -> str | None:
    """Return the decimal mark that the values prove. Without proof it is the point, or None if a comma is ambiguous."""
    if "," not in "".join(values):
        return "."
    votes = {".": 0, ",": 0}
    has_ambiguous_comma = False
    for value in map(str.strip, values):
        marks = re.findall(r"[.,](?=\d)", value)
        if not marks or value.endswith(FROM_FLOAT):
            continue
        if re.match(AMBIGUOUS, value):
            has_ambiguous_comma |= marks[0] == ","
        elif len(marks) > 1 and marks[0] == marks[-1]:  # Only a thousands mark comes twice.
            votes[OTHER_MARK[marks[0]]] += 1
        else:
            votes[marks[-1]] += 1
    if any(votes.values()):
        return max(votes, key=lambda mark: votes[mark])
    return None if has_ambiguous_comma else "."


def may_be_thousands(values: Sequence[str], mark: str) -> bool:
    """Return whether `mark` is the only mark in the values, and always has the three digits of a thousand after it."""
    marked = [value.strip() for value in values if "." in value or "," in value]
    return bool(marked) and all(mark in value and re.match(AMBIGUOUS, value) for value in marked)


def parse_numbers(values: pa.Array, decimal_mark: str, dimension: Dimension, unit: Unit | None) -> Numbers:
    """Convert a column of numbers or text. `unit` is the header's, which a unit beside a value overrides."""
    if pa.types.is_timestamp(values.type):
        return Numbers(np.full(len(values), np.nan), has_unit=True)
    if not pa.types.is_string(values.type):
        floats = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return Numbers(_in_base_unit(floats, unit), has_unit=bool(unit))

    # Arrow converts the plain numbers. Python converts each distinct one of the rest.
    text = pc.utf8_trim_whitespace(values.fill_null(""))
    is_plain = pc.match_substring_regex(text, PLAIN if decimal_mark == "." else PLAIN.replace(r"\.", ","))
    plain = pc.if_else(is_plain, text, None)
    if decimal_mark == ",":
        plain = pc.replace_substring(plain, ",", ".")
    numbers = np.array(_in_base_unit(plain.cast(pa.float64()).to_numpy(zero_copy_only=False), unit))
    other_rows = np.flatnonzero(~is_plain.to_numpy(zero_copy_only=False))
    distinct = text.take(other_rows).dictionary_encode()
    formatted = [_parse_formatted(value, decimal_mark, dimension, unit) for value in distinct.dictionary.to_pylist()]
    numbers[other_rows] = np.array([number for number, _ in formatted])[distinct.indices.to_numpy()]
    all_name_a_unit = len(other_rows) == len(text) and all(named for number, named in formatted if not np.isnan(number))
    return Numbers(numbers, has_unit=bool(unit) or all_name_a_unit)


def _in_base_unit(numbers: Array, unit: Unit | None) -> Array:
    """Convert numbers from this unit to the base unit of its dimension."""
    if unit is None or (unit.factor, unit.offset) == (1, 0):
        return numbers
    return numbers * unit.factor + unit.offset


def _parse_formatted(value: str, decimal_mark: str, dimension: Dimension, unit: Unit | None) -> tuple[float, bool]:
    """Parse a number that may have thousands separators, a unit, or brackets or a trailing sign for a minus.

    Return its value in the base unit, or NaN if it is no number, and whether the text names a unit.
    """
    if dimension == Dimension.RATE and (hours := re.fullmatch(r"C ?/ ?([1-9]\d*(\.\d+)?)", value, re.IGNORECASE)):
        return 1 / float(hours[1]), True
    parts = FORMATTED.fullmatch(re.sub("[\u2212\u2013]", "-", unicodedata.normalize("NFKC", value[:MAX_NUMBER_LENGTH])))
    if not parts or (parts["open"] == "(") != (parts["close"] == ")"):
        return np.nan, False
    if parts["unit"]:
        unit = unit_named(parts["unit"])
        if unit is None or not unit.fits(dimension):
            return np.nan, False
    number = _parse_digits(parts["digits"], decimal_mark)
    if parts["open"] in ("-", "(") or parts["close"]:
        number = -number
    if unit:
        number = number * unit.factor + unit.offset
    return number, bool(parts["unit"])


def _parse_digits(digits: str, decimal_mark: str) -> float:
    """Convert an unsigned number that may have thousands marks. Return NaN if it is none."""
    if digits.endswith(FROM_FLOAT) and "," not in digits:
        decimal_mark = "."
    whole, _, fraction = digits.partition(decimal_mark)
    if re.fullmatch(r"[1-9]\d{0,2}([.,' ]\d{3})+", whole):
        whole = re.sub(r"\D", "", whole)
    elif not fraction:  # The other mark, where it cannot stand for thousands.
        whole = whole.replace(",", ".")
    try:
        return float(f"{whole}.{fraction}" if fraction else whole)
    except ValueError:
        return np.nan
