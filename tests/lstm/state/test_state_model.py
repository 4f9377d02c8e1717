from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks.drive_logs import CAPACITY_AH, KIND, STEPPED_CUTOFF_V, drive_log, stepped_log
from benchmarks.train_problems import drive_logs
from fadecast.jobs.simulator.samples import OPEN_CIRCUIT_V, STATE_OF_CHARGE
from fadecast.lstm.state import thermal
from fadecast.lstm.state.anomalies import find_episodes
from fadecast.lstm.state.backtest import backtest_log, decide_promotion
from fadecast.lstm.state.circuit import Kind
from fadecast.lstm.state.fitting import fit_circuit
from fadecast.lstm.state.folder import from_files, to_files
from fadecast.lstm.state.load_forecast import Load, forecast_load, routine_load
from fadecast.lstm.state.log import low_pass
from fadecast.lstm.state.model import StateModel
from fadecast.lstm.state.problem import POOL_STEPS, StateProblem, make_network, training_windows
from fadecast.lstm.state.windows import WindowBatch
from fadecast.lstm.training.collectives import SingleWorkerGroup
from fadecast.lstm.training.job import TrainingJob
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings.train import TrainSettings

FOLDS = {f"drive-{number}": number if number < 2 else -1 for number in range(10)}


@pytest.fixture(scope="module")
def untrained():
    return StateModel((fit_circuit(KIND, [drive_log(name) for name in FOLDS]),), make_network(8))


@pytest.fixture(scope="module")
def circuit(untrained):
    return decide_promotion(untrained, [backtest_log(untrained, None, KIND, drive_log("held out"))]).model


@pytest.fixture(scope="module")
def trained(untrained):
    problem = StateProblem(untrained.network, FOLDS, partial(drive_logs, untrained.circuits[0]), 200)
    job = TrainingJob(problem, TrainSettings(steps=200, batch=16, learning_rate=0.02, sync_steps=50))
    return replace(untrained, weights=job(SingleWorkerGroup()).weights)


def ask(model, log, origin, rows=600, kind=KIND):
    """The answer for the next rows of a log, and its error in volts."""
    ahead = log[origin : origin + rows]
    found = forecast_load(model, kind, log[:origin], Load(ahead.time_s - log.time_s[origin - 1], ahead.current_a))
    return found, np.abs(found.voltage_v[1] - ahead.voltage_v).mean()


def test_the_filter_is_exact_for_uneven_intervals():
    intervals = np.random.default_rng(0).exponential(0.05, 300)
    np.testing.assert_allclose(low_pass(np.ones(300), intervals), 1 - np.exp(-np.cumsum(intervals)), atol=2e-4)


def test_the_lstm_beats_the_circuit_on_logs_that_it_has_not_seen_and_is_scored_by_state_of_charge(trained):
    backtests = [backtest_log(trained.only_member(k), None, KIND, drive_log(f"drive-{k}")) for k in (0, 1)]
    promotion = decide_promotion(trained, backtests)
    scores = {(score["method"], score["measure"]): score for score in promotion.scores if score["cohort"] == "all"}
    assert (promotion.model.method, promotion.is_promoted) == ("lstm", True)
    assert scores["lstm", "voltage"]["error"] < scores["circuit", "voltage"]["error"]
    assert 0.7 < scores["lstm", "voltage"]["coverage"] < 0.97
    errors = {score["cohort"]: score["error"] for score in promotion.scores if score["measure"] == "voltage"}
    assert errors["over 50 % charge"] < errors["all"] < errors["under 10 % charge"]


def test_a_band_is_scored_on_other_logs_than_those_that_set_it(untrained):
    quiet = drive_log("quiet")
    noisy = replace(quiet, voltage_v=quiet.voltage_v + np.random.default_rng(0).normal(0, 0.05, len(quiet)))
    scores = decide_promotion(untrained, [backtest_log(untrained, None, KIND, log) for log in (quiet, noisy)]).scores
    # The noisy log's band covers all of the quiet one, whose band covers little of it.
    assert 0.5 < scores[0]["coverage"] < 0.65


