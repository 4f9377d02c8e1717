"""Finds where a cell stayed far outside the band that was forecast for it, given the current that really flowed.

A sample's score is its error over the distance from the median to the edge of the P10 to P90 band, so it is 1 on that
edge. The limits below were chosen on the logs of `benchmarks.state`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fadecast.lstm.state.circuit import Circuit, Kind
from fadecast.lstm.state.load_forecast import is_current_out_of_range
from fadecast.lstm.state.log import TOP_WITHIN_V, Log
from fadecast.lstm.state.model import StateModel
from fadecast.lstm.state.windows import HORIZON_S, WindowBatch
from fadecast.schemas.arrays import Booleans, Integers, Reals
from fadecast.schemas.units import HOUR_S

# The values of `anomalies.measure`.
VOLTAGE = "voltage_volt"
TEMPERATURE = "temperature_celsius"
# Every half hour the next hour is forecast, so that a fault has half an hour to show before the model adapts to it.
ORIGIN_INTERVAL_S = 1800
SAMPLE_INTERVAL_S = 30
WINDOWS_AT_ONCE = 160
# An error smaller than this is never worth reporting, however narrow the band.
MIN_ERROR_V = 0.03
MIN_ERROR_K = 2.0
# The network is run on a window only if the circuit alone errs by this share of those least errors.
SCREENING_SHARE = 0.7
# A discharge that is forecast to come this near the cut-off is judged no further: what follows is never forecast well.
NEAR_EMPTY_V = 0.1
# Nor is a cell judged while the cycler holds it at the top of a charge, if the circuit too puts it this near the top.
NEAR_FULL_V = 0.1
# A loose contact moves the voltage with the current, if that is at least this C-rate.
MIN_RESISTIVE_C_RATE = 0.1
# Other errors of voltage are often the model's, about how full the cell is, so they must be this many times as large.
NON_RESISTIVE_FACTOR = 2.0
# A cell must stay outside its band for this many samples, and this long.
MIN_SAMPLES = 3
MIN_DURATION_S = 240
# Its score must also be `USUAL_SCORE_FACTOR` times its usual score: a quantile of the scores of its last windows.
USUAL_SCORE_FACTOR = 2.0
USUAL_QUANTILE = 0.95
USUAL_WINDOWS = 100
MIN_USUAL_WINDOWS = 4
# Anomalous windows within this time of each other are one episode.
SAME_EPISODE_S = 6 * HOUR_S
# An error is put down to a resistance if one would explain this share of its square.
RESISTIVE_SHARE = 0.8
MILLIOHMS_PER_OHM = 1000


class ScoredWindow(NamedTuple):
    """One measure in one window, as measured and as forecast. Arrays are [samples]."""

    samples: Integers
    """Indices into the log."""
    measured: Reals
    expected: Reals
    """[3, samples]: P10, P50 and P90."""
    score: Reals
    """Each error, in distances from the median to the band's edge."""
    is_resistive: Booleans
    """Whether the error lies on the side to which more resistance would move the voltage."""


@dataclass(frozen=True)
class Episode:
    """A period in which one measure of a cell stayed far outside its band."""

    measure: str
    """`VOLTAGE` or `TEMPERATURE`."""
    first: int
    """The index in the log of its first sample."""
    last: int
    window: ScoredWindow
    """The window in which it first showed."""
    likely_cause: str


