"""When a step runs on Spark, and what needs neither Spark nor Great Expectations."""

import json
import operator
import subprocess
import sys
from datetime import date

import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.lake import Lake
from fadecast.jobs.runner.night import run_steps
from fadecast.jobs.runner.run import Run
from fadecast.jobs.workers import SparkWorkers, Workers
from fadecast.schemas.tables.runs import RUNS
from tests.cycler import write

CYCLES = "cell_id,cycle,discharge_capacity_ah\n" + "".join(f"a,{n},{1 - n / 1000}\n" for n in range(1, 31))
WITHOUT_NEW_DATA = """
import sys
import fadecast
from fadecast.jobs.cli.main import main
fadecast.read(sys.argv[1] + "/inbox"), fadecast.forecast(sys.argv[1] + "/inbox")
codes = [main(["job", step, "--home", sys.argv[1]]) for step in ("ingest", "forecast", "publish")]
print(codes, sorted({"pyspark", "great_expectations", "tensorflow"} & set(sys.modules)))
"""


def test_neither_the_python_interface_nor_a_quiet_night_imports_spark_or_great_expectations(fadecast, home, settings):
    fadecast("load", write(home / "inbox", {"cycles.csv": CYCLES}))

    night = subprocess.run([sys.executable, "-c", WITHOUT_NEW_DATA, home], capture_output=True, text=True)

    assert night.stdout == "[0, 0, 0] []\n", night.stderr
    assert [run["application_ids"] for run in Lake.of(settings).snapshot().rows(RUNS)] == [None, None]


def test_tasks_keep_their_items_in_order_and_have_equal_weights():
    assert Workers().split("abcdef", [3, 1, 1, 1, 0, 5], max_task_weight=6) == [list("abcd"), list("ef")]
    assert Workers().split("", [], max_task_weight=6) == []


@pytest.mark.parametrize(("most", "submitted", "uses_spark"), [(9, False, False), (8, False, True), (9, True, True)])
def test_spark_starts_for_more_than_one_tasks_work_and_always_when_submitted(spark, most, submitted, uses_spark):
    starts = []
    workers = SparkWorkers(lambda: starts.append(1) or spark.sparkContext, print, submitted)

    results = workers.flat_map(operator.methodcaller("copy"), range(9), "copying", most)

    assert (results, bool(starts)) == (list(range(9)), uses_spark)


def test_a_few_short_tasks_start_no_spark():
    workers = SparkWorkers(lambda: pytest.fail("Spark was started"), print, submitted=False)

    shares = workers.split("abcdef", [1] * 6, max_task_weight=2, max_tasks_in_process=3)

    assert workers.map("".join, shares, "joining") == ["ab", "cd", "ef"]


def test_the_dag_submits_every_step_that_has_anything_to_do(fadecast, home):
    def submitted(*steps):
        answers = {step: fadecast("submission", step, "--run-id=night", "--unless-idle")[1] for step in steps}
        return [step for step in steps if json.loads(answers[step])]

    write(home / "inbox", {"cycles.csv": CYCLES})
    assert submitted("ingest", "validate", "train", "forecast", "train_state") == ["ingest", "train", "forecast"]

    fadecast("job", "ingest", "--run-id=night", "--defer-audit")
    assert submitted("validate") == ["validate"]

    fadecast("job", "validate", "--run-id=night")
    fadecast("job", "ingest", "--run-id=night", "--defer-audit")
    assert submitted("ingest", "validate") == []

    write(home / "inbox", {"cells.csv": "cell_id,lot\na,1\n"})
    assert submitted("ingest") == ["ingest"]


def test_the_dag_files_of_the_last_release_still_get_their_answer(fadecast):
    assert fadecast("submission", "validate", "--unless-small")[:2] == (0, "null\n")


def test_a_submitted_ingest_and_its_audit_run_on_spark_however_small(spark, home, settings):
    inbox = Location(str(write(home / "inbox", {"cycles.csv": CYCLES})))

    run_steps(Run("night", date(2026, 1, 1), inbox, settings, print, submitted=True), ["ingest"])

    (run,) = Lake.of(settings).snapshot().rows(RUNS)
    assert json.loads(run["application_ids"]) == dict.fromkeys(("ingest", "validate"), spark.sparkContext.applicationId)
