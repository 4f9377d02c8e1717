"""A step starts a JVM, and imports Great Expectations, only where its work needs them."""

import json
import operator
import subprocess
import sys
from datetime import date

import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.runner import submission
from fadecast.jobs.runner.night import Run
from fadecast.jobs.validate import frames
from fadecast.jobs.workers import SparkWorkers, Workers
from fadecast.schemas.settings import load_settings
from tests.cycler import write

CYCLES = "cell_id,cycle,discharge_capacity_ah\n" + "".join(f"a,{n},{1 - n / 1000}\n" for n in range(1, 31))
SMALL_NIGHT = """
import sys
from fadecast.jobs.cli.main import main
codes = [main(["job", step, "--home", sys.argv[1]]) for step in ("ingest", "forecast", "publish")]
print(codes, sorted({"pyspark", "great_expectations", "tensorflow"} & set(sys.modules)))
"""


def test_a_small_clean_night_imports_neither_spark_nor_great_expectations(home):
    write(home / "inbox", {"cycles.csv": CYCLES})

    night = subprocess.run([sys.executable, "-c", SMALL_NIGHT, home], capture_output=True, text=True)

    assert night.stdout == "[0, 0, 0] []\n", night.stderr


def test_tasks_keep_their_items_in_order_and_have_equal_weights():
    assert Workers().split("abcdef", [3, 1, 1, 1, 0, 5], most=6) == [list("abcd"), list("ef")]
    assert Workers().split("", [], most=6) == []


@pytest.mark.parametrize(("most", "on_cluster", "uses_spark"), [(9, False, False), (8, False, True), (9, True, True)])
def test_spark_starts_for_more_than_one_tasks_work_and_always_on_a_cluster(spark, most, on_cluster, uses_spark):
    starts = []
    workers = SparkWorkers(lambda: starts.append(1) or spark.sparkContext, print, on_cluster)

    results = workers.flat_map(operator.methodcaller("copy"), range(9), "copying", most)

    assert (results, bool(starts)) == (list(range(9)), uses_spark)


def test_a_few_short_tasks_start_no_spark():
    workers = SparkWorkers(lambda: pytest.fail("Spark was started"), print, on_cluster=False)

    shares = workers.split("abcdef", [1] * 6, most=2, few=3)

    assert workers.map("".join, shares, "joining") == ["ab", "cd", "ef"]


def test_on_one_machine_the_dag_submits_training_and_large_work(fadecast, home, monkeypatch):
    def is_submitted(step):
        return json.loads(fadecast("submission", step, "--unless-small")[1]) is not None

    write(home / "inbox", {"cycles.csv": CYCLES})

    assert [step for step in ("ingest", "validate", "train", "forecast", "train_state") if is_submitted(step)] == [
        "train"
    ]
    monkeypatch.setattr(submission, "SMALL_WORK_S", 0)
    assert is_submitted("ingest")


def test_on_yarn_only_the_validation_of_a_small_and_current_draft_is_not_submitted(fadecast, home, monkeypatch):
    write(home / "inbox", {"cycles.csv": CYCLES})
    fadecast("job", "ingest", "--run-id", "night", "--defer-audit")
    on_yarn = load_settings(home, {"FADECAST_SPARK__MASTER": "yarn"})
    run = Run("night", date(2026, 1, 1), Location(home / "inbox"), on_yarn, print)

    assert [step for step in ("ingest", "validate", "train") if submission.needs_submitting(run, step)] == [
        "ingest",
        "train",
    ]
    with monkeypatch.context() as patch:
        patch.setattr(frames, "MOST_ROWS_FOR_PANDAS", 29)
        assert submission.needs_submitting(run, "validate")
    fadecast("job", "ingest", "--run-id", "in-between")
    assert submission.needs_submitting(run, "validate")
