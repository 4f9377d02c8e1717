"""Operations on frames, the dicts of NumPy arrays that ingest computes with, and conversion to and from Arrow."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.schemas.arrays import Array, Frame, take
from fadecast.schemas.contract import Table
from fadecast.schemas.units import MICROSECONDS_PER_SECOND


def length(frame: Frame) -> int:
    """Return the number of rows in a frame."""
    return len(next(iter(frame.values()), ()))


def concatenate(frames: Sequence[Frame]) -> Frame:
    """Join frames end to end. A column that only some frames have is null in the others."""
    if len(frames) == 1:
        return frames[0]
    examples = {name: values for frame in frames for name, values in frame.items()}
    return {
        name: np.concatenate([frame[name] if name in frame else nulls_like(like, length(frame)) for frame in frames])
        for name, like in examples.items()
    }


def nulls_like(like: Array, rows: int) -> Array:
    """Return an all-null column of the given length, with the type and row shape of `like`."""
    return np.full((rows, *like.shape[1:]), None if like.dtype == object else np.nan, like.dtype)


def is_null(values: Array) -> Array:
    """Return a mask of the rows in which a column is null."""
    if values.dtype == object:
        return np.asarray(np.equal(values, None))  # type: ignore[call-overload]
    return np.isnan(values if values.ndim == 1 else values[:, 0])


def without_null_columns(frame: Frame) -> Frame:
    """Return the frame without the columns that are entirely null."""
    kept = {}
    for name, values in frame.items():
        first = values.item(0)
        starts_with_null = first is None or first != first  # Testing this first avoids scanning most columns.
        if not (starts_with_null and is_null(values).all()):
            kept[name] = values
    return kept


def constant_text_column(text: str, rows: int) -> Array:
    """Return a text column that has the same value in every row."""
    column = np.empty(rows, object)
    column.fill(text)
    return column


def run_starts(*columns: Array) -> Array:
    """Return the indices at which runs of equal values start: 0, and each row where any column changes."""
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for values in columns:
        changed[1:] |= values[1:] != values[:-1]
    return changed.nonzero()[0]


def split_by(frame: Frame, column: str) -> Iterator[tuple[Any, Frame]]:
    """Yield each distinct value of `column` in ascending order, with its rows in their original order."""
    if np.any(frame[column][1:] < frame[column][:-1]):
        frame = take(frame, np.argsort(frame[column], kind="stable"))
    for start, stop in pairwise([*run_starts(frame[column]), length(frame)]):
        yield frame[column][start], take(frame, slice(start, stop))


def from_arrow(rows: pa.Table) -> Frame:
    """Convert an Arrow table to a frame, leaving out the columns that are entirely null."""
    return {
        name: _to_numpy(values, is_id=name.endswith("_id"))
        for name, values in zip(rows.column_names, rows.columns, strict=True)
        if values.null_count < rows.num_rows
    }


def to_arrow(table: Table, frame: Frame) -> pa.Table:
    """Convert a frame to an Arrow table with the schema of `table`, dropping undeclared columns."""
    arrays = [arrow_column(frame.get(field.name), field.type, length(frame)) for field in table.schema]
    return pa.Table.from_arrays(arrays, schema=table.schema)


def arrow_column(values: Array | None, arrow_type: pa.DataType, rows: int) -> pa.Array:
    """Convert a frame's column to an Arrow array, with null for NaN. If `values` is None, all `rows` are null."""
    if values is None:
        return pa.nulls(rows, arrow_type)
    if values.dtype.kind != "f":
        return pa.array(values, arrow_type)
    if values.ndim == 2:
        is_known = ~np.isnan(values[:, 0])
        offsets = pa.array(np.append(0, np.cumsum(is_known)) * values.shape[1], pa.int32())
        elements = pa.array(values[is_known].ravel(), pa.float32())
        return pa.ListArray.from_arrays(offsets, elements, arrow_type, mask=pa.array(~is_known))
    is_missing = np.isnan(values)
    mask = is_missing if is_missing.any() else None
    if pa.types.is_floating(arrow_type):
        return pa.array(values, arrow_type, mask=mask)
    if pa.types.is_timestamp(arrow_type):
        values = np.round(values * MICROSECONDS_PER_SECOND)
    if mask is not None:
        values = np.where(mask, 0, values)  # NaN cannot be cast to an integer.
    return pa.array(values.astype(np.int64), arrow_type, mask=mask)


def _to_numpy(values: pa.ChunkedArray, is_id: bool) -> Array:
    """Convert an Arrow column to a frame's column. Timestamps become Unix seconds, and integers floats.

    Ids stay integers, because a float cannot hold all 64 bits.
    """
    if pa.types.is_list(values.type):
        known = values.is_valid().to_numpy()
        matrix = pc.list_flatten(values).to_numpy().reshape(known.sum(), -1)
        full = nulls_like(matrix, len(known))
        full[known] = matrix
        return full
    if pa.types.is_timestamp(values.type):
        return np.asarray(values.cast(pa.int64()).to_numpy() / MICROSECONDS_PER_SECOND)
    numbers: Array = values.to_numpy()
    return numbers.astype(float) if pa.types.is_integer(values.type) and not is_id else numbers
