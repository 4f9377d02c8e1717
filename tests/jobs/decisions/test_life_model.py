"""The life model, on made-up lives whose law is known."""

import json
import math
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from fadecast.jobs.decisions import decide
from fadecast.jobs.decisions.life_in_use import lives_at
from fadecast.jobs.decisions.model_set import LifeModels
from fadecast.jobs.decisions.projection import Projection
from fadecast.jobs.decisions.read_lives import read_lives
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.life import LifeSettings
from fadecast.schemas.settings.use import Use
from fadecast.schemas.tables.forecasts import CELL_STATUS
from fadecast.schemas.tables.ingest import CELLS
from tests.jobs.decisions.cells import TODAY

FADE = {"initial_soh": 1.0, "eol_soh": 0.8, "threshold": "80 % of nominal capacity"}


def finished(life, unit="cycles", **declared):
    """Three replicates that ended around this life."""
    ended = FADE | {"status": "past_end_of_life", "life_unit": unit, "origin_cycle": 500, "soh": 0.79}
    ended["fade_exponent"] = 1.0
    lives = (0.97 * life, life, 1.03 * life)
    return [ended | dict.fromkeys(("age", "life_p10", "life_p50", "life_p90"), each) | declared for each in lives]


def checked_twice(days, soh, **declared):
    young = {"status": "too_little_history", "life_unit": "days", "origin_cycle": 2, "origin_days": days, "age": days}
    return [FADE | young | {"soh": soh} | declared]


def tables(*test_points):
    rows = [row | {"cell_id": f"c{n}"} for n, row in enumerate(row for point in test_points for row in point)]
    run = {"run_id": "r", "run_date": TODAY, "at_risk": False, "newly_at_risk": False}
    statuses = pa.Table.from_pylist([run | row for row in rows], CELL_STATUS.schema)
    known = {*CELL_STATUS.schema.names, *CELLS.schema.names}
    defaults = {"state": "active", "soh_basis": "regular"}
    cells = [defaults | row | {"extras": json.dumps({name: row[name] for name in row.keys() - known})} for row in rows]
    return statuses, pa.Table.from_pylist(cells, CELLS.schema)


def models_of(*test_points, **life):
    return LifeModels(read_lives(*tables(*test_points), LifeSettings(**life)))


def life_at(models, **asked):
    return lives_at(models, [Use(**asked)])[0]


def table_of(name, *test_points, **life):
    return decide(*tables(*test_points), LifeSettings(**life))[name].to_pylist()


def arrhenius(celsius, at_35=1000):
    return at_35 * math.exp(0.4 / 8.617e-5 * (1 / (celsius + 273.15) - 1 / 308.15))


def hot_lab(scale=1, **declared):
    return [finished(scale * arrhenius(celsius), temperature_c=celsius, **declared) for celsius in (35, 45, 55)]


def test_a_hot_test_leaves_room_for_plating_in_the_cold_but_a_storage_test_does_not():
    cycled = life_at(models_of(*hot_lab(charge_c_rate=1)), temperature_c=15)
    stored = life_at(models_of(*hot_lab(unit="days")), temperature_c=15)

    assert cycled["life_p10"] < arrhenius(35) / 1.5
    assert cycled["life_p50"] / cycled["life_p10"] > 1.2 * cycled["life_p90"] / cycled["life_p50"]
    assert "plating" in cycled["note"]
    assert stored["life_p10"] > arrhenius(35)
    assert stored["life_p50"] == pytest.approx(arrhenius(15), rel=0.1)


def test_a_cold_test_that_shows_no_plating_narrows_that_band():
    cold = finished(arrhenius(10), temperature_c=10, charge_c_rate=1)
    assert life_at(models_of(cold, *hot_lab(charge_c_rate=1)), temperature_c=15)["life_p10"] > 1.5 * arrhenius(35)


def test_a_life_in_kwh_far_below_one_is_the_life_in_ah_scaled():
    in_ah = life_at(models_of(*hot_lab(unit="ah")), temperature_c=25)
    in_kwh = life_at(models_of(*hot_lab(1e-6, unit="kwh")), temperature_c=25)
    for name in ("life_p10", "life_p50", "life_p90"):
        assert in_kwh[name] == pytest.approx(1e-6 * in_ah[name], rel=0.01)


def test_half_depth_gives_twice_the_cycles_for_the_same_throughput():
    def life(unit):
        models = models_of(finished(1000, unit, depth_of_discharge=1))
        return life_at(models, depth_of_discharge=0.5)["life_p50"]

    assert life("cycles") == pytest.approx(2 * life("equivalent_cycles"), rel=0.05)
    assert 1000 < life("equivalent_cycles") < 3000


