"""Fits a circuit to logs by least squares, in turn with each cycle's charge, capacity and resistance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from fadecast.lstm.networks.arrays import Floats
from fadecast.lstm.state.circuit import (
    COOLING_TERMS,
    DEPTHS,
    HEAT_TERMS,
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
from fadecast.lstm.state.log import NEAR_CUTOFF_V, Log, Places, Reals
from fadecast.lstm.state.observer import Condition, observe

ROUNDS = 3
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


def fit_circuit(kind: Kind, logs: Sequence[Log]) -> Circuit:
    circuit = _blank(kind, logs)
    every = -(-sum(map(len, logs)) // MOST_SAMPLES)
    samples = [np.arange(0, len(log), every) for log in logs]
    for done in range(ROUNDS):
        placed = [_place(circuit, log, own, is_fitted=done > 0) for log, own in zip(logs, samples, strict=True)]
        depth, resistance = np.concatenate(placed, axis=1)
        # Only the cells' differences are known, so the typical cell defines the kind.
        circuit = replace(
            circuit, table=_voltage_table(circuit, logs, samples, depth, resistance / np.median(resistance))
        )
    starts = (
        np.searchsorted(own, log.cycle_starts).clip(max=len(own) - 1) for log, own in zip(logs, samples, strict=True)
    )
    deepest = [np.maximum.reduceat(depths, first) for (depths, _), first in zip(placed, starts, strict=True)]
    empty_depth = float(np.quantile(np.concatenate(deepest), 1 - DEEPER_SHARE))
    return replace(circuit, thermal_table=_thermal_table(circuit, logs), empty_depth=empty_depth)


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


def _place(circuit: Circuit, log: Log, samples: Places, is_fitted: bool) -> Reals:
    """[2, samples]: each sample's depth and resistance, as judged at the end of its cycle."""
    ends = np.flatnonzero(np.diff(log.last_full, append=len(log)))
    ones = np.ones(len(ends))
    if is_fitted:
        at_end = observe(circuit, log, ends)
    else:
        delivered_ah = log.delivered_ah(circuit.cutoff_v)
        first_ah = next(iter(delivered_ah[np.isfinite(delivered_ah)]), circuit.capacity_ah)
        depth_per_ah = 1 / np.nan_to_num(delivered_ah, nan=first_ah)
        at_end = Condition((log.full_charge_ah - log.charge_ah)[ends] * depth_per_ah, depth_per_ah, ones, ones)
    cycle = np.searchsorted(ends, samples)
    depth = at_end.depth[cycle] + (log.charge_ah[ends[cycle]] - log.charge_ah[samples]) * at_end.depth_per_ah[cycle]
    return np.stack([depth, at_end.resistance[cycle]])


def _voltage_table(
    circuit: Circuit, logs: Sequence[Log], samples: Sequence[Places], depth: Reals, resistance: Reals
) -> Floats:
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
    normal = spread.T @ sparse.block_diag(blocks) @ spread / len(voltage) + _penalty(weights.shape[1])
    solved = spsolve(normal.tocsc(), spread.T @ np.concatenate(sums) / len(voltage), permc_spec="NATURAL")
    return np.ascontiguousarray(solved.reshape(DEPTHS, -1, TERMS).transpose(1, 2, 0), np.float32)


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
