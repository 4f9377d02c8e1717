"""Runs the Great Expectations suites on a staged batch, and keeps their Data Docs with the run."""

import re
import tempfile
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from infra.storage import Location
from jobs.context import StepContext
from jobs.lake import TableReader

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

SAMPLED_FILES = 4
SAMPLED_ROWS = 20_000


def gate(step: StepContext, files: pa.Table, cycles: TableReader, measurements: TableReader) -> list[str]:
    """What the batch fails on. Whether that stops it is for `settings.gate.enforce` to say."""
    with warnings.catch_warnings(action="ignore"):  # PySpark warns of pandas 3 as Great Expectations imports it.
        from jobs.validate.suites import failures

    frames = {}
    if cycles.rows:
        frames["cycles"] = _frame(step, cycles).cache()
    if measurements.rows:
        sample = measurements.only(measurements.files[:SAMPLED_FILES])
        frames["measurements"] = _frame(step, sample).limit(SAMPLED_ROWS).cache()
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        found = failures(files, frames, step.settings.gate, Path(scratch))
        _keep(Location(scratch), step.run_folder / "data_docs")
    for frame in frames.values():
        frame.unpersist()
    return found


def _frame(step: StepContext, reader: TableReader) -> "DataFrame":
    from pyspark.sql.pandas.types import from_arrow_schema

    scheme = "file://" if reader.folder.is_local else ""
    literal_paths = [scheme + re.sub(r"([\\*?\[\]{}])", r"\\\1", uri) for uri in reader.uris]
    return step.spark.read.schema(from_arrow_schema(reader.table.schema)).parquet(*literal_paths)


def _keep(site: Location, target: Location) -> None:
    target.remove()
    for entry in site.walk():
        if entry.path.endswith((".html", ".css")):  # The fonts and logos would be most of a small lake.
            (target / entry.path).write_bytes((site / entry.path).read_bytes())
