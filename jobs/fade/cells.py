"""Turns rows of `cells`, `cycles` and `discharge_curves` into what the model is told."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.fade.pace import DAY_S, Pace, start_of
from fadecast.jobs.lake.snapshot import Row
from fadecast.lstm.fade.history import CellHistory, Integers, Reals, VoltageCurves
from fadecast.lstm.fade.lab import CONDITIONS
from fadecast.schemas.settings.life import LifeSettings

LABELS = ("chemistry", "protocol", "lot")
# The columns of `cycles` that the model is told as they are.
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
CYCLE_COLUMNS = (
    "cell_id",
    "cycle",
    "kind",
    "discharge_capacity_ah",
    "start_time",
    "end_time",
    "elapsed_days",
    "extras",
    "charge_capacity_ah",
    "charge_energy_wh",
    *CHANNELS,
)
# Initial capacity is the median of the readings within this many cycles, or days in storage, of the first.
INITIAL_SPAN = 5


@dataclass(frozen=True)
class Cutoff:
    """What a run may see."""

    unix_s: float = np.inf
    last_undated_cycles: Mapping[str, int] | None = None
    """For a backfill: how far each cell had got by then, since cycles without dates cannot say."""

    @classmethod
    def after(cls, day: date, last_undated_cycles: Mapping[str, int] | None = None) -> "Cutoff":
        return cls(start_of(day) + DAY_S, last_undated_cycles)

    def cycles_seen(self, cell_id: str, cycle: np.ndarray, unix_s: Reals) -> int:
        if self.last_undated_cycles is not None and np.isnan(unix_s).all():
            return int(np.searchsorted(cycle, self.last_undated_cycles.get(cell_id, -1), side="right"))
        if not (unix_s >= self.unix_s).any():
            return len(cycle)
        # The split that the fewest dates disagree with, so that one mistyped date cuts nothing off.
        lead = np.append(0, np.cumsum(np.sign(np.nan_to_num(self.unix_s - unix_s - 1e-6))))
        return len(cycle) - int(lead[::-1].argmax())


@dataclass(frozen=True)
class Cell:
    row: Row
    history: CellHistory
    """Empty if the cell has no SOH basis, or its logs are not of one cell."""
    outcome: CellHistory
    """The same with what the lake holds beyond the run's date. Past forecasts are scored against it."""
    last_cycle: int | None
    """Of any kind, and in the history's unit."""
    last_unix_s: float | None
    pace: Pace | None
    origin_cycle: int | None
    """The number in `cycles` of the history's last reading. In storage, that counts check-ups."""


Columns = dict[str, np.ndarray]
"""Some rows of `cycles`, with their times under `unix_s`. NumPy slices far faster than Arrow."""


def build_cells(cells: pa.Table, cycles: pa.Table, curves: pa.Table, life: LifeSettings, cutoff: Cutoff) -> list[Cell]:
    (cycles, cycles_of), (curves, curves_of) = _by_cell(cycles), _by_cell(curves)
    columns = {name: _reals(cycles[name]) for name in ("cycle", "discharge_capacity_ah", "elapsed_days")}
    columns |= {name: _reals(cycles[name]) for name in CHANNELS if cycles[name].null_count < len(cycles)}
    for name, (energy, capacity) in MEAN_VOLTAGES.items():
        if cycles[energy].null_count < len(cycles):
            capacity_ah = _reals(cycles[capacity])
            columns[name] = _reals(cycles[energy]) / np.where(capacity_ah > 0, capacity_ah, np.nan)
    columns |= {"unix_s": cycle_times(cycles), "kind": _codes(cycles["kind"])}
    if cycles["extras"].null_count < len(cycles):
        columns["extras"] = cycles["extras"].fill_null("{}").to_numpy()
    built = []
    for row in cells.sort_by("cell_id").to_pylist():
        own_curves = curves[curves_of[row["cell_id"]]] if row["cell_id"] in curves_of else None
        built.append(_cell(row, _take(columns, cycles_of.get(row["cell_id"], slice(0))), own_curves, life, cutoff))
    return built


def cycle_times(cycles: pa.Table) -> Reals:
    """When each cycle ended, or else began, in Unix time; NaN where neither is known."""
    return _reals(pc.coalesce(cycles["end_time"], cycles["start_time"]).cast(pa.int64())) / 1e6


def _by_cell(rows: pa.Table) -> tuple[pa.Table, dict[str, slice]]:
    """The rows in order of cycle within each cell, and where each cell's lie."""
    named = pc.dictionary_encode(rows["cell_id"].combine_chunks())
    cell = named.indices.to_numpy()
    ends = np.cumsum(np.bincount(cell)).tolist()
    places = dict(zip(named.dictionary.to_pylist(), map(slice, [0, *ends], ends), strict=True))
    order = np.lexsort((rows["cycle"].to_numpy(), cell))
    return rows if np.all(order[1:] > order[:-1]) else rows.take(order), places


