"""Converts and checks a caller's table. Its errors speak of columns and rows, where a file's speak of lines."""

from contextlib import suppress
from typing import TYPE_CHECKING

import pyarrow as pa

from fadecast.jobs.ingest.quantities import AGES
from fadecast.schemas.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

CAPACITY = "discharge_capacity_ah"
NUMBER_COLUMNS = (CAPACITY, "nominal_capacity_ah", *AGES)


def parse_table(table: object, argument_name: str) -> "pd.DataFrame":
    """Return a pandas, Polars or Arrow table as a DataFrame, with any meaningful index moved into its columns.

    Raises:
        UsageError: If it is not a table, repeats a column, has text where numbers belong, or holds several cells with
            no `cell_id`. The message calls the table `argument_name`.
    """
    import pandas as pd

    if isinstance(table, pd.DataFrame):
        frame = table
    elif isinstance(table, pd.Series):
        frame = table.to_frame()
    else:
        frame = _from_arrow(table, argument_name)
    frame = _move_index_to_columns(frame)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise UsageError(f"`{argument_name}` has the column `{repeated}` twice. Drop one.")
    _require_numbers(frame, argument_name)
    if set(frame) == {"cycle", CAPACITY} and frame["cycle"].duplicated().any():
        raise UsageError(
            f"`{argument_name}` has no column `cell_id`, yet cycles repeat. Add one that names each row's cell."
        )
    return frame


def to_arrow_table(frame: "pd.DataFrame", argument_name: str) -> pa.Table:
    """Return a DataFrame as an Arrow table, or raise a `UsageError` that calls it `argument_name`.

    A column of mixed types becomes text, and the levels of a multi-level header are joined into one name.
    """
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns]
    columns = (values.astype("string") if values.dtype.kind == "O" else values for _, values in frame.items())
    try:
        return pa.table([pa.array(values, from_pandas=True) for values in columns], names)
    except (pa.ArrowException, UnicodeError, TypeError) as error:
        raise UsageError(
            f"`{argument_name}` has a column of neither numbers, dates nor text ({error}). Drop it."
        ) from None


def explain_no_cycles(cycles: "pd.DataFrame") -> str | None:
    """Return the likely reason why ingest found no cycle in the caller's table, or None if there is no obvious one.

    Call it only after ingest has failed, because ingest accepts many more column names than are checked here.
    """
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


def _require_numbers(frame: "pd.DataFrame", argument_name: str) -> None:
    """Raise `UsageError` at the first capacity or age that is text and not a number. Empty values are allowed."""
    import pandas as pd

    for name in NUMBER_COLUMNS:
        if name not in frame or frame[name].dtype.kind != "O":
            continue
        values = frame[name].dropna()
        not_numbers = values[pd.to_numeric(values, errors="coerce").isna() & (values != "")]
        if len(not_numbers):
            raise UsageError(
                f"`{name}` in `{argument_name}` must hold numbers, but row {not_numbers.index[0]} has "
                f"{not_numbers.iloc[0]!r}. Correct that value, or set it to NaN."
            )


def _move_index_to_columns(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Return the frame with its index levels as columns, since they may name cells or cycles.

    A level stays in the index if a column already has its name, or if it only numbers the rows: it is the last level,
    has no name, and holds integers.
    """
    names = list(frame.index.names)
    last_level_numbers_rows = names[-1] is None and frame.index.get_level_values(-1).dtype.kind in "iu"
    if last_level_numbers_rows:
        names.pop()
    levels = [level for level, name in enumerate(names) if name is None or name not in frame]
    return frame.reset_index(levels, allow_duplicates=True) if levels else frame


def _from_arrow(table: object, argument_name: str) -> "pd.DataFrame":
    """Return as a DataFrame a table of Polars, DuckDB or any library that exports Arrow, or raise `UsageError`."""
    import pandas as pd

    # With a null, pandas' plain integers would become floats, which cannot tell long ids apart.
    nullable_types = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    if hasattr(table, "__arrow_c_stream__"):
        with suppress(pa.ArrowException, TypeError, ValueError):
            frame: pd.DataFrame = pa.table(table).to_pandas(types_mapper=nullable_types.get)
            return frame
    raise UsageError(f"`{argument_name}` is a {type(table).__name__}. Give a pandas, Polars or Arrow table, or a path.")
