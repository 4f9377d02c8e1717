"""The report in Chromium."""

import csv
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import fadecast as api
from fadecast.jobs.decisions import decide
from fadecast.jobs.lake import Lake
from fadecast.jobs.report import write_report
from fadecast.jobs.report.page import render_report
from fadecast.schemas.settings.life import LifeSettings
from tests.jobs.report.conftest import column
from tests.made_up_lab import LIFE, TABLES, fault_tables, lab_tables, soh_at, store_night
from tests.made_up_runs import AWKWARD_IDS


def serious_violations(page):
    found = Axe().run(page).response["violations"]
    return [(v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] in ("serious", "critical")]


def test_a_second_night_leads_with_what_needs_action(report, open_page):
    page = open_page(report, "#cell=A-0")
    expect(page.locator("h1")).to_have_text("Last night finished.")
    for part, words in {
        "#health": "1 file not read",
        "#today": "Two logs are a day late. The rule: Every cell has a capacity.",
        "#anomaly": "Temperature reached 31.0 °C where 26.0 °C was expected.",
        "#anomaly-log": "It began 7,200 s into log.csv, and lasted 15 min. It struck 2 cells.",
        "#can-stop": "B-5 new It is over 99 % likely to miss its target of 800 cycles.",
        "#ending-soon": "forecast to end 2026-06-11 to 2026-06-21",
        "#knee": "B-5 Began at",
        "#outlier": "A-5 On course to last 143 % longer than its replicates.",
        "#changed": "shelf-1 Life was 814 and is now 700 days.",
        "#months": "Now",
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
    expect(page.locator("#cell-charts .plot").first).to_be_visible()
    assert serious_violations(page) == []


def test_a_page_opened_days_later_is_no_longer_green(report, open_page):
    page = open_page(report, now=datetime.now(UTC) + timedelta(days=4))
    expect(page.locator("#health.poor h1")).to_have_text("Something needs attention.")
    expect(page.locator("#overdue")).to_contain_text("made 4 days ago", use_inner_text=True)


def test_a_past_run_has_its_own_groups_and_raises_no_alarm(two_nights, open_page):
    page = open_page(write_report(Lake.of(two_nights).snapshot(), two_nights, "night-130"))
    assert page.inner_text("h1") == "The forecasts of 2026-05-11, a past run."
    assert "2 of 7" in column(page, "Cells ended", "#group-table")
    assert page.locator("#anomaly, #checks, #data-faults, #state-model").count() == 0
    assert "Only the newest run's report says when" in page.inner_text("#months")
    assert "are today's" in page.inner_text("#data")


def test_a_failed_night_says_so_before_any_forecast_and_above_the_last_good_one(settings, open_page):
    def fail(run_id):
        Lake.of(settings).begin(run_id, date(2026, 6, 1), state="failed", step="ingest", error="<b>Bad</b>").commit(
            release=True
        )
        page = open_page(write_report(Lake.of(settings).snapshot(), settings, run_id))
        assert f"Run {run_id} failed at ingest: <b>Bad</b>" in page.inner_text("#health.poor")
        return page

    assert "no cells to show" in fail("first").inner_text("#today")
    store_night(settings, lab_tables())
    assert "those of 2026-05-31" in fail("later").inner_text("#health")


def test_an_empty_fleet(tmp_path, open_page):
    (path := tmp_path / "report.html").write_text(render_report({}, LIFE))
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
    expect(page.locator("#comparison-text .headline")).to_have_text("A is forecast to outlast B.")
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
    expect(page.locator("#cell-name")).to_be_focused()
    tab_to("#back-to-table")
    page.keyboard.press("Enter")
    expect(page.locator("#cell-table a", has_text="A-1")).to_be_focused()
    expect(page.locator(":focus")).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(page.locator("#cell-name")).to_be_focused()
    expect(page.locator(":focus")).to_be_in_viewport()
    tab_to("#fade .plot")
    for key in ("End", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator("#fade .readout")).to_contain_text("Median forecast: 93.6 % at cycle 601")
    tab_to("#data summary")


def test_a_phone_shows_the_whole_width_and_a_tap_gives_a_value(report, open_page):
    page = open_page(report, "#cell=A-0", viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True)
    page.locator("#fade .plot").tap(position={"x": 12, "y": 10})
    expect(page.locator("#fade .readout")).to_contain_text("Measured: 99.")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    end_date = page.locator("#cell-table th", has_text="End of life").bounding_box()
    assert end_date["x"] + end_date["width"] < 390
    assert serious_violations(page) == []


def test_awkward_names_stay_text_in_the_page_its_addresses_and_its_export(tmp_path, open_page):
    names = [*AWKWARD_IDS, "a&b #1 +50%"]
    tables = lab_tables(lives={name: (name, 700 + place) for place, name in enumerate(names)})
    (path := tmp_path / "report.html").write_text(render_report(tables, LIFE))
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


def test_a_copied_address_reopens_the_search_and_the_cell(report, open_page):
    page = open_page(report, "#cell=A-0")
    page.fill("#search", "B-3")
    expect(open_page(report, page.evaluate("location.hash")).locator("#cell-name")).to_have_text("B-3")
    page.fill("#search", "lot B")
    page.click("#cell-table >> text=B-5")
    expect(page.locator("#cell-name")).to_have_text("B-5")
    again = open_page(report, page.evaluate("location.hash"))
    expect(again.locator("#cell-name")).to_have_text("B-5")
    assert len(column(again, "Cell")) == 7


def test_an_untested_lab_with_crossed_labels(page_of):
    lives = {"a": ("A", 900), "b": ("B", 1000), "c": ("A", 400), "d": ("C", 950)}
    declared = {"a": {"protocol": "B"}, "b": {"protocol": "A"}, "c": {"protocol": "B"}, "d": {"protocol": "B"}}
    page = page_of(lab_tables(lives=lives, declared=declared))

    for words, found in {
        "lot A protocol B": "ac",
        "protocol A lot B": "b",
        "lot B lot C": "bd",
        "lot A ended": "c",
    }.items():
        page.fill("#search", words)
        assert "".join(sorted(column(page, "Cell"))) == found, words
    page.fill("#search", "lot B")
    assert page.inner_text("main").count("untested") == 1
    assert column(page, "Life left") == ["400 (300 to 560)"]
    expect(page.locator("#cell-facts")).to_contain_text("ThresholdSOH 80.0 %")
    expect(page.locator("#groups")).to_contain_text("Life ends at 80 % of nominal capacity.")
    page.select_option("#group-by", "lot")
    assert sum("from 1 cell" in text for text in column(page, "Median life", "#group-table")) == 2
    page.select_option("#group-a", "B")
    page.select_option("#group-b", "A")
    expect(page.locator("#comparison-text")).to_contain_text("No verdict.Their cells also differ in protocol")

    page.fill("#search", "ended")
    with page.expect_download() as download:
        page.click("#export-cells")
    (row,) = csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines())
    assert [row[name] for name in ("life_p10", "life", "life_p90", "life_left")] == ["400", "400", "400", ""]


