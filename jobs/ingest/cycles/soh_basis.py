"""Chooses which cycles a cell's state of health rests on, and the capacity that it is a share of."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from fadecast.jobs.ingest.declaration import DeclaredValues
from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.frames import length
from fadecast.jobs.ingest.quantities import CAPACITY, DAYS, CycleKind
from fadecast.jobs.ingest.repair.sampling import median
from fadecast.jobs.ingest.repair.scales import NOMINAL_RANGE
from fadecast.schemas.ages import EARLY_CYCLES, EARLY_READINGS
from fadecast.schemas.arrays import Array, Frame, take
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.ingest import HAS_SHALLOW_ROUTINE, STARTS_UNDER_THRESHOLD

# Check-ups that give this much more than the routine show that the routine is not full-depth.
FULLER_CHECK_UP = 1.12
# Check-ups recur, and last no more cycles than this, unlike formation, a rate test or a stretch at other conditions.
MAX_CHECK_UP_CYCLES = 10
# A routine is shallow if its voltage range is this much narrower or, with no voltages, it gives under this share.
NARROWER_V = 0.1
SHALLOW_ROUTINE = 0.6
# Under this temperature a sound cell gives clearly less than its nominal capacity.
COLD_C = 15
# A fixed throughput: over this many cycles at each end of life, the same capacity and a cut-off that has sunk.
END_CYCLES = 10
SAME_CAPACITY = 0.001
SUNK_V = 0.005
# A capacity outside these multiples of the nominal one has a wrong unit.
CREDIBLE_SHARES = (0.02, 3)


class SohBasis(StrEnum):
    """Which cycles give a cell's state of health."""

    REGULAR = "regular"
    REFERENCE = "reference"
    NONE = "none"


class NominalBasis(StrEnum):
    """Where a cell's nominal capacity comes from."""

    DECLARED = "declared"
    EARLY_CAPACITY = "early_capacity"


@dataclass(frozen=True)
class HealthBasis:
    """How to compute a cell's state of health."""

    soh_basis: SohBasis
    reason: str | None
    """Why the basis is not the usual one."""
    nominal_ah: float | None
    nominal_basis: NominalBasis | None
    eol_reference: str | None = None
    """Set only where the cell's capacity calls for another than the declared one."""


def choose_health_basis(cycles: Frame, declared: DeclaredValues, life: LifeSettings) -> HealthBasis:
    """Choose whether regular cycles or check-ups give a cell's SOH, and the capacity that counts as 100 %.

    If neither can give it, the result says why.
    """
    nominal_ah = declared.get("nominal_capacity_ah")
    no_basis = HealthBasis(SohBasis.NONE, None, nominal_ah, NominalBasis.DECLARED if nominal_ah else None)
    if not cycles:
        return replace(no_basis, reason="No discharge of it has been logged.")
    is_regular = cycles["kind"] == CycleKind.REGULAR
    is_reference = ~is_regular if is_regular.all() else cycles["kind"] == CycleKind.REFERENCE
    if not is_regular.any() and not is_reference.any():
        return replace(no_basis, reason="None of its discharges is a full one yet.")

    reason = _reason_to_use_check_ups(cycles, np.flatnonzero(is_regular), np.flatnonzero(is_reference), declared)
    is_used = is_reference if reason else is_regular
    used = take({name: cycles[name] for name in (CAPACITY, "cutoff_v", "temperature_c") if name in cycles}, is_used)
    if _has_fixed_throughput(used):
        reason = "Every discharge takes out the same charge, which hides fade. Add full-depth check-ups."
        return replace(no_basis, reason=reason)
    soh_basis = SohBasis.REFERENCE if reason else SohBasis.REGULAR
    ages = cycles.get(DAYS, cycles["cycle"])[is_used]
    early_ah = median(used[CAPACITY][ages < ages[0] + EARLY_CYCLES])
    if not nominal_ah:
        return HealthBasis(soh_basis, reason, early_ah, NominalBasis.EARLY_CAPACITY)
    basis = HealthBasis(soh_basis, reason, nominal_ah, NominalBasis.DECLARED)
    return _check_against_nominal(basis, early_ah / nominal_ah, used, declared, life)


def health_findings(health: HealthBasis, cycles: Frame) -> list[Finding]:
    """Return findings if SOH is not measured in the usual way, or the cell has no declared nominal capacity."""
    findings = []
    if cycles and health.reason:
        has_only_begun = length(cycles) == 1 and cycles["kind"][0] == CycleKind.PARTIAL
        if health.soh_basis == SohBasis.NONE and not has_only_begun:
            action = "Check its nominal capacity in cells.csv, and that some of its discharges are full-depth."
            findings.append(Finding.warning("cell_soh_basis", health.reason, action))
        else:
            findings.append(Finding.info("cell_soh_basis", health.reason))
    if health.nominal_basis == NominalBasis.EARLY_CAPACITY:
        detail = f"It has no nominal capacity, so SOH is against its early capacity, {health.nominal_ah:.4g} Ah."
        findings.append(Finding.info("cell_no_nominal", detail, "Give its `nominal_capacity_ah` in cells.csv."))
    return findings


