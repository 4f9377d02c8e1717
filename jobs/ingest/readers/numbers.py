"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.ingest.readers.units import Unit, unit_named
from fadecast.schemas.frames import Array

PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
TYPED = re.compile(r"(?P<open>[-+(]?) ?(?P<digits>[\d.,' ]*\d[.,]?(?:[eE][-+]?\d+)?)(?P<close>[-)]?) ?(?P<unit>\D*)")
# One mark and three digits after it: a decimal or a thousand.
EITHER = r"[-+(]?[1-9]\d{0,2}[.,]\d{3}(?![\d.,eE])"


def decimal_mark_in(values: Sequence[str]) -> str | None:
    """The mark that the values prove, else the point if no comma is in doubt, else None."""
    if "," not in "".join(values):
        return "."
    votes, doubtful = {".": 0, ",": 0}, set()
    for value in map(str.strip, values):
        marks = re.findall(r"[.,](?=\d)", value)
        if not marks or "e0" in value[-2:]:
            continue
        if re.match(EITHER, value):
            doubtful.add(marks[0])
        elif len(marks) > 1 and marks[0] == marks[-1]:
            votes["," if marks[0] == "." else "."] += 1
        else:
            votes[marks[-1]] += 1
    if any(votes.values()):
        return max(votes, key=lambda mark: votes[mark])
    return None if "," in doubtful else "."


def may_be_thousands(values: Sequence[str], mark: str) -> bool:
    """Whether `mark` is the only mark in the values, and always has the three digits of a thousand after it."""
    marked = [value.strip() for value in values if "." in value or "," in value]
    return bool(marked) and all(mark in value and re.match(EITHER, value) for value in marked)


def parse_numbers(values: pa.Array, decimal_mark: str, dimension: str, unit: Unit | None) -> tuple[Array, bool]:
    """Floats in the dimension's base unit with NaN for what is no number, and whether that unit is known."""
    if not pa.types.is_string(values.type):
        if pa.types.is_timestamp(values.type):
            return np.full(len(values), np.nan), True
        return _in_base_unit(values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), unit), bool(unit)
    text = pc.utf8_trim_whitespace(values.fill_null(""))
    plain = pc.match_substring_regex(text, PLAIN if decimal_mark == "." else PLAIN.replace(r"\.", ","))
    chosen = pc.if_else(plain, text, None)
    chosen = chosen if decimal_mark == "." else pc.replace_substring(chosen, ",", ".")
    numbers = np.array(_in_base_unit(chosen.cast(pa.float64()).to_numpy(zero_copy_only=False), unit))
    odd = np.flatnonzero(~plain.to_numpy(zero_copy_only=False))
    distinct = text.take(odd).dictionary_encode()
    typed = [_typed(value, decimal_mark, dimension, unit) for value in distinct.dictionary.to_pylist()]
    numbers[odd] = np.array([number for number, _ in typed])[distinct.indices.to_numpy()]
    all_name_a_unit = len(odd) == len(text) and all(named for number, named in typed if not np.isnan(number))
    return numbers, bool(unit) or all_name_a_unit


def _in_base_unit(numbers: Array, unit: Unit | None) -> Array:
    return numbers if unit is None or (unit.factor, unit.offset) == (1, 0) else numbers * unit.factor + unit.offset


def _typed(value: str, decimal_mark: str, dimension: str, unit: Unit | None) -> tuple[float, bool]:
    """A number with thousands marks, an accountant's minus or its unit beside it."""
    if dimension == "rate" and (hours := re.fullmatch(r"C ?/ ?([1-9]\d*(\.\d+)?)", value, re.IGNORECASE)):
        return 1 / float(hours[1]), True
    parts = TYPED.fullmatch(re.sub("[\u2212\u2013]", "-", unicodedata.normalize("NFKC", value[:60])))
    if not parts or (parts["open"] == "(") != (parts["close"] == ")"):
        return np.nan, False
    if parts["unit"]:
        unit = unit_named(parts["unit"])
        if unit is None or not unit.fits(dimension):
            return np.nan, False
    digits = parts["digits"]
    mark = "." if digits.endswith("e0") and "," not in digits else decimal_mark
    whole, _, fraction = digits.partition(mark)
    if re.fullmatch(r"[1-9]\d{0,2}([.,' ]\d{3})+", whole):
        whole = re.sub(r"\D", "", whole)
    elif not fraction:  # The other mark, where it cannot stand for thousands.
        whole = whole.replace(",", ".")
    try:
        number = float(f"{whole}.{fraction}" if fraction else whole)
    except ValueError:
        return np.nan, False
    signed = -number if parts["open"] in ("-", "(") or parts["close"] else number
    return signed * unit.factor + unit.offset if unit else signed, bool(parts["unit"])