def test_overlaid_cells_are_numbered_and_keep_their_colours(report, open_page):
    page = open_page(report, "#search=lot%20A")
    boxes, names = page.locator("#cell-table input"), column(page, "Cell")
    for place in range(3):
        boxes.nth(place).check()
    colour = page.locator("#overlay .legend i").nth(2).get_attribute("style")
    boxes.nth(0).uncheck()
    expect(page.locator("#overlay .legend")).to_contain_text(f"2: {names[1]}3: {names[2]}")
    assert page.locator("#overlay .legend i").nth(1).get_attribute("style") == colour
    assert page.locator("#overlay .number").all_text_contents() == ["2", "3"]


def test_an_accelerated_test_shows_life_in_use_and_the_files_not_read(page_of):
    lives = {
        f"T{celsius}-{n}": ("A", life + 9 * n) for celsius, life in ((35, 1100), (45, 680), (55, 430)) for n in range(3)
    }
    declared = {name: {"temperature_c": float(name[1:3])} for name in lives}
    life = LifeSettings(target_cycles=800, use=[{"name": "<b>van</b>", "temperature_c": 25, "cycles_per_year": 200}])
    tables = lab_tables(lives=lives, declared=declared, life=life) | fault_tables("night-150")
    unknown = {"path": "ch14.ccs", "status": "ignored", "reason": "It is binary.", "content_hash": "1"}
    tables["files"] = TABLES["files"].from_rows([*tables["files"].to_pylist(), unknown])
    page = page_of(tables, life)

    expect(page.locator("#life-in-use")).to_contain_text("<b>van</b>, temperature 25 °C, 200 cycles a year beyond")
    expect(page.locator("#projection-charts")).to_contain_text("With 200 cycles a year, a new cell is expected")
    expect(page.locator("#life-in-use")).to_contain_text("At least nine in ten should outlast year")
    expect(page.locator("#effects")).to_contain_text("the activation energy is 0.")
    assert column(page, "Verdict", "#qualification-table")[-1] == "fail"
    expect(page.locator("#files")).to_contain_text("Export it again.Or leave it out.")
    expect(page.locator("#files")).to_contain_text("ch14.ccs")
    expect(page.locator("#projection-charts .plot").first).to_be_visible()
    assert serious_violations(page) == []


