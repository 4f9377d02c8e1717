"""Weighs the counters against the current, step by step.

The cycler counts far more often than it logs, so its counter is believed unless the rows refute it. They can do so
only between a step's first row and its last, and only as far as the current is known between them.
"""

import numpy as np

from fadecast.jobs.ingest.mending.counters import Counted, Counter, count
from fadecast.jobs.ingest.mending.flow import HOUR_S, Flow
from fadecast.jobs.ingest.mending.sampling import changes, marked, median, resolution
from fadecast.schemas.frames import Array
from fadecast.schemas.logs import VOLTAGE, Reading

# Shares of a step's charge: up to the first, counter and current are alike; beyond the second, they disagree.
ALIKE, DISAGREEMENT = 0.002, 0.005
# Fewer rows than this may have missed pulses or rests, and so cannot refute a counter that moves.
ROWS_TO_REFUTE = 6
# Steps under this share of the largest are not worth a finding.
MINOR_STEP = 0.1
# A discharge is reported as uncertain if this share of it, and this much time, may lie after its last row.
UNCERTAIN_SHARE, UNCERTAIN_S = 0.01, 10
# A log whose voltage moves less than this holds no discharge, only noise or an impedance sweep.
IDLE_V = 0.1


def net_capacity(reading: Reading, flow: Flow, counter: Counter | None) -> Array:
    """Charge put in less charge taken out, up to each row. What is doubtful is noted on `reading`."""
    if not len(flow.starts):
        return np.zeros(reading.rows)
    ends = flow.ends
    if counter is None:
        charge, is_open = flow.integrated.copy(), np.ones(len(ends.rows), bool)
    else:
        counted = count(flow, counter)
        refuted = _refuted_steps(reading, flow, counted, resolution(counter.level))
        charge, is_open = counted.charge, ~counted.covers_end
        _note_unseen(reading, flow, counted)
        if refuted.any():
            by_current = flow.per_row(refuted)
            by_current[flow.gaps] = False
            charge = np.where(by_current, flow.integrated, charge)
            is_open |= by_current[ends.rows - 1]
    charge[ends.rows - 1] += ends.tail_ah * is_open
    _note_gaps(reading, flow, charge)
    _note_doubts(reading, flow, charge, ends.doubt_s * is_open)
    charge *= flow.owner
    net_ah = np.cumsum(charge, out=charge)
    if counter is None:
        _note_missed_load(reading, flow, net_ah)
    return net_ah


def _refuted_steps(reading: Reading, flow: Flow, counted: Counted, last_digit_ah: float) -> Array:
    """The steps in which the current is the better witness: the counter is wrong there, or too coarsely rounded."""
    integrated = flow.integrated.copy()
    integrated[flow.gaps] = counted.charge[flow.gaps]
    by_counter, by_current = flow.between_rows(counted.charge), flow.between_rows(integrated)
    if np.all(np.abs(by_counter - by_current) <= ALIKE * by_current):
        return np.zeros(len(by_current), bool)
    current_rounding = resolution(flow.amps) / 2 / np.maximum.reduceat(flow.amps, flow.starts)
    major = by_current >= MINOR_STEP * by_current.max()
    # Rounding the current shifts every step alike, by no more than half its last digit.
    usual_ratio = np.median(by_counter[major] / np.maximum(by_current[major], 1e-30))
    expected = by_current * np.clip(usual_ratio, 1 - current_rounding, 1 + current_rounding)
    # Where the current changes between two rows, nothing says when it did.
    blur = np.abs(changes(flow.amps)) * flow.intervals / HOUR_S
    blur[flow.gaps] = 0
    untold = np.zeros(len(blur))
    last = flow.ends.rows - 1
    untold[last] = np.maximum(flow.amps[last] * flow.ends.doubt_s / HOUR_S, flow.ends.tail_ah)
    untold_ah = flow.per_step(untold)
    allowed = DISAGREEMENT * by_current + flow.between_rows(blur) + untold_ah + last_digit_ah
    hides_braking = np.logical_or.reduceat(marked(counted.braking, len(blur)), flow.starts)
    well_sampled = (flow.stops - flow.starts >= ROWS_TO_REFUTE) & ~hides_braking
    wrong = (np.abs(by_counter - expected) > allowed) & (well_sampled | (by_counter == 0))
    too_coarse = last_digit_ah > np.maximum(ALIKE, current_rounding) * flow.per_step(integrated) + untold_ah
    if steps := int(np.sum(wrong & major)):
        worst = np.argmax(np.abs(by_counter - by_current) * (wrong & major))
        detail = (
            f"In {steps} step(s) the capacity counter disagrees with the current, at worst {by_counter[worst]:.5g} Ah "
            f"against {by_current[worst]:.5g} Ah; there the current is integrated."
        )
        reading.note("counter_disagrees", detail, "Check the channel's calibration and the export.", steps)
    return np.asarray(wrong | (too_coarse & well_sampled))


