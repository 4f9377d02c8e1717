"""Decides whether a cell is cycled or stored, and what its rows are counted in: cycles, days or throughput."""

import numpy as np

from fadecast.jobs.ingest.declaration import DeclaredValues
from fadecast.jobs.ingest.frames import length
from fadecast.jobs.ingest.quantities import (
    AGE_DAYS,
    CAPACITY,
    DAYS,
    EQUIVALENT_CYCLES,
    THROUGHPUT_AH,
    THROUGHPUT_KEY,
    THROUGHPUT_KWH,
    THROUGHPUTS,
)
from fadecast.jobs.ingest.repair.sampling import median
from fadecast.schemas.ages import LifeUnit, TestKind
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.settings.use import CYCLING_CONDITIONS
from fadecast.schemas.units import DAY_S, WH_PER_KWH

# No cycle takes this many days, or this many equivalent full cycles. A `cycle` that seems to is counting check-ups.
MAX_CYCLE_DAYS = 5
MAX_EQUIVALENT_CYCLES_IN_ONE = 3
MIN_ROWS_TO_SHOW_CHECK_UPS = 3
# A cell with a `storage_soc` is stored if it has had fewer cycles than this for each day.
MAX_CYCLES_PER_STORED_DAY = 1
# Stands in for the mean voltage of a cell that gives only kWh. It spaces the rows, and no reported age depends on it.
TYPICAL_CELL_V = 3.6


def key_by_best_age(rows: Frame, declared: DeclaredValues) -> Frame:
    """Return a cell's rows with the columns that say whether they are counted in cycles, throughput or days.

    Rows whose `cycle` counts real cycles need no more. Rows that are better counted in throughput get a copy of it as
    the column `THROUGHPUT_KEY`, and a `cycle` computed from it. Rows of check-ups, such as those of a stored cell, get
    `elapsed_days`.
    """
    rows = _fill_throughput_blanks(rows)
    throughput = _throughput_column(rows)
    is_declared_stored = declared.get("declared_test_kind") == "stored"
    if throughput and not is_declared_stored and _is_counted_in_throughput(rows, declared):
        return _count_in_throughput(rows, throughput, declared)
    if DAYS in rows:
        return rows
    days = days_on_test(rows)
    if days is None or np.isnan(days).any():
        return rows
    if (
        is_declared_stored
        or _numbers_count_check_ups(rows["cycle"], days)
        or _rests_between_cycles(rows, days, declared)
    ):
        return rows | {DAYS: np.maximum.accumulate(days)}
    return rows


def kind_of_test(cycles: Frame, declared: DeclaredValues) -> TestKind:
    """Return whether the cell is cycled or stored: as it is declared, or else as its conditions and rows show."""
    kind: TestKind | None = declared.get("declared_test_kind")
    if kind:
        return kind
    if cycles and DAYS not in cycles:
        return "cycled"
    if "storage_soc" in declared:
        return "stored"
    return "cycled" if not cycles or any(name in declared for name in CYCLING_CONDITIONS) else "stored"


def counted_in(cycles: Frame, declared: DeclaredValues) -> LifeUnit | None:
    """Return the unit that the cell's rows count its age in, or None if it has no rows.

    Its life is given in that unit too, unless the setting `life.unit` names another.
    """
    if not cycles:
        return None
    if DAYS in cycles:
        return "days"
    if THROUGHPUT_KEY not in cycles:
        return "cycles"
    if _throughput_column(cycles) == THROUGHPUT_KWH and mean_voltages(cycles) is None:
        return "kwh"
    return "cycles" if "depth_of_discharge" in declared else "equivalent_cycles"


def days_on_test(rows: Frame) -> Array | None:
    """Return each row's days since the test began, from a column of ages or else from dates.

    A row of unknown age gets NaN. The result is None if there are neither ages nor dates.
    """
    if DAYS in rows or AGE_DAYS in rows:
        return rows.get(DAYS, rows.get(AGE_DAYS))
    dates = [rows[name] for name in ("start_time", "end_time") if name in rows]
    if not dates:
        return None
    began_s = np.fmin.reduce(np.fmin(dates[0], dates[-1]))
    return np.asarray((np.fmax(dates[0], dates[-1]) - began_s) / DAY_S)


def mean_voltages(rows: Frame) -> Array | None:
    """Return each row's mean discharge voltage, taken from its neighbours where it has none. None if no row has one."""
    if "discharge_energy_wh" not in rows:
        return None
    energy_wh, capacity_ah = rows["discharge_energy_wh"], rows[CAPACITY]
    known = np.flatnonzero((energy_wh > 0) & (capacity_ah > 0))
    if not len(known):
        return None
    return np.asarray(np.interp(np.arange(length(rows)), known, energy_wh[known] / capacity_ah[known]))


def ah_per_cycle(rows: Frame, depth: float, nominal_ah: float) -> Array:
    """Return for each row the Ah that one cycle at this depth of discharge gives, since the row before.

    That is `depth * nominal_ah`, capped at the mean capacity of the two rows.
    """
    capacity_ah = rows[CAPACITY]
    between_ah = (capacity_ah + np.append(capacity_ah[0], capacity_ah[:-1])) / 2
    return np.asarray(np.where(between_ah > 0, np.fmin(depth * nominal_ah, between_ah), depth * nominal_ah))


