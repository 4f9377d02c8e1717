import csv
import errno
import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import duckdb
import pyarrow.parquet as pq

from fadecast.jobs.lake import Lake
from fadecast.schemas.tables.runs import RUNS
from tests.made_up_runs import AWKWARD_IDS, documented_sql, published, store_run


def test_the_file_holds_the_tables_with_comments_but_no_measurements(settings, home, fadecast):
    store_run(settings, 1)
    fadecast("job", "publish")
    tables = {name for (name,) in published(home, "show tables")}
    assert {"forecast", "cell_status_history", "fleet_by_lot"} <= tables
    assert not {"measurements", "quarantine"} & tables
    uncommented = "select column_name from duckdb_columns() where not internal and comment is null"
    assert published(home, uncommented) == []


def test_the_newest_run_is_published_with_the_time_that_the_lake_records(settings, home, fadecast):
    store_run(settings, 1)
    fadecast("job", "publish", "--run-id", "night-1")
    (run,) = Lake.of(settings).snapshot().rows(RUNS)

    assert published(home, f"select published_at = '{run['published_at']}'::timestamptz from runs") == [(True,)]


def test_replacements_are_summed_probabilities(settings, home, fadecast):
    store_run(settings, 1, ["a", "b", "c"])
    fadecast("job", "publish")
    assert published(home, "select lot, expected_cells from replacements_by_month") == [("L1", 0.75)]


def test_each_documented_query_returns_rows(settings, home, fadecast):
    for day in (1, 2):
        store_run(settings, day)
    fadecast("job", "publish")
    assert [example for example in documented_sql("analysts.md")[:-1] if not published(home, example)] == []


def test_a_pool_that_still_holds_the_old_night_gets_the_new_one_on_a_new_connection(settings, home, fadecast):
    store_run(settings, 1)
    fadecast("job", "publish")
    with duckdb.connect(home / "fadecast.duckdb", read_only=True) as pooled:
        for day in (2, 3, 4):
            store_run(settings, day)
            fadecast("job", "publish")
            assert published(home, "select max(run_id) from forecast") == [(f"night-{day}",)]
        assert pooled.sql("select max(run_id) from forecast").fetchall() == [("night-1",)]
    assert len(list(home.glob("fadecast.duckdb.nights/*/*"))) == 2


def test_what_a_tool_writes_to_the_old_file_never_reaches_the_new_one(settings, home, fadecast):
    store_run(settings, 1)
    fadecast("job", "publish")
    with duckdb.connect(home / "fadecast.duckdb") as tool:
        store_run(settings, 2)
        fadecast("job", "publish")
        tool.execute("delete from cell_status")
        assert list(home.rglob("*.wal"))
        assert published(home, "select run_id from cell_status") == [("night-2",)] * 2


def test_a_folder_that_takes_no_links_gets_the_file_itself(settings, home, fadecast, monkeypatch):
    monkeypatch.setattr(Path, "symlink_to", Mock(side_effect=OSError(errno.EOPNOTSUPP, "Operation not supported")))
    for day in (1, 2):
        store_run(settings, day)
        fadecast("job", "publish")
    assert published(home, "select max(run_id) from forecast") == [("night-2",)]


def test_a_tool_that_holds_the_file_keeps_its_night_and_does_not_block_the_next(settings, home, fadecast):
    store_run(settings, 1)
    fadecast("job", "publish")
    script = """if True:
        import sys, duckdb
        database = duckdb.connect(sys.argv[1])
        database.execute("create table scribbles as select 1")
        print(flush=True)
        input()
        print(database.execute("select max(run_id) from forecast").fetchone()[0])
    """
    command = [sys.executable, "-c", script, home / "fadecast.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as tool:
        tool.stdout.readline()
        store_run(settings, 2)
        assert fadecast("job", "publish")[0] == 0
        assert published(home, "select max(run_id) from forecast") == [("night-2",)]
        assert tool.communicate("\n")[0] == "night-1\n"


def test_awkward_ids_stay_text_in_every_output(settings, home, fadecast, tmp_path):
    store_run(settings, 1, AWKWARD_IDS)
    fadecast("job", "publish")
    for form in ("csv", "parquet"):
        fadecast("dump", "cell_status", "--out", tmp_path, "--format", form)
    with (tmp_path / "cell_status.csv").open(encoding="utf-8") as dumped:
        in_csv = [row["cell_id"] for row in csv.DictReader(dumped)]
    assert in_csv == ["'=1+1" if cell_id == "=1+1" else cell_id for cell_id in AWKWARD_IDS]
    assert pq.read_table(tmp_path / "cell_status.parquet")["cell_id"].to_pylist() == AWKWARD_IDS
    assert [cell_id for (cell_id,) in published(home, "select cell_id from cell_status")] == AWKWARD_IDS
    answer = json.loads(fadecast("query", "select cell_id from cell_status", "--format", "json")[1])
    assert [row["cell_id"] for row in answer] == AWKWARD_IDS