def find_episodes(model: StateModel, kind: Kind, log: Log, since_s: float, min_score: float) -> list[Episode]:
    """Return the anomalous episodes that end after `since_s`, in which the score reached `min_score`.

    The samples before `since_s` show what is usual for the cell.
    """
    circuit = model.circuit_for(kind, log)
    origins = np.flatnonzero(np.diff(log.time_s // ORIGIN_INTERVAL_S))  # The last sample of each half hour.
    origin_times_s = log.time_s[origins]

    # Three tests, each costlier than the one before and run only on what that leaves: the circuit errs, the whole
    # model errs, and the error is unusual for the cell.
    new_origins = origins[np.searchsorted(origin_times_s, since_s - HORIZON_S) :]
    suspects = [index for batch in _in_batches(circuit, log, new_origins) for index in _screen_with_circuit(batch)]
    measures = [
        measure
        for measure, windows in _score_windows(model, circuit, log, np.array(suspects), min_score).items()
        if any(_stays_outside_band(log, window, min_score) for window in windows)
    ]
    if not measures:
        return []
    first_usual = max(0, int(np.searchsorted(origin_times_s, since_s)) - USUAL_WINDOWS)
    windows = _score_windows(model, circuit, log, origins[first_usual:], min_score)
    episodes = [episode for measure in measures for episode in _episodes_in(log, measure, windows[measure], min_score)]
    return [episode for episode in episodes if log.time_s[episode.last] > since_s]


def _in_batches(circuit: Circuit, log: Log, origins: Integers) -> Iterator[WindowBatch]:
    """Yield the origins in batches of bounded size."""
    for first in range(0, len(origins), WINDOWS_AT_ONCE):
        yield WindowBatch(circuit, log, origins[first : first + WINDOWS_AT_ONCE])


def _pick_samples_ahead(batch: WindowBatch) -> tuple[Integers, Booleans]:
    """Return a sample for each half minute of each window, and whether it exists. Both are [origins, samples].

    The samples that exist come first, and columns that no window fills are left out, which saves work in a sparse log.
    """
    edges_s = np.arange(0, HORIZON_S + 1, SAMPLE_INTERVAL_S)
    samples, exists = batch.pick_samples(edges_s, shares=np.array([0.5]))
    columns = max(1, int(exists.sum(axis=1).max()))
    order = np.argsort(-exists, axis=1, kind="stable")[:, :columns]
    return np.take_along_axis(samples, order, 1), np.take_along_axis(exists, order, 1) > 0


def _screen_with_circuit(batch: WindowBatch) -> Integers:
    """Return the log indices of those origins from which the circuit alone makes large errors.

    This is the cheap first test. A window that the circuit forecasts well is not anomalous, even if the network errs.
    """
    log = batch.log
    samples, exists = _pick_samples_ahead(batch)
    baseline = batch.circuit_forecast(samples)
    voltage_error = np.abs(log.voltage_v[samples] - baseline.voltage_v) / (MIN_ERROR_V + baseline.tolerance_v)
    temperature_error = np.abs(log.temperature_c[samples] - baseline.temperature_c) / MIN_ERROR_K
    is_large = exists & (np.fmax(voltage_error, temperature_error) > SCREENING_SHARE)
    suspects: Integers = batch.indices[is_large.sum(axis=1) >= MIN_SAMPLES]
    return suspects


def _score_windows(
    model: StateModel, circuit: Circuit, log: Log, origins: Integers, min_score: float
) -> dict[str, list[ScoredWindow]]:
    """Forecast from each origin with the whole model, and return the scored windows of each measure, in order."""
    windows: dict[str, list[ScoredWindow]] = {VOLTAGE: [], TEMPERATURE: []}
    for batch in _in_batches(circuit, log, origins):
        voltage_windows, temperature_windows = _score_batch(model, batch, min_score)
        windows[VOLTAGE] += voltage_windows
        windows[TEMPERATURE] += temperature_windows
    return windows


def _score_batch(
    model: StateModel, batch: WindowBatch, min_score: float
) -> tuple[list[ScoredWindow], list[ScoredWindow]]:
    """Return a batch's scored windows of voltage and of temperature, without the samples that cannot be judged."""
    log, circuit = batch.log, batch.circuit
    samples, exists = _pick_samples_ahead(batch)
    voltage_v, temperature_c, baseline = model.forecast(batch, samples)
    current_a = log.current_a[samples]  # [origins, samples]
    is_loaded = np.abs(current_a) > MIN_RESISTIVE_C_RATE * circuit.capacity_ah

    def score_measure(
        measured: Reals, expected: Reals, min_error: Reals | float, ends_window: Booleans
    ) -> list[ScoredWindow]:
        """Return a scored window of one measure for each origin that has enough samples to judge.

        A window is cut off at the first sample for which the mask `ends_window` is true. An error below `min_error`
        never reaches `min_score`. `expected` is [3, origins, samples], and the others are [origins, samples].
        """
        low, median, high = expected
        error = measured - median
        to_edge = np.where(error > 0, high - median, median - low)
        scores = np.abs(error) / np.maximum(to_edge, min_error / min_score)
        has_ended = np.logical_or.accumulate(ends_window, axis=1)
        is_judged = exists & np.isfinite(scores) & ~has_ended
        is_resistive = is_loaded & (error * current_a > 0)
        return [
            ScoredWindow(
                samples=samples[row, kept],
                measured=measured[row, kept],
                expected=expected[:, row, kept],
                score=scores[row, kept],
                is_resistive=is_resistive[row, kept],
            )
            for row, kept in enumerate(is_judged)
            if kept.sum() >= MIN_SAMPLES
        ]

    is_out_of_range = is_current_out_of_range(circuit, current_a)
    is_near_empty = (current_a < 0) & (voltage_v[1] < circuit.cutoff_v + NEAR_EMPTY_V)
    top_v = circuit.seen_voltage_v.high
    is_at_top = np.abs(log.voltage_v[samples] - top_v) < TOP_WITHIN_V
    is_held_full = (current_a > 0) & is_at_top & (baseline.voltage_v > top_v - NEAR_FULL_V)
    measured_v = np.where(is_held_full, np.nan, log.voltage_v[samples])
    return (
        score_measure(measured_v, voltage_v, MIN_ERROR_V + baseline.tolerance_v, is_out_of_range | is_near_empty),
        score_measure(log.temperature_c[samples], temperature_c, MIN_ERROR_K, is_out_of_range),
    )


def _episodes_in(log: Log, measure: str, windows: list[ScoredWindow], min_score: float) -> list[Episode]:
    """Return the episodes in one measure's windows. Anomalous windows that lie close together make one episode."""
    if measure == VOLTAGE:
        resistive = [window._replace(score=window.score * window.is_resistive) for window in windows]
        anomalous = _anomalous_windows(log, resistive, min_score)
        anomalous |= _anomalous_windows(log, windows, NON_RESISTIVE_FACTOR * min_score)
    else:
        anomalous = _anomalous_windows(log, windows, min_score)
    episodes: list[Episode] = []
    for index in sorted(anomalous):
        window = windows[index]
        outside = window.samples[window.score >= min_score]
        first, last = int(outside[0]), int(outside[-1])
        if episodes and log.time_s[first] - log.time_s[episodes[-1].last] < SAME_EPISODE_S:
            episodes[-1] = replace(episodes[-1], last=max(last, episodes[-1].last))
        else:
            episodes.append(Episode(measure, first, last, window, _likely_cause(log, measure, window, min_score)))
    return episodes


def _anomalous_windows(log: Log, windows: list[ScoredWindow], min_score: float) -> set[int]:
    """Return the indices of the windows whose sustained score reaches `min_score` and is unusual for the cell."""
    scores = [_sustained_score(log, window) for window in windows]
    anomalous = set()
    for index, score in enumerate(scores):
        # The window just before overlaps this one, and may hold the same fault.
        earlier = scores[max(0, index - USUAL_WINDOWS) : max(0, index - 1)]
        if score < min_score or len(earlier) < MIN_USUAL_WINDOWS:
            continue
        if score >= USUAL_SCORE_FACTOR * np.quantile(earlier, USUAL_QUANTILE):
            anomalous.add(index)
    return anomalous


def _stays_outside_band(log: Log, window: ScoredWindow, min_score: float) -> bool:
    """Return whether the window's score reaches `min_score` for long enough."""
    return bool(window.score.max() >= min_score and _sustained_score(log, window) >= min_score)


def _sustained_score(log: Log, window: ScoredWindow) -> float:
    """Return the highest score that at least `MIN_SAMPLES` samples, together lasting `MIN_DURATION_S`, all reach.

    The samples need not be consecutive. The result is 0 if the window is too short.
    """
    highest_first = np.argsort(-window.score)
    durations_s = np.maximum(log.interval_s[window.samples[highest_first]], SAMPLE_INTERVAL_S)
    rank = max(MIN_SAMPLES - 1, int(np.searchsorted(np.cumsum(durations_s), MIN_DURATION_S)))
    return float(window.score[highest_first[rank]]) if rank < len(highest_first) else 0.0


def _likely_cause(log: Log, measure: str, window: ScoredWindow, min_score: float) -> str:
    """Return the likely cause of an anomaly in words, from the sign of its errors and how they follow the current."""
    onset = int(np.argmax(window.score >= min_score))
    errors = (window.measured - window.expected[1])[onset:]
    is_high = errors[np.argmax(window.score[onset:])] > 0
    if measure == TEMPERATURE:
        return "the cell is heating, or its chamber has failed" if is_high else "a loose sensor, or a cold chamber"
    current_a = log.current_a[window.samples[onset:]]
    ohms = float(errors @ current_a / max(current_a @ current_a, 1e-9))  # By least squares.
    unexplained = np.sum((errors - ohms * current_a) ** 2)
    if ohms > 0 and unexplained < (1 - RESISTIVE_SHARE) * (errors @ errors):
        return f"a loose contact: about {MILLIOHMS_PER_OHM * ohms:.0f} mΩ more resistance"
    return "a fault in the voltage or current reading" if is_high else "self-discharge, or a sudden loss of capacity"
