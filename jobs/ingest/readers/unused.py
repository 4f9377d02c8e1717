"""Names the columns of a table that are not used, each with the reason."""

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterable

from fadecast.jobs.ingest.readers.columns import clean_label
from fadecast.jobs.ingest.readers.layout import meaning_of, name_and_unit
from fadecast.jobs.ingest.readers.sheet import Header
from fadecast.jobs.ingest.readers.units import bare
from fadecast.jobs.ingest.readers.vocabulary import CELLS
from fadecast.schemas.logs import Reading

MOST_NAMES_LISTED = 60
# How alike two names are, by difflib, if one is the other misspelt.
MISSPELT = 0.8
UNKNOWN, NOT_NEEDED = "fadecast has no use for the name", "empty, or another column tells the same"


def listed(names: Iterable[str]) -> str:
    shown = [f"`{name[:60]}`" for name in dict.fromkeys(map(clean_label, names)) if name]
    more = f" and {len(shown) - MOST_NAMES_LISTED:,} more" if len(shown) > MOST_NAMES_LISTED else ""
    return ", ".join(shown[:MOST_NAMES_LISTED]) + more


def note_unused(reading: Reading, header: Header, used: Collection[int], side_by_side: bool = False) -> None:
    """Notes each column but those at the places `used`. It is a warning where the answer may depend on the column."""
    by_reason = defaultdict(list)
    for name in (clean_label(cell) for place, cell in enumerate(header.cells) if place not in used and bare(cell)):
        meaning, unit = meaning_of(name, reading.kind), name_and_unit(name)[1]
        if reading.kind == "cells" and meaning:
            doubt = f"`{reading.headers.get(meaning.quantity)}` is read in its place", "Keep one of the two."
        elif reading.kind == "cells" and (meant := _meant(name)) and meant not in reading.headers:
            doubt = f"its name or unit is not known, and it may be `{meant}`", f"If so, call it `{meant}`."
        elif side_by_side and not meaning and unit and unit.dimension == "charge":
            doubt = "its name is that of a statistic, and not of a cell", "If it is a cell, rename it."
        else:
            by_reason[NOT_NEEDED if meaning else UNKNOWN, ""].append(name)
            continue
        by_reason[doubt].append(name)
    for (reason, action), names in by_reason.items():
        reading.note("columns_unused", f"Not used ({reason}): {listed(names)}.", action or None)


def _meant(header: str) -> str | None:
    """The column of `cells.csv` that a header is a misspelling of, or holds the name of."""
    known = {bare(name): quantity for quantity, term in CELLS.items() for name in (quantity, *term.names.split(","))}
    word = bare(header.partition("(")[0])
    close = difflib.get_close_matches(word, known, 1, MISSPELT)
    within = [name for name in known if len(name) > 8 and name in word]
    return known[(close or within)[0]] if close or within else None
