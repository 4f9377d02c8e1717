"""The report of a lab that names its own factors."""

from datetime import date

from playwright.sync_api import expect

from fadecast.jobs.api.in_memory_forecast import forecast_tables
from fadecast.jobs.api.keywords import settings_from
from fadecast.jobs.api.log_input import read_input_tables
from tests.jobs.api.test_factors import FACTORS, factor_lab
from tests.jobs.report.conftest import column


def test_the_report_groups_finds_and_draws_by_the_labs_factors(page_of):
    use = [{"additive": "VC", "pressure_kpa": 80, "cycles_per_year": 100}]
    settings = settings_from({"factors": FACTORS, "use": use})
    tables = forecast_tables(read_input_tables(*factor_lab(), settings), date(2026, 1, 1), settings.life)
    page = page_of(tables, settings.life)

    expect(page.locator("#group-by")).to_have_value("additive")
    assert column(page, "Group", "#group-table") == ["VC", "none"]
    expect(page.locator("#effects")).to_contain_text("Life against pressure_kpa")
    expect(page.locator("body")).to_contain_text("additive VC, pressure_kpa 80, 100 cycles a year")
    page.fill("#search", "additive VC")
    assert len(column(page, "Cell")) == 6
