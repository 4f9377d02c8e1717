"""The tests that are proposed next, in Python, on the command line and in the report."""

import numpy as np
import pandas as pd
import pytest

import fadecast as api
from tests.jobs.api.test_life_in_use import ROOM, lab

HOT = [(celsius, rate) for celsius in (45, 55) for rate in (1, 2)]
COOL = {"temperature_c": (20, 55)}
# Longer than any life in these labs.
TO_THE_END = 5000


@pytest.fixture(scope="module")
def answer():
    return api.forecast(*lab(HOT))


def test_a_plan_uses_every_channel_and_by_default_stays_within_what_was_tested(answer):
    plan = answer.next_tests(ROOM, 7, TO_THE_END)
    assert plan.cells.sum() == 7
    assert plan.temperature_c.between(45, 55).all()
    assert plan.charge_c_rate.between(1, 2).all()
    assert "temperature cannot be tested within what is allowed" in plan.note[0]
    assert plan.narrowing.is_monotonic_increasing
    assert (plan.band_after < plan.band_now).all()


def test_with_time_enough_the_best_test_is_near_the_use(answer):
    first = answer.next_tests(ROOM, 6, TO_THE_END, allowed=COOL).iloc[0]
    assert (first.temperature_c, first.charge_c_rate) == (25, 1)


def test_more_channels_more_time_and_a_wider_range_each_narrow_it_further(answer):
    def narrowing(channels=6, duration=TO_THE_END, allowed=COOL):
        return answer.next_tests(ROOM, channels, duration, allowed=allowed).narrowing.iloc[-1]

    assert narrowing() > max(narrowing(channels=2), narrowing(duration=300), narrowing(allowed={}))


def test_running_the_plan_narrows_the_band_about_as_much_as_was_promised(answer):
    (test,) = answer.next_tests(ROOM, 3, TO_THE_END, allowed=COOL).itertuples()
    after = api.forecast(*lab([*HOT, (test.temperature_c, test.charge_c_rate)], until=TO_THE_END))
    band = after.next_tests(ROOM, 3, TO_THE_END).band_now[0]
    assert np.log(band) == pytest.approx(np.log(test.band_after), rel=0.25)
    assert np.log(band) < 0.6 * np.log(test.band_now)


def test_candidates_are_the_only_tests_on_offer(answer):
    candidates = pd.DataFrame({"temperature_c": [55, 32], "charge_c_rate": [2, 1]})
    assert answer.next_tests(ROOM, 2, TO_THE_END, candidates=candidates).temperature_c.tolist() == [32]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"use": None}, "Give the `use`"),
        ({"channels": 0}, "`channels`"),
        ({"duration": -5}, "`duration`"),
        ({"allowed": {"temperature": (15, 45)}}, "is no condition"),
        ({"allowed": {"temperature_c": (45, 15)}}, "lower end first"),
        ({"allowed": {"mean_soc": (0.4, 0.6)}}, "declares its `mean_soc`"),
        ({"use": ROOM | {"lot": "typo"}}, "has the lot 'typo'"),
    ],
)
def test_a_plan_that_cannot_be_made_is_refused_with_its_cause(answer, change, cause):
    with pytest.raises(api.FadecastError, match=cause):
        answer.next_tests(**{"use": ROOM, "channels": 4, "duration": 1000} | change)


def test_the_command_line_and_its_report_give_the_same_plan(answer, fadecast, tmp_path):
    for name, table in zip(("cycles.csv", "cells.csv"), lab(HOT), strict=True):
        table.to_csv(tmp_path / name, index=False)
    asked = ["--use", "temperature_c=25,charge_c_rate=1", "--channels", 6, "--duration", 900]
    out = tmp_path / "out"
    code, shown, _ = fadecast(
        "forecast", tmp_path, *asked, "--allow", "temperature_c=20:55", "--no-backtest", "--out", out
    )
    plan, columns = answer.next_tests(ROOM, 6, 900, allowed=COOL), ["temperature_c", "cells", "narrowing"]

    assert (code, "tests that would most narrow" in shown) == (0, True)
    assert pd.read_csv(out / "next_tests.csv")[columns].to_numpy() == pytest.approx(plan[columns].to_numpy(float))
    assert f"should bring that down to {plan.band_after.iloc[-1]:.2f}" in (out / "report.html").read_text()
