"""Prepares the tables that a caller gets, as DataFrames or as the CSV files of `--out`."""

from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    import pandas as pd

# These name a stored run, or compare with the run before, so they mean nothing outside the lake. The list is fixed,
# so that a column which is empty only for one call's data does not come and go.
LAKE_ONLY_COLUMNS = ("run_id", "eol_change_cycles", "change_cause")
MODEL_VERSION = "model_version"


def drop_lake_columns(table: pa.Table, *, keep_model_version: bool = False) -> pa.Table:
    """Return the table without run ids and the other columns that only a stored run can fill.

    Pass `keep_model_version` if a home's model made the table. The pretrained model has no version.
    """
    dropped = LAKE_ONLY_COLUMNS if keep_model_version else (*LAKE_ONLY_COLUMNS, MODEL_VERSION)
    return table.select([name for name in table.column_names if name not in dropped])


def to_frame(table: pa.Table, *, keep_model_version: bool = False) -> "pd.DataFrame":
    """Return the table as a DataFrame, without the columns that `drop_lake_columns` removes.

    Integer columns with nulls become floats with NaN, as is usual in pandas.
    """
    frame: pd.DataFrame = drop_lake_columns(table, keep_model_version=keep_model_version).to_pandas()
    return frame
