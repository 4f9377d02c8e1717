"""Reads each cell's life and target from its rows of `cell_status` and `cells`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median_low, mode
from typing import Any

import pyarrow as pa

from fadecast.jobs.decisions.factors import read_factors
from fadecast.jobs.decisions.lives import CellLife, Quantiles
from fadecast.schemas.ages import CYCLE_UNITS
from fadecast.schemas.contract import PERCENTILES, Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.ingest import HAS_SHALLOW_ROUTINE, STARTS_UNDER_THRESHOLD

# A cell that arrived dead is given the life of one cycle or day, but at most this share of its target.
DEAD_SHARE_OF_TARGET = 0.5


def read_lives(cell_status: pa.Table, cells: pa.Table, life: LifeSettings) -> list[CellLife]:
    """Return a record for each row of `cell_status`, in its order."""
    declared = {row["cell_id"]: row for row in cells.to_pylist()}
    factors = read_factors(list(declared.values()), life.factors)
    rows = [_with_age(row, declared.get(row["cell_id"], {})) for row in cell_status.to_pylist()]
    usual_steps = _usual_age_steps(rows)
    lives = [_cell_life(row, declared.get(row["cell_id"], {}), life, usual_steps) for row in rows]
    lives = _with_unread_cells_like_their_lot(lives)
    cycled_units = sorted(cell.unit for cell in lives if not cell.is_stored)
    usual_unit = mode(cycled_units) if cycled_units else None
    lab_unit = life.unit or usual_unit
    lives = [replace(cell, target=_target(cell, life, lab_unit), known_factors=factors) for cell in lives]
    return [_short_of_its_target_if_dead(cell) for cell in _with_lone_low_starters_dead(lives, life)]


def _age_step(row: Row) -> float | None:
    """Return the age that one cycle or day has added to a cell, or None if it has no age yet."""
    count = row["origin_cycle"] if row["origin_days"] is None else row["origin_days"]
    return row["age"] / count if row["age"] and count else None


def _usual_age_steps(rows: Sequence[Row]) -> dict[str, float]:
    """Return by unit the median age that one cycle or day adds to a cell."""
    steps = defaultdict(list)
    for row in rows:
        if step := _age_step(row):
            steps[row["life_unit"]].append(step)
    return {unit: median_low(each) for unit, each in steps.items()}


def _cell_life(row: Row, declared: Row, life: LifeSettings, usual_steps: Mapping[str, float]) -> CellLife:
    """Return a cell's record, as yet without its target."""
    age = row["age"] or 0
    age_step = _age_step(row) or usual_steps.get(row["life_unit"], 1)
    ended_at_once = row["status"] == "past_end_of_life" and not (row["life_p50"] or age)
    has_ended = row["status"] == "past_end_of_life" and not ended_at_once
    failed_unread = row["status"] == "no_data" and declared.get("state") == "failed" and not declared.get("cycle_count")
    is_dead_on_arrival = failed_unread or ended_at_once or row["status"] == "below_threshold_from_start"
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


def _with_age(row: Row, declared: Row) -> Row:
    """Return the row, with `age`, `life_unit` and `life_p10` to `life_p90` filled in if it has only cycles or days.

    Earlier releases stored such rows, and a cell with no readings has no age.
    """
    if row["age"] is not None:
        return row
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
    return row | columns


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


def _with_lone_low_starters_dead(lives: Sequence[CellLife], life: LifeSettings) -> list[CellLife]:
    """Mark as dead on arrival each cell that starts under its threshold although a replicate starts above it.

    Where all replicates start low, the test is the likelier cause, as when it is cold or its cycles are shallow.
    """
    best_starts: dict[tuple[str, ...], float] = defaultdict(float)
    for cell in filter(_shows_what_its_test_gives, lives):
        best_starts[_test_key(cell)] = max(best_starts[_test_key(cell)], cell.row["initial_soh"])

    def is_dead(cell: CellLife) -> bool:
        if cell.status != "no_soh_basis" or STARTS_UNDER_THRESHOLD not in (cell.declared.get("soh_basis_reason") or ""):
            return False
        threshold: float = cell.declared.get("eol_threshold") or life.eol_threshold
        return best_starts[_test_key(cell)] > threshold

    return [replace(cell, is_dead_on_arrival=True) if is_dead(cell) else cell for cell in lives]


def _shows_what_its_test_gives(cell: CellLife) -> bool:
    """Return whether a cell's first SOH is the share of a declared capacity that its routine cycles gave."""
    is_from_fuller_check_ups = HAS_SHALLOW_ROUTINE in (cell.declared.get("soh_basis_reason") or "")
    has_nominal = cell.declared.get("nominal_basis") == "declared"
    return has_nominal and cell.row["initial_soh"] is not None and not is_from_fuller_check_ups


def _test_key(cell: CellLife) -> tuple[str, ...]:
    """Return a key that cells of one kind in one test share, wherever their lives are set to end."""
    return cell.test_kind, *(str(level) for name, level in cell.factors.items() if name != "threshold")


def _short_of_its_target_if_dead(cell: CellLife) -> CellLife:
    """Keep the life of a cell that arrived dead below its target, however small that is."""
    if cell.is_dead_on_arrival and cell.target:
        return replace(cell, age_step=min(cell.age_step, DEAD_SHARE_OF_TARGET * cell.target))
    return cell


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
