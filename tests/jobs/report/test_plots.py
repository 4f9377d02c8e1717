"""The Matplotlib figures, which draw the same charts as the report."""

import numpy as np
import pytest
from matplotlib import pyplot

from fadecast import FadecastError, forecast
from fadecast.jobs.api.answer import Answer
from fadecast.schemas.settings.life import LifeSettings
from tests.jobs.api.test_factors import factor_lab
from tests.made_up_lab import TABLES, lab_tables, soh_at

LIFE = LifeSettings(target_cycles=500, use=[{"temperature_c": 25, "charge_c_rate": 1, "cycles_per_year": 250}])
ENERGY_EV, BOLTZMANN_EV_PER_K = 0.4, 8.617e-5


def true_life(celsius, rate):
    return 1500 * np.exp(ENERGY_EV / BOLTZMANN_EV_PER_K * (1 / (celsius + 273.15) - 1 / 298.15)) / rate**0.5


# Three cells at each temperature and charge rate. At 600 cycles, the hot ones have ended.
CELLS = {
    f"{celsius}-{rate}-{n}": (celsius, rate, round(true_life(celsius, rate) * scatter))
    for celsius in (35, 45, 55)
    for rate in (1, 2)
    for n, scatter in enumerate((0.96, 1, 1.04))
}


@pytest.fixture(scope="module")
def answer():
    lives = {name: (f"$lot {rate}$", life) for name, (_, rate, life) in CELLS.items()}
    declared = {name: {"temperature_c": celsius, "charge_c_rate": rate} for name, (celsius, rate, _) in CELLS.items()}
    yield Answer(lab_tables(lives=lives, declared=declared, life=LIFE), LIFE)
    pyplot.close("all")


def points(ax, label):
    (line,) = [line for line in ax.lines if line.get_label().startswith(label)]
    return line.get_xydata()


def note(ax):
    return ax.texts[0].get_text().replace("\n", " ")


def test_effects_show_each_life_as_measured_or_adjusted_to_the_held_conditions(answer):
    against_temperature, _ = answer.plot_effects().axes
    held = [(celsius, life) for celsius, rate, life in CELLS.values() if rate == 1]
    assert points(against_temperature, "Measured life").tolist() == [[c, life] for c, life in held if life <= 600]
    assert points(against_temperature, "Forecast life").tolist() == [[c, life] for c, life in held if life > 600]
    celsius, adjusted = points(against_temperature, "Measured, adjusted").T
    assert adjusted == pytest.approx(true_life(celsius, 1), rel=0.1)


def test_the_arrhenius_line_has_the_slope_of_the_activation_energy(answer):
    (ax,) = answer.plot_arrhenius().axes
    inverse, life = points(ax, "Slope of").T
    slope_ev = np.diff(np.log(life)).item() / np.diff(inverse).item() * 1000 * BOLTZMANN_EV_PER_K
    assert slope_ev == pytest.approx(answer.effects.activation_energy_ev_p50[0], abs=0.002)
    assert slope_ev == pytest.approx(ENERGY_EV, abs=0.05)
    assert points(ax, "Measured life")[-1, 0] == pytest.approx(1000 / 328.15, rel=1e-4)
    assert ax.get_yscale() == "log"


def test_a_projection_gives_its_cycles_a_year_and_lays_all_readings_on_one_curve(answer):
    (ax,) = answer.plot_projection().axes
    years, soh = points(ax, "Readings on test").T
    life_years = answer.project().life_years_p50[0]
    assert np.median(np.abs(soh - soh_at(years, life_years))) < 0.005
    fit_years, fit_soh = points(ax, "Median cell").T
    table = answer.project().query("year <= @life_years")
    assert np.interp(table.year, fit_years, fit_soh) == pytest.approx(table.soh_p50, abs=0.001)
    assert len(fit_years) > 20
    assert years.max() > 0.9 * life_years
    assert note(ax).startswith("With 250 cycles a year, a new cell")


def test_a_label_colours_the_cells(answer):
    ax = answer.plot(color_by="temperature")
    assert [text.get_text() for text in ax.get_legend().texts] == ["35", "45", "55"]
    colours = [line.get_color() for line in ax.lines if line.get_gid() == "readings"]
    assert [colours.count(handle.get_color()) for handle in ax.get_legend().legend_handles] == [6, 6, 6]
    ax = answer.plot("35-1-0", "45-2-0", color_by="lot")
    assert [text.get_text() for text in ax.get_legend().texts] == [r"\$lot 1\$", r"\$lot 2\$"]
    with pytest.raises(FadecastError, match=r"'supplier'. Give `color_by` one of: .*lot"):
        answer.plot(color_by="supplier")


