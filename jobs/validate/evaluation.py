"""Runs expectations with Great Expectations, and finds the cells that break them. Importing this takes seconds."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from fadecast.infra.storage import Location
from fadecast.jobs.validate.frames import Batch, Frame
from fadecast.jobs.validate.results import ExpectationResult, Outcome, some_of
from fadecast.jobs.validate.suites import Expectation, suggest_correction
from fadecast.schemas.errors import UsageError

with warnings.catch_warnings(action="ignore"):  # It imports PySpark, which warns of pandas 3.
    import great_expectations as gx
    from great_expectations.data_context.types import base as gx_config
    from great_expectations.expectations import registry

    from fadecast.jobs.validate.conditions import parse_condition
    from fadecast.jobs.validate.data_docs import write_page

# A result lists 200 failing rows at most, so the cells are found in rounds. More rounds than this mean a wide fault.
MAX_ROUNDS = 50
MAX_OBSERVED_CHARACTERS = 200


def evaluate(batches: Sequence[Batch], data_docs: Location) -> list[ExpectationResult]:
    """Return the results of each batch's expectations, and write them as Data Docs to `data_docs`."""
    with warnings.catch_warnings(action="ignore"):
        return [result for batch in batches for result in _evaluate_batch(batch, data_docs)]


def _evaluate_batch(batch: Batch, data_docs: Location) -> list[ExpectationResult]:
    """Return the result of each of the batch's expectations, and write them as a page to `data_docs`."""
    table = batch.table.name
    gx_context = _new_gx_context()
    if isinstance(batch.frame, pd.DataFrame):
        source = gx_context.data_sources.add_pandas(table)
    else:
        # `persist` and `spark_config` stay off: the first leaks cached frames, the second can stop the session.
        source = gx_context.data_sources.add_spark(table, persist=False)
    definition = source.add_dataframe_asset(table).add_batch_definition_whole_dataframe("batch")
    gx_expectations = [_to_gx(expectation, index, batch) for index, expectation in enumerate(batch.expectations)]
    suite = gx_context.suites.add(gx.ExpectationSuite(table, gx_expectations))
    validation = gx_context.validation_definitions.add(
        gx.ValidationDefinition(name=table, data=definition, suite=suite)
    )

    # Listing the failing rows costs more passes over the data, so it is done only if something has failed.
    parameters = {"dataframe": batch.frame}
    report = validation.run(batch_parameters=parameters, result_format="BOOLEAN_ONLY")
    failed = {result.expectation_config.meta["index"] for result in report.results if not result.success}
    if failed:
        report = validation.run(batch_parameters=parameters, result_format="SUMMARY")
    write_page(data_docs, table, report)

    results = []
    for index, expectation in enumerate(batch.expectations):
        if index in failed:
            results.append(_explain_failure(expectation, gx_expectations[index], definition, batch.frame))
        else:
            results.append(expectation.result("passed"))
    return results


def _to_gx(expectation: Expectation, index: int, batch: Batch) -> Any:
    """Return Great Expectations' object for the expectation. Raise `UsageError` if it is wrongly written.

    `index` is its position in the batch, by which its result is found again.
    """
    where = f"In expectations/{expectation.suite}"
    types = registry.list_registered_expectation_implementations()
    if expectation.type not in types:
        raise UsageError(
            f"{where}, there is no type `{expectation.type}`. {suggest_correction(expectation.type, types)}"
        )
    arguments = dict(expectation.arguments)
    columns = list(batch.frame.columns)
    for column in expectation.columns:
        if column not in columns:
            raise UsageError(
                f"{where}, `{expectation.table}` has no column `{column}`. {suggest_correction(column, columns)}"
            )
    if "condition_parser" in arguments:
        raise UsageError(f"{where}, remove `condition_parser`: a `row_condition` has one syntax for pandas and Spark.")
    if "row_condition" in arguments:
        column_types = dict.fromkeys(columns, "real") | {column.name: column.kind for column in batch.table.columns}
        try:
            arguments["row_condition"] = parse_condition(str(arguments["row_condition"]), column_types)
        except ValueError as error:
            raise UsageError(f"{where}, the `row_condition` {arguments['row_condition']!r} is wrong. {error}") from None
    labels = {"description": expectation.description, "meta": {"index": index}}
    try:
        return registry.get_expectation_impl(expectation.type)(**(arguments | labels))
    except (ValueError, gx.exceptions.GreatExpectationsError) as error:
        fault = " ".join(str(error).split())
        raise UsageError(f"{where}, `{expectation.type}` has wrong arguments: {fault}. Correct the file.") from None