def _reason_to_use_check_ups(cycles: Frame, regular: Array, check_ups: Array, declared: DeclaredValues) -> str | None:
    """Return why only the check-ups show the cell's whole capacity, or None if its regular cycles do."""
    if not len(regular):
        return "Only its check-ups are logged."
    if not len(check_ups):
        return None
    capacity = cycles[CAPACITY]
    if median(capacity[check_ups[:EARLY_READINGS]]) > NOMINAL_RANGE[1] * declared.get("nominal_capacity_ah", np.inf):
        return None  # No single discharge gives so much.
    next_regular = regular[np.minimum(np.searchsorted(regular, check_ups), len(regular) - 1)]
    depth = 1 / median((capacity[check_ups] / capacity[next_regular])[:EARLY_READINGS])
    occasions = 1 + np.count_nonzero(np.diff(check_ups) > 1)
    check_ups_recur = occasions > 1 and len(check_ups) <= MAX_CHECK_UP_CYCLES * occasions
    if depth > 1 / FULLER_CHECK_UP:
        return None
    if not check_ups_recur and not _is_shallow(cycles, depth, declared.get("depth_of_discharge")):
        return None
    return f"{HAS_SHALLOW_ROUTINE} {depth:.0%} of what its check-ups do."


def _is_shallow(cycles: Frame, depth: float, declared_depth: float | None) -> bool:
    """Return whether the regular cycles give less than the check-ups because their depth of discharge is lower.

    Otherwise a higher rate or the cold is the cause. `depth` is their capacity over that of the check-ups.
    """
    if declared_depth:
        return declared_depth < 1 / FULLER_CHECK_UP
    if "cutoff_v" in cycles:
        spans_v = cycles.get("top_v", 0) - cycles["cutoff_v"]
        of_regular = spans_v[(cycles["kind"] == CycleKind.REGULAR) & ~np.isnan(spans_v)]
        of_check_ups = spans_v[(cycles["kind"] == CycleKind.REFERENCE) & ~np.isnan(spans_v)]
        if len(of_regular) and len(of_check_ups):
            return median(of_check_ups) - median(of_regular) > NARROWER_V
    return depth < SHALLOW_ROUTINE


def _has_fixed_throughput(cycles: Frame) -> bool:
    """Return whether the schedule takes the same charge out of every cycle, which hides the fade.

    The sign is a capacity that stays constant over life, while the voltage at the end of discharge falls.
    """
    capacity, cutoff_v = cycles[CAPACITY], cycles.get("cutoff_v")
    if cutoff_v is None or len(capacity) < 2 * END_CYCLES:
        return False
    stands_still = abs(median(capacity[-END_CYCLES:]) / median(capacity[:END_CYCLES]) - 1) < SAME_CAPACITY
    return bool(stands_still and median(cutoff_v[:END_CYCLES]) - median(cutoff_v[-END_CYCLES:]) > SUNK_V)


def _check_against_nominal(
    basis: HealthBasis, share: float, used: Frame, declared: DeclaredValues, life: LifeSettings
) -> HealthBasis:
    """Return the basis, corrected for a cell whose early capacity does not fit its nominal one.

    `share` is the early capacity over the nominal, and `used` are the cycles that give SOH. A cell that starts low in
    the cold has its end of life set against its initial capacity, unless the user has chosen a threshold or a
    reference. Any other that starts under its threshold of nominal capacity gets no SOH. Nor does one that starts at a
    share that only a wrong unit explains.
    """
    if not CREDIBLE_SHARES[0] < share < CREDIBLE_SHARES[1]:
        reason = f"Its capacity is {share:.3g} times its nominal capacity. Check the units of both."
        return replace(basis, soh_basis=SohBasis.NONE, reason=reason)
    reference = declared.get("eol_reference") or life.eol_reference
    threshold = declared.get("eol_threshold") or life.eol_threshold
    halfway_to_threshold = (1 + threshold) / 2
    if reference == "initial" or share >= halfway_to_threshold:
        return basis
    starts = f"It starts at {share:.0%} of its nominal capacity"
    temperature_c = declared.get("temperature_c")
    if temperature_c is None:
        temperature_c = np.fmin.reduce(used.get("temperature_c", np.array([np.nan]))[:EARLY_READINGS])
    default_threshold = LifeSettings.model_fields["eol_threshold"].default
    has_chosen_end_of_life = reference or "eol_threshold" in declared or life.eol_threshold != default_threshold
    if temperature_c < COLD_C and not has_chosen_end_of_life:
        reason = f"{starts} at {temperature_c:.0f} °C, so its end of life is set against its initial capacity."
        return replace(basis, eol_reference="initial", reason=reason)
    if share > threshold:
        return basis
    reason = (
        f"{starts}, {STARTS_UNDER_THRESHOLD}, and has no fuller check-ups. If its cycles are full-depth, set "
        "its `eol_reference` to `initial` in cells.csv; else add check-ups."
    )
    return replace(basis, soh_basis=SohBasis.NONE, reason=reason)
