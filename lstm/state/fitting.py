"""Fits a circuit to logs by least squares, in turn with each cycle's charge, capacity and resistance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from fadecast.lstm.state.circuit import (
    COOLING_TERMS,
    DEPTHS,
    HEAT_TERMS,
    LEAST_CAPACITY_SPREAD,
    TERMS,
    THERMAL_TERMS,
    Circuit,
    Kind,
    Range,
    depth_knots,
    knot_weights,
    terms,
    thermal_terms,
)
from fadecast.lstm.state.log import NEAR_CUTOFF_V, Log, Places
from fadecast.lstm.state.observer import Condition, observe
from fadecast.schemas.arrays import Floats, Reals

ROUNDS, CLEARLY_LESS = 3, 0.8
# It takes this many cycles for each knot of temperature to tell a small cell from a cold one, and this many for
# the network to learn more about the knee than the circuit has.
CYCLES_TO_TELL_SIZE, CYCLES_TO_TRUST_KNEE = 5, 3
# A cycle's condition must also explain its few steep samples at the end, so only larger misses count as glitches.
OUTLIER_V = 0.1
MOST_SAMPLES = 150_000
KNOT_PITCH_C, MOST_KNOTS = 8, 9
# Penalties, against the mean square error, for the open-circuit voltage and for the other terms. They fill in what
# the logs leave open: curves go straight on in depth, and stay the same at other temperatures.
DEPTH_BEND = (1e-5, 1e-1)
DEPTH_SLOPE = (1e-9, 1e-4)
TEMPERATURE_SLOPE = (4e-6, 5e-7)
SIZE = (0.0, 3e-7)
# The heat that a current gives depends on temperature, but the way in which a cell cools does not.
THERMAL_SLOPE, THERMAL_SIZE = np.full(THERMAL_TERMS, 1e-4), 1e-5
THERMAL_SLOPE[HEAT_TERMS : HEAT_TERMS + COOLING_TERMS] = 10
THERMAL_ORIGINS, THERMAL_AHEAD_S = 4000, np.array([60.0, 150, 300, 450, 600, 1200, 2400])
# The range that logs have seen leaves out this share of samples at each end, which may be glitches.
STRAY_SHARE = 1e-4
# A kind is empty at the depth that only this share of its cycles pass.
DEEPER_SHARE = 0.1
# A discharge that is shorter than this share of the usual did not begin full.
SHORTEST_SHARE = 0.6


def fit_circuit(kind: Kind, logs: Sequence[Log]) -> Circuit:
    """Returns the circuit that best explains the logs.

    A discharge may end early because the cell is small, or because it is cold or hard driven. Alternating fits do not
    find their way from one explanation to the other, so each is tried. Size can explain almost anything, so it must
    do so clearly better.
    """
    blank = _blank(kind, logs)
    every = -(-sum(map(len, logs)) // MOST_SAMPLES)
    samples = [np.arange(0, len(log), every) for log in logs]
    counted = [_counted(blank, log) for log in logs]
    error_v, circuit = _alternate(blank, logs, samples, counted)
    cycles_per_knot = sum(len(log.cycle_starts) for log in logs) / len(blank.temperatures_c)
    if cycles_per_knot >= CYCLES_TO_TELL_SIZE:
        sized_error_v, sized = _alternate(blank, logs, samples, _ending_alike(blank, logs, counted))
        circuit = sized if sized_error_v < CLEARLY_LESS * error_v else circuit
    knee_trust = min(1, (cycles_per_knot - 1) / (CYCLES_TO_TRUST_KNEE - 1))
    return replace(circuit, thermal_table=_thermal_table(circuit, logs), knee_trust=max(0, knee_trust))


def _alternate(
    circuit: Circuit, logs: Sequence[Log], samples: Sequence[Places], conditions: Sequence[Condition]
) -> tuple[float, Circuit]:
    """Fits the tables and each cycle's condition in turn. Returns the circuit, after its root mean square error."""
    counted = np.concatenate([_counted(circuit, log).depth_per_ah for log in logs])
    for done in range(ROUNDS):
        if done:
            conditions = [observe(circuit, log, log.cycle_ends, OUTLIER_V) for log in logs]
        depth, resistance = np.concatenate(list(map(_place, logs, samples, conditions)), axis=1)
        # Only the cells' differences are known, so the typical cell defines the kind.
        table, error_v = _voltage_table(circuit, logs, samples, depth, resistance / np.median(resistance))
        stretch = np.concatenate([condition.depth_per_ah for condition in conditions]) / counted
        spread = max(float(np.median(np.abs(stretch - 1))), LEAST_CAPACITY_SPREAD)
        circuit = replace(circuit, table=table, capacity_spread=spread)
    deepest = np.concatenate(list(map(_deepest, logs, conditions)))
    return error_v, replace(circuit, empty_depth=float(np.quantile(deepest, 1 - DEEPER_SHARE)))


