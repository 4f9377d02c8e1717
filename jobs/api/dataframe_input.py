"""Says what is wrong with a caller's DataFrame, in terms of its columns and not of a file's lines."""

from contextlib import suppress
from typing import TYPE_CHECKING

import pyarrow as pa

from fadecast.jobs.ingest.quantities import AGES
from fadecast.schemas.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

CAPACITY = "discharge_capacity_ah"
NUMBER_COLUMNS = (CAPACITY, "nominal_capacity_ah", *AGES)


def checked(table: object, argument: str) -> "pd.DataFrame":
    """The table as a DataFrame with its index as columns. Raises if it is none, or has text where numbers belong."""
    import pandas as pd

    if isinstance(table, pd.DataFrame):
        frame = _with_index(table)
    elif isinstance(table, pd.Series):
        frame = _with_index(table.to_frame())
    else:
        frame = _from_arrow(table, argument)
    if frame.columns.has_duplicates:
        raise UsageError(
            f"`{argument}` has the column `{frame.columns[frame.columns.duplicated()][0]}` twice. Drop one."
        )
    for name in (name for name in NUMBER_COLUMNS if name in frame and frame[name].dtype.kind == "O"):
        values = frame[name].dropna()
        if len(text := values[pd.to_numeric(values, errors="coerce").isna() & (values != "")]):
            raise UsageError(
                f"`{name}` in `{argument}` must hold numbers, but row {text.index[0]} has {text.iloc[0]!r}. "
                "Correct that value, or set it to NaN."
            )
    if set(frame) == {"cycle", CAPACITY} and frame["cycle"].duplicated().any():
        raise UsageError(
            f"`{argument}` has no column `cell_id`, yet cycles repeat. Add one that names each row's cell."
        )
    return frame


def as_arrow(frame: "pd.DataFrame", argument: str) -> pa.Table:
    """A column that mixes kinds of value becomes text, and the levels of a header become one name."""
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns]
    columns = (values.astype("string") if values.dtype.kind == "O" else values for _, values in frame.items())
    try:
        return pa.table([pa.array(values, from_pandas=True) for values in columns], names)
    except (pa.ArrowException, UnicodeError, TypeError) as error:
        raise UsageError(f"`{argument}` has a column of neither numbers, dates nor text ({error}). Drop it.") from None


def _with_index(frame: "pd.DataFrame") -> "pd.DataFrame":
    """The index may name cells or cycles. Only an unnamed last level of whole numbers is taken to count rows."""
    names = list(frame.index.names)
    counts_rows = names[-1] is None and frame.index.get_level_values(-1).dtype.kind in "iu"
    levels = [
        level for level, name in enumerate(names[: len(names) - counts_rows]) if name is None or name not in frame
    ]
    return frame.reset_index(levels, allow_duplicates=True) if levels else frame


def _from_arrow(table: object, argument: str) -> "pd.DataFrame":
    """Takes a table of Polars, Arrow, DuckDB or any other library that speaks Arrow."""
    import pandas as pd

    # With a gap, pandas' plain integers would become floats, which cannot tell long ids apart.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    if hasattr(table, "__arrow_c_stream__"):
        with suppress(pa.ArrowException, TypeError, ValueError):
            frame: pd.DataFrame = pa.table(table).to_pandas(types_mapper=nullable.get)
            return _with_index(frame)
    raise UsageError(f"`{argument}` is a {type(table).__name__}. Give a pandas, Polars or Arrow table, or a path.")


def why_unreadable(cycles: "pd.DataFrame") -> str | None:
    """The likely cause, once the readers have found no cycle in it. They know many more names than those here."""
    import pandas as pd

    columns = ", ".join(map(str, cycles.columns))
    if CAPACITY not in cycles:
        return (
            f"`cycles` has no column `{CAPACITY}`, only {columns}. Add it, or rename the one with the capacity in Ah."
        )
    if not any(name in cycles for name in AGES):
        return f"`cycles` has no column `cycle`, only {columns}. Add it, or another age: {', '.join(AGES[1:])}."
    if not (pd.to_numeric(cycles[CAPACITY], errors="coerce") > 0).any():
        return (
            f"`{CAPACITY}` in `cycles` has no value above zero. Give each cycle's capacity as a positive number of Ah."
        )
    return None
