"""Prints and writes the tables that `fadecast forecast` and `fadecast predict` have made."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.schemas.ages import WHOLE_NUMBERS_FROM

if TYPE_CHECKING:
    import pyarrow as pa

MAX_NOTES_PRINTED = 10
MAX_ROWS_PRINTED = 40
# These columns are left out of every printed table. The notes are printed below the table instead.
NEVER_PRINTED_COLUMNS = ("run_id", "run_date", "note")


class PrintedTable(NamedTuple):
    """A table that is printed after the cells if it has rows."""

    name: str
    title: str
    hidden_columns: tuple[str, ...] = ()


PRINTED_TABLES = (
    PrintedTable("qualification", "Does B10 life meet the target?", ("reason", "basis", "test_kind")),
    PrintedTable(
        "effects",
        "The effect of each condition: life at its highest value, divided by life at its lowest",
        ("held_at", "longest_life_at", "test_kind"),
    ),
    PrintedTable("life_in_use", "Life of one new cell in use", ("extrapolates", "test_kind")),
    PrintedTable("projection", "SOH by year in use", ("extrapolates", "eol_soh")),
    PrintedTable("next_tests", "The tests that would most narrow the life in use"),
    PrintedTable("backtest", "Backtest: the error of forecasts made from earlier ages"),
)


def print_answer(tables: Mapping[str, "pa.Table"]) -> None:
    """Print each cell's status and life, and then each of `PRINTED_TABLES` that has rows."""
    _print_cells(tables["cell_status"])
    for printed in PRINTED_TABLES:
        if printed.name in tables and tables[printed.name].num_rows:
            _print_titled_table(printed, tables[printed.name])


def report_input_faults(tables: Mapping[str, "pa.Table"]) -> None:
    """Print to stderr why any files were not loaded, and the warnings from reading the others."""
    files = tables["files"].to_pylist()
    refused = [file for file in files if file["status"] == "refused"]
    # A file without a hash was ignored for its name alone, which needs no mention.
    ignored = [file for file in files if file["status"] == "ignored" and file["content_hash"]]
    notes = [f"{file['path']} is {file['status']}: {file['reason']}" for file in (*refused, *ignored)]
    for finding in tables["quality_findings"].to_pylist():
        if finding["severity"] == "warning":
            notes.append(f"{finding['cell_id'] or finding['path']}: {finding['detail']}")
    _report_notes(notes)


def write_answer_files(
    tables: Mapping[str, "pa.Table"], folder: Path, *, keep_model_version: bool = False
) -> list[Path]:
    """Write a CSV file of each table of forecasts, decisions or findings that has rows, and return their paths.

    The file of a table without rows is deleted, so that one from an earlier call is not taken for part of this answer.
    Pass `keep_model_version` if a home's model made the tables.
    """
    from fadecast.jobs.api.output import drop_run_columns
    from fadecast.jobs.publish.csv_and_parquet import write_csv
    from fadecast.schemas.tables import decisions

    names = ["forecast", "cell_status", *(table.name for table in decisions.TABLES), "backtest"]
    tables_by_path = {folder / f"{name}.csv": tables[name] for name in names if name in tables}
    tables_by_path[folder / "findings.csv"] = tables["quality_findings"]
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for path, table in tables_by_path.items():
        if table.num_rows:
            write_csv(drop_run_columns(table, keep_model_version=keep_model_version).to_reader(), path)
            written.append(path)
        else:
            path.unlink(missing_ok=True)
    return written


def _print_cells(cell_status: "pa.Table") -> None:
    """Print a row for each cell, and to stderr the reasons for any status other than `ok` and `past_end_of_life`."""
    from fadecast.jobs.api.in_memory_forecast import life_columns_to_show

    rows = cell_status.to_pylist()
    columns = ["cell_id", "status", "soh", *life_columns_to_show(cell_status)]
    if any(row["ends_by"] not in (None, "capacity") for row in rows):
        columns.append("ends_by")
    columns = _columns_with_values(cell_status, [*columns, "eol_date_p50", "advice"])
    print_table(columns, ([_round_for_display(row[name]) for name in columns] for row in rows))

    cells_by_reason = defaultdict(list)
    for row in rows:
        if row["reason"] and row["status"] != "past_end_of_life":
            cells_by_reason[row["reason"]].append(row["cell_id"])
    notes = []
    for reason, cell_ids in cells_by_reason.items():
        subject = cell_ids[0] if len(cell_ids) == 1 else f"{len(cell_ids)} cells"
        notes.append(f"{subject}: {reason}")
    _report_notes(notes)


def _print_titled_table(printed: PrintedTable, table: "pa.Table") -> None:
    """Print a table's title and first rows, without its hidden and empty columns, and its notes to stderr."""
    hidden = (*NEVER_PRINTED_COLUMNS, *printed.hidden_columns)
    columns = _columns_with_values(table, [name for name in table.column_names if name not in hidden])
    rows = table.to_pylist()
    print(f"\n{printed.title}\n")
    print_table(columns, ([_round_for_display(row[name]) for name in columns] for row in rows[:MAX_ROWS_PRINTED]))
    if len(rows) > MAX_ROWS_PRINTED:
        report_progress(f"The files that --out writes have {len(rows) - MAX_ROWS_PRINTED:,} more rows.")
    distinct_notes = dict.fromkeys(row["note"] for row in rows if row.get("note"))
    _report_notes(list(distinct_notes))


def _columns_with_values(table: "pa.Table", names: Sequence[str]) -> list[str]:
    """Return those of the named columns that are not null in every row."""
    return [name for name in names if table[name].null_count < table.num_rows]


def _round_for_display(value: object) -> object:
    """Round a float to three significant digits, or a large one to a whole number. Return other values unchanged."""
    if not isinstance(value, float):
        return value
    return round(value) if abs(value) >= WHOLE_NUMBERS_FROM else float(f"{value:.3g}")


def _report_notes(notes: Sequence[str]) -> None:
    """Print the first few notes to stderr, with spaces for control characters, and say how many more there are."""
    for note in notes[:MAX_NOTES_PRINTED]:
        report_progress("".join(character if character.isprintable() else " " for character in note))
    if len(notes) > MAX_NOTES_PRINTED:
        report_progress(f"The files that --out writes have {len(notes) - MAX_NOTES_PRINTED:,} more notes.")
