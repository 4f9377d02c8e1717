"""Reads each cell's life and target from its rows of `cell_status` and `cells`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median_low, mode

import pyarrow as pa

from fadecast.jobs.decisions.bands import Band
from fadecast.jobs.decisions.factors import read_factors
from fadecast.jobs.decisions.lives import CellLife, FadeSummary
from fadecast.schemas.ages import CYCLE_UNITS
from fadecast.schemas.contract import PERCENTILES, Row
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.ingest import HAS_SHALLOW_ROUTINE, STARTS_UNDER_THRESHOLD

# A cell that arrived dead is given the life of one cycle or day, but at most this share of its target.
DEAD_SHARE_OF_TARGET = 0.5


def read_lives(cell_status: pa.Table, cells: pa.Table, life: LifeSettings) -> list[CellLife]:
    """Return a `CellLife` for each row of `cell_status`, in its order."""
    declared = {row["cell_id"]: row for row in cells.to_pylist()}
    factors = read_factors(list(declared.values()), life.factors)
    rows = [_fill_in_ages(row, declared.get(row["cell_id"], {})) for row in cell_status.to_pylist()]
    median_steps = _median_age_steps(rows)
    lives = [_cell_life(row, declared.get(row["cell_id"], {}), life, median_steps) for row in rows]
    lives = _fill_in_cells_without_readings(lives)
    cycled_units = sorted(cell.unit for cell in lives if not cell.is_stored)
    commonest_unit = mode(cycled_units) if cycled_units else None
    lab_unit = life.unit or commonest_unit
    lives = [replace(cell, target=_target_life(cell, life, lab_unit), factors=factors) for cell in lives]
    lives = _mark_low_starters_dead(lives, life)
    return [_keep_dead_cell_below_target(cell) for cell in lives]


def _age_step(row: Row) -> float | None:
    """Return a cell's mean gain in age per cycle, or per day if its log counts days. None if it has no age yet.

    It is in the cell's `life_unit`: 1 for a life in cycles, or about 2 for a life in Ah of a 2 Ah cell.
    """
    count = row["origin_cycle"] if row["origin_days"] is None else row["origin_days"]
    return row["age"] / count if row["age"] and count else None


def _median_age_steps(rows: Sequence[Row]) -> dict[str, float]:
    """Return by unit the median age that one cycle or day adds to a cell."""
    steps_by_unit = defaultdict(list)
    for row in rows:
        if step := _age_step(row):
            steps_by_unit[row["life_unit"]].append(step)
    return {unit: median_low(steps) for unit, steps in steps_by_unit.items()}


def _cell_life(row: Row, declared: Row, life: LifeSettings, median_steps: Mapping[str, float]) -> CellLife:
    """Return a cell's record from its rows of `cell_status` and `cells`, as yet without its target and factors."""
    status = row["status"]
    age = row["age"] or 0
    age_step = _age_step(row) or median_steps.get(row["life_unit"], 1)
    ended_at_age_zero = status == "past_end_of_life" and not (row["life_p50"] or age)
    has_ended = status == "past_end_of_life" and not ended_at_age_zero
    failed_unread = status == "no_data" and declared.get("state") == "failed" and not declared.get("cycle_count")
    is_dead_on_arrival = failed_unread or ended_at_age_zero or status == "below_threshold_from_start"
    return CellLife(
        cell_id=row["cell_id"],
        status=status,
        unit=row["life_unit"],
        run_date=row["run_date"],
        age=age,
        measured_life=max(row["life_p50"] or age, age_step) if has_ended else None,
        remaining=None if has_ended or is_dead_on_arrival else _remaining_life(row, age, age_step),
        days_left=None if has_ended else _days_left(row),
        is_dead_on_arrival=is_dead_on_arrival,
        age_step=age_step,
        fade=FadeSummary(
            initial_soh=row["initial_soh"],
            soh=row["soh"],
            eol_soh=row["eol_soh"],
            exponent=row["fade_exponent"],
            cycles_or_days=row["origin_days"] or row["origin_cycle"],
        ),
        declared=declared | {"threshold": row["threshold"] or _capacity_threshold_text(declared, life)},
        status_row=row,
    )


