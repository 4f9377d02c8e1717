"""The report and the plots of a lab that counts its lives in kWh, and ends them by resistance too."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from matplotlib import pyplot
from playwright.sync_api import expect

from fadecast.jobs.api.answer import Answer
from fadecast.jobs.api.backtest import run_backtest
from fadecast.jobs.api.in_memory_forecast import forecast_tables
from fadecast.jobs.api.log_input import read_input_tables
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.life import LifeSettings
from tests.jobs.report.conftest import column
from tests.made_up_lab import lab_tables, soh_at

KWH_PER_CYCLE = 1e-5
LIFE = LifeSettings(unit="kwh", target_life=0.002, eol_resistance=2)
# Each cell's last cycle. Resistance doubles at about cycle 400, long before capacity is down.
CYCLES = {"old-1": 450, "old-2": 460, "old-3": 470, "young": 250}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """Those of a coin cell's lab."""
    path = tmp_path_factory.mktemp("coin") / "cycles.csv"
    rows = [
        f"{name},{cycle},{soh_at(cycle, 900)},{1 + cycle / 400}"
        for name, last in CYCLES.items()
        for cycle in range(1, last + 1)
    ]
    path.write_text("\n".join(["cell_id,cycle,discharge_capacity_ah,resistance_ohm", *rows]))
    logs = read_input_tables(path, None, Settings(home=path.parent))
    place = logs.cycles.schema.get_field_index("throughput_kwh")
    cycles = logs.cycles.set_column(place, "throughput_kwh", [KWH_PER_CYCLE * logs.cycles["cycle"].to_numpy()])
    return forecast_tables(replace(logs, cycles=cycles), date(2026, 1, 1), LIFE)


def test_the_report_speaks_and_draws_in_the_labs_unit(tables, page_of):
    page = page_of(tables | {"backtest": run_backtest(tables, LIFE)}, LIFE)
    page.fill("#search", "young")
    assert column(page, "Age, kWh")[0].strip() == "0.0025"
    assert "or 2 times early resistanceShould end byresistance" in page.text_content("#cell-facts")
    assert "Age, kWh" in page.text_content("#fade")
    assert "0.002" in page.locator("#fade .axes text").all_text_contents()
    expect(page.locator("#cell-charts figure", has_text="Resistance")).to_contain_text("MeasuredMedian forecast")
    assert column(page, "Target", "#qualification-table") == ["0.002 kWh"]
    assert column(page, "Median life, kWh", "#group-table")[0].startswith("0.004")
    assert "B10 life is 0.00" in page.text_content("#weibull")
    assert "kWh" in page.text_content("#backtest tbody td")


def test_a_plot_draws_any_measure_against_the_labs_unit(tables):
    answer = Answer(tables, LIFE)
    ax = answer.plot("young", measure="resistance")
    readings, forecast = (line.get_xydata() for line in ax.lines)
    pyplot.close("all")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Age, kWh", "Resistance (Ω)")
    assert readings[-1] == pytest.approx([250 * KWH_PER_CYCLE, 1 + 250 / 400])
    assert np.interp(400 * KWH_PER_CYCLE, *forecast.T) == pytest.approx(2, rel=0.1)
    assert "life_p50" in repr(answer)


def test_cycled_and_stored_cells_that_both_count_in_days_are_listed_apart(page_of):
    lives = {"shelf-cycled": ("A", 400), "shelf-resting": ("A", 900)}
    page = page_of(lab_tables(lives=lives, declared={"shelf-cycled": {"test_kind": "cycled"}}))
    assert column(page, "Group", "#group-table") == ["A", "A, in storage"]
