from datetime import date, timedelta
from types import SimpleNamespace

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from fadecast.jobs.decisions import decide
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.tables.forecasts import CELL_STATUS
from fadecast.schemas.views import FLEET_BY_LOT

TODAY = date(2026, 1, 1)
DECLARED = ("lot", "protocol", "chemistry", "temperature_c", "charge_c_rate", "storage_soc", "target_life", "state")


def ended(life, **more):
    return {"status": "past_end_of_life", "origin_cycle": life + 5, "eol_cycle": life} | more


def running(age, left, spread=1.3, **more):
    """At two cycles a day."""
    quantiles = {10: round(left / spread), 50: left, 90: round(left * spread)}
    row = {"status": "ok", "origin_cycle": age, "eol_cycle": age + left}
    for p, cycles in quantiles.items():
        row |= {f"rul_cycles_p{p}": cycles, f"eol_date_p{p}": TODAY + timedelta(days=cycles // 2)}
    return row | more


def stored(age, left, **more):
    quantiles = {"rul_days_p10": left / 1.3, "rul_days_p50": left, "rul_days_p90": left * 1.3}
    return {"status": "ok", "origin_days": age, "eol_days": age + left} | quantiles | more


def tables(rows):
    same = {"run_id": "r", "run_date": TODAY, "at_risk": False, "newly_at_risk": False}
    rows = [{"cell_id": f"c{n}"} | row for n, row in enumerate(rows)]
    status = CELL_STATUS.from_rows(same | {k: v for k, v in row.items() if k not in DECLARED} for row in rows)
    return status, pa.Table.from_pylist([{k: row.get(k) for k in ("cell_id", *DECLARED)} for row in rows])


def decided(rows, **life):
    return SimpleNamespace(**decide(*tables(rows), LifeSettings(**life)))


def band(row, name):
    return [row[f"{name}_p{p}"] for p in (10, 50, 90)]


def test_a_finished_group_has_its_measured_lives_and_a_lone_cell_its_forecast():
    (finished,) = decided([ended(life) for life in (400, 500, 900)]).group_life.to_pylist()
    assert band(finished, "median_life") == [500] * 3
    (lone,) = decided([running(100, 520)]).group_life.to_pylist()
    assert band(lone, "median_life") == pytest.approx([500, 620, 776], rel=0.015)
    assert [(day - TODAY).days for day in band(lone, "last_eol_date")] == pytest.approx([200, 260, 338], abs=5)


def test_running_cells_count_towards_the_median_and_cells_without_a_life_only_towards_the_size():
    rows = [ended(300), ended(320), *[running(400, 600)] * 3, {"status": "no_data"}]
    (group,) = decided(rows).group_life.to_pylist()
    assert (group["cells"], group["finished_cells"], group["forecast_cells"]) == (6, 2, 3)
    assert 900 < group["median_life_p50"] < 1000


def test_many_replicates_do_not_average_their_shared_error_away():
    (group,) = decided([running(100, 520)] * 200).group_life.to_pylist()
    assert group["median_life_p90"] - group["median_life_p10"] > 0.7 * (776 - 500)


def test_the_weibull_fit_is_scipys_and_its_bounds_hold_four_times_in_five():
    from scipy.stats import CensoredData, weibull_min

    from fadecast.jobs.decisions.weibull import weibull_columns

    samples = 1000 * np.random.default_rng(1).weibull(4, (400, 60))
    fits = [weibull_columns(lives[lives < 1000], [1000] * (lives >= 1000).sum()) for lives in samples]
    censored = CensoredData.right_censored(np.minimum(samples[0], 1000), samples[0] >= 1000)
    shape, _, scale = weibull_min.fit(censored, floc=0)
    assert (fits[0]["weibull_shape"], fits[0]["weibull_scale"]) == pytest.approx((shape, scale), rel=1e-4)
    b10 = weibull_min.ppf(0.1, 4, scale=1000)
    held = [fit["weibull_b10_life_p10"] < b10 < fit["weibull_b10_life_p90"] for fit in fits]
    assert np.mean(held) == pytest.approx(0.8, abs=0.05)
    assert weibull_columns([500] * 6, []) == weibull_columns([400, 500], [600] * 9) == {}


@pytest.mark.parametrize("cells", [5, 8])
def test_the_weibull_lower_bound_misses_one_small_lot_in_ten(cells):
    from fadecast.jobs.decisions.weibull import weibull_columns

    lots = 1000 * np.random.default_rng(2).weibull(4, (500, cells))
    bounds = np.array([weibull_columns(lives, [])["weibull_b10_life_p10"] for lives in lots])
    assert np.mean(bounds > 1000 * (-np.log(0.9)) ** 0.25) == pytest.approx(0.1, abs=0.03)


def pair_of(rows, group_by):
    (pair,) = [row for row in decided(rows).group_comparisons.to_pylist() if row["group_by"] == group_by]
    return pair


def test_groups_are_compared_among_cells_that_are_otherwise_alike():
    """The fast protocol is worse, but most of its cells are of a better chemistry."""
    rows = [ended(500 + n, protocol="slow", chemistry="NCA") for n in range(4)]
    rows += [ended(250 + n, protocol="fast", chemistry="NCA") for n in range(4)]
    rows += [ended(2000 + n, protocol="fast", chemistry="LFP") for n in range(9)]
    pair = pair_of(rows, "protocol")
    assert (pair["group_a"], pair["verdict"], pair["adjusted_for"], pair["cells_a"]) == ("fast", "b", "chemistry", 4)
    assert pair["life_ratio_p50"] == pytest.approx(0.5, abs=0.01)


def test_lots_that_never_ran_at_the_same_temperature_get_no_verdict():
    rows = [ended(900, lot="a", temperature_c=25.0), ended(400, lot="b", temperature_c=45.0)] * 4
    pair = pair_of(rows, "lot")
    assert (pair["verdict"], pair["probability_beyond_scatter"], pair["confounded_with"]) == (None, None, "temperature")


def test_a_recipe_that_has_a_name_for_each_temperature_still_compares_temperatures():
    rows = [ended(40_000 // t, protocol=f"P{t}", temperature_c=float(t), charge_c_rate=1.0) for t in (25, 45)] * 4
    assert pair_of(rows, "temperature")["verdict"] == "a"


@pytest.mark.parametrize(
    ("rows", "verdict", "words"),
    [
        ([ended(life) for life in (1900, 2000, 2100, 2050, 1950)], "pass", "5 of 5 reached"),
        ([running(900, 1500, spread=1.1)] * 6, "pass", "0 ended short"),
        ([ended(300), ended(400), *[running(500, 700)] * 4], "fail", "2 ended short"),
        ([running(100, 5000)] * 6, "not yet", "too young"),
        ([ended(5000), ended(5100)], "not yet", "20 more cells"),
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


def test_a_lot_whose_b10_is_just_the_target_passes_one_time_in_ten():
    lots = 1000 * np.random.default_rng(3).weibull(4, (200, 6))
    rows = [ended(int(life) + 1, lot=str(lot)) for lot, lives in enumerate(lots) for life in lives]
    verdicts = decided(rows, target_cycles=1000 * (-np.log(0.9)) ** 0.25).qualification["verdict"].to_pylist()
    assert verdicts.count("pass") / len(lots) == pytest.approx(0.1, abs=0.05)


def test_cell_status_has_labels_and_a_band_on_the_whole_life():
    first, second = decided([running(100, 520, lot="a"), ended(300)]).cell_status.to_pylist()
    assert (first["lot"], band(first, "life"), band(second, "life")) == ("a", [500, 620, 776], [300] * 3)


def test_comparisons_are_in_name_order_and_a_near_tie_of_two_cells_proves_nothing():
    rows = [running(200, 900, protocol="slow"), running(200, 300, protocol="fast")] * 3
    (pair,) = decided(rows).group_comparisons.to_pylist()
    assert (pair["group_a"], pair["group_b"]) == ("fast", "slow")
    assert pair["probability_a_outlasts_b"] < 0.01
    assert pair["life_ratio_p10"] < 500 / 1100 < pair["life_ratio_p90"]
    (pair,) = decided([ended(501, lot="a"), ended(500, lot="b")]).group_comparisons.to_pylist()
    assert (pair["probability_a_outlasts_b"], round(pair["probability_beyond_scatter"], 1)) == (1, 0.5)


def test_hundreds_of_groups_each_meet_the_best_in_a_bounded_number_of_pairs():
    pairs = decided([ended(100 + n, lot=f"{n:03}") for n in range(200)]).group_comparisons.to_pylist()
    assert len(pairs) < 4 * 200
    assert sum(pair["group_b"] == "199" for pair in pairs) == 199


def test_names_and_order_of_cells_change_nothing():
    rows = [running(100, 300 + 40 * (n % 5), lot="ab"[n % 2], temperature_c=25.0 + 10 * (n % 3)) for n in range(12)]
    rows += [ended(300 + 7 * n, lot="a") for n in range(6)]
    first, second = decided(rows), decided(rows[::-1])
    assert first.group_life == second.group_life
    names = ["cell_ids_a", "cell_ids_b"]
    assert first.group_comparisons.drop_columns(names) == second.group_comparisons.drop_columns(names)


def test_cells_in_storage_count_in_days_apart_from_the_others():
    answer = decided([stored(90, 900, lot="a"), running(100, 200, lot="a"), running(100, 300, lot="b")], target_days=50)
    lots = {(g["group_name"], g["life_unit"]): g["median_life_p50"] for g in answer.group_life.to_pylist()}
    assert (lots["a", "days"], lots["a", "cycles"]) == pytest.approx((990, 300), rel=0.001)
    assert answer.group_comparisons["life_unit"].to_pylist() == ["cycles"]
    assert answer.cell_status["target_life"].to_pylist() == [50, None, None]


@pytest.mark.parametrize(
    ("cell", "advice", "words"),
    [
        (running(500, 500), "continue", "the chance is 50 %"),
        (running(500, 2000), "stop", "over 99 % likely to meet its target of 1,000 cycles"),
        (running(500, 100), "stop", "likely to miss"),
        (running(20, 5000), "continue", "may change"),
        (running(500, 2000, status="unlike_training"), "continue", "no cell like it"),
        (running(500, 500, target_life=400.0), "stop", "has reached its target of 400 cycles"),
        (ended(700), "stop", "ended at 700 cycles, which misses"),
        (ended(700, state="retired"), None, ""),
        ({"status": "too_little_history", "origin_cycle": 2}, None, ""),
    ],
)
def test_advice(cell, advice, words):
    (row,) = decided([cell], target_cycles=1000).cell_status.to_pylist()
    assert row["advice"] == advice
    assert words in (row["advice_reason"] or "")


def test_an_outlier_is_far_from_its_own_replicates_and_sure_to_stay_so():
    rows = [ended(life, lot="a") for life in (980, 1000, 1010, 1030, 500)]
    rows += [running(50, 450, spread=3, lot="a"), ended(500, lot="b")]
    status = decided(rows).cell_status
    assert status["is_outlier"].to_pylist() == [False] * 4 + [True, False, None]
    assert status["life_vs_replicates"][4].as_py() == pytest.approx(0.505, abs=0.001)


def test_an_empty_fleet_has_no_groups():
    assert decided([]).group_life.num_rows == 0


def test_fleet_by_lot_counts_a_cell_that_outlasts_its_curve():
    beyond = {"status": "no_crossing", "origin_cycle": 900}
    rows = [ended(300), ended(500), beyond, stored(10, 90), {"status": "no_data"}]
    status, cells = tables([row | {"lot": "a"} for row in rows] + [ended(1, lot="b"), beyond | {"lot": "b"}])
    with duckdb.connect() as database:
        database.register("cell_status", status)
        database.register("cells", cells)
        found = database.sql(f"select median_life_cycles, median_life_days from ({FLEET_BY_LOT.sql}) order by lot")
        assert found.fetchall() == [(500, 100), (None, None)]
