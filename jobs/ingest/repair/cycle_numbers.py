"""Repairs the cycle numbers, dates and running totals of one cell's per-cycle table."""

from itertools import pairwise

import numpy as np

from fadecast.jobs.ingest.findings import Finding, RefusalError
from fadecast.jobs.ingest.frames import run_starts
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.parse.several_cells import starts_as_new
from fadecast.jobs.ingest.quantities import CAPACITY, CHARGE_CAPACITY, DAYS, key_of
from fadecast.jobs.ingest.repair.sampling import quantile, resolution
from fadecast.jobs.ingest.repair.typos import correct_cycle_typos, is_mistyped_date
from fadecast.schemas.arrays import Array, Frame

MAY_BE_RUNNING_TOTALS = (CAPACITY, CHARGE_CAPACITY, "discharge_energy_wh", "charge_energy_wh")
# Two rows for one cycle are copies if their capacities differ by no more than this share, as rounding does.
SAME_CAPACITY = 1e-4
# Two tables are of one test if they agree in this share of their common cycles.
AGREEING_SHARE = 0.8
# A running total rises evenly. A rise is even if it is within this share of the usual one.
EVEN_RISE = 0.3
# The shares of the cycles in which it must rise evenly, and in which it must not fall.
EVEN_CYCLES_SHARE = 0.6
RISING_CYCLES_SHARE = 0.8
# Rows that lie further apart than this are check-ups, which need not fall on a whole equivalent cycle.
CHECK_UP_SPACING = 2
# Two capacities agree to a little over half of their last digit, plus a small share for floating-point error.
ROUNDING_DIGITS = 0.55
FLOAT_ERROR_SHARE = 1e-5
# A round value looks coarser than it was logged, so the last digit counts as at most this share of the capacity.
MAX_LAST_DIGIT_SHARE = 0.01
# A table whose cycle number goes back at more than one row in this many is unsorted, and has not restarted.
UNSORTED_ONE_IN = 3
# A running total starts under this multiple of its usual rise.
MAX_FIRST_TOTAL = 1.5
# It gets above this multiple.
MIN_LARGEST_TOTAL = 1.4
# With fewer rows than this, its usual rise must also be within this share of its first value.
ROWS_TO_SHOW_TOTAL = 4
VERY_EVEN_RISE = 0.05
SEVERAL_CELLS_FIX = "If they are several cells, give each its own `cell_id`."


def round_fractional_cycles(table: RawTable) -> RawTable:
    """Round the cycle numbers if most are fractions, or if the rows are check-ups several cycles apart.

    A stray fraction among consecutive cycles is left as it is, so that its row is rejected later.
    """
    cycle = table.columns.get("cycle")
    if cycle is None or not (is_fraction := np.floor(cycle) < cycle).any():
        return table
    are_check_ups = quantile(np.abs(np.diff(cycle[~np.isnan(cycle)])), 0.5) > CHECK_UP_SPACING
    if not are_check_ups and is_fraction.mean() <= 0.5:
        return table
    finding = Finding.info("cycles_rounded", f"`{table.headers['cycle']}` holds fractions; they are rounded.")
    return table.with_columns({"cycle": np.round(cycle)}).with_findings(finding)


def repair_cycle_numbers(table: RawTable, cell_id: str) -> RawTable:
    """Return one cell's rows in order, each cycle once. `cycler_cycle` keeps the table's own numbers.

    The rows of a table that has days or throughput instead of cycles are numbered from 1.
    """
    if "cycle" in table.columns:
        table = table.with_columns({"cycler_cycle": table.columns["cycle"]})
        if not _is_increasing(table.columns["cycle"]):
            table = _continue_after_restarts(_correct_typos(table), cell_id)
            table = _keep_each_age_once(table, "cycle", "cycle_given_twice")
    else:
        key = key_of(table.columns)
        table = _keep_each_age_once(table, key, "day_given_twice" if key == DAYS else "throughput_given_twice")
        table = table.with_columns({"cycle": np.arange(1.0, table.rows + 1)})
    return _undo_running_totals(_drop_mistyped_dates(table))


def capacities_agree(first: Frame, second: Frame) -> bool | None:
    """Return whether two tables give the same capacities for the cycles that they share, or None if they share none."""
    if CAPACITY not in first or CAPACITY not in second:
        return None
    _, in_first, in_second = np.intersect1d(first["cycle"], second["cycle"], return_indices=True)
    if not len(in_first):
        return None
    first_ah, second_ah = first[CAPACITY][in_first], second[CAPACITY][in_second]
    last_digit = min(max(resolution(first_ah), resolution(second_ah)), MAX_LAST_DIGIT_SHARE * first_ah.max())
    is_same = np.abs(first_ah - second_ah) <= ROUNDING_DIGITS * last_digit + FLOAT_ERROR_SHARE * first_ah
    # An export's last cycle may have been unfinished, so it has no vote unless it is the only one.
    if len(is_same) > 1:
        return bool(is_same[:-1].mean() > AGREEING_SHARE)
    has_finished_since = second["cycle"][0] > 1 and second_ah[0] > first_ah[0]
    return bool(is_same[0] or has_finished_since)


def _is_increasing(ages: Array) -> bool:
    """Return whether each age is greater than the one before."""
    return bool((ages[1:] > ages[:-1]).all())


def _correct_typos(table: RawTable) -> RawTable:
    """Replace each single cycle number that is out of line, where its neighbours show the right one."""
    given = table.columns["cycle"]
    corrected = correct_cycle_typos(given)
    typos = np.flatnonzero(corrected != given)
    if not len(typos):
        return table
    detail = f"Cycle {given[typos[0]]:.0f} is out of line with its neighbours; it is read as {corrected[typos[0]]:.0f}."
    finding = Finding.warning("cycle_mistyped", detail, "Correct the cycle number in the file.", len(typos))
    return table.with_columns({"cycle": corrected}).with_findings(finding)


