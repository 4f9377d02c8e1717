"""Users keep copies of the DAG files. Those in `released` are release 0.1's, and are never edited."""

import shutil
import zipfile
from pathlib import Path

import duckdb
import pytest

from infra.airflow.single_run import run_dag

pytestmark = pytest.mark.released_dags

TESTS = Path(__file__).parents[1]
NEW_CELL = "cell_id,cycle,discharge_capacity_ah\n" + "".join(f"new,{n},{1.1 - n / 2000}\n" for n in range(1, 41))


def test_they_validate_check_and_publish_on_a_lake_of_format_1(home, tmp_path, fadecast):
    with zipfile.ZipFile(TESTS / "format_1" / "simulated-home.zip") as archive:
        archive.extractall(home)
    dags = shutil.copytree(TESTS / "dags" / "released", tmp_path / "dags")
    (home / "fadecast.toml").write_text(
        "[train]\nsteps = 20\nworkers = 1\n[model]\nmembers = 2\n[gate]\nmax_quarantined_share = 0.3\n"
    )
    (home / "inbox" / "by-day.csv").write_text(NEW_CELL)

    run_dag(dags / "fadecast_ingest.py", home, {}, print)
    assert fadecast("query", "select count(*) from cycles where cell_id = 'new'")[1].split()[-1] == "40"
    run_dag(dags / "fadecast_nightly.py", home, {"date": "2026-01-16"}, print)

    with duckdb.connect(home / "fadecast.duckdb", read_only=True) as published:
        audits = published.sql("select distinct split_part(run_id, '-', 1), step from validation_results").fetchall()
        statuses = published.sql("select run_date::text, count(*) from cell_status group by all").fetchall()
    assert sorted(audits) == [("ingest", "validate"), ("nightly", "check"), ("nightly", "validate")]
    assert statuses == [("2026-01-16", 7)]