def _blank(kind: Kind, logs: Sequence[Log]) -> Circuit:
    def seen(values: list[Reals]) -> Range:
        return Range(*np.quantile(np.concatenate(values), [STRAY_SHARE, 1 - STRAY_SHARE]).tolist())

    voltage, temperature = seen([log.voltage_v for log in logs]), seen([log.known_temperature_c for log in logs])
    knots = min(MOST_KNOTS, 1 + round((temperature.high - temperature.low) / KNOT_PITCH_C))
    deepest_ah = [float((log.full_charge_ah - log.charge_ah).max()) for log in logs]
    lowest = np.concatenate([log.lowest_voltage_v for log in logs])
    ends = lowest[lowest < voltage.low + NEAR_CUTOFF_V]
    return Circuit(
        kind,
        capacity_ah=kind.nominal_capacity_ah or float(np.quantile(deepest_ah, 0.75)) or 1.0,
        temperatures_c=tuple(np.linspace(*temperature, knots).tolist()),
        table=np.zeros((knots, TERMS, DEPTHS), np.float32),
        thermal_table=np.zeros((knots, THERMAL_TERMS), np.float32),
        seen_voltage_v=voltage,
        seen_current_a=seen([log.current_a for log in logs]),
        seen_temperature_c=temperature,
        cutoff_v=max(voltage.low, float(np.median(ends))) if len(ends) else voltage.low,
        empty_depth=1.0,
    )


def _counted(circuit: Circuit, log: Log) -> Condition:
    """Returns the condition at each cycle's end by counting. The first cycles take the first capacity measured."""
    delivered_ah = log.delivered_ah(circuit.cutoff_v)
    first_ah = next(iter(delivered_ah[np.isfinite(delivered_ah)]), circuit.capacity_ah)
    depth_per_ah, ones = 1 / np.nan_to_num(delivered_ah, nan=first_ah), np.ones(len(delivered_ah))
    return Condition((log.full_charge_ah - log.charge_ah)[log.cycle_ends] * depth_per_ah, depth_per_ah, ones, ones)


def _ending_alike(circuit: Circuit, logs: Sequence[Log], counted: Sequence[Condition]) -> list[Condition]:
    """Returns the conditions under which every discharge that reached the cut-off ended at the same depth."""
    ends = [
        np.where(log.lowest_voltage_v < circuit.cutoff_v + NEAR_CUTOFF_V, _deepest(log, own), 0)
        for log, own in zip(logs, counted, strict=True)
    ]
    reached = [depth for own in ends for depth in own if depth > 0]
    usual = np.median(reached) if reached else 1
    stretches = [usual / np.where(own > SHORTEST_SHARE * usual, own, usual) for own in ends]
    return [
        own._replace(depth=own.depth * stretch, depth_per_ah=own.depth_per_ah * stretch)
        for own, stretch in zip(counted, stretches, strict=True)
    ]


def _place(log: Log, samples: Places, at_end: Condition) -> Reals:
    """[2, samples]: each sample's depth and resistance, from the condition at the end of its cycle."""
    cycle = np.searchsorted(log.cycle_ends, samples)
    since_ah = log.charge_ah[log.cycle_ends[cycle]] - log.charge_ah[samples]
    return np.stack([at_end.depth[cycle] + since_ah * at_end.depth_per_ah[cycle], at_end.resistance[cycle]])


def _deepest(log: Log, at_end: Condition) -> Reals:
    """Returns the greatest depth of each cycle."""
    lowest_ah = np.minimum.reduceat(log.charge_ah, log.cycle_starts)
    return at_end.depth_at(log, log.cycle_ends, lowest_ah[:, None])[:, 0]


