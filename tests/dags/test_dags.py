"""The DAG files as Airflow parses them, and their operators against a stand-in for the `fadecast` executable."""

import ast
import importlib
import json
import os
import sys
import threading
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from infra.airflow.dag_files import PACKAGED_DAGS, copy_dags

STAND_IN = """\
#!{python}
import json, os, pathlib, signal, sys, time
calls = pathlib.Path(sys.argv[0] + ".calls")
with calls.open("a") as record:
    print(json.dumps([sys.argv[1:], os.environ.get("PGPASSWORD")]), file=record)
if sys.argv[1] == "submission":
    print(json.dumps({{"launcher": [sys.argv[0], "launched"], "master": "yarn", "deploy_mode": "cluster", "name": "n",
        "conf": {{"spark.executor.instances": calls.read_text().count("submission"), "spark.yarn.queue": "planned"}},
        "application": "driver.py", "application_args": ["attempt.json"]}}))
elif (code := pathlib.Path(sys.argv[0] + ".code").read_text()) == "hang":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("fadecast: stopped, and its application with it."))
    print("train: running", flush=True)
    time.sleep(60)
elif int(code):
    print("fadecast: The cause. The fix.", file=sys.stderr)
    sys.exit(int(code))
"""
CONTEXT = {
    "dag_run": SimpleNamespace(
        dag_id="fadecast_nightly", logical_date=None, run_after=datetime(2026, 1, 15, 1, tzinfo=UTC)
    ),
    "params": {},
}


@pytest.fixture(scope="module")
def dag_module(tmp_path_factory):
    """Imports from editable copies, as a site's Airflow does."""
    folder = tmp_path_factory.mktemp("dags")
    copy_dags(folder, folder / "it's home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_HOME", str(tmp_path_factory.mktemp("airflow")))
        patch.syspath_prepend(folder)
        yield importlib.import_module


@pytest.fixture
def operators(dag_module):
    return dag_module("fadecast_operators")


@pytest.fixture
def stand_in(operators, tmp_path, monkeypatch):
    program = tmp_path / "fadecast"
    program.write_text(STAND_IN.format(python=sys.executable))
    program.chmod(0o755)
    monkeypatch.setattr(operators, "EXECUTABLE", str(program))
    monkeypatch.delenv("PGPASSWORD", raising=False)
    ends_with = program.with_suffix(".code").write_text
    ends_with("0")
    record = program.with_suffix(".calls")
    return SimpleNamespace(ends_with=ends_with, calls=lambda: list(map(json.loads, record.read_text().splitlines())))


def test_the_files_import_only_airflow_and_each_other():
    files = list(PACKAGED_DAGS.glob("*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}

    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names - {f.stem for f in files} == {
        "airflow"
    }


@pytest.mark.parametrize("name", ["fadecast_nightly", "fadecast_ingest", "fadecast_maintenance"])
def test_every_dag_keeps_the_house_rules(dag_module, name):
    dag = dag_module(name).dag

    assert (dag.dag_id, dag.max_active_runs, dag.catchup) == (name, 1, False)
    assert "If it fails" in dag.doc_md
    assert all(task.retries and task.execution_timeout for task in dag.tasks)


def test_the_night_runs_in_order_and_announces_its_tables(dag_module):
    from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator

    tasks = dag_module("fadecast_nightly").dag.topological_sort()

    assert [task.task_id for task in tasks] == ["stage", "ingest", "train", "forecast", "publish", "report"]
    assert [task.task_id for task in tasks if isinstance(task, SparkSubmitOperator)] == ["ingest", "train", "forecast"]
    assert [task.task_id for task in tasks if task.outlets] == ["publish"]


def test_copies_point_at_their_home_and_an_edited_one_is_kept(dag_module, tmp_path):
    site = dag_module("fadecast_site")
    (tmp_path / "fadecast_nightly.py").write_text("mine")
    written = copy_dags(tmp_path, tmp_path)

    assert site.HOME.endswith("/it's home")
    assert os.access(site.EXECUTABLE, os.X_OK)
    assert (tmp_path / "fadecast_nightly.py").read_text() == "mine"
    assert len(written) == len(list(PACKAGED_DAGS.glob("*.py"))) - 1


def test_every_try_asks_for_a_new_plan_and_submits_it_under_the_users_conf(operators, stand_in):
    task = operators.SparkStep(task_id="train", conf={"spark.yarn.queue": "mine"})
    task.execute(CONTEXT)
    task.execute(CONTEXT)
    (asked, _), _, _, (launched, _) = stand_in.calls()

    assert asked[:4] == ["submission", "train", "--run-id=nightly-2026-01-15-010000", "--date=2026-01-15"]
    assert " ".join(launched) == (
        "launched --master yarn --conf spark.executor.instances=2 --conf spark.yarn.queue=mine --name n "
        "--deploy-mode cluster driver.py attempt.json"
    )


def test_the_date_and_inbox_parameters_reach_the_step_as_text(operators, stand_in):
    operators.PlainStep(task_id="stage").execute(CONTEXT | {"params": {"date": "2025-12-31", "inbox": "-a b; $c"}})

    assert stand_in.calls()[0][0][3:5] == ["--date=2025-12-31", "--inbox=-a b; $c"]


def test_the_password_reaches_only_publish_and_only_through_the_environment(operators, stand_in, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_FADECAST_POSTGRES", json.dumps({"conn_type": "generic", "password": "s3cret"}))
    for step in ("report", "publish"):
        operators.PlainStep(task_id=step).execute(CONTEXT)

    assert [password for _, password in stand_in.calls()] == [None, "s3cret"]
    assert "s3cret" not in str([arguments for arguments, _ in stand_in.calls()])


@pytest.mark.parametrize("operator", ["SparkStep", "PlainStep"])
@pytest.mark.parametrize(
    ("code", "raised"), [("1", "AirflowException"), ("2", "AirflowFailException"), ("75", "AirflowSkipException")]
)
def test_a_failure_is_fadecasts_own_sentence_and_only_some_are_retried(operators, stand_in, operator, code, raised):
    stand_in.ends_with(code)

    with pytest.raises(getattr(operators, raised), match=r"^fadecast: The cause\. The fix\.$") as failure:
        getattr(operators, operator)(task_id="ingest", skip_if_busy=True).execute(CONTEXT)
    assert failure.typename == raised


def test_the_night_waits_for_a_busy_lake(operators, stand_in, monkeypatch):
    stand_in.ends_with("75")
    monkeypatch.setattr(operators, "time", SimpleNamespace(sleep=lambda _: stand_in.ends_with("0")))
    operators.PlainStep(task_id="stage").execute(CONTEXT)

    assert len(stand_in.calls()) == 2


def test_stopping_a_task_lets_fadecast_clean_up(operators, stand_in):
    stand_in.ends_with("hang")
    task = operators.SparkStep(task_id="train")

    def stop_once_running():
        while not (task._running and task._running._last_line == "train: running"):
            time.sleep(0.02)
        task.on_kill()

    threading.Thread(target=stop_once_running, daemon=True).start()
    with pytest.raises(operators.AirflowException, match="stopped, and its application with it"):
        task.execute(CONTEXT)
