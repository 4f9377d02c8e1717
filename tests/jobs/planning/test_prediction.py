import pytest

from fadecast.jobs.catalog import STEPS
from fadecast.jobs.planning.prediction import executor_units, fit_step, time_units
from fadecast.jobs.planning.work import Amount, Work


def ingest(size=0):
    return Work("ingest", STEPS["ingest"].spark, Amount(size))


def true_seconds(size, executors):
    return 50 + 0.2 * size / executors + 4 * (executors - 1)


def past(size, executors, **changes):
    return {
        "step": "ingest",
        "mode": "yarn-cluster",
        "attempt": 1,
        "planned_at": size,
        "outcome": "succeeded",
        "work_size": size,
        "work_windows": 0,
        "work_exchanges": None,
        "executors": executors,
        "executor_cores": 1,
        "speed": 1,
        "seconds": true_seconds(size, executors),
        "executor_peak_mb": 300 + 0.1 * size / executors,
        "driver_peak_mb": None,
    } | changes


HISTORY = [past(size, executors) for size in (100, 1000, 3000) for executors in (1, 2, 8)]


def test_history_predicts_a_size_and_a_request_that_it_has_not_seen():
    model, work = fit_step(ingest(), "yarn-cluster", HISTORY), ingest(10_000)

    assert model.time.predict(time_units(work, 4, 1, 1)) == pytest.approx(true_seconds(10_000, 4), rel=0.1)
    assert model.executor_memory.predict(executor_units(work, 4, 1)) == pytest.approx(550, rel=0.1)


def test_one_attempt_already_sets_the_pace():
    model = fit_step(ingest(), "yarn-cluster", [past(1000, 2)])

    assert model.time.predict(time_units(ingest(1000), 2, 1, 1)) == pytest.approx(true_seconds(1000, 2))


def test_the_margin_narrows_with_history_and_widens_with_noise():
    noisy = [row | {"seconds": row["seconds"] * (1.4 if n % 2 else 0.7)} for n, row in enumerate(HISTORY)]
    none, steady, erratic = (fit_step(ingest(), "yarn-cluster", rows).time.margin for rows in ([], HISTORY, noisy))

    assert steady < 0.15 < 0.3 < erratic < none


@pytest.mark.parametrize(
    "difference", [{"outcome": "failed"}, {"outcome": "idle"}, {"attempt": 2}, {"mode": "local"}, {"step": "train"}]
)
def test_attempts_that_say_nothing_of_a_whole_step_are_left_out(difference):
    assert fit_step(ingest(), "yarn-cluster", [past(1000, 2, **difference)]).time.attempts == 0
