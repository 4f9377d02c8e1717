"""Counts a log's net charge, weighing its counters against its current step by step.

The cycler counts far more often than it logs, so its counter is believed unless the rows refute it. They can do so
only between a step's first row and its last, and only as far as the current is known between them.
"""

import numpy as np

from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.repair.counters import MINOR_STEP_SHARE, CapacityCounter, CountedCharge, count_charge
from fadecast.jobs.ingest.repair.flow import Flow
from fadecast.jobs.ingest.repair.sampling import changes, mask_of, median, resolution
from fadecast.schemas.arrays import Array
from fadecast.schemas.measurement_columns import VOLTAGE
from fadecast.schemas.units import HOUR_S

# Counter and current agree if they differ by no more than this share of a step's charge.
AGREEMENT_SHARE = 0.002
# They disagree if they differ by more than this share, beyond what the sampling explains.
DISAGREEMENT_SHARE = 0.005
# Fewer rows than this may have missed pulses or rests, and so cannot refute a counter that moves.
ROWS_TO_REFUTE = 6
# A discharge is reported as uncertain if this share of it, and this much time, may lie after its last row.
UNCERTAIN_SHARE = 0.01
UNCERTAIN_S = 10
# A log whose voltage moves less than this holds no discharge, only noise or an impedance sweep.
IDLE_V = 0.1
# An interval's error is about a third of its change of current times its length.
RAMP_ERROR_DIVISOR = 3


def net_capacity(flow: Flow, counter: CapacityCounter | None) -> tuple[Array, list[Finding]]:
    """Return the charge put in less the charge taken out, up to each row, and findings about what is uncertain."""
    if not len(flow.starts):
        return np.zeros(len(flow.amps)), []
    ends = flow.ends
    if counter is None:
        charge = flow.integrated.copy()
        is_end_open = np.ones(len(ends.rows), bool)
        findings: list[Finding] = []
    else:
        counted = count_charge(flow, counter)
        is_refuted, findings = _refuted_steps(flow, counter, counted)
        findings += _unlogged_charge_findings(flow, counted)
        uses_current = flow.spread_to_rows(is_refuted)
        uses_current[flow.gaps] = False
        charge = np.where(uses_current, flow.integrated, counted.charge)
        is_end_open = ~counted.covers_end | uses_current[ends.rows - 1]
    charge[ends.rows - 1] += ends.tail_ah * is_end_open
    findings += _gap_findings(flow, charge)
    findings += _open_end_findings(flow, charge, ends.uncertainty_s * is_end_open)
    charge *= flow.step_direction
    net_ah = np.cumsum(charge, out=charge)
    if counter is None:
        findings += _sparse_load_findings(flow, net_ah)
    return net_ah, findings


def _refuted_steps(flow: Flow, counter: CapacityCounter, counted: CountedCharge) -> tuple[Array, list[Finding]]:
    """Return a mask of the steps in which the counter is wrong, or too coarsely rounded, and any finding."""
    integrated = flow.integrated.copy()
    integrated[flow.gaps] = counted.charge[flow.gaps]
    by_counter = flow.sum_within_steps(counted.charge)
    by_current = flow.sum_within_steps(integrated)
    if np.all(np.abs(by_counter - by_current) <= AGREEMENT_SHARE * by_current):
        return np.zeros(len(by_current), bool), []
    last_digit_ah = resolution(counter.level)
    is_major = by_current >= MINOR_STEP_SHARE * by_current.max()

    # Rounding the current shifts every step alike, by no more than half its last digit. It does not stop a counter.
    current_rounding = resolution(flow.amps) / 2 / np.maximum.reduceat(flow.amps, flow.starts)
    usual_ratio = np.median(by_counter[is_major] / np.maximum(by_current[is_major], 1e-30))
    expected = by_current * np.clip(usual_ratio, 1 - current_rounding, 1 + current_rounding)
    expected = np.where(_counter_saturates(flow, counter, last_digit_ah), by_current, expected)

    # Where the current changes between two rows, nothing says when it did.
    timing_uncertainty_ah = np.abs(changes(flow.amps)) * flow.intervals / HOUR_S
    timing_uncertainty_ah[flow.gaps] = 0
    end_uncertainty_ah = _end_uncertainty_per_step(flow)
    allowed = (
        DISAGREEMENT_SHARE * by_current
        + flow.sum_within_steps(timing_uncertainty_ah)
        + end_uncertainty_ah
        + last_digit_ah
    )

    hides_braking = np.logical_or.reduceat(mask_of(counted.braking, len(flow.amps)), flow.starts)
    is_well_sampled = (flow.stops - flow.starts >= ROWS_TO_REFUTE) & ~hides_braking
    is_wrong = (np.abs(by_counter - expected) > allowed) & (is_well_sampled | (by_counter == 0))
    integration_error_ah = np.maximum(AGREEMENT_SHARE, current_rounding) * flow.sum_per_step(integrated)
    is_coarse = last_digit_ah > integration_error_ah + end_uncertainty_ah
    findings = _disagreement_findings(by_counter, by_current, is_wrong & is_major)
    return is_wrong | (is_coarse & is_well_sampled), findings


def _counter_saturates(flow: Flow, counter: CapacityCounter, last_digit_ah: float) -> Array:
    """Return a mask of the steps at whose end the counter stands at its highest value while current flows on."""
    stands_at_top = (counter.level == np.fmax.reduce(counter.level)) & (counter.rise == 0)
    return np.asarray(flow.sum_within_steps(flow.integrated * stands_at_top) > 2 * last_digit_ah)


