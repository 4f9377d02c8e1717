"""The DAG files as Airflow parses them."""

import ast
import asyncio
import copy
import json
import os
import runpy
import sys

import pytest

from fadecast.infra.airflow.dag_files import PACKAGED_DAGS, copy_dags
from fadecast.jobs.catalog import STEPS

KINDS = ("nightly", "ingest", "maintenance", "void", "backfill")


def test_the_files_import_only_airflow_and_each_other():
    files = list(PACKAGED_DAGS.glob("*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}

    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names - {f.stem for f in files} == {
        "airflow"
    }


@pytest.mark.parametrize("name", [f"fadecast_{kind}" for kind in KINDS])
def test_every_dag_keeps_the_house_rules(dag_module, name):
    dag = dag_module(name).dag

    assert (dag.dag_id, dag.max_active_runs, dag.catchup) == (name, 1, False)
    assert "If it fails" in dag.doc_md
    assert all(task.retries and task.execution_timeout for task in dag.tasks if task.task_id != "state_ended")


@pytest.mark.parametrize(("kind", "required"), [("void", "run"), ("backfill", "date")])
def test_a_required_parameter_is_asked_for_and_yet_lets_dags_test_call_the_failure_callback(dag_module, kind, required):
    from airflow.sdk.definitions.param import process_params
    from airflow.sdk.exceptions import ParamValidationError
    from airflow.serialization.serialized_objects import DagSerialization

    dag = dag_module(f"fadecast_{kind}").dag
    # `dag.test` builds the callback's context from the serialised DAG.
    serialised = DagSerialization.from_dict(DagSerialization.to_dict(dag))
    given = {"run": "2026-01-15", "date": "2026-01-14", "until": "2026-01-15"}
    resolved = process_params(serialised, serialised.get_task(kind), given, suppress_exception=False)

    assert resolved[required] == given[required]
    with pytest.raises(ParamValidationError, match=required):
        copy.deepcopy(dag.params).validate()


def test_the_night_has_each_step_of_the_catalog_and_announces_its_tables(dag_module):
    from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator

    dag = dag_module("fadecast_nightly").dag

    assert dag.task_dict.keys() - {"state_ended", "confirm", "promote"} == STEPS.keys() - {"maintain"}
    for step in (step for step in STEPS.values() if step.name in dag.task_dict):
        task = dag.get_task(step.name)
        assert isinstance(task, SparkSubmitOperator) == bool(step.spark)
        assert task.defer_audit == bool(step.audit)
        assert step.audit is None or step.audit in task.get_flat_relative_ids(upstream=False)
    assert dag.get_task("publish").upstream_task_ids == {"check"}
    assert [task.task_id for task in dag.tasks if task.outlets] == ["publish"]


def test_the_state_branch_takes_its_turn_second_and_cannot_stop_the_check(dag_module):
    dag = dag_module("fadecast_nightly").dag

    assert dag.max_active_tasks == 1
    assert dag.get_task("train_state").priority_weight < dag.get_task("forecast").priority_weight
    assert dag.get_task("check").upstream_task_ids == {"forecast", "state_ended"}
    assert dag.get_task("state_ended").trigger_rule == "all_done"


def test_each_lab_of_the_list_has_its_own_dags_home_schedule_and_asset(dag_module, monkeypatch):
    from airflow.sdk.definitions._internal.contextmanager import DagContext

    site = dag_module("fadecast_site")
    aachen = site.Lab("aachen", "/srv/aachen", schedule="0 3 * * *")
    monkeypatch.setattr(site, "LABS", [*site.LABS, aachen])
    monkeypatch.setattr(dag_module("fadecast_operators"), "LABS", site.LABS)
    monkeypatch.setattr(DagContext, "current_autoregister_module_name", __name__)
    monkeypatch.setattr(DagContext, "autoregistered_dags", set())
    for kind in KINDS:
        runpy.run_path(PACKAGED_DAGS / f"fadecast_{kind}.py")
    dags = {dag.dag_id: dag for dag, _ in DagContext.autoregistered_dags}

    assert dags.keys() == {f"{lab}_{kind}" for lab in ("fadecast", "aachen") for kind in KINDS}
    night = dags["aachen_nightly"]
    assert {task.lab for task in night.tasks if task.task_id != "state_ended"} == {aachen}
    assert (night.schedule, night.get_task("publish").outlets[0].name) == ("0 3 * * *", "aachen_tables")


@pytest.mark.parametrize("is_async", [False, True])
def test_an_alert_is_mailed_though_the_connection_names_no_sender(dag_module, monkeypatch, is_async):
    from tests.cluster.site_airflow import MailServer

    site = dag_module("fadecast_site")
    monkeypatch.setattr(site, "ALERT_TO", ["on-call@lab.example"])
    with MailServer() as mail:
        plain = {"disable_tls": True, "disable_ssl": True}
        smtp = {"conn_type": "smtp", "host": "127.0.0.1", "port": mail.server_address[1], "extra": plain}
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(smtp))
        notifier = site.NOTIFIER(**site.notifier_arguments("It failed", "The cause."))
        if is_async:  # As the triggerer sends the deadline's.
            asyncio.run(notifier.async_notify({}))
        else:
            notifier.notify({})
        mail.shutdown()

    (message,) = mail.messages
    assert (message["From"], mail.bodies("It failed")) == ("on-call@lab.example", ["<p>The cause.</p>"])


def test_copies_point_at_their_home_and_an_edited_one_is_kept(dag_module, tmp_path):
    site = dag_module("fadecast_site")
    (tmp_path / "fadecast_nightly.py").write_text("mine")
    written = copy_dags(tmp_path, tmp_path)

    assert site.HOME.endswith("/it's home")
    assert os.access(site.EXECUTABLE, os.X_OK)
    assert (tmp_path / "fadecast_nightly.py").read_text() == "mine"
    assert len(written) == len(list(PACKAGED_DAGS.glob("*.py"))) - 1
