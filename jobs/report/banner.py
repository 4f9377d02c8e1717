"""The headlines of the report's banner, and how to put a warning on a report that is already written.

The page is edited in place, and not rendered again, because a warning is needed when rendering is impossible: the
settings or the lake may be what failed, and a voided run's rows are gone. Without it, the user would open a green page
after a failed night. The patterns match the `<header id="health">` of templates/report.html, as earlier releases wrote
it too.
"""

import html
import re

from fadecast.infra.storage import Location

ALL_IS_WELL = "Last night finished."
FAILED = "A run has failed."
NEEDS_ATTENTION = "Something needs attention."

# Each pattern captures the text to keep, and then matches the text to replace.
BANNER_CLASSES = re.compile(r'(id="health" class="card verdict)[^"]*')
HEADLINE = re.compile(r'(id="health".*?<h1[^>]*>).*?(?=</h1>)', re.DOTALL)


def show_warning(report: Location, headline: str) -> None:
    """Turn the banner of a written report red, and give it this headline. Do nothing if there is no such report."""
    if not report.exists():
        return
    page = report.read_bytes().decode()
    page = BANNER_CLASSES.sub(r"\1 poor", page, count=1)
    page = HEADLINE.sub(lambda match: match[1] + html.escape(headline), page, count=1)
    report.write_bytes(page.encode(errors="replace"))
