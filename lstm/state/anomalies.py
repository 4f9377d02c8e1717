"""Finds where a cell stayed far outside the band that was forecast for it, given the current that really flowed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fadecast.lstm.state.answer import is_unseen_current
from fadecast.lstm.state.circuit import Circuit, Kind
from fadecast.lstm.state.log import TOP_WITHIN_V, Log, Places
from fadecast.lstm.state.model import Model
from fadecast.lstm.state.windows import HORIZON_S, Origins
from fadecast.schemas.arrays import Reals

VOLTAGE, TEMPERATURE = "voltage_volt", "temperature_celsius"
# Every half hour the next hour is forecast, so that a fault has half an hour to show before the model adapts to it.
ORIGIN_PITCH_S = 1800
EDGES_S = np.arange(0, HORIZON_S + 1, 30)
WINDOWS_AT_ONCE = 160
# A miss smaller than this is never worth a morning's attention, however narrow the band.
SMALLEST_MISS = {VOLTAGE: 0.03, TEMPERATURE: 2.0}
# A window is looked at closely only if the plain circuit misses by this share of that.
SUSPECT_SHARE = 0.7
# A discharge that is forecast to come this near the cut-off is judged no further: what follows is never forecast well.
NEAR_EMPTY_V = 0.1
# Nor is a cell judged while the cycler holds it at the top of a charge, if the circuit too puts it this near the top.
NEAR_FULL_V = 0.1
# A loose contact moves the voltage with the current, if that is at least this C-rate. Other misses of voltage are often
# the model's own, about how full the cell is, so they must be this many times as large.
LEAST_C_RATE, TIMES_UNLESS_RESISTIVE = 0.1, 2.0
# A cell must stay out for this many samples, and this long.
FEWEST_SAMPLES, SHORTEST_S = 3, 240
# It must also be this many times as far out as it has been in all but a few of its last windows.
TIMES_USUAL, USUAL_QUANTILE, USUAL_WINDOWS, FEWEST_USUAL_WINDOWS = 2.0, 0.95, 100, 4
# Windows that are out within this time of each other are one episode.
SAME_EPISODE_S = 6 * 3600
# A miss that follows the current this closely is a resistance.
RESISTIVE_SHARE = 0.8


class Trace(NamedTuple):
    """One window's samples, measured beside expected."""

    samples: Places
    seen: Reals
    expected: Reals
    """[3, samples]: P10, P50 and P90."""
    score: Reals
    """Each miss, in distances from the median to the band's edge."""
    is_with_current: NDArray[np.bool_]
    """The miss lies on the side to which more resistance would move the voltage."""


@dataclass(frozen=True)
class Episode:
    measure: str
    first: int
    last: int
    """Places in the log."""
    trace: Trace
    """Of the window in which it was first seen."""
    likely_cause: str


