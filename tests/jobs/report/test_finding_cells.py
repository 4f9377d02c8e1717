"""The search, and the panel and address that follow it."""

from urllib.parse import parse_qs

from playwright.sync_api import expect

from tests.jobs.report.conftest import column
from tests.made_up_lab import lab_tables

# Each cell's lot, protocol and temperature.
LABELS = {
    "a": ("A", "fast charge 5C", 45),
    "b": ("A", "slow charge 0.5C", 25),
    "c": ("B", "fast charge 5C", 25),
    "d": ("B", "pulse 15C", 5),
    "e": ("A", "slow charge 0.5C", -5),
    "f-0.5C-0042": ("C", "rest 0,5C", 45),
}


def test_searches_by_labels_and_their_parts(page_of):
    lives = {name: (lot, 900) for name, (lot, _, _) in LABELS.items()}
    declared = {
        name: {"protocol": protocol, "temperature_c": celsius} for name, (_, protocol, celsius) in LABELS.items()
    }
    page = page_of(lab_tables(lives=lives, declared=declared))
    for words, found in {
        "lot A 45 °C": "a",
        "45°C lot A": "a",
        "lot A, 45 deg C": "a",
        "lot A 45C": "a",
        "temperature 25 °C": "bc",
        "25 °C 45 °C": "abcf",
        "5 °C": "d",
        "-5 °C": "e",
        "lot A 99 °C": "",
        "fast lot B": "c",
        "lot A protocol slow": "be",
        "charge 25 °C": "bc",
        "slow 5C": "",
        "5C": "ac",
        "0.5C": "bef",
        "5C lot A": "a",
        "protocol 15C": "d",
        "42": "f",
        "lot Z": "",
    }.items():
        page.fill("#search", words)
        assert "".join(sorted(name[0] for name in column(page, "Cell"))) == found, words


def test_the_panel_shows_only_a_cell_that_the_search_and_the_address_name(report, open_page):
    def shown():
        address = parse_qs(page.evaluate("location.hash")[1:])
        name = page.inner_text("#cell-name")
        assert name in column(page, "Cell")
        assert address["cell"] == [name]
        assert address.get("search", [""]) == [page.input_value("#search")]
        return name

    page = open_page(report, "#cell=A-0")
    page.fill("#search", "lot A")
    assert shown() == "A-0"
    page.fill("#search", "lot B")
    assert shown().startswith("B-")
    page.click("#anomaly a")
    expect(page.locator("#cell-name")).to_have_text("A-0")
    assert shown() == "A-0"
    page.fill("#search", "lot Z")
    expect(page.locator("#cell")).to_be_hidden()
    assert page.url.endswith("#search=lot+Z")

    page = open_page(report, "#search=lot+B&cell=A-1")
    assert shown() == "A-1"
    expect(open_page(report, "#cell=gone").locator("#cell")).to_be_hidden()
