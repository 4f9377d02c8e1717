"""Fitting a circuit and its thermal model to logs, by penalised least squares.

The voltage table and each cycle's charge, capacity and resistance depend on each other, so they are fitted in turn.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from fadecast.lstm.state.circuit import (
    DEPTH_KNOTS,
    MIN_CAPACITY_SPREAD,
    VOLTAGE_TERMS,
    Circuit,
    Kind,
    Range,
    knot_weights,
    locate_depth,
    voltage_terms,
)
from fadecast.lstm.state.log import NEAR_CUTOFF_V, Log
from fadecast.lstm.state.observer import CellCondition, count_charge_with_capacity, estimate_condition
from fadecast.lstm.state.thermal import COOLING_COLUMNS, THERMAL_TERMS, filter_history, thermal_terms
from fadecast.schemas.arrays import Floats, Integers, Reals


class PenaltyWeights(NamedTuple):
    """The weights of one penalty on the voltage table, relative to the mean square error."""

    open_circuit: float
    other_terms: float


# The penalties fill in what the logs leave open: curves go straight on in depth, and stay the same at other
# temperatures. Their weights were chosen by trial.
DEPTH_CURVATURE_PENALTY = PenaltyWeights(1e-5, 1e-1)
DEPTH_SLOPE_PENALTY = PenaltyWeights(1e-9, 1e-4)
TEMPERATURE_SLOPE_PENALTY = PenaltyWeights(4e-6, 5e-7)
RIDGE_PENALTY = PenaltyWeights(0.0, 3e-7)
# The heat that a current gives depends on temperature, but the way in which a cell cools does not. The first weight
# was chosen by leaving out one load profile at a time.
HEATING_SLOPE_PENALTY = 1e-3
COOLING_SLOPE_PENALTY = 10
THERMAL_RIDGE_PENALTY = 1e-5

ALTERNATING_ROUNDS = 3
# The fit with equal final depths is kept only if it has less than this share of the other's error.
CLEARLY_BETTER_RATIO = 0.8
# It takes this many cycles for each knot of temperature to tell a small cell from a cold one.
MIN_CYCLES_TO_FIT_CAPACITY = 5
# And this many for the network to learn more about the knee than the circuit has.
MIN_CYCLES_TO_TRUST_KNEE = 3
# A cycle's condition must also explain its few steep samples at the end, so only larger residuals count as glitches.
OUTLIER_V = 0.1
# The logs are thinned to about this many samples for the voltage, and this many origins for the temperature.
MAX_VOLTAGE_SAMPLES = 150_000
MAX_THERMAL_ORIGINS = 4000
# The thermal model is fitted to the changes of temperature over these times.
THERMAL_HORIZONS_S = np.array([60.0, 150, 300, 450, 600, 1200, 2400])
TEMPERATURE_STEP_K = 8
MAX_TEMPERATURE_KNOTS = 9
# The range of the training logs leaves out this share of samples at each end, which may be glitches.
GLITCH_SHARE = 1e-4
# An undeclared capacity is this quantile of the logs' deepest discharges, since some logs stop short of empty.
CAPACITY_QUANTILE = 0.75
# A kind is empty at this quantile of its cycles' greatest depths.
EMPTY_QUANTILE = 0.9
# A discharge that is shorter than this share of the usual did not begin full.
MIN_COMPLETE_SHARE = 0.6


class VoltageFit(NamedTuple):
    """A circuit with its voltage table fitted, and its root mean square error on the samples that it was fitted to."""

    circuit: Circuit
    rmse_v: float


def fit_circuit(kind: Kind, logs: Sequence[Log]) -> Circuit:
    """Return the circuit, with its thermal model, that best explains the logs.

    A discharge may end early because the cell has less capacity, or because cold or a high current brings its voltage
    down sooner. A fit stays with the explanation that it starts from. So, given enough cycles, it is run twice: from
    the counted capacities, and from capacities at which all discharges end at one depth. The second can explain almost
    any log, so it is kept only if its error is clearly smaller.
    """
    unfitted = _unfitted_circuit(kind, logs)
    samples = _thin_evenly(logs, MAX_VOLTAGE_SAMPLES)
    counted = [_count_charge_at_cycle_ends(unfitted, log) for log in logs]
    best = _fit_alternately(unfitted, logs, samples, counted)
    cycles_per_knot = sum(len(log.cycle_starts) for log in logs) / len(unfitted.temperatures_c)
    if cycles_per_knot >= MIN_CYCLES_TO_FIT_CAPACITY:
        equalised = _fit_alternately(unfitted, logs, samples, _equalise_final_depths(unfitted, logs, counted))
        if equalised.rmse_v < CLEARLY_BETTER_RATIO * best.rmse_v:
            best = equalised
    knee_trust = float(np.interp(cycles_per_knot, (1, MIN_CYCLES_TO_TRUST_KNEE), (0, 1)))
    return replace(best.circuit, thermal_table=_fit_thermal_table(best.circuit, logs), knee_trust=knee_trust)


def _thin_evenly(logs: Sequence[Log], max_samples: int) -> list[Integers]:
    """Return the indices of every n-th sample of each log, with n such that there are about `max_samples` at most."""
    every = math.ceil(sum(map(len, logs)) / max_samples)
    return [np.arange(0, len(log), every) for log in logs]


def _unfitted_circuit(kind: Kind, logs: Sequence[Log]) -> Circuit:
    """Return a circuit with the logs' capacity, ranges, cut-off and temperature knots, and with tables of zeros."""
    voltage_v = _range_without_glitches([log.voltage_v for log in logs])
    temperature_c = _range_without_glitches([log.known_temperature_c for log in logs])
    knots = min(MAX_TEMPERATURE_KNOTS, 1 + round((temperature_c.high - temperature_c.low) / TEMPERATURE_STEP_K))
    measured_ah = float(np.quantile([log.charge_removed_ah.max() for log in logs], CAPACITY_QUANTILE))
    lowest_v = np.concatenate([log.lowest_voltage_v for log in logs])
    final_v = lowest_v[lowest_v < voltage_v.low + NEAR_CUTOFF_V]
    return Circuit(
        kind,
        capacity_ah=kind.nominal_capacity_ah or measured_ah or 1.0,
        temperatures_c=tuple(np.linspace(*temperature_c, knots).tolist()),
        table=np.zeros((knots, VOLTAGE_TERMS, DEPTH_KNOTS), np.float32),
        thermal_table=np.zeros((knots, THERMAL_TERMS), np.float32),
        seen_voltage_v=voltage_v,
        seen_current_a=_range_without_glitches([log.current_a for log in logs]),
        seen_temperature_c=temperature_c,
        cutoff_v=max(voltage_v.low, float(np.median(final_v))) if len(final_v) else voltage_v.low,
        empty_depth=1.0,
    )


