"""Turns one cell's rows of `cycles` and `discharge_curves` into the histories that the model reads."""

import json
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.fade.criteria import MEASURES, Criterion, Measure
from fadecast.lstm.fade.cell_arrays import CONDITIONS
from fadecast.lstm.fade.cleaning import MIN_READINGS
from fadecast.lstm.fade.history import CellHistory, VoltageCurves
from fadecast.lstm.fade.temperature import CorrectedReadings, correct_for_cold
from fadecast.schemas.ages import EARLY_CYCLES
from fadecast.schemas.arrays import Integers, Reals, take
from fadecast.schemas.contract import Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.settings.use import LABEL_NAMES

# The columns of `cycles` that the model reads as they are.
CHANNELS = (
    "temperature_c",
    "discharge_current_a",
    "resistance_ohm",
    "coulombic_efficiency",
    "discharge_energy_wh",
    "constant_voltage_share",
)
# Each mean voltage is an energy over a capacity.
MEAN_VOLTAGES = {
    "mean_discharge_v": ("discharge_energy_wh", "discharge_capacity_ah"),
    "mean_charge_v": ("charge_energy_wh", "charge_capacity_ah"),
}
# The kinds of cycle that can be a cell's SOH basis.
SOH_KINDS = ("regular", "reference")

Columns = dict[str, np.ndarray]
"""Some rows of `cycles`, since NumPy slices far faster than Arrow. Times are under `unix_s`, and each `kind` is its
index in `SOH_KINDS`, or -1. A column that is null throughout may be absent."""


class CapacityHistory(NamedTuple):
    """A cell's SOH, and what else its status needs of the readings behind it."""

    history: CellHistory
    origin_cycle: int | None
    """The number in `cycles` of the last reading. For a cell that is counted in days, that counts check-ups."""
    corrected_to_c: float | None
    """The temperature to which SOH is corrected, if the cold has moved it."""


def capacity_history(cell: Row, cycles: Columns, curves: pa.Table | None, life: LifeSettings) -> CapacityHistory:
    """Return the history of a cell's SOH.

    It is empty if no kind of cycle gives the cell's SOH (`cells.soh_basis`), or if its logs hold several cells.
    """
    readings = _readings(cell, cycles, cell["soh_basis"], "discharge_capacity_ah")
    soh = readings["discharge_capacity_ah"] / (cell["nominal_capacity_ah"] or np.nan)
    corrected = _correct_for_cold(cell, readings, soh, rises_in_cold=False)
    if corrected:
        soh = corrected.values
    threshold = cell["eol_threshold"] or life.eol_threshold
    if (cell["eol_reference"] or life.eol_reference) == "initial" and len(soh):
        threshold *= _early_value(readings, soh)
    return CapacityHistory(
        _history(cell, readings, curves, soh, threshold),
        origin_cycle=int(readings["cycle"][-1]) if len(soh) else None,
        corrected_to_c=corrected.temperature_c if corrected else None,
    )


def criteria_of(cell: Row, cycles: Columns, curves: pa.Table | None, life: LifeSettings) -> dict[str, Criterion]:
    """Return by name the cell's end-of-life criteria on energy and resistance, each with its readings and limit.

    One is left out if no limit is set for it, or if the cell has too few readings of it.
    """
    criteria = {}
    for measure in MEASURES:
        limit = measure.limit(cell, life)
        if limit and (readings := _readings_of_measure(cell, cycles, measure)):
            values = readings[measure.column]
            if corrected := _correct_for_cold(cell, readings, values, measure.rises):
                values = corrected.values
            history = _history(cell, readings, curves, values, limit)
            criteria[measure.name] = Criterion.of(measure, limit, _early_value(readings, values), history)
    return criteria


def counts_days(cycles: Columns) -> bool:
    """Return whether the cell is counted in days, as it is in storage, and not in cycles."""
    return len(cycles["cycle"]) > 0 and not np.isnan(cycles["elapsed_days"]).any()


def counts_of(cycles: Columns) -> Integers:
    """Return each row's cycle number, or its whole days for a cell that is counted in days."""
    return np.rint(cycles["elapsed_days" if counts_days(cycles) else "cycle"]).astype(np.int64)


def as_reals(values: pa.ChunkedArray) -> Reals:
    """Return an Arrow column as NumPy floats, with NaN for null."""
    return np.asarray(values.to_numpy(), dtype=np.float64)


