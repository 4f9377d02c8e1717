"""What a cell's state of health can rest on, and whether its logs are those of one cell at all."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jobs.ingest.cycling.sampling import median, quantile
from schemas.frames import Array, Frame, take
from schemas.logs import Source
from schemas.settings.life import LifeSettings

EARLY_CYCLES = 5
FULLER_CHECK_UP = 1.12
COLD_C = 15
LASTING_CYCLES = 10
LEAST_PAUSE_S = 3600
REUSE_FIX = "If so, map the channel and dates to each cell in cells.csv, or give each cell its own folder."


def health_basis(cycles: Frame, declared: Mapping[str, Any], life: LifeSettings) -> dict[str, Any]:
    """The columns of `cells` that say how to compute SOH."""
    nominal_ah = declared.get("nominal_capacity_ah")
    why: str | None
    row = {"nominal_capacity_ah": nominal_ah, "nominal_basis": "declared" if nominal_ah else None}
    if not cycles or (cycles["kind"] == "partial").all():
        why = "None of its discharges is a full one yet." if cycles else "No discharge of it has been logged."
        return row | {"soh_basis": "none", "soh_basis_reason": why}
    basis, why = _better_kind(cycles)
    columns = {name: cycles[name] for name in cycles if name in ("discharge_capacity_ah", "cutoff_v", "temperature_c")}
    used = take(columns, cycles["kind"] == basis)
    ages = cycles.get("elapsed_days", cycles["cycle"])[cycles["kind"] == basis]
    early_ah = median(used["discharge_capacity_ah"][ages < ages[0] + EARLY_CYCLES])
    row |= {"soh_basis": basis, "soh_basis_reason": why}
    if _is_fixed_throughput(used):
        why = "Every discharge takes out the same charge, which hides fade. Add full-depth check-ups."
        return row | {"soh_basis": "none", "soh_basis_reason": why}
    if not nominal_ah:
        return row | {"nominal_capacity_ah": early_ah, "nominal_basis": "early_capacity"}
    return row | _against_nominal(used, early_ah / nominal_ah, declared, life)


def reuse_reason(cycles: Frame, sources: Sequence[Source]) -> str | None:
    barcodes = sorted({code for source in sources if source.rows_kept for code in (source.barcodes or "").splitlines()})
    if len(barcodes) > 1:
        return f"Its logs carry the barcodes {barcodes[0]} and {barcodes[1]}: the channel seems reused. {REUSE_FIX}"
    if not cycles:
        return None
    regular = cycles["kind"] == "regular"
    pauses = np.cumsum(_follows_pause(cycles))[regular]
    capacity, numbers = cycles["discharge_capacity_ah"][regular], cycles["cycle"][regular]
    risen = (np.diff(pauses) > 0) & (np.diff(capacity) > 0.05 * capacity[:-1])
    for place in np.flatnonzero(risen) + 1:
        before, after = slice(max(0, place - EARLY_CYCLES), place), slice(place, place + LASTING_CYCLES)
        was, now = median(capacity[before][-3:]), quantile(capacity[after], 0.3)
        like_new = now > 1.1 * was and now > 0.93 * median(capacity[:EARLY_CYCLES])
        if (
            place >= 2
            and len(capacity[after]) >= 3
            and like_new
            and _same_conditions(take(cycles, regular), before, after)
        ):
            return (
                f"After a pause, its capacity jumps for good from {was:.4g} to {capacity[place]:.4g} Ah at cycle "
                f"{numbers[place]:.0f}: the channel seems reused. {REUSE_FIX}"
            )
    return None


def _better_kind(cycles: Frame) -> tuple[str, str | None]:
    regular, reference = (np.flatnonzero(cycles["kind"] == kind) for kind in ("regular", "reference"))
    if not len(regular):
        return "reference", "Only its check-ups are logged."
    if not len(reference):
        return "regular", None
    capacity = cycles["discharge_capacity_ah"]
    nearest = regular[np.minimum(np.searchsorted(regular, reference), len(regular) - 1)]
    fuller = capacity[reference] / capacity[nearest]
    depth = 1 / median(fuller[:EARLY_CYCLES])
    # One odd cycle late in life is no series of check-ups.
    if depth > 1 / FULLER_CHECK_UP or (len(reference) == 1 and depth > 0.75 and len(regular) > 200):
        return "regular", None
    return "reference", f"Its regular cycles give only {depth:.0%} of what its check-ups do."


def _is_fixed_throughput(cycles: Frame) -> bool:
    """The capacity stands still while the voltage at which it is reached sinks."""
    capacity, cutoff = cycles["discharge_capacity_ah"], cycles.get("cutoff_v")
    if cutoff is None or len(capacity) < 2 * LASTING_CYCLES:
        return False
    first, last = slice(LASTING_CYCLES), slice(-LASTING_CYCLES, None)
    still = abs(median(capacity[last]) / median(capacity[first]) - 1) < 0.001
    return bool(still and median(cutoff[first]) - median(cutoff[last]) > 0.005)


def _against_nominal(used: Frame, share: float, declared: Mapping[str, Any], life: LifeSettings) -> dict[str, Any]:
    """A cell that starts under its threshold has not died."""
    starts = f"It starts at {share:.0%} of its nominal capacity" if 0.02 < share < 3 else None
    if starts is None:
        why = f"Its capacity is {share:.3g} times its nominal capacity. Check the units of both."
        return {"soh_basis": "none", "soh_basis_reason": why}
    if (declared.get("eol_reference") or life.eol_reference) == "initial":
        return {}
    threshold = declared.get("eol_threshold") or life.eol_threshold
    temperature = declared.get("temperature_c")
    if temperature is None:
        temperature = np.fmin.reduce(used.get("temperature_c", np.array([np.nan]))[:EARLY_CYCLES])
    if temperature < COLD_C and share < (1 + threshold) / 2 and not declared.get("eol_reference"):
        why = f"{starts} at {temperature:.0f} °C, so its end of life is set against its initial capacity."
        return {"eol_reference": "initial", "soh_basis_reason": why}
    if share > threshold:
        return {}
    why = (
        f"{starts}, under the end-of-life threshold, and has no fuller check-ups. If its cycles are full-depth, set "
        "its `eol_reference` to `initial` in cells.csv; else add check-ups."
    )
    return {"soh_basis": "none", "soh_basis_reason": why}


def _follows_pause(cycles: Frame) -> Array:
    paused = np.diff(cycles["source"], prepend=cycles["source"][0]) != 0
    if "cycler_cycle" in cycles:
        paused[1:] |= np.diff(cycles["cycler_cycle"]) < 0
    if (times := cycles.get("end_time", cycles.get("start_time"))) is not None and len(times) > 2:
        durations = np.diff(times) / np.diff(cycles["cycle"])
        paused[1:] |= durations > 1.5 * quantile(durations[~np.isnan(durations)], 0.5) + LEAST_PAUSE_S
    return np.asarray(paused)


def _same_conditions(cycles: Frame, before: slice, after: slice) -> bool:
    """A slower, warmer or deeper discharge gives more from the same cell."""

    def change(name: str) -> float:
        return median(cycles[name][after]) - median(cycles[name][before]) if name in cycles else 0.0

    slower = (
        "discharge_current_a" in cycles
        and change("discharge_current_a") < -0.3 * cycles["discharge_current_a"][before][-1]
    )
    return not (slower or change("temperature_c") > 8 or change("cutoff_v") < -0.15 or change("top_v") > 0.05)
