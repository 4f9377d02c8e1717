import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from fadecast.jobs.lake import Lake
from fadecast.jobs.report import write_report
from fadecast.jobs.report.page import render_report
from fadecast.schemas.settings import load_settings
from tests import made_up_lab as lab

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Opens a report offline. The test fails on any script error, alert or request to the network."""
    troubles, pages = [], []

    def open_page(path, address="", now=None, **device):
        pages.append(page := browser.new_page(offline=True, **device))
        page.on("pageerror", troubles.append)
        page.on("dialog", troubles.append)
        page.on("request", lambda request: request.url.startswith("file:") or troubles.append(request.url))
        if now:
            page.clock.set_fixed_time(now)
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert troubles == []


@pytest.fixture
def page_of(tmp_path, open_page):
    """Opens the report of tables held in memory."""

    def page_of(tables, life=lab.LIFE, **device):
        (path := tmp_path / "report.html").write_text(render_report(tables, life), encoding="utf-8")
        return open_page(path, **device)

    return page_of


def column(page, title, table="#cell-table"):
    """Returns the texts of the column whose title starts with `title`."""
    titles = page.locator(f"{table} th").all_text_contents()
    place = next(place for place, text in enumerate(titles, 1) if text.startswith(title))
    return page.locator(f"{table} td:nth-child({place})").all_text_contents()


@pytest.fixture(scope="module")
def two_nights(tmp_path_factory):
    """The settings of a home whose second night has something of everything, and whose report is written."""
    settings = load_settings(tmp_path_factory.mktemp("two-nights"), {})
    lives, run_id = lab.LIVES | {"shelf-1": ("S", 700)}, "night-150"
    lab.store_night(settings, lab.lab_tables(130, lives, bias=1.2))
    more = lab.raw_log_tables(run_id, "A-0") | lab.model_tables(run_id) | lab.fault_tables(run_id)
    lab.store_night(settings, lab.lab_tables(150, lives) | more)
    write_report(Lake.of(settings).snapshot(), settings)
    return settings


@pytest.fixture
def report(two_nights):
    return two_nights.home / "report.html"
