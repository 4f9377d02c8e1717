"""The report on paper and on small screens."""

import shutil
import subprocess
from itertools import combinations

import pytest
from playwright.sync_api import expect

from fadecast.schemas.settings.life import LifeSettings
from tests.jobs.report.conftest import column
from tests.made_up_lab import fault_tables, lab_tables, model_tables, raw_log_tables

LIFE = LifeSettings(target_cycles=800, use=[{"temperature_c": 25, "cycles_per_year": 250}])
PROTOCOLS = 14


@pytest.fixture(scope="module")
def large_lab():
    """More cells and protocols than a page of a table holds, with long labels. The last protocols fail."""
    lives, declared = {}, {}
    for protocol in range(PROTOCOLS):
        for replicate in range(4):
            name = f"cell-{protocol:02}-{replicate}"
            lives[name] = (f"lot-{replicate % 2}", 2000 - 130 * protocol + 7 * replicate)
            declared[name] = {"protocol": f"recipe{protocol:02} at full depth", "temperature_c": 25.0 + 2 * protocol}
    more = raw_log_tables("night-150", "cell-00-0") | model_tables("night-150") | fault_tables("night-150")
    return lab_tables(lives=lives, declared=declared, life=LIFE) | more


def test_a_pdf_printed_without_scrolling_has_every_chart_and_row(large_lab, page_of, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("needs Poppler's pdftotext on the PATH")
    page = page_of(large_lab, LIFE)
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    printed = subprocess.run(["pdftotext", "-layout", tmp_path / "report.pdf", "-"], capture_output=True, check=True)
    lines = [" ".join(line.split()) for line in printed.stdout.decode().splitlines()]

    def line_with(*parts):
        return any(all(part in line for part in parts) for line in lines)

    for cell in large_lab["cell_status"].to_pylist():
        assert line_with(cell["cell_id"], f"{cell['life_p50']:,.0f}"), cell["cell_id"]
    verdicts = large_lab["qualification"].to_pylist()
    assert "fail" in {row["verdict"] for row in verdicts}
    for row in verdicts:
        name = "All cells" if row["group_by"] == "fleet" else row["group_name"].split()[0]
        assert line_with(row["group_by"], name, row["verdict"]), name
    assert line_with("Every cell has a capacity", "validate")
    assert line_with("recent line")
    assert sum(line.count("Weibull plot, ") for line in lines) == PROTOCOLS
    # A chart's ticks are part of its drawing, so a blank chart would lack them.
    ticks = set(page.locator(".axes text").all_text_contents())
    assert len(ticks) > 30
    assert [tick for tick in ticks if not line_with(" ".join(tick.split()))] == []
    assert page.locator(".plot:not(:has(path[d^='M'], circle[cx]))").count() == 0
    assert len(column(page, "Cell")) == 10


def cut_off_tables(page):
    is_cut_off = "box => box.scrollWidth > box.clientWidth + 1"
    return [box.get_attribute("aria-label") for box in page.locator(".scroll").all() if box.evaluate(is_cut_off)]


def test_no_table_is_wider_than_the_paper(large_lab, page_of):
    """A4 is 703 px wide within its margins."""
    page = page_of(large_lab, LIFE, viewport={"width": 703, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert cut_off_tables(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") == 703


def test_the_cells_fit_a_tablet_and_a_phone_with_their_end_dates(large_lab, page_of):
    page = page_of(large_lab, LIFE)
    for width in (1100, 1024, 768, 740, 600, 390):
        page.set_viewport_size({"width": width, "height": 900})
        assert not {"Cells", "Groups", "Qualification"} & set(cut_off_tables(page)), width
        expect(page.locator("#cell-table th", has_text="End of life")).to_be_visible()
    page.fill("#search", "cell-13-0")
    assert page.inner_text("#cell-table tbody").split()[:2] == ["cell-13-0", "ended"]
    assert "310" in page.inner_text("#cell-table tbody")


def test_the_numbers_of_cells_that_end_together_do_not_cover_each_other(page_of):
    page = page_of(lab_tables(lives={f"c{n}": ("A", 900 + n) for n in range(10)}))
    for box in page.locator("#cell-table input").all():
        box.check()
    for width in (1400, 390):
        page.set_viewport_size({"width": width, "height": 900})
        badges = [badge.bounding_box() for badge in page.locator("#overlay .number circle").all()]
        assert len(badges) == 10
        for a, b in combinations(badges, 2):
            assert max(abs(a["x"] - b["x"]), abs(a["y"] - b["y"])) >= a["width"]


def test_a_drag_zooms_and_a_double_click_goes_back(report, open_page):
    page = open_page(report, "#cell=A-0")
    plot, ticks = page.locator("#fade .plot"), page.locator("#fade .axes text")
    whole = ticks.all_text_contents()
    plot.drag_to(plot, source_position={"x": 5, "y": 5}, target_position={"x": 150, "y": 60})
    assert "800" in whole
    assert "800" not in ticks.all_text_contents()
    plot.dblclick()
    assert ticks.all_text_contents() == whole
