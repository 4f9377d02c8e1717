"""Validates the cell metadata, such as nominal capacity, that `cells.csv` or a per-cycle table gives."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fadecast.jobs.ingest.declaration import Removal
from fadecast.jobs.ingest.findings import Finding, RefusalError
from fadecast.jobs.ingest.parse.headers.layout import Field, Layout
from fadecast.jobs.ingest.parse.headers.unit_spellings import normalise
from fadecast.jobs.ingest.parse.raw_table import RawTable
from fadecast.jobs.ingest.parse.sheets.sheet import Body
from fadecast.jobs.ingest.parse.values.convert import Notation, to_numbers
from fadecast.jobs.ingest.parse.values.labels import decode_labels, encode_labels
from fadecast.jobs.ingest.parse.values.numbers import detect_decimal_mark
from fadecast.jobs.ingest.quantities import KELVIN_RANGE, ROW
from fadecast.schemas.arrays import Array, Frame
from fadecast.schemas.rules import CELL_RULES, Rule
from fadecast.schemas.units import ZERO_CELSIUS_K

NO_VALUE = ("", Removal.REMOVE.value, "na", "nan", "null")
NAMES = ("protocol", "lot", "failure_mode", "cycler", "channel")
# A resistance limit above this is in per cent.
MAX_RESISTANCE_MULTIPLE = 20
SHARES = {"eol_threshold", "eol_energy", "storage_soc", "depth_of_discharge", "mean_soc"}
# A sheet may have a column of yes and no for each of these states.
FLAGS = ("paused", "retired", "failed")
FLAG_WORDS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x", "t", "ja", "wahr", "是"), "yes"),
    **dict.fromkeys(("", "0", "false", "no", "n", "f", "nein", "falsch", "否"), "no"),
}
STATE_WORDS = {
    **dict.fromkeys(("active", "running", "cycling", "testing"), "active"),
    **dict.fromkeys(("paused", "onhold", "suspended"), "paused"),
    **dict.fromkeys(("retired", "finished", "done", "completed", "removed", "stopped"), "retired"),
    **dict.fromkeys(("failed", "dead"), "failed"),
}
REFERENCE_WORDS = {"nominal": "nominal", "initial": "initial"}
TEST_KIND_WORDS = {
    **dict.fromkeys(("cycled", "cycling", "cycle", "cyclic"), "cycled"),
    **dict.fromkeys(("stored", "storage", "calendar", "shelf"), "stored"),
}
# The columns that take one of a few words.
CHOICES = {"eol_reference": REFERENCE_WORDS, "declared_test_kind": TEST_KIND_WORDS}
KNOWN_CHEMISTRY = re.compile(r"(lfp|nmc|ncm|nca|lco|lmo|lto|lnmo|lmfp)\d*", re.IGNORECASE)


class CheckedColumn(NamedTuple):
    """A validated column of cell metadata, with its invalid values blanked, and the warnings about them."""

    values: Array
    findings: tuple[Finding, ...] = ()


def check_declared_values(table: RawTable, layout: Layout, body: Body) -> tuple[Frame, list[Finding]]:
    """Validate a table's columns of cell metadata, such as nominal capacity, and return them with any warnings.

    An empty or invalid value becomes "" or NaN. The word `none` becomes `Removal.REMOVE`, which clears an earlier
    value. Raise `RefusalError` if the nominal capacity has no unit.
    """
    if "nominal_capacity_ah" in table.unitless:
        header = table.headers["nominal_capacity_ah"]
        raise RefusalError(f"`{header}` names no unit. Call it `nominal_capacity_ah` or `nominal_capacity_mah`.")
    words = {name: _normalised_words(body, field.index, table.columns[ROW]) for name, field in layout.fields.items()}
    checked = {name: CheckedColumn(_texts(table, name)) for name in NAMES if name in words}
    if "chemistry" in words:
        chemistries = [_standard_chemistry(label) for label in table.labels["chemistry"]]
        checked["chemistry"] = CheckedColumn(decode_labels(chemistries, table.columns["chemistry"]))
    for rule in CELL_RULES:
        if rule.column in words:
            checked[rule.column] = _check_numbers(table, rule, words[rule.column])
    for name, meanings in CHOICES.items():
        if name in words:
            checked[name] = _check_choices(table, name, words[name], meanings)
    if words.keys() & {"state", *FLAGS}:
        checked["state"] = _check_states(table, words)

    columns = {}
    for name, column in checked.items():
        is_removal = words.get(name, np.array("")) == Removal.REMOVE.value
        columns[name] = np.where(is_removal, np.array(Removal.REMOVE), column.values)
    return columns, [finding for column in checked.values() for finding in column.findings]


def extra_column(field: Field, body: Body, notation: Notation) -> Array:
    """Return a custom column of `cells.csv`: as numbers if it holds nothing else, and otherwise as text.

    In a column of text, `none` is an ordinary value, as it is in a column of additives.
    """
    labels, codes = encode_labels(body.columns[field.index])
    words = np.array([*map(normalise, labels), ""])[codes]
    if notation.settings.decimal_mark == "auto":
        notation = replace(notation, decimal_mark=detect_decimal_mark(labels) or notation.decimal_mark)
    numbers = to_numbers(field, body.columns[field.index], notation)
    is_removal = words == Removal.REMOVE.value
    is_empty = np.isin(words, NO_VALUE)
    if np.isfinite(numbers[~is_empty]).all():
        return np.where(is_removal, np.array(Removal.REMOVE), np.where(is_empty, np.nan, numbers))
    return np.where(is_empty & ~is_removal, "", decode_labels(labels, codes))


def _normalised_words(body: Body, index: int, rows: Array) -> Array:
    """Return these rows of the column at `index` as text of only lower-case letters, digits and per cent signs."""
    labels, codes = encode_labels(body.columns[index])
    return np.asarray(np.array([*map(normalise, labels), ""])[codes[rows]])


def _texts(table: RawTable, name: str) -> Array:
    """Return a column of labels as texts."""
    return decode_labels(table.labels[name], table.columns[name])


def _standard_chemistry(text: str) -> str:
    """Return a chemistry's usual spelling, so that `nmc`, `NMC.` and full-width letters are one."""
    word = unicodedata.normalize("NFKC", text).rstrip(".")
    return word.upper() if KNOWN_CHEMISTRY.fullmatch(word) else word


