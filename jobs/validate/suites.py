"""The Great Expectations suites that gate a batch. A fault in one file is for the row rules, not for these."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import great_expectations as gx
import pyarrow as pa
from great_expectations import expectations as gxe
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.expectations.expectation import Expectation

from schemas.rules import CYCLE_RULES, MEASUREMENT_RULES, Rule
from schemas.settings.gate import GateSettings

# With fewer files, "most of them" says nothing about the batch as a whole.
FEWEST_FILES_FOR_A_PATTERN = 5


def failures(files: pa.Table, frames: dict[str, Any], settings: GateSettings, docs: Path) -> list[str]:
    """Validates the file ledger with pandas and the Spark `frames` by table name. Writes Data Docs into `docs`."""
    context = _quiet_context(docs)
    # `persist` and `spark_config` stay off: the first leaks cached frames, the second can stop the session.
    spark, pandas = context.data_sources.add_spark("spark", persist=False), context.data_sources.add_pandas("pandas")
    ledger = _ledger_frame(files)
    suites = {"cycles": _cycle_suite, "measurements": lambda: _within_rules(MEASUREMENT_RULES)}
    found = _validate(context, pandas, "files", ledger, _file_suite(ledger, settings)) if len(ledger) else []
    for name, frame in frames.items():
        found += _validate(context, spark, name, frame, suites[name]())  # type: ignore[no-untyped-call]
    context.build_data_docs()
    return found


def _ledger_frame(files: pa.Table) -> Any:
    ledger = files.to_pandas().query("status in ('loaded', 'duplicate')")
    accounted = ledger[["rows_loaded", "rows_quarantined", "rows_duplicate"]].sum(axis=1)
    return ledger.assign(
        rows_unaccounted=ledger.rows_read.fillna(0) - accounted,
        quarantined_share=(ledger.rows_quarantined / ledger.rows_read).fillna(0),
    )


def _file_suite(ledger: Any, settings: GateSettings) -> list[Expectation]:
    suite: list[Expectation] = [
        gxe.ExpectColumnValuesToBeUnique(column="path", description="each file is listed once"),
        gxe.ExpectColumnValuesToBeBetween(
            column="rows_unaccounted",
            min_value=0,
            max_value=0,
            description="rows read = loaded + quarantined + duplicate",
        ),
    ]
    if len(ledger) >= FEWEST_FILES_FOR_A_PATTERN:
        share = settings.max_quarantined_share
        suite.append(
            gxe.ExpectColumnValuesToBeBetween(
                column="quarantined_share",
                max_value=share,
                mostly=0.5,
                description=f"most files lose at most {share:.0%} of their rows to quarantine",
            )
        )
    return suite


def _cycle_suite() -> list[Expectation]:
    return [
        gxe.ExpectCompoundColumnsToBeUnique(column_list=["cell_id", "cycle"], description="each cycle is stored once"),
        gxe.ExpectColumnValuesToBeInSet(
            column="kind", value_set=["regular", "reference", "partial"], description="each cycle has a known kind"
        ),
        *_within_rules(CYCLE_RULES),
    ]


def _within_rules(rules: Iterable[Rule]) -> list[Expectation]:
    return [
        gxe.ExpectColumnValuesToBeBetween(
            column=rule.column, min_value=rule.low, max_value=rule.high, description=f"{rule.column} is in range"
        )
        for rule in rules
        if rule.low is not None or rule.high is not None
    ]


def _quiet_context(docs: Path) -> Any:
    site = {
        "class_name": "SiteBuilder",
        "show_how_to_buttons": False,
        "store_backend": {"class_name": "TupleFilesystemStoreBackend", "base_directory": str(docs)},
        "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
    }
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        data_docs_sites={"batch": site},
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    return gx.get_context(project_config=config, mode="ephemeral")


def _validate(context: Any, source: Any, name: str, frame: Any, expectations: list[Expectation]) -> list[str]:
    batch = source.add_dataframe_asset(name).add_batch_definition_whole_dataframe("batch")
    suite = context.suites.add(gx.ExpectationSuite(name, expectations))
    validation = context.validation_definitions.add(gx.ValidationDefinition(name=name, data=batch, suite=suite))
    # Counting the failing rows costs further Spark jobs, so that is done only once something has failed.
    outcome = validation.run(batch_parameters={"dataframe": frame}, result_format="BOOLEAN_ONLY")
    if not outcome.success:
        outcome = validation.run(batch_parameters={"dataframe": frame}, result_format="SUMMARY")
    return [_explain(name, result) for result in outcome.results if not result.success]


def _explain(table: str, result: Any) -> str:
    count = result.result.get("unexpected_count")
    seen = "it could not be checked" if count is None else f"{count:,} rows of `{table}` say otherwise"
    return f"expected that {result.expectation_config.description}, but {seen}"
