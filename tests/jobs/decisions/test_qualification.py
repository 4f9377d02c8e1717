"""Verdicts on B10 life, and the account of a group's life that they share with B10 itself."""

import math

import numpy as np
import pytest
from scipy.stats import beta

from benchmarks.decisions_verdicts import AT_THE_LIMIT, verdict_shares
from tests.jobs.decisions.cells import TODAY, decided, ended, ended_around, row_of, running, verdict_on

VENTED_UNREAD = {"status": "no_data", "state": "failed"}
ARRIVED_DEAD = {"status": "below_threshold_from_start", "origin_cycle": 30}


@pytest.mark.parametrize(
    ("rows", "verdict", "words"),
    [
        ([ended(life) for life in (1900, 2000, 2100, 2050, 1950)], "pass", "5 of 5 reached"),
        ([running(900, 1500, spread=1.1)] * 6, "pass", "0 ended short"),
        ([ended(300), ended(400), *[running(500, 700)] * 4], "fail", "2 ended short"),
        ([running(500, 100)] * 4, "fail", "4 are forecast to fall short"),
        ([running(100, 5000)] * 6, "not yet", "too young"),
        ([ended(5000), ended(5100)], "not yet", "2 more cells"),
        ([ended(10), *(ended(2000 + n) for n in range(60))], "pass", "1 ended short"),
    ],
)
def test_qualification(rows, verdict, words):
    (row,) = decided(rows, target_cycles=1000).qualification.to_pylist()
    assert row["verdict"] == verdict
    assert words in row["reason"]


def test_an_open_qualification_of_strong_cells_is_known_before_the_target():
    (row,) = decided([running(100, 5000)] * 6, target_cycles=1000).qualification.to_pylist()
    assert (row["verdict"], row["known_at_age"]) == ("not yet", 600)
    assert (row["known_on"] - TODAY).days == pytest.approx(250, abs=2)


@pytest.mark.parametrize("dead", [VENTED_UNREAD, ARRIVED_DEAD, ended(40, state="failed")])
def test_a_cell_that_was_dead_on_arrival_counts_against_its_lot(dead):
    healthy = ended_around(2000, 10)
    answer = decided(healthy + [dead] * 3, target_cycles=1000)
    verdict, life = row_of(answer.qualification), row_of(answer.group_life)
    assert verdict_on(healthy)["verdict"] == "pass"
    assert (verdict["cells"], verdict["short_cells"], life["failed_cells"]) == (13, 3, 3)
    assert verdict["b10_probability"] < 0.15
    assert life["b10_life_p50"] < 50


def test_a_cell_that_has_not_started_is_left_out_and_the_verdict_says_so():
    verdict = verdict_on([*ended_around(2000, 10), {"status": "no_data"}])
    assert verdict["verdict"] == "pass"
    assert "leaves out 1 of 11 cells" in verdict["basis"]


@pytest.mark.parametrize("status", ["no_crossing", "retired", "paused", "stale"])
def test_cells_with_no_forecast_count_as_survivors_up_to_their_age(status):
    def survivors(age):
        return [{"status": status, "origin_cycle": age}] * 22

    assert verdict_on(survivors(1000))["verdict"] == "pass"
    assert verdict_on([ended(2000), *survivors(900)])["verdict"] == "not yet"


@pytest.mark.parametrize("cells", [3, 9, 19, 20, 29, 60])
@pytest.mark.parametrize("healthy", [ended(5000), running(1200, 4000, spread=1.1)])
def test_no_lot_passes_with_over_a_tenth_of_its_cells_short(cells, healthy):
    short = cells // 10 + 1
    assert verdict_on([ended(990)] * short + [healthy] * (cells - short))["verdict"] != "pass"


@pytest.mark.parametrize(("failures", "cells_needed"), [(1, 38), (2, 52)])
def test_with_failures_it_takes_the_cells_of_a_binomial_demonstration(failures, cells_needed):
    def lot_of(cells):
        return verdict_on([ended(50)] * failures + ended_around(2000, cells - failures))

    too_few, enough = lot_of(cells_needed - 1), lot_of(cells_needed)
    assert (too_few["verdict"], enough["verdict"], enough["distribution"]) == ("not yet", "pass", "none")
    assert enough["b10_probability"] == pytest.approx(beta.cdf(0.1, failures + 1, cells_needed - failures))


@pytest.mark.parametrize("failures", [[], [ended(50)], [ended(950)], [ended(50), ended(600)]])
def test_one_more_good_cell_raises_the_chance_a_little(failures):
    chances = [verdict_on(failures + ended_around(1400, cells))["b10_probability"] for cells in range(6, 42)]
    assert np.diff(chances).min() > -0.01
    assert np.diff(chances).max() < 0.05


def test_b10_is_not_interpolated_across_the_gap_between_dead_and_healthy_cells():
    life = row_of(decided([ended(400), ended(470), *ended_around(1600, 14)]).group_life)
    assert 400 <= life["b10_life_p50"] <= 470
    assert life["b10_basis"].endswith("16 measured lives")


