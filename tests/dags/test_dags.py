"""The DAG files as Airflow parses them."""

import ast
import importlib
import os
import sys

import pytest

from fadecast.infra.airflow.dag_files import PACKAGED_DAGS, copy_dags
from fadecast.jobs.catalog import STEPS


@pytest.fixture(scope="module")
def dag_module(tmp_path_factory):
    """Imports from editable copies, as a site's Airflow does."""
    folder = tmp_path_factory.mktemp("dags")
    copy_dags(folder, folder / "it's home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_HOME", str(tmp_path_factory.mktemp("airflow")))
        patch.syspath_prepend(folder)
        yield importlib.import_module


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
    assert all(task.retries and task.execution_timeout for task in dag.tasks if task.task_id in STEPS)


def test_the_night_has_each_step_of_the_catalog_and_announces_its_tables(dag_module):
    from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator

    dag = dag_module("fadecast_nightly").dag

    assert dag.task_dict.keys() - {"state_ended"} == STEPS.keys() - {"maintain"}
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


def test_copies_point_at_their_home_and_an_edited_one_is_kept(dag_module, tmp_path):
    site = dag_module("fadecast_site")
    (tmp_path / "fadecast_nightly.py").write_text("mine")
    written = copy_dags(tmp_path, tmp_path)

    assert site.HOME.endswith("/it's home")
    assert os.access(site.EXECUTABLE, os.X_OK)
    assert (tmp_path / "fadecast_nightly.py").read_text() == "mine"
    assert len(written) == len(list(PACKAGED_DAGS.glob("*.py"))) - 1
