"""The built-in expectations of the files and cycles that ingest has drafted, which Great Expectations evaluates."""

from typing import Any

from fadecast.jobs.validate.new_data import NewData
from fadecast.jobs.validate.suites import Expectation
from fadecast.schemas.contract import Row
from fadecast.schemas.rules import CYCLE_RULES
from fadecast.schemas.settings.gate import GateSettings
from fadecast.schemas.tables.ingest import CYCLES, FILES

BETWEEN = "expect_column_values_to_be_between"
NOT_IN_SET = "expect_column_values_to_not_be_in_set"
UNIQUE = "expect_compound_columns_to_be_unique"
FIX_FILES = "`files` and `quality_findings` say why. Correct the files, or leave them out with `ingest.exclude`."
FIX_CELL = "`fadecast inspect` shows how the cell's files are read. Correct them, or `fadecast forget` the wrong one."
# A batch fails if more than this share of its files are damaged.
MAX_DAMAGED_SHARE = 0.5


def built_in_expectations(new: NewData, gate: GateSettings) -> list[Expectation]:
    """Return the built-in expectations of `files` and `cycles` that apply to the new data."""
    return [*_file_expectations(new.judged_files, gate), *_cycle_expectations()]


def _file_expectations(files: list[Row], gate: GateSettings) -> list[Expectation]:
    """Return the built-in expectations of `files`: none is refused or damaged, and every row is accounted for.

    The limit on the share of refused files applies only if at least `gate.fewest_files` are refused. That on the share
    of damaged files applies only if at least as many are not refused.
    """

    def expect(name: str, description: str, gx_type: str, severity: str = "error", **arguments: Any) -> Expectation:
        """Return an expectation of `files`, of Great Expectations' type `gx_type`, with these arguments."""
        return Expectation(FILES.name, name, description, gx_type, arguments, FIX_FILES, severity)

    refusal: Any = {"gx_type": NOT_IN_SET, "column": "status", "value_set": ["refused"]}
    damage: Any = {"gx_type": BETWEEN, "column": "quarantined_share", "max_value": gate.max_quarantined_share}
    too_many_rows = f"over {gate.max_quarantined_share:.0%} of"
    accounting = "Each file's rows read = loaded + quarantined + duplicate + empty"
    expectations = [
        expect("no_file_refused", "No file is newly refused", severity="warning", **refusal),
        expect("no_file_damaged", f"No file has {too_many_rows} its rows quarantined", severity="warning", **damage),
        expect("rows_accounted_for", accounting, BETWEEN, column="rows_unaccounted", min_value=0, max_value=0),
    ]
    refused = sum(row["status"] == "refused" for row in files)
    if refused >= gate.fewest_files:
        description = f"At most {gate.max_refused_share:.0%} of the new files are refused"
        min_accepted_share = round(1 - gate.max_refused_share, 9)  # So that 1 - 0.8 is 0.2 in the report.
        expectations.append(expect("refused_share", description, mostly=min_accepted_share, **refusal))
    if len(files) - refused >= gate.fewest_files:
        description = f"At most half of the new files have {too_many_rows} their rows quarantined"
        expectations.append(expect("quarantined_share", description, mostly=1 - MAX_DAMAGED_SHARE, **damage))
    return expectations


def _cycle_expectations() -> list[Expectation]:
    """Return the built-in expectations of `cycles`: each cycle is stored once, and required columns are in range."""
    once = {"column_list": ["cell_id", "cycle"]}
    expectations = [Expectation(CYCLES.name, "cycle_once", "Each cycle is stored once", UNIQUE, once, FIX_CELL)]
    for rule in CYCLE_RULES:
        if not rule.required:
            continue
        limits = {"column": rule.column, "min_value": rule.low, "max_value": rule.high}
        description = f"`{rule.column}` lies between {rule.low:,.0f} and {rule.high:,.0f}"
        expectations.append(Expectation(CYCLES.name, f"{rule.column}_in_range", description, BETWEEN, limits, FIX_CELL))
    return expectations