def _range_without_glitches(values_by_log: list[Reals]) -> Range:
    """Return the range of all the values, without the most extreme few at each end."""
    return Range(*np.quantile(np.concatenate(values_by_log), [GLITCH_SHARE, 1 - GLITCH_SHARE]).tolist())


def _count_charge_at_cycle_ends(circuit: Circuit, log: Log) -> CellCondition:
    """Return the depth of discharge and capacity at each cycle's end, by coulomb counting.

    Cycles before the first measured capacity take that capacity.
    """
    capacity_ah = log.recent_capacity_ah(circuit.cutoff_v)
    measured_ah = capacity_ah[np.isfinite(capacity_ah)]
    first_ah = measured_ah[0] if len(measured_ah) else circuit.capacity_ah
    return count_charge_with_capacity(log, log.cycle_ends, np.nan_to_num(capacity_ah, nan=first_ah))


def _equalise_final_depths(
    circuit: Circuit, logs: Sequence[Log], counted: Sequence[CellCondition]
) -> list[CellCondition]:
    """Return `counted` with capacities rescaled, so that every discharge to the cut-off ends at the same depth."""
    final_depths = []  # For each log, [cycles]. It is 0 for a cycle that stopped short of the cut-off.
    for log, condition in zip(logs, counted, strict=True):
        reached_cutoff = log.lowest_voltage_v < circuit.cutoff_v + NEAR_CUTOFF_V
        final_depths.append(np.where(reached_cutoff, _greatest_depths(log, condition), 0))
    pooled = np.concatenate(final_depths)
    usual_depth = np.median(pooled[pooled > 0]) if (pooled > 0).any() else 1
    equalised = []
    for condition, final_depth in zip(counted, final_depths, strict=True):
        is_complete = final_depth > MIN_COMPLETE_SHARE * usual_depth
        scale = usual_depth / np.where(is_complete, final_depth, usual_depth)
        equalised.append(condition._replace(depth=condition.depth * scale, depth_per_ah=condition.depth_per_ah * scale))
    return equalised


