"""Writes Data Docs, which are Great Expectations' HTML pages of results, so that they open without a network."""

from datetime import UTC, datetime
from typing import Any

import numpy as np
from great_expectations.render.renderer import ValidationResultsPageRenderer
from great_expectations.render.view import DefaultJinjaPageView

from fadecast.infra.storage import Location

INDEX_FILE = "index.html"
# Great Expectations' default page fetches scripts, style sheets and pictures from the web, which a lab's network may
# not reach. This page takes its place, and includes the same sections.
PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Data Docs</title>
<style>
  body { font-family: sans-serif; max-width: 60rem; margin: auto }
  td, th { border-bottom: 1px solid #ccc; padding: 0.4rem; text-align: left; vertical-align: top }
  .text-success::before { content: "✓ "; color: green }
  .text-danger::before { content: "✗ "; color: firebrick }
</style>
</head>
<body>
{% for section in sections %}{% set section_loop = loop %}{% include "section.j2" %}{% endfor %}
{% for name in page_names %}<p><a href="{{ name | e }}">{{ name | e }}</a></p>{% endfor %}
</body>
</html>
"""
# One view serves all pages, since each compiles its templates anew, which takes longer than judging a small batch.
VIEW = DefaultJinjaPageView()
TEMPLATE = VIEW.env.from_string(PAGE)


def write_page(folder: Location, table: str, validation: Any) -> None:
    """Write one table's `validation` result as a new page in the folder, and list it in the folder's index.

    The pages of earlier attempts stay.
    """
    # The renderer parses the `repr` of each observed value, and fails on NumPy 2's "np.float64(44.0)".
    with np.printoptions(legacy="1.25"):
        document = ValidationResultsPageRenderer().render(validation)
    page_name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{table}.html"
    (folder / page_name).write_bytes(VIEW.render(document, template=TEMPLATE).encode())
    page_names = sorted(file.name for file in folder.children() if file.name != INDEX_FILE)
    (folder / INDEX_FILE).write_bytes(TEMPLATE.render(page_names=page_names).encode())
