"""Chooses which cycles a cell's state of health rests on, and the capacity that it is a share of."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fadecast.jobs.ingest.mending.sampling import median
from fadecast.jobs.ingest.stitching.merge import ages_of
from fadecast.schemas.frames import Frame, length, take
from fadecast.schemas.settings.life import LifeSettings

# The early capacity is the median of the readings within this many cycles of the first, or days for a cell in storage.
EARLY_CYCLES = 5
# Check-ups that give this much more than the routine show that the routine is not full-depth.
FULLER_CHECK_UP = 1.12
# Check-ups come back, and last no more cycles than this. Others are formation, a rate ladder or a spell.
LONGEST_CHECK_UP = 10
# A routine is shallow if its voltage range is this much narrower or, with no voltages, it gives under this share.
NARROWER_V, SHALLOW_ROUTINE = 0.1, 0.6
# Under this temperature a sound cell gives clearly less than its nominal capacity.
COLD_C = 15
# A fixed throughput: over this many cycles at each end of life, the same capacity and a cut-off that has sunk.
END_CYCLES, SAME_CAPACITY, SUNK_V = 10, 0.001, 0.005
# A capacity outside these multiples of the nominal one has a wrong unit.
CREDIBLE_SHARES = (0.02, 3)


def health_basis(cycles: Frame, declared: Mapping[str, Any], life: LifeSettings) -> dict[str, Any]:
    """The columns of `cells` that say how to compute SOH."""
    nominal_ah = declared.get("nominal_capacity_ah")
    why: str | None
    row = {"nominal_capacity_ah": nominal_ah, "nominal_basis": "declared" if nominal_ah else None}
    if not cycles or (cycles["kind"] == "partial").all():
        why = "None of its discharges is a full one yet." if cycles else "No discharge of it has been logged."
        return row | {"soh_basis": "none", "soh_basis_reason": why}
    basis, why = _better_kind(cycles, declared.get("depth_of_discharge"))
    columns = {name: cycles[name] for name in cycles if name in ("discharge_capacity_ah", "cutoff_v", "temperature_c")}
    used = take(columns, is_basis := cycles["kind"] == basis)
    ages = ages_of(cycles)[is_basis]
    early_ah = median(used["discharge_capacity_ah"][ages < ages[0] + EARLY_CYCLES])
    row |= {"soh_basis": basis, "soh_basis_reason": why}
    if _is_fixed_throughput(used):
        why = "Every discharge takes out the same charge, which hides fade. Add full-depth check-ups."
        return row | {"soh_basis": "none", "soh_basis_reason": why}
    if not nominal_ah:
        return row | {"nominal_capacity_ah": early_ah, "nominal_basis": "early_capacity"}
    return row | _against_nominal(used, early_ah / nominal_ah, declared, life)


def _better_kind(cycles: Frame, declared_depth: float | None) -> tuple[str, str | None]:
    """The kind of cycle that shows the whole capacity, and why if that is not the regular one."""
    regular, reference = (np.flatnonzero(cycles["kind"] == kind) for kind in ("regular", "reference"))
    if not len(regular):
        return "reference", "Only its check-ups are logged."
    if not len(reference):
        return "regular", None
    capacity = cycles["discharge_capacity_ah"]
    nearest = regular[np.minimum(np.searchsorted(regular, reference), len(regular) - 1)]
    fuller = capacity[reference] / capacity[nearest]
    depth = 1 / median(fuller[:EARLY_CYCLES])
    visits = 1 + np.count_nonzero(np.diff(reference) > 1)
    are_check_ups = visits > 1 and len(reference) <= LONGEST_CHECK_UP * visits
    if depth > 1 / FULLER_CHECK_UP or not (are_check_ups or _is_shallow(cycles, depth, declared_depth)):
        return "regular", None
    return "reference", f"Its regular cycles give only {depth:.0%} of what its check-ups do."


def _is_shallow(cycles: Frame, depth: float, declared_depth: float | None) -> bool:
    """Whether the routine uses only a part of the cell. If not, it gives less for being faster or colder."""
    if declared_depth:
        return declared_depth < 1 / FULLER_CHECK_UP
    spans = cycles.get("top_v", 0) - cycles.get("cutoff_v", np.zeros(length(cycles)))
    regular, reference = (spans[(cycles["kind"] == kind) & ~np.isnan(spans)] for kind in ("regular", "reference"))
    if "cutoff_v" in cycles and len(regular) and len(reference):
        return median(reference) - median(regular) > NARROWER_V
    return depth < SHALLOW_ROUTINE


def _is_fixed_throughput(cycles: Frame) -> bool:
    """Whether the capacity stands still while the voltage at which it is reached sinks."""
    capacity, cutoff = cycles["discharge_capacity_ah"], cycles.get("cutoff_v")
    if cutoff is None or len(capacity) < 2 * END_CYCLES:
        return False
    first, last = slice(END_CYCLES), slice(-END_CYCLES, None)
    still = abs(median(capacity[last]) / median(capacity[first]) - 1) < SAME_CAPACITY
    return bool(still and median(cutoff[first]) - median(cutoff[last]) > SUNK_V)


def _against_nominal(used: Frame, share: float, declared: Mapping[str, Any], life: LifeSettings) -> dict[str, Any]:
    """The changes to a cell's row if it starts at so low a `share` of its nominal capacity that it would seem dead."""
    starts = f"It starts at {share:.0%} of its nominal capacity"
    if not CREDIBLE_SHARES[0] < share < CREDIBLE_SHARES[1]:
        why = f"Its capacity is {share:.3g} times its nominal capacity. Check the units of both."
        return {"soh_basis": "none", "soh_basis_reason": why}
    if (declared.get("eol_reference") or life.eol_reference) == "initial":
        return {}
    threshold = declared.get("eol_threshold") or life.eol_threshold
    temperature = declared.get("temperature_c")
    if temperature is None:
        temperature = np.fmin.reduce(used.get("temperature_c", np.array([np.nan]))[:EARLY_CYCLES])
    is_asked_for = declared.get("eol_reference") or declared.get("eol_threshold") or life.eol_reference
    is_asked_for = is_asked_for or life.eol_threshold != LifeSettings.model_fields["eol_threshold"].default
    if temperature < COLD_C and share < (1 + threshold) / 2 and not is_asked_for:
        why = f"{starts} at {temperature:.0f} °C, so its end of life is set against its initial capacity."
        return {"eol_reference": "initial", "soh_basis_reason": why}
    if share > threshold:
        return {}
    why = (
        f"{starts}, under the end-of-life threshold, and has no fuller check-ups. If its cycles are full-depth, set "
        "its `eol_reference` to `initial` in cells.csv; else add check-ups."
    )
    return {"soh_basis": "none", "soh_basis_reason": why}
