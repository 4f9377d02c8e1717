"""Gives each of a cell's cycles every age that its logs and declarations give: days, equivalent cycles, Ah and kWh."""

import numpy as np

from fadecast.jobs.ingest.cycles.counting import (
    ah_per_cycle,
    days_on_test,
    mean_voltages,
    reported_throughput_ah,
)
from fadecast.jobs.ingest.cycles.routine import rolling_median
from fadecast.jobs.ingest.declaration import DeclaredValues
from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.frames import length
from fadecast.jobs.ingest.quantities import (
    AGE_DAYS,
    CAPACITY,
    DAYS,
    EQUIVALENT_CYCLES,
    THROUGHPUT_AH,
    THROUGHPUT_KEY,
    THROUGHPUT_KWH,
)
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.units import WH_PER_KWH

# A table with rows for this share of its cycles holds ordinary cycles, so the missing ones are like their neighbours.
MOSTLY_LOGGED = 0.8


def with_ages(cycles: Frame, declared: DeclaredValues, nominal_ah: float | None) -> tuple[Frame, list[Finding]]:
    """Return the cycles with columns for their age in days and in throughput, where those can be computed.

    An age column that the cycles already have is kept. The findings say if the declared depth of discharge was used,
    and warn if a stored cell has no age in days.
    """
    if not cycles:
        return cycles, []
    ages: Frame = {}
    if (days := days_on_test(cycles)) is not None:
        ages[AGE_DAYS] = days
    findings = []
    if nominal_ah:
        depth = declared.get("depth_of_discharge")
        throughput_ah = reported_throughput_ah(cycles, nominal_ah)
        has_cycle_numbers = DAYS not in cycles and THROUGHPUT_KEY not in cycles
        if throughput_ah is None and has_cycle_numbers:
            throughput_ah = _summed_throughput_ah(cycles, depth, nominal_ah)
            uses_depth = not _is_mostly_logged(cycles["cycle"])
        else:
            uses_depth = THROUGHPUT_KEY in cycles and throughput_ah is not None
        if throughput_ah is not None:
            ages |= _throughputs(cycles, throughput_ah, nominal_ah)
        if depth and uses_depth:
            detail = f"Its declared depth of discharge, {depth:.0%}, converts between its cycles and its throughput."
            findings.append(Finding.info("cell_ages_from_depth", detail))
    if declared.get("declared_test_kind") == "stored" and DAYS not in cycles:
        detail = "It is declared to be stored, but not every reading has a date or an age in days."
        findings.append(Finding.warning("cell_stored_without_days", detail, "Add a column `elapsed_days`."))
    return ages | cycles, findings


def _is_mostly_logged(cycle: Array) -> bool:
    """Return whether at least the share `MOSTLY_LOGGED` of the cycles from the first row to the last have a row.

    A single row counts as mostly logged only if it is cycle 0 or 1.
    """
    if len(cycle) == 1:
        return bool(cycle[0] <= 1)
    return bool(len(cycle) >= MOSTLY_LOGGED * (cycle[-1] - cycle[0] + 1))


def _summed_throughput_ah(cycles: Frame, depth: float | None, nominal_ah: float) -> Array | None:
    """Return the cumulative Ah discharged up to each row, with an estimate for the cycles that have no row.

    Return None if the rows are only occasional check-ups and no `depth` of discharge is declared.
    """
    capacity_ah = np.fmax(cycles[CAPACITY], 0)
    cycles_since_last = np.diff(cycles["cycle"], prepend=0)
    if not _is_mostly_logged(cycles["cycle"]):
        return np.cumsum(cycles_since_last * ah_per_cycle(cycles, depth, nominal_ah)) if depth else None
    if cycles["cycle"][-1] <= length(cycles):
        return np.cumsum(capacity_ah)
    missing_ah = ah_per_cycle(cycles, depth, nominal_ah) if depth else rolling_median(capacity_ah)
    return np.cumsum(capacity_ah + np.maximum(cycles_since_last - 1, 0) * missing_ah)


def _throughputs(cycles: Frame, throughput_ah: Array, nominal_ah: float) -> Frame:
    """Return the columns of cumulative throughput: in Ah, in equivalent full cycles, and in kWh if energy is known."""
    ages = {THROUGHPUT_AH: throughput_ah, EQUIVALENT_CYCLES: throughput_ah / nominal_ah}
    if (volts := mean_voltages(cycles)) is not None:
        ages[THROUGHPUT_KWH] = np.cumsum(np.diff(throughput_ah, prepend=0) * volts) / WH_PER_KWH
    return ages