def _voltage_table(
    circuit: Circuit, logs: Sequence[Log], samples: Sequence[Places], depth: Reals, resistance: Reals
) -> tuple[Floats, float]:
    """Returns the table, and the root mean square of its error."""
    pairs = list(zip(logs, samples, strict=True))
    drives = np.concatenate([terms(log, own, circuit.capacity_ah) for log, own in pairs])
    drives[:, 1:] *= resistance[:, None]
    voltage = np.concatenate([log.voltage_v[own] for log, own in pairs])
    temperature = np.concatenate([log.known_temperature_c[own] for log, own in pairs])
    weights, (knot, share) = knot_weights(circuit.temperatures_c, temperature), depth_knots(depth)
    # A sample touches only the two knots of depth around it, so the normal equations are summed from small blocks.
    width = weights.shape[1] * TERMS
    blocks, sums = [], []
    for rows in (np.flatnonzero(knot == place) for place in range(DEPTHS - 1)):
        plain = (weights[rows, :, None] * drives[rows, None]).reshape(len(rows), width)
        both = np.hstack([plain * (1 - share[rows, None]), plain * share[rows, None]])
        blocks.append(sparse.csr_array(both.T @ both))
        sums.append(both.T @ voltage[rows])
    spread = sparse.vstack([sparse.eye_array(2 * width, DEPTHS * width, k=p * width) for p in range(DEPTHS - 1)])
    normal = spread.T @ sparse.block_diag(blocks) @ spread / len(voltage)
    moments = spread.T @ np.concatenate(sums) / len(voltage)
    solved = spsolve((normal + _penalty(weights.shape[1])).tocsc(), moments, permc_spec="NATURAL")
    square_error = np.mean(voltage**2) - 2 * solved @ moments + solved @ normal @ solved
    table = np.ascontiguousarray(solved.reshape(DEPTHS, -1, TERMS).transpose(1, 2, 0), np.float32)
    return table, float(np.sqrt(abs(square_error)))


def _penalty(temperatures: int) -> sparse.csr_array:
    def term(depth_order: int, temperature_order: int, sizes: tuple[float, float]) -> sparse.csr_array:
        across = np.kron(_roughness(temperatures, temperature_order), np.diag([sizes[0], *[sizes[1]] * (TERMS - 1)]))
        return sparse.kron(sparse.csr_array(_roughness(DEPTHS, depth_order)), sparse.csr_array(across), "csr")

    shared = (term(2, 0, DEPTH_BEND) + term(1, 0, DEPTH_SLOPE) + term(0, 0, SIZE)) / temperatures
    return shared + term(0, 1, TEMPERATURE_SLOPE)


def _roughness(knots: int, order: int) -> Reals:
    """The quadratic form of the sum of squared differences of this order."""
    differences = np.diff(np.eye(knots), order, axis=0)
    return differences.T @ differences


def _thermal_table(circuit: Circuit, logs: Sequence[Log]) -> Floats:
    knots = len(circuit.temperatures_c)
    every = -(-sum(map(len, logs)) // THERMAL_ORIGINS)
    drives, changes = [], []
    for log in logs:
        origins = np.arange(0, len(log), every)
        times = log.time_s[origins, None] + THERMAL_AHEAD_S
        change = np.interp(times, log.time_s, log.temperature_c, right=np.nan) - log.temperature_c[origins, None]
        weights = knot_weights(circuit.temperatures_c, log.known_temperature_c[origins])
        plain = thermal_terms(log, origins, THERMAL_AHEAD_S, circuit.capacity_ah)
        drives.append((weights[:, None, :, None] * plain[:, :, None])[np.isfinite(change)])
        changes.append(change[np.isfinite(change)])
    target = np.concatenate(changes)
    design, count = np.concatenate(drives).reshape(len(target), knots * THERMAL_TERMS), max(1, len(target))
    penalty = np.kron(_roughness(knots, 1), np.diag(THERMAL_SLOPE)) + THERMAL_SIZE * np.eye(knots * THERMAL_TERMS)
    solved = np.linalg.solve(design.T @ design / count + penalty, design.T @ target / count)
    return solved.reshape(knots, THERMAL_TERMS).astype(np.float32)
