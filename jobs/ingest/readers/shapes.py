"""Parses a column of times at the speed of NumPy, by matching each distinct shape of text only once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fadecast.schemas.frames import Array

DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
MOST_SHAPES = 5_000


@dataclass(frozen=True)
class Shape:
    """The rows whose text, with every digit taken as 0, gives `match`."""

    match: re.Match[bytes]
    rows: Array | slice
    text: Array
    """One row of bytes for each."""

    def word(self, group: str) -> str:
        return (self.match[group] or b"").decode().lower()

    def number(self, group: str) -> Array:
        """Zero if the shape lacks the group."""
        start, stop = self.match.span(group)
        return self._digits(start, stop, np.int32 if stop - start < 9 else np.float64)

    def fraction(self, group: str) -> Array:
        start, stop = self.match.span(group)
        stop = min(stop, start + 8)
        return self._digits(start, stop, np.int32) / 10.0 ** (stop - start)

    def _digits(self, start: int, stop: int, kind: type) -> Array:
        total: Array = np.zeros(len(self.text) if stop > start else 1, kind)
        for place in range(start, stop):
            total *= 10
            total += self.text[:, place] - ord("0")
        return total


def shapes_of(values: pa.Array, pattern: re.Pattern[bytes]) -> Iterator[Shape]:
    values = values.fill_null("")
    _, offset_buffer, text_buffer = values.buffers()
    if not len(values) or text_buffer is None:
        return
    offsets: Array = np.frombuffer(offset_buffer, np.int32)[values.offset : values.offset + len(values) + 1]
    text: Array = np.frombuffer(text_buffer, np.uint8)
    zeroed = text_buffer.to_pybytes().translate(DIGITS_TO_ZERO)
    first = zeroed[offsets[0] : offsets[1]]
    if (np.diff(offsets) == len(first)).all() and zeroed[offsets[0] : offsets[-1]] == first * len(values):
        if match := pattern.fullmatch(first):
            yield Shape(match, slice(None), text[offsets[0] : offsets[-1]].reshape(len(values), -1))
        return
    shapes = pa.StringArray.from_buffers(len(values), pa.py_buffer(offsets), pa.py_buffer(zeroed)).dictionary_encode()
    codes = shapes.indices.to_numpy()
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    stops = np.cumsum(counts)
    for code in np.argsort(-counts, kind="stable")[:MOST_SHAPES]:
        rows = order[stops[code] - counts[code] : stops[code]]
        shape = zeroed[offsets[rows[0]] : offsets[rows[0] + 1]]
        if len(shape) < 80 and (match := pattern.fullmatch(shape)):
            yield Shape(match, rows, text[offsets[rows, None] + np.arange(len(shape), dtype=np.int32)])
