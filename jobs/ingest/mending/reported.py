"""Repairs one per-cycle table: its signs, units, cycle numbers, dates and running totals."""

from itertools import pairwise

import numpy as np

from fadecast.jobs.ingest.mending.sampling import quantile, resolution
from fadecast.jobs.ingest.mending.scales import NOMINAL_RANGE, Nominal
from fadecast.jobs.ingest.mending.slips import mistyped_dates, without_slips
from fadecast.jobs.ingest.readers.several_cells import carries_on, starts_as_new
from fadecast.schemas.frames import Frame, run_starts, take
from fadecast.schemas.logs import Reading, RefusalError

CAPACITY = "discharge_capacity_ah"
TOTALS = (CAPACITY, "charge_capacity_ah", "discharge_energy_wh", "charge_energy_wh")
# Two rows for one cycle are copies if their capacities differ by no more than rounding does.
SAME_ROW = 1e-4
# Two tables are of one test if they agree in this share of their common cycles.
AGREEING_CYCLES = 0.8
# A running total rises by about the same amount each cycle: within this share of it, in this share of the cycles.
EVEN_RISE, EVEN_CYCLES = 0.3, 0.6
SEVERAL_CELLS_FIX = "If they are several cells, give each its own `cell_id`."


def round_equivalent_cycles(reading: Reading) -> None:
    """Rounds cycle numbers that are mostly fractions, as equivalent full cycles are."""
    if "cycle" in reading.columns and np.sum(reading.columns["cycle"] % 1 > 0) > reading.rows / 2:
        reading.columns["cycle"] = np.round(reading.columns["cycle"])
        reading.note("cycles_rounded", f"`{reading.headers['cycle']}` holds fractions; they are rounded.")


def settle_signs(reading: Reading) -> None:
    """Drops the minus that some cyclers give to what leaves the cell."""
    for name in (name for name in (CAPACITY, "discharge_energy_wh", "discharge_current_a") if name in reading.columns):
        values = reading.columns[name]
        if np.sum(values < 0) > np.sum(values > 0):
            reading.columns[name] = -values
            if name == CAPACITY:
                reading.note("capacity_sign", "The discharge capacities are negative; their sign is dropped.")


def settle_table_units(reading: Reading, nominal: Nominal) -> None:
    """Reads a capacity that names no unit in Ah or mAh, whichever fits the nominal capacity."""
    if CAPACITY not in reading.unitless:
        return
    share = quantile(reading.columns[CAPACITY], 0.75) / (nominal() or np.nan)
    scales = [scale for scale in (1, 1e-3) if NOMINAL_RANGE[0] / 2 < share * scale < NOMINAL_RANGE[1]]
    header = reading.headers[CAPACITY]
    if not scales:
        raise RefusalError(
            f"`{header}` names no unit. Call it `discharge_capacity_ah` or `discharge_capacity_mah`, map it in the "
            "setting `ingest.columns`, or give the cell's nominal capacity in cells.csv."
        )
    for name in reading.unitless & {CAPACITY, "charge_capacity_ah"}:
        reading.columns[name] = reading.columns[name] * scales[0]
    unit = "Ah" if scales[0] == 1 else "mAh"
    reading.note("unit_inferred", f"`{header}` is read in {unit}, as fits the nominal capacity.")


def settle_cycle_numbers(reading: Reading, cell_id: str) -> None:
    """Leaves one cell's rows in order, each cycle once. `cycler_cycle` keeps the table's own numbers.

    A cell in storage has days instead of cycles, and its check-ups are numbered from 1.
    """
    if "cycle" in reading.columns:
        reading.columns["cycler_cycle"] = reading.columns["cycle"]
        if not np.all(np.diff(reading.columns["cycle"]) > 0):
            _repair_slips(reading)
            _renumber_restarts(reading, cell_id)
            _keep_each_once(reading, "cycle", "cycle_given_twice")
    else:
        _keep_each_once(reading, "elapsed_days", "day_given_twice")
        reading.columns["cycle"] = np.arange(1.0, reading.rows + 1)
    _drop_mistyped_dates(reading)
    _undo_running_totals(reading)


def _repair_slips(reading: Reading) -> None:
    given = reading.columns["cycle"]
    reading.columns["cycle"] = repaired = without_slips(given)
    if len(slips := np.flatnonzero(repaired != given)):
        detail = (
            f"Cycle {given[slips[0]]:.0f} is out of line with its neighbours; it is read as {repaired[slips[0]]:.0f}."
        )
        reading.note("cycle_mistyped", detail, "Correct the cycle number in the file.", len(slips))