def test_a_comparison_names_and_draws_only_the_like_cells(page_of):
    lives = {f"{lot}-{n}": (lot, 500 + 5 * n) for lot in "AB" for n in range(6)} | {"A-hot": ("A", 200)}
    declared = {name: {"temperature_c": 45.0 if name == "A-hot" else 25.0} for name in lives}
    page = page_of(lab_tables(lives=lives, declared=declared))
    page.select_option("#group-by", "lot")
    text = page.inner_text("#comparison-text")
    assert "are equivalent." in text
    assert "those with temperature 25 °C" in text
    assert "6 of the 7 cells of A" in text
    curves = [path.get_attribute("d").count("M") for path in page.locator("#comparison-chart path.thin").all()]
    assert curves == [6, 6]


def test_a_median_life_that_censored_cells_leave_open_is_shown_as_a_bound(page_of):
    tables = lab_tables(lives={f"{lot}-{n}": (lot, life) for lot, life in (("A", 400), ("B", 9000)) for n in range(4)})
    rows = tables["cell_status"].to_pylist()
    no_end = {"status": "no_crossing"} | {name: None for name in rows[0] if name.endswith(("_p50", "_p90"))}
    statuses = TABLES["cell_status"].from_rows(row | no_end if row["lot"] == "B" else row for row in rows)
    page = page_of(tables | decide(statuses, tables["cells"], LIFE))
    page.select_option("#group-by", "lot")
    assert "at least 600" in page.inner_text("#group-table")
    assert "The median life of B is at least 1.50 times that of A." in page.inner_text("#comparison-text")


def test_a_group_has_one_b10_with_its_basis_and_its_verdict_says_what_would_settle_it(page_of):
    lives = {f"A-{n}": ("A", life) for n, life in enumerate((420, 470, 500, 540, 580))}
    life = LifeSettings(target_cycles=370)
    tables = lab_tables(lives=lives | {f"B-{n}": ("B", 300 + n) for n in range(3)}, life=life)
    group, verdict = (
        next(row for row in tables[name].to_pylist() if row["group_name"] == "A")
        for name in ("group_life", "qualification")
    )
    page = page_of(tables, life)
    b10 = f"{group['b10_life_p50']:.0f}"
    assert sum("B10" in title for title in page.locator("#group-table th").all_text_contents()) == 1
    assert column(page, "B10", "#group-table")[0].startswith(b10)
    assert column(page, "B10", "#group-table")[0].endswith(f"from {group['b10_basis']}")
    assert column(page, "To settle it", "#qualification-table")[0] == f"{verdict['more_cells']} more cells"
    assert verdict["basis"] in column(page, "Evidence", "#qualification-table")[0]
    assert page.inner_text("#verdict-tally") == "By lot: 1 fail 1 not yet"
    failing, undecided = page.locator("#weibull figure").all()
    expect(failing).to_contain_text("Weibull plot, lot B")
    expect(undecided).to_contain_text(f"B10 life is {b10} cycles")
    assert undecided.locator(".points circle").count() == 5


def test_every_channel_comes_free_once_and_no_later_than_its_target(page_of):
    """At 600 cycles and four a day, `open` reaches its target of 800 in July, and ends soon after."""
    lives, declared = {"ended": ("A", 590), "open": ("A", 830), "long": ("A", 2000)}, {"long": {"target_life": 1800}}

    def counts(**more):
        page = page_of(lab_tables(lives=lives, declared=declared, **more))
        shown = zip(*(page.locator(f"#months li {tag}").all_text_contents() for tag in ("span", "b")), strict=True)
        return {month: float(count) for month, count in shown if float(count)}

    assert counts() == {"Now": 1, "Jul 2026": 1, "Mar 2027": 1}
    assert counts(dated=False) == {"Now": 1, "No date": 2}


def test_a_cell_says_what_its_forecast_rests_on(tmp_path, open_page):
    lives = {"old-1": 500, "old-2": 520, "young": 510}
    ages = {name: np.arange(1, 200 if name == "young" else 560) for name in lives}
    cycles = pd.concat(
        pd.DataFrame({"cell_id": name, "cycle": ages[name], "discharge_capacity_ah": soh_at(ages[name], life)})
        for name, life in lives.items()
    )
    answer = api.forecast(cycles)
    page = open_page(answer.report(tmp_path / "report.html", backtest=False), "#cell=young")
    rests_on = answer.cell_status.set_index("cell_id").rests_on["young"]
    assert "old-1 (lasted " in rests_on
    expect(page.locator("#cell-facts")).to_contain_text(f"Rests on{rests_on}")
    page.click("#cell-facts a:text('old-1')")
    expect(page.locator("#cell-name")).to_have_text("old-1")