def test_the_verdict_never_disagrees_with_the_range_of_b10():
    random, rows = np.random.default_rng(0), []
    for lot in range(60):
        lives = random.uniform(900, 2500) * random.weibull(random.uniform(3, 15), random.integers(3, 30))
        rows += [(ended(n) if n < 1100 else running(1100, n - 1099)) | {"lot": str(lot)} for n in map(math.ceil, lives)]
    answer = decided(rows, target_cycles=1000)
    verdicts = [row for row in answer.qualification.to_pylist() if row["group_by"] == "lot"]
    assert {row["verdict"] for row in verdicts} == {"pass", "fail", "not yet"}
    for row in verdicts:
        life = row_of(answer.group_life, row["group_name"])
        assert (row["verdict"] == "pass") == (life["b10_life_p10"] >= 1000)
        assert (row["verdict"] == "fail") == (life["b10_life_p90"] < 1000)


@pytest.mark.parametrize("population", AT_THE_LIMIT)
@pytest.mark.parametrize("cells", [3, 8, 22, 60])
def test_a_lot_at_the_limit_passes_at_most_one_time_in_ten(population, cells):
    """The allowance over a tenth is two standard errors of the simulation."""
    assert verdict_shares(AT_THE_LIMIT[population], cells, lots=400)["pass"] < 0.13


@pytest.mark.parametrize(
    ("rows", "rests_on", "distribution", "words"),
    [
        (ended_around(2000, 8), "measured", "Weibull", "follow a Weibull distribution"),
        (ended_around(1200, 30), "measured", "none", "assumes no distribution"),
        ([running(900, 1500, spread=1.1)] * 6, "forecast", "Weibull", "6 forecast lives"),
        ([running(1001, 300)] * 22, "measured", "none", "measurements alone"),
        ([ended(50), *[running(1001, 300)] * 20], "measured", "none", "measurements alone"),
        ([ended(300)], "measured", "none", "a single cell"),
        ([ended(2000, temperature_c=t) for t in (25.0, 45.0) * 12], "measured", "none", "differ in temperature"),
    ],
)
def test_a_verdict_says_what_it_rests_on(rows, rests_on, distribution, words):
    verdict = verdict_on(rows)
    assert (verdict["rests_on"], verdict["distribution"]) == (rests_on, distribution)
    assert words in verdict["basis"]


def test_each_cell_of_a_group_is_held_to_its_own_target():
    easy = ended_around(1000, 6, target_life=500.0)
    assert verdict_on(easy + ended_around(3000, 6, target_life=1500.0))["verdict"] == "pass"
    verdict = verdict_on(easy + ended_around(1000, 6, target_life=1500.0))
    assert (verdict["verdict"], verdict["short_cells"]) == ("fail", 6)
    assert "its own target, from 500 cycles to 1,500 cycles" in verdict["basis"]


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        ([running(50, 1900)] * 6, "not yet"),
        ([running(50, 1900)], "not yet"),
        ([{"status": "no_crossing", "origin_cycle": 100, "state": "retired"}] * 5, "not yet"),
        ([{"status": "retired", "origin_cycle": 100, "state": "retired"}] * 2, "not yet"),
        ([{"status": "no_soh_basis", "state": "retired"}] * 5, "not yet"),
        ([{"status": "no_data", "state": "retired"}] * 5, "pass"),
        ([ended(700)] * 3, "fail"),
        ([ended(700)] * 2, "fail"),
        ([ended(1900), ended(2000)], "not yet"),
        (ended_around(2000, 8), "pass"),
    ],
)
def test_the_fleet_does_not_pass_a_new_lot_on_an_old_lots_record(new, verdict):
    rows = ended_around(2000, 100, lot="old") + [row | {"lot": "new"} for row in new]
    assert verdict_on(rows)["verdict"] == verdict


def test_lots_of_one_cell_each_are_judged_together():
    rows = [ended(700), *ended_around(2000, 59)]
    assert verdict_on([row | {"lot": str(number)} for number, row in enumerate(rows)])["verdict"] == "pass"


@pytest.mark.parametrize(
    "lives", [(1400, 1700), (1125, 1250, 1440, 1560), (50, *range(1900, 2100, 7)), (900, 1000, 1500, 1600)]
)
def test_the_more_cells_that_are_asked_for_settle_the_verdict(lives):
    verdict = verdict_on([ended(life) for life in lives])
    assert (verdict["verdict"], verdict["known_at_age"]) == ("not yet", None)
    cells = len(lives) + verdict["more_cells"]
    alike = np.quantile(lives, (np.arange(cells) + 0.5) / cells, method="inverted_cdf")
    assert verdict_on([ended(int(life)) for life in alike])["verdict"] != "not yet"


def test_a_lot_on_the_limit_is_told_how_many_clean_cells_it_takes():
    lot = [ended(500)] * 2 + ended_around(2000, 18)
    verdict = verdict_on(lot)
    assert (verdict["more_cells"], "none falls short" in verdict["reason"]) == (32, True)
    assert verdict_on(lot + ended_around(2000, 32))["verdict"] == "pass"


def test_no_date_is_promised_when_the_running_cells_cannot_settle_it():
    verdict = verdict_on([ended(50), *[running(500, 1500)] * 15])
    assert (verdict["verdict"], verdict["known_at_age"], verdict["known_on"]) == ("not yet", None, None)
    assert verdict["more_cells"] >= 38 - 16


def test_the_verdict_is_in_at_the_age_that_was_promised():
    lives = [cell["eol_cycle"] for cell in ended_around(1700, 10)]
    early = verdict_on([running(200, life - 200, spread=1.4) for life in lives])
    age = round(early["known_at_age"])
    later = verdict_on([running(age, life - age, spread=1.4) if age < life else ended(life) for life in lives])
    assert (early["verdict"], early["more_cells"], later["verdict"]) == ("not yet", None, "pass")