def test_the_labs_own_factors_colour_cells_and_title_axes_whatever_their_names():
    cycles, cells = factor_lab()
    names = {"Additive": "$_supplier_$", "Pressure (kPa)": "$_per_kg_$"}
    answer = forecast(cycles, cells.rename(columns=names), factors=list(names.values()))
    effects, fade = answer.plot_effects(), answer.plot(color_by="$_supplier_$")
    for figure in (effects, fade.figure):
        figure.draw_without_rendering()
    assert r"\$_per_kg_\$" in effects.axes[0].get_xlabel()
    assert [text.get_text() for text in fade.get_legend().texts] == ["VC", "none"]
    assert [text.get_text() for text in answer.plot(color_by="$_per_kg_$").get_legend().texts] == ["50", "100", "200"]


@pytest.mark.parametrize(
    ("lives", "why"),
    [
        ({25: 1000, 32: 600}, "from 25 °C, where life is longest, to 32 °C is too small"),
        ({0: 300, 25: 1000}, "life is longest at the highest temperature"),
    ],
)
def test_an_arrhenius_plot_says_why_it_has_no_activation_energy(lives, why):
    cells = {f"{celsius}-{n}": (celsius, life + n) for celsius, life in lives.items() for n in range(4)}
    declared = {name: {"temperature_c": celsius} for name, (celsius, _) in cells.items()}
    tables = lab_tables(lives={name: ("A", life) for name, (_, life) in cells.items()}, declared=declared)
    (ax,) = Answer(tables, LifeSettings()).plot_arrhenius().axes
    assert why in note(ax)


def test_a_plot_with_nothing_to_draw_says_what_it_needs():
    answer = Answer(lab_tables(), LifeSettings())
    with pytest.raises(FadecastError, match="two temperatures"):
        answer.plot_arrhenius()
    with pytest.raises(FadecastError, match="cycles_per_year"):
        answer.plot_projection()


def test_a_weibull_plot_has_the_median_ranks_and_the_b10_of_the_table(answer):
    (ax,) = answer.plot_weibull(55, group_by="temperature").axes
    lives, shares = points(ax, "Measured life").T
    assert lives.tolist() == sorted(life for celsius, _, life in CELLS.values() if celsius == 55)
    assert shares == pytest.approx((np.arange(1, 7) - 0.3) / 6.4, rel=1e-4)
    b10 = answer.group_life.set_index("group_name").b10_life_p50["55"]
    assert {share: life for life, share in points(ax, "Estimated life")}[0.1] == pytest.approx(b10, rel=1e-4)
    line_lives, line_shares = points(ax, "Weibull, shape").T
    assert line_lives[0] < lives[0] < lives[-2] < line_lives[-1] < 1.3 * lives[-1]
    assert line_shares.tolist() == [0.02, 0.9]
    assert note(ax).endswith("the verdict is fail.")
    assert len(answer.plot_weibull().axes) == 2
    with pytest.raises(FadecastError, match="no lot 'Z'"):
        answer.plot_weibull("Z")


def test_no_weibull_line_is_drawn_through_a_cell_that_was_dead_on_arrival():
    tables = lab_tables(lives={"dead": ("A", 900), **{f"c{n}": ("A", 500 + n) for n in range(4)}})
    first, *others = tables["cell_status"].to_pylist()
    statuses = TABLES["cell_status"].from_rows([first | {"status": "below_threshold_from_start"}, *others])
    (ax,) = Answer(tables | {"cell_status": statuses}, LIFE).plot_weibull().axes
    assert "dead on arrival is drawn at 1" in note(ax)
    assert [line for line in ax.lines if line.get_label().startswith("Weibull")] == []


def test_a_small_lab_gets_a_backtest_unless_it_is_turned_off(fadecast, tmp_path):
    rows = [f"c{n},{age},{2 * soh_at(age, 300 + 20 * n)}" for n in range(4) for age in range(1, 400, 2)]
    (tmp_path / "cycles.csv").write_text("\n".join(["cell_id,cycle,discharge_capacity_ah", *rows]))
    for flags, is_tested in (((), True), (("--no-backtest",), False)):
        assert fadecast("forecast", tmp_path / "cycles.csv", "--out", tmp_path / "out", *flags)[0] == 0
        assert ("In a back-test on" in (tmp_path / "out/report.html").read_text()) == is_tested
