"""`cells.csv`: what the lab declares about its cells."""

import re
import unicodedata
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from fadecast.jobs.ingest.readers.layout import meaning_of
from fadecast.jobs.ingest.readers.units import bare
from fadecast.schemas.frames import Array, Frame
from fadecast.schemas.logs import Reading, RefusalError
from fadecast.schemas.rules import CELL_RULES, NOT_CELLS
from fadecast.schemas.tables.sources import DECLARED_FIELDS

Declaration = dict[str, Any]
# What `none` in a sheet is read as. It removes an earlier value, which an empty field does not.
REMOVED: Any = object()
NONE = "none"
NO_VALUE = ("", NONE, "na", "nan", "null")
FLAGS = ("paused", "retired", "failed")

YES, NO = (
    {"1", "true", "yes", "y", "x", "t", "ja", "wahr", "是"},
    {"", "0", "false", "no", "n", "f", "nein", "falsch", "否"},
)
SHARES = {"eol_threshold", "storage_soc", "depth_of_discharge", "mean_soc"}
STATES = {
    **dict.fromkeys(("active", "running", "cycling", "testing"), "active"),
    **dict.fromkeys(("paused", "onhold", "suspended"), "paused"),
    **dict.fromkeys(("retired", "finished", "done", "completed", "removed", "stopped"), "retired"),
    **dict.fromkeys(("failed", "dead"), "failed"),
}


def is_cell_sheet(path: str) -> bool:
    return bool(re.fullmatch(r"cells\.(csv|tsv|txt|xlsx?|ods|parquet)(\.gz)?", PurePosixPath(path).name, re.I))


def may_declare(name: str, header: str) -> bool:
    """Whether a per-cycle table's column is this one of `cells.csv`. There, short names such as `SOC` mean others."""
    meaning = meaning_of(header, "cells")
    return name in DECLARED_FIELDS and name not in ("state", "temperature_c") and bool(meaning and not meaning.rank)


def declarations(reading: Reading) -> list[Declaration]:
    """Returns what each row declares. A value that makes no sense is left empty and reported."""
    names = _labels(reading, "cell_id")
    reading.reject(
        {"cell_id_missing": names == "", "not_a_cell": np.array([bool(NOT_CELLS.fullmatch(n)) for n in names], bool)}
    )
    columns = {"cell_id": _labels(reading, "cell_id"), **declared_values(reading)}
    columns["from_unix_s"], columns["until_unix_s"] = _period(reading)
    rows = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    return [{name: None if value == "" or value != value else value for name, value in row.items()} for row in rows]


def declared_values(reading: Reading) -> Frame:
    """Returns a column for each thing that can be declared of a cell. No value is "" or NaN."""
    if "nominal_capacity_ah" in reading.unitless:
        header = reading.headers["nominal_capacity_ah"]
        raise RefusalError(f"`{header}` names no unit. Call it `nominal_capacity_ah` or `nominal_capacity_mah`.")
    for name in reading.columns.keys() & SHARES:
        fraction = reading.columns[name]
        reading.columns[name] = np.where(fraction > 1, fraction / 100, fraction)  # 80 means 80 %.
    columns = {name: _labels(reading, name) for name in ("protocol", "lot", "failure_mode", "cycler", "channel")}
    columns["chemistry"] = np.array([_keyword(text) for text in _labels(reading, "chemistry")], object)
    columns |= {rule.column: _numbers(reading, rule.column, rule.low, rule.high) for rule in CELL_RULES}
    columns["eol_reference"] = _choices(reading, "eol_reference", {"nominal": "nominal", "initial": "initial"})
    columns["state"] = _states(reading)
    return {name: np.where(_typed(reading, name) == NONE, REMOVED, values) for name, values in columns.items()}


def _typed(reading: Reading, name: str) -> Array:
    """The letters and digits of each field as it was typed."""
    words, codes = reading.texts.get(name, ([], None))
    return np.asarray(np.array([*map(bare, words), ""])[-1 if codes is None else codes[reading.columns["row"]]])


def _labels(reading: Reading, name: str) -> Array:
    codes = reading.columns.get(name, np.full(reading.rows, -1))
    return np.asarray(np.array([*reading.labels.get(name, ()), ""], object)[codes])


def _keyword(text: str) -> str:
    """`nmc`, `NMC.` and full-width letters are one chemistry."""
    word = unicodedata.normalize("NFKC", text).rstrip(".")
    return word.upper() if re.fullmatch(r"(?i)(lfp|nmc|ncm|nca|lco|lmo|lto|lnmo|lmfp)\d*", word) else word


def _numbers(reading: Reading, name: str, low: float | None, high: float | None) -> Array:
    if name not in reading.columns:
        return np.full(reading.rows, np.nan)
    values = reading.columns[name]
    sound = (values >= low) & (values <= high)
    _report(reading, name, ~sound & ~np.isin(_typed(reading, name), NO_VALUE), f"a number from {low:g} to {high:g}")
    return np.where(sound, values, np.nan)


def _choices(reading: Reading, name: str, meanings: dict[str, str]) -> Array:
    known = dict.fromkeys(NO_VALUE, "") | meanings
    chosen = np.array([known.get(word, "?") for word in np.broadcast_to(_typed(reading, name), reading.rows)], object)
    _report(reading, name, chosen == "?", " or ".join(sorted(set(meanings.values()))))
    return np.where(chosen == "?", "", chosen)


def _states(reading: Reading) -> Array:
    """An empty field says that the cell is active, so it takes back an earlier state."""
    states = _choices(reading, "state", STATES)
    for state in FLAGS:
        flags = _choices(reading, state, dict.fromkeys(YES, "yes") | dict.fromkeys(NO, "no"))
        states = np.where(flags == "yes", state, states)
    is_blank = (states == "") & (_typed(reading, "state") == "") & bool(reading.columns.keys() & {"state", *FLAGS})
    return np.where(is_blank, REMOVED, states)


def _period(reading: Reading) -> tuple[Array, Array]:
    if reading.swap_s:
        raise RefusalError(
            "Its dates can be read day first or month first. Write them as 2024-05-14, or set `ingest.date_order`."
        )
    start, stop = (reading.columns.get(name, np.full(reading.rows, np.nan)) for name in ("from", "until"))
    return start, stop


def _report(reading: Reading, name: str, wrong: Array, wanted: str) -> None:
    if wrong.any():
        ((line, text),) = reading.locate(reading.columns["row"][wrong][:1])
        detail = f"`{reading.headers[name]}` is not usable on line {line} ({text[:80]!r}), and is left empty."
        reading.note("declaration_unusable", detail, f"Write {wanted}.", int(wrong.sum()))