def test_cycled_cells_counted_in_days_have_a_model_of_their_own():
    cycled, stored = hot_lab(0.1, unit="days", charge_c_rate=1), hot_lab(unit="days", storage_soc=0.5)
    models = models_of(*cycled, *stored)

    shelf_life = life_at(models, temperature_c=45, storage_soc=0.5)
    assert shelf_life == life_at(models_of(*stored), temperature_c=45, storage_soc=0.5)
    assert life_at(models, temperature_c=45, days_per_year=300)["test_kind"] == "stored"
    assert life_at(models, temperature_c=45, charge_c_rate=1)["life_p50"] == pytest.approx(arrhenius(45, 100), rel=0.05)
    assert [row["test_kind"] for row in table_of("effects", *cycled, *stored)] == ["cycled", "stored"]
    with pytest.raises(UsageError, match="No cell in storage"):
        life_at(models_of(*cycled), storage_soc=0.5)


def test_cells_with_two_check_ups_give_lives_from_their_loss():
    points = [checked_twice(60, 1 - 0.2 * (60 / arrhenius(c)) ** 0.6, temperature_c=c) for c in (25, 35, 45, 55)]
    told = life_at(models_of(*points), temperature_c=40)

    assert told["life_p50"] == pytest.approx(arrhenius(40), rel=0.15)
    assert "early loss alone" in told["note"]


@pytest.mark.parametrize("young", [checked_twice(2, 0.99), checked_twice(60, 0.999), checked_twice(60, 0.9)])
def test_a_young_cell_does_not_move_the_life_of_its_finished_replicates(young):
    old = finished(1000, "days")
    assert life_at(models_of(old, young)) == life_at(models_of(old))


def test_without_a_chemistry_the_band_spans_those_of_the_lab():
    told = life_at(models_of(finished(500, chemistry="NCA"), finished(2000, chemistry="LFP")))
    assert 350 < told["life_p10"] < 520 < 1900 < told["life_p90"] < 2800


def test_a_label_may_be_spelt_as_cells_csv_takes_it():
    models = models_of(finished(500, chemistry="NCA", lot="7"), finished(2000, chemistry="LFP", lot="8"))
    assert life_at(models, chemistry="nca", lot="7.0") == life_at(models, chemistry="NCA", lot="7")


def test_a_threshold_is_answered_for_only_if_some_cells_end_there():
    models = models_of(finished(1000) * 2, finished(400, threshold="90 % of nominal capacity"))

    assert life_at(models, eol_threshold=0.9)["life_p50"] == pytest.approx(400, rel=0.1)
    with pytest.raises(UsageError, match="Forecast again with that `eol_threshold`"):
        life_at(models, eol_threshold=0.7)


WINDOWS = [(1.0, 0.5), (0.8, 0.4), (0.6, 0.3), (0.6, 0.3), (0.2, 0.1), (0.2, 0.2), (0.7, 0.35)]


def windows_lab():
    return [finished(1000 / depth, depth_of_discharge=depth, mean_soc=soc) for depth, soc in WINDOWS]


def test_effects_sweep_only_through_cycles_that_fit_between_empty_and_full():
    depth, soc = table_of("effects", *windows_lab())
    assert (depth["highest"], depth["held_at"]) == (1, "mean SOC 0.5")
    assert (soc["lowest"], soc["held_at"]) == (0.1, "depth of discharge 0.2")


def test_a_condition_that_is_left_out_never_makes_an_impossible_cycle():
    models = models_of(*windows_lab())
    assert "usual mean SOC 0.5" in life_at(models, depth_of_discharge=1)["note"]
    with pytest.raises(UsageError, match="Give a depth that fits"):
        life_at(models, mean_soc=0.1)


def test_the_longest_life_is_at_a_tested_value():
    lives = {0: 300, 25: 1000, 45: 700}
    (effect,) = table_of("effects", *(finished(life, temperature_c=celsius) for celsius, life in lives.items()))
    assert effect["longest_life_at"] == 25


def mixed_lab():
    return models_of(*hot_lab(charge_c_rate=1, discharge_c_rate=1), *hot_lab(5, unit="days", storage_soc=0.5))


@pytest.mark.parametrize(
    ("parts", "note"),
    [
        ([{"cycles_per_year": 240}, {"days_per_year": 340}], None),
        ([{"cycles_per_year": 240}, {"days_per_year": 100}], "take 120 days a year, and the other 245 are not counted"),
        ([{"days_per_year": 100}], "the other 265 are not counted"),
        ([{"cycles_per_year": 240}], "No time at rest is counted"),
        ([{"cycles_per_year": 2400}, {"days_per_year": 300}], "500 days, which is more than a year"),
    ],
)
def test_a_projection_says_how_much_of_the_year_it_counts(parts, note):
    told = Projection(mixed_lab(), [Use(**part) for part in parts]).year_note
    assert told is None if note is None else note in told


def test_a_mix_of_cycling_and_storage_allows_for_the_error_of_adding_them():
    def band(*parts):
        life = Projection(mixed_lab(), [Use(temperature_c=45, **part) for part in parts]).life_years
        return life.p90 / life.p10

    assert band({"cycles_per_year": 240}, {"days_per_year": 1}) > 1.1 * band({"cycles_per_year": 240})


