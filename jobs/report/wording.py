"""How the report writes numbers, ranges and messages."""

import re
from collections.abc import Mapping
from typing import Any

from markupsafe import Markup, escape


def counted(count: int, noun: str) -> str:
    """Such as "1 file" and "1,200 files"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float | None, form: str = ",.0f") -> str:
    return "" if value is None else format(value, form).replace("%", "\N{NO-BREAK SPACE}%")


def duration(seconds: float) -> str:
    """Returns a length of time in the unit that suits it, such as "40 s", "15 min" or "2.5 h"."""
    if seconds < 1:
        return "under 1 s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def span(row: Mapping[str, Any], name: str) -> str:
    """Returns the dates from `name_p10` to `name_p90`."""
    low, high = (str(row[f"{name}_p{percentile}"] or "later") for percentile in (10, 90))
    return low if low == high else f"{low} to {high}"


def with_range(row: Mapping[str, Any], name: str, unit: str, form: str = ",.0f") -> str:
    """Such as "900 cycles (700 to 1,200)"."""
    low, median, high = (number(row[f"{name}_p{percentile}"], form) for percentile in (10, 50, 90))
    return f"{median} {unit}".strip() + f" ({low} to {high})"


def prose(text: str | None) -> Markup:
    """Escaped, with the `names` in a message set as code, and dates and percentages kept on one line."""
    html = re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text or "")))
    return Markup(re.sub(r"\d{4}-\d\d-\d\d|\d+ %", r'<span class="whole">\g<0></span>', html))
