"""Steps under a real local spark-submit, and the planning around them. tests/cluster does the same on YARN."""

import json
import signal
import subprocess
import time

from fadecast.jobs.lake import Lake
from fadecast.jobs.runner.run import manual_run
from fadecast.schemas.tables.planning import PLANS
from fadecast.schemas.tables.runs import RUNS
from tests.processes import descendants, survivors


def submit(fadecast, *words):
    """What the DAG's operator does for a step with much work."""
    code, output, errors = fadecast("submission", *words)
    assert code == 0, errors
    submission = json.loads(output)
    conf = [word for item in submission["conf"].items() for word in ("--conf", "=".join(item))]
    arguments = ["--master", submission["master"], *conf, submission["application"], *submission["application_args"]]
    return subprocess.Popen(
        [*submission["launcher"], *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def test_a_submitted_step_fails_with_its_own_sentence_and_exit_code_and_no_chatter(fadecast, settings, tmp_path):
    process = submit(fadecast, "ingest", "--inbox", tmp_path / "unmounted")
    result, line = process.communicate()[0].splitlines()
    assert result == f'result: {{"exit_code": {process.returncode}, "audit_failed": false}}'
    (plan,) = Lake.of(settings).snapshot().rows(PLANS)

    assert process.returncode == 2
    assert line == f"fadecast: {plan['error']}"
    assert "unmounted" in line
    assert (plan["mode"], plan["outcome"], plan["attempt"]) == ("local", "failed", 1)
    assert not list((settings.home / "attempts").iterdir())


def test_stopping_the_supervisor_ends_spark_and_is_recorded(fadecast, settings, tmp_path):
    process = submit(fadecast, "ingest", "--inbox", tmp_path)
    while not descendants(process.pid, running="bin/java"):
        time.sleep(0.05)
    started = descendants(process.pid)
    process.send_signal(signal.SIGTERM)

    assert "ingest was stopped" in process.communicate()[0]
    assert not survivors(started)
    tables = Lake.of(settings).snapshot()
    assert [plan["outcome"] for plan in tables.rows(PLANS)] == ["stopped"]
    assert [(run["state"], run["claim"]) for run in tables.rows(RUNS)] == [("failed", None)]


def test_a_users_own_job_runs_with_its_arguments_and_its_failure_is_one_sentence(fadecast, settings, tmp_path):
    script = tmp_path / "my job.py"
    script.write_text("import os, sys\nprint(sys.argv[1:], os.environ['FADECAST_STORAGE__ROOT'])\n{}['lot']")
    process = submit(fadecast, "rollup", "--application", script, "--argument=--lot", "--argument=A 1")
    printed, _, failure = process.communicate()[0].splitlines()

    assert (process.returncode, printed) == (1, f"rollup: ['--lot', 'A 1'] {settings.home}")
    assert failure.startswith("fadecast: KeyError: 'lot'")
    assert not Lake.of(settings).exists()


def test_nothing_is_submitted_while_another_run_writes_the_lake(fadecast, settings):
    with manual_run(settings, "another"):
        code, output, errors = fadecast("submission", "train")

    assert (code, output) == (75, "")
    assert "is writing the lake" in errors


def test_extra_spark_properties_reach_spark_but_not_the_file_that_travels(fadecast, home, monkeypatch):
    monkeypatch.setenv("FADECAST_SPARK__CONF", '{"spark.hadoop.fs.secret": "s3cret", "spark.ui.enabled": true}')
    conf = json.loads(fadecast("submission", "train")[1])["conf"]
    (attempt,) = (home / "attempts").iterdir()

    assert (conf["spark.hadoop.fs.secret"], conf["spark.ui.enabled"]) == ("s3cret", "true")
    assert "s3cret" not in attempt.read_text()


def test_yarn_with_a_local_lake_is_refused(fadecast, monkeypatch):
    monkeypatch.setenv("FADECAST_SPARK__MASTER", "yarn")
    code, _, errors = fadecast("submission", "ingest")

    assert code == 2
    assert "Set `storage.root` to hdfs://" in errors


def test_a_night_in_one_process_stores_each_plan_beside_its_outcome(after_first_night, settings):
    plans = Lake.of(settings).snapshot().rows(PLANS)

    assert [(plan["step"], plan["outcome"]) for plan in plans] == [
        ("ingest", "idle"),
        ("train", "succeeded"),
        ("forecast", "idle"),
        ("train_state", "idle"),
        ("forecast_state", "idle"),
    ]
    assert plans[1]["executors"] == 2
    assert all(plan["work_size"] and plan["seconds"] and plan["driver_peak_mb"] for plan in plans)