def _fit_alternately(
    circuit: Circuit, logs: Sequence[Log], samples: Sequence[Integers], conditions: Sequence[CellCondition]
) -> VoltageFit:
    """Fit the voltage table, and each cycle's depth of discharge, capacity and resistance, in turn.

    `conditions` has the starting values of those three at the cycles' ends. `samples` has the indices of each log's
    samples to fit to.
    """
    counted_depth_per_ah = np.concatenate([_count_charge_at_cycle_ends(circuit, log).depth_per_ah for log in logs])
    for round_number in range(ALTERNATING_ROUNDS):
        if round_number > 0:
            conditions = [estimate_condition(circuit, log, log.cycle_ends, OUTLIER_V) for log in logs]
        by_log = list(map(_depth_and_resistance, logs, samples, conditions))
        depth, resistance = np.concatenate(by_log, axis=1)
        # Only the cells' differences are known, so the typical cell defines the kind's resistance.
        circuit, rmse_v = _fit_voltage_table(circuit, logs, samples, depth, resistance / np.median(resistance))
        depth_scale = np.concatenate([condition.depth_per_ah for condition in conditions]) / counted_depth_per_ah
        spread = float(np.median(np.abs(depth_scale - 1)))
        circuit = replace(circuit, capacity_spread=max(spread, MIN_CAPACITY_SPREAD))
    greatest_depths = np.concatenate(list(map(_greatest_depths, logs, conditions)))
    return VoltageFit(replace(circuit, empty_depth=float(np.quantile(greatest_depths, EMPTY_QUANTILE))), rmse_v)


def _depth_and_resistance(log: Log, samples: Integers, at_cycle_ends: CellCondition) -> Reals:
    """Return each sample's depth of discharge and resistance, [2, samples], from their values at its cycle's end."""
    cycle = np.searchsorted(log.cycle_ends, samples)
    charge_to_end_ah = log.charge_ah[log.cycle_ends[cycle]] - log.charge_ah[samples]
    depth = at_cycle_ends.depth[cycle] + charge_to_end_ah * at_cycle_ends.depth_per_ah[cycle]
    return np.stack([depth, at_cycle_ends.resistance[cycle]])


def _greatest_depths(log: Log, at_cycle_ends: CellCondition) -> Reals:
    """Return the greatest depth of discharge in each of the log's cycles."""
    lowest_ah = np.minimum.reduceat(log.charge_ah, log.cycle_starts)
    return at_cycle_ends.depth_at(log, log.cycle_ends, lowest_ah[:, None])[:, 0]


def _fit_voltage_table(
    circuit: Circuit, logs: Sequence[Log], samples: Sequence[Integers], depth: Reals, resistance: Reals
) -> VoltageFit:
    """Fit the voltage table to the logs' `samples`, given the `depth` and `resistance` at each.

    Those two are [samples], with the samples of all logs one after the other.
    """
    selections = list(zip(logs, samples, strict=True))
    terms = np.concatenate([voltage_terms(log, indices, circuit.capacity_ah) for log, indices in selections])
    terms[:, 1:] *= resistance[:, None]
    voltage_v = np.concatenate([log.voltage_v[indices] for log, indices in selections])
    temperature_c = np.concatenate([log.known_temperature_c[indices] for log, indices in selections])
    weights = knot_weights(circuit.temperatures_c, temperature_c)

    gram, moments = _normal_equations(terms, weights, depth, voltage_v)
    penalty = _voltage_penalty(len(circuit.temperatures_c))
    solution = spsolve((gram + penalty).tocsc(), moments, permc_spec="NATURAL")  # The matrix is banded as it stands.
    mean_square_error = np.mean(voltage_v**2) - 2 * solution @ moments + solution @ gram @ solution
    table = solution.reshape(DEPTH_KNOTS, -1, VOLTAGE_TERMS).transpose(1, 2, 0)  # [knots, VOLTAGE_TERMS, DEPTH_KNOTS]
    fitted = replace(circuit, table=np.ascontiguousarray(table, np.float32))
    return VoltageFit(fitted, float(np.sqrt(abs(mean_square_error))))