def reported_throughput_ah(rows: Frame, nominal_ah: float) -> Array | None:
    """Return the total Ah discharged up to each row, from a throughput that the table gives, or else None."""
    column = _throughput_column(rows)
    if column == THROUGHPUT_KWH and (volts := mean_voltages(rows)) is not None:
        return np.cumsum(np.diff(rows[THROUGHPUT_KWH], prepend=0) * WH_PER_KWH / volts)
    if column == EQUIVALENT_CYCLES:
        return rows[EQUIVALENT_CYCLES] * nominal_ah
    return rows[THROUGHPUT_AH] if column == THROUGHPUT_AH else None


def _throughput_column(rows: Frame) -> str | None:
    """Return the name of the first usable throughput column, or None if there is none.

    It must have no blanks. Unless the table is keyed by throughput, it must also end higher than it starts.
    """
    complete = (name for name in THROUGHPUTS if name in rows and not np.isnan(rows[name]).any())
    return next((name for name in complete if THROUGHPUT_KEY in rows or rows[name][-1] > rows[name][0]), None)


def _fill_throughput_blanks(rows: Frame) -> Frame:
    """Return the rows with the gaps in each throughput column filled by linear interpolation over `cycle`.

    Blanks before the first value become zero, and those after the last repeat it.
    """
    filled = {}
    for name in (name for name in THROUGHPUTS if name in rows):
        is_known = ~np.isnan(rows[name])
        if is_known.any() and not is_known.all():
            filled[name] = np.interp(rows["cycle"], rows["cycle"][is_known], rows[name][is_known], left=0)
    return rows | filled


def _is_counted_in_throughput(rows: Frame, declared: DeclaredValues) -> bool:
    """Return whether a table's age is best counted in throughput, since the cell was cycled between its rows.

    That applies only if the table has no `cycle` column that counts real cycles.
    """
    if THROUGHPUT_KEY in rows:
        return True
    per_number = np.diff(_equivalent_cycles(rows, declared)) / np.diff(rows["cycle"])
    if median(per_number) > MAX_EQUIVALENT_CYCLES_IN_ONE:
        return True
    # Rows that lie days apart with so little between them hold only the throughput of the check-ups themselves.
    return DAYS in rows and not _numbers_count_check_ups(rows["cycle"], rows[DAYS])


def _nominal_ah(rows: Frame, declared: DeclaredValues) -> float:
    """Return the declared nominal capacity, or else the first discharge capacity that is above zero."""
    return float(declared.get("nominal_capacity_ah") or rows[CAPACITY][np.argmax(rows[CAPACITY] > 0)])


def _equivalent_cycles(rows: Frame, declared: DeclaredValues) -> Array:
    """Return each row's throughput in equivalent full cycles."""
    nominal_ah = _nominal_ah(rows, declared)
    throughput_ah = reported_throughput_ah(rows, nominal_ah)
    if throughput_ah is None:
        throughput_ah = rows[THROUGHPUT_KWH] * WH_PER_KWH / TYPICAL_CELL_V
    return np.asarray(throughput_ah / nominal_ah)


def _count_in_throughput(rows: Frame, throughput: str, declared: DeclaredValues) -> Frame:
    """Return the rows keyed by a throughput column, with `cycle` derived from it.

    `cycle` counts cycles at the declared depth of discharge, or else equivalent full cycles.
    """
    counts = _equivalent_cycles(rows, declared)
    if depth := declared.get("depth_of_discharge"):
        nominal_ah = _nominal_ah(rows, declared)
        counts = np.cumsum(np.diff(counts, prepend=0) * nominal_ah / ah_per_cycle(rows, depth, nominal_ah))
    # Each row needs a number of its own, so one that would repeat the last gets the next.
    row_index = np.arange(length(rows))
    cycle = np.maximum.accumulate(np.round(counts) - row_index) + row_index
    renamed = {AGE_DAYS if name == DAYS else name: values for name, values in rows.items()}
    return renamed | {"cycle": cycle, THROUGHPUT_KEY: rows[throughput]}


def _numbers_count_check_ups(cycle: Array, days: Array) -> bool:
    """Return whether a table's `cycle` numbers count check-ups, being too many days apart for cycles.

    The numbers must typically rise by one from row to row. The result is False if the table is too short to tell.
    """
    if len(cycle) < MIN_ROWS_TO_SHOW_CHECK_UPS or days[-1] - days[0] < MAX_CYCLE_DAYS:
        return False
    return median(np.diff(cycle)) == 1 and median(np.diff(days)) >= MAX_CYCLE_DAYS


def _rests_between_cycles(rows: Frame, days: Array, declared: DeclaredValues) -> bool:
    """Return whether a cell declares a `storage_soc` and no depth of discharge, and has cycled only rarely.

    That is fewer than `MAX_CYCLES_PER_STORED_DAY` times a day on average.
    """
    if "storage_soc" not in declared or "depth_of_discharge" in declared:
        return False
    return bool(np.ptp(rows["cycle"]) < MAX_CYCLES_PER_STORED_DAY * np.ptp(days))
