"""Turns the tables `cells`, `cycles` and `discharge_curves` into one record for each cell, as a run may see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fadecast.jobs.fade.ages import AgeScale
from fadecast.jobs.fade.criteria import CAPACITY, Criterion
from fadecast.jobs.fade.histories import (
    CHANNELS,
    MEAN_VOLTAGES,
    SOH_KINDS,
    Columns,
    as_reals,
    capacity_history,
    counts_days,
    counts_of,
    criteria_of,
)
from fadecast.jobs.fade.pace import Pace, start_of
from fadecast.lstm.fade.history import CellHistory
from fadecast.schemas.ages import OTHER_AGE_COLUMNS
from fadecast.schemas.arrays import Reals, take
from fadecast.schemas.contract import Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.units import DAY_S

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
    *OTHER_AGE_COLUMNS,
)


@dataclass(frozen=True)
class Cutoff:
    """The moment from which a run ignores cycles, so that it sees nothing later than its own date."""

    unix_s: float = np.inf
    last_undated_cycles: Mapping[str, int] | None = None
    """For a backfill: how far each cell had got by then, since cycles without dates cannot say."""

    @classmethod
    def after(cls, day: date, last_undated_cycles: Mapping[str, int] | None = None) -> "Cutoff":
        """Returns the cutoff at the end of `day`, in UTC."""
        return cls(start_of(day) + DAY_S, last_undated_cycles)

    def cycles_seen(self, cell_id: str, cycle: np.ndarray, unix_s: Reals) -> int:
        """Returns how many of a cell's rows, counted from its first, come before the cutoff."""
        if self.last_undated_cycles is not None and np.isnan(unix_s).all():
            return int(np.searchsorted(cycle, self.last_undated_cycles.get(cell_id, -1), side="right"))
        if not (unix_s >= self.unix_s).any():
            return len(cycle)
        # The split that the fewest dates disagree with, so that one mistyped date cuts nothing off.
        agreement = np.append(0, np.cumsum(np.sign(np.nan_to_num(self.unix_s - unix_s - 1e-6))))
        return len(cycle) - int(agreement[::-1].argmax())


@dataclass(frozen=True)
class Cell:
    """All that a run knows of one cell."""

    row: Row
    history: CellHistory
    """Empty if the cell has no SOH basis, or its logs are not of one cell."""
    outcome: CellHistory
    """The same with what the lake holds beyond the run's date. Past forecasts are scored against it."""
    last_cycle: int | None
    """The cycle of its last row of any kind, or that row's day for a cell that is counted in days."""
    last_unix_s: float | None
    pace: Pace | None
    origin_cycle: int | None
    """The number in `cycles` of the history's last reading. For a cell counted in days, that counts check-ups."""
    corrected_to_c: float | None
    """The temperature to which its SOH is corrected, if the cold has moved it."""
    criteria: Mapping[str, Criterion]
    """What can end its life besides capacity, by the measure's name."""
    ages: AgeScale


def build_cells(cells: pa.Table, cycles: pa.Table, curves: pa.Table, life: LifeSettings, cutoff: Cutoff) -> list[Cell]:
    """Returns a record for each row of `cells`, in the order of their ids."""
    cycles, cycle_rows = _by_cell(cycles)
    curves, curve_rows = _by_cell(curves)
    columns = _as_columns(cycles)
    built = []
    for row in cells.sort_by("cell_id").to_pylist():
        cell_id = row["cell_id"]
        cell_cycles = take(columns, cycle_rows.get(cell_id, slice(0)))
        cell_curves = curves[curve_rows[cell_id]] if cell_id in curve_rows else None
        built.append(_cell(row, cell_cycles, cell_curves, life, cutoff))
    return built


def histories_of(cells: Sequence[Cell], measure: str) -> list[CellHistory]:
    """Returns the histories of capacity or of another measure, for those of the cells that have it."""
    if measure == CAPACITY:
        return [cell.history for cell in cells]
    return [cell.criteria[measure].history for cell in cells if measure in cell.criteria]


def cycle_times(cycles: pa.Table) -> Reals:
    """Returns when each cycle ended, or else began, in Unix time; NaN where neither is known."""
    return as_reals(pc.coalesce(cycles["end_time"], cycles["start_time"]).cast(pa.int64())) / 1e6


def _by_cell(rows: pa.Table) -> tuple[pa.Table, dict[str, slice]]:
    """Returns the rows in order of cycle within each cell, and where each cell's lie."""
    named = pc.dictionary_encode(rows["cell_id"].combine_chunks())
    cell = named.indices.to_numpy()
    ends = np.cumsum(np.bincount(cell)).tolist()
    slices = dict(zip(named.dictionary.to_pylist(), map(slice, [0, *ends], ends), strict=True))
    order = np.lexsort((rows["cycle"].to_numpy(), cell))
    return rows if np.all(order[1:] > order[:-1]) else rows.take(order), slices


def _as_columns(cycles: pa.Table) -> Columns:
    """Returns the table `cycles` as NumPy columns, with the mean voltages added."""

    def has_values(name: str) -> bool:
        return bool(cycles[name].null_count < len(cycles))

    names = ["cycle", "discharge_capacity_ah", "elapsed_days", *filter(has_values, (*CHANNELS, *OTHER_AGE_COLUMNS))]
    columns: Columns = {name: as_reals(cycles[name]) for name in names}
    for name, (energy, capacity) in MEAN_VOLTAGES.items():
        if has_values(energy):
            capacity_ah = as_reals(cycles[capacity])
            columns[name] = as_reals(cycles[energy]) / np.where(capacity_ah > 0, capacity_ah, np.nan)
    columns["unix_s"] = cycle_times(cycles)
    columns["kind"] = pc.index_in(cycles["kind"], pa.array(SOH_KINDS)).fill_null(-1).to_numpy()
    if has_values("extras"):
        columns["extras"] = cycles["extras"].fill_null("{}").to_numpy()
    return columns


def _cell(row: Row, cycles: Columns, curves: pa.Table | None, life: LifeSettings, cutoff: Cutoff) -> Cell:
    """Returns one cell's record. Of its cycles, only `outcome` reads those after the cutoff."""
    rows_seen = cutoff.cycles_seen(row["cell_id"], cycles["cycle"], cycles["unix_s"])
    is_all_seen = rows_seen == len(cycles["cycle"])
    seen = cycles if is_all_seen else take(cycles, slice(rows_seen))
    counts = counts_of(cycles)[:rows_seen]
    unix_s = np.where(seen["unix_s"] < cutoff.unix_s, seen["unix_s"], np.nan)
    is_dated = np.isfinite(unix_s).any()
    history, origin_cycle, corrected_to_c = capacity_history(row, seen, curves, life)
    return Cell(
        row,
        history,
        outcome=history if is_all_seen else capacity_history(row, cycles, None, life).history,
        last_cycle=int(counts[-1]) if rows_seen else None,
        last_unix_s=float(np.nanmax(unix_s)) if is_dated else None,
        pace=Pace.of(counts, unix_s) if is_dated else None,
        origin_cycle=origin_cycle,
        corrected_to_c=corrected_to_c,
        criteria=criteria_of(row, seen, curves, life),
        ages=AgeScale.of(row, counts, seen, life.unit, counts_days(cycles)),
    )