def to_its_end(log, rows):
    """The log before its last rows, and their load, which goes on for as long again."""
    ahead = log[-rows:]
    return log[:-rows], Load(10.0 * np.arange(1, 2 * rows + 1), np.tile(ahead.current_a, 2))


def test_the_circuit_has_one_sharp_knee_for_cells_that_differ_in_capacity():
    logs = [stepped_log(f"cell-{number}", health) for number, health in enumerate(np.linspace(0.7, 1, 16))]
    model = StateModel((fit_circuit(KIND, logs),), make_network(8))
    errors_v = []
    for log in (stepped_log("new", health) for health in (0.72, 0.85, 0.98)):
        found = forecast_load(model, KIND, *to_its_end(log, 6), STEPPED_CUTOFF_V)
        errors_v.append(np.abs(found.voltage_v[1, :6] - log.voltage_v[-6:]).mean())
        assert found.cutoff_seconds[1] == pytest.approx(60, abs=30)
    assert np.mean(errors_v) < 0.1


def test_the_network_does_not_correct_a_knee_that_the_logs_show_only_once(trained):
    weights = {name: np.zeros_like(values) for name, values in trained.weights.items()}
    weights["output/bias"][:, 0] = 5  # 50 mV, everywhere.
    circuit, log = fit_circuit(KIND, [stepped_log("only")]), stepped_log("only")
    corrected, plain = (
        ask(StateModel((circuit,), trained.network, variant), log, 50, len(log) - 52)[0].voltage_v[1]
        for variant in (weights, {})
    )
    assert (corrected - plain)[0] > 0.04
    assert (corrected - plain)[-1] < 0.01


def test_a_cut_off_is_found_even_if_the_network_holds_the_voltage_above_it(trained):
    logs = [stepped_log(f"cell-{number}") for number in range(8)]
    weights = {name: np.zeros_like(values) for name, values in trained.weights.items()}
    weights["output/bias"][:, 2] = -8  # The steeper the circuit falls, the more is added.
    model = replace(trained, circuits=(fit_circuit(KIND, logs),), weights=weights)
    past, load = to_its_end(stepped_log("new"), 60)
    found = forecast_load(model, KIND, past, load, STEPPED_CUTOFF_V)
    is_at_cutoff = found.voltage_v[1] < STEPPED_CUTOFF_V + 0.015
    assert 550 < found.cutoff_seconds[1] < next(iter(load.seconds_ahead[is_at_cutoff]), np.inf)


@pytest.mark.parametrize(
    ("version", "measure", "field"),
    [(1, "voltage", "voltage_v"), (2, "voltage", "voltage_v"), (2, "temperature", "temperature_c")],
)
def test_a_model_of_an_earlier_format_answers_as_it_did(version, measure, field):
    stored = Path(__file__).with_name(f"format_{version}")
    model = from_files({file.name: file.read_bytes() for file in stored.iterdir()})
    found, _ = ask(model, stepped_log("new"), 200, rows=30)
    np.testing.assert_allclose(getattr(found, field), np.loadtxt(stored / f"{measure}.txt"), atol=1e-5)


def heated_by_its_losses(name):
    """Return a drive log whose cell warms by current times overpotential, which is not the square of the current."""
    log = drive_log(name)
    c_rate = log.current_a / CAPACITY_AH
    overpotential_v = log.voltage_v - np.interp(1 + log.charge_ah / CAPACITY_AH, STATE_OF_CHARGE, OPEN_CIRCUIT_V)
    return replace(log, temperature_c=log.ambient_c + 40 * low_pass(c_rate * overpotential_v, log.interval_s / 300))


def test_the_temperature_follows_the_power_that_the_circuit_dissipates(monkeypatch):
    def error_k():
        model = StateModel((fit_circuit(KIND, [*map(heated_by_its_losses, FOLDS)]),), make_network(8))
        errors_k = [
            ask(model, log, origin)[0].temperature_c[1] - log.temperature_c[origin : origin + 600]
            for log in map(heated_by_its_losses, ("new", "newer"))
            for origin in range(600, 5400, 900)
        ]
        return np.sqrt(np.mean(np.square(errors_k)))

    with_dissipation_k = error_k()
    monkeypatch.setattr(thermal, "_dissipation_by_knot", lambda circuit, log: {})
    assert with_dissipation_k < 0.85 * error_k()


