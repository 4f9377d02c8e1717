"""Expectations as plain data, and the site's own, read from the TOML files in the home's `expectations` folder."""

import difflib
import tomllib
from dataclasses import dataclass
from typing import Any

from fadecast.jobs.validate.results import BUILT_IN, Result
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings.gate import GateSettings
from fadecast.schemas.tables import decisions, forecasts, state
from fadecast.schemas.tables.ingest import CELLS, CYCLES, FILES, MEASUREMENTS

VALIDATED_TABLES = (FILES, CELLS, CYCLES, MEASUREMENTS)
CHECKED_TABLES = tuple(
    table
    for table in (*forecasts.TABLES, *decisions.TABLES, *state.TABLES)
    if table.published and table not in forecasts.HISTORIES
)
SEVERITIES = ("warning", "error")


@dataclass(frozen=True)
class Expectation:
    """One of Great Expectations' expectations, described without the seconds that importing it takes."""

    table: str
    name: str
    description: str
    type: str
    arguments: dict[str, Any]
    action: str
    severity: str = "error"
    suite: str = BUILT_IN

    @property
    def columns(self) -> list[str]:
        """Return the columns whose values it judges."""
        single = [self.arguments[key] for key in ("column", "column_A", "column_B") if key in self.arguments]
        # For an expectation of the whole table, `column_list` says which columns there should be.
        several = None if self.type.startswith("expect_table_") else self.arguments.get("column_list")
        return [str(column) for column in (*single, *(several if isinstance(several, list) else ()))]

    @property
    def rule(self) -> str:
        """Return what it asks, as text that stays the same when the expectation is moved or described anew."""
        arguments = ", ".join(f"{key}={value!r}" for key, value in sorted(self.arguments.items()))
        return f"{self.table}: {self.type}({arguments})"

    @property
    def passed(self) -> Result:
        return Result(self.name, self.description, "passed", suite=self.suite)


def site_expectations(gate: GateSettings) -> list[Expectation]:
    return [expectation for file, text in gate.site_files.items() for expectation in _read(file, text)]


def _read(file: str, text: str) -> list[Expectation]:
    place = f"expectations/{file}"
    if not file.lower().endswith(".toml"):
        raise UsageError(f"{place} is not a .toml file, so it would be ignored. Write it as TOML, or move it away.")
    try:
        entries_by_table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{place} is not valid TOML: {error}. Correct the file.") from None
    known = [table.name for table in (*VALIDATED_TABLES, *CHECKED_TABLES)]
    expectations = []
    for table, entries in entries_by_table.items():
        if table not in known:
            raise UsageError(f"{place} names the table `{table}`, which is not audited. {suggestion(table, known)}")
        for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
            expectations.append(_expectation(file, table, f"{table}_{number}", entry))
    return expectations


def _expectation(file: str, table: str, name: str, entry: object) -> Expectation:
    place = f"expectations/{file}"
    if not isinstance(entry, dict) or not isinstance(entry.get("type"), str):
        raise UsageError(f'In {place}, each [[{table}]] needs a `type`, such as "expect_column_values_to_be_between".')
    arguments = dict(entry)
    kind, severity = arguments.pop("type"), arguments.pop("severity", "error")
    if severity not in SEVERITIES:
        raise UsageError(f'In {place}, `severity` must be "warning" or "error".')
    as_written = f"{kind}({', '.join(f'{key}={value}' for key, value in arguments.items())})"
    description = str(arguments.pop("description", as_written)).rstrip(".")
    return Expectation(table, name, description, kind, arguments, f"Correct the data, or {place}.", severity, file)


def suggestion(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean `{close[0]}`?" if close else "docs/validation.md lists what there is."
