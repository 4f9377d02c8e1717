"""Reads each cell's life and target from its rows of `cell_status` and `cells`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import mode
from typing import Any

import pyarrow as pa

from fadecast.jobs.decisions.factors import read_factors
from fadecast.jobs.decisions.lives import CellLife, Quantiles, Row
from fadecast.schemas.ages import CYCLE_UNITS
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.decisions import PERCENTILES


def read_lives(cell_status: pa.Table, cells: pa.Table, life: LifeSettings) -> list[CellLife]:
    """Return a record for each row of `cell_status`, in its order."""
    declared = {row["cell_id"]: row for row in cells.to_pylist()}
    factors = read_factors(list(declared.values()), life.factors)
    lives = [_cell_life(row, declared.get(row["cell_id"], {}), life) for row in cell_status.to_pylist()]
    lives = _with_unread_cells_like_their_lot(lives)
    cycled_units = sorted(cell.unit for cell in lives if not cell.is_stored)
    usual_unit = mode(cycled_units) if cycled_units else None
    lab_unit = life.unit or usual_unit
    return [replace(cell, target=_target(cell, life, lab_unit), known_factors=factors) for cell in lives]


def _cell_life(row: Row, declared: Row, life: LifeSettings) -> CellLife:
    """Return a cell's record, as yet without its target."""
    if row["age"] is None:
        row = row | _life_from_counts(row, declared)
    age, count = row["age"] or 0, row["origin_cycle"] if row["origin_days"] is None else row["origin_days"]
    age_step = age / count if age and count else 1
    has_ended = row["status"] == "past_end_of_life"
    failed_unread = row["status"] == "no_data" and declared.get("state") == "failed" and not declared.get("cycle_count")
    is_dead_on_arrival = failed_unread or row["status"] == "below_threshold_from_start"
    dates = _quantiles(row, "eol_date")
    return CellLife(
        cell_id=row["cell_id"],
        status=row["status"],
        unit=row["life_unit"],
        declared=declared | {"threshold": row["threshold"] or _capacity_threshold(declared, life)},
        age=age,
        measured_life=max(row["life_p50"] or age, age_step) if has_ended else None,
        remaining=None if has_ended or is_dead_on_arrival else _remaining(row, age, age_step),
        days_left=tuple((day - row["run_date"]).days for day in dates) if dates and not has_ended else None,
        row=row,
        target=None,
        is_dead_on_arrival=is_dead_on_arrival,
        age_step=age_step,
    )


def _life_from_counts(row: Row, declared: Row) -> Row:
    """Return `age`, `life_unit` and `life_p10` to `life_p90` for a row that has only cycles or days.

    Earlier releases stored such rows, and a cell with no readings has no age.
    """
    is_on_a_shelf = row["origin_cycle"] is None and declared.get("storage_soc") is not None
    if row["origin_days"] is not None or is_on_a_shelf:
        unit, age, end = "days", row["origin_days"], row["eol_days"]
    else:
        unit, age, end = "cycles", row["origin_cycle"], row["eol_cycle"]
    columns = {"life_unit": unit, "age": age}
    for percentile in PERCENTILES:
        left = row[f"rul_{unit}_p{percentile}"]
        forecast = None if age is None or left is None else age + left
        columns[f"life_p{percentile}"] = end if row["status"] == "past_end_of_life" else forecast
    return columns


def _capacity_threshold(declared: Row, life: LifeSettings) -> str:
    """Return the words for where life ends, which earlier releases did not store."""
    share = declared.get("eol_threshold") or life.eol_threshold
    return f"{100 * share:.4g} % of {declared.get('eol_reference') or life.eol_reference or 'nominal'} capacity"


def _remaining(row: Row, age: float, age_step: float) -> Quantiles | None:
    """Return P10, P50 and P90 of the life that is left after `age`, or None if the row has no forecast."""
    low, median, high = (row[f"life_p{percentile}"] for percentile in PERCENTILES)
    if low is None or median is None:
        return None
    low, median = max(low - age, 0), max(median - age, 0)
    # A P90 beyond the curve is taken to lie as far above the median as P10 lies below it.
    return low, median, median**2 / max(low, age_step) if high is None else max(high - age, 0)


def _with_unread_cells_like_their_lot(lives: Sequence[CellLife]) -> list[CellLife]:
    """Give each cell that has no readings the unit and kind of its lot, or else its lab, so that it counts there."""
    read = sorted((cell for cell in lives if cell.row["age"] is not None), key=lambda cell: cell.age_step)
    lots = defaultdict(list)
    for cell in read:
        lots[cell.declared.get("lot")].append(cell)

    def like_its_lot(cell: CellLife) -> CellLife:
        peers = lots[cell.declared.get("lot")] or read
        peers = [peer for peer in peers if peer.is_stored == cell.is_stored] or ([] if _says_its_kind(cell) else peers)
        if not peers:
            return cell
        typical = peers[len(peers) // 2]
        declared = cell.declared | {"test_kind": typical.test_kind, "threshold": typical.declared["threshold"]}
        return replace(cell, unit=typical.unit, age_step=typical.age_step, declared=declared)

    return [like_its_lot(cell) if cell.row["age"] is None else cell for cell in lives]


def _says_its_kind(cell: CellLife) -> bool:
    """Return whether `cells.csv` says if the cell is cycled or stored, outright or by a storage SOC."""
    return any(cell.declared.get(name) is not None for name in ("test_kind", "storage_soc"))


def _target(cell: CellLife, life: LifeSettings, lab_unit: str | None) -> float | None:
    """Return the cell's own target, or else the lab's. Neither applies to a cell that counts in another unit."""
    is_in_lab_unit = not cell.is_stored and cell.unit == lab_unit
    has_fallen_back = life.unit is not None and not cell.is_stored and not is_in_lab_unit
    own_target: float | None = cell.declared.get("target_life")
    if own_target and not has_fallen_back:
        return own_target
    if life.target_life and is_in_lab_unit:
        return life.target_life
    if cell.unit == "days":
        return life.target_days
    return life.target_cycles if cell.unit in CYCLE_UNITS else None


def _quantiles(row: Row, name: str) -> tuple[Any, ...] | None:
    values = tuple(row[f"{name}_p{percentile}"] for percentile in PERCENTILES)
    return None if None in values else values
