"""The operators, with the installed Spark provider and a stand-in for the `fadecast` executable."""

import ast
import inspect
import json
import os
import re
import sys
import threading
import time
from collections import defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from fadecast.infra.airflow.dag_files import PACKAGED_DAGS

STAND_IN = """\
#!{python}
import json, os, pathlib, signal, sys, time
calls = pathlib.Path(sys.argv[0] + ".calls")
with calls.open("a") as record:
    variables = {{k: v for k, v in os.environ.items() if k.startswith(("PG", "FADECAST_", "MY_", "AWS_"))}}
    words = [word for word in sys.argv[1:] if not word.startswith("--home=")]
    print(json.dumps([words, variables]), file=record)
if words[0] == "status":
    print(json.dumps({{"run_id": "night", "row_counts": {{"forecast": 7}}}}))
elif words[:2] == ["submission", "small"]:
    print("null")
elif sys.argv[1] == "submission":
    print(json.dumps({{"launcher": [sys.argv[0], "launched"], "master": "yarn", "deploy_mode": "cluster", "name": "n",
        "conf": {{"spark.executor.instances": calls.read_text().count("submission"), "spark.yarn.queue": "planned"}},
        "application": "driver.py", "application_args": ["attempt.json"]}}))
elif (code := pathlib.Path(sys.argv[0] + ".code").read_text()) == "hang":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("fadecast: stopped, and its application with it."))
    pathlib.Path(sys.argv[0] + ".running").touch()
    time.sleep(60)
elif code != "0":
    failure = {{"exit_code": 1 if code == "audit" else int(code), "audit_failed": code == "audit"}}
    print("result:", json.dumps(failure), "\\nfadecast: The cause. The fix.", file=sys.stderr)
    sys.exit(failure["exit_code"])
else:
    print('result: {{"model_version": 3, "cycles_rows": 12}}', file=sys.stderr)
"""
CONTEXT = {
    "dag_run": SimpleNamespace(
        dag_id="fadecast_nightly", run_type="manual", logical_date=None, run_after=datetime(2026, 1, 15, 1, tzinfo=UTC)
    ),
    "dag": SimpleNamespace(timezone=UTC),
    "params": {},
}


@pytest.fixture
def operators(dag_module):
    return dag_module("fadecast_operators")


@pytest.fixture
def stand_in(dag_module, tmp_path, monkeypatch):
    program = tmp_path / "fadecast"
    program.write_text(STAND_IN.format(python=sys.executable))
    program.chmod(0o755)
    monkeypatch.setattr(dag_module("fadecast_process"), "EXECUTABLE", str(program))
    for name in [name for name in os.environ if name.startswith(("PG", "AWS_"))]:
        monkeypatch.delenv(name)
    ends_with = program.with_suffix(".code").write_text
    ends_with("0")
    record = program.with_suffix(".calls")
    has_started = program.with_suffix(".running").exists
    return SimpleNamespace(
        has_started=has_started,
        ends_with=ends_with,
        calls=lambda: list(map(json.loads, record.read_text().splitlines())),
    )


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


