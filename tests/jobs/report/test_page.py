import shutil
from datetime import UTC, date, datetime, timedelta

import pytest
from playwright.sync_api import expect, sync_playwright

from jobs.lake import Lake
from jobs.report.fade import departures_from_lot
from jobs.report.health import check_health
from tests.made_up_runs import AWKWARD_IDS, store_run


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser):
    """Offline. The test fails on any script error, alert or request to the network."""
    troubles, page = [], browser.new_page(offline=True)
    page.on("pageerror", troubles.append)
    page.on("dialog", troubles.append)
    page.on("request", lambda request: request.url.endswith("report.html") or troubles.append(request.url))
    yield lambda home: page.goto((home / "report.html").as_uri()) and page
    page.close()
    assert troubles == []


def series_in(page, chart):
    page.wait_for_selector(f"#{chart}[aria-label] canvas")
    return set(page.get_attribute(f"#{chart}", "aria-label").partition(": ")[2].split(", "))


def test_a_real_nights_report_shows_fleet_fade_accuracy_and_files(first_night, open_report):
    page = open_report(first_night)
    assert page.inner_text("h1") == "Last night finished."
    assert "simulated data" in page.inner_text("#health")
    assert "chamber-door.csv" in page.inner_text("#files")
    assert "lstm" in series_in(page, "errors") & series_in(page, "coverage")
    assert series_in(page, "loss") == {"Training cells", "Held-out cells"}
    page.fill("#search", "sim-0004")
    assert (page.locator("#cells tbody tr").count(), page.inner_text("#cell-name")) == (1, "sim-0004")
    drawn = "State of health: Measured, P10 to P90, Median, End of life"
    expect(page.locator("#fade")).to_have_attribute("aria-label", drawn, timeout=30_000)


def test_awkward_ids_stay_text_and_can_be_chosen(settings, home, fadecast, open_report):
    store_run(settings, 1, AWKWARD_IDS)
    fadecast("report")
    page = open_report(home)
    assert sorted(page.locator("#cells tbody td:first-child").all_text_contents()) == sorted(AWKWARD_IDS)
    for link in page.locator("#at-risk a").all():
        link.click()
        assert page.text_content("#cell-name") == link.text_content()


def test_a_night_that_failed_before_any_forecast_says_so(settings, home, fadecast, open_report):
    Lake.of(settings).claim("night", date(2026, 1, 1), state="failed", step="ingest", error="<b>Bad</b>").save(True)
    fadecast("job", "report")
    assert "Run night failed at ingest: <b>Bad</b>" in open_report(home).inner_text("#health")


def test_status_exits_1_until_the_night_is_published_and_again_once_it_is_overdue(settings, fadecast):
    store_run(settings, 1)
    assert fadecast("status")[0] == 1
    fadecast("job", "publish")
    assert fadecast("status")[0] == 0
    health = check_health(Lake.of(settings).snapshot(), datetime.now(UTC) + timedelta(days=3))
    assert health.problems == ["The last forecast was made 3 days ago. Check the Airflow scheduler."]


def test_a_cell_departs_from_its_lot_by_its_soh_at_the_same_cycle():
    def cell(name, cycle, soh):
        return {"cell_id": name, "lot": "L", "chemistry": None, "status": "ok", "origin_cycle": cycle, "soh": soh}

    cells = [*(cell(str(n), 200, 0.85) for n in range(8)), cell("young", 20, 0.985), cell("sick", 100, 0.86)]
    measured = {c["cell_id"]: [[0, c["origin_cycle"]], [1.0, c["soh"]]] for c in cells}
    assert [(c["cell_id"], c["lot_soh"]) for c in departures_from_lot(cells, measured)] == [("sick", 0.925)]
