"""`cells.csv`: what the lab declares about its cells."""

import re
import unicodedata
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from fadecast.jobs.ingest.readers.units import bare
from fadecast.schemas.frames import Array
from fadecast.schemas.logs import Reading, RefusalError
from fadecast.schemas.rules import CELL_RULES, NOT_CELLS

Declaration = dict[str, Any]

YES, NO = (
    {"1", "true", "yes", "y", "x", "t", "ja", "wahr", "是"},
    {"", "0", "false", "no", "n", "f", "nein", "falsch", "否"},
)
SHARES = {"eol_threshold", "storage_soc", "depth_of_discharge", "mean_soc"}
STATES = {
    **dict.fromkeys(("", "active", "running", "cycling", "testing"), "active"),
    **dict.fromkeys(("paused", "onhold", "suspended"), "paused"),
    **dict.fromkeys(("retired", "finished", "done", "completed", "removed", "stopped"), "retired"),
    **dict.fromkeys(("failed", "dead"), "failed"),
}


def is_cell_sheet(path: str) -> bool:
    return bool(re.fullmatch(r"cells\.(csv|tsv|txt|xlsx?|ods|parquet)(\.gz)?", PurePosixPath(path).name, re.I))


def declarations(reading: Reading) -> list[Declaration]:
    """Returns what each row declares. A value that makes no sense is left empty and reported."""
    if "nominal_capacity_ah" in reading.unitless:
        header = reading.headers["nominal_capacity_ah"]
        raise RefusalError(f"`{header}` names no unit. Call it `nominal_capacity_ah` or `nominal_capacity_mah`.")
    names = _labels(reading, "cell_id")
    reading.reject(
        {"cell_id_missing": names == "", "not_a_cell": np.array([bool(NOT_CELLS.fullmatch(n)) for n in names], bool)}
    )
    for name in reading.columns.keys() & SHARES:
        fraction = reading.columns[name]
        reading.columns[name] = np.where(fraction > 1, fraction / 100, fraction)  # 80 means 80 %.
    columns = {
        name: _labels(reading, name) for name in ("cell_id", "protocol", "lot", "failure_mode", "cycler", "channel")
    }
    columns["chemistry"] = np.array([_keyword(text) for text in _labels(reading, "chemistry")], object)
    columns |= {rule.column: _numbers(reading, rule.column, rule.low, rule.high) for rule in CELL_RULES}
    columns["eol_reference"] = _choices(reading, "eol_reference", {"": "", "nominal": "nominal", "initial": "initial"})
    columns["state"] = _states(reading)
    columns["from_unix_s"], columns["until_unix_s"] = _period(reading)
    rows = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    return [{name: None if value == "" or value != value else value for name, value in row.items()} for row in rows]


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
    expected = name == "nominal_capacity_ah"
    _report(reading, name, ~sound if expected else ~sound & ~np.isnan(values), f"a number from {low:g} to {high:g}")
    return np.where(sound, values, np.nan)


def _choices(reading: Reading, name: str, meanings: dict[str, str]) -> Array:
    chosen = np.array([meanings.get(bare(text), "?") for text in _labels(reading, name)], object)
    _report(reading, name, chosen == "?", " or ".join(sorted(set(meanings.values()) - {""})))
    return np.where(chosen == "?", "", chosen)


def _states(reading: Reading) -> Array:
    states = _choices(reading, "state", STATES | {"": ""})
    for state in ("paused", "retired", "failed"):
        flags = _choices(reading, state, dict.fromkeys(YES, "yes") | dict.fromkeys(NO, "no"))
        states = np.where(flags == "yes", state, states)
    return states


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
