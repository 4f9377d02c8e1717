"""Prepares the tables that a caller gets, as DataFrames or as the CSV files of `--out`."""

from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    import pandas as pd

# These name a stored run, or compare with the run before, so they mean nothing for a single call. The list is fixed,
# so that a column which is empty only for one call's data does not come and go.
STORED_RUN_COLUMNS = ("run_id", "eol_change_cycles", "change_cause")
MODEL_VERSION = "model_version"


def drop_run_columns(table: pa.Table, *, keep_model_version: bool = False) -> pa.Table:
    """Return the table without `run_id` and the other columns that only a nightly run can fill.

    Pass `keep_model_version` if a model that nightly runs trained made the table. The pretrained model has no version.
    """
    dropped = STORED_RUN_COLUMNS if keep_model_version else (*STORED_RUN_COLUMNS, MODEL_VERSION)
    return table.select([name for name in table.column_names if name not in dropped])


def to_frame(table: pa.Table, *, keep_model_version: bool = False) -> "pd.DataFrame":
    """Return the table as a DataFrame, without the columns that `drop_run_columns` removes.

    Integer columns with nulls become floats with NaN, as is usual in pandas.
    """
    frame: pd.DataFrame = drop_run_columns(table, keep_model_version=keep_model_version).to_pandas()
    return frame
