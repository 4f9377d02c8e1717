"""Checks a cell's cycles as a whole for changes of unit and physically implausible values."""

import numpy as np

from fadecast.jobs.ingest.cycles.routine import ROUTINE_CYCLES
from fadecast.jobs.ingest.cycles.soh_basis import HealthBasis, SohBasis
from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.frames import run_starts
from fadecast.jobs.ingest.quantities import CAPACITY, CHARGE_CAPACITY, CycleKind
from fadecast.jobs.ingest.repair.sampling import fill_forward, median
from fadecast.jobs.ingest.repair.scales import MAX_CELL_AH, NOMINAL_RANGE
from fadecast.schemas.arrays import Array, Frame

SCALED_WITH_CAPACITY = (CAPACITY, CHARGE_CAPACITY, "discharge_energy_wh", "charge_energy_wh", "discharge_current_a")
# A jump is a change of unit if it is a power of ten to within this many decades.
NEAR_DECADE = 0.07
AH_TO_MAH_DECADES = 3
# Capacities that span less than this ratio cannot hold a tenfold jump, and are not searched for one.
MIN_UNIT_CHANGE_RATIO = 5
# Two discharges end at the same cut-off if they end within this of each other.
SAME_CUTOFF_V = 0.1
# Over a few cycles, a cell gives back between these shares of the charge that it took.
BALANCED = (0.7, 1.03)
CYCLES_TO_BALANCE = 5


def undo_unit_changes(cycles: Frame, nominal_ah: float | None) -> tuple[Frame, list[Finding]]:
    """Rescale the cycles to one unit where the capacity jumps by a power of ten, as from Ah to mAh.

    The stretch that starts nearest to the nominal capacity is taken to be right. With no nominal capacity, it is the
    first that starts at no more than `MAX_CELL_AH`. Return the cycles, and a warning if any were rescaled.
    """
    capacity = cycles[CAPACITY]
    if capacity.max() < MIN_UNIT_CHANGE_RATIO * capacity.min():
        return cycles, []
    is_unit_change = _is_unit_change(cycles)
    if not is_unit_change.any():
        return cycles, []
    decades = np.cumsum(_decade_jumps(capacity) * is_unit_change)
    starts = run_starts(decades)
    # With no nominal capacity the first part is believed, unless no cell is so large.
    misfit = np.abs(np.log(capacity[starts] / nominal_ah)) if nominal_ah else capacity[starts] > MAX_CELL_AH
    trusted_row = starts[np.argmin(np.nan_to_num(misfit, nan=np.inf))]
    corrected = {}
    for name in (name for name in SCALED_WITH_CAPACITY if name in cycles):
        jumps = _decade_jumps(cycles[name])
        column_decades = np.cumsum(jumps * (is_unit_change | (np.abs(jumps) == AH_TO_MAH_DECADES)))
        corrected[name] = cycles[name] / 10.0 ** (column_decades - column_decades[trusted_row])
    factor = 10 ** abs(decades[starts[1]])
    detail = (
        f"Its capacity changes by a factor of {factor:,.0f} at cycle {cycles['cycle'][starts[1]]:.0f}, as between two "
        f"units such as Ah and mAh. All cycles are put in the unit of cycle {cycles['cycle'][trusted_row]:.0f}."
    )
    wrong_count = int(np.sum(decades != decades[trusted_row]))
    return cycles | corrected, [
        Finding.warning("cell_unit_changes", detail, "Correct the unit in the file.", wrong_count)
    ]


def plausibility_findings(cycles: Frame, health: HealthBasis) -> list[Finding]:
    """Return warnings about a cell that has regular cycles, if its data look wrong.

    They cover an implausible coulombic efficiency, a capacity far above the nominal one, and a long run of cycles that
    give no SOH because they count as check-ups.
    """
    if not cycles or not (is_regular := cycles["kind"] == CycleKind.REGULAR).any():
        return []
    findings = []
    if "coulombic_efficiency" in cycles:
        efficiency = cycles["coulombic_efficiency"][is_regular]
        efficiency = efficiency[~np.isnan(efficiency)]
        if len(efficiency) >= CYCLES_TO_BALANCE and not BALANCED[0] < median(efficiency) < BALANCED[1]:
            detail = f"Its discharge capacity is typically {median(efficiency):.3g} times its charge capacity."
            action = "Check which column is which, their units, and the sign of the current."
            findings.append(Finding.warning("cell_charge_unbalanced", detail, action))
    if health.soh_basis != SohBasis.REGULAR:
        return findings
    share = median(cycles[CAPACITY][is_regular][:CYCLES_TO_BALANCE]) / (health.nominal_ah or np.nan)
    if share > NOMINAL_RANGE[1]:
        detail = f"It starts at {share:.0%} of its nominal capacity, so its end of life will come far too late."
        findings.append(Finding.warning("cell_above_nominal", detail, "Check its `nominal_capacity_ah`."))
    stretch = np.zeros(0, int) if is_regular.all() else _longest_run(cycles["kind"] == CycleKind.REFERENCE)
    if len(stretch) >= ROUTINE_CYCLES:
        first, last = cycles["cycle"][stretch[[0, -1]]]
        detail = f"Cycles {first:.0f} to {last:.0f} ran at another rate or temperature than most, and give no SOH."
        action = "If they are the test's routine, say so in a `kind` column, or give them a cell id of their own."
        findings.append(Finding.warning("cell_other_conditions", detail, action, len(stretch)))
    return findings


def _is_unit_change(cycles: Frame) -> Array:
    """Return a mask of the cycles at which the capacity changes its unit.

    A thousandfold jump always is one. Another power of ten is one if the current jumps alike, so that the discharge
    lasts as long as before, and it still ends at the same voltage: a smaller current would have taken longer.
    """
    jumps = _decade_jumps(cycles[CAPACITY])
    is_change = np.abs(jumps) == AH_TO_MAH_DECADES
    if "discharge_current_a" in cycles and "cutoff_v" in cycles:
        same_cutoff = np.abs(np.diff(cycles["cutoff_v"], prepend=np.nan)) < SAME_CUTOFF_V
        is_change |= (jumps != 0) & (jumps == _decade_jumps(cycles["discharge_current_a"])) & same_cutoff
    return np.asarray(is_change)


def _decade_jumps(values: Array) -> Array:
    """Return the exponent of each jump by a power of ten from the previous value, such as 3 for 1000, or else 0."""
    logarithms = np.log10(fill_forward(np.where(values > 0, values, np.nan)))
    jumps = np.diff(logarithms, prepend=logarithms[:1])
    return np.where(np.abs(jumps - np.round(jumps)) < NEAR_DECADE, np.round(jumps), 0)


def _longest_run(mask: Array) -> Array:
    """Return the indices of the longest unbroken run of true values."""
    indices = np.flatnonzero(mask)
    return max(np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1), key=len)
