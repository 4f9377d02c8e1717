"""The report in Chromium."""

import csv
from datetime import UTC, date, datetime, timedelta

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from fadecast.jobs.lake import Lake
from fadecast.jobs.report import write_report
from fadecast.jobs.report.page import report_of
from tests.made_up_lab import LIFE, lab_tables, store_night
from tests.made_up_runs import AWKWARD_IDS


def column(page, title, table="#cell-table"):
    titles = page.locator(f"{table} th").all_text_contents()
    place = next(place for place, text in enumerate(titles, 1) if text.startswith(title))
    return page.locator(f"{table} td:nth-child({place})").all_text_contents()


def drawn(page, chart):
    page.locator(f"{chart} .plot").first.scroll_into_view_if_needed()
    return page.wait_for_selector(f"{chart} .plot.drawn")


def serious_violations(page):
    found = Axe().run(page).response["violations"]
    return [(v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] in ("serious", "critical")]


def test_a_second_night_leads_with_what_needs_action(report, open_page):
    page = open_page(report, "#cell=A-0")
    expect(page.locator("h1")).to_have_text("Last night finished.")
    for part, words in {
        "#health": "1 refused file",
        "#today": 'Not met: "Every cell has a capacity". Two logs are a day late.',
        "#anomaly": "Temperature reached 31.0 °C where 26.0 °C was expected. It struck 2 cells.",
        "#can-stop": "B-6 new It is over 99 % likely to miss its target of 800 cycles.",
        "#ending-soon": "ends 2026-06-11 to 2026-06-21",
        "#knee": "B-5 Began at",
        "#outlier": "A-5 On course to last 143 % longer than its replicates.",
        "#changed": "shelf-1 Life was 814 and is now 700 days.",
        "#months": "Jun 20262.0",
        "#trust": "The forecasts have held up on this fleet.",
        "#fade .legend": "80 % range (P10 to P90)Forecast of 2026-05-11",
        "#checks": "1 of 2 checks passed",
        "#findings": "What to do: See quarantine & <b>mend</b>.",
        "#state-model": "Voltage, in mV",
    }.items():
        expect(page.locator(part)).to_contain_text(words)
    assert "Voltage" not in page.inner_text("#fade-model")
    titles = [title.split()[0] for title in page.locator("#cell-charts figcaption b").all_text_contents()]
    assert titles == ["Anomaly,", "Discharge", "Incremental", "Voltage", "Temperature"]
    drawn(page, "#cell-charts")
    assert serious_violations(page) == []


def test_a_page_opened_days_later_is_no_longer_green(report, open_page):
    page = open_page(report, now=datetime.now(UTC) + timedelta(days=4))
    expect(page.locator("#health.poor h1")).to_have_text("Something needs attention.")
    expect(page.locator("#overdue")).to_contain_text("made 4 days ago", use_inner_text=True)


def test_a_past_run_has_its_own_groups_and_raises_no_alarm(two_nights, open_page):
    page = open_page(write_report(Lake.of(two_nights).snapshot(), two_nights, "night-130"))
    assert page.inner_text("h1") == "The forecasts of 2026-05-11, a past run."
    assert "2 of 7" in column(page, "Cells ended", "#group-table")
    assert page.locator("#anomaly, #checks").count() == 0


def test_a_failed_night_says_so_before_any_forecast_and_above_the_last_good_one(settings, open_page):
    def fail(run_id):
        Lake.of(settings).claim(run_id, date(2026, 6, 1), state="failed", step="ingest", error="<b>Bad</b>").save(True)
        page = open_page(write_report(Lake.of(settings).snapshot(), settings, run_id))
        assert f"Run {run_id} failed at ingest: <b>Bad</b>" in page.inner_text("#health.poor")
        return page

    assert "no cells to show" in fail("first").inner_text("#today")
    store_night(settings, lab_tables())
    assert "those of 2026-05-31" in fail("later").inner_text("#health")


def test_an_empty_fleet(tmp_path, open_page):
    (path := tmp_path / "report.html").write_text(report_of({}, LIFE))
    page = open_page(path)
    assert page.inner_text("h1") == "The forecasts of 0 cells."
    assert serious_violations(page) == []


def test_searching_sorting_and_comparing(report, open_page):
    page = open_page(report)
    matches = {"lot A": 6, "lot a ended": 1, "LOT-B": 7, "hel": 1, "ending soon": 2, "lot Z": 0, "": 10}
    for words, found in matches.items():
        page.fill("#search", words)
        assert len(column(page, "Cell")) == found, words
    for _ in ("ascending", "descending"):
        page.click("#cell-table th >> text=End of life")
        assert [bool(text) for text in column(page, "End of life")] == [True] * 9 + [False]
    page.click("#cell-table th >> text=Status")
    assert column(page, "Status") == ["ended"] * 6 + ["forecast"] * 4
    assert "380 cycles" in column(page, "Life")
    page.select_option("#group-a", "B")
    expect(page.locator("#comparison-text .headline")).to_have_text("A outlasts B.")
    page.click("#group-table >> text=S, in storage")
    expect(page.locator("#cell-facts")).to_contain_text("700 days (562 to 920)")


def test_a_walk_by_keyboard(report, open_page):
    page = open_page(report)

    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        raise AssertionError(f"Tab never reached {selector}")

    page.focus("#search")
    tab_to("th button")
    page.keyboard.press("Enter")
    assert column(page, "Cell")[:2] == ["A-0", "A-1"]
    for _ in range(2):
        tab_to("td input")
        page.keyboard.press("Space")
    tab_to("td a")
    page.keyboard.press("Enter")
    expect(page.locator("#cell-name")).to_have_text("A-1")
    assert page.url.endswith("#cell=A-1")
    expect(page.locator("#overlay .legend")).to_contain_text("A-0A-1")
    tab_to("#fade .plot")
    for key in ("End", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator("#fade .readout")).to_contain_text("Median forecast: 93.6 % at cycle 601")
    tab_to("#data summary")


def test_a_phone_shows_the_whole_width_and_a_tap_gives_a_value(report, open_page):
    page = open_page(report, "#cell=A-0", viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True)
    drawn(page, "#fade").tap(position={"x": 70, "y": 10})
    expect(page.locator("#fade .readout")).to_contain_text("Measured: 99.")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert serious_violations(page) == []


def test_awkward_names_stay_text_in_the_page_its_addresses_and_its_export(tmp_path, open_page):
    names = [*AWKWARD_IDS, "a&b #1 +50%"]
    tables = lab_tables(lives={name: (name, 700 + place) for place, name in enumerate(names)})
    (path := tmp_path / "report.html").write_text(report_of(tables, LIFE))
    page = open_page(path)
    for link in page.locator("#ending-soon li a, #cell-table a").all():
        link.dispatch_event("click")
        expect(page.locator("#cell-name")).to_have_text(link.text_content())
    with page.expect_download() as download:
        page.click("#export-cells")
    with download.value.path().open(encoding="utf-8-sig", newline="") as exported:
        rows = {row["cell_id"]: row for row in csv.DictReader(exported)}
    assert list(rows) == [f"'{name}" if name.startswith("=") else name for name in names]
    assert rows["007"]["life"] == "700"