def _readings(cell: Row, cycles: Columns, kind: str, column: str) -> Columns:
    """Return the cell's rows of `cycles` that are of this `kind`, "regular" or "reference", and measured `column`.

    There are none if the cell has no nominal capacity, its logs hold several cells, or `kind` is anything else. For a
    cell that is counted in days, only the last cycle of each day is kept.
    """
    if not cell["nominal_capacity_ah"] or cell["reuse_reason"] or kind not in SOH_KINDS:
        return take(cycles, slice(0))
    # Cyclers write zero where they did not measure.
    readings = take(cycles, (cycles["kind"] == SOH_KINDS.index(kind)) & (cycles[column] > 0))
    if counts_days(readings):
        is_last_of_day = np.diff(counts_of(readings), append=np.inf) > 0
        return take(readings, is_last_of_day)
    return readings


def _readings_of_measure(cell: Row, cycles: Columns, measure: Measure) -> Columns | None:
    """Return the regular cycles or the check-ups that measured this energy or resistance, or None if too few did.

    The kind of cycle that gives SOH is tried first, and then the other, since many labs measure these only at
    check-ups.
    """
    if measure.column in cycles:
        for kind in sorted(SOH_KINDS, key=lambda kind: kind != cell["soh_basis"]):
            readings = _readings(cell, cycles, kind, measure.column)
            if len(readings["cycle"]) >= MIN_READINGS:
                return readings
    return None


def _correct_for_cold(cell: Row, readings: Columns, values: Reals, rises_in_cold: bool) -> CorrectedReadings | None:
    """Return the values corrected for the cold, or None if no temperature is logged or they need no correction."""
    if "temperature_c" not in readings:
        return None
    logged_c = readings["temperature_c"]
    return correct_for_cold(counts_of(readings), values, logged_c, cell["temperature_c"], rises_in_cold)


def _early_value(readings: Columns, values: Reals) -> float:
    """Return the median of the values within `EARLY_CYCLES` of the first reading."""
    counts = counts_of(readings)
    return float(np.median(values[counts < counts[0] + EARLY_CYCLES]))


def _history(cell: Row, readings: Columns, curves: pa.Table | None, soh: Reals, threshold: float) -> CellHistory:
    """Return the `CellHistory` of these readings. `soh` may hold the values of another measure."""
    channels = [name for name in (*CHANNELS, *MEAN_VOLTAGES) if name in readings]
    measured = {name: readings[name] for name in channels if np.isfinite(readings[name]).any()}
    in_days = counts_days(readings)
    return CellHistory(
        cell["cell_id"],
        counts_of(readings),
        soh,
        threshold,
        labels={name: cell[name] for name in LABEL_NAMES if cell[name]},
        conditions={name: cell[name] for name in (*CONDITIONS, "nominal_capacity_ah") if cell[name] is not None},
        channels=_extras(readings.get("extras", ())) | measured,
        curves=_voltage_curves(curves, readings, cell["nominal_capacity_ah"]) if curves else None,
        in_storage=in_days and cell["test_kind"] != "cycled",
        counts_days=in_days,
    )


def _extras(texts: Iterable[str]) -> dict[str, Reals]:
    """Return the lab's extra columns by name, from each row's JSON object. A value that a row lacks is NaN."""
    rows = json.loads(f"[{','.join(texts)}]")
    names = sorted(set().union(*rows))
    return {name: np.array([row.get(name) for row in rows], dtype=np.float64) for name in names}


def _voltage_curves(curves: pa.Table, readings: Columns, nominal_ah: float) -> VoltageCurves | None:
    """Return the discharge curves of these readings, scaled by the nominal capacity, or None if they have none."""
    curves = curves.filter(np.isin(curves["cycle"].to_numpy(), readings["cycle"]))
    if not curves:
        return None
    capacity_ah = as_reals(pc.list_flatten(curves["capacity_ah"])).reshape(len(curves), -1)
    high_v = curves["voltage_high_v"][0].as_py()
    low_v = curves["voltage_low_v"][0].as_py()
    voltage_v = np.linspace(high_v, low_v, capacity_ah.shape[1])
    counts = counts_of(readings)[np.searchsorted(readings["cycle"], curves["cycle"].to_numpy())]
    return VoltageCurves(counts, voltage_v, capacity_ah / nominal_ah)