def test_a_diverged_network_gives_way_to_the_circuit_and_a_worse_model_is_not_promoted(trained, circuit):
    diverged = replace(trained, weights={name: values * np.nan for name, values in trained.weights.items()})
    bent = replace(circuit.circuits[0], table=circuit.circuits[0].table[:, :, ::-1].copy())
    logs = [drive_log(f"other-{number}") for number in range(4)]
    assert (
        decide_promotion(diverged, [backtest_log(diverged, None, KIND, log) for log in logs]).model.method == "circuit"
    )
    worse = replace(circuit, circuits=(bent,))
    assert not decide_promotion(worse, [backtest_log(worse, circuit, KIND, log) for log in logs]).is_promoted


def test_a_window_reads_nothing_measured_after_its_origin(untrained):
    log = drive_log("any")
    later = np.arange(len(log)) > 2000
    changed = replace(log, voltage_v=log.voltage_v + later, temperature_c=log.temperature_c + later)
    first, second = (
        training_windows(WindowBatch(untrained.circuits[0], variant, np.array([2000])), np.random.default_rng(0))
        for variant in (log, changed)
    )
    for name in ("patches", "samples"):
        np.testing.assert_allclose(first[name], second[name], atol=1e-4)


def test_a_streams_windows_depend_on_the_turn_and_not_on_what_else_the_worker_holds(untrained):
    problem = StateProblem(
        untrained.network,
        dict.fromkeys(map(str, range(600)), -1),
        partial(drive_logs, untrained.circuits[0]),
        2 * POOL_STEPS,
    )

    def window(streams, step):
        shard = problem.load(streams)
        return shard.pool(step).inputs.samples[shard.rows(np.array([streams.index("7")]), np.array([[0.5]]))]

    np.testing.assert_equal(window(["7"], POOL_STEPS), window(["3", "7"], POOL_STEPS))
    assert not np.array_equal(window(["7"], POOL_STEPS), window(["7"], 0))


def thinned(log):
    kept = np.flatnonzero(np.diff(log.current_a, append=0))
    columns = ("time_s", "current_a", "charge_ah", "voltage_v", "temperature_c")
    return replace(log, **{name: getattr(log, name)[kept] for name in columns})


@pytest.mark.parametrize(
    ("log", "origin"),
    [
        pytest.param(drive_log("new"), 3000, id="like the others"),
        pytest.param(drive_log("new")[2500:], 900, id="starting half empty"),
        pytest.param(drive_log("new", health=0.75), 3000, id="aged"),
        pytest.param(thinned(drive_log("new")), 400, id="a row for each change of current"),
    ],
)
def test_the_circuit_finds_a_cells_charge_and_age_from_its_log(circuit, log, origin):
    found, error_v = ask(circuit, log, origin, rows=round(600 * len(log) / np.ptp(log.time_s)))
    assert error_v < 0.015
    assert set(found.caution) == {None}
    assert found.charge_left_ah[0] == pytest.approx(log.charge_ah[origin] - log.charge_ah[-1], abs=0.1 * CAPACITY_AH)


def test_a_log_without_temperature_gets_a_forecast_of_voltage_alone(circuit):
    log = drive_log("new")
    found, error_v = ask(circuit, replace(log, temperature_c=np.full(len(log), np.nan)), 3000)
    assert error_v < 0.015
    assert np.isnan(found.temperature_c).all()


def test_an_undeclared_cell_gets_the_circuit_that_fits_it(circuit):
    def phosphate(name):
        log = drive_log(name)
        return replace(log, voltage_v=2.2 + 0.3 * log.voltage_v)

    both = replace(circuit, circuits=(*circuit.circuits, fit_circuit(Kind("LFP", 3), [*map(phosphate, "abcde")])))
    assert max(ask(both, log, 3000, kind=Kind(None, None))[1] for log in (drive_log("a"), phosphate("a"))) < 0.015