def _explain_failure(expectation: Expectation, gx_expectation: Any, definition: Any, frame: Frame) -> ExpectationResult:
    """Return the result of an expectation that is not met, with how many rows and which cells or files break it.

    `gx_expectation` is the same expectation as Great Expectations' object, and `definition` its batch definition.
    """
    key = next((column for column in ("cell_id", "path") if column in frame.columns), None)
    details = _validate_in_full(gx_expectation, definition, frame, key)
    observed = details.get("unexpected_count")
    cells: set[str] = set()
    if observed is not None:
        names = _failing_keys(details, key)
        if key == "cell_id" and expectation.severity == "error" and "mostly" not in expectation.arguments:
            cells = _all_failing_cells(gx_expectation, definition, frame, names)
        among = f", for {some_of(cells or names)}" if names else ""
        rows = f"{observed:,} of {details['element_count']:,} new rows"
        detail = f"It is untrue in {rows} of `{expectation.table}`{among}."
    elif "observed_value" in details:
        value = details["observed_value"]
        observed = value if isinstance(value, int | float) else None
        detail = f"The new rows of `{expectation.table}` give {str(value)[:MAX_OBSERVED_CHARACTERS]}."
    else:
        detail = "It could not be evaluated; see that its arguments suit the column's type."
    outcome: Outcome = "failed" if expectation.severity == "error" else "warned"
    return replace(
        expectation.result(outcome),
        detail=detail,
        action=expectation.action,
        observed=observed,
        cells=frozenset(cells),
        rule=expectation.rule if key == "cell_id" else None,
    )


def _all_failing_cells(gx_expectation: Any, definition: Any, frame: Frame, known_failing: set[str]) -> set[str]:
    """Return all cells that break the expectation, or an empty set if there are too many to find.

    Each round leaves out the cells that are known to fail, and validates the others again.
    """
    cells = set(known_failing)
    for _ in range(MAX_ROUNDS):
        others = frame[~frame["cell_id"].isin(sorted(cells))]
        more = _failing_keys(_validate_in_full(gx_expectation, definition, others, "cell_id"), "cell_id")
        if not more:
            return cells
        cells |= more
    return set()


def _validate_in_full(gx_expectation: Any, definition: Any, frame: Frame, key: str | None) -> dict[str, Any]:
    """Run one expectation on the frame, and return its full result, which lists failing rows by the column `key`."""
    result_format: dict[str, Any] = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
    if key:
        result_format["unexpected_index_column_names"] = [key]
    gx_batch = definition.get_batch({"dataframe": frame})
    return dict(gx_batch.validate(gx_expectation, result_format=result_format).result)


def _failing_keys(details: dict[str, Any], key: str | None) -> set[str]:
    """Return the cell ids or paths of the failing rows that a result of `_validate_in_full` lists."""
    if key is None:
        return set()
    return {row[key] for row in details.get("unexpected_index_list") or ()}


def _new_gx_context() -> Any:
    """Return a Great Expectations context that stores nothing, shows no progress bars and sends no analytics."""
    config = gx_config.DataContextConfig(
        store_backend_defaults=gx_config.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=gx_config.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    return gx.get_context(project_config=config, mode="ephemeral")
