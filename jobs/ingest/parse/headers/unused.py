"""Names the columns of a table that are not used, each with the reason."""

import difflib
from collections.abc import Collection, Iterable
from typing import NamedTuple

from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.parse.headers.layout import meaning_of, split_unit
from fadecast.jobs.ingest.parse.headers.unit_spellings import Dimension, normalise
from fadecast.jobs.ingest.parse.headers.vocabulary import CELLS
from fadecast.jobs.ingest.parse.raw_table import RawTable, TableKind
from fadecast.jobs.ingest.parse.sheets.sheet import Header
from fadecast.jobs.ingest.parse.values.labels import clean_label

COLUMNS_UNUSED = "columns_unused"
MAX_NAMES_LISTED = 60
MAX_LISTED_NAME_LENGTH = 60
# How alike two names are, by difflib's ratio, if one is the other misspelt.
MISSPELT_RATIO = 0.8
# A known name longer than this is recognised inside a header too.
MAX_COMMON_WORD_LENGTH = 8


class Reason(NamedTuple):
    """Why a column is not used, and what to do about it if the answer may depend on it."""

    why: str
    action: str | None = None


def list_names(names: Iterable[str]) -> str:
    """Return the names in backticks, for a message. A long list is cut short."""
    shown = [f"`{name[:MAX_LISTED_NAME_LENGTH]}`" for name in dict.fromkeys(map(clean_label, names)) if name]
    more = f" and {len(shown) - MAX_NAMES_LISTED:,} more" if len(shown) > MAX_NAMES_LISTED else ""
    return ", ".join(shown[:MAX_NAMES_LISTED]) + more


def unused_column_findings(
    table: RawTable, header: Header, used: Collection[int], side_by_side: bool = False
) -> list[Finding]:
    """Return one finding for each reason why the columns whose indices are not among `used` are left out."""
    unused = [clean_label(name) for index, name in enumerate(header.names) if index not in used and normalise(name)]
    return findings_for_unused(unused, table, side_by_side)


def findings_for_unused(unused: Iterable[str], table: RawTable, side_by_side: bool = False) -> list[Finding]:
    """Return one finding for each reason why the columns with these headers are not used."""
    findings = []
    for reason, names in group_by(unused, lambda name: _reason(name, table, side_by_side)).items():
        detail = f"Not used ({reason.why}): {list_names(names)}."
        if reason.action:
            findings.append(Finding.warning(COLUMNS_UNUSED, detail, reason.action))
        else:
            findings.append(Finding.info(COLUMNS_UNUSED, detail))
    return findings


def _reason(name: str, table: RawTable, side_by_side: bool) -> Reason:
    """Return why the column with this name is not used."""
    meaning = meaning_of(name, table.kind)
    if table.kind == TableKind.CELLS:
        if meaning:
            return Reason(f"`{table.headers.get(meaning.quantity)}` is read in its place", "Keep one of the two.")
        meant = _likely_declaration(name)
        if meant and meant not in table.headers:
            return Reason(f"its name or unit is not known, and it may be `{meant}`", f"If so, call it `{meant}`.")
        return Reason("to group cells by it, or get its effect on life, name it in the setting `factors`")
    if meaning:
        return Reason("empty, or another column tells the same")
    _, unit = split_unit(name)
    if side_by_side and unit and unit.dimension == Dimension.CHARGE:
        return Reason("its name is that of a statistic, and not of a cell", "If it is a cell, rename it.")
    return Reason("fadecast has no use for the name")


def _likely_declaration(header: str) -> str | None:
    """Return the column of `cells.csv` that a header misspells or holds the name of, if there is one."""
    quantity_of = {
        normalise(name): quantity for quantity, term in CELLS.items() for name in (quantity, *term.names.split(","))
    }
    word = normalise(header.partition("(")[0])
    misspelt = difflib.get_close_matches(word, quantity_of, 1, MISSPELT_RATIO)
    contained = [name for name in quantity_of if len(name) > MAX_COMMON_WORD_LENGTH and name in word]
    matches = misspelt or contained
    return quantity_of[matches[0]] if matches else None
