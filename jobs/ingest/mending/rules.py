"""Holds every row of a reading to the rules of `fadecast.schemas.rules`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fadecast.schemas.frames import Array
from fadecast.schemas.logs import CURRENT, VOLTAGE, Reading, RefusalError
from fadecast.schemas.rules import CYCLE_RULES, MEASUREMENT_RULES, NOT_CELLS, SENTINEL_DIGITS, STORAGE_RULES, Rule

WHOLE_NUMBERS = {"cycle", "cycle_count", "step_index"}
# A voltage is a spike above any single cell's, and above this multiple of the log's own, which may be a module's.
HIGHEST_CELL_V, SPIKE_OVER_USUAL = 6.0, 1.7
# A value spelled like "no reading" is one if it is this large, this many times all others, and in few of the rows.
LEAST_SENTINEL, SENTINEL_OVER_REST, MOST_SENTINELS = 9, 3, 0.2
MOST_REJECTED_SHARE = 0.5


def check_log(reading: Reading) -> None:
    """Rejects a raw log's rows that have an impossible time, voltage or current, and empties other such values."""
    broken = _apply(MEASUREMENT_RULES, reading)
    broken["voltage_spike"] = _voltage_spikes(reading.columns[VOLTAGE])
    if CURRENT in reading.columns:
        broken["current_sentinel"] = _sentinels(reading.columns[CURRENT])
    reading.reject(broken | _unnamed(reading))


def check_cycles(reading: Reading) -> None:
    """Rejects a table's rows that have an impossible age or capacity, and empties other such values."""
    broken = _apply((*CYCLE_RULES, *STORAGE_RULES), reading)
    if "discharge_capacity_ah" in reading.columns:
        broken["capacity_sentinel"] = _sentinels(reading.columns["discharge_capacity_ah"])
    reading.reject(broken | _unnamed(reading))


def require_enough_rows(reading: Reading) -> None:
    """Refuses a table whose rows mostly break the rules: it has been misread, so the rest cannot be trusted."""
    rejected = len(reading.rejected)
    if reading.rows and rejected <= max(1, MOST_REJECTED_SHARE * (rejected + reading.rows + reading.rows_repeated)):
        return
    if not rejected:
        raise RefusalError("It has a header but no data rows. It is read again when it changes.")
    rule = Counter(row.rules for row in reading.rejected).most_common(1)[0][0]
    first = next(row for row in reading.rejected if row.rules == rule)
    raise RefusalError(
        f"{rejected} of its {rejected + reading.rows} rows break a rule, mostly {rule}, as line {first.line} does: "
        f"{first.raw_text[:120]!r}. Correct the file, or map its columns with the setting `ingest.columns`."
    )


def _outside(rule: Rule, values: Array) -> Array | None:
    """True for the values that break the rule, which NaN does not. None if all are numbers that keep it."""
    low = -np.inf if rule.low is None else rule.low
    high = np.inf if rule.high is None else rule.high
    fractions = np.floor(values) < values if rule.column in WHOLE_NUMBERS else np.False_
    if low <= values.min(initial=np.inf) and values.max(initial=-np.inf) <= high and not fractions.any():
        return None
    return np.asarray((values < low) | (values > high) | fractions)


def _apply(rules: Sequence[Rule], reading: Reading) -> dict[str, Array]:
    """Empties the values that break an optional rule, and returns by name the rows that break a required one."""
    broken: dict[str, Array] = {}
    for rule in (rule for rule in rules if rule.column in reading.columns):
        values = reading.columns[rule.column]
        if (wrong := _outside(rule, values)) is None:
            continue
        if rule.required:
            broken |= {f"{rule.column}_unreadable": np.isnan(values), f"{rule.column}_out_of_range": wrong}
        elif count := int(wrong.sum()):
            reading.columns[rule.column] = np.where(wrong, np.nan, values)
            header = reading.headers.get(rule.column, rule.column)
            detail = f"`{header}` holds impossible values such as {values[wrong][0]:g}; they are left empty."
            reading.note("values_dropped", detail, rows=count)
    return broken


def _unnamed(reading: Reading) -> dict[str, Array]:
    """The rows that name no cell, or a total, in a table that names several cells."""
    names = reading.labels.get("cell_id", [])
    if len(names) < 2:
        return {}
    codes = reading.columns["cell_id"]
    not_cells = [code for code, name in enumerate(names) if NOT_CELLS.fullmatch(name)]
    return {"cell_id_missing": codes < 0, "not_a_cell": np.isin(codes, not_cells)}


def _voltage_spikes(voltage: Array) -> Array:
    if voltage.min(initial=np.inf) > 0 and voltage.max(initial=0) <= HIGHEST_CELL_V:
        return np.zeros(len(voltage), bool)
    sample = np.abs(voltage[:: 1 + len(voltage) // 1000])
    sample = np.sort(sample[np.isfinite(sample)])
    typical = sample[len(sample) // 2] if len(sample) else 0.0
    spikes = np.abs(voltage) > max(HIGHEST_CELL_V, SPIKE_OVER_USUAL * typical)
    # A sense lead that drops out reads zero between two ordinary samples.
    zeros = np.flatnonzero(voltage[1:-1] <= 0) + 1
    spikes[zeros[(voltage[zeros - 1] > 1) & (voltage[zeros + 1] > 1)]] = True
    return np.asarray(spikes)


def _sentinels(values: Array) -> Array:
    """True for rare values that are spelled like "no reading" and dwarf all others."""
    size = np.abs(values)
    found = np.zeros(len(values), bool)
    peak = np.fmax.reduce(size, initial=0.0)
    for _ in SENTINEL_DIGITS:
        if f"{peak:.10e}".partition("e")[0].replace(".", "").rstrip("0") not in SENTINEL_DIGITS:
            break
        found |= size == peak
        peak = np.fmax.reduce(size, where=~found, initial=0.0)
    if not found.any() or found.mean() > MOST_SENTINELS:
        return np.zeros(len(values), bool)
    return np.asarray(found & (size > SENTINEL_OVER_REST * peak) & (size > LEAST_SENTINEL))
