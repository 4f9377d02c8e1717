"""A `row_condition` is applied whole, selects the same rows with pandas and Spark, or is refused."""

from datetime import UTC, datetime

import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.validate.evaluation import evaluate
from fadecast.jobs.validate.frames import Batch
from fadecast.jobs.validate.suites import Expectation
from fadecast.schemas.contract import Column, Table
from fadecast.schemas.errors import UsageError

TABLE = Table(
    "cycles",
    "",
    (Column("path", "text", ""), Column("n", "integer", ""), Column("lot", "text", ""), Column("at", "timestamp", "")),
)
ROWS = TABLE.from_rows(
    {"path": str(n), "n": n, "lot": lot, "at": datetime(2026, 1, n, tzinfo=UTC)}
    for n, lot in enumerate(["A", "B", "R&D|é's", None], 1)
)
SELECTED = {
    'col("lot")=="A" | col("lot")=="B"': "12",
    'col("n")>1 & col("n")<4': "23",
    'col("n")==1 | col("n")>2 & col("lot").notnull()': "13",
    '(col("n")==1 or col("n")>2) and col("lot").isnull()': "4",
    'col("lot")=="R&D|é\'s"': "3",
    'col("lot")!="A"': "234",
    'col("lot") not in ["A", "B"] & -1 < col("n") <= 4': "34",
    'col("at")>=date("2026-01-03") | col("n") in [1]': "134",
}


def rows_judged(frame, condition, tmp_path):
    """Every row breaks the expectation, so its result names those that the condition selects."""
    arguments = {"column": "n", "max_value": 0, "row_condition": condition}
    expectation = Expectation("cycles", "", "", "expect_column_values_to_be_between", arguments, "", suite="lab.toml")
    (result,) = evaluate([Batch(TABLE, frame, [expectation])], Location(str(tmp_path)))
    return "".join(filter(str.isdigit, result.detail.partition(", for ")[2]))


@pytest.mark.parametrize("condition", SELECTED)
def test_every_clause_counts(condition, tmp_path):
    assert rows_judged(ROWS.to_pandas(), condition, tmp_path) == SELECTED[condition]


def test_spark_selects_the_same_rows(spark, tmp_path):
    condition = 'col("lot")=="R&D|é\'s" | col("lot")!="B" & col("at")>"2026-01-03 12:00" | col("n") in [1]'

    assert rows_judged(spark.createDataFrame(ROWS), condition, tmp_path) == "134"


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ('col("n")>1 xor col("n")<4', "Write comparisons"),
        ('~(col("n")>1)', "not understood"),
        ('col("n")>1 & lot=="A"', "`lot` is not a column"),
        ('col("lot")==A', "neither a number nor quoted text"),
        ('col("n")=="1"', "cannot be compared with '1'"),
        ('col("at")>"last week"', "not a time"),
        ('col("at")=="2026-01-01"', "Compare it with <"),
    ],
)
def test_what_is_not_understood_is_refused(condition, cause, tmp_path):
    with pytest.raises(UsageError, match=f"expectations/lab.toml.*{cause}"):
        rows_judged(ROWS.to_pandas(), condition, tmp_path)