def _take(columns: Columns, rows: slice | np.ndarray) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _codes(kinds: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.index_in(kinds, pa.array(SOH_KINDS)).fill_null(-1).to_numpy())


def _cell(row: Row, cycles: Columns, curves: pa.Table | None, life: LifeSettings, cutoff: Cutoff) -> Cell:
    count = cutoff.cycles_seen(row["cell_id"], cycles["cycle"], cycles["unix_s"])
    seen = _take(cycles, slice(count))
    ages, unix_s = _ages(cycles)[:count], np.where(seen["unix_s"] < cutoff.unix_s, seen["unix_s"], np.nan)
    readings = _readings(row, seen)
    history = _history(row, readings, curves, life)
    return Cell(
        row,
        history,
        outcome=history if count == len(cycles["cycle"]) else _history(row, _readings(row, cycles), None, life),
        last_cycle=int(ages[-1]) if count else None,
        last_unix_s=float(np.nanmax(unix_s)) if np.isfinite(unix_s).any() else None,
        pace=Pace.of(ages, unix_s),
        origin_cycle=int(readings["cycle"][-1]) if len(readings["cycle"]) else None,
    )


def _is_in_storage(cycles: Columns) -> bool:
    return len(cycles["cycle"]) > 0 and not np.isnan(cycles["elapsed_days"]).any()


def _ages(cycles: Columns) -> Integers:
    """Cycle numbers, or whole days for a cell in storage."""
    return np.rint(cycles["elapsed_days" if _is_in_storage(cycles) else "cycle"]).astype(np.int64)


def _readings(row: Row, cycles: Columns) -> Columns:
    """The cycles that give SOH. Of several check-ups on one day in storage, the last."""
    if not row["nominal_capacity_ah"] or row["reuse_reason"] or row["soh_basis"] not in SOH_KINDS:
        return _take(cycles, slice(0))
    is_reading = (cycles["kind"] == SOH_KINDS.index(row["soh_basis"])) & (cycles["discharge_capacity_ah"] > 0)
    readings = _take(cycles, is_reading)
    return _take(readings, np.diff(_ages(readings), append=np.inf) > 0) if _is_in_storage(readings) else readings


def _history(row: Row, readings: Columns, curves: pa.Table | None, life: LifeSettings) -> CellHistory:
    nominal_ah, ages = row["nominal_capacity_ah"] or np.nan, _ages(readings)
    soh = readings["discharge_capacity_ah"] / nominal_ah
    threshold = row["eol_threshold"] or life.eol_threshold
    if (row["eol_reference"] or life.eol_reference) == "initial" and len(soh):
        threshold *= float(np.median(soh[ages < ages[0] + INITIAL_SPAN]))
    channels = [name for name in (*CHANNELS, *MEAN_VOLTAGES) if name in readings]
    measured = {name: readings[name] for name in channels if np.isfinite(readings[name]).any()}
    return CellHistory(
        row["cell_id"],
        ages,
        soh,
        threshold,
        labels={name: row[name] for name in LABELS if row[name]},
        conditions={name: row[name] for name in (*CONDITIONS, "nominal_capacity_ah") if row[name] is not None},
        channels=_extras(readings.get("extras", ())) | measured,
        curves=_voltage_curves(curves, readings, nominal_ah) if curves else None,
        in_storage=_is_in_storage(readings),
    )


def _extras(texts: Iterable[str]) -> dict[str, Reals]:
    rows = json.loads(f"[{','.join(texts)}]")
    names = sorted(set().union(*rows))
    return {name: np.array([row.get(name) for row in rows], dtype=np.float64) for name in names}


def _voltage_curves(curves: pa.Table, readings: Columns, nominal_ah: float) -> VoltageCurves | None:
    """Returns the curves of the cycles that give SOH, each at the age of its reading."""
    curves = curves.filter(np.isin(curves["cycle"].to_numpy(), readings["cycle"]))
    if not curves:
        return None
    capacity_ah = _reals(pc.list_flatten(curves["capacity_ah"])).reshape(len(curves), -1)
    high_v, low_v = curves["voltage_high_v"][0].as_py(), curves["voltage_low_v"][0].as_py()
    voltage_v = np.linspace(high_v, low_v, capacity_ah.shape[1])
    ages = _ages(readings)[np.searchsorted(readings["cycle"], curves["cycle"].to_numpy())]
    return VoltageCurves(ages, voltage_v, capacity_ah / nominal_ah)


def _reals(values: pa.ChunkedArray) -> Reals:
    return np.asarray(values.to_numpy(), dtype=np.float64)
