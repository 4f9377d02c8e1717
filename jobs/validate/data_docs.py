"""Great Expectations' own pages, made to open without a network."""

import html
import re
from datetime import UTC, datetime
from typing import Any

from great_expectations.render.renderer import ValidationResultsPageRenderer
from great_expectations.render.view import DefaultJinjaPageView

from fadecast.infra.storage import Location

# Its scripts, style sheets, fonts and pictures are fetched from the web.
FETCHED = re.compile(r"<script\b.*?</script>|<(?:link|img)\b[^>]*>|@font-face\s*{.*?}|url\('http[^)]*\)", re.DOTALL)
HEAD = """<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
  body { font-family: sans-serif; max-width: 60rem; margin: auto }
  td, th { border-bottom: 1px solid #ccc; padding: 0.4rem; text-align: left; vertical-align: top }
  nav, footer, .modal, .col-lg-2 { display: none !important }
</style>"""
# One view for all pages, since each compiles its templates anew, which takes longer than judging a small batch.
VIEW = DefaultJinjaPageView()


def write_page(folder: Location, table: str, validation: Any) -> None:
    """Adds a page with one table's results to the folder's index. Those of earlier tries stay."""
    page = VIEW.render(ValidationResultsPageRenderer().render(validation), show_how_to_buttons=False)
    name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{table}.html"
    (folder / name).write_bytes(FETCHED.sub("", page).replace("<head>", HEAD, 1).encode())
    names = sorted(html.escape(file.name) for file in folder.children() if file.name != "index.html")
    links = "".join(f'<li><a href="{name}">{name}</a></li>' for name in names)
    index = f"<!doctype html>{HEAD}<title>Data Docs</title></head><ul>{links}</ul>"
    (folder / "index.html").write_bytes(index.encode())
