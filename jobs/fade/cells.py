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
from fadecast.jobs.fade.pace import Pace, midnight_unix_s
from fadecast.lstm.fade.history import CellHistory
from fadecast.schemas.ages import OTHER_AGE_COLUMNS
from fadecast.schemas.arrays import Reals, take
from fadecast.schemas.contract import Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.units import DAY_S, MICROSECONDS_PER_SECOND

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
        """Return the cutoff at the end of `day`, in UTC.

        For a backfill, `last_undated_cycles` gives by cell id the last cycle to read where the logs have no dates.
        """
        return cls(midnight_unix_s(day) + DAY_S, last_undated_cycles)

    def count_rows_before(self, cell_id: str, cycle: np.ndarray, unix_s: Reals) -> int:
        """Return how many of a cell's first rows come before the cutoff, given each row's cycle and time."""
        if self.last_undated_cycles is not None and np.isnan(unix_s).all():
            return int(np.searchsorted(cycle, self.last_undated_cycles.get(cell_id, -1), side="right"))
        if not (unix_s >= self.unix_s).any():
            return len(cycle)
        # The split that the fewest dates disagree with, so that one mistyped date cuts nothing off.
        seconds_before = self.unix_s - unix_s - 1 / MICROSECONDS_PER_SECOND  # Negative at the cutoff itself.
        votes = np.sign(np.nan_to_num(seconds_before))  # 1 before the cutoff, -1 from it on, 0 undated.
        agreement = np.append(0, np.cumsum(votes))
        # Of equally good splits, the last.
        return len(cycle) - int(agreement[::-1].argmax())


@dataclass(frozen=True)
class Cell:
    """All that a run knows of one cell."""

    row: Row
    """Its row of `cells`."""
    history: CellHistory
    """Its SOH readings. Empty if no kind of cycle gives its SOH, or its logs hold several cells."""
    outcome: CellHistory
    """The same with what the lake holds beyond the run's date. Past forecasts are scored against it."""
    last_cycle: int | None
    """The cycle of its last row of any kind, or that row's day for a cell that is counted in days."""
    last_unix_s: float | None
    """The time of its last dated row."""
    pace: Pace | None
    """None if its logs have too few dates."""
    origin_cycle: int | None
    """The number in `cycles` of the history's last reading. For a cell counted in days, that counts check-ups."""
    corrected_to_c: float | None
    """The temperature to which its SOH is corrected, if the cold has moved it."""
    criteria: Mapping[str, Criterion]
    """What can end its life besides capacity, by the measure's name."""
    ages: AgeScale
    """Converts its cycles or days to the unit in which its life is reported."""


def build_cells(cells: pa.Table, cycles: pa.Table, curves: pa.Table, life: LifeSettings, cutoff: Cutoff) -> list[Cell]:
    """Return a `Cell` for each row of `cells`, in the order of their ids, from its cycles and discharge curves."""
    cycles, cycle_rows = _sort_by_cell(cycles)
    curves, curve_rows = _sort_by_cell(curves)
    columns = _as_columns(cycles)
    built = []
    for row in cells.sort_by("cell_id").to_pylist():
        cell_id = row["cell_id"]
        cell_cycles = take(columns, cycle_rows.get(cell_id, slice(0)))
        cell_curves = curves[curve_rows[cell_id]] if cell_id in curve_rows else None
        built.append(_build_cell(row, cell_cycles, cell_curves, life, cutoff))
    return built


def histories_of(cells: Sequence[Cell], measure: str) -> list[CellHistory]:
    """Return the cells' histories of "capacity", "energy" or "resistance", for those that have that `measure`."""
    if measure == CAPACITY:
        return [cell.history for cell in cells]
    return [cell.criteria[measure].history for cell in cells if measure in cell.criteria]


def cycle_times(cycles: pa.Table) -> Reals:
    """Return when each cycle ended, or else began, in Unix time; NaN where neither is known."""
    return as_reals(pc.coalesce(cycles["end_time"], cycles["start_time"]).cast(pa.int64())) / MICROSECONDS_PER_SECOND


def _sort_by_cell(rows: pa.Table) -> tuple[pa.Table, dict[str, slice]]:
    """Return the rows grouped by cell and sorted by cycle, and the slice of them that each cell id has."""
    encoded_ids = pc.dictionary_encode(rows["cell_id"].combine_chunks())
    cell = encoded_ids.indices.to_numpy()
    ends = np.cumsum(np.bincount(cell)).tolist()
    starts = [0, *ends]
    slices = dict(zip(encoded_ids.dictionary.to_pylist(), map(slice, starts, ends), strict=True))
    order = np.lexsort((rows["cycle"].to_numpy(), cell))
    is_sorted = np.all(order[1:] > order[:-1])
    return (rows if is_sorted else rows.take(order)), slices


def _as_columns(cycles: pa.Table) -> Columns:
    """Return as NumPy arrays the columns of the table `cycles` that a forecast reads.

    Optional columns that are all null are left out. The mean voltages and each cycle's time, `unix_s`, are added.
    `kind` becomes an index into `SOH_KINDS`, or -1 for any other kind.
    """

    def has_values(name: str) -> bool:
        """Return whether this column has any value that is not null."""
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


def _build_cell(row: Row, cycles: Columns, curves: pa.Table | None, life: LifeSettings, cutoff: Cutoff) -> Cell:
    """Return a `Cell` with the SOH history, other end-of-life criteria and time per cycle that its rows give.

    Only its field `outcome` uses the cycles after the cutoff.
    """
    known_count = cutoff.count_rows_before(row["cell_id"], cycles["cycle"], cycles["unix_s"])
    is_all_known = known_count == len(cycles["cycle"])
    known = cycles if is_all_known else take(cycles, slice(known_count))
    counts = counts_of(cycles)[:known_count]
    unix_s = np.where(known["unix_s"] < cutoff.unix_s, known["unix_s"], np.nan)
    is_dated = np.isfinite(unix_s).any()
    history, origin_cycle, corrected_to_c = capacity_history(row, known, curves, life)
    return Cell(
        row,
        history,
        outcome=history if is_all_known else capacity_history(row, cycles, None, life).history,
        last_cycle=int(counts[-1]) if known_count else None,
        last_unix_s=float(np.nanmax(unix_s)) if is_dated else None,
        pace=Pace.of(counts, unix_s) if is_dated else None,
        origin_cycle=origin_cycle,
        corrected_to_c=corrected_to_c,
        criteria=criteria_of(row, known, curves, life),
        ages=AgeScale.of(row, counts, known, life.unit, counts_days(cycles)),
    )
