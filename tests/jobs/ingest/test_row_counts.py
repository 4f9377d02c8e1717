"""The parser counts a file's rows, and every one of them is accounted for."""

from unittest import mock

import pytest

from fadecast.jobs.ingest.repair import cycle_table
from fadecast.jobs.lake import Lake
from fadecast.schemas.tables.ingest import FILES
from fadecast.schemas.tables.validation import VALIDATION_RESULTS
from tests.cycler import bdf, fading, run, write
from tests.jobs.ingest.lab import IngestHome

COUNTS = ("rows_read", "rows_loaded", "rows_quarantined", "rows_duplicate", "rows_empty")
LONG = "cell_id,cycle,discharge_capacity_ah\n" + "".join(f"{c},{n},{1 - n / 900}\n" for c in "ab" for n in range(1, 11))
WIDE = "Cycle,A (Ah),B (Ah)\n1,1.0,1.1\n2,0.99,1.09\n3,0.98,1.08\n4,0.97,\n"
LOG = bdf(run(fading(2))).to_csv(index=False)
LOG_ROWS = len(LOG.splitlines()) - 1


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        (LONG + "a,11,\nb,11,\n,,\n\n", (22, 20, 0, 0, 2)),
        (LONG + "a,11,-5e9\na,12,1,2,3\n" + LONG.splitlines(keepends=True)[1], (23, 20, 2, 1, 0)),
        (WIDE, (7, 7, 0, 0, 0)),
        (LOG + LOG.splitlines(keepends=True)[0], (LOG_ROWS, LOG_ROWS, 0, 0, 0)),
    ],
    ids=["no capacity", "bad and repeated", "a column for each cell", "header written again"],
)
def test_rows_read_is_the_number_of_data_rows_in_the_file(load_files, text, counts):
    row = load_files({"a.csv": text}).files["a.csv"]

    assert tuple(row[name] for name in COUNTS) == counts


def test_the_counts_still_add_up_when_one_cell_of_a_file_is_forgotten(tmp_path):
    lab = IngestHome(tmp_path)
    lab.night({"all.csv": LONG})
    lab.forget(cells=["b"])

    assert (lab.column(FILES, "rows_read"), lab.column(FILES, "rows_loaded")) == ([10], [10])


def test_a_row_that_is_lost_after_parsing_fails_the_batch(fadecast, home, settings):
    def lose_a_row(table):
        return table.with_rows(slice(1, None))

    inbox = write(home / "inbox", {"all.csv": LONG})
    with mock.patch.object(cycle_table, "_use_relative_capacity", lose_a_row):
        code, _, _ = fadecast("load", inbox)

    results = Lake.of(settings).snapshot().rows(VALIDATION_RESULTS)
    assert (code, [row["name"] for row in results if row["outcome"] == "failed"]) == (1, ["rows_accounted_for"])
