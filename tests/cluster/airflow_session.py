"""Triggers DAGs in one real Airflow, with its database and task runner but without the cost of a scheduler."""

import contextlib
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor


@contextlib.contextmanager
def airflow_session(environment):
    """Yields a function from a DAG's id and parameters to the tasks that did not succeed and the newest asset event."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (environment,)) as airflow:
        yield lambda dag_id, **parameters: airflow.submit(_trigger, dag_id, parameters).result()


def _start(environment):
    os.environ.clear()
    os.environ.update(environment)
    sys.path.append(environment["AIRFLOW__CORE__DAGS_FOLDER"])
    from airflow.utils import db

    db.initdb()


def _trigger(dag_id, parameters):
    from airflow.dag_processing.dagbag import DagBag
    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session
    from sqlalchemy import select

    run = DagBag().dags[dag_id].test(logical_date=None, run_conf=parameters)
    with create_session() as session:
        event = session.scalar(select(AssetEvent.extra).order_by(AssetEvent.id.desc()))
    return {task.task_id for task in run.get_task_instances() if task.state != "success"}, event
