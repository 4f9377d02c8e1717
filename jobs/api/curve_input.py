"""Reads the discharge curves that a caller hands to `fadecast.forecast`."""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.api.dataframe_input import checked
from fadecast.jobs.ingest.cycles.discharge_curves import resample_curves
from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.in_memory import FolderTables, findings_table
from fadecast.jobs.ingest.repair.step_curves import voltage_grid
from fadecast.schemas.arrays import Array
from fadecast.schemas.errors import UsageError
from fadecast.schemas.tables.ingest import CURVE_POINTS, DISCHARGE_CURVES

if TYPE_CHECKING:
    import pandas as pd

KEY = ["cell_id", "cycle"]
GRID = ["voltage_high_v", "voltage_low_v"]


def with_curves(logs: FolderTables, curves: object) -> FolderTables:
    """Returns the logs with these curves, which take the place of any that were found for the same cells.

    `curves` is a table with the columns of `discharge_curves`. A curve may have any number of points.
    """
    frame = _checked_curves(curves)
    known = logs.cycles.select(KEY).to_pandas()
    matched = frame.merge(known, on=KEY).sort_values(KEY)
    if len(frame) and matched.empty:
        raise UsageError(
            "No row of `curves` has the `cell_id` and `cycle` of a row of `cycles`: the first is "
            f"{frame.cell_id.iloc[0]}, cycle {frame.cycle.iloc[0]:.0f}. Name and number them alike."
        )
    if matched.empty:
        return logs
    is_replaced = pc.field("cell_id").isin(matched.cell_id.unique().tolist())
    stored = pa.concat_tables([logs.discharge_curves.filter(~is_replaced), _on_one_grid_for_each_cell(matched)])
    findings = logs.findings
    if unmatched := len(frame) - len(matched):
        detail = "Some rows of `curves` are of a cell or a cycle that `cycles` lacks; they are not used."
        finding = Finding.info("curves_without_cycle", detail, rows=unmatched)
        findings = pa.concat_tables([findings, findings_table([finding])])
    return replace(logs, discharge_curves=stored, findings=findings)


def _checked_curves(curves: object) -> "pd.DataFrame":
    """Returns the rows that hold a curve. Raises `UsageError` if the table cannot be what `discharge_curves` is."""
    import pandas as pd

    frame = checked(curves, "curves")
    if missing := [name for name in DISCHARGE_CURVES.schema.names if name not in frame]:
        raise UsageError(
            f"`curves` has no column `{missing[0]}`. It needs {', '.join(DISCHARGE_CURVES.schema.names)}. "
            "Curves in columns such as `q_ah_at_3.5v` belong in `cycles`."
        )
    frame = frame[DISCHARGE_CURVES.schema.names].dropna(subset=[*KEY, "capacity_ah"])
    numbers = {name: pd.to_numeric(frame[name], errors="coerce").astype(float) for name in ("cycle", *GRID)}
    frame = frame.assign(cell_id=frame.cell_id.astype(str).str.strip(), **numbers)
    if not (frame.voltage_high_v > frame.voltage_low_v).all():
        raise UsageError(
            "Every row of `curves` needs a `voltage_high_v` above its `voltage_low_v`. "
            "They are the voltages of its first and last point."
        )
    if (is_repeat := frame.duplicated(KEY)).any():
        cell_id, cycle = frame.loc[is_repeat.to_numpy(), KEY].iloc[0]
        raise UsageError(f"`curves` has cycle {cycle:.0f} of {cell_id} twice. Give each curve one row, as a list.")
    return frame


def _on_one_grid_for_each_cell(frame: "pd.DataFrame") -> pa.Table:
    """Returns the rows of `discharge_curves`, each on the voltages of its cell's first curve."""
    cell_grids = frame.groupby("cell_id")[GRID].transform("first").to_numpy()
    curves = [_as_numbers(points) for points in frame.capacity_ah]
    rows_by_form = defaultdict(list)
    for row, grids in enumerate(np.hstack([frame[GRID], cell_grids]).tolist()):
        rows_by_form[len(curves[row]), *grids].append(row)
    capacity_ah = np.empty((len(frame), CURVE_POINTS))
    for (points, high_v, low_v, cell_high_v, cell_low_v), rows in rows_by_form.items():
        pitch_v = (high_v - low_v) / (points - 1)
        alike = np.array([curves[row] for row in rows])
        grid_v = voltage_grid(cell_high_v, cell_low_v)
        capacity_ah[rows] = resample_curves(alike, np.full(len(rows), high_v), np.full(len(rows), pitch_v), grid_v)
    # Some cyclers give a minus to what leaves the cell.
    capacity_ah *= np.where(capacity_ah[:, -1:] + capacity_ah[:, :1] < 0, -1, 1)
    if np.mean(capacity_ah[:, 0] > capacity_ah[:, -1]) > 0.5:
        raise UsageError(
            "`capacity_ah` in `curves` falls along each curve. Give the charge taken out so far, "
            "from `voltage_high_v` down to `voltage_low_v`."
        )
    offsets = np.arange(len(frame) + 1) * CURVE_POINTS
    columns = {name: pa.array(frame[name]) for name in KEY} | dict(zip(GRID, map(pa.array, cell_grids.T), strict=True))
    columns["capacity_ah"] = pa.ListArray.from_arrays(offsets, capacity_ah.ravel())
    return pa.table(columns).cast(DISCHARGE_CURVES.schema)


def _as_numbers(points: object) -> Array:
    try:
        curve = np.asarray(points, np.float64)
    except (TypeError, ValueError):
        curve = np.empty(0)
    if curve.ndim != 1 or len(curve) < 2:
        raise UsageError(
            f"Each `capacity_ah` in `curves` must be a list of numbers, but one is {str(points)[:40]!r}. "
            "Give the charge taken out by each of some even steps of voltage."
        )
    return curve