def test_the_password_reaches_only_publishers_and_only_through_the_environment(operators, stand_in, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_FADECAST_POSTGRES", json.dumps({"conn_type": "generic", "password": "s3cret"}))
    for step in ("check", "publish"):
        operators.PlainStep(task_id=step).execute(CONTEXT)

    assert [variables.get("PGPASSWORD") for _, variables in stand_in.calls()] == [None, "s3cret"]
    assert "s3cret" not in str([arguments for arguments, _ in stand_in.calls()])


@pytest.mark.parametrize("operator", ["SparkStep", "PlainStep"])
@pytest.mark.parametrize(
    ("code", "raised"),
    [
        ("1", "AirflowException"),
        ("2", "AirflowFailException"),
        ("audit", "AirflowFailException"),
        ("75", "AirflowSkipException"),
    ],
)
def test_a_failure_is_fadecasts_own_sentence_and_only_some_are_retried(operators, stand_in, operator, code, raised):
    from airflow.sdk import exceptions

    stand_in.ends_with(code)

    with pytest.raises(getattr(exceptions, raised), match=r"^fadecast: The cause\. The fix\.$") as failure:
        getattr(operators, operator)(task_id="ingest", skip_if_busy=True).execute(CONTEXT)
    assert failure.typename == raised


def test_the_night_waits_for_a_busy_lake(dag_module, operators, stand_in, monkeypatch):
    stand_in.ends_with("75")
    monkeypatch.setattr(
        dag_module("fadecast_process"), "time", SimpleNamespace(sleep=lambda _: stand_in.ends_with("0"))
    )
    operators.PlainStep(task_id="stage").execute(CONTEXT)

    assert len(stand_in.calls()) == 2


def test_stopping_a_task_lets_fadecast_clean_up(operators, stand_in):
    from airflow.sdk.exceptions import AirflowException

    stand_in.ends_with("hang")
    task = operators.SparkStep(task_id="train")

    def stop_once_running():
        while not stand_in.has_started():
            time.sleep(0.02)
        task.on_kill()

    threading.Thread(target=stop_once_running, daemon=True).start()
    with pytest.raises(AirflowException, match="stopped, and its application with it"):
        task.execute(CONTEXT)


@pytest.mark.parametrize("operator", ["SparkStep", "PlainStep"])
def test_a_task_may_be_named_apart_from_its_step_and_returns_its_counts_for_xcom(operators, stand_in, operator):
    result = getattr(operators, operator)(task_id="load_logs", step="ingest", defer_audit=True).execute(CONTEXT)
    asked, _ = stand_in.calls()[0]

    assert (asked[1], "--defer-audit" in asked) == ("ingest", True)
    assert result == {"model_version": 3, "cycles_rows": 12}


def test_a_step_with_little_to_do_runs_without_spark_submit(operators, stand_in):
    result = operators.SparkStep(task_id="small").execute(CONTEXT)

    assert [arguments[0] for arguments, _ in stand_in.calls()] == ["submission", "job"]
    assert result == {"model_version": 3, "cycles_rows": 12}


def test_the_date_is_that_of_the_dags_time_zone(dag_module):
    from airflow.sdk import DAG

    one_in_the_morning = datetime(2026, 1, 15, 1, tzinfo=ZoneInfo("Asia/Shanghai"))
    moment = one_in_the_morning.astimezone(UTC)
    dag_run = SimpleNamespace(run_type="scheduled", logical_date=moment, run_after=moment)
    context = {"dag": DAG("local", start_date=one_in_the_morning), "dag_run": dag_run, "params": {}}

    assert (str(moment.date()), dag_module("fadecast_runs").run_date(context)) == ("2026-01-14", "2026-01-15")


@pytest.mark.parametrize(
    ("run_type", "day"), [("scheduled", "2026-01-15"), ("manual", "2026-01-14"), ("operator_triggered", "2026-01-14")]
)
def test_a_scheduled_night_has_the_day_it_is_due_and_a_triggered_one_its_logical_date(dag_module, run_type, day):
    start, end = (datetime(2026, 1, day, 1, tzinfo=UTC) for day in (14, 15))
    dag_run = SimpleNamespace(run_type=run_type, logical_date=start, run_after=end)

    assert dag_module("fadecast_runs").run_date(CONTEXT | {"dag_run": dag_run}) == day


def test_a_labs_schema_and_aws_connection_reach_each_process_but_no_command_line(
    operators, stand_in, monkeypatch, home
):
    monkeypatch.setattr(operators, "LABS", [operators.Lab("aachen", str(home), schema="aachen")])
    monkeypatch.setenv("AWS_SESSION_TOKEN", "the worker's own")
    extra = {"endpoint_url": "http://127.0.0.1:9", "region_name": "eu-1", "role_arn": "arn:aws:iam::1:role/lab"}
    connection = {"conn_type": "generic", "login": "key", "password": "s3cret", "extra": extra}
    monkeypatch.setenv("AIRFLOW_CONN_AACHEN_AWS", json.dumps(connection))
    operators.SparkStep(task_id="train", lab="aachen", env_vars={"MY_SITE": 7}).execute(CONTEXT)
    operators.PlainStep(task_id="check", lab="aachen").execute(CONTEXT)

    assert len(stand_in.calls()) == 3
    for arguments, variables in stand_in.calls():
        assert "s3cret" not in str(arguments)
        assert variables.items() >= {
            ("FADECAST_PUBLISH__POSTGRES_SCHEMA", "aachen"),
            ("AWS_ACCESS_KEY_ID", "key"),
            ("AWS_SECRET_ACCESS_KEY", "s3cret"),
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:9"),
            ("AWS_REGION", "eu-1"),
            ("AWS_IAM_ROLE_ARN", "arn:aws:iam::1:role/lab"),
        }
        assert "AWS_SESSION_TOKEN" not in variables


@pytest.mark.parametrize(
    ("dag", "task", "params", "words"),
    [
        ("nightly", "confirm", {"confirm": ["-a", "b c"]}, ["confirm", "--", "-a", "b c"]),
        ("nightly", "promote", {"promote": 3, "model": "fade"}, ["models", "promote", "3", "--model=fade"]),
        (
            "nightly",
            "promote",
            {"promote": None, "unpin": True, "model": "state"},
            ["models", "unpin", "--model=state"],
        ),
        ("void", "void", {"run": "r", "reason": "-x", "undo": False}, ["void", "--reason=-x", "--", "r"]),
        (
            "backfill",
            "backfill",
            {"date": "A", "until": "B", "every": 7},
            ["run", "--date=A", "--until=B", "--every=7"],
        ),
    ],
)
def test_parameters_become_commands(dag_module, stand_in, dag, task, params, words):
    events = defaultdict(SimpleNamespace)
    dag_module(f"fadecast_{dag}").dag.get_task(task).execute({"params": params, "outlet_events": events})

    assert stand_in.calls()[0][0] == words
    assert [event.extra["row_counts"] for event in events.values()] == ([] if dag == "nightly" else [{"forecast": 7}])


def test_a_night_without_parameters_confirms_promotes_and_accepts_nothing(dag_module, stand_in):
    dag = dag_module("fadecast_nightly").dag
    for task in ("confirm", "promote", "check"):
        dag.get_task(task).execute(CONTEXT | {"params": dag.params.dump()})
    dag.get_task("check").execute(CONTEXT | {"params": {"accept": True}})

    assert [variables for _, variables in stand_in.calls()] == [{}, {"FADECAST_GATE__ENFORCE": "false"}]


def test_sparks_arguments_become_settings_so_that_the_plan_follows_them(operators, stand_in):
    login = {"keytab": "/etc/lab.keytab", "principal": "lab@SITE"}
    task = operators.SparkStep(
        task_id="ingest", yarn_queue="lab", executor_memory="2g", env_vars={"MY_SITE": 7}, jars="a.jar", **login
    )
    task.execute(CONTEXT)
    (_, planning), (launched, launching) = stand_in.calls()

    assert planning == {
        "FADECAST_SPARK__QUEUE": "lab",
        "FADECAST_SPARK__EXECUTOR_MEMORY_MB": "2048",
        "FADECAST_SPARK__KEYTAB": "/etc/lab.keytab",
        "FADECAST_SPARK__PRINCIPAL": "lab@SITE",
        "MY_SITE": "7",
    }
    assert launching == planning
    assert {"spark.executorEnv.MY_SITE=7", "spark.yarn.appMasterEnv.MY_SITE=7", "a.jar"} <= set(launched)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"proxy_user": "lab"}, "takes no `proxy_user`"),
        ({"default_args": {"proxy_user": "lab"}}, "takes no `proxy_user`"),
        ({"conn_id": "spark_prod"}, "takes no `conn_id`"),
        ({"executor_memory": "lots"}, "no memory size"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused_when_the_dag_is_read(operators, arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        operators.SparkStep(task_id="train", **arguments)


def test_a_users_own_job_is_planned_with_its_arguments_on_every_try(operators, stand_in):
    task = operators.SparkStep(task_id="rollup", application="/jobs/roll up.py", application_args=["--lot", "A 1"])
    task.execute(CONTEXT)
    task.execute(CONTEXT)
    first, _, second, _ = (arguments for arguments, _ in stand_in.calls())

    assert first == second
    assert first[4:7] == ["--application=/jobs/roll up.py", "--argument=--lot", "--argument=A 1"]


def test_the_operators_touch_no_private_member_of_airflow_and_document_their_arguments(operators, dag_module):
    hook = dag_module("fadecast_spark").PlannedMasterHook
    plain_hook = hook.__base__(conn_id="none")
    private = {*dir(plain_hook), *dir(operators.SparkSubmitOperator(task_id="plain"))}
    private = {name for name in private if re.match("_[a-z]", name)} - {"_log"}  # Output has a `_log` of its own.
    nodes = [node for file in PACKAGED_DAGS.glob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}

    assert used & private == set()
    for operator in (operators.SparkStep, operators.PlainStep, operators.Command):
        arguments = set(inspect.signature(operator.__init__).parameters) - {"self", "kwargs"}
        assert arguments <= set(re.findall(r"^ +(\w+): ", operator.__doc__, re.MULTILINE))
        assert "Returns:" in operator.__doc__
        assert "Example:" in operator.__doc__


def test_a_task_of_the_site_that_fails_is_recorded_and_so_is_its_success_once_cleared(operators, stand_in):
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.sdk import DAG

    with DAG("fadecast_nightly", **operators.dag_options(operators.LABS[0])) as dag:
        task = BashOperator(task_id="export", bash_command="false")
    for callback in task.on_failure_callback:
        callback(CONTEXT | {"task": task, "exception": RuntimeError("The share is full.")})
    for try_number in (1, 4):
        task.on_success_callback[0](CONTEXT | {"task": task, "ti": SimpleNamespace(try_number=try_number)})
    dag.on_failure_callback(CONTEXT | {"reason": "timed_out"})
    failed, succeeded, dag_failed = (arguments for arguments, _ in stand_in.calls())

    this_run = ["--run-id=nightly-2026-01-15-010000", "--date=2026-01-15"]
    assert failed == ["task", "failed", "--task=export", "--error=The share is full.", *this_run]
    assert succeeded == ["task", "succeeded", "--task=export", *this_run]
    assert "timed_out" in dag_failed[2]
