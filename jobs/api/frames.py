"""Says what is wrong with a caller's DataFrame, in terms of its columns and not of a file's lines."""

from typing import TYPE_CHECKING

from fadecast.schemas.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

CAPACITY = "discharge_capacity_ah"
NUMBER_COLUMNS = (CAPACITY, "nominal_capacity_ah", "cycle", "elapsed_days")


def checked(frame: "pd.DataFrame", argument: str) -> "pd.DataFrame":
    """The frame with a named index as columns. Raises if it is no DataFrame, or has text where numbers belong."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise UsageError(f"`{argument}` is a {type(frame).__name__}. Give a pandas DataFrame, or a path.")
    if all(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()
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
    if {"cycle", CAPACITY} <= set(frame) and "cell_id" not in frame and frame["cycle"].duplicated().any():
        raise UsageError(
            f"`{argument}` has no column `cell_id`, yet cycles repeat. Add one that names each row's cell."
        )
    return frame


def why_unreadable(cycles: "pd.DataFrame") -> str | None:
    """The likely cause, once the readers have found no cycle in it. They know many more names than those here."""
    columns = ", ".join(map(str, cycles.columns))
    if CAPACITY not in cycles:
        return (
            f"`cycles` has no column `{CAPACITY}`, only {columns}. Add it, or rename the one with the capacity in Ah."
        )
    if "cycle" not in cycles and "elapsed_days" not in cycles:
        return f"`cycles` has no column `cycle`, only {columns}. Add it, or `elapsed_days` for cells in storage."
    if not (cycles[CAPACITY].astype(float) > 0).any():
        return (
            f"`{CAPACITY}` in `cycles` has no value above zero. Give each cycle's capacity as a positive number of Ah."
        )
    return None