def test_an_hourly_year_takes_little_memory_and_gives_the_life_of_its_daily_means():
    models, random = mixed_lab(), np.random.default_rng(0)
    celsius = np.sort(random.uniform(35, 55, 8760))
    hours = [Use(temperature_c=each, days_per_year=1 / 24) for each in celsius]
    days = [Use(temperature_c=each, days_per_year=1) for each in celsius.reshape(365, 24).mean(axis=1)]
    by_day = Projection(models, days).life_years

    tracemalloc.start()
    by_hour = Projection(models, hours).life_years
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert by_hour == pytest.approx(by_day, rel=0.02)
    assert peak_bytes < 8760**2


def test_a_year_may_be_given_in_the_unit_of_the_lives():
    def years(unit, **part):
        return Projection(models_of(finished(20, unit)), [Use(**part)]).life_years.p50

    assert years("kwh", kwh_per_year=4) == pytest.approx(5, rel=0.02)
    assert years("equivalent_cycles", cycles_per_year=4, depth_of_discharge=0.5) == pytest.approx(10, rel=0.02)
    with pytest.raises(UsageError, match="Give `kwh_per_year`"):
        years("kwh", cycles_per_year=4)


def pressure_lab():
    return [finished(500 * (kpa / 50) ** 0.5, pressure_kpa=kpa) for kpa in (50, 100, 200)]


def test_a_labs_own_number_is_a_condition():
    (effect,) = table_of("effects", *pressure_lab(), factors=["pressure_kpa"])
    models = models_of(*pressure_lab(), factors=["pressure_kpa"])

    assert (effect["condition"], effect["life_ratio_p50"]) == ("pressure_kpa", pytest.approx(2, rel=0.1))
    assert life_at(models, pressure_kpa=150)["life_p50"] == pytest.approx(500 * 3**0.5, rel=0.05)
    assert "outside the tested 50 to 200" in life_at(models, pressure_kpa=400)["note"]
    with pytest.raises(UsageError, match="Give a number"):
        life_at(models, pressure_kpa="high")


def test_a_labs_own_condition_that_was_never_varied_is_not_guessed_at():
    with pytest.raises(UsageError, match="nothing tells its effect"):
        life_at(models_of(finished(500, pressure_kpa=50), factors=["pressure_kpa"]), pressure_kpa=100)


def supplier_lab():
    """Acme's cells last twice as long. Lot A has more of them, but is no better than lot B."""
    acme, bolt = ({"Supplier": name} for name in ("Acme", "Bolt"))
    lot_a = finished(1000, lot="A", **acme) * 3 + finished(500, lot="A", **bolt)
    return [lot_a, finished(1000, lot="B", **acme), finished(500, lot="B", **bolt) * 3]


def test_a_labs_own_names_group_cells_and_are_adjusted_for():
    pairs = {row["group_by"]: row for row in table_of("group_comparisons", *supplier_lab(), factors=["supplier"])}

    assert (pairs["supplier"]["life_ratio_p50"], pairs["supplier"]["verdict"]) == (pytest.approx(2), "a")
    assert (pairs["lot"]["life_ratio_p50"], pairs["lot"]["adjusted_for"]) == (pytest.approx(1), "supplier")


def test_a_labs_own_name_chooses_the_life_in_use():
    use = [{"supplier": "Bolt"}, {"supplier": "Typo"}]
    bolt, typo = table_of("life_in_use", *supplier_lab(), factors=["supplier"], use=use)

    assert (bolt["life_p50"], bolt["factors"]) == (pytest.approx(500, rel=0.07), '{"supplier": "Bolt"}')
    assert "has the supplier 'Typo'" in typo["note"]


def test_a_factor_that_no_cell_declares_is_refused_with_those_that_some_do():
    with pytest.raises(UsageError, match=r"`vendor`, which no cell declares.*`Supplier`"):
        models_of(*supplier_lab(), factors=["vendor"])


@pytest.mark.parametrize(
    ("life", "cause"),
    [({"use": [{"pressure_kpa": 80}]}, "Name it in `factors`"), ({"factors": ["fleet"]}, "Rename the column")],
)
def test_settings_refuse_a_factor_that_is_not_named_or_has_a_taken_name(life, cause):
    with pytest.raises(ValueError, match=cause):
        LifeSettings(**life)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"charge_c_rate": "C/2", "discharge_c_rate": "1.5 C"}, {"charge_c_rate": 0.5, "discharge_c_rate": 1.5}),
        ({"c_rate": "2C"}, {"charge_c_rate": 2, "discharge_c_rate": 2}),
        ({"DoD": "50 %", "mean_soc": 60}, {"depth_of_discharge": 0.5, "mean_soc": 0.6}),
        ({"temperature_c": "25 °C", "storage_soc": "1%"}, {"temperature_c": 25, "storage_soc": 0.01}),
    ],
)
def test_a_use_may_be_written_as_in_cells_csv(written, meant):
    assert Use(**written).model_dump(exclude_none=True) == meant