def _renumber_restarts(reading: Reading, cell_id: str) -> None:
    """Counts on where the numbers start again with other capacities, unless those are a new cell's."""
    cycle, capacity = reading.columns["cycle"], reading.columns.get(CAPACITY)
    backs = np.flatnonzero(cycle[1:] < cycle[:-1]) + 1
    is_unsorted = len(backs) > len(cycle) / 3
    if capacity is None or not len(backs) or is_unsorted:
        return
    renumbered, previous = cycle.copy(), 0
    for start, stop in pairwise([*map(int, backs), len(cycle)]):
        earlier = {"cycle": cycle[previous:start], CAPACITY: capacity[previous:start]}
        later = {"cycle": cycle[start:stop], CAPACITY: capacity[start:stop]}
        if cycle[start] <= 1 and stop - start > 1 and capacities_agree(earlier, later) is False:
            ((line, _),) = reading.locate(reading.columns["row"][start : start + 1])
            again = f"The cycles of cell {cell_id} start again on line {line}"
            if starts_as_new(capacity, start):
                raise RefusalError(f"{again}, with a new cell's capacity. {SEVERAL_CELLS_FIX} Else number them on.")
            action = None if carries_on(capacity, start) else SEVERAL_CELLS_FIX
            reading.note("cycles_restart", f"{again}; they are counted on.", action)
            renumbered[start:] += renumbered[:start].max() + 1 - renumbered[start]
            previous = start
    reading.columns["cycle"] = renumbered


def capacities_agree(first: Frame, second: Frame) -> bool | None:
    """Whether two tables give the same capacities for the cycles that they share. None if they share none."""
    if CAPACITY not in first or CAPACITY not in second:
        return None
    _, ours, theirs = np.intersect1d(first["cycle"], second["cycle"], return_indices=True)
    if not len(ours):
        return None
    ours, theirs = first[CAPACITY][ours], second[CAPACITY][theirs]
    last_digit = min(max(resolution(ours), resolution(theirs)), 0.01 * ours.max())
    same = np.abs(ours - theirs) <= 0.55 * last_digit + 1e-5 * ours
    # An export's last cycle may have been unfinished, so it has no vote unless it is the only one.
    if len(ours) > 1:
        return bool(same[:-1].mean() > AGREEING_CYCLES)
    return bool(same[0] or (second["cycle"][0] > 1 and theirs[0] > ours[0]))


def _keep_each_once(reading: Reading, age: str, rule: str) -> None:
    """Sorts by the column `age`. Rows of one age are copies, or else all of them break `rule`."""
    if np.all(np.diff(reading.columns[age]) > 0):
        return
    reading.columns = take(reading.columns, np.argsort(reading.columns[age], kind="stable"))
    capacity = reading.columns.get(CAPACITY, np.zeros(reading.rows))
    starts = run_starts(reading.columns[age])
    differ = np.maximum.reduceat(capacity, starts) > np.minimum.reduceat(capacity, starts) * (1 + SAME_ROW)
    reading.reject({rule: np.repeat(differ, np.diff(starts, append=reading.rows))})
    reading.drop_repeats(np.diff(reading.columns[age], prepend=-1) == 0)


def _drop_mistyped_dates(reading: Reading) -> None:
    for name in (name for name in ("start_time", "end_time") if name in reading.columns):
        mistyped = mistyped_dates(reading.columns[name])
        if mistyped.any():
            date = np.datetime64(int(reading.columns[name][mistyped][0]), "s").astype("datetime64[D]")
            cycle = reading.columns["cycle"][mistyped][0]
            reading.columns[name] = np.where(mistyped, np.nan, reading.columns[name])
            detail = f"The date of cycle {cycle:.0f}, {date}, is far from those around it; it is left empty."
            reading.note("date_mistyped", detail, "Correct the date in the file.", int(mistyped.sum()))


def _undo_running_totals(reading: Reading) -> None:
    """Gives each cycle its own part of counters that run on from cycle to cycle, as in Arbin's statistics."""
    for name in (name for name in TOTALS if name in reading.columns and reading.rows >= 2):
        totals = reading.columns[name]
        rises = np.diff(totals)
        usual = quantile(rises, 0.5)
        begins_with_one_cycle = 0 <= totals[0] < 1.5 * usual and totals.max() > 1.4 * usual
        # Two or three rising rows may as well be a cell that arrived part full, unless they rise very evenly.
        is_doubtful = reading.rows < 4 and reading.format != "Arbin" and abs(usual - totals[0]) > 0.05 * usual
        if not begins_with_one_cycle or is_doubtful:
            continue
        is_even = np.mean(np.abs(rises - usual) < EVEN_RISE * usual) > EVEN_CYCLES
        seldom_resets = np.mean(rises >= 0) > 0.8
        if is_even and seldom_resets:
            reading.columns[name] = np.append(totals[0], np.where(rises < 0, totals[1:], rises))
            detail = f"`{reading.headers[name]}` is a running total; each cycle gets its own part."
            reading.note("running_totals", detail)
