"""How the report writes numbers, ranges and messages."""

import re
from collections.abc import Mapping
from typing import Any

from markupsafe import Markup, escape

from fadecast.schemas.contract import PERCENTILES
from fadecast.schemas.units import HOUR_S, MINUTE_S


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 file" or "1,200 files"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_number(value: float | None, form: str = ",.0f") -> str:
    """Format a number, with a no-break space before any per cent sign. None gives an empty string."""
    return "" if value is None else format(value, form).replace("%", "\N{NO-BREAK SPACE}%")


def duration_text(seconds: float) -> str:
    """Return a length of time in the unit that suits it, such as "40 s", "15 min" or "2.5 h"."""
    if seconds < 1:
        return "under 1 s"
    if seconds < 2 * MINUTE_S:
        return f"{seconds:.0f} s"
    if seconds < 2 * HOUR_S:
        return f"{seconds / MINUTE_S:.0f} min"
    return f"{seconds / HOUR_S:,.1f} h"


def date_range_text(row: Mapping[str, Any], name: str) -> str:
    """Return the dates `name_p10` and `name_p90` of a row as "first to last". A missing one is "later"."""
    low, high = (str(row[f"{name}_p{percentile}"] or "later") for percentile in (10, 90))
    return low if low == high else f"{low} to {high}"


def median_and_band_text(row: Mapping[str, Any], name: str, unit: str, form: str = ",.0f") -> str:
    """Return a row's `name_p50` with its unit and its P10 to P90, such as "900 cycles (700 to 1,200)"."""
    low, median, high = (format_number(row[f"{name}_p{percentile}"], form) for percentile in PERCENTILES)
    return f"{median} {unit}".strip() + f" ({low} to {high})"


def prose(text: str | None) -> Markup:
    """Return a message as escaped HTML, with `names` set as code, and dates and percentages kept on one line."""
    html = re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text or "")))
    return Markup(re.sub(r"\d{4}-\d\d-\d\d|\d+ %", r'<span class="whole">\g<0></span>', html))
