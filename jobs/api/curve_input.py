"""Reads the discharge curves that a caller gives to `fadecast.forecast`."""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.api.dataframe_input import parse_table
from fadecast.jobs.ingest.cycles.discharge_curves import resample_curves
from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.in_memory import FolderTables, findings_table
from fadecast.jobs.ingest.repair.step_curves import voltage_grid
from fadecast.schemas.arrays import Reals
from fadecast.schemas.errors import UsageError
from fadecast.schemas.tables.ingest import CURVE_POINTS, DISCHARGE_CURVES

if TYPE_CHECKING:
    import pandas as pd

KEY_COLUMNS = ["cell_id", "cycle"]
VOLTAGE_COLUMNS = ["voltage_high_v", "voltage_low_v"]


class Resampling(NamedTuple):
    """A curve's number of points and voltage range, and the range to resample it to.

    Curves that share these are resampled together.
    """

    points: int
    high_v: float
    low_v: float
    target_high_v: float
    target_low_v: float


def with_curves(logs: FolderTables, curves: object) -> FolderTables:
    """Return the logs with the caller's curves, which replace any that the logs gave for the same cells.

    `curves` is a table with the columns of `discharge_curves`. A curve may have any number of points. One whose cell
    and cycle are not in the logs is dropped, with a finding.

    Raises:
        UsageError: If the table is invalid, or it has curves and none of them matches a cycle of the logs.
    """
    frame = _parse_curve_table(curves)
    known_cycles = logs.cycles.select(KEY_COLUMNS).to_pandas()
    matched = frame.merge(known_cycles, on=KEY_COLUMNS).sort_values(KEY_COLUMNS)
    if len(frame) and matched.empty:
        raise UsageError(
            "No row of `curves` has the `cell_id` and `cycle` of a row of `cycles`: the first is "
            f"{frame.cell_id.iloc[0]}, cycle {frame.cycle.iloc[0]:.0f}. Name and number them alike."
        )
    if matched.empty:
        return logs
    is_replaced = pc.field("cell_id").isin(matched.cell_id.unique().tolist())
    all_curves = pa.concat_tables([logs.discharge_curves.filter(~is_replaced), _to_discharge_curves(matched)])
    findings = logs.findings
    if unmatched_count := len(frame) - len(matched):
        detail = "Some rows of `curves` are of a cell or a cycle that `cycles` lacks; they are not used."
        finding = Finding.info("curves_without_cycle", detail, rows=unmatched_count)
        findings = pa.concat_tables([findings, findings_table([finding])])
    return replace(logs, discharge_curves=all_curves, findings=findings)


def _parse_curve_table(curves: object) -> "pd.DataFrame":
    """Return the rows of the caller's table that hold a curve.

    Raises:
        UsageError: If a column is missing, the voltages are in the wrong order, or a cycle has two curves.
    """
    import pandas as pd

    frame = parse_table(curves, "curves")
    if missing := [name for name in DISCHARGE_CURVES.schema.names if name not in frame]:
        raise UsageError(
            f"`curves` has no column `{missing[0]}`. It needs {', '.join(DISCHARGE_CURVES.schema.names)}. "
            "Curves in columns such as `q_ah_at_3.5v` belong in `cycles`."
        )
    frame = frame[DISCHARGE_CURVES.schema.names].dropna(subset=[*KEY_COLUMNS, "capacity_ah"])
    numbers = {name: pd.to_numeric(frame[name], errors="coerce").astype(float) for name in ("cycle", *VOLTAGE_COLUMNS)}
    frame = frame.assign(cell_id=frame.cell_id.astype(str).str.strip(), **numbers)
    if not (frame.voltage_high_v > frame.voltage_low_v).all():
        raise UsageError(
            "Every row of `curves` needs a `voltage_high_v` above its `voltage_low_v`. "
            "They are the voltages of its first and last point."
        )
    is_repeat = frame.duplicated(KEY_COLUMNS)
    if is_repeat.any():
        cell_id, cycle = frame.loc[is_repeat.to_numpy(), KEY_COLUMNS].iloc[0]
        raise UsageError(f"`curves` has cycle {cycle:.0f} of {cell_id} twice. Give each curve one row, as a list.")
    return frame


def _to_discharge_curves(frame: "pd.DataFrame") -> pa.Table:
    """Return the caller's curves as rows of `discharge_curves`, each over the voltages of its cell's first curve."""
    target_ranges_v = frame.groupby("cell_id")[VOLTAGE_COLUMNS].transform("first").to_numpy()  # [curves, 2]
    capacity_ah = _resample(frame, target_ranges_v)  # [curves, CURVE_POINTS]
    # Some cyclers count the charge that leaves the cell as negative.
    is_negative = capacity_ah[:, 0] + capacity_ah[:, -1] < 0
    capacity_ah[is_negative] *= -1
    is_falling = capacity_ah[:, 0] > capacity_ah[:, -1]
    most_curves_fall = np.mean(is_falling) > 0.5
    if most_curves_fall:
        raise UsageError(
            "`capacity_ah` in `curves` falls along each curve. Give the charge taken out so far, "
            "from `voltage_high_v` down to `voltage_low_v`."
        )
    list_offsets = np.arange(len(frame) + 1) * CURVE_POINTS
    columns = {
        "cell_id": pa.array(frame["cell_id"]),
        "cycle": pa.array(frame["cycle"]),
        "voltage_high_v": pa.array(target_ranges_v[:, 0]),
        "voltage_low_v": pa.array(target_ranges_v[:, 1]),
        "capacity_ah": pa.ListArray.from_arrays(list_offsets, capacity_ah.ravel()),
    }
    return pa.table(columns).cast(DISCHARGE_CURVES.schema)


def _resample(frame: "pd.DataFrame", target_ranges_v: Reals) -> Reals:
    """Return each row's curve at `CURVE_POINTS` evenly spaced voltages, with shape [curves, CURVE_POINTS].

    `target_ranges_v` has the highest and the lowest of those voltages for each row, with shape [curves, 2].
    """
    curves = [_parse_curve(points) for points in frame.capacity_ah]
    given_ranges_v = frame[VOLTAGE_COLUMNS].to_numpy().tolist()
    rows_by_resampling = defaultdict(list)
    for row, (given_v, target_v) in enumerate(zip(given_ranges_v, target_ranges_v.tolist(), strict=True)):
        rows_by_resampling[Resampling(len(curves[row]), *given_v, *target_v)].append(row)
    capacity_ah = np.empty((len(frame), CURVE_POINTS))
    for resampling, rows in rows_by_resampling.items():
        step_v = (resampling.high_v - resampling.low_v) / (resampling.points - 1)
        capacity_ah[rows] = resample_curves(
            np.array([curves[row] for row in rows]),
            np.full(len(rows), resampling.high_v),
            np.full(len(rows), step_v),
            voltage_grid(resampling.target_high_v, resampling.target_low_v),
        )
    return capacity_ah


def _parse_curve(points: object) -> Reals:
    """Return one value of `capacity_ah` as an array. Raise `UsageError` unless it is a list of two numbers or more."""
    try:
        curve = np.asarray(points, np.float64)
    except (TypeError, ValueError):
        curve = np.empty(0)
    if curve.ndim != 1 or len(curve) < 2:
        raise UsageError(
            f"Each `capacity_ah` in `curves` must be a list of numbers, but one is {str(points)[:40]!r}. "
            "Give the charge discharged so far at evenly spaced voltages."
        )
    return curve