def _end_uncertainty_per_step(flow: Flow) -> Array:
    """Return for each step the most charge that may have flowed after its last row."""
    last_rows = flow.ends.rows - 1
    uncertainty_ah = np.zeros(len(flow.amps))
    uncertainty_ah[last_rows] = np.maximum(flow.amps[last_rows] * flow.ends.uncertainty_s / HOUR_S, flow.ends.tail_ah)
    return flow.sum_per_step(uncertainty_ah)


def _disagreement_findings(by_counter: Array, by_current: Array, is_wrong: Array) -> list[Finding]:
    """Warn of the steps in which the counter is overruled, and show the worst."""
    count = int(is_wrong.sum())
    if not count:
        return []
    worst = np.argmax(np.abs(by_counter - by_current) * is_wrong)
    detail = (
        f"In {count} step(s) the capacity counter disagrees with the current, at worst {by_counter[worst]:.5g} Ah "
        f"against {by_current[worst]:.5g} Ah; there the current is integrated."
    )
    return [Finding.warning("counter_disagrees", detail, "Check the channel's calibration and the export.", count)]


def _gap_findings(flow: Flow, charge: Array) -> list[Finding]:
    """Report the gaps within a step: those in which no charge is counted, and those through which it is."""
    findings = []
    inside = flow.gaps[(flow.direction[flow.gaps] != 0) & (flow.direction[flow.gaps - 1] != 0)]
    if count := int(np.sum(charge[inside] == 0)):
        detail = "Rows are missing while current flows; no charge is counted there."
        findings.append(Finding.info("gap", detail, rows=count))
    if count := len(flow.dropouts):
        detail = "Rows are missing, but the current is steady and the voltage runs on; the charge there is counted."
        findings.append(Finding.info("gap_bridged", detail, rows=count))
    return findings


def _unlogged_charge_findings(flow: Flow, counted: CountedCharge) -> list[Finding]:
    """Warn if the counters show charges or discharges that the rows do not."""
    if len(counted.hidden):
        detail = "The counters show charges or discharges that no row does, so cycles may be missing or joined."
        return [Finding.warning("steps_missing", detail, "Export every row.", len(counted.hidden))]
    if not len(counted.braking):
        return []
    uncertainty_ah = median(flow.intervals[counted.braking]) * flow.amps.max() / HOUR_S
    if not uncertainty_ah > UNCERTAIN_SHARE * np.ptp(np.cumsum(counted.charge * flow.step_direction)):
        return []
    detail = f"The load changes direction between rows; capacities may be off by up to {uncertainty_ah:.2g} Ah."
    return [Finding.warning("capacity_uncertain", detail, "Export every row.", len(counted.braking))]


def _sparse_load_findings(flow: Flow, net_ah: Array) -> list[Finding]:
    """Warn if a discharge current changes faster than it is logged, so that its integral is only a rough sample."""
    rows = flow.ramps[flow.direction[flow.ramps] < 0]
    if len(rows) < ROWS_TO_REFUTE:
        return []
    # The intervals' errors are taken to be independent.
    errors_ah = (flow.amps[rows] - flow.amps[rows - 1]) * flow.intervals[rows] / HOUR_S / RAMP_ERROR_DIVISOR
    discharged_ah = np.sum(flow.sum_per_step(flow.integrated), where=flow.direction[flow.starts] < 0)
    error_share = np.sqrt(np.sum(errors_ah**2) / (discharged_ah * np.ptp(net_ah)))
    if not error_share > UNCERTAIN_SHARE or np.ptp(flow.samples[VOLTAGE]) < IDLE_V:
        return []
    detail = "The load changes faster than it is logged, and no counter follows it; capacities are only rough."
    return [Finding.warning("capacity_uncertain", detail, "Export every row, or the capacity counters.", len(rows))]


def _open_end_findings(flow: Flow, charge: Array, uncertainty_s: Array) -> list[Finding]:
    """Warn if discharges may have run on for long after their last rows, so that their capacities are uncertain.

    `uncertainty_s` says, for each of `flow.ends`, for how long current may have flowed that `charge` does not include.
    """
    last_rows = flow.ends.rows - 1
    is_suspect = (uncertainty_s > UNCERTAIN_S) & (flow.direction[last_rows] < 0)
    if not is_suspect.any() or np.ptp(flow.samples[VOLTAGE]) < IDLE_V:
        return []
    steps_ah = flow.sum_per_step(charge)
    suspects_ah = steps_ah[np.searchsorted(flow.starts, last_rows[is_suspect], "right") - 1]
    uncertainty_ah = (flow.amps[last_rows] * uncertainty_s)[is_suspect] / HOUR_S
    is_uncertain = uncertainty_ah > UNCERTAIN_SHARE * np.maximum(suspects_ah, steps_ah.max() / 2)
    count = int(is_uncertain.sum())
    if not count:
        return []
    detail = (
        f"The rows are too far apart to show when {count} discharge(s) ended, and no counter tells; their "
        f"capacities may be off by up to {uncertainty_ah[is_uncertain].max():.2g} Ah."
    )
    return [
        Finding.warning("capacity_uncertain", detail, "Export every row, or the counters and the step time.", count)
    ]