def _fill_in_ages(row: Row, declared: Row) -> Row:
    """Return the row, with `age`, `life_unit` and `life_p10` to `life_p90` filled in if it has only cycles or days.

    Earlier releases stored such rows, and a cell with no readings has no age.
    """
    if row["age"] is not None:
        return row
    is_stored_and_unread = row["origin_cycle"] is None and declared.get("storage_soc") is not None
    if row["origin_days"] is not None or is_stored_and_unread:
        unit = "days"
        age = row["origin_days"]
        end_of_life = row["eol_days"]
    else:
        unit = "cycles"
        age = row["origin_cycle"]
        end_of_life = row["eol_cycle"]
    columns = {"life_unit": unit, "age": age}
    for percentile in PERCENTILES:
        remaining = row[f"rul_{unit}_p{percentile}"]
        forecast = None if age is None or remaining is None else age + remaining
        columns[f"life_p{percentile}"] = end_of_life if row["status"] == "past_end_of_life" else forecast
    return row | columns


def _capacity_threshold_text(declared: Row, life: LifeSettings) -> str:
    """Return the cell's end-of-life threshold in words, such as "80 % of nominal capacity".

    It stands in for `cell_status.threshold` in rows from earlier releases, which did not store that column.
    """
    share = declared.get("eol_threshold") or life.eol_threshold
    reference = declared.get("eol_reference") or life.eol_reference or "nominal"
    return f"{100 * share:.4g} % of {reference} capacity"


def _remaining_life(row: Row, age: float, age_step: float) -> Band | None:
    """Return the band of the life that is left after `age`, or None if the row lacks P10 or P50 of life.

    A missing P90 is extrapolated from the other two.
    """
    if row["life_p10"] is None or row["life_p50"] is None:
        return None
    low = max(row["life_p10"] - age, 0)
    median = max(row["life_p50"] - age, 0)
    if row["life_p90"] is None:
        # A P90 beyond the forecast's horizon is taken to lie as far above the median, by ratio, as P10 lies below it.
        return Band(low, median, median**2 / max(low, age_step))
    return Band(low, median, max(row["life_p90"] - age, 0))


def _days_left(row: Row) -> Band | None:
    """Return the band of the days from the run's date to end of life, or None unless all three dates are known."""
    dates = [row[f"eol_date_p{percentile}"] for percentile in PERCENTILES]
    if None in dates:
        return None
    return Band(*((day - row["run_date"]).days for day in dates))


def _fill_in_cells_without_readings(lives: Sequence[CellLife]) -> list[CellLife]:
    """Give each cell that has no readings the unit and kind of its lot, or else its lab, so that it counts there."""
    with_readings = sorted((cell for cell in lives if cell.has_readings), key=lambda cell: cell.age_step)
    by_lot = defaultdict(list)
    for cell in with_readings:
        by_lot[cell.lot].append(cell)
    return [
        cell if cell.has_readings else _copy_unit_and_kind(cell, by_lot[cell.lot] or with_readings) for cell in lives
    ]