def _normal_equations(terms: Floats, weights: Floats, depth: Reals, voltage_v: Reals) -> tuple[sparse.csr_array, Reals]:
    """Return the means X'X and X'y of the least-squares problem whose unknowns are the voltage table.

    `terms` is [samples, VOLTAGE_TERMS] and `weights` is [samples, temperature knots]. The unknowns are ordered by
    depth, then temperature, then term. A sample touches only the two knots of depth around it, so the equations are
    summed from a small block for each interval of depth.
    """
    knot, share = locate_depth(depth)
    unknowns_per_depth = weights.shape[1] * VOLTAGE_TERMS
    unknowns = DEPTH_KNOTS * unknowns_per_depth
    gram_blocks, moment_blocks, placements = [], [], []
    for interval in range(DEPTH_KNOTS - 1):
        rows = np.flatnonzero(knot == interval)
        weighted_terms = (weights[rows, :, None] * terms[rows, None]).reshape(len(rows), unknowns_per_depth)
        design = np.hstack([weighted_terms * (1 - share[rows, None]), weighted_terms * share[rows, None]])
        gram_blocks.append(sparse.csr_array(design.T @ design))
        moment_blocks.append(design.T @ voltage_v[rows])
        placements.append(sparse.eye_array(2 * unknowns_per_depth, unknowns, k=interval * unknowns_per_depth))
    placement = sparse.vstack(placements)  # Maps the blocks' unknowns to the table's.
    gram = placement.T @ sparse.block_diag(gram_blocks) @ placement
    moments = placement.T @ np.concatenate(moment_blocks)
    return gram / len(voltage_v), moments / len(voltage_v)


def _voltage_penalty(temperature_knots: int) -> sparse.csr_array:
    """Return the matrix of the quadratic penalty on a rough or large voltage table."""

    def penalise(depth_order: int, temperature_order: int, weights: PenaltyWeights) -> sparse.csr_array:
        """Return the penalty on the table's differences of these orders along depth and temperature."""
        by_term = np.diag([weights.open_circuit] + [weights.other_terms] * (VOLTAGE_TERMS - 1))
        within_depth = np.kron(_roughness(temperature_knots, temperature_order), by_term)
        across_depths = _roughness(DEPTH_KNOTS, depth_order)
        return sparse.kron(sparse.csr_array(across_depths), sparse.csr_array(within_depth), "csr")

    within_temperature = (
        penalise(2, 0, DEPTH_CURVATURE_PENALTY) + penalise(1, 0, DEPTH_SLOPE_PENALTY) + penalise(0, 0, RIDGE_PENALTY)
    )
    return within_temperature / temperature_knots + penalise(0, 1, TEMPERATURE_SLOPE_PENALTY)


def _roughness(knots: int, order: int) -> Reals:
    """Return the matrix R, [knots, knots], for which x'Rx is the sum of x's squared differences of this order."""
    differences = np.diff(np.eye(knots), order, axis=0)
    return differences.T @ differences


def _fit_thermal_table(circuit: Circuit, logs: Sequence[Log]) -> Floats:
    """Return the thermal table, [temperature knots, THERMAL_TERMS], that best predicts the changes of temperature.

    The circuit's voltage table must be fitted already. Logs without a temperature give a table of zeros.
    """
    knots = len(circuit.temperatures_c)
    unknowns = knots * THERMAL_TERMS
    design_parts, target_parts = [], []
    for log, origins in zip(logs, _thin_evenly(logs, MAX_THERMAL_ORIGINS), strict=True):
        times_s = log.time_s[origins, None] + THERMAL_HORIZONS_S  # [origins, horizons]
        warming_k = np.interp(times_s, log.time_s, log.temperature_c, right=np.nan) - log.temperature_c[origins, None]
        is_measured = np.isfinite(warming_k)
        weights = knot_weights(circuit.temperatures_c, log.known_temperature_c[origins])
        terms = thermal_terms(log, filter_history(circuit, log), origins, THERMAL_HORIZONS_S)
        weighted_terms = weights[:, None, :, None] * terms[:, :, None]  # [origins, horizons, knots, THERMAL_TERMS]
        design_parts.append(weighted_terms[is_measured])
        target_parts.append(warming_k[is_measured])
    target = np.concatenate(target_parts)
    design = np.concatenate(design_parts).reshape(len(target), unknowns)
    count = max(1, len(target))

    slope_penalties = np.full(THERMAL_TERMS, HEATING_SLOPE_PENALTY)
    slope_penalties[COOLING_COLUMNS] = COOLING_SLOPE_PENALTY
    penalty = np.kron(_roughness(knots, 1), np.diag(slope_penalties)) + THERMAL_RIDGE_PENALTY * np.eye(unknowns)
    solution = np.linalg.solve(design.T @ design / count + penalty, design.T @ target / count)
    return solution.reshape(knots, THERMAL_TERMS).astype(np.float32)