def find_episodes(model: Model, kind: Kind, log: Log, since_s: float, least_score: float) -> list[Episode]:
    """Those with a sample later than `since_s`. The samples before it show what is usual for this cell."""
    circuit = model.circuit_for(kind, log)
    places = np.flatnonzero(np.diff(log.time_s // ORIGIN_PITCH_S))
    first_new = np.searchsorted(log.time_s[places], since_s - HORIZON_S)
    first_usual = max(0, np.searchsorted(log.time_s[places], since_s) - USUAL_WINDOWS)
    # Each test costs more than the one before, and few windows pass it.
    suspects = [place for origins in _in_batches(circuit, log, places[first_new:]) for place in _suspects(origins)]
    new = _all_traces(model, circuit, log, np.array(suspects), least_score)
    measures = [measure for measure in new if any(_is_far_out(log, trace, least_score) for trace in new[measure])]
    traces = _all_traces(model, circuit, log, places[first_usual:], least_score) if measures else {}
    episodes = (found for measure in measures for found in _episodes(log, measure, traces[measure], least_score))
    return [episode for episode in episodes if log.time_s[episode.last] > since_s]


def _in_batches(circuit: Circuit, log: Log, places: Places) -> Iterator[Origins]:
    for first in range(0, len(places), WINDOWS_AT_ONCE):
        yield Origins(circuit, log, places[first : first + WINDOWS_AT_ONCE])


def _suspects(origins: Origins) -> Places:
    """The origins from which the plain circuit misses. Where only the network does, the fault is not the cell's."""
    log, (samples, exists) = origins.log, _samples_ahead(origins)
    plain = origins.circuit_forecast(samples)
    voltage_miss = np.abs(log.voltage_v[samples] - plain.voltage_v) / (SMALLEST_MISS[VOLTAGE] + plain.tolerance_v)
    temperature_miss = np.abs(log.temperature_c[samples] - plain.temperature_c) / SMALLEST_MISS[TEMPERATURE]
    is_missed = (np.fmax(voltage_miss, temperature_miss) > SUSPECT_SHARE) & (exists > 0)
    suspects: Places = origins.places[is_missed.sum(axis=1) >= FEWEST_SAMPLES]
    return suspects


def _all_traces(model: Model, circuit: Circuit, log: Log, places: Places, least_score: float) -> dict[str, list[Trace]]:
    traces: dict[str, list[Trace]] = {VOLTAGE: [], TEMPERATURE: []}
    for origins in _in_batches(circuit, log, places):
        for measure, found in _traces(model, origins, least_score).items():
            traces[measure] += found
    return traces


def _samples_ahead(origins: Origins) -> tuple[Places, Reals]:
    """Returns a sample for each half minute of each window, and 1 where there is one. Gaps are closed up."""
    samples, exists = origins.samples_in(EDGES_S, np.array([0.5]))
    order = np.argsort(-exists, axis=1, kind="stable")[:, : max(1, int(exists.sum(axis=1).max()))]
    return np.take_along_axis(samples, order, 1), np.take_along_axis(exists, order, 1)


def _traces(model: Model, origins: Origins, least_score: float) -> dict[str, list[Trace]]:
    log, circuit = origins.log, origins.circuit
    samples, exists = _samples_ahead(origins)
    voltage, temperature, plain = model.forecast(origins, samples)
    current_a = log.current_a[samples]
    is_loaded = np.abs(current_a) > LEAST_C_RATE * circuit.capacity_ah
    is_unseen = is_unseen_current(circuit, current_a)
    is_near_empty = (voltage[1] < circuit.cutoff_v + NEAR_EMPTY_V) & (current_a < 0)
    measured_v, top_v = log.voltage_v[samples], circuit.seen_voltage_v.high
    is_held = (current_a > 0) & (np.abs(measured_v - top_v) < TOP_WITHIN_V) & (plain.voltage_v > top_v - NEAR_FULL_V)
    traces = {}
    for measure, expected, seen, tolerance, is_last in (
        (VOLTAGE, voltage, np.where(is_held, np.nan, measured_v), plain.tolerance_v, is_unseen | is_near_empty),
        (TEMPERATURE, temperature, log.temperature_c[samples], 0, is_unseen),
    ):
        low, median, high = expected
        to_edge = np.where(seen > median, high - median, median - low)
        score = np.abs(seen - median) / np.maximum(to_edge, (SMALLEST_MISS[measure] + tolerance) / least_score)
        is_judged = (exists > 0) & np.isfinite(score) & ~np.logical_or.accumulate(is_last, axis=1)
        is_with = is_loaded & ((seen - median) * current_a > 0)
        traces[measure] = [
            Trace(samples[row, kept], seen[row, kept], expected[:, row, kept], score[row, kept], is_with[row, kept])
            for row, kept in enumerate(is_judged)
            if kept.sum() >= FEWEST_SAMPLES
        ]
    return traces


def _episodes(log: Log, measure: str, traces: list[Trace], least_score: float) -> list[Episode]:
    if measure == VOLTAGE:
        resistive = [trace._replace(score=trace.score * trace.is_with_current) for trace in traces]
        places = _unusual(log, resistive, least_score) | _unusual(log, traces, TIMES_UNLESS_RESISTIVE * least_score)
    else:
        places = _unusual(log, traces, least_score)
    episodes: list[Episode] = []
    for trace in (traces[place] for place in sorted(places)):
        first, last = trace.samples[trace.score >= least_score][[0, -1]].tolist()
        if episodes and log.time_s[first] - log.time_s[episodes[-1].last] < SAME_EPISODE_S:
            before = episodes.pop()
            episodes.append(Episode(measure, before.first, max(last, before.last), before.trace, before.likely_cause))
        else:
            episodes.append(Episode(measure, first, last, trace, _likely_cause(log, measure, trace, least_score)))
    return episodes


def _unusual(log: Log, traces: list[Trace], least_score: float) -> set[int]:
    """The places of the windows in which the cell was far out, and much further than is usual for it."""
    sustained = [_sustained_score(log, trace) for trace in traces]
    places = set()
    for place, score in enumerate(sustained):
        # The window just before overlaps this one, and may hold the same fault.
        earlier = sustained[max(0, place - USUAL_WINDOWS) : max(0, place - 1)]
        is_far_out = score >= least_score and len(earlier) >= FEWEST_USUAL_WINDOWS
        if is_far_out and score >= TIMES_USUAL * np.quantile(earlier, USUAL_QUANTILE):
            places.add(place)
    return places


def _is_far_out(log: Log, trace: Trace, least_score: float) -> bool:
    return bool(trace.score.max() >= least_score and _sustained_score(log, trace) >= least_score)


def _sustained_score(log: Log, trace: Trace) -> float:
    """The highest score that the cell reached for long enough."""
    order = np.argsort(-trace.score)
    seconds = np.cumsum(np.maximum(log.interval_s[trace.samples[order]], EDGES_S[1]))
    enough = max(FEWEST_SAMPLES - 1, int(np.searchsorted(seconds, SHORTEST_S)))
    return float(trace.score[order[enough]]) if enough < len(order) else 0.0


def _likely_cause(log: Log, measure: str, trace: Trace, least_score: float) -> str:
    since = slice(int(np.argmax(trace.score >= least_score)), None)
    misses, current_a = (trace.seen - trace.expected[1])[since], log.current_a[trace.samples[since]]
    is_high = misses[np.argmax(trace.score[since])] > 0
    if measure == TEMPERATURE:
        return "the cell is heating, or its chamber has failed" if is_high else "a loose sensor, or a cold chamber"
    ohms = float(misses @ current_a / max(current_a @ current_a, 1e-9))
    is_resistive = np.sum((misses - ohms * current_a) ** 2) < (1 - RESISTIVE_SHARE) * (misses @ misses)
    if is_resistive and ohms > 0:
        return f"a loose contact: about {1000 * ohms:.0f} mΩ more resistance"
    return "a fault in the voltage or current reading" if is_high else "self-discharge, or a sudden loss of capacity"
