"""Expectations as plain data, and the site's own, read from the TOML files in the home's `expectations` folder."""

import difflib
import tomllib
from dataclasses import dataclass
from typing import Any

from fadecast.jobs.validate.results import BUILT_IN, ExpectationResult, Outcome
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
    """An expectation as plain data, which can be made without the seconds that importing Great Expectations takes."""

    table: str
    name: str
    description: str
    type: str
    """Great Expectations' name for it, such as `expect_column_values_to_be_between`."""
    arguments: dict[str, Any]
    action: str
    """What the user should do if it is not met."""
    severity: str = "error"
    suite: str = BUILT_IN
    """The site's file that states it, unless it is built in."""

    @property
    def columns(self) -> list[str]:
        """The names of the columns whose values the expectation checks, without those of its `row_condition`."""
        single = [self.arguments[key] for key in ("column", "column_A", "column_B") if key in self.arguments]
        # For an expectation of the whole table, `column_list` says which columns there should be.
        several = self.arguments.get("column_list")
        if self.type.startswith("expect_table_") or not isinstance(several, list):
            several = []
        return [str(column) for column in (*single, *several)]

    @property
    def rule(self) -> str:
        """The expectation's table, type and sorted arguments as text, such as `cycles: expect_...(column='cycle')`.

        It identifies the expectation whatever its file, position, description or severity.
        """
        arguments = ", ".join(f"{key}={value!r}" for key, value in sorted(self.arguments.items()))
        return f"{self.table}: {self.type}({arguments})"

    def result(self, outcome: Outcome) -> ExpectationResult:
        """Return a result of this expectation with this outcome, and no details."""
        return ExpectationResult(self.name, self.description, outcome, suite=self.suite)


def site_expectations(gate: GateSettings) -> list[Expectation]:
    """Return the expectations in all of the site's files. Raise `UsageError` for a mistake in one."""
    return [expectation for file, text in gate.site_files.items() for expectation in _parse_file(file, text)]


def _parse_file(file: str, text: str) -> list[Expectation]:
    """Return the expectations in the TOML `text` of one of the site's files, or raise `UsageError`."""
    path = f"expectations/{file}"
    if not file.lower().endswith(".toml"):
        raise UsageError(f"{path} is not a .toml file, so it would be ignored. Write it as TOML, or move it away.")
    try:
        entries_by_table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Correct the file.") from None
    known = [table.name for table in (*VALIDATED_TABLES, *CHECKED_TABLES)]
    expectations = []
    for table, entries in entries_by_table.items():
        if table not in known:
            raise UsageError(
                f"{path} names the table `{table}`, which is not audited. {suggest_correction(table, known)}"
            )
        entry_list = entries if isinstance(entries, list) else [entries]  # `[table]` is taken for `[[table]]`.
        for number, entry in enumerate(entry_list, 1):
            expectations.append(_parse_entry(file, table, f"{table}_{number}", entry))
    return expectations


def _parse_entry(file: str, table: str, name: str, entry: object) -> Expectation:
    """Return the expectation that one `[[table]]` entry of a file states, or raise `UsageError`."""
    path = f"expectations/{file}"
    if not isinstance(entry, dict) or not isinstance(entry.get("type"), str):
        raise UsageError(f'In {path}, each [[{table}]] needs a `type`, such as "expect_column_values_to_be_between".')
    arguments = dict(entry)
    expectation_type = arguments.pop("type")
    severity = arguments.pop("severity", "error")
    if severity not in SEVERITIES:
        raise UsageError(f'In {path}, `severity` must be "warning" or "error".')
    listed_arguments = ", ".join(f"{key}={value}" for key, value in arguments.items())
    as_written = f"{expectation_type}({listed_arguments})"
    description = str(arguments.pop("description", as_written)).rstrip(".")
    return Expectation(
        table, name, description, expectation_type, arguments, f"Correct the data, or {path}.", severity, file
    )


def suggest_correction(word: str, known: list[str]) -> str:
    """Return a sentence that suggests the known word nearest to a mistyped one, or else points to the docs."""
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean `{close[0]}`?" if close else "docs/validation.md lists what there is."
