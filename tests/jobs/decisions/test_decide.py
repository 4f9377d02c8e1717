import duckdb
import numpy as np
import pytest

from fadecast.schemas.views import FLEET_BY_LOT
from tests.jobs.decisions.cells import TODAY, band, decided, ended, running, stored, tables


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

    from fadecast.jobs.decisions.weibull_fit import weibull_columns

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
    from fadecast.jobs.decisions.weibull_fit import weibull_columns

    lots = 1000 * np.random.default_rng(2).weibull(4, (500, cells))
    bounds = np.array([weibull_columns(lives, [])["weibull_b10_life_p10"] for lives in lots])
    assert np.mean(bounds > 1000 * (-np.log(0.9)) ** 0.25) == pytest.approx(0.1, abs=0.03)


def test_cell_status_has_labels_and_a_band_on_the_whole_life():
    first, second = decided([running(100, 520, lot="a"), ended(300)]).cell_status.to_pylist()
    assert (first["lot"], band(first, "life"), band(second, "life")) == ("a", [500, 620, 776], [300] * 3)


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
