"""Holds a cell's cycles, as a whole, to what is physically possible."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fadecast.jobs.ingest.cutting.routine import ROUTINE_CYCLES
from fadecast.jobs.ingest.mending.sampling import filled_forward, median
from fadecast.jobs.ingest.mending.scales import LARGEST_CELL_AH, NOMINAL_RANGE
from fadecast.jobs.ingest.stitching.merge import CAPACITY
from fadecast.schemas.frames import Array, Frame, run_starts
from fadecast.schemas.logs import Finding

SCALED = (CAPACITY, "charge_capacity_ah", "discharge_energy_wh", "charge_energy_wh", "discharge_current_a")
# A jump is a change of unit if it is a thousandfold within this many decades.
NEAR_THOUSAND = 0.07
# Over a few cycles, a cell gives back between these shares of the charge that it took.
BALANCED, CYCLES_TO_BALANCE = (0.7, 1.03), 5


def in_one_unit(cycles: Frame, nominal_ah: float | None) -> tuple[Frame, list[Finding]]:
    """The cycles with a change between Ah and mAh undone. The nominal capacity says which part is right."""
    capacity = cycles[CAPACITY]
    if capacity.max() < 100 * capacity.min() or not (powers := _thousands(capacity)).any():
        return cycles, []
    starts = run_starts(powers)
    # With no nominal capacity the first part is believed, unless no cell is so large.
    doubt = np.abs(np.log(capacity[starts] / nominal_ah)) if nominal_ah else capacity[starts] > LARGEST_CELL_AH
    right = starts[np.argmin(np.nan_to_num(doubt, nan=np.inf))]
    own = {name: _thousands(cycles[name]) for name in SCALED if name in cycles}
    mended = {name: cycles[name] / 1000.0 ** (power - power[right]) for name, power in own.items()}
    detail = (
        f"Its capacity changes a thousandfold at cycle {cycles['cycle'][starts[1]]:.0f}, as between Ah and mAh. "
        f"All cycles are put in the unit of cycle {cycles['cycle'][right]:.0f}."
    )
    wrong = int(np.sum(powers != powers[right]))
    return cycles | mended, [Finding("cell_unit_changes", "warning", detail, "Correct the unit in the file.", wrong)]


def _thousands(values: Array) -> Array:
    """How many thousandfold jumps up, less those down, lie before each value."""
    decades = np.log10(filled_forward(np.where(values > 0, values, np.nan)))
    jumps = np.diff(decades, prepend=decades[:1])
    return np.cumsum(np.where(np.abs(np.abs(jumps) - 3) < NEAR_THOUSAND, np.sign(jumps), 0))


def doubts(row: Mapping[str, Any], cycles: Frame) -> list[Finding]:
    """Says where a cell's regular cycles contradict themselves or its row of `cells`."""
    if not cycles or not (regular := cycles["kind"] == "regular").any():
        return []
    findings = []
    efficiency = cycles["coulombic_efficiency"][regular]
    efficiency = efficiency[~np.isnan(efficiency)]
    if len(efficiency) >= CYCLES_TO_BALANCE and not BALANCED[0] < (share := median(efficiency)) < BALANCED[1]:
        detail = f"Its discharge capacity is typically {share:.3g} times its charge capacity."
        action = "Check which column is which, their units, and the sign of the current."
        findings.append(Finding("cell_charge_unbalanced", "warning", detail, action))
    share = median(cycles[CAPACITY][regular][:CYCLES_TO_BALANCE]) / (row["nominal_capacity_ah"] or np.nan)
    if row["soh_basis"] == "regular" and share > NOMINAL_RANGE[1]:
        detail = f"It starts at {share:.0%} of its nominal capacity, so its end of life will come far too late."
        findings.append(Finding("cell_above_nominal", "warning", detail, "Check its `nominal_capacity_ah`."))
    spell = np.zeros(0, int) if regular.all() else _longest_run(cycles["kind"] == "reference")
    if row["soh_basis"] == "regular" and len(spell) >= ROUTINE_CYCLES:
        first, last = cycles["cycle"][spell[[0, -1]]]
        detail = f"Cycles {first:.0f} to {last:.0f} ran at another rate or temperature than most, and give no SOH."
        action = "If they are the test's routine, say so in a `kind` column, or give them a cell id of their own."
        findings.append(Finding("cell_other_conditions", "warning", detail, action, len(spell)))
    return findings


def _longest_run(marks: Array) -> Array:
    places = np.flatnonzero(marks)
    return max(np.split(places, np.flatnonzero(np.diff(places) > 1) + 1), key=len)