def _continue_after_restarts(table: RawTable, cell_id: str) -> RawTable:
    """Continue the cycle numbers where they restart with different capacities.

    Refuse the table if the capacities after a restart are those of a new cell.
    """
    cycle, capacity = table.columns["cycle"], table.columns.get(CAPACITY)
    goes_back = np.flatnonzero(cycle[1:] < cycle[:-1]) + 1
    is_unsorted = len(goes_back) > len(cycle) / UNSORTED_ONE_IN
    if capacity is None or not len(goes_back) or is_unsorted:
        return table
    renumbered = cycle.copy()
    last_restart = 0
    for start, stop in pairwise([*map(int, goes_back), len(cycle)]):
        earlier = {"cycle": cycle[last_restart:start], CAPACITY: capacity[last_restart:start]}
        later = {"cycle": cycle[start:stop], CAPACITY: capacity[start:stop]}
        if cycle[start] <= 1 and stop - start > 1 and capacities_agree(earlier, later) is False:
            table = table.with_findings(_restart_finding(table, start, cell_id))
            renumbered[start:] += renumbered[:start].max() + 1 - renumbered[start]
            last_restart = start
    return table.with_columns({"cycle": renumbered})


def _restart_finding(table: RawTable, row: int, cell_id: str) -> Finding:
    """Report that the cycles start again at this row. Refuse the table if the capacity does too."""
    capacity = table.columns[CAPACITY]
    restart = f"The cycles of cell {cell_id} start again on line {table.line_of(row).number}"
    if starts_as_new(capacity, row):
        raise RefusalError(f"{restart}, with a new cell's capacity. {SEVERAL_CELLS_FIX} Else number them on.")
    detail = f"{restart}; they are counted on."
    carries_on = abs(capacity[row] - capacity[row - 1]) < abs(capacity[row] - capacity[0]) / 2
    if carries_on:
        return Finding.info("cycles_restart", detail)
    return Finding.warning("cycles_restart", detail, SEVERAL_CELLS_FIX)


def _keep_each_age_once(table: RawTable, age: str, rule: str) -> RawTable:
    """Sort the rows by the column `age`, and remove duplicates.

    Rows of one age with the same capacity are copies, of which one is kept. If they differ, all are rejected under
    `rule`.
    """
    if _is_increasing(table.columns[age]):
        return table
    table = table.with_rows(np.argsort(table.columns[age], kind="stable"))
    capacity = table.columns.get(CAPACITY, np.zeros(table.rows))
    starts = run_starts(table.columns[age])
    differ = np.maximum.reduceat(capacity, starts) > np.minimum.reduceat(capacity, starts) * (1 + SAME_CAPACITY)
    table = table.reject_rows({rule: np.repeat(differ, np.diff(starts, append=table.rows))})
    return table.without_repeats(np.diff(table.columns[age], prepend=-1) == 0)


def _drop_mistyped_dates(table: RawTable) -> RawTable:
    """Empty the dates that are months away from those of the cycles around them."""
    for name in (name for name in ("start_time", "end_time") if name in table.columns):
        dates = table.columns[name]
        is_mistyped = is_mistyped_date(dates)
        if is_mistyped.any():
            date = np.datetime64(int(dates[is_mistyped][0]), "s").astype("datetime64[D]")
            cycle = table.columns["cycle"][is_mistyped][0]
            detail = f"The date of cycle {cycle:.0f}, {date}, is far from those around it; it is left empty."
            finding = Finding.warning("date_mistyped", detail, "Correct the date in the file.", int(is_mistyped.sum()))
            table = table.with_columns({name: np.where(is_mistyped, np.nan, dates)}).with_findings(finding)
    return table


def _undo_running_totals(table: RawTable) -> RawTable:
    """Convert cumulative capacity and energy columns, as in Arbin's statistics, to per-cycle values."""
    for name in MAY_BE_RUNNING_TOTALS:
        totals = table.columns.get(name)
        if totals is not None and _is_running_total(totals, is_usual=table.format == "Arbin"):
            rises = np.diff(totals)
            per_cycle = np.append(totals[0], np.where(rises < 0, totals[1:], rises))
            detail = f"`{table.headers[name]}` is a running total; each cycle gets its own part."
            table = table.with_columns({name: per_cycle}).with_findings(Finding.info("running_totals", detail))
    return table


def _is_running_total(values: Array, is_usual: bool) -> bool:
    """Return whether a column is a cumulative sum: it rises in even steps of about its first value.

    `is_usual` says that the file's format normally holds such sums, so that a very short column needs less evidence.
    """
    if len(values) < 2:
        return False
    rises = values[1:] - values[:-1]
    usual_rise = quantile(rises, 0.5)
    begins_with_one_cycle = (
        0 <= values[0] < MAX_FIRST_TOTAL * usual_rise and values.max() > MIN_LARGEST_TOTAL * usual_rise
    )
    # Two or three rising rows may as well be a cell that arrived part full, unless they rise very evenly.
    is_ambiguous = (
        len(values) < ROWS_TO_SHOW_TOTAL and not is_usual and abs(usual_rise - values[0]) > VERY_EVEN_RISE * usual_rise
    )
    if not begins_with_one_cycle or is_ambiguous:
        return False
    is_even = np.mean(np.abs(rises - usual_rise) < EVEN_RISE * usual_rise) > EVEN_CYCLES_SHARE
    return bool(is_even and np.mean(rises >= 0) > RISING_CYCLES_SHARE)
