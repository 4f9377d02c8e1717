"""Turns rows of `cells`, `cycles` and `discharge_curves` into what the model is told."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobs.fade.pace import DAY_S, Pace, start_of
from jobs.lake.snapshot import Row
from lstm.fade.history import CellHistory, Reals, VoltageCurves
from schemas.settings.life import LifeSettings

LABELS = ("chemistry", "protocol", "lot")
CONDITIONS = ("temperature_c", "nominal_capacity_ah")
CHANNELS = ("temperature_c", "discharge_current_a", "resistance_ohm", "coulombic_efficiency", "discharge_energy_wh")
CYCLE_COLUMNS = ("cell_id", "cycle", "kind", "discharge_capacity_ah", "start_time", "end_time", "extras", *CHANNELS)
READINGS_FOR_INITIAL_CAPACITY = 5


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
        late = unix_s >= self.unix_s
        return int(late.argmax()) if late.any() else len(cycle)


@dataclass(frozen=True)
class Cell:
    row: Row
    history: CellHistory
    """Empty if the cell has no SOH basis, or its logs are not of one cell."""
    last_cycle: int | None
    """Of any kind."""
    last_unix_s: float | None
    pace: Pace | None


def build_cells(cells: pa.Table, cycles: pa.Table, curves: pa.Table, life: LifeSettings, cutoff: Cutoff) -> list[Cell]:
    cycles_of, curves_of = _by_cell(cycles), _by_cell(curves)
    return [
        _cell(row, cycles_of.get(row["cell_id"], cycles[:0]), curves_of.get(row["cell_id"]), life, cutoff)
        for row in cells.sort_by("cell_id").to_pylist()
    ]


def cycle_times(cycles: pa.Table) -> Reals:
    """When each cycle ended, or else began, in Unix time; NaN where neither is known."""
    return _reals(pc.coalesce(cycles["end_time"], cycles["start_time"]).cast(pa.int64())) / 1e6


def _by_cell(rows: pa.Table) -> dict[str, pa.Table]:
    rows = rows.sort_by([("cell_id", "ascending"), ("cycle", "ascending")]).combine_chunks()
    tables, first = {}, 0
    for run in pc.value_counts(rows["cell_id"]).to_pylist():
        tables[run["values"]] = rows.slice(first, run["counts"])
        first += run["counts"]
    return tables


def _cell(row: Row, cycles: pa.Table, curves: pa.Table | None, life: LifeSettings, cutoff: Cutoff) -> Cell:
    numbers, unix_s = cycles["cycle"].to_numpy(), cycle_times(cycles)
    seen = cutoff.cycles_seen(row["cell_id"], numbers, unix_s)
    numbers, unix_s = numbers[:seen], unix_s[:seen]
    is_usable = bool(row["nominal_capacity_ah"]) and not row["reuse_reason"]
    readings = cycles[: seen * is_usable]
    readings = readings.filter(
        pc.and_(pc.equal(readings["kind"], row["soh_basis"]), pc.greater(readings["discharge_capacity_ah"], 0))
    )
    return Cell(
        row,
        _history(row, readings, curves, life),
        last_cycle=int(numbers[-1]) if seen else None,
        last_unix_s=float(np.nanmax(unix_s)) if np.isfinite(unix_s).any() else None,
        pace=Pace.of(numbers, unix_s),
    )


def _history(row: Row, readings: pa.Table, curves: pa.Table | None, life: LifeSettings) -> CellHistory:
    nominal_ah = row["nominal_capacity_ah"] or np.nan
    soh = _reals(readings["discharge_capacity_ah"]) / nominal_ah
    threshold = row["eol_threshold"] or life.eol_threshold
    if (row["eol_reference"] or life.eol_reference) == "initial" and len(soh):
        threshold *= float(np.median(soh[:READINGS_FOR_INITIAL_CAPACITY]))
    measured = {name: _reals(readings[name]) for name in CHANNELS if readings[name].null_count < len(readings)}
    return CellHistory(
        row["cell_id"],
        readings["cycle"].to_numpy(),
        soh,
        threshold,
        labels={name: row[name] for name in LABELS if row[name]},
        conditions={name: row[name] for name in CONDITIONS if row[name] is not None},
        channels=_extras(readings["extras"]) | measured,
        curves=_voltage_curves(curves, readings, nominal_ah) if curves else None,
    )


def _extras(texts: pa.ChunkedArray) -> dict[str, Reals]:
    if texts.null_count == len(texts):
        return {}
    rows = json.loads(f"[{','.join(texts.fill_null('{}').to_pylist())}]")
    names = sorted(set().union(*rows))
    return {name: np.array([row.get(name) for row in rows], dtype=np.float64) for name in names}


def _voltage_curves(curves: pa.Table, readings: pa.Table, nominal_ah: float) -> VoltageCurves | None:
    curves = curves.filter(pc.is_in(curves["cycle"], readings["cycle"]))
    if not curves:
        return None
    capacity_ah = _reals(pc.list_flatten(curves["capacity_ah"])).reshape(len(curves), -1)
    high_v, low_v = curves["voltage_high_v"][0].as_py(), curves["voltage_low_v"][0].as_py()
    voltage_v = np.linspace(high_v, low_v, capacity_ah.shape[1])
    return VoltageCurves(curves["cycle"].to_numpy(), voltage_v, capacity_ah / nominal_ah)


def _reals(values: pa.ChunkedArray) -> Reals:
    return np.asarray(values.to_numpy(), dtype=np.float64)
