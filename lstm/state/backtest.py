"""The backtest, which scores a new model on logs that it did not learn from, calibrates it, and decides promotion."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fadecast.lstm.state.circuit import Kind, Range
from fadecast.lstm.state.log import Log
from fadecast.lstm.state.model import CALIBRATED_SECONDS, CIRCUIT_METHOD, LSTM_METHOD, BandCalibration, StateModel
from fadecast.lstm.state.outputs import Correction
from fadecast.lstm.state.windows import FUTURE_EDGES_S, WindowBatch
from fadecast.lstm.training.model_selection import CURRENT_METHOD, Promotion, choose_model
from fadecast.schemas.arrays import Booleans, Reals
from fadecast.schemas.contract import Row
from fadecast.schemas.units import HOUR_S

MAX_ORIGINS_PER_LOG = 96
MIN_ORIGIN_INTERVAL_S = 120
# Windows overlap, so only those this far apart count as independent cases.
CASE_LENGTH_S = HOUR_S
# Two samples of each future patch are scored, this far through it.
SCORED_SHARES = np.array([0.25, 0.75])
TARGET_COVERAGE = 0.8
# Added to each half of a band, since logs that all repeat one load backtest far better than any other load will go.
ADDED_WIDTH_V = 0.0035
ADDED_WIDTH_K = 0.02
MIN_SAMPLES_TO_CALIBRATE = 50
# The shares of the network's correction among which the calibration chooses.
TRUST_CHOICES = np.linspace(0, 1, 5)
MIN_WIDENING = 0.01
# A model must err by this share less to count as better.
CLEARLY_BETTER_MARGIN = 0.05
MILLIVOLTS_PER_VOLT = 1000
ALL_SAMPLES = {"all": Range(-np.inf, np.inf)}
# Voltage is also scored within these ranges of the state of charge.
VOLTAGE_COHORTS = ALL_SAMPLES | {
    "over 50 % charge": Range(0.5, np.inf),
    "10 to 50 % charge": Range(0.1, 0.5),
    "under 10 % charge": Range(-np.inf, 0.1),
}
METHOD_DESCRIPTIONS = {
    LSTM_METHOD: "the LSTM",
    CIRCUIT_METHOD: "the plain circuit",
    CURRENT_METHOD: "the current model",
}


class SampleErrors(NamedTuple):
    """The backtest of one measure, in volts or kelvins. Every array is [samples that were forecast].

    Forecast windows overlap, so their errors are not independent. For tests of significance they are grouped into
    cases: a case is all the forecasts that start in one hour of one log.
    """

    case: Reals
    """The number of the independent case that the sample belongs to."""
    seconds_ahead: Reals
    state_of_charge: Reals
    """As the circuit expected it."""
    circuit_error: Reals
    """What was measured, less the circuit's forecast."""
    shift: Reals
    """The median, less the circuit's forecast."""
    below: Reals
    """From the median down to P10."""
    above: Reals
    """From the median up to P90."""

    @property
    def error(self) -> Reals:
        """What was measured, less the model's median."""
        return self.circuit_error - self.shift

    @property
    def mean_absolute_error(self) -> float:
        """The mean absolute error of the model's median, over all samples."""
        return float(np.abs(self.error).mean())

    def error_by_case(self) -> Reals:
        """Return the mean absolute error of each case, which is the forecasts that start in one hour of one log."""
        cases = np.unique(self.case, return_inverse=True)[1]
        return np.bincount(cases, np.abs(self.error)) / np.bincount(cases)

    def with_calibration(self, calibration: BandCalibration) -> "SampleErrors":
        """Return these samples as they would have been forecast with this calibration."""
        shift, below, above = calibration.apply(Correction(self.shift, self.below, self.above), self.seconds_ahead)
        return self._replace(shift=shift, below=below, above=above)

    def where(self, is_kept: Booleans) -> "SampleErrors":
        """Return the samples that a mask selects."""
        return SampleErrors(*(column[is_kept] for column in self))

    def within(self, state_of_charge: Range) -> "SampleErrors":
        """Return the samples whose state of charge lies in this range, without its upper end."""
        return self.where((state_of_charge.low <= self.state_of_charge) & (self.state_of_charge < state_of_charge.high))


class MethodErrors(NamedTuple):
    """The backtest of one method, on one log or pooled over several.

    A method is the new model with its LSTM, the new circuit alone, or the current model.
    """

    voltage: SampleErrors
    temperature: SampleErrors


LogBacktest = dict[str, MethodErrors]
"""The backtest of one log, by method."""