def test_the_time_to_cut_off_is_found_between_the_rows_of_a_load(circuit):
    log = drive_log("new")[:3000]
    left_s = 3600 * (CAPACITY_AH + log.charge_ah[-1]) / 3
    low, median, high = forecast_load(circuit, KIND, log, Load(np.array([3600.0]), np.array([-3.0]))).cutoff_seconds
    assert low < median <= high
    assert low < 0.98 * left_s, "P10 allows for a cell that is a little smaller than last time."
    assert 0.8 * left_s < median < left_s
    assert forecast_load(circuit, KIND, log, Load(np.array([60.0]), np.array([-3.0]))).cutoff_seconds == [None] * 3


@pytest.mark.parametrize(
    ("seconds", "current_a", "warmer_k", "caution"),
    [
        (20, -40, 0, "current is beyond"),
        (20, -1, 70, "temperature is beyond"),
        (3000, 1.5, 0, "past the"),
        (4000, 0, 0, "an hour"),
    ],
)
def test_what_the_model_has_not_seen_is_flagged(circuit, seconds, current_a, warmer_k, caution):
    log = drive_log("new")[:1000]
    log = replace(log, temperature_c=log.temperature_c + warmer_k)
    found = forecast_load(circuit, KIND, log, Load(np.array([10.0, seconds]), np.array([0.0, current_a])))
    assert caution in found.caution[1]
    assert found.caution[0] is None or warmer_k


def test_a_short_logs_routine_is_its_mean_current():
    log = drive_log("new")[:1000]
    np.testing.assert_allclose(routine_load(log).current_a, log.current_a.mean(), rtol=0.01)


@pytest.mark.parametrize(("ohms", "kelvins", "cause"), [(0, 0, None), (0.1, 0, "loose contact"), (0, 6, "heating")])
def test_a_fault_is_one_episode_with_its_likely_cause(circuit, ohms, kelvins, cause):
    log = drive_log("slow", samples=20_000)
    since = log.time_s > 13_000
    faulty = replace(
        log,
        voltage_v=log.voltage_v + since * ohms * log.current_a * 3,
        temperature_c=log.temperature_c + since * kelvins,
    )
    episodes = find_episodes(circuit, KIND, faulty, 0, 6)
    assert [cause in episode.likely_cause and 13_000 < episode.first < 13_600 for episode in episodes] == [True] * bool(
        cause
    )


@pytest.mark.parametrize(("volts", "found"), [(0.02, False), (0.2, True)])
def test_a_voltage_reading_that_jumps_is_reported_if_the_jump_is_large(circuit, volts, found):
    log = drive_log("slow", samples=20_000)
    faulty = replace(log, voltage_v=log.voltage_v + (log.time_s > 13_000) * volts)
    assert len(find_episodes(circuit, KIND, faulty, 0, 6)) == found


@pytest.mark.parametrize(("seconds_to_empty", "found"), [(260_000, False), (26_000, True)])
def test_a_hold_at_the_top_voltage_is_reported_only_in_a_cell_that_is_far_from_full(circuit, seconds_to_empty, found):
    discharge = drive_log("slow", samples=seconds_to_empty)[:13_000]
    charged = discharge.followed_by(np.arange(1.0, 601), np.full(600, 0.4))
    held = replace(charged, voltage_v=np.nan_to_num(charged.voltage_v, nan=circuit.circuits[0].seen_voltage_v.high))
    assert len(find_episodes(circuit, KIND, held, 0, 6)) == found


def test_a_stored_model_forecasts_as_before_and_damage_is_noticed(trained):
    files = to_files(trained)
    before, after = (ask(model, drive_log("new"), 3000)[0].voltage_v for model in (trained, from_files(files)))
    np.testing.assert_equal(before, after)
    with pytest.raises(FadecastError, match="damaged"):
        from_files(files | {"model.json": files["model.json"].replace(b"1", b"2", 5)})