def _note_gaps(reading: Reading, flow: Flow, charge: Array) -> None:
    inside = flow.gaps[(flow.direction[flow.gaps] != 0) & (flow.direction[flow.gaps - 1] != 0)]
    if uncounted := int(np.sum(charge[inside] == 0)):
        reading.note("gap", "Rows are missing while current flows; no charge is counted there.", rows=uncounted)


def _note_unseen(reading: Reading, flow: Flow, counted: Counted) -> None:
    """Says so where the counters show more than the rows can place."""
    if len(counted.hidden):
        detail = "The counters show charges or discharges that no row does, so cycles may be missing or joined."
        reading.note("steps_missing", detail, "Export every row.", len(counted.hidden))
    elif len(counted.braking):
        rows = counted.braking
        doubt_ah = median(flow.intervals[rows]) * flow.amps.max() / HOUR_S
        if doubt_ah > UNCERTAIN_SHARE * np.ptp(np.cumsum(counted.charge * flow.owner)):
            detail = f"The load changes direction between rows; capacities may be off by up to {doubt_ah:.2g} Ah."
            reading.note("capacity_uncertain", detail, "Export every row.", len(rows))


def _note_missed_load(reading: Reading, flow: Flow, net_ah: Array) -> None:
    """Says so where a discharge current changes faster than it is logged, so that its integral is a rough sample."""
    rows = flow.ramps[flow.direction[flow.ramps] < 0]
    if len(rows) < ROWS_TO_REFUTE:
        return
    # Each interval's error is about a third of its change of current times its length, and the errors are independent.
    errors_ah = (flow.amps[rows] - flow.amps[rows - 1]) * flow.intervals[rows] / HOUR_S / 3
    capacity_ah = np.ptp(net_ah)
    discharged_ah = np.sum(flow.per_step(flow.integrated), where=flow.direction[flow.starts] < 0)
    share = np.sqrt(np.sum(errors_ah**2) / (discharged_ah * capacity_ah))
    if share > UNCERTAIN_SHARE and np.ptp(flow.samples[VOLTAGE]) >= IDLE_V:
        detail = "The load changes faster than it is logged, and no counter follows it; capacities are only rough."
        reading.note("capacity_uncertain", detail, "Export every row, or the capacity counters.", len(rows))


def _note_doubts(reading: Reading, flow: Flow, charge: Array, doubt_s: Array) -> None:
    """Says so where neither the counter nor the current has followed a discharge to its end."""
    last = flow.ends.rows - 1
    suspect = (doubt_s > UNCERTAIN_S) & (flow.direction[last] < 0)
    if not suspect.any() or np.ptp(flow.samples[VOLTAGE]) < IDLE_V:
        return
    sizes = flow.per_step(charge)
    own_ah = sizes[np.searchsorted(flow.starts, last[suspect], "right") - 1]
    doubt_ah = (flow.amps[last] * doubt_s)[suspect] / HOUR_S
    uncertain = doubt_ah > UNCERTAIN_SHARE * np.maximum(own_ah, sizes.max() / 2)
    if steps := int(uncertain.sum()):
        detail = (
            f"The rows are too far apart to show when {steps} discharge(s) ended, and no counter tells; their "
            f"capacities may be off by up to {doubt_ah[uncertain].max():.2g} Ah."
        )
        reading.note("capacity_uncertain", detail, "Export every row, or the counters and the step time.", steps)