def backtest_log(candidate: StateModel, current: StateModel | None, kind: Kind, log: Log) -> LogBacktest:
    """Return the errors on one log of the candidate model, of its circuit alone, and of the current model if any.

    `candidate` must hold only that member of its ensemble which was not trained on this log.
    """
    models = {candidate.method: candidate, CIRCUIT_METHOD: replace(candidate, weights={})}
    if current:
        models[CURRENT_METHOD] = current
    count = int(np.clip((log.time_s[-1] - log.time_s[0]) / MIN_ORIGIN_INTERVAL_S, 1, MAX_ORIGINS_PER_LOG))
    origins = np.unique(np.linspace(0, len(log) - 1, count + 2).astype(np.int64)[1:-1])  # Without the log's two ends.
    return {
        method: _forecast_errors(model, WindowBatch(model.circuit_for(kind, log), log, origins))
        for method, model in models.items()
    }


def decide_promotion(candidate: StateModel, backtests: Sequence[LogBacktest]) -> Promotion:
    """Calibrate the candidate from its backtests, and return it with its scores and whether it is promoted.

    It keeps its LSTM unless the circuit alone is clearly better, and is promoted unless the current model is.
    """
    by_method = {method: [backtest[method] for backtest in backtests] for method in backtests[0]}
    new_methods = [method for method in by_method if method != CURRENT_METHOD]
    pooled = {method: _pool_logs(_cross_calibrate(by_method[method])) for method in new_methods}
    if CURRENT_METHOD in by_method:
        pooled[CURRENT_METHOD] = _pool_logs(by_method[CURRENT_METHOD])  # It has its calibration already.

    errors = {method: pooled[method].voltage.error_by_case() for method in pooled}
    best = choose_model({method: errors[method] for method in new_methods}, CLEARLY_BETTER_MARGIN)
    finalists = {method: errors[method] for method in (best, CURRENT_METHOD) if method in errors}
    is_promoted = choose_model(finalists, CLEARLY_BETTER_MARGIN) == best
    weights = candidate.weights if best == LSTM_METHOD else {}
    model = replace(candidate, weights=weights, calibration=_fit_calibrations(by_method[best]))
    return Promotion(model, is_promoted, _describe_errors(pooled, len(backtests)), _score_rows(pooled, len(backtests)))


def _forecast_errors(model: StateModel, batch: WindowBatch) -> MethodErrors:
    """Forecast the hour after each origin, and return the errors at two samples of each time slice (patch)."""
    log = batch.log
    samples, exists = batch.pick_samples(FUTURE_EDGES_S, SCORED_SHARES)
    forecast = model.forecast(batch, samples)
    baseline = forecast.baseline
    case = (log.time_s[batch.indices, None] - log.time_s[0]) // CASE_LENGTH_S

    def compare(measured: Reals, quantiles: Reals, circuit_forecast: Reals) -> SampleErrors:
        """Return one measure's errors at the samples that exist and were measured."""
        low, median, high = quantiles
        errors = SampleErrors(
            case=np.broadcast_to(case, samples.shape),
            seconds_ahead=baseline.seconds_ahead,
            state_of_charge=1 - baseline.depth / batch.circuit.empty_depth,
            circuit_error=measured - circuit_forecast,
            shift=median - circuit_forecast,
            below=median - low,
            above=high - median,
        )
        return errors.where((exists > 0) & np.isfinite(measured))

    measured_c = np.where(batch.has_temperature[:, None], log.temperature_c[samples], np.nan)
    return MethodErrors(
        voltage=compare(log.voltage_v[samples], forecast.voltage_v, baseline.voltage_v),
        temperature=compare(measured_c, forecast.temperature_c, baseline.temperature_c),
    )


def _pool_logs(logs: Sequence[MethodErrors]) -> MethodErrors:
    """Return the errors of several logs as one set."""
    return MethodErrors(_concatenate([log.voltage for log in logs]), _concatenate([log.temperature for log in logs]))


def _concatenate(parts: Sequence[SampleErrors]) -> SampleErrors:
    """Concatenate several logs' forecast errors, and renumber `case` so that no two logs share a number.

    A case is the forecasts that start in one hour of one log. Tests of significance treat cases as independent.
    """
    renumbered = [part._replace(case=part.case * len(parts) + index) for index, part in enumerate(parts)]
    return SampleErrors(*map(np.concatenate, zip(*renumbered, strict=True)))