def _check_numbers(table: RawTable, rule: Rule, words: Array) -> CheckedColumn:
    """Return the rule's column with percentages converted to fractions and kelvins to °C.

    A value that is not a number in the rule's range becomes NaN. That is reported, unless its text in `words` is empty
    or a placeholder such as `NA`. A share above 1, or a resistance limit above `MAX_RESISTANCE_MULTIPLE`, is taken for
    a percentage.
    """
    values = table.columns[rule.column]
    findings: tuple[Finding, ...] = ()
    if rule.column in SHARES:
        values = np.where(values > 1, values / 100, values)  # 80 means 80 %.
    if rule.column == "eol_resistance":
        values = np.where(values > MAX_RESISTANCE_MULTIPLE, values / 100, values)
    is_kelvin = (values > KELVIN_RANGE[0]) & (values < KELVIN_RANGE[1])
    if rule.column == "temperature_c" and is_kelvin.any():
        detail = f"`{table.headers[rule.column]}` holds values such as {values[is_kelvin][0]:g}, read as kelvins."
        findings = (Finding.warning("temperature_unit", detail, "Write them in °C.", int(is_kelvin.sum())),)
        values = np.where(is_kelvin, np.round(values - ZERO_CELSIUS_K, 6), values)
    is_valid = (values >= rule.low) & (values <= rule.high)
    is_wrong = ~is_valid & ~np.isin(words, NO_VALUE)
    findings += _unusable_value_findings(table, rule.column, is_wrong, f"a number from {rule.low:g} to {rule.high:g}")
    return CheckedColumn(np.where(is_valid, values, np.nan), findings)


def _check_choices(table: RawTable, name: str, words: Array, meanings: Mapping[str, str]) -> CheckedColumn:
    """Return a column with each word replaced by its entry in `meanings`. Unknown words are blanked and reported."""
    is_wrong = ~np.isin(words, [*NO_VALUE, *meanings])
    values = np.array([meanings.get(word, "") for word in words], object)
    return CheckedColumn(
        values, _unusable_value_findings(table, name, is_wrong, " or ".join(sorted(set(meanings.values()))))
    )


def _check_states(table: RawTable, words: Mapping[str, Array]) -> CheckedColumn:
    """Return each cell's state, such as `paused`, from the `state` column or from yes/no columns such as `retired`.

    A row that gives no state gets `Removal.REMOVE`. That clears any earlier state, so the cell is active again. A yes
    overrides the `state` column. An unknown word in that column is blanked and reported.
    """
    state_words = words.get("state", np.full(table.rows, ""))
    states, findings = _check_choices(table, "state", state_words, STATE_WORDS)
    for state in (flag for flag in FLAGS if flag in words):
        flags = _check_choices(table, state, words[state], FLAG_WORDS)
        states = np.where(flags.values == "yes", state, states)
        findings += flags.findings
    return CheckedColumn(np.where((states == "") & (state_words == ""), np.array(Removal.REMOVE), states), findings)


def _unusable_value_findings(table: RawTable, name: str, is_wrong: Array, wanted: str) -> tuple[Finding, ...]:
    """Return a warning that shows the first wrong value of a column, if it has any."""
    if not is_wrong.any():
        return ()
    line = table.line_of(int(np.argmax(is_wrong)))
    detail = f"`{table.headers[name]}` is not usable on line {line.number} ({line.text[:80]!r}), and is left empty."
    return (Finding.warning("declaration_unusable", detail, f"Write {wanted}.", int(is_wrong.sum())),)
