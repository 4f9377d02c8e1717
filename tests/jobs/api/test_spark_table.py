"""A site's own Spark job reads the lake."""

import pytest

from fadecast import FadecastError, query, spark_table
from fadecast.schemas.settings import load_settings
from tests.made_up_runs import store_run


def test_the_executors_read_the_rows_that_a_query_shows(spark, tmp_path):
    home = tmp_path / "lab [1] {a,b}*"
    for day in (1, 2):
        store_run(load_settings(home, {}), day)
    expected = query("select cell_id, cycle from cycles order by all", home)

    cycles = spark_table("cycles", home).select("cell_id", "cycle")

    assert len(cycles.inputFiles()) == 1
    assert sorted(map(tuple, cycles.collect())) == list(expected.itertuples(index=False, name=None)) != []
    assert spark_table("measurements", home).count() == 0


def test_a_history_has_only_the_runs_that_count(spark, settings, home, fadecast):
    for day in (1, 2):
        store_run(settings, day)
    fadecast("void", "night-2")

    assert {row.run_id for row in spark_table("cell_status_history", home).collect()} == {"night-1"}


def test_an_unknown_table_is_refused(home):
    with pytest.raises(FadecastError, match=r"no table `cycle`.*cycles"):
        spark_table("cycle", home)
