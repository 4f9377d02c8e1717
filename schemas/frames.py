"""Columns as NumPy arrays, in which ingest does its arithmetic, and their way to and from Arrow."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fadecast.schemas.contract import Table

Array = NDArray[Any]
Frame = dict[str, Array]
"""Arrays of one length. Numbers and times are floats with NaN for null, text is objects, and a list is a row."""


def length(frame: Frame) -> int:
    return len(next(iter(frame.values()), ()))


def take(frame: Frame, rows: Array | slice) -> Frame:
    return {name: values[rows] for name, values in frame.items()}


def concatenate(frames: Sequence[Frame]) -> Frame:
    """The frames one after another. A column that only some frames have is null in the others."""
    if len(frames) == 1:
        return frames[0]
    examples = {name: values for frame in frames for name, values in frame.items()}
    return {
        name: np.concatenate([frame[name] if name in frame else nulls_like(like, length(frame)) for frame in frames])
        for name, like in examples.items()
    }


def nulls_like(like: Array, rows: int) -> Array:
    return np.full((rows, *like.shape[1:]), None if like.dtype == object else np.nan, like.dtype)


def is_null(values: Array) -> Array:
    if values.dtype == object:
        return np.asarray(np.equal(values, None))  # type: ignore[call-overload]
    return np.isnan(values if values.ndim == 1 else values[:, 0])


def without_null_columns(frame: Frame) -> Frame:
    """The frame less its empty columns. Only a column that opens with a null is looked through."""
    suspects = (name for name, values in frame.items() if (first := values.item(0)) is None or first != first)
    empty = {name for name in suspects if is_null(frame[name]).all()}
    return {name: values for name, values in frame.items() if name not in empty}


def repeated(text: str, rows: int) -> Array:
    column = np.empty(rows, object)
    column.fill(text)
    return column


def run_starts(*columns: Array) -> Array:
    """The first row, and each row in which any of the columns changes."""
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for values in columns:
        changed[1:] |= values[1:] != values[:-1]
    return changed.nonzero()[0]


def split_by(frame: Frame, column: str) -> Iterator[tuple[Any, Frame]]:
    """The rows of each value in `column`, in their order."""
    if np.any(frame[column][1:] < frame[column][:-1]):
        frame = take(frame, np.argsort(frame[column], kind="stable"))
    for start, stop in pairwise([*run_starts(frame[column]), length(frame)]):
        yield frame[column][start], take(frame, slice(start, stop))


def from_arrow(rows: pa.Table) -> Frame:
    """The rows as a frame, without the columns that are all null."""
    columns = zip(rows.column_names, rows.columns, strict=True)
    return {name: _numpy(values, name.endswith("_id")) for name, values in columns if values.null_count < rows.num_rows}


def to_arrow(table: Table, frame: Frame) -> pa.Table:
    """The frame as rows of `table`, without the columns that it does not declare."""
    arrays = [arrow_column(frame.get(field.name), field.type, length(frame)) for field in table.schema]
    return pa.Table.from_arrays(arrays, schema=table.schema)


def arrow_column(values: Array | None, kind: pa.DataType, rows: int) -> pa.Array:
    """A frame's column as Arrow of the type `kind`, with null for NaN. All null if there are no `values`."""
    if values is None:
        return pa.nulls(rows, kind)
    if values.dtype.kind != "f":
        return pa.array(values, kind)
    if values.ndim == 2:
        known = ~np.isnan(values[:, 0])
        offsets = pa.array(np.append(0, np.cumsum(known)) * values.shape[1], pa.int32())
        return pa.ListArray.from_arrays(
            offsets, pa.array(values[known].ravel(), pa.float32()), kind, mask=pa.array(~known)
        )
    missing = np.isnan(values)
    mask = missing if missing.any() else None
    if pa.types.is_floating(kind):
        return pa.array(values, kind, mask=mask)
    whole = np.round(values * 1e6) if pa.types.is_timestamp(kind) else values
    return pa.array((whole if mask is None else np.where(mask, 0, whole)).astype(np.int64), kind, mask=mask)


def _numpy(values: pa.ChunkedArray, is_id: bool) -> Array:
    if pa.types.is_list(values.type):
        known = values.is_valid().to_numpy()
        matrix = pc.list_flatten(values).to_numpy().reshape(known.sum(), -1)
        full = nulls_like(matrix, len(known))
        full[known] = matrix
        return full
    if pa.types.is_timestamp(values.type):
        return np.asarray(values.cast(pa.int64()).to_numpy() / 1e6)
    numbers: Array = values.to_numpy()
    return numbers.astype(float) if pa.types.is_integer(values.type) and not is_id else numbers