def _copy_unit_and_kind(cell: CellLife, peers: Sequence[CellLife]) -> CellLife:
    """Return a cell that has no readings with the unit, age step, kind of test and threshold of a typical peer.

    `peers` are cells with readings, sorted by `age_step`, and the typical one is their median. Peers of the cell's own
    kind of test are preferred, and are the only ones used if it declares its kind. With no usable peer, it is returned
    unchanged.
    """
    same_kind = [peer for peer in peers if peer.is_stored == cell.is_stored]
    if same_kind or _declares_test_kind(cell):
        peers = same_kind
    if not peers:
        return cell
    typical = peers[len(peers) // 2]
    declared = cell.declared | {"test_kind": typical.test_kind, "threshold": typical.threshold}
    return replace(cell, unit=typical.unit, age_step=typical.age_step, declared=declared)


def _declares_test_kind(cell: CellLife) -> bool:
    """Return whether `cells.csv` says if the cell is cycled or stored, outright or by a storage SOC."""
    return any(cell.declared.get(name) is not None for name in ("test_kind", "storage_soc"))


def _mark_low_starters_dead(lives: Sequence[CellLife], life: LifeSettings) -> list[CellLife]:
    """Mark as dead on arrival each cell that starts under its threshold although a replicate starts above it.

    Where all replicates start low, the test is the likelier cause, as when it is cold or its cycles are shallow.
    """
    best_initial_soh: dict[tuple[str, ...], float] = defaultdict(float)
    for cell in lives:
        if (initial_soh := _routine_initial_soh(cell)) is not None:
            key = _replicate_key_without_threshold(cell)
            best_initial_soh[key] = max(best_initial_soh[key], initial_soh)

    def is_dead(cell: CellLife) -> bool:
        """Return whether the cell starts under its threshold while a cell in the same test starts above it."""
        if cell.status != "no_soh_basis" or STARTS_UNDER_THRESHOLD not in (cell.declared.get("soh_basis_reason") or ""):
            return False
        threshold: float = cell.declared.get("eol_threshold") or life.eol_threshold
        return best_initial_soh[_replicate_key_without_threshold(cell)] > threshold

    return [replace(cell, is_dead_on_arrival=True) if is_dead(cell) else cell for cell in lives]


def _routine_initial_soh(cell: CellLife) -> float | None:
    """Return a cell's first SOH, or None if that is from deeper check-ups or lacks a declared nominal capacity.

    Only an SOH from the test's own cycles, against a declared capacity, shows what a healthy cell delivers in it.
    """
    is_from_deeper_check_ups = HAS_SHALLOW_ROUTINE in (cell.declared.get("soh_basis_reason") or "")
    if cell.declared.get("nominal_basis") != "declared" or is_from_deeper_check_ups:
        return None
    return cell.fade.initial_soh


def _replicate_key_without_threshold(cell: CellLife) -> tuple[str, ...]:
    """Return a key that cells share if they agree in their kind of test and in every factor but the threshold."""
    return cell.test_kind, *(str(level) for name, level in cell.factor_levels.items() if name != "threshold")


def _keep_dead_cell_below_target(cell: CellLife) -> CellLife:
    """Return the cell, changed if need be so that one that was dead on arrival counts as missing its target.

    Such a cell counts as a life of one `age_step`, which a tiny target could be under. Its step is therefore capped.
    """
    if cell.is_dead_on_arrival and cell.target:
        return replace(cell, age_step=min(cell.age_step, DEAD_SHARE_OF_TARGET * cell.target))
    return cell


def _target_life(cell: CellLife, life: LifeSettings, lab_unit: str | None) -> float | None:
    """Return a cell's target life in its own unit, or None if it has no target in that unit.

    It is the first of these that applies:

    1. The cell's `target_life` in `cells.csv`, unless it is a cycled cell that could not be counted in `life.unit`.
    2. `life.target_life`, for a cycled cell in `lab_unit`, which is `life.unit` or else the commonest unit.
    3. `life.target_days` or `life.target_cycles`, whichever suits its unit.
    """
    is_in_lab_unit = not cell.is_stored and cell.unit == lab_unit
    is_in_fallback_unit = life.unit is not None and not cell.is_stored and not is_in_lab_unit
    declared_target: float | None = cell.declared.get("target_life")
    if declared_target and not is_in_fallback_unit:
        return declared_target
    if life.target_life and is_in_lab_unit:
        return life.target_life
    if cell.unit == "days":
        return life.target_days
    return life.target_cycles if cell.unit in CYCLE_UNITS else None
