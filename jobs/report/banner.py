"""The headlines of the report's banner, and how to change the banner of a report that is already written."""

import html
import re

from fadecast.infra.storage import Location

ALL_IS_WELL = "Last night finished."
FAILED = "A run has failed."
NEEDS_ATTENTION = "Something needs attention."

BANNER_CLASSES = re.compile(r'(id="health" class="card verdict)[^"]*')
HEADLINE = re.compile(r'(id="health".*?<h1[^>]*>).*?(?=</h1>)', re.DOTALL)


def show_warning(report: Location, headline: str) -> None:
    """Turns the report's banner red, with this headline. It does nothing if there is no such report."""
    if report.exists():
        page = BANNER_CLASSES.sub(r"\1 poor", report.read_bytes().decode(), count=1)
        page = HEADLINE.sub(lambda found: found[1] + html.escape(headline), page, count=1)
        report.write_bytes(page.encode(errors="replace"))
