"""Runs expectations with Great Expectations, and finds the cells that break them. Importing this takes seconds."""

import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd

from fadecast.infra.storage import Location
from fadecast.jobs.validate.frames import Batch
from fadecast.jobs.validate.results import Result, some_of
from fadecast.jobs.validate.suites import Expectation, suggestion
from fadecast.schemas.errors import UsageError

with warnings.catch_warnings(action="ignore"):  # It imports PySpark, which warns of pandas 3.
    import great_expectations as gx
    from great_expectations.data_context.types import base as gx_config
    from great_expectations.expectations import registry

    from fadecast.jobs.validate.conditions import parse_condition
    from fadecast.jobs.validate.data_docs import write_page

# A result lists 200 failing rows at most, so the cells are found in rounds. More rounds than this mean a wide fault.
MOST_ROUNDS = 50


def evaluate(batches: Sequence[Batch], data_docs: Location) -> list[Result]:
    """Judge each batch by its expectations, and write Great Expectations' own pages to `data_docs`."""
    with warnings.catch_warnings(action="ignore"):
        return [result for batch in batches for result in _evaluate_batch(batch, data_docs)]


def _evaluate_batch(batch: Batch, data_docs: Location) -> list[Result]:
    project, table, frame, expectations = _project(), batch.table.name, batch.frame, batch.expectations
    sources, is_pandas = project.data_sources, isinstance(frame, pd.DataFrame)
    # `persist` and `spark_config` stay off: the first leaks cached frames, the second can stop the session.
    source = sources.add_pandas(table) if is_pandas else sources.add_spark(table, persist=False)
    data = source.add_dataframe_asset(table).add_batch_definition_whole_dataframe("batch")
    built = [_built(expectation, place, batch) for place, expectation in enumerate(expectations)]
    suite = project.suites.add(gx.ExpectationSuite(table, built))
    validation = project.validation_definitions.add(gx.ValidationDefinition(name=table, data=data, suite=suite))
    # Listing the failing rows costs further passes, so that is done only for what has failed.
    answers = validation.run(batch_parameters={"dataframe": frame}, result_format="BOOLEAN_ONLY")
    failed = {answer.expectation_config.meta["place"] for answer in answers.results if not answer.success}
    if failed:
        answers = validation.run(batch_parameters={"dataframe": frame}, result_format="SUMMARY")
    write_page(data_docs, table, answers)
    return [
        _explained(expectation, built[place], data, frame) if place in failed else expectation.passed
        for place, expectation in enumerate(expectations)
    ]


def _built(expectation: Expectation, place: int, batch: Batch) -> Any:
    """Return Great Expectations' own object for the expectation. Raise `UsageError` if it is wrongly written.

    `place` is its index in the batch, by which its answer is found again.
    """
    where = f"In expectations/{expectation.suite}"
    types = registry.list_registered_expectation_implementations()
    if expectation.type not in types:
        raise UsageError(f"{where}, there is no type `{expectation.type}`. {suggestion(expectation.type, types)}")
    arguments, columns = dict(expectation.arguments), list(batch.frame.columns)
    for column in expectation.columns:
        if column not in columns:
            raise UsageError(f"{where}, `{expectation.table}` has no column `{column}`. {suggestion(column, columns)}")
    if "condition_parser" in arguments:
        raise UsageError(f"{where}, remove `condition_parser`: a `row_condition` has one syntax for pandas and Spark.")
    if "row_condition" in arguments:
        kinds = dict.fromkeys(columns, "real") | {column.name: column.kind for column in batch.table.columns}
        try:
            arguments["row_condition"] = parse_condition(str(arguments["row_condition"]), kinds)
        except ValueError as error:
            raise UsageError(f"{where}, the `row_condition` {arguments['row_condition']!r} is wrong. {error}") from None
    labels = {"description": expectation.description, "meta": {"place": place}}
    try:
        return registry.get_expectation_impl(expectation.type)(**(arguments | labels))
    except (ValueError, gx.exceptions.GreatExpectationsError) as error:
        fault = " ".join(str(error).split())
        raise UsageError(f"{where}, `{expectation.type}` has wrong arguments: {fault}. Correct the file.") from None


def _explained(expectation: Expectation, built: Any, data: Any, frame: Any) -> Result:
    """Return the result of an expectation that is not met, with how many rows and which cells or files break it."""
    key = next((column for column in ("cell_id", "path") if column in frame.columns), None)
    seen = _rows_at_fault(built, data, frame, key)
    observed, cells = seen.get("unexpected_count"), set[str]()
    if observed is not None:
        names = _named(seen, key)
        if key == "cell_id" and expectation.severity == "error" and "mostly" not in expectation.arguments:
            cells = _all_cells_at_fault(built, data, frame, names)
        among = f", for {some_of(cells or names)}" if names else ""
        detail = f"It is untrue in {observed:,} of {seen['element_count']:,} new rows of `{expectation.table}`{among}."
    elif "observed_value" in seen:
        value = seen["observed_value"]
        observed = value if isinstance(value, int | float) else None
        detail = f"The new rows of `{expectation.table}` give {str(value)[:200]}."
    else:
        detail = "It could not be evaluated; see that its arguments suit the column's type."
    outcome: Any = "failed" if expectation.severity == "error" else "warned"
    name, description, action = expectation.name, expectation.description, expectation.action
    suite, rule = expectation.suite, expectation.rule if key == "cell_id" else None
    return Result(name, description, outcome, detail, action, observed, frozenset(cells), suite, rule=rule)


def _all_cells_at_fault(built: Any, data: Any, frame: Any, first_found: set[str]) -> set[str]:
    """The cells without which the expectation holds. Empty if there are too many to find."""
    cells = set(first_found)
    for _ in range(MOST_ROUNDS):
        others = frame[~frame["cell_id"].isin(sorted(cells))]
        if not (found := _named(_rows_at_fault(built, data, others, "cell_id"), "cell_id")):
            return cells
        cells |= found
    return set()


def _rows_at_fault(built: Any, data: Any, frame: Any, key: str | None) -> dict[str, Any]:
    """Run one expectation on the frame, and return its full result, which lists failing rows by the column `key`."""
    form: dict[str, Any] = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
    if key:
        form["unexpected_index_column_names"] = [key]
    return dict(data.get_batch({"dataframe": frame}).validate(built, result_format=form).result)


def _named(seen: dict[str, Any], key: str | None) -> set[str]:
    """Return the cell ids or paths of the failing rows that a result of `_rows_at_fault` lists."""
    return {row[key] for row in seen.get("unexpected_index_list") or ()} if key else set()


def _project() -> Any:
    """A Great Expectations context that keeps nothing, shows no progress bars and sends no analytics."""
    config = gx_config.DataContextConfig(
        store_backend_defaults=gx_config.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=gx_config.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    return gx.get_context(project_config=config, mode="ephemeral")
