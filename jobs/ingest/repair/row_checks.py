"""Checks every row of a table against the rules in `fadecast.schemas.rules`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fadecast.jobs.ingest.findings import Diagnostics, Finding, RefusalError
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.quantities import CAPACITY
from fadecast.jobs.ingest.repair.sampling import quantile, subsample
from fadecast.schemas.arrays import Array
from fadecast.schemas.measurement_columns import CURRENT, CYCLE, STEP, VOLTAGE
from fadecast.schemas.rules import CYCLE_RULES, KEY_RULES, MEASUREMENT_RULES, NOT_CELLS, SENTINEL_DIGITS, Rule

WHOLE_NUMBERS = {"cycle", CYCLE, STEP}
# A voltage is a spike above any single cell's, and above this multiple of the log's own, which may be a module's.
MAX_CELL_V = 6.0
SPIKE_OVER_TYPICAL = 1.7
# A zero between two voltages above this is a fault of the sense lead.
MIN_ORDINARY_V = 1
# A value spelled like "no reading" is one if it is this large, this many times all others, and in few of the rows.
MIN_SENTINEL = 9
SENTINEL_OVER_OTHERS = 3
MAX_SENTINEL_SHARE = 0.2
MAX_REJECTED_SHARE = 0.5


def check_log(log: RawTable) -> RawTable:
    """Reject a log's rows that have an impossible time, voltage or current, and empty other impossible values."""
    log, broken = _apply_rules(MEASUREMENT_RULES, log)
    broken["voltage_spike"] = _is_voltage_spike(log.columns[VOLTAGE])
    if CURRENT in log.columns:
        broken["current_sentinel"] = _is_sentinel(log.columns[CURRENT])
    return log.reject_rows(broken | _rows_of_no_cell(log))


def check_cycles(table: RawTable) -> RawTable:
    """Reject a table's rows that have an impossible age or capacity, and empty other impossible values."""
    table, broken = _apply_rules((*CYCLE_RULES, *KEY_RULES), table)
    if CAPACITY in table.columns:
        broken["capacity_sentinel"] = _is_sentinel(table.columns[CAPACITY])
    return table.reject_rows(broken | _rows_of_no_cell(table))


def require_enough_rows(good_rows: int, diagnostics: Diagnostics, tolerate_bad_rows: bool) -> None:
    """Refuse a table with no good rows, or with mostly bad ones: it has been misread, so the rest cannot be trusted."""
    bad_rows = len(diagnostics.rejected)
    is_mostly_good = bad_rows <= max(1, MAX_REJECTED_SHARE * (bad_rows + good_rows + diagnostics.rows_repeated))
    if good_rows and (is_mostly_good or tolerate_bad_rows):
        return
    if not bad_rows:
        raise RefusalError("It has a header but no data rows. It is read again when it changes.")
    rule = Counter(row.rules for row in diagnostics.rejected).most_common(1)[0][0]
    first = next(row for row in diagnostics.rejected if row.rules == rule)
    raise RefusalError(
        f"{bad_rows} of its {bad_rows + good_rows} rows break a rule, mostly {rule}, as line {first.line} does: "
        f"{first.raw_text[:120]!r}. Correct the file, or map its columns with the setting `ingest.columns`."
    )


def _apply_rules(rules: Sequence[Rule], table: RawTable) -> tuple[RawTable, dict[str, Array]]:
    """Return the table with values that break an optional rule emptied, and the rows that break required rules.

    Those rows are given as masks, by the name under which they will be quarantined.
    """
    broken: dict[str, Array] = {}
    for rule in (rule for rule in rules if rule.column in table.columns):
        values = table.columns[rule.column]
        is_wrong = _breaks(rule, values)
        if is_wrong is None:
            continue
        if rule.required:
            broken[f"{rule.column}_unreadable"] = np.isnan(values)
            broken[f"{rule.column}_out_of_range"] = is_wrong
        elif is_wrong.any():
            header = table.headers.get(rule.column, rule.column)
            detail = f"`{header}` holds impossible values such as {values[is_wrong][0]:g}; they are left empty."
            table = table.with_columns({rule.column: np.where(is_wrong, np.nan, values)})
            table = table.with_findings(Finding.info("values_dropped", detail, rows=int(is_wrong.sum())))
    return table, broken


def _breaks(rule: Rule, values: Array) -> Array | None:
    """Return a mask of the values that break the rule, or None if all are valid numbers. NaN is not in the mask."""
    low = -np.inf if rule.low is None else rule.low
    high = np.inf if rule.high is None else rule.high
    is_fraction = np.floor(values) < values if rule.column in WHOLE_NUMBERS else np.False_
    if low <= values.min(initial=np.inf) and values.max(initial=-np.inf) <= high and not is_fraction.any():
        return None
    return np.asarray((values < low) | (values > high) | is_fraction)


def _rows_of_no_cell(table: RawTable) -> dict[str, Array]:
    """Return masks of the rows that name no cell, or a total, in a table that names several cells."""
    names = table.labels.get("cell_id", [])
    if len(names) < 2:
        return {}
    codes = table.columns["cell_id"]
    summaries = [code for code, name in enumerate(names) if NOT_CELLS.fullmatch(name)]
    return {"cell_id_missing": codes < 0, "not_a_cell": np.isin(codes, summaries)}


def _is_voltage_spike(voltage: Array) -> Array:
    """Return a mask of the voltages that are far too high for the log, or drop to zero for one row."""
    if voltage.min(initial=np.inf) > 0 and voltage.max(initial=0) <= MAX_CELL_V:
        return np.zeros(len(voltage), bool)
    sample = np.abs(subsample(voltage))
    typical_v = quantile(sample[np.isfinite(sample)], 0.5)
    is_spike = np.abs(voltage) > max(MAX_CELL_V, SPIKE_OVER_TYPICAL * typical_v)
    # A sense lead that drops out reads zero between two ordinary samples.
    zeros = np.flatnonzero(voltage[1:-1] <= 0) + 1
    is_dropout = (voltage[zeros - 1] > MIN_ORDINARY_V) & (voltage[zeros + 1] > MIN_ORDINARY_V)
    is_spike[zeros[is_dropout]] = True
    return np.asarray(is_spike)


def _is_sentinel(values: Array) -> Array:
    """Return a mask of the rare values that are spelled like "no reading", such as 9999, and dwarf all others."""
    size = np.abs(values)
    is_suspect = np.zeros(len(values), bool)
    largest_other = np.fmax.reduce(size, initial=0.0)
    for _ in SENTINEL_DIGITS:
        digits = f"{largest_other:.10e}".partition("e")[0].replace(".", "").rstrip("0")
        if digits not in SENTINEL_DIGITS:
            break
        is_suspect |= size == largest_other
        largest_other = np.fmax.reduce(size, where=~is_suspect, initial=0.0)
    if not is_suspect.any() or is_suspect.mean() > MAX_SENTINEL_SHARE:
        return np.zeros(len(values), bool)
    return np.asarray(is_suspect & (size > SENTINEL_OVER_OTHERS * largest_other) & (size > MIN_SENTINEL))