def _cross_calibrate(logs: Sequence[MethodErrors]) -> list[MethodErrors]:
    """Calibrate each half of the logs by the other, so that no band is scored on the errors that set it."""
    for_even_logs = _fit_calibrations(logs[1::2])
    for_odd_logs = _fit_calibrations(logs[::2])
    calibrated = []
    for index, log in enumerate(logs):
        voltage, temperature = for_odd_logs if index % 2 else for_even_logs
        calibrated.append(
            MethodErrors(log.voltage.with_calibration(voltage), log.temperature.with_calibration(temperature))
        )
    return calibrated


def _fit_calibrations(logs: Sequence[MethodErrors]) -> tuple[BandCalibration, BandCalibration]:
    """Return the calibrations of voltage and of temperature that suit these logs' errors."""
    if not logs:
        return BandCalibration(), BandCalibration()
    pooled = _pool_logs(logs)
    return _fit_calibration(pooled.voltage, ADDED_WIDTH_V), _fit_calibration(pooled.temperature, ADDED_WIDTH_K)


def _fit_calibration(errors: SampleErrors, added_width: float) -> BandCalibration:
    """Return the calibration that suits one measure's errors, with `added_width` passed on to it unchanged.

    Its `trust`, the share of the network's correction to apply, is the one with the least absolute error. Its
    `widening`, the factor on the band's width, is the one at which the bands then cover 80 %. With too few samples, or
    a network that has diverged, the result is the calibration that changes nothing.
    """
    if len(errors.case) < MIN_SAMPLES_TO_CALIBRATE or not np.isfinite(errors.shift).all():
        return BandCalibration()
    trust = float(min(TRUST_CHOICES, key=lambda share: np.abs(errors.circuit_error - share * errors.shift).mean()))
    error = errors.circuit_error - trust * errors.shift
    widening_to_cover = np.maximum(error / errors.above, -error / errors.below)
    log_time_ratios = np.log((1 + errors.seconds_ahead[:, None]) / CALIBRATED_SECONDS)  # [samples, calibrated times]
    nearest_time = np.abs(log_time_ratios).argmin(axis=1)
    widening = []
    for index in range(len(CALIBRATED_SECONDS)):
        needed = widening_to_cover[nearest_time == index]
        if len(needed) < MIN_SAMPLES_TO_CALIBRATE:
            needed = widening_to_cover
        widening.append(max(float(np.quantile(needed, TARGET_COVERAGE)), MIN_WIDENING))
    return BandCalibration(trust, tuple(widening), added_width)


def _describe_errors(pooled: Mapping[str, MethodErrors], log_count: int) -> str:
    """Return the sentence for `models.reason`, which gives each method's mean error of voltage."""
    listing = ", ".join(
        f"{MILLIVOLTS_PER_VOLT * errors.voltage.mean_absolute_error:.1f} mV for {METHOD_DESCRIPTIONS[method]}"
        for method, errors in pooled.items()
    )
    return f"On {log_count} log(s), the mean error of voltage over the next hour is {listing}."


def _score_rows(pooled: Mapping[str, MethodErrors], log_count: int) -> list[Row]:
    """Return the rows of `accuracy`, one for each method, measure and cohort with samples. Errors are in mV and K."""
    circuit = pooled[CIRCUIT_METHOD]
    rows = []
    for method, (voltage, temperature) in pooled.items():
        for measure, errors, circuit_errors, cohorts, scale in (
            ("voltage", voltage, circuit.voltage, VOLTAGE_COHORTS, MILLIVOLTS_PER_VOLT),
            ("temperature", temperature, circuit.temperature, ALL_SAMPLES, 1),
        ):
            for cohort, state_of_charge in cohorts.items():
                selected = errors.within(state_of_charge)
                baseline = circuit_errors.within(state_of_charge)
                if len(selected.case) and len(baseline.case):
                    key: Row = {"method": method, "cohort": cohort, "measure": measure, "cells": log_count}
                    rows.append(key | _score(selected, baseline, scale))
    return rows


def _score(errors: SampleErrors, baseline: SampleErrors, scale: float) -> Row:
    """Return the columns `error`, `bias`, `coverage` and `skill` of a row of `accuracy`.

    `scale` converts the first two to the table's unit. The bias is positive if the forecast is too high. The skill is
    the share by which the error is smaller than that of `baseline`.
    """
    return {
        "error": scale * errors.mean_absolute_error,
        "bias": -scale * float(errors.error.mean()),
        "coverage": float(np.mean((-errors.below <= errors.error) & (errors.error <= errors.above))),
        "skill": 1 - errors.mean_absolute_error / max(baseline.mean_absolute_error, 1e-9),
    }
